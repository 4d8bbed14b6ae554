"""From synthetic records to a diagnosis."""

from inspector.capture.load import from_records, load
from inspector.engine.engine import Options
from inspector.findings.diagnosis import diagnose
from tests.synthetic import Session, call, redacted, think, tool
from tests.synthetic.samples import FOLDER, STORIES

# Long enough to be cached.
SYSTEM = "You are a careful coding agent. " * 200
SAMPLES = {name: FOLDER / f"{name}.jsonl" for name in STORIES}


def diagnosed(records, **options):
    capture = from_records(getattr(records, "records", records))
    assert not capture.problems
    return diagnose(capture, Options(**options))


def opened(*paths):
    return diagnose(load([str(path) for path in paths]))


def edited_system(**settings):
    """Three clean requests, then one with another system prompt."""
    session = Session(**{"system": SYSTEM, **settings}).turns(3)
    session.system += "Be brief."
    session.turn()
    return session


def every_field():
    """Two short exchanges, the second refused, with as many kinds of field as there are."""
    session = Session(
        behavior="error",
        system=[{"type": "text", "text": "Be careful.", "cache_control": {"type": "ephemeral"}}],
        tools=[tool("read_file")],
        metadata={"user_id": "someone"},
        mcp_servers=[{"type": "url", "url": "https://mcp.example", "name": "files"}],
    )
    session.user(
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "document", "source": {"type": "url", "url": "https://a.example"}, "title": "A"},
    )
    session.send(think("Hm."), redacted(), call("read_file", path="a.py", lines=3))
    session.tools.append(tool("deploy"))
    refused = session.turn()
    refused["response_headers"] |= {
        "anthropic-organization-id": "org",
        "anthropic-thinking-prefix-mismatch": "kind=tools_changed; changed_validated=tools.1",
    }
    refused |= {"format_version": 1, "conversation_id": "c", "recorder": "har", "limits": ["No."]}
    refused |= {"betas": ["thinking-binding-controls-2026-08-01"], "incomplete": ""}
    return session.records
