"""Nova's view beside the truth, for a person to read."""

from tests.lab.rig.hosts import short_name


def show(lab):
    return "\n\n".join(filter(None, map(table, (hosts(lab), guests(lab), migrations(lab)))))


def hosts(lab):
    yield "HOST", "POWER", "STATE", "STATUS", "FORCED DOWN", "REASON"
    services = lab.api.services()
    for host in lab.hosts:
        service = services.get(host.name, {})
        fields = map(service.get, ("state", "status", "forced_down", "disabled_reason"))
        yield host.name, "on" if host.powered else "off", *fields


def guests(lab):
    yield "GUEST", "NAME", "STATUS", "TASK", "HOST", "RUNS ON", "ALLOCATED ON", "EVACUATE CALLS"
    running, calls = lab.running(), lab.calls_per_guest()
    for guest in lab.api.guests():
        places = ([guest.host], running.get(guest.id, ()), lab.api.allocated_on(guest.id))
        yield guest.id[:8], guest.name, guest.status, guest.task, *map(names, places), calls[guest.id]


def migrations(lab):
    yield "MIGRATION", "GUEST", "TYPE", "STATUS", "FROM", "TO"
    for row in lab.api.migrations():
        ends = names([row["source_compute"]]), names([row["dest_compute"]])
        yield row["id"], row["instance_uuid"][:8], row["migration_type"], row["status"], *ends


def names(hosts):
    return ",".join(sorted(short_name(host) for host in hosts if host)) or None


def table(rows):
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join(lines) if len(lines) > 1 else ""
