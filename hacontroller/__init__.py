"""Fences failed OpenStack compute hosts and brings their guests back, each once."""
