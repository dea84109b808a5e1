"""Schemas of the tables that join speeches to votes."""

import polars as pl

from dissensus.store.schemas.base import (
    CORRELATION_RANGE,
    NON_NEGATIVE,
    PERIOD,
    PERIOD_ORDER,
    Column,
    TableSchema,
)

CHAMBER_SCOPE = "chamber"
WITHIN_PARTIES_SCOPE = "within parties"

MEMBERS = TableSchema(
    "members",
    "The people of any party who both spoke and voted, in each period of the speeches.",
    (
        PERIOD,
        PERIOD_ORDER,
        Column("speaker_id", pl.String, "The identifier in the speech tables."),
        Column("voter", pl.String, "The identifier in the vote tables."),
        Column("name", pl.String, "The speaker's name, or else the voter's."),
        Column("party", pl.String, "The party of most of the speeches, or else of the votes.", nullable=True),
        Column("position", pl.Float64, "The mean of `positions` over the votes cast in this period."),
        Column(
            "speech_position",
            pl.Float64,
            "`position` as predicted from the member's words by a model of the other members. Null in a period "
            "with too few members.",
            nullable=True,
        ),
        Column("n_speeches", pl.Int32, "The number of speeches in the period.", bounds=NON_NEGATIVE),
        Column("n_tokens", pl.Int64, "The number of their tokens in the vocabulary.", bounds=NON_NEGATIVE),
        Column("n_votes", pl.Int32, "The number of votes cast in the period.", bounds=NON_NEGATIVE),
        Column(
            "thin",
            pl.Boolean,
            "True under 200 tokens, or under a quarter of the period's median `n_votes`. Such a member is not "
            "trained on, and does not count in `speech_vote_agreement`.",
        ),
    ),
    key=("period", "speaker_id"),
)

SPEECH_VOTE_AGREEMENT = TableSchema(
    "speech_vote_agreement",
    "The correlation of `speech_position` with `position` among `members` who are not `thin`.",
    (
        PERIOD,
        PERIOD_ORDER,
        Column(
            "scope",
            pl.String,
            f"`{CHAMBER_SCOPE}`: all members. A party: its members. `{WITHIN_PARTIES_SCOPE}`: all parties, with "
            "the party held fixed, which is above zero if words tell more than the party label does.",
        ),
        Column(
            "correlation",
            pl.Float64,
            f"Pearson's r. Except for `{CHAMBER_SCOPE}`, the logarithms of `n_tokens` and `n_votes` are held fixed.",
            bounds=CORRELATION_RANGE,
        ),
        Column("low", pl.Float64, "The lower bound of the 95% interval.", bounds=CORRELATION_RANGE),
        Column("high", pl.Float64, "The upper bound.", bounds=CORRELATION_RANGE),
        Column(
            "placebo",
            pl.Float64,
            "The mean correlation of models refitted to shuffled positions: over the chamber for "
            f"`{CHAMBER_SCOPE}`, and otherwise within each party.",
            bounds=CORRELATION_RANGE,
        ),
        Column("n_members", pl.Int32, "The number of members that count.", bounds=NON_NEGATIVE),
    ),
    key=("period", "scope"),
)

MEMBER_TABLES = (MEMBERS, SPEECH_VOTE_AGREEMENT)
