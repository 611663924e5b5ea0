"""A read-only connection to libvirtd. Any call may hang, so give it a thread that can be abandoned."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from hacontroller.adapters.libvirt.codes import Event, State, lifecycle_event, state_of, watchdog_event
from hacontroller.errors import Unavailable, UserError

Look = Callable[[], dict[str, State]]  # by UUID, of the guests that are defined and not running


@contextmanager
def connected(uri: str, tell: Callable[[str, Event], None]) -> Iterator[Look]:
    """`tell` is called on another thread. Raises Unavailable, or UserError if there are no bindings."""
    libvirt = _bindings()
    callbacks: dict[int, Callable[..., None]] = {
        libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE: lambda _, domain, kind, detail, __: tell(
            domain.UUIDString(), lifecycle_event(kind, detail)
        ),
        libvirt.VIR_DOMAIN_EVENT_ID_WATCHDOG: lambda _, domain, action, __: tell(
            domain.UUIDString(), watchdog_event(action)
        ),
    }
    try:
        # Closed here, since the garbage collector might do it on the thread that beats.
        with ExitStack() as stack:
            connection = libvirt.openReadOnly(uri)
            stack.callback(_quietly, connection.close)
            for kind, callback in callbacks.items():
                number = connection.domainEventRegisterAny(None, kind, callback, None)
                stack.callback(_quietly, connection.domainEventDeregisterAny, number)
            yield functools.partial(_look, connection)
    except libvirt.libvirtError as error:
        raise Unavailable(f"libvirt does not answer ({error}).") from None


def _look(connection: Any) -> dict[str, State]:
    libvirt = _bindings()
    not_running = (
        libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_PAUSED
        | libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_SHUTOFF
        | libvirt.VIR_CONNECT_GET_ALL_DOMAINS_STATS_OTHER
    )
    # One call for all, which asks no QEMU and so waits for none.
    found = connection.getAllDomainStats(libvirt.VIR_DOMAIN_STATS_STATE, not_running)
    return {domain.UUIDString(): state_of(s["state.state"], s["state.reason"]) for domain, s in found}


def _quietly(call: Callable[..., object], *arguments: object) -> None:
    with suppress(_bindings().libvirtError):
        call(*arguments)


_loading = threading.Lock()


def _bindings() -> Any:
    with _loading:
        return _load()


@functools.cache
def _load() -> Any:
    """libvirt has one event loop for the process, which must exist before any connection."""
    try:
        import libvirt
    except ImportError as error:
        raise UserError(
            f"libvirt's Python bindings cannot be loaded ({error}). Install libvirt-python into the agent's "
            "virtual environment, or let that environment see the package python3-libvirt."
        ) from None
    libvirt.registerErrorHandler(lambda *_: None, None)  # or else it prints each error as well
    libvirt.virEventRegisterDefaultImpl()

    def dispatch() -> None:
        while True:
            libvirt.virEventRunDefaultImpl()

    threading.Thread(target=dispatch, name="libvirt events", daemon=True).start()
    return libvirt
