"""Every place where the simulator goes by what a record's reason says."""

from hacontroller.sim.stored import Stored


def asks_for_a_retry(evacuation: Stored) -> bool:
    return "retry" in evacuation["reason"]


def is_not_selected(evacuation: Stored) -> bool:
    return "not selected" in evacuation["reason"]


def asks_to_restart_nova_compute(host: Stored) -> bool:
    return "restart nova-compute" in host["reason"]


def asks_for_readmit(host: Stored) -> bool:
    return "host readmit" in host["reason"]


def asks_for_power_on_by_hand(host: Stored) -> bool:
    return "Nova does not show" in host["reason"]


def asks_for_confirm_fenced(host: Stored) -> bool:
    return "confirm-fenced" in host["reason"]


def says_a_probe_answers(host: Stored) -> bool:
    return "answers at" in host["reason"]


def says_its_probes_fail(host: Stored) -> bool:
    return "probes" in host["reason"]


def says_only_the_agent_stopped(host: Stored) -> bool:
    return "still reported to Nova" in host["reason"]


def says_pacemaker_fenced_it(host: Stored) -> bool:
    return any("fenced it" in event["reason"] for event in host["history"][-1:])
