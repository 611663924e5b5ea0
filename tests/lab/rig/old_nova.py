"""Debian 12's Nova 26, unpacked into the cache. To install it would bring in iSCSI and upgrade udev."""

import re
import shutil
import subprocess

from tests.lab.rig import install
from tests.lab.rig.errors import CannotRun
from tests.support import conda
from tests.support.console import announce

RELEASE = "26"
VENV = install.VENV.with_name(f"nova-{RELEASE}-debian")
PYTHON = VENV / "bin" / "python"
FILES = VENV / "files"
PACKAGES = ("python3-nova", "python3-pymysql", "nova-common")


def unpack():
    with conda.one_installer_at_a_time():
        if install.is_installed(VENV):
            return
        packages = missing_packages()
        announce(f"Unpacking Debian's Nova {RELEASE} and its libraries into {VENV}")
        shutil.rmtree(VENV, ignore_errors=True)
        uv = install.find_uv()
        install.run(uv, "venv", "--python", "/usr/bin/python3", "--system-site-packages", VENV)
        install.run("env", "-C", VENV, "apt-get", "-q", "download", *packages)
        for archive in VENV.glob("*.deb"):
            install.run("dpkg-deb", "--extract", archive, FILES)
            archive.unlink()
        [site] = VENV.glob("lib/python3*/site-packages")
        (site / "debian.pth").write_text(
            f"import site; site.addsitedir('{FILES}/usr/lib/python3/dist-packages')\n"
        )
        install.run(uv, "pip", "install", "--python", PYTHON, install.GUNICORN)
        (VENV / "ready").touch()


def missing_packages():
    command = ["apt-get", "install", "--simulate", "--reinstall", "--no-install-recommends", *PACKAGES]
    plan = subprocess.run(command, capture_output=True, text=True).stdout
    if not re.search(rf"^Inst python3-nova .*\(\d+:{RELEASE}\.", plan, re.MULTILINE):
        raise CannotRun(f"apt has no Nova {RELEASE}. It takes Debian 12, after `apt-get update`")
    return re.findall(r"^Inst (python3?-\S+|\S+-common) ", plan, re.MULTILINE)


def take_over(lab):
    """From now on, each of Nova's processes is of this release. Keystone and Placement stay as they are."""
    unpack()
    shutil.copy(FILES / "usr/share/nova-common/api-paste.ini", lab.place.etc)
    lab.processes.kill("forks-nova")
    (lab.processes.records / "nova.sock").unlink(missing_ok=True)
    lab.processes.start_fork_server("nova", PYTHON, "nova26_preload")
