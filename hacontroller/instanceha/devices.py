"""InstanceHA's fencing.yaml, as entries of the devices file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from hacontroller.core.model.names import short_name
from hacontroller.instanceha.reading import (
    OLD_RELEASES,
    left_out,
    misspelt,
    read_section,
    value_of,
    whole_number,
)
from hacontroller.instanceha.settings import ImportedSettings
from hafence import options
from hafence.agents import Agent, load_agent
from hafence.device import Device, make_device
from hafence.devices_file import HOST_NAME, MAX_VALUE_LENGTH
from hafence.text import BadFile, flaw_in, is_name, option_name
from hafence.yaml_tree import Node, Pairs, Scalar, is_blank

Entry = dict[str, str]
_Fields = dict[str, tuple[Scalar, Scalar]]  # each key as it is written, and its value

_AGENTS = {"ipmi": "fence_ipmilan", "redfish": "fence_redfish"}
_NO_AGENT = {
    "bmh": "no fence agent is known for a BareMetalHost. Add its BMC",
    "noop": "noop cuts no power. Add its BMC",
}
_OPTIONS = {
    "ipaddr": "ip",
    "ipport": "ipport",
    "login": "username",
    "passwd": "password",
}
_REQUIRED = ("ipaddr", "login", "passwd")
_OPTIONAL = ("ipport", "timeout", "tls", "uuid")
_KINDS = ("noop", "ipmi", "redfish", "bmh")  # older releases take the first that is a part of "agent"


class _Unfit(Exception):
    """Why a host is left out. It holds no value from the file."""


@dataclass(frozen=True)
class _Host:
    key: Scalar
    device: Device
    entry: Entry = field(repr=False)


class ImportedDevices:
    def __init__(self, path: Path, settings: ImportedSettings, notes: list[str]) -> None:
        self._settings, self._notes = settings, notes
        self._agents: dict[str, Agent] = {}
        self._first: dict[str, Scalar] = {}
        pairs = read_section(path, "FencingConfig", notes)
        hosts = [host for key, node in self._last_of_each(pairs) if (host := self._try(key, node))]
        self.entries = {host.key.text: host.entry for host in self._unshared(hosts)}
        self.total = len(pairs)
        if not settings.names_tls and any("systems_uri" in entry for entry in self.entries.values()):
            notes.append(
                f"The certificates of Redfish BMCs will be verified, which {OLD_RELEASES} never did. "
                'If `check` finds one untrusted, trust its authority or give the device "ssl_insecure: 1".'
            )

    @property
    def longest_seconds(self) -> int:
        return max((int(entry.get("power_timeout", 0)) for entry in self.entries.values()), default=0)

    def _last_of_each(self, pairs: Iterable[tuple[Scalar, Node]]) -> Iterable[tuple[Scalar, Node]]:
        """Of a key that is written twice, YAML keeps the last entry, in the place of the first."""
        kept: dict[str, tuple[Scalar, Node]] = {}
        for key, node in pairs:
            if key.text in kept:
                why = f"InstanceHA used the entry on line {key.place.line} for it"
                self._notes.append(left_out(kept[key.text][0], why))
            kept[key.text] = key, node
        return kept.values()

    def _try(self, key: Scalar, node: Node) -> _Host | None:
        if not HOST_NAME.fullmatch(key.text):
            self._notes.append(left_out(key, "it is not a host's name"))
            return None
        try:
            return self._convert(key, node)
        except _Unfit as why:
            self._note(key, f"is not carried over: {why}")
            return None

    def _convert(self, key: Scalar, node: Node) -> _Host:
        if (first := self._first.setdefault(short_name(key.text), key)) is not key:
            raise _Unfit(f"InstanceHA used the entry on line {first.place.line} for it")
        fields = _fields(node)
        given = {name: _checked(name, value.text) for name, (_, value) in fields.items()}
        written = given.pop("agent", "").lower()
        kind = next((each for each in _KINDS if each in written), "")
        if kind not in _AGENTS:
            raise _Unfit(_NO_AGENT.get(kind, 'its "agent" is not ipmi or redfish'))
        if missing := [name for name in _REQUIRED if not given.get(name)]:
            raise _Unfit(f'it has no "{missing[0]}"')
        values = {ours: given.pop(theirs) for theirs, ours in _OPTIONS.items() if theirs in given}
        values |= self._redfish(key, given) if kind == "redfish" else {"lanplus": "1"}
        if given.pop("timeout", ""):
            values["power_timeout"] = self._timeout(key, fields["timeout"][1])
        elif self._settings.fencing_seconds:
            values["power_timeout"] = self._settings.fencing_seconds
        agent = self._checked_agent(key, _AGENTS[kind], values)
        self._note_other_readings(key, {name: pair for name, pair in fields.items() if name not in given})
        for name in given:
            self._note(key, f'has "{name}", which is not carried over: {kind} has no such key')
        return _Host(key, make_device(agent, values), {"agent": agent.name, **values})

    def _timeout(self, key: Scalar, value: Scalar) -> str:
        if (number := whole_number(value)) is None:
            raise _Unfit('its "timeout" is not a whole number')
        seconds = str(max(5, min(number or 30, 300)))
        if seconds != value.text.strip():
            self._note(key, f'has its "timeout" carried over as {seconds}, which is how InstanceHA reads it')
        return seconds

    def _note_other_readings(self, host: Scalar, fields: _Fields) -> None:
        for name, (key, value) in fields.items():
            if key.text != name:
                self._notes.append(misspelt(key, name))
            if name not in ("timeout", "tls") and str(value_of(value)) != value.text:
                why = "It has no quotes, so InstanceHA read another value. See which one the BMC has"
                self._note(host, f'has its "{name}" carried over as it is written. {why}')

    def _redfish(self, key: Scalar, given: Entry) -> Entry:
        if given.pop("tls", "").lower() != "true":
            self._note(key, 'has tls off, and fence_redfish uses only HTTPS. See that "ipport" serves that')
        system = given.pop("uuid", "") or "System.Embedded.1"
        insecure = {} if self._settings.verifies_tls else {"ssl_insecure": "1"}
        return {"systems_uri": f"/redfish/v1/Systems/{system}", **insecure}

    def _checked_agent(self, key: Scalar, name: str, values: Entry) -> Agent:
        if name not in self._agents:
            self._agents[name] = load_agent(name, key.place)
        settings = {option: options.Setting(key.place, text) for option, text in values.items()}
        try:
            options.check("its entry", self._agents[name], settings)
        except BadFile as error:
            raise _Unfit(error.cause.rstrip(".")) from None
        return self._agents[name]

    def _unshared(self, hosts: list[_Host]) -> list[_Host]:
        """Nothing shows which of two hosts on one device is right, so neither gets it."""
        boxes = defaultdict(list)
        for host in hosts:
            boxes[host.device.box].append(host)
        kept = []
        for host in hosts:
            if rival := next((other for other in boxes[host.device.box] if _clash(host, other)), None):
                why = f"{rival.key.text} names the same BMC. Give each its own"
                self._note(host.key, f"is not carried over: {why}")
            else:
                kept.append(host)
        return kept

    def _note(self, key: Scalar, words: str) -> None:
        self._notes.append(key.place.message(f"{key.text} {words}."))


def _clash(one: _Host, other: _Host) -> bool:
    alike = one.device.outlets == other.device.outlets or one.device.agent != other.device.agent
    return one is not other and alike


def _fields(node: Node) -> _Fields:
    if not isinstance(node, Pairs):
        raise _Unfit("it has no agent and address indented under it")
    fields: _Fields = {}
    for key, value in node.pairs:
        name = option_name(key.text)
        if is_blank(value) and name in _OPTIONAL:
            continue
        # In {passwd: ab,cd} the end of the password has become a key, so it is not repeated.
        if not is_name(name) or is_blank(value) or not isinstance(value, Scalar):
            raise _Unfit(f'line {key.place.line} is not "name: value". Put quotes around a value there')
        if name in fields:
            raise _Unfit(f'it has "{name}" twice')
        fields[name] = key, value
    return fields


def _checked(name: str, text: str) -> str:
    text = text if name == "passwd" else text.strip()
    if name != "token" and (flaw := "is too long." if len(text) > MAX_VALUE_LENGTH else flaw_in(text)):
        raise _Unfit(f'its "{name}" {flaw.rstrip(".")}')
    return text
