"""A simulated cloud with storage fencing and restarts turned on, and crashes in it."""

from hacontroller.sim.faults.crashes import crash
from tests.scenarios import watched
from tests.scenarios.stage import wait


def watched_cloud(**more):
    return watched.watched_cloud(**{"storage_fencing": True, "restart_crashed": True} | more)


def crash_and_settle(sim, guest):
    """Returns the state in which its record ends."""
    crash(sim, guest)
    crash_id = sim.machines[guest.host].crashes[guest.id].id

    def ended():
        records = sim.records.restarts.values()
        return [
            r.state.value for r in records if (r.guest, r.crash) == (guest.id, crash_id) and not r.is_open
        ]

    wait(sim, ended)
    return ended()[0]


def crash_until_given_up(sim, guest):
    states = [crash_and_settle(sim, guest) for _ in range(sim.policy.restarts_per_hour + 1)]
    assert states == ["done"] * sim.policy.restarts_per_hour + ["failed"]
