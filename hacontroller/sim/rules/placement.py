"""Where guests are sent, and whose turn it is."""

from hacontroller.core.model.facts import Stage
from hacontroller.sim import alerts
from hacontroller.sim.machines import Trouble
from hacontroller.sim.nova_state import GuestRow, RequestRow
from hacontroller.sim.rules.base import Rules
from hacontroller.sim.simulation import Simulation
from hacontroller.sim.stored import Stored, is_unfinished, of_guest, of_kind

_NOTICE_SECONDS = 20
_BACK_OFF_SECONDS = 35  # after trouble, in which a call that failed may not have been made again
_AMPLE_PLACES = 5  # so that capacity is beyond doubt, whatever else is on its way
_TURN_SECONDS = 10


class PlacementRules(Rules):
    def __init__(self, sim: Simulation) -> None:
        super().__init__(sim)
        self._unfit: dict[str, tuple[float, str]] = {}  # host -> since when, and why
        self._pending_since: dict[str, float] = {}

    def record_written(self, key: str, before: Stored | None, after: Stored, size: int) -> None:
        now = self.sim.timeline.now
        if "guest" in after and (before is None or before["state"] != after["state"]):
            self._pending_since[after["guest"]] = now
        elif key.startswith("hosts/"):
            if why := self._why_unfit(after):
                self._unfit.setdefault(after["name"], (now, why))
            else:
                self._unfit.pop(after["name"], None)

    def _why_unfit(self, host: Stored) -> str:
        if host["in_maintenance"]:
            return "it is in maintenance"
        is_told = host["state"] == "up" and host["alert"] and alerts.says_its_probes_fail(host)
        is_true = Trouble.PROBES_FAIL in self.sim.machines[host["name"]].troubles
        return "its probes are known to fail" if is_told and is_true else ""

    def host_is_picked(self, host: str, request: RequestRow, choices: list[str]) -> None:
        if host not in self._unfit or request.named_host or self.referee.records_were_lost:
            return
        (since, why), free = self._unfit[host], self.sim.nova.free_places()
        had_notice = request.sent_at - since > _NOTICE_SECONDS and self._is_calm_since(request.sent_at)
        is_prompt = self.sim.timeline.now - request.sent_at < 2
        has_choice = any(self._is_sound(name) and free[name] >= _AMPLE_PLACES for name in choices)
        was_refused = any(each.get("waits_for_room") for each in of_guest(self.stored, request.guest.id))
        if had_notice and is_prompt and has_choice and not was_refused and self._why_unfit(self.host(host)):
            self.referee.require(False, 3, f"{request.guest.name} was sent to {host}, though {why}")

    def _is_calm_since(self, moment: float) -> bool:
        has_been_calm = self.referee.troubled_at < moment - _BACK_OFF_SECONDS
        return has_been_calm and not self.referee.expects_bugs

    def _is_sound(self, name: str) -> bool:
        record, machine = self.host(name), self.sim.machines[name]
        is_up = record.get("state") == "up" and not record["alert"] and name not in self._unfit
        is_well = machine.has_storage and machine.troubles <= {Trouble.OWN_STORAGE}
        return is_up and is_well and machine.boots == 1

    def evacuates(self, guest: GuestRow) -> None:
        """A guest that has failed gives up its turn to another project's, which has not had one."""
        last = guest.requests[-1] if guest.requests else None
        if last is None or last.stage is not Stage.FAILED or not self._is_calm_since(last.sent_at + 20):
            return
        guests = self.sim.nova.guests
        unfinished = [r for r in of_kind(self.stored, "evacuations/") if is_unfinished("evacuations", r)]
        for record in unfinished:
            other = guests[record["guest"]]
            is_next_in_its_project = [guests[r["guest"]].project_id for r in unfinished].count(
                other.project_id
            ) == 1
            has_waited = self._pending_since.get(other.id, last.sent_at) < min(
                last.sent_at, self.sim.timeline.now - _TURN_SECONDS
            )
            is_ready = record["state"] == "pending" and other.host == guest.host and not other.task_state
            is_ready = is_ready and not record["retries"]  # a retry gives every guest a new turn
            is_ready = is_ready and not self._waits_for_its_own_group(record, guest)
            is_ready = is_ready and record.get("code") != "capacity-tight"  # it has a slot, and waits in it
            if is_ready and has_waited and is_next_in_its_project and not self.referee.calls[other.id]:
                self.referee.require(
                    False, 3, f"{guest.name} was sent again, while {other.name} of another project waits"
                )

    def _waits_for_its_own_group(self, record: Stored, sent: GuestRow) -> bool:
        shares_one = any({record["guest"], sent.id} <= group.members for group in self.sim.nova.groups)
        return record.get("code") == "group-moving" and not shares_one
