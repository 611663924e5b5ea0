"""What a record's reason code tells an operator to do."""

from hacontroller.sim.stored import Stored


def _is(record: Stored, *codes: str) -> bool:
    return record.get("code") in codes


def says_its_resize_is_unconfirmed(record: Stored) -> bool:
    return bool(record["alert"] and record.get("code") == "resize-unconfirmed")


def asks_for_a_retry(evacuation: Stored) -> bool:
    return _is(evacuation, "attempts-used", "host-quarantined")


def is_not_selected(evacuation: Stored) -> bool:
    return _is(evacuation, "not-selected")


def finds_no_capacity(evacuation: Stored) -> bool:
    return _is(evacuation, "no-capacity")


def says_it_is_recovered(evacuation: Stored) -> bool:
    return _is(evacuation, "recovered")


def says_it_may_have_run(evacuation: Stored) -> bool:
    return _is(evacuation, "may-have-run")


def was_dismissed(record: Stored) -> bool:
    return _is(record, "dismissed")


def asks_to_restart_nova_compute(record: Stored) -> bool:
    return _is(record, "evacuations-open", "second-copy")


def asks_for_readmit(host: Stored) -> bool:
    return _is(
        host, "readmit-needed", "quarantined", "maintenance", "stale-request", "second-copy", "disk-at-risk"
    )


def asks_for_power_on_by_hand(host: Stored) -> bool:
    return _is(host, "mark-missing")


def asks_for_confirm_fenced(record: Stored) -> bool:
    signals = ("agent-lost", "nova-compute-lost", "nova-hears-nobody", "shut-down", "down-unwatched")
    return _is(record, *signals, "cell-hangs", "power-off-fails", "device-silent", "shows-life")


def says_a_probe_answers(host: Stored) -> bool:
    return _is(host, "probe-answers")


def says_its_probes_fail(host: Stored) -> bool:
    return _is(host, "probes-silent")


def says_only_the_agent_stopped(host: Stored) -> bool:
    return _is(host, "agent-lost")


def says_it_is_blocklisted(host: Stored) -> bool:
    return _is(host, "blocklisted")


def says_it_is_still_disabled(host: Stored) -> bool:
    return _is(host, "still-disabled")


def says_its_restarts_have_ended(restart: Stored) -> bool:
    return _is(restart, "crash-loop", "not-restarted", "old-crash")


def is_left_by_choice(restart: Stored) -> bool:
    return _is(restart, "not-selected", "resolved")


def waits_for_anothers_storage(host: Stored) -> bool:
    return _is(host, "destination-lost-storage")
