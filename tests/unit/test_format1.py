"""Every release opens what earlier ones stored. If this fails, fix the code and leave the fixtures."""

import hashlib
import json

from hacontroller.cli import layout, page, summaries
from hacontroller.core.model.facts import Landing
from hacontroller.core.model.host import NO_STORAGE_ACCESS
from hacontroller.core.model.index import Records
from hacontroller.journal import codec
from hacontroller.sim.timeline import EPOCH
from tests.fixtures import stored
from tests.scenarios.scenes import come_back, destinations, go_off, leftovers, unwatched_cloud
from tests.scenarios.stage import calls, recover

SAMPLES, JOURNAL = stored.read(stored.SAMPLES), stored.read(stored.MID_RECOVERY)


def without_newer_fields(value, old):
    if isinstance(old, dict):
        return {name: without_newer_fields(value[name], old[name]) for name in old.keys() & value.keys()}
    if isinstance(old, list):
        return [without_newer_fields(*pair) for pair in zip(value, old, strict=True)]
    return value


def test_what_the_first_release_stored_is_still_in_the_fixtures_untouched():
    released = b"".join(key.encode() + value for key, value in SAMPLES[:45] + JOURNAL)
    assert hashlib.sha256(released).hexdigest()[:16] == "e50466bf67db1765"


def test_the_fixtures_know_every_kind_of_record():
    assert stored.KINDS == codec._KINDS


def test_no_host_of_the_first_release_opens_as_blocklisted_or_without_its_storage():
    hosts = [codec.decode(key, value) for key, value in SAMPLES[:45] + JOURNAL if key.startswith("hosts/")]
    assert {(host.storage, host.blocklisting) for host in hosts} == {(NO_STORAGE_ACCESS, None)}
    assert {host.order.for_storage for host in hosts if host.order} == {False}


def test_no_two_fields_of_a_record_are_stored_under_one_name():
    def names(kind):
        layout = codec.layout_of(kind)
        return [name for _, stored_as, hint in layout for name in ([stored_as] if stored_as else names(hint))]

    for kind in stored.KINDS.values():
        assert sorted(["format", *names(kind)]) == sorted({"format", *names(kind)})


def test_every_stored_record_opens_and_is_written_back_with_nothing_lost():
    for key, value in SAMPLES + JOURNAL:
        old, new = json.loads(value), json.loads(codec.encode(codec.decode(key, value)))
        assert without_newer_fields(new, old) == old | {"format": codec.FORMAT}, key


def test_the_samples_show_every_field_and_every_state():
    missing = stored.TO_SHOW.difference(*(stored.shown_by(*sample) for sample in SAMPLES))
    assert missing == set(), "run `python -m tests.fixtures.collect`"


def test_status_shows_each_stored_host_as_it_was():
    hosts = [(key, value) for key, value in SAMPLES if key.startswith("hosts/")]
    for key, value in hosts:
        records = Records()
        records.put(codec.decode(key, value))
        text = page.as_text(layout.status(summaries.status(records, None, EPOCH)))
        assert json.loads(value)["reason"] in text


def cloud_as_the_journal_left_it():
    """One guest has landed, the next was sent to a dead host, and a stopped one has not gone yet."""
    records = {key: json.loads(value) for key, value in JOURNAL}
    sim = unwatched_cloud(guests=2, settle_seconds=10)
    sim.boot("compute1", vm_state="stopped")
    sim.run(30)
    go_off(sim)
    mark = f"hacontroller: incident {records['hosts/compute1']['incident']}"
    sim.nova.set_service("compute1", down=True, reason=mark)
    sim.nova.evacuate("guest-1", Landing.DISK_CHECKED)
    sim.run(10)
    go_off(sim, "compute3")
    sim.nova.evacuate("guest-2", Landing.DISK_CHECKED)
    sim.run(max(record["since"] for record in records.values()) - EPOCH - sim.timeline.now + 1)
    return sim


def test_a_controller_carries_on_from_a_journal_that_was_stored_mid_recovery():
    sim = cloud_as_the_journal_left_it()
    sim.etcd.write(dict(JOURNAL))
    states = [record["state"] for record in sim.referee.stored.values() if "guest" in record]
    assert states == ["done", "rebuilding", "pending"]
    sim.start_controller("upgraded")
    recover(sim)
    come_back(sim, "compute1", "compute3")
    assert (calls(sim), destinations(sim, "guest-2")[0], leftovers(sim)) == ([0, 1, 1], "compute3", [])
    assert sorted(incident.host for incident in sim.records.incidents.values()) == ["compute1", "compute3"]
