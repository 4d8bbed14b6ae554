"""See which thinking blocks survive in a recorded Claude session, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector.api import Rehearsal, RepairResult, Result, Session, check, rehearse
    from inspector.base.errors import InputError
    from inspector.render.json import FindingResult, RequestResult

__all__ = [
    "FindingResult",
    "InputError",
    "Rehearsal",
    "RepairResult",
    "RequestResult",
    "Result",
    "Session",
    "check",
    "rehearse",
]
__version__ = "0.2.1"


def __getattr__(name: str) -> Any:
    # Every command imports this package, and each loads only what it uses.
    if name in __all__:
        return getattr(import_module("inspector.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
