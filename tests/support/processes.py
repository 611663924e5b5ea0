"""Named process groups, recorded in a folder so that any later command can signal them."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.support.waiting import wait_for

# Whoever runs the tests may have a real cloud's settings in their environment.
FOREIGN_SETTINGS = ("OS_", "ETCD_", "RABBITMQ_", "ERL_", "MYSQL_", "MARIADB_")
# Without cached bytecode, each of a lab's many processes would compile its imports again.
UNWANTED = (*FOREIGN_SETTINGS, "PYTHONDONTWRITEBYTECODE")


def clean_environment(**extra):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(UNWANTED)}
    path = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"
    return inherited | {"PATH": path, "no_proxy": "*"} | {key: str(value) for key, value in extra.items()}


def treat_termination_as_interrupt():
    """SIGTERM and SIGHUP then unwind the stack as Ctrl-C does, so clean-up runs."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def birth(pid):
    """A live process's start time, which tells it from a later one with the same id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    except OSError:
        return None
    state, threads, started = fields[0], fields[17], fields[19]
    return None if state == "Z" and threads == "1" else started


class Processes:
    """Patterns are shell globs over the names. Only a process that was recorded here is ever signalled."""

    def __init__(self, records, logs):
        self.records = records
        self.logs = logs
        self._children = []

    def start(self, name, *command, **env):
        argv, env = list(map(str, command)), {key: str(value) for key, value in env.items()}
        with open(self.log(name), "a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            child = subprocess.Popen(
                argv, env=clean_environment(**env), cwd=self.logs, start_new_session=True, **streams
            )
        self.record(name, child.pid, {"argv": argv, "env": env})
        self._children = [*(other for other in self._children if other.poll() is None), child]
        return child

    def record(self, name, pid, recipe):
        draft = self.records / f"{name}.draft"
        draft.write_text(json.dumps({"pid": pid, "born": birth(pid), "recipe": recipe}))
        draft.rename(self.records / f"{name}.json")

    def names(self, pattern="*"):
        return sorted(path.stem for path in self.records.glob(f"{pattern}.json"))

    def pid(self, name):
        """None unless it is still the process that was started."""
        try:
            entry = self._entry(name)
        except FileNotFoundError:
            return None
        return entry["pid"] if entry["born"] and birth(entry["pid"]) == entry["born"] else None

    def alive(self, pattern="*"):
        return [name for name in self.names(pattern) if self.pid(name)]

    def send(self, pattern, number):
        for pid in filter(None, map(self.pid, self.names(pattern))):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, number)

    def pause(self, pattern):
        self.send(pattern, signal.SIGSTOP)

    def resume(self, pattern):
        self.send(pattern, signal.SIGCONT)

    def kill(self, pattern):
        def all_dead():
            self.send(pattern, signal.SIGKILL)
            return not self.alive(pattern)

        wait_for(f"{pattern} to die", all_dead, every=0.01)

    def terminate(self, pattern):
        self.send(pattern, signal.SIGTERM)
        wait_for(f"{pattern} to stop", lambda: not self.alive(pattern), every=0.05)

    def restart(self, pattern):
        self.kill(pattern)
        for name in self.names(pattern):
            self.start_again(name, self._entry(name)["recipe"])

    def start_again(self, name, recipe):
        self.start(name, *recipe["argv"], **recipe["env"])

    def forget(self, pattern):
        self.kill(pattern)
        for name in self.names(pattern):
            (self.records / f"{name}.json").unlink()

    def log(self, name):
        return self.logs / f"{name}.log"

    def tail(self, name, lines=15):
        return "\n".join(self.log(name).read_text(errors="replace").splitlines()[-lines:])

    def _entry(self, name):
        return json.loads((self.records / f"{name}.json").read_text())
