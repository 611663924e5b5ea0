"""What a guest's actions, allocations and server record say about its evacuations."""

import pytest

from hacontroller.adapters.openstack import events as nova_events
from hacontroller.core.model.facts import Request, Stage, Trace
from hacontroller.errors import Unavailable
from tests.unit import openstack_loopback as lo

GONE = lo.fault(404, f"Instance {lo.GUEST} could not be found.")


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


BEGUN_AT = "2026-01-15T08:00:00.000000"


def event(name, host, result=None, **more):
    row = {"event": name, "host": host, "result": result, "traceback": None, "details": None}
    return row | {"start_time": BEGUN_AT} | more


def conductor(result=None, **more):
    return event("rebuild_server", "controller", result, **more)


def compute(result=None, **more):
    return event("compute_rebuild_instance", "compute2", result, **more)


def request(*events, message=None):
    return nova_events.request({"request_id": "req-1", "message": message, "events": list(events)})


def record_actions(nova, newest_first, page_size=1000):
    rows = [{"request_id": key, "action": action, "user_id": "ann"} for key, action in newest_first.items()]
    nova.routes[lo.ACTIONS] = lo.paged("instanceActions", rows, page_size, "request_id", "links")
    for row in rows:
        nova.routes[f"{lo.ACTIONS}/{row['request_id']}"] = {
            "instanceAction": row | {"events": [], "updated_at": BEGUN_AT}
        }


@pytest.mark.parametrize(
    ("events", "stage", "destination"),
    [
        ([], Stage.QUEUED, None),
        ([conductor()], Stage.SCHEDULING, None),
        ([conductor("Success")], Stage.SCHEDULED, None),
        ([conductor("Error")], Stage.UNSCHEDULED, None),
        ([compute(), conductor("Success")], Stage.REBUILDING, "compute2"),
        ([compute(), conductor()], Stage.REBUILDING, "compute2"),
        ([compute(), conductor("Error")], Stage.REBUILDING, "compute2"),
        ([compute("Error"), conductor("Success")], Stage.FAILED, "compute2"),
        ([compute("Success"), conductor("Success")], Stage.FINISHED, "compute2"),
    ],
)
def test_the_stage_follows_the_events_and_the_destinations_outranks_the_conductors(
    events, stage, destination
):
    found = request(*events)
    assert (found.stage, found.destination) == (stage, destination)


def test_another_operations_failure_under_the_same_action_is_not_the_rebuilds():
    stop = event("compute_stop_instance", "compute1", "Error")
    assert request(stop, conductor("Success"), message="Error") == Request("req-1", Stage.SCHEDULED)


def test_a_request_delivered_twice_has_not_failed_while_one_run_may_be_going_on():
    assert request(compute(), compute("Error")).stage is Stage.REBUILDING
    assert request(conductor(), conductor("Error")).stage is Stage.SCHEDULING


def test_a_request_delivered_twice_has_finished_once_a_run_lands_the_guest():
    assert request(compute(), compute("Success")).stage is Stage.FINISHED


def frame(line):
    return (
        f'  File "a.py", line 1, in f\n    raise Wrapper(\n  File "b.py", line 2, in g\n    {line}\n    ^^^\n'
    )


@pytest.mark.parametrize(
    ("details", "traceback", "error"),
    [
        ("No valid host was found. ", frame("raise result"), "NoValidHost: No valid host was found."),
        ("MessagingTimeout", frame("raise oslo_messaging.MessagingTimeout("), "MessagingTimeout"),
        (
            "Invalid state of instance files on shared storage",
            None,
            "InvalidSharedStorage: Invalid state of instance files on shared storage",
        ),
        ("It\nexists.", frame("raise exception.InstanceExists(name=name)"), "InstanceExists: It exists."),
        (None, frame("raise exception.InvalidSharedStorage("), "InvalidSharedStorage"),
        (None, frame("self.driver.spawn()"), "self.driver.spawn()"),
        (None, None, "Nova gave no cause"),
    ],
)
def test_an_error_is_one_line_with_the_class_where_it_can_be_told(details, traceback, error):
    assert request(compute("Error", details=details, traceback=traceback)).error == error


@pytest.mark.parametrize("events", [[], [conductor()], [conductor("Success")]])
def test_a_trace_starts_again_if_a_host_began_a_request_while_it_was_read(nova, events):
    def record(*events):
        action = {"request_id": "req-1", "action": "evacuate", "events": list(events)}
        nova.routes[f"{lo.ACTIONS}/req-1"] = {"instanceAction": action}

    def fail(_call):
        record(compute("Error"), conductor("Success"))
        return {"allocations": {}}

    record_actions(nova, {"req-1": "evacuate"})
    record(*events)
    nova.routes[lo.ALLOCATIONS] = fail
    nova.routes[lo.SERVER] = {"server": lo.server_row()}
    assert [each.stage for each in nova.cloud().trace(lo.GUEST, ()).requests] == [Stage.FAILED]


def test_a_trace_starts_again_if_the_guest_was_evacuated_while_it_was_read(nova):
    def evacuate(_call):
        record_actions(nova, {"req-new": "evacuate"})
        return {"allocations": {}}

    record_actions(nova, {"req-stop": "stop"})
    nova.routes[lo.ALLOCATIONS] = evacuate
    nova.routes[lo.SERVER] = {"server": lo.server_row(**{"OS-EXT-STS:task_state": "rebuilding"})}
    assert nova.cloud().trace(lo.GUEST, ()).requests == (Request("req-new", Stage.QUEUED),)


def test_a_trace_reads_new_requests_then_allocations_then_the_server(nova):
    record_actions(nova, {"req-new": "evacuate", "req-stop": "stop", "req-known": "evacuate"})
    cloud = nova.cloud()
    cloud.service_list()
    nova.calls.clear()
    assert cloud.trace(lo.GUEST, {"req-known"}).requests == (Request("req-new", Stage.QUEUED),)
    assert [(call.route, call.headers["OpenStack-API-Version"]) for call in nova.calls] == [
        (lo.ACTIONS, "compute 2.87"),
        (f"{lo.ACTIONS}/req-new", "compute 2.87"),
        (lo.ALLOCATIONS, "placement 1.28"),
        (lo.SERVER, "compute 2.87"),
        (f"{lo.ACTIONS}/req-new", "compute 2.87"),  # since no host had begun it
    ]


def test_requests_come_oldest_first_across_pages(nova):
    record_actions(nova, dict.fromkeys(["req-b", "req-c", "req-a"], "evacuate"), page_size=2)
    assert [found.id for found in nova.cloud().trace(lo.GUEST, ()).requests] == ["req-a", "req-c", "req-b"]


@pytest.mark.parametrize(
    ("known", "wanted"),
    [({"req-2"}, ["req-3"]), ({"req-1", "req-3"}, []), ({"req-elsewhere"}, ["req-1", "req-2", "req-3"])],
)
def test_a_known_request_hides_every_older_one(nova, known, wanted):
    record_actions(nova, dict.fromkeys(["req-3", "req-2", "req-1"], "evacuate"), page_size=2)
    assert [found.id for found in nova.cloud().trace(lo.GUEST, known).requests] == wanted
    assert nova.seen(f"{lo.ACTIONS}/req-1") == [] or "req-1" in wanted


def power_action(name, user=None, at="09:54:31"):
    start_time = f"2026-12-25T{at}.000000"  # the loopback's Date is 09:55:01
    return {"action": name, "request_id": f"req-{name}-{user}", "user_id": user, "start_time": start_time}


@pytest.mark.parametrize(
    ("newest_first", "by_a_user", "age"),
    [
        ([], False, None),
        ([power_action("stop"), power_action("start", "ann")], False, 30),
        ([power_action("lock", "ann"), power_action("stop")], False, 30),
        ([power_action("stop", at="09:55:09")], False, 0),
        ([power_action("stop", "ann"), power_action("stop")], True, None),
        ([power_action("start", "ann"), power_action("stop")], False, None),
        ([power_action("reboot", "ann"), power_action("stop")], False, None),
        ([power_action("unshelve", "ann"), power_action("stop", "ann")], False, None),
        ([power_action("unrescue", "ann"), power_action("stop", "ann")], False, None),
        ([power_action("stop"), power_action("pause", "ann")], True, None),
        ([power_action("stop"), power_action("unpause", "ann"), power_action("pause", "ann")], False, 30),
    ],
)
def test_only_a_last_stop_that_nova_made_itself_has_an_age(nova, newest_first, by_a_user, age):
    nova.routes[lo.ACTIONS] = {"instanceActions": newest_first}
    trace = nova.cloud().trace(lo.GUEST, ())
    assert (trace.stopped_by_a_user, trace.stopped_by_nova_age) == (by_a_user, age)
    assert len(nova.seen(lo.ACTIONS)) == 1


def test_a_stop_by_nova_whose_age_cannot_be_read_is_not_taken_for_no_stop(nova):
    nova.routes[lo.ACTIONS] = lo.Answer(200, {"instanceActions": [power_action("stop")]}, {"Date": None})
    with pytest.raises(Unavailable):
        nova.cloud().trace(lo.GUEST, ())


def test_only_a_single_failed_run_on_the_destination_can_have_failed_before_the_start():
    early = {"details": "KeyManagerError"}
    assert request(compute("Error", **early)).failed_before_start
    assert not request(compute("Error", **early), compute("Error", **early)).failed_before_start
    assert not request(compute(), compute("Error", **early)).failed_before_start
    assert not request(conductor("Error", **early)).failed_before_start


def test_every_host_in_a_trace_has_its_services_spelling(nova):
    record_actions(nova, {"req-1": "evacuate"})
    action = {"request_id": "req-1", "events": [compute() | {"host": "COMPUTE2"}]}
    nova.routes[f"{lo.ACTIONS}/req-1"] = {"instanceAction": action}
    nova.routes[lo.SERVER] = {"server": lo.server_row(host="Compute1")}
    trace = nova.cloud().trace(lo.GUEST, ())
    assert (trace.requests[0].destination, trace.guest.host) == ("compute2", "compute1")


def test_allocations_name_compute_hosts_only_and_keep_the_uuid_of_an_unknown_one(nova):
    shares = {
        "provider-compute1": "VCPU",
        "provider-compute2": "PCPU",
        "orphan": "MEMORY_MB",
        "nfs": "DISK_GB",
    }
    nova.routes[lo.ALLOCATIONS] = lo.holding({key: {r: 1} for key, r in shares.items()})
    cloud = nova.cloud()
    assert cloud.trace(lo.GUEST, ()).allocated_on == {"compute1", "compute2", "orphan"}
    nova.calls.clear()
    cloud.trace(lo.GUEST, ())
    assert nova.seen(lo.HYPERVISORS) == []


def test_a_deleted_guest_keeps_its_requests(nova):
    record_actions(nova, {"req-1": "evacuate"})
    nova.routes[lo.SERVER] = GONE
    assert nova.cloud().trace(lo.GUEST, ()) == Trace((Request("req-1", Stage.QUEUED),), frozenset(), None)


def test_a_deleted_and_archived_guest_has_an_empty_trace(nova):
    nova.routes[lo.ACTIONS] = nova.routes[lo.SERVER] = GONE
    assert nova.cloud().trace(lo.GUEST, ()) == Trace((), frozenset(), None)


@pytest.mark.parametrize(
    ("route", "answer"),
    [
        (lo.SERVER, lo.proxy_page(404)),
        (lo.SERVER, lo.Answer(404, {"message": f"no route for /servers/{lo.GUEST}"})),
        (lo.SERVER, lo.fault(404, "The resource could not be found.")),
        (lo.SERVER, {"server": {"id": lo.GUEST, "status": "UNKNOWN"}}),
        (lo.ACTIONS, GONE),
        (lo.ACTIONS, lo.fault(500)),
        (lo.ALLOCATIONS, lo.Answer(404, {"errors": [{"status": 404, "detail": "Not found."}]})),
    ],
)
def test_trouble_is_never_taken_for_a_deleted_or_untouched_guest(nova, route, answer):
    nova.routes[route] = answer
    with pytest.raises(Unavailable):
        nova.cloud().trace(lo.GUEST, ())


@pytest.mark.parametrize(
    ("newest_first", "migrated", "started"),
    [
        (["live-migration", "start"], False, False),
        (["evacuate", "live-migration", "start"], False, False),
        (["lock", "live-migration", "evacuate"], True, False),
        (["migrate", "start", "evacuate"], True, True),
        (["stop", "reboot", "resize", "evacuate"], True, False),
        (["reboot", "stop", "evacuate"], False, True),
    ],
)
def test_only_what_followed_the_last_evacuation_counts_as_since(nova, newest_first, migrated, started):
    record_actions(nova, {f"req-{name}": name for name in newest_first})
    trace = nova.cloud().trace(lo.GUEST, ())
    assert (trace.migrated_since_evacuation, trace.started_since_evacuation) == (migrated, started)


@pytest.mark.parametrize(
    ("newest_first", "expected"),
    [
        (["lock", "evacuate", "evacuate", "live-migration", "start"], True),
        (["evacuate", "reboot", "live-migration"], False),
        (["start", "evacuate", "live-migration"], False),
        (["live-migration"], False),
        (["evacuate"], False),
    ],
)
def test_an_evacuation_straight_after_a_move_is_told_from_others(nova, newest_first, expected):
    record_actions(nova, {f"req-{index}": name for index, name in enumerate(newest_first)})
    assert nova.cloud().trace(lo.GUEST, ()).evacuated_after_a_move is expected
