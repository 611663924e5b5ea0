"""Which guests could not move if no fence device of their dead host answered, and only Ceph were left."""

from hacontroller.core.model.states import HostState
from hacontroller.core.safety import blocklist, cut_off
from hacontroller.core.safety.evacuation import ceph_alone_stops_it
from hacontroller.foresight.forecast import Fate, Forecaster, Outcome


def would_be_sent(fate: Fate) -> bool:
    """If its host could be powered off. A dead BMC changes nothing for any other guest."""
    return fate.outcome in (Outcome.MOVES, Outcome.WAITS)


def why_held(forecaster: Forecaster, fate: Fate) -> str | None:
    """For a guest that would be sent."""
    world, trace = forecaster.world, forecaster.outlook.traces[fate.guest.id]
    host = world.records.hosts[fate.guest.host]
    if host.state is HostState.FENCED and host.absence.confirmed_by:
        return None  # a person's word needs no device
    if cut_off.storage_fencing_is_on(world, host):
        return "[ceph] storage_fencing is off"
    wait = (
        blocklist.addresses_are_known(world, host)
        or blocklist.addresses_are_its_own(world, host)
        # As in a recovery, it is judged by its trace, since a list does not show every root volume.
        or ceph_alone_stops_it(world, host, trace.guest or fate.guest)
    )
    return wait.message if wait else None
