"""One `hacontroller run`, with its log and what it uses of the machine."""

import sys
import time
from typing import NamedTuple

import psutil

from tests.lab import controller_log
from tests.lab.rig.configs import write_ini
from tests.support.loopback import free_port


class Usage(NamedTuple):
    at: float
    cpu_seconds: float
    childrens_cpu_seconds: float  # the fence agents
    resident_mib: float


class Daemon:
    def __init__(self, name, processes, settings, clouds_file):
        self.name, self._processes = name, processes
        config = processes.logs / f"{name}.conf"
        own_settings = {"DEFAULT": {"name": name}, "http": {"listen": f"127.0.0.1:{free_port()}"}}
        write_ini(config, settings | own_settings)
        command = (sys.executable, "-m", "hacontroller", "--config-file", config, "run")
        self._child = processes.start(name, *command, OS_CLIENT_CONFIG_FILE=clouds_file)
        self._lines, self._bytes_read = [], 0

    def kill(self):
        self._processes.kill(self.name)

    def require_alive(self):
        if self._child.poll() is not None:
            raise AssertionError(f"{self.name} has exited:\n{self.tail()}")

    def tail(self):
        return self._processes.tail(self.name, 30)

    def lines(self):
        with self._processes.log(self.name).open("rb") as log:
            log.seek(self._bytes_read)
            whole, newline, _ = log.read().rpartition(b"\n")
        self._bytes_read += len(whole + newline)
        self._lines += controller_log.parse((whole + newline).decode())
        return self._lines

    def said_at(self, words):
        """When it last said this of itself, or None."""
        own = (line for line in reversed(self.lines()) if line.subject == self.name)
        return next((line.at for line in own if line.cause.startswith(words)), None)

    def usage(self):
        process = psutil.Process(self._child.pid)
        cpu, resident = process.cpu_times(), process.memory_info().rss / 2**20
        return Usage(time.time(), cpu.user + cpu.system, cpu.children_user + cpu.children_system, resident)
