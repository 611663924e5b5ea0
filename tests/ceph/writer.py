"""Stands in for a guest's QEMU, on Debian's Python. It writes for each line, and prints the errnos."""

import sys

import rados
import rbd

config, pool, name = sys.argv[1:]
cluster = rados.Rados(conffile=config, conf={"rbd_cache": "false"})
cluster.connect()
objects = cluster.open_ioctx(pool)
disk = rbd.Image(objects, name)


def errno_of(write, *arguments):
    try:
        write(*arguments)
    except (rados.Error, rbd.Error) as error:
        return error.errno
    return 0


for line in sys.stdin:
    to, text = line.encode().split()
    if to == b"disk":
        print(errno_of(disk.write, text, 0), flush=True)
    else:
        print(*(errno_of(objects.write_full, f"object-{n}", text) for n in range(32)), flush=True)
