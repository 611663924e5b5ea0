"""A read-only view of the guests of this host."""
