"""Identify the scale, order and signs of posterior draws, so that they are comparable across draws and fits."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from dissensus.votes.data import Chamber


@dataclass(frozen=True)
class Posterior:
    """Identified draws, indexed by draw on axis 0."""

    paths: np.ndarray
    """Shape (draws, voter-periods, dimensions), in the order of `Chamber.voter_periods`."""
    ideal_points: np.ndarray
    """Shape (draws, voters, dimensions): the mean of `paths` over each voter's votes, standardized per dimension."""
    discriminations: np.ndarray
    """Shape (draws, roll calls, dimensions). A utility is the dot product with a point of `paths`."""
    upper_cutpoints: np.ndarray
    lower_cutpoints: np.ndarray
    salience: np.ndarray
    loadings: np.ndarray
    """Shape (roll calls, dimensions): the posterior mean of discrimination / period weight."""
    regime_share: np.ndarray
    regime_mean: np.ndarray
    regime_sd: np.ndarray
    """Shape (draws, regimes, dimensions)."""


def identify_draws(
    chamber: Chamber,
    draws: dict[str, np.ndarray],
    point_index: np.ndarray,
    *,
    presence: np.ndarray | None = None,
    rotations: np.ndarray | None = None,
) -> Posterior:
    """Apply identifying constraints, because the votes determine only ideal point x loading x salience.

    Ideal points and loadings are scaled to unit variance, and salience absorbs the scale, including the spread of each
    period's voters. Dimensions are sorted by total salience over roll calls. The n-th anchor is positive on the n-th
    dimension, and other dimensions get positive skewness.

    Args:
        chamber: The voter-periods, the roll calls' periods and the anchors.
        draws: The result of `Parameterization.transform_draws`.
        point_index: The ideal point of each voter-period.
        presence: For each period and dimension, the share of draws in which the salience is not zero. If None, the
            model's salience is reported without rescaling.
        rotations: A matrix per draw that first multiplies the discriminations, with utilities unchanged.

    Returns:
        The identified draws.
    """
    draw_count, _, dimension_count = draws["point"].shape
    paths, period_index, identity = chamber.build_paths(), chamber.period_index, np.eye(dimension_count)
    points, vote_counts = (
        draws["point"].take(point_index, axis=1),
        chamber.voter_periods["n_votes"].to_numpy(),
    )
    shares = vote_counts / np.bincount(paths.voter, vote_counts)[paths.voter]
    averaging = sparse.csr_array((shares, (paths.voter, np.arange(len(paths)))))
    centred = np.stack([averaging @ draw for draw in points])
    origin = centred.mean(axis=1, keepdims=True)
    centred -= origin
    points -= origin.astype(points.dtype)
    weight = np.exp(draws["log_weight"])
    discriminations, cutpoints = np.split(draws["roll_call"], [dimension_count], axis=2)

    # `axes` holds a matrix per draw. Ideal points are multiplied by it, and discriminations by its inverse.
    axes = np.tile(identity, (draw_count, 1, 1)) if rotations is None else np.linalg.inv(rotations)
    axes /= (centred @ axes).std(axis=1, keepdims=True)
    axes = axes @ _match_dimensions(centred @ axes)
    points = points @ axes.astype(points.dtype)
    salience, loadings = np.empty_like(weight), np.zeros((len(period_index), dimension_count))
    period_sizes = np.bincount(period_index)
    for index, inverse in enumerate(np.linalg.inv(axes).mT):
        new_weight = np.sqrt(weight[index] ** 2 @ inverse**2)
        loading = discriminations[index] @ inverse / np.repeat(new_weight, period_sizes, axis=0)
        loading_scale = (
            1 if presence is None else np.sqrt(np.einsum("rd,rd->d", loading, loading) / len(loading))
        )
        salience[index] = weight[index] @ (inverse != 0) if presence is None else new_weight * loading_scale
        loadings += loading / (loading_scale * draw_count)
    if presence is not None:
        salience *= np.stack([points[:, rows].std(axis=1) + 1e-9 for rows in paths.period_slices], axis=1)
        salience *= _stratify_uniforms(salience.shape) < presence
    salience /= salience.sum(axis=2, keepdims=True)

    order = np.argsort(-period_sizes @ salience.mean(axis=0), kind="stable")
    permutation = identity[:, order] * _choose_signs(
        (centred @ axes).mean(axis=0)[:, order], chamber.anchor_indices
    )
    axes = axes @ permutation
    upper_cutpoints = cutpoints[:, :, 0] - np.matvec(
        discriminations, origin[:, 0].astype(discriminations.dtype)
    )
    return Posterior(
        paths=points @ permutation.astype(points.dtype),
        ideal_points=centred @ axes,
        discriminations=discriminations @ np.linalg.inv(axes).mT.astype(discriminations.dtype),
        upper_cutpoints=upper_cutpoints,
        lower_cutpoints=upper_cutpoints - np.exp(cutpoints[:, :, 1:]).sum(axis=2),
        salience=salience[:, :, order],
        loadings=loadings @ permutation,
        regime_share=np.exp(compute_log_stick_weights(draws["stick"])),
        regime_mean=(draws["centre"] - origin) @ axes,
        regime_sd=np.exp(draws["log_spread"])[:, :, None] * np.linalg.norm(axes, axis=1, keepdims=True),
    )


def _stratify_uniforms(shape: tuple[int, ...]) -> np.ndarray:
    """Return an array of `shape` in which each column is a fixed permutation of an even grid on (0, 1)."""
    grid = (np.indices(shape)[0] + 0.5) / shape[0]
    return np.random.default_rng(0).permuted(grid, axis=0)


def _match_dimensions(ideal_points: np.ndarray) -> np.ndarray:
    """Return the signed permutation that aligns each draw of `ideal_points` with the mean, to undo label switching."""
    products = ideal_points.mT @ ideal_points.mean(axis=0)
    permutations = np.zeros_like(products)
    for permutation, product in zip(permutations, products, strict=True):
        pairs = linear_sum_assignment(np.abs(product), maximize=True)
        permutation[pairs] = np.where(product[pairs] < 0, -1, 1)
    return permutations


def _choose_signs(ideal_points: np.ndarray, anchor_indices: tuple[int, ...]) -> np.ndarray:
    direction = (ideal_points**3).sum(axis=0)
    for dimension, anchor in enumerate(anchor_indices[: len(direction)]):
        direction[dimension] = ideal_points[anchor, dimension]
    return np.where(direction < 0, -1, 1)


def compute_log_stick_weights(logits: np.ndarray) -> np.ndarray:
    """Return the log stick-breaking weights of each row of `logits`, with a last column for the remainder."""
    log_fraction, log_remainder = -np.logaddexp(0, -logits), -np.logaddexp(0, logits).cumsum(axis=1)
    return np.pad(log_fraction, ((0, 0), (0, 1))) + np.pad(log_remainder, ((0, 0), (1, 0)))


def summarize_draws(mean_column: str, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Return the mean of `draws` over axis 0 as `mean_column`, and the 90% interval as `low` and `high`.

    Other axes are flattened. The i-th of n draws is the i / (n + 1) quantile, so coverage holds with few draws.
    """
    samples = draws.reshape(len(draws), math.prod(draws.shape[1:])).T.copy()
    samples.sort()  # numpy's SIMD sort takes a tenth of the time of `np.quantile`.
    bounds = {}
    for name, probability in (("low", 0.05), ("high", 0.95)):
        rank = np.clip(probability * (len(draws) + 1) - 1, 0, len(draws) - 1)
        below, above = (samples[:, index].astype(float) for index in (math.floor(rank), math.ceil(rank)))
        bounds[name] = below + rank % 1 * (above - below)
    return {mean_column: samples.mean(axis=1, dtype=float), **bounds}
