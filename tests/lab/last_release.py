"""The last release, taken from the repository's history and run on today's libraries."""

import subprocess
import sys

from tests.lab.rig.place import REPOSITORY

COMMIT = "ef5d4a4"
PROGRAM = """#!{python}
import sys
sys.path[:0] = {paths!r}
from hacontroller.cli.main import main
sys.exit(main())
"""


def obstacle():
    """Why it cannot be had here, or None. A shallow clone and an unpacked archive both lack it."""
    try:
        git("cat-file", "-e", f"{COMMIT}^{{commit}}")
    except (OSError, subprocess.CalledProcessError):
        return f"git does not find the last release, {COMMIT}, in this copy of the repository"
    return None


def extract(folder):
    """Returns its `hacontroller` command."""
    archive = git("archive", COMMIT, "hacontroller", "fencing")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    program = folder / "old-hacontroller"
    program.write_text(PROGRAM.format(python=sys.executable, paths=[str(folder), str(folder / "fencing")]))
    program.chmod(0o755)
    return program


def git(*arguments):
    return subprocess.run(["git", "-C", REPOSITORY, *arguments], capture_output=True, check=True).stdout
