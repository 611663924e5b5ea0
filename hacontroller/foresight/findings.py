"""What `check` finds, and the part of it that follows from names and readings alone."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from hacontroller.core.model.facts import Power, PowerReading, Probing, Roster, Service
from hacontroller.core.model.names import Matching, match_names

_AS_IN_NOVA = "Use the name that `openstack compute service list` shows."
_PROJECT_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Level(Enum):
    OK = "ok"
    WARNING = "warning"  # recovery works, with a risk
    FAULT = "fault"  # some recovery would fail


@dataclass(frozen=True)
class Finding:
    level: Level
    part: str
    subject: str
    what: str
    remedy: str = ""


Findings = Iterator[Finding]


def worst(findings: Collection[Finding]) -> Level:
    return max((finding.level for finding in findings), key=list(Level).index, default=Level.OK)


def of_project_ids(setting: str, projects: Sequence[str]) -> Findings:
    """By their form, since the account may have no right to list projects."""
    for project in projects:
        if project != "*" and not _PROJECT_ID.fullmatch(project):
            what = (
                f'{setting} has "{project}", which does not look like an id, and a project\'s name matches '
                "no guest"
            )
            remedy = f"Write the id that `openstack project show {project}` gives."
            yield Finding(Level.WARNING, "nova", "projects", what, remedy)


def of_agents(services: Sequence[Service], roster: Roster) -> Findings:
    hosts = [service.host for service in services]
    beating, departed = match_names(roster.beating, hosts), match_names(roster.stopped_cleanly, hosts)
    for service in services:
        if service.host in beating.spelling_of:
            yield Finding(Level.OK, "agent", service.host, "its agent sends heartbeats")
        else:
            what = "its agent was stopped" if service.host in departed.spelling_of else "it has no agent"
            remedy = (
                "Run `systemctl enable --now hacontroller-agent` on the host, with the same [etcd] prefix "
                "as the controllers."
            )
            yield Finding(_gravity(service), "agent", service.host, f"{what}, so it is not protected", remedy)
    yield from _mismatches("agent", beating)


def of_device_names(services: Sequence[Service], devices: Matching) -> Findings:
    for service in services:
        if service.host not in devices.spelling_of:
            what = "it has no fence device, so it cannot be fenced"
            remedy = "Add the host to the devices file, and reload the controllers."
            yield Finding(_gravity(service), "device", service.host, what, remedy)
    yield from _mismatches("device", devices)


def of_readings(host: str, readings: Sequence[PowerReading], is_alive: bool) -> Findings:
    if not readings:
        what = "only Pacemaker fences it, which cannot be checked from here"
        yield Finding(Level.WARNING, "device", host, what, "Try its device with `stonith_admin --query`.")
    for number, reading in enumerate(readings, start=1):
        device = "its fence device" if len(readings) == 1 else f"level {number} of its fence devices"
        if reading.power is Power.UNKNOWN:
            usual = (
                "Check the device's address, username and password in the devices file, and the network to "
                "it."
            )
            remedy = reading.remedy or usual
            yield Finding(Level.FAULT, "device", host, f"{device} gives no status: {reading.detail}", remedy)
        elif reading.power is Power.OFF and is_alive:
            what = f"{device} reports off while the host is alive, so it belongs to another machine"
            yield Finding(
                Level.FAULT, "device", host, what, "Correct its address or plug in the devices file."
            )
        elif reading.power is Power.OFF:
            what = f"{device} reports off, so nothing shows that it belongs to this host"
            yield Finding(Level.WARNING, "device", host, what, "Check again once the host runs.")
        else:
            yield Finding(Level.OK, "device", host, f"{device} reports on")


def of_probes(host: str, probing: Probing, is_alive: bool) -> Findings:
    if not probing.probes:
        what = (
            "it has no probe on a second network, so it would be fenced if only its management network failed"
        )
        remedy = "List its storage or tenant address under `probes:` in the devices file."
        yield Finding(Level.WARNING, "probe", host, what, remedy)
    elif probing.broken:
        what = f"it would not be fenced if it failed: {probing.broken}"
        yield Finding(Level.FAULT, "probe", host, what, "Fix that probe, or remove it from `probes:`.")
    elif probing.answer:
        yield Finding(Level.OK, "probe", host, f"it answers at {probing.answer}")
    elif is_alive:
        remedy = "Correct its addresses under `probes:`, or let this controller reach them."
        yield Finding(Level.WARNING, "probe", host, "it is alive, but none of its probes answers", remedy)


def _gravity(service: Service) -> Level:
    """A host that is both down and disabled has been put aside by someone."""
    return Level.WARNING if service.disabled and not service.up else Level.FAULT


def _mismatches(part: str, matching: Matching) -> Findings:
    for name in matching.strays:
        yield Finding(Level.WARNING, part, name, "this name matches no compute service", _AS_IN_NOVA)
    for name in matching.ambiguous:
        yield Finding(Level.FAULT, part, name, "this name is ambiguous, so it is ignored", _AS_IN_NOVA)
