"""The real services behind the Protocols of `ports`."""
