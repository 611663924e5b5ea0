"""What a guest's actions say about disks that a resize may have left unmade."""

import pytest

from hacontroller.core.model.facts import Disks
from tests.unit import openstack_loopback as lo
from tests.unit.test_nova_trace import conductor, event, record_actions

# Resizes, by what their destination has recorded.
EVENTS = {
    "resize": [event("compute_finish_resize", "compute2", "Success")],
    "failed": [event("compute_finish_resize", "compute2", "Error")],
    "cut-short": [event("compute_finish_resize", "compute2")],
    "unplaced": [conductor("Error")],
}


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def disks_after(nova, story, data_disk=0):
    steps = {f"req-{number}": step for number, step in reversed(list(enumerate(story.split())))}
    record_actions(nova, {key: "resize" if step in EVENTS else step for key, step in steps.items()})
    for key, step in steps.items():
        nova.routes[f"{lo.ACTIONS}/{key}"]["instanceAction"]["events"] = EVENTS.get(step, [])
    nova.routes[lo.SERVER]["server"]["flavor"]["ephemeral"] = data_disk
    return nova.cloud().trace(lo.GUEST, ()).disks


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("resize", Disks.WHOLE),
        ("resize confirmResize rescue unrescue", Disks.WHOLE),
        ("unplaced rescue unrescue", Disks.WHOLE),
        ("failed", Disks.WHOLE_IF_STARTED),
        ("cut-short", Disks.WHOLE_IF_STARTED),
        ("rescue unrescue failed reboot", Disks.WHOLE_IF_STARTED),
        ("failed stop resize revertResize", Disks.WHOLE_IF_STARTED),
        ("failed stop resize confirmResize", Disks.WHOLE_IF_STARTED),
        ("failed stop migrate confirmResize", Disks.WHOLE_IF_STARTED),
        ("failed rescue unrescue", Disks.IN_DOUBT),
        ("failed rescue unrescue failed", Disks.IN_DOUBT),
        ("unplaced " * 20, Disks.WHOLE),
        ("unplaced " * 21, Disks.WHOLE_IF_STARTED),
    ],
)
def test_a_resize_that_failed_on_its_destination_is_hidden_by_nothing_that_follows(nova, story, expected):
    assert disks_after(nova, story) is expected


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("detach_volume resize confirmResize", Disks.WHOLE),
        ("resize confirmResize detach_volume", Disks.IN_DOUBT),
        ("resize confirmResize stop start detach_volume", Disks.IN_DOUBT),
        ("resize confirmResize detach_volume reboot", Disks.IN_DOUBT),
        ("resize confirmResize detach_volume stop start", Disks.WHOLE_IF_STARTED),
        ("resize confirmResize detach_volume stop start rescue unrescue", Disks.IN_DOUBT),
    ],
)
def test_a_volume_that_is_detached_after_a_resize_may_have_held_the_data_disks_name(nova, story, expected):
    assert disks_after(nova, story, data_disk=10) is expected
    assert disks_after(nova, story, data_disk=0) is Disks.WHOLE
