"""What the simulated Nova and Placement keep in their databases."""

from dataclasses import dataclass, field

from hacontroller.core.model.facts import Guest, Landing, Migration, Request, Stage
from hacontroller.sim.machines import Machine
from hacontroller.sim.oddities import with_odd_field


@dataclass
class ServiceRow:
    host: str
    updated_at: float = 0
    reported_at: float = 0
    forced_down: bool = False
    disabled: bool = False
    disabled_reason: str = ""
    excluded: bool = False  # by a trait in Placement
    odd_field: str = ""


@dataclass(eq=False)
class GuestRow:
    id: str
    name: str
    host: str
    vm_state: str = "active"
    task_state: str | None = None
    boots_from_volume: bool = False
    is_deleted: bool = False
    stopped_by_a_user: bool = False
    stopped_by_nova_at: float | None = None
    found_off_at: float | None = None  # when Nova last noticed by itself that it had stopped running
    fails_spawn: bool = False  # on every host
    has_a_stale_lock: bool = False  # on its disk, which no host may break
    cannot_write: bool = False  # it was started while that was so
    volume_backends: tuple[str, ...] = ()
    is_on_ceph: bool = False  # with every disk
    odd_field: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    flavor_specs: dict[str, str] = field(default_factory=dict)
    project_id: str = ""
    flavor_name: str = ""
    launched: bool = True
    launched_at: float | None = None
    updated_at: float | None = None
    was_powered: bool = True
    refusal: tuple[int, str] | None = None  # as for a vTPM or a share
    migration: Migration | None = None  # the last since its last evacuation
    overridden_migration: Migration | None = None  # an evacuation took its task, and its record stays open
    resized_from: str | None = None
    lacks_a_disk: bool = False  # a failed resize left it unmade, and a rescue has hidden that
    is_being_confirmed: bool = False
    allocated_on: set[str] = field(default_factory=set)
    requests: list["RequestRow"] = field(default_factory=list)
    starts: list[str] = field(default_factory=list)  # the ids of their messages
    starts_before_evacuations: list[int] = field(default_factory=list)
    started_since_evacuation: bool = False
    answered: set[str] = field(default_factory=set)  # the messages that a nova-compute has read

    @property
    def volumes(self) -> dict[str, str]:
        """Their backends, by id."""
        return {
            f"volume {number} on {backend}": backend for number, backend in enumerate(self.volume_backends)
        }

    def as_fact(self) -> Guest:
        volume = self.boots_from_volume
        fact = Guest(
            self.id,
            self.name,
            self.host,
            self.vm_state,
            self.task_state,
            volume,
            not volume,
            project_id=self.project_id,
            metadata=self.metadata,
            launched=self.launched,
            was_powered=self.was_powered,
            flavor_name=self.flavor_name,
            flavor_specs=self.flavor_specs,
            image_id="" if volume else "image",
            launched_at=self.launched_at,
            updated_at=self.updated_at,
            volume_ids=frozenset(self.volumes),
        )
        return with_odd_field(fact, self.odd_field)


@dataclass(eq=False)
class MigrationRow:
    guest: GuestRow
    source: str
    status: str = "accepted"
    destination: str | None = None

    def as_fact(self) -> Migration:
        return Migration(
            self.status, self.destination, self.guest.updated_at if self.status == "done" else None
        )

    @property
    def is_open(self) -> bool:
        return self.status in ("accepted", "pre-migrating", "done")


@dataclass(eq=False)
class RequestRow:
    id: str
    guest: GuestRow
    landing: Landing
    state_when_sent: str
    sent_at: float
    named_host: str | None
    stage: Stage = Stage.QUEUED
    error: str = ""
    failed_before_start: bool = False
    # The rest is the truth, which the API does not show.
    machine: Machine | None = None
    is_lost: bool = False
    has_moved_the_guest: bool = False
    seconds_watched: int = 0  # of its rebuild, by a leader that knew the destination
    migration: MigrationRow | None = None

    def close_migration(self, status: str) -> None:
        if self.migration:
            self.migration.status = status
            if status == "pre-migrating" and self.machine:
                self.migration.destination = self.machine.name

    @property
    def may_start_the_guest(self) -> bool:
        if self.is_lost or self.has_moved_the_guest or self.stage in (Stage.FAILED, Stage.FINISHED):
            return False
        return self.machine.powered if self.machine else self.stage is not Stage.UNSCHEDULED

    def as_fact(self) -> Request:
        begun = self.machine and self.stage in (Stage.REBUILDING, Stage.FAILED, Stage.FINISHED)
        destination = self.machine.name if self.machine and begun else None
        return Request(self.id, self.stage, destination, self.error, self.failed_before_start)


@dataclass(eq=False)
class Cast:
    """A message in a nova-compute's queue."""

    id: str
    method: str
    guest: GuestRow
    request: RequestRow | None = None

    @property
    def is_stale(self) -> bool:
        """Whether acting on it would harm a guest that has been sent elsewhere."""
        if self.guest.is_deleted or not self.guest.requests:
            return False
        if self.request:
            return self.request is not self.guest.requests[-1]
        return self.method == "start_instance" and self.guest.requests[-1].stage is Stage.FINISHED
