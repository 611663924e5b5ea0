"""An operator's cloud: booted hosts, etcd with accounts, a simulated OpenStack, and an Ansible inventory.

Nothing is installed on the hosts until `deploy`. A story changes `inventory` and deploys again.
"""

import json
import re
import shlex
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.journal.journal import Journal
from tests.bench.scale.bmcs import Bmcs
from tests.bench.scale.remote import Remote
from tests.deploy import images
from tests.deploy.cloud import Cloud
from tests.deploy.hosts import ENTER, Host
from tests.etcd.cluster import AGENT, CONTROLLER, PASSWORDS, Cluster, free_port
from tests.support.processes import clean_environment
from tests.support.waiting import GaveUp, wait_for

CONTROLLERS, COMPUTES = ("ha1", "ha2"), ("compute1", "compute2", "compute3")
CLOUD_PASSWORD = "cloud-secret \"' #{{ 7 * 7 }} $(id) %n é"
SECRETS = (*PASSWORDS.values(), "cloud-secret")
_RECAP = re.compile(r"^(\S+) +: ok=\d+ +changed=(\d+)", re.M)


class Unsafe(str):
    """Text that Ansible must not take for a template."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(Unsafe, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text)))


class Run(NamedTuple):
    code: int
    output: str

    @property
    def changes(self):
        return {host: int(count) for host, count in _RECAP.findall(self.output)}


@contextmanager
def booted():
    with ExitStack() as stack:
        yield Site(stack, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hacontroller-site-"))))


class Site:
    def __init__(self, stack, folder):
        self.folder = folder
        self.new_wheel = images.wheel_of_this_checkout(folder / "dist")
        self.old_wheel = images.wheel_of_the_last_release()
        self.cloud = stack.enter_context(Remote(Cloud, COMPUTES))
        self.etcd = stack.enter_context(Cluster(folder / "etcd", accounts=True))
        self.bmcs = Bmcs(folder / "bmcs", COMPUTES)
        (folder / "bmcs").chmod(0o777)
        (folder / "bmcs/calls").chmod(0o666)
        (folder / "enter").write_text(ENTER)
        (folder / "enter").chmod(0o755)
        binds = [
            f"--bind={folder}/bmcs:/srv/bmcs",
            f"--bind-ro={images.libraries(self.new_wheel)}:/srv/wheels",
        ]
        self.hosts = {
            name: Host(name, folder, images.host_system(), binds) for name in CONTROLLERS + COMPUTES
        }
        for host in self.hosts.values():
            stack.callback(host.cut_power)
            host.boot()
        self.ports = {name: free_port() for name in CONTROLLERS}
        self.inventory = self._inventory()
        # The operator has the wheel and no checkout.
        self._own_command = images.install(self.new_wheel, folder / "venv")
        self.write_files("files")
        self.down = set()

    def on_own_machine(self, *words):
        return images.run(self._own_command, *words, cwd=self.folder, env=clean_environment())

    def write_files(self, name):
        self.on_own_machine("write-files", name)
        self.files = self.folder / name
        self.playbook = self.files / "deploy/ansible/site.yml"

    def variables(self, name):
        """Of a group or a host, to be changed in place."""
        hosts = {
            host: given for group in self.inventory.values() for host, given in group.get("hosts", {}).items()
        }
        return hosts[name] if name in hosts else self.inventory[name]["vars"]

    def play(self, wheel, *options):
        self.variables("all")["hacontroller_wheel"] = str(wheel)
        (self.folder / "inventory.yml").write_text(yaml.dump(self.inventory, Dumper=_Dumper))
        (self.folder / "ansible.cfg").write_text(
            "[defaults]\nlocal_tmp = tmp\n[ssh_connection]\nssh_args =\n"
        )
        done = subprocess.run(
            ["ansible-playbook", "-v", "--diff", "-i", "inventory.yml", self.playbook, *options],
            cwd=self.folder,
            env=clean_environment(LC_ALL="C.UTF-8"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert [secret for secret in SECRETS if secret in done.stdout] == []
        return Run(done.returncode, done.stdout)

    def deploy(self, wheel, *options):
        run = self.play(wheel, *options)
        assert run.code == 0, run.output[-6000:]
        return run

    def command(self, words, on="ha1"):
        output = self.hosts[on].run(f"hacontroller {words}")
        if "--json" not in words:
            print(f"{time.strftime('%T')} {on}# hacontroller {words}\n{output}\n")
        return output

    def confirm(self, words):
        """At a terminal, where an order asks before it acts."""
        output = self.hosts["ha1"].run(
            f"echo y | script -qec {shlex.quote(f'hacontroller {words}')} /dev/null"
        )
        print(f"{time.strftime('%T')} ha1# hacontroller {words}\n{output}\n")

    def json(self, words, on="ha1"):
        return json.loads(self.command(f"{words} --json", on))

    def lose_power(self, name):
        self.cloud.power_off([name])
        self.bmcs.read_off([name])
        self.hosts[name].cut_power()
        self.down.add(name)

    def shut_down(self, name):
        self.hosts[name].shut_down()
        self.lose_power(name)

    def power_on(self, name):
        (self.folder / f"bmcs/{name}.off").unlink()
        self.cloud.power_on(name)
        self.hosts[name].boot()
        self.down.remove(name)

    def host(self, name):
        return next(host for host in self.json("host list") if host["name"] == name)

    def records(self):
        journal = Journal(EtcdStore(self.etcd.client()))
        journal.refresh()
        return journal.records

    def wait_until_watched(self):
        """And until each device has been asked, since an "off" counts only after an "on"."""

        def proven():
            return {name for name, host in self.records().hosts.items() if host.devices.proven_levels}

        self.wait("every host to be watched", lambda: proven() == set(COMPUTES))

    def wait(self, what, condition, seconds=300):
        try:
            return wait_for(what, condition, seconds, every=2)
        except GaveUp as error:
            logs = (self.hosts[name].log("hacontroller")[-4000:] for name in CONTROLLERS)
            raise GaveUp("\n".join([str(error), *logs])) from None

    def _inventory(self):
        common = {
            "ansible_ssh_executable": str(self.folder / "enter"),
            "ansible_ssh_transfer_method": "piped",
            "ansible_pipelining": True,
            "ansible_become": False,
            "ansible_python_interpreter": "/usr/bin/python3",
            "hacontroller_pip_arguments": ["--no-index", "--find-links", "/srv/wheels"],
            "hacontroller_settings": {"etcd": {"endpoints": [node.url for node in self.etcd.nodes]}},
        }
        auth = {"auth_url": f"{self.cloud.url()}/v3", "username": "ha", "password": Unsafe(CLOUD_PASSWORD)}
        auth |= {"project_name": "admin", "user_domain_id": "default", "project_domain_id": "default"}
        controllers = {
            "hacontroller_controller_settings": {
                "etcd": {"username": CONTROLLER, "password_file": "etcd-secret"},
                "openstack": {"cloud": "site"},
                "recovery": {"ephemeral_storage": "shared"},
                "fencing": {"device_check_seconds": 30},
                "readmit": {"mode": "manual", "settle_seconds": 5},
                "http": {"listen": "127.0.0.1:{{ port }}"},
            },
            "hacontroller_controller_files": {"etcd-secret": PASSWORDS[CONTROLLER]},
            "hacontroller_clouds": {"site": {"region_name": "One", "auth": auth}},
            "hacontroller_fence_defaults": {"agent": "/srv/bmcs/fence_bench"},
            "hacontroller_controller_unit_options": ["ReadWritePaths=/srv/bmcs"],
        }
        agents = {"hacontroller_agent_settings": {"etcd": {"username": AGENT, "password": PASSWORDS[AGENT]}}}
        return {
            "all": {"vars": common},
            "hacontroller_controllers": {
                "hosts": {name: {"port": port} for name, port in self.ports.items()},
                "vars": controllers,
            },
            "hacontroller_agents": {
                "hosts": {name: {"hacontroller_fence_devices": {"ip": name}} for name in COMPUTES},
                "vars": agents,
            },
        }
