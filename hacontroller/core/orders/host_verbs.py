"""The operator's verbs about hosts, as changes to their records."""

from collections.abc import Callable, Sequence

from hacontroller.core.model.index import Records
from hacontroller.core.model.names import match_names
from hacontroller.core.model.records import Host, Order, Record, Stamp, Verb, Witness, move
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.errors import UserError

HostVerb = Callable[[Records, Stamp, Host], Host | None]
_OUT_OF_SERVICE = (HostState.FENCED, HostState.RETURNING, HostState.QUARANTINED)


def apply(verb: HostVerb, records: Records, stamp: Stamp, names: Sequence[str]) -> list[Record]:
    hosts = {host.name: host for host in (find_host(records, name) for name in names)}
    return [changed for host in hosts.values() if (changed := verb(records, stamp, host))]


def find_host(records: Records, name: str) -> Host:
    matching = match_names([name], records.hosts)
    if matching.ambiguous:
        raise UserError(f'"{name}" fits several hosts. Give the whole name.')
    if not matching.spelling_of:
        raise UserError(f'There is no host "{name}". `hacontroller host list` shows them all.')
    return records.hosts[next(iter(matching.spelling_of))]


def members_of(records: Records, aggregate: str) -> list[str]:
    members = sorted(host.name for host in records.hosts.values() if aggregate in host.aggregates)
    if not members:
        known = sorted({name for host in records.hosts.values() for name in host.aggregates})
        raise UserError(
            f'No host is in an aggregate "{aggregate}". The known ones are: {", ".join(known) or "none"}.'
        )
    return members


def confirm_fenced(records: Records, stamp: Stamp, host: Host) -> Host | None:
    if host.state is HostState.FENCED:
        if host.confirmed_by:
            return None
        return move(
            host, host.state, f"{stamp.owner} confirms that it is off", stamp, confirmed_by=stamp.owner
        )
    if host.state is HostState.QUARANTINED:
        return None
    if host.state is HostState.UP:
        raise UserError(
            f"{host.name} is {host.state.value}, so nothing was confirmed. If it has only just gone off, "
            "wait until `hacontroller status` shows it as suspect."
        )
    return _order(host, stamp, Verb.CONFIRM_FENCED, f"{stamp.owner} confirms that it is off")


def evacuate(records: Records, stamp: Stamp, host: Host) -> Host | None:
    if host.state in (HostState.FENCED, HostState.QUARANTINED):
        raise UserError(
            f"{host.name} is {host.state.value} already. `hacontroller incident retry` moves what is left."
        )
    return _order(host, stamp, Verb.EVACUATE, f"{stamp.owner} orders it powered off and evacuated")


def fenced_by_pacemaker(records: Records, stamp: Stamp, host: Host) -> Host | None:
    """An operator's order stands, as it may keep the host off."""
    left_alone = host.state in (HostState.FENCED, HostState.QUARANTINED, HostState.MAINTENANCE)
    ordered = host.order and host.order.verb is not Verb.READMIT and not host.order.from_pacemaker
    if left_alone or host.in_maintenance or ordered:
        return None
    return _order(host, stamp, Verb.EVACUATE, f"{stamp.owner} has fenced it", from_pacemaker=True)


def _order(host: Host, stamp: Stamp, verb: Verb, reason: str, from_pacemaker: bool = False) -> Host:
    state = host.state if host.state in SILENT else HostState.SUSPECT
    order = Order(verb, stamp.owner, stamp.now, from_pacemaker=from_pacemaker)
    # Should the order be dropped, a host that had no heartbeat to lose must not be judged by it.
    lost = (
        host.lost_witness
        if host.state not in (HostState.UNWATCHED, HostState.DEPARTED)
        else Witness.HEARTBEAT
    )
    return move(host, state, reason, stamp, order=order, comeback=None, forgotten=False, lost_witness=lost)


def maintenance(records: Records, stamp: Stamp, host: Host) -> Host | None:
    if host.state is HostState.MAINTENANCE or host.in_maintenance:
        return None
    reason = f"put in maintenance by {stamp.owner}; `hacontroller host readmit {host.name}` ends that"
    if host.state in _OUT_OF_SERVICE or host.absent_since is not None:
        return move(host, host.state, reason, stamp, in_maintenance=True, order=None)
    if may_be_off := host.state is HostState.FENCING:
        reason = f"our power-off may have reached it, and its guests are not moved; {reason}"
    return move(
        host,
        HostState.MAINTENANCE,
        reason,
        stamp,
        alert=may_be_off,
        in_maintenance=True,
        order=None,
        incident=None,
        lost_witness=None,
    )


def readmit(records: Records, stamp: Stamp, host: Host, queue_purged: bool = False) -> Host | None:
    reason = f"readmitted by {stamp.owner}"
    if host.state is HostState.MAINTENANCE:
        return move(
            host, HostState.UP if host.boot_id else HostState.UNWATCHED, reason, stamp, in_maintenance=False
        )
    if host.in_maintenance and host.state in (*SILENT, HostState.UNWATCHED):
        return move(host, host.state, reason, stamp, in_maintenance=False)
    if host.state not in _OUT_OF_SERVICE:
        raise UserError(f"{host.name} is {host.state.value}, so there is nothing to readmit.")
    order = Order(Verb.READMIT, stamp.owner, stamp.now, queue_purged)
    return move(
        host, host.state, reason, stamp, order=order, in_maintenance=False, keep_off="", quarantine=""
    )


def forget(records: Records, stamp: Stamp, host: Host) -> Host | None:
    if host.state is HostState.UNWATCHED and host.forgotten:
        return None
    if host.state is HostState.UP or host.is_open:
        raise UserError(f"{host.name} is {host.state.value}. Stop its agent or put it in maintenance first.")
    incident = records.incident_of(host)
    involved = any(host.name in (e.source, e.destination) for e in records.open_evacuations.values())
    if involved or (incident and incident.is_open):
        raise UserError(f"Guests of {host.name} are unfinished. Wait, or cancel its incident.")
    if records.queued_on(host.name):
        raise UserError(
            f"The queue of {host.name} holds a request that would harm a guest if it ever booted. "
            "Purge it, and say so with `hacontroller host readmit --queue-purged`."
        )
    kept = {
        name: getattr(host, name)
        for name in ("name", "state", "history", "since", "barred", "in_maintenance")
    }
    blank = Host(**kept, forgotten=True)
    reason = f"forgotten by {stamp.owner}; its record goes when its service is deleted from Nova"
    return move(blank, HostState.UNWATCHED, reason, stamp)
