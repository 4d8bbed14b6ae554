"""Requests that are refused as malformed, before any block is checked."""

import pytest
from msgspec.structs import replace

from inspector.capture.load import from_records
from tests.engine.judging import analyse, judge, unanswered
from tests.synthetic import Session, say, system_message, think, user
from tests.synthetic.api import BINDING_BETA, FABLE_5_1, HAIKU_5_5, OPUS_4_8, SONNET_5_5, URLS

USER, NOTE = user("Hello."), system_message("Be brief.")
REPLY = {"role": "assistant", "content": [say("Hi.")]}
PAUSED = {"role": "assistant", "content": [{"type": "web_search_tool_result", "content": []}]}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "a", "input": {}}]}
RESULT = user({"type": "tool_result", "tool_use_id": "t", "content": "ok"})
EFFORT = system_message(output_config={"effort": "low"})
SCOPED = system_message("Be brief.", clear_at="next_user_message")
ADDITION = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "a"}}
INLINE = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "a"}}}


def faults(messages=(USER,), model=FABLE_5_1, betas=None, **params):
    """The paths at fault. `betas` of None is a capture that does not show them."""
    body = {"model": model, "messages": list(messages), **params}
    (exchange,) = from_records([{"url": URLS["claude"], "request": body}]).exchanges
    exchange = replace(exchange, betas=None if betas is None else frozenset(betas))
    (verdict,) = analyse([exchange]).verdicts
    assert verdict.outcome == ("rejected" if verdict.faults else "clean")
    return [fault.path for fault in verdict.faults]


@pytest.mark.parametrize(
    "messages",
    [
        [USER, NOTE],
        [USER, NOTE, NOTE, REPLY, USER],
        [USER, CALL, RESULT, NOTE],
        [USER, PAUSED, NOTE],
        [EFFORT, USER, REPLY, EFFORT, USER],
        [USER, SCOPED, REPLY, USER, system_message(ADDITION)],
    ],
)
def test_where_a_system_message_may_stand(messages):
    assert faults(messages) == []


@pytest.mark.parametrize(
    ("messages", "index"),
    [
        ([NOTE, USER], 0),
        ([USER, REPLY, NOTE], 2),
        ([USER, NOTE, USER], 1),
        ([USER, CALL, NOTE, RESULT], 2),
        ([USER, REPLY, EFFORT, NOTE], 3),
        ([USER, PAUSED, system_message(ADDITION)], 2),
        ([USER, system_message()], 1),
        ([USER, system_message({"type": "image"})], 1),
        ([USER, system_message(ADDITION, clear_at="next_user_message")], 1),
        ([USER, SCOPED | {"output_config": {"effort": "low"}}], 1),
    ],
)
def test_a_misplaced_or_misshapen_system_message(messages, index):
    assert faults(messages) == [f"messages.{index}"]


def test_a_system_message_that_was_last_is_checked_again_when_more_follows():
    session = Session().turns(2).prompt()
    session.messages.append(NOTE)
    session.send(keep=False)
    verdicts = judge(unanswered(session.user("One more thing.")))
    assert [bool(verdict.faults) for verdict in verdicts] == [False, False, False, True]


@pytest.mark.parametrize(
    ("model", "refused"),
    [(OPUS_4_8, False), ("claude-sonnet-5", False), ("claude-opus-4-7", True), ("ours", False)],
)
def test_which_models_take_system_messages(model, refused):
    assert bool(faults([USER, NOTE], model)) is refused


@pytest.mark.parametrize(
    ("message", "beta"),
    [
        (SCOPED, "mid-conversation-system-clear-at-2026-08-21"),
        (EFFORT, "mid-conversation-output-config-2026-07-01"),
        (system_message(ADDITION), "mid-conversation-tool-changes-2026-07-01"),
        (system_message(ADDITION), "inline-tools-2026-09-15"),
        (system_message(INLINE), "inline-tools-2026-09-15"),
    ],
)
def test_a_feature_needs_its_beta_where_the_capture_shows_them(message, beta):
    assert faults([USER, message], betas=[BINDING_BETA])
    for betas in ([beta], ["unfamiliar-2027-01-01"], None):
        assert faults([USER, message], betas=betas) == []


@pytest.mark.parametrize(
    ("messages", "index"),
    [([USER, CALL, USER], 1), ([USER, CALL, USER, REPLY, USER], 1), ([RESULT], 0)],
)
def test_a_call_and_its_result_stay_together(messages, index):
    assert faults(messages) == [f"messages.{index}"]


def test_a_thinking_block_needs_its_fields():
    session = Session().turns(1)
    del session.messages[1]["content"][0]["thinking"]
    assert [fault.path for fault in judge(unanswered(session))[-1].faults] == [
        "messages.1.content.0.thinking"
    ]


def test_a_thinking_block_takes_no_cache_marker():
    session = Session().turns(1)
    session.messages[1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert judge(unanswered(session))[-1].faults[0].cause == "thinking_block_invalid"


def binding(kind="adaptive", **fields):
    return {"type": kind, "block_binding": fields or {"prefix_mismatch_behavior": "error"}}


def test_the_setting_needs_its_header_where_headers_were_kept():
    assert faults(thinking=binding(), betas=[]) == ["thinking.block_binding"]
    assert faults(thinking=binding(), betas=[BINDING_BETA]) == []
    assert faults(thinking=binding(), betas=None) == []


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        (HAIKU_5_5, binding("disabled")),
        (SONNET_5_5, binding("between_tools")),
        (FABLE_5_1, binding(prefix_mismatch_behavior="error", mismatch_behavior="error")),
        (FABLE_5_1, binding(prefix_mismatch_behavior="ignore")),
    ],
)
def test_a_setting_that_is_refused(model, thinking):
    assert faults(model=model, thinking=thinking) == ["thinking.block_binding"]


@pytest.mark.parametrize(
    ("params", "refusing", "accepting"),
    [
        ({"thinking": {"type": "enabled"}}, FABLE_5_1, "claude-opus-4-6"),
        ({"thinking": {"type": "disabled"}}, SONNET_5_5, HAIKU_5_5),
        ({"thinking": {"type": "between_tools"}}, HAIKU_5_5, SONNET_5_5),
        ({"tool_choice": {"type": "any"}}, FABLE_5_1, HAIKU_5_5),
    ],
)
def test_parameters_that_depend_on_the_model(params, refusing, accepting):
    assert len(faults(model=refusing, **params)) == 1
    assert faults(model=accepting, **params) == []


@pytest.mark.parametrize(("version", "refused"), [("2023-06-01", False), ("2026-10-21", True)])
def test_sampling_depends_on_the_api_version(version, refused):
    body = {"model": "claude-haiku-4-5", "messages": [USER], "temperature": 0}
    (verdict,) = judge([{"headers": {"anthropic-version": version}, "request": body}])
    assert bool(verdict.faults) is refused


def test_a_system_message_is_checked_again_on_another_model_or_without_its_beta_value():
    session = Session(behavior=None, betas=["mid-conversation-system-clear-at-2026-08-21"])
    session.turns(1).prompt().messages.append(SCOPED)
    session.turns(2)
    assert judge(unanswered(session))[-1].faults == ()
    for change in ({"model": "claude-opus-4-7"}, {"betas": [BINDING_BETA]}):
        records = unanswered(session.fork(**change))
        again = judge([*records, records[-1]])[-2:]
        assert [[fault.message for fault in verdict.faults] for verdict in again] == [[3], [3]]


def image(source):
    return {"type": "image", "source": {"type": source}}


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"tools": [{"type": "web_search_20260318", "name": "web_search"}]}, "tools.0"),
        ({"tools": [{"name": "a"}, {"type": "tool_search_tool_bm25", "name": "b"}]}, "tools.1"),
        ({"tools": [{"type": "advisor_20260301"}, {"type": "bash_20250124"}]}, None),
        ({"tools": [{"type": "mcp_toolset", "mcp_server_name": "a"}]}, "mcp_servers"),
        ({"mcp_servers": [{"type": "url", "name": "a"}]}, "mcp_servers"),
        ({"messages": [user(image("url"))]}, "messages.0"),
        ({"messages": [user(image("base64"))]}, None),
        (
            {"messages": [USER, CALL, user(RESULT["content"][0] | {"content": [image("file")]})]},
            "messages.2",
        ),
        ({"thread": {"type": "create"}}, "thread"),
    ],
)
def test_what_only_the_token_counter_rejects(fields, path):
    body = {"model": FABLE_5_1, "messages": [USER]} | fields
    urls = (URLS["claude"], URLS["claude"] + "/count_tokens")
    sent, counted = (judge([{"url": url, "request": body}])[0] for url in urls)
    assert (sent.faults, [fault.path for fault in counted.faults]) == ((), [path] if path else [])


@pytest.mark.parametrize(
    ("messages", "model", "words"),
    [
        ([USER, NOTE], "claude-opus-4-7", "role 'system' is not supported on this model"),
        ([USER, NOTE, USER], FABLE_5_1, "role 'system' must precede an 'assistant' message"),
    ],
)
def test_a_fault_carries_the_apis_own_words(messages, model, words):
    (verdict,) = judge([{"model": model, "messages": messages}])
    assert verdict.faults[0].api_message.startswith(f"messages.1: {words}")


def test_a_system_message_is_checked_once_a_whole_request_holds_it():
    session = Session("claude-opus-4-7", behavior=None).turns(1).prompt()
    session.messages.append(NOTE)
    first, second = from_records(unanswered(session)).exchanges
    verdicts = analyse([first, replace(second, incomplete="cut"), second]).verdicts
    assert [verdict.outcome for verdict in verdicts] == ["clean", "unknown", "rejected"]


def test_a_fault_in_an_old_turn_stays_in_every_later_request():
    session = Session().turns(1).user("Stop.")
    for _ in range(3):
        session.turn(think("Hm."), "Done.")
    assert [[each.path for each in v.faults] for v in judge(session.bodies)[1:]] == [
        ["messages.1"]
    ] * 3
