import pytest

from inspector.fixes.library.sections import lines_said, sections_of
from inspector.fixes.library.updates import SYSTEM_PROMPT, restated_lines, update

SECTION = "This section of it now reads, in full:\n"
WHOLE = "This is the whole new text of it, and replaces the earlier one:\n"


@pytest.mark.parametrize(
    ("ahead", "section", "behind"),
    [
        ("Allowed:\n- ls\n", "Forbidden:\n- rm\n{}", "\nStyle:\n- brief"),
        ("Hi.\n\n", "**Forbidden:**\n- rm\n\n{}", ""),
        ("# Tone\nKind.\n", "# Forbidden\nNever:\n## Data\n{}\n## Mail\n- send", "\n# End\nBye."),
        ("<a>\nx\n</a>\n", "<forbidden>\n<data>\n# Tables\n{}\n</data>\n</forbidden>", "\nBye."),
        ("# Tone\nKind.\n", "# Forbidden\n```\n# comment\n{}\n```", "\n# End\nBye."),
        ("Allowed:\n- ls\n", "# Forbidden\n{}", ""),
        ("Hi.\n", "Forbidden:\nMail:\n- send\nData:\n{}", ""),
        ("Hi.\n\n", "**Forbidden**\n\nCommands:\n{}\n\n**Tone**\nKind.", ""),
        ("Hi.\n\n", "Never\n=====\n\nRun: {}", ""),
        ("Hi.\n\n", "NEVER DO THESE\n\n<shell>\n{}\n</shell>", ""),
        ("Hi.\n\n", "=== Forbidden ===\nShell:\n{}\n# Mail\n- send", ""),
        ("# Tone\nKind.\n", "# Forbidden\n**Data**\n{}", "\n# End\nBye."),
        ("Be careful.\n\n", "Last run: {}", "\n\nBe brief."),
    ],
)
def test_a_change_comes_with_its_outermost_section(ahead, section, behind):
    old, new = (f"{ahead}{section.format(line)}{behind}" for line in ("- vacuum", "- drop tables"))
    assert update("it", [old], [new]) == SECTION + section.format("- drop tables")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Never do these.\n- rm", "Never do these.\n- rm\n- drop tables"),
        ("Never run these.\nShell: rm", "Never run these.\nShell: dd"),
        ("Allowed:\n- ls\nForbidden:\n- rm", "Allowed:\n- ls"),
        ("Allowed:\n- ls\nForbidden:\n- rm", "Forbidden:\n- rm\nAllowed:\n- ls"),
        ("Example:\none\nExample:\ntwo", "Example:\none\nExample:\nthree"),
        ("Run:\n- ls\n# Never\nRun:\n- rm", "Run:\n- ls\n- dd\n# Never\nRun:\n- rm"),
        ("<note>\nAdd a test.\n</note>", "Add a test."),
        ("<allowed>\nrm\n</allowed>", "<forbidden>\nrm\n</forbidden>"),
    ],
)
def test_where_no_section_can_be_told_the_whole_text_comes(old, new):
    assert update("it", [old], [new]) == WHOLE + new


def test_a_line_that_moves_brings_both_sections():
    said = update("it", ["A:\n- x\n- y\nB:\n- z"], ["A:\n- x\nB:\n- z\n- y"])
    assert said == f"{SECTION}A:\n- x\n\n{SECTION}B:\n- z\n- y"


def test_the_same_lines_in_other_blocks_are_no_news():
    assert update("it", ["One.\nTwo."], ["One.", "Two.\n"]) == ""


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[09:05] Order crates.", "[09:11] Order crates.", 'In it, "09:05" now reads "09:11".'),
        ("Run 3 of 3 left", "Run 3 of 4 left", 'In it, "of 3" now reads "of 4".'),
        ("a x y 3, b x y 3", "a x y 3, b x y 4", 'In it, "b x y 3" now reads "b x y 4".'),
        ("3 left of 30", "2 left of 30", 'In it, "3 left" now reads "2 left".'),
        ("a x y z 3, b x y z 3", "a x y z 3, b x y z 4", f"{WHOLE}a x y z 3, b x y z 4"),
        ("09:05 go 7", "09:06 go 8", 'In it, "09:05" now reads "09:06", and "7" now reads "8".'),
        ("Do it.", "Do it.\nBe quick.", "This text was added at the end of it:\nBe quick."),
        ("Do it.", "Be quick.\n\nDo it.", "This text was added at the start of it:\nBe quick."),
        ("Do it.", "Do it.\n\n# Style\nBrief.", "This section was added to it:\n# Style\nBrief."),
        ("Never:\n- rm", "Never:\n- rm\n\n- dd", f"{SECTION}Never:\n- rm\n\n- dd"),
        ("Left 3\nLeft 3", "Left 3\nLeft 2", f"{WHOLE}Left 3\nLeft 2"),
        ("Do it.", "", "All text has been removed from it."),
        ("", "Do it.", f"{WHOLE}Do it."),
    ],
)
def test_what_a_user_said_is_restated_as_little_as_its_meaning_allows(old, new, said):
    assert update("it", [old], [new], is_instruction=False) == said


def test_a_prompt_gets_only_an_addition_that_is_a_paragraph_of_its_own():
    added = update("it", ["Be kind."], ["Be kind.", "Be brief."])
    assert added == "This text was added at the end of it:\nBe brief."


def test_a_value_in_a_very_long_line_of_a_prompt_comes_alone():
    old, new = (f"{'Be kind. ' * 200}It is {time}." for time in ("09:05", "09:11"))
    assert update("it", [old], [new]) == 'In it, "09:05" now reads "09:11".'


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("Hi.\n\nBe brief.", [""]),
        ("Date: today\n\nBe brief.\n\nBe kind.", ["Date:", ""]),
        ("Date: today\nTime: now", ["Date:"]),
        ("<a>x</a>\nDate: today", ["<a>", "Date:"]),
        ("<a>x</a>\n<b>y</b>", ["<a>", "<b>"]),
        ("<a>\n<a>\nx\n</a>\n# In\n</a>\n# Out", ["<a>", "# Out"]),
        ("<a>\n<a>\nx\n</a>\n# In", ["<a>"]),
        ("<a>\nNever closed.\n# In", ["<a>"]),
        ("```\n# In\n```\n# Out", ["", "# Out"]),
        ("```\n# In\n~~~\n# Still in", [""]),
        (
            "## Two\n### Three\n## Two again\n# One\n## Under one",
            ["## Two", "## Two again", "# One"],
        ),
        ("Hi.\nRules\n-----\nx", ["", "Rules"]),
        ("Hi.\n\n-----\nx", [""]),
        ("Rules:\n- x\n**Bold**\n- y", ["Rules:"]),
        ("Rules:\n# Shell\n- x\nStyle:\n- y", ["Rules:"]),
        ("Rules:\n<shell>x</shell>\nStyle:\n- y", ["Rules:"]),
        ("Rules:\n- x\n<shell>x</shell>\nStyle:\n- y", ["Rules:", "Style:"]),
    ],
)
def test_a_text_is_divided_only_where_its_structure_is_plain(text, titles):
    sections = sections_of(text)
    assert [section.title for section in sections] == titles
    assert lines_said("\n".join(section.text for section in sections)) == lines_said(text)


def test_a_value_in_a_long_section_of_a_prompt_comes_with_its_line():
    old, new = ("# Rules\n" + "Be kind.\n" * 200 + f"It is {time}." for time in ("09:05", "09:11"))
    assert update("it", [old], [new]) == "This line of it has a new value:\nIt is 09:11."


def test_only_an_update_to_the_prompt_has_restated_lines():
    text = update(SYSTEM_PROMPT, ["A:\n- x\nB:\n- y"], ["A:\n- x\n- v\nB:\n- z"])
    assert restated_lines(text) == ["A:", "- x", "- v", "B:", "- z"]
    assert restated_lines("This is my own message:\n- x") == []


def test_one_section_that_cannot_be_named_makes_the_whole_text_come():
    old = "# Tone\nKind.\n# Step\nOne.\n# Step\nTwo."
    new = old.replace("Kind", "Plain").replace("Two", "Three")
    assert update("it", [old], [new]) == WHOLE + new


def test_text_at_the_end_comes_with_the_section_that_it_may_belong_to():
    old = "Step:\nOne.\nStep:\nTwo."
    assert update("it", [old], [f"{old}\n\nThree."]) == f"{WHOLE}{old}\n\nThree."


LONG = "Mind the tests, and be brief.\n" * 50


def test_each_line_with_a_new_value_is_given():
    old, new = (f"{LONG}Time: 09:0{n}\nStep {n} of 9" for n in (1, 2))
    said = [f"This line of it has a new value:\n{line}" for line in ("Time: 09:02", "Step 2 of 9")]
    assert update("it", [old], [new]) == "\n\n".join(said)


def test_a_new_value_in_one_of_two_equal_lines_brings_the_whole_text():
    old, new = (f"Step 1 of 9\n{LONG}Step {n} of 9" for n in (1, 2))
    assert update("it", [old], [new]) == WHOLE + new


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("```\n```\n# One\nx", ["", "# One"]),
        ("```sh\nls\n```\n# One\nx", ["", "# One"]),
        ("<a>x</a>\n\n# One\nx", ["<a>", "# One"]),
        ("Hi.\n\n---\n# One\nx", ["", "# One"]),
        ("<a>\n</a>\n# One\nx", ["<a>", "# One"]),
    ],
    ids=["an empty fence", "a language", "an element on one line", "a rule", "an empty element"],
)
def test_a_heading_is_seen_after_each_thing_that_has_ended(text, titles):
    assert [section.title for section in sections_of(text)] == titles
