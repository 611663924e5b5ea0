"""Hosts: detect a failure, fence the host, and bring it back."""
