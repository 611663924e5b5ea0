import signal

from tests.support import console
from tests.support.processes import treat_termination_as_interrupt


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="run the stories marked `real` on the real lab")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        marks = {mark.name for mark in item.iter_markers()}
        return marks & {"real", "real_only"} if config.getoption("real") else "real_only" not in marks

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_configure():
    console.bypass_capture()
    treat_termination_as_interrupt()
    # A job in the background ignores SIGINT, and so would each process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter):
    reasons = [str(report.longrepr) for report in terminalreporter.stats.get("skipped", [])]
    if count := sum("NOT TESTED" in reason for reason in reasons):
        banner = f"NOT TESTED: {count} tests need something that this machine lacks"
        terminalreporter.write_sep("!", banner, red=True, bold=True)
