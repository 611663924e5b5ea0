"""Hold Nova's view of the guests against what the hypervisors really did."""

from collections import defaultdict


def replay(events):
    """Where each guest runs now, and the harm that was done on the way."""
    running, harm = defaultdict(set), []
    for event in events:
        if event.kind == "guest-start":
            running[event.guest].add(event.host)
            if len(running[event.guest]) > 1:
                harm.append(f"{event.guest} ran on {listed(running[event.guest])} at once")
        elif event.kind in ("guest-stop", "guest-destroy"):
            running[event.guest].discard(event.host)
        elif event.kind == "power-off":  # a crash is not this: a silent host's guests may still write
            for hosts in running.values():
                hosts.discard(event.host)
        elif event.kind == "disk-lost":
            harm.append(f"{event.guest} lost its disk on the way to {event.host}")
    return {guest: hosts for guest, hosts in running.items() if hosts}, harm


def faults(events, guests):
    running, found = replay(events)
    for guest in guests:
        if problem := mismatch(guest, running.pop(guest.id, set())):
            found.append(f"{guest.id} {problem}")
    return found + [f"{guest} is unknown to Nova but runs on {listed(on)}" for guest, on in running.items()]


def mismatch(guest, runs_on):
    if guest.status in ("ERROR", "REBUILD", "BUILD"):
        return f"is in {guest.status}"
    if guest.task:
        return f"is {guest.status} with the task {guest.task} unfinished"
    if guest.status == "ACTIVE" and runs_on != {guest.host}:
        return f"is ACTIVE on {guest.host} but runs on {listed(runs_on)}"
    if guest.status == "SHUTOFF" and runs_on:
        return f"is SHUTOFF but runs on {listed(runs_on)}"
    return None


def listed(hosts):
    return " and ".join(sorted(hosts)) or "no host"
