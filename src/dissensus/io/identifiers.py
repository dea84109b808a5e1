"""Checks that a column of ids or names identifies people: not rows, and not several people at once."""

import re
from collections.abc import Iterable

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import format_list, normalize_name
from dissensus.io.tables.table import is_unnamed
from dissensus.io.values import map_distinct_values, normalize_id, unify_spellings

PERSON_ID = "person_id"
"""The column in which a vote table that is keyed by name passes its ids to `merge_votes`."""
MAX_DISTINCT_SHARE = 0.9
"""Above this share of distinct values, a column identifies rows."""
_MIN_ROWS_FOR_SPEAKER_CHECK = 20
_PERSON_ID_HEADING = re.compile(
    r"id|(.*_)?(person|people|member|me?p|leg(islator)?|deputy|senator|justice|judge|voter|politician"
    r"|bioguide|govtrack|icpsr|lis|wikidata)_?id"
)
_ROW_NUMBER_HEADINGS = {
    "index",
    "level_0",
    "row",
    "rowid",
    "row_id",
    "rownames",
    "row_names",
    "row_number",
    "x",
}


def is_row_number(values: pl.Series) -> bool:
    """Return whether `values` count the rows from 0 or 1 or, in an index column, are any distinct integers."""
    numbers = map_distinct_values(values, normalize_id).cast(pl.Int64, strict=False)
    if numbers.has_nulls() or not numbers.is_unique().all():
        return False
    if is_unnamed(values.name) or normalize_name(values.name) in _ROW_NUMBER_HEADINGS:
        return True
    return numbers.min() in (0, 1) and numbers.max() == numbers.min() + len(numbers) - 1  # type: ignore[operator]


def is_person_id_heading(column: str) -> bool:
    """Return whether `column` is named like `id`, `bioguide_id` or `GovtrackID`. A seat or a mandate is no person."""
    return bool(_PERSON_ID_HEADING.fullmatch(normalize_name(column)))


def select_person_ids(names: pl.Series, candidates: Iterable[pl.Series]) -> pl.Series | None:
    """Return the first of `candidates` that identifies the people in `names`, as `PERSON_ID`, or None.

    There is none if most of `names` have no letter, because they are then ids themselves.
    """
    distinct_names = names.drop_nulls().unique()
    if 2 * distinct_names.str.contains(r"\pL").sum() < len(distinct_names):
        return None
    for candidate in candidates:
        ids = map_distinct_values(candidate, normalize_id).alias(PERSON_ID)
        if _is_person_id_column(pl.DataFrame([unify_spellings(names).alias("voter"), ids])):
            return ids
    return None


def _is_person_id_column(votes: pl.DataFrame) -> bool:
    """Return whether nearly every `PERSON_ID` in `votes` has one `voter`, and at most half the voters have several."""
    pairs = votes.select("voter", PERSON_ID).drop_nulls().unique()
    id_counts = pairs.group_by("voter").len()["len"]
    has_one_name = pairs[PERSON_ID].n_unique() > MAX_DISTINCT_SHARE * pairs.height
    return has_one_name and 2 * (id_counts > 1).sum() <= len(id_counts)


def separate_duplicate_names(votes: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Return the `votes` of all files with `PERSON_ID` appended to each `voter` that has several, and notices.

    If the files number their voters differently, only the names with several ids on one roll call are separated.
    """
    votes = votes.with_columns(unify_spellings(votes["voter"]))
    keys = ["voter"] if _is_person_id_column(votes) else ["voter", "body", "session", "date", "roll_call"]
    counts = votes.drop_nulls(PERSON_ID).group_by(keys).agg(pl.col(PERSON_ID).n_unique())
    if (names := counts.filter(pl.col(PERSON_ID) > 1)["voter"].unique().sort()).is_empty():
        return votes, []
    qualified_name = pl.when(pl.col("voter").is_in(names.implode())).then(
        pl.format("{} ({})", "voter", PERSON_ID)
    )
    notice = f"Voters who share a name have their id appended to it: {format_list(names)}."
    return votes.with_columns(voter=pl.coalesce(qualified_name, "voter")), [notice]


def validate_speaker_ids(speeches: pl.DataFrame, column: str | None, table_name: str) -> None:
    """Raise InputError if `speaker_id` in `speeches`, read from `column`, differs between a speaker's speeches.

    Every speech would then count as a new speaker's, and a classifier would be scored on speakers it was trained on.
    """
    pairs = speeches.select("speaker_id", "speaker").drop_nulls()
    id_count, name_count = (values.n_unique() for values in pairs)
    if (
        id_count > MAX_DISTINCT_SHARE * pairs.height >= _MIN_ROWS_FOR_SPEAKER_CHECK
        and id_count > 2 * name_count > 2
    ):
        raise InputError(
            f"{table_name}: column {column!r} has a different value in nearly every row, although the speakers' names "
            "repeat. Specify the speakers' ids with speeches.columns.speaker_id=NAME, or use the names with "
            "--set 'speeches.columns.speaker_id=\"\"'."
        )
