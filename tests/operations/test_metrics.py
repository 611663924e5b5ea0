"""What the metrics and the two checks say."""

import socket
from dataclasses import replace

import pytest

from hacontroller.core.model.host import Host
from hacontroller.core.model.records import (
    BRAKE_KEY,
    CRASH_BRAKE_KEY,
    PAUSE_KEY,
    Brake,
    Event,
    Notices,
    Pause,
)
from hacontroller.core.model.states import BrakeState, GuestState, HostState, PauseState
from hacontroller.core.world import Bug
from hacontroller.daemon.gauges import MOST_NAMED
from hacontroller.daemon.http import serving
from hacontroller.daemon.metrics import CountingNarrator, Metrics
from hacontroller.daemon.snapshot import STALE_SECONDS, Snapshot, snapshot_of
from hacontroller.sim import process
from hacontroller.sim.faults.crashes import crash
from hacontroller.sim.machines import Bmc, Trouble
from tests.operations.clouds import crash_until_given_up, watched_cloud
from tests.operations.scraping import ask, failed_recovery, leader_with, samples, value
from tests.scenarios import stage
from tests.scenarios.scenes import go_off


@pytest.fixture
def metrics(monkeypatch):
    """Simulated controllers count into these."""
    metrics = Metrics(lambda: 0)

    def narrator(sim, name):
        return CountingNarrator(lambda _, line: sim.say(line, speaker=name), metrics)

    monkeypatch.setattr(process, "_Narrator", narrator)
    return metrics


def scrape(metrics, sim=None, name="ha1"):
    if sim:
        metrics.snapshot = snapshot_of(sim.controllers[name].controller, 0)
    return metrics.render().decode()


def test_a_recovery_is_counted_phase_by_phase_and_names_no_guest(metrics):
    sim = stage.cloud(guests=3)
    assert value(scrape(metrics, sim), "transitions_total", kind="host", state="fenced") == 0
    sim.machines["compute1"].suffer(Trouble.HUNG)
    stage.recover(sim)
    stage.wait(sim, lambda: not any(incident.is_open for incident in sim.records.incidents.values()))
    text = scrape(metrics, sim)
    assert value(text, "hosts", state="up") == 4
    assert value(text, "guests", state="done") == 3
    assert value(text, "transitions_total", kind="host", state="fenced") == 1
    assert value(text, "calls_total", call="power_off", result="ok") == 1
    assert value(text, "calls_total", call="evacuate", result="ok") == 3
    assert value(text, "phase_seconds_count", kind="guest", state="sent") == 3
    assert value(text, "incident_seconds_count", state="done") == 1
    entered = {event.state: event.at for event in reversed(sim.records.hosts["compute1"].history)}
    suspected = value(text, "phase_seconds_sum", kind="host", state="suspect")
    assert suspected == pytest.approx(entered["fencing"] - entered["suspect"])
    assert value(text, "host_event_timestamp_seconds", host="compute1", event="fenced") == entered["fenced"]
    assert "guest-1" not in text and "vm-1" not in text


def test_a_bmc_that_ignores_power_off_shows_as_a_host_that_needs_a_person(metrics):
    sim = stage.cloud()
    sim.machines["compute1"].bmc = Bmc.IGNORES_POWER
    sim.machines["compute1"].suffer(Trouble.HUNG)
    stage.wait(sim, lambda: stage.host(sim)["state"] == "fencing" and stage.host(sim)["alert"])
    text = scrape(metrics, sim)
    assert value(text, "host_alerts", host="compute1", state="fencing") == 1
    assert value(text, "calls_total", call="power_off", result="fell_short") >= 1
    assert (
        value(text, "reasons", kind="host", host="compute1", state="fencing", code=stage.host(sim)["code"])
        == 1
    )


def test_a_snapshot_stays_as_it_was_while_the_loop_goes_on(metrics):
    sim = stage.cloud()
    scrape(metrics, sim)
    sim.machines["compute1"].power_off()
    stage.recover(sim)
    assert value(scrape(metrics), "hosts", state="up") == 5


def test_neither_a_standby_nor_a_leader_without_etcd_speaks_for_the_cloud(metrics):
    sim = stage.cloud(controllers=2, warm_up=2)
    sim.controllers["ha1"].controller.trouble = "no quorum"
    for name, trouble in (("ha1", 1), ("ha2", 0)):
        text = scrape(metrics, sim, name)
        assert [value(text, each) for each in ("leader", "etcd_trouble", "paused")] == [0, trouble, None]
        assert value(text, "ready") == 1 - trouble


@pytest.mark.parametrize("current", ["i1", "i2", None])
@pytest.mark.parametrize("state", [GuestState.FAILED, GuestState.REPAIRING])
def test_a_guests_alert_counts_even_after_its_host_is_back_or_has_failed_again(current, state):
    text = scrape(leader_with(*failed_recovery(current, state)))
    assert value(text, "guest_alerts", host="compute1", state=state.value) == 1
    assert value(text, "incident_alerts", host="compute1", state="failed") == 1


@pytest.mark.parametrize(("current", "count"), [("i1", 1), ("i2", None), (None, None)])
def test_a_failed_incident_whose_guests_need_nobody_counts_only_until_its_host_is_back(current, count):
    host, incident, guest = failed_recovery(current)
    text = scrape(leader_with(host, incident, replace(guest, alert=False)))
    assert value(text, "guest_alerts", host="compute1", state="failed") is None
    assert value(text, "incident_alerts", host="compute1", state="failed") == count


def test_the_brake_the_pause_and_notices_show():
    brake = Brake(state=BrakeState.ENGAGED, hosts=("a", "b", "c"))
    text = scrape(leader_with(brake, Pause(state=PauseState.PAUSED), Notices(messages=("x", "y"))))
    assert [value(text, name) for name in ("brake_engaged", "brake_hosts", "paused", "notices")] == [
        1,
        3,
        1,
        2,
    ]


def test_an_unreadable_brake_or_pause_counts_as_on():
    text = scrape(leader_with(unreadable=[BRAKE_KEY, PAUSE_KEY]))
    assert [value(text, name) for name in ("brake_engaged", "paused", "unreadable_records")] == [1, 1, 2]


def test_healthy_hosts_add_no_series():
    hosts = [Host(name=f"compute{number}", state=HostState.UP) for number in range(5000)]
    text = scrape(leader_with(*hosts))
    assert value(text, "hosts", state="up") == 5000
    assert len(samples(text)) == len(samples(scrape(leader_with())))
    assert all(sample.name.startswith("hacontroller_") for sample in samples(text))


def test_hosts_that_need_nobody_are_named_only_up_to_a_limit():
    unwatched = [Host(name=f"new{number}", state=HostState.UNWATCHED) for number in range(500)]
    fenced = [
        Host(name=f"old{at}", state=HostState.FENCED, history=(Event(at, "fenced", ""),)) for at in range(500)
    ]
    text = scrape(leader_with(*unwatched, *fenced))
    assert len(samples(text)) - len(samples(scrape(leader_with()))) == 2 * MOST_NAMED
    assert value(text, "host_event_timestamp_seconds", host="old499", event="fenced") == 499


def test_health_and_leadership_hold_only_while_the_loop_ticks():
    metrics = leader_with()
    with serving(("127.0.0.1", 0), metrics) as port:
        assert ask(port, "/healthz") == ask(port, "/readyz") == (200, "leading\n")
        metrics.monotonic = lambda: STALE_SECONDS + 1
        assert ask(port, "/healthz") == ask(port, "/readyz") == (503, "the loop has stopped ticking\n")
        assert value(ask(port, "/metrics")[1], "leader") == 0


def test_a_controller_without_etcd_is_healthy_but_not_ready():
    metrics = Metrics(lambda: 0)
    metrics.snapshot = Snapshot(0, etcd_trouble=True)
    with serving(("127.0.0.1", 0), metrics) as port:
        assert [ask(port, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]


def test_the_server_only_reads_and_a_silent_client_holds_up_no_other():
    with serving(("127.0.0.1", 0), leader_with()) as port, socket.create_connection(("127.0.0.1", port)):
        assert ask(port, "/healthz?verbose", "HEAD") == (200, "")
        assert ask(port, "/metrics", "POST")[0] == 501
        assert ask(port, "/")[0] == 404


def decision_errors(metrics):
    found = samples(scrape(metrics))
    return {s.labels["kind"]: s.value for s in found if s.name == "hacontroller_decision_errors_total"}


def test_decision_errors_start_at_zero_and_no_record_or_phase_adds_a_series(metrics):
    assert decision_errors(metrics) == {"host": 0, "incident": 0, "guest": 0, "crash": 0, "other": 0}
    narrator = CountingNarrator(lambda *_: None, metrics)
    for key in ("hosts/a", "incidents/i", "evacuations/i/g", "restarts/a/g", "brake", "pruning"):
        narrator.tell_bug(Bug(key, ValueError()))
    assert decision_errors(metrics) == {"host": 1, "incident": 1, "guest": 1, "crash": 1, "other": 2}


def test_a_guest_that_trips_a_bug_is_counted_and_has_an_alert_while_the_others_are_recovered(metrics):
    sim = stage.cloud(guests=3)
    sim.nova.guests["guest-2"].odd_field = "metadata"
    sim.machines["compute1"].power_off()
    stage.wait(sim, lambda: value(scrape(metrics, sim), "guests", state="done") == 2)
    assert [kind for kind, count in decision_errors(metrics).items() if count] == ["guest"]
    assert value(scrape(metrics, sim), "guest_alerts", host="compute1", state="pending") == 1


def test_the_brake_also_counts_the_hosts_that_it_has_no_space_to_name():
    brake = Brake(state=BrakeState.ENGAGED, hosts=tuple(f"compute{number}" for number in range(1200)))
    assert value(scrape(leader_with(brake.bounded())), "brake_hosts") == 1200


def test_a_crash_loop_counts_each_crash_and_each_restart_once_and_names_no_guest(metrics):
    sim = watched_cloud(restarts_per_hour=2)
    crash_until_given_up(sim, sim.nova.guests["guest-1"])
    text = scrape(metrics, sim)
    assert [value(text, "crashes_total", kind=kind) for kind in ("killed", "panicked")] == [3, 0]
    assert value(text, "restarts_total") == value(text, "transitions_total", kind="crash", state="done") == 2
    assert [value(text, "crashed_guests", state=state) for state in ("crashed", "failed")] == [0, 1]
    assert value(text, "crashed_guest_alerts", host="compute1", state="failed") == 1
    assert value(text, "transitions_total", kind="guest", state="failed") == 0
    assert "guest-1" not in text and "vm-1" not in text


def test_the_crash_brake_does_not_pass_for_the_storm_brake(metrics):
    sim = watched_cloud(guests=2, crashes_max_on_host=1)
    for guest in sim.nova.guests.values():
        crash(sim, guest)
    stage.wait(sim, lambda: sim.records.crash_brake.state is BrakeState.ENGAGED)
    text = scrape(metrics, sim)
    for name, kind, count in (("crash_brake", "crash-brake", 1), ("brake", "brake", 0)):
        assert value(text, f"{name}_engaged") == value(text, f"{name}_hosts") == count
        assert value(text, "transitions_total", kind=kind, state="engaged") == count


def test_an_unreadable_crash_brake_counts_as_on():
    text = scrape(leader_with(unreadable=[CRASH_BRAKE_KEY]))
    assert [value(text, name) for name in ("crash_brake_engaged", "brake_engaged")] == [1, 0]


def test_a_host_counts_as_cut_off_only_until_it_reads_off(metrics):
    sim = watched_cloud()
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    go_off(sim)
    stage.recover(sim)
    text = scrape(metrics, sim)
    assert value(text, "hosts_cut_off") == value(text, "hosts_blocklisted") == 1
    assert value(text, "host_storage_trouble", host="compute1", state="fenced", kind="cut-off") == 1
    assert value(text, "calls_total", call="block", result="ok") == 1
    sim.machines["compute1"].bmc = sim.machines["compute2"].bmc
    stage.wait(sim, lambda: value(scrape(metrics, sim), "hosts_cut_off") == 0)


def test_a_host_that_has_lost_its_storage_is_named_until_it_has_it_again(metrics):
    sim = watched_cloud()
    for has_storage, count, series in ((False, 1, 1), (True, 0, None)):
        sim.machines["compute2"].has_storage = has_storage
        sim.run(60)
        text = scrape(metrics, sim)
        assert value(text, "hosts_without_storage") == count
        assert value(text, "host_storage_trouble", host="compute2", state="up", kind="lost") == series
