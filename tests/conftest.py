import signal

from tests.support import console
from tests.support.processes import treat_termination_as_interrupt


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
