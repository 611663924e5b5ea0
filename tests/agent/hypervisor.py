"""A real libvirtd in namespaces of its own, with one tiny guest that has no disk."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.etcd.waiting import eventually
from tests.lab.rig.real.host_files import QEMU_CONF
from tests.lab.rig.real.install import DEBIANS_MODULES

GUEST = "6f1c0000-0000-4000-8000-000000000001"
NAMESPACES = ("--pid", "--mount", "--net", "--ipc", "--uts", "--fork", "--kill-child", "--mount-proc")
DOMAIN = """<domain type='qemu'>
  <name>guest</name><uuid>{uuid}</uuid><memory unit='MiB'>16</memory>
  <os><type arch='x86_64' machine='pc'>hvm</type></os><features><acpi/></features>
  <on_crash>{on_crash}</on_crash>
  <devices>
    <controller type='usb' model='none'/><memballoon model='none'/>
    <watchdog model='ib700' action='{watchdog}'/><panic model='isa'/>{more}
  </devices>
</domain>"""


class Hypervisor:
    def __enter__(self):
        self._home = home = Path(tempfile.mkdtemp(prefix="virt"))  # a socket's path must be short
        for folder in ("etc/libvirt", "etc.work", "bindings"):
            (home / folder).mkdir(parents=True)
        for name, text in {
            # Debian's libvirtd looks this user up before it reads qemu.conf.
            "passwd": "root:x:0:0::/root:/bin/sh\nlibvirt-qemu:x:64055:64055::/:/bin/false\n",
            "group": "root:x:0:\nlibvirt-qemu:x:64055:\n",
            "libvirt/qemu.conf": QEMU_CONF,
            "libvirt/libvirtd.conf": f'auth_unix_rw="none"\nauth_unix_ro="none"\nunix_sock_dir="{home}"\n',
        }.items():
            (home / "etc" / name).write_text(text)
        for module in (DEBIANS_MODULES / "libvirt.py", *DEBIANS_MODULES.glob("libvirtmod.*")):
            (home / "bindings" / module.name).symlink_to(module)
        self.environment = {"PYTHONPATH": str(home / "bindings")}
        self.read_only_uri = f"qemu+unix:///system?socket={home}/libvirt-sock-ro"
        script = Path(__file__).with_name("libvirtd.sh")
        self._unshare = subprocess.Popen(["unshare", *NAMESPACES, "sh", script, home])
        return self

    def __exit__(self, *_):
        self._unshare.kill()
        self._unshare.wait()
        shutil.rmtree(self._home, ignore_errors=True)

    def virsh(self, *words, check=True):
        command = ["virsh", "-c", f"qemu+unix:///system?socket={self._home}/libvirt-sock", *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def wait_until_up(self):
        eventually(lambda: self.virsh("uri", check=False))

    def define(self, on_crash="destroy", watchdog="reset", more=""):
        file = self._home / "guest.xml"
        file.write_text(DOMAIN.format(uuid=GUEST, on_crash=on_crash, watchdog=watchdog, more=more))
        self.virsh("define", file)

    def remove(self):
        self.virsh("destroy", GUEST, check=False)
        self.virsh("undefine", "--managed-save", GUEST, check=False)

    def state(self):
        return self.virsh("domstate", "--reason", GUEST)

    def power_off(self):
        """The firmware must first have set the port up, so it is tried until it works."""
        eventually(lambda: self._write_port("/h 0x604 0x2000") or self.state().startswith("shut off"))

    def panic(self):
        self._write_port("/b 0x505 1")

    def fire_watchdog(self):
        self._write_port("/b 0x443 15")

    def process(self, name):
        for child in psutil.Process(self._unshare.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.name().startswith(name) and child.status() != psutil.STATUS_ZOMBIE:
                    return child
        return None

    @contextmanager
    def down(self):
        (self._home / "stay-down").touch()
        try:
            self.process("libvirtd").terminate()
            eventually(lambda: not self.process("libvirtd"))
            yield
        finally:
            (self._home / "stay-down").unlink()
            self.wait_until_up()

    @contextmanager
    def hung(self):
        libvirtd = self.process("libvirtd")
        libvirtd.suspend()
        try:
            yield
        finally:
            libvirtd.resume()

    def _write_port(self, what):
        """As the guest's own kernel would."""
        self.virsh("qemu-monitor-command", GUEST, "--hmp", f"o {what}", check=False)
