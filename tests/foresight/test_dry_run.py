"""A dry run on the simulator: it makes the production decisions, and nothing outside it changes."""

from copy import deepcopy

from hacontroller.daemon.controller import Controller
from hacontroller.daemon.narration import Narrator
from hacontroller.dryrun.ports import DryRun
from hacontroller.sim.machines import Bmc
from hacontroller.sim.scenarios import WARM_UP_SECONDS
from tests.scenarios.scenes import go_off, hang, unwatched_cloud
from tests.scenarios.stage import calls, recover, wait


def start_dry_run(sim):
    """Returns its log, as it grows. The referee does not count it as a controller."""
    lines = []
    process = sim.start_controller("dry")
    del sim.controllers["dry"]
    narrator, ports = (
        Narrator(lambda _, line: lines.append(" ".join(line.split()))),
        process.controller._ports,
    )
    process.controller = Controller("dry", sim.policy, DryRun(ports, narrator.tell).wrap(ports), narrator)
    sim.run(WARM_UP_SECONDS)
    return lines


def acts(lines):
    return [line.partition(";")[0] for line in lines if line.split()[1] == "would"]


def all_that_could_change(sim):
    services = [(row.forced_down, row.disabled) for row in sim.nova.services.values()]
    guests = [(g.as_fact(), g.allocated_on, len(g.requests)) for g in sim.nova.guests.values()]
    power = [(machine.powered, machine.boots) for machine in sim.machines.values()]
    return deepcopy((services, guests, power, sim.etcd.data.entries, sim.etcd.data.leader_name))


def test_a_dry_run_logs_a_whole_recovery_in_order_and_changes_nothing():
    sim = unwatched_cloud(guests=1)
    sim.boot("compute1", vm_state="paused")[0].metadata["instanceha:restart_priority"] = "5"
    before = all_that_could_change(sim)
    lines = start_dry_run(sim)
    hang(sim)
    wait(sim, lambda: "COMPUTE1 would power it on" in lines)
    sim.run(60)
    assert acts(lines) == [
        "COMPUTE1 would power it off",
        "compute1 would force its service down, and disable it",
        "vm-2 would evacuate it",
        "vm-2 would stop it",
        "vm-1 would evacuate it",
        "COMPUTE1 would power it on",
    ]
    assert all_that_could_change(sim) == before


def test_a_dry_run_readmits_a_host_that_really_returns_and_finds_its_guests_there_again():
    sim = unwatched_cloud(settle_seconds=5)
    lines = start_dry_run(sim)
    go_off(sim)
    wait(sim, lambda: "COMPUTE1 would power it on" in lines)
    sim.machines["compute1"].power_on()
    wait(sim, lambda: any("returning -> up" in line for line in lines))
    go_off(sim)
    wait(sim, lambda: acts(lines).count("vm-1 would evacuate it") == 2)


def test_a_dry_run_runs_out_of_capacity_as_a_real_one_would():
    sim = unwatched_cloud(guests=3, hosts=2)
    sim.machines["compute2"].capacity = 2
    lines = start_dry_run(sim)
    go_off(sim)
    wait(sim, lambda: any("pending -> waiting No usable host has capacity" in line for line in lines))
    assert sum(act.endswith("evacuate it") for act in acts(lines)) == 2


def test_a_dry_run_does_not_pretend_that_a_dead_bmc_would_have_worked():
    sim = unwatched_cloud()
    lines = start_dry_run(sim)
    sim.machines["compute1"].bmc = Bmc.UNREACHABLE
    hang(sim)
    wait(sim, lambda: any("Still trying to power the host off" in line for line in lines))
    assert set(acts(lines)) == {"COMPUTE1 would power it off"}


def test_a_dry_run_heeds_an_operators_pause():
    sim = unwatched_cloud()
    lines = start_dry_run(sim)
    sim.operator.pause()
    hang(sim)
    sim.run(60)
    assert acts(lines) == []
    sim.operator.resume()
    wait(sim, lambda: "vm-1 would evacuate it" in acts(lines))


def test_a_real_controller_that_starts_after_a_dry_run_leads_and_recovers_each_guest_once():
    sim = unwatched_cloud(guests=2)
    start_dry_run(sim)
    real = sim.start_controller()
    sim.run(WARM_UP_SECONDS)
    assert sim.leader is real
    hang(sim)
    recover(sim)
    assert calls(sim) == [1, 1]
