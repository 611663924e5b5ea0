"""Changes a compute service, also while another cell does not answer."""

from hacontroller.adapters.openstack import calls
from hacontroller.adapters.openstack.cells import Cells
from hacontroller.adapters.openstack.errors import DatabaseDown
from hacontroller.adapters.openstack.session import OpenStackSession
from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import Service, ServiceSettings
from hacontroller.errors import NotSent, Refused, Unavailable


def set_service(
    session: OpenStackSession, cells: Cells, service: Service, settings: ServiceSettings, check: LastCheck
) -> None:
    """By its id it takes one call, but Nova searches the cells in turn and stops at one that is broken."""
    if cells.all_answer:
        try:
            session.write(calls.set_service(service.id, settings), check)
            return
        except DatabaseDown:  # the cell has no hosts, or has only just gone down
            pass
    _set_by_host(session, service, settings, check)


def _set_by_host(
    session: OpenStackSession, service: Service, settings: ServiceSettings, check: LastCheck
) -> None:
    """The reason goes last, since it is what tells the controller that the change is complete."""
    status = calls.set_status(service.host, settings)
    if settings.forced_down == service.forced_down:
        session.write(status, check)
        return
    session.write(calls.set_forced_down(service.host, settings.forced_down), check)
    try:
        session.write(status, check)
    except (NotSent, Refused) as error:  # either would claim that nothing has changed
        raise Unavailable(
            f"Nova accepted forced_down for {service.host}, but not the change of its status: {error}"
        ) from None
