"""Reads the devices file: each host's levels, the devices of each level, and its probes."""

import re
from dataclasses import dataclass
from pathlib import Path

from hafence import options
from hafence.agents import Agent, load_agent
from hafence.claims import Claim, Claims
from hafence.device import Device, Level, make_device
from hafence.options import Setting, Settings
from hafence.probes import Probe
from hafence.probes_file import read_probes
from hafence.text import Place, flaw_in, is_name, option_name, read_password, suggest
from hafence.yaml_tree import Node, Pairs, Scalar, items_of, read_tree
from hafence.yaml_tree import is_blank as is_blank

MAX_LEVELS = 8
MAX_DEVICES_IN_LEVEL = 8
MAX_VALUE_LENGTH = 4096
HOST_NAME = re.compile(r"\w[\w.-]{0,254}")

_PARTS = ("defaults", "hosts", "probes")
_EXAMPLE = "{ip: 192.0.2.11, password: secret}"


@dataclass(frozen=True)
class Devices:
    hosts: dict[str, tuple[Level, ...]]  # no level: only Pacemaker fences it
    probes: dict[str, tuple[Probe, ...]]


def load_devices(path: Path) -> Devices:
    """Raises BadFile. Runs each agent once to learn its options, and calls no device."""
    parts = parts_of(read_tree(path))
    defaults = parts.get("defaults")
    reader = Reader({} if defaults is None or is_blank(defaults) else settings_of("defaults", defaults))
    hosts = {name: reader.levels(name, node) for name, node in hosts_of(parts["hosts"]).items()}
    reader.refuse_unused_defaults()
    return Devices(hosts, read_probes(parts.get("probes"), hosts))


def _is_pacemaker(agent: Setting) -> bool:
    return agent.text.strip().lower() == "pacemaker"


def parts_of(root: Node) -> dict[str, Node]:
    named = _by_name("the file", root) if isinstance(root, Pairs) else {}
    for name, (place, _) in named.items():
        # As in Compose files, a key that starts with "x-" is somewhere to keep anchors.
        if name not in _PARTS and not name.startswith("x_"):
            hint = suggest(name, _PARTS, 'If it is a host, indent it under "hosts:".')
            raise place.error(f'"{name}" is not "defaults", "hosts" or "probes". {hint}')
    if "hosts" not in named:
        raise root.place.error('there is no "hosts:". List each host under it, with its fence devices.')
    return {name: node for name, (_, node) in named.items()}


def _by_name(owner: str, mapping: Pairs) -> dict[str, tuple[Place, Node]]:
    named: dict[str, tuple[Place, Node]] = {}
    for key, value in mapping.pairs:
        name = option_name(key.text)
        # In {password: ab,cd} the end of the password has become a key, so these two never repeat one.
        if not is_name(name):
            raise key.place.error(
                f'{owner} has something that is not "name: value". Put a space after the colon, '
                "and quotes around a value with a comma in it."
            )
        if is_blank(value) and name not in _PARTS:
            raise key.place.error(
                f"{owner} has a key with no value. Fill it in or remove it, "
                'and put quotes around a value with a comma, "#" or "&" in it.'
            )
        if name in named:
            raise key.place.error(f'{owner} has "{name}" on line {named[name][0].line} already. Keep one.')
        named[name] = key.place, value
    return named


def hosts_of(node: Node) -> dict[str, Node]:
    if is_blank(node):
        raise node.place.error('"hosts:" is empty. Indent the hosts under it, or write "hosts: {}".')
    if not isinstance(node, Pairs):
        raise node.place.error('"hosts" must map names to devices. Write each as "compute1:", with no dash.')
    seen: dict[str, Scalar] = {}
    for key, _ in node.pairs:
        if not HOST_NAME.fullmatch(key.text):
            raise key.place.error(
                "a host's name has letters, digits, dots and dashes. Write it as Nova does."
            )
        spelling = key.text.casefold().rstrip(".")
        if first := seen.get(spelling):
            raise key.place.error(f"{key.text} is on line {first.place.line} already. Merge the two entries.")
        seen[spelling] = key
    return {key.text: value for key, value in node.pairs}


def settings_of(owner: str, node: Node) -> dict[str, Setting]:
    if not isinstance(node, Pairs):
        raise node.place.error(f"{owner} needs a device's options here, such as {_EXAMPLE}.")
    return {name: _setting(owner, name, *entry) for name, entry in _by_name(owner, node).items()}


def _setting(owner: str, name: str, place: Place, value: Node) -> Setting:
    if not isinstance(value, Scalar):
        flaw: str | None = "must be one value. Check the indentation, or put quotes around it."
    elif len(value.text) > MAX_VALUE_LENGTH:
        flaw = f"is over {MAX_VALUE_LENGTH:,} characters long. Look for a quote that is not closed."
    elif not (flaw := flaw_in(value.text)):
        return Setting(place, value.text)
    raise place.error(f'"{name}" of {owner} {flaw}')


def _one_or_many(host: str, node: Node, limit: int, what: str) -> tuple[Node, ...]:
    items = items_of(node)
    if not items or is_blank(node):
        raise node.place.error(f"{host} has no device here. Give it one, such as {_EXAMPLE}.")
    if len(items) > limit:
        raise node.place.error(f"{host} has over {limit} {what}. Is the name of the next host missing?")
    return items


class Reader:
    def __init__(self, defaults: dict[str, Setting]) -> None:
        self._default_agent = defaults.pop("agent", None)
        self._defaults = defaults
        self._agents: dict[str, tuple[Agent, Settings]] = {}
        self._passwords: dict[str, str] = {}
        self._claims = Claims()
        if self._default_agent and not _is_pacemaker(self._default_agent):
            self._agent(self._default_agent)

    def levels(self, host: str, node: Node) -> tuple[Level, ...]:
        levels = _one_or_many(host, node, MAX_LEVELS, "levels")
        if len(levels) == 1 and self._is_left_to_pacemaker(host, levels[0]):
            return ()
        return tuple(self._level(host, each) for each in levels)

    def _is_left_to_pacemaker(self, host: str, node: Node) -> bool:
        if not isinstance(node, Pairs):
            return False
        written = settings_of(host, node)
        named = written.pop("agent", self._default_agent)
        return named is not None and _is_pacemaker(named) and not written

    def refuse_unused_defaults(self) -> None:
        agents = [agent for agent, _ in self._agents.values()]
        for name, setting in self._defaults.items():
            if agents and not any(agent.takes(agent.current_name(name)) for agent in agents):
                options.check("defaults", agents[0], {agents[0].current_name(name): setting})

    def _level(self, host: str, node: Node) -> Level:
        entries = _one_or_many(host, node, MAX_DEVICES_IN_LEVEL, "devices in one level")
        claims = [Claim(host, entry.place, self._device(host, entry)) for entry in entries]
        self._claims.add_level(claims)
        return tuple(claim.device for claim in claims)

    def _device(self, host: str, node: Node) -> Device:
        written = settings_of(host, node)
        named = written.pop("agent", self._default_agent)
        if named is None:
            raise node.place.error(
                f'{host} has no "agent". Name one, such as fence_ipmilan, here or in defaults.'
            )
        if _is_pacemaker(named):
            raise node.place.error(
                f'{host} has "agent: pacemaker" beside an option or another device. '
                "Write it alone, or name only real devices."
            )
        agent, defaults = self._agent(named)
        own = options.by_current_names(host, agent, written)
        options.check(host, agent, own)
        settings = options.with_defaults(own, defaults)
        if missing := [name for name in agent.required() if name not in settings]:
            raise node.place.error(f'{host} has no "{missing[0]}", which {agent.name} needs. Add it.')
        return make_device(agent, self._values(settings))

    def _agent(self, named: Setting) -> tuple[Agent, Settings]:
        """The agent, and the defaults that it takes."""
        if named.text not in self._agents:
            agent = load_agent(named.text, named.place)
            defaults = options.by_current_names("defaults", agent, self._defaults)
            taken = {name: setting for name, setting in defaults.items() if agent.takes(name)}
            options.check("defaults", agent, taken)
            self._agents[named.text] = agent, taken
        return self._agents[named.text]

    def _values(self, settings: Settings) -> dict[str, str]:
        values = {name: setting.text for name, setting in settings.items() if name != "password_file"}
        if file := settings.get("password_file"):
            if file.text not in self._passwords:
                self._passwords[file.text] = read_password(file.text, file.place)
            values["password"] = self._passwords[file.text]
        return values
