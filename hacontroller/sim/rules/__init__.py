"""What the referee asks of a controller in the fault search, beyond what it asks in every run."""
