"""How many guests fit, and when calls may go out together."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from hacontroller.core.calls.call import CLOUD, Answer
from hacontroller.core.calls.reads import ReadCapacity
from hacontroller.core.evidence.evidence import Evidence
from hacontroller.core.evidence.observations import Observations
from hacontroller.core.model.facts import Room
from hacontroller.core.model.index import Records
from hacontroller.core.model.margins import CAPACITY_AGE
from hacontroller.core.model.policy import Policy, Storage
from hacontroller.core.placement.capacity import Capacity, times_it_fits
from hacontroller.core.world import World
from tests.unit.seeded import seeded

NEEDS = st.fixed_dictionaries({"VCPU": st.integers(1, 4), "MEMORY_MB": st.integers(1, 4)})
FREE = st.fixed_dictionaries({"VCPU": st.integers(-2, 12), "MEMORY_MB": st.integers(-2, 12)})


def capacity_of(*hosts, age=0):
    policy = Policy(Storage.SHARED)
    seen = Observations(policy, {}, can_recall=False, now=0)
    free = {f"compute{number}": each for number, each in enumerate(hosts)}
    seen.take(Answer(ReadCapacity(CLOUD), 0, 0, Room(free)))
    return Capacity(World(age, "ha1", policy, Records(), Evidence(age, seen)))


def fits(claims, free):
    return all(sum(claim[name] for claim in claims) <= amount for name, amount in free.items())


@seeded
@given(NEEDS, FREE)
def test_the_scarcest_resource_decides_how_many_fit(needs, free):
    count = times_it_fits(needs, free)
    assert count == 0 or (count > 0 and fits([needs] * count, free))
    assert not fits([needs] * (count + 1), free)


def test_disk_that_a_shared_provider_gives_does_not_count_against_a_host():
    assert times_it_fits({"VCPU": 2, "DISK_GB": 40}, {"VCPU": 6}) == 3


@seeded
@given(st.lists(NEEDS, min_size=2, max_size=4), st.lists(FREE, min_size=1, max_size=3))
def test_calls_go_together_exactly_when_no_choice_of_the_scheduler_could_overfill_a_host(claims, hosts):
    capacity = capacity_of(*hosts)
    for claim in claims[1:]:
        capacity.claim(claim)
    could_overfill = any(
        all(fits([claim], free) for claim in landing) and not fits(landing, free)
        for free in hosts
        for count in range(2, len(claims) + 1)
        for landing in combinations(claims, count)
    )
    assert capacity.holds_any_race(claims[0]) != could_overfill


def test_an_old_reading_or_a_guest_of_unknown_size_allows_no_race():
    plenty = {"VCPU": 100}
    assert capacity_of(plenty).holds_any_race({"VCPU": 1})
    assert not capacity_of(plenty, age=CAPACITY_AGE + 1).holds_any_race({"VCPU": 1})
    assert not capacity_of(plenty).holds_any_race({})
