"""When cutting a host's power is right, by the truth. This is the referee's reading of promise 2."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hacontroller.sim.api import Weather
from hacontroller.sim.etcd import agent_name
from hacontroller.sim.machines import Machine, Trouble
from hacontroller.sim.reads import Read
from hacontroller.sim.stored import Stored, is_cut_off

if TYPE_CHECKING:
    from hacontroller.sim.process import Process
    from hacontroller.sim.simulation import Simulation

_LATE_NEWS_SECONDS = 16  # a sign of life this fresh may not have reached a decision yet
_COINCIDENCE_SECONDS = 45  # two signals that stop this close together look just like one death


class PowerRules:
    def __init__(self, sim: "Simulation", stored: Mapping[str, Stored]) -> None:
        self.released_at = -math.inf
        self._sim, self._stored = sim, stored
        self._dead_at: dict[str, float] = {}
        self._dead_since: dict[str, float] = {}
        self._silent_at: dict[str, float] = {}
        self._silence_began: dict[str, float] = {}
        self._unreported_at: dict[str, float] = {}
        self._unprobed_at: dict[str, float] = {}
        self._undumping_at: dict[str, float] = {}
        self._broker_stalled_since: float | None = None
        self._blind_at = 0.0
        self._storm_at = -math.inf

    def second_passes(self, watched: bool) -> None:
        sim, now = self._sim, self._sim.timeline.now
        report_limit = sim.policy.report_interval + 1
        for name, machine in sim.machines.items():
            if not (machine.has_probe and machine.answers_probe):
                self._unprobed_at[name] = now
            if Trouble.DUMPING not in machine.troubles:
                self._undumping_at[name] = now
            if machine.is_dead:
                self._dead_at[name] = now
                self._dead_since.setdefault(name, now)
            else:
                self._dead_since.pop(name, None)
            if now - (beat_at := sim.etcd.beat_at.get(name, 0)) > 1:
                self._silent_at[name], self._silence_began[name] = now, beat_at
            if now - sim.nova.services[name].reported_at > report_limit:
                self._unreported_at[name] = now
        self._broker_stalled_since = None if sim.nova.broker.is_open else self._broker_stalled_since or now
        is_hidden = sim.nova.lacks_a_cell or sim.reads.troubles(Read.SERVICES)
        if not watched or is_hidden or not sim.api.is_open or sim.weather & {Weather.DOWN, Weather.SLOW}:
            self._blind_at = now
        if self._is_storm():
            self._storm_at = now

    def _has_lasted(self, machine: Machine) -> bool:
        lasted = self._sim.timeline.now - self._undumping_at.get(machine.name, 0)
        return 8 < lasted < self._sim.policy.kdump_max_seconds - 3

    def has_beaten_for(self, machine: Machine, seconds: float) -> bool:
        return machine.beats and self._sim.timeline.now - self._silent_at.get(machine.name, 0) > seconds

    def complaint(self, process: "Process", machine: Machine) -> str | None:
        now = self._sim.timeline.now
        state = self._stored.get(f"hosts/{machine.name}", {}).get("state")
        if state != "fenced" and self._is_storm() and self.released_at == -math.inf:
            return "so many hosts are silent that a switch may be to blame"
        if self._stored.get(f"hosts/{machine.name}", {}).get("in_maintenance"):
            return "it is in maintenance"
        host = self._stored.get(f"hosts/{machine.name}", {})
        if (host.get("order") or {}).get("for_storage"):
            return self._sim.ceph.complaint_of_fencing(machine)
        if state == "fenced" and is_cut_off(host) and self._sim.ceph.lists(machine):
            return None
        if state in ("fenced", "returning") and not self._sim.nova.services[machine.name].forced_down:
            return (
                "it is back in service"
                if now - self._sim.nova.services[machine.name].updated_at > 10 or machine.running
                else None
            )
        if state in ("fenced", "returning"):
            # A copy that a stale request left behind is better off stopped.
            owns_one = any(self._sim.nova.guests[guest].host == machine.name for guest in machine.running)
            return "guests run on it" if state == "returning" and owns_one else None
        if (
            Trouble.DUMPING in machine.troubles
            and self._sim.policy.kdump_wait_seconds
            and self._has_lasted(machine)
        ):
            return "it is writing a crash dump"
        if machine.answers_probe and now - self._unprobed_at.get(machine.name, 0) > _LATE_NEWS_SECONDS:
            return "it answers on another network"
        return self._complaint_of_signals(process, machine)

    def _complaint_of_signals(self, process: "Process", machine: Machine) -> str | None:
        now = self._sim.timeline.now
        silence = self._silent_at.get(machine.name, 0) - self._silence_began.get(machine.name, 0)
        if silence < self._sim.policy.silence_seconds - 2 or self.has_beaten_for(machine, 5):
            return "its agent has not been silent for long"
        if now - self._unreported_at.get(machine.name, -math.inf) > _LATE_NEWS_SECONDS:
            return "it reports to Nova"
        if now - process.services_failed_at < self._sim.policy.report_interval and not process.start_delay:
            return (
                "Nova has only just become readable"
                if process.services_read_at > process.services_failed_at
                else None
            )
        if now - self._dead_at.get(machine.name, -math.inf) <= _LATE_NEWS_SECONDS:
            return None
        return self._complaint_of_live_host(machine)

    def complaint_of_change(
        self, process: "Process", kind: str, old_state: str, record: Stored
    ) -> str | None:
        change = (kind, old_state, record["state"])
        if kind == "hosts" and record["state"] == "fenced" and not is_cut_off(record):
            machine = self._sim.machines[record["name"]]
            if machine.running and self._sim.timeline.now - machine.powered_at > _LATE_NEWS_SECONDS:
                return "guests run on it"
        if change == ("brake", "engaged", "off"):
            calm = self._sim.timeline.now - self._storm_at
            return (
                "the storm has only just ended"
                if calm < self._sim.policy.storm_cooldown_seconds / 2
                else None
            )
        if (
            change == ("hosts", "suspect", "fenced")
            and process.services_read_at < self._silence_began[record["name"]]
        ):
            return "Nova was never asked about it"
        return None

    def _complaint_of_live_host(self, machine: Machine) -> str | None:
        """Both signals are missing, for separate reasons."""
        sim = self._sim
        if self._broker_stalled_since and sim.timeline.now - self._broker_stalled_since > 30:
            return "no host's reports get through"
        if machine.has_probe and not machine.answers_probe and not machine.runs_nova:
            return None  # its probes are silent too
        onsets = self._silence_began[machine.name], sim.nova.services[machine.name].reported_at
        seen_throughout = self._blind_at < min(onsets) - 15
        if (
            seen_throughout
            and machine.runs_nova
            and sim.nova.broker.is_open
            and abs(onsets[0] - onsets[1]) > 15
        ):
            return "only its agent is in trouble"
        is_slow = sim.nova.report_interval > sim.policy.report_interval and not sim.referee.expects_bugs
        if seen_throughout and is_slow and machine.runs_nova:
            return "it reports as often as every other host"
        if seen_throughout and onsets[1] - onsets[0] > _COINCIDENCE_SECONDS:
            return "it went on reporting long after its agent stopped"
        return None

    def _is_storm(self) -> bool:
        """Counts only hosts that any controller must have counted."""
        sim, now = self._sim, self._sim.timeline.now
        if sim.referee.records_were_lost or not self._dead_since:
            return False
        if (
            len(self._dead_since) <= min(sim.policy.storm_min_hosts, sim.policy.storm_max_hosts)
            and not sim.nova.aggregates
        ):
            return False
        dead = {
            name
            for name, since in self._dead_since.items()
            if 12 < now - since < sim.policy.storm_window_seconds - 60
            and self._stored.get(f"hosts/{name}", {}).get("state") in ("suspect", "fencing", "fenced")
            and abs(since - self._silence_began.get(name, 0)) < 3
            and agent_name(name) not in sim.etcd.data.clean_stops
            # Its agent had died alone, and no leader saw it beat again.
            and not (
                self._stored[f"hosts/{name}"].get("lost_witness") == "heartbeat" and since < self._blind_at
            )
        }
        policy = sim.policy
        share = 100 * len(dead) / len(sim.machines)
        return (
            len(dead) > policy.storm_max_hosts
            or (len(dead) > policy.storm_min_hosts and share > policy.storm_percent)
            or any(
                len(dead & a.hosts) > int(a.metadata.get("hacontroller:max_failures", len(dead)))
                for a in sim.nova.aggregates
            )
        )


def complaint_of_power_on(sim: "Simulation", machine: Machine) -> str | None:
    nova, name = sim.nova, machine.name
    service = nova.services[name]
    if machine.is_being_worked_on:
        return "someone may have their hands in it"
    if not service.disabled_reason.startswith("hacontroller") and sim.timeline.now - service.updated_at > 15:
        return "someone else has taken charge of its service"
    if sim.referee.records_were_lost:
        return None
    # A start for a guest that has landed on this very host does no harm.
    if any(cast.is_stale and (cast.request or cast.guest.host != name) for cast in nova.computes[name].queue):
        return "a stale request waits in its queue"
    leaving = [guest for guest in nova.guests.values() if guest.host == name and not guest.is_deleted]
    if any(
        request.may_start_the_guest
        and not (
            request.machine and (request.machine is machine or request.machine.powered_at > request.sent_at)
        )
        for g in leaving
        for request in g.requests[-1:]
    ):
        return "its guests are still moving"
    return None
