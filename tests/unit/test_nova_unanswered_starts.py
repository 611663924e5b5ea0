"""Whether an owner's start may still wait in the queue of the host that its guest has left."""

import pytest

from hacontroller.errors import Refused, Unavailable
from tests.unit import openstack_loopback as lo
from tests.unit.test_nova_trace import GONE, event, record_actions


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def record_events(nova, request_id, *events):
    nova.routes[f"{lo.ACTIONS}/{request_id}"]["instanceAction"]["events"] += events


def is_unanswered(nova):
    return nova.cloud().had_unanswered_start(lo.GUEST)


@pytest.mark.parametrize(
    "action", ["start", "reboot", "resume", "unpause", "rescue", "rebuild", "shelve", "detach_volume"]
)
def test_a_start_that_no_host_began_is_found_behind_several_evacuations_and_pages(nova, action):
    record_actions(nova, {"req-4": "evacuate", "req-3": "evacuate", "req-2": "lock", "req-1": action}, 2)
    assert is_unanswered(nova)


@pytest.mark.parametrize("result", [None, "Success", "Error"])
def test_a_reboot_that_a_host_began_has_left_the_queue_however_it_ended(nova, result):
    record_actions(nova, {"req-2": "evacuate", "req-1": "reboot"})
    record_events(nova, "req-1", event("compute_reboot_instance", "compute1", result))
    assert not is_unanswered(nova)


@pytest.mark.parametrize("updated_at", [None, "2026-01-15T07:59:40.000000"])
def test_a_start_that_nova_compute_made_by_itself_as_it_started_up_is_still_in_the_queue(nova, updated_at):
    record_actions(nova, {"req-2": "evacuate", "req-1": "start"})
    record_events(nova, "req-1", event("compute_start_instance", "compute1", "Success"))
    nova.routes[f"{lo.ACTIONS}/req-1"]["instanceAction"]["updated_at"] = updated_at
    assert is_unanswered(nova)


def test_a_rebuild_that_only_a_conductor_took_is_unanswered(nova):
    record_actions(nova, {"req-2": "evacuate", "req-1": "rebuild"})
    record_events(nova, "req-1", event("rebuild_server", "controller", "Success"))
    assert is_unanswered(nova)


def test_a_start_on_the_new_host_does_not_hide_one_that_was_left_on_the_old(nova):
    record_actions(nova, {"req-3": "start", "req-2": "evacuate", "req-1": "reboot"})
    record_events(nova, "req-3", event("compute_start_instance", "compute2", "Success"))
    assert is_unanswered(nova)


def test_a_start_that_came_as_the_rebuild_ended_is_found_behind_a_later_one(nova):
    record_actions(nova, {"req-3": "reboot", "req-2": "reboot", "req-1": "evacuate"})
    record_events(nova, "req-3", event("compute_reboot_instance", "compute2", "Success"))
    assert is_unanswered(nova)
    record_events(nova, "req-2", event("compute_reboot_instance", "compute2", "Success"))
    assert not is_unanswered(nova)


def test_a_later_evacuation_does_not_hide_a_start_that_the_first_left_behind(nova):
    names = ["evacuate", "reboot", "reboot", "evacuate"]
    record_actions(nova, {f"req-{4 - index}": name for index, name in enumerate(names)})
    record_events(nova, "req-3", event("compute_reboot_instance", "compute2", "Success"))
    assert is_unanswered(nova)


@pytest.mark.parametrize(
    "newest_first",
    [["evacuate", "create"], ["evacuate", "stop"], ["start"], []],
    ids=str,
)
def test_with_no_start_before_an_evacuation_nothing_is_unanswered(nova, newest_first):
    record_actions(nova, {f"req-{action}": action for action in newest_first})
    assert not is_unanswered(nova)


def test_a_deleted_guest_has_no_start_to_find(nova):
    nova.routes[lo.ACTIONS] = GONE
    assert not is_unanswered(nova)


@pytest.mark.parametrize("route", [lo.ACTIONS, f"{lo.ACTIONS}/req-1"])
@pytest.mark.parametrize("answer", [lo.fault(500), lo.proxy_page(404), {}], ids=["500", "proxy", "empty"])
def test_an_answer_that_cannot_be_read_never_passes_for_all_clear(nova, route, answer):
    record_actions(nova, {"req-2": "evacuate", "req-1": "start"})
    nova.routes[route] = answer
    with pytest.raises((Unavailable, Refused)):
        is_unanswered(nova)


def test_events_that_the_policy_hides_never_pass_for_all_clear(nova):
    record_actions(nova, {"req-2": "evacuate", "req-1": "start"})
    del nova.routes[f"{lo.ACTIONS}/req-1"]["instanceAction"]["events"]
    with pytest.raises(Unavailable):
        is_unanswered(nova)


def test_the_revert_of_a_resize_is_answered_only_by_the_host_that_gets_the_guest_back(nova):
    record_actions(nova, {"req-2": "evacuate", "req-1": "revertResize"})
    nova.routes[f"{lo.ACTIONS}/req-1"]["instanceAction"]["action"] = "revertResize"
    record_events(nova, "req-1", event("compute_revert_resize", "compute2", "Success"))
    assert is_unanswered(nova)
    record_events(nova, "req-1", event("compute_finish_revert_resize", "compute1", "Success"))
    assert not is_unanswered(nova)


@pytest.mark.parametrize(
    ("result", "hosts"), [(None, {"compute1"}), ("Error", {"compute1"}), ("Success", set())]
)
def test_only_a_hosts_last_rebuild_shows_whether_it_may_still_claim_the_guest(nova, result, hosts):
    record_actions(nova, {"req-3": "rebuild", "req-2": "lock", "req-1": "evacuate"})
    record_events(nova, "req-1", event("compute_rebuild_instance", "compute1", None))
    record_events(nova, "req-3", event("compute_rebuild_instance", "compute1", result))
    assert nova.cloud().unended_rebuilds(lo.GUEST) == hosts
