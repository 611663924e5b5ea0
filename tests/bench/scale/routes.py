"""The calls that a recovery makes to Keystone, Nova and Placement, answered by the simulated Nova."""

import re
import time
from collections import Counter

from hacontroller.core.model.facts import Landing
from hacontroller.errors import Refused
from hacontroller.sim.timeline import EPOCH
from tests.bench.scale import replies
from tests.unit.openstack_loopback import Answer, holding, hypervisor_row

_ROUTES = []


def route(pattern):
    def register(method):
        _ROUTES.append((re.compile(pattern.replace("*", "([^/]+)")), method))
        return method

    return register


def find(method_and_path):
    """The method of `Api` that answers, and the parts of the path that it takes."""
    for pattern, method in _ROUTES:
        if found := pattern.fullmatch(method_and_path):
            return method, found.groups()
    raise LookupError(f"the simulated cloud does not serve {method_and_path}")


class Api:
    """Each method takes the query of a read or the body of a write, and then the parts of the path."""

    def __init__(self, nova, machines, url, started_at):
        self._nova, self._machines, self._url, self._started_at = nova, machines, url, started_at
        self._hypervisors = [hypervisor_row(host) for host in machines]
        self._traits = dict.fromkeys(machines, replies.USUAL_TRAITS)
        self._generations = Counter()

    @route("GET /v3/?")
    def identity_version(self, _query):
        links = [{"rel": "self", "href": f"{self._url}/v3/"}]
        return {"version": {"id": "v3.14", "status": "stable", "links": links}}

    @route("POST /v3/auth/tokens")
    def log_in(self, _body):
        catalog = [
            {
                "type": kind,
                "endpoints": [{"interface": "public", "region_id": "One", "url": self._url + path}],
            }
            for kind, path in {"compute": "/v2.1", "placement": "/placement"}.items()
        ]
        expires = f"{replies.timestamp(int(time.time()) + 3600)}Z"
        token = {"expires_at": expires, "catalog": catalog, "project": {"id": "admin"}}
        return Answer(201, {"token": token}, {"X-Subject-Token": "token"})

    @route("GET /v2.1/os-services")
    def services(self, query):
        hosts = [query["host"]] if "host" in query else self._machines
        conductors = [] if "host" in query or "binary" in query else [replies.conductor()]
        return {"services": [*conductors, *map(self._service, hosts)]}

    @route("PUT /v2.1/os-services/service-*")
    def set_service(self, body, host):
        disabled, reason = body["status"] == "disabled", body.get("disabled_reason", "")
        self._nova.set_service(host, down=body["forced_down"], disabled=disabled, reason=reason)
        return {"service": self._service(host)}

    @route("GET /v2.1/os-hypervisors/detail")
    def hypervisors(self, query):
        return replies.page("hypervisors", self._hypervisors, query)

    @route("GET /v2.1/os-aggregates")
    def aggregates(self, _query):
        return {"aggregates": []}

    @route("GET /v2.1/os-server-groups")
    def server_groups(self, _query):
        return {"server_groups": []}

    @route("GET /v2.1/servers/detail")
    def servers(self, query):
        """The check at start-up has no filter, and any guest will do for it."""
        if since := query.get("changes-since"):
            guests = self._nova.changed_since(replies.unix_time(since) - self._started_at)
        else:
            guests = self._nova.guests_on(query.get("host") or next(iter(self._machines)))
        return replies.page("servers", [self._server(guest) for guest in guests], query)

    @route("GET /v2.1/servers/*")
    def server(self, _query, guest):
        return {"server": self._server(self._nova.find(guest))}

    @route("GET /v2.1/servers/*/diagnostics")
    def diagnostics(self, _query, guest):
        state = "running" if self._nova.is_running(guest) else "shutdown"
        return {"state": state, "disk_details": [{"write_requests": 1}]}

    @route("GET /v2.1/servers/*/os-instance-actions")
    def actions(self, query, guest):
        rows = [replies.action(request) for request in reversed(self._nova.guests[guest].requests)]
        return replies.page("instanceActions", rows, query, "request_id", "links")

    @route("GET /v2.1/servers/*/os-instance-actions/*")
    def action(self, _query, guest, request_id):
        [request] = [each for each in self._nova.guests[guest].requests if each.id == request_id]
        return {"instanceAction": replies.action_with_events(request.as_fact())}

    @route("POST /v2.1/servers/*/action")
    def evacuate(self, body, guest):
        options = body["evacuate"]
        landing = Landing.DISK_CHECKED if "onSharedStorage" in options else Landing.AS_IT_WAS
        request_id = self._nova.evacuate(guest, landing, options.get("host"))
        return Answer(200, None, {"x-openstack-request-id": request_id})

    @route("GET /v2.1/os-migrations")
    def migrations(self, query):
        if source := query.get("source_compute"):
            found = self._nova.migrations_from[source]
        elif query.get("migration_type") in ("live-migration", "resize"):
            found = []
        else:
            every, guest = enumerate(self._nova.migrations, 1), query.get("instance_uuid")
            found = [(number, row) for number, row in every if guest in (None, row.guest.id)]
        rows = [
            replies.migration(number, row, self._when(row.guest.updated_at))
            for number, row in reversed(found)
        ]
        return replies.page("migrations", rows, query, "uuid")

    @route("GET /placement/allocations/*")
    def allocations(self, _query, guest):
        hosts = self._nova.guests[guest].allocated_on if guest in self._nova.guests else ()
        return holding({f"provider-{host}": replies.SIZE for host in sorted(hosts)})

    @route("PUT /placement/allocations/*")
    def set_allocations(self, body, guest):
        wanted = {provider.removeprefix("provider-") for provider in body["allocations"]}
        for host in wanted ^ self._nova.find(guest).allocated_on:
            self._nova.set_allocation(guest, host, host in wanted)
        return Answer(204)

    @route("GET /placement/resource_providers/provider-*/allocations")
    def consumers(self, _query, host):
        return {
            "allocations": {guest: {"resources": replies.SIZE} for guest in self._nova.consumers_on(host)}
        }

    @route("GET /placement/resource_providers")
    def provider_tree(self, query):
        return {"resource_providers": [{"uuid": query["in_tree"]}]}

    @route("GET /placement/allocation_candidates")
    def candidates(self, _query):
        return replies.candidates(self._nova.free_places(), self._machines, self._traits)

    @route("GET /placement/resource_providers/provider-*/traits")
    def traits(self, _query, host):
        return {"traits": self._traits[host], "resource_provider_generation": self._generations[host]}

    @route("PUT /placement/resource_providers/provider-*/traits")
    def set_traits(self, body, host):
        if body["resource_provider_generation"] != self._generations[host]:
            raise Refused(409, "Resource provider's generation already changed.")
        self._generations[host] += 1
        self._traits[host] = tuple(body["traits"])
        self._nova.services[host].excluded = replies.EXCLUDED in body["traits"]
        return self.traits({}, host)

    def _when(self, simulated):
        return simulated and replies.timestamp(int(self._started_at + simulated - EPOCH))

    def _server(self, guest):
        launched = {"OS-SRV-USG:launched_at": self._when(guest.launched_at)} if guest.launched_at else {}
        return replies.server(guest) | launched

    def _service(self, host):
        return replies.service(self._nova.services[host], self._nova.is_up(host), self._started_at)
