"""The truth tables of the gates, and the checks that no code goes round a gate. Start with `table.py`."""
