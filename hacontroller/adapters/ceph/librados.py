"""One connection to Ceph, in a process of its own: librados has calls that nothing can interrupt.

`client.py` runs this file as a script, so it imports only the standard library. It calls the C library
directly, because a venv does not see Ceph's Python bindings, and they cannot address a placement group.
Each result is Ceph's: zero, or a negative errno.
"""

import ctypes
import errno
import json
import os
import resource
import signal
import socket
import struct
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import byref, c_char_p, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from multiprocessing.connection import Connection

_LIBC = ctypes.CDLL(None)
_AT_ONCE = 64
# What only an OSD says: it refuses us, or an account with wider rights finds an object or none.
_ANSWERS = (-errno.EPERM, -errno.ESHUTDOWN, 0, -errno.ENOENT)


class Rados:
    def __init__(self) -> None:
        self._cluster = c_void_p()
        self._threads = ThreadPoolExecutor(_AT_ONCE)

    def load(self, library: str) -> int:
        try:
            self._c = ctypes.CDLL(library)
        except OSError:
            return -errno.ENOENT
        return 0

    def configure(self, name: str, config_file: str, options: Mapping[str, str]) -> int:
        result: int = self._c.rados_create2(byref(self._cluster), b"ceph", name.encode(), c_uint64(0))
        result = result or self._c.rados_conf_read_file(self._cluster, os.fsencode(config_file))
        for key, value in options.items():
            result = result or self._c.rados_conf_set(self._cluster, key.encode(), os.fsencode(value))
        return result

    def connect(self) -> int:
        return int(self._c.rados_connect(self._cluster))

    def own_addresses(self) -> str:
        """As the monitor sees them, which behind NAT are not those of this machine."""
        text = c_char_p()
        self._c.rados_getaddrs(self._cluster, byref(text))
        return (text.value or b"").decode()

    def commands(self, commands: Sequence[Mapping[str, object]]) -> list[tuple[int, bytes, str]]:
        """Side by side, so that the monitors put several changes into one map."""
        running = [self._threads.submit(self._command, command) for command in commands]
        _drop_unsent_data_at_exit()
        while wait(running, 0.05).not_done:
            _drop_unsent_data_at_exit()  # librados may have turned to another monitor
        return [each.result() for each in running]

    def fetch_map(self) -> int:
        return int(self._c.rados_wait_for_latest_osdmap(self._cluster))

    def ask(self, groups: Sequence[tuple[int, int]], seconds: float) -> list[tuple[int, int]]:
        """The placement groups that answer a request which carries the epoch of our map."""
        deadline = time.monotonic() + seconds
        pools = {pool: self._pool(pool) for pool in {pool for pool, _ in groups}}

        def answers(pool: int, number: int) -> bool:
            return time.monotonic() < deadline and self._answers(pools[pool], number)

        asking = {group: self._threads.submit(answers, *group) for group in groups if pools[group[0]]}
        wait(asking.values(), deadline - time.monotonic())
        return [group for group, each in asking.items() if each.done() and each.result()]

    def _command(self, command: Mapping[str, object]) -> tuple[int, bytes, str]:
        words = (c_char_p * 1)(json.dumps(command).encode())
        data, data_size, text, text_size = c_void_p(), c_size_t(), c_void_p(), c_size_t()
        replies = byref(data), byref(data_size), byref(text), byref(text_size)
        result = self._c.rados_mon_command(self._cluster, words, c_size_t(1), None, c_size_t(0), *replies)
        said = ctypes.string_at(text, text_size.value).decode(errors="replace")
        return result, ctypes.string_at(data, data_size.value), said

    def _pool(self, pool: int) -> c_void_p:
        """Null if the pool has been deleted."""
        handle = c_void_p()
        self._c.rados_ioctx_create2(self._cluster, c_int64(pool), byref(handle))
        return handle

    def _answers(self, pool: c_void_p, number: int) -> bool:
        listing, name = c_void_p(), c_char_p()
        if self._c.rados_nobjects_list_open(pool, byref(listing)):
            return False
        self._c.rados_nobjects_list_seek(listing, c_uint32(number))
        result = self._c.rados_nobjects_list_next(listing, byref(name), None, None)
        self._c.rados_nobjects_list_close(listing)
        return result in _ANSWERS


def _drop_unsent_data_at_exit() -> None:
    """Otherwise the kernel goes on sending a dead process's command for minutes."""
    at_once = struct.pack("ii", 1, 0)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # it fails harmlessly for what is no socket
        _LIBC.setsockopt(descriptor, socket.SOL_SOCKET, socket.SO_LINGER, at_once, len(at_once))


def _serve(seconds: float) -> None:
    # The kernel ends this process on time, even if the controller is frozen or dead.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # it connects to every OSD
    rados, controller = Rados(), Connection(sys.stdin.fileno())
    while True:
        method, arguments = controller.recv()
        controller.send(getattr(rados, method)(*arguments))


if __name__ == "__main__":
    try:
        _serve(float(sys.argv[1]))
    finally:
        os._exit(1)  # a normal exit would wait for threads that are stuck in librados
