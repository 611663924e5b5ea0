"""Promises 1 and 5: the gates of powering a host on, and of enabling its service."""

from enum import Enum

from hacontroller.core.calls.reads import (
    FindUnansweredStart,
    ListGuests,
    ListOpenEvacuations,
    Peek,
    ReadHistory,
    ReadPower,
    ReadTrace,
)
from hacontroller.core.calls.writes import PowerOn, SetService
from hacontroller.core.model.evacuation import EVACUATIONS, Evacuation
from hacontroller.core.model.facts import ServiceSettings
from hacontroller.core.model.host import Host, Verb
from hacontroller.core.model.margins import (
    ANY_AGE,
    HOST_CONTENTS_AGE,
    NOVA_DOWN_SECONDS,
    OFF_AGE,
    QUEUE_AGE,
    RESTART_SECONDS,
    SERVICES_AGE,
)
from hacontroller.core.model.policy import Readmit
from hacontroller.core.model.reasons import (
    EVACUATIONS_OPEN,
    GUEST_UNREAD,
    MOVED_ALREADY,
    POWER_ON_FAILS,
    QUARANTINED,
)
from hacontroller.core.model.records import PAUSE_KEY, incident_key
from hacontroller.core.model.states import IN_FLIGHT, GuestState, HostState
from hacontroller.core.safety import death, holds, queues, signs
from hacontroller.core.safety import traced as guests
from hacontroller.core.safety.gate import NOVA_UNREAD, Gate, Rule, unknown
from hacontroller.core.safety.traced import Traced
from hacontroller.core.world import Permitted, Wait, World

ENABLED = ServiceSettings(forced_down=False, disabled=False, disabled_reason="")


class Boot(Enum):
    READMISSION = "a fenced host is brought back"
    RESTART = "we switched a returning host off to restart it, after it had read its queue"
    PACEMAKER = "Pacemaker asks, and fence_hacontroller sees only the journal"


class Enable(Enum):
    READMISSION = "our mark is taken off a host that is back"
    SPARE = "a healthy host that was set aside is needed"


def no_guest_is_moving(world: World, host: Host) -> Wait | None:
    """A booting nova-compute closes open evacuations, frees their capacity, and reads its queue."""
    stale = {evacuation.guest for evacuation, _ in world.records.queued_on(host.name)}
    for evacuation in world.records.in_flight.values():
        involved = (evacuation.source, *(request.host for request in evacuation.requests.abandoned))
        if host.name in involved or evacuation.guest in stale:
            return Wait("guests-moving", "Guests that it could harm are still moving.")
    return None


def nobody_else_moves_a_guest(world: World, host: Host) -> Wait | None:
    """An admin may evacuate a guest that we left where it was. Its record must show that first."""
    for evacuation in world.records.evacuations_of(host.incident or ""):
        if wait := is_where_we_left_it(world, evacuation):
            return wait
    return None


def moved_guests_are_on_record(world: World, host: Host) -> Wait | None:
    """If an admin moved one before we fenced the host, nothing else would look for its owner's start."""
    if queues.is_readable(world, host):
        return None
    unrecorded = queues.unrecorded_guests(world, host)
    if unrecorded is None:
        return evacuations_unknown(world, host.name)
    return Wait(MOVED_ALREADY, "Someone else has moved some of its guests.") if unrecorded else None


def is_where_we_left_it(world: World, evacuation: Evacuation) -> Wait | None:
    if evacuation.destination or evacuation.state in (*IN_FLIGHT, GuestState.DONE):
        return None
    listing = world.evidence.read(ListGuests, evacuation.source, max_age=SERVICES_AGE)
    if listing is None:
        return guests_unknown(world, evacuation.source)
    listed = next((guest for guest in listing.value if guest.id == evacuation.guest), None)
    if listed and listed.vm_state != "error" and not listed.task_state:
        return None
    answer = world.evidence.read(ReadTrace, evacuation.guest, max_age=HOST_CONTENTS_AGE)
    if answer is None:
        return unknown(world, guests.trace_of(evacuation), GUEST_UNREAD, evacuation.subject)
    guest = answer.value.guest
    if guest is None or not guest.host:
        return None
    if guest.host != evacuation.source or guests.no_request_is_under_way(
        world, Traced(evacuation, answer, guest)
    ):
        return Wait(MOVED_ALREADY, f"Someone else is moving {evacuation.subject}.")
    return None


def guests_unknown(world: World, name: str) -> Wait:
    if service := signs.service_of(world, name):
        return unknown(world, ListGuests(name, service), "guests-unread", f"The guests of {name}")
    return NOVA_UNREAD


def guests_records_are_readable(world: World, host: Host) -> Wait | None:
    if any(key.startswith(EVACUATIONS) for key in world.records.unreadable):
        message = "A guest's record cannot be read, and the host's boot could harm that guest."
        return Wait("record-unreadable", message, alert=True)
    return None


def harm(world: World, host: Host) -> Wait | None:
    """One stale rebuild breaks a guest, which can be repaired. Two, or an owner's start, run it twice."""
    for evacuation, request in world.records.queued_on(host.name):
        if not request.request or any(
            r.host != host.name for r in world.records.queued_for(evacuation.guest)
        ):
            message = f"A request in its queue could run {evacuation.subject} twice. {_purge(world, host)}"
            return Wait("stale-request", message, alert=True)
    return no_guest_is_moving(world, host)


def no_stale_request_is_recorded(world: World, host: Host) -> Wait | None:
    if stale := world.records.queued_on(host.name):
        message = f"Its queue holds a request that would harm {stale[0][0].subject}. {_purge(world, host)}"
        return Wait("stale-request", message, alert=not queues.is_readable(world, host))
    return None


def queue_is_accounted_for(world: World, host: Host) -> Wait | None:
    """If we did not see its service before our mark, the records of what its queue holds are lost too."""
    order = host.ordered(Verb.READMIT)
    if world.evidence.can_recall or host.absence.service_before or (order and order.queue_purged):
        return None
    message = f"The records of what its queue holds were lost. {_purge(world, host)}"
    return Wait("stale-request", message, alert=True)


def no_start_is_hidden(world: World, host: Host) -> Wait | None:
    """One that is found goes on its guest's record, and then `no_stale_request_is_recorded` objects."""
    for evacuation, has_one in queues.unchecked_guests(world, host):
        if has_one is not False:
            read = FindUnansweredStart(evacuation.guest)
            return unknown(world, read, GUEST_UNREAD, f"The actions of {evacuation.subject}")
    return None


def queue_is_clean(world: World, host: Host) -> Wait | None:
    """By the last look, however old. `queue_was_just_read` asks for a new one when all else is ready."""
    return _look_at_queue(world, host, ANY_AGE)


def queue_was_just_read(world: World, host: Host) -> Wait | None:
    return _look_at_queue(world, host, QUEUE_AGE)


def _look_at_queue(world: World, host: Host, max_age: float) -> Wait | None:
    evidence, order = world.evidence, host.ordered(Verb.READMIT)
    unreadable = evidence.trouble(Peek, host.name)
    if not evidence.can_recall or (unreadable and order and order.queue_purged):
        return None
    queue = queues.queue_of(world, host, max_age)
    if queue is None or unreadable:
        return unknown(world, Peek(host.name), "queue-unread", f"The queue of {host.name}")
    for message in queue.value.messages:
        stale = queues.is_stale(world, host, message)
        if stale is None:
            return unknown(world, ReadHistory(message.guest), GUEST_UNREAD, f"Guest {message.guest}")
        if stale:
            return Wait("recalling", "The stale requests in its queue are being recalled.")
    if queue.value.consumers:
        return Wait(
            "still-connected", "RabbitMQ has not dropped its connection yet, which may hold requests."
        )
    return None


def _purge(world: World, host: Host) -> str:
    if queues.is_readable(world, host):
        return "Waiting to recall it."
    verb = "Fix" if world.evidence.can_recall else "Set"
    return (
        f"{verb} transport_url, or purge the queue compute.{host.name} and run "
        f"`hacontroller host readmit --queue-purged {host.name}`."
    )


def quarantine(host: Host, cause: str) -> Wait:
    message = (
        f"Quarantined, because {cause}. When it is repaired, run `hacontroller host readmit {host.name}`."
    )
    return Wait(QUARANTINED, message, alert=True)


def readmission_is_wanted(world: World, host: Host) -> Wait | None:
    if host.absence.quarantine:
        return quarantine(host, host.absence.quarantine)
    if world.policy.readmit_mode is Readmit.MANUAL:
        return _needs_an_order(host, "readmission is manual")
    if host.absence.service_before is None:
        return _needs_an_order(host, "it is not known whether an operator had disabled it")
    return None


def nobody_is_working_on_it(world: World, host: Host) -> Wait | None:
    absence = host.absence
    if absence.keep_off:
        return _needs_an_order(host, absence.keep_off)
    if absence.confirmed_by:
        return _needs_an_order(host, f"{absence.confirmed_by} confirmed it off in person")
    if absence.service_before and absence.service_before.disabled:
        return _needs_an_order(host, "an operator had disabled it")
    return None


def _needs_an_order(host: Host, cause: str) -> Wait | None:
    if host.ordered(Verb.READMIT):
        return None
    return Wait(
        "readmit-needed", f"It waits for `hacontroller host readmit {host.name}`, because {cause}.", True
    )


def it_was_just_restarted(world: World, host: Host) -> Wait | None:
    """It had read its queue. The longer it is off, the more may have come, and it must be readmitted anew."""
    if host.readmission and abs(world.now - host.readmission.at) <= RESTART_SECONDS:
        return None
    return Wait(POWER_ON_FAILS, "It has been off for too long since its restart began.", alert=True)


def device_works(world: World, host: Host) -> Wait | None:
    """Once a power-on has been tried the host may be on, and its guests can no longer go elsewhere."""
    evidence = world.evidence
    is_silent = evidence.fell_short(ReadPower, host.name)
    if evidence.off_run(host.name, max_age=OFF_AGE) and not is_silent:
        return None
    read = ReadPower(host.name, evidence.device_of(host.name) or "")
    return Wait("device-unread", "Its fence device does not answer.", needs=read, brief=not is_silent)


def recovery_does_not_hold_it(world: World, host: Host) -> Wait | None:
    """A watched host that is off may be losing its guests this instant, whatever its record says yet."""
    if host.state is HostState.DEPARTED:
        return Wait(
            "shut-down", "It was shut down cleanly, and someone may be working on it. Power it on by hand."
        )
    if host.state is not HostState.UNWATCHED:
        return Wait("recovering", "Recovery brings it back when that is safe. See `hacontroller status`.")
    return None


POWER_ON: Gate[Host] = Gate(
    # Its boot can harm no guest.
    Rule(1, no_guest_is_moving, only=(Boot.READMISSION,)),
    Rule(1, holds.not_cancelled, unless=(Boot.PACEMAKER,)),
    Rule(1, queue_is_clean, only=(Boot.READMISSION,)),
    Rule(1, no_stale_request_is_recorded, only=(Boot.READMISSION,)),
    Rule(1, queue_is_accounted_for, only=(Boot.READMISSION,)),
    Rule(1, no_start_is_hidden, only=(Boot.READMISSION,)),
    Rule(1, it_was_just_restarted, only=(Boot.RESTART,)),
    # It is ours to switch on.
    Rule(1, readmission_is_wanted, unless=(Boot.PACEMAKER,)),
    Rule(1, holds.not_in_maintenance),
    Rule(1, nobody_is_working_on_it, unless=(Boot.PACEMAKER,)),
    Rule(1, holds.not_paused),
    Rule(1, recovery_does_not_hold_it, only=(Boot.PACEMAKER,)),
    Rule(1, holds.has_a_device),
    Rule(1, holds.device_is_its_own),
    Rule(3, device_works, only=(Boot.READMISSION,)),
    # Our records are whole, and still true.
    Rule(4, guests_records_are_readable, only=(Boot.READMISSION,)),
    Rule(4, holds.journal_is_complete, only=(Boot.READMISSION,)),
    Rule(4, holds.nova_lists_it, unless=(Boot.PACEMAKER,)),
    Rule(4, holds.nova_shows_our_mark, unless=(Boot.PACEMAKER,)),
    Rule(1, nobody_else_moves_a_guest, only=(Boot.READMISSION,)),
    Rule(1, moved_guests_are_on_record, only=(Boot.READMISSION,)),
    Rule(1, queue_was_just_read, only=(Boot.READMISSION,)),
)


def may_power_on(world: World, host: Host, why: Boot) -> Permitted | Wait:
    return POWER_ON.objection(world, host, why) or Permitted(
        PowerOn(host.name, world.evidence.device_of(host.name) or ""),
        relies_on=(host.key, incident_key(host.incident or ""), PAUSE_KEY),
    )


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
    answer = world.evidence.read(ListOpenEvacuations, host.name, max_age=HOST_CONTENTS_AGE, after=after)
    if answer is None:
        return evacuations_unknown(world, host.name)
    if answer.value:
        return Wait(EVACUATIONS_OPEN, f"Nova has open evacuation records from it ({len(answer.value)}).")
    return None


def evacuations_unknown(world: World, name: str) -> Wait:
    if service := world.evidence.service(name, max_age=ANY_AGE):
        return unknown(
            world, ListOpenEvacuations(name, service), "evacuations-unread", f"The evacuations from {name}"
        )
    return NOVA_UNREAD


def is_healthy(world: World, host: Host) -> Wait | None:
    """A change to a dead host's service blocks for a minute, and could undo its mark-down."""
    reports, service = death.fresh_reports(world), signs.service_of(world, host.name)
    reporting = reports and service and service.up and host.name not in reports.late
    if reporting and host.state in (HostState.UP, HostState.UNWATCHED):
        return None
    return Wait("not-healthy", f"{host.name} is not healthy.")


def was_set_aside(world: World, host: Host) -> Wait | None:
    service = signs.service_of(world, host.name)
    if service and (signs.is_a_spare(world, service) or signs.bears_our_old_mark(service)):
        return None
    return Wait("not-healthy", f"{host.name} is no spare.")


ENABLE: Gate[Host] = Gate(
    Rule(3, has_settled, only=(Enable.READMISSION,)),
    Rule(3, was_set_aside, only=(Enable.SPARE,)),
    Rule(1, is_healthy, only=(Enable.SPARE,)),
    Rule(3, readmission_is_wanted, only=(Enable.READMISSION,)),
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
