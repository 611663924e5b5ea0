"""Promises 3 and 5: the gates of taking a service out of use for maintenance, and of putting one back."""

from dataclasses import replace
from enum import Enum

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import (
    ListOpenEvacuations,
    ListReopening,
    ReadServices,
)
from hacontroller.core.calls.writes import Disable, SetService
from hacontroller.core.model.facts import Service, ServiceSettings
from hacontroller.core.model.host import Host, Phase
from hacontroller.core.model.margins import (
    HOST_CONTENTS_AGE,
    NOVA_DOWN_SECONDS,
    SERVICES_AGE,
)
from hacontroller.core.model.reasons import (
    EVACUATIONS_OPEN,
    MAY_HAVE_STARTED,
)
from hacontroller.core.model.records import PAUSE_KEY
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import boot_harm, cut_off, death, holds, power_on, queues, signs
from hacontroller.core.safety.gate import NOVA_UNREAD, Gate, Rule, unknown
from hacontroller.core.safety.start import may_tidy
from hacontroller.core.world import Permitted, Wait, World

ENABLED = ServiceSettings(forced_down=False, disabled=False, disabled_reason="")
MAINTENANCE_MARK = "hacontroller: maintenance"  # how the disabled reason begins. It is public.


class Enable(Enum):
    READMISSION = "our mark is taken off a host that is back"
    MARK_UP = "a host that is back has guests to start, and stays disabled"
    SPARE = "a healthy host that was set aside is needed"
    MAINTENANCE = "the maintenance for which we disabled it has ended"


def bears_maintenance_mark(service: Service | None) -> bool:
    return service is not None and service.disabled and service.disabled_reason.startswith(MAINTENANCE_MARK)


def has_settled(world: World, host: Host) -> Wait | None:
    evidence, seconds = world.evidence, world.policy.settle_seconds
    began = evidence.moment(host.readmission.at) if host.readmission else world.now
    healthy_for = world.now - max(began, evidence.beating_since.get(host.name, world.now + 1))
    if healthy_for >= seconds and evidence.has_reported(host.name, after=world.now - NOVA_DOWN_SECONDS):
        return None
    return Wait("settling", f"The host must now stay healthy for {seconds:g} s.", brief=True)


def is_checking_its_guests(world: World, host: Host) -> Wait | None:
    """So its nova-compute has reported in this boot, and none of its guests will be evacuated any more."""
    back, boot_id = host.readmission, world.evidence.beating.get(host.name)
    if back and back.phase is Phase.TIDY and boot_id is not None and boot_id == back.boot_id:
        return None
    return Wait("not-healthy", f"{host.name} is not back yet.", brief=True)


def is_source_of_no_open_evacuation(world: World, host: Host) -> Wait | None:
    """If such a guest ever moved back, the next start of nova-compute would destroy it."""
    after = world.evidence.moment(host.readmission.at if host.readmission else None)
    landed_at = (
        world.evidence.moment(each.since)
        for left in world.records.evacuations_in_absence(host)
        for each in world.records.evacuations_of_guest(left.guest)
        if each.destination and not each.is_open
    )
    return no_evacuation_is_open(world, host, max(after, queues.emptied_at(world, host), *landed_at))


def no_guest_is_still_leaving(world: World, host: Host) -> Wait | None:
    """Its boot has closed that evacuation, and the end of the rebuild opens it again.

    So does a rebuild from the guest's next host, since a request takes over any record that was left unused.
    """
    once_here = {each.guest for each in world.records.evacuations_in_absence(host)}
    for each in world.records.in_flight.values():
        is_involved = each.source == host.name or each.guest in once_here
        if is_involved and each.code != MAY_HAVE_STARTED:  # which has ended, in an error
            return Wait("guests-moving", f"The host's guest {each.subject} is still being evacuated.")
    return None


def no_unrecorded_rebuild_may_reopen_one(world: World, host: Host) -> Wait | None:
    """The same, by Nova's word. An admin may have sent that guest on, or our records may be lost."""
    service, after = signs.service_of(world, host.name), world.evidence.beating_since.get(host.name, 0)
    answer = world.evidence.read(ListReopening, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if service is None:
        return NOVA_UNREAD
    if answer is None:
        what = f"The evacuations from {host.name}"
        return unknown(world, ListReopening(host.name, service), "evacuations-unread", what)
    if answer.value:
        return Wait("guests-moving", f"The host's former guest {min(answer.value)} is being rebuilt.")
    return None


def no_evacuation_is_open(world: World, host: Host, after: float) -> Wait | None:
    answer = world.evidence.read(ListOpenEvacuations, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return holds.evacuations_unknown(world, host.name)
    if answer.value:
        return Wait(
            EVACUATIONS_OPEN, f"Nova has open evacuation records from this host ({len(answer.value)})."
        )
    return None


def is_healthy(world: World, host: Host) -> Wait | None:
    """A change to a dead host's service blocks for a minute, and could undo its mark-down."""
    reports, service = death.fresh_reports(world), signs.service_of(world, host.name)
    reporting = reports and service and service.up and host.name not in reports.late
    if reporting and host.state in (HostState.UP, HostState.UNWATCHED):
        return None
    return Wait("not-healthy", f"{host.name} is not healthy.")


def was_set_aside(world: World, host: Host) -> Wait | None:
    service = signs.service_of(world, host.name)
    if service and (signs.is_a_spare(world, service) or signs.was_set_aside_by_us(service)):
        return None
    return Wait("not-healthy", f"{host.name} is not a spare host.")


def we_disabled_it_for_maintenance(world: World, host: Host) -> Wait | None:
    """Our record and Nova must agree. With the mark alone, the record of the maintenance may be lost."""
    if host.disabled_for_maintenance and bears_maintenance_mark(signs.service_of(world, host.name)):
        return None
    return Wait(
        "still-disabled", f"hacontroller did not disable {host.name}, so it does not enable that host."
    )


def is_back_in_service(world: World, host: Host) -> Wait | None:
    """`host readmit` records a host as up, even if it is dead or has guests to start after a reboot."""
    runs = host.name in world.evidence.beating and not signs.has_another_boot(world, host)
    if (host.state is HostState.UP and runs) or (host.state is HostState.UNWATCHED and not host.forgotten):
        return None
    return Wait("not-healthy", f"{host.name} is not back in service.")


def reports_now(world: World, host: Host) -> Wait | None:
    """A change to a dead host's service blocks for a minute, and looks like a report."""
    reports, service = death.fresh_reports(world), signs.service_of(world, host.name)
    if reports and service and service.up and not reports.is_overdue(host.name):
        return None
    return Wait("not-healthy", f"{host.name} does not report to Nova.")


def service_was_read_last(world: World, host: Host) -> Wait | None:
    """An operator may disable it and then readmit it. Its evacuations are asked for after that order."""
    answer = world.evidence.read(ListOpenEvacuations, host.name, max_age=HOST_CONTENTS_AGE)
    return _services_were_read(world, after=answer.asked_at) if answer else None


def _services_were_read(world: World, after: float) -> Wait | None:
    if world.evidence.reports(max_age=SERVICES_AGE, after=after):
        return None
    return replace(NOVA_UNREAD, needs=ReadServices(CLOUD))


ENABLE: Gate[Host] = Gate(
    Rule(3, has_settled, only=(Enable.READMISSION,)),
    Rule(3, was_set_aside, only=(Enable.SPARE,)),
    Rule(1, is_healthy, only=(Enable.SPARE,)),
    Rule(3, we_disabled_it_for_maintenance, only=(Enable.MAINTENANCE,)),
    Rule(3, is_back_in_service, only=(Enable.MAINTENANCE,)),
    Rule(1, reports_now, only=(Enable.MAINTENANCE,)),
    Rule(3, power_on.readmission_is_wanted, only=(Enable.READMISSION,)),
    Rule(1, is_checking_its_guests, only=(Enable.MARK_UP,)),
    # A restart, which would end a second copy, needs forced_down.
    Rule(1, boot_harm.no_stale_request_is_recorded, only=(Enable.MARK_UP,)),
    Rule(3, holds.has_its_storage, unless=(Enable.MARK_UP,)),
    Rule(3, cut_off.is_not_blocklisted),
    Rule(3, holds.not_in_maintenance, unless=(Enable.MARK_UP,)),
    Rule(3, holds.not_paused),
    Rule(5, no_guest_is_still_leaving, unless=(Enable.MARK_UP,)),
    Rule(5, is_source_of_no_open_evacuation),
    Rule(5, no_unrecorded_rebuild_may_reopen_one, only=(Enable.READMISSION,)),
    Rule(3, service_was_read_last, only=(Enable.MAINTENANCE,)),
)


def may_enable(world: World, host: Host, why: Enable) -> Permitted | Wait:
    """A readmission undoes our own changes to the service, and nobody else's."""
    service = signs.service_of(world, host.name)
    if service is None:
        return NOVA_UNREAD
    settings = ENABLED
    if why is Enable.MARK_UP:
        settings = ServiceSettings(False, True, signs.mark_of(host) + signs.MARKED_UP)
    elif why is Enable.READMISSION:
        settings = host.absence.service_before or ENABLED
        if not service.disabled_reason.startswith(signs.MARK):
            settings = ServiceSettings(settings.forced_down, service.disabled, service.disabled_reason)
    return ENABLE.objection(world, host, why) or Permitted(
        SetService(host.name, service, settings, why is Enable.MARK_UP), relies_on=(host.key, PAUSE_KEY)
    )


def operator_asked_to_disable_it(world: World, host: Host) -> Wait | None:
    if host.state is HostState.MAINTENANCE and host.maintenance and host.maintenance.disables_service:
        return None
    return Wait("maintenance", f"No maintenance asks for {host.name} to be disabled now.")


def was_read_since_the_order(world: World, host: Host) -> Wait | None:
    """An operator may disable it by hand, and give the order a moment later."""
    taken_at = host.maintenance.counted_at if host.maintenance else None
    return NOVA_UNREAD if taken_at is None else _services_were_read(world, world.evidence.moment(taken_at))


def nobody_has_disabled_it(world: World, host: Host) -> Wait | None:
    """Our mark would replace their reason, and we would later enable what they had disabled."""
    service = signs.service_of(world, host.name)
    if service and service.disabled:
        return Wait("maintenance", f"{host.name} is disabled already.")
    return None


DISABLE: Gate[Host] = Gate(
    Rule(3, operator_asked_to_disable_it),
    Rule(3, was_read_since_the_order),
    Rule(3, nobody_has_disabled_it),
    Rule(1, reports_now),
)


def may_disable(world: World, host: Host) -> Permitted | Wait:
    """The call is harmless, so it passes the gate of all such calls too."""
    service = signs.service_of(world, host.name)
    if service is None:
        return NOVA_UNREAD
    why = f": {host.maintenance.reason}" if host.maintenance and host.maintenance.reason else ""
    return DISABLE.objection(world, host) or may_tidy(
        world, Disable(host.name, service, MAINTENANCE_MARK + why)
    )
