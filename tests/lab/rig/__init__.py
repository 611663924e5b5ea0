"""A real OpenStack control plane on loopback, with compute hosts that can be killed."""
