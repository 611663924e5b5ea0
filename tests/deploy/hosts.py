"""A booted systemd host: systemd-nspawn on a throw-away overlay. It shares our loopback."""

import os
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_for

# Its mounts are in a namespace of its own, and its cgroups under one that we made.
_BOOT = """
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work" root
shift
exec systemd-nspawn --boot --quiet --register=no --keep-unit --console=passive --directory=root "$@"
"""
# It takes the place of ssh. Ansible gives the host's name and then the command, after ssh's options.
ENTER = """#!/bin/bash
pid=$(cat "${0%/*}/${@: -2:1}/pid") || exit 255
exec nsenter --all --target "$pid" \\
    env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 sh -c "${@: -1}"
"""
# A unit with a /proc of its own sees the real machine's boot id, and not the one that nspawn gave the host.
_OWN_BOOT_ID = """[Service]
ExecStartPre=+/bin/sh -c 'cat /proc/sys/kernel/random/boot_id > /run/boot_id && chmod 644 /run/boot_id'
Environment=HACONTROLLER_BOOT_ID_FILE=/run/boot_id
"""


def cgroups():
    """Where cgroup2 is mounted, or None."""
    return next((Path(m.mountpoint) for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2"), None)


class Host:
    def __init__(self, name, site_folder, system, binds):
        self.name, self._enter = name, site_folder / "enter"
        self._folder, self._system, self._binds = site_folder / name, system, binds
        self._cgroup = cgroups() / f"hacontroller-test-{uuid.uuid4().hex}"
        self._nspawn = None
        drop_ins = "upper/etc/systemd/system/hacontroller-agent.service.d"
        for part in (drop_ins, "work", "root"):
            (self._folder / part).mkdir(parents=True)
        (self._folder / drop_ins / "nspawn.conf").write_text(_OWN_BOOT_ID)
        (self._folder / "upper/etc/hostname").write_text(f"{name}\n")

    def boot(self):
        self._cgroup.mkdir()
        in_our_cgroup = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup]
        boot = [
            "unshare",
            "--mount-proc",
            "--pid",
            "--fork",
            "--cgroup",
            "sh",
            "-ec",
            _BOOT,
            "sh",
            self._system,
        ]
        options = [f"--machine={self.name}", "--link-journal=no", *self._binds]
        with (self._folder / "console").open("a") as log:
            self._nspawn = subprocess.Popen(
                [*in_our_cgroup, *boot, *options],
                cwd=self._folder,
                env={"PATH": os.environ["PATH"], "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        (self._folder / "pid").write_text(str(wait_for(f"{self.name} to have a systemd", self._systemd)))
        booted = ("running", "degraded")
        wait_for(
            f"{self.name} to boot", lambda: self.try_("systemctl is-system-running").stdout.strip() in booted
        )

    def cut_power(self):
        (self._folder / "pid").unlink(missing_ok=True)  # another process may get that number
        if not self._cgroup.exists():
            return
        (self._cgroup / "cgroup.kill").write_text("1")
        if self._nspawn:
            self._nspawn.wait()
        wait_for(f"{self.name} to end", lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def shut_down(self):
        self.try_("systemctl poweroff")
        self._nspawn.wait(timeout=120)
        self.cut_power()

    def try_(self, script):
        command = [self._enter, self.name, script]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)

    def run(self, script):
        done = self.try_(script)
        assert done.returncode == 0, f"{self.name}: {script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def property(self, unit, name):
        return self.run(f"systemctl show --value --property {name} {unit}")

    def log(self, unit):
        return self.run(f"journalctl --output cat --unit {unit}")

    def _systemd(self):
        assert self._nspawn.poll() is None, (self._folder / "console").read_text()
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self._nspawn.pid).children(recursive=True)
            return next((child.pid for child in children if child.name() == "systemd"), None)
