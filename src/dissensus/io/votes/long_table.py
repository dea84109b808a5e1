"""Generic layout of a long table, with one row per vote."""

from collections.abc import Sequence

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import (
    VOTE_COLUMN_ALIASES,
    build_missing_column_error,
    match_columns,
    normalize_name,
)
from dissensus.io.identifiers import MAX_DISTINCT_SHARE, is_person_id_heading, select_person_ids
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.votes.layout import (
    REQUIRED_COLUMNS,
    VoteLayout,
    convert_generic_votes,
    merge_codes,
    normalize_codes,
    read_matched_columns,
)
from dissensus.io.votes.lookup_tables import find_lookup_tables, join_lookup_tables
from dissensus.settings.readers import VoteReaderSettings

_MIN_ROWS_FOR_ID_CHECK = 6


def _is_long_table(table: InputTable, settings: VoteReaderSettings) -> bool:
    matched = match_columns(table.names, VOTE_COLUMN_ALIASES, settings, table.name)
    if "vote" not in matched and not {"roll_call", "voter"} <= matched.keys():
        return False
    if missing := [name for name in REQUIRED_COLUMNS if name not in matched]:
        raise build_missing_column_error(missing[0], table.names, settings, table.name)
    return True


def _find_row_id_key(votes: pl.DataFrame) -> str | None:
    """Return the key, `roll_call` or `voter`, whose share of distinct values in `votes` exceeds `MAX_DISTINCT_SHARE`.

    Returns None if neither does, the other key is constant, or there are under `_MIN_ROWS_FOR_ID_CHECK` key pairs.
    """
    pairs = votes.select("roll_call", "voter").drop_nulls().unique()
    if pairs.height >= _MIN_ROWS_FOR_ID_CHECK:
        for key, other_key in (("roll_call", "voter"), ("voter", "roll_call")):
            if pairs[key].n_unique() > MAX_DISTINCT_SHARE * pairs.height and pairs[other_key].n_unique() > 1:
                return key
    return None


def _read_votes(table: InputTable, settings: VoteReaderSettings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the canonical columns of `table`, and its other columns that are named as ids of people.

    A key column that contains row ids is replaced by its next alias.
    """
    names = list(table.names)
    matched = match_columns(names, VOTE_COLUMN_ALIASES, settings, table.name)
    while True:
        ids = {
            f"id {name}": name
            for name in names
            if is_person_id_heading(name) and name not in matched.values()
        }
        votes = read_matched_columns(table, matched | ids, [*VOTE_COLUMN_ALIASES, *ids], settings)
        if not (key := _find_row_id_key(votes)):
            return votes.drop(ids), votes.select(list(ids)).rename(ids)
        names.remove(column := matched[key])
        is_configured = key in map(normalize_name, settings.columns)
        if is_configured or key not in (
            matched := match_columns(names, VOTE_COLUMN_ALIASES, settings, table.name)
        ):
            raise InputError(
                f"{table.name}: column {column!r} has a different value in nearly every row, so each "
                f"{key.replace('_', ' ')} would have one vote. Specify the column with votes.columns.{key}=NAME."
            )


def _convert_table(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    votes, id_columns = _read_votes(table, settings)
    if id_columns.width and (ids := select_person_ids(votes["voter"], id_columns)) is not None:
        votes = votes.with_columns(ids)
    # LegiScan's `vote_desc` is the vote as a word.
    if normalize_codes(votes["description"].unique()).is_in(["nv", *merge_codes({}, settings)]).all():
        votes = votes.with_columns(description=pl.lit(None, pl.String))
    rows = convert_generic_votes(votes, table, settings)
    return join_lookup_tables(rows, companions, settings)


LAYOUT = VoteLayout("table", _is_long_table, _convert_table, find_lookup_tables)
