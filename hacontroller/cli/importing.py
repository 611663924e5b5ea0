"""`import`: InstanceHA's two files, turned into ours."""

import contextlib
import json
import os
from argparse import Namespace
from pathlib import Path

from hacontroller.config.file import load_controller
from hacontroller.config.options import OPTIONS
from hacontroller.errors import UserError
from hacontroller.instanceha.devices import Entry, ImportedDevices
from hacontroller.instanceha.settings import ImportedSettings, Sections
from hacontroller.text import plain
from hafence.devices_file import load_devices
from hafence.text import BadFile

_CONFIG, _DEVICES = "hacontroller.conf", "fencing.yaml"
# What InstanceHA's files do not say, and the argument that does.
_ASKED = {
    ("etcd", "endpoints"): "etcd",
    ("openstack", "cloud"): "cloud",
    ("recovery", "ephemeral_storage"): "ephemeral_storage",
}


def import_files(arguments: Namespace) -> None:
    sections, notes = _asked_options(arguments), list[str]()
    try:
        settings = ImportedSettings(arguments.config, notes)
        devices = ImportedDevices(arguments.fencing, settings, notes)
        settings.allow_for(devices.longest_seconds)
        for section, options in settings.sections.items():
            sections.setdefault(section, {}).update(options)
        _write_both(arguments.to, _as_ini(sections), _as_yaml(devices.entries))
    except BadFile as error:
        raise UserError(str(error)) from None
    carried = f"{len(devices.entries)} of {devices.total} hosts"
    wrote = f"Wrote {arguments.to / _CONFIG}, and {arguments.to / _DEVICES} with {carried}."
    print(*map(plain, [*notes, wrote, "Read both, and then run `hacontroller check`."]), sep="\n")


def _asked_options(arguments: Namespace) -> Sections:
    sections: Sections = {}
    for option in OPTIONS:
        if name := _ASKED.get((option.section, option.key)):
            flag, text = f"--{name.replace('_', '-')}", (getattr(arguments, name) or "").strip()
            if not text or not text.isprintable():
                raise UserError(f"InstanceHA's files do not say what {flag} is. Set it to {option.needed}.")
            try:
                option.parse(text)
            except ValueError as error:
                raise UserError(f"{flag} {error}") from None
            sections[option.section] = {option.key: text}
    return sections


def _as_ini(sections: Sections) -> str:
    lines = ["# Imported from InstanceHA. `hacontroller write-files` has a sample with every option."]
    for section, options in sections.items():
        lines += ["", f"[{section}]", *(f"{key} = {text}" for key, text in options.items())]
    return "\n".join([*lines, ""])


def _as_yaml(entries: dict[str, Entry]) -> str:
    lines = ["# Imported from InstanceHA. It holds passwords: let only the controller read it."]
    lines.append("hosts:" if entries else "hosts: {}")
    for host, entry in entries.items():
        lines.append(f"  {host}:")
        lines += [f"    {name}: {json.dumps(text, ensure_ascii=False)}" for name, text in entry.items()]
    return "\n".join([*lines, ""])


def _write_both(folder: Path, config: str, devices: str) -> None:
    """Both files are left, and they load, or neither is."""
    with contextlib.ExitStack() as undo:
        _create(folder / _CONFIG, config, 0o640, undo)
        _create(folder / _DEVICES, devices, 0o600, undo)
        load_devices(load_controller(folder / _CONFIG).devices_file)
        undo.pop_all()


def _create(path: Path, text: str, mode: int, undo: contextlib.ExitStack) -> None:
    if os.path.lexists(path):
        raise UserError(f"{path} exists, so nothing was written. Move it away, or name another folder.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            undo.callback(path.unlink)
            file.write(text)
    except OSError as error:
        raise UserError(
            f"cannot write {path} ({error.strerror}). Name a folder that you may write to."
        ) from None
