"""Many guests at once: reading by host, nearly full hosts, the pace of calls, and fair shares."""

from functools import partial

from hacontroller.core.model.facts import Landing, ServerGroup
from hacontroller.core.orders import host_verbs
from hacontroller.errors import Unavailable
from hacontroller.sim.api import SimCloud
from hacontroller.sim.machines import Bmc
from hacontroller.sim.nova_scheduler import Mishap
from tests.scenarios.scenes import add_aggregate, codes, destinations, excluded, go_off, order, watch
from tests.scenarios.stage import calls, cloud, evacuation, host, recover, wait
from tests.scenarios.test_call_counts import count_calls

PRIORITY = "instanceha:restart_priority"


def unwatched(guests, **policy):
    return cloud(guests, controllers=0, warm_up=0, **policy)


def with_slow_rebuilds(sim, seconds):
    for machine in sim.machines.values():
        machine.spawn_seconds = seconds
    return sim


def sent_at(sim, source=None):
    rows = sim.nova.migrations
    return [row.guest.requests[0].sent_at for row in rows if source in (None, row.source)]


def span(times):
    return max(times) - min(times)


def test_ordinary_guests_are_sent_and_followed_without_a_read_of_their_own(monkeypatch):
    sim = unwatched(30)
    sim.boot("compute1", 10, vm_state="stopped")
    watch(sim)
    counts = count_calls(monkeypatch, *(name for name in vars(SimCloud) if not name.startswith("_")))
    go_off(sim)
    recover(sim)
    assert (counts["trace"], counts["evacuate"]) == (1, 40)
    assert counts.total() < 2 * 40


def test_a_request_of_an_admins_is_found_though_the_guest_was_reset_and_looks_ordinary():
    sim = watch(unwatched(40, max_in_flight=2))
    last = list(sim.nova.guests.values())[-1]
    go_off(sim)
    wait(sim, lambda: sim.nova.migrations)
    sim.nova.mishaps.add(Mishap.LOSES_REQUESTS)
    sim.nova.evacuate(last.id, Landing.AS_IT_WAS)
    sim.nova.mishaps.clear()
    sim.nova.reset_state(last.id, to_active=True)
    wait(sim, lambda: evacuation(sim, last.id)["state"] == "sent")
    assert sim.referee.calls[last.id] == 0


def test_a_guest_that_its_owner_deletes_just_before_the_host_is_marked_down_is_not_sent():
    sim = watch(unwatched(6))
    last = sim.nova.guests["guest-6"]
    go_off(sim)
    wait(sim, lambda: host(sim)["code"] == "off-unconfirmed")
    sim.run(1.25)
    sim.nova.delete(last)
    assert last.task_state == "deleting"
    wait(sim, lambda: last.is_deleted, seconds=20)
    assert sim.referee.calls[last.id] == 0


def test_guests_are_traced_one_by_one_while_a_list_fails(monkeypatch):
    def fails(*_):
        raise Unavailable("Nova answered 500")

    monkeypatch.setattr(SimCloud, "evacuated_or_resized", fails)
    monkeypatch.setattr(SimCloud, "changed_guests", fails)
    sim = watch(unwatched(12))
    go_off(sim)
    recover(sim, seconds=25)
    assert calls(sim) == [1] * 12


def test_a_nearly_full_host_is_kept_out_so_that_the_guests_go_together():
    sim = unwatched(40)
    sim.machines["compute2"].capacity = 2
    go_off(watch(sim))
    wait(sim, lambda: excluded(sim) == ["compute2"])
    recover(sim)
    assert span(sent_at(sim)) < 4
    wait(sim, lambda: not excluded(sim), seconds=5)


def test_a_nearly_full_host_stays_in_if_no_host_of_its_aggregates_has_more_room():
    sim = unwatched(12)
    sim.machines["compute2"].capacity = 2
    add_aggregate(sim, ["compute2"], {"gpu": "true"})
    go_off(watch(sim))
    assert not sim.run_until(lambda: excluded(sim), seconds=60)
    recover(sim)


def test_a_nearly_full_host_is_used_once_the_others_are_full():
    sim = unwatched(30)
    for name, places in {"compute2": 3, "compute3": 9, "compute4": 9, "compute5": 9}.items():
        sim.machines[name].capacity = places
    go_off(watch(sim))
    recover(sim, seconds=120)
    assert set(sim.nova.free_places().values()) <= {0, 20}
    assert not any("no-capacity" in codes(evacuation(sim, guest)) for guest in sim.nova.guests)


def test_a_guest_that_only_a_nearly_full_host_would_take_goes_there_after_the_others():
    sim = unwatched(16)
    sim.machines["compute2"].capacity = 2
    [picky] = sim.boot("compute3", 1)
    sim.machines["compute2"].zone = sim.machines["compute3"].zone = "other"
    go_off(watch(sim), "compute1", "compute3")
    recover(sim, seconds=60)
    assert destinations(sim, picky.id)[-1] == "compute2"


def test_a_guest_of_high_priority_is_not_beaten_to_its_only_host_because_that_was_excluded():
    sim = unwatched(30, max_in_flight=8)
    for name, places in {"compute2": 2, "compute3": 10, "compute4": 10, "compute5": 10}.items():
        sim.machines[name].capacity = places
    peers = [sim.boot(name)[0].id for name in ("compute3", "compute4", "compute5")]
    first, picky, *_ = sim.nova.guests.values()
    first.metadata[PRIORITY], picky.metadata[PRIORITY] = "1000", "999"
    sim.nova.groups = (ServerGroup("g", "anti-affinity", frozenset([picky.id, *peers])),)
    go_off(watch(sim))
    wait(sim, lambda: picky.host == "compute2", seconds=30)


def test_a_refusal_that_our_exclusions_caused_raises_no_alert_and_enables_no_spare():
    sim = unwatched(20, hosts=8)
    for name, machine in sim.machines.items():
        machine.cell = "old" if name <= "compute4" else "new"
    sim.machines["compute2"].capacity = sim.machines["compute3"].capacity = 12
    sim.nova.set_service("compute4", down=False, disabled=True, reason="spare")
    go_off(watch(sim))
    recover(sim, seconds=40)
    assert sim.nova.services["compute4"].disabled
    assert not any("no-valid-host" in codes(evacuation(sim, guest)) for guest in sim.nova.guests)


def test_an_exclusion_lasts_from_one_wave_to_the_next(monkeypatch):
    sim = with_slow_rebuilds(unwatched(40, max_in_flight=8), 8)
    sim.machines["compute2"].capacity = 2
    counts = count_calls(monkeypatch, "set_excluded")
    go_off(watch(sim))
    recover(sim)
    assert counts["set_excluded"] == 2


def test_no_host_is_kept_out_while_no_guest_can_be_sent():
    sim = with_slow_rebuilds(unwatched(24, max_in_flight=8), 25)
    sim.machines["compute2"].capacity = 2
    sim.nova.guests["guest-3"].fails_spawn = True
    go_off(watch(sim))
    wait(sim, lambda: excluded(sim) and len(sent_at(sim)) >= 8)
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    sim.run(90)
    assert excluded(sim) == []


def test_a_nearly_full_host_that_is_disabled_for_maintenance_does_not_make_the_calls_serial():
    sim = unwatched(40)
    sim.machines["compute2"].capacity = 1
    order(watch(sim), partial(host_verbs.maintenance, disable=True), "compute2")
    sim.run(35)
    go_off(sim)
    recover(sim)
    assert span(sent_at(sim)) < 4


def test_no_host_is_overfilled_or_left_excluded_across_a_change_of_leader():
    sim = unwatched(40, max_in_flight=16)
    for name, places in {"compute2": 2, "compute3": 5, "compute4": 17, "compute5": 17}.items():
        sim.machines[name].capacity = places
    go_off(watch(sim, controllers=2))
    wait(sim, lambda: len(sent_at(sim)) > 6)
    sim.leader.crash()
    recover(sim)
    assert min(sim.nova.free_places().values()) >= 0
    wait(sim, lambda: not excluded(sim), seconds=60)


def test_a_guest_whose_trace_failed_for_a_moment_keeps_its_priority(monkeypatch):
    def fails_twice(self, guest, known):
        if guest == first.id and len(failures) < 2:
            failures.append(guest)
            raise Unavailable("Nova answered 500")
        return trace(self, guest, known)

    def fails_at_first(self, service):
        if not failures:
            raise Unavailable("Placement answered 500")
        return contents_of(self, service)

    failures, trace, contents_of = [], SimCloud.trace, SimCloud.contents_of
    monkeypatch.setattr(SimCloud, "trace", fails_twice)
    monkeypatch.setattr(SimCloud, "contents_of", fails_at_first)
    sim = unwatched(50, max_in_flight=8)
    first = sim.nova.guests["guest-1"]
    first.metadata[PRIORITY] = "1000"
    go_off(watch(sim))
    wait(sim, lambda: first.requests)
    assert len(sent_at(sim)) <= 20


def test_an_exclusion_that_nova_compute_undoes_is_made_again():
    sim = unwatched(40, max_in_flight=8)
    sim.machines["compute2"].capacity = 2
    go_off(watch(sim))
    wait(sim, lambda: excluded(sim))
    sim.run(1)
    sim.nova.services["compute2"].excluded = False
    wait(sim, lambda: excluded(sim), seconds=6)
    recover(sim)


def test_few_calls_are_made_at_a_time_while_nova_is_slow(monkeypatch):
    def slow(self, *arguments):
        request = evacuate(self, *arguments)
        self._process.spend(3)
        return request

    evacuate = SimCloud.evacuate
    monkeypatch.setattr(SimCloud, "evacuate", slow)
    sim = watch(unwatched(40))
    go_off(sim)
    recover(sim)
    times = sorted(sent_at(sim))[8:]
    assert min(later - earlier for earlier, later in zip(times, times[4:], strict=False)) > 2.9


def test_a_host_that_fails_later_does_not_wait_for_the_backlog():
    sim = cloud(45, hosts=9, controllers=0, warm_up=0, max_in_flight=4, storm_percent=100)
    sim.boot("compute2", 45)
    sim.boot("compute3", 2)
    go_off(watch(with_slow_rebuilds(sim, 5)), "compute1", "compute2")
    sim.run(20)
    go_off(sim, "compute3")
    wait(sim, lambda: host(sim, "compute3")["state"] == "fenced")
    wait(sim, lambda: sent_at(sim, "compute3"), seconds=10)
    wait(sim, lambda: sent_at(sim, "compute1") and sent_at(sim, "compute2"), seconds=40)
    assert len(sent_at(sim)) < 40


def test_a_host_that_nova_is_slow_for_delays_no_other(monkeypatch):
    def slow_list(self, service):
        self._process.spend(5 * (service.host == "compute2"))
        return guests_on(self, service)

    def slow_mark(self, service, *arguments):
        return self._process.spend(5) if service.host == "compute2" else mark_down(self, service, *arguments)

    def first_call(sim):
        sim.boot("compute2", 4)
        sim.tick_seconds = 0.05
        go_off(watch(sim), "compute1", "compute2")
        wait(sim, lambda: sent_at(sim, "compute1"))
        return min(sent_at(sim, "compute1"))

    usual, guests_on, mark_down = first_call(unwatched(4)), SimCloud.guests_on, SimCloud.mark_down
    monkeypatch.setattr(SimCloud, "guests_on", slow_list)
    monkeypatch.setattr(SimCloud, "mark_down", slow_mark)
    assert first_call(unwatched(4)) - usual < 0.3
