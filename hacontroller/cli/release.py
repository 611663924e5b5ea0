"""`storm release`, which releases the storm brake and the crash brake, whichever are engaged."""

from argparse import Namespace

from hacontroller.cli import previews
from hacontroller.cli.asking import ask
from hacontroller.cli.orders import TRIAL, Session
from hacontroller.core.model.index import Records
from hacontroller.core.model.records import BRAKE_KEY, CRASH_BRAKE_KEY, Brake
from hacontroller.core.model.states import BrakeState, HostState
from hacontroller.core.orders import verbs
from hacontroller.journal.journal import Journal

_STORM = (
    "The storm brake will no longer keep these hosts from being powered off and their guests from being "
    "evacuated. If only their network has failed, that cuts the power of running guests."
)
_CRASHES = (
    "The crash brake will no longer keep the crashed guests of these hosts from being restarted. "
    "If the cause is still there, they may all crash again."
)
_BOTH = "This releases both the storm brake and the crash brake."


def release(arguments: Namespace) -> None:
    session = Session(arguments)
    _ask_to_release(session.journal, arguments.yes)
    before = _brakes(session.journal.records)
    if not session.operator.release_brake():
        session.report(False, "Neither the storm brake nor the crash brake is engaged.")
        return
    released = (
        f"The {name} brake is released. {brake.reason}"
        for name, brake in _brakes(session.journal.records).items()
        if brake.state is BrakeState.RELEASED and brake != before[name]
    )
    session.report(True, *released)


def _brakes(records: Records) -> dict[str, Brake]:
    return {"storm": records.brake, "crash": records.crash_brake}


def _engaged(records: Records) -> set[str]:
    return {brake.key for brake in verbs.release_brake(records, TRIAL)}


def _ask_to_release(journal: Journal, yes: bool) -> None:
    """A release covers all that are held by then, so one more host or brake means a new question."""
    agreed: set[tuple[str, str]] = set()
    while engaged := _engaged(journal.records):
        held, warning = _what_is_held(journal.records, engaged)
        covered = {*held, *((key, "") for key in engaged)}
        if covered <= agreed:
            return
        ask([*held.values(), warning], yes)
        agreed = covered
        journal.refresh()


def _what_is_held(records: Records, engaged: set[str]) -> tuple[dict[tuple[str, str], str], str]:
    """A line for each brake and host, and the warning."""
    held: dict[tuple[str, str], str] = {}
    warnings = [_BOTH] if len(engaged) > 1 else []
    if BRAKE_KEY in engaged:
        counted = records.brake.hosts
        is_complete = not (records.brake.more_hosts or BRAKE_KEY in records.unreadable)
        hosts = [
            host
            for host in previews.awaiting_a_power_off(records)
            if host.state is not HostState.UP or host.name in counted or not is_complete
        ]
        held |= {(BRAKE_KEY, host.name): previews.line_of(host) for host in hosts}
        warnings.append(_STORM + previews.or_cut_off(hosts))
    if CRASH_BRAKE_KEY in engaged:
        brake = records.crash_brake
        holds_all = brake.more_hosts or CRASH_BRAKE_KEY in records.unreadable
        crashed = previews.crashed_guests(records, None if holds_all else brake.hosts)
        held |= {(CRASH_BRAKE_KEY, name): line for name, line in crashed.items()}
        warnings.append(_CRASHES)
    return held, " ".join(warnings)
