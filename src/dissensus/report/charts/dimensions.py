"""Figures of salience and dimensionality."""

from collections.abc import Iterator

import polars as pl

from dissensus.report.charts.marks import (
    PERCENTILE_COLUMNS,
    build_dot_plot,
    build_series_chart,
    build_series_panels,
)
from dissensus.report.charts.timeline import Timeline
from dissensus.report.data import ACTIVE_SALIENCE, RunData
from dissensus.report.figure import Figure

_MIN_LISTED_SALIENCE = 0.01
_PERIOD_COLUMNS = ("period", "period_order", "complete", "thin")
_SALIENCE_COLUMNS = {"dimension": "Dimension", "period": "Period", "value": "Salience"} | PERCENTILE_COLUMNS


def build_dimension_figures(data: RunData) -> Iterator[Figure]:
    """Yield each figure of dimensions that the vote tables of `data` support."""
    periods = data.load_table("dimensionality")
    if periods.is_empty() or data.dimensions.height < 2:
        return
    timeline = Timeline.from_periods(periods)
    salience = data.add_vote_period_flags(data.load_table("salience")).rename({"mean": "value"})
    yield _build_salience_figure(data, timeline, salience)
    if not timeline.is_single_period:
        yield _build_period_salience_figure(data, salience)
        yield _build_effective_dimensions_figure(timeline, periods)
        yield _build_entropy_figure(timeline, periods)


def _build_salience_figure(data: RunData, timeline: Timeline, salience: pl.DataFrame) -> Figure:
    visible = data.dimensions.filter(pl.col("dimension").is_in(data.active_dimensions))
    header = pl.concat_str(
        pl.concat_str("dimension", "poles", separator=": ", ignore_nulls=True),
        "words",
        separator="\n",
        ignore_nulls=True,
    )
    panels = visible.select("dimension", panel=header if visible["poles"].count() else "name")
    rows = timeline.add_coordinates(salience.join(panels, on="dimension"), "dimension")
    rows = rows.with_columns(pl.col("dimension").replace_strict(data.dimension_names))
    caption = "Each dimension's share of what divides the voters in a period. Intervals are 90%."
    if visible["poles"].count() and not timeline.is_single_period:
        caption += " A heading names the two extremes in the periods in which the dimension is most salient."
    if omitted_count := data.dimensions.height - visible.height:
        caption += f" Not shown: {omitted_count} whose salience never exceeds {ACTIVE_SALIENCE}."
    field = "dimension" if timeline.is_single_period else "panel"
    return Figure(
        name="salience",
        title="The salience of each dimension",
        caption=caption,
        data={"rows": rows},
        columns=_SALIENCE_COLUMNS,
        chart=build_series_panels(timeline, rows, "Salience", field, panels["panel"].to_list(), zero=True),
    )


def _build_period_salience_figure(data: RunData, salience: pl.DataFrame) -> Figure:
    name = pl.col("dimension").replace_strict(data.dimension_names)
    rows = (
        salience.filter(pl.col("value") >= _MIN_LISTED_SALIENCE)
        .sort("period_order", -pl.col("value"), "dimension")
        .select("period", name.str.replace(r"^Dimension (\d+:)", "$1"), "value", "low", "high")
    )
    return Figure(
        name="period_salience",
        title="The period's dimensions",
        caption=f"Every dimension with a salience of at least {_MIN_LISTED_SALIENCE} in the period. Intervals are 90%.",
        data={"rows": rows},
        columns=_SALIENCE_COLUMNS,
        selectors={"vote_period": "period"},
        chart=build_dot_plot(rows, "dimension", "Salience", zero=True, padding=0),
    )


def _build_entropy_figure(timeline: Timeline, periods: pl.DataFrame) -> Figure:
    rows = timeline.add_coordinates(periods.select(*_PERIOD_COLUMNS, "low", "high", value="entropy"))
    return Figure(
        name="entropy",
        title="Entropy of salience",
        caption="Entropy is zero when one dimension explains everything, and rises as conflict spreads over more. "
        "Intervals are 90%.",
        data={"rows": rows},
        columns={"period": "Period", "value": "Entropy"} | PERCENTILE_COLUMNS,
        chart=build_series_chart(timeline, rows, "Entropy, in nats", height=170),
    )


def _build_effective_dimensions_figure(timeline: Timeline, periods: pl.DataFrame) -> Figure:
    rows = timeline.add_coordinates(periods.select(*_PERIOD_COLUMNS, value="effective_dimensions"))
    return Figure(
        name="effective_dimensions",
        title="The effective number of dimensions",
        caption="The number of independent directions in which a period's fitted votes vary. Unlike entropy, it counts "
        "two dimensions as one if voters line up the same way on both.",
        data={"rows": rows},
        columns={"period": "Period", "value": "Effective dimensions"},
        chart=build_series_chart(timeline, rows, "Effective dimensions", height=190),
    )
