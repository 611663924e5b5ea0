"""What `check` makes of the agents' claims, and of Cinder's backends."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from hacontroller.adapters.ceph.rights import Addresses
from hacontroller.core.model.claims import Claims
from hacontroller.core.model.facts import Roster, Service
from hacontroller.core.model.names import match_names
from hacontroller.core.model.policy import Policy
from hacontroller.foresight.findings import Finding, Findings, Level
from hacontroller.text import plain

_SET = "Set [agent] {} on the host, and reload its agent. An agent of an older release must be upgraded."
_CORRECT = "Correct [agent] storage_networks, so that it covers only addresses that no other host has."
_MOST_SHOWN = 5


def of_beating_hosts(roster: Roster, services: Sequence[Service] | None) -> dict[str, Claims]:
    """By Nova's name for each host, or by the agent's if Nova cannot be read."""
    hosts = list(roster.beating) if services is None else [service.host for service in services]
    claims = {}
    for host, name in sorted(match_names(roster.beating, hosts).spelling_of.items()):
        made, boot_id = roster.claims.get(name), roster.beating[name]
        claims[host] = made if made and made.boot_id == boot_id else Claims(boot_id)
    return claims


def of_watches(claims: Mapping[str, Claims], policy: Policy) -> Findings:
    for host, claim in claims.items():
        if claim.trouble:
            what = f"its agent reports: {plain(claim.trouble)}"
            yield Finding(
                Level.WARNING, "agent", host, what, "See `journalctl -u hacontroller-agent` on the host."
            )
        if policy.restart_crashed and not claim.watches_guests:
            what = "its agent does not watch guests, so a guest that crashes there is not restarted"
            remedy = (
                f"{_SET.format('libvirt_uri')} The agent needs libvirt's Python bindings, and libvirtd must "
                "answer."
            )
            yield Finding(Level.WARNING, "agent", host, what, remedy)
        if policy.lost_storage_seconds:
            yield from _of_checks(host, claim)


def _of_checks(host: str, claim: Claims) -> Findings:
    if not claim.checks:
        what = "its agent checks no storage, so the host is not evacuated if it loses its storage"
        yield Finding(Level.WARNING, "storage", host, what, _SET.format("storage_check twice"))
    for storage, checks in sorted(claim.checks.items()):
        if checks.passing >= 2:
            yield Finding(Level.OK, "storage", host, f"{checks.passing} checks of {plain(storage)} pass")
        else:
            what = (
                f"fewer than two checks of {plain(storage)} pass, and a host is fenced for lost storage "
                "only when two checks fail"
            )
            remedy = "Give that storage two [agent] storage_check lines, and see that both commands succeed."
            yield Finding(Level.WARNING, "storage", host, what, remedy)


def of_addresses(claims: Mapping[str, Claims], ceph: Addresses | None) -> Findings:
    """`ceph` is None if it could not be read."""
    claimants = defaultdict(list)
    for host, claim in claims.items():
        for address in claim.storage_addresses:
            claimants[address].append(host)
    for host, claim in claims.items():
        addresses = claim.storage_addresses
        flaws = [flaw for each in addresses for flaw in _flaws(host, each, claimants[each], ceph)]
        yield from flaws
        if not addresses:
            what = "it reports no storage address, so it cannot be cut off from Ceph"
            yield Finding(Level.FAULT, "address", host, what, _SET.format("storage_networks"))
        elif ceph and not flaws:
            yield Finding(Level.OK, "address", host, f"it can be cut off from Ceph at {', '.join(addresses)}")


def _flaws(host: str, address: str, claimants: Sequence[str], ceph: Addresses | None) -> Findings:
    if len(claimants) > 1:
        what = f"{address} is reported by more than one host, so blocklisting it would cut off a live host"
        yield Finding(Level.FAULT, "address", host, what, _CORRECT)
    if ceph is None:
        return
    if address in ceph.own:
        what = f"{address} is also this machine's address, so a controller here would refuse to blocklist it"
        yield Finding(Level.FAULT, "address", host, what, f"{_CORRECT} Run no controller on a compute host.")
    if address in ceph.listed:
        what = f"{address} is on Ceph's blocklist now, so guests there cannot reach their disks"
        remedy = (
            "If `hacontroller status` shows no recovery of the host, and the host has been off or has "
            "rebooted since it was blocklisted, run `ceph osd blocklist range rm ADDRESS/32` (/128 for "
            "IPv6)."
        )
        yield Finding(Level.FAULT, "address", host, what, remedy)
    if address in ceph.of_osds:
        what = "it also runs OSDs, so blocklisting it would cut off any Ceph manager or gateway there too"
        yield Finding(
            Level.WARNING,
            "address",
            host,
            what,
            "Its OSDs and monitors would keep working. Run Ceph's managers, metadata servers and gateways "
            "on other hosts too.",
        )


def of_backends(backends: Sequence[str] | None, patterns: Sequence[str]) -> Findings:
    """`backends` are those of some volumes. It is None if the cloud has no Cinder."""
    stuck = "no guest with a volume is evacuated from a host that is only cut off from Ceph"
    shown = sorted({plain(backend) for backend in backends or () if backend})
    if backends is None:
        if patterns:
            remedy = "Add Cinder to the catalog, or set block_storage_endpoint_override in clouds.yaml."
            yield Finding(Level.FAULT, "cinder", "backends", f"Keystone lists no Cinder, so {stuck}", remedy)
    elif not backends:
        what = "Cinder shows this account no volume, so its right to see backends cannot be checked"
        remedy = "Create a volume, or give the account the admin role."
        yield Finding(Level.WARNING, "cinder", "backends", what, remedy)
    elif not shown:
        what = f"Cinder hides the backends of volumes from this account, so {stuck}"
        remedy = (
            "Give the account the admin role, or let it pass Cinder's policy "
            "volume_extension:volume_host_attribute."
        )
        yield Finding(Level.FAULT, "cinder", "backends", what, remedy)
    elif fits := [each for each in shown if any(fnmatchcase(each, pattern) for pattern in patterns)]:
        yield Finding(Level.OK, "cinder", "backends", f"[ceph] volume_backends matches {_some(fits)}")
    else:
        what = f"[ceph] volume_backends matches none of the newest volumes, so perhaps {stuck}"
        remedy = f"Write a pattern for each backend that is on this Ceph cluster. Cinder has {_some(shown)}."
        yield Finding(Level.WARNING, "cinder", "backends", what, remedy)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_SHOWN]) + (" and others" if names[_MOST_SHOWN:] else "")
