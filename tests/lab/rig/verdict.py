"""Hold Nova's view of the guests against what the hypervisors really did."""

from collections import defaultdict

CLOSED_MIGRATIONS = ("completed", "confirmed", "reverted", "cancelled", "error", "failed")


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
        elif event.kind == "two-writers":
            harm.append(f"{event.guest} wrote from {event.host} to a disk that a later boot had taken")
        elif event.kind == "overfilled":
            harm.append(f"{event.guest} put {event.host} over its capacity")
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


def binding_faults(guests, ports, attached_hosts):
    """A guest's port is bound to its own host, and so is each of its volumes."""
    found = []
    for guest in guests:
        port = ports.get(guest.id, {})
        if (port.get("binding:host_id"), port.get("binding:vif_type")) != (guest.host, "ovs"):
            binding = f"{port.get('binding:vif_type')} on {port.get('binding:host_id')}"
            found.append(f"{guest.id} is on {guest.host}, but its port is {binding}")
        if elsewhere := set(attached_hosts.get(guest.id, ())) - {guest.host}:
            found.append(f"{guest.id} is on {guest.host}, but has a volume attached to {listed(elsewhere)}")
    return found


def allocation_faults(guests, ledgers):
    """At rest, each guest holds its flavor's vCPUs on its own host, and nothing else holds anything."""
    due = {(guest.id, guest.host): guest.vcpus for guest in guests if guest.host}
    held = {(who, ledger.host): vcpus for ledger in ledgers for who, vcpus in ledger.held.items()}
    found = [f"{who} has a leaked allocation on {host}" for who, host in held if (who, host) not in due]
    for (who, host), vcpus in due.items():
        if (who, host) not in held:
            found.append(f"{who} has no allocation on {host}")
        elif held[who, host] != vcpus:
            found.append(f"{who} holds {held[who, host]} vCPUs on {host}, not {vcpus}")
    for ledger in ledgers:
        if (used := sum(ledger.held.values())) > ledger.capacity:
            found.append(f"{ledger.host} has {used} of {ledger.capacity} vCPUs allocated")
    return found


def open_migrations(migrations):
    return [
        f"{row['instance_uuid']} has its {row['migration_type']} from {row['source_compute']} {row['status']}"
        for row in migrations
        if row["status"] not in CLOSED_MIGRATIONS
    ]


def listed(hosts):
    return " and ".join(sorted(hosts)) or "no host"
