"""One machine may have a different domain and case in Nova, in its agent and in the devices file."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Matching:
    spelling_of: dict[str, str]  # by service host
    strays: tuple[str, ...]  # spellings that fit no host
    ambiguous: tuple[str, ...]  # spellings that fit several hosts, or share one with another spelling


def short_name(name: str) -> str:
    """An address has no short form: 10.0.0.1 and 10.0.0.2 are not both "10"."""
    label = name.casefold().partition(".")[0]
    return name.casefold() if label.isdigit() else label


def match_names(spellings: Collection[str], hosts: Collection[str]) -> Matching:
    """Pair names one to one. A whole name beats a short one, and a doubt is refused."""
    spelling_of: dict[str, str] = {}
    ambiguous: list[str] = []
    left = sorted(spellings)
    for form in (str, _whole_name, short_name):
        hosts_by_form = _group((form(host), host) for host in hosts)
        unmatched = []
        for shared, claimants in _group((form(name), name) for name in left).items():
            fits = hosts_by_form.get(shared)
            if fits is None:
                unmatched += claimants
            elif len(fits) == len(claimants) == 1 and fits[0] not in spelling_of:
                spelling_of[fits[0]] = claimants[0]
            else:
                ambiguous += claimants
        left = unmatched
        if not left:
            break
    return Matching(spelling_of, tuple(left), tuple(ambiguous))


def _whole_name(name: str) -> str:
    return name.casefold().rstrip(".")


def _group(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
