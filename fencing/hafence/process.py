"""Runs one fence agent, with its input on stdin and a deadline."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

MAX_OUTPUT_BYTES = 256 * 1024
_EXIT_POLL_SECONDS = 0.01


class NoAnswer(Exception):
    """The agent could not be started, or was killed at its deadline."""


class Overdue(NoAnswer):
    """The agent was killed at its deadline."""


@dataclass(frozen=True, repr=False)
class Output:
    """What an agent said. It may repeat a secret."""

    code: int
    stdout: str
    stderr: str


def run_agent(path: Path, action: str, options: Mapping[str, str], timeout: float) -> Output:
    deadline = time.monotonic() + timeout
    try:
        with _filled_pipe(_encode(action, options)) as stdin:
            process = _start(path, stdin)
    except OSError as error:
        raise NoAnswer(f"could not be started ({error.strerror})") from None
    with process:
        try:
            stdout, stderr = _read_until_exit(process, deadline)
        except TimeoutError:
            raise Overdue(f"gave no answer to {action} within {timeout:g} s") from None
        finally:
            # The agent is not reaped yet, so the id of its group cannot have passed to a stranger.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    return Output(process.returncode, _whole_lines(stdout), _whole_lines(stderr))


def _encode(action: str, options: Mapping[str, str]) -> bytes:
    """An agent that is given no action reboots, and one that is given two obeys the last."""
    for name, value in options.items():
        if name == "action" or not name.replace(".", "_").isidentifier() or not value.isprintable():
            raise ValueError("an option would change the action, or add a line to the agent's input")
    lines = [f"{name}={_protect(value)}\n" for name, value in options.items()]
    return "".join([*lines, f"action={action}\n"]).encode()


def _protect(value: str) -> str:
    """Agents strip blanks from each line, and then one pair of double quotes from its value."""
    return f'"{value}"' if value.endswith((" ", '"')) else value


@contextlib.contextmanager
def _filled_pipe(data: bytes) -> Iterator[int]:
    """All input is there before the agent starts, so it never acts on a part, even if we die."""
    reader, writer = os.pipe()
    try:
        with open(writer, "wb", buffering=0) as pipe:
            os.set_blocking(writer, False)
            if pipe.write(data) != len(data):
                raise NoAnswer("could not be started (its options are too long)")
        yield reader
    finally:
        os.close(reader)


def _start(path: Path, stdin: int) -> "subprocess.Popen[bytes]":
    environment = os.environ | {"PYTHONWARNINGS": "ignore"}  # they would bury the agent's own complaint
    environment.pop("PCMK_service", None)  # under Pacemaker, an agent that sees it turns its timeouts off
    return subprocess.Popen(
        [path],  # any argument would make the agent ignore stdin
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        start_new_session=True,
    )


def _read_until_exit(process: "subprocess.Popen[bytes]", deadline: float) -> tuple[bytearray, bytearray]:
    """Waits for the exit and not for the pipes, which a child of the agent may keep open."""
    stdout, stderr = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        for pipe, kept in ((process.stdout, stdout), (process.stderr, stderr)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, kept)
        while time.monotonic() < deadline:
            exited = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if not _read_some(selector, 0 if exited else _EXIT_POLL_SECONDS) and exited:
                return stdout, stderr
    raise TimeoutError


def _read_some(selector: selectors.BaseSelector, wait_seconds: float) -> bool:
    ready = selector.select(wait_seconds)
    for key, _ in ready:
        chunk = os.read(key.fd, 65536)
        if not chunk:
            selector.unregister(key.fileobj)
        elif len(key.data) < MAX_OUTPUT_BYTES:
            key.data.extend(chunk)
    return bool(ready)


def _whole_lines(kept: bytearray) -> str:
    """Where the limit cut a line, half of a secret would slip past the scrubbing."""
    whole = kept if len(kept) < MAX_OUTPUT_BYTES else kept.rpartition(b"\n")[0]
    return whole.decode("utf-8", "replace")
