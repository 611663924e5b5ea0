"""How long a real Nova takes. The calls are from the case `latencies`, rounded up."""

SPAWN_SECONDS = (4, 8)  # by host. The steps around it add 1.2 s, and the real lab needs about 7 s in all.
_USUAL_SECONDS = 0.06
_SECONDS = {"evacuate": 0.15, "server": 0.13, "actions": 0.12, "servers": 0.15, "set_service": 0.25}
_SECONDS_FOR_EACH_ROW = {"servers": 0.012, "migrations": 0.0005}


def seconds(name, answer):
    """`name` is that of the method of `Api`."""
    rows = len(answer[name]) * _SECONDS_FOR_EACH_ROW[name] if name in _SECONDS_FOR_EACH_ROW else 0
    return _SECONDS.get(name, _USUAL_SECONDS) + rows
