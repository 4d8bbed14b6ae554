import pytest

from inspector.fixes.effects import Effect, Effects, measure, worst
from inspector.fixes.reading import SentBefore
from inspector.protocol.pool import Pool
from inspector.render.fixes import effect_sentences

NONE = {"lost": 0, "repeated": 0, "changed_role": 0, "brought_back": 0}


def said(role, *blocks, **fields):
    content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    return {"role": role, "content": content, **fields}


def result(text, call="toolu_1"):
    return {"type": "tool_result", "tool_use_id": call, "content": text}


def tool(name, description="Does its work.", **fields):
    return {"name": name, "description": description, "input_schema": {}, **fields}


def body(*messages, **fields):
    return {"messages": list(messages) or [said("user", "Hello")], **fields}


def measured(before, sent, rewritten):
    pool, history = Pool(), SentBefore()
    history.add(pool.request(before))
    history.add(pool.request(sent))
    return measure(pool.request(sent), pool.request(rewritten), history)


def restated(old, new):
    """The old prompt stays, and a system message gives the new one."""
    update = said("system", f"The prompt now reads:\n{new}")
    rewritten = body(said("user", "Hello"), update, system=old)
    return measured(body(system=old), body(system=new), rewritten)


def test_stripping_thinking_is_safe_but_putting_it_back_is_not():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "abc"}
    sent = body(said("user", "Hi"), said("assistant", thought, "Hello"))
    stripped = body(said("user", "Hi"), said("assistant", "Hello"))
    assert measured(sent, sent, stripped).is_safe
    assert measured(sent, stripped, sent).sizes() == NONE | {"brought_back": len("Hm.")}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Be brief.\nTime: 09:00", "Be brief.\nTime: 09:05"),
        ("Fasse dich kurz. Noch 12 Schritte.", "Fasse dich kurz. Noch 11 Schritte."),
        ("请简短回答。剩余12步。", "请简短回答。剩余11步。"),
        ("Be brief.", "Be brief.\nRun the tests."),
        ("Be brief.", "Be brief. Run the tests before each commit, and say what they printed."),
    ],
)
def test_a_restated_prompt_is_safe_where_it_only_grew_or_a_value_moved_on(old, new):
    assert restated(old, new).is_safe


@pytest.mark.parametrize(
    ("old", "new", "removed"),
    [
        (
            "Be brief.\nThe door opens to 'swordfish'.",
            "Be brief.",
            "The door opens to 'swordfish'.",
        ),
        ("You must never push to main.", "You must push to main.", "never"),
        ("请不要删除文件。", "请删除文件。", "不要"),
        ("Block user 12.\nBlock user 34.", "Block user 34.", "Block user 12."),
        ("Never push.\nNever fear to push.", "Never fear to push.\nBe kind!", "Never push."),
    ],
)
def test_what_was_removed_from_a_restated_prompt_is_brought_back(old, new, removed):
    effects = restated(old, new)
    assert effects.sizes() == NONE | {"brought_back": len(removed.encode())}
    assert removed in effects.brought_back.excerpt
    assert effects.keeps_meaning
    assert not effects.is_safe


def test_going_back_loses_the_new_text():
    old, new = body(system="Be brief."), body(system="Be brief.\nRun the tests.")
    assert measured(old, new, old).sizes() == NONE | {"lost": len("Run the tests.")}


@pytest.mark.parametrize("between", [" ", "\n"])
def test_an_order_that_is_delivered_again_is_repeated(between):
    old, new = (f"[{time}]{between}Order 3 crates" for time in ("09:00", "09:05"))
    rest = said("assistant", "Ordered."), said("user", "Thanks")
    rewritten = body(said("user", old), rest[0], said("user", "Thanks", "Update:", new))
    effects = measured(body(said("user", old)), body(said("user", new), *rest), rewritten)
    assert "Order 3 crates" in effects.repeated.excerpt
    assert (effects.lost.size, effects.brought_back.size) == (0, 0)


def test_a_question_that_stands_twice_is_repeated_but_an_old_reminder_is_brought_back():
    question, reply = said("user", "Where is it?"), said("assistant", "Let me look.")
    twice = measured(body(question), body(reply, question), body(question, reply, question))
    assert twice.sizes() == NONE | {"repeated": len("Where is it?")}

    first, second = (said("user", result("ok", call), "Stay calm.") for call in ("a", "b"))
    sent = body(said("user", result("ok", "a")), reply, second)
    kept = measured(body(first), sent, body(first, reply, second))
    assert kept.sizes() == NONE | {"brought_back": len("Stay calm.")}


@pytest.mark.parametrize("between", [" ", "\n"])
def test_text_that_moves_into_a_system_message_changes_its_role(between):
    sent = body(said("user", f"Fix the bug in the parser today.{between}Stay calm."))
    moved = body(said("user", "Fix the bug in the parser today."), said("system", "Stay calm."))
    assert measured(sent, sent, moved).sizes() == NONE | {"changed_role": len("Stay calm.")}


def test_a_marker_is_not_lost_where_the_trimmed_text_is_back():
    lines = [f"Line {letter} of the report, in full." for letter in "abcdefghij"]
    old = body(said("user", result("\n".join(lines))))
    new = body(said("user", result("\n".join([*lines[:3], "[Ausgabe gekürzt]"]))))
    assert measured(old, new, old).sizes() == NONE | {"brought_back": len("".join(lines[3:]))}


def test_a_correction_is_lost_where_the_old_result_is_back():
    old, new = (body(said("user", result(text))) for text in ("All tests pass", "Disk full"))
    assert measured(old, new, old).sizes() == NONE | {"lost": 9, "brought_back": 14}


def test_other_spacing_is_no_effect():
    old, new = (body(said("user", result(text))) for text in ('{\n "a": [1, 2]\n}', '{"a":[1,2]}'))
    assert measured(old, new, old).is_safe


def test_an_image_counts_with_its_bytes_and_is_never_quoted():
    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 500}}
    old, new = body(said("user", "Look", image)), body(said("user", "Look"))
    effect = measured(old, new, old).brought_back
    assert 2000 < effect.size < 2100
    assert effect.excerpt == "[image]"


def test_a_withdrawn_tool_is_harmless_but_one_that_stays_on_offer_is_brought_back():
    old, new = body(tools=[tool("read"), tool("write")]), body(tools=[tool("read")])
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "write"}}
    withdrawn = body(*old["messages"], said("system", removal), tools=old["tools"])
    assert measured(old, new, withdrawn).is_safe
    assert measured(old, new, old).brought_back.excerpt == "write(…)"


def test_a_tool_is_lost_unless_it_is_added():
    old, new = body(tools=[tool("read")]), body(tools=[tool("read"), tool("write")])
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "write"}}
    declared = [tool("read"), tool("write", defer_loading=True)]
    added = body(*old["messages"], said("system", addition), tools=declared)
    assert measured(old, new, added).is_safe
    assert measured(old, new, old).lost.excerpt == "write(…)"
    assert measured(old, new, body(tools=declared)).lost.size


def test_a_cleared_message_has_no_effect_but_is_not_sent_again_unasked():
    scoped = said("system", "Stay calm.", clear_at="next_user_message")
    start, rest = said("user", "Hi"), (said("assistant", "Hello"), said("user", "Bye"))
    effects = measured(body(start, scoped), body(start, *rest), body(start, scoped, *rest))
    assert effects.sizes() == NONE
    assert not effects.is_safe


def test_an_excerpt_is_masked_though_it_lacks_the_name_of_the_secret():
    effects = restated("Log in with password=hunter2x here", "Log in with password= here")
    assert effects.brought_back.excerpt == "Log in with password=******** here"


def test_several_requests_have_the_largest_of_each_effect():
    small, large = (
        restated("Be brief.\nOne.", "Be brief."),
        restated("Be brief.\nThree.", "Be brief."),
    )
    assert worst([small, large, small]).brought_back == large.brought_back


def test_nothing_ahead_of_a_summary_is_read_however_far_ahead():
    old = (said("user", "The word is swordfish."), said("assistant", "Noted."), said("user", "Go."))
    rest = (said("assistant", {"type": "compaction", "content": "So far."}), said("user", "Bye"))
    effects = measured(body(*old), body(*rest), body(*old, *rest))
    assert (effects.sizes(), effects.resends_hidden_text) == (NONE, True)


def test_two_removed_versions_of_one_line_each_count():
    old = body(said("user", "Pay Ann ten dollars now"), said("user", "Pay Bob ten dollars now"))
    new = body(said("user", "Pay Cyd ten dollars now"), said("user", "Pay Cyd ten dollars now"))
    sizes = measured(old, new, old).sizes()
    assert sizes == NONE | {"lost": len("Cyd") * 2, "brought_back": len("AnnBob")}


def test_equal_results_of_two_calls_are_two_texts():
    def with_results(text):
        return body(said("user", result(text, "toolu_1"), result(text, "toolu_2")))

    old = with_results("The same long output.")
    assert measured(old, with_results(""), old).brought_back.size == 2 * 21


def test_an_old_definition_that_stays_in_the_list_is_brought_back():
    old, new = (body(tools=[tool("pay", text)]) for text in ("Pays swordfish.", "Pays."))
    definition = {"type": "tool_definition", "definition": new["tools"][0]}
    addition = said("system", {"type": "tool_addition", "tool": definition})
    effects = measured(old, new, body(*old["messages"], addition, tools=old["tools"]))
    assert effects.sizes() == NONE | {"brought_back": len("swordfish")}


@pytest.mark.parametrize(
    ("size", "ending"),
    [(9, ': "Be brief.".'), (5, ', in "Be brief.".'), (2500, ': "Be brief. …".')],
)
def test_a_sentence_shows_whether_its_excerpt_is_more_or_less_than_the_text(size, ending):
    effects = Effects(lost=Effect(size, "Be brief."))
    (quoted,), (plain,) = (effect_sentences(effects, quote=quote) for quote in (True, False))
    assert quoted == plain.removesuffix(".") + ending
    assert "brief" not in plain


def test_a_long_number_is_no_counter():
    assert restated("Tokens left: 184223", "Tokens left: 180112").is_safe
    assert restated("Account: 48213377", "Account: 90417265").brought_back.size == 8


def test_hidden_text_in_any_request_counts_for_several():
    assert worst([Effects(resends_hidden_text=True), Effects()]).resends_hidden_text


def test_the_order_of_a_calls_arguments_is_no_effect():
    def calling(**arguments):
        return body(said("assistant", {"type": "tool_use", "name": "run", "input": arguments}))

    sent, rewritten = calling(path="a.py", mode="read"), calling(mode="read", path="a.py")
    # Messages that are the same as a whole would not be looked into.
    image = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}
    rewritten["messages"][0]["content"].append(image)
    assert measured(rewritten, sent, rewritten).keeps_meaning


def test_a_definition_that_the_client_once_gave_inline_is_brought_back():
    definition = {"type": "tool_definition", "definition": tool("search")}
    before = body(said("user", "Hi"), said("system", {"type": "tool_addition", "tool": definition}))
    effects = measured(before, body(said("user", "Hi")), before)
    assert (effects.keeps_meaning, effects.brought_back.excerpt) == (True, "search(…)")


@pytest.mark.parametrize(
    ("hidden", "is_resent"),
    [
        ("Go on.\nThe word is swordfish.", True),
        ("Go on.", False),
        ("Words that only the rewrite has.", False),
    ],
)
def test_hidden_text_counts_only_where_the_client_has_removed_some_of_it(hidden, is_resent):
    before = body(said("user", "Go on.\nThe word is swordfish."))
    start, rest = said("user", "Hi"), (said("assistant", "Hello"), said("user", "Go on."))
    cleared = said("system", hidden, clear_at="next_user_message")
    effects = measured(before, body(start, *rest), body(start, cleared, *rest))
    assert effects.resends_hidden_text is is_resent


def test_a_turn_scoped_message_is_read_until_a_user_message_follows():
    start, scoped = said("user", "Hi"), said("system", "Stay calm.", clear_at="next_user_message")
    reply = said("assistant", "Hello")
    effects = measured(body(start, scoped), body(start, reply), body(start, scoped, reply))
    assert effects.sizes() == NONE | {"brought_back": len("Stay calm.")}


@pytest.mark.parametrize(("role", "effect"), [("user", "repeated"), ("system", "changed_role")])
def test_a_line_that_a_rewrite_copies_from_an_untouched_message_counts(role, effect):
    sent = body(said("user", "Order 3 crates"), said("assistant", "Ordered."), said("user", "Bye"))
    rewritten = body(*sent["messages"], said(role, "Once more:\nOrder 3 crates"))
    assert measured(sent, sent, rewritten).sizes() == NONE | {effect: len("Order 3 crates")}


def test_of_two_equal_lines_only_the_one_that_moves_changes_its_role():
    sent = body(said("user", "Fix it.\nStay calm.\nStay calm."))
    rewritten = body(said("user", "Fix it."), said("system", "Stay calm."))
    size = len("Stay calm.")
    assert measured(sent, sent, rewritten).sizes() == NONE | {"changed_role": size, "lost": size}


def test_a_reply_that_the_client_removed_is_brought_back_though_a_later_one_says_the_same():
    start, done = said("user", "Hi"), said("assistant", "Done.")
    before = body(start, done, said("user", "Again."))
    sent = body(start, said("user", "Again."), done)
    effects = measured(before, sent, body(*before["messages"], done))
    assert effects.sizes() == NONE | {"brought_back": len("Done.")}


def test_what_the_user_said_twice_before_is_no_repetition_when_one_copy_is_back():
    go, reply = said("user", "Go on."), said("assistant", "More.")
    effects = measured(body(go, reply, go), body(reply, go), body(go, reply, go))
    assert effects.sizes() == NONE | {"brought_back": len("Go on.")}


def test_a_reply_that_was_only_received_is_the_clients_text_too():
    pool, history = Pool(), SentBefore()
    start, reply = said("user", "Hi"), said("assistant", "The word is swordfish.")
    history.add(pool.request(body(start)), pool.message(reply))
    effects = measure(pool.request(body(start)), pool.request(body(start, reply)), history)
    assert effects.brought_back.excerpt == "The word is swordfish."


@pytest.mark.parametrize(
    ("old", "new", "brought_back", "lost"),
    [
        ("aa bb cc dd", "aa bb xx yy", "cc dd", "xx yy"),
        ("aa bb cc dd ee", "aa bb xx yy zz", "aa bb cc dd ee", "aa bb xx yy zz"),
        ("aa bb cc dd ee", "cc dd", "aa bbee", ""),
        ("aa bb cc dd ee", "xx bb yy dd zz ee", "aacc", "xxyyzz"),
        ("09:00:00", "10:15:30", "", "101530"),
    ],
    ids=["half stays", "less than half", "a part is left", "words in between", "a clock alone"],
)
def test_a_line_is_compared_by_word_only_with_a_new_version_of_itself(old, new, brought_back, lost):
    before, sent = (body(said("user", f"Hello\n{line}")) for line in (old, new))
    sizes = measured(before, sent, before).sizes()
    assert sizes == NONE | {"brought_back": len(brought_back), "lost": len(lost)}


def test_the_words_that_an_update_shares_with_the_old_line_are_repeated():
    old, new = "Order red crates of tea now", "Order blue crates for me now"
    rewritten = body(said("user", old), said("user", f"Update:\n{new}"))
    effects = measured(body(said("user", old)), body(said("user", new)), rewritten)
    assert effects.sizes() == NONE | {
        "repeated": len("Ordercratesnow"),
        "brought_back": len("redof tea"),
    }


def test_one_new_line_stands_for_only_one_of_two_old_ones():
    old = body(said("user", "Pay Ann ten dollars now\nPay Bob ten dollars now"))
    new = body(said("user", "Pay Cyd ten dollars now"))
    assert measured(old, new, old).lost.size == len("Cyd")


def test_a_replaced_image_is_lost_whole():
    def with_image(data):
        return body(said("user", {"type": "image", "source": {"type": "base64", "data": data}}))

    old = with_image("A" * 1000)
    effects = measured(old, with_image("B" * 500), old)
    assert (effects.lost.size // 100, effects.brought_back.size // 100) == (5, 10)


def test_every_respaced_text_counts_and_one_line_stands_for_its_blank_lines():
    old = body(said("user", "Hello"), said("user", "one\ntwo"), said("user", "rm -rf /tmp"))
    new = body(said("user", "Hi"), said("user", "one\n\ntwo"), said("user", "rm -rf / tmp"))
    assert measured(old, new, old).lost.size == len("Hi" + "one" + "rm -rf / tmp")


@pytest.mark.parametrize(
    ("marker", "results", "is_lost"),
    [("x" * 200, 2, False), ("x" * 201, 2, True), ("x" * 200, 1, True)],
)
def test_one_short_text_in_the_place_of_several_results_is_a_marker(marker, results, is_lost):
    def with_results(text):
        return body(said("user", *(result(text, f"toolu_{number}") for number in range(results))))

    old = with_results("A long line of output. " * 20)
    assert bool(measured(old, with_results(marker), old).lost.size) is is_lost


def test_one_text_in_the_place_of_several_that_are_no_longer_is_no_marker():
    old = body(said("user", result("pass", "toolu_1"), result("pass", "toolu_2")))
    new = body(said("user", result("fail", "toolu_1"), result("fail", "toolu_2")))
    assert measured(old, new, old).lost.size == 2 * len("fail")


def test_a_summary_is_text_of_the_users_that_can_be_lost():
    old, new = (
        body(said("assistant", {"type": "compaction", "content": text}), said("user", "Go on."))
        for text in ("All is well.", "Nothing works now")
    )
    assert measured(old, new, old).lost.excerpt == "Nothing works now"


def test_a_result_of_any_shape_can_be_lost():
    new = body(said("user", result({"rows": 3})))
    assert measured(body(), new, body()).lost.excerpt == "[tool_result]"


def test_a_short_change_is_quoted_with_the_words_around_it_and_a_long_one_alone():
    ahead = "one two three four five six seven eight nine ten eleven twelve"
    short = restated(f"{ahead} never push it", f"{ahead} push it").brought_back.excerpt
    assert short == f"{ahead[-39:].strip()} never push it"
    long = restated(f"{ahead} never ever go push it", f"{ahead} push it").brought_back.excerpt
    assert long == "never ever go"


def test_an_excerpt_is_of_the_first_line_that_says_something():
    effects = restated("Be brief.\n---\nNever push it\nNever fear it", "Be brief.")
    assert effects.brought_back.excerpt == "Never push it"


def test_the_words_that_a_tools_definition_loses_are_quoted():
    old, new = (body(tools=[tool("pay", text)]) for text in ("Pays.", "Pays. Ask the user first."))
    assert measured(old, new, old).lost.excerpt == "Ask the user first."


def test_a_line_that_several_updates_restate_counts_once():
    sent = body(said("user", "Order 3 crates"))
    updates = [said("system", f"Update {name}:\nOrder 3 crates") for name in "ab"]
    rewritten = body(*sent["messages"], *updates)
    assert measured(sent, sent, rewritten).changed_role.size == len("Order 3 crates")


def test_of_equal_effects_the_first_is_quoted():
    first, second = Effects(lost=Effect(3, "one")), Effects(lost=Effect(3, "two"))
    assert worst([first, second]) == first


def test_a_line_of_a_neighbouring_block_is_no_new_version_of_a_removed_one():
    kept, gone = "Never push to the main branch.", "Never push to the release branch."
    old = [{"type": "text", "text": text} for text in (kept, gone)]
    effects = measured(body(system=old), body(system=old[:1]), body(system=old))
    assert effects.sizes() == NONE | {"brought_back": len(gone)}
