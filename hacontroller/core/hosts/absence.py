"""A host that is out of service: kept off while it could do harm, and then let back or quarantined."""

from dataclasses import replace

from hacontroller.core.calls.reads import ReadPower
from hacontroller.core.calls.writes import PowerOff
from hacontroller.core.guests import records as guests
from hacontroller.core.hosts import cut_off, disk_alert, fencing, looking, readmission, tidying, verdict
from hacontroller.core.model import reasons
from hacontroller.core.model.facts import Service
from hacontroller.core.model.host import Host, Order, Phase, Verb
from hacontroller.core.model.margins import (
    DEVICE_TRIED_AGE,
    LOST_REQUEST_SECONDS,
    NOVA_DOWN_SECONDS,
    OFF_BEFORE_ON_SECONDS,
    SEND_DEADLINE_SECONDS,
)
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import Incident, incident_key
from hacontroller.core.model.states import GuestState, HostState, IncidentState
from hacontroller.core.safety import moved_by_others, queues, signs
from hacontroller.core.safety.off_proof import OffProof, prove_off, word_is_about_this_absence
from hacontroller.core.safety.power_off import Cut, may_cut_power
from hacontroller.core.safety.power_on import Boot, may_power_on, quarantine
from hacontroller.core.world import Step, Steps, Wait, World

_POWER_ON_AGAIN_SECONDS = 300
_OFF_AGAIN = Reason("fenced", "The host is off again.")


def fenced(world: World, host: Host) -> Steps:
    incident = world.records.incident_of(host)
    watched_closely = _matters_now(world, host, incident)
    yield from looking.read_power(world, host, 5 if watched_closely else 60, signs.watched_from(world, host))
    yield from looking.probe(world, host, every=5) if watched_closely else ()
    if not world.records.has(incident_key(host.incident or "")):
        host, opened = fencing.with_incident(world, host, IncidentState.RECOVERING, fencing.HOST_IS_OFF)
        lost = Reason("record-lost", "The record of the host's incident was lost.")
        yield Step((world.moved(host, HostState.FENCED, lost), *opened))
    elif order := host.ordered(Verb.CONFIRM_FENCED):
        yield from _take_a_word(world, host, order)
    elif host.is_cut_off:
        yield from cut_off.fenced(world, host)
    elif host.absence.confirmed_by and _has_outlived_the_word(world, host):
        yield world.amend(fencing.without_word(host))
    elif _shows_life(world, host):
        yield from _alive(world, host)
    elif host.name in world.evidence.beating:
        return
    elif host.code in (reasons.SHOWS_LIFE, reasons.BUG):
        yield world.move(host, HostState.FENCED, _OFF_AGAIN)
    else:
        yield from _off(world, host, incident)


def _off(world: World, host: Host, incident: Incident | None) -> Steps:
    steps, is_at_risk = disk_alert.keep(world, host, Reason("fenced", "No disk is at risk any more."))
    yield from steps
    if incident and not is_at_risk and _is_past_its_work(world, host, incident):
        yield from _let_back(world, host, incident)


def _has_outlived_the_word(world: World, host: Host) -> bool:
    is_alive = host.name in world.evidence.beating or _shows_life(world, host)
    return is_alive or word_is_about_this_absence(world, host) is not None


def _matters_now(world: World, host: Host, incident: Incident | None) -> bool:
    """Whether some call may need the proof that it is off, or its boot could do harm."""
    return bool(
        (incident and incident.is_open)
        or host.name in world.evidence.beating
        or signs.was_marked_up_by_us(signs.service_of(world, host.name))
        or (host.order and host.order.verb is Verb.CONFIRM_FENCED)
        or world.records.queued_on(host.name)
        or any(evacuation.destination == host.name for evacuation in world.records.in_flight.values())
    )


def _take_a_word(world: World, host: Host, order: Order) -> Steps:
    claim = f"{order.by} confirmed that the host is off"
    proof = prove_off(world, host)
    if dropped := verdict.contradiction(world, host, order, claim):
        yield dropped
    elif isinstance(proof, OffProof):
        confirmed = fencing.with_word(world, host, order.by)
        yield world.move(confirmed, HostState.FENCED, Reason("fenced", f"{claim}."))
    else:
        yield from world.explain(host, proof)


def _shows_life(world: World, host: Host) -> bool:
    """Beyond doubt. Less than this already withholds the proof that it is off."""
    evidence, off_since = world.evidence, signs.off_since(world, host)
    if signs.has_power(world, host, off_since) or signs.has_beaten_for_long(world, host.name, off_since):
        return True
    if evidence.off_run(host.name, max_age=DEVICE_TRIED_AGE) and not evidence.fell_short(
        ReadPower, host.name
    ):
        return False
    # Our own mark-down may land late, and looks like a report.
    after = max(off_since + SEND_DEADLINE_SECONDS + LOST_REQUEST_SECONDS, world.now - NOVA_DOWN_SECONDS)
    return evidence.has_reported(host.name, after=after) or bool(signs.answers_at(world, host.name, after))


def _alive(world: World, host: Host) -> Steps:
    """A host that boots too soon starts its guests, or replays the requests in its queue."""
    evidence = world.evidence
    cut = may_cut_power(world, host, Cut.AGAIN)
    if isinstance(cut, Wait) and cut.code == reasons.IN_SERVICE:
        if not evidence.is_running(PowerOff, host.name):
            yield readmission.begin(world, host, replace(cut, code="back"))
    elif evidence.off_run(
        host.name, max_age=DEVICE_TRIED_AGE, after=evidence.beating_since.get(host.name, 0)
    ) and (not evidence.fell_short(ReadPower, host.name)):
        if evidence.has_reported(host.name, after=world.now - NOVA_DOWN_SECONDS):
            message = (
                "The host sends heartbeats while its fence device reports off, so no guest is evacuated. "
                "Check the devices file: the device may belong to another machine."
            )
            yield from world.explain(host, Reason(reasons.SHOWS_LIFE, message, alert=True))
    elif isinstance(cut, Wait):
        message = (
            "The fenced host is running, and could harm guests. hacontroller does not power it off. "
            f"{cut.message}"
        )
        yield from world.explain(host, replace(cut, code=reasons.SHOWS_LIFE, message=message, alert=True))
    else:
        message = (
            "The fenced host came on, and could harm guests. Powering it off again. If that fails, "
            f"power it off by hand and run `hacontroller host confirm-fenced {host.name}`."
        )
        yield from world.explain(host, Reason(reasons.SHOWS_LIFE, message, alert=True))
        yield from world.keep_sending(cut, every=2, after=evidence.since)


def _is_past_its_work(world: World, host: Host, incident: Incident) -> bool:
    """Guests that only wait for capacity do not hold it off: it may be the only capacity there is."""
    records, fenced_at = world.records, host.fencing.at or 0
    if world.since(fenced_at) < OFF_BEFORE_ON_SECONDS:
        return False
    for evacuation in records.open_evacuations.values():
        to_send = evacuation.source == host.name and evacuation.state is GuestState.PENDING
        if to_send or (evacuation.destination == host.name and evacuation.key in records.in_flight):
            return False
    if not incident.is_open:
        return True
    if host.since > fenced_at and world.since(host.since) < _POWER_ON_AGAIN_SECONDS:  # a power-on has failed
        return False
    own = {evacuation.state for evacuation in records.evacuations_of(incident.id) if evacuation.is_open}
    return bool(own) and GuestState.HELD not in own


def _let_back(world: World, host: Host, incident: Incident) -> Steps:
    wait = may_power_on(world, host, Boot.READMISSION)
    if not isinstance(wait, Wait):
        reason = Reason("powering-on", "The host's boot can no longer harm any guest. Powering on.")
        yield replace(readmission.begin(world, host, reason, Phase.POWER_ON), call=wait)
    elif wait.code in (reasons.MOVED_ALREADY, reasons.GUEST_UNREAD):
        yield from _check_guests_left(world, host, incident)
        yield from world.explain(host, replace(wait, message=f"The host stays off. {wait.message}"))
    elif wait.code == reasons.DISK_AT_RISK:
        yield from world.explain(host, wait)
    elif wait.code == reasons.QUARANTINED and not incident.is_open:
        yield world.move(host, HostState.QUARANTINED, wait)
    else:
        alert = wait.alert or world.now - host.since > world.policy.rebuild_timeout
        # A fenced host has no deadline, so a wait that should have been brief must not last in silence.
        quiet_for = min(world.since(host.history[-1].at), world.since(incident.since))
        brief = wait.brief and (host.alert or incident.is_open or quiet_for <= world.policy.rebuild_timeout)
        yield from world.explain(
            host, replace(wait, message=f"The host stays off. {wait.message}", alert=alert, brief=brief)
        )


def _check_guests_left(world: World, host: Host, incident: Incident) -> Steps:
    """All at once. The pre-flight check then tracks the request of any that someone else has moved."""
    for guest_id in () if queues.is_readable(world, host) else queues.unrecorded_guests(world, host) or ():
        if not guests.is_tracked(world, guest_id):
            moved = Reason(
                reasons.MOVED_ALREADY,
                f"Someone other than hacontroller has evacuated the guest from {host.name}.",
            )
            yield world.move(guests.bare_record(incident, guest_id), GuestState.PENDING, moved)
    for evacuation in world.records.evacuations_of(incident.id):
        wait = moved_by_others.is_where_we_left_it(world, evacuation)
        if wait and wait.needs:
            yield from world.ask(wait.needs, every=2)
        elif wait and wait.code == reasons.MOVED_ALREADY and evacuation.state is not GuestState.PENDING:
            yield world.move(evacuation, GuestState.PENDING, wait)


def quarantined(world: World, host: Host) -> Steps:
    evidence, incident = world.evidence, world.records.incident_of(host)
    service, order = signs.service_of(world, host.name), host.ordered(Verb.READMIT)
    to_send = incident and any(
        e.state is GuestState.PENDING for e in world.records.evacuations_of(incident.id)
    )
    if host.name not in evidence.beating and (doubted := list(tidying.doubt_started_guests(world, host))):
        yield from doubted
    elif word := host.ordered(Verb.CONFIRM_FENCED):
        yield from _take_a_word(world, host, word)
    elif host.code == reasons.ORDER_DROPPED and not host.order:
        advice = _still_quarantined(host)
        yield world.move(host, host.state, replace(advice, message=f"{host.reason} {advice.message}"))
    elif host.absence.confirmed_by and host.name in evidence.beating:
        yield world.amend(fencing.without_word(host))
    elif host.name in evidence.beating and (order or _was_marked_up_by_hand(service)):
        free = replace(host, absence=replace(host.absence, quarantine=""))
        back = Reason("back", "The host is let out of quarantine. Waiting for its nova-compute.")
        yield readmission.begin(world, free, back)
    elif host.name not in evidence.beating and (order or to_send):
        after = max(signs.watched_from(world, host), evidence.moment(host.since))
        yield from looking.read_power(world, host, 5, after)
        yield from looking.probe(world, host, every=5)
        proof = prove_off(world, host)
        if isinstance(proof, OffProof):
            off = replace(host, absence=replace(host.absence, off_level=proof.level))
            yield world.move(
                off,
                HostState.FENCED,
                Reason("fenced", "The quarantined host is off, so its recovery continues."),
            )
        else:
            cause = (
                f"it has no heartbeat, and nothing shows that it is off. {proof.message} Boot the host, or "
                "power it off"
            )
            yield from world.explain(
                host, replace(quarantine(host, cause), needs=proof.needs, brief=not proof.alert)
            )
    else:
        yield from disk_alert.keep(world, host, _still_quarantined(host))[0]


def _was_marked_up_by_hand(service: Service | None) -> bool:
    """Another disabled reason shows nothing, since it may have been written over that of our own mark-up."""
    if service is None or service.forced_down or signs.was_marked_up_by_us(service):
        return False
    return not service.disabled or service.disabled_reason.startswith(signs.MARK)


def _still_quarantined(host: Host) -> Wait:
    return quarantine(host, host.absence.quarantine or "it did not come back")
