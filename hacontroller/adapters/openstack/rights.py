"""Proves the account's rights and Nova's age. No request here can succeed in changing anything."""

import re
from collections.abc import Callable
from dataclasses import replace
from uuid import uuid4

from hacontroller.adapters.openstack import calls, replies, sight
from hacontroller.adapters.openstack.paging import SERVERS, pages
from hacontroller.adapters.openstack.session import Call, OpenStackSession
from hacontroller.core.model.facts import Guest, ServiceList
from hacontroller.errors import Refused, Unavailable
from hacontroller.foresight.findings import Finding, Findings, Level

_GRANT = (
    "Give the account the admin role, or let it pass the policy for this call. docs/install.md in the "
    "source lists the policies."
)
_UPGRADE = "Upgrade to Nova {} or later."
# By the first microversion that shows the lack to be over.
_LACKS = (
    (87, Level.FAULT, "lacks microversion 2.87, which every call uses", 22),
    (88, Level.WARNING, "may be Nova 21, where a failed rebuild deletes disks on shared storage", 22),
    (
        93,
        Level.WARNING,
        "may refuse a guest with a pending task, whose state is then reset before it moves",
        26,
    ),
)


def examine(session: OpenStackSession, service_list: Callable[[], ServiceList]) -> Findings:
    """Raises Unavailable if Keystone or Nova cannot be asked at all."""
    age = list(_age(session))
    yield from age
    yield from _rivals(session)
    if any(finding.level is Level.FAULT for finding in age):
        return
    for right, call in _reads().items():
        yield _try_read(session, right, call)
    # Each of these checks its policy first, and then finds that what is named does not exist.
    nobody = str(uuid4())
    yield _try_write(session, "update services", calls.update_nothing(nobody), 404, nobody)
    yield _try_write(session, "update allocations", calls.allocate_nothing(), 400, "consumer_uuid")
    excluding = _try_write(session, "update traits", calls.set_traits(nobody, (), 0), 404, nobody)
    # Without this right a recovery is only slower.
    yield replace(excluding, level=Level.WARNING) if excluding.level is Level.FAULT else excluding
    yield _evacuation(session, service_list)


def _reads() -> dict[str, Call]:
    return {
        "list services": calls.services(),
        "list hypervisors": calls.hypervisors(),
        "list aggregates": calls.aggregates(),
        "list every project's guests": calls.any_server(),
        "list server groups": calls.server_groups(),
        "list migrations": calls.migrations_of(calls.NO_GUEST),
        "read allocations": calls.allocations(calls.NO_GUEST),
        "read the free room": calls.candidates(),
    }


def _age(session: OpenStackSession) -> Findings:
    newest = _LACKS[-1][0]
    try:
        session.read(calls.aggregates_at(f"2.{newest}"), lambda _: None)
    except Refused as refusal:
        if refusal.status == 406:  # which comes before any policy
            said = re.search(r"maximum is 2\.(\d+)", str(refusal))
            yield from _lacks(int(said[1]) if said else 0)
            return
    yield Finding(Level.OK, "nova", "version", "it has all that hacontroller uses")


def _lacks(minor: int) -> Findings:
    nova = f"this Nova, at microversion 2.{minor}," if minor else "this Nova"
    for since, level, lack, release in _LACKS:
        if minor < since:
            yield Finding(level, "nova", "version", f"{nova} {lack}", _UPGRADE.format(release))


def _rivals(session: OpenStackSession) -> Findings:
    if "instance-ha" in session.ticket().service_types:
        what = "the catalog lists instance-ha, and two services that both evacuate can run a guest twice"
        remedy = "Stop Masakari's host monitors, or take these hosts out of its segments."
        yield Finding(Level.WARNING, "nova", "catalog", what, remedy)


def _evacuation(session: OpenStackSession, service_list: Callable[[], ServiceList]) -> Finding:
    """Nova finds the guest, checks the policy, and only then looks for the named host."""
    try:
        guest = _guest_to_ask_about(session, service_list())
    except (Refused, Unavailable) as error:
        remedy = _GRANT if isinstance(error, Refused) else "Fix that, and check again."
        return _unproven("evacuate", str(error), remedy)
    if guest is None:
        return _unproven("evacuate", "no guest runs on a live host", "Boot a guest, and check again.")
    nowhere = f"check-{uuid4().hex}.invalid"
    finding = _try_write(session, "evacuate", calls.evacuate_to_nowhere(guest.id, nowhere), 404, nowhere)
    is_hidden = f"{guest.id} could not be found" in finding.what
    return replace(finding, remedy=sight.REMEDY) if is_hidden else finding


def _guest_to_ask_about(session: OpenStackSession, service_list: ServiceList) -> Guest | None:
    """On a live host, a second reason for Nova to refuse. Another project's proves more than our own."""
    live = {service.host for service in service_list.services if service.up}
    own = None
    for page in pages(session, calls.some_servers(), SERVERS, replies.guest):
        for guest in (guest for guest in page if guest.host in live):
            if guest.project_id != session.ticket().project_id:
                return guest
            own = guest
    return own


def _try_read(session: OpenStackSession, right: str, call: Call) -> Finding:
    try:
        session.read(call, lambda _: None)
    except (Refused, Unavailable) as error:
        return _failed(right, error)
    return _granted(right)


def _try_write(session: OpenStackSession, right: str, call: Call, status: int, words: str) -> Finding:
    """Only the one refusal that comes after the policy counts as proof."""
    try:
        session.write(call, lambda: None)
    except (Refused, Unavailable) as error:
        proven = isinstance(error, Refused) and error.status == status and words in str(error)
        return _granted(right) if proven else _failed(right, error)
    return _unproven(right, "a request that cannot be met was accepted", "Check the endpoint and its proxy.")


def _granted(right: str) -> Finding:
    return Finding(Level.OK, "account", right, f"it may {right}")


def _failed(right: str, error: Refused | Unavailable) -> Finding:
    if isinstance(error, Refused) and error.status == 403:
        return Finding(Level.FAULT, "account", right, f"it may not {right}: {error}", _GRANT)
    remedy = "Check that the service runs, and its endpoint in the catalog."
    return Finding(Level.FAULT, "account", right, f"the attempt to {right} failed: {error}", remedy)


def _unproven(right: str, why: str, remedy: str) -> Finding:
    return Finding(
        Level.WARNING, "account", right, f"its right to {right} could not be checked: {why}", remedy
    )
