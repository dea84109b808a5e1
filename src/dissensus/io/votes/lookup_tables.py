"""Separate tables of roll calls and of members, which supply the metadata of a long table or a matrix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from dissensus.io.columns import (
    VOTE_COLUMN_ALIASES,
    find_column,
    has_columns,
    match_columns,
    normalize_name,
    rename_columns,
)
from dissensus.io.dates import parse_dates
from dissensus.io.identifiers import PERSON_ID
from dissensus.io.reader import DetectedFile, SiblingFinder
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.values import conform_columns, map_distinct_values, normalize_id, resolve_missing_labels
from dissensus.io.votes.filtering import (
    FILTER_COLUMNS,
    get_vote_schema,
    list_filter_columns,
    match_filter_columns,
)
from dissensus.io.votes.layout import join_metadata
from dissensus.settings.readers import VoteReaderSettings

_SIBLING_STEMS = ("votes", "roll*calls", "divisions", "members", "voters", "legislators", "mps", "meps")
_FILE_NAMES = {
    "voter": re.compile(r"member|voter|legislator|people|person|deput|senator|\bme?ps\b"),
    "roll_call": re.compile(r"vote|roll|division"),
}
"""Key -> the file names in which a column `id` is that key. Elsewhere it can be the id of a bill or a party."""
_VALUE_COLUMNS = {"roll_call": ("date", "session", "description", "body"), "voter": ("voter_name", "party")}
_ALIASES = {
    **VOTE_COLUMN_ALIASES,
    "first_name": ("first_name", "given_name", "forename"),
    "last_name": ("last_name", "family_name", "surname"),
}
_SCOPE_COLUMNS = ("body", "session")
"""The columns within which ids can restart."""


def _get_key(file_name: str, columns: Collection[str], settings: VoteReaderSettings) -> str | None:
    """Return `roll_call` or `voter` if the table `file_name` with `columns` describes those, and otherwise None."""

    def has_alias(*names: str) -> bool:
        return any(has_columns(columns, alias) for name in names for alias in _ALIASES[name])

    key = next((key for key in ("roll_call", "voter") if has_alias(key)), None)
    if has_columns(columns, "id") and key != "roll_call":
        basename = file_name.rpartition("/")[2].lower()
        key = next((key for key, pattern in _FILE_NAMES.items() if pattern.search(basename)), None)
    if key is None or has_alias("vote"):
        return None
    has_values = has_alias(*_VALUE_COLUMNS[key]) or (key == "voter" and has_alias("last_name"))
    return key if has_values or match_filter_columns(columns, settings) else None


def find_lookup_tables(detected: DetectedFile, find_siblings: SiblingFinder) -> list[DetectedFile]:
    """Return the roll call and member tables in the directory of the vote table `detected`.

    They are among the unrecognized input tables of `find_siblings`, and the siblings with a conventional name.
    """
    settings = detected.settings
    assert isinstance(settings, VoteReaderSettings)
    candidates = [*find_siblings(detected, f"{stem}.*") for stem in _SIBLING_STEMS]
    candidates += list_unrecognized_siblings(detected, find_siblings)
    return [
        match
        for match in candidates
        if match != detected and _get_key(match.file.name, match.columns, settings)
    ]


def list_unrecognized_siblings(detected: DetectedFile, find_siblings: SiblingFinder) -> list[DetectedFile]:
    """Return the unrecognized input tables of `find_siblings` that are in the directory of `detected`."""
    directory = detected.file.url.rpartition("/")[0]
    return [match for match in find_siblings.unrecognized if match.file.url.rpartition("/")[0] == directory]


def join_lookup_tables(
    rows: RowBatch, tables: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    """Fill the null dates, sessions, descriptions, bodies, names and parties of `rows` from `tables`.

    A value is used only if all rows of its id agree. Returns `rows` with a notice about each table. Raises
    InputError if a table is malformed or has a date that `settings` does not determine.
    """
    if not tables:
        return rows
    votes, notices = conform_columns(rows.data, get_vote_schema(settings)), list(rows.notices)
    if PERSON_ID in rows.data:
        votes = votes.with_columns(rows.data[PERSON_ID])
    for (
        key,
        value_columns,
    ) in _VALUE_COLUMNS.items():  # Roll calls are first, because they supply the sessions.
        label, frames = f"{key.replace('_', ' ')}s", []
        for table in (table for table in tables if _get_key(table.name, table.names, settings) == key):
            if (frame := _read_lookup_table(table, key, votes[key].unique(), settings)) is None:
                notices.append(f"{table.name} was not used for a vote table that has none of its {label}.")
            else:
                notices.append(f"{table.name} was read as a table of {label}.")
                frames.append(frame)
        if not frames:
            continue
        lookup = pl.concat(frames)
        keys = [
            key,
            *(name for name in _SCOPE_COLUMNS if lookup[name].is_in(votes[name].unique().implode()).any()),
        ]
        names = [name for name in value_columns if name not in keys]
        values = pl.col(names).drop_nulls()
        counts = lookup.group_by(keys).agg(values.n_unique())
        notices += [
            f"Some {label} have several values of {name} in their table, and so were given none."
            for name in names
            if (counts[name] > 1).any()
        ]
        votes = join_metadata(
            votes, lookup.group_by(keys).agg(pl.when(values.n_unique() == 1).then(values.first())), *keys
        )
        if list_filter_columns(settings):
            votes = join_metadata(votes, lookup.select(*keys, FILTER_COLUMNS), *keys)
    return replace(rows, data=votes, notices=tuple(notices))


def _read_lookup_table(
    table: InputTable, key: str, vote_ids: pl.Series, settings: VoteReaderSettings
) -> pl.DataFrame | None:
    """Return `table` in canonical columns, with the `key` column that matches the most `vote_ids`.

    Returns None if no column matches any.
    """
    configured = [
        column for name, column in settings.columns.items() if normalize_name(name) == key and column
    ]
    aliases, frame = (*configured, *VOTE_COLUMN_ALIASES[key], "id"), table.read_frame()
    columns = filter(None, (find_column(table.names, name, table_name=table.name) for name in aliases))
    ids = max(
        (map_distinct_values(frame[column], normalize_id) for column in columns),
        key=lambda values: vote_ids.is_in(values.implode()).sum(),
    )
    if not vote_ids.is_in(ids.implode()).any():
        return None
    names = [*dict.fromkeys([*_VALUE_COLUMNS[key], *_SCOPE_COLUMNS]), "first_name", "last_name"]
    default_settings = settings.model_copy(update={"columns": {}})
    matched = match_columns(
        table.names, {name: _ALIASES[name] for name in names}, default_settings, table.name
    )
    further = match_filter_columns(table.names, settings)
    lookup = rename_columns(frame, matched | further, [*_ALIASES, *further])
    lookup = lookup.with_columns(
        ids.alias(key),
        parse_dates(lookup["date"], settings, table.name),
        pl.col("voter_name").fill_null(
            pl.concat_str("first_name", "last_name", separator=" ", ignore_nulls=True)
        ),
    )
    return conform_columns(
        resolve_missing_labels(lookup, table.name, is_na_ambiguous=False)[0], get_vote_schema(settings)
    )
