"""Guests: select, send, track and retry."""
