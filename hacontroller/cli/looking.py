"""Reads all that a forecast needs, through the ports and without a write."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from hacontroller.core.calls.ports import Cloud, Fencer
from hacontroller.core.model.facts import Service
from hacontroller.core.model.names import match_names
from hacontroller.core.model.policy import Policy
from hacontroller.errors import Refused, Unavailable, UserError
from hacontroller.foresight.outlook import Outlook
from hacontroller.journal.journal import Journal
from hacontroller.ports import Clock, Heartbeats, Store

T = TypeVar("T")

_READS_AT_ONCE = 8


def look(
    policy: Policy,
    clock: Clock,
    store: Store,
    heartbeats: Heartbeats,
    cloud: Cloud,
    fencer: Fencer,
    wanted: Sequence[str] | None,
) -> Outlook:
    """At the guests of the wanted hosts, or of all."""
    journal = Journal(store)
    journal.refresh()
    service_list, groups = cloud.service_list(), cloud.server_groups()
    services = {service.host: service for service in service_list.services}
    hosts = services if wanted is None else [_find(name, services) for name in wanted]
    guests = _each(lambda host: cloud.guests_on(services[host]), hosts)
    listed = [guest for on_host in guests.values() for guest in on_host]
    ids = {guest.id for guest in listed}
    rivals = {m for g in groups if g.policy == "anti-affinity" and g.members & ids for m in g.members}
    return Outlook(
        policy=policy,
        records=journal.records,
        leader=store.leader(),
        roster=heartbeats.read(),
        levels=fencer.levels(),
        service_list=service_list,
        aggregates=cloud.aggregates(),
        groups=groups,
        guests=guests,
        traces=_each(lambda guest_id: cloud.trace(guest_id, ()), sorted(ids | rivals)),
        images=_each(partial(_try, cloud.image), (guest.image_id for guest in listed if guest.image_id)),
        volumes=_each(partial(_try, cloud.volume_backends), sorted(ids) if policy.storage_fencing else ()),
        capacity=cloud.capacity().free,
        now=clock.wall(),
    )


def _find(name: str, services: dict[str, Service]) -> str:
    matching = match_names([name], services)
    if matching.ambiguous:
        raise UserError(f'"{name}" matches several hosts. Give the whole name.')
    if not matching.spelling_of:
        raise UserError(f'Nova has no compute host "{name}". See `openstack compute service list`.')
    return next(iter(matching.spelling_of))


def _try(read: Callable[[str], T], key: str) -> T | Exception:
    """As in a recovery, trouble in Glance or Cinder matters only to a guest that depends on the answer."""
    try:
        return read(key)
    except (Unavailable, Refused) as error:
        return error


def _each(read: Callable[[str], T], keys: Iterable[str]) -> dict[str, T]:
    unique = list(dict.fromkeys(keys))
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        return dict(zip(unique, pool.map(read, unique), strict=True))
