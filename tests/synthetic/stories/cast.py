"""The agents that the stories share, and two ways to move a story on."""

from datetime import datetime

from tests.synthetic.blocks import call, say, think, tool
from tests.synthetic.session import Session

CODING_PROMPT = """\
You are a coding agent working in the {repository} repository.

How to work:
- Read the code before you change it, and follow the conventions that you find there.
- Make the smallest change that solves the problem. Do not refactor what you were not asked to.
- Reproduce a bug with a failing test before you fix it, and run the affected tests afterwards.
- Never push, deploy or delete data. Ask first when a step cannot be undone.

How to answer:
- Lead with the result, then say what changed and how you checked it.
- Say plainly what you could not verify."""

CODING_TOOLS = [
    tool(
        "search",
        "Search the repository with a regular expression. Returns matching lines with their "
        "file and line number, at most 200. Ignored and binary files are skipped.",
        ["pattern"],
    ),
    tool(
        "read_file",
        "Read a text file. The path is relative to the repository root. Files longer than "
        "2,000 lines are cut, with a note that says so.",
        ["path"],
    ),
    tool(
        "edit_file",
        "Replace one exact occurrence of `old` with `new` in a file. Fails if `old` is missing "
        "or occurs more than once. An empty `old` appends to the file, creating it if needed.",
        ["path", "old", "new"],
    ),
    tool(
        "run",
        "Run a shell command in the repository root, without network access. Returns the last "
        "4,000 characters of its output. Commands are stopped after ten minutes.",
        ["command"],
    ),
]

ON_CALL_PROMPT = """\
You help the on-call engineer at Larkfield, an online grocer, work through production alerts.

Gather evidence before you name a cause: check the metrics, then the logs, then what was deployed.
Tell apart what the data shows and what you infer from it. Quote times in UTC. Prefer the remedy
that is quickest to undo, and never act on production until the engineer has agreed to the step.

The services are storefront, checkout, basket, stock and delivery-slots. Each runs in two regions
behind one load balancer, and has its own Postgres database behind PgBouncer. Deploys go out one
region at a time, ten minutes apart.

Finish with a summary that can be pasted into the incident channel: impact, cause, next step."""

ON_CALL_TOOLS = [
    tool(
        "query_metrics",
        "Evaluate a PromQL expression over a window that ends now, such as 30m or 6h. Returns "
        "one row per series, thinned to at most twelve points.",
        ["query", "window"],
    ),
    tool(
        "search_logs",
        "Search one service's logs from the last six hours. Similar lines are grouped and "
        "counted, most frequent first. Customer details are already removed.",
        ["service", "text"],
    ),
    tool(
        "list_deploys",
        "List a service's deploys and configuration changes from the last two days, newest "
        "first, each with its version, region and change summary.",
        ["service"],
    ),
    tool(
        "read_runbook",
        "Read a page of the operations runbook by its title. Returns the closest titles where "
        "none matches exactly.",
        ["title"],
    ),
]


def coding_agent(repository, model, start, **settings):
    system = CODING_PROMPT.format(repository=repository)
    return _agent(model, start, system=system, tools=CODING_TOOLS, **settings)


def on_call_agent(model, start, **settings):
    return _agent(model, start, system=ON_CALL_PROMPT, tools=ON_CALL_TOOLS, **settings)


def _agent(model, start, **settings):
    return Session(model, seed=start, start=datetime.fromisoformat(start).timestamp(), **settings)


def use(session, thought, name, result, /, **arguments):
    """The model thinks and calls one tool, which gives `result`."""
    session.send(think(thought), call(name, **arguments))
    session.results(result)


def reply(session, thought, text):
    """The model thinks and ends its turn, and its user takes a while to read that."""
    session.send(think(thought), say(text))
    session.wait(47)
