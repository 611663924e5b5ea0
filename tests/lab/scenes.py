"""Steps that several stories share."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.lab.rig.api import SECOND_PROJECT
from tests.lab.rig.hosts import short_name
from tests.support.waiting import wait_for


def watched_guests(deployment, count, controllers=("ha1",)):
    """Guests of two projects on compute1, in a cloud that hacontroller watches."""
    deployment.launch(*controllers)
    guests = deployment.lab.boot("compute1", count - count // 2, name="web")
    if count > 1:
        guests += deployment.lab.boot("compute1", count // 2, project=SECOND_PROJECT, name="db")
    deployment.wait_until_watching()
    return guests


@contextmanager
def ever_allocated_to(lab, host):
    """Yields a set that gathers the guests which Placement shows there. We free it as they land."""
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(1):
            seen.update(lab.api.allocated_to(lab.host(host).name))

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield seen
        finally:
            done.set()
        watching.result()


def hold_rebuilds_on(lab, host):
    """New requests go to this host, and stay mid-rebuild until `finish_rebuilds_on`."""
    lab.prefer(host)
    lab.set(host, hold_spawn=1)


def finish_rebuilds_on(lab, host):
    lab.set(host, hold_spawn=0)


def wait_for_rebuilds_on(lab, host, count):
    """Returns the guests whose rebuild has begun there."""

    def begun():
        guests = {event.guest for event in lab.events("spawn-begin", host)}
        return guests if len(guests) >= count else None

    return wait_for(f"{count} rebuilds to begin on {host}", begun, seconds=180)


def recover_two_at_a_time(deployment):
    """Returns five guests: two are held mid-rebuild on compute2, and three are not sent yet."""
    deployment.configure(recovery={"max_in_flight": 2})
    guests = watched_guests(deployment, 5)
    hold_rebuilds_on(deployment.lab, "compute2")
    deployment.lab.host("compute1").power_off()
    wait_for_rebuilds_on(deployment.lab, "compute2", 2)
    return guests


def go_on_to_the_next_two(lab):
    hold_rebuilds_on(lab, "compute3")
    finish_rebuilds_on(lab, "compute2")
    return wait_for_rebuilds_on(lab, "compute3", 2)


def wait_for_calls(lab, count):
    wait_for(f"{count} evacuate calls", lambda: len(lab.evacuate_calls()) >= count, every=0.05)


def wait_for_recovery(deployment, guests, away_from=("compute1",)):
    """Returns the guests by id, once the hypervisors, Nova and hacontroller all say that it is over."""
    lab = deployment.lab
    # The event log comes first because reading it takes no processor from the recovery being timed.
    wait_for("every guest to start again", lambda: has_landed(lab, guests, away_from), seconds=240)
    lab.wait_until_recovered(guests, away_from)
    deployment.wait_until_done()
    return lab.wait_until_recovered(guests, away_from)


def has_landed(lab, guests, away_from):
    dead = {lab.host(host).name for host in away_from}
    spawned = lab.events("guest-start") + lab.events("guest-stop")
    return {event.guest for event in spawned if event.host not in dead} >= set(guests)


def powered_off(lab):
    return sorted(lab.host(event.host).short_name for event in lab.events("power-off"))


def forced_down(lab):
    return sorted(lab.host(name).short_name for name, row in lab.api.services().items() if row["forced_down"])


def excluded(deployment):
    """The hosts that the log says were kept from the scheduler at some time."""
    lines = deployment.controllers["ha1"].lines()
    return sorted({short_name(line.subject) for line in lines if line.cause.startswith("Excluded")})


def is_about_to_send(line):
    """A host that dies at this line of the log still holds its lease when the first calls go out."""
    return line.new_state == "pending"
