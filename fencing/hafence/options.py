"""Checks a device's options against what its agent takes, and against what is safe."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from hafence.agents import Agent, Parameter, Protocol
from hafence.text import BadFile, Place, suggest

_FALSE_OFF = 'lets the agent answer "off" for a machine that is running'
_LEAKS = "can write the password to a log"
_NO_ACTION = "stops the agent from acting"
_REFUSED = {
    "action": "is chosen for each call",
    "missing_as_off": _FALSE_OFF,
    "network_fencing": _FALSE_OFF,
    "record_only": _FALSE_OFF,
    "earlyexit": _FALSE_OFF,
    "help": _NO_ACTION,
    "version": _NO_ACTION,
    "port_as_ip": 'hides the address, which belongs in "ip"',
    "verbose": _LEAKS,
    "verbose_level": _LEAKS,
    "debug_file": _LEAKS,
    "boto3_debug": _LEAKS,
}
_ONLY_SAFE_VALUE = {
    "method": ("onoff", "any other value turns the power on again"),
    "delay": ("0", "the power would be cut long after the last check that the host is dead"),
}
# fence_ipmilan pastes these into ipmitool's command line unquoted, where a second word is a command.
_ONE_WORD = {"cipher", "target", "hexadecimal_kg", "ipmitool_timeout"}
_TRUE, _FALSE = {"1", "yes", "on", "true"}, {"0", "no", "off", "false"}
_PASSWORDS = ("password", "password_file", "password_script")


@dataclass(frozen=True)
class Setting:
    place: Place
    text: str = field(repr=False)


Settings = Mapping[str, Setting]


def by_current_names(owner: str, agent: Agent, written: Settings) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for name, setting in written.items():
        current = agent.current_name(name)
        if current in settings:
            raise setting.place.error(f'{owner} has "{current}" under both of its names. Keep one.')
        settings[current] = setting
    given = [name for name in _PASSWORDS if name in settings]
    if len(given) > 1:
        raise settings[given[1]].place.error(f'{owner} has both "{given[0]}" and "{given[1]}". Keep one.')
    return settings


def check(owner: str, agent: Agent, settings: Settings) -> None:
    for name, setting in settings.items():
        if name in _REFUSED:
            raise setting.place.error(f'{owner} has "{name}", which {_REFUSED[name]}. Remove it.')
        if not agent.takes(name):
            raise _not_taken(owner, agent, name, setting.place)
        if name in agent.parameters and (wanted := _wanted(name, agent, setting.text)):
            raise setting.place.error(f'"{name}" of {owner} must be {wanted}.')


def _not_taken(owner: str, agent: Agent, name: str, place: Place) -> BadFile:
    known = {each for each in (*agent.parameters, "password_file") if agent.takes(each)} - _REFUSED.keys()
    hint = suggest(name, {*known, "agent"}, f'"{agent.name} -o metadata" lists its options.')
    if name == "plug" and agent.serves_one_machine:
        hint = 'Its address goes in "ip", and its network port in "ipport".'
        return place.error(f'{owner} has "plug" or "port", which {agent.name} would ignore. {hint}')
    return place.error(f'{owner} has "{name}", which {agent.name} does not take. {hint}')


def _wanted(name: str, agent: Agent, text: str) -> str | None:
    """What the value should have been, if it is not that."""
    if name in _ONLY_SAFE_VALUE:
        safe, reason = _ONLY_SAFE_VALUE[name]
        return None if text.lower() == safe else f"{safe} or left out, since {reason}"
    if name == "ip":
        return None if is_address(text) else 'an IP address or a host name alone. A port goes in "ipport"'
    if name == "ipport":
        return None if re.fullmatch("[0-9]{1,5}", text) and 0 < int(text) < 65536 else "from 1 to 65535"
    if name in _ONE_WORD:
        return None if re.fullmatch(r"\w+", text) else "one word or number"
    if name in ("plug", "plug_separator", "systems_uri") and not text.strip():
        return "filled in"
    # Without its slash, a path would run into the port.
    if agent.protocol is Protocol.REDFISH and name in ("systems_uri", "redfish_uri") and text[:1] != "/":
        return f"a path such as /redfish/v1{'/Systems/1' if name == 'systems_uri' else ''}"
    return _wanted_by_kind(agent.parameters[name], text.lower())


def _wanted_by_kind(parameter: Parameter, text: str) -> str | None:
    if parameter.kind == "boolean" and text not in _TRUE | _FALSE:
        return "1 or 0 (or yes, no, true, false, on, off)"
    if parameter.kind in ("integer", "second") and not re.fullmatch("[0-9]+", text):
        return "a whole number"
    if parameter.choices and text not in map(str.lower, parameter.choices):
        return "one of " + ", ".join(parameter.choices)
    return None


def is_address(text: str) -> bool:
    if not re.fullmatch(r"[\w.:%\[\]][\w.:%\[\]-]{0,252}", text, re.ASCII):
        return False
    # Resolvers read 10.1 and 010.0.0.1 as addresses too, and not as the ones that they look like.
    if re.fullmatch(r"[\w.-]+", text) and not re.fullmatch(r"(.*\.)?([0-9]+|0x[0-9a-f]+)\.?", text.lower()):
        return True
    try:
        ipaddress.ip_address(text.strip("[]"))
    except ValueError:
        return False
    return True


def with_defaults(own: Settings, defaults: Settings) -> dict[str, Setting]:
    """A device's own password replaces the default one, in whichever form each is given."""
    replaced = _PASSWORDS if any(name in own for name in _PASSWORDS) else ()
    inherited = {name: each for name, each in defaults.items() if name not in replaced}
    return {**inherited, **own}


def for_agent(agent: Agent, values: Mapping[str, str]) -> dict[str, str]:
    """Spell the options as the agent needs them."""
    options = {}
    for name, text in values.items():
        parameter = agent.parameters[name]
        if parameter.kind != "boolean":
            options[parameter.name] = text
        elif text.lower() in _TRUE:
            options[parameter.name] = "1"
        # Most flags count as set if they are there at all: `ssl_insecure=0` turns the checks off.
        elif (parameter.default or "").lower() in _TRUE:
            options[parameter.name] = "0"
    if agent.protocol and "ip" in options:
        # fence_redfish pastes the address into a URL, and ipmitool takes no brackets.
        bare = options["ip"].strip("[]")
        options["ip"] = f"[{bare}]" if ":" in bare and agent.protocol is Protocol.REDFISH else bare
    return options
