"""The heartbeat that runs on each compute host."""
