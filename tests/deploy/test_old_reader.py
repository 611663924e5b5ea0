"""What docs/upgrade.md says that the last release makes of today's records."""

import subprocess
import sys

import pytest

from tests.fixtures import stored
from tests.lab import last_release
from tests.support.packages import cannot_run

pytestmark = pytest.mark.slow

READ_EACH = """
import sys
from hacontroller.daemon import codec
for line in open(sys.argv[1], "rb"):
    key, _, value = line.partition(b" ")
    try:
        codec.decode(key.decode(), value)
    except codec.Unreadable:
        print(key.decode().partition("/")[0])
"""


def test_the_last_release_reads_every_record_but_those_of_crashed_guests(tmp_path):
    if reason := last_release.obstacle():
        cannot_run(reason)
    last_release.extract(tmp_path)
    command = [sys.executable, "-c", READ_EACH, stored.SAMPLES]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == {"restarts", "crash-brake"}
