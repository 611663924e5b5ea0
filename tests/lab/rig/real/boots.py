"""What the guests' disks say: which boots write, from which host, and whether two ever shared a disk."""

import struct
import uuid
from collections import defaultdict
from dataclasses import dataclass

SECTOR = 512
SECTORS = 64  # the boot sector, and one for each boot
QUIET_SECONDS = 5  # a boot that has not written for this long has stopped
MARK = struct.Struct("<IIB7x16s96s")  # as guest.s writes it


@dataclass(frozen=True)
class Boot:
    guest: str
    host: str
    nonce: int
    disks: int


def marks(data):
    """Each boot's count of writes, from the first sectors of one disk."""
    found = {}
    for offset in range(SECTOR, len(data) - MARK.size + 1, SECTOR):
        writes, nonce, disks, guest, host = MARK.unpack_from(data, offset)
        if writes:
            found[Boot(str(uuid.UUID(bytes=guest)), host.partition(b"\0")[0].decode(), nonce, disks)] = writes
    return found


class Boots:
    def __init__(self):
        self._writes = defaultdict(dict)  # by disk, and then by boot in the order of their first writes
        self._wrote_at = defaultdict(dict)  # by boot, and then by disk
        self._disks = {}  # by guest: those of its first boot
        self._writing = set()
        self._harm = set()

    def see(self, disks, now):
        """Takes the marks of each disk, and returns what is new, as pairs of an event's kind and a boot."""
        harm = {each for disk, found in disks.items() for each in self._read(disk, found, now)} - self._harm
        self._harm |= harm
        writing = {boot for boot in self._wrote_at if self._is_writing(boot, now)}
        stopped, started = self._writing - writing, writing - self._writing
        for boot in started:
            self._disks.setdefault(boot.guest, set(self._wrote_at[boot]))
        self._writing = writing
        return [
            *harm,
            *(("guest-stop", each) for each in stopped),
            *(("guest-start", each) for each in started),
        ]

    def _read(self, disk, found, now):
        known = self._writes[disk]
        earlier = list(known)[:-1]
        for boot, writes in found.items():
            if known.get(boot) == writes:
                continue
            known[boot] = writes
            self._wrote_at[boot][disk] = now
            if boot in earlier:
                yield "two-writers", boot
            own = self._disks.get(boot.guest)
            if own and (disk not in own or boot.disks < len(own)):
                yield "disk-lost", boot

    def _is_writing(self, boot, now):
        """To all of its disks, and no later boot has taken one over."""
        wrote_at = self._wrote_at[boot]
        recent = sum(now - at < QUIET_SECONDS for at in wrote_at.values())
        is_last = all(list(self._writes[disk])[-1] == boot for disk in wrote_at)
        return recent == boot.disks and (is_last or ("two-writers", boot) in self._harm)
