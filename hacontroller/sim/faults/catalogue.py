"""Every fault that the search can draw. One that is listed twice is drawn twice as often."""

from functools import partial

from hacontroller.core.orders import host_verbs
from hacontroller.sim.api import Weather
from hacontroller.sim.faults import (
    controllers,
    crashes,
    devices,
    hosts,
    layout,
    operators,
    reading,
    reboots,
    relapses,
    services,
    storage,
)
from hacontroller.sim.faults.saboteur import Fault, Saboteur
from hacontroller.sim.machines import Bmc, Trouble
from hacontroller.sim.nova_scheduler import Mishap
from hacontroller.sim.reads import Read


def _host_faults() -> list[Fault]:
    passing = set(Trouble) - {Trouble.BOOTING, Trouble.DUMPING}
    return [
        hosts.host_goes_off,
        hosts.host_hangs,
        hosts.destination_dies,
        hosts.destination_dies,
        hosts.signals_die_in_turn,
        hosts.switch_dies,
        hosts.host_is_powered_on,
        hosts.host_reboots,
        hosts.bmc_will_not_power_on,
        hosts.host_panics,
        hosts.host_is_shut_down,
        hosts.storage_fails_everywhere,
        hosts.emptiest_host_suffers,
        hosts.destinations_fall_like_dominoes,
        hosts.destination_is_dead_already,
        *(partial(hosts.host_suffers, trouble=trouble) for trouble in Trouble if trouble in passing),
        *(partial(hosts.bmc_misbehaves, how=how) for how in (Bmc.SLOW, Bmc.IGNORES_POWER, Bmc.UNREACHABLE)),
    ]


def _mishap(saboteur: Saboteur, kind: Mishap) -> None:
    saboteur.joins(kind.value, saboteur.sim.nova.mishaps, kind, least=5)


def _nova_faults() -> list[Fault]:
    def weather(kind: Weather) -> Fault:
        return lambda s: s.joins(f"Nova {kind.value}", s.sim.weather, kind, least=5)

    return [
        lambda s: s.gate_shuts("RabbitMQ stalls", s.sim.nova.broker, least=5),
        lambda s: s.gate_shuts("the conductors stall", s.sim.nova.conductor, least=20),
        lambda s: s.gate_shuts("Nova's API stalls", s.sim.api),
        services.admin_resets_a_guest,
        services.owner_deletes,
        services.owners_lose_patience,
        services.owner_presses_the_button,
        hosts.agent_dies_while_rabbitmq_stalls,
        *map(weather, Weather),
        *(partial(_mishap, kind=kind) for kind in Mishap),
    ]


def _controller_faults() -> list[Fault]:
    return [
        lambda s: s.controller().crash(),
        lambda s: s.controller().freeze(s.dice.choice((2, 4, 8, 40))),
        lambda s: setattr(s.controller(), "commits_unanswered", 2),
        controllers.controller_crashes_at_a_step,
        controllers.controller_is_cut_off,
        operators.operator_gives_up_on_a_bmc,
        operators.operator_releases_too_soon,
        controllers.successor_cannot_read_aggregates,
        controllers.successor_meets_a_slow_bmc,
        operators.admin_takes_charge_of_a_service,
        operators.technician_boots_a_fenced_host,
        operators.operator_cancels_what_waits,
        operators.pacemaker_fences,
        operators.operator_gives_many_orders,
        operators.operator_gives_many_orders,
        *(partial(operators.operator_orders_a_host, verb=verb) for verb in operators.HOST_VERBS),
        controllers.controller_is_starved,
        partial(controllers.controller_freezes_in, place="commit"),
        partial(controllers.controller_freezes_in, place="confirm"),
        partial(services.etcd_goes_down, what="etcd has no quorum", leases_restart=True),
        partial(services.etcd_goes_down, what="all of etcd is paused", leases_restart=False),
        services.etcd_fills_up,
        *(
            partial(operators.operator_orders, verb=verb)
            for verb in ("pause", "cancel", "retry", "release_brake")
        ),
    ]


def _order(verb: host_verbs.HostVerb) -> Fault:
    return partial(operators.operator_orders_a_host, verb=verb)


_MUTE_BMC: Fault = partial(hosts.bmc_misbehaves, how=Bmc.UNREACHABLE)
_SCHEDULER_REFUSES: Fault = partial(_mishap, kind=Mishap.FINDS_NO_HOST)

# Faults that bear on the same decision. Drawn from the whole list, three of them would hardly ever meet.
THEMES: dict[str, list[Fault]] = {
    "devices": [
        devices.bmc_flickers,
        partial(devices.bmc_flickers, says_on=True),
        devices.bmc_is_reset,
        devices.outlet_is_mute,
        _MUTE_BMC,
        _MUTE_BMC,
        partial(hosts.bmc_misbehaves, how=Bmc.IGNORES_POWER),
        hosts.host_is_powered_on,
        _order(host_verbs.evacuate),
        operators.operator_is_impatient,
        partial(operators.operator_is_impatient, verb=host_verbs.evacuate),
        _order(host_verbs.confirm_fenced),
    ],
    "returns": [
        hosts.power_returns,
        hosts.power_returns,
        hosts.power_returns,
        relapses.host_fails_again,
        relapses.host_fails_again,
        partial(operators.operator_is_impatient, verb=host_verbs.evacuate),
        layout.capacity_appears,
        _SCHEDULER_REFUSES,
    ],
    "orders": [
        *map(_order, operators.HOST_VERBS),
        operators.operator_is_impatient,
        partial(operators.operator_is_impatient, verb=operators.readmit_queue_purged),
        operators.operator_services_a_destination,
        services.every_owner_presses_the_button,
        services.every_owner_presses_the_button,
        hosts.host_is_powered_on,
        partial(operators.operator_orders, verb="pause"),
    ],
    "reads": [
        reading.one_read_fails,
        reading.one_read_fails,
        reading.reads_lag,
        reading.reads_are_stale,
        reading.cell_goes_down,
        reading.cell_hangs,
        reading.guest_is_odd,
        reading.service_is_odd,
        hosts.destination_dies,
    ],
    "reboots": [
        reboots.host_resets,
        reboots.destination_resets,
        reboots.host_reboots_cleanly,
        reboots.nova_compute_restarts,
        relapses.host_fails_again,
        relapses.rack_fails,
        controllers.every_controller_stops,
        lambda s: s.controller().crash(),
        hosts.host_hangs,
    ],
    "placement": [
        layout.aggregate_changes,
        layout.aggregate_changes,
        partial(reading.one_read_fails, kind=Read.AGGREGATES),
        partial(reading.one_read_fails, kind=Read.AGGREGATES),
        layout.guest_fails_everywhere,
        layout.migration_ends_late,
        hosts.probes_of_a_destination_fail,
        hosts.storage_fails_everywhere,
        _SCHEDULER_REFUSES,
        hosts.emptiest_host_suffers,
        operators.operator_services_a_destination,
    ],
    "rebuilds": [
        hosts.storage_fails_everywhere,
        hosts.storage_fails_everywhere,
        layout.guest_fails_everywhere,
        _SCHEDULER_REFUSES,
        layout.lock_cannot_be_broken,
        operators.nobody_reads_the_alerts,
    ],
}
# For a cloud whose agents watch more than their own beat.
WATCHED_THEMES: dict[str, list[Fault]] = {
    "storage fencing": [
        storage.bmc_dies_with_its_host,
        storage.ceph_is_out_of_reach,
        storage.ceph_delays_calls,
        storage.ceph_loses_replies,
        storage.osd_lags,
        storage.osd_lags,
        storage.agent_names_anothers_address,
        storage.host_returns_once_cut_off,
        storage.host_returns_once_cut_off,
        storage.host_reboots_unseen,
        hosts.host_is_powered_on,
        hosts.destination_dies,
        services.every_owner_presses_the_button,
        partial(operators.operator_is_impatient, verb=host_verbs.evacuate),
        _order(host_verbs.maintenance),
        lambda s: s.controller().crash(),
    ],
    "crashes": [
        crashes.guest_crashes,
        crashes.guest_crashes,
        crashes.guest_crashes_in_a_loop,
        crashes.every_guest_crashes,
        crashes.guest_powers_itself_off,
        crashes.owner_stops_a_crashed_guest,
        crashes.agent_claims_a_false_crash,
        crashes.libvirt_hangs,
        controllers.controller_crashes_at_a_step,
        hosts.host_goes_off,
    ],
    "lost storage": [
        storage.storage_fails,
        storage.host_loses_storage,
        storage.one_check_breaks,
        storage.ceph_stops,
        storage.storage_switch_dies,
        _MUTE_BMC,
        _order(host_verbs.maintenance),
        controllers.controller_crashes_at_a_step,
    ],
}
FAULTS: list[Fault] = [
    *_host_faults(),
    *_nova_faults(),
    *_controller_faults(),
    *(fault for theme in THEMES.values() for fault in dict.fromkeys(theme)),
]
FAULTS_OF_MEMORY: list[Fault] = [
    services.etcd_loses_data,
    services.etcd_loses_data,
    services.etcd_forgets_a_slow_call,
    services.record_is_damaged,
]
