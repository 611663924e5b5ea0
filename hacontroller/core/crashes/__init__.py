"""Guests that crash on a healthy host: notice, restart in place, and stop when that does not help."""
