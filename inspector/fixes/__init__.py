"""Rewrites requests and judges them again: a whole session as a what-if, or one as a repair."""
