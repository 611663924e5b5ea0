"""What a guest's actions say about disks that may be missing since a resize."""

import pytest

from tests.unit import openstack_loopback as lo
from tests.unit.test_nova_trace import event, record_actions

# Each word of a story is an action, with the event that its host has recorded.
STEPS = {
    "resize": ("resize", "compute_finish_resize", "Success"),
    "failed": ("resize", "compute_finish_resize", "Error"),
    "cut-short": ("resize", "compute_finish_resize", None),
    "unplaced": ("resize", "conductor_migrate_server", "Error"),
    "start": ("start", "compute_start_instance", "Success"),
    "failed-start": ("start", "compute_start_instance", "Error"),
    "queued-start": ("start", "api_start", "Success"),
    "reboot": ("reboot", "compute_reboot_instance", "Success"),
    "rebuild": ("rebuild", "compute_rebuild_instance", "Success"),
    "evacuate": ("evacuate", "compute_rebuild_instance", "Success"),
    "unplaced-evacuate": ("evacuate", "rebuild_server", "Error"),
    "unshelve": ("unshelve", "compute_unshelve_instance", "Success"),
}


@pytest.fixture
def nova(tmp_path, monkeypatch):
    with lo.serving(tmp_path, monkeypatch) as server:
        yield server


def may_lack_a_disk(nova, story, data_disk=0):
    steps = [STEPS.get(word, (word, f"compute_{word}", "Success")) for word in reversed(story.split())]
    record_actions(nova, {f"req-{number}": action for number, (action, _, _) in enumerate(steps)})
    for number, (_, name, result) in enumerate(steps):
        nova.routes[f"{lo.ACTIONS}/req-{number}"]["instanceAction"]["events"] = [event(name, "a", result)]
    nova.routes[lo.SERVER]["server"]["flavor"]["ephemeral"] = data_disk
    return nova.cloud().trace(lo.GUEST, ()).may_lack_a_disk


@pytest.mark.parametrize(
    "story",
    [
        "failed",
        "cut-short",
        "start failed",
        "failed stop resize revertResize",
        "failed stop migrate confirmResize",
        "failed stop failed-start",
        "failed stop queued-start",
        "failed unplaced-evacuate",
        "failed rescue unrescue",
        "failed rescue unrescue reboot",
        "failed reboot failed",
        pytest.param("unplaced " * 21, id="too many to read"),
    ],
)
def test_a_resize_that_failed_on_its_destination_is_hidden_by_nothing_short_of_a_start(nova, story):
    assert may_lack_a_disk(nova, story)


@pytest.mark.parametrize(
    "story",
    [
        "resize",
        "resize confirmResize rescue unrescue",
        "unplaced rescue unrescue",
        "failed reboot",
        "failed reboot stop",
        "failed reboot rescue unrescue",
        "failed reboot unplaced-evacuate",
        "failed rescue unrescue stop start",
        "failed rebuild",
        "failed evacuate",
        "failed stop shelve unshelve",
        pytest.param("unplaced " * 20, id="as many as are read"),
    ],
)
def test_a_guest_whose_resize_did_no_harm_or_that_has_started_since_has_its_disks(nova, story):
    assert not may_lack_a_disk(nova, story)


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("detach_volume resize confirmResize", False),
        ("unplaced detach_volume", False),
        ("resize confirmResize detach_volume", True),
        ("resize confirmResize stop start detach_volume", True),
        ("resize confirmResize detach_volume reboot", True),
        ("resize confirmResize detach_volume stop start", False),
        ("resize confirmResize detach_volume evacuate", False),
    ],
)
def test_a_volume_that_is_detached_after_a_resize_may_have_held_the_data_disks_name(nova, story, expected):
    assert may_lack_a_disk(nova, story, data_disk=10) is expected
    assert not may_lack_a_disk(nova, story, data_disk=0)
