"""Merging of vote files into one vote per roll call and voter. docs/input.md specifies the rules."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dissensus.errors import InputError
from dissensus.io.bodies import select_bodies
from dissensus.io.columns import format_list
from dissensus.io.identifiers import PERSON_ID, separate_duplicate_names
from dissensus.io.members import Roster
from dissensus.io.source import RowBatch
from dissensus.io.values import conform_columns, unify_spellings
from dissensus.io.votes.filtering import FILTER_COLUMNS, get_vote_schema
from dissensus.settings.readers import VoteReaderSettings

_KEY = ("roll_call", "voter")
_IS_GENERIC_LAYOUT = pl.col("format").is_in(["table", "matrix"])

# Conflicts above both limits indicate id collisions between roll calls or voters, not recording errors.
_MAX_CONFLICT_SHARE = 0.02
_MAX_CONFLICT_COUNT = 20
_MIN_DUPLICATE_NAME_CONFLICTS = 2
_MIN_DUPLICATE_NAME_SHARE = 0.25


def merge_votes(
    files: Sequence[tuple[str, RowBatch]], settings: VoteReaderSettings, roster: Roster, pool: bool = False
) -> RowBatch:
    """Merge the rows of several files, and count the duplicate and conflicting votes that are excluded.

    Args:
        files: The format and rows of each file.
        settings: `settings.body` selects the bodies to keep.
        roster: Resolves membership ids to people, and supplies their parties by date.
        pool: Whether to keep all bodies if `settings.body` is empty.

    Returns:
        One row of `get_vote_schema` per roll call and voter, sorted by both.

    Raises:
        SettingsError: The body selection is ambiguous or names a missing body.
        InputError: One body has two published sources, or the count of conflicting votes exceeds both
            `_MAX_CONFLICT_COUNT` and `_MAX_CONFLICT_SHARE` of the rows.
    """
    batches, schema = [], get_vote_schema(settings)
    has_ids = any(PERSON_ID in rows.data for _, rows in files)
    input_schema = pl.Schema({**schema, PERSON_ID: pl.String()}) if has_ids else schema
    for rank, (format, rows) in enumerate(sorted(files, key=lambda file: -file[1].data.height)):
        data = conform_columns(rows.data, input_schema)
        batches.append(
            replace(rows, data=data.with_columns(format=pl.lit(format), rank=pl.lit(rank, pl.UInt32)))
        )
    rows = RowBatch.concat(batches, pl.Schema({**input_schema, "format": pl.String(), "rank": pl.UInt32()}))
    rows = rows.exclude("no roll call or no voter", pl.any_horizontal(pl.col(*_KEY).is_null()))
    if settings.body or not pool:
        bodies = [
            body or "" for body in select_bodies(rows.data["body"].unique(), settings.body, "votes.body")
        ]
        rows = rows.exclude("another body", ~pl.col("body").fill_null("").is_in(bodies))
    _reject_mixed_publishers(rows.data)
    if has_ids:
        votes, notices = separate_duplicate_names(rows.data)
        rows = replace(rows, data=votes, notices=(*rows.notices, *notices))
    rows = replace(rows, data=_resolve_voters(rows.data, roster))
    rows = replace(rows, data=rows.data.with_columns(map(unify_spellings, rows.data.select(*_KEY, "party"))))
    rows = _qualify_roll_call_ids(rows)
    if _has_duplicate_keys(rows.data):
        rows = _drop_duplicate_votes(_drop_other_releases(rows))
    # A roll call has one date, session and description, which some of its rows may lack.
    metadata = pl.col("date", "session", "description").min().over("roll_call")
    return replace(rows, data=rows.data.sort(_KEY).with_columns(metadata).select(schema.names()))


def _resolve_voters(votes: pl.DataFrame, roster: Roster) -> pl.DataFrame:
    """Return `votes` with the person ids, parties and attributes that `roster` gives on their dates."""
    if roster.is_empty:
        return votes
    speakers = votes.select(
        "body",
        "date",
        "session",
        "party",
        FILTER_COLUMNS,
        speaker_id="voter",
        speaker="voter_name",
        role=pl.lit(None, pl.String),
    )
    resolved = roster.resolve_speakers(speakers.with_row_index("row_index")).sort("row_index")
    return votes.with_columns(
        resolved.select("party", *votes.select(FILTER_COLUMNS).columns, voter="speaker_id")
    )


def _has_duplicate_keys(votes: pl.DataFrame) -> bool:
    return votes.select(_KEY).n_unique() < votes.height


def _reject_mixed_publishers(votes: pl.DataFrame) -> None:
    published = votes.select("body", "format").unique().filter(~_IS_GENERIC_LAYOUT)
    if (conflicts := published.filter(pl.col("body").is_duplicated()).sort("body", "format")).height:
        raise InputError(
            f"The input has votes of {conflicts['body'][0]} from the sources {format_list(conflicts['format'])}. "
            "Their voter and roll call ids differ, so every vote would count twice. Use one source."
        )


def _qualify_roll_call_ids(rows: RowBatch) -> RowBatch:
    """Prefix each id in `rows` with the body, session or date in which it restarts; a published id by body only."""
    for column in ("body", "session", "date"):
        votes = (rows.data if column == "body" else rows.data.filter(_IS_GENERIC_LAYOUT)).drop_nulls(column)
        if not votes.select("roll_call", column).unique()["roll_call"].is_duplicated().any():
            continue
        # Voting can continue overnight, so two dates are two roll calls only if one voter has both.
        if column == "date" and not _has_duplicate_keys(votes.select(*_KEY, column).unique()):
            continue
        roll_call = pl.concat_str(column, "roll_call", separator="/", ignore_nulls=True)
        notice = f"Roll call ids repeat from one {column} to another, so each is prefixed with its {column}."
        rows = RowBatch(rows.data.with_columns(roll_call=roll_call), rows.excluded, (*rows.notices, notice))
    return rows


def _drop_other_releases(rows: RowBatch) -> RowBatch:
    """Take each published roll call in `rows` from the largest file: releases correct votes and rename voters."""
    file_counts = (
        rows.data.filter(~_IS_GENERIC_LAYOUT).group_by(_KEY).agg(file_count=pl.col("rank").n_unique())
    )
    if (shared := file_counts.filter(pl.col("file_count") > 1)).is_empty():
        return rows
    is_shared = pl.col("roll_call").is_in(shared["roll_call"].unique().implode())
    is_smaller_file = pl.col("rank") > pl.col("rank").min().over("roll_call")
    notice = "Some roll calls are in several files. Each was taken from the file with the most votes."
    rows = replace(rows, notices=(*rows.notices, notice))
    return rows.exclude("another file has the roll call", is_shared & is_smaller_file)


def _reject_duplicate_names(votes: pl.DataFrame) -> None:
    """Raise InputError if the duplicates in `votes` indicate a name collision between voters.

    That requires at least `_MIN_DUPLICATE_NAME_CONFLICTS` conflicts for one name, and either as many roll calls
    with two parties or a share of duplicates above `_MIN_DUPLICATE_NAME_SHARE`.

    Roll calls on which over 50% of voters have duplicates are ignored, because the roll call's id is then the cause.
    """
    cells = votes.group_by(_KEY).agg(
        is_duplicate=pl.len() > 1,
        is_conflict=pl.col("vote").n_unique() > 1,
        has_two_parties=pl.col("party").drop_nulls().n_unique() > 1,
    )
    voters = (
        cells.filter(pl.col("is_duplicate").mean().over("roll_call") <= 0.5)
        .group_by("voter")
        .agg(pl.col("is_duplicate").mean(), pl.col("is_conflict", "has_two_parties").sum())
    )
    duplicates = voters.filter(
        pl.col("is_conflict") >= _MIN_DUPLICATE_NAME_CONFLICTS,
        (pl.col("is_duplicate") > _MIN_DUPLICATE_NAME_SHARE)
        | (pl.col("has_two_parties") >= _MIN_DUPLICATE_NAME_CONFLICTS),
    )
    if duplicates.height:
        raise InputError(
            f"Several voters seem to share the name {format_list(duplicates['voter'].sort(), 5)}: it has two rows "
            "with different votes on the same roll calls. Rename one, or set votes.columns.voter to a column of ids."
        )


def _drop_duplicate_votes(rows: RowBatch) -> RowBatch:
    rows = replace(rows, data=rows.data.sort(pl.all(), nulls_last=True))
    is_conflict = pl.col("vote").n_unique().over(_KEY) > 1
    if (conflicts := rows.data.filter(is_conflict)).height:
        roll_call, voter = (value[:60] for value in conflicts.select(_KEY).row(0))
        cause = f"{conflicts.height:,} votes conflict, such as those of {voter!r} on roll call {roll_call!r}"
        if conflicts.height > max(_MAX_CONFLICT_COUNT, _MAX_CONFLICT_SHARE * rows.data.height):
            raise InputError(
                f"{cause}. Different roll calls or voters seem to share their ids. Add dates or sessions, or set "
                "votes.columns to columns with unique ids."
            )
        _reject_duplicate_names(rows.data.filter(_IS_GENERIC_LAYOUT))
        rows = replace(rows, notices=(*rows.notices, f"{cause}. All of them were excluded."))
    rows = rows.exclude("conflicting votes by one voter", is_conflict)
    return rows.exclude("the same vote given twice", ~pl.struct(_KEY).is_first_distinct())
