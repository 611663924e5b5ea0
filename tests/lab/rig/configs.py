"""The configuration files of Keystone, Placement, Nova and their clients."""

import configparser
import json
import shutil

from tests.lab.rig.install import VENV
from tests.lab.rig.place import PASSWORD, Port

CLOUD = "lab"
REGION = "RegionOne"
QUORUM_QUEUES = {"rabbit_quorum_queue": True, "rabbit_transient_quorum_queue": True}


def write_ini(path, sections):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_dict(sections)
    with open(path, "w") as file:
        parser.write(file)


def admin_login(keystone_url):
    return {
        "auth_url": f"{keystone_url}/v3",
        "username": "admin",
        "password": PASSWORD,
        "project_name": "admin",
        "user_domain_id": "default",
        "project_domain_id": "default",
    }


def write_clouds_file(path, keystone_url):
    write_cloud(path, auth=admin_login(keystone_url))


def write_cloud(path, **entry):
    path.write_text(
        json.dumps({"clouds": {CLOUD: {"region_name": REGION, **entry}}}, indent=2)
    )  # JSON is YAML


def policy_file(place, project):
    return place.etc / f"{project}-policy.yaml"


def write_all(place, database, page, quorum_queues=False):
    queues = {"oslo_messaging_rabbit": QUORUM_QUEUES} if quorum_queues else {}
    write_ini(place.etc / "keystone.conf", keystone(place, database))
    write_ini(place.etc / "placement.conf", placement(place, database))
    write_ini(place.etc / "nova.conf", nova(place, database, page) | queues)
    write_ini(place.etc / "cell0.conf", {"database": {"connection": database.url("nova_cell0")}})
    for project in ("nova", "placement"):
        policy_file(place, project).write_text("{}")
    shutil.copy(VENV / "etc" / "nova" / "api-paste.ini", place.etc)
    write_clouds_file(place.clouds_file, place.url(Port.KEYSTONE))


def service_login(place):
    return admin_login(place.url(Port.KEYSTONE)) | {"auth_type": "password", "region_name": REGION}


def token_check(place):
    return service_login(place) | {
        "www_authenticate_uri": f"{place.url(Port.KEYSTONE)}/v3",
        "interface": "public",
        "service_token_roles_required": False,
    }


def keystone(place, database):
    keys = {"key_repository": place.folder / "fernet"}
    return {
        "database": {"connection": database.url("keystone")},
        "identity": {"password_hash_rounds": 4},
        "cache": {"enabled": True, "backend": "oslo_cache.dict"},
        "fernet_tokens": keys,
        "fernet_receipts": keys,
        "credential": keys,
    }


def placement(place, database):
    return {
        "placement_database": {"connection": database.url("placement")},
        "oslo_policy": {"policy_file": policy_file(place, "placement")},
        "keystone_authtoken": token_check(place),
    }


def nova(place, database, page):
    return {
        "DEFAULT": {
            "my_ip": "127.0.0.1",
            "host": "controller",
            "state_path": place.folder,
            "transport_url": place.transport_url,
            "compute_driver": "lab.Driver",
            "cpu_allocation_ratio": 1.0,
            # Each call that meets a hung cell keeps one of these threads. Nova's five last for minutes.
            "cell_worker_thread_pool_size": 100,
        },
        "api_database": {"connection": database.url("nova_api")},
        # The lab's hosts can reach every cell, and would spend a minute of each boot on one that is down.
        "database": {"connection": database.url("nova"), "max_retries": 0},
        "api": {"response_validation": "ignore", "max_limit": page},
        "conductor": {"workers": 1},
        "scheduler": {"workers": 1},
        "quota": {"driver": "nova.quota.NoopQuotaDriver"},
        "vnc": {"enabled": False},
        "oslo_policy": {"policy_file": policy_file(place, "nova")},
        "oslo_concurrency": {"lock_path": place.folder / "locks"},
        "placement": service_login(place),
        "neutron": service_login(place),
        "keystone_authtoken": token_check(place),
    }
