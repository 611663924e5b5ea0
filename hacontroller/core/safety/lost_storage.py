"""Promise 2: the conditions under which a live host is fenced for having lost its storage."""

from hacontroller.core.calls.reads import ListGuests
from hacontroller.core.model import selection
from hacontroller.core.model.claims import LEAST_FAILING_CHECKS, Checks
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import AGGREGATES_AGE, HOST_CONTENTS_AGE
from hacontroller.core.model.policy import Storage
from hacontroller.core.safety import holds, selected, signs
from hacontroller.core.world import Wait, World


def seconds_alone(world: World, host: Host) -> float | None:
    """For how long it has been without that storage while other hosts had it."""
    evidence, storage = world.evidence, host.storage.lost
    lost_since, works_since = evidence.lost_since(host.name, storage), evidence.works_since(storage)
    return None if lost_since is None or works_since is None else world.now - max(lost_since, works_since)


def operator_chose_it(world: World, host: Host) -> Wait | None:
    if world.policy.lost_storage_seconds:
        return None
    return Wait(
        "storage-lost", f"To evacuate its guests, run `hacontroller host evacuate {host.name}`.", True
    )


def others_have_the_storage(world: World, host: Host) -> Wait | None:
    if world.evidence.works_since(host.storage.lost) is not None:
        return None
    message = (
        "Most other hosts cannot reach that storage either, so no host is fenced. Check the storage itself."
    )
    others = (claims for name, claims in world.evidence.claims.items() if name != host.name)
    if not any(host.storage.lost in claims.checks for claims in others):
        message = "No other host checks a storage of that name, so the host is not fenced."
    return Wait("storage-down", message, alert=True)


def two_checks_fail(world: World, host: Host) -> Wait | None:
    """One check can break by itself, as when its key expires. So can one that has never passed."""
    claims = world.evidence.claims.get(host.name)
    checks = claims.checks.get(host.storage.lost, Checks()) if claims else Checks()
    if checks.show_a_loss and checks.failing >= LEAST_FAILING_CHECKS:
        return None
    message = (
        "The host is not fenced, since that needs two failing storage checks that used to pass. If its "
        f"guests are frozen, run `hacontroller host evacuate {host.name}`."
    )
    return Wait("one-storage-check", message, alert=True)


def loss_has_lasted(world: World, host: Host) -> Wait | None:
    seconds = world.policy.lost_storage_seconds
    if (seconds_alone(world, host) or 0) >= seconds:
        return None
    return Wait("storage-lost", f"Power-off after {seconds:g} s, unless the storage returns.", alert=True)


def its_guests_would_gain(world: World, host: Host) -> Wait | None:
    """One with a local disk may be running well, and would stay down."""
    listing = world.evidence.read(ListGuests, host.name, max_age=HOST_CONTENTS_AGE)
    aggregates = signs.aggregates_of(world, host.name, AGGREGATES_AGE)
    if listing is None:
        return holds.guests_unknown(world, host.name)
    running = [guest for guest in listing.value if guest.vm_state != "stopped"]
    if not running:
        return Wait("storage-lost", "The host is not fenced, since no guest runs on it.", alert=True)
    is_shared = aggregates is not None and selection.storage_of(world.policy, aggregates) is Storage.SHARED
    if not is_shared and any(guest.has_ephemeral_disk for guest in running):
        message = (
            "The host is not fenced, since some of its guests have local disks, and may be running well."
        )
        return Wait("storage-lost", message, alert=True)
    verdicts = [selected.why_excluded(world, guest, AGGREGATES_AGE) for guest in running]
    none_moves = Wait(
        "storage-lost",
        "The host is not fenced, since none of its guests is selected for evacuation.",
        alert=True,
    )
    return (
        None if None in verdicts else next((each for each in verdicts if isinstance(each, Wait)), none_moves)
    )
