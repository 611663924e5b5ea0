"""Reads the `probes:` part of the devices file."""

import re
from collections.abc import Collection

from hafence.options import is_address
from hafence.probes import Probe
from hafence.text import suggest
from hafence.yaml_tree import Node, Pairs, Scalar, is_blank, items_of

MAX_PROBES = 8

_TCP = re.compile(r"(?P<address>[^:]+|\[.+\]):(?P<port>[0-9]{1,5})")


def read_probes(node: Node | None, hosts: Collection[str]) -> dict[str, tuple[Probe, ...]]:
    if node is None or is_blank(node):
        return {}
    if not isinstance(node, Pairs):
        raise node.place.error('"probes" must map hosts to addresses, as in "compute1: [192.0.2.21:22]".')
    probes: dict[str, tuple[Probe, ...]] = {}
    owners: dict[Probe, Scalar] = {}
    for key, value in node.pairs:
        if key.text not in hosts:
            hint = suggest(key.text, hosts, "Write it as it is written there.")
            raise key.place.error(f'{key.text} has probes, but is not under "hosts". {hint}')
        if key.text in probes:
            raise key.place.error(f'{key.text} is under "probes" twice. Merge the two entries.')
        probes[key.text] = _probes(key, value)
        _refuse_shared(key, probes[key.text], owners)
    return probes


def _probes(host: Scalar, node: Node) -> tuple[Probe, ...]:
    items = items_of(node)
    if len(items) > MAX_PROBES:
        raise host.place.error(f"{host.text} has over {MAX_PROBES} probes. One for each network is enough.")
    return tuple(dict.fromkeys(_probe(host.text, each) for each in items))


def _probe(host: str, node: Node) -> Probe:
    text = node.text.strip() if isinstance(node, Scalar) else ""
    tcp = _TCP.fullmatch(text)
    address, port = (tcp["address"], int(tcp["port"])) if tcp else (text, None)
    if not is_address(address) or not (port is None or 0 < port < 65536):
        raise node.place.error(
            f"a probe of {host} must be an address to ping, or an address and a TCP port, "
            'such as 192.0.2.21:22 or "[2001:db8::21]:22" with its quotes.'
        )
    return Probe(address.strip("[]"), port)


def _refuse_shared(host: Scalar, probes: tuple[Probe, ...], owners: dict[Probe, Scalar]) -> None:
    """A live host would answer for a dead one, which would then never be fenced."""
    for probe in probes:
        first = owners.setdefault(probe, host)
        if first.text != host.text:
            raise host.place.error(
                f"{host.text} has the same probe as {first.text} on line {first.place.line} "
                f"({probe.label}). Give each host its own addresses."
            )
