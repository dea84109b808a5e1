"""Tables of governing parties by date: a user's table, or the built-in one of the United Kingdom."""

import re
from collections.abc import Iterable
from importlib.resources import files

import polars as pl

from dissensus.errors import InputError
from dissensus.io.calendar import UK_SESSIONS
from dissensus.io.columns import SPEECH_COLUMN_ALIASES, find_column, format_list
from dissensus.io.dates import (
    END_COLUMN_ALIASES,
    START_COLUMN_ALIASES,
    parse_date_ranges,
    validate_date_ranges,
)
from dissensus.io.discovery import read_table
from dissensus.io.values import normalize_id_column
from dissensus.settings.readers import ReaderSettings

GOVERNMENT_COLUMNS = pl.Schema({"party": pl.String, "start": pl.Date, "end": pl.Date})
"""A party's term in government. Both dates are inclusive, and null is an open bound."""

_UK_PARTY_PATTERNS = {
    "conservative": r"cons?|conservatives?(andunionist)?|tory|tories",
    "labour": r"lab(ou?r)?((and)?coop(erative)?)?",
    "liberal-democrat": r"ld|lib(eral)?dem(ocrat)?s?",
    "liberal": r"lib|liberals?",
    "national-liberal": r"nat(ional)?lib(eral)?s?|liberalnationals?",
    "national-labour": r"nat(ional)?lab(our)?",
}
"""Each party's labels in the supported sources, in lower case and without non-letters."""


def read_governments(location: str, settings: ReaderSettings) -> pl.DataFrame:
    """Read the table of `party`, `from` and `to` at `location`, with the encoding and date format of `settings`.

    Returns:
        Sorted, distinct rows of `GOVERNMENT_COLUMNS`.

    Raises:
        InputError: The table is empty, a column or a party is missing, or a date range is invalid.
    """
    table = read_table(location, settings)
    party, start, end = (
        find_column(table.columns, *names, table_name=location)
        for names in (SPEECH_COLUMN_ALIASES["party"], START_COLUMN_ALIASES, END_COLUMN_ALIASES)
    )
    if not (party and start and end and table.height):
        raise InputError(f"{location} needs rows of party, from and to. It has {format_list(table.columns)}.")
    terms = table.select(party=normalize_id_column(pl.col(party)))
    terms = terms.hstack(parse_date_ranges(table[start], table[end], location, settings))
    if terms["party"].has_nulls():
        raise InputError(f"{location} has a row without a party. Give each party of a coalition its own row.")
    validate_date_ranges(terms, "party", location)
    return terms.unique().sort(pl.all())


def load_uk_governments(labels: Iterable[str]) -> pl.DataFrame:
    """Return the UK's governments as `GOVERNMENT_COLUMNS`, from 1929 to the end of the session calendar.

    A term is repeated for each of `labels` that names its party, such as `Con` or `Labour (Co-op)`.
    """
    terms = pl.read_csv(
        files(__package__).joinpath("governments_uk.csv").read_bytes(), schema=GOVERNMENT_COLUMNS
    )
    spellings = [
        (party, label)
        for label in {*labels, *_UK_PARTY_PATTERNS}
        for party, pattern in _UK_PARTY_PATTERNS.items()
        if re.fullmatch(f"(the)?({pattern})(party)?", re.sub(r"[\W_]", "", label.lower()))
    ]
    return terms.join(pl.DataFrame(spellings, ["party", "label"], orient="row"), on="party").select(
        pl.col("label").alias("party"), "start", pl.col("end").fill_null(UK_SESSIONS.last_date)
    )
