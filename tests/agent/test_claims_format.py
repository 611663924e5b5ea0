import json
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hacontroller.adapters.etcd.claims import MOST_BYTES, decode_claims, encode_claims
from hacontroller.core.model.claims import (
    MOST_ADDRESSES,
    MOST_CRASHES,
    MOST_STORAGES,
    Checks,
    Claims,
    Crash,
    CrashKind,
)

GUEST = str(uuid.UUID(int=0xA))
CRASH = {"guest": GUEST, "id": "1", "kind": "killed"}


def decode(**fields):
    return decode_claims(json.dumps({"boot_id": "boot-1"} | fields).encode())


def test_the_largest_claims_come_back_as_they_were():
    claims = Claims(
        "b" * 64,
        tuple(f"2001:db8:1111:2222:3333:4444:5555:{0x1000 + n:x}" for n in range(MOST_ADDRESSES)),
        True,
        {f"{n:064}": Checks(5, 5, 6) for n in range(MOST_STORAGES)},
        tuple(Crash(str(uuid.UUID(int=n)), "i" * 64, CrashKind.WATCHDOG) for n in range(MOST_CRASHES)),
        True,
        "\N{FIRE}" * 500,
    )
    assert decode_claims(encode_claims(claims)) == claims


@pytest.mark.parametrize(
    "value", [b"", b"\xff", b"[]", b"[" * 40_000, b"9" * 40_000, b"{}" + b" " * MOST_BYTES], ids=range(6)
)
def test_a_value_that_is_not_claims_is_only_trouble(value):
    assert decode_claims(value) == Claims(
        "", trouble="What the agent reports about guests and storage cannot be read."
    )


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("storage_addresses", ["198.51.100.7", wrong])
            for wrong in ("127.0.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0", "::", "224.0.0.1", "a", 7)
        ),
        ("storage_addresses", ["198.51.100.0/24"]),
        ("storage_addresses", [f"198.51.100.{n + 1}" for n in range(MOST_ADDRESSES + 1)]),
        ("ephemeral_disks_on_ceph", "false"),
        ("watches_guests", 1),
        *(("checks", {"ceph": {"failing": wrong}}) for wrong in (-1, 17, True, 2.0, "2")),
        ("checks", {"a\nb": {}}),
        ("checks", {f"s{n}": {} for n in range(MOST_STORAGES + 1)}),
        *(("crashes", [CRASH | wrong]) for wrong in ({"guest": "../os-services"}, {"id": ""}, {"kind": []})),
        ("crashes", [CRASH] * (MOST_CRASHES + 1)),
    ],
)
def test_a_flawed_field_is_dropped_whole_and_named(field, value):
    trouble = f"These parts of the agent's report cannot be read: {field}."
    assert decode(**{field: value}) == Claims("boot-1", trouble=trouble)


def test_addresses_are_sorted_and_have_one_spelling():
    claims = decode(storage_addresses=["2001:DB8:0::1", "::ffff:198.51.100.7", "198.51.100.7", "fe80::1%a\n"])
    assert claims.storage_addresses == ("198.51.100.7", "2001:db8::1", "fe80::1")


def test_what_a_newer_agent_adds_is_passed_over_and_a_guest_counts_once():
    crashes = [CRASH, CRASH, {"guest": str(uuid.UUID(int=1)), "kind": "melted"}]
    assert decode(more=1, crashes=crashes) == Claims("boot-1", crashes=(Crash(GUEST, "1", CrashKind.KILLED),))


def test_trouble_is_short_and_printable():
    trouble = decode(trouble="\x1b[2J\n\ud800" * 1000).trouble
    assert (len(trouble), trouble.isprintable()) == (500, True)


NAMES = st.sampled_from([*Claims.__dataclass_fields__, *Checks.__dataclass_fields__, *CRASH])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(GUEST),
    lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner),
    max_leaves=10,
)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.dictionaries(NAMES, ANYTHING, max_size=4))
def test_no_json_makes_the_reader_raise(fields):
    assert decode(**fields).trouble.isprintable()
