"""What is recorded, observed, configured and called. Nothing here decides anything."""
