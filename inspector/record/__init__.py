"""A proxy on loopback that writes what passes through it as a native capture."""
