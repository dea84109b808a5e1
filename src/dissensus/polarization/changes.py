"""Tests of change in one measure: its trend, each step between periods, and before against after an event.

Each estimate is a weighted sum of the periods' values. Its sampling error is paired on speakers: a speaker's
influences on the periods are summed with those weights before they are squared, so a speaker effect that is constant
over two periods cancels in their difference. Periods also have noise that is independent of speaker sampling, such as
agenda effects. Where the series is long enough to estimate that noise, a trend or an event is tested against it too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr
lazy from scipy.optimize import brentq

from dissensus.polarization.outside import fill_dates_from_labels
from dissensus.polarization.serial import AUTOCORRELATIONS, fit_serial_regression

SIGNIFICANCE_LEVEL = 0.05
MIN_TREND_PERIOD_COUNT = 3
MIN_SERIAL_PERIOD_COUNT = 5
"""A shorter series leaves too few degrees of freedom to estimate the noise between periods."""
_DAYS_PER_DECADE = 3652.5


@dataclass(frozen=True)
class ErrorDistribution:
    """A mixture of centered t distributions."""

    scales: np.ndarray
    weights: np.ndarray
    degrees_of_freedom: float

    def compute_p_value(self, estimate: float) -> float:
        """Return the two-sided p-value of `estimate` under this error distribution."""
        tails = stdtr(self.degrees_of_freedom, -abs(estimate) / self.scales)
        return min(float(2 * self.weights @ tails), 1.0)

    def compute_half_width(self) -> float:
        """Return the half-width of the central 95% interval."""
        upper_bound = 100 * self.scales.max()
        return brentq(lambda x: self.compute_p_value(x) - SIGNIFICANCE_LEVEL, 0, upper_bound, xtol=1e-14)


def estimate_changes(
    series: pl.DataFrame, influences: Mapping[str, pl.DataFrame], events: Mapping[str, date]
) -> list[dict[str, Any]]:
    """Estimate the changes in one measure of one pair of parties.

    Thin periods are excluded. An unfinished period has a step, but is excluded from the trend and from events.

    Args:
        series: Its rows of `polarization`, in the order of periods.
        influences: Period -> `speaker_id` and `influence`. Periods without speakers are absent.
        events: Label -> date. An event has no row unless a full period ends before it and one starts on or after it.

    Returns:
        The rows of `changes`, without the pair and the measure.
    """
    series = fill_dates_from_labels(series.filter(~pl.col("thin")))
    full = series.filter("complete")

    def estimate_change(
        kind: str, label: str, periods: pl.DataFrame, regressor: np.ndarray, row_index: int
    ) -> dict[str, Any]:
        weights, values = _compute_slope_weights(regressor), periods["value"].to_numpy()
        change, errors = float(weights @ values), []
        if all(period in influences for period in periods["period"]):
            errors.append(
                estimate_paired_error([influences[period] for period in periods["period"]], weights)
            )
        if periods.height >= MIN_SERIAL_PERIOD_COUNT:
            errors.append(estimate_serial_error(values, regressor))
        row = periods.select("period", "period_order").row(row_index, named=True)
        row |= {
            "kind": kind,
            "label": label,
            "first_period": periods["period"][0],
            "n_periods": periods.height,
        }
        row |= {
            "complete": periods["complete"].all(),
            "estimate": change,
            "low": None,
            "high": None,
            "p_value": None,
        }
        if errors:
            half_width = max(error.compute_half_width() for error in errors)
            p_value = max(error.compute_p_value(change) for error in errors)
            row |= {"low": change - half_width, "high": change + half_width, "p_value": p_value}
        return row

    rows = []
    if full.height >= MIN_TREND_PERIOD_COUNT:
        label, decades = _get_time_axis(full)
        rows.append(estimate_change("trend", label, full, decades, row_index=-1))
    for index in range(series.height - 1):
        neighbours = series.slice(index, 2)
        training_sizes = neighbours.get_column("n_training", default=pl.Series([None, None])).to_list()
        if (
            not neighbours["complete"][1]
            and None not in training_sizes
            and training_sizes[1] < training_sizes[0]
        ):
            continue  # Accuracy rises with the training size, so this step would understate the change.
        rows.append(
            estimate_change(
                "step", " to ".join(neighbours["period"]), neighbours, np.arange(2.0), row_index=-1
            )
        )
    for label, day in events.items():
        before, after = full.filter(pl.col("end_date") < day), full.filter(pl.col("start_date") >= day)
        if before.height and after.height:
            is_after = np.repeat([0.0, 1.0], [before.height, after.height])
            rows.append(
                estimate_change("event", label, pl.concat([before, after]), is_after, row_index=before.height)
            )
    return rows


def _get_time_axis(periods: pl.DataFrame) -> tuple[str, np.ndarray]:
    """Return the unit of the trend, and the midpoint of each of `periods` in that unit."""
    midpoints = periods.select(
        pl.mean_horizontal(pl.col("start_date", "end_date").to_physical(), ignore_nulls=False)
    )
    days = midpoints.to_series()
    if days.has_nulls() or days.n_unique() < periods.height:
        return "per 10 periods", periods["period_order"].to_numpy() / 10
    return "per decade", days.to_numpy() / _DAYS_PER_DECADE


def estimate_paired_error(influences: list[pl.DataFrame], weights: np.ndarray) -> ErrorDistribution:
    """Return the sampling error of a sum of periods' values with `weights`, from each period's `influences`."""
    # NumPy sums in a fixed order. The order of polars' grouped sums depends on its threads.
    speakers = pl.concat(frame["speaker_id"] for frame in influences).rank("dense").to_numpy() - 1
    weighted = [
        weight * frame["influence"].to_numpy() for weight, frame in zip(weights, influences, strict=True)
    ]
    squares = np.bincount(speakers, np.concatenate(weighted)) ** 2
    if (
        squares.sum() < 1e-20
    ):  # All speakers score alike, as under perfect separation. Allow for one who does not.
        squares = np.full(len(squares), weights @ weights / len(squares) ** 3)
    # Satterthwaite's approximation: a few speakers with most of the variance give few degrees of freedom.
    degrees_of_freedom = np.clip(3 * squares.sum() ** 2 / (squares @ squares), 1, max(len(squares) - 2, 1))
    return ErrorDistribution(np.sqrt([squares.sum()]), np.ones(1), float(degrees_of_freedom))


def estimate_serial_error(values: np.ndarray, regressor: np.ndarray) -> ErrorDistribution:
    """Return the error of the least-squares slope of `values` on `regressor`, under AR(1) noise."""
    fit, weights = fit_serial_regression(values, regressor[:, None]), _compute_slope_weights(regressor)
    lags = np.abs(np.arange(1 - len(values), len(values)))
    variances = (
        AUTOCORRELATIONS[:, None] ** lags @ np.correlate(weights, weights, "full") / (1 - AUTOCORRELATIONS**2)
    )
    scales = np.maximum(fit.innovation_scales * np.sqrt(variances), 1e-12)
    # A slope's variance grows so fast with the autocorrelation that under a uniform prior the largest values decide
    # every test on a short series, and its size is half the nominal one. This is the semicircular prior.
    posterior = fit.weights * np.sqrt(1 - AUTOCORRELATIONS**2)
    return ErrorDistribution(scales, posterior / posterior.sum(), fit.degrees_of_freedom)


def _compute_slope_weights(regressor: np.ndarray) -> np.ndarray:
    centered = regressor - regressor.mean()
    return centered / (centered @ centered)
