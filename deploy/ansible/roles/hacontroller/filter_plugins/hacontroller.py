"""Turns the inventory into hacontroller's files. No error quotes a value, since it may be a secret."""

import json
import re
from collections.abc import Mapping

import yaml

REPEATABLE = ("storage_check", "transport_url")  # a list is one line for each item, and not one with commas
_NOT_SANDBOX = re.compile(
    r"Type=|Exec|Restart|Timeout|Watchdog|KillMode=|LoadCredential=clouds|Environment=OS_CLIENT_CONFIG_FILE="
)


def conf(settings):
    lines = ["# Written by Ansible."]
    for section, options in settings.items():
        lines += ["", f"[{section}]"]
        for key, value in options.items():
            items = [_text(item) for item in (value if isinstance(value, list) else [value])]
            lines += [
                f"{key} = {_quoted(key, text)}"
                for text in (items if key in REPEATABLE else [", ".join(items)])
            ]
    return "\n".join(lines) + "\n"


def _text(value):
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _quoted(key, text):
    text = text.removesuffix("\n")  # as a vault or a block of YAML leaves it
    if "\n" in text or "\r" in text:
        raise ValueError(f'"{key}" has a line break. Write it on one line.')
    for quote in "\"'":
        if not re.search(rf"{quote}\s+[#;]", text):  # that would end the value, and begin a comment
            return f"{quote}{text}{quote}"
    raise ValueError(f'"{key}" has both kinds of quote before a "#" or ";". Change it, or put it in a file.')


def devices(defaults, computes, hostvars):
    hosts, probes = {}, {}
    for compute in sorted(computes):
        given, name = hostvars[compute], _name_in_nova(compute, hostvars)
        if name in hosts:
            raise ValueError(f"Two hosts are called {name} in Nova. Correct hacontroller_host of {compute}.")
        if "hacontroller_fence_devices" not in given:
            raise ValueError(
                f"{compute} has no hacontroller_fence_devices, so it cannot be fenced. Add them."
            )
        hosts[name] = given["hacontroller_fence_devices"]
        if given.get("hacontroller_probes"):
            probes[name] = given["hacontroller_probes"]
    parts = {"defaults": defaults, "hosts": hosts, "probes": probes}
    return as_yaml({name: part for name, part in parts.items() if part})


def _name_in_nova(compute, hostvars):
    if compute not in hostvars:
        raise ValueError(f"{compute} is not in the inventory. Correct hacontroller_hosts_down.")
    return str(hostvars[compute].get("hacontroller_host", compute))


def as_yaml(value):
    """Ansible's own `to_yaml` would write a value from a vault still encrypted."""
    return "# Written by Ansible.\n" + yaml.safe_dump(_plain(value))


def _plain(value):
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    # By way of JSON, since Ansible's strings and numbers are subclasses that PyYAML refuses.
    return json.loads(json.dumps(value, default=str))


def sandbox(unit, options):
    """The arguments that make `systemd-run` run a command as the unit runs its own."""
    service = unit.partition("[Service]")[2].partition("[Install]")[0]
    lines = [line for line in (*service.splitlines(), *options) if re.match(r"\w+=", line)]
    return [f"--property={line}" for line in lines if not _NOT_SANDBOX.match(line)]


def faults(report, hosts_down, hostvars):
    """Of `hacontroller check --json`."""
    excused = {_name_in_nova(compute, hostvars) for compute in hosts_down}
    found = (each for each in json.loads(report)["findings"] if each["level"] == "fault")
    return [
        "{part} {subject}: {what}. {remedy}".format(**each)
        for each in found
        if each["subject"] not in excused
    ]


class FilterModule:
    def filters(self):
        return {
            "hacontroller_conf": conf,
            "hacontroller_devices": devices,
            "hacontroller_faults": faults,
            "hacontroller_sandbox": sandbox,
            "hacontroller_yaml": as_yaml,
        }
