"""What any `ports.Cloud` must do: the behaviours of Nova that the decisions lean on.

Subclass `CloudContract` as `Test...`, with a fixture `shared_scene` that gives a `Scene` that is set up.
Each test takes guests of its own, so they run in any order on one cloud.
"""

import pytest

from hacontroller.core.model.facts import MUDDLED, Landing, Migration, Request, Stage
from hacontroller.errors import NotSent, Refused
from tests.contract.scene import ENDED, go_ahead

LONG_ENOUGH = 2  # seconds in which a live host would have taken its next step
both_landings = pytest.mark.parametrize("landing", Landing, ids=lambda landing: landing.value)


def refusal_of(call, *arguments):
    with pytest.raises(Refused) as refusal:
        call(*arguments, go_ahead)
    return refusal.value.status


def conflict(guest, expected_task):
    expected, actual = {"task_state": [expected_task]}, {"task_state": None}
    return f"Conflict updating instance {guest}. Expected: {expected}. Actual: {actual}"


class CloudContract:
    @pytest.fixture
    def scene(self, shared_scene):
        yield shared_scene
        shared_scene.repair()

    # A host

    def test_evacuate_is_refused_while_nova_thinks_that_the_dead_source_is_up(self, scene):
        host = scene.others[-1]
        [guest] = scene.boot(host, 1)
        scene.power_off(host)
        assert refusal_of(scene.cloud.evacuate, guest, Landing.AS_IT_WAS) == 400
        assert (scene.trace(guest).requests, scene.state(guest)) == ((), (host, "active", None))

    def test_marking_down_shows_in_the_service_list_and_moves_the_time_of_the_last_report(self, scene):
        host = scene.others[1]
        scene.power_off(host)
        scene.let_pass(LONG_ENOUGH)
        before = scene.service(host)
        assert (before.up, before.forced_down, before.disabled) == (True, False, False)
        scene.mark_down(host, "hacontroller: incident 1")
        service_list, after = scene.cloud.service_list(), scene.service(host)
        assert (after.up, after.forced_down, after.disabled) == (False, True, True)
        assert after.disabled_reason == "hacontroller: incident 1"
        assert before.reported_at < after.reported_at <= service_list.taken_at
        assert {service.host for service in service_list.services if not service.up} == {scene.source, host}
        assert service_list.conductors_up

    def test_a_pre_flight_check_that_objects_sends_nothing(self, scene):
        def objection():
            raise NotSent("no longer wanted")

        guest, host = scene.stranded(), scene.others[0]
        with pytest.raises(NotSent):
            scene.cloud.evacuate(guest, Landing.AS_IT_WAS, objection)
        with pytest.raises(NotSent):
            scene.cloud.set_running(guest, False, objection)
        with pytest.raises(NotSent):
            scene.cloud.mark_down(scene.service(host), "fenced", objection)
        assert scene.state(guest) == (scene.source, "active", None)
        assert scene.service(host).up

    # One request

    @both_landings
    def test_a_running_guest_lands_running_and_its_source_keeps_an_allocation(self, scene, landing):
        guest, destination = scene.stranded(), scene.others[0]
        request = scene.send(guest, destination, landing)
        assert request == Request(request.id, Stage.FINISHED, destination)
        assert scene.state(guest) == (destination, "active", None)
        assert scene.trace(guest).allocated_on == {scene.source, destination}
        assert scene.runs_on(guest) == {destination}
        assert guest in scene.listed_on(destination) - scene.listed_on(scene.source)
        assert scene.cloud.trace(guest, [request.id]).requests == ()

    @both_landings
    def test_a_stopped_guest_lands_stopped(self, scene, landing):
        guest, destination = scene.stranded("stopped"), scene.others[0]
        assert scene.send(guest, destination, landing).stage is Stage.FINISHED
        assert scene.state(guest) == (destination, "stopped", None)
        assert scene.runs_on(guest) == set()

    def test_a_request_that_no_conductor_has_taken_shows_as_queued(self, scene):
        guest, destination = scene.stranded(), scene.others[0]
        scene.stall_conductors()
        request = scene.send(guest, destination, until=[Stage.QUEUED])
        scene.let_pass(LONG_ENOUGH)
        assert scene.trace(guest).requests == (Request(request.id, Stage.QUEUED),)
        assert scene.trace(guest).allocated_on == {scene.source}
        assert scene.state(guest) == (scene.source, "active", "rebuilding")
        scene.stall_conductors(False)
        scene.until(guest, lambda trace: trace.requests[0].stage is Stage.FINISHED)

    def test_the_list_of_a_hosts_evacuations_shows_each_step_of_a_plain_one(self, scene):
        guest, destination = scene.stranded(), scene.others[0]
        scene.send_and_hold(guest, destination)
        assert scene.progress(guest) == Migration("pre-migrating", destination)
        scene.hold_spawns(destination, False)
        scene.until(guest, lambda trace: scene.progress(guest).status == "done")
        landed = scene.cloud.guest(guest)
        assert (landed.host, landed.vm_state, landed.task_state) == (destination, "active", None)

    def test_the_scheduler_passes_an_excluded_host_by_and_its_service_is_untouched(self, scene):
        host = scene.others[0]
        scene.cloud.set_excluded(scene.service(host), True, go_ahead)
        assert not scene.service(host).disabled
        assert scene.send(scene.stranded(), host).destination in scene.others[1:]
        scene.cloud.set_excluded(scene.service(host), False, go_ahead)
        assert scene.send(scene.stranded(), host).destination == host

    # A second host fails

    def test_only_placement_names_a_destination_that_was_dead_already(self, scene):
        guest, dead = scene.stranded(), scene.others[1]
        request = scene.send_to_the_dead(guest, dead)
        scene.let_pass(LONG_ENOUGH)
        assert scene.trace(guest).requests == (Request(request.id, Stage.SCHEDULED),)
        assert scene.trace(guest).allocated_on == {scene.source, dead}
        assert scene.progress(guest) == Migration("accepted", None)
        assert scene.state(guest) == (scene.source, "active", "rebuilding")

    def test_a_destination_that_dies_mid_rebuild_leaves_its_request_open_for_good(self, scene):
        guest, (rescuer, dying, *_) = scene.stranded(), scene.others
        request = scene.send_and_hold(guest, dying)
        scene.power_off(dying)
        scene.let_pass(LONG_ENOUGH)
        assert scene.trace(guest).requests == (Request(request.id, Stage.REBUILDING, dying),)
        assert scene.state(guest) == (scene.source, "active", "rebuild_spawning")
        assert guest in scene.listed_on(scene.source) - scene.listed_on(dying)
        scene.mark_down(dying)
        second = scene.send(guest, rescuer)
        scene.repair()
        scene.let_pass(LONG_ENOUGH)
        assert scene.trace(guest).requests == (request, Request(second.id, Stage.FINISHED, rescuer))
        assert (scene.state(guest), scene.runs_on(guest)) == ((rescuer, "active", None), {rescuer})

    def test_a_rebuild_counts_as_unended_only_until_its_host_has_recorded_a_good_end(self, scene):
        guest, destination = scene.stranded(), scene.others[0]
        scene.send_and_hold(guest, destination)
        assert scene.cloud.unended_rebuilds(guest) == {destination}
        scene.hold_spawns(destination, False)
        scene.until(guest, lambda trace: trace.requests[0].stage is Stage.FINISHED)
        assert scene.cloud.unended_rebuilds(guest) == set()

    def test_the_lists_show_what_a_trace_does_before_an_evacuation_and_after(self, scene):
        guest, cloud, source = scene.stranded(), scene.cloud, scene.service(scene.source)
        trace = scene.trace(guest)
        contents = cloud.contents_of(source)
        assert (contents.guests[guest], contents.allocations[guest]) == (trace.guest, trace.needs)
        assert guest not in cloud.evacuated_or_resized() | contents.evacuated
        scene.send(guest, to=scene.others[0])
        assert guest in cloud.evacuated_or_resized() & cloud.contents_of(source).evacuated
        since = scene.progress(guest).updated_at - 3
        assert cloud.changed_guests({guest}, since) == {guest: scene.trace(guest).guest}

    def test_a_second_request_rescues_the_guest_while_the_first_and_its_allocation_linger(self, scene):
        guest, dead = scene.stranded(), scene.others[1]
        first = scene.send_to_the_dead(guest, dead)
        scene.mark_down(dead)
        second = scene.send(guest, to=dead)  # the scheduler passes it by now
        rescuer = second.destination
        assert rescuer in set(scene.others) - {dead}
        assert scene.trace(guest).requests == (first, Request(second.id, Stage.FINISHED, rescuer))
        assert scene.trace(guest).allocated_on == {scene.source, dead, rescuer}
        assert scene.progress(guest) == MUDDLED
        assert (scene.state(guest), scene.runs_on(guest)) == ((rescuer, "active", None), {rescuer})

    def test_a_stale_request_that_a_booting_host_replays_breaks_the_rescued_guest(self, scene):
        guest, (rescuer, dead, *_) = scene.stranded(), scene.others
        scene.send_to_the_dead(guest, dead)
        scene.mark_down(dead)
        scene.send(guest, rescuer)
        scene.power_on(dead)
        stale = scene.until(guest, lambda trace: trace.requests[0].stage in ENDED).requests[0]
        scene.let_pass(LONG_ENOUGH)
        assert stale == Request(
            stale.id, Stage.FAILED, dead, conflict(guest, "rebuilding"), failed_before_start=True
        )
        assert scene.state(guest) == (rescuer, "error", "rebuilding")
        assert scene.trace(guest).allocated_on == {scene.source, rescuer}
        assert scene.runs_on(guest) == {rescuer}

    def test_a_second_request_during_a_rebuild_is_accepted_and_runs_the_guest_twice(self, scene):
        guest, (fast, slow, *_) = scene.stranded(), scene.others
        scene.send_and_hold(guest, slow)
        assert scene.send(guest, fast).stage is Stage.FINISHED
        scene.hold_spawns(slow, False)
        first = scene.until(guest, lambda trace: trace.requests[0].stage in ENDED).requests[0]
        assert scene.runs_on(guest) == {slow, fast}
        assert (first.stage, scene.state(guest)) == (Stage.FAILED, (fast, "error", None))
        assert scene.trace(guest).allocated_on == {scene.source, fast}

    # Nova reports a failure

    def test_a_reset_of_the_state_mid_rebuild_fails_the_request_though_the_guest_runs(self, scene):
        guest, destination = scene.stranded(), scene.others[0]
        scene.send_and_hold(guest, destination)
        scene.reset_state(guest)
        scene.hold_spawns(destination, False)
        [request] = scene.until(guest, lambda trace: trace.requests[0].stage in ENDED).requests
        assert (request.stage, request.error) == (Stage.FAILED, conflict(guest, "rebuild_spawning"))
        assert scene.state(guest) == (scene.source, "error", None)
        assert scene.trace(guest).allocated_on == {scene.source}
        assert scene.runs_on(guest) == {destination}

    def test_a_failed_spawn_leaves_an_error_that_lands_running_though_the_guest_was_stopped(self, scene):
        guest, (good, bad, *_) = scene.stranded("stopped"), scene.others
        scene.fail_spawns(bad)
        request = scene.send(guest, bad)
        assert request == Request(request.id, Stage.FAILED, bad, "RuntimeError", failed_before_start=True)
        assert scene.progress(guest).status == "failed"
        assert scene.state(guest) == (scene.source, "error", None)
        assert scene.trace(guest).allocated_on == {scene.source}
        scene.send(guest, good)
        assert (scene.state(guest), scene.runs_on(guest)) == ((good, "active", None), {good})

    def test_no_capacity_is_accepted_and_then_leaves_an_error(self, scene):
        guest = scene.stranded()
        scene.fill_every_host()
        request = scene.send(guest, scene.others[0])
        assert request == Request(
            request.id, Stage.UNSCHEDULED, None, "NoValidHost: No valid host was found."
        )
        assert scene.progress(guest).status == "error"
        assert scene.state(guest) == (scene.source, "error", None)
        assert scene.trace(guest).allocated_on == {scene.source}

    def test_a_host_with_its_own_storage_throws_the_disk_away_and_reports_success(self, scene):
        guest, stranger = scene.stranded(), scene.others[0]
        scene.give_own_storage(stranger)
        assert scene.send(guest, stranger, Landing.AS_IT_WAS).stage is Stage.FINISHED
        assert scene.state(guest) == (stranger, "active", None)
        assert scene.lost_its_disk(guest)

    def test_a_host_with_its_own_storage_fails_the_disk_check_and_the_disk_is_safe(self, scene):
        guest, (stranger, good, *_) = scene.stranded(), scene.others
        scene.give_own_storage(stranger)
        request = scene.send(guest, stranger, Landing.DISK_CHECKED)
        assert (request.stage, request.destination) == (Stage.FAILED, stranger)
        assert request.error.startswith("InvalidSharedStorage: ")
        assert scene.state(guest) == (scene.source, "error", None)
        assert scene.trace(guest).allocated_on == {scene.source}
        scene.send(guest, good, Landing.DISK_CHECKED)
        assert (scene.runs_on(guest), scene.lost_its_disk(guest)) == ({good}, False)

    # Owners

    def test_a_paused_guest_is_refused(self, scene):
        guest = scene.stranded("paused")
        assert refusal_of(scene.cloud.evacuate, guest, Landing.AS_IT_WAS) == 409
        assert scene.state(guest) == (scene.source, "paused", None)

    def test_a_deleted_guest_is_in_no_list_and_every_call_for_it_is_a_404(self, scene):
        guest = scene.stranded("being deleted")
        scene.delete(guest)  # Nova no longer waits for a host that is marked down
        assert (scene.trace(guest).guest, scene.trace(guest).allocated_on) == (None, set())
        assert guest not in scene.listed_on(scene.source)
        assert refusal_of(scene.cloud.evacuate, guest, Landing.AS_IT_WAS) == 404
        assert refusal_of(scene.cloud.set_running, guest, True) == 404

    def test_a_guest_that_is_being_deleted_is_revived(self, scene):
        guest, destination = scene.stranded("being deleted"), scene.others[0]
        assert scene.state(guest) == (scene.source, "active", "deleting")
        scene.send(guest, destination)
        assert (scene.state(guest), scene.runs_on(guest)) == ((destination, "active", None), {destination})

    def test_a_guest_deleted_mid_rebuild_still_starts_on_the_destination(self, scene):
        guest, destination = scene.stranded(), scene.others[0]
        request = scene.send_and_hold(guest, destination)
        scene.delete(guest)
        scene.hold_spawns(destination, False)
        scene.until(guest, lambda trace: trace.requests[0].stage in ENDED)
        assert scene.progress(guest) is None
        assert scene.trace(guest).requests == (Request(request.id, Stage.FINISHED, destination),)
        assert (scene.trace(guest).guest, scene.trace(guest).allocated_on) == (None, set())
        assert scene.runs_on(guest) == {destination}

    @pytest.mark.parametrize(
        ("kind", "state", "task"),
        [("being stopped", "active", "powering-off"), ("being started", "stopped", "powering-on")],
    )
    def test_a_switch_pressed_on_the_dead_host_sticks_and_the_evacuation_forgets_it(
        self, scene, kind, state, task
    ):
        guest, destination = scene.stranded(kind), scene.others[0]
        assert scene.state(guest) == (scene.source, state, task)
        assert refusal_of(scene.cloud.set_running, guest, state == "stopped") == 409
        scene.send(guest, destination)
        assert scene.state(guest) == (destination, state, None)

    @pytest.mark.parametrize(
        ("kind", "unanswered"),
        [("running", False), ("rebooted", False), ("being rebooted", True), ("being started", True)],
    )
    def test_a_start_that_waits_for_the_dead_host_still_shows_after_the_guest_has_landed(
        self, scene, kind, unanswered
    ):
        guest = scene.stranded(kind)
        assert scene.send(guest, scene.others[0]).stage is Stage.FINISHED
        assert scene.cloud.had_unanswered_start(guest) is unanswered

    def test_a_guest_that_has_landed_is_stopped_and_started_but_neither_twice(self, scene):
        guest, host = scene.stranded(), scene.others[0]
        scene.send(guest, host)
        assert refusal_of(scene.cloud.set_running, guest, True) == 409
        scene.switch(guest, running=False)
        assert (scene.state(guest), scene.runs_on(guest)) == ((host, "stopped", None), set())
        assert refusal_of(scene.cloud.set_running, guest, False) == 409
        scene.switch(guest, running=True)
        assert (scene.state(guest), scene.runs_on(guest)) == ((host, "active", None), {host})
        assert len(scene.trace(guest).requests) == 1
