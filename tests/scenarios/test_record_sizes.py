"""No wait is long enough, and no incident large enough, to outgrow what etcd takes."""

import json

from hacontroller.core.model.policy import Readmit
from hacontroller.sim.nova_scheduler import Mishap
from tests.scenarios.scenes import go_off, guest_becomes, hang, host_becomes, quick_cloud
from tests.scenarios.stage import evacuation, wait

MEBIBYTE = 1024 * 1024


def test_the_record_of_a_guest_that_the_scheduler_keeps_refusing_stops_growing():
    sim = quick_cloud(hosts=2, readmit_mode=Readmit.MANUAL)
    requests = sim.nova.guests["guest-1"].requests
    sim.nova.mishaps.add(Mishap.FINDS_NO_HOST)
    go_off(sim)

    def lengths_after(count):
        while len(requests) < count:
            guest_becomes(sim, "waiting")
            sim.operator.retry("compute1")
            wait(sim, lambda: evacuation(sim)["state"] == "sent")
        record = guest_becomes(sim, "waiting")
        return {name: len(value) for name, value in record.items() if isinstance(value, list)}

    assert lengths_after(15) == lengths_after(30)
    assert evacuation(sim)["known_requests"] == [request.id for request in requests[-8:]]


def transactions_from_now_on(sim):
    """Each as its number of keys, written or only relied on, and its bytes."""
    seen, check = [], sim.etcd.check_limits

    def note(writes, comparisons):
        keys = max(len(writes), comparisons - 1)  # one comparison is of the term
        seen.append((keys, sum(len(value or b"") for value in writes.values())))
        check(writes, comparisons)

    sim.etcd.check_limits = note
    return seen


def waiting_guests(count):
    sim = quick_cloud(count, hosts=3, readmit_mode=Readmit.MANUAL)
    for machine in sim.machines.values():
        machine.capacity = 0
    transactions = transactions_from_now_on(sim)
    go_off(sim)
    guest_becomes(sim, "waiting", f"guest-{count}")
    return sim, transactions


def test_the_records_of_seventy_guests_are_written_in_transactions_of_at_most_sixty_keys():
    _, transactions = waiting_guests(70)
    assert max(keys for keys, _ in transactions) == 60


def test_a_new_leader_adopts_records_that_together_exceed_etcds_limit_and_still_fences_the_next_host():
    sim, transactions = waiting_guests(60)
    sim.leader.crash()
    for key, record in list(sim.referee.stored.items()):
        if key.startswith("evacuations/"):
            known = [f"req-{number:036}" for number in range(720)]  # the first release kept every one
            history = [record["history"][0] | {"reason": "x" * 1000}] * 30
            sim.etcd.write({key: json.dumps(record | {"known_requests": known, "history": history}).encode()})
    sim.start_controller("ha2")
    hang(sim, "compute2")
    host_becomes(sim, "fenced", "compute2", seconds=60)
    assert MEBIBYTE / 2 < max(size for _, size in transactions) <= MEBIBYTE
    records = [evacuation(sim, guest) for guest in sim.nova.guests]
    assert {(record["owner"][:3], len(record["known_requests"])) for record in records} == {("ha2", 8)}
