"""A guest has two requests, one of them mostly an admin's. Neither may be taken for the other."""

from dataclasses import replace

import pytest

from hacontroller.core.model.facts import Landing, Stage
from hacontroller.core.model.policy import Readmit
from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.nova_scheduler import Mishap, SimScheduler
from tests.scenarios.scenes import (
    alert,
    alerts,
    destinations,
    dies_as_the_calls_go_out,
    go_off,
    guest_becomes,
    others,
    quick_cloud,
    suffer,
)
from tests.scenarios.stage import calls, evacuation, recover, runs_on, wait
from tests.scenarios.test_hidden_starts import cloud_with_no_transport_url


def admin_evacuates(sim, to=None):
    sim.nova.evacuate("guest-1", Landing.AS_IT_WAS, to)
    return sim.nova.guests["guest-1"].requests[-1]


def cloud_with_slow_rebuilds():
    sim = quick_cloud(hosts=8)
    for machine in others(sim):
        machine.spawn_seconds = 20
    return sim


def ours_lies_with_a_host_that_is_fenced_late(sim):
    sim.machines["compute2"].bmc = Bmc.UNREACHABLE
    dies_as_the_calls_go_out(sim, "compute2")
    go_off(sim)
    sim.run(200)
    sim.machines["compute2"].bmc = Bmc.WORKS


def ours_is_lost_and_nearly_overdue(sim):
    sim.nova.mishaps.add(Mishap.LOSES_REQUESTS)
    go_off(sim)
    wait(sim, lambda: calls(sim) == [1])
    sim.run(590)
    sim.nova.mishaps.clear()


@pytest.mark.parametrize(
    "before", [ours_lies_with_a_host_that_is_fenced_late, ours_is_lost_and_nearly_overdue]
)
def test_an_admins_request_that_waits_for_a_conductor_is_not_taken_for_lost(monkeypatch, before):
    sim, take = cloud_with_slow_rebuilds(), SimScheduler.take
    before(sim)
    monkeypatch.setattr(SimScheduler, "take", lambda *both: sim.timeline.after(35, lambda: take(*both)))
    admin_evacuates(sim)
    sim.run(300)
    assert (calls(sim), len(runs_on(sim))) == ([1], 1)


def test_an_admins_failed_request_is_not_taken_for_our_delayed_call(monkeypatch):
    sim = cloud_with_slow_rebuilds()
    sim.machines["compute2"].spawn_seconds = 0.5
    suffer(sim, Trouble.FAILS_SPAWN, "compute2")
    sim.referee.ambushes["sent"] = [lambda: sim.weather.add(Weather.DELAYS_CALLS)]
    uniform = sim.dice.uniform
    monkeypatch.setattr(sim.dice, "uniform", lambda a, b: 19 if a == 1 and b >= 15 else uniform(a, b))
    go_off(sim)
    wait(sim, lambda: calls(sim) == [1])
    sim.run(1)
    sim.weather.clear()
    admin_evacuates(sim)
    sim.run(18)
    assert calls(sim) == [1]
    recover(sim)


@pytest.mark.parametrize("leader_dies_after", [None, 1, 35])
def test_a_call_that_is_held_up_inside_nova_is_not_made_again(monkeypatch, leader_dies_after):
    sim = quick_cloud(controllers=2)
    sim.weather.add(Weather.HOLDS_UP_EVACUATIONS)
    uniform = sim.dice.uniform
    monkeypatch.setattr(sim.dice, "uniform", lambda a, b: b if a == 30 else uniform(a, b))
    go_off(sim)
    wait(sim, lambda: calls(sim) == [1])
    sim.weather.clear()
    if leader_dies_after:
        sim.timeline.after(leader_dies_after, sim.leader.crash)
    sim.run(120)
    assert evacuation(sim)["code"] == "reply-lost"
    recover(sim)
    assert calls(sim) == [1]


def overtaken_by_a_request_that_is_slow_to_end():
    """Ours lies with compute2, whose nova-compute is dead."""
    sim = cloud_with_no_transport_url(hosts=8)
    dies_as_the_calls_go_out(sim, "compute2", Trouble.NOVA_DEAD)
    go_off(sim)
    wait(sim, lambda: destinations(sim) == ["compute2"])
    sim.run(120)
    sim.machines["compute3"].wrap_up_seconds = 12
    return sim, admin_evacuates(sim)


def test_a_request_is_overtaken_although_the_one_that_moved_the_guest_never_ended():
    sim, later = overtaken_by_a_request_that_is_slow_to_end()
    wait(sim, lambda: sim.nova.guests["guest-1"].host == "compute3")
    go_off(sim, "compute3")
    assert alert(guest_becomes(sim, "held")) == "overtaken"
    assert (later.stage, calls(sim)) == (Stage.REBUILDING, [1])


def test_an_overtaken_request_keeps_its_allocation_while_the_other_one_is_ending():
    sim, _ = overtaken_by_a_request_that_is_slow_to_end()
    sim.run(100)
    assert (alert(evacuation(sim)), "compute2" in sim.nova.guests["guest-1"].allocated_on) == (
        "overtaken",
        True,
    )


def test_an_admins_later_request_that_lies_with_a_dead_nova_compute_is_overtaken_by_ours():
    sim = cloud_with_no_transport_url(hosts=8)
    sim.machines["compute2"].spawn_seconds = 30
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    suffer(sim, Trouble.NOVA_DEAD, "compute3")
    admin_evacuates(sim, "compute3")
    sim.nova.guests["guest-1"].task_state = "rebuild_spawning"  # which the rebuild had yet to set
    sim.run(100)
    assert (runs_on(sim), alert(evacuation(sim))) == (["compute2"], "overtaken")


def test_the_claim_of_a_scheduler_that_timed_out_is_freed_before_the_next_attempt():
    sim = quick_cloud()
    guest = sim.nova.guests["guest-1"]
    sim.nova.mishaps.add(Mishap.SCHEDULER_TIMES_OUT)
    go_off(sim)
    wait(sim, lambda: len(guest.allocated_on) == 2)
    sim.nova.mishaps.clear()
    recover(sim)
    assert (calls(sim), evacuation(sim)["attempt"]["allocated_before"]) == ([2], ["compute1"])


@pytest.mark.parametrize("seconds_late", [0, 40])
def test_a_dead_destinations_late_write_does_not_get_a_recovered_guest_started_again(seconds_late):
    sim = quick_cloud(readmit_mode=Readmit.MANUAL)
    guest = sim.nova.guests["guest-1"]
    go_off(sim)
    wait(sim, lambda: guest.task_state == "rebuild_spawning")
    go_off(sim, "compute2")
    assert sim.run_until(lambda: guest.requests[-1].stage is Stage.FINISHED, every=0.01)
    landed_on = guest.host
    sim.run(seconds_late)
    guest.host, guest.allocated_on = "compute2", guest.allocated_on | {"compute2"}
    sim.run(300)
    assert (runs_on(sim), calls(sim)) == ([landed_on], [2])
    assert "rebuilt-elsewhere" in alerts(sim).values()


def test_a_late_write_holds_the_guest_although_a_request_has_failed_since_it_arrived():
    sim = quick_cloud(readmit_mode=Readmit.MANUAL)
    guest = sim.nova.guests["guest-1"]
    go_off(sim)
    recover(sim)
    landed_on = guest.host
    guest.requests.append(
        replace(
            guest.requests[-1], id="req-later", stage=Stage.UNSCHEDULED, machine=None, error="NoValidHost"
        )
    )
    guest.host, guest.allocated_on = "compute1", guest.allocated_on | {"compute1"}
    sim.run(300)
    assert runs_on(sim) == [landed_on]
    assert (evacuation(sim)["state"], alert(evacuation(sim))) == ("held", "rebuilt-elsewhere")


def test_a_destination_stays_off_until_its_late_write_would_have_shown():
    sim = quick_cloud()
    guest = sim.nova.guests["guest-1"]
    sim.machines["compute2"].resumes_guests = True
    go_off(sim)
    wait(sim, lambda: guest.task_state == "rebuild_spawning")
    go_off(sim, "compute2")
    sim.run(110)
    landed_on = guest.host
    assert not sim.machines["compute2"].powered
    guest.host, guest.allocated_on = "compute2", guest.allocated_on | {"compute2"}
    sim.run(300)
    assert (runs_on(sim), sim.machines["compute2"].powered) == ([landed_on], False)


@pytest.mark.parametrize("is_fenced", [True, False])
def test_a_guest_is_not_sent_again_while_its_dead_destinations_last_write_may_land(is_fenced):
    sim = quick_cloud()
    guest, machine = sim.nova.guests["guest-1"], sim.machines["compute2"]
    go_off(sim)
    wait(sim, lambda: guest.task_state == "rebuild_spawning")
    sim.run(2)
    assert sim.run_until(lambda: guest.task_state is None, every=0.005)
    machine.bmc = Bmc.WORKS if is_fenced else Bmc.UNREACHABLE
    machine.reboot(45)
    sim.run(100)
    assert (evacuation(sim)["code"], calls(sim)) == ("arrival-awaited", [1])
    guest.host = "compute2"
    recover(sim)
    assert runs_on(sim) == [guest.host]
