"""The mapping of periods and dates to x coordinates."""

import json
import math
from dataclasses import dataclass

import polars as pl
lazy import altair as alt

from dissensus.report.charts.style import IS_NARROW
from dissensus.report.periods import IS_FULL_PERIOD, Periods

_PERIOD_COLUMNS = ("period", "period_order", "start_date", "end_date")
_MAX_LABELS = 10
_PANEL_TICK_COUNT = 3
_MAX_GAP_STEPS = 3.5
"""A line is split where consecutive periods are more than this many median steps apart."""


def _convert_to_decimal_year(date: pl.Expr) -> pl.Expr:
    """Return `date` as a decimal year. Unlike a timestamp, it is independent of the browser's time zone."""
    return date.dt.year() + (date.dt.ordinal_day() - 0.5) / 366


@dataclass(frozen=True)
class Timeline:
    """A time axis, with the x coordinate of each period."""

    periods: pl.DataFrame
    """`period, period_order, start_date, end_date, x`, sorted by `x`."""
    in_years: bool
    """Whether ticks show years, rather than the periods' own labels."""
    shift: float | None
    """The offset from a date's decimal year to its `x`, or None if the axis has no date scale."""

    @classmethod
    def from_periods(cls, rows: pl.DataFrame) -> Timeline:
        """Return the axis for the periods in `rows`, positioned by year label, by dates, or by `period_order`."""
        periods = rows.select(_PERIOD_COLUMNS).unique()
        has_dates = not (periods["start_date"].has_nulls() or periods["end_date"].has_nulls())
        if periods["period"].str.contains(r"^[12][0-9]{3}$").all():
            positioned = periods.with_columns(x=pl.col("period").cast(pl.Float64))
            return cls(positioned.sort("x", "start_date"), True, -0.5)
        middle = (
            _convert_to_decimal_year(pl.col("start_date")) + _convert_to_decimal_year(pl.col("end_date"))
        ) / 2
        x = middle.round(4) if has_dates else pl.col("period_order").cast(pl.Float64)
        positioned = periods.with_columns(x=x).sort("x", "period_order", "period")
        use_year_ticks = (
            has_dates and positioned.height > _MAX_LABELS and positioned["x"][-1] - positioned["x"][0] >= 5
        )
        return cls(positioned, use_year_ticks, 0 if has_dates else None)

    @property
    def is_single_period(self) -> bool:
        """Whether all periods have the same x coordinate."""
        return self.periods["x"].n_unique() == 1

    @property
    def step(self) -> float:
        """The lower median of the distances between consecutive periods."""
        steps = self.periods["x"].unique().sort().diff().drop_nulls()
        return steps.sort()[(len(steps) - 1) // 2] if len(steps) else 1.0

    @property
    def domain(self) -> tuple[float, float]:
        """The axis limits, with a margin on each side."""
        first, last = self.periods["x"][0], self.periods["x"][-1]
        margin = max(self.step / 2, (last - first) / 100)
        return first - margin, last + margin

    def convert_date(self, column: str) -> pl.Expr:
        """Return an expression for the x coordinate of the dates in `column`."""
        return _convert_to_decimal_year(pl.col(column)) + self.shift

    def encode_x(self, tick_count: int = 8, field: str = "x") -> alt.X:
        """Return the x channel of `field` on this axis, with about `tick_count` ticks if it shows years."""
        if self.in_years:
            ticks = alt.ExprRef(f"{IS_NARROW} ? {min(tick_count, 5)} : {tick_count}")
            axis = alt.Axis(format="d", tickMinStep=1, tickCount=ticks)
        else:
            labelled = self.periods.unique("x", keep="first", maintain_order=True)
            labelled = labelled.gather_every(math.ceil(labelled.height / _MAX_LABELS))
            years, coordinates = Periods.from_rows(labelled).years, labelled["x"].to_list()
            if tick_count <= _PANEL_TICK_COUNT:
                years = {period: span[:4] for period, span in years.items()}
            labels = json.dumps(
                [[period, years[period]] if period in years else period for period in labelled["period"]]
            )
            axis = alt.Axis(
                values=coordinates, labelExpr=f"{labels}[indexof({coordinates}, datum.value)]", labelLimit=110
            )
        scale = alt.Scale(domain=list(self.domain), nice=False, zero=False)
        return alt.X(field=field, type="quantitative", title=None, scale=scale, axis=axis)

    def add_coordinates(self, rows: pl.DataFrame, *series: str) -> pl.DataFrame:
        """Return `rows` with `x` and the layout columns of each series, identified by the columns `series`.

        `full` rows with the same `segment_index` are joined by a line. `is_isolated` marks a row with no
        neighbour in its segment.
        """
        keys = [name for name in _PERIOD_COLUMNS if name in rows]
        full = IS_FULL_PERIOD if "thin" in rows else pl.lit(True)
        positioned = rows.join(self.periods.select(*keys, "x"), on=keys, nulls_equal=True).with_columns(
            full=full
        )
        line = [*series, "full"]
        gaps = (pl.col("x").diff() > _MAX_GAP_STEPS * self.step).fill_null(False)
        return (
            positioned.sort(*series, "x", "period_order")
            .with_columns(segment_index=gaps.cum_sum().over(line))
            .with_columns(is_isolated=~pl.col("full") | (pl.len().over(*line, "segment_index") == 1))
            .drop("period_order", "start_date", "end_date", "complete", "thin", strict=False)
        )
