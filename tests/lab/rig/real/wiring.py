"""Each step between the tenant network and the guests' taps, for the report of a failed story."""

import subprocess

from tests.lab.rig.real.frames import tap_name
from tests.lab.rig.report import table
from tests.support.processes import clean_environment

VSCTL = ("ovs-vsctl", "--timeout=2", "--format=table")  # a crashed host never answers
COMMANDS = (
    ("ip", "-brief", "link", "show", "type", "tun"),
    (*VSCTL, "--columns=name,tag", "list", "Port"),
    (*VSCTL, "--columns=name,ofport,admin_state,error", "list", "Interface"),
)
LOGS = ("init", "ovs-agent")  # Open vSwitch and libvirt write to the first
IDLE = "Agent rpc_loop - iteration"  # twice every 2 s, whatever happens
LINES = 5


def show(lab):
    ports = lab.neutron.ports()
    hosts = [host for host in lab.hosts if _has_spawned_in_this_boot(lab, host)]
    return "\n\n".join([table(_bindings(ports)), *map(_switch, hosts), *map(_logs, hosts)])


def _has_spawned_in_this_boot(lab, host):
    kinds = [event.kind for event in lab.events(host=host) if event.kind in ("spawn-begin", "power-off")]
    return kinds[-1:] == ["spawn-begin"]


def _bindings(ports):
    yield "GUEST", "TAP", "STATUS", "BOUND TO", "VIF TYPE"
    for guest, port in ports.items():
        yield guest[:8], tap_name(port), port["status"], port["binding:host_id"], port["binding:vif_type"]


def _switch(host):
    def run(command):
        done = subprocess.run(
            [*host.inside(), *command], capture_output=True, text=True, env=clean_environment()
        )
        return f"{host.short_name}# {' '.join(command)}\n{done.stdout}{done.stderr}".rstrip()

    return "\n".join(map(run, COMMANDS))


def _logs(host):
    def tail(name):
        lines = host.launcher.log(name).read_text(errors="replace").splitlines()
        return "\n".join([f"{name}:", *[line for line in lines if IDLE not in line][-LINES:]])

    return "\n".join(tail(f"{host.short_name}@{log}") for log in LOGS)
