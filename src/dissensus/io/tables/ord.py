"""Read Poole and Rosenthal's fixed-width `.ord` vote matrices as Voteview's long table."""

import re

import polars as pl

from dissensus.errors import InputError
from dissensus.io import limits
from dissensus.io.source import InputFile
from dissensus.io.tables.table import InputTable, wrap_columns
from dissensus.io.tables.text import iter_text_blocks
from dissensus.settings.readers import ReaderSettings

_LINE = re.compile(
    r"(?P<congress>[ \d]{2}\d)(?P<icpsr>[ \d]{4}\d)[ \d]{2}(?P<district>[ \d]{2})"
    r".{7}(?P<party_code>.{4}).{2}(?P<bioname>.{11})(?P<cast_code>\d+)",
    re.ASCII,
)


def open_ord(file: InputFile, settings: ReaderSettings) -> InputTable:
    """Return the `.ord` `file`, decoded under `settings`, as a table with one row per member and roll call.

    A Congress in which no member has a district is the Senate. Raises InputError if a line is malformed or has
    a vote count different from that of the first line of its Congress.
    """
    rows, vote_counts = [], dict[str, int]()
    text = "".join(iter_text_blocks(file, settings, limits.MEGABYTE))
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (line := line.rstrip("\x1a \t")):  # DOS ends a file with Ctrl-Z.
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InputError(
                f"{file.name}, line {line_number:,}: expected 36 characters that describe a member, and then one "
                "digit per roll call."
            )
        vote_count = len(match["cast_code"])
        if vote_count != (expected := vote_counts.setdefault(match["congress"], vote_count)):
            raise InputError(
                f"{file.name}, line {line_number:,}, has {vote_count:,} votes, but the first member has {expected:,}."
            )
        rows.append(match.groups())
    members = pl.DataFrame(rows, dict.fromkeys(_LINE.groupindex, pl.String), orient="row")
    has_districts = pl.col("district").str.contains("[1-9]").any().over("congress")
    votes = members.select(
        pl.col("congress", "icpsr").str.strip_chars_start(" 0"),
        "bioname",
        chamber=pl.when(has_districts).then(pl.lit("House")).otherwise(pl.lit("Senate")),
        party_code=pl.col("party_code").str.extract(r"(\d+)\s*$"),  # A state name can extend into this field.
        rollnumber=pl.int_ranges(1, pl.col("cast_code").str.len_chars() + 1),
        cast_code=pl.col("cast_code").str.split(""),
    ).explode("rollnumber", "cast_code")
    return wrap_columns(file.name, votes.columns, votes.get_columns())
