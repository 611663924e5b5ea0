"""Beginnings and endings that several scenarios have in common."""

from hacontroller.core.model.facts import Aggregate
from hacontroller.sim.machines import QUICKEST_RESET_SECONDS, Trouble
from hacontroller.sim.scenarios import WARM_UP_SECONDS
from tests.scenarios.stage import cloud, evacuation, host, recover, runs_on, wait


def unwatched_cloud(guests=1, hosts=5, **policy):
    """For what must be so before a controller starts. Its ticks are coarse, which makes it quick."""
    sim = cloud(guests, hosts, controllers=0, warm_up=0, **policy)
    sim.tick_seconds = 1
    return sim


def watch(sim, controllers=1):
    for number in range(controllers):
        sim.start_controller(f"ha{number + 1}")
    sim.run(WARM_UP_SECONDS)
    return sim


def quick_cloud(guests=1, hosts=5, controllers=1, **policy):
    return watch(unwatched_cloud(guests, hosts, **policy), controllers)


def add_aggregate(sim, hosts, metadata):
    sim.nova.aggregates += (Aggregate(f"rack{len(sim.nova.aggregates) + 1}", frozenset(hosts), metadata),)


def go_off(sim, *names):
    for name in names or ["compute1"]:
        sim.machines[name].power_off()


def suffer(sim, trouble, *names):
    for name in names or ["compute1"]:
        sim.machines[name].suffer(trouble)


def others(sim):
    return [machine for name, machine in sim.machines.items() if name != "compute1"]


def order(sim, verb, *names):
    sim.operator.order_hosts(verb, names or ["compute1"])


def host_becomes(sim, state, name="compute1", seconds=300):
    wait(sim, lambda: host(sim, name)["state"] == state, seconds)
    return host(sim, name)


def guest_becomes(sim, state, guest="guest-1", seconds=300):
    wait(sim, lambda: evacuation(sim, guest)["state"] == state, seconds)
    return evacuation(sim, guest)


def incident(sim, name="compute1"):
    """The host's latest."""
    incidents = [record for record in sim.referee.stored.values() if record.get("host") == name]
    return max(incidents, key=lambda record: record["opened_at"], default={"state": None})


def alert(record):
    """The code of what the operator is called to look at, or nothing."""
    return record["code"] if record["alert"] else ""


def alerts(sim):
    return {key: alert(record) for key, record in sim.referee.stored.items() if record["alert"]}


def notices(sim):
    """Their words, since they all share one code."""
    record = sim.referee.stored.get("notices")
    return record["reason"] if record and record["alert"] else ""


def codes(record):
    return [event["code"] for event in record["history"]]


def told(record):
    return "\n".join(event["reason"] for event in record["history"])


def destinations(sim, guest="guest-1"):
    return [request.machine and request.machine.name for request in sim.nova.guests[guest].requests]


def disabled_hosts(sim):
    return [name for name, service in sim.nova.services.items() if service.disabled]


def excluded(sim):
    return [name for name, service in sim.nova.services.items() if service.excluded]


def let_time_pass(sim, seconds):
    """With the coarsest ticks that leave no gap in the leader's view."""
    usual, sim.tick_seconds = sim.tick_seconds, 2.5
    sim.run(seconds)
    sim.tick_seconds = usual


def reset(sim, name="compute1"):
    """A reboot that is over before the host can be fenced."""
    sim.machines[name].reboot(QUICKEST_RESET_SECONDS)


def dies_as_the_calls_go_out(sim, name, trouble=None):
    """Too late for the controller to know, and a minute before Nova does."""
    machine = sim.machines[name]
    strike = (lambda: machine.suffer(trouble)) if trouble else machine.power_off
    sim.referee.ambushes.setdefault("sent", []).append(strike)


def double_failure(sim):
    """The scheduler sends the guests of compute1 to compute2, which has just gone off."""
    dies_as_the_calls_go_out(sim, "compute2")
    go_off(sim)
    recover(sim)
    assert destinations(sim)[0] == "compute2"


def come_back(sim, *names, seconds=900):
    def is_in_service(name):
        service, alive = sim.nova.services[name], not sim.machines[name].is_dead
        return alive and host(sim, name)["state"] == "up" and not (service.forced_down or service.disabled)

    wait(sim, lambda: all(map(is_in_service, names or ["compute1"])), seconds)


def stays_off(sim, name="compute1", seconds=120):
    """Returns its alert."""
    assert not sim.run_until(lambda: sim.machines[name].powered, seconds, every=1), "\n".join(sim.story())
    return alert(host(sim, name))


def leftovers(sim):
    """Whatever the lab's verdict would object to."""
    found = [f"a record from {row.source} is {row.status}" for row in sim.nova.migrations if row.is_open]
    for guest in sim.nova.guests.values():
        running = sim.referee.should_run[guest.id]
        right = ([guest.host] * running, {guest.host}, "active" if running else "stopped", None)
        seen = (runs_on(sim, guest.id), guest.allocated_on, guest.vm_state, guest.task_state)
        if seen != right:
            found.append(f"{guest.name} on {guest.host}: {seen}")
    return found


def hang(sim, *names):
    suffer(sim, Trouble.HUNG, *names)
