"""Classification of the columns of a vote matrix into votes and labels, by their values, headings and positions."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import format_list, normalize_name
from dissensus.io.votes.layout import CAST_VOTES, VoteCodes, merge_codes, normalize_codes
from dissensus.settings.readers import VoteReaderSettings

_SHORT_CODE = re.compile(r"-?\d{1,2}|[^\W\d_]|[+?*]")
_MAX_UNKNOWN_CODES = 3
_MIN_NUMBERED_COLUMNS = 3
_MIN_ROWS_FOR_CONSTANT_LABEL = 5
_MIN_STYLED_COLUMNS = 5

_TALLY = r"(yes|yeas?|ayes?|for|no|nays?|noes|against|abstain|abstentions?|absent|votes?)"
_RESULT_HEADING = re.compile(
    r"((vote|final|motion|bill|is)_?)?(results?|outcome|decision|passed|adopted|approved|carried|rejected|unanimous)"
    r"|(grand_)?totals?|sum|margin|majority|turnout|yeas|nays|ayes|noes|abstentions|ergebnis|r[eé]sultat|resultado"
    rf"|(n|num|count|total)_{_TALLY}|{_TALLY}_(count|total|votes)"
)
_ATTRIBUTE_HEADING = re.compile(
    r"cong|l?state(_?code)?|dist(rict)?(_code)?|constituency|region|seat|eh[12]|occupancy|last_means"
    r"|(is_)?(female|male|incumbent|minister|government|opposition|coalition)|gender|sex|age|seniority"
)
_VOTER_ATTRIBUTE_HEADING = re.compile(r"(is_)?(republican|democrat|conservative|freshman|re_?elected)")
"""A label where the columns are roll calls. Where they are voters, it can be a party or a name."""
_ROLL_CALL_ATTRIBUTE_HEADING = re.compile(
    r"(.*_)?(results?|outcome|passed|adopted|approved|accepted|agreed|carried|rejected|failed|defeated|status|verdict)"
    r"|(is|has|was|result|outcome)_.*|key_(vote|roll_?call)|lost|success(ful)?|final|important|amendment|procedural|secret"
    r"|(government|party|whip)_(position|line|vote)|whip(ped)?"
)
"""A label where the columns are voters. Where they are roll calls, it can be a title."""


def is_result_heading(heading: str) -> bool:
    """Return whether the row or column `heading` names an outcome or a tally, such as `Result` or `yea_count`."""
    return bool(_RESULT_HEADING.fullmatch(normalize_name(heading)))


def count_codes(frame: pl.DataFrame) -> dict[str, Counter[str]]:
    """Return the count of each normalized non-null value, for each column of the string table `frame`."""
    counts = {name: Counter[str]() for name in frame.columns}
    if counts:
        cells = pl.DataFrame(
            {
                "column": pl.int_range(frame.width * frame.height, eager=True) // max(1, frame.height),
                "code": pl.concat(frame.get_columns(), rechunk=True),
            }
        )
        cells = cells.drop_nulls().group_by("column", "code").len()
        counters = list(counts.values())
        for index, code, count in cells.with_columns(normalize_codes(cells["code"])).drop_nulls().iter_rows():
            counters[index][code] += count
    return counts


def find_vote_columns(
    frame: pl.DataFrame,
    headings: Mapping[str, str],
    key_columns: Collection[str],
    settings: VoteReaderSettings,
    has_voter_columns: bool,
) -> tuple[list[str], list[str]]:
    """Classify the columns of the matrix `frame`.

    Args:
        frame: The matrix, as strings.
        headings: Column name -> its header cell, which is empty if it has none.
        key_columns: The columns that are known to be labels.
        settings: Provides the declared vote codes.
        has_voter_columns: Whether the rows are known to be roll calls.

    Returns:
        The columns whose values and headings are those of votes, and the subset of them that is ambiguous: the
        columns outside the main block, such as a 0/1 attribute of the voters, if their count is at most half the
        block's.
    """
    codes, known_codes = count_codes(frame.drop(key_columns)), merge_codes({}, settings)
    column_counts = Counter(code for counts in codes.values() for code in counts)
    columns = [name for name in frame.columns if headings[name] or frame[name].count()]  # Without spacers.
    candidates = [
        name for name in columns if name in codes and not _is_label_heading(headings[name], has_voter_columns)
    ]
    votes = {name for name in candidates if _has_vote_values(codes[name], known_codes, column_counts)}
    pattern = _find_heading_pattern([headings[name] for name in votes])
    # These are vote columns with undeclared codes, which `decode_votes` reports.
    votes |= {name for name in candidates if _mask_digits(headings[name]) == pattern}
    votes |= {
        name
        for left, name, right in zip(columns, columns[1:], columns[2:], strict=False)
        if name not in votes and {left, right} <= votes and name in candidates
        if any(known_codes.get(code) in CAST_VOTES for code in codes[name])
    }
    block = _find_main_block(columns, votes, headings, pattern)
    if not pattern:
        block = _trim_block([name for name in columns if name in block], headings, has_voter_columns)
    outliers = [name for name in columns if name in votes and name not in block and codes[name]]
    if 2 * len(outliers) > len(block):
        outliers = []
    if frame.height >= _MIN_ROWS_FOR_CONSTANT_LABEL:
        votes -= {name for name in outliers if list(codes[name].values()) == [frame.height]}
    return [name for name in columns if name in votes], [name for name in outliers if name in votes]


def build_ambiguous_column_error(columns: Sequence[str], table_name: str) -> InputError:
    """Return the error for the ambiguous `columns` that `find_vote_columns` found in `table_name`."""
    return InputError(
        f"{table_name}: {format_list(columns)} could be votes or labels. The values are vote codes, but the position "
        "or heading differs from the other vote columns. Delete a label column; move a vote column next to the "
        "others, with a heading like theirs."
    )


def _is_label_heading(heading: str, has_voter_columns: bool) -> bool:
    if has_voter_columns and "," in heading:  # A surname and a given name.
        return False
    pattern = _ROLL_CALL_ATTRIBUTE_HEADING if has_voter_columns else _VOTER_ATTRIBUTE_HEADING
    return is_result_heading(heading) or any(
        candidate.fullmatch(normalize_name(heading)) for candidate in (_ATTRIBUTE_HEADING, pattern)
    )


def _has_vote_values(counts: Counter[str], known_codes: VoteCodes, column_counts: Counter[str]) -> bool:
    """Return whether at least 50% of the values in a column's `counts` are in `known_codes` or match `_SHORT_CODE`.

    More than `_MAX_UNKNOWN_CODES` codes that occur in one column only indicate labels, such as district numbers.
    """
    unknown = {code: count for code, count in counts.items() if code not in known_codes}
    if 2 * sum(unknown.values()) <= counts.total():
        return True
    if 2 * sum(count for code, count in unknown.items() if not _SHORT_CODE.fullmatch(code)) > counts.total():
        return False
    return sum(column_counts[code] == 1 for code in unknown) <= _MAX_UNKNOWN_CODES


def _mask_digits(heading: str) -> str:
    return re.sub(r"\d+", "0", normalize_name(heading))


def _find_heading_pattern(headings: Sequence[str]) -> str | None:
    """Return the numbered form, such as `v0` for `V1` and `V2`, of at least 2/3 of `headings`, or None.

    It must match at least `_MIN_NUMBERED_COLUMNS` headings.
    """
    for pattern, count in Counter(map(_mask_digits, headings)).most_common(1):
        if "0" in pattern and count >= _MIN_NUMBERED_COLUMNS and 3 * count >= 2 * len(headings):
            return pattern
    return None


def _find_main_block(
    columns: Sequence[str], votes: Collection[str], headings: Mapping[str, str], pattern: str | None
) -> set[str]:
    """Return the longest run of `votes` in `columns` or, given `pattern`, the numbered part of each run with it."""
    runs = [list(run) for is_vote, run in groupby(columns, votes.__contains__) if is_vote]
    if not pattern:
        return set(max(runs, key=len, default=()))
    block: set[str] = set()
    for run in runs:
        forms = [_mask_digits(headings[name]) for name in run]
        if pattern in forms:
            numbered = [index for index, form in enumerate(forms) if "0" in form]
            block.update(run[numbered[0] : numbered[-1] + 1])
    return block


def _trim_block(block: Sequence[str], headings: Mapping[str, str], has_voter_columns: bool) -> set[str]:
    """Return `block` without the columns at its ends whose headings lack a style that all the others have.

    The styles are a capital letter and, for voters, several words. At least `_MIN_STYLED_COLUMNS` must have it.
    """
    styles = [lambda heading: heading != heading.lower()]
    if has_voter_columns:
        styles.append(lambda heading: "_" in normalize_name(heading))
    for has_style in styles:
        indices = [index for index, name in enumerate(block) if has_style(headings[name])]
        if len(indices) >= _MIN_STYLED_COLUMNS and indices[-1] - indices[0] + 1 == len(indices):
            block = block[indices[0] : indices[-1] + 1]
    return set(block)
