"""Fence devices and probes."""
