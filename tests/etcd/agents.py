"""Agents as real processes."""

import os
import pickle
import signal
import subprocess
import sys

from tests.etcd.waiting import eventually

_PROGRAM = """
import logging, pathlib, pickle, sys
from hacontroller.agent import heartbeat, identity
from hacontroller.config.file import load_agent
from hacontroller.errors import UserError

logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
settings, host, boot_id_file, conf = pickle.load(sys.stdin.buffer)
identity.BOOT_ID_FILE = boot_id_file or identity.BOOT_ID_FILE
try:
    heartbeat.run_agent(settings, host, load_watches=lambda: load_agent(conf))
except UserError as error:
    sys.exit(str(error))
print("imported:", *sorted({name.partition(".")[0] for name in sys.modules}))
"""


class AgentProcess:
    def __init__(self, log_file, settings, host, boot_id=None, watches="", environment=None):
        """`watches` is the text of [agent]."""
        self._log_file = log_file
        self._conf = log_file.with_suffix(".conf")
        self._conf.write_text(f"[agent]\n{watches}")
        boot_id_file = boot_id and log_file.with_suffix(".boot")
        if boot_id_file:
            boot_id_file.write_text(boot_id)
        with log_file.open("wb") as log:
            command = [sys.executable, "-c", _PROGRAM]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=os.environ | (environment or {})
            )
        with self.process.stdin as pipe:
            pickle.dump((settings, host, boot_id_file, self._conf), pipe)

    @property
    def log(self):
        return self._log_file.read_text()

    def logs(self, words):
        try:
            eventually(lambda: words in self.log)
        except AssertionError:
            raise AssertionError(f"{words!r} is not in the log:\n{self.log}") from None

    def reload(self, watches):
        self._conf.write_text(f"[agent]\n{watches}")
        self.process.send_signal(signal.SIGHUP)

    def exit_status(self):
        return self.process.wait(timeout=40)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.exit_status()

    def kill(self):
        self.stop(signal.SIGKILL)
