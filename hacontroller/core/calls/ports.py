"""The services that calls go to. `adapters`, `dryrun` and `sim` each implement these."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from hacontroller.core.model.facts import (
    Aggregate,
    Blocklist,
    Contents,
    Guest,
    Image,
    Landing,
    Migration,
    PowerReading,
    Probing,
    Queue,
    Resources,
    Room,
    ServerGroup,
    Service,
    ServiceList,
    ServiceSettings,
    Trace,
)

# An adapter calls this once it has all it needs to send (a token, say), and sends straight after.
# It raises NotSent if the call is no longer wanted.
LastCheck = Callable[[], None]


class Cloud(Protocol):
    """Nova and Placement. Each call has a deadline, and raises Unavailable or Refused."""

    def service_list(self) -> ServiceList: ...

    def aggregates(self) -> tuple[Aggregate, ...]: ...

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        """Every project's guests on that host. An answer that may be partial raises instead."""

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        """Leaves out the known requests and all older ones, which saves a call for each."""

    def guest(self, guest_id: str) -> Guest | None:
        """None once it is deleted."""

    def latest_evacuations_from(self, host: str) -> Mapping[str, Migration]:
        """Each guest's newest record. It is `MUDDLED` if an older one is open, and could pass for it."""

    def evacuated_or_resized(self) -> frozenset[str]:
        """The guests with such a migration record, in any state. An answer that may be partial raises."""

    def changed_guests(self, guest_ids: Collection[str], since: float) -> Mapping[str, Guest]:
        """Those of them that one list shows as changed since that time of Nova's. It may miss any."""

    def contents_of(self, service: Service) -> Contents:
        """An answer that may be partial raises instead."""

    def set_excluded(self, service: Service, excluded: bool, last_check: LastCheck) -> None:
        """Make the scheduler pass a host by, or stop that, without touching its service."""

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        """Force the service down and disable it, in one call."""

    def evacuate(
        self, guest_id: str, landing: Landing, last_check: LastCheck, host: str | None = None
    ) -> str:
        """Send exactly one request, and return its id. Only NotSent and Refused mean it took no effect."""

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        """Start or stop a guest."""

    def server_groups(self) -> tuple[ServerGroup, ...]:
        """Of every project."""

    def image(self, image_id: str) -> Image | None:
        """None once it is deleted."""

    def capacity(self) -> Room: ...

    def consumers_on(self, service: Service) -> frozenset[str]:
        """Whatever holds capacity on that host in Placement: guests, and migrations too."""

    def open_evacuations_from(self, service: Service) -> tuple[str, ...]:
        """A guest id for each record that is `accepted`, `pre-migrating` or `done`."""

    def evacuations_that_may_reopen(self, service: Service) -> frozenset[str]:
        """The guests with two evacuation records from it that are being rebuilt, and then any open ones."""

    def live_migrations_to(self, service: Service) -> frozenset[str]:
        """The guests of its latest incoming live migrations that are running or have failed."""

    def is_running(self, guest_id: str) -> bool:
        """The hypervisor's own word. Nova's power state can be ten minutes old."""

    def has_written(self, guest_id: str) -> bool | None:
        """To any disk, since its process began. None if it is deleted or does not run, or has no counters."""

    def volume_backends(self, guest_id: str) -> Mapping[str, str]:
        """Cinder's `host@backend#pool` by volume id. Empty text if it is hidden, or changing."""

    def had_unanswered_start(self, guest_id: str) -> bool:
        """Whether no host began the last start before its last evacuation, or the first after that."""

    def unended_rebuilds(self, guest_id: str) -> frozenset[str]:
        """The hosts whose last rebuild of it, an owner's or an evacuation, is unfinished or failed late."""

    def set_service(self, service: Service, settings: ServiceSettings, last_check: LastCheck) -> None: ...

    def disable(self, service: Service, reason: str, last_check: LastCheck) -> None:
        """It leaves forced_down alone, so that it cannot undo a mark-down by landing late."""

    def set_allocation(self, guest_id: str, host: str, resources: Resources, last_check: LastCheck) -> None:
        """Set what the guest holds on that host, or free it if empty. Other hosts' shares are untouched."""

    def reset_state(self, guest_id: str, to_active: bool, last_check: LastCheck) -> None:
        """To active or to error. It clears the task too."""

    def hard_reboot(self, guest_id: str, last_check: LastCheck) -> None: ...

    def confirm_resize(self, guest_id: str, last_check: LastCheck) -> None:
        """The host that the guest had left does the work, so Nova refuses while that host is down."""

    def delete(self, guest_id: str, last_check: LastCheck) -> None: ...


class Broker(Protocol):
    """The queue of each nova-compute, in whichever cell it is. Raises Unavailable."""

    def peek(self, host: str) -> Queue:
        """Leaves every message where it was."""

    def recall(self, host: str, message_ids: Collection[str], last_check: LastCheck) -> frozenset[str]:
        """Remove these, keep the others in order, and return the ones that are surely removed."""


class Fencer(Protocol):
    """The fence devices, by their names in the devices file. Trouble reads as UNKNOWN."""

    def levels(self) -> Mapping[str, tuple[str, ...]]:
        """Each host's levels, as fingerprints that change when a level points at another device."""

    def status(self, name: str) -> PowerReading:
        """The answer of the first level that has one."""

    def survey(self, name: str) -> tuple[PowerReading, ...]:
        """The answer of every level."""

    def power_off(self, name: str, last_check: LastCheck) -> PowerReading:
        """Try each level in turn. OFF is only ever a read-back, never a command's own word."""

    def power_on(self, name: str, last_check: LastCheck) -> PowerReading: ...

    def probe(self, name: str) -> Probing:
        """Raises Unavailable if a probe could not be made at all, which is not silence."""


class Ceph(Protocol):
    """The blocklist of one cluster. Each call has a deadline, and raises Unavailable or Refused."""

    def blocklist(self) -> Blocklist: ...

    def block(self, addresses: Collection[str], last_check: LastCheck) -> None:
        """Turn away every client at these addresses, with no expiry. It is safe to repeat."""

    def unblock(self, addresses: Collection[str], last_check: LastCheck) -> None:
        """Safe to repeat. Entries for single clients, which Ceph's own lock breaking makes, stay."""


class Remote(Protocol):
    @property
    def cloud(self) -> Cloud: ...

    @property
    def fencer(self) -> Fencer: ...

    @property
    def broker(self) -> Broker | None: ...

    @property
    def ceph(self) -> Ceph | None: ...
