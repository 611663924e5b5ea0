"""The safety guards. Each public function here names one reason not to act, or returns None.

`python -m tests.mutation` removes each in turn and expects the fault search to notice, so a new
guard needs a fault in the simulator that only it stops. Call guards through their module.
"""
