"""A real corosync and Pacemaker of one node, on loopback. They leave nothing in the system's folders."""

import contextlib
import fcntl
import subprocess
import sys
from pathlib import Path

from tests.support.loopback import free_port
from tests.support.packages import cannot_run, require
from tests.support.processes import Processes, clean_environment
from tests.support.waiting import wait_for

AGENT = Path("/usr/sbin/fence_hacontroller")  # Pacemaker looks nowhere else
STATE = Path("/var/lib/pacemaker")
COROSYNC = """
totem {{
    version: 2
    cluster_name: hacontroller-test
    token: 10000
    interface {{
        linknumber: 0
        mcastport: {port}
    }}
}}
nodelist {{
    node {{
        name: controller1
        nodeid: 1
        ring0_addr: 127.0.0.1
    }}
}}
quorum {{
    provider: corosync_votequorum
}}
system {{
    state_dir: {folder}
    sched_rr: no
    move_to_root_cgroup: no
    allow_knet_handle_fallback: yes
}}
logging {{
    to_stderr: yes
    to_syslog: no
}}
"""


def run(*command, check=True):
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment(), timeout=240)
    assert not (check and done.returncode), f"{command} exited with {done.returncode}: {done.stderr}"
    return done


@contextlib.contextmanager
def one_node(folder):
    require("corosync", "pacemaker", "pacemaker-cli-utils")
    with open(__file__) as turn, contextlib.ExitStack() as stack:
        fcntl.flock(turn, fcntl.LOCK_EX)
        _require_an_unused_machine()
        stack.callback(_remove_new_files, set(STATE.rglob("*")))
        AGENT.symlink_to(Path(sys.executable).with_name(AGENT.name))
        stack.callback(AGENT.unlink)
        processes = Processes(folder, folder)
        (folder / "corosync.conf").write_text(COROSYNC.format(port=free_port(), folder=folder))
        # As in an installed copy, the agent is not compiled anew for each call.
        compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder / "bytecode"}
        _start(stack, processes, ("corosync", "-f", "-c", folder / "corosync.conf"), _has_quorum)
        _start(stack, processes, ("pacemakerd",), _is_idle, PCMK_logfile="none", PCMK_stderr="1", **compiled)
        yield processes


def _require_an_unused_machine():
    try:
        in_use = any((STATE / "cib").iterdir()) or AGENT.is_symlink() or AGENT.exists()
    except PermissionError:
        cannot_run("only root can run Pacemaker")
    if in_use or Path("/run/corosync.pid").exists():
        cannot_run(f"this machine has a cluster or a {AGENT} of its own")


def _start(stack, processes, command, is_ready, **environment):
    name = command[0]
    child = processes.start(name, *command, PCMK_logfacility="none", **environment)
    stack.callback(_stop, processes, name, child)
    wait_for(f"{name} to be ready", lambda: child.poll() is not None or is_ready(), every=0.5)
    assert child.poll() is None, f"{name} ended:\n{processes.tail(name)}"


def _stop(processes, name, child):
    child.terminate()  # not its group: pacemakerd stops its children in order
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(60)
    processes.kill(name)


def _has_quorum():
    return run("corosync-quorumtool", "-s", check=False).returncode == 0


def _is_idle():
    asked = run("crmadmin", "--status", "controller1", "--timeout", "2000", check=False)
    return "S_IDLE" in asked.stdout


def _remove_new_files(before):
    for path in sorted(set(STATE.rglob("*")) - before, reverse=True):
        path.rmdir() if path.is_dir() else path.unlink()
