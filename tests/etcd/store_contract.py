"""What any `ports.Store` must do.

Subclass `StoreContract` as `Test...`, with two fixtures: `store()` gives one more controller's store
on the same empty journal, and `let_pass(seconds)` lets that much time go by.
"""

import pytest

from hacontroller.core.model.margins import LEASE_SECONDS
from hacontroller.errors import Conflict, Deposed
from hacontroller.ports import Entry


class StoreContract:
    def test_the_first_to_campaign_leads_and_the_second_stands_by(self, store):
        first, second = store(), store()
        assert second.leader() is None
        leading, waiting = first.campaign("ha1"), second.campaign("ha2")
        assert leading.term is not None
        assert waiting.term is None
        assert leading.leader == waiting.leader == second.leader() == "ha1"

    def test_a_controller_with_the_leaders_name_does_not_lead(self, store):
        term = store().campaign("ha1").term
        namesake = store()
        assert namesake.campaign("ha1").term is None
        with pytest.raises(Deposed):
            namesake.commit({"a": b"1"}, {}, term)

    def test_a_leader_that_resigns_is_deposed_and_replaced_at_once(self, store):
        first, second = store(), store()
        term = first.campaign("ha1").term
        first.resign()
        assert second.campaign("ha2").term > term
        with pytest.raises(Deposed):
            first.commit({"a": b"1"}, {}, term)
        with pytest.raises(Deposed):
            first.confirm({}, term)
        assert second.read().total == 0

    def test_a_standby_that_resigns_unseats_nobody(self, store):
        first, second = store(), store()
        term = first.campaign("ha1").term
        second.campaign("ha2")
        second.resign()
        assert first.campaign("ha1").term == term

    def test_a_leader_elected_again_cannot_use_its_earlier_term(self, store):
        leader = store()
        earlier = leader.campaign("ha1").term
        leader.resign()
        assert leader.campaign("ha1").term > earlier
        with pytest.raises(Deposed):
            leader.commit({"a": b"1"}, {}, earlier)

    def test_a_frozen_leader_is_replaced_and_changes_nothing_when_it_wakes(self, store, let_pass):
        frozen, standby = store(), store()
        term = frozen.campaign("ha1").term
        for _ in range(8 * LEASE_SECONDS):
            let_pass(0.5)
            if standby.campaign("ha2").term:
                break
        with pytest.raises(Deposed):
            frozen.commit({"a": b"1"}, {}, term)
        with pytest.raises(Deposed):  # not Conflict, though that expectation is wrong as well
            frozen.confirm({"a": 1}, term)
        assert (frozen.campaign("ha1").leader, frozen.campaign("ha1").term) == ("ha2", None)
        assert standby.read().total == 0

    @pytest.mark.slow
    def test_campaigning_keeps_the_term_and_moves_no_revision(self, store, let_pass):
        leader, standby = store(), store()
        standings = leader.campaign("ha1"), standby.campaign("ha2")
        for _ in range(3 * LEASE_SECONDS):
            let_pass(0.5)
            assert (leader.campaign("ha1"), standby.campaign("ha2")) == standings

    def test_a_commit_shows_in_the_standing_and_in_the_listing(self, store):
        leader = store()
        before = leader.campaign("ha1")
        revision = leader.commit({"hosts/größe-主机": b"\xff\0", "empty": b""}, {}, before.term)
        listing = store().read()
        assert before.revision < revision == listing.revision == leader.campaign("ha1").revision
        assert listing.entries == {
            "hosts/größe-主机": Entry(b"\xff\0", revision),
            "empty": Entry(b"", revision),
        }

    def test_one_stale_expectation_writes_nothing(self, store):
        leader = store()
        term = leader.campaign("ha1").term
        stale = leader.commit({"a": b"1", "b": b"1"}, {"a": 0, "b": 0}, term)
        fresh = store().commit({"b": b"operator"}, {"b": stale}, None)
        with pytest.raises(Conflict):
            leader.commit({"a": b"2", "c": b"2"}, {"a": stale, "b": stale}, term)
        assert leader.read().entries == {"a": Entry(b"1", stale), "b": Entry(b"operator", fresh)}

    def test_zero_expects_a_key_to_be_absent(self, store):
        operator = store()
        revision = operator.commit({"a": b"1"}, {"a": 0}, None)
        with pytest.raises(Conflict):
            operator.commit({"a": b"2"}, {"a": 0}, None)
        operator.commit({"a": None}, {"a": revision}, None)
        with pytest.raises(Conflict):
            operator.commit({"a": b"2"}, {"a": revision}, None)
        assert operator.commit({"a": b"2"}, {"a": 0}, None) > revision

    def test_confirm_checks_as_commit_does_and_writes_nothing(self, store):
        leader = store()
        term = leader.campaign("ha1").term
        revision = leader.commit({"a": b"1"}, {}, term)
        leader.confirm({"a": revision, "b": 0}, term)
        with pytest.raises(Conflict):
            leader.confirm({"a": 0}, term)
        assert leader.read().revision == revision

    def test_reading_after_a_revision_gives_the_changes_and_counts_everything(self, store):
        operator = store()
        first = operator.commit({"a": b"1", "b": b"1", "c": b"1"}, {}, None)
        second = operator.commit({"b": b"2", "c": None}, {}, None)
        changes, nothing = operator.read(first), operator.read(second)
        assert (changes.entries, changes.total) == ({"b": Entry(b"2", second)}, 2)
        assert (nothing.entries, nothing.total, nothing.revision) == ({}, 2, second)

    def test_the_largest_transaction_fits(self, store):
        leader = store()
        term = leader.campaign("ha1").term
        leader.commit({f"k{n}": bytes(2000) for n in range(60)}, {f"k{n}": 0 for n in range(64)}, term)
        assert leader.read().total == 60
