"""The synthetic sessions that ship with the package."""

from pathlib import Path

from msgspec import Struct

_SUMMARIES = {
    "healthy_loop": "An append-only tool loop: every block survives",
    "clock_in_system": "The time in the system prompt drops all thinking each minute",
    "tool_added": "A tool joins mid-session: a 400, then a retry with drop_block",
    "vanishing_reminder": "A reminder is sent once and left out of the history",
    "summary_with_kept_tail": "The client summarises old turns and replays the newest",
    "sliding_window": "Only the last three tool rounds are sent",
    "trimmed_result": "An old tool result is cut, and an old account lets it through",
    "gap_in_chain": "A block with no text is discarded: a 400, then all thinking is stripped",
    "model_fallback": "An overload moves two turns to a model that cannot read the thinking",
    "mixed_with_subagents": "Sub-agents, a retry, a rewind, reordered tools and changing notes",
}


class Sample(Struct, frozen=True):
    name: str
    path: Path
    summary: str


def samples() -> list[Sample]:
    """From the simplest story to the busiest."""
    package = Path(__file__).parent
    # A wheel holds the folder inside the package, and a checkout beside it.
    folder = package / "sample_sessions"
    if not folder.is_dir():
        folder = package.parent / "sample_sessions"
    return [Sample(name, folder / f"{name}.jsonl", summary) for name, summary in _SUMMARIES.items()]
