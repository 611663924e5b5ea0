"""Keystone, Nova and Placement misbehave during a recovery. The lab counts only calls that reach Nova."""

from collections import Counter

import pytest

from tests.lab import scenes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def deployment(proxy, deployment):
    deployment.route_through(proxy)
    return deployment


def evacuation_of(guest):
    return {"service": "nova", "method": "POST", "path": f"/servers/{guest}/action", "body": "evacuate"}


def calls_made(proxy):
    """By the controller, for each guest, whether or not they reached Nova."""
    return Counter(request.path.split("/")[-2] for request in proxy.requests if b"evacuate" in request.body)


def logins(proxy):
    return sum(request.path == "/v3/auth/tokens" for request in proxy.requests)


def test_recovery_goes_on_through_a_stall_5xx_429_and_an_expired_token(lab, deployment, proxy, stopwatch):
    guests = throttled, expired, unread, _ = scenes.watched_guests(deployment, 4)
    logins_before = logins(proxy)
    faults = [
        proxy.refuse(503, service="nova", method="GET", path="/os-services", times=4),
        proxy.refuse(500, service="nova", method="PUT", path="/os-services"),
        proxy.refuse(429, service="nova", path="/servers/detail", times=2),
        proxy.stall(service="nova", method="GET", path=f"/servers/{unread}"),
        proxy.refuse(502, service="placement", path="/allocations", times=4),
        proxy.refuse(429, **evacuation_of(throttled)),
        proxy.refuse(401, **evacuation_of(expired)),
    ]

    stopwatch.start()
    lab.host("compute1").power_off()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert [len(fault.hits) for fault in faults] == [fault.times for fault in faults]
    assert logins(proxy) == logins_before + 1
    assert scenes.powered_off(lab) == scenes.forced_down(lab) == ["compute1"]
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def test_token_expires_while_keystone_stalls_and_status_says_why_until_it_answers(
    lab, deployment, proxy, stopwatch
):
    guests = scenes.watched_guests(deployment, 2)
    keystone = proxy.stall(service="keystone", times=None)
    proxy.refuse(401, service="nova")

    lab.host("compute1").crash()
    wait_for("a third login to stall", lambda: len(keystone.hits) >= 3)
    host = deployment.wait_for_code("compute1", "nova-unread")
    assert (host["state"], host["alert"]) == ("suspect", True)
    assert "Keystone" in host["reason"]
    assert scenes.powered_off(lab) == lab.evacuate_calls() == []

    stopwatch.start()
    keystone.release()
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note_recovery()
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []


def test_of_the_calls_with_no_clear_answer_only_the_one_that_never_reached_nova_is_sent_again(
    lab, deployment, proxy, stopwatch
):
    guests = hung_up, timed_out, unanswered, late, lost = scenes.watched_guests(deployment, 5)
    faults = [
        proxy.lose_reply(**evacuation_of(hung_up)),
        proxy.lose_reply(504, **evacuation_of(timed_out)),
        proxy.stall_reply(**evacuation_of(unanswered)),
        proxy.stall(seconds=10, **evacuation_of(late)),
        proxy.refuse(502, **evacuation_of(lost)),
    ]
    # A guest that is still rebuilding after the lost-request timeout is one that a second call would harm.
    scenes.hold_rebuilds_on(lab, "compute2")

    lab.host("compute1").power_off()
    wait_for("the call that is lost", lambda: faults[-1].hits, every=0.05)
    stopwatch.start()
    scenes.wait_for_rebuilds_on(lab, "compute2", len(guests))
    scenes.finish_rebuilds_on(lab, "compute2")
    scenes.wait_for_recovery(deployment, guests)

    stopwatch.note("lost call sent again", lab.evacuate_calls(lost)[0].at)
    assert all(fault.hits for fault in faults)
    assert calls_made(proxy) == dict.fromkeys(guests, 1) | {lost: 2}
    assert lab.calls_per_guest() == dict.fromkeys(guests, 1)
    assert lab.faults() == []
