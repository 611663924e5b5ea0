"""Promises 3 and 5: the gate of putting a service back in use."""

from enum import Enum

from hacontroller.core.calls.reads import (
    ListOpenEvacuations,
)
from hacontroller.core.calls.writes import SetService
from hacontroller.core.model.facts import ServiceSettings
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import (
    HOST_CONTENTS_AGE,
    NOVA_DOWN_SECONDS,
)
from hacontroller.core.model.reasons import (
    EVACUATIONS_OPEN,
)
from hacontroller.core.model.records import PAUSE_KEY
from hacontroller.core.model.states import HostState
from hacontroller.core.safety import cut_off, death, holds, power_on, signs
from hacontroller.core.safety.gate import NOVA_UNREAD, Gate, Rule
from hacontroller.core.world import Permitted, Wait, World

ENABLED = ServiceSettings(forced_down=False, disabled=False, disabled_reason="")


class Enable(Enum):
    READMISSION = "our mark is taken off a host that is back"
    SPARE = "a healthy host that was set aside is needed"


def has_settled(world: World, host: Host) -> Wait | None:
    evidence, seconds = world.evidence, world.policy.settle_seconds
    began = evidence.moment(host.readmission.at) if host.readmission else world.now
    healthy_for = world.now - max(began, evidence.beating_since.get(host.name, world.now + 1))
    if healthy_for >= seconds and evidence.has_reported(host.name, after=world.now - NOVA_DOWN_SECONDS):
        return None
    return Wait("settling", f"It must now stay healthy for {seconds:g} s.", brief=True)


def is_source_of_no_open_evacuation(world: World, host: Host) -> Wait | None:
    """If such a guest ever moved back, the next start of nova-compute would destroy it."""
    after = world.evidence.moment(host.readmission.at if host.readmission else None)
    return no_evacuation_is_open(world, host, after)


def no_evacuation_is_open(world: World, host: Host, after: float) -> Wait | None:
    answer = world.evidence.read(ListOpenEvacuations, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return holds.evacuations_unknown(world, host.name)
    if answer.value:
        return Wait(EVACUATIONS_OPEN, f"Nova has open evacuation records from it ({len(answer.value)}).")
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
    return Wait("not-healthy", f"{host.name} is no spare.")


ENABLE: Gate[Host] = Gate(
    Rule(3, has_settled, only=(Enable.READMISSION,)),
    Rule(3, was_set_aside, only=(Enable.SPARE,)),
    Rule(1, is_healthy, only=(Enable.SPARE,)),
    Rule(3, power_on.readmission_is_wanted, only=(Enable.READMISSION,)),
    Rule(3, holds.has_its_storage),
    Rule(3, cut_off.is_not_blocklisted),
    Rule(3, holds.not_in_maintenance),
    Rule(3, holds.not_paused),
    Rule(5, is_source_of_no_open_evacuation),
)


def may_enable(world: World, host: Host, why: Enable) -> Permitted | Wait:
    """A readmission undoes our own changes to the service, and nobody else's."""
    service = signs.service_of(world, host.name)
    if service is None:
        return NOVA_UNREAD
    settings = ENABLED
    if why is Enable.READMISSION:
        settings = host.absence.service_before or ENABLED
        if not service.disabled_reason.startswith(signs.MARK):
            settings = ServiceSettings(settings.forced_down, service.disabled, service.disabled_reason)
    return ENABLE.objection(world, host, why) or Permitted(
        SetService(host.name, service, settings), relies_on=(host.key, PAUSE_KEY)
    )
