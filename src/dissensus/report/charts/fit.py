"""Figures of the vote model's fit: in sample, on held-out votes, and its least expected votes."""

from collections.abc import Iterator

import polars as pl
lazy import altair as alt

from dissensus.report.charts.marks import (
    SELECTABLE,
    Categories,
    build_dot_plot,
    build_facets,
    build_series_chart,
    create_layer,
    encode_x,
    encode_y,
)
from dissensus.report.charts.style import BLUE
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import RunData
from dissensus.report.figure import Figure

_BIN_COUNT = 200
_LISTED_VOTER_COUNT = 10
_VOTE_LABELS = {"yes": "Yes", "abstain": "Abstain", "no": "No", "macro": "Mean of these (macro F1)"}
_STATISTIC_LABELS = {"classification": "Correctly classified", "apre": "APRE", "gmp": "GMP"}


def build_fit_figures(data: RunData) -> Iterator[Figure]:
    """Yield the figures `vote_fit`, `surprising_votes` and `f1`, as far as the tables of `data` support them."""
    if (fit := data.load_table("vote_fit").filter(level="period")).height:
        yield _build_vote_fit_figure(data, fit)
    if (votes := data.load_voter_table("surprising_votes")).height:
        yield _build_surprising_votes_figure(votes)
    if (scores := data.load_table("holdout_f1")).height:
        yield _build_f1_figure(scores)


def _build_vote_fit_figure(data: RunData, fit: pl.DataFrame) -> Figure:
    timeline = Timeline.from_periods(data.load_table("dimensionality"))
    statistics = fit.unpivot(
        list(_STATISTIC_LABELS), index=["period", "period_order"], variable_name="statistic"
    )
    statistics = statistics.drop_nulls().with_columns(pl.col("statistic").replace(_STATISTIC_LABELS))
    rows = timeline.add_coordinates(data.add_vote_period_flags(statistics), "statistic")
    return Figure(
        name="vote_fit",
        title="The fit to the votes of each period",
        caption="In sample, at the posterior means. APRE is the proportional reduction in errors against predicting "
        "each roll call's most frequent vote. GMP is the geometric mean probability of the votes cast.",
        data={"rows": rows},
        columns={"statistic": "Statistic", "period": "Period", "value": "Value"},
        decimal_count=3,
        chart=build_series_chart(
            timeline, rows, "Fit", Categories("statistic", list(_STATISTIC_LABELS.values()))
        ),
    )


def _build_surprising_votes_figure(votes: pl.DataFrame) -> Figure:
    rows = (
        votes.group_by("period", "period_order", voter="label")
        .agg(pl.min("party"), value=pl.len().cast(pl.Int64))
        .sort("period_order", -pl.col("value"), "voter")
        .filter(pl.int_range(pl.len()).over("period") < _LISTED_VOTER_COUNT)
        .drop("period_order")
    )
    return Figure(
        name="surprising_votes",
        title="Who cast the least expected votes",
        caption="The voters with most entries among the period's least probable votes. A habitual rebel is "
        "predictable, and appears on the map instead.",
        data={"rows": rows},
        columns={"voter": "Voter", "party": "Party", "value": "Unexpected votes"},
        selectors={"vote_period": "period"},
        chart=build_dot_plot(rows, "voter", "Unexpected votes", zero=True, padding=0),
    )


def _build_f1_figure(scores: pl.DataFrame) -> Figure:
    start = (pl.col("f1") * _BIN_COUNT).floor().clip(0, _BIN_COUNT - 1) / _BIN_COUNT
    counts = scores.group_by(pl.col("label").replace(_VOTE_LABELS).alias("vote"), f1_from=start).len(
        "n_draws"
    )
    rows = counts.sort("vote", "f1_from").with_columns(f1_to=pl.col("f1_from") + 1 / _BIN_COUNT)
    bars = (
        create_layer(name=SELECTABLE)
        .mark_rect(color=BLUE, opacity=0.8)
        .encode(
            encode_x("f1_from", "F1 on held-out votes", tick_count=8, padding=10),
            alt.X2(field="f1_to"),
            encode_y("n_draws", zero=True).axis(None),
            alt.Y2Datum(0),
        )
    )
    labels = [label for label in _VOTE_LABELS.values() if label in rows["vote"]]
    return Figure(
        name="f1",
        title="Predictions of held-out votes",
        caption="The posterior of F1 for each kind of vote, where 1 is perfect. Each draw samples its predictions, "
        "which gives lower scores than taking the most probable vote.",
        data={"rows": rows},
        columns={"vote": "Vote", "f1_from": "F1 from", "f1_to": "to", "n_draws": "Posterior draws"},
        decimal_count=3,
        chart=build_facets([bars], "vote", labels, columns=1, height=34, labelPadding=2),
    )
