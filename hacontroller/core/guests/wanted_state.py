"""Whether a guest should run after its recovery."""

from dataclasses import replace

from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Guest, Stage
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import KEY_LINGERS_SECONDS, ROUTINE_AGE
from hacontroller.core.model.restart import restart_key
from hacontroller.core.model.states import GuestState
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import World

# A host that shuts down stops its guests while its agent still beats, and libvirt allows each 300 s.
_SHUTDOWN_SECONDS = 600
_NEVER_STOPPED_BY_NOVA = ("resized", "error")  # it only notes that their power is off


def _asked_to_run(guest: Guest) -> bool | None:
    """What its owner last asked for. On a dead host the task sticks."""
    task = guest.task_state or ""
    if task in ("powering-off", "pausing", "suspending"):
        return False
    return True if task.startswith(("powering-on", "reboot", "resuming", "unpausing", "unrescuing")) else None


def owners_wish(traced: Traced) -> bool | None:
    """As `_asked_to_run`, but a trace tells Nova's own stop from the owner's."""
    is_novas = traced.guest.task_state == "powering-off" and traced.trace.stopped_by_nova_age is not None
    return None if is_novas else _asked_to_run(traced.guest)


def _was_running(guest: Guest) -> bool:
    return guest.vm_state == "active" or (guest.vm_state in _NEVER_STOPPED_BY_NOVA and guest.was_powered)


def as_found(world: World, bare: Evacuation, guest: Guest, host: Host | None) -> Evacuation:
    asked = _asked_to_run(guest)
    after_a_boot = bare.state is GuestState.STAYING or (
        host is not None and (_may_have_booted(world, host) or _ran_in_this_absence(world, host, guest))
    )
    return replace(
        bare,
        wants_running=_was_running(guest) if asked is None else asked,
        may_have_run=after_a_boot and _may_be_off_by_a_boot(guest),
    )


def _may_have_booted(world: World, host: Host) -> bool:
    """Or shut down. A boot goes unseen if it is only cut off, or if we did not see the last one end."""
    ended_unseen = bool(host.boot_id) and world.evidence.boot_ended_at(host.name, host.boot_id) is None
    return host.has_rebooted or host.is_cut_off or ended_unseen or host.name in world.evidence.stopped_cleanly


def _ran_in_this_absence(world: World, host: Host, guest: Guest) -> bool:
    """So if it is off now, a boot that no agent showed may have made it so."""
    return any(e.guest == guest.id and e.wants_running for e in world.records.evacuations_in_absence(host))


def _may_be_off_by_a_boot(guest: Guest) -> bool:
    """Nova stops a guest that it finds off, through its own API."""
    if guest.task_state == "powering-off":
        return True
    is_off = guest.vm_state == "stopped" or (
        guest.vm_state in _NEVER_STOPPED_BY_NOVA and not guest.was_powered
    )
    return is_off and guest.launched and _asked_to_run(guest) is None


def with_doubt_resolved(world: World, traced: Traced) -> Evacuation:
    """Where the guest's state does not show whether it should run, its actions may."""
    evacuation = traced.evacuation
    if evacuation.wants_running:
        return replace(evacuation, wants_running=False) if _owner_has_stopped_it(traced) else evacuation
    if _has_run(world, traced):
        return replace(evacuation, wants_running=True, may_have_run=False)
    # After an attempt, a stop or an error may be our own.
    is_open = evacuation.may_have_run and not (evacuation.requests.attempt or _failed_a_rebuild(traced))
    ran = _ran_before_the_boot(world, traced) if is_open else None
    return evacuation if ran is None else replace(evacuation, wants_running=ran, may_have_run=False)


def _owner_has_stopped_it(traced: Traced) -> bool:
    """While its host was back."""
    is_stopped = traced.guest.vm_state == "stopped" and not traced.guest.task_state
    return is_stopped and traced.trace.stopped_by_a_user and traced.evacuation.requests.attempt is None


def _failed_a_rebuild(traced: Traced) -> bool:
    latest = traced.trace.requests[-1:]
    return traced.guest.vm_state == "error" and any(each.stage is not Stage.FINISHED for each in latest)


def _has_run(world: World, traced: Traced) -> bool:
    """Although its record says that it should be stopped."""
    evacuation, trace, guest = traced.evacuation, traced.trace, traced.guest
    is_active = guest.vm_state == "active" and not guest.task_state and not trace.stopped_by_a_user
    if is_active and (trace.started_since_evacuation or not (trace.requests or evacuation.requests.known)):
        return True  # no rebuild made it active
    stopped_at, incident = _stopped_by_nova_at(traced), world.records.incidents.get(evacuation.incident)
    if incident and stopped_at is not None and stopped_at > incident.opened_at:
        return True  # Nova stops only a guest that was active
    if evacuation.requests.attempt:
        return bool(evacuation.requests.known) and trace.started_since_evacuation
    if stopped_at is not None:
        return restart_key(evacuation.source, guest.id) in world.records.open_restarts
    return _failed_a_rebuild(traced) and not trace.stopped_by_a_user


def _ran_before_the_boot(world: World, traced: Traced) -> bool | None:
    """None if nothing shows that. Nova's stop looks the same for a guest that shut itself down."""
    guest, host = traced.guest, world.records.hosts[traced.evacuation.source]
    if traced.trace.stopped_by_a_user:
        return False
    if not _may_be_off_by_a_boot(guest):
        return _was_running(guest)
    heartbeat_ended_at = world.evidence.boot_ended_at(host.name, host.boot_id)
    if heartbeat_ended_at is None:
        return None
    down_at, stopped_at = heartbeat_ended_at - KEY_LINGERS_SECONDS, _stopped_by_nova_at(traced)
    if guest.vm_state in _NEVER_STOPPED_BY_NOVA:
        return False if _is_unchanged_since(world, guest, down_at - _SHUTDOWN_SECONDS) else None
    if stopped_at is None or stopped_at < down_at - _SHUTDOWN_SECONDS:
        return False
    return True if stopped_at >= down_at else None


def _stopped_by_nova_at(traced: Traced) -> float | None:
    """By our clock. Only the age is Nova's."""
    age = traced.trace.stopped_by_nova_age
    return None if age is None else traced.answer.answered_at - age


def _is_unchanged_since(world: World, guest: Guest, moment: float) -> bool:
    reports = world.evidence.reports(max_age=ROUTINE_AGE)
    return bool(reports and guest.updated_at and guest.updated_at < reports.by_novas_clock(moment))


def has_landed_in_another(traced: Traced) -> bool:
    """Whether it is on its destination in a state that nobody chose."""
    evacuation, attempt = traced.evacuation, traced.evacuation.requests.attempt
    stopped_at = _stopped_by_nova_at(traced)  # a stop from before the attempt is part of what it is owed
    is_old = stopped_at is None or (attempt is not None and stopped_at <= attempt.at)
    nobody_stopped_it = not traced.trace.stopped_by_a_user and is_old
    if evacuation.wants_running and traced.guest.vm_state == "stopped" and nobody_stopped_it:
        return True  # as after an admin's evacuation at microversion 2.95 or later
    # Where we foresaw the wanted state, any other is its owner's later choice.
    runs = traced.guest.vm_state == "active"
    return attempt is not None and runs == attempt.lands_running != evacuation.wants_running
