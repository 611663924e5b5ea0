"""Why a record is as it is: a stable code for programs, and a message for people."""

from dataclasses import dataclass

# Codes are public, and docs/runbook.md lists them all. Decisions branch on these, and never on a message.
AS_ASKED = "as-asked"
BLOCKLISTED = "blocklisted"
BUG = "bug"
PROBE_BROKEN = "probe-broken"
CALL_MAY_LAND = "call-may-land"
CRASH_LOOP = "crash-loop"
CRASH_UNCLAIMED = "crash-unclaimed"
DELETING = "deleting"
DEVICE_FAILS = "device-fails"
BOUND_ELSEWHERE = "bound-elsewhere"
NO_DISK_WRITE = "no-disk-write"
DISK_AT_RISK = "disk-at-risk"
DISK_IS_LOCAL = "disk-is-local"
EVACUATIONS_OPEN = "evacuations-open"
MARKING_DOWN = "marking-down"
MARKING_UP = "marking-up"
GIVING_UP = "giving-up"
GUEST_UNREAD = "guest-unread"
IN_SERVICE = "in-service"
MAY_HAVE_STARTED = "may-have-started"
MIGRATING = "migrating"
MOVED_ALREADY = "moved-already"
NO_DEVICE = "no-device"
NOT_ON_CEPH = "not-on-ceph"
NOT_RESTARTED = "not-restarted"
ORDER_DROPPED = "order-dropped"
POWER_ON_FAILS = "power-on-fails"
QUARANTINED = "quarantined"
REBUILT_ELSEWHERE = "rebuilt-elsewhere"
REQUEST_UNDER_WAY = "request-under-way"
GUEST_UNRECORDED = "guest-unrecorded"
RESIZE_FAILED = "resize-failed"
RESIZE_UNCONFIRMED = "resize-unconfirmed"
SHELVED = "shelved"
SHOWS_LIFE = "shows-life"
WAS_MIGRATING = "was-migrating"
WRONG_DEVICE = "wrong-device"


@dataclass(frozen=True)
class Reason:
    """The message holds no running count, since each change of it is written to etcd."""

    code: str
    message: str
    alert: bool = False  # it needs a person
