"""Whatever bytes etcd holds, they become a record or a reason."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hacontroller.cli import summaries
from hacontroller.core.model.host import Host
from hacontroller.core.model.index import Records
from hacontroller.core.model.states import HostState
from hacontroller.journal.codec import Unreadable, decode, encode
from tests.fixtures import stored
from tests.unit.seeded import seeded

SAMPLES = stored.read(stored.SAMPLES)
HOST = {"format": 1, "name": "a", "state": "up"}
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def opened(fields, key="hosts/a"):
    return decode(key, json.dumps(fields).encode())


@seeded
@given(st.sampled_from(SAMPLES), st.text(st.characters() | st.just("\udc80")))
def test_any_text_survives_being_stored(sample, text):
    record = replace(decode(*sample), reason=text)
    assert decode(record.key, encode(record)) == record


@seeded
@given(st.sampled_from(SAMPLES), st.data())
def test_a_record_with_any_value_in_any_field_is_set_aside_or_fit_to_store_and_show(sample, data):
    key, fields = sample[0], json.loads(sample[1])
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(ANY_JSON)
    try:
        record = opened(fields, key)
    except Unreadable:
        return
    assert decode(key, encode(record)) == record
    records = Records()
    records.put(record)
    assert summaries.status(records, None, 0)["leader"] is None


def test_a_field_from_a_later_release_is_ignored_and_an_absent_one_takes_its_default():
    assert opened(HOST | {"colour": ["red"]}) == Host(name="a", state=HostState.UP)


@pytest.mark.parametrize(
    "change",
    [
        {"format": 0},
        {"format": "1"},
        {"name": "b"},
        {"state": "done"},
        {"alert": 1},
        {"since": True},
        {"since": float("nan")},
        {"deadline": 1e300},
        {"proven_levels": "bmc"},
        {"history": [{"at": 1}]},
    ],
    ids=str,
)
def test_a_wrong_value_makes_a_record_corrupt(change):
    with pytest.raises(Unreadable, match=r"corrupt .* delete the key"):
        opened(HOST | change)


@pytest.mark.parametrize(
    "value", [b"", b"null", b"[]", b"\xff", b'{"format":1,"name":"a"}', b"[" * 100_000], ids=lambda v: v[:24]
)
def test_bytes_that_are_no_record_are_corrupt(value):
    with pytest.raises(Unreadable, match="corrupt"):
        decode("hosts/a", value)


def test_a_guest_that_was_sent_is_corrupt_without_its_intent():
    key, value = next(sample for sample in SAMPLES if "evacuations.state=sent" in stored.shown_by(*sample))
    with pytest.raises(Unreadable, match="no attempt"):
        opened(json.loads(value) | {"attempt": None}, key)


def test_a_restart_that_was_sent_is_corrupt_without_its_time():
    key, value = next(sample for sample in SAMPLES if "restarts.is_sent" in stored.shown_by(*sample))
    with pytest.raises(Unreadable, match="but not when"):
        opened(json.loads(value) | {"sent_at": []}, key)


@pytest.mark.parametrize("name", ["addresses", "boot_id", "at", "instead_of_power"])
def test_no_part_of_a_blocklisting_is_guessed(name):
    entry = {"addresses": ["192.0.2.1"], "boot_id": "boot-1", "at": 1, "instead_of_power": True}
    assert opened(HOST | {"blocklisting": entry}).is_cut_off
    del entry[name]
    with pytest.raises(Unreadable, match="corrupt"):
        opened(HOST | {"blocklisting": entry})


@pytest.mark.parametrize(("key", "version"), [("hosts/a", 2), ("racks/a", 1)])
def test_a_newer_format_or_kind_asks_for_an_upgrade_and_not_for_a_deletion(key, version):
    with pytest.raises(Unreadable, match=r"upgrade hacontroller$"):
        opened(HOST | {"format": version}, key)
