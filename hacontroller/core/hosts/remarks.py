"""What a host's record tells the commands, which see no evidence. No decision reads any of it."""

from dataclasses import replace

from hacontroller.core.hosts import looking
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.host import (
    MOST_STRANDED,
    SHORT_TEXT,
    Host,
    LastReading,
    Phase,
    Signal,
    Stranded,
    StrandedGuest,
)
from hacontroller.core.model.margins import ANY_AGE, KEY_LINGERS_SECONDS, LEASE_SECONDS, ROUTINE_AGE
from hacontroller.core.model.records import Moment
from hacontroller.core.model.states import SILENT, HostState
from hacontroller.core.world import Steps, World

_FENCING_SECONDS = 45  # an ordinary fencing is over by then
_RELIST_SECONDS = 600
_DOWN_UNFENCED = ("down-unwatched", "down-in-maintenance")


def updated(world: World, host: Host) -> Host:
    """These cause no write. They are stored with the next one that is made for another reason."""
    last_beat, reading = _last_beat(world, host), _last_reading(world, host)
    if (last_beat, reading) == (host.last_beat, host.last_reading):
        return host
    return replace(host, last_beat=last_beat, last_reading=reading)


def down_since(world: World, host: Host) -> Moment:
    """The key of a host that went off on an order is still there for a moment."""
    if last_beat := _last_beat(world, host):
        return last_beat
    run = world.evidence.off_run(host.name, max_age=ROUTINE_AGE)
    return Moment(run.began_at, is_rough=not run.caused) if run else Moment(world.now, is_rough=True)


def _last_beat(world: World, host: Host) -> Moment | None:
    evidence, name, stored = world.evidence, host.name, host.last_beat
    is_back = host.readmission is not None and host.readmission.phase in (Phase.TIDY, Phase.SETTLE)
    if name not in evidence.beating:
        latest = _start_of_silence(world, host)
        if stored and latest and latest.at > stored.at and host.has_rebooted and not is_back:
            return replace(stored, is_rough=True)  # only a boot lies between its two silences
        return latest
    if is_back or evidence.beating[name] in ("", host.boot_id):
        return None
    ended_at = evidence.boot_ended_at(name, host.boot_id)
    return stored or (Moment(ended_at - LEASE_SECONDS, is_rough=True) if ended_at else None)


def _start_of_silence(world: World, host: Host) -> Moment | None:
    evidence, name = world.evidence, host.name
    gone_at, known = evidence.missing_since.get(name, world.now), host.last_beat
    if name in evidence.seen_beating and name in evidence.stopped_cleanly:
        known = Moment(gone_at, is_rough=True)  # its guests outlive its agent
    elif name in evidence.seen_beating:
        known = Moment(gone_at - LEASE_SECONDS, gone_at - evidence.contact.at < KEY_LINGERS_SECONDS)
    reported_at = _last_report(world, host)
    if reported_at is None:
        return known
    if known is None:  # no leader saw its key go
        return Moment(min(reported_at, gone_at - LEASE_SECONDS), is_rough=True)
    ran_on = host.signals.lost is Signal.HEARTBEAT or host.state is HostState.DEPARTED
    latest = max(reported_at, host.last_beat.at if host.last_beat else 0)
    return Moment(latest, is_rough=True) if ran_on and latest > known.at else known


def _last_report(world: World, host: Host) -> float | None:
    """By our clock. A change to the service, such as our own mark, hides it."""
    reports = world.evidence.reports(max_age=ROUTINE_AGE)
    service = reports.services.get(host.name) if reports else None
    if (
        not (reports and service and service.reported_at)
        or service.forced_down
        or host.name in reports.edited
    ):
        return None
    return reports.asked_at - reports.age(host.name)


def _last_reading(world: World, host: Host) -> LastReading | None:
    if host.state in (HostState.UP, HostState.UNWATCHED):
        return None
    answer = world.evidence.last_reading(host.name, after=world.evidence.since)
    return LastReading(answer.value.power, answer.answered_at) if answer else host.last_reading


def note_stranded_guests(world: World, host: Host) -> Steps:
    """Guests get records of their own only once their host is fenced, which may be never."""
    evidence, name = world.evidence, host.name
    reports = evidence.reports(max_age=ROUTINE_AGE)
    may_be_down = (host.state in SILENT and name not in evidence.beating) or host.code in _DOWN_UNFENCED
    reports_on = host.state in SILENT and reports is not None and not reports.is_overdue(name)
    if not may_be_down or (reports_on and reports and name not in reports.edited):
        yield from [world.amend(replace(host, stranded=None))] if host.stranded else ()
    elif reports and (host.alert or world.since(host.since) > _FENCING_SECONDS):
        after = evidence.missing_since.get(name, 0)
        yield from looking.list_guests(world, name, _RELIST_SECONDS, after)
        listed = looking.guests_of(world, name, max_age=ANY_AGE, after=after)
        if listed is None:
            return
        running = sorted(filter(None, map(_if_it_ran, listed)), key=lambda g: (g.short_name, g.uuid))
        named = tuple(running[:MOST_STRANDED])
        stranded = Stranded(named, len(running) - len(named)) if named else None
        yield from [world.amend(replace(host, stranded=stranded))] if stranded != host.stranded else ()


def _if_it_ran(guest: Guest) -> StrandedGuest | None:
    """A guest that cannot be read gets an alert once it has a record. Until then it must stop no fencing."""
    try:
        named = StrandedGuest(guest.id[:SHORT_TEXT], guest.name[:SHORT_TEXT], guest.project_id[:SHORT_TEXT])
        return named if guest.vm_state == "active" else None
    except Exception:
        return None
