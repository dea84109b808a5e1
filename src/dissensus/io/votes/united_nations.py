"""Layouts of UN General Assembly votes: the unvotes package, Voeten's releases and the UN Digital Library."""

from collections.abc import Sequence

import polars as pl

from dissensus.io.columns import VOTE_COLUMN_ALIASES, ColumnAliases
from dissensus.io.dates import DateOrder, detect_date_order, parse_dates
from dissensus.io.reader import DetectedFile, SiblingFinder
from dissensus.io.source import RowBatch
from dissensus.io.tables import InputTable
from dissensus.io.votes import layout
from dissensus.io.votes.filtering import match_filter_columns
from dissensus.io.votes.layout import ABSENT, NOT_A_MEMBER, VoteLayout, decode_votes, require_columns
from dissensus.settings.readers import VoteReaderSettings

_ROLL_CALL_ALIASES = {
    "roll_call": ("rcid",),
    "date": ("date",),
    "session": ("session",),
    "description": ("descr", "description"),
    "short": ("short",),
}


def _is_companion(detected: DetectedFile) -> bool:
    """Return whether `detected` is the roll call table, or the table of issues."""
    columns = detected.columns
    has_metadata = bool(columns & {"descr", "unres", "issue", "date"})
    return "rcid" in columns and "vote" not in columns and has_metadata and len(columns) < 25


def _find_companions(detected: DetectedFile, find_siblings: SiblingFinder) -> list[DetectedFile]:
    """Return the roll call tables for `detected`: siblings with its suffix, other siblings, then the other inputs.

    The table of issues is included only if `votes.filter` names one of its columns.
    """
    settings = detected.settings
    assert isinstance(settings, VoteReaderSettings)
    siblings = [*find_siblings(detected, pattern) for pattern in ("*roll*call*", "*descr*", "*issue*")]
    siblings.sort(key=lambda sibling: sibling.file.suffix != detected.file.suffix)
    candidates = [*siblings, *find_siblings.companions]
    return [
        match
        for match in filter(_is_companion, candidates)
        if "issue" not in match.columns or match_filter_columns(match.columns, settings)
    ]


def _read_with_metadata(
    table: InputTable,
    aliases: ColumnAliases,
    companions: Sequence[InputTable],
    settings: VoteReaderSettings,
    default_date_order: DateOrder | None = None,
) -> pl.DataFrame:
    """Read the votes of `table`, and fill null dates, sessions and descriptions from `companions`."""

    def normalize_metadata(frame: pl.DataFrame, file_name: str) -> pl.DataFrame:
        dates = frame["date"]
        return layout.normalize_keys(frame, "roll_call").with_columns(
            parse_dates(dates, settings, file_name, lambda: detect_date_order([dates]) or default_date_order),
            pl.col("roll_call").str.replace(r"^(\d{1,3})[,. ](\d{3})$", "${1}${2}"),  # A spreadsheet's 1,004.
            pl.col("session").replace("NA", None),  # R writes a missing value to CSV as NA.
            description=pl.coalesce(pl.col("description", "short").replace("NA", None)),
        )

    aliases = {**VOTE_COLUMN_ALIASES, **_ROLL_CALL_ALIASES, **aliases}
    votes = normalize_metadata(layout.read_columns(table, aliases, settings, use_overrides=True), table.name)
    for companion in companions:
        metadata = normalize_metadata(
            layout.read_columns(companion, _ROLL_CALL_ALIASES, settings), companion.name
        )
        votes = layout.join_metadata(votes, metadata.drop("short"), "roll_call")
    return votes.with_columns(pl.col("body").fill_null("un-general-assembly"))


def _convert_unvotes(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    """Key the voters of `table` by `country`, because three states have no `country_code`."""
    votes = _read_with_metadata(table, {"voter": ("country",), "vote": ("vote",)}, companions, settings)
    return decode_votes(votes.with_columns(pl.coalesce("voter_name", "voter")), {}, settings, table.name)


def _convert_voeten(
    table: InputTable, companions: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    aliases = {"voter": ("ccode",), "vote": ("vote",), "voter_name": ("countryname", "country")}
    votes = _read_with_metadata(table, aliases, companions, settings, default_date_order="month first")
    votes = votes.with_columns(pl.col("voter", "voter_name").replace("NA", None))
    codes = {"1": "yes", "2": "abstain", "3": "no", "8": ABSENT, "9": NOT_A_MEMBER}
    return decode_votes(votes, codes, settings, table.name)


def _convert_digital_library(
    table: InputTable, _: Sequence[InputTable], settings: VoteReaderSettings
) -> RowBatch:
    aliases = {
        "roll_call": ("undl_id", "resolution"),
        "description": ("title",),
        "voter": ("ms_code",),
        "vote": ("ms_vote",),
        "voter_name": ("ms_name",),
    }
    votes = _read_with_metadata(table, aliases, (), settings)
    return decode_votes(votes, {"a": "abstain", "x": ABSENT}, settings, table.name)


LAYOUTS = (
    VoteLayout(
        "voeten", require_columns("rcid", "ccode", "vote"), _convert_voeten, _find_companions, _is_companion
    ),
    VoteLayout("unvotes", require_columns("rcid", "country", "vote"), _convert_unvotes, _find_companions),
    VoteLayout("un-digital-library", require_columns("ms_code", "ms_vote"), _convert_digital_library),
)
