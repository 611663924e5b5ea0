"""The machine's own clocks."""

import time


class SystemClock:
    monotonic = staticmethod(time.monotonic)
    wall = staticmethod(time.time)
