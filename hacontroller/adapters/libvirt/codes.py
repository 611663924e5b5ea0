"""What libvirt's numbers mean to us. They are part of its stable interface, so this needs no bindings."""

from enum import Enum, auto


class Event(Enum):
    RAN = auto()  # it was started or resumed
    UNDEFINED = auto()
    PANICKED = auto()
    WATCHDOG_POWERED_OFF = auto()
    OTHER = auto()


class State(Enum):
    DIED = auto()  # its process ended with no word of a shutdown
    PANICKED = auto()  # and its process is kept
    PAUSED_BY_WATCHDOG = auto()
    ENDING = auto()  # its process is on the way out
    DESTROYED = auto()
    FORGOTTEN = auto()  # it is off, and libvirtd has restarted since
    OTHER = auto()


_STARTED, _RESUMED, _UNDEFINED, _CRASHED = 2, 4, 1, 8  # virDomainEventType
_DETAIL_PANICKED = 0  # the other detail means that the guest deals with its own panic
_ACTION_POWER_OFF = 3  # virDomainEventWatchdogAction

# By virDomainState and its reason.
_STATES = {
    (3, 6): State.PAUSED_BY_WATCHDOG,  # PAUSED, WATCHDOG
    (3, 8): State.ENDING,  # PAUSED, SHUTTING_DOWN
    (3, 10): State.PANICKED,  # PAUSED, CRASHED
    (4, 0): State.ENDING,  # SHUTDOWN, UNKNOWN
    (5, 0): State.FORGOTTEN,  # SHUTOFF, UNKNOWN
    (5, 2): State.DESTROYED,  # SHUTOFF, DESTROYED
    (5, 3): State.DIED,  # SHUTOFF, CRASHED
    (6, 1): State.PANICKED,  # CRASHED, PANICKED
}


def lifecycle_event(kind: int, detail: int) -> Event:
    if kind in (_STARTED, _RESUMED):
        return Event.RAN
    if kind == _UNDEFINED:
        return Event.UNDEFINED
    return Event.PANICKED if (kind, detail) == (_CRASHED, _DETAIL_PANICKED) else Event.OTHER


def watchdog_event(action: int) -> Event:
    """A pause shows in the state, and any other action leaves the guest running."""
    return Event.WATCHDOG_POWERED_OFF if action == _ACTION_POWER_OFF else Event.OTHER


def state_of(state: int, reason: int) -> State:
    return _STATES.get((state, reason), State.OTHER)
