"""Compute positions from each period's utilities, which are invariant to the choice of axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import entr, ndtr
lazy from scipy.stats import false_discovery_control

from dissensus.votes.data import Chamber
from dissensus.votes.paths import Paths
from dissensus.votes.posterior import summarize_draws
from dissensus.votes.summaries.linking import link_positions

FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True)
class Geometry:
    """Draws of each voter-period's location, in the order of `Chamber.voter_periods`."""

    points: np.ndarray
    """Shape (draws, voter-periods, dimensions). Within a period, distances are those of utilities, in logits."""
    positions: np.ndarray
    """Shape (draws, voter-periods): the first principal component of `points`, on the linked scale."""
    effective_dimensions: np.ndarray
    """Shape (periods,)."""
    voter_steps: np.ndarray
    """Shape (draws, steps): each step of an ideal point, in logits along the main axis of its later period."""


def compute_geometry(
    chamber: Chamber,
    ideal_points: np.ndarray,
    discriminations: np.ndarray,
    map_periods: Callable[..., Iterator] = map,
) -> Geometry:
    """Compute the principal components of each period's utilities, and link the first across periods.

    The centred utilities are X B'. With F F' = B'B / n, the rows of X F have the same inner products as those of
    X B' / sqrt(n), so the decomposition needs only matrices of shape (dimensions, dimensions). A thin period has too
    few roll calls to define an axis, so it is padded with roll calls of adjacent periods up to the threshold of `thin`.

    Args:
        chamber: The voter-periods, the periods and the anchors.
        ideal_points: Shape (draws, voter-periods, dimensions).
        discriminations: Shape (draws, roll calls, dimensions).
        map_periods: `map`, or an executor's.

    Returns:
        The geometry. The first anchor has positive positions or, without anchors, the skewness is positive.
    """
    paths, sizes = chamber.build_paths(), chamber.periods["n_roll_calls"].to_numpy()
    grams = np.stack(
        [part.mT @ part for part in np.split(discriminations, np.cumsum(sizes)[:-1], axis=1)], dtype=float
    )
    points, scores = np.empty_like(ideal_points), np.empty(ideal_points.shape[:2])
    voter_steps = np.zeros((len(points), len(paths.step_end)))

    def decompose_period(period: int, rows: slice) -> float:
        """Fill the `rows` of `period` in `points`, `scores` and `voter_steps`, and return its effective dimensions."""
        centred = ideal_points[:, rows].astype(float)
        centred -= centred.mean(axis=1, keepdims=True)
        points[:, rows], axis, shares = _decompose_utilities(centred, grams[period] / sizes[period])
        if (borrowed_share := 1 - 4 * sizes[period] / np.median(sizes)) > 0:
            nearby = slice(max(period - 1, 0), period + 2)
            gram = (1 - borrowed_share) * grams[period] / sizes[period]
            gram += borrowed_share * grams[nearby].sum(axis=0) / sizes[nearby].sum()
            points[:, rows], axis, _ = _decompose_utilities(centred, gram)
        # The first dimension orients a period that no voter links to earlier ones.
        axis = axis * _choose_draw_signs(np.matvec(centred, axis), centred[:, :, 0].mean(axis=0))[:, None]
        scores[:, rows] = np.matvec(centred, axis)
        if len(steps := np.flatnonzero(paths.period[paths.step_end] == period)):
            ends, starts = (
                ideal_points.take(index[steps], axis=1) for index in (paths.step_end, paths.step_start)
            )
            projected = np.matvec(ends - starts, axis)
            voter_steps[:, steps] = projected - np.median(projected, axis=1, keepdims=True)
        return np.exp(entr(shares).sum(axis=1)).mean()

    effective_dimensions = list(map_periods(decompose_period, range(len(sizes)), paths.period_slices))
    positions = link_positions(scores, voter_steps, paths, chamber.voter_periods["reliability"].to_numpy())
    moments = positions.mean(axis=0) ** 3 * chamber.voter_periods["n_votes"].to_numpy()
    if chamber.anchor_indices:
        moments = moments[paths.voter == chamber.anchor_indices[0]]
    return Geometry(
        points, np.copysign(1, moments.sum()) * positions, np.array(effective_dimensions), voter_steps
    )


def _decompose_utilities(centred: np.ndarray, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X F for X = `centred` and F F' = `gram`, the first component's weights on X, and variance shares."""
    ridge = 1e-5 * np.einsum("nii->ni", gram)[:, :, None] + 1e-30  # Few roll calls make `gram` singular.
    # The Cholesky factor varies smoothly with `gram`, so the points can be averaged over draws.
    root = np.linalg.cholesky(gram + ridge * np.eye(gram.shape[1]))
    points = centred @ root
    variances, axes = np.linalg.eigh(points.mT @ points)
    variances = np.maximum(variances, 1e-300)
    return points, np.matvec(root, axes[:, :, -1]), variances / variances.sum(axis=1, keepdims=True)


def _choose_draw_signs(draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the signs that align the rows of `draws` with each other, and their common direction with `reference`."""
    direction = draws[0]
    for _ in range(3):  # Power iteration for the rows' common direction.
        direction = np.copysign(1, draws @ direction) @ draws
    return np.copysign(1, draws @ direction) * np.copysign(1, direction @ reference)


def build_positions_table(chamber: Chamber, positions: np.ndarray) -> pl.DataFrame:
    """Return the voter-periods of `chamber` with summaries of `positions`, and of their ranks within each period."""
    ranks = summarize_draws("rank", _compute_ranks(positions, chamber.build_paths()))
    return chamber.voter_periods.drop("voter_index", "reliability", "first_date", "last_date").with_columns(
        **summarize_draws("position", positions),
        sd=positions.std(axis=0, ddof=1),
        rank_low=np.floor(ranks["low"]).astype(np.int32),
        rank_high=np.ceil(ranks["high"]).astype(np.int32),
    )


def _compute_ranks(positions: np.ndarray, paths: Paths) -> np.ndarray:
    return 1 + np.hstack([positions[:, rows].argsort(axis=1).argsort(axis=1) for rows in paths.period_slices])


def build_position_draws_table(chamber: Chamber, positions: np.ndarray, draw_count: int) -> pl.DataFrame:
    """Return `draw_count` evenly spaced draws of `positions`, with a row per draw and voter-period of `chamber`."""
    draws = positions[:: len(positions) // draw_count]
    keys = chamber.voter_periods.select("period", "period_order", "voter")
    return pl.concat([keys] * len(draws)).with_columns(
        draw=np.repeat(np.arange(1, len(draws) + 1, dtype=np.int32), len(keys)), position=draws.ravel()
    )


def build_shifts_table(chamber: Chamber, geometry: Geometry) -> pl.DataFrame:
    """Return the significant changes in `geometry.positions` since each voter's previous period in `chamber`.

    The Benjamini-Hochberg procedure selects them by the two-sided normal tail probability of no change. A position
    also changes when the main axis rotates, so the probability is the larger of those of the position and of the
    ideal point's step.
    """
    paths = chamber.build_paths()
    changes = paths.compute_steps(geometry.positions.T).T
    z_scores = [
        np.abs(draws.mean(axis=0)) / (draws.std(axis=0) + 1e-12) for draws in (changes, geometry.voter_steps)
    ]
    tail_probabilities = 2 * ndtr(-np.minimum(*z_scores))
    selected = np.flatnonzero(false_discovery_control(tail_probabilities) <= FALSE_DISCOVERY_RATE)
    return chamber.get_voter_period_columns(paths.step_end[selected]).with_columns(
        previous_period=chamber.voter_periods["period"].gather(paths.step_start[selected]),
        **summarize_draws("change", changes[:, selected]),
    )
