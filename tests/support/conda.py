"""Install programs from conda-forge into the user's cache, for versions that Debian does not have."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.console import announce
from tests.support.debian import InstallFailed

CREATE = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]


@dataclass(frozen=True)
class Package:
    name: str
    version: str

    def __str__(self):
        return f"{self.name} {self.version}"

    @property
    def folder(self):
        return cache() / f"{self.name}-{self.version}"

    @property
    def finished(self):
        """Written last, so that an installation that was cut short is done again."""
        return self.folder / "installed"


RABBITMQ_4 = Package("rabbitmq-server", "4.2.5")


def cache():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ha-lab"


def obstacle(package):
    """Why this package cannot be had, in one line, or None."""
    if not (package.finished.exists() or shutil.which("micromamba")):
        return f"micromamba is not on PATH, and it is needed to install {package} from conda-forge"
    return None


def install(package):
    """Returns the package's bin folder. Put it first on PATH, since RabbitMQ looks for its Erlang there."""
    with one_installer_at_a_time():
        if not package.finished.exists():
            if reason := obstacle(package):
                raise InstallFailed(reason)
            announce(f"Installing {package} from conda-forge into {package.folder}")
            shutil.rmtree(package.folder, ignore_errors=True)
            create(package)
            package.finished.touch()
    return package.folder / "bin"


@contextlib.contextmanager
def one_installer_at_a_time():
    """The lock is in the cache, which every clone of the repository shares."""
    cache().mkdir(parents=True, exist_ok=True)
    with open(cache() / "programs.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def create(package):
    where = ["--root-prefix", cache() / "micromamba", "--prefix", package.folder]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run([*CREATE, *where, f"{package.name}=={package.version}"], **streams)
    if done.returncode:
        last_lines = done.stdout.decode(errors="replace").splitlines()[-10:]
        raise InstallFailed("\n".join([f"micromamba could not install {package}:", *last_lines]))
