"""What the real lab makes of the marks on a disk. These need no lab."""

import uuid

from tests.lab.rig.real.boots import MARK, QUIET_SECONDS, SECTOR, Boot, Boots, marks

FIRST, SECOND = Boot("web", "a", nonce=1, disks=1), Boot("web", "b", nonce=2, disks=1)


def told(*looks):
    """The events of the last look. They are a second apart."""
    boots = Boots()
    return [boots.see(disks, now) for now, disks in enumerate(looks)][-1]


def test_marks_are_read_from_the_sectors_after_the_boot_sector():
    guest = uuid.UUID(int=7)
    sector = MARK.pack(40, 9, 2, guest.bytes, b"compute1\0OpenStack Nova").ljust(SECTOR, b"\0")
    assert marks(b"\xff" * SECTOR + sector + bytes(SECTOR)) == {Boot(str(guest), "compute1", 9, 2): 40}


def test_boot_that_takes_over_from_a_dead_one_does_no_harm():
    events = told({"root": {FIRST: 1}}, {"root": {FIRST: 2, SECOND: 1}})
    assert events == [("guest-stop", FIRST), ("guest-start", SECOND)]


def test_one_write_by_an_older_boot_is_a_second_writer():
    events = told({"root": {FIRST: 1}}, {"root": {FIRST: 1, SECOND: 1}}, {"root": {FIRST: 2, SECOND: 1}})
    assert events == [("two-writers", FIRST), ("guest-start", FIRST)]


def test_two_boots_that_took_the_same_sector_are_two_writers():
    assert ("two-writers", FIRST) in told({"root": {FIRST: 1}}, {"root": {SECOND: 1}}, {"root": {FIRST: 2}})


def test_boot_whose_count_stands_still_has_stopped():
    assert told(*[{"root": {FIRST: 1}}] * (QUIET_SECONDS + 1)) == [("guest-stop", FIRST)]


def test_boot_has_not_started_until_it_writes_to_all_its_disks():
    boot = Boot("web", "a", nonce=1, disks=2)
    assert told({"root": {boot: 1}}) == []
    assert told({"root": {boot: 1}}, {"root": {boot: 1}, "data": {boot: 1}}) == [("guest-start", boot)]


def test_boot_on_a_new_disk_or_without_its_volume_has_lost_a_disk():
    assert ("disk-lost", SECOND) in told({"root": {FIRST: 1}}, {"new": {SECOND: 1}})
    both = Boot("web", "a", nonce=1, disks=2)
    assert ("disk-lost", SECOND) in told({"root": {both: 1}, "data": {both: 1}}, {"root": {SECOND: 1}})
