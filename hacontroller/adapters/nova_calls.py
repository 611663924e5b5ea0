"""Every call that we make to Nova and Placement, each with its microversion."""

from typing import Any
from urllib.parse import quote

from hacontroller.adapters.openstack_login import Api
from hacontroller.adapters.openstack_session import Call
from hacontroller.core.facts import Landing

NOVA_VERSION = "2.87"  # from 2.95 an evacuated guest lands stopped
DISK_CHECK_VERSION = "2.13"  # the last that takes onSharedStorage
PLACEMENT_VERSION = "1.28"
LONGEST_REASON = 255
HYPERVISORS_PER_PAGE = 200  # Nova queries its database for each row, so a full page can outlast a read


def services() -> Call:
    return _get("/os-services")


def service_on(host: str) -> Call:
    return _get("/os-services", binary="nova-compute", host=host)


def hypervisors() -> Call:
    return _get("/os-hypervisors/detail", limit=str(HYPERVISORS_PER_PAGE))


def aggregates() -> Call:
    return _get("/os-aggregates")


def any_server() -> Call:
    return _get("/servers/detail", all_tenants="1", limit="1")


def servers_on(host: str) -> Call:
    return _get("/servers/detail", all_tenants="1", host=host)


def server(guest_id: str) -> Call:
    return _get(_path("servers", guest_id))


def actions(guest_id: str) -> Call:
    return _get(_path("servers", guest_id, "os-instance-actions"))


def action(guest_id: str, request_id: str) -> Call:
    return _get(_path("servers", guest_id, "os-instance-actions", request_id))


def allocations(guest_id: str) -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, _path("allocations", guest_id))


def mark_down(service_id: str, reason: str) -> Call:
    """One call, because disabling a dead service that is not forced down blocks for a minute."""
    body = {"forced_down": True, "status": "disabled"}
    if reason:
        body["disabled_reason"] = reason[:LONGEST_REASON]
    return Call(Api.NOVA, NOVA_VERSION, _path("os-services", service_id), method="PUT", body=body)


def evacuate(guest_id: str, landing: Landing) -> Call:
    if landing is Landing.DISK_CHECKED:
        return _act(guest_id, {"evacuate": {"onSharedStorage": True}}, DISK_CHECK_VERSION)
    return _act(guest_id, {"evacuate": {}})


def set_running(guest_id: str, running: bool) -> Call:
    return _act(guest_id, {"os-start" if running else "os-stop": None})


def _get(path: str, **query: str) -> Call:
    return Call(Api.NOVA, NOVA_VERSION, path, query)


def _act(guest_id: str, body: dict[str, Any], microversion: str = NOVA_VERSION) -> Call:
    return Call(Api.NOVA, microversion, _path("servers", guest_id, "action"), method="POST", body=body)


def _path(*segments: str) -> str:
    return "".join("/" + quote(segment, safe="") for segment in segments)
