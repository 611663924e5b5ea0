"""Tells whether a failed rebuild left no copy of the guest running. docs/nova.md gives the reasoning.

Only what is listed here counts as proof, so a step that a later Nova adds reads as "may have started".
"""

import re
from dataclasses import dataclass

# Each function on the way to the guest's start, with the steps in it whose failure leaves nothing running.
# A step is the function that it called, or what it raised itself.
_EARLY_STEPS = {
    "_error_out_instance_on_exception": {"inner_exception"},  # a failed claim, which Nova raises anew
    "rebuild_instance": {"from_image_ref", "get_allocations_for_consumer"},
    "_do_rebuild_instance_with_claim": {
        "rebuild_claim",
        "update_pci_request_with_placement_allocations",
        "update_pci_request_spec_with_allocated_interface_name",
    },
    "_do_rebuild_instance": {
        "_validate_instance_group_policy",
        "InstanceEvacuateNotSupported",
        "instance_on_disk",
        "InvalidSharedStorage",
        "_check_trusted_certs",
        "generate_image_url",
        "_get_power_state",
        "save REBUILDING",
        "setup_networks_on_host",
        "setup_instance_network_on_host",
        "get_instance_nw_info",
        "_get_instance_block_device_info",
    },
    "_rebuild_default_impl": {
        "BuildAbortException",
        "detach_block_devices",
        "save REBUILDING",
        "_prep_block_device",
        "save REBUILD_BLOCK_DEVICE_MAPPING",
    },
    # The rest are the libvirt driver's. Its spawn can also fail after the start, and then stops nothing.
    "spawn": {
        "_add_ephemeral_encryption_driver_bdm_attrs",
        "get_disk_info",
        "_create_image",
        "_ensure_console_log_for_instance",
        "_allocate_mdevs",
        "_allocate_cyborg_mdevs",
        "_get_guest_xml",
    },
    "_create_guest_with_network": {"plug_vifs", "VirtualInterfaceCreateException"},  # raised after a stop
    "_create_guest": {"create", "_create_configdrive", "power_up_for_instance", "launch"},
}
# Decorators and context managers, which stand between a caller and the function that it meant.
_WRAPPER = re.compile(r"_?wrappe[rd]\w*|inner|decorated_function|__exit__|force_reraise")

# An event's details hold the message of a Nova exception, or the class of any other.
_EARLY_DETAILS = re.compile(
    r"Build of instance \S+ aborted: (Insufficient compute resources|Build of instance \S+ was re-scheduled)"
    r"|Build of instance \S+ aborted: Failure getting accelerator resources"
    r"|(Anti-affinity|Affinity) instance group policy was violated"
    r"|Invalid state of instance files on shared storage"
    r"|Conflict updating instance \S+ Expected: \{'task_state': \['rebuild(ing|_block_device_mapping)'\]\}"
    r"|(Binding|Port update) failed for port "
    r"|Image \S+ (could not be found|is unacceptable)|Not authorized for image "
    r"|(KeyManagerError|ManagedObjectNotFoundError)$"
)

# Only whole lines match, so a name that was cut short is never taken for another.
_FRAME = re.compile(r'^  File ".*", line \d+, in (\S+)\n((?:    .*\n)*)', re.MULTILINE)
_RAISE = re.compile(r"\s*raise (?:\w+\.)*(\w+)")
_SAVE = re.compile(r"expected_task_state=\[task_states\.(\w+)\]")


@dataclass(frozen=True)
class _Frame:
    function: str
    source: str


def failed_before_start(details: str, traceback: str) -> bool:
    """The traceback decides if it shows the step that failed. It may be hidden from us, or cut short."""
    frames = [_Frame(*found) for found in _FRAME.findall(traceback)]
    # Nova raises an exception again on its way out, so only the innermost frame shows where it began.
    depth = max((index for index, frame in enumerate(frames) if frame.function in _EARLY_STEPS), default=None)
    if depth is not None and (step := _step(frames[depth], frames[depth + 1 :])):
        return step in _EARLY_STEPS[frames[depth].function]
    return bool(_EARLY_DETAILS.match(details))


def _step(frame: _Frame, deeper: list[_Frame]) -> str | None:
    """Names come from the frames where possible: before Python 3.8 the source shown is a call's last line."""
    called = next((each.function for each in deeper if not _WRAPPER.fullmatch(each.function)), None)
    if called in ("save", "object_action"):  # a compute host saves through the conductor
        expected = _SAVE.search(frame.source)
        return f"save {expected[1]}" if expected else None
    raised = _RAISE.match(frame.source)
    return called or (raised[1] if raised else None)
