"""Finds a fence agent, and asks it which options it takes."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from xml.etree import ElementTree

from hafence.process import NoAnswer, run_agent
from hafence.text import Place, option_name, suggest

METADATA_TIMEOUT_SECONDS = 30

# Agents whose metadata does not give them away.
_UNFIT = {
    "fence_ack_manual": "does not cut power",
    "fence_evacuate": "does not cut power",
    "fence_hacontroller": "would only call hacontroller again",
    "fence_sbd": "asks the host to reset itself",
    "fence_zvmip": "reports a machine that it cannot find as off",
}
_USE_ANOTHER = "Use the agent for the host's BMC or power outlet."


class Protocol(Enum):
    """Each value is an option that only the agents for that protocol have."""

    IPMI = "ipmitool_path"
    REDFISH = "redfish_uri"


@dataclass(frozen=True)
class Parameter:
    name: str  # as the agent spells it
    kind: str
    default: str | None
    choices: tuple[str, ...]
    required: bool


@dataclass(frozen=True, repr=False)
class Agent:
    path: Path
    parameters: Mapping[str, Parameter]  # by their current names, as `option_name` spells them
    old_names: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def serves_one_machine(self) -> bool:
        """Such an agent lists `plug`, but only as another way to give the address."""
        return "port_as_ip" in self.parameters

    @property
    def protocol(self) -> Protocol | None:
        """Known by the options, since each of these agents is installed under several names."""
        return next((each for each in Protocol if each.value in self.parameters), None)

    def current_name(self, name: str) -> str:
        return self.old_names.get(name, name)

    def takes(self, name: str) -> bool:
        if name == "plug" and self.serves_one_machine:
            return False
        return ("password" if name == "password_file" else name) in self.parameters

    def required(self) -> list[str]:
        names = [name for name, each in self.parameters.items() if each.required and each.default is None]
        address = ["ip"] if self.serves_one_machine else []
        return [name for name in (*address, *names) if name != "action" and self.takes(name)]


def load_agent(written: str, place: Place) -> Agent:
    path = _find(written, place)
    metadata = _ask_for_metadata(path, place)
    if unfit := _unfitness(metadata):
        raise place.error(f"{path.name} {unfit}. {_USE_ANOTHER}")
    listed = {option_name(each.get("name", "")): each for each in metadata.iter("parameter")}
    old_names = {option_name(old): name for name, each in listed.items() if (old := each.get("obsoletes"))}
    old_names = {old: name for old, name in old_names.items() if old != name}
    parameters = {name: _parameter(each) for name, each in listed.items() if name not in old_names}
    return Agent(path, parameters, old_names)


def _find(written: str, place: Place) -> Path:
    name = Path(written).name.lower()
    # Whatever is named here gets run, and `reboot` is on the path too.
    if not re.fullmatch(r"fence_[\w.-]{1,60}", name):
        hint = suggest(f"fence_{name}", _installed(), "")
        raise place.error(f'an agent has a name like "fence_ipmilan", and this does not. {hint}'.strip())
    if name in _UNFIT:
        raise place.error(f"{name} {_UNFIT[name]}. {_USE_ANOTHER}")
    command = str(place.resolve(written)) if "/" in written else name
    if found := shutil.which(command, path=os.pathsep.join(_folders())):
        return Path(found).absolute()
    if "/" in written:
        raise place.error(f"{command} is not a program that this user may run. Check its path and mode.")
    hint = suggest(name, _installed(), "")
    raise place.error(
        f"{name} is not on PATH or in /usr/sbin. Install it (package fence-agents). {hint}".strip()
    )


def _folders() -> list[str]:
    return [*filter(None, os.get_exec_path()), "/usr/sbin"]


def _installed() -> set[str]:
    readable = (Path(folder) for folder in _folders() if os.access(folder, os.R_OK | os.X_OK))
    return {path.name for folder in readable for path in folder.glob("fence_*")}


def _ask_for_metadata(path: Path, place: Place) -> ElementTree.Element:
    try:
        output = run_agent(path, "metadata", {}, METADATA_TIMEOUT_SECONDS)
        return ElementTree.fromstring(output.stdout.strip())
    except NoAnswer as error:
        cause = str(error)
    except ElementTree.ParseError:
        cause = f"did not list its options (exit status {output.code})"
    raise place.error(f'{path.name} {cause}. Run "{path} -o metadata" to see why.')


def _unfitness(metadata: ElementTree.Element) -> str | None:
    actions = {each.get("name"): each for each in metadata.iter("action")}
    if "on" in actions and actions["on"].get("automatic") == "1":
        return "only disconnects a host, and leaves its guests running"
    if not {"off", "status"} <= actions.keys():
        return "cannot both cut power and read it back"
    return None


def _parameter(element: ElementTree.Element) -> Parameter:
    content = next(element.iter("content"), ElementTree.Element("content"))
    return Parameter(
        name=element.get("name", ""),
        kind=content.get("type", "string"),
        default=content.get("default"),
        choices=tuple(option.get("value", "") for option in content.iter("option")),
        required=element.get("required") == "1",
    )
