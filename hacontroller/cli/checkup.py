"""Examines each part of the set-up. One that cannot be reached is a finding, and the rest go on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from hacontroller.adapters.ceph import rights
from hacontroller.adapters.etcd.client import EtcdClient
from hacontroller.adapters.etcd.heartbeats import EtcdHeartbeats
from hacontroller.adapters.etcd.space import QUOTA_UNKNOWN, Space, read_space
from hacontroller.adapters.etcd.store import EtcdStore
from hacontroller.adapters.etcd.version import read_versions
from hacontroller.adapters.fencing.fencer import AgentFencer
from hacontroller.adapters.fencing.review import Review, review_devices
from hacontroller.adapters.openstack.nova import NovaCloud
from hacontroller.adapters.rabbit.broker import RabbitBroker
from hacontroller.cli import checkup_claims
from hacontroller.core.calls.ports import Fencer
from hacontroller.core.model.claims import Claims
from hacontroller.core.model.facts import Roster, Service
from hacontroller.core.model.names import match_names
from hacontroller.core.model.states import BrakeState, PauseState
from hacontroller.errors import Conflict, Refused, Unavailable, UserError
from hacontroller.foresight import findings, versions
from hacontroller.foresight.findings import Finding, Findings, Level
from hacontroller.journal.journal import Journal
from hacontroller.ports import Store
from hacontroller.settings import CephSettings, ControllerSettings

_DEVICES_AT_ONCE = 32
_FIX = "Fix that, and check again."
# A wrong address looks the same as a service that is down, so the remedy names both.
_ADDRESSES = {
    "etcd": "[etcd] endpoints",
    "nova": "auth_url in clouds.yaml, and in Keystone's catalog",
    "broker": "[recovery] transport_url",
}


@dataclass
class _Seen:
    """What the first parts learn for the later ones. None where it could not be read."""

    roster: Roster | None = None
    services: Sequence[Service] | None = None
    cloud: NovaCloud | None = None
    addresses: rights.Addresses | None = None

    @property
    def claims(self) -> dict[str, Claims]:
        return checkup_claims.of_beating_hosts(self.roster, self.services) if self.roster else {}


def examine(settings: ControllerSettings) -> list[Finding]:
    seen, policy = _Seen(), settings.policy
    return [
        *_part("etcd", lambda: _etcd(settings, seen)),
        *_part("nova", lambda: _nova(settings, seen)),
        *findings.of_project_ids("[recovery] priority_projects", policy.priority_projects),
        *findings.of_project_ids("[selection] exclude_projects", policy.exclude_projects),
        *_agents(seen),
        *checkup_claims.of_watches(seen.claims, policy),
        *_part("device", lambda: _devices(settings, seen)),
        *_part("broker", lambda: _broker(settings)),
        *_storage_fencing(settings, seen),
    ]


def _part(part: str, look: Callable[[], Findings], subject: str = "") -> Findings:
    try:
        yield from look()
    except (UserError, Unavailable, Refused) as error:
        what, _, remedy = str(error).partition(". ")
        usual = _FIX
        if isinstance(error, Unavailable):
            usual = _if_unreachable(part)
        elif isinstance(error, Refused) and error.status == 403:
            usual = (
                "Give the account the admin role. For a narrower role, docs/install.md in the source lists "
                "the rights."
            )
        yield Finding(Level.FAULT, part, subject or part, what, remedy or usual)


def _if_unreachable(part: str) -> str:
    address = f" If it runs, check the address and port in {_ADDRESSES[part]}." if part in _ADDRESSES else ""
    return f"Check that the service runs and can be reached from here.{address}"


def _failing_node(part: str, failure: str) -> Finding:
    what, _, remedy = failure.partition(". ")
    return Finding(Level.WARNING, part, "nodes", f"one node fails: {what}", remedy or _if_unreachable(part))


def _etcd_nodes(client: EtcdClient) -> Findings:
    clusters = defaultdict(list)
    for url, answer in client.survey().items():
        if isinstance(answer, Exception):
            yield _failing_node("etcd", f"{answer}" if url in f"{answer}" else f"at {url}, {answer}")
        else:
            clusters[answer].append(url)
    if len(clusters) > 1:
        one, other, *_ = (urls[0] for urls in clusters.values())
        what = f"{one} and {other} belong to different clusters, so two controllers could lead at once"
        yield Finding(Level.FAULT, "etcd", "endpoints", what, "List one cluster's nodes in [etcd] endpoints.")


def _etcd(settings: ControllerSettings, seen: _Seen) -> Findings:
    client = EtcdClient(settings.etcd)
    seen.roster = EtcdHeartbeats(client).read()
    yield from _etcd_nodes(client)
    store = EtcdStore(client)
    yield from _controllers(store)
    space = read_space(client)
    if not (space and space.full):  # a full etcd passes this check, which only deletes
        yield from _part("etcd", lambda: _write_right(store), "journal")
    yield _quota(space)
    yield from versions.of_versions(versions.ETCD, read_versions(client))
    for warning in client.warnings():
        what, _, remedy = warning.partition(". ")
        yield Finding(Level.WARNING, "etcd", "security", what, remedy)


def _quota(space: Space | None) -> Finding:
    if space and not space.warning and space.used_percent is not None:
        return Finding(Level.OK, "etcd", "quota", f"{space.used_percent}% of its space quota is used")
    what, _, remedy = ((space and space.warning) or QUOTA_UNKNOWN).partition(". ")
    return Finding(Level.FAULT if space and space.full else Level.WARNING, "etcd", "quota", what, remedy)


def _write_right(store: Store) -> Findings:
    """etcd checks the right to each write of a transaction first. No key ever has revision 1."""
    try:
        store.commit({"check": None}, expect={"check": 1}, term=None)
    except Conflict:
        yield Finding(Level.OK, "etcd", "journal", "the records can be read and written")


def _controllers(store: Store) -> Findings:
    journal = Journal(store)
    journal.refresh()
    records = journal.records
    if leader := store.leader():
        yield Finding(Level.OK, "etcd", "leader", f"{leader} leads")
    else:
        remedy = "Run `systemctl enable --now hacontroller` once the faults are fixed."
        yield Finding(Level.WARNING, "etcd", "leader", "no controller is running", remedy)
    if records.pause.state is PauseState.PAUSED:
        yield Finding(Level.WARNING, "etcd", "pause", "recovery is paused", "Run `hacontroller resume`.")
    if records.brake.state is BrakeState.ENGAGED:
        yield Finding(Level.WARNING, "etcd", "brake", "the storm brake is on", "See `hacontroller status`.")
    for key, why in sorted(records.unreadable.items()):
        yield Finding(
            Level.FAULT,
            "etcd",
            key,
            f"this record cannot be read, and is ignored: {why}",
            "Run `hacontroller explain record-unreadable`.",
        )


def _nova(settings: ControllerSettings, seen: _Seen) -> Findings:
    cloud = NovaCloud(settings.cloud)
    yield from cloud.examine()
    yield from versions.of_versions(versions.NOVA, [cloud.greatest_microversion()])
    seen.services = sorted(cloud.service_list().services, key=lambda service: service.host)
    seen.cloud = cloud
    if not seen.services:
        remedy = "Check the cloud and its region in clouds.yaml."
        yield Finding(Level.FAULT, "nova", "hosts", "Nova lists no compute host", remedy)


def _agents(seen: _Seen) -> Findings:
    if seen.services is None or seen.roster is None:
        what = "the agents are not checked, since that needs both etcd and Nova"
        yield Finding(Level.WARNING, "agent", "all", what, "Fix those, and check again.")
    else:
        yield from findings.of_agents(seen.services, seen.roster)


def _devices(settings: ControllerSettings, seen: _Seen) -> Findings:
    review = review_devices(settings.devices_file)
    for subject, flaw in review.flaws.items():
        what, _, remedy = flaw.partition(". ")
        yield Finding(Level.FAULT, "device", subject, f"{what}, so no controller would start", remedy or _FIX)
    if seen.services is not None:
        hosts = [service.host for service in seen.services]
        yield from findings.of_device_names(seen.services, match_names(review.names, hosts))
    yield from _ask_devices(AgentFencer(review.sound, settings.fence_timeout), review, seen)


def _ask_devices(fencer: Fencer, review: Review, seen: _Seen) -> Findings:
    hosts = [service.host for service in seen.services or ()]
    host_of = {name: host for host, name in match_names(review.names, hosts).spelling_of.items()}
    beating = match_names(seen.roster.beating if seen.roster else (), hosts).spelling_of

    def ask(name: str) -> list[Finding]:
        host = host_of.get(name, name)
        found = list(findings.of_readings(host, fencer.survey(name), host in beating))
        found += [Finding(Level.WARNING, "device", host, *doubt) for doubt in review.doubts(name)]
        if "probes:" not in review.flaws:
            found += _part(
                "probe", lambda: findings.of_probes(host, fencer.probe(name), host in beating), host
            )
        return found

    with ThreadPoolExecutor(_DEVICES_AT_ONCE) as pool:
        answers = [finding for found in pool.map(ask, sorted(fencer.levels())) for finding in found]
    yield from sorted(answers, key=lambda finding: finding.part)


def _storage_fencing(settings: ControllerSettings, seen: _Seen) -> Findings:
    ceph, patterns = settings.ceph, settings.policy.ceph_volume_backends
    if ceph is None:
        return
    yield from _part("ceph", lambda: _ceph(ceph, seen), "blocklist")
    yield from checkup_claims.of_addresses(seen.claims, seen.addresses)
    if cloud := seen.cloud:
        yield from _part(
            "cinder", lambda: checkup_claims.of_backends(cloud.some_volume_backends(), patterns), "backends"
        )


def _ceph(settings: CephSettings, seen: _Seen) -> Findings:
    seen.addresses = rights.read_addresses(settings)
    yield Finding(Level.OK, "ceph", "blocklist", "Ceph's blocklist can be read")
    yield from _part("ceph", lambda: rights.try_an_entry(settings), "changes")
    yield from _part("ceph", lambda: rights.try_the_osds(settings), "osds")


def _broker(settings: ControllerSettings) -> Findings:
    if settings.transport_urls:
        found = RabbitBroker(settings.transport_urls).survey()
        yield Finding(Level.OK, "broker", "transport_url", "the RabbitMQ of each cell accepts the login")
        yield from (_failing_node("broker", failure) for failure in found.failures)
        yield from versions.of_versions(versions.RABBITMQ, found.versions)
    else:
        what = (
            "transport_url is not set, so a fenced host with an old evacuation request in its RabbitMQ "
            "queue stays off until a person deletes that queue"
        )
        remedy = "Set [recovery] transport_url as in nova.conf."
        yield Finding(Level.WARNING, "broker", "transport_url", what, remedy)
