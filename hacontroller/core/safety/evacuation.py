"""Promises 1 and 5: the gates of marking a host down, and of evacuating a guest. Both take a `Proof`."""

from fnmatch import fnmatchcase

from hacontroller.core.calls.reads import ReadVolumes
from hacontroller.core.calls.writes import Evacuate, MarkDown
from hacontroller.core.model import reasons, selection
from hacontroller.core.model.evacuation import MOST_ABANDONED
from hacontroller.core.model.facts import Guest, Landing
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import AGGREGATES_AGE, VOLUMES_AGE
from hacontroller.core.model.policy import Storage
from hacontroller.core.model.records import PAUSE_KEY, incident_key
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import death, elsewhere, holds, signs
from hacontroller.core.safety import traced as guests
from hacontroller.core.safety.cut_off import Proof
from hacontroller.core.safety.gate import NOVA_UNREAD, Gate, Rule, unknown
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Permitted, Wait, World


def is_on_record_as_fenced(world: World, host: Host) -> Wait | None:
    if host.state is HostState.FENCED and world.records.incident_of(host):
        return None
    return Wait("not-fenced", f"{host.name} is not fenced.")


MARK_DOWN: Gate[Host] = Gate(
    Rule(4, is_on_record_as_fenced),
    Rule(3, holds.not_paused),
    Rule(3, holds.not_cancelled),
)


def may_mark_down(world: World, proof: Proof) -> Permitted | Wait:
    """Nova takes this on trust, and then lets anyone evacuate the host."""
    host = proof.host
    service = signs.service_of(world, host.name)
    if service is None:
        return NOVA_UNREAD
    return MARK_DOWN.objection(world, host) or Permitted(
        MarkDown(host.name, service, signs.mark_of(host)), _relied_on(host)
    )


def nova_has_it_down(world: World, host: Host) -> Wait | None:
    if signs.is_marked_down(world, host):
        return None
    if cause := world.evidence.trouble(MarkDown, host.name):
        return Wait("mark-refused", f"Nova has not accepted forced_down yet: {cause}", alert=True)
    return Wait(reasons.MARKING_DOWN, "Setting forced_down on the host's service in Nova.")


def storage_locks_have_lapsed(world: World, host: Host) -> Wait | None:
    seconds = world.policy.post_fence_seconds
    if seconds and world.since(host.fencing.at) < seconds:
        return Wait("storage-locks", f"Waiting {seconds:g} s for the storage locks of {host.name} to expire.")
    return None


# The half of `may_evacuate` that is the same for every guest of a host.
EVACUATE_FROM: Gate[Host] = Gate(
    Rule(4, is_on_record_as_fenced),
    Rule(3, holds.not_paused),
    Rule(3, holds.not_cancelled),
    Rule(1, nova_has_it_down),
    Rule(4, holds.journal_is_complete),
    Rule(5, holds.aggregates_are_known),
    Rule(1, storage_locks_have_lapsed),
)


def is_still_on_its_source(world: World, traced: Traced) -> Wait | None:
    """The proof is about the source, and says nothing of any other host."""
    if not traced.guest.host:
        nowhere = Wait("guest-unread", "Nova shows the guest on no host.", alert=True)
        return guests.would_not_be_revived(world, traced) or nowhere
    if traced.guest.host != traced.evacuation.source:
        return Wait(reasons.MOVED_ALREADY, f"Nova has the guest on {traced.guest.host} already.")
    return None


def record_has_space(world: World, traced: Traced) -> Wait | None:
    if sum(1 for _ in world.records.still_queued(traced.evacuation)) >= MOST_ABANDONED:
        message = (
            "Too many fenced hosts hold old evacuation requests for the guest. Delete their RabbitMQ "
            "queues, and run `hacontroller host readmit --queue-purged` for each."
        )
        return Wait("too-many-requests", message, alert=True)
    return None


def disk_may_move(world: World, traced: Traced) -> Wait | None:
    if traced.guest.has_ephemeral_disk and storage_of(world, traced.evacuation.source) is Storage.LOCAL:
        message = (
            f"The guest's disk is on {traced.evacuation.source} (ephemeral_storage is local), so the guest "
            "waits for that host. To evacuate it and lose the disk, set ephemeral_storage to `rebuild` and "
            "run `hacontroller incident retry`."
        )
        return Wait(reasons.DISK_IS_LOCAL, message, alert=True)
    return None


def no_disk_may_be_missing(world: World, traced: Traced) -> Wait | None:
    """A rebuild that has to make one disk, such as a new flavor's swap, deletes them all if it then fails."""
    if not (traced.trace.may_lack_a_disk and traced.guest.has_ephemeral_disk):
        return None
    if storage_of(world, traced.evacuation.source) is Storage.REBUILD:
        return None
    message = (
        "One of the guest's disks may be missing since a resize, so a failed evacuation could delete the "
        "others. It waits for its host. To move it now, copy its disks and evacuate it by hand."
    )
    return Wait(reasons.RESIZE_FAILED, message, alert=True)


def no_old_copy_can_write(world: World, traced: Traced) -> Wait | None:
    """If its source is only cut off from Ceph, the old copy may run, and write to any disk elsewhere."""
    source = world.records.hosts.get(traced.evacuation.source)
    if source is None or not source.is_cut_off:  # without a record there is no proof of either kind
        return None
    wait = ceph_alone_stops_it(world, source, traced.guest)
    if wait is None or wait.code != reasons.NOT_ON_CEPH:
        return wait
    message = f"{source.name} is only cut off from Ceph, and {wait.message}. {death.by_hand(source)}"
    return Wait(reasons.NOT_ON_CEPH, message, alert=True)


def ceph_alone_stops_it(world: World, source: Host, guest: Guest) -> Wait | None:
    """`plan` asks this too, of a host that is not cut off."""
    answer = world.evidence.read(ReadVolumes, guest.id, max_age=VOLUMES_AGE)
    if guest.is_being_moved:  # the source could still hand its memory to a host that Ceph serves
        cause = "the guest is being migrated"
    elif (guest.task_state or "").startswith("shelving"):  # the source would unbind the new copy's ports
        cause = "the guest is being shelved"
    elif guest.has_ephemeral_disk and not source.storage.ephemeral_disks_on_ceph:
        cause = "the guest's ephemeral disk is not known to be on Ceph"
    elif guest.has_swap and not source.storage.ephemeral_disks_on_ceph:  # both copies may get the same file
        cause = "the guest's swap disk is not known to be on Ceph"
    elif guest.vm_state == "rescued" and not source.storage.ephemeral_disks_on_ceph:
        cause = "the guest's rescue disk is not known to be on Ceph"
    elif answer and guest.volume_ids <= answer.value.keys():  # a live host can attach another
        patterns = world.policy.ceph_volume_backends
        backends = answer.value.values()
        others = [name for name in backends if not (name and any(fnmatchcase(name, p) for p in patterns))]
        if not others:
            return None
        cause = (
            f"the guest has a volume on {others[0] or 'an unknown backend'}, which is not in [ceph] "
            "volume_backends"
        )
    else:
        return unknown(world, ReadVolumes(guest.id), "volumes-unread", "The guest's volumes")
    return Wait(reasons.NOT_ON_CEPH, cause, alert=True)


EVACUATE: Gate[Traced] = Gate(
    Rule(1, guests.trace_is_fresh),
    Rule(1, is_still_on_its_source),
    Rule(1, guests.no_request_is_under_way),
    Rule(1, elsewhere.was_not_being_migrated),  # a delete overwrites that task too
    Rule(3, guests.would_not_be_revived),
    Rule(1, elsewhere.is_not_migrating),
    Rule(1, elsewhere.was_not_rebuilt_elsewhere),
    Rule(1, guests.no_old_request_may_wake),
    Rule(1, guests.no_overtaken_request_may_wake),
    Rule(4, record_has_space),
    Rule(5, disk_may_move),
    Rule(5, no_disk_may_be_missing),
    Rule(1, no_old_copy_can_write),
    Rule(1, guests.no_call_may_land),
)


def may_evacuate(world: World, proof: Proof, traced: Traced, to: str | None = None) -> Permitted | Wait:
    source = proof.host
    if (source.name, source.incident) != (traced.evacuation.source, traced.evacuation.incident):
        raise ValueError(f"the proof for {source.name} is not about {traced.evacuation.key}")
    wait = EVACUATE_FROM.objection(world, source) or EVACUATE.objection(world, traced)
    landing = landing_for(traced.guest, storage_of(world, source.name))
    return wait or Permitted(Evacuate(traced.guest.id, landing, to), _relied_on(source))


def storage_of(world: World, name: str) -> Storage:
    """While the overrides are unknown, no disk may move."""
    aggregates = signs.aggregates_of(world, name, AGGREGATES_AGE)
    return Storage.LOCAL if aggregates is None else selection.storage_of(world.policy, aggregates)


def landing_for(guest: Guest, storage: Storage) -> Landing:
    """Left to itself, a destination that cannot see the disk builds an empty one and reports success."""
    return (
        Landing.DISK_CHECKED
        if guest.has_ephemeral_disk and storage is not Storage.REBUILD
        else Landing.AS_IT_WAS
    )


def _relied_on(host: Host) -> tuple[str, ...]:
    return host.key, incident_key(host.incident or ""), PAUSE_KEY
