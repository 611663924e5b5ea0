"""Each request is followed to its end, whatever becomes of it."""

from itertools import pairwise

import pytest

from hacontroller.core.model.facts import Landing
from hacontroller.core.model.policy import Readmit
from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.nova_scheduler import Mishap
from tests.scenarios.scenes import (
    alert,
    codes,
    destinations,
    dies_as_the_calls_go_out,
    disabled_hosts,
    double_failure,
    excluded,
    go_off,
    guest_becomes,
    hang,
    host_becomes,
    incident,
    others,
    quick_cloud,
    suffer,
    told,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, evacuation, recover, runs_on, wait


def is_spawning(sim):
    return sim.nova.guests["guest-1"].task_state == "rebuild_spawning"


def test_twelve_guests_run_again_though_the_scheduler_picks_a_host_that_has_just_died():
    sim = quick_cloud(guests=12)
    died_at = sim.timeline.now
    double_failure(sim)
    assert sim.timeline.now - died_at < 60
    assert calls(sim) == [1 + destinations(sim, guest).count("compute2") for guest in sim.nova.guests]
    assert "destination-fenced" in codes(evacuation(sim))


def test_the_destination_crashes_mid_rebuild_and_then_the_next_one_goes_off():
    sim = quick_cloud(guests=3)
    go_off(sim)
    wait(sim, lambda: is_spawning(sim))
    hang(sim, destinations(sim)[0])
    wait(sim, lambda: destinations(sim)[1:] not in ([], [None]))
    go_off(sim, destinations(sim)[1])
    recover(sim)
    assert sim.referee.powered_off == destinations(sim)[:1]
    assert calls(sim)[0] == 3


def test_a_guest_outlives_a_third_and_a_fourth_dead_destination():
    sim = quick_cloud(hosts=6)
    go_off(sim)
    for attempt in range(4):
        wait(sim, lambda attempt=attempt: any(destinations(sim)[attempt:]))
        go_off(sim, destinations(sim)[-1])
    recover(sim)
    assert destinations(sim) == [f"compute{number}" for number in range(2, 7)]
    assert sim.nova.guests["guest-1"].allocated_on <= {"compute1", "compute6"}


def test_a_destination_that_fails_after_the_rebuild_gets_its_own_incident_and_the_wanted_states():
    sim = quick_cloud(hosts=3)
    sim.boot("compute1", vm_state="error")
    sim.machines["compute3"].capacity = 0
    go_off(sim)
    wait(sim, lambda: sim.nova.guests["guest-2"].host == "compute2")
    assert runs_on(sim, "guest-2") == ["compute2"]  # it has landed running, and is yet to be stopped
    go_off(sim, "compute2")
    sim.machines["compute3"].capacity = 5
    host_becomes(sim, "fenced", "compute2")
    wait(sim, lambda: incident(sim, "compute2")["state"] == "done")
    assert [runs_on(sim, guest) for guest in sim.nova.guests] == [["compute3"], []]


def test_no_more_than_max_in_flight_move_at_once():
    sim = quick_cloud(guests=7, max_in_flight=3)
    counts = set()
    guests = sim.nova.guests.values()
    sim.timeline.after_each_event = lambda: counts.add(sum(bool(guest.task_state) for guest in guests))
    go_off(sim)
    recover(sim)
    assert max(counts) == 3


def test_a_guest_that_nova_keeps_failing_is_retried_ever_more_slowly_and_then_given_up():
    sim = quick_cloud(hosts=2, readmit_mode=Readmit.MANUAL)
    suffer(sim, Trouble.FAILS_SPAWN, "compute2")
    go_off(sim)
    assert alert(guest_becomes(sim, "failed")) == "attempts-used"
    times = [request.sent_at for request in sim.nova.guests["guest-1"].requests]
    pauses = [later - earlier for earlier, later in pairwise(times)]
    assert (len(times), pauses) == (5, sorted(set(pauses)))
    assert "RuntimeError" in evacuation(sim)["reason"]


def test_a_stopped_guest_ends_stopped_though_a_failed_spawn_made_nova_forget_that():
    sim = quick_cloud(guests=0)
    (guest,) = sim.boot("compute1", vm_state="stopped")
    suffer(sim, Trouble.FAILS_SPAWN, "compute2")
    go_off(sim)
    recover(sim)
    assert (guest.vm_state, destinations(sim)[0]) == ("stopped", "compute2")


def test_the_emptiest_host_fails_every_rebuild_and_is_excluded_until_the_guests_are_safe():
    sim = quick_cloud(guests=4)
    for name in ("compute3", "compute4", "compute5"):
        sim.boot(name, 5)
    suffer(sim, Trouble.FAILS_SPAWN, "compute2")
    go_off(sim)
    wait(sim, lambda: "compute2" in excluded(sim))
    assert disabled_hosts(sim) == ["compute1"]
    wait(sim, lambda: incident(sim)["state"] == "done")
    assert all(runs_on(sim, guest) for guest in sim.nova.guests)
    assert "compute2 failed: RuntimeError" in told(evacuation(sim))
    wait(sim, lambda: not excluded(sim), seconds=30)


def test_a_cause_that_every_destination_shares_blames_no_host_and_uses_up_no_guest():
    sim = quick_cloud(guests=2, readmit_mode=Readmit.MANUAL)
    suffer(sim, Trouble.FAILS_SPAWN, *sim.machines)
    go_off(sim)
    sim.run(200)
    early = sum(calls(sim))
    sim.run(600)
    assert 0 < sum(calls(sim)) - early <= 2 * 6
    assert alert(guest_becomes(sim, "waiting")) == "shared-cause"
    assert disabled_hosts(sim) == ["compute1"]
    for machine in others(sim):
        machine.recover_from(Trouble.FAILS_SPAWN)
    recover(sim)


@pytest.mark.parametrize(
    ("weather", "sent"),
    [(Weather.LOSES_REPLIES, 1), (Weather.DELAYS_CALLS, 1), (Weather.LOSES_CALLS, 2)],
    ids=["it took effect", "it lands late", "it never arrived"],
)
def test_a_call_with_no_reply_is_repeated_only_if_it_left_no_trace(weather, sent):
    sim = quick_cloud()
    sim.referee.ambushes["sent"] = [lambda: sim.weather.add(weather)]
    go_off(sim)
    wait(sim, lambda: sim.referee.calls)
    sim.weather.clear()
    recover(sim)
    assert (calls(sim), len(destinations(sim))) == ([sent], 1)


def test_a_call_caught_in_a_stalled_api_is_not_repeated_however_long_that_lasts():
    sim = quick_cloud()
    sim.referee.ambushes["sent"] = [lambda: sim.api.set_open(False)]
    go_off(sim)
    sim.run(200)
    sim.api.set_open(True)
    recover(sim)
    assert calls(sim) == [1]


@pytest.mark.parametrize("weather", [Weather.DOWN, Weather.THROTTLES])
def test_calls_that_nova_turns_away_use_no_attempt(weather):
    sim = quick_cloud(max_attempts=1)
    sim.referee.ambushes["sent"] = [lambda: sim.weather.add(weather)]
    go_off(sim)
    sim.run(90)
    sim.weather.clear()
    recover(sim)
    assert calls(sim) == [1]


def test_a_request_that_its_destination_never_began_is_recalled_at_the_timeout():
    sim = quick_cloud(rebuild_timeout=100)
    dies_as_the_calls_go_out(sim, "compute2", Trouble.NOVA_DEAD)
    go_off(sim)
    sim.run(100)
    assert destinations(sim) == ["compute2"]
    recover(sim)
    sim.machines["compute2"].recover_from(Trouble.NOVA_DEAD)
    sim.run(10)
    assert (runs_on(sim), sim.nova.guests["guest-1"].vm_state) == (["compute3"], "active")
    assert sim.referee.powered_off == []


def test_without_transport_url_such_a_request_is_stalled_until_its_destination_reads_it():
    sim = unwatched_cloud(rebuild_timeout=100)
    sim.can_recall = False
    dies_as_the_calls_go_out(watch(sim), "compute2", Trouble.NOVA_DEAD)
    go_off(sim)
    sim.run(300)
    assert alert(guest_becomes(sim, "stalled")) == "rebuild-unfinished"
    assert "compute2" in evacuation(sim)["reason"]
    sim.machines["compute2"].recover_from(Trouble.NOVA_DEAD)
    recover(sim)
    assert calls(sim) == [1]


def lose_the_first_request(sim, mishap):
    sim.nova.mishaps.add(mishap)
    go_off(sim)
    sim.run(30)
    sim.nova.mishaps.clear()
    return sim.nova.guests["guest-1"].requests


def test_a_request_that_is_in_no_queue_has_an_alert_and_the_guests_evacuation_by_hand_is_followed():
    sim = quick_cloud(rebuild_timeout=150)
    lose_the_first_request(sim, Mishap.LOSES_CASTS)
    sim.run(400)
    assert (alert(evacuation(sim)), calls(sim)) == ("rebuild-unfinished", [1])
    sim.nova.evacuate("guest-1", Landing.DISK_CHECKED)
    wait(sim, lambda: alert(evacuation(sim)) == "overtaken")
    sim.nova.set_allocation("guest-1", "compute2", holds=False)
    recover(sim)
    assert (len(runs_on(sim)), calls(sim)) == (1, [1])


def test_a_request_that_a_reporting_host_sits_on_is_not_sent_again(monkeypatch):
    sim = quick_cloud(rebuild_timeout=150)
    compute = sim.nova.computes["compute2"]
    monkeypatch.setattr(compute, "_read_queue", lambda: None)
    go_off(sim)
    sim.run(400)
    monkeypatch.undo()
    compute._read_queue()
    recover(sim)
    assert (runs_on(sim), calls(sim)) == (["compute2"], [1])


def test_a_guest_whose_last_attempt_fails_after_its_host_is_back_is_started_there():
    sim = quick_cloud(max_attempts=1, rebuild_timeout=600)
    lose_the_first_request(sim, Mishap.LOSES_REQUESTS)
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    sim.machines["compute1"].power_on(60)
    sim.run(300)
    sim.machines["compute1"].bmc = Bmc.WORKS
    guest_becomes(sim, "done", seconds=900)
    assert runs_on(sim) == ["compute1"]


def test_a_request_that_working_conductors_never_took_is_sent_again():
    sim = quick_cloud(rebuild_timeout=150)
    requests = lose_the_first_request(sim, Mishap.LOSES_REQUESTS)
    recover(sim)
    first, second = requests
    assert second.sent_at - first.sent_at >= 149


def test_a_request_that_waits_for_stalled_conductors_is_not_sent_again():
    sim = quick_cloud(rebuild_timeout=60)
    sim.nova.conductor.set_open(False)
    go_off(sim)
    sim.run(300)
    assert alert(guest_becomes(sim, "stalled")) == "not-taken"
    sim.nova.conductor.set_open(True)
    recover(sim)
    assert calls(sim) == [1]


def test_a_slow_rebuild_on_a_live_host_is_stalled_and_watched_to_its_end():
    sim = quick_cloud(rebuild_timeout=60)
    sim.machines["compute2"].spawn_seconds = 300
    go_off(sim)
    assert alert(guest_becomes(sim, "stalled")) == "rebuild-unfinished"
    assert "compute2" in evacuation(sim)["reason"]
    recover(sim)
    assert (calls(sim), sim.referee.powered_off, alert(evacuation(sim))) == ([1], [], "")


def test_a_guest_that_its_owner_stops_as_it_lands_is_not_started_again():
    sim = quick_cloud()
    guest = sim.nova.guests["guest-1"]
    go_off(sim)
    assert sim.run_until(lambda: guest.host == "compute2", every=0.05)
    sim.nova.set_running(guest.id, running=False)
    guest_becomes(sim, "done")
    sim.run(30)
    assert (guest.vm_state, runs_on(sim)) == ("stopped", [])


def test_a_cause_that_every_destination_shares_is_still_shared_after_most_of_an_hour():
    sim = quick_cloud(guests=2, readmit_mode=Readmit.MANUAL)
    suffer(sim, Trouble.FAILS_SPAWN, *sim.machines)
    sim.tick_seconds = 2.5
    go_off(sim)

    def gave_up_or_blamed_a_host():
        states = {evacuation(sim, guest)["state"] for guest in sim.nova.guests}
        return "failed" in states or set(disabled_hosts(sim)) - {"compute1"}

    assert not sim.run_until(gave_up_or_blamed_a_host, seconds=2700, every=5), "\n".join(sim.story())
    assert alert(guest_becomes(sim, "waiting")) == "shared-cause"


@pytest.mark.parametrize("trouble", [Trouble.FAILS_LATE, Trouble.LOSES_TOUCH])
def test_a_guest_whose_rebuild_fails_late_is_sent_again_only_once_that_destination_is_fenced(trouble):
    sim = quick_cloud(readmit_mode=Readmit.MANUAL)
    suffer(sim, trouble, "compute2")
    go_off(sim)
    sim.run(150)
    assert (evacuation(sim)["state"], alert(evacuation(sim))) == ("stalled", "may-have-started")
    assert (calls(sim), runs_on(sim)) == ([1], ["compute2"])
    go_off(sim, "compute2")
    recover(sim)
    assert calls(sim) == [2]
