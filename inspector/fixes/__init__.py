"""Rewrites requests and judges them again. Each module builds on those above it.

draft           one request while it is being rewritten
fix             what a fix is, and one pass of it over the drafts of some requests
refused_blocks  which blocks a request cannot keep
library/        the fixes themselves
score           what rewritten requests keep, and what that does for each finding
whatif          a session with fixes applied and judged again: simulated, and never sent
ranking         the fixes for one finding, each tried as a what-if and sorted by its score
repair          one request, rewritten with its real signatures so that it can be sent

A cure, which users know as a lasting fix, removes a cause. The other fixes give up thinking.
"""
