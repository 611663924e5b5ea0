"""InstanceHA's fencing.yaml, as entries of the devices file."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from hacontroller.core.model.names import short_name
from hacontroller.instanceha.reading import left_out, read_section, truth_of
from hafence import options
from hafence.agents import Agent, load_agent
from hafence.device import Device, make_device
from hafence.devices_file import HOST_NAME, MAX_VALUE_LENGTH
from hafence.text import BadFile, flaw_in, is_name, option_name
from hafence.yaml_tree import Node, Pairs, Scalar, is_blank

Entry = dict[str, str]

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
    "timeout": "power_timeout",
}
_REQUIRED = ("ipaddr", "login", "passwd")


class _Unfit(Exception):
    """Why a host is left out. It holds no value from the file."""


@dataclass(frozen=True)
class _Host:
    key: Scalar
    device: Device
    entry: Entry = field(repr=False)


class ImportedDevices:
    def __init__(self, path: Path, verifies_tls: bool, notes: list[str]) -> None:
        self._verifies_tls, self._notes = verifies_tls, notes
        self._agents: dict[str, Agent] = {}
        self._first: dict[str, Scalar] = {}
        pairs = read_section(path, "FencingConfig", notes)
        hosts = [host for key, node in pairs if (host := self._try(key, node))]
        self.entries = {host.key.text: host.entry for host in self._unshared(hosts)}
        self.total = len(pairs)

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
        given = _fields(node)
        kind = given.pop("agent", "").strip().lower()
        if kind not in _AGENTS:
            raise _Unfit(_NO_AGENT.get(kind, 'its "agent" is not ipmi or redfish'))
        if missing := [name for name in _REQUIRED if not given.get(name)]:
            raise _Unfit(f'it has no "{missing[0]}"')
        values = {ours: given.pop(theirs) for theirs, ours in _OPTIONS.items() if theirs in given}
        values |= self._redfish(key, given) if kind == "redfish" else {"lanplus": "1"}
        agent = self._checked_agent(key, _AGENTS[kind], values)
        for name in given:
            self._note(key, f'has "{name}", which is not carried over: {kind} has no such key')
        return _Host(key, make_device(agent, values), {"agent": agent.name, **values})

    def _redfish(self, key: Scalar, given: Entry) -> Entry:
        if not truth_of(given.pop("tls", "")):
            self._note(key, "has tls off, and fence_redfish uses only HTTPS. See that its BMC serves that")
        system = given.pop("uuid", "").strip() or "System.Embedded.1"
        insecure = {} if self._verifies_tls else {"ssl_insecure": "1"}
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


def _fields(node: Node) -> Entry:
    if not isinstance(node, Pairs):
        raise _Unfit("it has no agent and address indented under it")
    fields: Entry = {}
    for key, value in node.pairs:
        name = option_name(key.text)
        if is_blank(value) and name in ("ipport", "timeout", "tls", "uuid"):
            continue
        # In {passwd: ab,cd} the end of the password has become a key, so it is not repeated.
        if not is_name(name) or is_blank(value) or not isinstance(value, Scalar):
            raise _Unfit(f'line {key.place.line} is not "name: value". Put quotes around a value there')
        if name in fields:
            raise _Unfit(f'it has "{name}" twice')
        fields[name] = _checked(name, value.text if name == "passwd" else value.text.strip())
    return fields


def _checked(name: str, text: str) -> str:
    if name != "token" and (flaw := "is too long." if len(text) > MAX_VALUE_LENGTH else flaw_in(text)):
        raise _Unfit(f'its "{name}" {flaw.rstrip(".")}')
    return text
