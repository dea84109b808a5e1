"""Layout of the Supreme Court Database's justice-centered files."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from dissensus.io.columns import VOTE_COLUMN_ALIASES, match_columns, normalize_name
from dissensus.io.dates import detect_date_order, parse_dates
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.votes import layout
from dissensus.settings.readers import VoteReaderSettings

_ALIASES = {
    **VOTE_COLUMN_ALIASES,
    "roll_call": ("case_id",),
    "voter": ("justice_name",),
    "vote": ("vote",),
    "date": ("date_decision",),
    "session": ("term",),
    "description": ("case_name",),
    "record": ("vote_id",),
}
_EQUALLY_DIVIDED = "the court was equally divided"
_CERTIORARI_DISSENT = (
    "dissent from a denial or dismissal of certiorari, or dissent from summary affirmation of an appeal"
)
# The Stata and SPSS releases label the numbers.
_CODES = {
    **dict.fromkeys(("1", "voted with majority or plurality", "5", "judgment of the court"), "yes"),
    **dict.fromkeys(("3", "regular concurrence", "4", "special concurrence"), "yes"),
    **dict.fromkeys(("2", "dissent", "6", "7", "jurisdictional dissent"), "no"),
    **dict.fromkeys((_CERTIORARI_DISSENT, _CERTIORARI_DISSENT.replace(",", " ,")), "no"),
    **dict.fromkeys(("8", "justice participated in an equally divided vote"), _EQUALLY_DIVIDED),
}


def _convert_table(table: InputTable, _: Sequence[InputTable], settings: VoteReaderSettings) -> RowBatch:
    """Return one roll call per case of `table`, on which `yes` is a vote for the judgment and `no` is a dissent."""
    matched = match_columns(table.names, _ALIASES, settings, table.name)
    votes = layout.read_columns(table, _ALIASES, settings, use_overrides=True)
    if normalize_name(matched.get("session", "")) == "term":
        layout.require_format(votes["session"], r"\d{4}", "the year of a term", table.name)
    dates = votes["date"]
    votes = votes.with_columns(
        parse_dates(dates, settings, table.name, lambda: detect_date_order([dates]) or "month first"),
        pl.col("body").fill_null("us-supreme-court"),
        pl.col("record").str.replace(r"-\d+$", ""),  # The last component numbers the justices.
    )
    is_repeat = pl.col("record") != pl.col("record").min().over("roll_call")
    rows = RowBatch(votes).exclude("another docket, issue or vote of the case", is_repeat)
    codes = _CODES if normalize_name(matched.get("vote", "")) == "vote" else {}
    cast_votes = layout.decode_votes(rows.data, codes, settings, table.name)
    return replace(cast_votes, excluded=cast_votes.excluded + rows.excluded)


LAYOUT = layout.VoteLayout("scdb", layout.require_columns("case_id", "justice_name", "vote"), _convert_table)
