"""Until render/findings.py imports it from its new place."""

from inspector.render.diff import DiffOptions

__all__ = ["DiffOptions"]
