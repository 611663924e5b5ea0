"""Makes the calls that the decisions ask for, through the ports."""

from collections.abc import Callable
from typing import Any

from hacontroller.core import calls
from hacontroller.ports import Cloud, Fencer, LastCheck

Errand = Callable[[Any, LastCheck], object]


def errands(cloud: Cloud, fencer: Fencer) -> dict[type[calls.Call[Any]], Errand]:
    return {
        calls.ReadCensus: lambda call, _: cloud.census(),
        calls.ReadAggregates: lambda call, _: cloud.aggregates(),
        calls.ListGuests: lambda call, _: cloud.guests_on(call.service),
        calls.ReadTrace: lambda call, _: cloud.trace(call.subject, call.known_requests),
        calls.MarkDown: lambda call, check: cloud.mark_down(call.service, call.reason, check),
        calls.Evacuate: lambda call, check: cloud.evacuate(call.subject, call.landing, check),
        calls.SetRunning: lambda call, check: cloud.set_running(call.subject, call.running, check),
        calls.ReadPower: lambda call, _: fencer.status(call.device),
        calls.Survey: lambda call, _: fencer.survey(call.device),
        calls.PowerOff: lambda call, check: fencer.power_off(call.device, check),
    }
