"""The downtime that the commands report, against the simulator's own knowledge of when each guest ran."""

import json
from collections import Counter

import pytest

from hacontroller.cli import layout, outages, page, reports, summaries
from hacontroller.cli.filters import Filter
from hacontroller.core.model.host import MOST_STRANDED
from hacontroller.core.orders import host_verbs
from hacontroller.sim.faults.crashes import crash
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.timeline import EPOCH
from tests.scenarios.scenes import (
    come_back,
    double_failure,
    go_off,
    guest_becomes,
    hang,
    host_becomes,
    order,
    quick_cloud,
    reset,
    suffer,
)
from tests.scenarios.stage import cloud, evacuation, host, recover, runs_on, wait
from tests.scenarios.watched import watched_cloud

STEP = 0.05


def timed(sim):
    """From now on it adds up the time for which each guest should have run, and ran on no live host."""
    sim.truth = Counter()

    def look():
        sim.timeline.after(STEP, look)
        running = {guest for m in sim.machines.values() if not m.is_dead for guest in m.running}
        for guest, should_run in sim.referee.should_run.items():
            sim.truth[guest] += STEP * (should_run and guest not in running)

    look()
    return sim


def now(sim):
    return EPOCH + sim.timeline.now


def report(sim):
    return reports.report(sim.records, Filter(), now(sim), keep_days=30)


def agrees(sim, within=2):
    """Returns the first guest's row."""
    guests = {guest["id"]: guest for guest in report(sim)["guests"]}
    assert max(sim.truth.values()) > 0
    reported = {name: guests[name]["downtime_seconds"] if name in guests else 0 for name in sim.truth}
    assert reported == pytest.approx(dict(sim.truth), abs=within), "\n".join(sim.story())
    return guests["guest-1"]


def outcomes(guest):
    return [outage["outcome"] for outage in guest["outages"]]


def status(sim):
    summary = summaries.status(sim.records, "ha1", now(sim))
    return summary, page.as_text(layout.status(summary, now(sim)))


def evacuate(sim):
    order(sim, host_verbs.evacuate)


@pytest.mark.parametrize("fault", [go_off, hang, reset, evacuate])
@pytest.mark.parametrize("delay", [0, 0.45, 0.9])
def test_downtime_runs_from_the_last_heartbeat_until_the_guest_runs_and_a_stopped_one_has_none(fault, delay):
    sim = cloud(guests=2)
    [stopped] = sim.boot("compute1", vm_state="stopped")
    timed(sim).run(delay)
    if fault is reset:
        sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    fault(sim)
    recover(sim)
    guest = agrees(sim)
    assert (outcomes(guest), guest["down"], guest["approximate"]) == (["recovered"], False, False)
    assert (runs_on(sim) == ["compute1"]) == (fault is reset)
    [row] = [each for each in report(sim)["guests"] if each["id"] == stopped.id]
    assert (row["downtime_seconds"], outcomes(row)) == (0, ["not-running"])


def test_ends_that_are_seen_late_in_a_large_recovery_add_no_downtime():
    sim = timed(cloud(guests=20))
    for number, machine in enumerate(sim.machines.values()):
        machine.spawn_seconds = 2 + 1.3 * number
    go_off(sim)
    recover(sim)
    agrees(sim)
    lags = [
        each.since - each.runs[0].began.at for each in sim.records.by_key.values() if hasattr(each, "runs")
    ]
    assert max(lags) > 3


def test_guest_that_was_sent_to_a_dead_host_has_one_outage():
    sim = timed(quick_cloud())
    double_failure(sim)
    assert outcomes(agrees(sim)) == ["recovered"]


@pytest.mark.parametrize("ran_for", [0.5, 60])
def test_guest_whose_new_host_fails_too_has_an_outage_in_each_incident(ran_for):
    sim = timed(quick_cloud())
    go_off(sim)
    wait(sim, lambda: sim.nova.guests["guest-1"].host != "compute1")
    sim.run(ran_for)
    second = sim.nova.guests["guest-1"].host
    go_off(sim, second)
    wait(sim, lambda: evacuation(sim)["source"] == second)
    recover(sim)
    assert [outage["host"] for outage in agrees(sim, within=2 * 2)["outages"]] == ["compute1", second]
    assert [each["guests"] for each in report(sim)["incidents"]] == [1, 1]


@pytest.mark.parametrize("is_seen", [True, False])
def test_guest_is_not_counted_as_down_between_two_boots_of_its_host_in_one_incident(is_seen):
    sim = timed(cloud(guests=1, exclude_names=("vm-1",)))
    go_off(sim)
    recover(sim)
    sim.run(20)
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    if not is_seen:
        sim.leader.crash()
    reset(sim)
    sim.run(10)
    sim.start_controller("ha2")
    recover(sim)
    guest = agrees(sim, within=2 * 2 if is_seen else 12)
    assert [outage["approximate"] for outage in guest["outages"]] == [False, not is_seen]
    assert len(sim.records.incidents) == 1


def test_boot_that_starts_no_guest_does_not_restart_the_count():
    sim = timed(cloud(guests=1))
    reset(sim)
    wait(sim, lambda: host(sim)["has_rebooted"])
    go_off(sim)
    recover(sim)
    agrees(sim)


def test_order_to_evacuate_a_host_that_has_just_rebooted_counts_from_the_reboot():
    sim = timed(cloud(guests=1))
    sim.machines["compute1"].bmc = Bmc.IGNORES_POWER
    reset(sim)
    sim.run(7)
    evacuate(sim)
    sim.run(10)
    sim.machines["compute1"].bmc = Bmc.WORKS
    recover(sim)
    agrees(sim)


@pytest.mark.parametrize("state", ["suspect", "fencing", "fenced"])
def test_new_leader_keeps_the_last_heartbeat_that_the_old_one_saw(state):
    sim = timed(cloud(guests=1, controllers=2))
    sim.machines["compute1"].bmc = Bmc.SLOW
    hang(sim)
    host_becomes(sim, state)
    sim.leader.crash()
    recover(sim)
    assert not agrees(sim)["approximate"]


def test_guest_that_lands_while_no_controller_runs_is_counted_until_it_ran():
    sim = timed(quick_cloud())
    go_off(sim)
    guest_becomes(sim, "rebuilding")
    sim.leader.crash()
    sim.run(90)
    sim.start_controller("ha2")
    recover(sim)
    assert not agrees(sim)["approximate"]


@pytest.mark.parametrize("agent_died_first", [False, True])
def test_failure_that_no_heartbeat_dates_is_dated_by_the_last_report_to_nova(agent_died_first):
    sim = timed(quick_cloud())
    suffer(sim, Trouble.AGENT_DEAD) if agent_died_first else sim.leader.crash()
    sim.run(200)
    go_off(sim)
    sim.run(100)
    sim.start_controller("ha2")
    recover(sim)
    assert agrees(sim, within=sim.policy.report_limit)["approximate"]


def test_time_from_a_wrong_clock_is_not_believed():
    sim = cloud(guests=1, controllers=0, warm_up=0)
    sim.start_controller("ha1", clock_error=-300)
    timed(sim).run(30)
    go_off(sim)
    recover(sim)
    assert agrees(sim, within=4)["approximate"]


def test_figure_of_a_guest_that_may_run_after_a_late_failure_is_approximate():
    sim = quick_cloud()
    suffer(sim, Trouble.LOSES_TOUCH, "compute2", "compute3", "compute4", "compute5")
    go_off(sim)
    guest_becomes(sim, "stalled")
    assert runs_on(sim)
    assert [(guest["down"], guest["approximate"]) for guest in report(sim)["guests"]] == [(True, True)]


def test_guest_that_is_not_moved_is_down_until_its_host_starts_it():
    sim = timed(quick_cloud(exclude_names=("vm-1",), settle_seconds=5))
    go_off(sim)
    guest_becomes(sim, "skipped")
    sim.run(10)
    assert agrees(sim)["down"]
    come_back(sim)
    assert outcomes(agrees(sim)) == ["recovered"]


def test_each_crash_is_an_outage_and_the_one_that_is_given_up_goes_on():
    sim = timed(watched_cloud(restart_crashed=True, restarts_per_hour=2))
    for count in (1, 2, 3):
        crash(sim, sim.nova.guests["guest-1"])
        sim.run(60.3)
        guest = agrees(sim, within=2 * count)
    assert outcomes(guest) == ["recovered", "recovered", "down"]
    assert {(each["cause"], each["incident"]) for each in guest["outages"]} == {("crash", None)}


def test_records_of_a_release_that_kept_no_such_times_give_an_approximate_figure():
    sim = timed(cloud(guests=1))
    hang(sim)
    recover(sim)
    newer = ("down_since", "runs", "last_beat", "code")
    for key, entry in list(sim.etcd.data.entries.items()):
        old = json.loads(entry.value, object_hook=lambda d: {k: v for k, v in d.items() if k not in newer})
        sim.etcd.data.entries[key] = type(entry)(json.dumps(old).encode(), entry.revision)
    guest = agrees(sim, within=4)
    assert (guest["approximate"], outcomes(guest)) == (True, ["recovered"])


def test_status_lists_the_running_guests_of_a_host_that_cannot_be_fenced_until_it_is():
    sim = timed(quick_cloud(guests=2))
    sim.nova.guests["guest-1"].project_id = "blue"
    sim.boot("compute1", vm_state="stopped")
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    hang(sim)
    sim.run(120)
    summary, text = status(sim)
    assert [(g["id"], g["project"], g["host"]) for g in summary["stranded"]] == [
        ("guest-1", "blue", "compute1"),
        ("guest-2", "", "compute1"),
    ]
    assert "vm-2" in text
    assert agrees(sim)["down"]
    written = sim.etcd.data.revision
    sim.run(100)
    assert sim.etcd.data.revision == written
    sim.machines["compute1"].bmc = Bmc.WORKS
    recover(sim)
    assert (status(sim)[0]["stranded"], outcomes(agrees(sim))) == ([], ["recovered"])


def test_host_that_was_only_out_of_touch_leaves_no_downtime():
    sim = quick_cloud()
    sim.operator.pause()
    suffer(sim, Trouble.CUT_OFF)
    wait(sim, lambda: status(sim)[0]["stranded"])
    sim.machines["compute1"].recover_from(Trouble.CUT_OFF)
    host_becomes(sim, "up")
    assert outages.by_guest(sim.records) == {}


def test_guests_of_a_host_that_still_reports_to_nova_are_not_called_down():
    sim = quick_cloud()
    suffer(sim, Trouble.AGENT_DEAD)
    sim.run(120)
    assert (host(sim)["alert"], status(sim)[0]["stranded"]) == (True, [])


def test_guests_that_go_down_with_a_host_in_maintenance_are_listed_up_to_a_limit():
    sim = quick_cloud(guests=MOST_STRANDED + 3)
    order(sim, host_verbs.maintenance)
    sim.run(20)
    timed(sim)
    go_off(sim)
    wait(sim, lambda: host(sim)["stranded"])
    summary, text = status(sim)
    assert (len(summary["stranded"]), summary["hosts"][0]["stranded_count"]) == (150, 153)
    assert "133 more" in text
    assert any("3 more guests" in warning for warning in report(sim)["warnings"])
    assert report(sim)["guests"][0]["downtime_seconds"] == pytest.approx(sim.truth["guest-1"], abs=2)


def test_status_gives_the_age_of_an_on_from_a_device_that_has_stopped_answering():
    sim = cloud(guests=1)
    hang(sim)
    host_becomes(sim, "suspect")
    sim.run(8)
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    sim.run(70)
    summary, text = status(sim)
    age = int(text.partition("Last recorded power reading: on, 1 min ")[2].split()[0]) + 60
    assert (summary["hosts"][0]["power"], 70 <= age <= 74) == ("on", True)


def test_every_log_line_about_a_guest_has_its_uuid_and_project():
    sim = cloud(guests=1)
    sim.nova.guests["guest-1"].project_id = "blue"
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    reset(sim)
    recover(sim)
    lines = [line for _, who, line in sim.log if who and ("vm-1" in line or "guest-1" in line)]
    assert any("hard reboot" in line for line in lines)
    assert [line for line in lines if not line.endswith("  guest=guest-1 project=blue")] == []


def test_a_guest_that_was_sent_with_no_project_on_record_gets_it_when_it_lands():
    sim = quick_cloud()
    go_off(sim)
    wait(sim, lambda: sim.nova.migrations)
    sim.nova.guests["guest-1"].project_id = "blue"
    recover(sim)
    assert evacuation(sim)["project"] == "blue"
