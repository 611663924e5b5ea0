"""Nothing that a release has offered is lost.

fixtures/public.txt is what `surface.py` found when it ran on each release. Only ever add to it.
"""

import uuid

import pytest

from tests.operations import surface
from tests.operations.scraping import ROOT

RELEASED = (ROOT / "tests/fixtures/public.txt").read_text().splitlines()
FINDERS = {
    "command": surface.commands,
    "setting": surface.settings,
    "fence-agent": surface.fence_agent,
    "metric": surface.metrics,
    "route": surface.routes,
}


def lost(kind, offered):
    released = {line for line in RELEASED if line.startswith(f"{kind} ")}
    assert released
    return sorted(released - set(offered))


@pytest.mark.parametrize("kind", FINDERS)
def test_whatever_was_released_is_still_offered(kind):
    assert lost(kind, FINDERS[kind]()) == []


def test_each_released_json_field_is_still_printed_with_the_same_type(terminal, etcd):
    assert lost("json", surface.json_fields(terminal, etcd.settings(prefix=uuid.uuid4().hex))) == []


def test_no_released_line_goes_unchecked():
    assert {line.split()[0] for line in RELEASED} == {*FINDERS, "json"}


def test_the_manual_names_every_call_label():
    manual = (ROOT / "docs/monitoring.md").read_text()
    labels = {word for line in surface.metrics() for word in line.split() if word.startswith("call=")}
    assert [label for label in labels if f"`{label.removeprefix('call=')}`" not in manual] == []
