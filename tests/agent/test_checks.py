import psutil
import pytest

from hacontroller.agent import checks, command
from hacontroller.agent.checks import CheckWatch, Verdict
from hacontroller.agent.command import Command, Result
from tests.etcd.waiting import eventually
from tests.support.processes import birth

RESULTS = {
    "+": Result.PASSED,
    "-": Result.FAILED,
    "t": Result.TIMED_OUT,
    "s": Result.STUCK,
    "?": Result.NOT_STARTED,
}


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        ("", Verdict.UNKNOWN),
        ("--", Verdict.UNKNOWN),
        ("---", Verdict.NEVER_PASSED),
        ("---+", Verdict.PASSING),
        ("+--", Verdict.PASSING),
        ("+--+--", Verdict.PASSING),
        ("+---", Verdict.FAILING),
        ("+tss", Verdict.FAILING),
        ("+???", Verdict.UNKNOWN),
        ("+--?-", Verdict.UNKNOWN),
        ("+?---", Verdict.FAILING),
    ],
)
def test_a_check_fails_only_after_three_failures_in_a_row(results, verdict):
    watch = CheckWatch("Check 1 of ceph", ("true",))
    for result in results:
        watch.record(RESULTS[result])
    found, trouble = watch.found()
    assert (found, bool(trouble)) == (verdict, results.endswith("?"))


def test_a_stale_pass_no_longer_counts(monkeypatch):
    watch = CheckWatch("Check 1 of ceph", ("true",))
    watch.record(Result.PASSED)
    monkeypatch.setattr(checks, "STALE_SECONDS", -1)
    verdict, trouble = watch.found()
    assert verdict is Verdict.UNKNOWN
    assert "Check 1 of ceph has had no result" in trouble


@pytest.mark.parametrize(
    ("words", "result"),
    [
        (("true",), Result.PASSED),
        (("test", "$HOME;", "=", "$HOME;"), Result.PASSED),
        (("false",), Result.FAILED),
        (("sh", "-c", "kill -9 $$"), Result.FAILED),
        (("/absent/program",), Result.NOT_STARTED),
        (("/etc/passwd",), Result.NOT_STARTED),
        (("sh", "-c", "/absent/program"), Result.NOT_STARTED),
    ],
)
def test_a_command_is_judged_by_how_it_ends(words, result):
    assert Command(words).run(40) is result


def test_a_command_that_hangs_is_killed():
    hanging = Command(("sleep", "600"))
    assert hanging.run(0.1) is Result.TIMED_OUT
    eventually(lambda: hanging.run(0.1) is Result.TIMED_OUT)


def leaving_a_child(pids):
    """`timeout` moves to a process group of its own."""
    return Command(("sh", "-c", f"timeout 600 sleep 600 & echo $! >> {pids}"))


def test_what_a_command_leaves_behind_is_killed(tmp_path):
    assert leaving_a_child(tmp_path / "pids").run(40) is Result.PASSED
    eventually(lambda: birth(int((tmp_path / "pids").read_text())) is None)


@pytest.mark.parametrize("stuck", ["itself", "its child"])
def test_no_run_begins_while_an_earlier_one_cannot_be_killed(tmp_path, monkeypatch, stuck):
    check = Command(("sleep", "600")) if stuck == "itself" else leaving_a_child(tmp_path / "pids")
    timeout = 0.1 if stuck == "itself" else 40
    with monkeypatch.context() as unkillable:
        unkillable.setattr(psutil.Process, "kill", lambda _: None)
        first = check.run(timeout)
        later = [check.run(timeout) for _ in range(3)]
    command._kill_session(check._process.pid)
    assert later == [Result.STUCK] * 3
    eventually(lambda: check.run(timeout) is first)
