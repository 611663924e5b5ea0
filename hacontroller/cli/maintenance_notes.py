"""Who has a host in maintenance, why, and for how long. A host's own reason may be about something else."""

from collections.abc import Sequence

from hacontroller.cli import times
from hacontroller.cli.page import Page, Words
from hacontroller.cli.summaries import Summary


def maintenance_notes(hosts: Sequence[Summary]) -> Page:
    notes = [_note(host["name"], terms) for host in hosts if (terms := host["maintenance_terms"])]
    yield from [Words(), *notes] if notes else ()


def _note(name: str, terms: Summary) -> Words:
    why = f" ({terms['reason']})" if terms["reason"] else ""
    return Words(
        f"{name} is in maintenance, set by {terms['by']}{why}. {_expiry(terms['expires_in_seconds'])}"
    )


def _expiry(seconds: int | None) -> str:
    if seconds is None:
        return "The maintenance has no expiry."
    return (
        f"The maintenance expires in about {times.span(seconds)}."
        if seconds
        else "The maintenance has expired."
    )
