"""fence_hacontroller's entry point. Metadata is asked for often, so etcd's client is imported late."""

import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from hacontroller.errors import Unavailable, UserError
from hacontroller.pacemaker.interface import ALIASES, INTERFACE
from hacontroller.text import plain
from hafence.protocol import FAILED, OK, BadInput
from hafence.text import is_name, suggest

_FENCING = ("off", "reboot")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        request = INTERFACE.read(sys.argv[1:] if argv is None else argv, lambda: sys.stdin.buffer)
        for warning in () if "quiet" in request.values else request.warnings:
            print(f"WARNING: {warning}", file=sys.stderr)
        return _obey(request.values)
    except (BadInput, UserError, Unavailable) as error:
        print(f"Failed: {plain(str(error))}", file=sys.stderr)
        return FAILED


def _obey(values: Mapping[str, str]) -> int:
    if "help" in values or "version" in values:
        print(INTERFACE.help() if "help" in values else version("hacontroller"))
        return OK
    action = _action(values["action"])
    if action in ("metadata", "manpage"):
        print(INTERFACE.metadata())
        return OK
    _check(action, values)
    if action in _FENCING:
        time.sleep(int(values["delay"] or 0))  # before anything is read, so that no decision is stale
    return _act(action, values)


def _action(written: str) -> str:
    action = ALIASES.get(written.lower(), written.lower())
    if action not in INTERFACE.actions:
        hint = suggest(action, INTERFACE.actions, f"The actions are {', '.join(INTERFACE.actions)}.")
        named = f' "{action}"' if is_name(action) else ""
        raise BadInput(f"there is no such action{named}. {hint}")
    return action


def _check(action: str, values: Mapping[str, str]) -> None:
    if action in (*_FENCING, "on", "status") and not values.get("plug"):
        raise BadInput(f'"{action}" needs a host. Name it with plug=HOST, or -n HOST.')
    if not re.fullmatch("[0-9]{0,4}", values["delay"]):
        raise BadInput('"delay" must be a whole number of seconds, from 0 to 9999.')
    if not values["config_file"] or not values["config_file"].isprintable():
        raise BadInput('"config_file" is not a path. Name the controllers\' configuration file.')
    if action in _FENCING and values.get("record_only", "").lower() in ("2", "disabled"):
        raise BadInput("record_only switches this resource off, so nothing was fenced. Remove that option.")


def _act(action: str, values: Mapping[str, str]) -> int:
    from hacontroller.pacemaker.actions import Site

    site = Site(Path(values["config_file"]), values.get("domain") or values.get("compute_domain", ""))
    plug, separator = values.get("plug", ""), values["separator"]
    actions: dict[str, Callable[[], int]] = {
        "off": lambda: site.off(plug),
        "reboot": lambda: site.off(plug, reboot=True),
        "on": lambda: site.on(plug),
        "status": lambda: site.status(plug),
        "list": lambda: site.list_hosts(separator),
        "list-status": lambda: site.list_status(separator),
        "monitor": site.monitor,
        "validate-all": lambda: OK,  # both files have loaded
    }
    return actions[action]()
