from pathlib import Path

import pytest

from hacontroller.foresight.versions import ETCD, NOVA, RABBITMQ, of_versions


@pytest.mark.parametrize("version", ["3.10.0", "3.13.7", "4.0.0-rc.1", "4.2.99+build"])
def test_any_patch_release_in_the_range_is_tested(version):
    assert list(of_versions(RABBITMQ, [version])) == []


@pytest.mark.parametrize("version", ["3.9.29", "3.1.0", "4.3.0", "4.10.0", "5.0.0", "main"])
def test_any_other_is_named_once(version):
    (finding,) = of_versions(RABBITMQ, [version, "4.2.5", version])
    assert f"RabbitMQ {version} is outside" in finding.what


def test_a_version_stays_text():
    (finding,) = of_versions(ETCD, ["\x1b[2J\n" + "9" * 5000])
    assert finding.what.isprintable() and len(finding.what) < 200


@pytest.mark.parametrize("tested", [NOVA, ETCD, RABBITMQ], ids=lambda tested: tested.part)
def test_the_manual_gives_the_same_ranges(tested):
    assert f"| {tested.span} |" in (Path(__file__).parents[2] / "docs" / "foresight.md").read_text()
