"""Fences failed OpenStack compute hosts and brings their guests back, each once."""

__version__ = "0.2.0"
