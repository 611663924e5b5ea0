"""Tells a deleted guest from one that Nova hides from this account. Both give the same 404.

Whatever its policies say, Nova's database shows a single guest only to the guest's own project and to
accounts that pass `context_is_admin`. Its list of every project's guests has no such filter.
"""

from hacontroller.adapters.openstack import calls, replies
from hacontroller.adapters.openstack.cells import Cells
from hacontroller.adapters.openstack.paging import SERVERS, pages
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.errors import Refused

REMEDY = "Give the account the admin role, or let it pass the rule context_is_admin in Nova's policy."


class Hidden(Refused):
    def __init__(self, guest_id: str) -> None:
        super().__init__(403, f"Nova lists guest {guest_id}, but hides it from this account.")


def require_gone(session: OpenStackSession, cells: Cells, guest_id: str) -> None:
    """For a guest that gave a 404."""
    if "admin" not in session.ticket().roles:
        cells.require_none_hung("guests")
        listed = next(pages(session, calls.server_with_id(guest_id), SERVERS, replies.guest))
        if any(guest.id == guest_id for guest in listed):
            raise Hidden(guest_id)
