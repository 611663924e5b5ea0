"""A fence device: how to call it, and which machine's power it controls."""

import hashlib
import ipaddress
import itertools
import json
import re
import shlex
import urllib.parse
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hafence.agents import Agent, Protocol
from hafence.options import for_agent

_SECRET = re.compile("pass|secret|token|key|community|credential|hexadecimal_kg", re.IGNORECASE)
_TUNING = re.compile("timeout|wait|sleep|retr|delay|quiet|method|separator|username")
# One BMC answers IPMI, HTTPS and SSH, so these ports do not tell two machines apart.
_STANDARD_PORTS = {22, 23, 80, 161, 443, 623}
# The options that choose a machine behind an address.
_SELECTORS = ("managed", "plug", "systems_uri", "target", "uuid")

Outlet = tuple[tuple[str, str], ...]  # selectors and their values; empty if the box serves one machine


@dataclass(frozen=True)
class Device:
    agent: Path
    label: str
    box: str  # the BMC or PDU, the same however its address is spelled
    outlets: tuple[Outlet, ...]
    options: Mapping[str, str] = field(repr=False)
    protocol: Protocol | None = None

    def scrub(self, text: str) -> str:
        """Remove our secrets from what the agent said, in the forms in which agents repeat them."""
        secrets = [value for name, value in self.options.items() if _SECRET.search(name)]
        forms = {form for secret in secrets for form in _forms(secret) if form}
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
        return text


Level = tuple[Device, ...]


def fingerprint(level: Level) -> str:
    """Changes with the agent or with what it points at, and not with a password or a timeout."""
    identity = sorted((device.agent.name, device.box, device.outlets) for device in level)
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def make_device(agent: Agent, values: Mapping[str, str]) -> Device:
    where = [values["ip"]] if "ip" in values else []
    where += [f"{name} {values[name]}" for name in ("ipport", "switch", *_SELECTORS) if name in values]
    label = " ".join([agent.name, *where])
    options = for_agent(agent, values)
    return Device(agent.path, label, _box(agent, values), _outlets(values), options, agent.protocol)


def _forms(secret: str) -> tuple[str, ...]:
    escaped = (repr(secret), ascii(secret), repr(secret.encode())[1:], json.dumps(secret))
    quoted = (shlex.quote(secret), urllib.parse.quote(secret, safe=""), urllib.parse.quote_plus(secret))
    return (secret, secret.strip(), *quoted, *(each[1:-1] for each in escaped))


def _box(agent: Agent, values: Mapping[str, str]) -> str:
    if "ip" not in values:
        return _box_without_address(agent, values)
    port = int(values.get("ipport", 0))
    default = agent.parameters["ipport"].default if port else None
    usual = port in _STANDARD_PORTS or str(port) == default
    return f"{_address(values['ip'])} {0 if usual else port}"


def _box_without_address(agent: Agent, values: Mapping[str, str]) -> str:
    """Any option might be what locates such a device, so all count but those known not to."""
    locating = {
        name: text
        for name, text in values.items()
        if not (_SECRET.search(name) or _TUNING.search(name) or name in _SELECTORS)
        and text != agent.parameters[name].default
    }
    digest = hashlib.sha256(json.dumps(locating, sort_keys=True).encode()).hexdigest()
    return f"{agent.name} {digest}"


def _address(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip("[]"))
    except ValueError:
        return text.lower().rstrip(".")
    return str(getattr(address, "ipv4_mapped", None) or address)


def _outlets(values: Mapping[str, str]) -> tuple[Outlet, ...]:
    choices = [
        [(name, each) for each in (_plugs(values) if name == "plug" else [_plain(values[name])])]
        for name in _SELECTORS
        if name in values
    ]
    return tuple(itertools.product(*choices))


def _plugs(values: Mapping[str, str]) -> list[str]:
    """`plug` may list several, and each may be written as switch:plug."""
    plugs = set()
    for written in values["plug"].split(values.get("plug_separator", ",")):
        switch, _, plug = written.rpartition(":")
        plugs.add(f"{_plain(switch or values.get('switch', '1'))}:{_plain(plug)}")
    return sorted(plugs)


def _plain(text: str) -> str:
    text = text.strip(" /").casefold()
    if re.fullmatch("[0-9]{1,20}|0x[0-9a-f]{1,20}", text):
        return str(int(text, 16 if "x" in text else 10))
    return text
