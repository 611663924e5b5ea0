"""Conditions that several gates share: no operator or brake says stop, and the basics are known."""

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import (
    ListConsumers,
    ListGuests,
    ListIncoming,
    ListOpenEvacuations,
    ReadAggregates,
    ReadServices,
)
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import (
    AGGREGATES_AGE,
    ANY_AGE,
    LOST_REQUEST_SECONDS,
    QUEUE_AGE,
    SEND_DEADLINE_SECONDS,
    SERVICES_AGE,
)
from hacontroller.core.model.reasons import NO_DEVICE, WRONG_DEVICE
from hacontroller.core.model.records import BRAKE_KEY, Incident, incident_key
from hacontroller.core.model.states import HostState, IncidentState
from hacontroller.core.safety import signs
from hacontroller.core.safety.gate import NOVA_UNREAD, unknown
from hacontroller.core.world import Wait, World

_AFTER_A_GAP = Wait(
    "after-a-gap",
    "The controller is new, or had lost contact with etcd. Waiting until any earlier call has arrived.",
)


def not_paused(world: World, _: object) -> Wait | None:
    if world.records.is_paused:
        return Wait("paused", "Recovery is paused. To continue, run `hacontroller resume`.", alert=True)
    return None


def not_cancelled(world: World, host: Host) -> Wait | None:
    incident = world.records.incident_of(host)
    if host.incident and incident_key(host.incident) in world.records.unreadable:
        return Wait("record-unreadable", "The incident's record cannot be read.", alert=True)
    if incident and incident.state is IncidentState.CANCELLED:
        message = f"The incident is cancelled. `hacontroller incident retry {incident.id}` resumes it."
        return Wait("cancelled", message)
    return None


def not_in_maintenance(world: World, host: Host) -> Wait | None:
    if host.in_maintenance or host.state is HostState.MAINTENANCE:
        message = f"{host.name} is in maintenance until you run `hacontroller host readmit {host.name}`."
        return Wait("maintenance", message, alert=True)
    return None


def has_its_storage(world: World, host: Host) -> Wait | None:
    if host.storage.lost:
        return Wait(
            "storage-lost", f'{host.name} cannot reach its storage "{host.storage.lost}".', alert=True
        )
    return None


def brake_is_off(world: World, host: Host) -> Wait | None:
    """If the failed hosts cannot be counted, there may be a storm."""
    if world.records.is_braked or world.evidence.is_backing_off(BRAKE_KEY):
        message = (
            "Many hosts seem to have failed at once, so the storm brake holds the power-off back. If they "
            "really have failed, run `hacontroller storm release`."
        )
        return Wait("braked", message, alert=True)
    return None


def aggregates_are_known(world: World, host: Host) -> Wait | None:
    """They limit how many hosts may fail, and say whose disks may be lost."""
    after = world.evidence.missing_since.get(host.name, 0)
    if world.evidence.read(ReadAggregates, CLOUD, max_age=AGGREGATES_AGE, after=after):
        return None
    return unknown(world, ReadAggregates(CLOUD), "aggregates-unread", "The metadata of the aggregates")


def nova_lists_it(world: World, host: Host) -> Wait | None:
    after = world.evidence.missing_since.get(host.name, 0)
    reports = world.evidence.reports(max_age=SERVICES_AGE, after=after)
    if reports is None or world.evidence.trouble(ReadServices, CLOUD):
        return unknown(world, ReadServices(CLOUD), "nova-unread", "Nova's list of services")
    if host.name not in reports.services:
        message = f"Nova does not list {host.name}. Its cell is down, or its service was deleted."
        return Wait("not-in-nova", message, alert=True)
    return None


def nova_shows_our_mark(world: World, host: Host) -> Wait | None:
    """Otherwise someone else has taken charge of it, or our record comes from an old snapshot."""
    if signs.is_marked_down(world, host):
        return None
    message = (
        f"Nova does not show {host.name} as forced down for this incident, so hacontroller leaves its power "
        "alone. Find out who changed the service."
    )
    return Wait("mark-missing", message, alert=True)


def has_a_device(world: World, host: Host) -> Wait | None:
    if world.evidence.device_of(host.name) is None:
        message = f"{host.name} has no fence device, so it cannot be fenced. Add it to the devices file."
        return Wait(NO_DEVICE, message, alert=True)
    return None


def device_is_its_own(world: World, host: Host) -> Wait | None:
    if host.devices.wrong_levels:
        message = (
            f"The fence device of {host.name} reported off while the host was alive, so it belongs to "
            "another machine. Correct the devices file and reload the controllers."
        )
        return Wait(WRONG_DEVICE, message, alert=True)
    return None


def records_may_be_old(world: World, incident: Incident | None) -> bool:
    """While we were out of touch, etcd may have lost the record of a call that is still on its way."""
    evidence = world.evidence
    return (
        incident is None
        or incident.resumed
        or not evidence.contact.revision <= incident.opened_revision <= evidence.revision
    )


def lost_calls_land_by(world: World, incident: Incident | None) -> float:
    """An earlier reading may not show such a call. Each failure of Nova's API puts this off."""
    if not records_may_be_old(world, incident):
        return 0
    left_by = world.evidence.contact.at + SEND_DEADLINE_SECONDS
    return max(left_by, world.evidence.api_failed_at) + LOST_REQUEST_SECONDS


def no_unrecorded_call_may_land(world: World, incident: Incident | None) -> Wait | None:
    left_by = world.evidence.contact.at + SEND_DEADLINE_SECONDS
    has_landed = world.evidence.api_was_quiet(after=left_by)
    return None if has_landed or not records_may_be_old(world, incident) else _AFTER_A_GAP


def journal_is_complete(world: World, host: Host) -> Wait | None:
    return no_unrecorded_call_may_land(world, world.records.incident_of(host))


def readings_follow_any_lost_call(world: World, host: Host) -> Wait | None:
    """As `journal_is_complete`, and for as much longer as the other readings of a power-on may be old."""
    landed_at = lost_calls_land_by(world, world.records.incident_of(host))
    is_early = landed_at and world.now < landed_at + QUEUE_AGE
    return _AFTER_A_GAP if is_early else journal_is_complete(world, host)


def guests_unknown(world: World, name: str) -> Wait:
    if service := signs.service_of(world, name):
        return unknown(world, ListGuests(name, service), "guests-unread", f"The guests of {name}")
    return NOVA_UNREAD


def evacuations_unknown(world: World, name: str) -> Wait:
    if service := world.evidence.service(name, max_age=ANY_AGE):
        return unknown(
            world, ListOpenEvacuations(name, service), "evacuations-unread", f"The evacuations from {name}"
        )
    return NOVA_UNREAD


def allocations_unknown(world: World, name: str) -> Wait:
    if service := world.evidence.service(name, max_age=ANY_AGE):
        read = ListConsumers(name, service)
        return unknown(world, read, "allocations-unread", f"The allocations on {name}")
    return NOVA_UNREAD


def migrations_unknown(world: World, name: str) -> Wait:
    if service := world.evidence.service(name, max_age=ANY_AGE):
        read = ListIncoming(name, service)
        return unknown(world, read, "migrations-unread", f"The live migrations to {name}")
    return NOVA_UNREAD
