"""Synthetic sessions for tests and samples. Nothing here imports `inspector`.

    session = Session(model="claude-fable-5-1", behavior="drop_block")
    session.turns(3)                      # three requests, each answered with thinking and a call
    session.system += " Be brief."        # system, tools, messages and params are plain values
    session.turn(think("Done."), say("All tests pass."))
    session.records                       # native records; `.bodies` are the bare requests
    session.expected                      # the reference API's outcome and failing blocks for each

`random_session(seed)` makes one with random edits, which are in `edits.EDITS` by name.
"""

from tests.synthetic.api import Api
from tests.synthetic.blocks import call, redacted, say, system_message, think, tool, user
from tests.synthetic.edits import random_session
from tests.synthetic.session import Session

__all__ = [
    "Api",
    "Session",
    "call",
    "random_session",
    "redacted",
    "say",
    "system_message",
    "think",
    "tool",
    "user",
]
