"""Start the lab's processes. OpenStack's are forked from servers that have done the slow imports once."""

import json
import socket
from dataclasses import dataclass
from typing import TextIO

from tests.lab.rig.errors import LabError
from tests.lab.rig.install import INSIDE, PYTHON
from tests.support.processes import Processes
from tests.support.waiting import GaveUp, wait_for

PRELOADED = {
    "keystone": ("keystone.cmd.manage",),
    "placement": ("placement.cmd.manage", "placement.deploy"),
    "nova": ("nova_preload",),
}


@dataclass(frozen=True)
class Job:
    name: str
    exit_status: TextIO


class Launcher(Processes):
    def __init__(self, place):
        super().__init__(place.folder / "run", place.logs)

    def start_fork_servers(self):
        for project, modules in PRELOADED.items():
            self.start_fork_server(project, PYTHON, *modules)

    def start_fork_server(self, project, python, *modules, **env):
        command = (python, INSIDE / "fork_server.py", self._socket(project), *modules)
        self.start(f"forks-{project}", *command, OS_NOVA_DISABLE_EVENTLET_PATCHING="true", **env)

    def fork(self, name, project, module, *arguments, **env):
        """Run a module's main(), and leave it running."""
        self.begin(name, project, module, *arguments, **env).exit_status.close()

    def begin(self, name, project, module, *arguments, **env):
        """Run a module's main(), for `finish` to wait on."""
        env = {key: str(value) for key, value in env.items()}
        recipe = {"project": project, "module": module, "arguments": list(map(str, arguments)), "env": env}
        self.wait_on(f"forks-{project}", self._socket(project).exists)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._socket(project)))
            connection.sendall(
                json.dumps(recipe | {"name": name, "log": str(self.log(name))}).encode() + b"\n"
            )
            replies = connection.makefile()
            self.record(name, int(replies.readline()), recipe)
            connection.sendall(b"recorded\n")
        return Job(name, replies)

    def finish(self, *jobs):
        for job in jobs:
            with job.exit_status:
                if job.exit_status.readline().strip() != "0":
                    raise self.failure(job.name, "failed")
            self.forget(job.name)

    def run(self, name, *command):
        if self.start(name, *command).wait():
            raise self.failure(name, "failed")
        self.forget(name)

    def start_again(self, name, recipe):
        if "project" in recipe:
            self.fork(name, recipe["project"], recipe["module"], *recipe["arguments"], **recipe["env"])
        else:
            super().start_again(name, recipe)

    def wait_on(self, name, ready, every=0.1):
        """Wait for a process to be ready, but not for one that has died."""

        def ready_and_alive():
            if not self.pid(name):
                raise self.failure(name, "died")
            return ready()

        try:
            wait_for(name, ready_and_alive, seconds=240, every=every)
        except GaveUp:
            raise self.failure(name, "never became ready") from None

    def failure(self, name, how):
        return LabError(f"{name} {how}. Its log ends:\n{self.tail(name)}")

    def _socket(self, project):
        return self.records / f"{project}.sock"
