"""A live host's storage: what its agent claims of it, and what is done once it is lost."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import ReadBlocklist, ReadServices
from hacontroller.core.calls.writes import Disable
from hacontroller.core.model.claims import Claims
from hacontroller.core.model.host import NO_STORAGE_ACCESS, Host, Order, StorageAccess, Verb
from hacontroller.core.model.margins import KEY_LINGERS_SECONDS, ROUTINE_AGE
from hacontroller.core.model.reasons import BLOCKLISTED, Reason
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import blocklist, lost_storage, signs
from hacontroller.core.safety.power_off import Cut, may_cut_power
from hacontroller.core.safety.start import may_tidy
from hacontroller.core.world import Steps, Wait, World

# When the storage itself fails, the hosts find that out some seconds apart.
_ALONE_SECONDS = 20
_ENABLE_SECONDS = 120


def observed(world: World, host: Host) -> StorageAccess:
    """What its record should now say. That outlasts the claims, which go with the heartbeat."""
    evidence, known = world.evidence, host.storage
    claims = evidence.claims.get(host.name)
    if claims is None:
        if known == NO_STORAGE_ACCESS or not signs.has_beaten_for_long(world, host.name, 0):
            return known
        is_restarting = world.now - evidence.claims_changed_at(host.name) < KEY_LINGERS_SECONDS
        return known if is_restarting else NO_STORAGE_ACCESS
    boot_id = claims.boot_id if claims.storage_addresses else ""
    return StorageAccess(
        claims.storage_addresses, boot_id, claims.ephemeral_disks_on_ceph, _lost(claims, known.lost)
    )


def _lost(claims: Claims, known: str) -> str:
    """Only a check that passes ends a loss, and not an agent that has yet to run one."""
    if known in claims.checks and not claims.checks[known].passing:
        return known
    return min((storage for storage, checks in claims.checks.items() if checks.show_a_loss), default="")


def handle_loss(world: World, host: Host) -> Steps:
    yield from _keep_new_guests_away(world, host)
    lost, verdict = _what_is_lost(world, host), may_cut_power(world, host, Cut.STORAGE)
    if not isinstance(verdict, Wait):
        boot_id = world.evidence.beating[host.name]
        order = Order(
            Verb.EVACUATE, "hacontroller", world.now, taken_at=world.now, boot_id=boot_id, for_storage=True
        )
        reason = Reason(
            "storage-lost",
            f"{lost} Other hosts still reach that storage, so this host is fenced.",
            alert=True,
        )
        yield world.move(replace(host, order=order), HostState.SUSPECT, reason)
    else:
        yield from world.explain(host, replace(verdict, message=f"{lost} {verdict.message}", alert=True))


def _what_is_lost(world: World, host: Host) -> str:
    claims, storage = world.evidence.claims.get(host.name), host.storage.lost
    checks = claims.checks.get(storage) if claims else None
    lost = f'The host has lost its storage "{storage}".'
    if checks and checks.never_passed and not checks.failing:
        lost = (
            f'No check of the host\'s storage "{storage}" has passed since its agent started. See whether '
            "the agent's storage_check lines are correct."
        )
    service = world.evidence.service(host.name, max_age=ROUTINE_AGE)
    cause = world.evidence.trouble(Disable, host.name) if service and not service.disabled else None
    return (
        f"{lost} The host still gets new guests, since its service cannot be disabled in Nova ({cause})."
        if cause
        else lost
    )


def _keep_new_guests_away(world: World, host: Host) -> Steps:
    """`spares` enables it again. A service that an operator has disabled keeps their reason."""
    if (lost_storage.seconds_alone(world, host) or 0) >= _ALONE_SECONDS:
        last = world.evidence.last_write(Disable, host.name)
        yield from world.ask(ReadServices(CLOUD), 5)
        reports = world.evidence.reports(max_age=5, after=last.answered_at if last else 0)
        service = reports.services.get(host.name) if reports else None
        if service and service.up and not service.disabled:
            disable = Disable(host.name, service, f"{signs.STORAGE_MARK}{host.storage.lost}")
            yield from world.send(may_tidy(world, disable), every=10)


def trouble(world: World, host: Host) -> Reason | None:
    """Of a host that is up and has its storage."""
    evidence, claims = world.evidence, world.evidence.claims.get(host.name)
    checks = claims.checks if claims else {}
    unwatched = (
        f"The host's agent cannot watch everything that its settings name: {claims.trouble}"
        if claims and claims.trouble
        else ""
    )
    if doubted := [name for name in checks if checks[name].failing or checks[name].never_passed]:
        message = f'A check of the host\'s storage "{min(doubted)}" fails, while another passes. {unwatched}'
        return Reason("storage-check-fails", message.strip(), alert=True)
    if unwatched:
        return Reason("agent-trouble", unwatched, alert=True)
    service = evidence.service(host.name, max_age=ROUTINE_AGE)
    is_ours = (
        service is not None and service.disabled and service.disabled_reason.startswith(signs.STORAGE_MARK)
    )
    if is_ours and world.now - evidence.claims_changed_at(host.name) > _ENABLE_SECONDS:
        message = (
            "The host has its storage again, but hacontroller cannot enable its service. If Nova has open "
            "evacuations from the host, restart nova-compute there. Otherwise enable the service by hand."
        )
        return Reason("still-disabled", message, alert=True)
    if not world.policy.storage_fencing or not signs.has_beaten_for_long(world, host.name, 0):
        return None
    answer = evidence.read(ReadBlocklist, CLOUD, max_age=ROUTINE_AGE)
    if answer and (listed := answer.value.listed.intersection(host.storage.addresses)):
        message = (
            f"The host's address {min(listed)} is on Ceph's blocklist, so its guests cannot use their "
            f"disks. Run `hacontroller host evacuate {host.name}`, which also removes the entry."
        )
        return Reason(BLOCKLISTED, message, alert=True)
    return blocklist.addresses_are_known(world, host) or blocklist.addresses_are_its_own(world, host)
