"""Which guests are down because they crashed. It decides from events and states, and does no I/O."""

import secrets
from collections.abc import Collection, Mapping

from hacontroller.adapters.libvirt.codes import Event, State
from hacontroller.core.model.claims import Crash, CrashKind

_HINTS = {Event.PANICKED: CrashKind.PANICKED, Event.WATCHDOG_POWERED_OFF: CrashKind.WATCHDOG}


def classify(state: State, hint: CrashKind | None, claimed: CrashKind | None) -> CrashKind | None:
    """The crash that keeps a guest down, if any. `hint` and `claimed` are from since it last ran.

    Only a state can begin a claim, since libvirt sends the event of a killed process for a failed
    migration too. SIGTERM begins none: it is also how a host that shuts down ends its guests.
    """
    match state:
        case State.DIED:
            return claimed or hint or CrashKind.KILLED
        case State.PANICKED:
            return CrashKind.PANICKED
        case State.PAUSED_BY_WATCHDOG:
            return CrashKind.WATCHDOG
        case State.ENDING | State.DESTROYED | State.FORGOTTEN:
            # Nova tidies a crashed guest away, and a new libvirtd knows no reasons. The cause is the same.
            return claimed
        case State.OTHER:
            return None


class CrashBook:
    def __init__(self) -> None:
        self._crashes: dict[str, Crash] = {}
        self._hints: dict[str, CrashKind] = {}

    @property
    def crashes(self) -> tuple[Crash, ...]:
        """The oldest first."""
        return tuple(self._crashes.values())

    def hear(self, guest: str, event: Event) -> None:
        if event in (Event.RAN, Event.UNDEFINED):
            self._crashes.pop(guest, None)
            self._hints.pop(guest, None)
        elif event in _HINTS:
            self._hints[guest] = _HINTS[event]

    def see(self, states: Mapping[str, State], changing: Collection[str] = ()) -> None:
        """`states` leaves out guests that run or are gone, and may be out of date for those `changing`."""
        for guest in sorted({*states, *self._crashes, *self._hints}.difference(changing)):
            earlier, hint = self._crashes.get(guest), self._hints.get(guest)
            kind = classify(states.get(guest, State.OTHER), hint, earlier.kind if earlier else None)
            if kind is None:
                self._crashes.pop(guest, None)
            elif earlier is None:
                self._crashes[guest] = Crash(guest, secrets.token_hex(8), kind)

    def resume(self, states: Mapping[str, State]) -> None:
        """Events were missed. A new libvirtd gives a reason only for a stop that it saw, which is news."""
        self._hints.clear()
        for guest, state in states.items():
            if state in (State.DIED, State.DESTROYED):
                self._crashes.pop(guest, None)
