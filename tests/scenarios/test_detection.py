"""Which hosts are fenced, and which are spared."""

import pytest

from hacontroller.core.orders import host_verbs
from hacontroller.sim.machines import Bmc, Trouble
from tests.scenarios.scenes import (
    alert,
    codes,
    come_back,
    disabled_hosts,
    go_off,
    guest_becomes,
    hang,
    host_becomes,
    incident,
    leftovers,
    notices,
    order,
    quick_cloud,
    stays_off,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, cloud, host, recover, runs_on, wait


def test_a_host_with_twenty_guests_goes_off_and_gets_one_call_for_each_at_once():
    sim = cloud(guests=20)
    died_at = sim.timeline.now
    go_off(sim)
    recover(sim)
    assert calls(sim) == [1] * 20
    assert sim.referee.first_call_at - died_at < 8
    assert (sim.referee.powered_off, "powering-off" in codes(host(sim))) == ([], False)


def test_a_host_that_goes_silent_with_its_power_on_is_powered_off_first():
    sim = cloud()
    died_at = sim.timeline.now
    hang(sim)
    wait(sim, lambda: sim.referee.calls)
    assert sim.referee.powered_off == ["compute1"]
    assert 15 < sim.referee.first_call_at - died_at < 21  # this BMC takes 3 s to switch
    recover(sim)


def test_nothing_moves_while_the_bmc_ignores_power_off_and_all_goes_on_when_it_obeys():
    sim = quick_cloud()
    sim.machines["compute1"].bmc = Bmc.IGNORES_POWER
    hang(sim)
    sim.run(200)
    assert (calls(sim), sim.nova.services["compute1"].forced_down) == ([0], False)
    assert alert(host(sim)) == "power-off-fails"
    assert "the BMC still says on" in host(sim)["reason"]
    sim.machines["compute1"].bmc = Bmc.WORKS
    recover(sim)
    assert calls(sim) == [1]


def test_a_host_whose_agent_alone_dies_is_not_fenced():
    sim = quick_cloud()
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(120)
    assert (sim.referee.powered_off, calls(sim)) == ([], [0])
    assert alert(host(sim)) == "agent-lost"
    sim.machines["compute1"].recover_from(Trouble.AGENT_DEAD)
    assert alert(host_becomes(sim, "up")) == ""


@pytest.mark.parametrize("agent_dies_too", [False, True])
def test_a_stall_of_rabbitmq_fences_nobody(agent_dies_too):
    sim = quick_cloud()
    sim.nova.broker.set_open(False)
    if agent_dies_too:
        suffer(sim, Trouble.AGENT_DEAD)
    sim.run(120)
    sim.nova.broker.set_open(True)
    sim.run(60)
    assert (sim.referee.powered_off, disabled_hosts(sim), runs_on(sim)) == ([], [], ["compute1"])


def test_a_host_that_died_while_no_controller_ran_is_found():
    sim = quick_cloud()
    sim.leader.crash()
    hang(sim)
    sim.run(100)
    sim.start_controller("ha2")
    recover(sim)
    assert sim.referee.powered_off == ["compute1"]


def test_a_host_that_never_had_an_agent_is_reported_and_never_fenced():
    sim = unwatched_cloud()
    suffer(sim, Trouble.AGENT_DEAD)
    hang(watch(sim))
    sim.run(150)
    assert (host(sim)["state"], sim.referee.powered_off, calls(sim)) == ("unwatched", [], [0])
    assert alert(host(sim)) == "down-unwatched"


def test_a_clean_stop_is_no_failure_and_nor_is_the_shutdown_of_an_empty_host():
    sim = quick_cloud()
    suffer(sim, Trouble.AGENT_STOPPED, "compute1", "compute2")
    sim.run(5)
    go_off(sim, "compute2")
    sim.run(150)
    assert [host(sim, name)["state"] for name in ("compute1", "compute2")] == ["departed"] * 2
    assert (sim.records.incidents, disabled_hosts(sim)) == ({}, [])


def test_a_host_that_is_shut_down_with_guests_on_it_is_evacuated_and_left_off():
    sim = quick_cloud()
    suffer(sim, Trouble.AGENT_STOPPED)
    sim.run(5)
    go_off(sim)
    recover(sim)
    assert stays_off(sim) == "readmit-needed"


@pytest.mark.parametrize("resumes_guests", [False, True])
def test_a_host_that_rebooted_before_it_was_fenced_has_its_guests_started_in_place(resumes_guests):
    sim = quick_cloud(silence_seconds=60)
    sim.boot("compute1", vm_state="stopped")
    sim.machines["compute1"].resumes_guests = resumes_guests
    sim.machines["compute1"].reboot()
    guest_becomes(sim, "done")
    come_back(sim)
    assert (calls(sim), sim.referee.powered_off, leftovers(sim)) == ([0, 0], [], [])
    assert "rebooted" in codes(host(sim))


def test_a_reboot_that_no_controller_saw_is_known_by_the_boot_id():
    sim = quick_cloud()
    sim.leader.crash()
    sim.machines["compute1"].reboot()
    sim.run(60)
    sim.start_controller()
    recover(sim)
    assert (calls(sim), runs_on(sim)) == ([0], ["compute1"])


def test_a_device_that_read_off_while_its_host_lived_is_never_believed():
    sim = unwatched_cloud()
    sim.machines["compute1"].bmc = Bmc.ANOTHER_MACHINES
    wait(watch(sim), lambda: alert(host(sim)) == "wrong-device")
    hang(sim)
    sim.run(120)
    assert (calls(sim), sim.referee.powered_off) == ([0], [])
    assert alert(host(sim)) == "wrong-device"


@pytest.mark.parametrize("sign_of_life", ["a report", "a probe"])
def test_a_proven_device_that_says_off_is_outweighed_by_a_sign_of_life(sign_of_life):
    sim = quick_cloud()
    sim.machines["compute1"].bmc = Bmc.ANOTHER_MACHINES
    sim.machines["compute1"].has_probe = sign_of_life == "a probe"
    sim.api.set_open(sign_of_life == "a probe")  # or Nova is read only after the host's next report
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(20)
    sim.api.set_open(True)
    sim.run(100)
    assert (calls(sim), host(sim)["state"]) == ([0], "suspect")


def test_two_hosts_lose_their_feed_and_their_bmcs_and_one_confirmation_recovers_all():
    sim, rack = quick_cloud(guests=2), ("compute1", "compute2")
    sim.boot("compute2", 2)
    for name in rack:
        sim.machines[name].bmc = Bmc.UNREACHABLE
    go_off(sim, *rack)
    sim.run(120)
    assert calls(sim) == [0] * 4
    assert [alert(host(sim, name)) for name in rack] == ["power-off-fails"] * 2
    order(sim, host_verbs.confirm_fenced, *rack)
    recover(sim)
    assert calls(sim) == [1] * 4


def test_a_confirmation_of_the_wrong_host_is_outweighed_by_its_bmc():
    sim = quick_cloud()
    sim.operator.pause()
    suffer(sim, Trouble.CUT_OFF)
    sim.run(100)
    order(sim, host_verbs.confirm_fenced)
    sim.run(40)
    assert host(sim)["state"] == "suspect"
    assert "order-dropped" in codes(host(sim))


@pytest.mark.parametrize("first", [Trouble.AGENT_DEAD, Trouble.NOVA_DEAD])
@pytest.mark.parametrize("has_probe", [False, True])
def test_after_one_signal_is_lost_silent_probes_or_a_person_must_confirm_the_other(first, has_probe):
    sim = unwatched_cloud()
    sim.machines["compute1"].has_probe = has_probe
    suffer(watch(sim), first)
    sim.run(90)
    hang(sim)
    sim.run(90)
    assert sim.referee.powered_off == ["compute1"] * has_probe
    if not has_probe:
        assert alert(host(sim)) == ("agent-lost" if first is Trouble.AGENT_DEAD else "nova-compute-lost")
        go_off(sim)
        order(sim, host_verbs.confirm_fenced)
    recover(sim)


def test_while_live_hosts_report_late_a_power_off_waits_for_novas_own_verdict():
    sim = unwatched_cloud()
    sim.nova.report_interval = 30
    watch(sim).run(90)
    assert "report_interval" in notices(sim)
    hang(sim)
    wait(sim, lambda: not sim.nova.is_up("compute1"))
    assert sim.referee.powered_off == []
    recover(sim)


def test_a_silent_host_that_answers_on_another_network_is_spared_until_that_stops():
    sim = unwatched_cloud()
    sim.machines["compute1"].has_probe = True
    suffer(watch(sim), Trouble.CUT_OFF)
    sim.run(120)
    assert sim.referee.powered_off == []
    assert alert(host(sim)) == "probe-answers"
    hang(sim)
    recover(sim)


def panic(sim):
    sim.machines["compute1"].running.clear()
    suffer(sim, Trouble.DUMPING)


def test_a_crash_dump_is_left_to_finish():
    sim = quick_cloud(kdump_wait_seconds=30)
    panic(sim)
    sim.run(150)
    assert sim.referee.powered_off == []
    assert host(sim)["code"] == "dumping"
    sim.machines["compute1"].reboot()
    recover(sim)


def test_a_crash_dump_that_never_ends_is_cut_short():
    sim = quick_cloud(kdump_wait_seconds=30, kdump_max_seconds=100)
    panic(sim)
    sim.run(90)
    assert sim.referee.powered_off == []
    recover(sim, seconds=40)


def test_a_host_that_announces_no_dump_is_powered_off_after_the_wait():
    sim = quick_cloud(kdump_wait_seconds=40)
    hang(sim)
    sim.run(35)
    assert sim.referee.powered_off == []
    recover(sim, seconds=30)


def test_guests_wait_after_fencing_for_the_storage_locks_to_lapse():
    sim = quick_cloud(post_fence_seconds=45)
    go_off(sim)
    host_becomes(sim, "fenced")
    sim.run(40)
    assert calls(sim) == [0]
    assert incident(sim)["code"] == "storage-locks"
    recover(sim, seconds=20)


def test_the_delay_after_fencing_holds_for_a_destination_that_had_the_disk_open_too():
    sim = quick_cloud(post_fence_seconds=45)
    go_off(sim)
    wait(sim, lambda: sim.nova.guests["guest-1"].task_state == "rebuild_spawning")
    go_off(sim, "compute2")
    host_becomes(sim, "fenced", "compute2")
    sim.run(40)
    assert calls(sim) == [1]
    recover(sim, seconds=30)


def test_a_dead_nova_compute_on_a_live_host_raises_an_alert_and_draws_no_guest():
    sim = quick_cloud(guests=4)
    suffer(sim, Trouble.NOVA_DEAD, "compute2")
    sim.run(20)
    go_off(sim)
    recover(sim)
    assert (calls(sim), sim.referee.powered_off) == ([1] * 4, [])
    assert alert(host(sim, "compute2")) == "nova-compute-down"


@pytest.mark.parametrize("guests", [0, 1])
def test_a_disabled_host_with_no_agent_that_dies_raises_an_alert_only_if_it_has_guests(guests):
    sim = unwatched_cloud(guests)
    suffer(sim, Trouble.AGENT_DEAD)
    sim.nova.set_service("compute1", down=False, disabled=True, reason="draining")
    go_off(watch(sim))
    sim.run(150)
    assert alert(host(sim)) == "down-unwatched" * guests


@pytest.mark.parametrize("seconds", [5, 15])
def test_disabling_a_dead_nova_compute_is_no_report_so_the_host_keeps_its_power_when_its_agent_dies(seconds):
    sim = quick_cloud()
    suffer(sim, Trouble.NOVA_DEAD)
    sim.run(200)
    sim.nova.set_service("compute1", down=False, disabled=True, reason="nova-compute is broken")
    sim.run(seconds)
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(90)
    assert (sim.referee.powered_off, alert(host(sim))) == ([], "nova-compute-lost")
