"""The Cloud port, on Nova, Placement, Glance and Cinder. docs/nova.md lists what it relies on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from hacontroller.adapters.openstack import (
    calls,
    events,
    replies,
    residents,
    resizes,
    rights,
    service_writes,
    sight,
    volumes,
)
from hacontroller.adapters.openstack.cells import Cells
from hacontroller.adapters.openstack.config import load_cloud
from hacontroller.adapters.openstack.directory import Directory
from hacontroller.adapters.openstack.errors import Misconfigured, TimedOut, unless_deleted
from hacontroller.adapters.openstack.migrations import Migrations
from hacontroller.adapters.openstack.paging import (
    ACTIONS,
    SERVERS,
    pages,
    pages_with_replies,
    rows_by_offset,
)
from hacontroller.adapters.openstack.placement import Placement
from hacontroller.adapters.openstack.session import OpenStackSession, Timing
from hacontroller.adapters.openstack.version import greatest_microversion
from hacontroller.core.calls.ports import LastCheck
from hacontroller.core.model.facts import (
    Aggregate,
    Contents,
    Guest,
    Image,
    Landing,
    Migration,
    Request,
    Resources,
    Room,
    ServerGroup,
    Service,
    ServiceList,
    ServiceSettings,
    Stage,
    Trace,
)
from hacontroller.errors import Refused, Unavailable, UserError
from hacontroller.foresight.findings import Findings

T = TypeVar("T")

DEFAULT_TIMING = Timing()
# The state that follows is the one in Nova's database, and can even be "running".
NOT_RUNNING = "while it is in power state"


class NovaCloud:
    """Safe to share between threads."""

    def __init__(self, cloud: str, timing: Timing = DEFAULT_TIMING) -> None:
        self._cloud = cloud
        self._session = OpenStackSession(load_cloud(cloud), timing)
        self._cells = Cells(self._session, timing.read_seconds)
        self._directory = Directory(self._session, self._cells, timing.read_seconds)
        self._groups_hang = False
        self._migrations = Migrations(self._session, self._cells, self._directory)
        self._placement = Placement(self._session, self._directory)

    def verify(self) -> None:
        """Raises UserError for what waiting will not fix, and Unavailable for the rest."""
        try:
            self._first_service_list()
            self.aggregates()
            if not self._cells.one_hangs:
                self._try_a_guest()
            self._placement.shares(calls.NO_GUEST)
        except Misconfigured as error:
            raise UserError(str(error)) from None
        except sight.Hidden as hidden:
            raise UserError(f"{hidden} {sight.REMEDY}") from None
        except Refused as refusal:
            raise UserError(self._advice(refusal)) from None

    def examine(self) -> Findings:
        """Unlike `verify`, it tries the writes' rights too, and goes on past a fault."""
        return rights.examine(self._session, self.service_list)

    def greatest_microversion(self) -> str:
        return greatest_microversion(self._session)

    def service_list(self) -> ServiceList:
        return self._directory.service_list()

    def aggregates(self) -> tuple[Aggregate, ...]:
        found = self._session.read(calls.aggregates(), lambda reply: replies.aggregates(reply.body))
        return tuple(replace(group, hosts=frozenset(map(self._spelt, group.hosts))) for group in found)

    def guests_on(self, service: Service) -> tuple[Guest, ...]:
        if self._cells.one_hangs:
            consumers = self.consumers_on(self._directory.identify(service.host))
            found = residents.guests_among(self._session, consumers, service.host, self._directory.names())
            return self._own(service, [found])
        # Nova leaves a down cell out of a filtered list without a word. It may be back by the time
        # we ask for the service, so an empty list is believed only if it is still empty after that.
        return self._checked_guests(service) or self._own(service, self._server_pages(service))

    def trace(self, guest_id: str, known_requests: Collection[str]) -> Trace:
        try:
            history = unless_deleted(guest_id, lambda: self._history(guest_id, known_requests))
            shares = self._placement.shares(guest_id)
            guest = self.guest(guest_id)
            shows_a_move = guest and (guest.is_being_moved or (shares and guest.host not in shares))
            migration = self._migrations.open_move_of(guest_id) if shows_a_move else None
            requests, actions = history or ((), [])
            read = partial(self._results, guest_id)
            may_lack_a_disk = guest is not None and resizes.may_lack_a_disk(guest, actions, read)
            is_torn = guest is not None and self._have_moved_on(guest, requests, known_requests)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            raise Unavailable(f"The instance actions of guest {guest_id} cannot be read: {refusal}") from None
        if is_torn:
            return self.trace(guest_id, known_requests)
        if history is None and guest is not None:
            raise Unavailable(f"Nova shows guest {guest_id} but not its actions")
        # An evacuation claims the same on each host, but another host's child providers are of no use.
        elsewhere = {
            name: amount for share in shares.values() for name, amount in share.items() if "@" not in name
        }
        needs = shares.get(guest.host if guest else "", elsewhere)
        stop = events.last_stop(actions)
        return Trace(
            requests,
            frozenset(shares),
            guest,
            needs,
            migration,
            stopped_by_a_user=bool(stop and stop.by_a_user),
            stopped_by_nova_age=stop.nova_stop_age if stop else None,
            migrated_since_evacuation=events.was_migrated(actions),
            started_since_evacuation=events.was_started(actions),
            evacuated_after_a_move=events.was_evacuated_after_a_move(actions),
            may_lack_a_disk=may_lack_a_disk,
        )

    def guest(self, guest_id: str) -> Guest | None:
        guest = unless_deleted(guest_id, lambda: self._guest(guest_id))
        if guest is None:
            sight.require_gone(self._session, self._cells, guest_id)
        return guest

    def changed_guests(self, guest_ids: Collection[str], since: float) -> Mapping[str, Guest]:
        def parse(row: replies.Row) -> Guest | None:
            return replies.guest(row) if row["id"] in guest_ids else None

        self._cells.require_none_hung("servers")
        found = filter(None, next(pages(self._session, calls.servers_changed(since), SERVERS, parse)))
        return {guest.id: replace(guest, host=self._spelt(guest.host)) for guest in found}

    def latest_evacuations_from(self, host: str) -> Mapping[str, Migration]:
        return self._migrations.latest_from(host)

    def evacuated_or_resized(self) -> frozenset[str]:
        return self._migrations.evacuated_or_resized()

    def server_groups(self) -> tuple[ServerGroup, ...]:
        # It hangs only if a group has a member in the hung cell, so it is worth one try.
        if self._groups_hang:
            self._cells.require_none_hung("server groups")
        self._groups_hang = False
        try:
            return rows_by_offset(self._session, calls.server_groups(), "server_groups", replies.server_group)
        except TimedOut:
            self._groups_hang = True
            raise

    def image(self, image_id: str) -> Image | None:
        call = calls.image(image_id)
        return unless_deleted(image_id, lambda: self._session.read(call, lambda r: replies.image(r.body)))

    def capacity(self) -> Room:
        return self._placement.capacity()

    def contents_of(self, service: Service) -> Contents:
        self._cells.require_none_hung("migrations")
        guests = {guest.id: guest for guest in self.guests_on(service)}
        return Contents(
            guests, self._placement.allocations_on(service), self._migrations.evacuated_from(service)
        )

    def consumers_on(self, service: Service) -> frozenset[str]:
        return self._placement.consumers_on(service)

    def open_evacuations_from(self, service: Service) -> tuple[str, ...]:
        return self._migrations.open_from(service)

    def evacuations_that_may_reopen(self, service: Service) -> frozenset[str]:
        guests = map(self.guest, self._migrations.evacuated_twice_from(service))
        rebuilding = frozenset(guest.id for guest in guests if guest and guest.is_rebuilding)
        return rebuilding.union(self.open_evacuations_from(service))  # one may have ended meanwhile

    def live_migrations_to(self, service: Service) -> frozenset[str]:
        return self._migrations.unfinished_to(service)

    def is_running(self, guest_id: str) -> bool:
        return bool(self._diagnose(guest_id, replies.is_running))

    def has_written(self, guest_id: str) -> bool | None:
        return unless_deleted(guest_id, lambda: self._diagnose(guest_id, replies.has_written))

    def _diagnose(self, guest_id: str, parse: Callable[[replies.Row], T]) -> T | None:
        try:
            return self._session.read(calls.diagnostics(guest_id), lambda r: parse(r.body))
        except Refused as refusal:
            if refusal.status == 409 and NOT_RUNNING in str(refusal):
                return None
            raise

    def volume_backends(self, guest_id: str) -> Mapping[str, str]:
        return volumes.backends_of(self._session, guest_id)

    def some_volume_backends(self) -> tuple[str, ...] | None:
        return volumes.sample(self._session)

    def had_unanswered_start(self, guest_id: str) -> bool:
        actions = unless_deleted(guest_id, lambda: self._actions(guest_id))
        if actions is None:
            sight.require_gone(self._session, self._cells, guest_id)
            return False
        return not all(
            self._was_begun(guest_id, start) for start in events.starts_around_evacuations(actions)
        )

    def unended_rebuilds(self, guest_id: str) -> frozenset[str]:
        actions = unless_deleted(guest_id, lambda: self._actions(guest_id)) or ()
        rebuilds = (self._request(guest_id, each) for each in events.latest_rebuilds(actions))
        last = {each.destination: each for each in rebuilds}
        return frozenset(host for host, each in last.items() if host and each.may_have_arrived)

    def mark_down(self, service: Service, reason: str, last_check: LastCheck) -> None:
        # Both at once, because disabling a dead service that is not forced down blocks for a minute.
        settings = ServiceSettings(forced_down=True, disabled=True, disabled_reason=reason)
        self.set_service(service, settings, last_check)

    def set_service(self, service: Service, settings: ServiceSettings, last_check: LastCheck) -> None:
        service_writes.set_service(self._session, self._cells, service, settings, last_check)

    def disable(self, service: Service, reason: str, last_check: LastCheck) -> None:
        # By host, which takes no forced_down and searches no other cell.
        settings = ServiceSettings(service.forced_down, disabled=True, disabled_reason=reason)
        self._session.write(calls.set_status(service.host, settings), last_check)

    def set_excluded(self, service: Service, excluded: bool, last_check: LastCheck) -> None:
        self._placement.set_excluded(service, excluded, last_check)

    def evacuate(
        self, guest_id: str, landing: Landing, last_check: LastCheck, host: str | None = None
    ) -> str:
        headers = self._session.write(calls.evacuate(guest_id, landing, host), last_check)
        request_id = headers.get("x-compute-request-id") or headers.get("x-openstack-request-id")
        if not request_id:
            raise Unavailable(f"Nova accepted the evacuation of {guest_id} but gave no request id")
        return request_id

    def set_running(self, guest_id: str, running: bool, last_check: LastCheck) -> None:
        self._session.write(calls.set_running(guest_id, running), last_check)

    def set_allocation(self, guest_id: str, host: str, resources: Resources, last_check: LastCheck) -> None:
        self._placement.set_allocation(guest_id, host, resources, last_check)

    def reset_state(self, guest_id: str, to_active: bool, last_check: LastCheck) -> None:
        self._session.write(calls.reset_state(guest_id, to_active), last_check)

    def hard_reboot(self, guest_id: str, last_check: LastCheck) -> None:
        self._session.write(calls.hard_reboot(guest_id), last_check)

    def confirm_resize(self, guest_id: str, last_check: LastCheck) -> None:
        self._session.write(calls.confirm_resize(guest_id), last_check)

    def delete(self, guest_id: str, last_check: LastCheck) -> None:
        unless_deleted(guest_id, lambda: self._session.write(calls.delete(guest_id), last_check))

    def _first_service_list(self) -> None:
        try:
            self.service_list()
        except TimedOut:
            if not self._cells.one_hangs:
                raise
            self.service_list()

    def _try_a_guest(self) -> None:
        for guest in next(pages(self._session, calls.any_server(), SERVERS, replies.guest)):
            if "admin" not in self._session.ticket().roles:
                self.guest(guest.id)

    def _advice(self, refusal: Refused) -> str:
        if refusal.status == 406:
            return f'The cloud "{self._cloud}" is too old: {refusal} Upgrade it to Nova 22 or later.'
        if refusal.status == 403:
            return (
                f'The account of the cloud "{self._cloud}" lacks a right: {refusal} Give it the admin role.'
            )
        return f'The cloud "{self._cloud}" answered {refusal.status}: {refusal} Check its endpoints.'

    def _spelt(self, host: str) -> str:
        return self._directory.spelt(host)

    def _checked_guests(self, service: Service) -> tuple[Guest, ...]:
        listed = self._server_pages(service)
        guests = self._own(service, listed)
        # A host is in one cell, so one page that shows any of its guests shows them all.
        if not guests or len(listed) > 1:
            self._directory.service(service.host)
        return guests

    def _server_pages(self, service: Service) -> list[list[Guest]]:
        return list(pages(self._session, calls.servers_on(service.host), SERVERS, replies.guest))

    def _own(self, service: Service, listed: list[list[Guest]]) -> tuple[Guest, ...]:
        """Nova silently drops the host filter for an account that may not use it."""
        names = self._directory.names()
        own = {g.id: g for page in listed for g in page if names.same_host(g.host, service.host)}
        return tuple(replace(guest, host=service.host) for guest in own.values())

    def _history(
        self, guest_id: str, known: Collection[str]
    ) -> tuple[tuple[Request, ...], list[events.Action]]:
        actions = self._actions(guest_id)
        requests = tuple(self._request(guest_id, found) for found in events.evacuations_after(known, actions))
        return requests, actions

    def _have_moved_on(self, guest: Guest, requests: Sequence[Request], known: Collection[str]) -> bool:
        """Since they were read. The later parts of a trace would then be judged by an older state."""
        is_unexplained = guest.is_rebuilding and all(each.stage is Stage.FINISHED for each in requests[-1:])
        if is_unexplained and len(events.evacuations_after(known, self._actions(guest.id))) > len(requests):
            return True
        # A host may have begun one and failed, which takes away the allocation that named that host.
        unbegun = (each for each in requests if each.destination is None and not each.was_never_placed)
        return any(self._request(guest.id, each.id).destination for each in unbegun)

    def _actions(self, guest_id: str) -> list[events.Action]:
        # Nova lists the newest first, and breaks ties by row. Its times are too coarse to sort by.
        listed = pages_with_replies(self._session, calls.actions(guest_id), ACTIONS, events.action)
        return [action for page in listed for action in page]

    def _results(self, guest_id: str, action: events.Action) -> resizes.Results:
        call = calls.action(guest_id, action.request_id)
        return self._session.read(call, lambda reply: resizes.results(reply.body["instanceAction"]))

    def _was_begun(self, guest_id: str, request_id: str) -> bool:
        call = calls.action(guest_id, request_id)
        return self._session.read(call, lambda reply: events.was_begun(reply.body["instanceAction"]))

    def _request(self, guest_id: str, request_id: str) -> Request:
        call = calls.action(guest_id, request_id)
        request = self._session.read(call, lambda reply: events.request(reply.body["instanceAction"]))
        return replace(request, destination=request.destination and self._spelt(request.destination))

    def _guest(self, guest_id: str) -> Guest:
        guest = self._session.read(
            calls.server(guest_id), lambda reply: replies.guest(reply.body["server"], self._attached_at)
        )
        return replace(guest, host=self._spelt(guest.host))

    def _attached_at(self, guest_id: str) -> frozenset[str]:
        """Without this right the root disk counts as local, which can lose nothing."""
        try:
            return self._session.read(calls.attachments(guest_id), lambda r: replies.attached_devices(r.body))
        except Refused as refusal:
            if refusal.status != 403:
                raise
            return frozenset()
