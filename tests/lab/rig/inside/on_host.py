"""Run a module's main() inside a host of the real lab: `INIT_PID MODULE ARGUMENT...`"""

import ctypes
import importlib
import os
import sys

from oslo_privsep import priv_context

MOUNT, UTS, IPC, PID, NET = 0x20000, 0x4000000, 0x8000000, 0x20000000, 0x40000000


def main():
    init, module = sys.argv[1:3]
    del sys.argv[1:3]
    if ctypes.CDLL(None, use_errno=True).setns(os.pidfd_open(int(init)), MOUNT | UTS | IPC | PID | NET):
        raise OSError(ctypes.get_errno(), "could not enter the host's namespaces")
    if child := os.fork():  # only a child joins the PID namespace
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # We are root already, and each privileged helper would take seconds to import its project again.
    priv_context.PrivContext.client_mode = property(lambda _: False, lambda *_: None)
    return importlib.import_module(module).main()
