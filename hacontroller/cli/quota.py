"""What the commands say of etcd's space quota. A full etcd cannot hold a notice, so each command asks."""

import sys

from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.errors import QuotaFull
from hacontroller.adapters.etcd.space import FULL, Space, read_space
from hacontroller.cli.summaries import Summary

_UNKNOWN = Space(full=False, used_percent=None)
_OUT_OF_DATE = "The states shown may be out of date."


def summary(client: EtcdClient, last: Summary | None = None) -> Summary:
    """The public `etcd` field of `status`. A moment without an answer does not clear the last one."""
    space = read_space(client)
    if space is None and last:
        return last
    space = space or _UNKNOWN
    warning = f"{FULL} {_OUT_OF_DATE}" if space.full else space.warning
    fields = {"full": space.full, "nearly_full": space.nearly_full, "used_percent": space.used_percent}
    return {"etcd": fields | {"warning": warning}}


def warn(client: EtcdClient) -> None:
    if warning := summary(client)["etcd"]["warning"]:
        print(f"hacontroller: {warning}", file=sys.stderr)


def refuse_if_full(client: EtcdClient) -> None:
    """Before an order is checked or asked about, since the records that it is checked against are stale."""
    space = read_space(client) or _UNKNOWN
    if space.full:
        raise QuotaFull(f"Nothing was changed. {FULL}")
    if space.warning:
        print(f"hacontroller: {space.warning}", file=sys.stderr)
