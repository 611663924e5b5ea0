"""The simulated Nova's rows, as Nova and Placement spell them."""

import calendar
import time
from functools import lru_cache

from hacontroller.core.model.facts import Stage
from tests.unit.openstack_loopback import server_row, service_row

SIZE = {"VCPU": 1, "MEMORY_MB": 512, "DISK_GB": 1}  # of every guest
EXCLUDED = "COMPUTE_STATUS_DISABLED"
# A libvirt host has dozens, and they are most of a list of candidates.
USUAL_TRAITS = tuple(f"HW_CPU_X86_FEATURE_{number}" for number in range(50))

_MOST_ROWS = 1000  # Nova's default max_limit
_CONDUCTOR_RESULTS = {Stage.SCHEDULING: None, Stage.UNSCHEDULED: "Error"}
_COMPUTE_RESULTS = {Stage.REBUILDING: None, Stage.FINISHED: "Success", Stage.FAILED: "Error"}


def page(key, rows, query, marker_key="id", links_key=None):
    marker, size = query.get("marker"), min(int(query.get("limit", _MOST_ROWS)), _MOST_ROWS)
    start = [row[marker_key] for row in rows].index(marker) + 1 if marker else 0
    shown = rows[start : start + size]
    links = {links_key or f"{key}_links": [{"rel": "next", "href": "/next"}]}
    return {key: shown} | (links if len(shown) == size else {})


@lru_cache(maxsize=1024)
def timestamp(whole_seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000000", time.gmtime(whole_seconds))


def unix_time(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%dT%H:%M:%SZ"))


def service(row, is_up, started_at):
    return service_row(
        row.host,
        zone="nova",
        state="up" if is_up else "down",
        status="disabled" if row.disabled else "enabled",
        disabled_reason=row.disabled_reason or None,
        forced_down=row.forced_down,
        updated_at=timestamp(int(started_at + row.updated_at)),
    )


def conductor():
    return service_row("control", binary="nova-conductor", zone="internal")


def server(guest):
    states = {"OS-EXT-STS:vm_state": guest.vm_state, "OS-EXT-STS:task_state": guest.task_state}
    return server_row(guest.id, guest.host, name=guest.name, **states)


def action(request):
    return {"action": "evacuate", "request_id": request.id, "user_id": "ha"}


def action_with_events(request):
    events = []
    if request.stage is not Stage.QUEUED:
        result = _CONDUCTOR_RESULTS.get(request.stage, "Success")
        events.append({"event": "rebuild_server", "result": result, "host": "control"})
    if request.stage in _COMPUTE_RESULTS:
        result = _COMPUTE_RESULTS[request.stage]
        events.append({"event": "compute_rebuild_instance", "result": result, "host": request.destination})
    return action(request) | {"events": [event | {"details": request.error} for event in reversed(events)]}


def migration(number, row, updated_at):
    """Nova names the destination once that host has claimed the guest."""
    request = next((request for request in row.guest.requests if request.migration is row), None)
    claimed = request and request.machine and row.status not in ("accepted", "error")
    return {
        "id": number,
        "uuid": f"migration-{number}",
        "instance_uuid": row.guest.id,
        "migration_type": "evacuation",
        "status": row.status,
        "source_compute": row.source,
        "dest_compute": request.machine.name if claimed else None,
        "updated_at": updated_at,
    }


def candidates(free_places, machines, traits):
    hosts = [host for host, free in free_places.items() if free > 0]
    wanted = {"resources": {"MEMORY_MB": 1}}
    return {
        "allocation_requests": [{"allocations": {f"provider-{host}": wanted}} for host in hosts],
        "provider_summaries": {
            f"provider-{host}": _summary(machines[host].capacity, free_places[host], traits[host])
            for host in hosts
        },
    }


@lru_cache(maxsize=1024)
def _summary(capacity, free, traits):
    amounts = {
        name: {"capacity": capacity * each, "used": (capacity - free) * each} for name, each in SIZE.items()
    }
    return {"resources": amounts, "traits": traits}
