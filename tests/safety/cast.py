"""The hosts, calls and answers that the tables are written with, and the changes that several share."""

from dataclasses import replace

from hacontroller.core.calls.call import CLOUD
from hacontroller.core.calls.reads import (
    ListIncoming,
    ListOpenEvacuations,
    Probe,
    ReadAggregates,
    ReadBlocklist,
    ReadPower,
    ReadVolumes,
)
from hacontroller.core.model.evacuation import Abandoned, Evacuation
from hacontroller.core.model.facts import (
    Blocklist,
    Guest,
    Migration,
    Power,
    PowerReading,
    Probing,
    Request,
    Service,
    ServiceSettings,
    Stage,
    Trace,
)
from hacontroller.core.model.host import (
    Absence,
    Blocklisting,
    Devices,
    Fencing,
    Host,
    Order,
    Phase,
    Readmission,
    StorageAccess,
)
from hacontroller.core.model.records import Incident, Pause
from hacontroller.core.model.states import HostState, IncidentState, PauseState
from hacontroller.core.safety.traced import Traced, trace_of
from hacontroller.errors import Unavailable
from tests.safety.scene import (
    ENABLED,
    LONG_AGO,
    NOVA_CLOCK_ERROR,
    Machine,
    Scene,
    ago,
    called,
    device_of,
    evacuation,
    host,
    incident,
    leader,
    nova,
    other,
    others,
    outcome_of,
    policy,
    reporting,
    scene,
    trace,
)

HOST, OTHER, GUEST, INCIDENT = "compute1", "compute2", "web-1", "incident-1"
FAILED = Unavailable("it timed out")
SERVICE = Service(f"id-{HOST}", HOST, False, False, False, "", None)  # only to name the host in a call

POWER, OTHERS_POWER = ReadPower(HOST, device_of(HOST)), ReadPower(OTHER, device_of(OTHER))
ON, OFF, MUTE = PowerReading(Power.ON, "bmc"), PowerReading(Power.OFF, "bmc"), PowerReading(Power.UNKNOWN)
PROBE, OTHERS_PROBE = Probe(HOST, device_of(HOST)), Probe(OTHER, device_of(OTHER))
NO_ANSWER, ANSWER, NO_PROBES, DUMP = Probing(1), Probing(1, "10.0.0.1"), Probing(0), Probing(1, dump_age=5)
AGGREGATES, OPEN_EVACUATIONS = ReadAggregates(CLOUD), ListOpenEvacuations(HOST, SERVICE)
BLOCKLIST, VOLUMES = ReadBlocklist(CLOUD), ReadVolumes(GUEST)
ADDRESSES, OTHERS_ADDRESSES = ("192.0.2.1", "2001:db8::1"), ("192.0.2.2",)
CEPH_POOL, LVM_POOL = "cinder@ceph#volumes", "cinder@lvm#volumes"

MARKED = ServiceSettings(True, True, f"hacontroller: incident {INCIDENT}")
MARKED_EARLIER = ServiceSettings(True, True, "hacontroller: incident incident-0")
FORCED_DOWN = ServiceSettings(True, True, "the disks are being replaced")
DISABLED = ServiceSettings(False, True, "the disks are being replaced")
WEB = Guest(GUEST, GUEST, HOST, "active", None)


def healthy(name):
    devices = Devices(proven_levels=("bmc", "outlet"), probes_proven=True)
    return Machine(Host(name=name, state=HostState.UP, boot_id="boot-1", devices=devices))


def volumes_on(*backends, read=2):
    return called(VOLUMES, {read: {f"volume-{number}": backend for number, backend in enumerate(backends)}})


def key_went(when, of=host):
    return of(beats={LONG_AGO: "boot-1", when: None})


def died(when, of=host):
    """Its key went then, a lease after its last report."""
    return key_went(when, of), of(reports=reporting(until=when + 6))


def long_dead(of=host):
    """For longer than its last word to Nova can take."""
    return died(140, of), of(fencing=Fencing(ago(130)))


def came_on(when, of=host):
    reports = (*reporting(until=106), *reporting(since=when))
    return of(beats={LONG_AGO: "boot-1", 100: None, when: "boot-2"}, reports=reports)


def service_is(settings, since=89, of=host):
    return of(service={LONG_AGO: ENABLED, since: settings})


def relisted(when):
    """Its cell was away for a while until then."""
    return host(service={LONG_AGO: ENABLED, when + 20: None, when: ENABLED})


def ordered(verb, taken=90, **details):
    """The operator's clock is an hour behind, which must not matter."""
    taken_at = taken and ago(taken)
    by_nova = taken_at and taken_at + NOVA_CLOCK_ERROR
    return host(order=Order(verb, "alice", ago(3600), taken_at=taken_at, taken_at_by_nova=by_nova, **details))


def _fenced(of, incident_id):
    absence = Absence(ago(90), off_level="bmc", service_before=ENABLED)
    mark = ServiceSettings(True, True, f"hacontroller: incident {incident_id}")
    record = of(state=HostState.FENCED, since=ago(90), incident=incident_id, fencing=Fencing(ago(90)))
    return died(100, of), record, of(absence=absence), service_is(mark, of=of)


def blocklisted(when=95, instead_of_power=False, addresses=ADDRESSES, of=host):
    """By its record. `ceph_lists` says what Ceph shows."""
    return of(blocklisting=Blocklisting(addresses, "boot-1", ago(when), instead_of_power, boot_known_at=50))


def ceph_lists(addresses, enforced=None, read=3):
    enforced = addresses if enforced is None else enforced
    return called(BLOCKLIST, {read: Blocklist(frozenset(addresses), frozenset(enforced))})


def left_with(name, request="req-0", queued=True):
    return Abandoned(name, request, at=ago(80), absence=ago(90), queued=queued)


def requested(stage, destination=None, **details):
    return trace(requests=(Request("req-1", stage, destination, **details),))


def rebuilt_elsewhere(earlier=Stage.REBUILDING):
    return trace(requests=(Request("req-1", earlier, HOST), Request("req-2", Stage.FINISHED, OTHER)))


def another_guest(state, source, *abandoned, guest="db-1"):
    def add(before):
        record = Evacuation(incident="incident-2", guest=guest, name=guest, source=source, wants_running=True)
        record = replace(record, state=state, requests=replace(record.requests, abandoned=abandoned))
        return replace(before, records=(*before.records, record))

    return add


def subject(world, scene):
    return world.records.hosts[scene.host.record.name]


def traced(scene):
    answer = outcome_of(trace_of(scene.evacuation), scene.traced, scene.trace)
    return Traced(scene.evacuation, answer, scene.trace.guest)


# Changes that several tables make.
PAUSED = scene(records=(Pause(state=PauseState.PAUSED),))
PAUSE_UNREADABLE = scene(unreadable=("pause",))
IN_MAINTENANCE = host(in_maintenance=True)
OPEN_INCIDENT = (
    host(incident=INCIDENT),
    scene(
        incident=Incident(
            id=INCIDENT, host=HOST, opened_at=ago(90), opened_revision=50, state=IncidentState.RECOVERING
        )
    ),
)
CANCELLED = OPEN_INCIDENT, incident(state=IncidentState.CANCELLED)
INCIDENT_UNREADABLE = OPEN_INCIDENT, scene(unreadable=(f"incidents/{INCIDENT}",))
# Nova has begun to list another host that the same entry of the devices file fits.
NAMESAKE = scene(bystanders=(healthy("compute3"), replace(healthy(f"{HOST}.lab"), levels=None)))
NOVA_NEVER_READ, NOVA_READ_9_S_AGO = nova(last_read=None), nova(last_read=9)
NOVA_FAILS = nova(failed=(0.5,))
OTHERS_WERE_LATE = others(reports=(*reporting(until=172), *reporting(since=142)))
REPORTED_12_S_AGO = key_went(10), host(reports=reporting(until=12))
OTHERS_NOT_HEARD_SINCE = died(10), others(reports=reporting(until=12))
AFTER_A_GAP = leader(gap_ended=20, revision_then=60)  # which came after the incident was opened
OTHER_IS_FENCED = (
    _fenced(other, "incident-2"),
    called(OTHERS_POWER, {12: OFF, 4: OFF, 1: OFF}),
    called(OTHERS_PROBE, {2: NO_ANSWER}),
)
WITH_CEPH = (
    policy(storage_fencing=True, ceph_volume_backends=("*@ceph#*",)),
    host(storage=StorageAccess(ADDRESSES, "boot-1", ephemeral_disks_on_ceph=True)),
    other(storage=StorageAccess(OTHERS_ADDRESSES, "boot-1", ephemeral_disks_on_ceph=True)),
    ceph_lists(()),
)
STORAGE_FENCING_IS_OFF = policy(storage_fencing=False)
INCOMING = ListIncoming(HOST, SERVICE)
OTHER_LOST_ITS_STORAGE = other(storage=StorageAccess(lost="nfs"))
STORAGE_IS_LOST = host(storage=StorageAccess(ADDRESSES, "boot-1", lost="ceph"))
CEPH_FAILS = called(BLOCKLIST, {3: FAILED})
# In place of the power-off of a fenced host.
ONLY_CUT_OFF = (
    WITH_CEPH,
    blocklisted(instead_of_power=True),
    ceph_lists(ADDRESSES),
    host(off_level=""),
    called(POWER, {4: MUTE}),
    volumes_on(CEPH_POOL),
)
OTHER_IS_CUT_OFF = (
    OTHER_IS_FENCED,
    WITH_CEPH,
    blocklisted(instead_of_power=True, addresses=OTHERS_ADDRESSES, of=other),
    ceph_lists((*ADDRESSES, *OTHERS_ADDRESSES)),
    other(off_level=""),
    called(OTHERS_POWER, {4: MUTE}),
)
OTHERS_OFF_IS_OLD = called(OTHERS_POWER, {19: OFF, 16: OFF})
IS_REBUILDING, CLAIMED = trace(task_state="rebuilding"), trace(allocated_on=frozenset({HOST, OTHER}))
LATE_FAILURE_THEN_NO_HOST = trace(
    requests=(Request("req-0", Stage.FAILED, OTHER), Request("req-1", Stage.UNSCHEDULED, error="NoValidHost"))
)
ALLOCATED_ELSEWHERE = trace(allocated_on=frozenset({OTHER}))
OVERTAKEN = trace(
    requests=(Request("req-0", Stage.SCHEDULED), Request("req-1", Stage.FINISHED, HOST)),
    allocated_on=frozenset({HOST, OTHER}),
)
MIGRATING = trace(task_state="migrating", migration=Migration("running", OTHER))
WITH_GUEST = (
    scene(evacuation=Evacuation(incident=INCIDENT, guest=GUEST, name=GUEST, source=HOST, wants_running=True)),
    evacuation(since=ago(60)),
    scene(trace=Trace((), frozenset({HOST}), WEB)),
)

# The life of the host.
HEALTHY = Scene(healthy(HOST), healthy(OTHER), (healthy("compute3"), healthy("compute4"))).but(
    called(AGGREGATES, {5: ()})
)
SILENT = HEALTHY.but(died(100), host(state=HostState.SUSPECT), called(PROBE, {2: NO_ANSWER}))
FENCED = SILENT.but(_fenced(host, INCIDENT), OPEN_INCIDENT, called(POWER, {12: OFF, 4: OFF, 1: OFF}))
CUT_OFF = FENCED.but(ONLY_CUT_OFF)
RETURNING = FENCED.but(
    came_on(60),
    host(state=HostState.RETURNING, readmission=Readmission(Phase.TIDY, ago(60))),
    called(POWER, {}),
)
