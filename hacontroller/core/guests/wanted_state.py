"""Whether a guest should run after its recovery."""

from dataclasses import replace

from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import Guest, Stage
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import KEY_LINGERS_SECONDS
from hacontroller.core.model.restart import restart_key
from hacontroller.core.model.states import GuestState
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import World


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


def as_found(world: World, bare: Evacuation, guest: Guest, host: Host | None) -> Evacuation:
    asked = _asked_to_run(guest)
    was_running = guest.vm_state == "active" or (guest.vm_state in ("resized", "error") and guest.was_powered)
    after_a_boot = bare.state is GuestState.STAYING or (host is not None and _may_have_booted(world, host))
    return replace(
        bare,
        wants_running=was_running if asked is None else asked,
        may_have_run=after_a_boot and _may_be_off_by_a_boot(guest),
    )


def _may_have_booted(world: World, host: Host) -> bool:
    """Unseen, if it is only cut off, or if we did not see its last known boot end."""
    ended_unseen = bool(host.boot_id) and world.evidence.boot_ended_at(host.name, host.boot_id) is None
    return host.has_rebooted or host.is_cut_off or ended_unseen


def _may_be_off_by_a_boot(guest: Guest) -> bool:
    """Nova stops a guest that it finds off, through its own API. Of a resized one it notes only the power."""
    if guest.task_state == "powering-off":
        return True
    is_off = guest.vm_state == "stopped" or (guest.vm_state == "resized" and not guest.was_powered)
    return is_off and _asked_to_run(guest) is None


def with_doubt_resolved(world: World, traced: Traced) -> Evacuation:
    """Where the guest's state does not show whether it should run, its actions may."""
    evacuation, trace, guest = traced.evacuation, traced.trace, traced.guest
    if evacuation.wants_running:  # its owner may have stopped it while its host was back
        is_stopped = guest.vm_state == "stopped" and trace.stopped_by_a_user and not guest.task_state
        is_ours = evacuation.requests.attempt is not None
        return replace(evacuation, wants_running=False) if is_stopped and not is_ours else evacuation
    is_active = guest.vm_state == "active" and not guest.task_state and not trace.stopped_by_a_user
    if is_active and (trace.started_since_evacuation or not (trace.requests or evacuation.requests.known)):
        return replace(evacuation, wants_running=True, may_have_run=False)  # no rebuild made it active
    age, incident = trace.stopped_by_nova_age, world.records.incidents.get(evacuation.incident)
    if incident and age is not None and age < traced.answer.answered_at - incident.opened_at:
        return replace(evacuation, wants_running=True, may_have_run=False)  # so it has run since
    if evacuation.requests.attempt:  # a stop may then be our own, but a start is its owner's
        was_started = evacuation.requests.known and trace.started_since_evacuation
        return replace(evacuation, wants_running=True, may_have_run=False) if was_started else evacuation
    if age is not None and restart_key(evacuation.source, guest.id) in world.records.open_restarts:
        return replace(evacuation, wants_running=True, may_have_run=False)  # it crashed, and awaits a restart
    if guest.vm_state == "error" and any(each.stage is not Stage.FINISHED for each in trace.requests[-1:]):
        was_stopped = trace.stopped_by_a_user or age is not None  # before a failed evacuation left it so
        return evacuation if was_stopped else replace(evacuation, wants_running=True, may_have_run=False)
    if not evacuation.may_have_run:
        return evacuation
    if trace.stopped_by_a_user or not _may_be_off_by_a_boot(guest):
        runs = guest.vm_state in ("active", "resized") and not trace.stopped_by_a_user
        return replace(evacuation, wants_running=runs, may_have_run=False)
    # Nova's own stop looks the same for a guest that shut itself down, and one that a reboot took.
    host = world.records.hosts[evacuation.source]
    rebooted_at = world.evidence.boot_ended_at(host.name, host.boot_id)
    if rebooted_at is None or guest.vm_state == "resized":
        return evacuation
    # Two spans are compared, each by its own clock.
    ran = age is not None and age <= traced.answer.answered_at - rebooted_at + KEY_LINGERS_SECONDS
    return replace(evacuation, wants_running=ran, may_have_run=False)
