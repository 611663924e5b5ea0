"""What is recorded, observed and configured, as plain values."""
