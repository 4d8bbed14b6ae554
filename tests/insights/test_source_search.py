import pytest

from inspector.base.errors import InputError
from inspector.insights.source_search import find_sources
from tests.cli.running import checked
from tests.insights.diagnosing import diagnosed
from tests.shared import FIELD, needs_shared
from tests.synthetic import Session, tool

AGENT = """\
ROLE = "You are a careful coding agent."

def system():
    return f"{ROLE}\\nCurrent time: {now():%H:%M}"

TOOLS = [Tool("deploy_service", deploy)]

def window(messages):
    return messages[:1] + messages[-6:]
"""


def clock():
    session = Session()
    for minute in range(3):
        session.system = f"You are a careful coding agent.\nCurrent time: 09:0{minute}"
        session.turn()
    return session


def new_tool():
    session = Session().turns(2)
    session.tools.append(tool("deploy_service"))
    return session.turns(1)


def sliding_window():
    session = Session().turns(4)
    del session.messages[1:3]
    return session.turns(1)


def places(session, folder, *captures):
    finding = diagnosed(session).findings[0]
    found = find_sources([finding], folder, captures).sources[finding].lines
    return [(each.file, each.line) for each in found]


@pytest.mark.parametrize(("story", "line"), [(clock, 4), (new_tool, 6), (sliding_window, 9)])
def test_the_line_that_wrote_the_change_comes_first(tmp_path, story, line):
    for name in ("src/agent.py", "a_tests/tests/test_agent.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(AGENT)
    assert places(story(), tmp_path)[0] == ("src/agent.py", line)


@pytest.mark.parametrize(
    "line",
    [
        "last = messages[len(messages) - 1]",
        "print(messages[-1:])",
        "log(messages[-3:])",
        'logger.debug("sent", messages=messages[-3:])',
        "console.log(messages.slice(-3));",
        "for message in messages[-3:]:",
        "preview = json.dumps(messages[-3:])",
        "roles = [m.role for m in messages[-3:]]",
        "const [last] = messages.slice(-1);",
        "messages.splice(at, 0, note);",
        'del messages[0]["id"]',
        "latencies = deque(maxlen=100)",
        "if len(messages[-3:]) > 2:",
        "stuck = is_looping(messages[-3:])",
        "roles = set(m.role for m in messages[-3:])",
        'logger.debug(\n    "sent %s",\n    messages[-3:],\n)',
        "send(messages); show(messages[-3:])",
    ],
)
def test_a_line_that_cuts_no_history_is_not_blamed(tmp_path, line):
    (tmp_path / "a.py").write_text(line)
    assert places(sliding_window(), tmp_path) == []


@pytest.mark.parametrize(
    "line",
    [
        "window = self.history[-6:]",
        'state["messages"] = list(messages[-6:])',
        "reply = client.messages.create(model=MODEL, messages=messages[-6:])",
        '    "messages": [first, *history[-6:]],',
        "const kept = [messages[0], ...messages.slice(-6)];",
        "messages.splice(1, 2);",
        "send(messages[-20:])",
        "    return await self.stream(prompt(), self.history[-KEEP:], tools)",
        "const reply = await ask([first, ...messages.slice(-20)]);",
    ],
)
def test_a_slice_that_is_kept_or_sent_is_a_cut(tmp_path, line):
    (tmp_path / "a.py").write_text(f"start()\n{line}")
    assert places(sliding_window(), tmp_path) == [("a.py", 2)]


def test_a_slice_among_arguments_on_several_lines_is_shown_at_its_own(tmp_path):
    (tmp_path / "a.py").write_text("reply = send(\n    MODEL,\n    messages[-20:],\n)")
    assert places(sliding_window(), tmp_path) == [("a.py", 3)]


def test_a_long_line_above_the_change_does_not_outweigh_the_change(tmp_path):
    prompt = "Finish with a summary that can be pasted into the incident channel, without names."
    (tmp_path / "a.py").write_text(f'PROMPT = "{prompt}"\nsystem = f"{{PROMPT}} Time: {{now}}"')
    session = Session(system=f"{prompt}\nTime: 09:00").turns(2)
    session.system = f"{prompt}\nTime: 09:01"
    assert places(session.turns(1), tmp_path)[0] == ("a.py", 2)


def test_code_that_filters_thinking_is_found_and_code_that_shows_it_is_not(tmp_path):
    (tmp_path / "a.py").write_text(
        'if block.type == "thinking":\n    print(block)\n'
        'kept = [b for b in content if b.type != "thinking"]\n'
        'if block.type == "redacted_thinking":\n    continue\n'
    )
    session = Session().turns(3).strip_thinking(3).turns(1)
    assert places(session, tmp_path) == [("a.py", 3), ("a.py", 4)]


def test_captures_hidden_files_and_dependencies_are_passed_over(tmp_path):
    for name in (".env", "node_modules/agent.js", "run.jsonl", "capture.json", "logs/1.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(AGENT)
    (tmp_path / "agent.bin").write_text(AGENT + "\0")
    assert places(clock(), tmp_path, tmp_path / "capture.json", tmp_path / "logs") == []


def test_a_line_is_shown_masked_and_inert(tmp_path):
    (tmp_path / "a.py").write_text('ask("Current time: \x1b[2J", api_key="hunter2hunter2")')
    [finding] = diagnosed(clock()).findings
    [found] = find_sources([finding], tmp_path).sources[finding].lines
    assert found.text == 'ask("Current time: <U+001B>[2J", api_key="**************")'


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="needs a folder"):
        find_sources([], tmp_path / "nowhere")


def cleared_result():
    session = Session().turns(1).results("Refunds are rounded down to whole cents.").turns(2)
    session.messages[2]["content"][0]["content"] = "[old output omitted]"
    return session.turns(1)


def removed_rule():
    session = Session(system="Be careful.\nRefunds are rounded down to whole cents.").turns(2)
    session.system = "Be careful."
    return session.turns(1)


def removed_tool():
    session = Session(tools=[tool("read_file"), tool("round_refunds")]).turns(2)
    session.tools.pop()
    return session.turns(1)


def removed_turn():
    session = Session().turns(1).results("Refunds are rounded down to whole cents.").turns(3)
    del session.messages[1:3]
    return session.turns(1)


@pytest.mark.parametrize(
    ("story", "lines"),
    [(cleared_result, [3]), (removed_rule, []), (removed_tool, []), (removed_turn, [4])],
)
def test_the_author_of_what_was_removed_is_never_named(tmp_path, story, lines):
    (tmp_path / "a.py").write_text(
        'RULE = "Refunds are rounded down to whole cents."\n'
        "def round_refunds(): ...\n"
        'old["content"] = "[old output omitted]"\n'
        "kept = trim_history(messages)\n"
        "# once: messages[-6:]\n"
        "def trim_history(turns): ...\n"
    )
    assert [line for _, line in places(story(), tmp_path)] == lines


def test_a_reminder_that_each_request_gets_anew_is_traced_to_where_it_is_added(tmp_path):
    (tmp_path / "a.py").write_text('extra = "Remember to run the tests."')
    session = Session().turns(1)
    for _ in range(3):
        content = session.prompt().messages[-1]["content"]
        content.append({"type": "text", "text": "Remember to run the tests."})
        session.send()
        content.pop()
    assert places(session, tmp_path) == [("a.py", 1)]


@needs_shared
def test_the_field_case_of_a_cut():
    folder = FIELD / "fixes/source_of_a_cut"
    found = checked(folder / "session.jsonl", "--source", folder / "src")["sources"]
    assert [line["file"] for lines in found for line in lines] == ["agent.py"]
