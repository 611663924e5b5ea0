"""Which guests move, in what order, and what their disks allow. Keys match whole, never in part."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from hacontroller.core.model.evacuation import Profile
from hacontroller.core.model.facts import Aggregate, Guest, Image
from hacontroller.core.model.policy import Policy, Scope, Storage

_TAGS = ("ha_enabled", "evacuable")
_STORAGE_KEY = "hacontroller:ephemeral_storage"
_TRUTH = dict.fromkeys(("1", "t", "true", "on", "y", "yes"), True) | dict.fromkeys(
    ("0", "f", "false", "off", "n", "no"), False
)
_HIGHEST_PRIORITY = 1000
_SAFEST_FIRST = (Storage.LOCAL, Storage.SHARED, Storage.REBUILD)


def needs_image(policy: Policy, guest: Guest) -> bool:
    """Glance is asked only when its answer matters, so that its outage holds up nothing else."""
    undecided = _tag(guest.metadata) is None and _tag(guest.flavor_specs) is None
    by_tag = policy.select_guests is Scope.TAGGED and undecided
    return bool(guest.image_id) and (by_tag or bool(policy.exclude_images))


def why_excluded(
    policy: Policy, guest: Guest, image: Image | None, aggregates: Sequence[Aggregate]
) -> str | None:
    listed = {
        "exclude_projects": guest.project_id in policy.exclude_projects,
        "exclude_names": _matches(policy.exclude_names, guest.name),
        "exclude_flavors": _matches(policy.exclude_flavors, guest.flavor_name),
        "exclude_images": _matches(policy.exclude_images, guest.image_id, image.name if image else ""),
    }
    if setting := next((name for name, hit in listed.items() if hit), None):
        return f"the setting {setting} excludes it"
    host_tags = {_tag(aggregate.metadata) for aggregate in aggregates}
    if False in host_tags:
        return "an aggregate of its host is tagged as not evacuable"
    if policy.select_hosts is Scope.TAGGED and True not in host_tags:
        return "its host is in no aggregate that is tagged evacuable"
    return _why_untagged(policy, guest, image)


def _why_untagged(policy: Policy, guest: Guest, image: Image | None) -> str | None:
    """The nearest word wins: the guest's own, then its flavor's, then its image's."""
    for holder, tag in (("it", _tag(guest.metadata)), ("its flavor", _tag(guest.flavor_specs))):
        if tag is not None:
            return None if tag else f"{holder} is tagged as not evacuable"
    if policy.select_guests is Scope.ALL:
        return None
    if image and (_tag(image.properties) or "evacuable" in map(str.casefold, image.tags)):
        return None
    return "none of the guest, its flavor and its image is tagged evacuable"


def storage_of(policy: Policy, aggregates: Iterable[Aggregate]) -> Storage:
    """Where overrides disagree the safest wins, and one that makes no sense keeps the guests in place."""
    by_name = {storage.value: storage for storage in Storage}
    words = [word for a in aggregates for key, word in a.metadata.items() if key.casefold() == _STORAGE_KEY]
    chosen = [by_name.get(word.strip().casefold(), Storage.LOCAL) for word in words]
    return min(chosen, key=_SAFEST_FIRST.index, default=policy.ephemeral_storage)


def profile_of(guest: Guest) -> Profile:
    return Profile(guest.project_id, priority_of(guest), restart_group_of(guest))


def priority_of(guest: Guest) -> int:
    try:
        priority = int(guest.metadata.get("instanceha:restart_priority", "0"))
    except ValueError:
        return 0
    return max(-_HIGHEST_PRIORITY, min(priority, _HIGHEST_PRIORITY))


def restart_group_of(guest: Guest) -> str:
    """Within its project, so that no tenant can ride on another's priority."""
    name = guest.metadata.get("instanceha:restart_group", "").strip()
    return name and f"{guest.project_id}/{name}"


def _tag(metadata: Mapping[str, str]) -> bool | None:
    said = {
        _TRUTH.get(value.strip().casefold()) for key, value in metadata.items() if key.casefold() in _TAGS
    }
    return False if False in said else True if True in said else None


def _matches(patterns: Sequence[str], *texts: str) -> bool:
    return any(text and fnmatchcase(text, pattern) for pattern in patterns for text in texts)
