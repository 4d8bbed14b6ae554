"""The fixes, one to a file."""
