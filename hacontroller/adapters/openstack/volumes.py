"""Where Cinder keeps a guest's volumes. Empty text stands for a backend that is not known for sure."""

from hacontroller.adapters.openstack import calls
from hacontroller.adapters.openstack.login import Api
from hacontroller.adapters.openstack.replies import Row, expect, rows
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.errors import Refused

HOST_FIELD = "os-vol-host-attr:host"
# Cinder shows the first to an admin, and the second by a policy.
_MIGRATION_FIELDS = ("migration_status", "os-vol-mig-status-attr:migstat")
_NOT_MIGRATING = (None, "success", "error")
_CHANGING = ("retyping", "maintenance")


def backends_of(session: OpenStackSession, guest_id: str) -> dict[str, str]:
    # Unlike the guest's own record, this list has a volume from the moment that its attachment begins.
    ids = session.read(
        calls.attachments(guest_id),
        lambda reply: [expect(str, row["volumeId"]) for row in rows(reply.body, "volumeAttachments")],
    )
    return {volume_id: _read_backend(session, volume_id) for volume_id in ids}


def sample(session: OpenStackSession) -> tuple[str, ...] | None:
    """Those of the newest volumes that have been placed, of any project. None if the cloud has no Cinder."""
    if Api.CINDER not in session.ticket().endpoints:
        return None
    return session.read(
        calls.some_volumes(),
        lambda reply: tuple(
            _shown_host(row) for row in rows(reply.body, "volumes") if row.get(HOST_FIELD, True)
        ),
    )


def _read_backend(session: OpenStackSession, volume_id: str) -> str:
    try:
        return session.read(calls.volume(volume_id), lambda reply: _backend(reply.body["volume"]))
    except Refused as refusal:
        if refusal.status not in (403, 404):  # the second is for another project's volume
            raise
        return ""


def _backend(volume: Row) -> str:
    is_migrating = any(volume.get(field) not in _NOT_MIGRATING for field in _MIGRATION_FIELDS)
    return "" if is_migrating or volume["status"] in _CHANGING else _shown_host(volume)


def _shown_host(volume: Row) -> str:
    """An account that cannot see a migration cannot rely on the host either."""
    return expect(str, volume.get(HOST_FIELD) or "") if volume.keys() & _MIGRATION_FIELDS else ""
