"""Keeps two hosts from naming one device: fencing either would cut the power of the wrong machine."""

from collections import defaultdict
from dataclasses import dataclass

from hafence.device import Device, Outlet
from hafence.text import Place


@dataclass(frozen=True)
class Claim:
    host: str
    place: Place
    device: Device


class Claims:
    def __init__(self) -> None:
        self._by_outlet: dict[tuple[str, Outlet], Claim] = {}
        # For each box, the ways in which outlets were chosen on it, and by which hosts.
        self._by_selectors: dict[str, dict[tuple[str, ...], dict[str, Claim]]] = defaultdict(dict)

    def add_level(self, level: list[Claim]) -> None:
        _refuse_repeats(level)
        for claim in level:
            self._claim_outlets(claim)
            self._claim_box(claim)

    def _claim_outlets(self, claim: Claim) -> None:
        for outlet in claim.device.outlets:
            first = self._by_outlet.setdefault((claim.device.box, outlet), claim)
            if first.host != claim.host:
                raise claim.place.error(
                    f"{claim.host} names the same device as {first.host} on line {first.place.line} "
                    f"({first.device.label}). Give each host its own address or plug."
                )

    def _claim_box(self, claim: Claim) -> None:
        """An entry with no `systems_uri`, say, may mean the very system that another spells out."""
        selectors = tuple(name for name, _ in claim.device.outlets[0])
        ways = self._by_selectors[claim.device.box]
        ways.setdefault(selectors, {}).setdefault(claim.host, claim)
        others = (other for way, hosts in ways.items() if way != selectors for other in hosts.values())
        if rival := next((other for other in others if other.host != claim.host), None):
            raise claim.place.error(
                f"{claim.host} ({claim.device.label}) may name the same device as {rival.host} on line "
                f"{rival.place.line} ({rival.device.label}). Hosts that share an address must be told "
                'apart by the same option, such as "plug" or "systems_uri".'
            )


def _refuse_repeats(level: list[Claim]) -> None:
    """A feed that was pasted twice leaves the other feed on, while the level reads off."""
    seen: set[tuple[str, Outlet]] = set()
    for claim in level:
        outlets = {(claim.device.box, outlet) for outlet in claim.device.outlets}
        if outlets & seen:
            raise claim.place.error(
                f"{claim.host} names {claim.device.label} twice in one level. Name each of its feeds once."
            )
        seen |= outlets
