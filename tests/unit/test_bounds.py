"""No list, record or transaction outgrows what etcd takes, whatever text people choose."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hacontroller.core.guests.retries import abandoning
from hacontroller.core.model.evacuation import MOST_ABANDONED, MOST_KNOWN, Abandoned, Evacuation, Requests
from hacontroller.core.model.facts import Aggregate, ServerGroup
from hacontroller.core.model.host import Absence, Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.core.model.reasons import Reason
from hacontroller.core.model.records import REASON_LENGTH, Stamp, move
from hacontroller.core.model.states import GuestState, HostState
from hacontroller.core.orders.pacemaker import world_of
from hacontroller.core.safety.evacuation import record_has_space
from hacontroller.journal import codec
from hacontroller.journal.journal import (
    MOST_BYTES,
    MOST_KEYS,
    MOST_RECORD_BYTES,
    Journal,
    TooLarge,
    Transaction,
)
from hacontroller.sim.etcd import SimStore
from hacontroller.sim.machines import Trouble
from tests.fixtures.largest import CUT_BY_THE_SETTER, NAME_LENGTH, NEVER_CUT, largest
from tests.fixtures.stored import KINDS
from tests.scenarios.scenes import go_off, others, unwatched_cloud, watch
from tests.scenarios.stage import recover, wait

EMOJI, CONTROL = "\U0001f4a5", "\x01"
GUEST = Evacuation(incident="i", guest="g", name="web", source="a", wants_running=True)
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def lengths_of_lists(stored):
    found = {}
    for name, value in stored.items():
        if isinstance(value, list):
            found[name] = len(value)
            value = value[0]
        found |= lengths_of_lists(value) if isinstance(value, dict) else {}
    return found


@pytest.fixture
def commits(monkeypatch):
    """How many keys, and how many bytes, each transaction had when it reached etcd."""
    sizes, commit = [], SimStore.commit

    def measured(store, writes, expect, term):
        sizes.append((len({*writes, *expect}), sum(len(value or b"") for value in writes.values())))
        return commit(store, writes, expect, term)

    monkeypatch.setattr(SimStore, "commit", measured)
    return sizes


def test_the_setter_cuts_each_overfull_list_and_none_that_safety_rests_on():
    lengths = {}
    for kind in KINDS.values():
        record = largest(kind, EMOJI, overfill=5)
        moved = move(record, record.state, Reason("test", "x" * 5000), Stamp("ha1", 0, 600))
        assert len(moved.reason) == REASON_LENGTH
        for name, length in lengths_of_lists(json.loads(codec.encode(moved))).items():
            lengths[name] = max(length, lengths.get(name, 0))
    assert lengths == CUT_BY_THE_SETTER | NEVER_CUT


@each_kind
@pytest.mark.parametrize("character", [EMOJI, CONTROL, "\udc80", "主", '"'], ids=ascii)
def test_the_largest_record_can_be_written_and_read_again(kind, character):
    record = largest(kind, character)
    stored = Transaction([record]).stored[record.key]
    assert codec.decode(record.key, stored) == record


def test_a_guest_whose_destinations_keep_dying_is_held_before_its_record_overflows():
    records = Records()
    world, evacuation = world_of(records, Policy(Storage.SHARED), {}, 0), GUEST
    for number in range(2 * MOST_ABANDONED):
        if held := record_has_space(world, SimpleNamespace(evacuation=evacuation)):
            break
        records.put(Host(name=f"h{number}", state=HostState.FENCED, absence=Absence(since=1)))
        left = [Abandoned(f"h{number}", f"req-{number}", number, absence=1, queued=True)]
        evacuation = replace(GUEST, requests=Requests(abandoned=abandoning(world, evacuation, left)))
    assert (len(evacuation.requests.abandoned), held.code) == (MOST_ABANDONED, "too-many-requests")
    assert held.alert


def test_abandoned_requests_that_have_left_their_queues_do_not_pile_up():
    world, evacuation = world_of(Records(), Policy(Storage.SHARED), {}, 0), GUEST
    for number in range(100):
        left = [Abandoned("b", f"req-{number}", number, absence=1, queued=False)]
        evacuation = replace(GUEST, requests=Requests(abandoned=abandoning(world, evacuation, left)))
    assert [each.at for each in evacuation.requests.abandoned] == list(range(99 - MOST_KNOWN, 100))


@pytest.mark.parametrize(
    "changes",
    [
        {"writes": [replace(GUEST, name="x" * MOST_RECORD_BYTES)]},
        {"writes": [replace(GUEST, guest=name, name="x" * (MOST_BYTES // 3)) for name in "abc"]},
        {"writes": [replace(GUEST, guest=str(number)) for number in range(MOST_KEYS + 1)]},
        {"writes": [GUEST], "relies_on": [f"hosts/{number}" for number in range(MOST_KEYS)]},
    ],
    ids=["one record", "bytes", "keys", "guards"],
)
def test_a_step_that_is_too_large_is_refused_before_it_reaches_etcd(changes):
    with pytest.raises(TooLarge):
        Transaction(**changes)


@pytest.mark.parametrize(
    ("record", "count"), [(GUEST, 200), (largest(Evacuation, CONTROL), 10)], ids=["many", "large"]
)
def test_an_order_that_changes_many_or_large_records_is_written_in_parts(commits, record, count):
    sim = unwatched_cloud()
    sim.etcd.on_write = lambda key, value: None  # these records belong to no guest that the referee knows
    wanted = [replace(record, guest=str(number)) for number in range(count)]
    assert Journal(SimStore(sim.etcd)).change(lambda _: wanted) == wanted
    assert sim.records.by_key == {record.key: record for record in wanted}
    assert len(commits) > 1
    assert [(keys, size) for keys, size in commits if keys > MOST_KEYS or size > MOST_BYTES] == []


def test_guests_with_the_longest_names_metadata_groups_and_errors_are_all_recovered(commits):
    sim = unwatched_cloud(guests=0, hosts=5)
    guests = sim.boot("compute1", 70)
    for number, guest in enumerate(guests):
        guest.name = guest.flavor_name = (EMOJI * NAME_LENGTH)[: -len(guest.id)] + guest.id
        guest.metadata = {f"{key}{EMOJI * 250}": CONTROL * NAME_LENGTH for key in range(126)}
        guest.metadata["instanceha:restart_group"] = f"{number}{CONTROL * 250}"
        guest.metadata["instanceha:restart_priority"] = "9" * NAME_LENGTH
    members = frozenset(guest.id for guest in guests)
    sim.nova.groups = tuple(ServerGroup(str(number), "soft-affinity", members) for number in range(20))
    sim.nova.aggregates = tuple(
        Aggregate(f"{number}{EMOJI * 50}", frozenset({"compute1"}), {}) for number in range(60)
    )
    for machine in others(sim):
        machine.spawn_error = EMOJI * 20_000
        machine.suffer(Trouble.FAILS_SPAWN)
    go_off(watch(sim))
    wait(sim, lambda: any(e.state is GuestState.WAITING for e in sim.records.open_evacuations.values()))
    for machine in others(sim):
        machine.troubles.discard(Trouble.FAILS_SPAWN)
    recover(sim, seconds=900)
    events = [event for record in sim.records.by_key.values() for event in record.history]
    assert max(len(event.reason) for event in events if EMOJI in event.reason) == REASON_LENGTH
    assert [event for event in events if event.code == "bug"] == []
    assert max(keys for keys, _ in commits) == MOST_KEYS
    assert max(size for _, size in commits) <= MOST_BYTES
