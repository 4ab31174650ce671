"""Statistics on numpy arrays."""
