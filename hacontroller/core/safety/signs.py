"""Plain questions about a host, which gates and decisions both ask."""

from collections.abc import Sequence

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ListIncoming, Probe, ReadAggregates, ReadPower
from hacontroller.core.calls.writes import MarkDown
from hacontroller.core.model.facts import Aggregate, Power, Probing, Service
from hacontroller.core.model.host import Host, Verb
from hacontroller.core.model.margins import (
    ANY_AGE,
    KEY_LINGERS_SECONDS,
    LATE_SAVE_SECONDS,
    LIST_AHEAD_SECONDS,
    NOVA_DOWN_SECONDS,
    PROBE_AGE,
    SERVICES_AGE,
)
from hacontroller.core.model.states import HostState
from hacontroller.core.world import World

# How our disabled reasons begin. It is public, and the one memory of a fenced host that outlives etcd's data.
MARK = "hacontroller: incident "
# How it ends once we have cleared forced_down, while the host is still disabled.
MARKED_UP = " (returning)"
# The first release disabled a host that failed rebuilds, with this reason. Such a host is enabled again.
OLD_MARK = "hacontroller: it fails rebuilds: "
# A host that has lost its storage is disabled with this reason, and the storage's name. It is public too.
STORAGE_MARK = "hacontroller: lost storage "
_PASSING_MARKS = (OLD_MARK, STORAGE_MARK)


def mark_of(host: Host) -> str:
    return f"{MARK}{host.incident}"


def bears_our_mark(service: Service | None) -> bool:
    if service is None:
        return False
    return (service.forced_down and service.disabled_reason.startswith(MARK)) or was_marked_up_by_us(service)


def was_marked_up_by_us(service: Service | None) -> bool:
    reason = service.disabled_reason if service and service.disabled else ""
    return reason.startswith(MARK) and reason.endswith(MARKED_UP)


def was_forced_down_by_us(host: Host) -> bool:
    """Or would have been. The flag of an operator who was there first is theirs to clear."""
    before = host.absence.service_before
    return host.absence.since is not None and not (before and before.forced_down)


def was_set_aside_by_us(service: Service) -> bool:
    """Its host was alive, and nobody else had disabled it."""
    return service.disabled and service.disabled_reason.startswith(_PASSING_MARKS)


def is_a_spare(world: World, service: Service) -> bool:
    reason = world.policy.spare_reason.casefold()
    return service.disabled and bool(reason) and service.disabled_reason.strip().casefold() == reason


def service_of(world: World, name: str) -> Service | None:
    return world.evidence.service(name, max_age=SERVICES_AGE)


def is_marked_down(world: World, host: Host, max_age: float = SERVICES_AGE) -> bool:
    """For its present incident, by Nova's list or by Nova's later answer to our own call."""
    reports = world.evidence.reports(max_age=max_age)
    if reports is None:
        return False
    last = world.evidence.last_write(MarkDown, host.name, world.evidence.since)
    if isinstance(last, Answer) and isinstance(last.call, MarkDown) and last.answered_at >= reports.asked_at:
        return last.call.reason == mark_of(host)
    service = reports.services.get(host.name)
    return service is not None and service.forced_down and service.disabled_reason == mark_of(host)


def marked_down_by(world: World, name: str) -> float:
    """When Nova accepted our call, or else when its list first showed the service as forced down."""
    evidence, host = world.evidence, world.records.hosts.get(name)
    call = evidence.last_write(MarkDown, name, evidence.moment(host.fencing.at if host else None))
    reports = evidence.reports(max_age=ANY_AGE)
    if isinstance(call, Answer):
        return call.answered_at
    return reports.forced_down_since.get(name, 0) if reports else 0


def is_down_in_nova(world: World, host: Host) -> bool:
    service = service_of(world, host.name)
    return is_marked_down(world, host) or (service is not None and not service.up)


def watched_from(world: World, host: Host) -> float:
    """Readings from before this say nothing of its present failure, or of the present order."""
    evidence = world.evidence
    ordered_at = evidence.moment(host.order.taken_at if host.order else None)
    return max(evidence.missing_since.get(host.name, 0), ordered_at)


def off_since(world: World, host: Host) -> float:
    """Any sign of life after this contradicts the claim that it is off."""
    if host.state is HostState.FENCED and not host.ordered(Verb.CONFIRM_FENCED):
        return world.evidence.moment(host.absence.confirmed_at or host.fencing.at)
    return watched_from(world, host)


def last_word_is_saved_by(world: World, host: Host) -> float:
    """Of a fenced host. It may have lived on until a person's word, or have come on again."""
    evidence = world.evidence
    if host.is_cut_off:  # its record does not say yet when it died
        return world.now + LATE_SAVE_SECONDS
    dead_by = map(evidence.moment, (host.fencing.at, host.absence.confirmed_at))
    changed_at = (times.get(host.name, 0) for times in (evidence.missing_since, evidence.beating_since))
    return max(*dead_by, *changed_at) + LATE_SAVE_SECONDS


def listed_from(world: World, host: Host) -> float:
    """A list from just before a host was fenced lacks no guest, since the host was off by then."""
    missing_since = world.evidence.missing_since.get(host.name, world.now)
    since = max(host.since, host.fencing.at or 0)  # the later, if it was only cut off at first
    return min(max(missing_since, since - LIST_AHEAD_SECONDS), world.evidence.moment(since))


def migrating_to(world: World, name: str) -> frozenset[str] | None:
    """The guests whose live migration to a fenced host did not end well. Nova may put them there late."""
    host = world.records.hosts.get(name)
    after = world.evidence.moment(host.fencing.at if host else None)
    answer = world.evidence.read(ListIncoming, name, max_age=ANY_AGE, after=after)
    return answer.value if answer else None


def has_power(world: World, host: Host, after: float) -> bool:
    """An outlet that is on says nothing of the host behind it, unless that outlet is what cut it off."""
    reading, levels = world.evidence.read_on(host.name, after=after), world.evidence.levels_of(host.name)
    last = levels.index(host.absence.off_level) if host.absence.off_level in levels else 0
    return reading is not None and reading.level in levels[: last + 1]


def device_is_silent(world: World, host: Host) -> bool:
    """Of a host that has no power by `has_power`. An "on" is then only from the outlet behind its BMC."""
    last = world.evidence.read(ReadPower, host.name, max_age=ANY_AGE, after=off_since(world, host))
    only_an_outlet = last is not None and last.value.power is Power.ON
    return only_an_outlet or world.evidence.fell_short(ReadPower, host.name)


def has_another_boot(world: World, host: Host) -> bool:
    """Whether its agent beats in another boot than the last one on its record."""
    known = (host.order and host.order.boot_id) or host.boot_id
    return bool(known) and world.evidence.beating.get(host.name, "") not in ("", known)


def has_two_boot_ids(world: World, host: Host) -> bool:
    """So that `has_another_boot` can tell."""
    return bool(
        world.evidence.beating.get(host.name) and ((host.order and host.order.boot_id) or host.boot_id)
    )


def has_outlived_its_order(world: World, host: Host) -> bool:
    """A restored order may be from before the host came back. Without two boot ids, only Nova shows that."""
    evidence, order = world.evidence, host.order
    reports = evidence.reports(max_age=SERVICES_AGE)
    if not (order and reports and evidence.is_inherited(order)) or has_two_boot_ids(world, host):
        return False
    # Without Nova's time it is as rough as two other clocks, of which the earlier is the safer.
    given_at = order.taken_at_by_nova or reports.by_novas_clock(min(order.at, order.taken_at or order.at))
    return reports.has_reported_since(host.name, given_at + NOVA_DOWN_SECONDS)


def has_beaten_for_long(world: World, name: str, after: float) -> bool:
    """For longer than a dead host's key can linger."""
    return world.now - max(world.evidence.beating_since.get(name, world.now), after) > KEY_LINGERS_SECONDS


def key_is_not_restored(world: World, name: str) -> bool:
    """A restore of etcd brings an old boot's key back, and the elections after it renew that key."""
    return has_beaten_for_long(world, name, after=world.evidence.contact.at + KEY_LINGERS_SECONDS)


def probing(world: World, name: str, after: float) -> Probing | None:
    """What its other networks show now. That it has none to probe stays true until the next reload."""
    answer = world.evidence.read(Probe, name, max_age=ANY_AGE, after=after)
    if answer is None:
        return None
    nothing_to_probe = not answer.value.probes and not world.policy.kdump_wait_seconds
    return answer.value if nothing_to_probe or world.now - answer.answered_at <= PROBE_AGE else None


def answers_at(world: World, name: str, after: float) -> str | None:
    answer = world.evidence.read(Probe, name, max_age=ANY_AGE, after=after)
    return answer.value.answer if answer else None


def nova_hears(world: World, name: str) -> bool:
    """Whether it has reported since its heartbeat went, and was not overdue when we last asked."""
    evidence = world.evidence
    reports = evidence.reports(max_age=ANY_AGE)
    heard = evidence.has_reported(name, after=evidence.missing_since.get(name, world.now))
    return heard and reports is not None and not reports.is_overdue(name)


def aggregates_of(world: World, name: str, max_age: float) -> Sequence[Aggregate] | None:
    answer = world.evidence.read(ReadAggregates, CLOUD, max_age=max_age)
    return [aggregate for aggregate in answer.value if name in aggregate.hosts] if answer else None
