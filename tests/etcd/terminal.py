"""The command line as an operator has it: a configuration file, and what each command prints."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from hacontroller.cli.main import main
from tests.etcd.cluster import PASSWORDS
from tests.etcd.waiting import eventually
from tests.support.loopback import free_port
from tests.unit.openstack_loopback import PASSWORD

BMC_PASSWORD = "bmc-secret"
WRONG_PASSWORD = "a-wrong-secret"
SECRETS = (*PASSWORDS.values(), PASSWORD, BMC_PASSWORD, WRONG_PASSWORD, "secret-token")


def assert_fit_to_show(text):
    assert "Traceback" not in text
    assert [secret for secret in SECRETS if secret in text] == []
    assert text.replace("\n", "").isprintable()


@dataclass
class Printed:
    code: int
    out: str
    err: str


class Terminal:
    def __init__(self, folder, etcd_settings, capsys):
        self.config_file = folder / "hacontroller.conf"
        self._capsys = capsys
        self._sections = {
            "DEFAULT": {"name": "ha1"},
            "etcd": vars(etcd_settings) | {"endpoints": ",".join(etcd_settings.endpoints)},
            "openstack": {"cloud": "test"},
            "recovery": {"ephemeral_storage": "shared"},
            "http": {"listen": f"127.0.0.1:{free_port()}"},
        }
        self.configure()

    def configure(self, **changes):
        """As in `configure(etcd={"password": "x"})`. None leaves an option out."""
        lines = []
        for section in self._sections | changes:
            options = self._sections[section] = self._sections.get(section, {}) | changes.get(section, {})
            lines += [f"[{section}]", *(f"{key} = {value}" for key, value in options.items() if value)]
        self.config_file.write_text("\n".join(lines))

    def type(self, *words):
        code = main([str(word) for word in words])
        printed = Printed(code, *self._capsys.readouterr())
        assert_fit_to_show(printed.out + printed.err)
        return printed

    def run(self, *words):
        return self.type("--config-file", self.config_file, *words)

    def says(self, *words):
        printed = self.run(*words)
        assert printed.code == 0, printed.err
        return printed.out

    def json(self, *words):
        return json.loads(self.says(*words, "--json"))

    def refuses(self, *words, code=2):
        """Returns the one line of the message."""
        printed = self.run(*words)
        assert (printed.code, printed.out, printed.err.count("\n")) == (code, "", 1), printed
        return printed.err

    @contextmanager
    def started(self, *words, python_options=()):
        log_file = self.config_file.with_name("log")
        command = [sys.executable, *python_options, "-m", "hacontroller", "--config-file", self.config_file]
        with (
            log_file.open("wb") as log,
            subprocess.Popen([*command, *words], stdout=log, stderr=log) as process,
        ):
            try:
                yield Daemon(process, log_file)
            finally:
                process.kill()


class Daemon:
    def __init__(self, process, log_file):
        self._process, self._log_file = process, log_file

    @property
    def log(self):
        return self._log_file.read_text()

    def logs(self, words):
        eventually(lambda: words in self.log or self._process.poll() is not None)
        assert words in self.log

    def terminate(self):
        self._process.terminate()
        assert self._process.wait(timeout=40) == 0, self.log
        assert_fit_to_show(self.log)
