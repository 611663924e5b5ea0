"""Neutron with one flat network, on Open vSwitch's userspace datapath, which needs no kernel module."""

from tests.lab.rig import configs
from tests.lab.rig.place import Port
from tests.lab.rig.real import install, service_user

PROCESSES = ("neutron-api", "neutron-rpc")
PYTHON = install.venv("neutron") / "bin" / "python"
AGENT = "neutron.cmd.agents.ovs_neutron_agent"


def config(place):
    return place.etc / "neutron.conf"


class Neutron:
    def __init__(self, lab):
        self.lab = lab
        self.config = config(lab.place)

    def begin_schema(self):
        configs.write_ini(self.config, self._settings())
        self.lab.database.sql("create database neutron character set utf8")
        self.lab.processes.start_fork_server("neutron", PYTHON)
        arguments = ("--config-file", self.config, "upgrade", "heads")
        return self.lab.processes.begin("setup-neutron", "neutron", "neutron.db.migration.cli", *arguments)

    def start(self):
        place, launcher = self.lab.place, self.lab.processes
        api = ("neutron.wsgi.api", place.endpoint(Port.NEUTRON), place.logs / "neutron-api.access")
        launcher.fork("neutron-api", "neutron", "serve", *api, OS_NEUTRON_CONFIG_FILES=self.config)
        launcher.start(
            "neutron-rpc", PYTHON.with_name("neutron-rpc-server"), OS_NEUTRON_CONFIG_FILES=self.config
        )

    def wait(self):
        self.lab.processes.wait_on("neutron-api", lambda: self.lab.place.is_listening(Port.NEUTRON))

    def add_network(self):
        flat = {"provider:network_type": "flat", "provider:physical_network": "tenant"}
        body = {"network": {"name": "lab", "shared": True, **flat}}
        network = self.lab.api.network("POST", "/networks", body)["network"]
        subnet = {
            "network_id": network["id"],
            "cidr": "203.0.113.0/24",
            "ip_version": 4,
            "enable_dhcp": False,
        }
        self.lab.api.network("POST", "/subnets", {"subnet": subnet})

    def network(self):
        [network] = self.lab.api.network("GET", "/networks")["networks"]
        return network["id"]

    def wait_for_agent(self, host):
        """A port cannot be bound to a host until its agent has reported."""
        query = f"select 1 from neutron.agents where host = '{host.name}'"
        self.lab.processes.wait_on(
            f"{host.short_name}@ovs-agent", lambda: self.lab.database.sql(query), every=0.5
        )

    def wipe(self):
        self.lab.database.sql("delete from neutron.ports; delete from neutron.agents")

    def ports(self):
        """By guest."""
        return {port["device_id"]: port for port in self.lab.api.network("GET", "/ports")["ports"]}

    def _settings(self):
        place = self.lab.place
        return {
            "DEFAULT": {
                "core_plugin": "ml2",
                "host": "controller",
                "state_path": place.folder / "neutron",
                "transport_url": place.transport_url,
                "api_paste_config": install.venv("neutron") / "etc" / "neutron" / "api-paste.ini",
                "rpc_workers": 1,
                "rpc_state_report_workers": 0,
                "dhcp_agent_notification": False,
            },
            "ml2": {"type_drivers": "flat", "tenant_network_types": "", "mechanism_drivers": "openvswitch"},
            "ovs": {"datapath_type": "netdev", "bridge_mappings": "tenant:br-tenant"},
            "securitygroup": {"firewall_driver": "noop", "enable_security_group": False},
            "agent": {"root_helper": "env"},
            "quotas": {"quota_port": -1},
            "database": {"connection": self.lab.database.url("neutron")},
            "oslo_concurrency": {"lock_path": place.folder / "locks"},
            "nova": service_user.login(place),
            "keystone_authtoken": configs.token_check(place),
        }
