"""Tags, overrides and priorities, most of which are text that a tenant wrote."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hacontroller.core.model import selection
from hacontroller.core.model.facts import Aggregate, Guest, Image
from hacontroller.core.model.policy import Policy, Scope, Storage
from tests.unit.seeded import seeded

ALL, TAGGED = Policy(Storage.SHARED), Policy(Storage.SHARED, select_guests=Scope.TAGGED)
YES, NO = {"evacuable": "true"}, {"evacuable": "false"}
PRIORITY = "instanceha:restart_priority"


def guest(**fields):
    return Guest("id", "web", "compute1", "active", None, **fields)


def aggregates(*metadata):
    return [Aggregate("rack", frozenset({"compute1"}), each) for each in metadata]


def moves(policy, image=None, within=(), **fields):
    return selection.why_excluded(policy, guest(**fields), image, aggregates(*within)) is None


@pytest.mark.parametrize("key", ["HA_Enabled", "ha_enabled", "evacuable"])
@pytest.mark.parametrize(("yes", "no"), [("True", "False"), ("1", "0"), (" YES ", "no"), ("on", "off")])
def test_the_peers_tags_opt_in_and_out(key, yes, no):
    assert moves(TAGGED, metadata={key: yes})
    assert not moves(ALL, metadata={key: no})


@pytest.mark.parametrize("key", ["not_evacuable", "evacuable_later", "trait:evacuable", "HA_Enabled2"])
def test_a_key_that_merely_contains_a_tag_says_nothing(key):
    said = {key: "true"}
    assert not moves(TAGGED, Image("debian", said, frozenset(said)), metadata=said, flavor_specs=said)
    assert moves(ALL, metadata={key: "false"}, within=[{key: "false"}])


def test_a_tag_that_is_neither_true_nor_false_leaves_it_to_the_setting():
    assert [moves(policy, metadata={"evacuable": "maybe"}) for policy in (ALL, TAGGED)] == [True, False]


def test_the_guests_word_beats_its_flavors_which_beats_its_images():
    image = Image("debian", YES, frozenset())
    assert moves(TAGGED, metadata=YES, flavor_specs=NO)
    assert not moves(TAGGED, image, flavor_specs=NO)
    assert moves(TAGGED, image)


def test_no_tenants_tag_overrides_the_operators_exclusion():
    assert not moves(Policy(Storage.SHARED, exclude_names=("w?b",)), metadata=YES)
    assert not moves(ALL, within=[YES, NO], metadata=YES)


def test_a_pattern_matches_a_whole_name_and_never_the_image_that_a_guest_lacks():
    assert moves(Policy(Storage.SHARED, exclude_names=("we", "WEB"), exclude_images=("*",)))


def test_glance_is_asked_only_when_its_answer_matters():
    assert selection.needs_image(TAGGED, guest(image_id="i"))
    assert not selection.needs_image(ALL, guest(image_id="i"))
    assert not selection.needs_image(TAGGED, guest(image_id="i", flavor_specs=YES))
    assert not selection.needs_image(TAGGED, guest())


@seeded
@given(st.sampled_from(Storage), st.lists(st.sampled_from(["shared", "local", "rebuild", "", "rebuilt"])))
def test_a_disk_is_given_up_only_if_every_word_on_it_says_so(setting, words):
    overrides = aggregates({}, *({"hacontroller:ephemeral_storage": word} for word in words))
    chosen = selection.storage_of(Policy(setting), overrides)
    assert (chosen is Storage.REBUILD) == (set(words or [setting.value]) == {"rebuild"})


@pytest.mark.parametrize(
    ("text", "priority"), [(" 7 ", 7), ("-7", -7), ("", 0), ("high", 0), ("1.5", 0), ("9" * 255, 1000)]
)
def test_any_text_gives_a_bounded_priority(text, priority):
    assert selection.priority_of(guest(metadata={PRIORITY: text})) == priority


def test_no_tenant_can_join_anothers_restart_group():
    named = {"instanceha:restart_group": "db"}
    ours, theirs = (selection.restart_group_of(guest(project_id=each, metadata=named)) for each in "ab")
    assert ours != theirs
    assert selection.restart_group_of(guest(project_id="a")) == ""
