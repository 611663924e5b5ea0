"""Read every guest's disks from Ceph, and add what they say to the event log: `CEPH_CONF EVENT_LOG POOL...`

It reads each image's first object directly, so it takes no lock and no watch, and disturbs nobody.
"""

import contextlib
import json
import sys
import time

import rados
import rbd

from tests.lab.rig.real.boots import SECTOR, SECTORS, Boots, marks

EVERY_SECONDS = 0.25


def read(pools):
    disks = {}
    for pool in pools:
        for image in rbd.RBD().list2(pool):
            with contextlib.suppress(rados.ObjectNotFound):  # until the first write
                disks[image["id"]] = marks(pool.read(f"rbd_data.{image['id']}.{0:016x}", SECTOR * SECTORS))
    return disks


def main(config, event_log, *names):
    boots = Boots()
    with rados.Rados(conffile=config) as cluster, open(event_log, "a", buffering=1) as log:
        pools = [cluster.open_ioctx(name) for name in names]
        while True:
            for kind, boot in boots.see(read(pools), time.monotonic()):
                line = {"at": time.time(), "kind": kind, "host": boot.host, "guest": boot.guest}
                log.write(json.dumps(line) + "\n")
            time.sleep(EVERY_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
