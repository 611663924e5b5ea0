"""Reasons to keep a fenced host off, and not to restart or readmit one that is back."""

from hacontroller.core import recall, signs
from hacontroller.core.calls import AskHypervisor, Peek
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.records import Evacuation, Host, Verb
from hacontroller.core.world import Wait, World

_READMIT = "`hacontroller host readmit` brings it back"


def _involves(evacuation: Evacuation, host: Host) -> bool:
    return host.name in (evacuation.source, *(request.host for request in evacuation.abandoned))


def guests_are_in_flight(world: World, host: Host) -> Wait | None:
    """A booting nova-compute closes open evacuations, frees their room, and reads its queue."""
    stale = {evacuation.guest for evacuation, _ in world.records.queued_on(host.name)}
    for evacuation in world.records.in_flight.values():
        if _involves(evacuation, host) or evacuation.guest in stale:
            return Wait("guests that it could harm are still moving")
    return None


def stale_request_could_double_a_guest(world: World, host: Host) -> Wait | None:
    """One stale rebuild breaks a guest, which can be mended. A second, or an owner's start, runs it twice."""
    for evacuation, request in world.records.queued_on(host.name):
        others = [
            r
            for r in evacuation.abandoned
            if r.queued and r.host != host.name and world.records.is_current(r)
        ]
        if not request.request or others:
            return Wait(
                f"a request in its queue could run {evacuation.subject} twice; {_purge(world, host)}",
                alert=True,
            )
    return None


def _purge(world: World, host: Host) -> str:
    if world.view.can_recall:
        return "waiting to recall it"
    return (
        f"set transport_url, or purge the queue compute.{host.name} and run "
        f"`hacontroller host readmit --queue-purged {host.name}`"
    )


def queue_holds_stale_requests(world: World, host: Host) -> Wait | None:
    if cause := world.view.calls.trouble(Peek, host.name):
        if not (host.order and host.order.queue_purged):
            return Wait(f"its queue cannot be read: {cause}", alert=True)
    elif world.view.can_recall:
        queue = recall.queue_of(world, host)
        if queue is None or any(recall.is_stale(world, host, m) is not False for m in queue.value.messages):
            return Wait("recalling the stale requests in its queue")
        if queue.value.consumers:
            return Wait("RabbitMQ has not dropped its connection yet, which may hold requests")
    if stale := world.records.queued_on(host.name):
        reason = f"its queue holds a request that would harm {stale[0][0].subject}; {_purge(world, host)}"
        return Wait(reason, alert=not world.view.can_recall)
    return None


def someone_may_be_working_on_it(host: Host) -> Wait | None:
    if signs.is_ordered(host, Verb.READMIT):
        return None
    causes = (
        (host.keep_off, host.keep_off),
        (host.in_maintenance, "it is in maintenance"),
        (host.confirmed_by, f"{host.confirmed_by} confirmed it off in person"),
        (host.service_before is None, "it is not known whether an operator had disabled it"),
        (host.service_before and host.service_before.disabled, "an operator had disabled it"),
    )
    return next((Wait(f"{cause}; {_READMIT}", alert=True) for holds, cause in causes if holds), None)


def nova_contradicts_the_record(world: World, host: Host) -> Wait | None:
    """As after etcd is restored. Such a record switches nothing on or off."""
    if not signs.service_of(world, host.name):
        return Wait("waiting for Nova to show its service")
    if not signs.is_marked_down(world, host.name):
        return Wait("Nova does not show it marked down for this incident, so its power is yours", alert=True)
    return None


def guest_runs_on_it(world: World, guests: tuple[Guest, ...], since: float) -> Wait | None:
    for guest in guests:
        answer = world.view.calls.answer(AskHypervisor, guest.id, since)
        if answer is None:
            return Wait("asking whether any guest runs on it")
        if answer.value:
            return Wait(f"{guest.name} runs on it", alert=True)
    return None


def evacuations_are_open(guest_ids: tuple[str, ...]) -> Wait | None:
    """If such a guest ever moved back, the next start of nova-compute would destroy it."""
    if guest_ids:
        return Wait(f"migration records from it are still open ({len(guest_ids)})")
    return None
