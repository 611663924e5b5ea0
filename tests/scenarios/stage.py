"""What the scenarios share. The referee checks the five promises all through each of them."""

from hacontroller.core.model.policy import Policy, Storage
from hacontroller.sim.scenarios import WARM_UP_SECONDS
from hacontroller.sim.simulation import Simulation


def cloud(guests=3, hosts=5, controllers=1, warm_up=WARM_UP_SECONDS, **policy):
    """Every guest runs on compute1."""
    sim = Simulation(hosts, Policy(**{"ephemeral_storage": Storage.SHARED} | policy))
    sim.boot("compute1", guests)
    for number in range(controllers):
        sim.start_controller(f"ha{number + 1}")
    sim.run(warm_up)
    return sim


def wait(sim, condition, seconds=300):
    assert sim.run_until(condition, seconds), "\n".join(sim.story())


def host(sim, name="compute1"):
    return sim.referee.stored.get(f"hosts/{name}", {"state": None})


def evacuation(sim, guest="guest-1"):
    """The guest's latest record, as it is stored."""
    records = [record for record in sim.referee.stored.values() if record.get("guest") == guest]
    return max(records, key=lambda record: record["history"][0]["at"], default={"state": None})


def runs_on(sim, guest="guest-1"):
    return [name for name, machine in sim.machines.items() if guest in machine.running]


def recover(sim, seconds=300):
    """Wait until every guest has been moved, and runs if it should."""

    def is_back(guest):
        done = evacuation(sim, guest)["state"] == "done"
        return done and len(runs_on(sim, guest)) == sim.referee.should_run[guest]

    wait(sim, lambda: all(map(is_back, sim.nova.guests)), seconds)


def calls(sim):
    return [sim.referee.calls[guest] for guest in sim.nova.guests]
