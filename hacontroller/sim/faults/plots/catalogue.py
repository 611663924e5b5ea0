"""Every plot that the search plays."""

from hacontroller.sim.faults.plots import returning, sending, silence
from hacontroller.sim.faults.plots.script import Plot

PLOTS: list[Plot] = [
    silence.operator_cancels_a_power_off_that_keeps_failing,
    silence.host_writes_a_long_crash_dump,
    silence.nova_compute_dies_long_after_the_agent,
    silence.only_the_management_network_fails,
    silence.host_is_cut_off_while_nova_is_down,
    silence.agent_dies_on_a_host_with_another_machines_bmc,
    silence.network_returns_without_the_agent_during_a_power_off,
    silence.watchdog_reboots_a_host_that_will_not_power_off,
    silence.operator_forgets_a_host_whose_agent_was_stopped,
    sending.successor_cannot_read_which_disks_to_keep,
    sending.destination_has_lost_its_shared_mount,
    sending.calls_land_long_after_they_failed,
    sending.etcd_forgets_calls_that_are_on_their_way,
    sending.dead_connection_holds_a_request,
    sending.destination_starts_a_guest_and_reports_a_failure,
    sending.successor_inherits_a_host_whose_bmc_is_slow,
    sending.admin_evacuates_guests_that_wait_their_turn,
    sending.record_is_damaged_while_guests_wait_for_room,
    returning.admin_claims_a_fenced_host_during_a_pause,
    returning.host_is_booted_with_an_owners_start_in_its_queue,
    returning.two_stale_requests_are_replayed_under_a_pause,
    returning.host_with_the_only_room_will_not_power_on,
    returning.operator_forgets_a_host_that_does_not_boot,
]
