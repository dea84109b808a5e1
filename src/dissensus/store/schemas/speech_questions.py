"""Schemas of the speech tables on the whole chamber, topics, turnover and example speeches."""

from dataclasses import replace

import polars as pl

from dissensus.store.schemas.base import PERIOD, PERIOD_METADATA, PERIOD_ORDER, Column, TableSchema
from dissensus.store.schemas.speeches import (
    PERIOD_AND_PAIR,
    POLARIZATION,
    VOCABULARY,
    declare_count,
    declare_proportion,
)

CHAMBER_POLARIZATION = TableSchema(
    "chamber_polarization",
    "`new_speaker_accuracy` averaged over all pairs of sizeable parties. Needs more than two such parties.",
    (
        PERIOD,
        PERIOD_ORDER,
        declare_proportion(
            "value", "The mean over pairs, each weighted by the product of its parties' numbers of speakers."
        ),
        declare_proportion("low", "The lower bound of the 95% interval."),
        declare_proportion("high", "The upper bound of that interval."),
        declare_proportion("placebo", "The same mean with parties shuffled among speakers.", nullable=True),
        declare_count("n_parties", "The number of parties that are measured in the period."),
        declare_count("n_speeches", "The number of their speeches."),
        declare_count("n_speakers", "The number of their speakers."),
        *PERIOD_METADATA,
    ),
    key=("period",),
)

PARTY_MAP = TableSchema(
    "party_map",
    "The parties of `chamber_polarization` in a plane, where distance is that between their mean documents.",
    (
        PERIOD,
        PERIOD_ORDER,
        Column("party", pl.String, "The party."),
        Column(
            "x", pl.Float64, "The main axis of the first full period. Other periods are rotated to match."
        ),
        Column("y", pl.Float64, "The second axis, in the same unit. The sign of an axis has no meaning."),
        Column("x_low", pl.Float64, "The lower bound of the 95% interval of `x`."),
        Column("x_high", pl.Float64, "The upper bound of that interval."),
        Column("y_low", pl.Float64, "The lower bound of the 95% interval of `y`."),
        Column("y_high", pl.Float64, "The upper bound of that interval."),
        declare_count("n_speakers", "The number of the party's speakers in the period."),
        *PERIOD_METADATA,
    ),
    key=("period", "party"),
)

CHAMBER_VOCABULARY = replace(
    VOCABULARY,
    name="chamber_vocabulary",
    description="The vocabulary of `chamber_polarization` and `party_map`, from the speeches of all sizeable parties.",
)

TOPIC_POLARIZATION = TableSchema(
    "topic_polarization",
    "`new_speaker_accuracy` on the speeches of each of `speeches.topics`. All topics share one sampling design.",
    (
        Column("topic", pl.String, "The topic's label."),
        *(
            Column("measure", pl.String, "`new_speaker_accuracy`.") if column.name == "measure" else column
            for column in POLARIZATION.columns
        ),
    ),
    key=("topic", *POLARIZATION.key),
)

TURNOVER = TableSchema(
    "turnover",
    "Each step of `new_speaker_accuracy` in `changes`, split into two components that add up to it.",
    (
        *PERIOD_AND_PAIR,
        Column("measure", pl.String, "`new_speaker_accuracy`."),
        Column("first_period", pl.String, "The period before the step. `period` is the one after it."),
        Column(
            "component",
            pl.String,
            "`adaptation`: the change among those who speak for one party in both periods. `replacement`: the "
            "change due to speakers who enter, leave or change party.",
        ),
        Column("estimate", pl.Float64, "The component's part of the step. Positive is a rise."),
        Column("low", pl.Float64, "The lower bound of the 95% interval."),
        Column("high", pl.Float64, "The upper bound of that interval."),
        declare_count("n_continuing", "The number of speakers who are measured in both periods."),
        declare_count("n_leaving", "The number who are measured only in `first_period`."),
        declare_count("n_entering", "The number who are measured only in `period`."),
        Column("complete", pl.Boolean, "False for a step into an unfinished period."),
    ),
    key=("period", "party_a", "party_b", "measure", "component"),
)

EXAMPLE_SPEECHES = TableSchema(
    "example_speeches",
    "Each party's five most typical speeches, one per speaker, by models that were not trained on that speaker.",
    (
        *PERIOD_AND_PAIR,
        Column("party", pl.String, "The speaker's party."),
        Column("rank", pl.Int32, "The speech's rank among that party's examples, from 1."),
        Column("speech_id", pl.String, "The speech identifier."),
        Column("date", pl.Date, "The date of the speech.", nullable=True),
        Column("speaker_id", pl.String, "The speaker identifier."),
        Column("speaker", pl.String, "The speaker's name.", nullable=True),
        Column("debate", pl.String, "The title of the debate.", nullable=True),
        declare_proportion("probability", "The probability that the speech is `party_a`'s."),
        Column("excerpt", pl.String, "The start of the speech, up to 300 characters."),
    ),
    key=("period", "party_a", "party_b", "party", "rank"),
)

QUESTION_TABLES = (
    CHAMBER_POLARIZATION,
    PARTY_MAP,
    CHAMBER_VOCABULARY,
    TOPIC_POLARIZATION,
    TURNOVER,
    EXAMPLE_SPEECHES,
)
