import re
from datetime import date

import polars as pl
import pytest
from pydantic import TypeAdapter

from dissensus.io.filters import build_filter_condition, build_word_pattern, match_pattern, resolve_column
from dissensus.settings.base import RowFilter

FRAME = pl.DataFrame(
    {
        "sex": ["male", "Female", "female", None],
        "debate": ["Schools", "Schools Bill", "Preschools (England)", "Tax"],
        "year": [2001, 2002, 2002, None],
        "date": [date(2001, 1, day) for day in (1, 2, 3, 4)],
        "issues": [["arms", "trade"], [], None, ["trade"]],
    }
)


def select_rows(name, allowed):
    allowed = TypeAdapter(RowFilter).validate_python({name: allowed})[name]
    column = resolve_column(FRAME.columns, name, "filter")
    condition = build_filter_condition(FRAME[column], column, allowed, "filter")
    return FRAME.with_row_index().filter(~condition.is_excluded)["index"].to_list()


@pytest.mark.parametrize(
    ("name", "allowed", "expected"),
    [
        ("Sex", ["FEMALE"], [1, 2]),
        ("sex", "male", [0]),
        ("debate", "school", [0, 1, 2]),
        ("debate", "schools", [0, 1]),
        ("debate", "Preschools (England)", [2]),
        ("debate", re.compile("^tax|bill$"), [1, 3]),
        ("debate", ["schools"], [0]),
        ("year", 2002.0, [1, 2]),
        ("year", range(2001, 2002), [0]),
        ("date", [date(2001, 1, 4)], [3]),
        ("issues", ["trade"], [0, 3]),
    ],
)
def test_filter_selects_matching_rows(name, allowed, expected):
    assert select_rows(name, allowed) == expected


@pytest.mark.parametrize(
    ("name", "allowed", "message"),
    [
        ("debat", ["Tax"], "column 'debat' .nearest: 'debate'"),
        ("debate", ["Tax", "Skools"], "no debate matches 'Skools' .nearest: 'Schools'"),
        ("debate", "health", "no debate matches 'health'"),
        ("debate", "(tax", "not a valid regular expression"),
        ("debate", [], "no allowed values"),
        ("debate", {"not": "Tax"}, "list of values or a regular expression"),
    ],
)
def test_filter_rejects_invalid_entry(name, allowed, message):
    with pytest.raises(ValueError, match=message):
        select_rows(name, allowed)


def test_word_pattern_matches_words_prefixes_and_unspaced_scripts():
    texts = pl.Series(["Teachers!", "start", "modern\nart", "我们的教育政策", "C++ rules", None])
    pattern = build_word_pattern(["teach*", "art", "教育", "c++"])
    assert match_pattern(texts, pattern, "topics").to_list() == [True, False, True, True, True, False]


def test_word_pattern_accepts_thousands_of_wildcards():
    pattern = build_word_pattern([*(f"w{index}x*" for index in range(2000)), "*ism", "tax *", "wom*n"])
    texts = pl.Series(["é w1999xyz", "aw1x", "realism", "dismal", "tax cut", "taxi", "women", "womanly"])
    assert match_pattern(texts, pattern, "topics").to_list() == [True, False] * 4
