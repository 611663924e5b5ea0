"""The pre-flight check of a guest whose turn has come, then the intent, then the call."""

from dataclasses import replace
from functools import cached_property

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadCapacity, ReadGroups, ReadProgress, ReadTrace
from hacontroller.core.calls.writes import ResetState, SetAllocation
from hacontroller.core.guests import progress, retries, wanted_state
from hacontroller.core.guests import records as guests
from hacontroller.core.guests.by_host import HostLists, listed_trace
from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Abandoned, Attempt, Evacuation, Need, Requests
from hacontroller.core.model.facts import Stage
from hacontroller.core.model.margins import AGGREGATES_AGE, GROUPS_AGE, TRACE_AGE
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import IN_FLIGHT, GuestState
from hacontroller.core.placement import destinations, exclusion, priorities
from hacontroller.core.placement.capacity import Capacity
from hacontroller.core.safety import queues, selected, signs
from hacontroller.core.safety.cut_off import Proof
from hacontroller.core.safety.evacuation import EVACUATE, may_evacuate
from hacontroller.core.safety.gate import unknown
from hacontroller.core.safety.start import How, Purpose, may_delete, may_start, may_tidy
from hacontroller.core.safety.traced import Traced, changed_at, trace_of
from hacontroller.core.world import Permitted, Step, Steps, Wait, World

CHECKS_AT_ONCE = 4  # of the guests of one host; with more they all end late, and so does the first call
_HELD_POLL_SECONDS = 10
_CLAIM_POLL_SECONDS = 0.3
_BEGUN_SECONDS = 5
_LIFTING = Wait(
    "capacity-tight", "The guest needs a nearly full host, and waits until those are let in again."
)
_WAITS_FOR_ITS_HOST = (reasons.DISK_IS_LOCAL, reasons.RESIZE_FAILED)
_SENDABLE_STATES = ("active", "stopped", "error")
_GROUP_MOVING = Wait(
    "group-moving", "Waiting while another member of the guest's anti-affinity group is evacuated."
)


class Sender:
    """For one tick. It remembers what it has sent, which the records do not show yet."""

    def __init__(self, world: World, moving: list[Evacuation]) -> None:
        self._world = world
        self.lists = HostLists(world)
        self._unplaced = [evacuation for evacuation in moving if evacuation.state is GuestState.SENT]
        self._moving = {e.guest for e in world.records.in_flight.values() if e.state in IN_FLIGHT[:2]}
        groups = world.evidence.read(ReadGroups, CLOUD, max_age=GROUPS_AGE)
        self._groups = groups.value if groups else None
        self._held_by_groups = priorities.held_by_groups(self._groups or (), self._moving)

    @cached_property
    def _capacity(self) -> Capacity:
        return Capacity(self._world)

    @cached_property
    def _are_full_hosts_out(self) -> bool:
        return exclusion.keeps_full_hosts_out(self._world)

    def wait_for_group(self, evacuation: Evacuation) -> Wait | None:
        if self._groups is not None:
            return _GROUP_MOVING if evacuation.guest in self._held_by_groups else None
        if cause := self._world.evidence.trouble(ReadGroups, CLOUD):
            one_by_one = Wait(
                "groups-unread", f"Server groups cannot be read, so guests are evacuated one by one: {cause}"
            )
            return one_by_one if self._moving else None
        return unknown(self._world, ReadGroups(CLOUD), "groups-unread", "Server groups")

    def check(self, evacuation: Evacuation, proof: Proof | None = None) -> Steps:
        """With no proof it is only looked at."""
        world, after = self._world, changed_at(self._world, evacuation)
        answer = world.evidence.read(ReadTrace, evacuation.guest, max_age=TRACE_AGE, after=after)
        answer = answer or (listed_trace(world, evacuation) if proof else None)
        is_held = evacuation.state is GuestState.HELD
        if answer is None:
            yield from world.ask(trace_of(evacuation), _HELD_POLL_SECONDS if is_held else 0, after)
            if not is_held:
                unread = unknown(world, trace_of(evacuation), "guest-unread", "The guest")
                yield from world.explain(evacuation, replace(unread, needs=None))
        elif answer.value.guest is None:
            yield guests.skip_deleted(world, evacuation, answer.value)
        elif evacuation.is_bare:
            yield guests.fill_in(world, evacuation, answer.value.guest)
        elif (
            instead := self._obstacle(traced := Traced(evacuation, answer, answer.value.guest))
        ) is not None:
            yield from instead
        elif is_held:
            yield world.move(
                evacuation, GuestState.PENDING, Reason("ready", "Nothing holds the evacuation back any more.")
            )
        elif proof:
            yield from self._send_if_there_is_capacity(traced, proof)

    def _obstacle(self, traced: Traced) -> list[Step] | None:
        """What is done instead of sending it."""
        world, evacuation = self._world, traced.evacuation
        if (noted := _with_aftermath(evacuation, traced)).disk_was_unseen and not evacuation.disk_was_unseen:
            return [world.amend(noted)]  # etcd has lost that, and the guest may never be sent again
        wait = EVACUATE.objection(world, traced)
        if wait and wait.code not in (*_WAITS_FOR_ITS_HOST, reasons.NOT_ON_CEPH):
            return list(_instead(world, traced, wait))
        # A guest that is not selected needs no alert about its disk.
        if (unselected := _selection(world, traced)) is not None:
            return unselected
        if wait:
            state = GuestState.SKIPPED if wait.code in _WAITS_FOR_ITS_HOST else GuestState.HELD
            return list(world.explain(evacuation, wait, state))
        if reason := self._why_it_can_never_move(traced):
            return [
                world.move(
                    replace(evacuation, leave_alone=not traced.guest.launched), GuestState.FAILED, reason
                )
            ]
        ready = _preparation(world, traced)
        if ready and (unconfirmed := retries.after_failed_confirmation(world, evacuation)):
            return [unconfirmed]
        cause = world.evidence.trouble(SetAllocation, evacuation.guest) or world.evidence.trouble(
            ResetState, evacuation.guest
        )
        if ready and cause:
            unready = Reason(
                "not-prepared", f"The guest cannot be prepared for evacuation: {cause}", alert=True
            )
            return [*world.explain(evacuation, unready, GuestState.HELD), *world.send(ready, every=10)]
        return None

    def _why_it_can_never_move(self, traced: Traced) -> Reason | None:
        if not traced.guest.launched:
            message = (
                "The guest never ran, so Nova cannot evacuate it. Its owner must delete it and create it "
                "again."
            )
            return Reason("never-launched", message, alert=True)
        for group in self._groups or ():
            if group.policy == "affinity" and traced.guest.id in group.members:
                message = (
                    f"Server group {group.id} has hard affinity, so the guest waits for its own host to "
                    "return."
                )
                return Reason("hard-affinity", message, alert=True)
        return None

    def _send_if_there_is_capacity(self, traced: Traced, proof: Proof) -> Steps:
        world, capacity, evacuation = self._world, self._capacity, traced.evacuation
        needs = traced.trace.needs or evacuation.profile.resources
        profile = replace(
            evacuation.profile,
            project=traced.guest.project_id,
            needs=tuple(Need(name, amount) for name, amount in sorted(needs.items())),
        )
        sized, retry = replace(evacuation, profile=profile), evacuation.retry
        send_to = retry.send_to
        if not (capacity.is_known or world.evidence.trouble(ReadCapacity, CLOUD)):
            return
        lacks_a_place = capacity.is_known and not capacity.has_place(needs)
        wants_more_hosts = (retry.needs_every_host or lacks_a_place) and not retry.needs_capacity
        if wants_more_hosts and self._are_full_hosts_out:
            yield from world.explain(replace(sized, retry=replace(retry, needs_every_host=True)), _LIFTING)
            yield from self._look_for_claims()
        elif lacks_a_place and not send_to:
            yield retries.wait_for_capacity(world, sized)
        elif wait := capacity.could_be_overfilled(needs):
            yield from world.explain(evacuation, wait)
            yield from self._look_for_claims()
        elif ready := _preparation(world, traced):
            yield from world.send(ready, every=1 if send_to or evacuation.may_be_claimed_late else 10)
        else:
            to = send_to if send_to and destinations.is_usable(world, send_to) else None
            verdict = may_evacuate(world, proof, traced, to)
            if isinstance(verdict, Permitted):
                capacity.claim(needs)
                self._moving.add(evacuation.guest)
                self._held_by_groups |= priorities.held_by_groups(self._groups or (), [evacuation.guest])
                yield Step((_intent(world, replace(traced, evacuation=sized), proof),), verdict)

    def _look_for_claims(self) -> Steps:
        """A list shows a claim once its destination has begun. Only a trace shows one that lies unread."""
        world, unplaced, self._unplaced = self._world, self._unplaced, []
        for other in unplaced:
            age = world.now - other.since
            is_listed = age < _BEGUN_SECONDS and progress.is_plain(world, other)
            read = ReadProgress(other.source) if is_listed else trace_of(other)
            yield from world.ask(read, max(_CLAIM_POLL_SECONDS, age / 5))


def _instead(world: World, traced: Traced, wait: Wait) -> Steps:
    evacuation = traced.evacuation
    if wait.code in (reasons.MOVED_ALREADY, reasons.REQUEST_UNDER_WAY):
        is_held = evacuation.state is GuestState.HELD
        yield (
            world.move(evacuation, GuestState.PENDING, wait)
            if is_held
            else guests.follow(world, traced, wait)
        )
    elif wait.code == reasons.SHELVED:
        yield world.move(replace(evacuation, leave_alone=True), GuestState.SKIPPED, wait)
    else:
        yield from world.explain(evacuation, wait, GuestState.HELD)
        if wait.code == reasons.DELETING:  # that waits for the dead host, and Nova can now do it without
            yield from world.send(may_delete(world, traced), every=10)


def _preparation(world: World, traced: Traced) -> Permitted | Wait | None:
    evacuation, guest = traced.evacuation, traced.guest
    if evacuation.retry.send_to and (shares := traced.trace.allocated_on - {evacuation.source}):
        # With a named host and the disk check, Nova refuses a guest that holds capacity on two.
        return may_tidy(world, SetAllocation(guest.id, min(shares), {}))
    leaks = queues.leaks(world, traced) if evacuation.may_be_claimed_late else []
    if leaks and not world.evidence.trouble(SetAllocation, guest.id):  # or each would pass for a destination
        return may_tidy(world, SetAllocation(guest.id, leaks[0], {}))
    if evacuation.retry.reset_from and (guest.task_state or guest.vm_state not in _SENDABLE_STATES):
        return may_start(world, traced, Purpose.PREPARE, How.RESET_TO_ERROR)
    return None


def _selection(world: World, traced: Traced) -> list[Step] | None:
    why = selected.why_excluded(world, traced.guest, AGGREGATES_AGE)
    if isinstance(why, Wait):
        return list(world.explain(traced.evacuation, why, GuestState.HELD))
    message = f"The guest is not selected for evacuation, so it waits for its host to return: {why}."
    return (
        [world.move(traced.evacuation, GuestState.SKIPPED, Reason("not-selected", message))] if why else None
    )


def _intent(world: World, traced: Traced, proof: Proof) -> Evacuation:
    """The gate has just found that none of its earlier requests is under way."""
    evacuation, guest, source = wanted_state.with_doubt_resolved(world, traced), traced.guest, proof.host
    owners = [Abandoned(source.name, "", world.now, source.absence.since, queued=True)]
    allocated = tuple(sorted(traced.trace.allocated_on))
    services = (signs.service_of(world, name) for name in allocated if name != source.name)
    down = tuple(service.host for service in services if service and service.forced_down)
    requests = Requests(
        Attempt(world.now, allocated, guest.vm_state != "stopped", down_before=down),
        (*evacuation.requests.known, *(request.id for request in traced.requests)),
        retries.abandoning(world, evacuation, owners if _has_its_owners_task(traced) else []),
    )
    asked, attempts = wanted_state.owners_wish(traced), evacuation.retry.attempts + 1
    sent = replace(
        _with_aftermath(evacuation, traced),
        requests=requests,
        retry=replace(evacuation.retry, attempts=attempts),
        destination=None,
        had_left_for="",
        wants_running=evacuation.wants_running if asked is None else asked,
        may_have_run=evacuation.may_have_run and asked is None,
    )
    message = f"Asking Nova to evacuate the guest. Attempt {attempts} of {world.policy.max_attempts}."
    return world.moved(sent, GuestState.SENT, Reason("sent", message))


def _with_aftermath(evacuation: Evacuation, traced: Traced) -> Evacuation:
    unfinished = [request for request in traced.requests if request.stage is not Stage.FINISHED]
    return retries.with_aftermath(evacuation, unfinished)


def _has_its_owners_task(traced: Traced) -> bool:
    """Its request is then in the source's queue. An owner's rebuild has no evacuate request to explain it."""
    if not traced.guest.is_rebuilding:
        return bool(traced.guest.task_state)
    ours = traced.evacuation.requests
    unfinished = any(request.stage is not Stage.FINISHED for request in traced.requests[-1:])
    return not (ours.attempt or ours.known or unfinished)
