"""Nova's and Glance's JSON as facts. A malformed reply raises LookupError, TypeError or ValueError."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from hacontroller.core.model.facts import (
    OPEN_EVACUATION,
    Aggregate,
    Guest,
    Image,
    ServerGroup,
    Service,
    ServiceList,
)
from hacontroller.errors import Refused, Unavailable

T = TypeVar("T")
Row = Mapping[str, Any]

HOST_FIELD = "OS-EXT-SRV-ATTR:host"
VM_STATE_FIELD = "OS-EXT-STS:vm_state"
VOLUMES_FIELD = "os-extended-volumes:volumes_attached"
MANY_MACHINE_DRIVERS = ("ironic", "vmware")
POWERED_STATES = (1, 3)  # running and paused
MIGRATION_OVER = frozenset({"completed", "confirmed", "reverted", "cancelled", "error", "failed", "done"})
# Glance puts an image's properties beside these.
IMAGE_FIELDS = frozenset(
    {"id", "name", "status", "visibility", "owner", "created_at", "updated_at", "self", "file", "schema"}
    | {"checksum", "os_hash_algo", "os_hash_value", "container_format", "disk_format", "direct_url", "stores"}
)


@dataclass(frozen=True)
class Hypervisor:
    id: str  # also the uuid of its provider in Placement
    service_id: str
    host: str
    is_one_machine: bool


@dataclass(frozen=True)
class MigrationRecord:
    guest: str
    is_evacuation: bool
    status: str
    source: str
    destination: str | None
    updated_at: float | None

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_EVACUATION if self.is_evacuation else self.status not in MIGRATION_OVER


def expect(kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value


def rows(body: Row, key: str) -> list[Row]:
    return [expect(dict, row) for row in expect(list, body[key])]


def service_list(body: Row, date_header: str) -> ServiceList:
    # A down cell's rows hold only a name and the status UNKNOWN, and its conductors have none.
    listed = rows(body, "services")
    whole = [row for row in listed if row["status"] != "UNKNOWN"]
    conductor_states = {row["state"] for row in whole if row["binary"] == "nova-conductor"}
    return ServiceList(
        services=tuple(_service(row) for row in whole if row["binary"] == "nova-compute"),
        taken_at=_unix_time(parsedate_to_datetime(date_header)),
        conductors_up=conductor_states == {"up"} and len(whole) == len(listed),
    )


def hosts_out_of_reach(body: Row) -> frozenset[str]:
    return frozenset(expect(str, row["host"]) for row in rows(body, "services") if row["status"] == "UNKNOWN")


def memory_of_guests(body: Row) -> int:
    sums = {row["resource"]["project"]: row["resource"]["memory_mb"] for row in rows(body, "host")}
    return expect(int, sums["(used_max)"])


def root_providers(body: Row) -> list[tuple[str, str]]:
    """Each one's name and uuid."""
    roots = (row for row in rows(body, "resource_providers") if row["parent_provider_uuid"] is None)
    return [(expect(str, row["name"]), expect(str, row["uuid"])) for row in roots]


def _service(row: Row) -> Service:
    reported = row["updated_at"]
    return Service(
        id=expect(str, row["id"]),
        host=expect(str, row["host"]),
        up={"up": True, "down": False}[row["state"]],
        forced_down=expect(bool, row["forced_down"]),
        disabled={"disabled": True, "enabled": False}[row["status"]],
        disabled_reason=expect(str, row["disabled_reason"] or ""),
        reported_at=None if reported is None else timestamp(reported),
    )


def age(text: str, date_header: str) -> float:
    """The header has whole seconds, and another of Nova's machines wrote the timestamp, so it is rough."""
    return max(_unix_time(parsedate_to_datetime(date_header)) - timestamp(text), 0.0)


def timestamp(text: str) -> float:
    return _unix_time(datetime.fromisoformat(text.removesuffix("Z")))


def _unix_time(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def hypervisor(row: Row) -> Hypervisor:
    return Hypervisor(
        id=expect(str, row["id"]),
        service_id=expect(str, row["service"]["id"]),
        host=expect(str, row["service"]["host"]),
        is_one_machine=not row["hypervisor_type"].lower().startswith(MANY_MACHINE_DRIVERS),
    )


def aggregates(body: Row) -> tuple[Aggregate, ...]:
    return tuple(
        Aggregate(
            name=expect(str, row["name"]),
            hosts=frozenset(expect(str, host) for host in expect(list, row["hosts"] or [])),
            metadata=expect(dict, row["metadata"] or {}),
        )
        for row in rows(body, "aggregates")
    )


def guest(row: Row, attached_at: Callable[[str], Collection[str]] | None = None) -> Guest:
    """A guest with an image may still have a volume as its root, which only its attachments show."""
    _require_whole_server(row)
    root = row.get("OS-EXT-SRV-ATTR:root_device_name") if row.get(VOLUMES_FIELD) else None
    boots_from_volume = not row["image"] or bool(root and attached_at and root in attached_at(row["id"]))
    return Guest(
        id=expect(str, row["id"]),
        name=expect(str, row["name"] or ""),
        host=expect(str, row[HOST_FIELD] or ""),
        vm_state=expect(str, row[VM_STATE_FIELD]),
        task_state=row["OS-EXT-STS:task_state"],
        boots_from_volume=boots_from_volume,
        has_ephemeral_disk=not boots_from_volume or row["flavor"].get("ephemeral") != 0,
        project_id=expect(str, row["tenant_id"]),
        metadata=expect(dict, row["metadata"]),
        launched=bool(row["OS-SRV-USG:launched_at"]),
        was_powered=row["OS-EXT-STS:power_state"] in POWERED_STATES,
        flavor_name=expect(str, row["flavor"].get("original_name", "")),
        flavor_specs=expect(dict, row["flavor"].get("extra_specs", {})),  # policy can hide them
        image_id=expect(str, row["image"]["id"]) if row["image"] else "",
        launched_at=_time_if_any(row["OS-SRV-USG:launched_at"]),
        updated_at=_time_if_any(row.get("updated")),
        root_is_in_doubt=bool(root) and not boots_from_volume and attached_at is None,
        volume_ids=frozenset(expect(str, each["id"]) for each in row.get(VOLUMES_FIELD) or ()),
        has_swap=bool(row["flavor"].get("swap")),
        has_a_data_disk=row["flavor"].get("ephemeral") != 0,
    )


def _time_if_any(text: object) -> float | None:
    """Nothing depends on it, so an odd one must not keep a guest from being read."""
    try:
        return timestamp(expect(str, text))
    except (TypeError, ValueError):
        return None


def attached_devices(body: Row) -> frozenset[str]:
    return frozenset(expect(str, row.get("device") or "") for row in rows(body, "volumeAttachments"))


def _require_whole_server(row: Row) -> None:
    if row["status"] == "UNKNOWN" and VM_STATE_FIELD not in row:
        raise Unavailable(f"Nova cannot reach the cell of guest {row['id']}")
    if HOST_FIELD not in row:
        raise Refused(403, "Nova does not show this account which host a server is on.")


def server_group(row: Row) -> ServerGroup:
    members = frozenset(expect(str, member) for member in expect(list, row["members"]))
    return ServerGroup(expect(str, row["id"]), expect(str, row["policy"] or ""), members)


def is_running(diagnostics: Row) -> bool:
    return expect(str, diagnostics["state"]) == "running"


def has_written(diagnostics: Row) -> bool | None:
    """QEMU counts a write only once it has succeeded. Other drivers give null or -1."""
    counts = [disk.get("write_requests") for disk in diagnostics.get("disk_details") or ()]
    counted = [count for count in counts if isinstance(count, int) and count >= 0]
    return any(counted) if counted and is_running(diagnostics) else None


def migration(row: Row) -> MigrationRecord:
    return MigrationRecord(
        guest=expect(str, row["instance_uuid"]),
        is_evacuation=row["migration_type"] == "evacuation",
        status=expect(str, row["status"]),
        source=expect(str, row["source_compute"] or ""),
        destination=expect(str, row["dest_compute"] or "") or None,
        updated_at=_time_if_any(row.get("updated_at")),
    )


def image(body: Row) -> Image:
    return Image(
        name=expect(str, body["name"] or ""),
        properties={
            key: text for key, text in body.items() if isinstance(text, str) and key not in IMAGE_FIELDS
        },
        tags=frozenset(expect(str, tag) for tag in expect(list, body["tags"])),
    )
