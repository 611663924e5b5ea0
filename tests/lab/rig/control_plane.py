"""Keystone, Placement, and Nova's API, conductor and scheduler."""

import os

from tests.lab.rig.api import FLAVOR, SECOND_PROJECT
from tests.lab.rig.configs import REGION
from tests.lab.rig.place import PASSWORD, Port

WORKERS = ("conductor", "scheduler")
APIS = {"keystone": Port.KEYSTONE, "placement": Port.PLACEMENT, "nova-api": Port.NOVA}


class ControlPlane:
    def __init__(self, place, launcher, database, api):
        self.place = place
        self.launcher = launcher
        self.database = database
        self.api = api

    def create_schemas(self):
        cell0 = ("--config-file", self.place.etc / "cell0.conf")
        owner = ("--keystone-user", os.geteuid(), "--keystone-group", os.getegid())
        self.launcher.finish(
            self._manage("keystone", "schema", "db_sync"),
            self._manage("keystone", "keys", "fernet_setup", *owner),
            self._manage("placement", "schema", "db", "sync"),
            self._manage("nova", "api-schema", "api_db", "sync"),
            self._manage("nova", "cell0-schema", *cell0, "db", "sync", "--local_cell"),
            self._manage("nova", "cell1-schema", "db", "sync", "--local_cell"),
        )

    def add_cell(self, name, config):
        """Call it before `start_apis`. Some calls search the cells in order, and then meet this one first."""
        own = ("--config-file", config)
        self.launcher.finish(self._manage("nova", f"{name}-schema", *own, "db", "sync", "--local_cell"))
        self.launcher.finish(self._manage("nova", name, *own, "cell_v2", "create_cell", "--name", name))

    def start_apis(self, **more_services):
        """`more_services` gives the URLs of other services for the catalog, by their types."""
        self.launcher.finish(
            self._bootstrap_keystone(),
            self._manage("nova", "cell0", "cell_v2", "map_cell0"),
            self._manage("nova", "cell1", "cell_v2", "create_cell", "--name", "cell1"),
        )
        etc = self.place.etc
        self._serve("keystone", "keystone.wsgi.api", OS_KEYSTONE_CONFIG_FILES=etc / "keystone.conf")
        self._serve("placement", "placement.wsgi.api", OS_PLACEMENT_CONFIG_DIR=etc)
        self._serve("nova-api", "nova.wsgi.osapi_compute", OS_NOVA_CONFIG_DIR=etc)
        self.wait_for_apis()
        self._fill_catalog(more_services)
        self._add_second_project()

    def wait_for_apis(self):
        for name, offset in APIS.items():
            self.launcher.wait_on(name, lambda offset=offset: self.place.is_listening(offset))

    def start_workers(self):
        for worker in WORKERS:
            config = ("--config-file", self.place.etc / "nova.conf")
            self.launcher.fork(f"nova-{worker}", "nova", f"nova.cmd.{worker}", *config)

    def kill_workers(self):
        for worker in WORKERS:
            self.launcher.kill(f"nova-{worker}")

    def wipe(self):
        """Forget every guest, host, migration, allocation and aggregate. Nova's workers must be dead."""
        self.database.wipe()

    def furnish(self, host_names):
        """Make the flavor, and map the hosts as `nova-manage cell_v2 discover_hosts` would."""
        flavor = {"id": FLAVOR, "name": FLAVOR, "vcpus": 1, "ram": 64, "disk": 1}
        self.api.compute("POST", "/flavors", {"flavor": flavor})
        self.map_hosts(host_names, "cell1")

    def map_hosts(self, host_names, cell_name):
        cell = f"(select id from nova_api.cell_mappings where name = '{cell_name}')"
        rows = ", ".join(f"({cell}, '{name}')" for name in host_names)
        self.database.sql(f"insert into nova_api.host_mappings (cell_id, host) values {rows}")

    def _manage(self, project, job, *arguments):
        config = ("--config-file", self.place.etc / f"{project}.conf")
        return self.launcher.begin(
            f"setup-{project}-{job}", project, f"{project}.cmd.manage", *config, *arguments
        )

    def _bootstrap_keystone(self):
        url = f"{self.place.url(Port.KEYSTONE)}/v3"
        options = {"password": PASSWORD, "region-id": REGION, "public-url": url, "internal-url": url}
        flags = (f"--bootstrap-{name}={value}" for name, value in options.items())
        return self._manage("keystone", "bootstrap", "bootstrap", *flags)

    def _serve(self, name, application, **env):
        project, access_log = application.split(".")[0], self.place.logs / f"{name}.access"
        self.launcher.fork(
            name, project, "serve", application, self.place.endpoint(APIS[name]), access_log, **env
        )

    def _fill_catalog(self, more_services):
        services = {
            "compute": f"{self.place.url(Port.NOVA)}/v2.1",
            "placement": self.place.url(Port.PLACEMENT),
            "image": self.place.url(Port.STAND_INS),
            "network": self.place.url(Port.STAND_INS),
        }
        for kind, url in (services | more_services).items():
            self._register(kind, url)

    def _register(self, kind, url):
        service = self.api.identity("POST", "/services", {"service": {"type": kind, "name": kind}})["service"]
        for interface in ("public", "internal"):
            endpoint = {"service_id": service["id"], "interface": interface, "url": url, "region_id": REGION}
            self.api.identity("POST", "/endpoints", {"endpoint": endpoint})

    def _add_second_project(self):
        project = self.api.identity("POST", "/projects", {"project": {"name": SECOND_PROJECT}})["project"]
        [user] = self.api.identity("GET", "/users?name=admin")["users"]
        [role] = self.api.identity("GET", "/roles?name=admin")["roles"]
        self.api.identity("PUT", f"/projects/{project['id']}/users/{user['id']}/roles/{role['id']}")
