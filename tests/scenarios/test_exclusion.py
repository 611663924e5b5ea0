"""A host that may be dead or unfit delays no other host's guests, and gets none of them."""

from hacontroller.core.orders import host_verbs
from hacontroller.errors import Unavailable
from hacontroller.sim.api import SimCloud, Weather
from hacontroller.sim.machines import Bmc, Trouble
from tests.scenarios.scenes import (
    alert,
    codes,
    come_back,
    destinations,
    disabled_hosts,
    excluded,
    go_off,
    hang,
    host_becomes,
    incident,
    order,
    quick_cloud,
    suffer,
    unwatched_cloud,
    watch,
)
from tests.scenarios.stage import calls, host, recover, wait


def with_a_host_that_cannot_be_fenced(guests=4):
    sim = quick_cloud(guests)
    sim.machines["compute2"].bmc = Bmc.UNREACHABLE
    go_off(sim, "compute1", "compute2")
    return sim


def test_guests_go_round_a_host_whose_bmc_hangs_before_nova_calls_it_down():
    sim = with_a_host_that_cannot_be_fenced()
    recover(sim)
    assert sim.nova.is_up("compute2")
    assert (calls(sim), excluded(sim)) == ([1] * 4, ["compute2"])


def test_guests_go_round_a_fenced_host_that_nova_is_slow_to_mark_down(monkeypatch):
    def unless_compute2(cloud, service, *rest):
        if service.host == "compute2":
            raise Unavailable("Nova did not answer in time")
        mark_down(cloud, service, *rest)

    mark_down = SimCloud.mark_down
    monkeypatch.setattr(SimCloud, "mark_down", unless_compute2)
    sim = quick_cloud(guests=4)
    go_off(sim, "compute1", "compute2")
    recover(sim)
    assert (host(sim, "compute2")["state"], sim.nova.is_up("compute2")) == ("fenced", True)
    assert (calls(sim), excluded(sim)) == ([1] * 4, ["compute2"])


def test_where_placement_refuses_the_exclusion_guests_wait_for_the_verdict():
    sim = quick_cloud(guests=4)
    sim.weather.add(Weather.REFUSES_BARS)
    hang(sim, "compute2")
    go_off(sim)
    recover(sim)
    assert calls(sim) == [1] * 4
    assert "verdict-awaited" in codes(incident(sim))


def test_the_wait_for_a_verdict_that_never_comes_is_bounded():
    sim = with_a_host_that_cannot_be_fenced()
    sim.weather.add(Weather.REFUSES_BARS)
    recover(sim, seconds=120)
    assert (host(sim, "compute2")["state"], calls(sim)) == ("fencing", [1] * 4)


def test_the_exclusion_is_lifted_when_the_host_shows_life_even_by_another_leader():
    sim = quick_cloud(controllers=2)
    sim.machines["compute2"].bmc = Bmc.UNREACHABLE
    suffer(sim, Trouble.CUT_OFF, "compute2")
    go_off(sim)
    wait(sim, lambda: excluded(sim))
    sim.leader.crash()
    sim.machines["compute2"].recover_from(Trouble.CUT_OFF)
    host_becomes(sim, "up", "compute2")
    wait(sim, lambda: not excluded(sim) and not host(sim, "compute2")["barred"])


def test_an_excluded_host_that_is_fenced_comes_back_without_its_exclusion():
    sim = with_a_host_that_cannot_be_fenced()
    recover(sim)
    sim.machines["compute2"].bmc = Bmc.WORKS
    come_back(sim, "compute1", "compute2")
    assert (excluded(sim), host(sim, "compute2")["barred"]) == ([], False)


def test_a_live_host_whose_nova_compute_is_dead_is_excluded_until_that_reports_again():
    sim = quick_cloud()
    suffer(sim, Trouble.NOVA_DEAD, "compute2")
    sim.run(15)
    go_off(sim)
    recover(sim)
    assert sim.nova.is_up("compute2")
    assert "compute2" not in destinations(sim)
    sim.machines["compute2"].recover_from(Trouble.NOVA_DEAD)
    wait(sim, lambda: not excluded(sim))


def test_the_last_usable_host_is_not_excluded():
    sim = quick_cloud(hosts=2)
    suffer(sim, Trouble.AGENT_DEAD, "compute2")
    go_off(sim)
    assert not sim.run_until(lambda: excluded(sim), seconds=30)
    recover(sim)


def test_a_silent_host_that_is_disabled_needs_no_exclusion_and_delays_nobody():
    sim = quick_cloud(guests=4)
    sim.nova.set_service("compute2", down=False, disabled=True, reason="an operator's")
    hang(sim, "compute2")
    go_off(sim)
    seen = set()
    sim.timeline.after_each_event = lambda: seen.update(excluded(sim))
    recover(sim, seconds=20)
    host_becomes(sim, "fenced", "compute2", seconds=20)
    assert seen == set()


def test_a_host_that_dies_long_after_its_agent_is_excluded():
    sim = quick_cloud(guests=4)
    suffer(sim, Trouble.AGENT_DEAD, "compute2")
    sim.run(120)
    hang(sim, "compute2")
    sim.run(20)
    go_off(sim)
    recover(sim, seconds=30)
    assert (calls(sim), excluded(sim)) == ([1] * 4, ["compute2"])


def cut_off_and_excluded():
    sim = quick_cloud()
    sim.machines["compute2"].bmc = Bmc.UNREACHABLE
    suffer(sim, Trouble.CUT_OFF, "compute2")
    go_off(sim)
    wait(sim, lambda: excluded(sim))
    sim.run(3)
    return sim


def reconnect(sim):
    sim.machines["compute2"].bmc = Bmc.WORKS
    sim.machines["compute2"].recover_from(Trouble.CUT_OFF)
    sim.run(120)


def test_an_exclusion_that_cannot_be_lifted_raises_an_alert():
    sim = cut_off_and_excluded()
    sim.weather.add(Weather.REFUSES_BARS)
    reconnect(sim)
    assert alert(host(sim, "compute2")) == "exclusion-stuck"


def test_a_host_that_was_forgotten_while_excluded_has_its_exclusion_lifted():
    sim = cut_off_and_excluded()
    order(sim, host_verbs.maintenance, "compute2")
    order(sim, host_verbs.forget, "compute2")
    reconnect(sim)
    assert excluded(sim) == []


def test_guests_go_round_a_live_host_whose_probes_are_known_to_fail():
    sim = unwatched_cloud(guests=4, device_check_seconds=60)
    for machine in sim.machines.values():
        machine.has_probe = True
    suffer(watch(sim), Trouble.PROBES_FAIL, "compute2")
    wait(sim, lambda: alert(host(sim, "compute2")) == "probes-silent")
    go_off(sim)
    recover(sim)
    assert not any("compute2" in destinations(sim, guest) for guest in sim.nova.guests)
    wait(sim, lambda: not excluded(sim), seconds=30)
    assert disabled_hosts(sim) == ["compute1"]


def test_a_host_that_the_first_release_disabled_for_failed_rebuilds_is_enabled_again():
    sim = unwatched_cloud()
    for name, reason in (
        ("compute2", "hacontroller: it fails rebuilds: RuntimeError"),
        ("compute3", "bad DIMM"),
    ):
        sim.nova.set_service(name, down=False, disabled=True, reason=reason)
    watch(sim).run(60)
    assert disabled_hosts(sim) == ["compute3"]
