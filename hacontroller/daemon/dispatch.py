"""Makes the calls that the decisions ask for, through the ports."""

from collections.abc import Callable
from typing import Any

from hacontroller.core import calls
from hacontroller.ports import Broker, Cloud, Fencer, LastCheck, Ports

Perform = Callable[[Any, LastCheck], object]


def dispatch_table(ports: Ports) -> dict[type[calls.Call[Any]], Perform]:
    return (
        _of_cloud(ports.cloud) | _of_fencer(ports.fencer) | (_of_broker(ports.broker) if ports.broker else {})
    )


def _of_broker(broker: Broker) -> dict[type[calls.Call[Any]], Perform]:
    return {
        calls.Peek: lambda call, _: broker.peek(call.subject),
        calls.Recall: lambda call, check: broker.recall(call.subject, [m.id for m in call.messages], check),
    }


def _of_cloud(cloud: Cloud) -> dict[type[calls.Call[Any]], Perform]:
    return {
        calls.ReadHistory: lambda call, _: cloud.trace(call.subject, ()),
        calls.ReadGroups: lambda call, _: cloud.server_groups(),
        calls.ReadImage: lambda call, _: cloud.image(call.subject),
        calls.ReadRoom: lambda call, _: cloud.capacity(),
        calls.AskHypervisor: lambda call, _: cloud.is_running(call.subject),
        calls.ListConsumers: lambda call, _: cloud.consumers_on(call.service),
        calls.ListOpenEvacuations: lambda call, _: cloud.open_evacuations_from(call.service),
        calls.ReadProgress: lambda call, _: cloud.latest_evacuations_from(call.subject),
        calls.ReadGuest: lambda call, _: cloud.guest(call.subject),
        calls.Bar: lambda call, check: cloud.set_excluded(call.service, call.barred, check),
        calls.ReadCensus: lambda call, _: cloud.service_list(),
        calls.ReadAggregates: lambda call, _: cloud.aggregates(),
        calls.ListGuests: lambda call, _: cloud.guests_on(call.service),
        calls.ReadTrace: lambda call, _: cloud.trace(call.subject, call.known_requests),
        calls.MarkDown: lambda call, check: cloud.mark_down(call.service, call.reason, check),
        calls.Evacuate: lambda call, check: cloud.evacuate(call.subject, call.landing, check, call.host),
        calls.SetRunning: lambda call, check: cloud.set_running(call.subject, call.running, check),
        calls.SetService: lambda call, check: cloud.set_service(call.service, call.settings, check),
        calls.SetAllocation: lambda call, check: cloud.set_allocation(
            call.subject, call.host, call.resources, check
        ),
        calls.ResetState: lambda call, check: cloud.reset_state(call.subject, call.to_active, check),
        calls.HardReboot: lambda call, check: cloud.hard_reboot(call.subject, check),
        calls.Delete: lambda call, check: cloud.delete(call.subject, check),
    }


def _of_fencer(fencer: Fencer) -> dict[type[calls.Call[Any]], Perform]:
    return {
        calls.Probe: lambda call, _: fencer.probe(call.device),
        calls.PowerOn: lambda call, check: fencer.power_on(call.device, check),
        calls.ReadPower: lambda call, _: fencer.status(call.device),
        calls.Survey: lambda call, _: fencer.survey(call.device),
        calls.PowerOff: lambda call, check: fencer.power_off(call.device, check),
    }
