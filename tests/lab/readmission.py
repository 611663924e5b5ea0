"""Steps for the stories that go on until the failed hosts are back in service."""

from tests.lab import scenes
from tests.lab.rig.hosts import short_name
from tests.support.waiting import wait_for

RETURN_SECONDS = 300


def configure(deployment, recall=True, readmit="auto", **recovery):
    if recall:
        recovery["transport_url"] = deployment.lab.place.transport_url
    deployment.configure(recovery=recovery, readmit={"mode": readmit, "settle_seconds": 5})


def send_guests_to_a_dead_host(deployment):
    """compute1 fails, and compute2 just as it is picked. Returns the guests, once they run elsewhere."""
    lab = deployment.lab
    guests = scenes.watched_guests(deployment, 3)
    lab.prefer("compute2")
    lab.host("compute1").power_off()
    deployment.controllers["ha1"].wait_for_line("the guests to be found", scenes.is_about_to_send)
    lab.host("compute2").power_off()
    scenes.wait_for_recovery(deployment, guests, away_from=["compute1", "compute2"])
    assert 2 in lab.calls_per_guest().values(), "no request went to the dead host, so there is no story"
    return guests


def wait_until_back(deployment, *hosts, meanwhile=lambda: None):
    """`meanwhile` is called each second."""

    def are_back():
        meanwhile()
        # The log is far cheaper to read than `status`.
        return set(hosts) <= set(map(short_name, subjects(deployment, "returning -> up")))

    wait_for(f"{' and '.join(hosts)} to be back in service", are_back, RETURN_SECONDS, every=1)
    deployment.wait_until_done()


def subjects(deployment, change):
    return [line.subject for line in deployment.controllers["ha1"].lines() if line.change == change]


def wait_for_guests_in(deployment, state, count):
    """Returns their rows of `status --json`."""

    def rows():
        found = [row for row in deployment.status()["guests"] if row["state"] == state]
        return found if len(found) == count else None

    return wait_for(f"{count} guests to be {state}", rows, seconds=180, every=2)


def unfinished(deployment):
    """All that is amiss by the lab's verdict, in Nova's services, and in hacontroller's own view."""
    lab, status = deployment.lab, deployment.status()
    found = lab.faults() + lab.loose_ends()
    for name, row in lab.api.services().items():
        if (row["state"], row["status"], row["disabled_reason"]) != ("up", "enabled", None):
            found.append(f"Nova has {name} {row['state']} and {row['status']}: {row['disabled_reason']}")
    troubled = [row for row in status["hosts"] if row["state"] != "up" or row["alert"]] + status["guests"]
    return found + [f"{row['name']} is {row['state']}: {row['reason']}" for row in troubled]
