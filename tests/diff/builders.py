"""Small requests, and their diffs as plain text."""

from inspector.diff.model import Change
from inspector.diff.requests import diff_requests
from inspector.protocol.pool import Pool
from inspector.render.diff import DiffOptions, DiffRows
from inspector.render.lines import plain_text


def text(words, **extra):
    return {"type": "text", "text": words, **extra}


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def thinking(signature):
    return {"type": "thinking", "thinking": "Check the ledger first.", "signature": signature}


def call(number, **arguments):
    return {"type": "tool_use", "id": f"toolu_{number}", "name": "read", "input": arguments}


def result(number, content):
    return {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": content}


def tool(name, **extra):
    return {"name": name, "input_schema": {"type": "object"}, **extra}


def turns(count):
    messages = [user(text("Fix the build."))]
    for number in range(count):
        messages.append(assistant(thinking(f"sig{number}"), call(number, path=f"{number}.py")))
        messages.append(user(result(number, f"contents of {number}.py")))
    return messages


def diff_of(before, after):
    pool = Pool()
    return diff_requests(*(pool.request({"messages": [], **body}) for body in (before, after)))


def differences(before, after):
    """Each as its path, or a stretch's kind and indices, and its effect."""
    return [
        (entry.path if isinstance(entry, Change) else (entry.kind, *entry.indices), entry.effect)
        for entry in diff_of(before, after).differences
    ]


def drawn(diff, **options):
    return [plain_text(line) for line in DiffRows(diff, DiffOptions(**options))]
