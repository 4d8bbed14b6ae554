"""The Fixes tab."""

from inspector.ui.fixes.pane import FixesPane

__all__ = ["FixesPane"]
