"""Schemas of the speech analysis tables."""

import polars as pl

from dissensus.store.schemas.base import (
    CORRELATION_RANGE,
    NON_NEGATIVE,
    PERIOD,
    PERIOD_METADATA,
    PERIOD_ORDER,
    UNIT_INTERVAL,
    Column,
    TableSchema,
)

_PAIR = (
    Column("party_a", pl.String, "The first of the two parties compared, in alphabetical order."),
    Column("party_b", pl.String, "The second of the two parties compared."),
)
PERIOD_AND_PAIR = (PERIOD, PERIOD_ORDER, *_PAIR)
_KEY = ("period", "party_a", "party_b")


def declare_count(name: str, description: str, nullable: bool = False) -> Column:
    """Return a column of non-negative integers with `name`, `description` and `nullable`."""
    return Column(name, pl.Int64, description, nullable, NON_NEGATIVE)


def declare_proportion(name: str, description: str, nullable: bool = False) -> Column:
    """Return a column of numbers from 0 to 1 with `name`, `description` and `nullable`."""
    return Column(name, pl.Float64, description, nullable, UNIT_INTERVAL)


def _declare_confusion_matrix(unit: str) -> tuple[Column, ...]:
    return (
        declare_proportion("accuracy", f"The proportion of {unit} classified correctly."),
        declare_proportion("balanced_accuracy", "The mean of the two parties' accuracies."),
        declare_count("true_positives", f"`party_a`'s {unit} labelled `party_a`."),
        declare_count("false_positives", f"`party_b`'s {unit} labelled `party_a`."),
        declare_count("true_negatives", f"`party_b`'s {unit} labelled `party_b`."),
        declare_count("false_negatives", f"`party_a`'s {unit} labelled `party_b`."),
    )


POLARIZATION = TableSchema(
    "polarization",
    "The polarization estimate for each period, party pair and measure.",
    (
        *PERIOD_AND_PAIR,
        Column(
            "measure",
            pl.String,
            "`new_speaker_accuracy`, `office_adjusted_accuracy`, `transfer_accuracy`, `office_adjusted_transfer`, "
            "`leave_out`, `speech_accuracy`, `member_accuracy` or, on request, `boosted_accuracy`.",
        ),
        declare_proportion("value", "The estimate. Higher is more polarized."),
        declare_proportion(
            "low", "The lower bound of the 95% interval. Null without speakers.", nullable=True
        ),
        declare_proportion("high", "The upper bound of that interval.", nullable=True),
        declare_proportion(
            "placebo",
            "The same measure with parties shuffled among speakers. Null under the preset, without speakers, "
            "and for `boosted_accuracy`.",
            nullable=True,
        ),
        declare_count("n_speeches", "The number of speeches by the two parties in the period."),
        declare_count(
            "n_speakers", "The number of their speakers. Null if the input has no speakers.", nullable=True
        ),
        declare_count(
            "n_training",
            "The smallest training set size of the models: documents for the standardized measures, speeches for "
            "the paper's. Null for `leave_out`.",
            nullable=True,
        ),
        Column(
            "classifier",
            pl.String,
            "The classifier that produced `value`. Null for `leave_out`.",
            nullable=True,
        ),
        *PERIOD_METADATA,
    ),
    key=(*_KEY, "measure"),
)

CLASSIFIER_SCORES = TableSchema(
    "classifier_scores",
    "The accuracy and confusion matrix of each of the paper's classifiers on each fold of speeches.",
    (
        *PERIOD_AND_PAIR,
        Column(
            "classifier",
            pl.String,
            "`perceptron`, `sgd`, `passive_aggressive`, `sag` or, on request, `boosted_trees`.",
        ),
        Column("fold", pl.Int32, "The test fold, from 1.", bounds=NON_NEGATIVE),
        *_declare_confusion_matrix("speeches"),
    ),
    key=(*_KEY, "classifier", "fold"),
)

SPEECH_SCORES = TableSchema(
    "speech_scores",
    "Each speech's out-of-fold probability from a logistic regression.",
    (
        Column("speech_id", pl.String, "The speech identifier."),
        *PERIOD_AND_PAIR,
        Column("speaker_id", pl.String, "The speaker identifier.", nullable=True),
        Column("party", pl.String, "The speaker's party at the time."),
        declare_proportion("probability", "The probability that the speech is `party_a`'s."),
        Column("fold", pl.Int32, "The test fold that contains the speech, from 1.", bounds=NON_NEGATIVE),
    ),
)

SPEAKER_SCORES = TableSchema(
    "speaker_scores",
    "Each speaker's mean probability. A speaker who changed party within a period has one row per party.",
    (
        *PERIOD_AND_PAIR,
        Column("speaker_id", pl.String, "The speaker identifier."),
        Column("speaker", pl.String, "The speaker's name.", nullable=True),
        Column("party", pl.String, "The speaker's party in these speeches."),
        declare_count("n_speeches", "The number of the speaker's speeches in the period."),
        declare_proportion("probability", "The mean, over those speeches, of the probability of `party_a`."),
        declare_proportion(
            "variance", "The sample variance of those probabilities. Null for one speech.", nullable=True
        ),
    ),
    key=(*_KEY, "speaker_id", "party"),
)

SPEAKER_SUMMARY = TableSchema(
    "speaker_summary",
    "`speaker_scores` per period: the confusion matrix of `member_accuracy`, and the paper's noise diagnostic.",
    (
        *PERIOD_AND_PAIR,
        *_declare_confusion_matrix("members"),
        declare_proportion("mean_probability_a", "The mean `probability` of `party_a`'s members."),
        declare_proportion("mean_probability_b", "The mean `probability` of `party_b`'s members."),
        declare_proportion(
            "mean_variance",
            "The mean `variance` of members with two speeches or more. Null if there are none.",
            nullable=True,
        ),
    ),
    key=_KEY,
)

SPEECH_HISTOGRAM = TableSchema(
    "speech_histogram",
    "A histogram of the probability of `party_a` over each party's speeches, in 20 equal bins.",
    (
        *PERIOD_AND_PAIR,
        Column("party", pl.String, "The party whose speeches are counted."),
        declare_proportion("probability_from", "The bin's lower edge, inclusive."),
        declare_proportion("probability_to", "The bin's upper edge."),
        declare_count("n_speeches", "The number of speeches in the bin."),
    ),
    key=(*_KEY, "party", "probability_from"),
)

TERMS = TableSchema(
    "terms",
    "The terms that best discriminate between the two parties in each period.",
    (
        *PERIOD_AND_PAIR,
        Column("term", pl.String, "A term of the vocabulary."),
        Column(
            "score",
            pl.Float64,
            "Its mean coefficient in the models of `new_speaker_accuracy` or, in a period without that measure, in "
            "those of `speech_scores`. Positive values predict `party_a`.",
        ),
        Column("party", pl.String, "The party that the term predicts."),
        Column("rank", pl.Int32, "Its rank among that party's terms, from 1.", bounds=NON_NEGATIVE),
        declare_count("n_speeches", "The number of the period's speeches that contain the term."),
        declare_count(
            "n_speakers",
            "The number of speakers who use it. A low count indicates a speaker-specific term.",
            nullable=True,
        ),
        declare_proportion(
            "stability",
            "The share of models, each trained on half as many speakers, that also rank it among the party's "
            "`speeches.top_terms`. Null without `new_speaker_accuracy`.",
            nullable=True,
        ),
    ),
    key=(*_KEY, "term"),
)

SPEECH_TABLES: tuple[TableSchema, ...] = (
    POLARIZATION,
    CLASSIFIER_SCORES,
    SPEECH_SCORES,
    SPEAKER_SCORES,
    SPEAKER_SUMMARY,
    SPEECH_HISTOGRAM,
    TERMS,
)
"""The tables that are computed separately for each period and party pair."""

VOCABULARY = TableSchema(
    "vocabulary",
    "The fixed vocabulary that all periods share.",
    (
        Column("term", pl.String, "A word, or a bigram separated by a space."),
        Column("n_speeches", pl.Int64, "The number of speeches that contain the term.", bounds=NON_NEGATIVE),
        Column("idf", pl.Float64, "Its inverse document frequency.", bounds=NON_NEGATIVE),
    ),
    key=("term",),
)

BREAKS = TableSchema(
    "breaks",
    "Bai-Perron shifts in the mean of a measure that are significant at 5%, over the full periods.",
    (
        Column("party_a", pl.String, "The first party of the pair, alphabetically."),
        Column("party_b", pl.String, "The second party of the pair."),
        Column("measure", pl.String, "The measure whose mean shifts."),
        Column(PERIOD.name, pl.String, "The last period before the shift."),
        Column("low", pl.String, "The earliest such period in the 95% interval."),
        Column("high", pl.String, "The latest such period in the 95% interval."),
        Column("mean_before", pl.Float64, "The mean of the segment that ends at `period`."),
        Column("mean_after", pl.Float64, "The mean of the next segment."),
        declare_proportion("p_value", "The p-value against a linear trend with serially correlated noise."),
    ),
    key=("party_a", "party_b", "measure", "period"),
)

CHANGES = TableSchema(
    "changes",
    "Tests of change in each measure: its trend, each step between periods, and each of `speeches.events`.",
    (
        *_PAIR,
        Column("measure", pl.String, "The measure of `polarization`."),
        Column("kind", pl.String, "`trend`, `step` or `event`."),
        Column(
            "label",
            pl.String,
            "The event's label, the two periods of a step, or a trend's unit: `per decade` or, without dates, "
            "`per 10 periods`.",
        ),
        Column(
            PERIOD.name, pl.String, "The first period after the step or the event, or the last of the trend."
        ),
        PERIOD_ORDER,
        Column("first_period", pl.String, "The first period that the estimate uses."),
        declare_count(
            "n_periods", "The number of periods that the estimate uses. Thin periods are never used."
        ),
        Column("complete", pl.Boolean, "False for a step into an unfinished period."),
        Column(
            "estimate", pl.Float64, "The slope, or the later value minus the earlier. Positive is a rise."
        ),
        Column(
            "low",
            pl.Float64,
            "The lower bound of the 95% interval. Can be null without speakers.",
            nullable=True,
        ),
        Column("high", pl.Float64, "The upper bound of that interval.", nullable=True),
        declare_proportion("p_value", "The two-sided p-value, not adjusted for other rows.", nullable=True),
    ),
    key=("party_a", "party_b", "measure", "kind", "label"),
)

OUTSIDE_SERIES = TableSchema(
    "outside_series",
    "Each observation of `speeches.outside`, with the period nearest to it.",
    (
        *_PAIR,
        Column("date", pl.Date, "The observation's date. A year maps to 1 July, and a month to its 15th."),
        Column(
            "value", pl.Float64, "The outside value; for manifestos, the absolute gap between the parties."
        ),
        Column("smoothed", pl.Float64, "A lowess of the values over time."),
        Column("value_a", pl.Float64, "The value for `party_a`, if the series has one.", nullable=True),
        Column("value_b", pl.Float64, "The value for `party_b`, if the series has one.", nullable=True),
        PERIOD,
        PERIOD_ORDER,
        Column(
            "days_apart",
            pl.Int32,
            "The distance from `date` to the period, in days; 0 within it.",
            bounds=NON_NEGATIVE,
        ),
    ),
    key=("party_a", "party_b", "date"),
)

OUTSIDE_CORRELATIONS = TableSchema(
    "outside_correlations",
    "Each measure's correlation with `speeches.outside`. Needs four matched periods and non-constant series.",
    (
        *_PAIR,
        Column("measure", pl.String, "The measure of `polarization`."),
        Column(
            "n_periods", pl.Int32, "The number of matched periods. Observations in one period are averaged."
        ),
        Column("correlation", pl.Float64, "Pearson's correlation.", bounds=CORRELATION_RANGE),
        Column(
            "low",
            pl.Float64,
            "The lower bound of a 95% interval that allows for serial correlation.",
            bounds=CORRELATION_RANGE,
        ),
        Column("high", pl.Float64, "The upper bound of that interval.", bounds=CORRELATION_RANGE),
        Column("rank_correlation", pl.Float64, "Spearman's correlation.", bounds=CORRELATION_RANGE),
    ),
    key=("party_a", "party_b", "measure"),
)
