"""A fence device for each host, behind the stand-in agent `fence_bench`."""

import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class DeviceCall(NamedTuple):
    at: float  # as time.time(), to 0.01 s
    action: str
    host: str


class Bmcs:
    def __init__(self, folder, hosts):
        folder.mkdir()
        self._folder = folder
        (folder / "calls").touch()
        shutil.copy(Path(__file__).with_name("fence_bench"), folder)
        self.devices_file = folder / "fencing.yaml"
        self.devices_file.touch(mode=0o600)
        entries = "".join(f"  {host}: {{ip: {host}}}\n" for host in hosts)
        self.devices_file.write_text(f"defaults: {{agent: ./fence_bench}}\nhosts:\n{entries}")

    def read_off(self, hosts):
        for host in hosts:
            (self._folder / f"{host}.off").touch()

    @contextmanager
    def hanging(self, host):
        mark = self._folder / f"{host}.hangs"
        mark.touch()
        try:
            yield
        finally:
            mark.unlink()

    def calls(self):
        booted_at = time.time() - float(Path("/proc/uptime").read_text().split()[0])
        whole_lines = (self._folder / "calls").read_text().split("\n")[:-1]
        return [DeviceCall(booted_at + float(at), *rest) for at, *rest in map(str.split, whole_lines)]
