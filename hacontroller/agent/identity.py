"""Which host an agent speaks for, and in which boot."""

import os
import socket
from pathlib import Path

from hacontroller.adapters.etcd.heartbeats import is_host_name
from hacontroller.errors import UserError

BOOT_ID_FILE = Path(os.environ.get("HACONTROLLER_BOOT_ID_FILE") or "/proc/sys/kernel/random/boot_id")


def host_name(given: str | None) -> str:
    host = socket.gethostname() if given is None else given.strip()
    if not host:
        raise UserError("--host is empty. Give the name that `openstack compute service list` shows.")
    if not (host.isascii() and is_host_name(host.encode())):
        raise UserError(
            f"{host!r} cannot be a host's name. Give --host the name of its nova-compute service, "
            "in ASCII with no space or slash."
        )
    return host


def boot_id() -> str:
    try:
        return BOOT_ID_FILE.read_text().strip()
    except OSError as error:
        raise UserError(f"Cannot read {BOOT_ID_FILE} ({error.strerror}). Let the agent see /proc.") from None
