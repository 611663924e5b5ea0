"""Stories of several faults in a set order, which chance would seldom bring about."""
