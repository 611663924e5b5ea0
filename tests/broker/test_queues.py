import subprocess
import sys

import amqp
import pytest

from hacontroller.adapters.rabbit import queue as broker_queue
from hacontroller.adapters.rabbit.broker import RabbitBroker
from hacontroller.core.model.facts import Message, Queue
from hacontroller.errors import NotSent, Unavailable
from tests.broker.rabbit import cast, instance, starts, versioned
from tests.support.waiting import wait_for


@pytest.fixture
def broker(rabbit):
    return RabbitBroker([rabbit.url()], timeout=60)


def go_ahead():
    """A last check that has no objection."""


def test_a_peek_lists_the_requests_about_one_guest_and_leaves_everything_in_place(rabbit, broker, kind):
    migration = versioned("Migration", uuid="not a guest", instance_uuid="db")
    bodies = [
        cast("a", "rebuild_instance", instance=instance("web"), migration=migration, recreate=True),
        cast("b", "set_host_enabled", enabled=True),
        b"\xff not JSON",
        cast("c", "external_instance_event", instances=[instance("web"), instance("db")], events=[]),
        cast("d", "external_instance_event", instances=[instance("db")], events=[]),
        {"oslo.version": "2.0", "oslo.message": "[]"},
        cast("e", "confirm_resize", migration=migration),
        cast("f", "start_instance", instance=instance(7)),
    ]
    host = rabbit.host_with(bodies, kind)
    listed = (
        Message("a", "rebuild_instance", "web", "req-a"),
        Message("d", "external_instance_event", "db", "req-d"),
        Message("e", "confirm_resize", "db", "req-e"),
    )
    assert broker.peek(host) == broker.peek(host) == Queue(listed, consumers=0)
    assert broker.recall(host, {"b", "c", "f"}, go_ahead) == frozenset()
    assert rabbit.drain(host) == bodies


def test_a_recall_removes_only_the_named_messages_and_keeps_the_others_in_order(rabbit, broker, kind):
    bodies = starts(120)
    host = rabbit.host_with(bodies, kind)
    odd = {f"m{n}" for n in range(1, 120, 2)}
    broker.peek(host)
    assert broker.recall(host, {*odd, "never there"}, go_ahead) == odd
    assert broker.recall(host, {"m0", "m1"}, go_ahead) == {"m0"}
    assert rabbit.drain(host) == bodies[2::2]


def test_a_request_that_was_published_twice_is_listed_once_and_removed_twice(rabbit, broker, kind):
    host = rabbit.host_with(starts(1) * 2, kind)
    assert len(broker.peek(host).messages) == 1
    assert broker.recall(host, {"m0"}, go_ahead) == {"m0"}
    assert broker.peek(host) == Queue((), consumers=0)


def test_a_compressed_request_is_read(rabbit, broker):
    host = rabbit.host_with(starts(1), compression="gzip")
    assert broker.peek(host).messages == (Message("m0", "start_instance", "guest0", "req-m0"),)


def test_a_recall_that_is_no_longer_wanted_removes_nothing(rabbit, broker, kind):
    def too_late():
        raise NotSent("deposed")

    host = rabbit.host_with(starts(3), kind)
    with pytest.raises(NotSent, match="deposed"):
        broker.recall(host, {"m1"}, too_late)
    wait_for("the messages to return", lambda: rabbit.counts(host) == (3, 0), every=0.02)
    assert rabbit.drain(host) == starts(3)


def test_a_controller_that_dies_holding_the_messages_loses_none(rabbit, broker, kind):
    host = rabbit.host_with(starts(40), kind)
    broker.peek(host)
    code = (
        "import os, sys; from hacontroller.adapters.rabbit.broker import RabbitBroker; "
        "RabbitBroker([sys.argv[1]], 60).recall(sys.argv[2], {'m1'}, lambda: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", code, rabbit.url(), host]).returncode == 9
    wait_for("the messages to return", lambda: rabbit.counts(host) == (40, 0), every=0.02)
    assert rabbit.drain(host) == starts(40)


def test_an_ack_that_was_lost_is_not_reported_as_a_removal(rabbit, broker, kind, monkeypatch):
    host = rabbit.host_with(starts(3), kind)
    ack = amqp.Channel.basic_ack
    monkeypatch.setattr(amqp.Channel, "basic_ack", lambda channel, tag: tag == 1 or ack(channel, tag))
    assert broker.recall(host, {"m0", "m1"}, go_ahead) == {"m1"}
    assert rabbit.drain(host) == starts(3)[::2]


def test_a_request_that_arrives_during_a_recall_stays_behind_the_older_ones(rabbit, broker, kind):
    host = rabbit.host_with(starts(3), kind)
    assert broker.recall(host, {"m0"}, lambda: rabbit.host_with(starts(4)[3:], kind, host=host)) == {"m0"}
    assert rabbit.drain(host) == starts(4)[1:]


def test_a_queue_that_another_reader_holds_does_not_look_safely_empty(rabbit, broker, kind):
    host, seen = rabbit.host_with(starts(2), kind), []
    broker.recall(host, {"m0"}, lambda: seen.append(broker.peek(host)))
    assert seen == [Queue((), consumers=1)]


def test_a_request_that_a_silent_host_still_holds_is_not_reported_as_removed(rabbit, broker, kind):
    host = rabbit.host_with(starts(1), kind)
    with rabbit.channel() as channel:
        channel.basic_consume(f"compute.{host}", callback=lambda message: None)
        wait_for("the delivery", lambda: rabbit.counts(host) == (0, 1), every=0.02)
        assert broker.peek(host) == Queue((), consumers=1)
        assert broker.recall(host, {"m0"}, go_ahead) == frozenset()


def test_a_peek_and_a_recall_each_use_up_one_delivery_of_a_quorum_queue(rabbit, broker):
    host = rabbit.host_with(starts(2), "quorum", arguments={"x-delivery-limit": 20})
    broker.peek(host)
    broker.recall(host, {"m0"}, go_ahead)
    with rabbit.channel() as channel:
        assert channel.basic_get(f"compute.{host}").headers["x-delivery-count"] == 2


def test_a_queue_that_is_too_long_to_take_at_once_is_left_alone(rabbit, broker, monkeypatch):
    monkeypatch.setattr(broker_queue, "MAX_MESSAGES", 2)
    host = rabbit.host_with(starts(3))
    with pytest.raises(Unavailable, match="holds 3 messages"):
        broker.peek(host)
    assert rabbit.drain(host) == starts(3)


@pytest.mark.slow
def test_a_queue_that_has_expired_is_not_taken_for_empty(rabbit, broker, kind):
    host = rabbit.host_with([], kind, arguments={"x-expires": 1000})
    # A look would count as a use, so each comes after the queue's time is up.
    wait_for("the queue to expire", lambda: not broker.peek(host).exists, every=2)
    assert broker.peek(host) == Queue((), consumers=0, exists=False)


def test_the_queue_for_migrations_is_read_and_recalled_from_too(rabbit, broker, kind):
    host = rabbit.host_with(starts(1), kind)
    rabbit.host_with(
        [cast("x", "finish_resize", instance=instance("db"))], kind, host=host, topic="compute-alt"
    )
    assert [message.id for message in broker.peek(host).messages] == ["m0", "x"]
    assert broker.recall(host, {"x"}, go_ahead) == {"x"}
    assert [message.id for message in broker.peek(host).messages] == ["m0"]
