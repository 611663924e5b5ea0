"""Install Debian packages for their programs alone: no service of theirs starts, now or at boot."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.console import announce

REFUSE_TO_START = "#!/bin/sh\n# Here only while hacontroller's tests install packages.\nexit 101\n"
APT = ["apt-get", "-q", "-o", "DPkg::Lock::Timeout=300"]
INSTALL = ["install", "-y", "--no-install-recommends", "--no-remove", "-o", "Dpkg::Use-Pty=0"]


class InstallFailed(Exception):
    pass


def installed():
    fields = "${db:Status-Status} ${Package}\n"
    listing = subprocess.run(["dpkg-query", "-Wf", fields], capture_output=True, text=True, check=True)
    return {line.split()[1] for line in listing.stdout.splitlines() if line.startswith("installed ")}


def missing(packages):
    return sorted(set(packages) - installed())


def obstacle(packages):
    """Why these packages cannot be had, in one line, or None."""
    if not (shutil.which("dpkg-query") and shutil.which("apt-get")):
        return f"this system is not Debian-like, so it lacks Debian's {', '.join(packages)}"
    if os.geteuid() != 0 and (absent := missing(packages)):
        return f"packages are missing and only root can install them: apt-get install {' '.join(absent)}"
    return None


def install(packages):
    if not missing(packages):
        return
    with one_installer_at_a_time():
        if absent := missing(packages):
            announce(f"Installing with apt, with their services left off: {' '.join(absent)}")
            install_with_services_off(absent)


@contextlib.contextmanager
def one_installer_at_a_time():
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_with_services_off(packages):
    before = installed()
    apt("update")
    with services_kept_from_starting():
        try:
            apt(*INSTALL, *packages)
        finally:
            disable_services(files_of(installed() - before))


def apt(*arguments):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # Out of Ctrl-C's reach, and always waited for: an interrupted dpkg leaves the system half configured.
    child = subprocess.Popen([*APT, *arguments], env=environment, start_new_session=True, **streams)
    try:
        output = child.stdout.read()
    finally:
        child.communicate()
    if child.returncode:
        last_lines = output.decode(errors="replace").splitlines()[-10:]
        raise InstallFailed("\n".join([f"apt-get {arguments[0]} failed:", *last_lines]))


@contextlib.contextmanager
def services_kept_from_starting(policy=Path("/usr/sbin/policy-rc.d")):
    saved = policy.with_name(f"{policy.name}.before-hacontroller")
    left_by_a_killed_run = policy.is_file() and policy.read_bytes() == REFUSE_TO_START.encode()
    if os.path.lexists(policy) and not left_by_a_killed_run:
        policy.rename(saved)
    try:
        policy.write_text(REFUSE_TO_START)
        policy.chmod(0o755)
        yield
    finally:
        policy.unlink(missing_ok=True)
        if os.path.lexists(saved):
            saved.rename(policy)


def files_of(packages):
    if not packages:
        return []
    listing = subprocess.run(["dpkg-query", "-L", *packages], capture_output=True, text=True, check=True)
    return [Path(line) for line in listing.stdout.splitlines()]


def disable_services(files, etc=Path("/etc")):
    """Undo the links that enable the units and init scripts among these files, and no others."""
    for file in files:
        if file.parent.match("systemd/system"):
            for link in etc.glob(f"systemd/system/*.wants/{file.name}"):
                link.unlink()
        elif file.parent.name == "init.d":
            for link in etc.glob(f"rc?.d/S[0-9][0-9]{file.name}"):
                link.rename(link.with_name(f"K01{file.name}"))
