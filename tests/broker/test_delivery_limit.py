"""A quorum queue drops a message that is read too often. No reading of ours may be the cause."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from hacontroller.adapters.etcd.delivery_counts import EtcdDeliveryCounts
from hacontroller.adapters.etcd.keys import encode, pairs_in
from hacontroller.adapters.rabbit.broker import RabbitBroker
from hacontroller.core.model.facts import Queue
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.daemon.service import Service
from hacontroller.errors import NotSent, Unavailable
from hacontroller.settings import ControllerSettings
from tests.broker.rabbit import starts
from tests.broker.test_connections import Nothing
from tests.etcd.cluster import AGENT
from tests.support.loopback import free_port
from tests.support.waiting import wait_for

SPENT = "is no longer read"


@pytest.fixture
def controller(rabbit, etcd):
    """Each call gives the broker of a controller that has just started."""

    def start(limit=0, **etcd_settings):
        url = rabbit.url(f"?rabbit_quorum_delivery_limit={limit}")
        return RabbitBroker([url], 60, EtcdDeliveryCounts(etcd.client(**etcd_settings)))

    return start


def limited(rabbit, bodies, limit):
    return rabbit.host_with(bodies, "quorum", arguments={"x-delivery-limit": limit})


def answers(count, call):
    """Of this many tries, those that were not refused."""
    given = []
    for _ in range(count):
        try:
            given.append(call())
        except Unavailable as error:
            assert SPENT in str(error)
    return given


def spent(rabbit, controller):
    host = limited(rabbit, starts(1), 2)
    assert len(answers(3, lambda: controller(2).peek(host))) == 2
    return host


def stored(etcd, host):
    client = etcd.client()
    pairs = (pair for page in client.pages(client.layout.deliveries) for pair in pairs_in(page))
    return {pair.key: pair.value for pair in pairs if pair.key.endswith(host.encode())}


@pytest.mark.parametrize("way", ["close", "reject", "nack"])
def test_rabbitmq_counts_every_way_of_putting_a_message_back(rabbit, way):
    host = limited(rabbit, starts(1), 2)
    for left in (1, 1, 0):
        with rabbit.channel() as channel:
            tag = channel.basic_get(f"compute.{host}").delivery_tag
            if way == "reject":
                channel.basic_reject(tag, requeue=True)
            elif way == "nack":  # for which py-amqp has no method
                channel.send_method((60, 120), "Lbb", (tag, False, True))
            channel.close()
        wait_for("the return", lambda left=left: rabbit.counts(host) == (left, 0), every=0.02)
    assert rabbit.drain(host) == []


def test_thirty_controllers_in_turn_look_at_a_queue_with_default_settings_and_lose_nothing(
    rabbit, controller, kind
):
    host = rabbit.host_with(starts(2), kind)
    seen = answers(30, lambda: controller().peek(host))
    assert len(seen) == (16 if kind == "quorum" and rabbit.version().startswith("4.") else 30)
    assert {len(queue.messages) for queue in seen} == {2}
    assert rabbit.drain(host) == starts(2)


def test_recalls_do_not_wear_out_the_message_that_stays(rabbit, controller):
    host, ids = limited(rabbit, starts(9), 5), iter(f"m{n}" for n in range(1, 9))
    removed = answers(8, lambda: controller(5).recall(host, {next(ids)}, lambda: None))
    assert removed == [{"m1"}, {"m2"}, {"m3"}, {"m4"}]
    assert rabbit.drain(host) == starts(1) + starts(9)[5:]


def test_recalls_that_are_called_off_count_too(rabbit, controller):
    def too_late():
        raise NotSent("deposed")

    host = limited(rabbit, starts(1), 2)
    for cause in ("deposed", "deposed", SPENT, SPENT):
        with pytest.raises(Unavailable, match=cause):
            controller(2).recall(host, {"m0"}, too_late)
        wait_for("the return", lambda: rabbit.counts(host) == (1, 0), every=0.02)
    assert rabbit.drain(host) == starts(1)


def test_a_controller_that_dies_at_every_reading_loses_nothing(rabbit, etcd):
    host, settings = limited(rabbit, starts(2), 2), etcd.settings()
    code = f"""
import os
from hacontroller.adapters.etcd.client import EtcdClient, EtcdSettings
from hacontroller.adapters.etcd.delivery_counts import EtcdDeliveryCounts
from hacontroller.adapters.rabbit.broker import RabbitBroker
etcd = EtcdSettings({settings.endpoints}, username="{settings.username}", password="{settings.password}")
counts = EtcdDeliveryCounts(EtcdClient(etcd))
RabbitBroker([os.environ["URL"]], 60, counts).recall("{host}", ["m1"], lambda: os._exit(9))
"""
    environment = os.environ | {"URL": rabbit.url("?rabbit_quorum_delivery_limit=2")}
    for status in (9, 9, 1):
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        wait_for("the return", lambda: rabbit.counts(host) == (2, 0), every=0.02)
    assert SPENT in done.stderr
    assert rabbit.drain(host) == starts(2)


def test_the_daemon_keeps_its_counts_in_etcd(rabbit, etcd, tmp_path):
    host, urls = limited(rabbit, starts(1), 2), (rabbit.url("?rabbit_quorum_delivery_limit=2"),)
    policy, listen = Policy(Storage.SHARED), ("127.0.0.1", 0)
    settings = ControllerSettings("ha1", etcd.settings(), "lab", tmp_path, 60, listen, policy, urls)
    assert len(answers(4, lambda: Service(settings, Nothing(), Nothing())._ports.broker.peek(host))) == 2
    key = f"/hacontroller/deliveries/127.0.0.1:{rabbit.port}/%2F/compute.{host}".encode()
    assert stored(etcd, host) == {key: b'{"format": 1, "used": 2, "reading": false}'}


def test_the_count_is_learnt_again_after_etcd_has_lost_it(rabbit, controller):
    host = limited(rabbit, starts(1), 5)
    assert len(answers(5, lambda: controller(5).peek(host))) == 4
    assert len(answers(5, lambda: controller(5, user="root", prefix="emptied").peek(host))) == 1
    assert rabbit.drain(host) == starts(1)


def test_a_count_that_cannot_be_understood_is_taken_as_used_up(rabbit, etcd, controller):
    host = limited(rabbit, starts(1), 5)
    controller(5).peek(host)
    (key,) = stored(etcd, host)
    etcd.client().write("kv/put", {"key": encode(key), "value": encode(b'{"format": 2}')})
    assert answers(1, lambda: controller(5).peek(host)) == []


@pytest.mark.parametrize("trouble", ["down", "forbidden"])
def test_a_reading_that_cannot_be_counted_is_not_made(rabbit, controller, trouble):
    host = limited(rabbit, starts(1), 5)
    etcd = {"endpoints": (f"http://127.0.0.1:{free_port()}",)} if trouble == "down" else {"user": AGENT}
    with pytest.raises(Unavailable, match="cannot be stored in etcd"):
        controller(5, **etcd).peek(host)
    with rabbit.channel() as channel:
        assert not channel.basic_get(f"compute.{host}").delivery_info["redelivered"]


def test_a_queue_that_was_emptied_is_read_again(rabbit, etcd, controller):
    host = spent(rabbit, controller)
    rabbit.drain(host)
    assert controller(2).peek(host) == Queue((), consumers=0)
    assert stored(etcd, host) == {}
    rabbit.host_with(starts(1), "quorum", host=host, arguments={"x-delivery-limit": 2})
    assert len(controller(2).peek(host).messages) == 1


def test_a_host_that_came_back_and_read_its_queue_starts_afresh(rabbit, etcd, controller):
    host = spent(rabbit, controller)
    with rabbit.channel() as channel:
        channel.basic_consume(f"compute.{host}", no_ack=True, callback=lambda message: None)
        wait_for("the delivery", lambda: rabbit.counts(host) == (0, 1), every=0.02)
        assert controller(2).peek(host) == Queue((), consumers=1)
    assert stored(etcd, host) == {}


def test_a_queue_that_another_controller_holds_does_not_start_afresh(rabbit, controller):
    def look_and_die():
        assert controller(1).peek(host) == Queue((), consumers=1)
        raise NotSent("deposed")

    host = limited(rabbit, starts(1), 1)
    with suppress(NotSent):
        controller(1).recall(host, {"m0"}, look_and_die)
    wait_for("the return", lambda: rabbit.counts(host) == (1, 0), every=0.02)
    assert answers(1, lambda: controller(1).peek(host)) == []
    assert rabbit.drain(host) == starts(1)


def test_a_classic_queue_with_a_hung_consumer_is_read_without_end(rabbit, controller):
    host = rabbit.host_with(starts(2))
    with rabbit.channel() as channel:
        channel.basic_qos(0, 1, False)
        channel.basic_consume(f"compute.{host}", callback=lambda message: None)
        wait_for("the delivery", lambda: rabbit.counts(host) == (1, 1), every=0.02)
        assert len(answers(6, lambda: controller(3).peek(host))) == 6


def test_a_limit_that_was_lifted_lets_a_spent_queue_be_read(rabbit, controller):
    host = limited(rabbit, starts(1), 100)
    assert len(answers(3, lambda: controller(2).peek(host))) == 2
    assert len(answers(22, lambda: controller(-1).peek(host))) == 22
    assert rabbit.drain(host) == starts(1)


def test_a_message_lost_to_a_limit_that_nobody_told_us_of_is_logged(rabbit, controller, caplog):
    host = limited(rabbit, starts(2), 2)
    controller().peek(host)
    controller().recall(host, {"m1"}, lambda: None)
    assert "lost" not in caplog.text
    controller().peek(host)
    assert "lost 1 of its messages" in caplog.text
    assert "limit is 2 or less" in caplog.text
