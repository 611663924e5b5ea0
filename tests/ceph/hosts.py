"""Clients of the test cluster that come from a compute host's address."""

import select
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.ceph.cluster import POOL
from tests.support.processes import clean_environment

HERE = Path(__file__).parent


class Host:
    def __init__(self, cluster, address):
        self.cluster, self.address = cluster, address
        library = cluster.folder / "source_address.so"
        if not library.exists():
            cluster.run("cc", "-shared", "-fPIC", "-o", library, HERE / "source_address.c")
        self._from_here = ["env", f"LD_PRELOAD={library}", f"SOURCE={address}"]

    def attempt(self, *command):
        return self.cluster.attempt(*self._from_here, *command)

    @contextmanager
    def guest(self, disk):
        """Yields a function that writes to the disk, or to objects on both OSDs, and returns the errnos."""
        command = [*self._from_here, "/usr/bin/python3", HERE / "writer.py"]
        command += [self.cluster.config, POOL, disk]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, env=clean_environment(), **pipes) as process:

            def write(text, to="disk"):
                print(to, text, file=process.stdin, flush=True)
                assert select.select([process.stdout], [], [], 60)[0], "the write hangs"
                return set(map(int, process.stdout.readline().split()))

            try:
                yield write
            finally:
                process.kill()
