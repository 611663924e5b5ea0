"""How fast a controller answers the loss of a host, of a rack, and of its leader."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import pairwise

from hacontroller.core.model.policy import Policy
from tests.bench.figures import Figure
from tests.bench.scale.outage import Outage
from tests.bench.scale.remote import Remote
from tests.bench.scale.served_cloud import ServedCloud

RACK_HOSTS, RACK_GUESTS_A_HOST = 40, 50
_HOSTS_USED_UP_BY_A_TAKEOVER = 2  # their guests land between one kill and the next


def one_host_off(deployment, runs):
    title = f"One of {deployment.size:,} goes off"
    for _ in range(runs):
        outage = Outage(deployment, deployment.take_hosts(1))
        outage.finish()
        fenced, marked = outage.became("fenced"), outage.first_call("set_service")
        ends = {
            "detect": outage.became("suspect"),
            "fence": fenced,
            "mark down": marked,
            "list": max(marked, outage.became("pending")),  # the two calls are made side by side
            "send": outage.first_call("evacuate"),
        }
        yield Figure(f"{title}: to the first call", ends["send"], "s", 10)
        for phase, (start, end) in zip(ends, pairwise([0, *ends.values()]), strict=True):
            yield Figure(f"{title}:   {phase}", end - start, "s")
        yield Figure(f"{title}: until all its guests run", outage.wait_until_running(), "s")


def rack_off(deployment, runs, hosts=RACK_HOSTS, guests_a_host=RACK_GUESTS_A_HOST):
    title = f"A rack of {hosts} with {hosts * guests_a_host:,} guests"
    for _ in range(runs):
        before = deployment.leader().usage()
        with _in_real_time(deployment), ThreadPoolExecutor() as pool:
            # It only waits, so it runs at the same time, on a cloud of its own.
            bare = pool.submit(_bare_rack, hosts, guests_a_host)
            outage = Outage(deployment, deployment.take_hosts(hosts), guests_a_host)
            outage.finish()
        after = deployment.leader().usage()
        fenced = [outage.became("fenced", host) for host in outage.hosts]
        calls, guests = [call.name for call in outage.calls()], len(outage.guests)
        yield Figure(f"{title}: to the last host fenced", max(fenced), "s")
        yield Figure(f"{title}: first to last fenced", max(fenced) - min(fenced), "s")
        yield Figure(f"{title}: to the first call", outage.first_call("evacuate"), "s")
        yield Figure(f"{title}: until all run", outage.wait_until_running(), "s")
        ours = outage.wait_until_running() - outage.first_call("evacuate")
        yield Figure(f"{title}: bare calls", bare.result(), "s")
        yield Figure(f"{title}: our time over theirs", ours / bare.result(), "x", 1.15)
        yield Figure(f"{title}: evacuate calls", calls.count("evacuate") / guests, "a guest", 1)
        yield Figure(f"{title}: all calls", len(calls) / guests, "a guest", 3)
        for name, count in Counter(calls).most_common(8):
            yield Figure(f"{title}:   {name}", count / guests, "a guest")
        percent = 100 * (after.cpu_seconds - before.cpu_seconds) / (after.at - before.at)
        yield Figure(f"{title}: the daemon's CPU", percent, "% of core")
        yield Figure(f"{title}: resident memory after", after.resident_mib, "MiB")
        yield Figure(f"{title}: leases lost", deployment.terms_since(outage.began_at), "times", 0)


@contextmanager
def _in_real_time(deployment):
    deployment.cloud.take_real_time()
    yield
    deployment.cloud.take_real_time(False)


def _bare_rack(hosts, guests_a_host):
    names = [f"compute{number}" for number in range(1, 10 * hosts + 1)]
    with Remote(ServedCloud, names) as cloud:
        cloud.take_real_time()
        for name in names[-hosts:]:
            cloud.fill(name, guests_a_host)
        return cloud.evacuate_barely(names[-hosts:], Policy.max_in_flight)


def one_host_in_trouble(deployment, runs):
    """Two hosts go off together, with and without a fault for the first. The second is timed."""
    for _ in range(runs):
        usual_call, usual_end = _bystander(deployment, lambda *_: nullcontext())
        yield Figure("Two hosts are suspect: to one's first call", usual_call, "s")
        yield Figure("Two hosts are suspect: until its guests run", usual_end, "s")
        for title, fault in (
            ("The other's BMC hangs", _bmc_hangs),
            ("Nova is slow for the other", _slow_nova),
        ):
            call, end = _bystander(deployment, fault)
            yield Figure(f"{title}: first call later by", call - usual_call, "s", 0.3)
            yield Figure(f"{title}: guests run later by", end - usual_end, "s")


def _bystander(deployment, fault):
    troubled, bystander = deployment.take_hosts(2)
    with fault(deployment, troubled):
        outage = Outage(deployment, [troubled, bystander])
        running = outage.wait_until_running(bystander)
    outage.finish()
    noticed = outage.became("suspect", bystander)  # a lease ends up to a second sooner or later by chance
    return outage.first_call("evacuate", bystander) - noticed, running - noticed


def _bmc_hangs(deployment, host):
    deployment.cloud.make_emptiest(host)  # so that going ahead blindly would send the guests to it
    return deployment.bmcs.hanging(host)


@contextmanager
def _slow_nova(deployment, host):
    deployment.cloud.be_slow_for(host)
    yield
    deployment.cloud.be_slow_for(None)


def leader_killed(deployment, runs, hosts=RACK_HOSTS, guests_a_host=RACK_GUESTS_A_HOST):
    """One rack serves every run: each new leader is killed in turn, once it has begun to send."""
    standbys = [deployment.start_daemon() for _ in range(runs)]
    deployment.wait("the standbys", lambda: all(daemon.said_at("standing by") for daemon in standbys))
    victims = deployment.take_hosts(hosts + runs * _HOSTS_USED_UP_BY_A_TAKEOVER)
    outage = Outage(deployment, victims, guests_a_host)
    deployment.wait("every guest to have a record", lambda: _found(outage) == len(outage.guests))
    _next_evacuate_call(deployment, outage.began_at)
    for _ in range(runs):
        deployment.kill(deployment.leader())
        killed_at, left_open = time.time(), outage.open_evacuations()
        leading_at = _next_term(deployment, killed_at)
        called_at = _next_evacuate_call(deployment, leading_at)
        yield Figure("The leader is killed: evacuations open", left_open, "guests")
        yield Figure("The leader is killed: to a standby leading", leading_at - killed_at, "s", 10)
        yield Figure("The leader is killed: to its first evacuate call", called_at - killed_at, "s")
    deployment.replace_daemons(max_in_flight=256)  # the rest is checked but not timed, so it may hurry
    outage.finish()
    deployment.replace_daemons()


def _found(outage):
    return sum(line.change == "-> pending" for line in outage.lines())


def _next_term(deployment, since):
    def begun_at():
        return next(
            (line.at for line in deployment.lines_since(since) if line.cause.startswith("leading")), None
        )

    return deployment.wait("a new leader", begun_at)


def _next_evacuate_call(deployment, since):
    def made_at():
        return next(
            (call.at for call in deployment.cloud.calls_since(since) if call.name == "evacuate"), None
        )

    return deployment.wait("an evacuate call", made_at)
