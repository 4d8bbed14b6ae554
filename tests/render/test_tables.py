import pytest

from inspector.render.lines import Span, cells, plain_text
from inspector.render.tables import Column, Grid, Listing, table_lines

COLUMNS = [
    Column("#", numeric=True, least=3),
    Column("turn", least=5, widest=10, spare=1),
    Column("time", least=4, spare=2, slack=3),
]


@pytest.mark.parametrize(
    ("width", "widths"),
    [
        (40, {0: 3, 1: 10, 2: 4}),
        (19, {0: 3, 1: 8, 2: 4}),
        (18, {0: 3, 1: 10}),
        (10, {0: 3, 1: 5}),
        (9, {0: 3}),
    ],
)
def test_spare_columns_go_and_the_rest_grow(width, widths):
    assert Grid(COLUMNS, width).widths == widths


def test_a_row_is_aligned_in_cells_and_draws_no_hidden_column():
    texts = {0: "7", 1: "日本語の文"}
    row = Grid(COLUMNS, 12).row(lambda at, width: [Span(texts[at])])
    assert plain_text(row) == "  7  日本語…"
    assert cells(plain_text(row)) == 12


def test_a_narrow_table_keeps_names_apart_and_counts_what_it_cuts():
    columns = [Column("file", flexible=True), Column("causes")]
    causes = Listing(["system_rerendered", "tool_set_changed", "turns_removed"])
    rows = [[Span(f"{'a' * 30}{n}{'z' * 30}"), causes] for n in (1, 2)]
    _, first, second = map(plain_text, table_lines(columns, rows, 50))
    assert first != second
    assert len(first) <= 50
    assert first.rstrip().endswith("system_rerendered +2")


def test_a_listing_is_cut_between_its_names_whatever_they_hold():
    listing = Listing(["one, two", "three", "four"])
    assert [listing.within(n) for n in (21, 20, 17)] == [
        "one, two, three, four",
        "one, two, three +1",
        "one, two +2",
    ]


def test_a_name_that_fits_stays_whole_though_its_accents_take_no_cell():
    names = [f"re\u0301sume\u0301-e\u0301te\u0301-{n}-prive\u0301.jsonl" for n in (1, 2)]
    _, *rows = table_lines([Column("file", flexible=True)], [[Span(name)] for name in names])
    assert list(map(plain_text, rows)) == names
