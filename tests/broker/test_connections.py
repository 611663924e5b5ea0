import socket
import threading
import traceback

import amqp
import pytest

from hacontroller.adapters.rabbit.broker import RabbitBroker
from hacontroller.adapters.rabbit.url import Cell, Node, parse_transport_url
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.daemon import service
from hacontroller.errors import Unavailable, UserError
from hacontroller.foresight import versions
from hacontroller.settings import ControllerSettings, EtcdSettings
from tests.broker.rabbit import ESCAPED, starts
from tests.support.loopback import free_port
from tests.support.waiting import wait_for


def failure(kind, call, *arguments):
    with pytest.raises(kind) as caught:
        call(*arguments)
    assert "hunter" not in "".join(traceback.format_exception(caught.value, limit=0))
    return str(caught.value)


@pytest.fixture
def mute_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_a_url_is_read_as_nova_reads_it():
    cell = parse_transport_url("rabbit://a%40b:p%2Fq:r@s@mq1:5673,c:d@[::1]/cell%2F2?heartbeat_rate=3")
    assert cell == Cell((Node("mq1", 5673, "a@b", "p/q:r@s"), Node("[::1]", 5672, "c", "d")), "cell/2", None)
    assert {parse_transport_url(f"rabbit://mq{end}").virtual_host for end in ("", "/", "//", "/%2F")} == {"/"}


@pytest.mark.parametrize(
    "url",
    [
        "kafka://u:hunter2@mq/",
        "rabbit://u:hunter2",
        "rabbit://u:12/hunter2@mq/",
        "rabbit://u:12,hunter2@mq/",
        "rabbit://u:12?hunter2@mq/",
        "rabbit://u:hunter2#1@mq/",
        "rabbit://u:hunter2@mq:99999/",
        "rabbit://u:hunter2@/",
        "rabbit://,/",
        "rabbit://u:hunter2@mq/?ssl=maybe",
        "rabbit://u:hunter2@mq/?rabbit_quorum_delivery_limit=none",
        "rabbit://u:hunter2@mq/?rabbit_quorum_delivery_limit=-2",
        "rabbit://u:hunter2@mq/?ssl_ca_file=/ca.pem",
        "rabbit://u:hunter2@mq/?ssl=1&ssl_ca_file=ca.pem",
        "rabbit://u:hunter2@mq/?ssl=1&ssl_ca_file=/no/such/ca.pem",
    ],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(url):
    assert "transport_url" in failure(UserError, RabbitBroker, [url])


def test_a_wrong_password_or_virtual_host_is_the_operators_to_fix_even_if_a_cell_is_down(rabbit):
    down, wrong = rabbit.url(port=free_port()), rabbit.url().replace(ESCAPED, "hunter3")
    assert "refused the user or password" in failure(UserError, RabbitBroker([down, wrong]).verify)
    assert 'no virtual host "cell9"' in failure(UserError, RabbitBroker([rabbit.url("cell9")]).verify)
    assert "refused the user or password" in failure(Unavailable, RabbitBroker([wrong]).peek, "c1")


def test_check_takes_this_broker_for_tested(rabbit):
    (version,) = RabbitBroker([rabbit.url()]).verify()
    assert versions.RABBITMQ.includes(version)


def test_a_node_that_is_down_is_passed_over(rabbit):
    broker = RabbitBroker([rabbit.url().replace("//", f"//ha:{ESCAPED}@127.0.0.1:{free_port()},")])
    assert broker.verify() == {rabbit.version()}
    assert ["Connection refused" in each for each in broker.survey().failures] == [True]
    assert len(broker.peek(rabbit.host_with(starts(1))).messages) == 1


def test_the_queue_is_found_in_whichever_cell_has_it(rabbit):
    broker = RabbitBroker([rabbit.url(port=free_port()), rabbit.url(), rabbit.url("cell%2F2")])
    host = rabbit.host_with(starts(2), cell="cell/2")
    assert broker.recall(host, {"m0"}, lambda: None) == {"m0"}
    rabbit.host_with([], host=host)  # as if it had once been in the first cell
    both = RabbitBroker([rabbit.url(), rabbit.url("cell%2F2")])
    assert [message.id for message in both.peek(host).messages] == ["m1"]
    assert "Connection refused" in failure(Unavailable, broker.verify)


def test_an_empty_queue_does_not_stand_in_for_a_cell_that_cannot_be_reached(rabbit):
    broker = RabbitBroker([rabbit.url(port=free_port()), rabbit.url()])
    for host in (rabbit.host_with([]), "in-the-dead-cell"):
        assert "Connection refused" in failure(Unavailable, broker.peek, host)


def test_a_purge_spares_what_a_dead_hosts_connection_holds_so_we_advise_deleting_the_queue(rabbit):
    purged, deleted = rabbit.host_with(starts(1)), rabbit.host_with(starts(1))
    with rabbit.channel() as dead, rabbit.channel() as operator:
        assert all(dead.basic_get(f"compute.{host}") for host in (purged, deleted))
        operator.queue_purge(f"compute.{purged}")
        operator.queue_delete(f"compute.{deleted}")
    rabbit.host_with([], host=deleted)  # as its nova-compute does when it starts
    wait_for("the message to come back", lambda: rabbit.counts(purged) == (1, 0), seconds=30)
    assert rabbit.counts(deleted) == (0, 0)


def test_a_queue_that_is_in_no_cell_is_not_taken_for_empty_and_is_not_made(rabbit):
    broker = RabbitBroker([rabbit.url().replace("//ha:", "//nova:")])
    assert not broker.peek("c9").exists
    assert broker.recall("c9", {"m0"}, lambda: None) == set()
    with pytest.raises(amqp.NotFound):
        rabbit.counts("c9")


def test_tls_checks_the_brokers_certificate_and_its_name(rabbit):
    host = rabbit.host_with(starts(1))
    trusting = rabbit.url(f"?ssl=true&ssl_ca_file={rabbit.authority.certificate}", rabbit.tls_port)
    misnamed = trusting.replace("127.0.0.1", "localhost")
    for url in (trusting, f"{misnamed}&ssl_enforce_hostname_verification=false"):
        assert len(RabbitBroker([url]).peek(host).messages) == 1
    for url in (misnamed, rabbit.url("?ssl=1", rabbit.tls_port)):
        assert "not trusted" in failure(UserError, RabbitBroker([url]).verify)


def test_a_mistake_about_tls_is_named_and_does_not_stop_a_controller(rabbit):
    plain_on_tls, tls_on_plain = rabbit.url(port=rabbit.tls_port), rabbit.url("?ssl=true")
    assert "Add ?ssl=true" in failure(Unavailable, RabbitBroker([plain_on_tls]).verify)
    assert "does not use TLS" in failure(Unavailable, RabbitBroker([tls_on_plain]).verify)


def test_a_port_that_never_greets_is_given_up_on(mute_port):
    broker = RabbitBroker([f"rabbit://u:hunter2@127.0.0.1:{mute_port}/"], timeout=0.2)
    assert f"RabbitMQ at 127.0.0.1:{mute_port}" in failure(Unavailable, broker.peek, "c1")


def test_a_broker_that_freezes_during_a_recall_is_given_up_on_and_keeps_the_rest(rabbit):
    host, broker = rabbit.host_with(starts(2)), RabbitBroker([rabbit.url()], timeout=1.5)
    try:
        cause = failure(Unavailable, broker.recall, host, {"m0"}, lambda: rabbit.processes.pause("rabbitmq"))
    finally:
        rabbit.processes.resume("rabbitmq")
    assert "gave no answer within 1.5 s" in cause
    wait_for("the connection to be dropped", lambda: rabbit.counts(host)[1] == 0, every=0.02)
    assert rabbit.drain(host)[-1] == starts(2)[1]


def service_with(url, tmp_path):
    """Its etcd is down, so it goes on starting until it is stopped."""
    etcd = EtcdSettings((f"http://127.0.0.1:{free_port()}",))
    policy = Policy(Storage.SHARED)
    settings = ControllerSettings("ha1", etcd, "lab", tmp_path, 60, ("127.0.0.1", 0), policy, (url,))
    return service.Service(settings, cloud=Nothing(), fencer=Nothing())


class Nothing:
    def levels(self):
        return {}


def test_a_wrong_password_stops_the_controller(rabbit, tmp_path):
    starting = service_with(rabbit.url().replace(ESCAPED, "hunter3"), tmp_path)
    assert "refused the user or password" in failure(UserError, starting.run, lambda: None)


def test_a_broker_that_hangs_does_not_hold_up_start_up_and_ends_in_a_warning(tmp_path, monkeypatch, caplog):
    started = threading.Event()

    def hang(_broker):
        if started.wait(60):
            raise Unavailable("it is down")

    def verify_cloud():
        started.set()
        wait_for("the warning", lambda: "starting without RabbitMQ: it is down" in caplog.text, every=0.02)
        starting.stop()

    monkeypatch.setattr(RabbitBroker, "verify", hang)
    starting = service_with("rabbit://127.0.0.1:1/", tmp_path)
    starting.run(verify_cloud)
    assert [each.levelname for each in caplog.records if "broker" in each.message] == ["WARNING"]
