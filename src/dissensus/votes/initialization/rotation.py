"""Optimize the origin, axes and scale. Utilities are invariant to them, so gradient steps converge slowly."""

from concurrent.futures import Executor

import numpy as np
from scipy.optimize import minimize

from dissensus.votes.batching import TrainingVotes
from dissensus.votes.initialization.estimate import InitialEstimate

PRIOR_ROLL_CALLS = 5
"""How much a period's current weights count in their update, in roll calls."""


def rotate_axes(training: TrainingVotes, estimate: InitialEstimate, executor: Executor) -> InitialEstimate:
    """Choose the origin and the axes that maximize the prior density, and scale ideal points to unit variance.

    Discriminations b -> M b and ideal points x -> inverse(M)' x leave utilities unchanged, and the scale matrix of
    steps follows the points. With the weights profiled out, the priors and the entropy of the estimate sum to

        (R - S) log det M - sum over periods and dimensions of n/2 log (M B M')[d, d] - trace(inverse(M M') X)/2

    where B is a period's mean of b b' over its n roll calls, and X the sum of x x' over the S voters' first points,
    each standardized by its prior. So on these axes discriminations are uncorrelated in every period, and changes in
    salience are what identifies them.

    Args:
        training: The votes.
        estimate: The approximation on its current axes.
        executor: Transforms the covariance matrices.

    Returns:
        The same approximation on the new axes.
    """
    dimension_count, first = estimate.dimension_count, estimate.points[training.paths.first]
    deviations = (first.mean - estimate.first_mean) / estimate.first_sd
    scatter = deviations.T @ deviations + (first.covariance / estimate.first_sd[:, :, None] ** 2).sum(axis=0)
    periods = [estimate.roll_calls[rows] for rows in training.period_slices]
    moments = np.stack([part.mean.T @ part.mean + part.covariance.sum(axis=0) for part in periods])
    sums = moments[:, :dimension_count, :dimension_count].copy()
    counts = (training.period_sizes + PRIOR_ROLL_CALLS)[:, None]
    surplus = training.roll_call_count - training.voter_count
    # Each entry of M is measured in the units of its own curvature.
    variance = estimate.weight**2
    unit = ((counts / variance).T @ variance + training.voter_count) ** -0.5

    def compute_variances(matrix: np.ndarray, product: np.ndarray) -> np.ndarray:
        return ((product * matrix).sum(axis=2) + PRIOR_ROLL_CALLS * variance) / counts

    def compute_loss(entries: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = np.eye(dimension_count) + unit * entries.reshape(dimension_count, dimension_count)
        dual, product = np.linalg.inv(matrix).T, matrix @ sums
        new, spread = compute_variances(matrix, product), dual @ scatter @ dual.T
        loss = ((counts * np.log(new)).sum() + np.trace(spread)) / 2 - surplus * np.linalg.slogdet(matrix)[1]
        gradient = (product / new[:, :, None]).sum(axis=0) - spread @ dual - surplus * dual
        return loss, (unit * gradient).ravel()

    best = minimize(
        compute_loss,
        np.zeros(dimension_count * dimension_count),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 25},
    )
    matrix = np.eye(dimension_count) + unit * best.x.reshape(dimension_count, dimension_count)
    ratio = compute_variances(matrix, matrix @ sums) / compute_variances(np.eye(dimension_count), sums)
    dual, points = np.linalg.inv(matrix).T, estimate.points
    sd = np.sqrt(np.diag(dual @ (points.covariance.mean(axis=0) + np.cov(points.mean.T, ddof=0)) @ dual.T))
    point_map, discrimination_map = dual / sd[:, None], sd[:, None] * matrix

    # The origin maximizes the prior density of the cutpoints and the first points.
    mean = estimate.roll_calls.mean.mean(axis=0)
    centred = (moments.sum(axis=0) - training.roll_call_count * np.outer(mean, mean))[:dimension_count]
    centred = discrimination_map @ centred / estimate.cutpoint_sd[0] ** 2
    origin = np.linalg.solve(
        centred[:, :dimension_count] @ discrimination_map.T + training.voter_count * np.eye(dimension_count),
        centred[:, dimension_count] + point_map @ first.mean.sum(axis=0),
    )
    weight = estimate.weight * np.sqrt(ratio) * sd
    return estimate.change_axes(point_map, discrimination_map, weight, executor, origin)
