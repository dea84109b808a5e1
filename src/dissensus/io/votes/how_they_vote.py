"""Layout of HowTheyVote's export of European Parliament votes: `member_votes`, `votes` and `members`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import polars as pl

from dissensus.io.columns import VOTE_COLUMN_ALIASES, format_list
from dissensus.io.reader import DetectedFile, SiblingFinder
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.votes import layout, lookup_tables
from dissensus.settings.readers import VoteReaderSettings

_LOOKUP_STEMS = ("votes", "members")


def _find_companions(detected: DetectedFile, find_siblings: SiblingFinder) -> list[DetectedFile]:
    """Return the tables of roll calls and members that are siblings of `detected`, and the export's other tables."""
    siblings = (*find_siblings(detected, f"{stem}.*") for stem in _LOOKUP_STEMS)
    return [
        *(match for match in siblings if "id" in match.columns),
        *lookup_tables.list_unrecognized_siblings(detected, find_siblings),
    ]


def _convert_table(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    votes = layout.read_columns(table, VOTE_COLUMN_ALIASES, settings, use_overrides=True)
    rows = layout.convert_generic_votes(
        votes.with_columns(pl.col("body").fill_null("european-parliament")), table, settings
    )
    names = [companion.name.rpartition("/")[2] for companion in companions]
    is_used = [name.partition(".")[0].lower() in _LOOKUP_STEMS for name in names]
    if ignored := [name for name, used in zip(names, is_used, strict=True) if not used]:
        notice = f"These tables next to {table.name} were ignored: {format_list(ignored)}."
        rows = replace(rows, notices=(*rows.notices, notice))
    return lookup_tables.join_lookup_tables(rows, list(compress(companions, is_used)), settings)


_has_vote_columns = layout.require_columns("vote_id", "member_id", "position", "country_code", "group_code")
LAYOUT = layout.VoteLayout("howtheyvote", _has_vote_columns, _convert_table, _find_companions)
