"""Reads the devices file past a bad entry, so that `check` can name them all and still try the rest."""

from dataclasses import dataclass
from pathlib import Path

from hacontroller.errors import UserError
from hafence import devices_file, redfish
from hafence.agents import Protocol
from hafence.devices_file import Devices
from hafence.probes_file import read_probes
from hafence.text import BadFile
from hafence.trouble import Trouble
from hafence.yaml_tree import read_tree


@dataclass(frozen=True)
class Review:
    sound: Devices  # never to fence with: a clash between two hosts leaves the first of them here
    names: tuple[str, ...]  # of every entry, sound or not
    flaws: dict[str, str]  # by host, or by the part of the file

    def doubts(self, name: str) -> list[Trouble]:
        """What works, but may switch another machine. It asks the host's BMCs."""
        devices = [device for level in self.sound.hosts[name] for device in level]
        found = [redfish.doubt(each.options) for each in devices if each.protocol is Protocol.REDFISH]
        return [doubt for doubt in found if doubt]


def review_devices(path: Path) -> Review:
    """Raises UserError if not even the hosts' names can be read."""
    try:
        return _review(path)
    except BadFile as error:
        raise UserError(str(error)) from None


def _review(path: Path) -> Review:
    try:
        devices = devices_file.load_devices(path)
    except BadFile as first:
        review = _entry_by_entry(path)
        if not review.flaws:  # it is in no one entry
            review.flaws[path.name] = str(first)
        return review
    return Review(devices, tuple(devices.hosts), {})


def _entry_by_entry(path: Path) -> Review:
    parts = devices_file.parts_of(read_tree(path))
    defaults = parts.get("defaults")
    blank = defaults is None or devices_file.is_blank(defaults)
    reader = devices_file.Reader(
        devices_file.settings_of("defaults", defaults) if defaults and not blank else {}
    )
    entries = devices_file.hosts_of(parts["hosts"])
    review = Review(Devices({}, {}), tuple(entries), {})
    for name, node in entries.items():
        try:
            review.sound.hosts[name] = reader.levels(name, node)
        except BadFile as error:
            review.flaws[name] = str(error)
    try:
        review.sound.probes.update(read_probes(parts.get("probes"), entries))
    except BadFile as error:
        review.flaws["probes:"] = str(error)
    return review
