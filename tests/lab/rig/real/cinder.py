"""Cinder's API, scheduler and volume service, on Ceph."""

from tests.lab.rig import configs
from tests.lab.rig.place import Port
from tests.lab.rig.real import ceph, install, service_user

PROCESSES = ("cinder-api", "cinder-scheduler", "cinder-volume")
TABLES_TO_WIPE = ("volume_attachment", "volume_admin_metadata", "volume_glance_metadata", "volumes")


class Cinder:
    def __init__(self, lab):
        self.lab = lab
        self.home = lab.place.folder / "cinder"
        self.config = self.home / "cinder.conf"  # its API takes no path, but looks in HOME

    def begin_schema(self):
        self.home.mkdir()
        configs.write_ini(self.config, self._settings())
        self.lab.database.sql("create database cinder character set utf8")
        self.lab.processes.start_fork_server("cinder", install.venv("cinder") / "bin" / "python")
        return self.lab.processes.begin(
            "setup-cinder", "cinder", "cinder.cmd.manage", "db", "sync", HOME=self.home
        )

    def start(self):
        place, launcher = self.lab.place, self.lab.processes
        api = ("cinder.wsgi.api", place.endpoint(Port.CINDER), place.logs / "cinder-api.access")
        launcher.fork("cinder-api", "cinder", "serve", *api, HOME=self.home)
        for name in PROCESSES[1:]:
            program = install.venv("cinder") / "bin" / name
            launcher.start(name, program, HOME=self.home, PYTHONPATH=install.bindings(place))

    def wait(self):
        self.lab.processes.wait_on("cinder-api", lambda: self.lab.place.is_listening(Port.CINDER))
        self.lab.processes.wait_on(
            "cinder-volume",
            lambda: self.lab.api.volume("GET", "/scheduler-stats/get_pools")["pools"],
            every=1,
        )

    def wipe(self):
        deletes = "".join(f"delete from cinder.{table};" for table in TABLES_TO_WIPE)
        self.lab.database.sql(f"set foreign_key_checks = 0; {deletes}")

    def attached_hosts(self):
        """By guest, the host of each attachment. The API does not show those."""
        query = "select instance_uuid, attached_host from cinder.volume_attachment where not deleted"
        hosts = {}
        for guest, host in map(str.split, self.lab.database.sql(query)):
            hosts.setdefault(guest, []).append(host)
        return hosts

    def _settings(self):
        place = self.lab.place
        return {
            "DEFAULT": {
                "my_ip": place.address,
                "host": "controller",
                "state_path": self.home,
                "transport_url": place.transport_url,
                "api_paste_config": install.venv("cinder") / "etc" / "cinder" / "api-paste.ini",
                "enabled_backends": "ceph",
                "glance_api_servers": place.url(Port.STAND_INS),
                "quota_volumes": -1,
                "scheduler_driver_init_wait_time": 1,
                "backend_stats_polling_interval": 10,
            },
            "ceph": {
                "volume_driver": "cinder.volume.drivers.rbd.RBDDriver",
                "rbd_pool": ceph.VOLUME_POOL,
                "rbd_user": ceph.USER,
                "rbd_ceph_conf": self.lab.ceph.config,
                "rbd_secret_uuid": ceph.FSID,
            },
            "database": {"connection": self.lab.database.url("cinder")},
            "oslo_concurrency": {"lock_path": self.home / "locks"},
            "nova": service_user.login(place),
            "keystone_authtoken": configs.token_check(place),
        }
