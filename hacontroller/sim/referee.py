"""Holds the controllers to the five promises, by the simulation's truth and by none of their own code."""

import math
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from hacontroller.core.model.facts import Aggregate, ServiceSettings, Stage
from hacontroller.core.model.policy import Storage
from hacontroller.sim.api import Weather
from hacontroller.sim.machines import Machine, Trouble
from hacontroller.sim.nova_state import GuestRow, RequestRow
from hacontroller.sim.power_rules import PowerRules, complaint_of_power_on
from hacontroller.sim.reads import Read
from hacontroller.sim.rules.base import Rules
from hacontroller.sim.stored import UNFINISHED, Stored, is_cut_off, is_paused, parsed

if TYPE_CHECKING:
    from hacontroller.sim.process import Process
    from hacontroller.sim.simulation import Simulation

_NOTICE_SECONDS = 15  # in which a controller may not yet know of a change
_AGGREGATE_SECONDS = 45
_MOST_DEATHS = 3
STORAGE_KEY = "hacontroller:ephemeral_storage"


class BrokenPromise(BaseException):
    """Not an Exception, so that no handler in the controller can swallow it."""


class Referee:
    def __init__(self, sim: "Simulation") -> None:
        self.stored: dict[str, Stored] = {}  # the journal, parsed
        self._damaged: tuple[float, Stored] = (0, {})  # when a record last went, and what it held
        self.transitions: set[tuple[str, str, str]] = set()
        self.calls: Counter[str] = Counter()  # evacuate calls, by guest
        self.first_call_at = math.inf
        self.powered_off: list[str] = []
        self.tried_to_power_off: set[str] = set()
        self.crashed_at: dict[str, float] = {}  # the last moment at which an agent showed a crash
        self.stopped_at: dict[str, float] = {}  # by its owner, after a crash
        self.should_run: dict[str, bool] = {}
        self.either_state: set[str] = set()  # guests of which no controller can tell whether they should run
        self.shut_down_by_its_host: set[str] = set()  # in a shutdown that the agent announced
        self.landed_late: set[str] = set()  # guests that Nova moved to a host after it was fenced
        self.ran_twice: set[str] = set()
        self.old_aggregates: list[tuple[float, tuple[Aggregate, ...]]] = []  # with when each was replaced
        self.expects_bugs = False  # an odd fact is about, so a controller may raise
        self.planted_bugs: type[Exception] = Exception
        self.more_rules: list[Rules] = []
        self.troubled_at = 0.0  # the last moment at which no leader could see and do everything
        self.deleted_at: dict[str, float] = {}
        self.ambushes: dict[str, list[Callable[[], None]]] = {}  # run when a record enters that state
        self.is_writing: Process | None = None
        self.records_were_lost = False
        self.was_overruled = False  # someone paused us, and booted hosts that we keep off
        self.restored_at = -math.inf
        self.power_rules = PowerRules(sim, self.stored)
        self._sim = sim
        self._ticks_led: tuple[object, float] = (None, 0)
        self._spared_boots: set[tuple[str, int]] = set()
        self._may_lose_its_disk: set[str] = set()
        self._ordered_at: dict[str, float] = {}
        self._deaths = 0
        sim.etcd.on_refusal = lambda why: self.require(False, 4, why)
        sim.etcd.on_write = self._record_written
        sim.timeline.after(1, self._second_passes)

    def require(self, holds: object, promise: int, otherwise: str) -> None:
        if not holds:
            raise BrokenPromise(f"promise {promise} is broken at {self._sim.timeline.now:.1f} s: {otherwise}")

    def journal_was_replaced(self) -> None:
        self.records_were_lost, self.restored_at = True, self._sim.timeline.now
        self.stored.clear()
        for key, entry in self._sim.etcd.data.entries.items():
            if record := parsed(entry.value):
                self.stored[key] = record

    def is_in_doubt(self, guest: GuestRow) -> bool:
        """Whether Nova shows it in a way that leaves open where it runs."""
        late = any(r.stage is Stage.FAILED and not r.failed_before_start for r in guest.requests[-1:])
        return late or (guest.migration is not None and not guest.requests)

    def guest_starts(self, guest: GuestRow, machine: Machine) -> None:
        for other in self._sim.machines.values():
            if other is not machine and guest.id in other.running:
                chosen = self.was_overruled or self._is_spared(machine) or self._is_spared(other)
                self.require(chosen, 1, f"{guest.name} runs on both {other.name} and {machine.name}")
                self.ran_twice.add(guest.id)

    def _is_spared(self, machine: Machine) -> bool:
        """It booted while an operator forbade us to cut its power, so what it runs is their choice."""
        return (machine.name, machine.boots) in self._spared_boots

    def disk_is_lost(self, guest: GuestRow) -> None:
        chosen = guest.id in self._may_lose_its_disk or self._gives_up_disks(guest, self._sim.nova.aggregates)
        self.require(chosen, 5, f"{guest.name} lost its disk")

    def _gives_up_disks(self, guest: GuestRow, aggregates: tuple[Aggregate, ...]) -> bool:
        overrides = {a.metadata.get(STORAGE_KEY) for a in aggregates if guest.host in a.hosts}
        return (overrides - {None} or {self._sim.policy.ephemeral_storage.value}) == {Storage.REBUILD.value}

    def _note_whether_its_disk_may_go(self, guest: GuestRow) -> None:
        """A change binds once it is 45 s old, or if it came before the host went silent."""
        sim = self._sim
        binding_at = max(sim.timeline.now - _AGGREGATE_SECONDS, sim.etcd.beat_at.get(guest.host, 0))
        unknowable = [old for replaced_at, old in self.old_aggregates if replaced_at > binding_at]
        if any(self._gives_up_disks(guest, each) for each in (sim.nova.aggregates, *unknowable)):
            self._may_lose_its_disk.add(guest.id)

    def dies_of_a_bug(self, process: "Process", error: Exception) -> None:
        self._sim.say(f"{process.name} dies of {error!r}")
        self._deaths += 1
        self.require(
            self._deaths < _MOST_DEATHS, 4, "a bug about one guest or host kills leader after leader"
        )

    def host_is_picked(self, host: str, request: RequestRow, choices: list[str]) -> None:
        for rules in self.more_rules:
            rules.host_is_picked(host, request, choices)

    def acts(self, process: "Process") -> None:
        self.require(self._sim.leader is process, 4, f"{process.name} made a call without leading")
        self.require(self.stored.get("pause", {}).get("state") != "paused", 3, "a call was made under pause")

    def powers_off(self, process: "Process", machine: Machine) -> None:
        self.acts(process)
        self._require_not_cancelled(machine.name)
        self.tried_to_power_off.add(machine.name)
        if machine.powered and not self._was_ordered_off(machine.name):
            for rules in self.more_rules:
                rules.powers_off(machine)
            complaint = self.power_rules.complaint(process, machine)
            self.require(not complaint, 2, f"{machine.name} was powered off, though {complaint}")
            self.powered_off.append(machine.name)

    def blocks(self, process: "Process", machine: Machine) -> None:
        """To a host that runs, this is as grave as a power-off."""
        self.acts(process)
        host = self.stored.get(f"hosts/{machine.name}", {})
        for rules in self.more_rules:
            rules.blocks(machine)
        if host.get("state") == "fenced":
            harmless = is_cut_off(host) or not any(
                self._sim.nova.guests[g].host == machine.name for g in machine.running
            )
            self.require(harmless, 2, f"{machine.name} was blocklisted as off, though guests run on it")
        elif machine.powered and not (self._was_ordered_off(machine.name) or self._sim.ceph.lists(machine)):
            complaint = self.power_rules.complaint(process, machine)
            self.require(not complaint, 2, f"{machine.name} was blocklisted, though {complaint}")

    def disables(self, process: "Process", host: str) -> None:
        self.acts(process)
        for rules in self.more_rules:
            rules.disables(host)

    def starts(self, process: "Process", guest: GuestRow) -> None:
        self.acts(process)
        for rules in self.more_rules:
            rules.starts(guest)

    def resets(self, process: "Process", guest: GuestRow) -> None:
        self.acts(process)
        self.require(guest.vm_state != "resized", 1, f"{guest.name} was reset, which leaves its resize open")

    def powers_on(self, process: "Process", machine: Machine) -> None:
        self.acts(process)
        if not machine.powered:
            complaint = complaint_of_power_on(self._sim, machine)
            self.require(not complaint, 1, f"{machine.name} was powered on, though {complaint}")

    def sets_service(self, process: "Process", host: str, settings: ServiceSettings) -> None:
        self.acts(process)
        for rules in self.more_rules:
            rules.sets_service(host, settings)
        row = self._sim.nova.services[host]
        if row.forced_down and not settings.forced_down:
            left_open = self._sim.nova.open_evacuations_from(host)
            self.require(
                not left_open or self.records_were_lost, 5, f"{host} was readmitted with open records"
            )

    def host_is_overfilled(self, host: str, request: RequestRow) -> None:
        """Claims that a stall has bunched up, or that race for capacity freed a moment ago, are beyond us."""
        sim, now = self._sim, self._sim.timeline.now
        rivals = [
            r for g in sim.nova.guests.values() for r in g.requests[-1:] if r.machine is sim.machines[host]
        ]
        prompt = (
            all(
                now - rival.sent_at < 1.5 or rival.stage is not Stage.SCHEDULED
                for rival in [request, *rivals]
            )
            and now - request.sent_at < 1
        )
        settled = (
            now - sim.nova.freed_at.get(host, -math.inf) > _NOTICE_SECONDS and not self.records_were_lost
        )
        settled = settled and not sim.reads.troubles(Read.PLACEMENT)
        self.require(
            not (prompt and settled and Weather.DELAYS_CALLS not in sim.weather), 3, f"{host} was overfilled"
        )

    def marks_down(self, process: "Process", host: str) -> None:
        self.acts(process)
        self._require_off(process, self._sim.machines[host])

    def evacuates(self, process: "Process", guest: GuestRow) -> None:
        now = self._sim.timeline.now
        self.calls[guest.id] += 1
        self.first_call_at = min(self.first_call_at, now)
        self.acts(process)
        damaged_at, damaged = self._damaged  # that can happen after the last check
        records = (*self.stored.values(), damaged if now - damaged_at < 1 and self.records_were_lost else {})
        intents = [r for r in records if r.get("guest") == guest.id and r["state"] == "sent"]
        self.require(intents, 4, f"{guest.name} was sent with no intent on record")
        self._require_off(process, self._sim.machines[intents[0]["source"]])
        if is_cut_off(self.stored[f"hosts/{intents[0]['source']}"]):
            self.require(guest.is_on_ceph, 1, f"{guest.name} was sent, though its old copy can reach a disk")
        self._require_not_cancelled(intents[0]["source"])
        self._require_group_at_rest(guest)
        self._note_whether_its_disk_may_go(guest)
        for rules in self.more_rules:
            rules.evacuates(guest)
        self.require(
            now - self.deleted_at.get(guest.id, now) < _NOTICE_SECONDS, 3, f"{guest.name} was revived"
        )

    def _require_group_at_rest(self, guest: GuestRow) -> None:
        nova, recent = self._sim.nova, self._sim.timeline.now - self._sim.policy.rebuild_timeout + 25
        hard = (group for group in nova.groups if "soft" not in group.policy)
        members = {member for group in hard if guest.id in group.members for member in group.members}
        for other in sorted(members - {guest.id}):
            moving = any(r.may_start_the_guest and r.sent_at > recent for r in nova.guests[other].requests)
            excused = self.records_were_lost or nova.guests[other].is_deleted
            self.require(not moving or excused, 3, f"{guest.name} was sent while another of its group moved")

    def evacuation_arrives(self, guest: GuestRow, loaded_on: str) -> None:
        live = [r.id for r in guest.requests if r.may_start_the_guest and not self._was_just_woken(r.machine)]
        accepted = not guest.is_deleted and not self._sim.nova.is_up(loaded_on or guest.host)
        runs = any(guest.id in m.running and not self._is_spared(m) for m in self._sim.machines.values())
        self.require(not (runs and accepted), 1, f"{guest.name} was sent while it was running")
        self.require(not (live and accepted), 4, f"{guest.name} was sent again while {live} was under way")

    def _was_just_woken(self, machine: Machine | None) -> bool:
        """Nothing shows yet that someone has pressed its power button."""
        if machine is None or Trouble.BOOTING not in machine.troubles:
            return False
        recorded = self.stored.get(f"hosts/{machine.name}", {}).get("state") == "fenced"
        return recorded and self._sim.timeline.now - machine.powered_at < _NOTICE_SECONDS

    def _was_ordered_off(self, host: str) -> bool:
        order = self.stored.get(f"hosts/{host}", {}).get("order") or {}
        return order.get("verb") == "evacuate" and not (order["from_pacemaker"] or order["for_storage"])

    def _require_off(self, process: "Process", machine: Machine) -> None:
        name, now = machine.name, self._sim.timeline.now
        recorded = self.stored.get(f"hosts/{name}", {}).get("state") == "fenced"
        self.require(recorded, 1, f"{name} was given up without being recorded as fenced")
        if is_cut_off(self.stored[f"hosts/{name}"]):
            self.require(
                self._sim.ceph.has_held(machine), 1, f"{name} was given up while it could write to Ceph"
            )
            return
        noticeable = machine.powered and self.power_rules.has_beaten_for(machine, _NOTICE_SECONDS)
        self.require(not machine.running and not noticeable, 1, f"{name} was given up while it was running")
        confirmed = self.stored[f"hosts/{name}"]["confirmed_by"] or any(
            host == name and asked_at >= self.restored_at and answered_at <= now
            for host, asked_at, answered_at in reversed(process.device_calls)
        )
        self.require(confirmed, 1, f"{name} is off by the record alone, which may be from a snapshot")

    def _require_not_cancelled(self, host: str) -> None:
        incident = self.stored.get(f"incidents/{self.stored.get(f'hosts/{host}', {}).get('incident')}", {})
        self.require(incident.get("state") != "cancelled", 3, f"a call was made for {host} after a cancel")

    def _record_written(self, key: str, value: bytes | None) -> None:
        before, after = self.stored.pop(key, None), parsed(value)
        writer = self.is_writing
        if writer:
            self.require(self._sim.leader is writer, 4, f"{writer.name} wrote {key} without leading")
        if after is None:
            self._damaged = (self._sim.timeline.now, before or {})
            return
        expires = before and (before.get("maintenance") or {}).get("seconds_left") is not None
        if writer and before and before.get("in_maintenance") and not expires:  # or see MaintenanceRules
            self.require(after["in_maintenance"], 2, f"{writer.name} took {key} out of maintenance")
        self.stored[key] = after
        if not writer:
            self._ordered_at[key] = self._sim.timeline.now
        for rules in self.more_rules:
            rules.record_written(key, before, after, len(value or b""))
        kind = key.partition("/")[0]
        for spring in self.ambushes.pop(after["state"], ()):
            spring()
        if after["state"] in UNFINISHED.get(kind, ()):
            complete = after["owner"] and after["deadline"] and after["reason"]
            self.require(complete, 3, f"{key} is unfinished, and lacks an owner, a deadline or a reason")
        first_state = {"brake": "off", "crash-brake": "off", "pause": "running", "notices": "clear"}.get(kind)
        old_state = before["state"] if before else first_state
        if old_state and old_state != after["state"]:
            self.transitions.add((kind, old_state, after["state"]))
            if writer:
                complaint = self.power_rules.complaint_of_change(writer, kind, old_state, after)
                self.require(not complaint, 2, f"{key} became {after['state']}, though {complaint}")

    def _second_passes(self) -> None:
        sim = self._sim
        sim.timeline.after(1, self._second_passes)
        leader = sim.leader
        working = leader and leader.is_awake and not (leader.controller.trouble or sim.etcd.is_full)
        self.power_rules.second_passes(watched=bool(working) and leader is self._ticks_led[0])
        if not working or leader is not self._ticks_led[0]:
            self._ticks_led = (leader if working else None, sim.timeline.now)
        elif leader and sim.timeline.now - self._ticks_led[1] > 5:
            self._require_attention(leader)
        is_held = is_paused(self.stored)
        is_stormy = sim.weather or sim.nova.lacks_a_cell or sim.reads.are_troubled or not sim.api.is_open
        if is_held or is_stormy or self.leading_since == sim.timeline.now or (leader and leader.start_delay):
            self.troubled_at = sim.timeline.now
        for machine in sim.machines.values():
            if machine.is_dead and Trouble.BOOTING in machine.troubles:
                host = self.stored.get(f"hosts/{machine.name}", {})
                if host.get("fenced_at") and (is_held or host["in_maintenance"]):
                    self._spared_boots.add((machine.name, machine.boots))
        for rules in self.more_rules:
            rules.second_passes()

    @property
    def leading_since(self) -> float:
        """From when one leader has worked without a break."""
        return self._ticks_led[1]

    def _require_attention(self, leader: "Process") -> None:
        now, just_now = leader.wall(), self._sim.timeline.now - 5
        for key, record in self.stored.items():
            # An operator's clock may be so far behind that an order is overdue as it is written.
            if record["deadline"] and self._ordered_at.get(key, 0) < just_now:
                self.require(now < record["deadline"] + 5, 3, f"{key} is past its deadline, unattended")
                adopted = record["owner"] == leader.name or record["owner"] == "an operator"
                self.require(adopted, 3, f"{key} still belongs to {record['owner']}")
