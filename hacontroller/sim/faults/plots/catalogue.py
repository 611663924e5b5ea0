"""Every plot that the search plays."""

from hacontroller.sim.faults.plots import crowds, orders, returning, sending, silence
from hacontroller.sim.faults.plots.script import Plot

# These stand at the edge of what docs/safety.md assumes, and one more fault could take them past it.
PLAYED_ALONE: list[Plot] = [
    silence.agent_dies_on_a_host_with_another_machines_bmc,
    silence.host_with_another_machines_bmc_hangs,
    sending.admin_evacuates_guests_that_wait_their_turn,
    crowds.admin_evacuates_a_guest_and_resets_it_while_the_conductors_stall,
    returning.host_is_booted_with_an_owners_start_in_its_queue,
    returning.two_stale_requests_are_replayed_under_a_pause,
    returning.capacity_appears_while_an_old_destination_boots,
]
PLOTS: list[Plot] = [
    silence.operator_cancels_a_power_off_that_keeps_failing,
    silence.host_writes_a_long_crash_dump,
    silence.nova_compute_dies_long_after_the_agent,
    silence.only_the_management_network_fails,
    silence.host_is_cut_off_while_nova_is_down,
    silence.network_returns_without_the_agent_during_a_power_off,
    silence.watchdog_reboots_a_host_that_will_not_power_off,
    silence.host_goes_off_while_nova_is_down,
    silence.agent_dies_during_a_long_stall_of_rabbitmq,
    silence.agent_dies_where_hosts_report_less_often_than_we_were_told,
    silence.network_returns_during_a_power_off_that_fails,
    sending.successor_cannot_read_which_disks_to_keep,
    sending.destination_has_lost_its_shared_mount,
    sending.calls_land_long_after_they_failed,
    sending.etcd_forgets_calls_that_are_on_their_way,
    sending.dead_connection_holds_a_request,
    sending.destination_starts_a_guest_and_reports_a_failure,
    sending.successor_inherits_a_host_whose_bmc_is_slow,
    sending.record_is_damaged_while_guests_wait_for_room,
    sending.owner_deletes_a_guest_on_a_hung_host,
    sending.conductors_stall_for_longer_than_a_rebuild_may_take,
    sending.guests_race_for_the_last_place,
    sending.two_hosts_of_an_anti_affinity_group_die_together,
    sending.storage_fails_on_every_destination,
    crowds.crowd_meets_nearly_full_hosts,
    returning.admin_claims_a_fenced_host_during_a_pause,
    returning.host_with_the_only_room_will_not_power_on,
    returning.operator_forgets_a_host_that_does_not_boot,
    returning.host_comes_back_without_nova_compute,
    orders.operator_pauses_while_a_call_waits_for_a_thread,
    orders.operator_orders_maintenance_while_a_write_is_held_up,
    orders.operator_cancels_and_retries_guests_that_cannot_go,
    orders.operator_gives_orders_for_a_host_whose_agent_was_stopped,
    orders.operator_forgets_a_fenced_host,
    *PLAYED_ALONE,
]
