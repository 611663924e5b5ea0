"""Where guests can go and in what order: capacity, priorities, and hosts to avoid."""
