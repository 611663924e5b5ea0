"""A real OpenStack control plane on loopback, with compute hosts that can be killed. See docs/lab.md."""

import argparse
import contextlib
import dataclasses
import shutil
import subprocess
import sys
from pathlib import Path

from tests.lab.rig import lifecycle
from tests.lab.rig.api import SECOND_PROJECT
from tests.lab.rig.configs import CLOUD
from tests.lab.rig.errors import CannotRun, LabError
from tests.lab.rig.hosts import KNOBS
from tests.lab.rig.lifecycle import Shape
from tests.lab.rig.place import Place
from tests.lab.rig.real.network import PREFIXES
from tests.lab.rig.tenancy import lab_in, new_lab
from tests.support.processes import treat_termination_as_interrupt

UNTIL_EXIT = contextlib.ExitStack()


def running_lab():
    lab = lab_in(Place.from_environment().folder)
    UNTIL_EXIT.enter_context(lab.entered())
    return lab


def up(real, **shape):
    """Install what is missing, and start a new cloud."""
    lab = new_lab(Place.from_environment(real), Shape(**shape))
    print(f"export OS_CLIENT_CONFIG_FILE={lab.place.clouds_file} OS_CLOUD={CLOUD}  # etcd: {lab.etcd_url}")


def down():
    """Stop every process of the lab, and delete its folder."""
    place = Place.from_environment()
    if not place.is_ours():
        print(f"There is no lab in {place.folder}, so nothing was touched.")
    lifecycle.take_down(place)


def reset():
    """Return to the state just after `up`."""
    running_lab().reset()


def boot(host, count, project):
    """Boot guests on a host, and print their ids."""
    print(*running_lab().boot(host, count, project), sep="\n")


def crash(host):
    """Silence a host, and leave its power on."""
    running_lab().host(host).crash()


def power(host, state):
    """Switch a host on or off, as its BMC does."""
    machine = running_lab().host(host)
    {"on": machine.power_on, "off": machine.power_off}[state]()


def link(host, network, change):
    """Cut or mend one of a host's links, in the real lab."""
    lab = running_lab()
    if not lab.place.is_real:
        raise LabError("only the real lab's hosts have links; start it with `up --real`")
    getattr(lab.host(host), change)(network)


def run_on(where, command):
    """Run a command on a host, or with `control` beside the control plane."""
    if not command:
        raise LabError("on needs a command, after the host")
    lab = running_lab()
    prefix = () if where == "control" else lab.host(where).inside()
    sys.exit(subprocess.run([*prefix, *command]).returncode)


def set_knob(host, knob, value):
    """Change how a host's hypervisor or BMC behaves."""
    running_lab().set(host, **{knob: value})


def attach(command):
    """Run a command on each host, now and at every boot. {host} stands for the host's name."""
    if not (command and (program := shutil.which(command[0]))):
        raise LabError("attach needs a program that exists, followed by its arguments")
    for host in running_lab().hosts:
        host.attach(Path(program).absolute(), *(word.replace("{host}", host.name) for word in command[1:]))


def service(action, name):
    """Pause, resume, kill or restart one of the lab's processes."""
    processes = running_lab().processes
    if name not in processes.names():
        raise LabError(f"there is no process {name}; there are {', '.join(processes.names())}")
    getattr(processes, action)(name)


def show():
    """Print Nova's view beside the truth."""
    print(running_lab().show())


def check():
    """Fail if a guest ever ran twice or lost its disk, is stuck, or does not run where Nova says."""
    lab = running_lab()
    faults, loose_ends = lab.faults(), lab.loose_ends()
    # These fail nothing, since a dead host rightly has some until it returns.
    print(*loose_ends, f"loose ends: {len(loose_ends)}", sep="\n")
    print(*faults, f"faults: {len(faults)}", sep="\n")
    sys.exit(1 if faults else 0)


def parser():
    root = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    verbs = root.add_subparsers(required=True, metavar="COMMAND")

    def verb(name, action, *arguments):
        sub = verbs.add_parser(name, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(run=action)
        for flag, options in arguments:
            sub.add_argument(flag, **options)

    host = ("host", {})
    shape = [(f"--{f.name}", {"type": f.type, "default": f.default}) for f in dataclasses.fields(Shape)]
    project = ("--project", {"choices": ["admin", SECOND_PROJECT], "default": "admin"})
    knob = ("knob", {"choices": KNOBS, "help": "; ".join(f"{name} ({use})" for name, use in KNOBS.items())})
    verb("up", up, ("--real", {"action": "store_true", "help": "with real guests, on Ceph"}), *shape)
    verb("down", down)
    verb("reset", reset)
    verb("boot", boot, host, ("count", {"type": int, "nargs": "?", "default": 1}), project)
    verb("crash", crash, host)
    verb("power", power, host, ("state", {"choices": ["on", "off"]}))
    verb(
        "link", link, host, ("network", {"choices": list(PREFIXES)}), ("change", {"choices": ["cut", "mend"]})
    )
    verb("on", run_on, ("where", {}), ("command", {"nargs": argparse.REMAINDER}))
    verb("set", set_knob, host, knob, ("value", {"type": float}))
    verb("attach", attach, ("command", {"nargs": argparse.REMAINDER}))
    verb("service", service, ("action", {"choices": ["pause", "resume", "kill", "restart"]}), ("name", {}))
    verb("show", show)
    verb("check", check)
    return root


def main():
    arguments = vars(parser().parse_args())
    treat_termination_as_interrupt()
    try:
        arguments.pop("run")(**arguments)
    except CannotRun as reason:
        sys.exit(f"lab: cannot run here: {reason}")
    except LabError as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit("lab: interrupted")


if __name__ == "__main__":
    main()
