"""The list of tools and the system messages that the fixes send, for each kind of change."""

import pytest

from tests.fixes.fixing import applied, chat, cured, last_body, records_of, warnings_of, why_not
from tests.fixes.referee import all_blocks, thinking_in, tools_offered
from tests.synthetic import Session, call, think, tool
from tests.synthetic.api import OPUS_4_8

READ, TEST = tool("read_file"), tool("run_tests")
LATER = tool("search", defer_loading=True)


def with_tools(*lists, **settings):
    """A chat that has these tools in one request after another."""
    session = Session(**settings)
    for tools in lists:
        session.tools = tools
        session.turn(think("Hm."), "Done.")
    return session


def changes(body):
    """`+name` offers a listed tool, `+name()` defines one inline, and `-name` withdraws one."""
    said = []
    for block in all_blocks(body, "system"):
        sign, named = "+" if block["type"] == "tool_addition" else "-", block["tool"]
        said.append(sign + (named.get("name") or f"{named['definition']['name']}()"))
    return " ".join(said)


def listed(body):
    """A deferred tool has a `?`."""
    return " ".join(each["name"] + "?" * each.get("defer_loading", False) for each in body["tools"])


@pytest.mark.parametrize(
    ("lists", "tools", "said"),
    [
        ([[READ, LATER], [READ, tool("search")]], "read_file search?", "+search"),
        (
            [[READ, LATER], [READ, tool("search", strict=False)]],
            "read_file search?",
            "+search",
        ),
        ([[READ, LATER], [READ, tool("search", "Finds.")]], "read_file search?", "+search"),
        ([[READ, TEST], [READ, LATER]], "read_file run_tests search?", "-run_tests"),
        ([[READ, TEST, LATER], [READ]], "read_file run_tests", "-run_tests"),
        (
            [[READ, TEST, LATER], [READ, LATER]],
            "read_file run_tests search?",
            "-run_tests",
        ),
        (
            [[READ], [READ, TEST], [READ, tool("run_tests", "Tests.")]],
            "read_file run_tests?",
            "+run_tests +run_tests()",
        ),
        (
            [[READ, TEST], [READ, tool("run_tests", "Tests.")], [READ, TEST]],
            "read_file run_tests",
            "+run_tests() +run_tests()",
        ),
        (
            [[READ], [READ, TEST], [READ], [READ, tool("run_tests", defer_loading=True)]],
            "read_file run_tests?",
            "+run_tests -run_tests +run_tests",
        ),
    ],
    ids=[
        "a deferred tool is loaded",
        "the same in another spelling",
        "it is loaded with another text",
        "a new deferred tool needs no word",
        "nor does one that goes",
        "nor one that stays",
        "an offered tool is compared from then on",
        "an inline definition is overruled only by another",
        "a tool that was named stays listed",
    ],
)
def test_each_change_of_tools_is_told_in_the_fewest_words(lists, tools, said):
    session = with_tools(*lists)
    last = cured(session, "freeze-tools")[-1]
    assert (listed(last), changes(last)) == (tools, said)
    assert len(thinking_in(last)) == len(lists) - 1


@pytest.mark.parametrize(
    ("cut_away", "said"),
    [(slice(1, 3), "-run_tests +search"), (slice(3, 5), "+search -run_tests")],
    ids=["the addition", "the removal"],
)
def test_only_the_change_that_a_cut_has_swallowed_is_told_again(cut_away, said):
    search = tool("search")
    session = with_tools([READ, TEST], [READ, TEST, search], [READ, search], [READ, search])
    del session.messages[cut_away]
    last = last_body(session.turns(1), "freeze-tools")
    assert (changes(last), sorted(tools_offered(last))) == (said, ["read_file", "search"])


def test_a_tool_that_the_client_defers_is_not_offered_after_a_cut():
    session = with_tools([READ, LATER], [READ, TEST, LATER], [READ, TEST, LATER])
    del session.messages[1:3]
    last = last_body(session.turns(1), "freeze-tools")
    assert (listed(last), changes(last)) == ("read_file search? run_tests?", "+run_tests")


def test_a_platform_without_tool_changes_is_named_unless_the_tools_can_be_switched_off():
    fewer, none = (with_tools([READ, TEST], left, platform="bedrock") for left in ([READ], []))
    assert "does not have" in why_not(fewer, "freeze-tools")
    assert "Not applied" not in warnings_of(none, "freeze-tools")


def test_the_guard_compares_every_changed_definition():
    reworded = [tool(each["name"], "Shows a document.") for each in (READ, TEST)]
    for changed in ([READ, reworded[1]], [reworded[0], TEST]):
        last = last_body(with_tools([READ, TEST], changed), "safe")
        assert (last["tools"], thinking_in(last)) == (changed, [])


def test_an_earlier_cure_goes_with_a_change_that_the_guard_cannot_append():
    reworded = tool("read_file", "Shows a document.")
    last = last_body(with_tools([READ], [READ, TEST], [reworded, TEST]), "safe")
    assert (last["tools"], changes(last)) == ([reworded, TEST], "")


def test_a_change_of_tools_in_a_request_for_a_summary_waits_without_a_warning():
    session = chat().prompt()
    session.tools.append(tool("search"))
    session.compact(len(session.messages))
    whatif = applied(session, "safe")
    assert (listed(records_of(whatif)[-1]["request"]), whatif.passes) == (
        "read_file run_tests",
        True,
    )
    assert "waits" not in warnings_of(session, "freeze-tools")


def test_nothing_is_declared_up_front_where_it_could_not_be_offered_later():
    records = with_tools([READ], [READ, TEST], platform="bedrock")
    assert "does not have" in why_not(records, "declare-tools")


def test_nothing_is_declared_up_front_in_a_list_that_would_be_all_deferred():
    first, last = cured(with_tools([], [READ]), "declare-tools")
    assert ("tools" in first, changes(last)) == (False, "+read_file()")


def test_an_mcp_toolset_is_not_declared_up_front():
    toolset = {"type": "mcp_toolset", "mcp_server_name": "docs"}
    session = with_tools([READ], [READ, TEST, toolset])
    first = records_of(applied(session, "declare-tools"))[0]["request"]
    assert listed(first) == "read_file run_tests?"


def test_a_deferred_tool_that_a_result_has_named_is_restored_like_any_other():
    session = Session(tools=[READ, LATER])
    session.turn(think("Hm."), call("read_file"))
    session.results([{"type": "tool_reference", "tool_name": "search"}]).turns(2)
    session.tools[1]["description"] = "Finds."
    assert cured(session.turns(1), "keep-as-sent")[-1]["tools"] == [READ, LATER]
    assert changes(cured(session, "freeze-tools")[-1]) == "+search()"


def test_a_change_for_a_model_that_does_not_check_is_still_told():
    session = Session(OPUS_4_8, behavior=None).turns(2)
    session.tools.pop()
    session.turns(1).model = "claude-fable-5-1"
    assert list(tools_offered(cured(session.turns(1), "freeze-tools")[-1])) == ["read_file"]
