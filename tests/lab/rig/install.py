"""What the lab needs from Debian and PyPI, and whether this machine can have it."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab.rig.errors import LabError
from tests.support import debian
from tests.support.console import announce

NOVA = "34.0.0"
OLDEST_PYTHON = (3, 11)
DEBIAN = ("etcd-server", "mariadb-server", "rabbitmq-server", "openipmi", "ipmitool", "fence-agents")
GUNICORN = "gunicorn==27.*"
PYPI = (f"nova=={NOVA}", "keystone==30.0.0", "openstack-placement==16.0.0", "pymysql", GUNICORN)
VENV = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ha-lab" / f"nova-{NOVA}"
PYTHON = VENV / "bin" / "python"
# Programs that run on that Python, and so import nothing from this repository.
INSIDE = Path(__file__).resolve().parent / "inside"


def obstacle():
    """Why the lab cannot run here, in one line, or None."""
    if sys.version_info < OLDEST_PYTHON and not openstack_is_installed():
        needed, found = (".".join(map(str, version[:2])) for version in (OLDEST_PYTHON, sys.version_info))
        return f"Nova {NOVA} needs Python {needed} or later, and this is {found}"
    return debian.obstacle(DEBIAN)


def openstack_is_installed():
    return is_installed(VENV)


def is_installed(venv):
    return (venv / "ready").exists() and (venv / "bin" / "python").exists()


def install_openstack():
    install_from_pypi(VENV, PYPI)


def install_from_pypi(venv, packages):
    venv.parent.mkdir(parents=True, exist_ok=True)
    with open(venv.parent / f"{venv.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed(venv):
            announce(f"Installing from PyPI into {venv}: {' '.join(packages)}")
            run(sys.executable, "-m", "venv", "--without-pip", venv)
            # Nothing is byte-compiled here: the lab imports a small part, and that compiles on first use.
            run(find_uv(), "pip", "install", "--python", venv / "bin" / "python", *packages)
            (venv / "ready").touch()


def find_uv():
    if found := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv"):
        return found
    run(PYTHON, "-m", "ensurepip")
    run(PYTHON, "-m", "pip", "install", "uv")
    return VENV / "bin" / "uv"


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        last_lines = done.stdout.splitlines()[-15:]
        raise LabError("\n".join([f"`{' '.join(map(str, command))}` failed:", *last_lines]))
