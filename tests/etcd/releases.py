"""Which etcd the tests run: the system's, unless HA_TEST_ETCD names a series or a folder of programs.

conda-forge's etcd ends at 3.4, so a later one is unpacked from a later Debian into the user's cache.
apt works there with lists of its own, and nothing is installed on the system.
"""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import conda, debian
from tests.support.console import announce
from tests.support.packages import require

VARIABLE = "HA_TEST_ETCD"
SUITES = {"3.5": "trixie"}
PACKAGES = ("etcd-server", "etcd-client")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@functools.cache
def search_path():
    """A PATH on which the chosen etcd and its tools come first."""
    chosen = os.environ.get(VARIABLE)
    if not chosen:
        require(*PACKAGES)
        return os.environ["PATH"]
    folder = unpacked(chosen) if chosen in SUITES else Path(chosen).absolute()
    if not (folder / "etcd").is_file():
        pytest.fail(f"{VARIABLE} must be {', '.join(SUITES)} or a folder with etcd in it", pytrace=False)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def unpacked(series):
    require("debian-archive-keyring")
    folder = conda.cache() / f"etcd-{series}"
    if not folder.exists():
        with conda.one_installer_at_a_time(), tempfile.TemporaryDirectory(dir=conda.cache()) as work:
            if not folder.exists():
                announce(f"Unpacking etcd {series} from Debian {SUITES[series]} into {folder}")
                shutil.move(download(SUITES[series], Path(work)), folder)
    return folder


def download(suite, work):
    (work / "lists" / "partial").mkdir(parents=True)
    (work / "sources.list").write_text(f"deb [signed-by={KEYRING}] {debian_mirror()} {suite} main\n")
    own = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists"}
    apt = ["apt-get", "-q", f"-oDir::Cache={work}", *(f"-oDir::{key}={work / own[key]}" for key in own)]
    run([*apt, "update"], work)
    run([*apt, "download", *(f"{package}/{suite}" for package in PACKAGES)], work)
    for archive in work.glob("*.deb"):
        run(["dpkg-deb", "--extract", archive, "files"], work)
    return work / "files" / "usr" / "bin"


def debian_mirror():
    """The one that the system uses."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if mirrors := run(query, None).split():
        return mirrors[0]
    raise debian.InstallFailed(
        f"apt has no list from Debian. Run apt-get update, or set {VARIABLE} to a folder."
    )


def run(command, folder):
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise debian.InstallFailed(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout
