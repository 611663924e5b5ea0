"""New settings for a running controller. They are read whole, off the loop, before any is used."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.core.calls.ports import Fencer
from hacontroller.core.model.policy import Policy
from hacontroller.settings import ControllerSettings

# These are built into a connection, a socket or a pool of threads.
_FIXED: dict[str, Callable[[ControllerSettings], object]] = {
    "[DEFAULT] name": lambda settings: settings.name,
    "[etcd]": lambda settings: settings.etcd,
    "[openstack] cloud": lambda settings: settings.cloud,
    "[fencing] kdump_listen": lambda settings: settings.kdump_listen,
    "[fencing] kdump_wait_seconds": lambda settings: settings.policy.kdump_wait_seconds,
    "[ceph] storage_fencing": lambda settings: settings.policy.storage_fencing,
    "[recovery] max_in_flight": lambda settings: settings.policy.max_in_flight,
    "[recovery] transport_url": lambda settings: settings.transport_urls,
    "[http] listen": lambda settings: settings.listen,
}


@dataclass(frozen=True)
class Reload:
    policy: Policy
    fencer: Fencer
    need_restart: tuple[str, ...]  # changed in the file, and left as they were


def read_again(
    load: Callable[[], ControllerSettings], first: ControllerSettings, fencer: AgentFencer
) -> Reload:
    """`first` and `fencer` are those of start-up. Raises UserError if either file is bad."""
    new = load()
    policy = replace(
        new.policy,
        max_in_flight=first.policy.max_in_flight,
        kdump_wait_seconds=first.policy.kdump_wait_seconds,
        storage_fencing=first.policy.storage_fencing,
    )
    need_restart = tuple(name for name, value in _FIXED.items() if value(new) != value(first))
    if first.ceph and new.ceph and new.ceph != first.ceph:
        need_restart += ("[ceph] config_file, user or keyring_file",)
    if new.ceph != first.ceph:  # the new patterns may be meant for another cluster than the port's
        policy = replace(policy, ceph_volume_backends=first.policy.ceph_volume_backends)
    return Reload(policy, fencer.reloaded(new.devices_file, new.fence_timeout), need_restart)
