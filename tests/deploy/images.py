"""What the hosts are made of: a Debian system, the wheels of two releases, and their libraries."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab import last_release
from tests.operations.scraping import ROOT
from tests.support.conda import cache
from tests.support.console import announce

BASE = "ca-certificates,dbus,iproute2,procps,python3,python3-apt,python3-venv,systemd,systemd-sysv"
# What the role would install, so that a host needs no network, and libvirt for the agent to watch.
EXTRAS = ("fence-agents", "iputils-ping", "libvirt-daemon", "python3-libvirt")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def minimal_debian():
    def make(folder):
        run("debootstrap", "--variant=minbase", f"--include={BASE}", "bookworm", folder)

    return _cached("debian", BASE, make)


def host_system():
    def make(folder):
        run("cp", "-a", minimal_debian(), folder)
        install = "apt-get update && apt-get install -y --no-install-recommends"
        script = f"mount -t proc proc /proc && DEBIAN_FRONTEND=noninteractive {install} {' '.join(EXTRAS)}"
        run("unshare", "--mount", "--pid", "--fork", "chroot", folder, "sh", "-c", script)
        for enabled in folder.glob("etc/systemd/system/*.wants/*"):  # timers would call out, and sshd listen
            enabled.unlink()
        (folder / "etc/machine-id").write_text("")

    return _cached("host", (BASE, EXTRAS), make)


def wheel_of_this_checkout(folder):
    return _build(ROOT, folder)


def wheel_of_the_last_release():
    def make(folder):
        (folder / "source").mkdir(parents=True)
        archive = last_release.git("archive", last_release.COMMIT)
        subprocess.run(["tar", "-x", "-C", folder / "source"], input=archive, check=True)
        _build(folder / "source", folder)

    return next(_cached("release", last_release.COMMIT, make).glob("*.whl"))


def install(wheel, venv):
    """On the operator's own machine. Returns the command."""
    uv = Path(sys.executable).with_name("uv")
    run(uv, "venv", "--python", sys.executable, venv)
    run(uv, "pip", "install", "--python", venv / "bin/python", wheel)
    return venv / "bin/hacontroller"


def libraries(wheel):
    """For the hosts' Python. The last release needs none that this one does not."""

    def make(folder):
        for_debian = ("--python-version=3.11", "--only-binary=:all:")
        run(sys.executable, "-m", "pip", "download", *for_debian, "--dest", folder, wheel)
        (folder / wheel.name).unlink()

    return _cached("libraries", (ROOT / "pyproject.toml").read_text().partition("[project.opt")[0], make)


def _build(source, folder):
    run(Path(sys.executable).with_name("uv"), "build", "--wheel", "--out-dir", folder, source)
    return next(folder.glob("*.whl"))


def _cached(name, recipe, make):
    folder = cache() / f"deploy-{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            announce(f"Making {folder}, once")
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            make(draft)
            draft.rename(folder)
    return folder
