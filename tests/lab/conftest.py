"""One lab for the whole run, returned to its first state for each test."""

import contextlib
import itertools
import os

import pytest

from hacontroller.adapters.openstack.nova import NovaCloud
from tests.lab.deployment import Deployment
from tests.lab.proxy import FaultProxy
from tests.lab.rig.configs import CLOUD
from tests.lab.rig.errors import CannotRun, LabError
from tests.lab.rig.real import wiring
from tests.lab.rig.tenancy import borrowed_lab
from tests.lab.stopwatch import Stopwatch
from tests.support.packages import cannot_run

MEASURED = "measured"


@pytest.fixture(scope="session")
def session_lab(pytestconfig):
    with contextlib.ExitStack() as stack:
        try:
            lab = stack.enter_context(borrowed_lab(real=pytestconfig.getoption("real")))
        except CannotRun as reason:
            cannot_run(f"the lab cannot run here: {reason}")
        yield lab


@pytest.fixture(scope="session")
def lab_uses():
    return itertools.count()


@pytest.fixture
def lab(session_lab, lab_uses):
    # Before the test and not after it, so that a kept lab still shows the last one's scene.
    if next(lab_uses):
        session_lab.reset()
    return session_lab


@pytest.fixture
def cloud(lab, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(lab.place.clouds_file))
    monkeypatch.setenv("no_proxy", lab.place.address)
    return NovaCloud(CLOUD)


@pytest.fixture
def deployment(lab):
    with Deployment(lab) as deployment:
        yield deployment


@pytest.fixture
def proxy(lab):
    with FaultProxy.in_front_of(lab) as proxy:
        yield proxy


@pytest.fixture
def stopwatch(lab, record_property):
    return Stopwatch(lab, lambda what, seconds: record_property(MEASURED, f"{what} {seconds:.1f} s"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    report.load = os.getloadavg()[0]
    if report.failed and report.when != "teardown":
        report.sections += evidence(getattr(item, "funcargs", None) or {})
    return report


def evidence(fixtures):
    lab, deployment = fixtures.get("lab"), fixtures.get("deployment")
    if not lab:
        return
    logs = deployment.logs() if deployment else {}
    for name in ("mariadb", "keystone", "placement", "nova-api"):
        lab.processes.resume(name)
    if lab.place.is_real:
        yield "the guests' ports", shown(lambda: wiring.show(lab))
    yield from logs.items()
    yield "the lab", shown(lab.show)


def shown(show):
    try:
        return show()
    except LabError as error:
        return f"could not be shown: {error}"


def pytest_terminal_summary(terminalreporter):
    lines = []
    for report in terminalreporter.stats.get("passed", []):
        if times := [value for name, value in report.user_properties if name == MEASURED]:
            lines += [report.head_line, f"    {', '.join(times)} (load {report.load:.1f})"]
    if lines:
        terminalreporter.section(f"times measured on the lab, on {os.cpu_count()} cores")
        terminalreporter.write_line("\n".join(lines))
