"""The controller: observe, decide, record, act."""
