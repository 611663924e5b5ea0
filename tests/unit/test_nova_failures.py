"""Which failed rebuilds are known to have left no copy of the guest running."""

import pytest

from hacontroller.adapters.openstack.failures import failed_before_start

# Nova's handlers raise the exception again, so the outer functions appear twice.
OUTER = (
    "decorated_function __exit__ force_reraise decorated_function rebuild_instance __exit__ "
    "_error_out_instance_on_exception __exit__ force_reraise _error_out_instance_on_exception "
    "rebuild_instance"
)
CLAIM = f"{OUTER} _do_rebuild_instance_with_claim"
REBUILD = f"{CLAIM} _do_rebuild_instance"
STEPS = f"{REBUILD} _rebuild_default_impl"
SPAWN = f"{STEPS} spawn"
NETWORK = f"{SPAWN} _create_guest_with_network"
CREATE = f"{NETWORK} __exit__ force_reraise _create_guest_with_network _create_guest"
ABORTED = "Build of instance 6f1c aborted:"


def traceback(functions, line="step()"):
    return "".join(
        f'  File "/usr/lib/nova/file.py", line 7, in {name}\n    {line}\n    ^^^^\n'
        for name in functions.split()
    )


def save(path, task):
    line = f"instance.save(expected_task_state=[task_states.{task}])"
    return traceback(path, line) + traceback("wrapper _wrapper_instancemethod object_action call")


def conflict(task):
    return f"Conflict updating instance 6f1c. Expected: {{'task_state': ['{task}']}}. Actual: {{}}"


EARLY = {
    "image": traceback(f"{OUTER} from_image_ref get"),
    "claim": traceback(f"{CLAIM} inner rebuild_claim _move_claim"),
    "claim raised anew": traceback(OUTER.rpartition(" ")[0], "raise error.inner_exception"),
    "server group": traceback(f"{REBUILD} _validate_instance_group_policy inner _do_validation"),
    "shared storage": traceback(REBUILD, "raise exception.InvalidSharedStorage("),
    "first save": save(REBUILD, "REBUILDING"),
    "ports": traceback(f"{REBUILD} setup_instance_network_on_host _update_port_binding_for_instance"),
    "volumes": traceback(f"{STEPS} _prep_block_device"),
    "last save before the spawn": save(STEPS, "REBUILD_BLOCK_DEVICE_MAPPING"),
    "disks": traceback(f"{SPAWN} _create_image cache"),
    "key": traceback(f"{SPAWN} _get_guest_xml _connect_volume _attach_encryptor get"),
    "port timeout": traceback(NETWORK, "raise exception.VirtualInterfaceCreateException()"),
    "launch": traceback(f"{CREATE} launch __exit__ force_reraise launch createWithFlags"),
}
LATE = {
    "domain exists": traceback(f"{REBUILD} _check_instance_exists"),
    "another driver": traceback(f"{SPAWN} start_machine"),
    "port failure": traceback(f"{NETWORK} __exit__ wait_for_instance_event _neutron_failed_callback"),
    "power-off after a port timeout": traceback(f"{NETWORK} poweroff"),
    "clean-up": traceback(f"{NETWORK} _cleanup _unplug_vifs"),
    "secret": traceback(f"{CREATE} undefine"),
    "resume": traceback(f"{NETWORK} resume"),
    "boot": traceback(f"{SPAWN} wait _run_loop _wait_for_boot get_info"),
    "power state": traceback(f"{REBUILD} _update_instance_after_spawn _get_power_state"),
    "save after the spawn": save(REBUILD, "REBUILD_SPAWNING"),
    "plain save": traceback(f"{REBUILD} wrapper object_action"),
    "stop": traceback(f"{REBUILD} wrapped decorated_function stop_instance"),
    "new host": traceback(f"{OUTER} inner finish_evacuation"),
    "handler": traceback(f"{OUTER} delete_allocation_for_evacuated_instance get_allocations_for_consumer"),
    "dropping the claim": traceback(f"{CLAIM} __exit__ abort drop_move_claim"),
    "a step of a later release": traceback(f"{REBUILD} _something_new"),
}


@pytest.mark.parametrize("step", EARLY)
def test_a_failure_before_the_start_is_told_by_its_traceback(step):
    assert failed_before_start("MessagingTimeout", EARLY[step])


@pytest.mark.parametrize("step", LATE)
def test_any_other_failure_may_have_started_the_guest_wherever_its_traceback_is_cut(step):
    text = LATE[step]
    pieces = [piece for cut in range(len(text)) for piece in (text[:cut], text[cut:])]
    assert [piece for piece in pieces if failed_before_start("MessagingTimeout", piece)] == []


def test_a_late_step_outweighs_an_early_message():
    assert not failed_before_start("KeyManagerError", LATE["clean-up"])


@pytest.mark.parametrize("shown", ["", traceback(REBUILD)], ids=["hidden", "cut"])
@pytest.mark.parametrize(
    ("details", "early"),
    [
        (f"{ABORTED} Insufficient compute resources: Claim pci failed.", True),
        (f"{ABORTED} Build of instance 6f1c was re-scheduled: Anti-affinity instance group", True),
        ("Anti-affinity instance group policy was violated", True),
        ("Invalid state of instance files on shared storage", True),
        ("KeyManagerError", True),
        ("ManagedObjectNotFoundError", True),
        ("Binding failed for port 9a, please check neutron logs for more information.", True),
        ("Image 3b could not be found.", True),
        (conflict("rebuilding"), True),
        (conflict("rebuild_block_device_mapping"), True),
        (conflict("rebuild_spawning"), False),
        (f"{ABORTED} a reason of a later release", False),
        ("Instance KeyManagerError already exists.", False),
        ("Virtual Interface creation failed", False),
        ("libvirtError", False),
        ("", False),
    ],
)
def test_without_the_step_only_an_error_that_cannot_follow_a_start_counts(details, early, shown):
    assert failed_before_start(details, shown) is early
