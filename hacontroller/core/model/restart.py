"""The records of crashed guests. `crashes/` keeps them."""

from dataclasses import dataclass

from hacontroller.core.model.claims import CrashKind
from hacontroller.core.model.records import CRASH_BRAKE_KEY, Brake, Record
from hacontroller.core.model.states import RestartState

RESTARTS = "restarts/"


def restart_key(host: str, guest_id: str) -> str:
    """With the host in it, so that one agent's claim cannot stand in the way of another's."""
    return f"{RESTARTS}{host}/{guest_id}"


@dataclass(frozen=True, kw_only=True)
class Restart(Record):
    """The latest crash of one guest on one host."""

    host: str
    guest: str
    crash: str  # the id that the agent gave it
    kind: CrashKind
    noticed_at: float
    state: RestartState = RestartState.CRASHED
    name: str = ""
    project: str = ""
    is_confirmed: bool = False  # Nova has shown the guest on that host
    is_sent: bool = False  # the last of `sent_at` was for this crash
    sent_at: tuple[float, ...] = ()  # the restarts of the last hour, so never more than the limit

    @property
    def key(self) -> str:
        return restart_key(self.host, self.guest)

    @property
    def subject(self) -> str:
        return self.name or self.guest


@dataclass(frozen=True, kw_only=True)
class CrashBrake(Brake):
    """While it is engaged, no crashed guest is restarted on its `hosts`."""

    @property
    def key(self) -> str:
        return CRASH_BRAKE_KEY
