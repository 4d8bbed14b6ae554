"""All that findings, fixes, readiness, source search and the docs know of each cause.

The table itself is `causes.toml`. A row that lacks a fact, or misspells one, does not load.
"""

import tomllib
from enum import StrEnum, auto
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from inspector.findings.edits import Edit
from inspector.findings.finding import Breaks, Finding
from inspector.findings.looks import Look
from inspector.protocol.causes import Cause
from inspector.protocol.models import Feature, obstacle

Section = Literal["preamble", "history", "blocks", "outside", "harmless", "malformed"]
Idiom = Literal[
    "cuts history",
    "filters thinking",
    "unordered tools",
    "sorted keys",
    "block_binding",
    "fallback model",
]


class Habit(StrEnum):
    """What a client does that rules a cause out."""

    SYSTEM_FIXED = auto()
    TOOLS_FIXED = auto()
    APPEND_ONLY = auto()
    REPLIES_WHOLE = auto()
    REMINDERS_KEPT = auto()
    SAFE_TRIMMING = auto()
    VALID_REQUESTS = auto()
    NO_MEDIA_BY_URL = auto()
    NO_RECORDED_MISMATCH = auto()
    SAME_READER = auto()
    CACHE_KEPT = auto()


class CauseFacts(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    title: str
    meaning: str
    advice: str
    by_look: dict[Look, str] = {}
    """Sharper advice for what the change looks like."""
    advice_without: dict[Feature, str] = {}
    """For a model or a platform that lacks a feature which `advice` counts on."""
    section: Section
    """Where the docs list it."""
    breaks: Breaks
    """The worst that it does. A finding says what it did."""
    doubtful: bool = False
    """Where no block is known to fail for it, one still may."""
    habits: tuple[Habit, ...]
    fixes: tuple[str, ...] = ()
    """Names of its own fixes, in order of preference."""
    fixes_by_look: dict[Look, tuple[str, ...]] = {}
    """These take the place of `fixes`."""
    no_fix: str = ""
    """Why it has none."""
    stripping_helps: bool = True
    """Whether the fixes that give up thinking are offered too."""
    idiom: Idiom | None = None
    """What source search looks for, besides the changed words."""

    def __post_init__(self) -> None:
        if not self.habits:
            raise ValueError("a cause needs a habit")
        if bool(self.fixes) == bool(self.no_fix):
            raise ValueError("a cause needs either fixes or a reason for none")


@cache
def causes() -> dict[str, CauseFacts]:
    rows = tomllib.loads(Path(__file__).with_name("causes.toml").read_text("utf-8"))
    return dict(msgspec.convert(rows, dict[Cause, CauseFacts]).items())


def is_doubtful(finding: Finding) -> bool:
    return not finding.is_break and causes()[finding.cause].doubtful


def is_harmless(finding: Finding) -> bool:
    return finding.breaks == "nothing" and not finding.unsent and not is_doubtful(finding)


def general_advice(finding: Finding) -> str:
    """For a program that builds its own requests. Front ends ask `insights.frameworks.advise`."""
    facts, verdict = causes()[finding.cause], finding.verdict
    if specific := finding.remedy or facts.by_look.get(finding.looks_like):
        return specific
    for feature, otherwise in facts.advice_without.items():
        if obstacle(feature, verdict.setting.model, verdict.exchange):
            return otherwise
    return facts.advice


def fix_names(finding: Finding | Edit) -> tuple[str, ...]:
    facts = causes()[finding.cause]
    return facts.fixes_by_look.get(finding.looks_like, facts.fixes)
