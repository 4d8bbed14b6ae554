import pytest

from inspector.base.text import counted, preview, safe, utf8, visible

KEY = "sk-ant-" + "made0up0" * 4


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("plain é 請求 🙂", "plain é 請求 🙂"),
        ("a\nb\r\tc", r"a\nb\r\tc"),
        ("\x1b[31m", "<U+001B>[31m"),
        ("\x9b\x7f\x00", "<U+009B><U+007F><U+0000>"),
        ("a\u200bb\u00a0c", "a<U+200B>b<U+00A0>c"),
        ("\u202eabc\u2028", "<U+202E>abc<U+2028>"),
        ("\u3164\ufe0f", "<U+3164><U+FE0F>"),
        ("\ud83d", "<U+D83D>"),
    ],
)
def test_what_cannot_be_seen_is_spelled_out(text, shown):
    assert visible(text) == shown


def test_safe_text_is_masked_and_visible():
    assert safe(f"{KEY}\n") == "sk-ant-" + "*" * 32 + r"\n"


def test_preview_is_one_line_within_its_limit():
    assert preview("one\n  two\tthree") == "one two three"
    assert preview("x" * 10, 10) == "x" * 10
    assert preview("x" * 11, 10) == "x" * 9 + "…"


def test_preview_masks_a_secret_that_it_cuts_through():
    assert preview(f"key {KEY}", 16) == "key sk-ant-****…"


def test_half_an_emoji_has_bytes():
    assert utf8("é\ud83d") == b"\xc3\xa9\xed\xa0\xbd"


def test_counts_agree_with_their_noun():
    assert [counted(n, "block") for n in (0, 1, 1200)] == ["0 blocks", "1 block", "1,200 blocks"]
