"""Promise 5: the conditions under which a fenced host's boot deletes no disk.

At its start, nova-compute deletes the disk of a guest whose open evacuation went to other storage.
"""

from collections.abc import Collection

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ListGuests, ListOpenEvacuations, ReadAggregates, ReadProgress
from hacontroller.core.model import selection
from hacontroller.core.model.evacuation import Evacuation
from hacontroller.core.model.facts import DISK_NOT_SEEN, MUDDLED, OPEN_EVACUATION
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import AGGREGATES_AGE, ANY_AGE, HOST_CONTENTS_AGE
from hacontroller.core.model.policy import Storage
from hacontroller.core.model.reasons import DISK_AT_RISK
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import boot_harm, holds, signs
from hacontroller.core.safety.evacuation import storage_of
from hacontroller.core.safety.gate import unknown
from hacontroller.core.world import Wait, World

_LONGEST_LIST = 280  # of names. With the longest name of a host, a reason has space for no more.


def no_disk_would_be_destroyed(world: World, host: Host) -> Wait | None:
    is_unshared, left = may_be_unshared(world, host, AGGREGATES_AGE), _disks_left_on(world, host)
    if is_unshared is False or not left:
        return None
    after = max(world.evidence.moment(each.since) for each in left)  # an attempt opens an evacuation
    answer = world.evidence.read(ListOpenEvacuations, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return holds.evacuations_unknown(world, host.name)
    at_risk = {each.guest: each.subject for each in left if each.guest in answer.value}
    if not at_risk:
        return None
    if is_unshared is None and host.code != DISK_AT_RISK:  # an alert that stands must stay up to date
        return unknown(world, ReadAggregates(CLOUD), "aggregates-unread", "The metadata of the aggregates")
    names = ", ".join(sorted(at_risk.values()))
    if len(names) > _LONGEST_LIST:
        names = "too many to name, so copy the disks of all its guests"
    then = _after_the_copy(world, host)
    message = (
        "Do not let nova-compute start on this host. It may delete the disk of each guest that has an open "
        "evacuation in Nova, because other hosts may not see those disks. Put the host in maintenance, boot "
        f"it with nova-compute masked, and copy the disks. {then} At risk ({len(at_risk)}): {names}."
    )
    return Wait(DISK_AT_RISK, message, alert=True)


def _after_the_copy(world: World, host: Host) -> str:
    if boot_harm.harm(world, host) or world.records.queued_on(host.name):
        return "Keep nova-compute masked, since its start could also run a guest twice."
    if _others_without_storage(world, host):
        return "Keep nova-compute masked while `hacontroller status` shows a host that has lost its storage."
    readmit = f"`hacontroller host readmit {host.name}`"
    return f"Then delete its RabbitMQ queue, start nova-compute, and run {readmit}."


def destinations_see_the_storage(world: World, host: Host) -> Wait | None:
    """Nova asks the destination of each open evacuation about the directory, and deletes it after a no.

    A destination that is silent or off now may be back by then.
    """
    without = _others_without_storage(world, host)
    if not without:
        return None
    records = world.records.evacuations_in_absence(host)  # a failed attempt too can leave an evacuation open
    after = max((world.evidence.moment(each.since) for each in records), default=0)
    answer = world.evidence.read(ReadProgress, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return unknown(
            world, ReadProgress(host.name), "evacuations-unread", f"The evacuations from {host.name}"
        )
    left = {guest: each.destination for guest, each in answer.value.items() if each.status in OPEN_EVACUATION}
    # Nova before 29.3 and 30.1 asks whichever host has the guest now.
    asked = {*left.values(), *(each for each in without if _may_have_one_of(world, each, left.keys()))}
    name = min((each for each in without if each in asked or MUDDLED in answer.value.values()), default=None)
    if name is None:
        return None
    if name in world.records.unreadable_hosts:
        message = f"The record of {name} cannot be read, so it is unknown whether that host has its storage."
        return Wait("record-unreadable", message, alert=True)
    message = (
        f"{name} has lost its storage, so a boot of this host could delete the disk of a guest that has "
        f"left it. Do not boot this host until {name} has its storage again, or is retired with "
        "`hacontroller host forget`."
    )
    return Wait("destination-lost-storage", message, alert=True)


def _others_without_storage(world: World, host: Host) -> set[str]:
    """None matters if Nova asks nobody about this host's disks, or if they are given up anyway."""
    without = (world.records.hosts_without_storage.keys() | world.records.unreadable_hosts) - {host.name}
    if not without or host.storage.ephemeral_disks_on_ceph or storage_of(world, host.name) is Storage.REBUILD:
        return set()
    return without


def _may_have_one_of(world: World, name: str, guest_ids: Collection[str]) -> bool:
    host = world.records.hosts.get(name)
    if host and host.state is HostState.FENCED and not host.is_cut_off:
        after = signs.last_word_is_saved_by(world, host)
        if listing := world.evidence.read(ListGuests, name, max_age=ANY_AGE, after=after):
            return any(guest.id in guest_ids for guest in listing.value)
    return bool(guest_ids)


def may_be_unshared(world: World, host: Host, max_age: float) -> bool | None:
    """Of its storage. None while the aggregates are unknown."""
    if one_was_refused(world, host) or not host.absence.service_before:  # or a refusal's record may be lost
        return True
    aggregates = signs.aggregates_of(world, host.name, max_age)
    return None if aggregates is None else selection.storage_of(world.policy, aggregates) is Storage.LOCAL


def one_was_refused(world: World, host: Host) -> bool:
    return any(
        each.disk_was_unseen or any(setback.error == DISK_NOT_SEEN for setback in each.retry.setbacks)
        for each in world.records.evacuations_in_absence(host)
    )


def _disks_left_on(world: World, host: Host) -> list[Evacuation]:
    """No guest gains a disk while its host is fenced, so any list since then shows which have none."""
    listing = world.evidence.read(
        ListGuests, host.name, max_age=ANY_AGE, after=signs.listed_from(world, host)
    )
    guests = listing.value if listing else ()
    on_volumes = {guest.id for guest in guests if not (guest.has_ephemeral_disk or guest.root_is_in_doubt)}
    return [
        each
        for each in world.records.evacuations_in_absence(host)
        if each.may_still_leave and each.guest not in on_volumes and not _was_copied(each)
    ]


def _was_copied(evacuation: Evacuation) -> bool:
    return (evacuation.requests.attempt or evacuation).disk_copied
