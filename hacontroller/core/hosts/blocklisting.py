"""The entries in Ceph's blocklist: made, kept while they matter, and lifted."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadBlocklist
from hacontroller.core.calls.writes import Block, Unblock
from hacontroller.core.model.facts import Blocklist
from hacontroller.core.model.host import Blocklisting, Host, Signal, Verb
from hacontroller.core.model.margins import ANY_AGE, LEASE_SECONDS
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.states import OUT_OF_SERVICE, SILENT, HostState
from hacontroller.core.safety import blocklist, cut_off, signs
from hacontroller.core.safety.blocklist import Grounds, may_block, may_unblock
from hacontroller.core.world import Permitted, Step, Steps, Wait, World

_ROUTINE_SECONDS = 60
_START_SECONDS = 2  # nova-compute starts after the agent, and takes longer than this to start a guest
_CEPH_WAITS_SECONDS = 25  # after that Ceph has given up on a dead client by itself


def keep_the_blocklist(world: World) -> Steps:
    records = world.records
    if world.policy.storage_fencing:
        yield from _read(world)
        unlisted = (host for host in records.troubled_hosts.values() if host.blocklisting is None)
        yield from world.each((host for host in unlisted if host.state in OUT_OF_SERVICE), _begin)
    yield from world.each(records.blocklisted_hosts.values(), _keep)


def _read(world: World) -> Steps:
    """Also while a host is suspect, so that no blocklisting has to wait for a reading."""
    records, every = world.records, _ROUTINE_SECONDS
    for host in records.troubled_hosts.values():
        is_recent = world.since(host.since) < _ROUTINE_SECONDS
        if host.is_cut_off and host.state in SILENT and is_recent:
            every = 1
        elif host.is_cut_off or (host.state in SILENT and is_recent):
            every = min(every, 5)
    after = max((cut_off.changed_at(world, host) for host in records.blocklisted_hosts.values()), default=0)
    yield from world.ask(ReadBlocklist(CLOUD), every, after)


def with_intent(world: World, host: Host, instead_of_power: bool, is_off: bool = False) -> Host:
    """Unless we saw its heartbeat end together with its reports, it may be in a later boot, with guests."""
    evidence = world.evidence
    boot_id = evidence.beating.get(host.name) or host.storage.boot_id
    ended_at = evidence.boot_ended_at(host.name, boot_id) or 0
    missing_since = evidence.missing_since.get(host.name)
    ran_on = missing_since is not None and (
        host.signals.lost is Signal.HEARTBEAT
        or evidence.has_reported(host.name, after=missing_since + LEASE_SECONDS)
    )
    is_known = is_off or (ended_at >= (missing_since or 0) and not ran_on)
    addresses, known_at = tuple(sorted(cut_off.addresses_of(host))), evidence.revision if is_known else 0
    return replace(host, blocklisting=Blocklisting(addresses, boot_id, world.now, instead_of_power, known_at))


def no_longer_relied_on(host: Host) -> Host:
    """The host is off, or has booted. The entries stay until their own gate lets them go."""
    return replace(
        host, blocklisting=host.blocklisting and replace(host.blocklisting, instead_of_power=False)
    )


def after_a_boot(world: World, host: Host) -> Host:
    """Unless Ceph showed the entries before its first beat, they may have hit guests of this boot."""
    evidence = world.evidence
    last, beat_at = evidence.read(ReadBlocklist, CLOUD, max_age=ANY_AGE), evidence.beating_since[host.name]
    saw_it_begin = beat_at > evidence.since + _START_SECONDS
    in_time = last.value.listed if last and last.answered_at <= beat_at + _START_SECONDS else frozenset()
    if saw_it_begin and cut_off.addresses_of(host) <= in_time:
        return no_longer_relied_on(host)
    entries = host.blocklisting and replace(host.blocklisting, instead_of_power=False, boot_known_at=0)
    return replace(host, blocklisting=entries)


def instead_of_power(world: World, host: Host, why: Grounds) -> tuple[list[Step], Wait | None]:
    """For a host whose power-off has failed: the steps, or else why it cannot be cut off either."""
    listing = cut_off.blocklist_for(world, host)
    has_landed = listing is None or not listing.listed.isdisjoint(cut_off.addresses_of(host))
    if not world.policy.storage_fencing or (host.is_cut_off and has_landed):
        return [], None
    verdict = may_block(world, host, why)
    if isinstance(verdict, Wait):
        return list(world.send(verdict, every=0)), None if verdict.brief else verdict
    message = (
        f"The host cannot be powered off. Cutting it off from Ceph: {', '.join(host.storage.addresses)}."
    )
    intent = world.moved(
        with_intent(world, host, True), host.state, Reason("cutting-off", message, alert=True)
    )
    return [Step((intent,), step.call) for step in world.send(verdict, every=2)], None


def _begin(world: World, host: Host) -> Steps:
    listing = cut_off.blocklist_for(world, host)
    was_listed = listing is not None and not listing.listed.isdisjoint(host.storage.addresses)
    fenced_at = host.fencing.at or 0
    is_just_off = host.state is HostState.FENCED and 0 <= world.now - fenced_at < _CEPH_WAITS_SECONDS
    # If it was cut off until then, Ceph has no client of it to wait for.
    if is_just_off and not world.evidence.last_write(Unblock, host.name, fenced_at):
        verdict = may_block(world, host, Grounds.OFF)
        for step in world.send(verdict, every=0):
            is_write = isinstance(step.call, Permitted)
            yield (
                Step((world.amended(with_intent(world, host, False, is_off=True)),), step.call)
                if is_write
                else step
            )
    elif was_listed and not blocklist.addresses_are_its_own(world, host):  # our record of it was lost
        yield world.amend(with_intent(world, host, False))


def _keep(world: World, host: Host) -> Steps:
    listing, entries = cut_off.blocklist_for(world, host), host.blocklisting
    if entries is None:
        return
    is_gone = listing is not None and listing.listed.isdisjoint(entries.addresses)
    if not world.policy.storage_fencing:
        if host.ordered(Verb.READMIT):  # the operator vouches for having removed the entries
            yield world.amend(replace(host, blocklisting=None))
    elif host.is_cut_off:
        yield from () if cut_off.is_in_another_boot(world, host) else _hold(world, host, entries, listing)
    elif is_gone and not blocklist.no_block_may_land(world, host):
        yield world.amend(replace(host, blocklisting=None))
    elif signs.has_beaten_for_long(world, host.name, 0) and not cut_off.boot_is_known(world, host):
        boot_id, revision = world.evidence.beating[host.name], world.evidence.revision
        yield world.amend(
            replace(host, blocklisting=replace(entries, boot_id=boot_id, boot_known_at=revision))
        )
    else:
        yield from _lift(world, host, listing is None)


def _hold(world: World, host: Host, entries: Blocklisting, listing: Blocklist | None) -> Steps:
    addresses = cut_off.addresses_of(host)
    if addresses != set(entries.addresses) and not blocklist.addresses_are_its_own(world, host):
        yield world.amend(with_intent(world, host, True))
    elif listing and not addresses <= listing.listed:
        yield from _repair(world, host, listing.listed.isdisjoint(entries.addresses))


def _repair(world: World, host: Host, is_gone: bool) -> Steps:
    """The call was lost, or someone has removed an entry."""
    verdict = may_block(world, host, Grounds.REPAIR)
    if isinstance(verdict, Permitted):
        yield from world.send(verdict, every=2)
        return
    is_known = host.state is not HostState.FENCED or signs.service_of(world, host.name) is not None
    never_held = is_gone and is_known and cut_off.is_still_cut_off(world, host) is not None
    if never_held and not blocklist.no_block_may_land(world, host):
        yield world.amend(replace(host, blocklisting=None))


def _lift(world: World, host: Host, is_unread: bool) -> Steps:
    verdict = may_unblock(world, host)
    if is_unread and isinstance(verdict, Permitted):
        yield from world.ask(ReadBlocklist(CLOUD), every=2)
    elif not world.evidence.is_running(Block, host.name):
        yield from world.send(verdict, every=5)


def why_it_stays_listed(world: World, host: Host) -> Wait | None:
    """For a returning host, whose guests cannot start meanwhile."""
    wait = cut_off.is_not_blocklisted(world, host)
    if wait is None:
        return None
    if not world.policy.storage_fencing:
        message = (
            "The host may be on Ceph's blocklist, and storage fencing is off. Remove its entries by hand, "
            f"and run `hacontroller host readmit {host.name}`."
        )
        return Wait("storage-fencing-off", message, alert=True)
    verdict, trouble = may_unblock(world, host), world.evidence.trouble
    cause = trouble(ReadBlocklist, CLOUD)
    # A lifting is not tried again while its gate is closed, so its last error may be long out of date.
    if isinstance(verdict, Wait) and not (verdict.brief or cause):
        return replace(verdict, message=f"The host stays on Ceph's blocklist. {verdict.message}")
    if cause := cause or trouble(Unblock, host.name):
        return Wait(
            "blocklist-fails", f"The host's entries in Ceph's blocklist cannot be removed: {cause}", True
        )
    return replace(wait, brief=True)
