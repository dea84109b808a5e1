"""The schemas of all result tables, indexed by table name and by analysis."""

import polars as pl

from dissensus.store.schemas.base import NON_NEGATIVE, Column, TableSchema
from dissensus.store.schemas.members import MEMBER_TABLES
from dissensus.store.schemas.speech_questions import QUESTION_TABLES
from dissensus.store.schemas.speeches import (
    BREAKS,
    CHANGES,
    OUTSIDE_CORRELATIONS,
    OUTSIDE_SERIES,
    SPEECH_TABLES,
    VOCABULARY,
)
from dissensus.store.schemas.votes import VOTE_TABLES

EXCLUSIONS = TableSchema(
    "exclusions",
    "Counts of excluded input rows, by reason. For each source, rows read = rows used + rows excluded.",
    (
        Column("source", pl.String, "`speeches` or `votes`."),
        Column("reason", pl.String, "The reason for the exclusion."),
        Column(
            "count",
            pl.Int64,
            "The row count. 0 for a skipped file, an absent measure, or rows counted under another reason.",
            bounds=NON_NEGATIVE,
        ),
    ),
    key=("source", "reason"),
)

ANALYSIS_TABLES = {
    "speeches": (
        *SPEECH_TABLES,
        *QUESTION_TABLES,
        VOCABULARY,
        CHANGES,
        BREAKS,
        OUTSIDE_SERIES,
        OUTSIDE_CORRELATIONS,
    ),
    "votes": VOTE_TABLES,
}
TABLES = {
    table.name: table
    for tables in (*ANALYSIS_TABLES.values(), MEMBER_TABLES, [EXCLUSIONS])
    for table in tables
}
ANALYSIS_BY_TABLE = {table.name: analysis for analysis, tables in ANALYSIS_TABLES.items() for table in tables}
