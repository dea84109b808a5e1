"""Layout of Voteview's US Congress data: a vote table, with companion tables of roll calls and members."""

import glob
from collections.abc import Sequence

import polars as pl

from dissensus.io.columns import ColumnAliases, has_columns
from dissensus.io.dates import parse_dates
from dissensus.io.reader import DetectedFile, SiblingFinder
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.votes import layout
from dissensus.io.votes.filtering import FILTER_COLUMNS
from dissensus.io.votes.layout import join_metadata, normalize_keys, read_columns
from dissensus.settings.readers import VoteReaderSettings

_CODES = {
    "0": layout.NOT_A_MEMBER,
    **dict.fromkeys("123", "yes"),
    **dict.fromkeys("456", "no"),
    **dict.fromkeys("789", layout.ABSENT),
}
_PARTIES = {"100": "Democrat", "200": "Republican", "328": "Independent"}
_PRESIDENT_ID_RANGE = (99869, 99999)
"""The ICPSR numbers of presidents, whose announced positions are listed as votes."""

_KEY_ALIASES = {"session": ("congress",), "chamber": ("chamber",), "number": ("rollnumber",)}
_VOTE_ALIASES = _KEY_ALIASES | {"voter": ("icpsr",), "vote": ("cast_code",)}
_ROLL_CALL_ALIASES = _KEY_ALIASES | {
    name: (name,) for name in ("date", "vote_desc", "dtl_desc", "vote_question")
}
_MEMBER_ALIASES = {
    "session": ("congress",),
    "voter": ("icpsr",),
    "voter_name": ("bioname",),
    "party": ("party_code",),
}


def _is_companion(detected: DetectedFile) -> bool:
    columns = detected.columns
    has_metadata = bool(columns & {"yea_count", "vote_desc", "bioname", "n_members"})
    return {"congress", "chamber"} <= columns and "cast_code" not in columns and has_metadata


def _find_companions(detected: DetectedFile, find_siblings: SiblingFinder) -> list[DetectedFile]:
    """Find `S116_rollcalls*` and `S116_members*` if `detected` is `S116_votes.csv`, also in the site's layout."""
    companions, stem = [], glob.escape(detected.file.basename.lower().rpartition("votes")[0])
    for kind, column in (("rollcalls", "rollnumber"), ("members", "bioname")):
        by_name = [
            *find_siblings(detected, f"{stem}{kind}*"),
            *find_siblings(detected, f"../{kind}/{stem}{kind}*"),
        ]
        for candidates in (by_name, [*find_siblings.companions, *find_siblings(detected, f"*all_{kind}*")]):
            if matches := [match for match in candidates if _is_companion(match) and column in match.columns]:
                companions += matches
                break
    return companions


def _read_keyed_columns(
    table: InputTable, aliases: ColumnAliases, settings: VoteReaderSettings
) -> pl.DataFrame:
    """Read `aliases` of `table` under `settings`, and add the Voteview site's roll call id, such as `RS1160001`.

    `rollnumber` restarts per Congress and chamber. Raises InputError if one of these three keys is malformed.
    """
    frame = read_columns(table, aliases, settings)
    layout.require_format(frame["chamber"], "(?i)house|senate|president", "House or Senate", table.name)
    for column, expected in (("session", "the number of a Congress"), ("number", "a roll number")):
        layout.require_format(frame[column], r"\d+", expected, table.name)
    chamber_letter = pl.col("chamber").str.head(1).str.to_uppercase()
    roll_call = "R" + chamber_letter + pl.col("session").str.zfill(3) + pl.col("number").str.zfill(4)
    return normalize_keys(frame, "session", "chamber", "number").with_columns(roll_call=roll_call)


def _convert_table(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    votes = normalize_keys(_read_keyed_columns(table, _VOTE_ALIASES, settings), "voter")
    for metadata in [table, *companions]:
        if has_columns(metadata.names, "rollnumber", "date"):
            roll_calls = _read_keyed_columns(metadata, _ROLL_CALL_ALIASES, settings)
            description = pl.coalesce(pl.col("vote_desc", "dtl_desc", "vote_question").replace("NA", None))
            dates = parse_dates(roll_calls["date"], settings, metadata.name)
            votes = join_metadata(
                votes,
                roll_calls.select("roll_call", dates, FILTER_COLUMNS, description=description),
                "roll_call",
            )
        if has_columns(metadata.names, "bioname"):
            members = normalize_keys(
                read_columns(metadata, _MEMBER_ALIASES, settings), "session", "voter", "party"
            )
            votes = join_metadata(
                votes, members.with_columns(pl.col("party").replace(_PARTIES)), "session", "voter"
            )
    votes = votes.with_columns(body="us-" + pl.col("chamber").str.to_lowercase())
    is_president = pl.col("voter").cast(pl.Int64, strict=False).is_between(*_PRESIDENT_ID_RANGE)
    return layout.decode_votes(votes, _CODES, settings, table.name).exclude(
        "the president's position", is_president
    )


_has_vote_columns = layout.require_columns("congress", "chamber", "rollnumber", "icpsr", "cast_code")
LAYOUT = layout.VoteLayout("voteview", _has_vote_columns, _convert_table, _find_companions, _is_companion)
