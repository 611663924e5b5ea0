"""What would become of each guest if some hosts died now. The controller's own decisions give the answer."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from hacontroller.core.guests import records as guests
from hacontroller.core.guests.preflight import Sender
from hacontroller.core.hosts import storm
from hacontroller.core.model import reasons
from hacontroller.core.model.evacuation import Evacuation, Profile
from hacontroller.core.model.facts import Guest, Image, Resources
from hacontroller.core.model.policy import Storage
from hacontroller.core.model.records import Incident
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.placement import destinations
from hacontroller.core.placement.priorities import Ranks
from hacontroller.core.safety import cut_off, holds, signs
from hacontroller.core.safety.evacuation import storage_of
from hacontroller.foresight.outlook import Outlook
from hacontroller.foresight.packing import Packing


class Outcome(Enum):
    MOVES = "moves"
    WAITS = "waits"  # for capacity
    HELD = "held"  # until a person acts
    SKIPPED = "skipped"
    NEVER = "never"


_OUTCOMES = {GuestState.SKIPPED: Outcome.SKIPPED, GuestState.FAILED: Outcome.NEVER}


@dataclass(frozen=True)
class Fate:
    guest: Guest
    outcome: Outcome
    reason: str
    wants_running: bool
    turn: int | None = None  # those of one turn go together, once the turn before has landed
    loses_disk: bool = False
    may_swap: bool = False  # its turn has capacity for only some, and which ones is a race


class Forecaster:
    def __init__(self, outlook: Outlook) -> None:
        self.outlook = outlook
        self.world = world = outlook.world()
        services = destinations.services(world)
        self.usable = [name for name in services if destinations.is_usable(world, name)]
        self._spares = [name for name, s in services.items() if s.up and signs.is_a_spare(world, s)]
        self._packing = Packing(outlook.capacity, self.usable)
        self._sender = Sender(world, [])
        self._rivals: dict[str, set[str]] = defaultdict(set)
        for group in outlook.groups:
            for member in group.members if group.policy == "anti-affinity" else ():
                self._rivals[member] |= group.members - {member}

    def obstacle(self, name: str) -> str | None:
        """Why this host would not be fenced until a person acts."""
        host = self.world.records.hosts.get(name)
        if host is None:
            return "its record cannot be read"
        if host.is_cut_off and cut_off.storage_fencing_is_on(self.world, host):
            return "it is only cut off from Ceph, and [ceph] storage_fencing has been turned off since"
        if host.state in (HostState.FENCED, HostState.QUARANTINED):
            return None
        if host.state is HostState.UNWATCHED:
            return "no agent has been seen on it, so it is never fenced"
        if host.state is HostState.MAINTENANCE or host.in_maintenance:
            return "it is in maintenance, so it is never fenced"
        wait = holds.has_a_device(self.world, host) or holds.device_is_its_own(self.world, host)
        return wait.message if wait else None

    def brake(self, dead: Collection[str]) -> str | None:
        """Why the storm brake would keep these hosts from being powered off."""
        world = self.outlook.world()
        for name in dead:
            host = world.records.hosts.get(name)
            if host and host.state in (HostState.UP, HostState.DEPARTED, HostState.RETURNING):
                world.records.put(replace(host, state=HostState.SUSPECT))
        for step in list(storm.work_the_brake(world)):
            for record in step.writes:
                world.records.put(record)
        return (
            (world.records.brake.reason or "its record cannot be read") if world.records.is_braked else None
        )

    def fates(self, dead: Sequence[str]) -> list[Fate]:
        """In the order in which they would go, and then those that would not."""
        fenced = [name for name in dead if not self.obstacle(name)]
        unfenced = [fate for name in dead if name not in fenced for fate in self.once_fenced([name])]
        return self.once_fenced(fenced, also_dead=dead) + [self._held(fate) for fate in unfenced]

    def once_fenced(self, dead: Sequence[str], also_dead: Collection[str] = ()) -> list[Fate]:
        judged = [self._judge(name, guest) for name in dead for guest in self.outlook.guests[name]]
        queue = {evacuation.key: fate for evacuation, fate in judged if fate.outcome is Outcome.MOVES}
        in_turn = [
            replace(queue[evacuation.key], turn=turn)
            for turn, evacuation in self._turns([evacuation for evacuation, _ in judged], queue)
        ]
        staying = [fate for _, fate in judged if fate.outcome is not Outcome.MOVES]
        return _mark_races(list(self._find_capacity(in_turn, {*dead, *also_dead}))) + staying

    def storage_of(self, host: str) -> Storage:
        return storage_of(self.world, host)

    def _held(self, fate: Fate) -> Fate:
        if fate.outcome not in (Outcome.MOVES, Outcome.WAITS):
            return fate
        reason = f"{fate.guest.host} is not fenced: {self.obstacle(fate.guest.host)}"
        return Fate(fate.guest, Outcome.HELD, reason, fate.wants_running)

    def _judge(self, host: str, guest: Guest) -> tuple[Evacuation, Fate]:
        world = self.world
        incident = Incident(id="plan", host=host, opened_at=world.now)
        world.records.put(incident)  # into the forecast's own copy
        opened = guests.open_record(world, incident, guest)
        evacuation = next(record for record in opened[0].writes if isinstance(record, Evacuation))
        fate = Fate(guest, Outcome.MOVES, "", evacuation.wants_running)
        steps = self._sender.check(evacuation)
        if decided := next((r for step in steps for r in step.writes if isinstance(r, Evacuation)), None):
            deleting = decided.code == reasons.DELETING  # held only until the delete is repeated
            outcome = Outcome.SKIPPED if deleting else _OUTCOMES.get(decided.state, Outcome.HELD)
            return evacuation, replace(fate, outcome=outcome, reason=decided.reason)
        if _has_vtpm(guest, self.outlook.images.get(guest.image_id)):
            reason = "it has a vTPM, so Nova refuses to evacuate it"
            return evacuation, replace(fate, outcome=Outcome.NEVER, reason=reason)
        trace = self.outlook.traces.get(guest.id)  # a list does not show a root volume beside an image
        shown = trace.guest if trace and trace.guest else guest
        loses_disk = shown.has_ephemeral_disk and self.storage_of(host) is Storage.REBUILD
        return evacuation, replace(fate, loses_disk=loses_disk)

    def _turns(self, evacuations: list[Evacuation], going: Collection[str]) -> list[tuple[int, Evacuation]]:
        known = {evacuation.profile for evacuation in evacuations}
        left, turn = {e.profile for e in evacuations if e.key in going}, 0
        turns: dict[Profile, int] = {}
        while left:
            ranks, turn = Ranks(self.world.policy, known, ahead=left), turn + 1
            first = {profile for profile in left if not ranks.is_outranked(profile)}
            turns |= dict.fromkeys(first, turn)
            left -= first
        pairs = [(turns[e.profile], e) for e in evacuations if e.key in going]
        return sorted(pairs, key=lambda pair: (pair[0], not pair[1].profile.restart_group))

    def _find_capacity(self, fates: list[Fate], dead: Collection[str]) -> Iterator[Fate]:
        packing = self._packing.without(dead)
        spares = [name for name in self._spares if name not in dead]
        placed: dict[str, str] = {}
        for fate in fates:
            needs, taken = self.outlook.traces[fate.guest.id].needs, self._taken(fate.guest.id, placed)
            host, spare = packing.place(needs, taken), None
            if host is None and (spare := _spare_for(needs, spares, packing)):
                spares.remove(spare)
                packing.add(spare)
                host = packing.place(needs, taken)
            if host:
                placed[fate.guest.id] = host
                yield replace(fate, reason=f"once the spare {spare} is enabled" if spare else "")
            elif any(packing.fits(needs, name) for name in taken if name in self.usable and name not in dead):
                reason = "each host with capacity has a member of its anti-affinity group"
                yield replace(fate, outcome=Outcome.WAITS, reason=reason)
            else:
                yield replace(fate, outcome=Outcome.WAITS, reason="no usable host has capacity for it")

    def _taken(self, guest_id: str, placed: dict[str, str]) -> set[str]:
        """The hosts that its hard anti-affinity rules out."""
        traces = (self.outlook.traces.get(rival) for rival in self._rivals.get(guest_id, ()))
        return {placed.get(t.guest.id, t.guest.host) for t in traces if t and t.guest}


def _spare_for(needs: Resources, spares: Sequence[str], packing: Packing) -> str | None:
    return next((spare for spare in spares if packing.fits(needs, spare)), None)


def _has_vtpm(guest: Guest, image: Image | Exception | None) -> bool:
    """The controller learns this from Nova's refusal, which cannot be asked for in advance."""
    by_image = isinstance(image, Image) and "hw_tpm_version" in image.properties
    return by_image or "hw:tpm_version" in guest.flavor_specs


def _mark_races(fates: list[Fate]) -> list[Fate]:
    moving, waiting = (
        {f.turn for f in fates if f.outcome is each} for each in (Outcome.MOVES, Outcome.WAITS)
    )
    return [replace(fate, may_swap=fate.turn in moving and fate.turn in waiting) for fate in fates]
