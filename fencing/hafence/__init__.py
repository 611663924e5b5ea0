"""Power control through the standard fence agents."""
