"""The versions that the running agents and controllers report. These fields are public."""

from collections.abc import Mapping
from dataclasses import dataclass

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.controllers import controller_versions
from hacontroller.adapters.etcd.heartbeats import agent_versions
from hacontroller.cli.summaries import Summary
from hacontroller.core.model.names import match_names


@dataclass(frozen=True)
class Versions:
    agents: Mapping[str, str | None]
    controllers: Mapping[str, str | None]

    @classmethod
    def read(cls, client: EtcdClient) -> "Versions":
        return cls(agent_versions(client), controller_versions(client))

    def in_status(self, status: Summary) -> Summary:
        """A leader of 0.1.0 shows only in the election, and a standby of 0.1.0 does not show."""
        names = sorted({*self.controllers, *filter(None, [status["leader"]])})
        controllers = [{"name": name, "version": self.controllers.get(name)} for name in names]
        return status | {"controllers": controllers, "hosts": self.in_hosts(status["hosts"])}

    def in_hosts(self, hosts: list[Summary]) -> list[Summary]:
        spelling_of = match_names(self.agents, [host["name"] for host in hosts]).spelling_of
        return [
            host | {"agent_version": self.agents.get(spelling_of.get(host["name"], ""))} for host in hosts
        ]
