"""What the controller asks of Nova and of the fence devices, counted on the virtual clock."""

from collections import Counter
from itertools import pairwise

from hacontroller.core.model.policy import Readmit
from hacontroller.errors import Unavailable
from hacontroller.sim.api import SimCloud
from tests.scenarios.scenes import codes, go_off, quick_cloud
from tests.scenarios.stage import evacuation, recover, runs_on, wait


def count_calls(monkeypatch, *methods):
    counts = Counter()

    def counting(name, method):
        def counted(*arguments):
            counts[name] += 1
            return method(*arguments)

        return counted

    for name in methods:
        monkeypatch.setattr(SimCloud, name, counting(name, getattr(SimCloud, name)))
    return counts


def test_a_plain_rebuild_is_followed_without_a_trace_of_its_own(monkeypatch):
    sim = quick_cloud(guests=8)
    for machine in sim.machines.values():
        machine.spawn_seconds = 45
    counts = count_calls(monkeypatch, "trace", "guest")
    go_off(sim)
    recover(sim)
    assert counts == {"trace": 1}
    assert "rebuilding" in codes(evacuation(sim))


def test_an_idle_controller_asks_nova_less_than_three_times_a_minute(monkeypatch):
    sim = quick_cloud()
    sim.run(60)
    counts = count_calls(monkeypatch, *(name for name in vars(SimCloud) if not name.startswith("_")))
    sim.run(600)
    assert 0 < counts.total() < 30


def test_devices_are_checked_one_after_the_other_at_an_even_pace_of_at_most_one_a_second():
    sim = quick_cloud(guests=0, hosts=40, device_check_seconds=10)
    sim.run(20)
    sim.leader.device_calls.clear()
    sim.run(80)
    checks = sim.leader.device_calls
    assert Counter(host for host, _, _ in checks) == dict.fromkeys(sim.machines, 2)
    assert min(later[1] - earlier[1] for earlier, later in pairwise(checks)) > 0.9


def test_a_finished_record_does_not_grow_with_the_guests_earlier_evacuations():
    sim = quick_cloud(readmit_mode=Readmit.MANUAL)
    for _ in range(4):
        [name] = runs_on(sim)
        go_off(sim, name)
        wait(sim, lambda name=name: evacuation(sim).get("source") == name)
        recover(sim)
    earlier = [request.id for request in sim.nova.guests["guest-1"].requests[:-1]]
    assert (len(earlier), evacuation(sim)["known_requests"]) == (3, earlier[-1:])


def test_the_list_of_rebuilds_is_used_again_after_it_has_failed_once(monkeypatch):
    def fails_once(*arguments):
        monkeypatch.setattr(SimCloud, "latest_evacuations_from", listing)
        raise Unavailable("Nova answered 503")

    listing = SimCloud.latest_evacuations_from
    monkeypatch.setattr(SimCloud, "latest_evacuations_from", fails_once)
    sim = quick_cloud(guests=24, max_in_flight=4)
    counts = count_calls(monkeypatch, "trace")
    go_off(sim)
    recover(sim)
    assert 0 < counts["trace"] <= 24 / 2
