"""Shifts in the mean of a series, after Bai and Perron (2003), with the conventions of R's strucchange.

BIC selects the partition. It is not a significance test: it finds breaks in most series of autocorrelated noise, and
approximates a linear trend by steps. Each break therefore gets a p-value, against a linear trend with AR(1) errors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import erfcx

from dissensus.errors import InputError
from dissensus.polarization.serial import AUTOCORRELATIONS, fit_serial_regression, simulate_autoregression

MIN_PERIOD_COUNT = 14
"""In a shorter series, the default minimum segment has fewer than two observations."""

_TAIL_PROBABILITY = 0.025
_RELATIVE_TOLERANCE = 1e-12
_MAX_SEARCH_STEPS = 5e9
_MAX_SIMULATED_LENGTH, _BATCH_SIZE, _SUFFICIENT_EXCEEDANCES = 120, 111, 20


@dataclass(frozen=True)
class Break:
    """One shift in the mean.

    `index` is the 1-based index of the last observation before the shift. `low` and `high` bound its 95% interval.
    """

    index: int
    low: int
    high: int
    mean_before: float
    mean_after: float
    p_value: float


@dataclass(frozen=True)
class BreakSearchResult:
    """The result of `find_breaks`."""

    breaks: tuple[Break, ...]
    min_segment: int
    rss: tuple[float, ...] = ()
    """The minimum residual sum of squares with 0, 1, 2... breaks."""
    bic: tuple[float, ...] = ()
    partitions: tuple[tuple[int, ...], ...] = ()
    """The optimal indices of 0, 1, 2... breaks."""
    searched: bool = True
    """False if the series is too short for two segments."""


def find_breaks(
    values: Sequence[float] | np.ndarray | pl.Series,
    min_segment: int | None = None,
    *,
    max_p_value: float = 1,
    simulation_count: int = 999,
) -> BreakSearchResult:
    """Find the breaks that minimize BIC, and test each one.

    Args:
        values: The series, in time order.
        min_segment: The minimum length of a segment. By default, 15% of the series.
        max_p_value: Breaks with a larger p-value are dropped, and the segments around them are merged.
        simulation_count: The maximum number of simulated series per p-value. With 0, every p-value is 1.

    Returns:
        The search. A series that is constant or too short has no breaks, RSS or BIC. One without noise gets the
        fewest breaks that fit it exactly, each with an interval of one observation.

    Raises:
        InputError: If a value is not finite, `min_segment` is below 2, or the search would take too long.
    """
    series = np.asarray(values, np.float64)
    length = len(series)
    if not np.isfinite(series).all():
        raise InputError("The series has missing or infinite values.")
    if min_segment is not None and min_segment < 2:
        raise InputError(f"The minimum segment must be at least 2, not {min_segment}.")
    min_segment = min_segment or length * 15 // 100
    if min_segment < 2 or length < 2 * min_segment:
        return BreakSearchResult((), min_segment, searched=False)
    if np.ptp(series) <= _RELATIVE_TOLERANCE * np.abs(series).max():
        return BreakSearchResult((), min_segment)
    max_breaks = _get_max_breaks(length, min_segment)
    if max_breaks * length**2 > _MAX_SEARCH_STEPS:
        raise InputError(
            f"{length:,} observations are too many to search for up to {max_breaks:,} breaks. "
            "Raise the minimum segment, or average over longer periods."
        )

    standardized = (series - series.mean()) / series.std()
    (rss,), (bic,), last_starts = _search_partitions(series[None], min_segment)
    partitions = [_trace_breaks(last_starts, count)[0] for count in range(max_breaks + 1)]
    indices = partitions[bic.argmin()]
    p_values = _compute_p_values(standardized, indices, min_segment, simulation_count)
    indices, p_values = indices[p_values <= max_p_value].tolist(), p_values[p_values <= max_p_value].tolist()
    segments, breaks = np.split(series, indices), []
    for index, p_value, before, after in zip(indices, p_values, segments, segments[1:], strict=False):
        # An estimate that falls into the later segment has the true break before it.
        low = max(1, index - _compute_error_bound(after, before, length))
        high = min(length, index + _compute_error_bound(before, after, length))
        breaks.append(Break(index, low, high, float(before.mean()), float(after.mean()), p_value))
    optimal_indices = tuple(tuple(partition.tolist()) for partition in partitions)
    return BreakSearchResult(
        tuple(breaks), min_segment, tuple(rss.tolist()), tuple(bic.tolist()), optimal_indices
    )


def _get_max_breaks(length: int, min_segment: int) -> int:
    return max(1, math.ceil(length / min_segment) - 2)


def _search_partitions(series: np.ndarray, min_segment: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Partition each row of `series` by dynamic programming.

    Returns:
        The RSS and the BIC by row and number of breaks, and `last_starts[row, k, j]`: where the last segment starts
        when the first j observations form k segments.
    """
    row_count, length = series.shape
    segment_counts = np.arange(1, _get_max_breaks(length, min_segment) + 2)
    series = series - series.mean(axis=1, keepdims=True)
    sums = np.cumulative_sum(series, axis=1, include_initial=True)
    explained = np.full((row_count, len(segment_counts) + 1, length + 1), -np.inf)
    explained[:, 0, 0] = 0
    last_starts = np.zeros(explained.shape, np.int32)
    for end in range(min_segment, length + 1):
        start_count = end - min_segment + 1
        last_segment = (sums[:, [end]] - sums[:, :start_count]) ** 2 / (end - np.arange(start_count))
        totals = explained[:, :-1, :start_count] + last_segment[:, None]
        last_starts[:, 1:, end] = best = totals.argmax(axis=2)
        explained[:, 1:, end] = np.take_along_axis(totals, best[..., None], axis=2)[..., 0]
    total = (series**2).sum(axis=1, keepdims=True)
    rss = np.maximum(total - explained[:, 1:, length], _RELATIVE_TOLERANCE * total)
    return (
        rss,
        length * (np.log(2 * np.pi * rss / length) + 1) + 2 * segment_counts * np.log(length),
        last_starts,
    )


def _trace_breaks(last_starts: np.ndarray, break_count: int) -> np.ndarray:
    """Return the indices of the optimal `break_count` breaks in each row, in increasing order."""
    rows = np.arange(len(last_starts))
    ends = np.full((len(rows), break_count + 1), last_starts.shape[2] - 1)
    for index in reversed(range(break_count)):
        ends[:, index] = last_starts[rows, index + 2, ends[:, index + 1]]
    return ends[:, :-1]


def _compute_break_statistics(series: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the absolute t statistics of `indices` in each row of `series`, given a trend and AR(1) errors."""
    time = np.arange(series.shape[1])
    trend = np.broadcast_to(time / len(time), series.shape)
    fit = fit_serial_regression(series, np.dstack([trend, time[:, None] >= indices[:, None]]))
    return np.abs(np.vecmat(fit.weights, fit.coefficients / fit.standard_errors))[:, 1:]


def _compute_p_values(
    series: np.ndarray, indices: np.ndarray, min_segment: int, simulation_count: int
) -> np.ndarray:
    """Compare the statistic of each of `indices` with the largest one in series without breaks.

    This parametric bootstrap simulates the trend of `series`, with autocorrelations drawn from its posterior, and
    repeats the search. The p-values thus allow for the choice of the breaks' number and positions. It stops before
    `simulation_count` once no break can be significant (Besag and Clifford 1991).
    """
    if not len(indices):
        return np.empty(0)
    rng, (observed,) = np.random.default_rng(0), _compute_break_statistics(series[None], indices[None])
    null = fit_serial_regression(series, np.linspace(0, 1, len(series))[:, None])
    # The statistic's distribution converges with the length, so a long series is simulated by a shorter one with
    # the same share in a segment and an equally significant trend.
    length = min(len(series), _MAX_SIMULATED_LENGTH)
    scale = length / len(series)
    trends = np.outer(
        null.coefficients[:, 0] / null.innovation_scales / np.sqrt(scale), np.linspace(0, 1, length)
    )
    exceedances, count = np.zeros(len(indices)), 0
    while count < simulation_count and exceedances.min() < _SUFFICIENT_EXCEEDANCES:
        draws = rng.choice(len(AUTOCORRELATIONS), min(_BATCH_SIZE, simulation_count - count), p=null.weights)
        simulated = trends[draws] + simulate_autoregression(AUTOCORRELATIONS[draws], length, rng)
        _, bic, last_starts = _search_partitions(simulated, max(2, int(min_segment * scale)))
        break_counts = bic.argmin(axis=1)
        for break_count in set(break_counts.tolist()) - {0}:
            rows = break_counts == break_count
            statistics = _compute_break_statistics(
                simulated[rows], _trace_breaks(last_starts[rows], break_count)
            )
            exceedances += (statistics.max(axis=1) >= observed[:, None]).sum(axis=1)
        count += len(draws)
    return (1 + exceedances) / (1 + count)


def _compute_error_bound(segment: np.ndarray, other: np.ndarray, limit: int) -> int:
    """Return the 97.5% quantile of a break's location error in the direction of `segment`, in observations.

    In units of that segment's variance over the squared shift, the error tends to the location of the maximum of a
    two-sided Brownian motion with drift (Bai 1997). With r the ratio of its variance to the `other` segment's, and
    `E(a) = exp(a^2 x / 2) Phi(-a sqrt x)`, the probability of an error beyond x is

        exp(-x / 8) ((x / 2 - 2 + c (1 + 2 r)) E(1/2) - c E(1/2 + r) - sqrt(x / 2 pi)),  c = (1 + 2 r) / (r (1 + r)).
    """
    squared_shift = (segment.mean() - other.mean()) ** 2
    if segment.var() <= _RELATIVE_TOLERANCE * squared_shift:
        return 0
    ratio = max(segment.var() / max(other.var(), 1e-6 * segment.var()), 1e-6)
    x = np.arange(limit) * squared_shift / segment.var()
    near, far = (erfcx(slope * np.sqrt(x / 2)) / 2 for slope in (0.5, 0.5 + ratio))
    c = (1 + 2 * ratio) / (ratio * (1 + ratio))
    tail = np.exp(-x / 8) * ((x / 2 - 2 + c * (1 + 2 * ratio)) * near - c * far - np.sqrt(x / (2 * np.pi)))
    return int((tail > _TAIL_PROBABILITY).sum())
