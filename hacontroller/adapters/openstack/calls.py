"""Every call that we make to Nova, Placement, Glance and Cinder, each with its microversion."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from hacontroller.adapters.openstack.login import Api
from hacontroller.adapters.openstack.session import Call
from hacontroller.core.model.facts import Landing, Resources, ServiceSettings

NOVA_VERSION = "2.87"  # from 2.95 an evacuated guest lands stopped
DISK_CHECK_VERSION = "2.13"  # the last that takes onSharedStorage
BY_HOST_VERSION = "2.42"  # the last that has os-hosts. From 2.53 a service is changed only by its id.
PLACEMENT_VERSION = "1.28"  # before 1.38 a write leaves the consumer's type as it is
LONGEST_REASON = 255
NO_GUEST = "00000000-0000-0000-0000-000000000000"
VOLUMES_SAMPLED = CHANGED_SERVERS = 200
HYPERVISORS_PER_PAGE = 200  # Nova queries its database for each row, so a full page can outlast a read


@dataclass(frozen=True)
class Consumer:
    project_id: str
    user_id: str
    generation: int | None  # None claims that it holds nothing


def services() -> Call:
    return _get("/os-services")


def service_on(host: str) -> Call:
    return _get("/os-services", binary="nova-compute", host=host)


def hypervisors() -> Call:
    return _get("/os-hypervisors/detail", limit=str(HYPERVISORS_PER_PAGE))


def host_usage(host: str) -> Call:
    return Call(Api.NOVA, BY_HOST_VERSION, _path("os-hosts", host))


def aggregates() -> Call:
    return _get("/os-aggregates")


def aggregates_at(microversion: str) -> Call:
    return Call(Api.NOVA, microversion, "/os-aggregates")


def some_servers() -> Call:
    return _get("/servers/detail", all_tenants="1", limit="100")


def any_server() -> Call:
    return _get("/servers/detail", all_tenants="1", limit="1")


def server_with_id(guest_id: str) -> Call:
    return _get("/servers/detail", all_tenants="1", uuid=guest_id)


def servers_on(host: str) -> Call:
    return _get("/servers/detail", all_tenants="1", host=host)


def servers_changed(since: float) -> Call:
    moment = datetime.fromtimestamp(since, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return _get("/servers/detail", all_tenants="1", limit=str(CHANGED_SERVERS), **{"changes-since": moment})


def server(guest_id: str) -> Call:
    return _get(_path("servers", guest_id))


def actions(guest_id: str) -> Call:
    return _get(_path("servers", guest_id, "os-instance-actions"))


def action(guest_id: str, request_id: str) -> Call:
    return _get(_path("servers", guest_id, "os-instance-actions", request_id))


def attachments(guest_id: str) -> Call:
    return _get(_path("servers", guest_id, "os-volume_attachments"))


def diagnostics(guest_id: str) -> Call:
    return _get(_path("servers", guest_id, "diagnostics"))


def server_groups() -> Call:
    return _get("/os-server-groups", all_projects="1")


def migrations_of(guest_id: str) -> Call:
    return _get("/os-migrations", instance_uuid=guest_id)


def evacuations_from(host: str) -> Call:
    return _get("/os-migrations", source_compute=host, migration_type="evacuation")


def live_migrations_of(host: str) -> Call:
    """To it or from it, newest first."""
    return _get("/os-migrations", host=host, migration_type="live-migration", limit="100")


def migrations(kind: str) -> Call:
    return _get("/os-migrations", migration_type=kind)


def image(image_id: str) -> Call:
    return Call(Api.GLANCE, None, _path("v2", "images", image_id))


def volume(volume_id: str) -> Call:
    return Call(Api.CINDER, None, _path("volumes", volume_id))


def some_volumes() -> Call:
    return Call(Api.CINDER, None, "/volumes/detail", {"all_tenants": "1", "limit": str(VOLUMES_SAMPLED)})


def allocations(guest_id: str) -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, _path("allocations", guest_id))


def allocations_on(provider: str) -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, _path("resource_providers", provider, "allocations"))


def providers() -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, "/resource_providers")


def provider_tree(provider: str) -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, "/resource_providers", {"in_tree": provider})


def traits(provider: str) -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, _path("resource_providers", provider, "traits"))


def set_traits(provider: str, names: Collection[str], generation: int) -> Call:
    body = {"traits": sorted(names), "resource_provider_generation": generation}
    return replace(traits(provider), method="PUT", body=body)


def candidates() -> Call:
    """The least that can be asked for, so that the reply sums up nearly every host."""
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, "/allocation_candidates", {"resources": "MEMORY_MB:1"})


def set_allocations(guest_id: str, shares: Mapping[str, Resources], consumer: Consumer) -> Call:
    body = {
        "allocations": {provider: {"resources": share} for provider, share in shares.items()},
        "project_id": consumer.project_id,
        "user_id": consumer.user_id,
        "consumer_generation": consumer.generation,
    }
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, _path("allocations", guest_id), method="PUT", body=body)


def set_service(service_id: str, settings: ServiceSettings) -> Call:
    body = {"forced_down": settings.forced_down, "status": "disabled" if settings.disabled else "enabled"}
    # Nova refuses an empty reason, and any with "enabled". Leaving it out clears the old one.
    if settings.disabled and settings.disabled_reason:
        body["disabled_reason"] = settings.disabled_reason[:LONGEST_REASON]
    return Call(Api.NOVA, NOVA_VERSION, _path("os-services", service_id), method="PUT", body=body)


def set_forced_down(host: str, forced_down: bool) -> Call:
    return _change_service("force-down", host, forced_down=forced_down)


def set_status(host: str, settings: ServiceSettings) -> Call:
    if settings.disabled and settings.disabled_reason:
        reason = settings.disabled_reason[:LONGEST_REASON]
        return _change_service("disable-log-reason", host, disabled_reason=reason)
    return _change_service("disable" if settings.disabled else "enable", host)


def evacuate(guest_id: str, landing: Landing, host: str | None) -> Call:
    """The scheduler checks a named host at 2.87, and is bypassed at 2.13."""
    named = {"host": host} if host else {}
    if landing is Landing.DISK_CHECKED:
        return _act(guest_id, {"evacuate": {"onSharedStorage": True, **named}}, DISK_CHECK_VERSION)
    return _act(guest_id, {"evacuate": named})


def set_running(guest_id: str, running: bool) -> Call:
    return _act(guest_id, {"os-start" if running else "os-stop": None})


def reset_state(guest_id: str, to_active: bool) -> Call:
    return _act(guest_id, {"os-resetState": {"state": "active" if to_active else "error"}})


def hard_reboot(guest_id: str) -> Call:
    return _act(guest_id, {"reboot": {"type": "HARD"}})


def confirm_resize(guest_id: str) -> Call:
    return _act(guest_id, {"confirmResize": None})


def delete(guest_id: str) -> Call:
    return Call(Api.NOVA, NOVA_VERSION, _path("servers", guest_id), method="DELETE")


def update_nothing(unknown_service_id: str) -> Call:
    return Call(Api.NOVA, NOVA_VERSION, _path("os-services", unknown_service_id), method="PUT", body={})


def allocate_nothing() -> Call:
    return Call(Api.PLACEMENT, PLACEMENT_VERSION, "/allocations/not-a-uuid", method="PUT", body={})


def evacuate_to_nowhere(guest_id: str, unknown_host: str) -> Call:
    return _act(guest_id, {"evacuate": {"host": unknown_host}})


def _get(path: str, **query: str) -> Call:
    return Call(Api.NOVA, NOVA_VERSION, path, query)


def _change_service(action: str, host: str, **fields: object) -> Call:
    body = {"host": host, "binary": "nova-compute", **fields}
    return Call(Api.NOVA, BY_HOST_VERSION, _path("os-services", action), method="PUT", body=body)


def _act(guest_id: str, body: dict[str, Any], microversion: str = NOVA_VERSION) -> Call:
    return Call(Api.NOVA, microversion, _path("servers", guest_id, "action"), method="POST", body=body)


def _path(*segments: str) -> str:
    return "".join("/" + quote(segment, safe="") for segment in segments)
