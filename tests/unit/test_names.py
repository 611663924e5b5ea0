"""Pairing Nova's names with those of agents and fence devices. A wrong pair powers off the wrong host."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hacontroller.core.model.names import Matching, match_names
from tests.unit.seeded import seeded

NAMES = st.lists(
    st.builds(
        str.__add__, st.sampled_from(["a", "A", "b", "ab"]), st.sampled_from(["", ".", ".x", ".X", ".y"])
    ),
    unique=True,
    max_size=6,
)


@pytest.mark.parametrize(
    ("spelling", "host"),
    [("a", "a.x"), ("a.x", "a"), ("A.X.", "a.x"), ("a.ipmi.x", "a.x"), ("10.0.0.1", "10.0.0.1")],
)
def test_case_and_domain_may_differ(spelling, host):
    assert match_names([spelling], [host, "b.x"]) == Matching({host: spelling}, (), ())


@pytest.mark.parametrize(("spelling", "host"), [("a1", "a10"), ("10.0.0.1", "10.0.0.2"), ("", "a")])
def test_a_name_that_only_begins_alike_is_a_stray(spelling, host):
    assert match_names([spelling], [host]) == Matching({}, (spelling,), ())


def test_a_whole_name_beats_a_short_one():
    assert match_names(["A.X", "a"], ["a.x"]) == Matching({"a.x": "A.X"}, (), ("a",))


def test_a_name_that_fits_two_hosts_is_refused_even_if_one_of_them_is_taken():
    assert match_names(["a.x", "a"], ["a.x", "a.y"]) == Matching({"a.x": "a.x"}, (), ("a",))


def test_two_names_that_fit_one_host_equally_are_both_refused():
    assert match_names(["a.x", "a.y"], ["a"]) == Matching({}, (), ("a.x", "a.y"))


@seeded
@given(NAMES, NAMES)
def test_each_spelling_has_one_fate_whatever_the_order_and_an_exact_one_is_paired(spellings, hosts):
    matching = match_names(spellings, hosts)
    assert sorted([*matching.spelling_of.values(), *matching.strays, *matching.ambiguous]) == sorted(
        spellings
    )
    assert matching == match_names(spellings[::-1], hosts[::-1])
    assert all(matching.spelling_of[name] == name for name in set(spellings) & set(hosts))
