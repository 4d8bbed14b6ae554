"""See which thinking blocks are kept in a recorded Claude session, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector.api.checking import Result, check
    from inspector.api.guard import Guard
    from inspector.api.rehearsal import Rehearsal, rehearse
    from inspector.api.session import RepairResult, Session
    from inspector.base.errors import InputError
    from inspector.guard.log import GuardTotals
    from inspector.render.json import FindingResult, RequestResult

__all__ = [
    "FindingResult",
    "Guard",
    "GuardTotals",
    "InputError",
    "Rehearsal",
    "RepairResult",
    "RequestResult",
    "Result",
    "Session",
    "check",
    "rehearse",
]
__version__ = "0.3.1"

_MODULES = {
    "FindingResult": "render.json",
    "Guard": "api.guard",
    "GuardTotals": "guard.log",
    "InputError": "base.errors",
    "Rehearsal": "api.rehearsal",
    "RepairResult": "api.session",
    "RequestResult": "render.json",
    "Result": "api.checking",
    "Session": "api.session",
    "check": "api.checking",
    "rehearse": "api.rehearsal",
}


def __getattr__(name: str) -> Any:
    # Every command imports this package, so a name's module is loaded only when it is used.
    if name in _MODULES:
        return getattr(import_module(f"inspector.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
