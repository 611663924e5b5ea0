import os

import pytest

from tests.deploy.hosts import cgroups
from tests.deploy.site import booted
from tests.lab import last_release
from tests.support.packages import cannot_run, require


@pytest.fixture(scope="module")
def site():
    """Five booted hosts with nothing of ours on them."""
    if os.geteuid() != 0 or cgroups() is None:
        cannot_run("booting hosts needs root and cgroup2")
    if reason := last_release.obstacle():
        cannot_run(reason)
    require("ansible-core", "debootstrap", "systemd-container")
    with booted() as site:
        yield site
