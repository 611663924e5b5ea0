"""A silent host, or one that there is an order to fence: get it switched off for certain."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ListEvacuatedOrResized, ReadGroups, ReadPower
from hacontroller.core.calls.writes import PowerOff
from hacontroller.core.hosts import blocklisting, cut_off, devices, fencing, looking, signals
from hacontroller.core.model.facts import Power
from hacontroller.core.model.host import Host, Order, Verb
from hacontroller.core.model.margins import DEVICE_TRIED_AGE, ROUTINE_AGE
from hacontroller.core.model.reasons import NO_DEVICE, ORDER_DROPPED, WRONG_DEVICE, Reason
from hacontroller.core.model.states import HostState, IncidentState
from hacontroller.core.safety import death, holds, signs
from hacontroller.core.safety.blocklist import Grounds
from hacontroller.core.safety.off_proof import OffProof, off_run, prove_off
from hacontroller.core.safety.power_off import Cut, may_cut_power
from hacontroller.core.world import Step, Steps, Wait, World

_FIRST_READING_SECONDS = 2
_ONE_SIGNAL = Reason(
    "one-signal",
    "The host's heartbeat and its reports to Nova did not stop together, so a failure is not confirmed.",
)


def judge(world: World, host: Host) -> Steps:
    yield from _look(world, host)
    seen = signals.observed(world, host)
    if seen.lost is not host.signals.lost and not holds.not_cancelled(world, host):  # a cancel must last
        yield world.move(
            replace(host, signals=seen, incident=None, order=None), HostState.SUSPECT, _ONE_SIGNAL
        )
    elif (seen, known := devices.observed(world, host)) != (host.signals, host.devices):
        yield world.amend(replace(host, signals=seen, devices=known))
    elif order := host.ordered(Verb.CONFIRM_FENCED):
        yield from _take_a_word(world, host, order, f"{order.by} confirmed that the host is off")
    elif off_run(world, host):
        yield from _fence_if_proven(world, host, "")
    elif not _is_being_read(world, host):
        yield from _cut_power(world, host, Cut.FAILURE)


def _is_being_read(world: World, host: Host) -> bool:
    """If the silence is long already when we first look, the device gets a moment to say that it is off."""
    is_new = host.state is HostState.SUSPECT and world.since(host.since) < _FIRST_READING_SECONDS
    asked = world.evidence.was_tried(ReadPower, host.name, max_age=_FIRST_READING_SECONDS)
    return is_new and not asked


def obey(world: World, host: Host, order: Order) -> Steps:
    """`host evacuate` needs no sign that the host is dead. Pacemaker's order cuts no power."""
    if order.from_pacemaker:
        yield from _look(world, host)
        yield from _take_a_word(world, host, order, f"{order.by} fenced the host")
    elif off_run(world, host) and not holds.device_is_its_own(world, host):
        yield from _look(world, host)
        yield from _fence_if_proven(world, host, _claim_of(host, order))
    elif order.for_storage:
        yield from _fence_for_storage(world, host)
    else:
        yield from _cut_power(world, host, Cut.ORDER)


def _claim_of(host: Host, order: Order) -> str:
    lost = f'The host has lost its storage "{host.storage.lost}"'
    return lost if order.for_storage else f"{order.by} asked to evacuate the host"


def _fence_for_storage(world: World, host: Host) -> Steps:
    """That order lasts only as long as its grounds. Without it, the host is judged like any other."""
    if host.storage.lost and (cancelled := holds.not_cancelled(world, host)):
        yield from world.explain(host, cancelled)  # or the same loss would open another incident
        return
    wait = may_cut_power(world, host, Cut.STORAGE)
    if not isinstance(wait, Wait) or wait.brief:
        yield from _cut_power(world, host, Cut.STORAGE)
        return
    evidence, after = world.evidence, signs.watched_from(world, host)
    was_read = evidence.was_tried(ReadPower, host.name, max_age=DEVICE_TRIED_AGE, after=after)
    if host.state is HostState.FENCING and not was_read:  # our power-off may be what ended them
        yield from _look(world, host)
    elif not evidence.is_running(PowerOff, host.name):
        yield world.amend(replace(host, order=None))


def contradiction(world: World, host: Host, order: Order, claim: str) -> Step | None:
    """Any sign of life after the order wins over it."""
    after = world.evidence.moment(order.taken_at)
    if signs.has_power(world, host, after):
        life = "its fence device reports on"
    elif address := signs.answers_at(world, host.name, after):
        life = f"it answers a probe at {address}"
    elif signs.has_beaten_for_long(world, host.name, after):
        life = "it still sends heartbeats"
    else:
        return None
    dropped = Reason(ORDER_DROPPED, f"{claim}, but {life}. That confirmation is ignored.", alert=True)
    return world.move(replace(host, order=None), host.state, dropped)


def _look(world: World, host: Host) -> Steps:
    after = signs.watched_from(world, host)
    every = min(
        max(2, (world.now - after) / 4), 5 if off_run(world, host) else 30
    )  # BMCs run out of sessions
    yield from looking.read_power(world, host, every, after)
    yield from looking.probe(world, host, every=2)
    run = off_run(world, host)
    if run and not run.lasted:
        yield from _read_ahead(world, host, run.began_at)


def _read_ahead(world: World, host: Host, off_at: float) -> Steps:
    """While the "off" is being confirmed, read what its guests will need."""
    yield from world.ask(ReadGroups(CLOUD), every=60)
    yield from looking.list_guests(world, host.name, every=60, after=off_at)
    if len(looking.guests_of(world, host.name, max_age=ROUTINE_AGE, after=off_at) or ()) > 1:
        yield from world.ask(ListEvacuatedOrResized(CLOUD), every=60, after=off_at)


def _take_a_word(world: World, host: Host, order: Order, claim: str) -> Steps:
    dropped = contradiction(world, host, order, claim)
    yield from [dropped] if dropped else _fence_if_proven(world, host, claim)


def _fence_if_proven(world: World, host: Host, claim: str) -> Steps:
    proof = prove_off(world, host)
    if isinstance(proof, OffProof):
        run = off_run(world, host) if proof.level else None
        reads = (
            "The host was powered off, and its fence device reports off"
            if run and run.caused
            else "The host's fence device reports off"
        )
        message = " ".join(f"{part}." for part in (claim, run and reads, _grounds(world, host)) if part)
        yield fencing.become_fenced(world, proof, Reason("fenced", message))
    else:
        yield from world.explain(host, replace(proof, needs=proof.needs if proof.brief else None))


def _cut_power(world: World, host: Host, why: Cut) -> Steps:
    evidence, after = world.evidence, signs.watched_from(world, host)
    verdict = may_cut_power(world, host, why)
    last = evidence.last_write(PowerOff, host.name, after)
    if isinstance(verdict, Wait) and verdict.code in (NO_DEVICE, WRONG_DEVICE):
        yield from world.explain(host, replace(verdict, message=f"{verdict.message} {death.by_hand(host)}"))
    elif isinstance(verdict, Wait):
        yield from world.explain(host, verdict)
    elif host.state is HostState.FENCING:
        detail = last.value.detail if isinstance(last, Answer) and last.value.power is not Power.OFF else None
        yield from _while_it_is_not_off(world, host, why, detail)
        yield from world.keep_sending(verdict, every=2, after=after)
    elif evidence.is_due(verdict.call, every=0, after=after):
        is_on = evidence.read_on(host.name, after=after)
        grounds = (
            f"{_grounds(world, host)}, and the fence device {'reports on' if is_on else 'has not answered'}"
        )
        if order := host.ordered(Verb.EVACUATE):
            grounds = (
                _claim_of(host, order) if order.for_storage else f"{order.by} asked to evacuate the host"
            )
        reason = Reason(
            "powering-off",
            f"{grounds}. No guest is evacuated until the host is fenced.",
            not (is_on or order),
        )
        host, opened = fencing.with_incident(
            world, host, IncidentState.FENCING, Reason("powering-off", "Powering the host off.")
        )
        # The gate is asked again, so that the call also relies on the incident that is opened with it.
        again = may_cut_power(world, host, why)
        if not isinstance(again, Wait):
            yield Step((world.moved(host, HostState.FENCING, reason), *opened), again)


def _while_it_is_not_off(world: World, host: Host, why: Cut, failure: str | None) -> Steps:
    grounds = {Cut.FAILURE: Grounds.FAILURE, Cut.ORDER: Grounds.ORDER}.get(why)
    steps, wait = blocklisting.instead_of_power(world, host, grounds) if grounds else ([], None)
    yield from steps
    if any(step.writes for step in steps):
        return
    if host.is_cut_off:
        yield from cut_off.await_the_verdict(world, host)
    elif failure is not None:
        nor_ceph = f" The host cannot be cut off from Ceph either. {wait.message}" if wait else ""
        message = (
            "No guest is evacuated until the host is off. Still trying to power the host off: "
            f"{failure}.{nor_ceph}"
        )
        yield from world.explain(host, Reason("power-off-fails", f"{message} {death.by_hand(host)}", True))


def _grounds(world: World, host: Host) -> str:
    reports = world.evidence.reports(max_age=ROUTINE_AGE)
    age = max(0, reports.age(host.name)) if reports else 0
    silence = max(0, world.evidence.silence(host.name))
    return f"No heartbeat for {silence:.1f} s, last report to Nova {age:.0f} s ago"
