import errno
import os
import socket
import struct
import threading
from contextlib import closing

import pytest

from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.core.model.facts import Probing
from hacontroller.errors import Unavailable, UserError
from hacontroller.foresight.findings import Level, of_probes
from hafence import kdump, probes
from hafence.devices_file import load_devices
from hafence.probes import Probe
from tests.fencing.fakes import eventually
from tests.support.loopback import free_port, taken
from tests.support.packages import require

MAGIC = 0x1B302A40
ANNOUNCEMENT = struct.pack("<II", MAGIC, 1)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only names that resolve."""
    known, real = {}, socket.getaddrinfo

    def lookup(name, port, **options):
        return real(known.get(name, name), port, flags=socket.AI_NUMERICHOST, **options)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    return known


def written(rack, lines):
    """The first probe is on line 6."""
    path = rack.write("c1: {ip: bmc1}\nc2: {ip: bmc2}")
    path.write_text(path.read_text() + "probes:\n" + "".join(f"  {line}\n" for line in lines.split("\n")))
    return path


def fencer_with(rack, lines):
    return AgentFencer.from_file(written(rack, lines), 30)


@pytest.fixture
def silent():
    """An address that drops each SYN, because its backlog is full."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server, socket.socket() as first:
        first.connect(server.getsockname())
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def ping(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "ping").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ping").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.fixture
def fencer(rack):
    return fencer_with(rack, "c1: 127.0.0.1")


def test_probes_are_read_in_each_of_their_forms(rack):
    path = written(rack, 'c1: [127.0.0.1:22, store1, "::1", "[::1]:22", store1]\nc2: 127.0.0.2')
    assert load_devices(path).probes == {
        "c1": (Probe("127.0.0.1", 22), Probe("store1"), Probe("::1"), Probe("::1", 22)),
        "c2": (Probe("127.0.0.2"),),
    }


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("c11: [a]", 'line 6: c11 has probes, but is not under "hosts". Did you mean "c1"?'),
        ("c1: [a]\nc1: [b]", 'line 7: c1 is under "probes" twice'),
        ("c1: [a:22]\nc2: [a:22]", "line 7: c2 has the same probe as c1 on line 6"),
        ("- c1", '"probes" must map hosts to addresses'),
        ("c1: [a, b, c, d, e, f, g, h, i]", "over 8 probes"),
        *[
            (f"c1: {bad}", "line 6: a probe of c1 must be")
            for bad in ("", "a:0", "a:70000", "a:ssh", "-f", "a b", "a, b", "127.1", "[a: 22]", "tcp://a:22")
        ],
    ],
)
def test_a_probe_that_cannot_be_meant_is_refused(rack, lines, message):
    with pytest.raises(UserError) as caught:
        fencer_with(rack, lines)
    assert message in str(caught.value)


def test_a_host_with_no_probes_has_nothing_to_show(rack):
    assert fencer_with(rack, "").probe("c1") == Probing(0)


def test_a_connection_that_is_accepted_or_refused_is_a_sign_of_life(rack, names):
    names["store1"] = "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"store1:{server.getsockname()[1]}"
        fencer = fencer_with(rack, f"c1: [{address}]")
        assert fencer.probe("c1") == Probing(1, address)
    assert fencer.probe("c1") == Probing(1, address)


def test_a_host_that_answers_nothing_is_silent(rack, silent):
    assert fencer_with(rack, f"c1: [{silent}]").probe("c1") == Probing(1)


def test_one_answer_outweighs_silence_and_a_probe_that_cannot_be_made(rack, silent):
    alive = f"127.0.0.1:{free_port()}"
    probing = fencer_with(rack, f"c1: [{silent}, unknown:22, {alive}]").probe("c1")
    assert (probing.probes, probing.answer) == (3, alive)
    assert probing.broken.startswith("cannot probe c1 from this controller (unknown:22: ")
    assert [finding.level for finding in of_probes("c1", probing, is_alive=True)] == [Level.FAULT]


def test_a_quick_answer_does_not_hide_a_probe_that_fails_later(rack, request):
    fencer = fencer_with(rack, f"c1: [127.0.0.1:{free_port()}, 127.0.0.1]")
    ping = request.getfixturevalue("ping")  # which empties PATH
    ping("/bin/sleep 0.2; echo 'ping: cap_set_proc: Operation not permitted' >&2; exit 255")
    assert "(ping 127.0.0.1: " in fencer.probe("c1").broken


def test_all_of_a_hosts_probes_run_at_once(rack, monkeypatch):
    together = threading.Barrier(3, timeout=20)
    monkeypatch.setattr(probes, "_answers", lambda probe: together.wait() < 0)
    assert fencer_with(rack, "c1: [a, b, c]").probe("c1") == Probing(3)


def test_a_name_that_does_not_resolve_is_not_silence(rack, silent):
    with pytest.raises(Unavailable, match=r"cannot probe c1 from this controller \(unknown:22: "):
        fencer_with(rack, f"c1: [{silent}, unknown:22]").probe("c1")


def test_a_lookup_that_hangs_is_not_silence(fencer, monkeypatch):
    over = threading.Event()
    monkeypatch.setattr(probes, "WAIT_SECONDS", 0)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: over.wait(60))
    with pytest.raises(Unavailable, match="did not finish in time"):
        fencer.probe("c1")
    over.set()


@pytest.mark.parametrize("code", [errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EPERM])
def test_having_no_route_is_not_silence(rack, monkeypatch, code):
    monkeypatch.setattr(socket.socket, "connect_ex", lambda *_: code)
    with pytest.raises(Unavailable, match=os.strerror(code)):
        fencer_with(rack, "c1: [127.0.0.1:22]").probe("c1")


def test_a_neighbour_that_does_not_answer_arp_is_silent(rack, monkeypatch):
    monkeypatch.setattr(socket.socket, "getsockopt", lambda *_: errno.EHOSTUNREACH)
    assert fencer_with(rack, f"c1: [127.0.0.1:{free_port()}]").probe("c1") == Probing(1)


def test_the_real_ping_hears_a_live_host(fencer):
    require("iputils-ping")
    assert fencer.probe("c1") == Probing(1, "ping 127.0.0.1")


def test_a_ping_with_no_reply_is_silence(fencer, ping):
    ping("echo 'From 127.0.0.1 icmp_seq=1 Destination Host Unreachable'; exit 1")
    assert fencer.probe("c1") == Probing(1)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "there is no ping program"),
        ("echo 'ping: connect: Network is unreachable' >&2; exit 2", "Network is unreachable"),
        ("echo 'ping: sendmsg: Operation not permitted' >&2; exit 1", "not permitted"),
        ("echo 'From 127.0.0.1 icmp_seq=1 Destination Net Unreachable'; exit 1", "Network is unreachable"),
        ("exit 2", "exit status 2"),
    ],
)
def test_a_ping_that_could_not_be_sent_is_not_silence(fencer, ping, script, cause):
    if script:
        ping(script)
    with pytest.raises(Unavailable, match=cause):
        fencer.probe("c1")


def announce(port, sender, data=ANNOUNCEMENT):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind((sender, 0))
        sock.sendto(data, ("127.0.0.1", port))


@pytest.mark.parametrize("order", "<>")
def test_a_dump_is_matched_to_its_host_by_probe_address_or_by_name(rack, names, order):
    names["c2"], port = "127.0.0.3", free_port()
    with closing(fencer_with(rack, f"c1: [127.0.0.2:{free_port()}]")) as fencer:
        fencer.listen_for_dumps("127.0.0.1", port)
        announce(port, "127.0.0.2", struct.pack(f"{order}II", MAGIC, 1))
        assert eventually(lambda: fencer.probe("c1").dump_age is not None)
        assert fencer.probe("c2") == Probing(0)
        announce(port, "127.0.0.3", struct.pack(f"{order}II", MAGIC, 1))
        assert eventually(lambda: fencer.probe("c2").dump_age is not None)
    assert not taken(port, socket.SOCK_DGRAM)


def test_junk_on_the_kdump_port_is_ignored():
    port = free_port()
    with closing(kdump.KdumpListener("127.0.0.1", port)) as listener:
        for junk in (b"", ANNOUNCEMENT[:7], ANNOUNCEMENT * 900, struct.pack("<II", MAGIC, 2), b"12345678"):
            announce(port, "127.0.0.2", junk)
        announce(port, "127.0.0.3")
        assert eventually(lambda: listener.last_heard(["127.0.0.3"]))
        assert listener.last_heard(["127.0.0.2"]) is None


def test_senders_are_forgotten_when_there_are_too_many_or_after_long_silence(monkeypatch):
    monkeypatch.setattr(kdump, "MAX_SENDERS", 2)
    port = free_port()
    with closing(kdump.KdumpListener("127.0.0.1", port)) as listener:
        for last in (2, 3, 2, 4):
            announce(port, f"127.0.0.{last}")
        assert eventually(lambda: listener.last_heard(["::ffff:127.0.0.4"]))
        assert [bool(listener.last_heard([f"127.0.0.{last}"])) for last in (2, 3)] == [True, False]
        monkeypatch.setattr(kdump, "REMEMBER_SECONDS", 0)
        assert listener.last_heard(["127.0.0.4"]) is None


def test_a_kdump_port_that_is_in_use_stops_start_up(fencer):
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=r"Address already in use.*kdump_listen"):
            fencer.listen_for_dumps(*other.getsockname())
