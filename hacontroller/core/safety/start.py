"""Promises 1 and 5: the gates of every other call about a guest, and of the harmless calls."""

from enum import Enum
from typing import Any

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ListOpenEvacuations, ReadServices
from hacontroller.core.calls.writes import (
    ConfirmResize,
    Delete,
    HardReboot,
    Harmless,
    ResetState,
    Start,
)
from hacontroller.core.model.host import Host, Phase, host_key
from hacontroller.core.model.margins import HOST_CONTENTS_AGE
from hacontroller.core.model.policy import Storage
from hacontroller.core.model.reasons import EVACUATIONS_OPEN, MARKING_UP, RESIZE_UNCONFIRMED
from hacontroller.core.model.records import CRASH_BRAKE_KEY, PAUSE_KEY, incident_key
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import crashed, cut_off, elsewhere, evacuation, holds, signs
from hacontroller.core.safety import traced as guests
from hacontroller.core.safety.gate import Gate, Rule
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Permitted, Wait, World


class Purpose(Enum):
    IN_PLACE = "its host came back before it was sent"
    LANDED = "it is on its destination, in the wrong state"
    REPAIR = "a stale request left it in ERROR while it ran on"
    PREPARE = "Nova evacuates it only after a reset to ERROR, and its host is fenced"
    CRASHED = "its host's agent says that it has crashed"


class How(Enum):
    START = "start"
    HARD_REBOOT = "hard reboot"  # which also defines a lost domain anew
    RESET_TO_ACTIVE = "reset to active"
    RESET_TO_ERROR = "reset to error"


def its_host_is_in_service(world: World, traced: Traced) -> Wait | None:
    """A start for a dead host waits in its queue, and runs whenever that host boots."""
    name = traced.guest.host
    host = world.records.hosts.get(name)
    if name in world.records.unreadable_hosts:
        return Wait("record-unreadable", f"The record of {name} cannot be read.", alert=True)
    if host is None or host.state in (HostState.UNWATCHED, HostState.DEPARTED, HostState.MAINTENANCE):
        reports = world.evidence.reports(max_age=HOST_CONTENTS_AGE)
        alive = reports is not None and name in reports.punctual_since
    else:
        back = host.readmission is not None and host.readmission.phase in (Phase.TIDY, Phase.SETTLE)
        alive = name in world.evidence.beating and (back or host.state is HostState.UP)
    return None if alive else Wait("host-not-ready", f"The guest is on {name}, which is not in service.")


def its_host_may_be_evacuated(world: World, traced: Traced) -> Wait | None:
    proof = cut_off.prove_fenced(world, traced.evacuation.source)
    return proof if isinstance(proof, Wait) else evacuation.EVACUATE_FROM.objection(world, proof.host)


def its_host_may_use_ceph(world: World, traced: Traced) -> Wait | None:
    host = world.records.hosts.get(traced.guest.host)
    return cut_off.is_not_blocklisted(world, host) if host else None


def its_host_is_marked_up(world: World, traced: Traced) -> Wait | None:
    """Nova lets anyone evacuate a host that is forced down, and frees a deleted guest's volumes unasked."""
    host = world.records.hosts.get(traced.guest.host)
    if host is None or not signs.was_forced_down_by_us(host):
        return None
    if wait := holds.nova_lists_it(world, host):
        return wait
    service = signs.service_of(world, host.name)
    if service and not (service.forced_down or signs.is_marked_down(world, host)):
        return None
    message = f"No guest is started on {host.name} while Nova has that host as forced down."
    return Wait(MARKING_UP, message, needs=ReadServices(CLOUD))


def journal_is_complete(world: World, traced: Traced) -> Wait | None:
    return holds.no_unrecorded_call_may_land(world, world.records.incidents.get(traced.evacuation.incident))


def nova_compute_would_keep_it(world: World, traced: Traced) -> Wait | None:
    """At its next start, nova-compute destroys each guest that has an open evacuation from that host."""
    name, after = traced.guest.host, world.evidence.moment(traced.evacuation.since)
    answer = world.evidence.read(ListOpenEvacuations, name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return holds.evacuations_unknown(world, name)
    if traced.guest.id in answer.value:
        message = f"Nova has an open evacuation of the guest, so restart nova-compute on {name} to close it."
        return Wait(EVACUATIONS_OPEN, message, alert=True)
    return None


_CRASHED = (Purpose.CRASHED,)

START: Gate[Traced] = Gate(
    Rule(3, holds.not_paused),
    Rule(1, guests.trace_is_fresh),
    Rule(1, crashed.nobody_else_has_it_in_hand, only=_CRASHED),
    Rule(1, evacuation.is_still_on_its_source, only=(Purpose.IN_PLACE, Purpose.PREPARE, Purpose.CRASHED)),
    Rule(1, guests.no_call_may_land),
    Rule(3, guests.would_not_be_revived),
    Rule(1, guests.no_request_is_under_way),
    Rule(1, elsewhere.is_not_migrating),
    Rule(1, elsewhere.was_not_being_migrated, only=(Purpose.IN_PLACE, Purpose.CRASHED)),
    Rule(1, elsewhere.was_not_migrated_since, only=(Purpose.LANDED, Purpose.REPAIR)),
    Rule(1, elsewhere.was_not_rebuilt_elsewhere),
    Rule(1, guests.no_old_request_may_wake, only=(Purpose.IN_PLACE, Purpose.PREPARE)),
    Rule(1, guests.no_overtaken_request_may_wake, only=(Purpose.IN_PLACE,)),
    Rule(1, its_host_is_in_service, unless=(Purpose.PREPARE,)),
    Rule(3, its_host_may_use_ceph, only=(Purpose.IN_PLACE, Purpose.CRASHED)),
    Rule(1, its_host_may_be_evacuated, only=(Purpose.PREPARE,)),
    Rule(1, evacuation.no_old_copy_can_write, only=(Purpose.PREPARE,)),
    Rule(4, journal_is_complete, only=(Purpose.IN_PLACE,)),
    Rule(5, nova_compute_would_keep_it, only=(Purpose.IN_PLACE,)),
    Rule(1, its_host_is_marked_up, only=(Purpose.IN_PLACE,)),
    # A crash takes the word of the agent and of Nova, and is not answered for ever.
    Rule(3, crashed.its_owner_wants_it_running, only=_CRASHED),
    Rule(3, crashed.restarts_are_on, only=_CRASHED),
    Rule(2, crashed.its_agent_claims_the_crash, only=_CRASHED),
    Rule(2, crashed.nova_sees_that_it_is_down, only=_CRASHED),
    Rule(4, crashed.last_restart_has_had_time, only=_CRASHED),
    Rule(3, crashed.restarts_are_left, only=_CRASHED),
    Rule(3, crashed.its_host_is_fit, only=_CRASHED),
    Rule(3, crashed.crash_brake_is_off, only=_CRASHED),
)


def old_copy_is_not_needed(world: World, traced: Traced) -> Wait | None:
    """A confirmation deletes it, and a local disk may not have survived its host's failure."""
    host = world.records.hosts.get(traced.guest.host) or Host(name=traced.guest.host)
    if not traced.guest.has_ephemeral_disk:
        return None
    wait = holds.aggregates_are_known(world, host)
    if wait or evacuation.storage_of(world, host.name) is not Storage.LOCAL:
        return wait
    message = (
        "The guest has a local disk and an unconfirmed resize, and Nova does not start such a guest. Revert "
        "the resize, or confirm it and start the guest."
    )
    return Wait(RESIZE_UNCONFIRMED, message, alert=True)


CONFIRM_RESIZE: Gate[Traced] = Gate(Rule(5, old_copy_is_not_needed))


def may_start(world: World, traced: Traced, why: Purpose, how: How) -> Permitted | Wait:
    """A reset of state counts as a start: it clears the task by which Nova keeps a second one out.

    An unconfirmed resize is confirmed instead. Nova starts no such guest, and a reset would leave the
    resize open, so that the revert of a later one would start the guest on the wrong host.
    """
    if why is Purpose.PREPARE and how is not How.RESET_TO_ERROR:
        raise ValueError("a guest on a fenced host may only be reset to error")
    guest = traced.guest
    call = {
        How.START: Start(guest.id),
        How.HARD_REBOOT: HardReboot(guest.id),
        How.RESET_TO_ACTIVE: ResetState(guest.id, to_active=True),
        How.RESET_TO_ERROR: ResetState(guest.id, to_active=False),
    }[how]
    own = (traced.restart.key, CRASH_BRAKE_KEY) if traced.restart else (traced.evacuation.key,)
    incident = (incident_key(traced.evacuation.incident),) if why is Purpose.PREPARE else ()
    relies_on = (*own, *incident, host_key(guest.host), PAUSE_KEY)
    wait = START.objection(world, traced, why)
    if guest.vm_state == "resized":
        return (
            wait or CONFIRM_RESIZE.objection(world, traced) or Permitted(ConfirmResize(guest.id), relies_on)
        )
    return wait or Permitted(call, relies_on)


def its_owner_is_deleting_it(world: World, traced: Traced) -> Wait | None:
    return (
        None
        if traced.guest.task_state == "deleting"
        else Wait("not-deleting", "Nobody is deleting the guest.")
    )


DELETE: Gate[Traced] = Gate(
    Rule(5, guests.trace_is_fresh),
    Rule(5, its_owner_is_deleting_it),
    Rule(1, evacuation.is_still_on_its_source),
    Rule(1, its_host_may_be_evacuated),
    # Nova frees its volumes for another guest.
    Rule(1, evacuation.no_old_copy_can_write),
    Rule(1, elsewhere.was_not_being_migrated),
    Rule(3, guests.no_call_may_land),
)


def may_delete(world: World, traced: Traced) -> Permitted | Wait:
    relies_on = (host_key(traced.evacuation.source), incident_key(traced.evacuation.incident), PAUSE_KEY)
    return DELETE.objection(world, traced) or Permitted(Delete(traced.guest.id), relies_on)


def nothing_else_may_land(world: World, call: Harmless[Any]) -> Wait | None:
    return guests.earlier_call_may_land(world, call.subject)


TIDY: Gate[Harmless[Any]] = Gate(
    Rule(3, holds.not_paused),
    Rule(3, nothing_else_may_land),
)


def may_tidy(world: World, call: Harmless[Any]) -> Permitted | Wait:
    return TIDY.objection(world, call) or Permitted(call, (PAUSE_KEY,))
