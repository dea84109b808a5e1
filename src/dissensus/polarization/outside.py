"""Correlate polarization with an outside series, such as the distance between the parties' manifestos."""

from typing import NamedTuple

import numpy as np
import polars as pl

# Both are slow to import, and most runs have no outside series.
lazy from scipy.stats import pearsonr, spearmanr
lazy from statsmodels.nonparametric.smoothers_lowess import lowess

from dissensus.polarization.serial import compute_effective_length

_PAIR_COLUMNS = ("party_a", "party_b")
_SERIES_COLUMNS = (*_PAIR_COLUMNS, "measure")
_MIN_PERIOD_COUNT, _MAX_LOWESS_POINTS = 4, 200
_CORRELATION_SCHEMA = pl.Schema(
    dict.fromkeys(_SERIES_COLUMNS, pl.String)
    | {"n_periods": pl.Int32}
    | dict.fromkeys(("correlation", "low", "high", "rank_correlation"), pl.Float64)
)
_MATCH_SCHEMA = {
    "smoothed": pl.Float64,
    "period": pl.String,
    "period_order": pl.Int32,
    "days_apart": pl.Int32,
}


class OutsideTables(NamedTuple):
    """The tables `outside_series` and `outside_correlations`. Either can be empty."""

    matches: pl.DataFrame
    correlations: pl.DataFrame


def match_outside_series(series: pl.DataFrame, polarization: pl.DataFrame) -> OutsideTables:
    """Match each observation of `series` to the nearest period of its party pair, and correlate the two.

    Thin and incomplete periods are excluded. An observation is dropped if its distance to the nearest period exceeds
    the median period length, or if that period has a nearer observation. Otherwise a series with a longer date range
    would bias the first and last period.

    Args:
        series: Columns `party_a`, `party_b`, `date` and `value`.
        polarization: The `polarization` table.

    Returns:
        The matched observations, and the correlations for each pair and measure with at least 4 matched periods.
    """
    estimates = fill_dates_from_labels(polarization.filter("complete", ~pl.col("thin")))
    estimates = estimates.drop_nulls(["start_date", "end_date"])
    pair_matches = [pl.DataFrame(schema={**series.schema, **_MATCH_SCHEMA})]
    for (party_a, party_b), observations in series.sort(*_PAIR_COLUMNS, "date").group_by(
        _PAIR_COLUMNS, maintain_order=True
    ):
        periods = estimates.filter(party_a=party_a, party_b=party_b).unique("period").sort("period_order")
        if periods.height:
            pair_matches.append(_match_nearest_periods(observations, periods))
    matches, join_columns, correlations = pl.concat(pair_matches), [*_PAIR_COLUMNS, "period"], []
    joined = estimates.join(matches.select(*join_columns, "date", outside="value"), on=join_columns)
    for key, rows in joined.sort(*_SERIES_COLUMNS, "date").group_by(_SERIES_COLUMNS, maintain_order=True):
        _, first_rows, groups = np.unique(rows["period_order"], return_index=True, return_inverse=True)
        x, y = (
            rows["value"].to_numpy()[first_rows],
            np.bincount(groups, rows["outside"]) / np.bincount(groups),
        )
        if len(x) >= _MIN_PERIOD_COUNT and not (_is_constant(x) or _is_constant(y)):
            correlations.append((*key, len(x), *_compute_correlations(x, y)))
    return OutsideTables(matches, pl.DataFrame(correlations, _CORRELATION_SCHEMA, orient="row"))


def fill_dates_from_labels(polarization: pl.DataFrame) -> pl.DataFrame:
    """Return `polarization` with null dates filled from period labels such as `1997` or `1997-98`."""
    years = pl.col("period").str.extract_groups(r"^(?<first>[12]\d{3})(?:[-/](?<last>\d\d|\d{4}))?$").struct
    first_year = years["first"].cast(pl.Int32)
    year_span = ((years["last"].cast(pl.Int32) - first_year) % 100).fill_null(0)
    first_year = pl.when(year_span <= 10).then(first_year)  # Otherwise the label is a month or not a date.
    return polarization.with_columns(
        pl.col("start_date").fill_null(pl.date(first_year, 1, 1)),
        pl.col("end_date").fill_null(pl.date(first_year + year_span, 12, 31)),
    )


def _match_nearest_periods(observations: pl.DataFrame, periods: pl.DataFrame) -> pl.DataFrame:
    days = observations["date"].to_physical().to_numpy()
    starts, ends = (periods[name].to_physical().to_numpy() for name in ("start_date", "end_date"))
    distances = np.maximum(0, np.maximum(starts - days[:, None], days[:, None] - ends))
    nearest = periods[distances.argmin(axis=1)]
    matches = observations.with_columns(
        smoothed=pl.Series(fit_lowess(days, observations["value"].to_numpy())),
        period=nearest["period"],
        period_order=nearest["period_order"].cast(pl.Int32),
        days_apart=pl.Series(distances.min(axis=1), dtype=pl.Int32),
    )
    distance = pl.col("days_apart")
    return matches.filter(distance <= np.median(ends - starts + 1), distance == distance.min().over("period"))


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def _compute_correlations(x: np.ndarray, y: np.ndarray) -> tuple[float, ...]:
    """Return Pearson's correlation of `x` and `y`, the bounds of its 95% interval, and Spearman's correlation.

    The interval is Fisher's, with the effective length of the series, which serial correlation reduces.
    """
    pearson = pearsonr(x, y).statistic
    margin = 1.959964 / np.sqrt(max(compute_effective_length(x, y) - 3, 1e-6))
    center = np.arctanh(np.clip(pearson, -1 + 1e-15, 1 - 1e-15))
    low, high = min(np.tanh(center - margin), pearson), max(np.tanh(center + margin), pearson)
    return pearson, low, high, spearmanr(x, y).statistic


def fit_lowess(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the robust lowess fit of `y` at the increasing `x`, with a span of 2/3 and 3 iterations, as in R.

    A series of over 200 points is fitted at about 200 and interpolated. One of under 4 points is returned unchanged.
    """
    if len(x) < _MIN_PERIOD_COUNT:
        return y
    delta = np.ptp(x) / _MAX_LOWESS_POINTS if len(x) > _MAX_LOWESS_POINTS else 0
    return lowess(y, x, delta=delta, is_sorted=True, return_sorted=False)
