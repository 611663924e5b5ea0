"""A real agent between real libvirtd and real etcd."""

import signal

import pytest

from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.core.model.claims import CrashKind
from tests.agent.hypervisor import GUEST, Hypervisor
from tests.etcd.waiting import eventually, throughout
from tests.lab.rig.real.install import obstacle
from tests.support.packages import cannot_run, require

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hypervisor():
    if reason := obstacle():
        cannot_run(reason)
    require("libvirt-daemon", "libvirt-clients", "python3-libvirt", "qemu-system-x86")
    with Hypervisor() as hypervisor:
        hypervisor.wait_until_up()
        yield hypervisor


@pytest.fixture
def host(hypervisor):
    yield hypervisor
    hypervisor.remove()


@pytest.fixture
def watch(host, settings, start_agent, claims):
    def start():
        agent = start_agent(settings, f"libvirt_uri = {host.read_only_uri}", environment=host.environment)
        eventually(lambda: claims() and claims().watches_guests)
        return agent

    return start


def boot(host, **options):
    host.define(**options)
    host.virsh("start", GUEST)


def send(number):
    return lambda host: host.process("qemu").send_signal(number)


def order(word):
    return lambda host: host.virsh(word, GUEST)


def fail_to_start(host):
    host.virsh("destroy", GUEST)
    host.define(more="<disk type='file'><source file='/etc'/><target dev='vda'/></disk>")
    host.virsh("start", GUEST, check=False)


kill = send(signal.SIGKILL)
CRASHES = {
    "SIGKILL": (kill, {}, CrashKind.KILLED),
    "segfault": (send(signal.SIGSEGV), {}, CrashKind.KILLED),
    "panic": (Hypervisor.panic, {}, CrashKind.PANICKED),
    "panic, preserved": (Hypervisor.panic, {"on_crash": "preserve"}, CrashKind.PANICKED),
    "watchdog, off": (Hypervisor.fire_watchdog, {"watchdog": "poweroff"}, CrashKind.WATCHDOG),
    "watchdog, paused": (Hypervisor.fire_watchdog, {"watchdog": "pause"}, CrashKind.WATCHDOG),
}


@pytest.mark.parametrize(("crash", "options", "kind"), CRASHES.values(), ids=CRASHES)
def test_a_crash_is_claimed_through_novas_stop_until_the_guest_starts(
    host, watch, claims, crash, options, kind
):
    watch()
    boot(host, **options)
    crash(host)
    [claimed] = eventually(lambda: claims().crashes)
    assert (claimed.guest, claimed.kind) == (GUEST, kind)
    host.virsh("destroy", GUEST, check=False)
    throughout(1, lambda: claims().crashes == (claimed,))
    host.virsh("start", GUEST)
    eventually(lambda: not claims().crashes)


def test_no_other_way_to_stop_is_claimed(host, watch, claims):
    agent = watch()
    for stop, state in [
        (Hypervisor.power_off, "shut off (shutdown)"),
        (send(signal.SIGTERM), "shut off (shutdown)"),
        (order("destroy"), "shut off (destroyed)"),
        (order("managedsave"), "shut off (saved)"),
        (order("suspend"), "paused (user)"),
        (fail_to_start, "shut off (failed)"),
        (Hypervisor.fire_watchdog, "running (booted)"),
    ]:
        boot(host)
        stop(host)
        eventually(lambda state=state: host.state() == state)
        throughout(1, lambda: claims().watches_guests and not claims().crashes)
        host.remove()
    assert "crashed" not in agent.log


def test_an_earlier_crash_is_found_and_the_next_one_has_another_id(host, watch, claims):
    boot(host)
    kill(host)
    agent = watch()
    [first] = eventually(lambda: claims().crashes)
    agent.process.send_signal(signal.SIGSTOP)  # so that it never sees the guest run
    try:
        host.virsh("start", GUEST)
        kill(host)
        eventually(lambda: host.state() == "shut off (crashed)")
    finally:
        agent.process.send_signal(signal.SIGCONT)
    eventually(lambda: claims() and claims().crashes not in ((), (first,)))
    host.virsh("undefine", GUEST)
    eventually(lambda: claims() and not claims().crashes)


def test_a_crash_while_libvirtd_is_down_is_found_and_outlasts_its_next_restart(host, watch, claims):
    boot(host)
    watch()
    with host.down():
        eventually(lambda: "libvirt does not answer" in claims().trouble)
        kill(host)
    crashes = eventually(lambda: claims().crashes)
    with host.down():
        eventually(lambda: not claims().watches_guests)
    eventually(lambda: claims().watches_guests)
    assert (host.state(), claims().crashes) == ("shut off (unknown)", crashes)


def test_a_libvirtd_that_hangs_holds_up_neither_a_beat_nor_a_stop(host, watch, claims, client):
    agent = watch()
    with host.hung():
        eventually(lambda: "has not answered" in claims().trouble)
        assert not claims().watches_guests
    eventually(lambda: claims().watches_guests)
    with host.hung():
        eventually(lambda: not claims().watches_guests)
        assert agent.stop() == 0
    assert "joined again" not in agent.log
    assert "compute1" in EtcdHeartbeats(client).read().stopped_cleanly
