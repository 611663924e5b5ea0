"""The gates. Every call that changes something is permitted here, and nowhere else.

docs/safety.md argues each promise from them. `gate.py` says how to read one.
"""
