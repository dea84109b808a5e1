"""Layout of Public Whip's Westminster vote matrices: one row per division and one column per member."""

import glob
from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from dissensus.io.columns import has_columns, normalize_name
from dissensus.io.dates import parse_dates
from dissensus.io.reader import DetectedFile, SiblingFinder
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.votes import layout
from dissensus.io.votes.filtering import FILTER_COLUMNS
from dissensus.settings.readers import VoteReaderSettings

# 1 and 5 are tellers, who count for their side.
_CODES = {"1": "yes", "2": "yes", "3": "voted both ways", "4": "no", "5": "no", "-9": layout.ABSENT}
_DIVISION_ALIASES = {"roll_call": ("rowid",), "date": ("date",), "description": ("bill",)}
_MEMBER_ALIASES = {"voter": ("mpid",), "first": ("firstname",), "last": ("surname",), "party": ("party",)}
_MIN_PEER_ID = 100_000


def get_membership_id(voter: pl.Expr) -> pl.Expr:
    """Return TheyWorkForYou's form of the id `voter`, such as `uk.org.publicwhip/member/40289`."""
    kind = (
        pl.when(voter.cast(pl.Int64, strict=False) >= _MIN_PEER_ID)
        .then(pl.lit("lord"))
        .otherwise(pl.lit("member"))
    )
    return pl.format("uk.org.publicwhip/{}/{}", kind, voter)


def _get_voter_aliases(table: InputTable) -> dict[str, tuple[str]]:
    """Map each voter id to its `mpid<N>` column in `table`."""
    keys = (normalize_name(name).replace("_", "") for name in table.names)
    return {key[4:]: (key,) for key in keys if key.startswith("mpid") and key[4:].isdigit()}


def _is_vote_matrix(table: InputTable, settings: VoteReaderSettings) -> bool:
    return has_columns(table.names, "rowid", "date", "voteno") and bool(_get_voter_aliases(table))


def _is_member_table(detected: DetectedFile) -> bool:
    return {"mpid", "surname", "party"} <= detected.columns and "vote" not in detected.columns


def _find_companions(detected: DetectedFile, find_siblings: SiblingFinder) -> list[DetectedFile]:
    stem = glob.escape(detected.file.basename.rpartition(".")[0])
    return list(filter(_is_member_table, [*find_siblings(detected, f"{stem}.*"), *find_siblings.companions]))


def _convert_table(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    voter_aliases = _get_voter_aliases(table)
    matrix = layout.read_columns(table, {**_DIVISION_ALIASES, **voter_aliases}, settings)
    matrix = matrix.with_columns(parse_dates(matrix["date"], settings, table.name))
    votes = matrix.unpivot(
        list(voter_aliases), index=cs.exclude(list(voter_aliases)), variable_name="voter", value_name="vote"
    )
    for companion in companions:
        members = layout.normalize_keys(layout.read_columns(companion, _MEMBER_ALIASES, settings), "voter")
        full_name = pl.concat_str("first", "last", separator=" ", ignore_nulls=True)
        votes = layout.join_metadata(
            votes, members.select("voter", "party", FILTER_COLUMNS, voter_name=full_name), "voter"
        )
    body = "uk-lords" if all(int(voter) >= _MIN_PEER_ID for voter in voter_aliases) else "uk-commons"
    return layout.decode_votes(votes.with_columns(body=pl.lit(body)), _CODES, settings, table.name)


LAYOUT = layout.VoteLayout("public-whip", _is_vote_matrix, _convert_table, _find_companions, _is_member_table)
