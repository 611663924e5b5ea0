"""Times as people type them, and as the commands print them."""

import re
from datetime import datetime, timezone

import iso8601

from hacontroller.errors import UserError

DAY = 86400
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+) ?"
_FORMS = (
    "Give an age such as 90m, 24h or 30d, a date such as 2027-01-15 or yesterday, "
    "or a time such as '2027-01-15 08:00' (UTC) or 2027-01-15T08:00+01:00."
)


def parse(flag: str, text: str, now: float) -> float:
    """A time with no zone is UTC, like every time that we print."""
    words, midnight = " ".join(text.split()), now // DAY * DAY
    named = {"now": now, "today": midnight, "yesterday": midnight - DAY}
    if words.lower() in named:
        return named[words.lower()]
    if (age := _age(words)) is not None:
        return max(now - age, 0)
    if re.fullmatch(r"@\d{1,10}(\.\d+)?", words):
        return float(words[1:])
    try:
        if re.match(r"\d{4}-|\d{8}(T|$)", words):  # a bare number is more likely an age that lacks its unit
            compact = re.sub(r" ?(UTC|GMT)$", "", words.upper())
            moment = iso8601.parse_date(re.sub(r" (?=[+-]\d)", "", compact))
            return max(moment.astimezone(timezone.utc).timestamp(), 0)
    except (ValueError, OverflowError):
        pass
    raise UserError(f'{flag} "{text}" is not a time. {_FORMS}')


def _age(words: str) -> float | None:
    return duration(re.sub(r"^-| ago$", "", words, flags=re.I))


def duration(words: str) -> float | None:
    """In seconds. A capital M could be meant as months."""
    span = words.lower()
    if re.search(r"\d ?M\b", words) or not re.fullmatch(f"(?:{_AMOUNT})+", span):
        return None
    parts = re.findall(_AMOUNT, span)
    if any(unit not in _UNITS for _, unit in parts):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts)


def as_json(unix_time: float) -> str:
    moment = datetime.fromtimestamp(max(unix_time, 0), timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_json(text: str) -> float:
    return iso8601.parse_date(text).timestamp()


def to_the_second(text: str) -> str:
    """Of a time from `as_json`."""
    return text[:19].replace("T", " ")


def span(seconds: float) -> str:
    whole = round(max(seconds, 0))
    if whole < 60:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min {whole % 60} s"
    return f"{whole // 3600} h {whole % 3600 // 60} min {whole % 60} s"
