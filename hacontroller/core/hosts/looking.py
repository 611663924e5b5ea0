"""The reads that several decisions about a host ask for."""

from hacontroller.core.calls.reads import ListGuests, Probe, ReadPower
from hacontroller.core.calls.writes import PowerOff
from hacontroller.core.model.facts import Guest
from hacontroller.core.model.host import Host
from hacontroller.core.model.margins import ANY_AGE, DEVICE_TRIED_AGE
from hacontroller.core.safety import off_proof, signs
from hacontroller.core.world import Steps, World


def read_power(world: World, host: Host, every: float, after: float = 0) -> Steps:
    """An "off" that is not yet steady is read again at the first moment that can confirm it."""
    evidence = world.evidence
    device = evidence.device_of(host.name)
    if device is None or evidence.is_running(PowerOff, host.name):
        return
    if run := evidence.off_run(host.name, max_age=DEVICE_TRIED_AGE):
        seconds = off_proof.steady_seconds(world, host, run)
        if run.lasted < seconds and not run.broken and world.now >= run.began_at + seconds:
            after = max(after, run.began_at + seconds)
    yield from world.ask(
        ReadPower(host.name, device), every, max(after, evidence.beating_since.get(host.name, 0))
    )


def probe(world: World, host: Host, every: float) -> Steps:
    if device := world.evidence.device_of(host.name):
        after = signs.watched_from(world, host)
        known = signs.probing(world, host.name, after)
        if known is None or known.probes or world.policy.kdump_wait_seconds:
            yield from world.ask(Probe(host.name, device), every, after)


def list_guests(world: World, name: str, every: float, after: float = 0) -> Steps:
    if service := world.evidence.service(name, max_age=ANY_AGE):
        yield from world.ask(ListGuests(name, service), every, after)


def guests_of(world: World, name: str, *, max_age: float, after: float = 0) -> tuple[Guest, ...] | None:
    listing = world.evidence.read(ListGuests, name, max_age=max_age, after=after)
    return listing.value if listing else None
