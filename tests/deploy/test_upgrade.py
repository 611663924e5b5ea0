"""docs/upgrade.md, from the last release and back to it, with the role on booted hosts."""

import pytest

from tests.deploy.upgrading import (
    begin_a_recovery,
    bring_back,
    deploy_the_last_release,
    finish_the_recovery,
    releases,
    upgrade_during_a_recovery,
)

pytestmark = pytest.mark.slow


def test_upgrade_during_a_recovery_and_rollback_during_the_next(site):
    deploy_the_last_release(site)
    upgrade_during_a_recovery(site)
    roll_back_during_a_recovery(site)


def roll_back_during_a_recovery(site):
    guests = begin_a_recovery(site, "compute2")

    site.deploy(site.old_wheel, "-e", "{hacontroller_hosts_down: [compute2]}")

    assert releases(site) == {"0.1.0"}
    finish_the_recovery(site, "compute2", guests)
    assert site.json("status")["notices"] == []
    bring_back(site, "compute2")
