"""A simulated cloud on a virtual clock, which runs the production controller."""
