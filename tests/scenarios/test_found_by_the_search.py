"""Each of these was a bug that the fault search found."""

import math

import pytest

from hacontroller.core.model.facts import Aggregate
from hacontroller.core.model.policy import Readmit, Storage
from hacontroller.core.orders import host_verbs
from hacontroller.errors import UserError
from hacontroller.sim.api import Weather
from hacontroller.sim.faults.services import restore_etcd
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.search import run_seed
from tests.scenarios.scenes import alert
from tests.scenarios.stage import calls, cloud, evacuation, host, recover, runs_on, wait


def test_a_request_that_waited_out_stalled_conductors_is_not_taken_for_lost_on_an_old_reading():
    for stall in range(40, 75, 5):  # so that one of them ends just after a reading
        sim = cloud(guests=1, rebuild_timeout=30)
        sim.tick_seconds = 1
        sim.nova.conductor.set_open(False)
        for machine in sim.machines.values():
            machine.spawn_seconds = 200
        sim.machines["compute1"].power_off()
        sim.run(stall)
        sim.nova.conductor.set_open(True)
        recover(sim)
        assert calls(sim) == [1]


def test_a_request_caught_in_a_stall_of_rabbitmq_that_is_not_noticed_yet_is_not_sent_again():
    sim = cloud(guests=1, rebuild_timeout=30, warm_up=200)
    sim.machines["compute1"].power_off()
    wait(sim, lambda: host(sim)["state"] == "fenced")
    sim.nova.broker.set_open(False)
    sim.run(200)
    assert evacuation(sim)["state"] == "stalled"
    assert calls(sim) == [1]
    sim.nova.broker.set_open(True)
    recover(sim)


def test_our_own_late_mark_down_is_not_taken_for_a_report_from_the_dead_host():
    sim = cloud()
    sim.weather.add(Weather.DELAYS_CALLS)
    sim.machines["compute1"].power_off()
    wait(sim, lambda: sim.nova.services["compute1"].forced_down)
    sim.weather.clear()
    sim.etcd.go_down()
    sim.run(4)
    restore_etcd(sim, age=math.inf)
    reason = sim.nova.services["compute1"].disabled_reason
    sim.timeline.after(9, lambda: sim.nova.set_service("compute1", down=True, reason=reason))
    recover(sim)
    assert [len(guest.requests) for guest in sim.nova.guests.values()] == [1, 1, 1]


def test_a_successor_that_cannot_read_an_aggregates_limit_does_not_let_the_brake_go():
    sim = cloud(controllers=2)
    rack = frozenset({"compute1", "compute2"})
    sim.nova.aggregates = (Aggregate("rack", rack, {"hacontroller:max_failures": "1"}),)
    sim.run(60)
    for name in rack:
        sim.machines[name].suffer(Trouble.CUT_OFF)
    sim.run(20)
    sim.weather.add(Weather.HIDES_AGGREGATES)
    sim.leader.crash()
    sim.run(120)
    assert sim.records.brake.state.value == "engaged"
    assert sim.referee.powered_off == []


def test_a_guest_whose_state_was_reset_while_it_spawned_is_not_sent_again():
    sim = cloud(guests=1)
    guest = sim.nova.guests["guest-1"]
    sim.machines["compute1"].power_off()
    wait(sim, lambda: guest.task_state == "rebuild_spawning")
    guest.vm_state, guest.task_state = "error", None
    sim.run(120)
    assert evacuation(sim)["state"] == "stalled"
    assert alert(evacuation(sim)) == "may-have-started"
    assert calls(sim) == [1]


def test_a_destination_that_is_shut_down_cleanly_mid_rebuild_gives_its_guest_up():
    sim = cloud(guests=1)
    destination = sim.machines["compute2"]
    destination.spawn_seconds = 100
    sim.machines["compute1"].power_off()
    wait(sim, lambda: evacuation(sim)["state"] == "rebuilding")
    destination.suffer(Trouble.AGENT_STOPPED)
    sim.run(3)
    destination.power_off()
    recover(sim, seconds=90)
    assert calls(sim) == [2]


def test_a_host_that_fails_again_on_its_way_back_remembers_which_requests_are_dead():
    sim = cloud(guests=1, hosts=12, max_attempts=1, quarantine_seconds=0)
    source, destination = sim.machines["compute1"], sim.machines["compute2"]
    destination.spawn_seconds = 100
    source.power_off()
    wait(sim, lambda: evacuation(sim)["state"] == "rebuilding")
    destination.power_off()
    wait(sim, lambda: source.powered)
    sim.run(3)
    source.power_off()
    recover(sim, seconds=90)
    assert calls(sim) == [2]


def test_a_host_that_is_to_be_quarantined_and_has_the_only_capacity_says_how_to_let_it_back():
    sim = cloud(guests=1, settle_seconds=0)
    sim.tick_seconds = 1
    for machine in sim.machines.values():
        machine.capacity = int(machine.name == "compute1")
    sim.machines["compute1"].power_off()
    wait(sim, lambda: host(sim)["state"] == "returning")
    wait(sim, lambda: host(sim)["state"] == "up")
    sim.machines["compute1"].power_off()
    wait(sim, lambda: alert(host(sim)) == "quarantined")
    assert "hacontroller host readmit compute1" in host(sim)["reason"]


def test_a_host_cannot_be_forgotten_before_its_guests_are_listed():
    sim = cloud()
    sim.machines["compute1"].power_off()
    sim.referee.ambushes["fenced"] = [lambda: sim.timeline.after(0, sim.leader.crash)]
    sim.run(10)
    with pytest.raises(UserError, match="is not finished"):
        sim.operator.order_hosts(host_verbs.forget, ["compute1"])


def test_a_host_that_reports_seldom_is_not_fenced_just_after_a_stall_of_rabbitmq():
    for pause in range(0, 25, 3):  # across the hosts' reporting cycle
        sim = cloud(guests=0, warm_up=0)
        sim.nova.report_interval, sim.tick_seconds = 25, 1
        sim.run(150 + pause)
        sim.nova.broker.set_open(False)
        sim.run(21)
        sim.machines["compute5"].suffer(Trouble.AGENT_DEAD)
        sim.run(22)
        sim.nova.broker.set_open(True)
        sim.run(60)
        assert sim.referee.powered_off == []


def test_a_cancel_during_a_return_holds_the_host_so_that_a_retry_still_starts_its_guests():
    sim = cloud(guests=1, ephemeral_storage=Storage.LOCAL, settle_seconds=0)
    sim.machines["compute1"].power_off()
    wait(sim, lambda: evacuation(sim)["state"] == "staying")
    sim.operator.cancel("compute1")
    sim.run(60)
    assert host(sim)["state"] == "returning"
    sim.operator.retry("compute1")
    wait(sim, lambda: runs_on(sim) == ["compute1"] and host(sim)["state"] == "up")


def test_a_host_whose_record_is_lost_on_its_way_back_asks_for_the_restart_that_we_may_not_make():
    sim = cloud(guests=1)
    sim.tick_seconds = 1
    sim.machines["compute1"].power_off()
    sim.referee.ambushes["sent"] = [sim.machines["compute2"].power_off]
    wait(sim, lambda: sim.machines["compute1"].powered)
    sim.run(15)
    sim.etcd.go_down()
    sim.run(4)
    restore_etcd(sim, age=math.inf)
    wait(sim, lambda: host(sim)["state"] == "returning")
    sim.operator.order_hosts(host_verbs.readmit, ["compute1"])
    wait(sim, lambda: alert(host(sim)) == "evacuations-open", seconds=60)
    assert sim.machines["compute1"].powered


@pytest.mark.parametrize("source_relapses", [False, True])
def test_a_guest_that_a_stale_request_rescues_from_waiting_still_ends_stopped(source_relapses):
    sim = cloud(guests=0, controllers=0, warm_up=0, readmit_mode=Readmit.MANUAL)
    sim.can_recall = False
    sim.start_controller()
    sim.boot("compute1", vm_state="error")
    for machine in sim.machines.values():
        machine.capacity = int(machine.name in ("compute1", "compute2"))
    sim.run(30)
    sim.machines["compute1"].power_off()
    sim.referee.ambushes["sent"] = [sim.machines["compute2"].power_off]
    wait(sim, lambda: evacuation(sim)["state"] == "waiting")
    if source_relapses:
        sim.machines["compute1"].power_on()
        wait(sim, lambda: evacuation(sim)["state"] == "staying")
        sim.machines["compute1"].power_off()
        wait(sim, lambda: evacuation(sim)["state"] == "waiting")
    sim.machines["compute2"].power_on()
    wait(sim, lambda: evacuation(sim)["state"] == "done", seconds=400)
    assert (sim.nova.guests["guest-1"].host, runs_on(sim)) == ("compute2", [])


def test_an_order_to_evacuate_does_not_believe_a_device_that_is_known_to_be_another_machines():
    sim = cloud(warm_up=0)
    sim.machines["compute1"].bmc = Bmc.ANOTHER_MACHINES
    sim.run(100)
    sim.machines["compute1"].suffer(Trouble.HUNG)
    sim.run(30)
    sim.operator.order_hosts(host_verbs.evacuate, ["compute1"])
    sim.run(30)
    assert alert(host(sim)) == "wrong-device"
    assert calls(sim) == [0, 0, 0]


def test_a_guest_that_two_stale_requests_doubled_under_a_pause_is_not_evacuated_a_third_time():
    sim = cloud(guests=1, hosts=16, controllers=0, warm_up=0)
    sim.can_recall, sim.tick_seconds = False, 1
    sim.start_controller()
    sim.run(30)
    second, third = sim.machines["compute2"], sim.machines["compute3"]
    second.capacity, third.capacity = 90, 80
    sim.machines["compute1"].power_off()
    sim.referee.ambushes["sent"] = [second.power_off]
    wait(sim, lambda: evacuation(sim).get("destination") == "compute2")
    sim.referee.ambushes["sent"] = [third.power_off]
    recover(sim)
    sim.referee.was_overruled = sim.operator.pause()
    second.power_on()
    third.power_on()
    sim.run(60)
    assert len(runs_on(sim)) == 2
    sim.operator.resume()
    sim.run(120)
    assert (len(runs_on(sim)), calls(sim)) == (1, [3])
    assert alert(evacuation(sim)) == "ran-twice"


def test_a_host_is_not_enabled_on_a_list_of_migrations_from_before_a_stale_request_was_replayed():
    sim = cloud(guests=1, settle_seconds=0)
    sim.machines["compute1"].power_off()
    wait(sim, lambda: (host(sim).get("comeback") or {}).get("leg") == "tidy")
    sim.nova.migrations[0].status = "pre-migrating"
    wait(sim, lambda: host(sim)["state"] == "up")
    assert sim.nova.open_evacuations_from("compute1") == ()


def test_a_device_that_is_another_machines_is_not_believed_after_its_host_was_forgotten():
    sim = cloud(guests=1, controllers=0, warm_up=0)
    sim.machines["compute1"].bmc = Bmc.ANOTHER_MACHINES
    sim.start_controller()
    wait(sim, lambda: host(sim).get("wrong_levels"))
    for verb in (host_verbs.maintenance, host_verbs.forget):
        sim.operator.order_hosts(verb, ["compute1"])
    sim.run(2)
    sim.machines["compute1"].suffer(Trouble.HUNG)
    sim.run(30)
    sim.operator.order_hosts(host_verbs.readmit, ["compute1"])
    sim.run(120)
    assert (calls(sim), alert(host(sim))) == ([0], "wrong-device")


@pytest.mark.parametrize(
    "seed",
    [109766, 112252],
    ids=[
        "a dropped order hides how to end a quarantine",
        "a replayed request that is not the last blocks a start",
    ],
)
def test_a_seed_that_once_left_a_host_or_a_guest_stuck(seed):
    assert run_seed(seed).broken is None
