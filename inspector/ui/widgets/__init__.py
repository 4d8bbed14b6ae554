"""Widgets that draw `present` lines and know nothing of captures."""
