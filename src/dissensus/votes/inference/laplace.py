"""Joint draws of ideal points and roll calls from the posterior's curvature: a Laplace approximation.

Mean-field inference treats ideal points and roll calls as independent. It omits joint shifts of many ideal points that
roll call parameters can offset, such as a larger distance between two blocs. In the notation of
`initialization.coupling`, let W W' be the inverse of A.

With G = V' C W, the paths' marginal covariance is W inverse(I - G'G) W'. A polynomial in G'G applies the inverse square
root to standard normal noise, so the cost is linear in the number of votes.
"""

from concurrent.futures import Executor
from dataclasses import replace
from itertools import repeat

import numpy as np
from numpy.polynomial import Chebyshev

from dissensus.votes.batching import TrainingVotes
from dissensus.votes.inference.parameterization import Parameterization, StanVariables
from dissensus.votes.initialization.coupling import (
    Coupling,
    build_coupling,
    factorize_with_steps,
    sum_point_precisions,
)
from dissensus.votes.initialization.estimate import Gaussians, InitialEstimate
from dissensus.votes.initialization.newton import compute_derivatives
from dissensus.votes.initialization.priors import build_weight_precisions
from dissensus.votes.parallel import map_slices
from dissensus.votes.path_factor import propagate_backward, propagate_forward
from dissensus.votes.paths import Paths

POLYNOMIAL_DEGREE = 12
"""Resolves directions whose variance is up to about a hundred times that of mean-field inference."""
DRAWS_PER_TASK = 25
"""Few enough that the utilities of a batch stay in the processor's cache."""
LOGIT_INCREMENT = 0.02
"""Of the finite difference of a vote's curvature."""
MIN_CURVATURE_RATIO = 0.2
"""Keeps the precision of a step positive."""
MAX_ROTATION_SD = 0.2
"""The standard deviation, in radians, of the rotation between two axes that the data do not identify."""


def sample_laplace(
    parameterization: Parameterization,
    estimate: InitialEstimate,
    raw_means: StanVariables,
    draw_count: int,
    rng: np.random.Generator,
    executor: Executor,
) -> dict[str, np.ndarray]:
    """Draw from the normal distribution with Stan's means and the model's curvature there.

    Args:
        parameterization: The votes, and the map from Stan's parameters.
        estimate: The initial estimate, which supplies the priors' parameters.
        raw_means: The ADVI means of Stan's parameters.
        draw_count: An even number. Draws come in antithetic pairs, so their mean is exact.
        rng: The random number generator.
        executor: Runs one task per batch.

    Returns:
        Draws of ideal points, roll calls, log weights and regimes, as from `Parameterization.transform_draws`.
    """
    training, pair_count = parameterization.training, draw_count // 2
    means = parameterization.transform_draws({name: mean[None] for name, mean in raw_means.items()})
    deviations = {}
    for name in ("centre", "log_spread", "stick"):
        multiplier = parameterization.multiplier[name]
        deviations[name] = multiplier * rng.standard_normal((pair_count, *multiplier.shape))
    estimate = replace(
        estimate,
        points=Gaussians(means["point"][0], estimate.points.covariance),
        roll_calls=Gaussians(means["roll_call"][0], estimate.roll_calls.covariance),
        step_weight=compute_step_curvatures(training.paths, estimate),
    )
    deviations["point"], deviations["roll_call"] = sample_deviations(
        training, estimate, pair_count, rng, executor
    )
    deviations["log_weight"] = sample_log_weights(training, estimate, deviations["roll_call"], rng)
    draws = {}
    for name, deviation in deviations.items():
        mean = means[name].astype(deviation.dtype)
        draws[name] = np.empty((draw_count, *mean.shape[1:]), mean.dtype)
        np.add(mean, deviation, out=draws[name][:pair_count])
        np.subtract(2 * mean, draws[name][:pair_count], out=draws[name][pair_count:])
    return draws


def compute_step_curvatures(paths: Paths, estimate: InitialEstimate) -> np.ndarray:
    """Return the `step_weight` of `estimate` that approximates the curvature of the prior of each step of `paths`.

    `step_weight` gives the slope of the Student-t log density. Along a step of squared length q, the curvature is
    smaller by the share 2 q / (df + q), so the prior hardly narrows the interval of a jump. A step has one weight for
    all directions, so this share is averaged over the dimensions.
    """
    steps = paths.compute_steps(estimate.points.mean)
    squares = np.vecdot(steps @ np.linalg.inv(estimate.step_covariance), steps) / paths.step_duration
    ratios = 1 - 2 * squares / (estimate.step_df + squares) / estimate.dimension_count
    return estimate.step_weight * np.maximum(ratios, MIN_CURVATURE_RATIO)


def sample_log_weights(
    training: TrainingVotes, estimate: InitialEstimate, roll_calls: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return deviations of the log weights from `rng`, and add their effect to the deviations `roll_calls`, in place.

    A weight w is the prior standard deviation of a period's discriminations b, in `training` and `estimate`. A roll
    call whose votes determine a share g of their variance adds 2 g^2 to the precision of log w. Raising log w by e adds
    2 e b / w^2 to the gradient of b, which scales all of the period's utilities together.
    """
    deviations, dimension_count = np.moveaxis(roll_calls, 0, 2), estimate.dimension_count
    marginal = Gaussians(estimate.roll_calls.mean, deviations @ deviations.mT / len(roll_calls))
    ratios = marginal.variance[:, :dimension_count] / estimate.weight[training.period_index] ** 2
    # The second term removes the sampling variance of `ratios`, which would count as information.
    squared_shares = (1 - ratios) ** 2 - 2 * ratios**2 / (len(roll_calls) + 2)
    precisions = build_weight_precisions(2 * np.maximum(training.sum_by_period(squared_shares), 0))
    noise = rng.standard_normal((*precisions.shape[:2], len(roll_calls)))
    log_weights = np.linalg.solve(np.linalg.cholesky(precisions + np.eye(noise.shape[1])).mT, noise).T
    for batch in training.batches:
        part = marginal[batch.roll_calls]
        gradients = 2 * part.mean[:, None, :dimension_count] / estimate.weight[batch.period] ** 2
        responses = part.covariance[:, :, :dimension_count] * gradients
        roll_calls[:, batch.roll_calls] += np.tensordot(log_weights[:, batch.period], responses, (1, 2))
    return log_weights


def sample_deviations(
    training: TrainingVotes,
    estimate: InitialEstimate,
    draw_count: int,
    rng: np.random.Generator,
    executor: Executor,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw joint deviations from the estimate's means.

    Args:
        training: The votes.
        estimate: The means at which the curvature is taken, and the priors.
        draw_count: The number of independent draws.
        rng: The random number generator.
        executor: Runs one task per batch, and then one per slice of draws.

    Returns:
        Float32 arrays of shape (draws, points, dimensions) and (draws, roll calls, vector entries).
    """
    paths = training.paths
    couplings = list(executor.map(build_coupling, training.batches, repeat(estimate)))
    skewed_roots = list(executor.map(compute_skewed_root, couplings, repeat(estimate)))
    precision = sum_point_precisions(training, estimate, couplings, executor, is_marginal=False)
    factor = factorize_with_steps(training, estimate, precision, executor)
    root, gain = np.linalg.cholesky(factor.conditional).astype(np.float32), factor.gain.astype(np.float32)
    coefficients = _fit_inverse_root().astype(np.float32)
    points, roll_calls = (
        rng.standard_normal((draw_count, *gaussians.mean.shape), np.float32)
        for gaussians in (estimate.points, estimate.roll_calls)
    )

    def multiply_gram(values: np.ndarray) -> np.ndarray:
        deviations = propagate_backward(paths, gain, root @ values)
        total = np.zeros_like(deviations)
        for coupling in couplings:
            total[coupling.batch.point_indices] += coupling.multiply_roll_calls(
                coupling.multiply_points(deviations)
            )
        return root.mT @ propagate_forward(paths, gain, total)

    def transform_noise(draws: slice) -> None:
        # The Chebyshev recurrence, on 2 G'G - I, whose eigenvalues lie in [-1, 1].
        previous = np.moveaxis(points[draws], 0, 2).copy()
        current = 2 * multiply_gram(previous) - previous
        whitened = coefficients[0] * previous + coefficients[1] * current
        for coefficient in coefficients[2:]:
            previous, current = current, 4 * multiply_gram(current) - 2 * current - previous
            whitened += coefficient * current
        deviations = propagate_backward(paths, gain, root @ whitened)
        points[draws] = np.moveaxis(deviations, 2, 0)
        for coupling, skewed_root in zip(couplings, skewed_roots, strict=True):
            noise = np.moveaxis(roll_calls[draws, coupling.batch.roll_calls], 0, 2)
            noise[:] = skewed_root @ noise - coupling.root @ coupling.multiply_points(deviations)

    map_slices(executor, transform_noise, draw_count, DRAWS_PER_TASK)
    return points, roll_calls


def compute_skewed_root(coupling: Coupling, estimate: InitialEstimate) -> np.ndarray:
    """Return a root of each roll call's covariance matrix in `coupling`, given the ideal points of `estimate`.

    A unanimous bloc bounds its logit on one side only. The posterior is then skewed, and its variance exceeds the
    inverse curvature V V'. By linear response, the covariance matrix is V (I + T T' / 2) V' to first order, where T
    holds the log likelihood's third derivatives on the axes of V, with a row for each first index.
    """
    batch = coupling.batch
    roll_calls, points = estimate.roll_calls[batch.roll_calls], estimate.points[batch.point_indices]
    identity = np.eye(roll_calls.mean.shape[1], dtype=np.float32)
    shifted = replace(roll_calls, mean=roll_calls.mean - LOGIT_INCREMENT * identity[estimate.dimension_count])
    slopes = (
        compute_derivatives(batch.votes, shifted, points).vote_curvature - coupling.vote_curvature
    ) / LOGIT_INCREMENT
    gradients = coupling.response / (coupling.vote_curvature[:, None] + 1e-20)
    products = np.zeros((len(gradients), *identity.shape))
    for gradient in gradients.swapaxes(0, 1):
        third = (gradients * (slopes * gradient)[:, None]) @ gradients.mT
        products += third @ third
    return coupling.root @ np.linalg.cholesky(identity + products / 2).astype(np.float32)


def _fit_inverse_root() -> np.ndarray:
    """Return Chebyshev coefficients of 1 / sqrt(1 - x) on [0, 1], with the least squared relative error."""
    grid = (np.arange(2000) + 0.5) / 2000
    root = np.sqrt(1 - grid)
    return Chebyshev.fit(grid, 1 / root, POLYNOMIAL_DEGREE, domain=[0, 1], w=root).coef


def sample_rotations(
    draws: dict[str, np.ndarray], training: TrainingVotes, rng: np.random.Generator
) -> np.ndarray:
    """Return a matrix M, as in `rotate_axes`, for each of `draws`, sampled with `rng` given `training`.

    A rotation changes no utility, so the polynomial of `sample_deviations` cannot approximate its variance. With M = I
    + E, the covariance of two discriminations is E[i, j] w[j]^2 + E[j, i] w[i]^2, which each period observes with
    noise, and that of two ideal point coordinates within a regime is -E[i, j] - E[j, i]. So each pair has a 2 x 2
    information matrix.
    """
    draw_count, _, dimension_count = draws["point"].shape
    variance, period_sizes = np.exp(draws["log_weight"]).mean(axis=0) ** 2, training.period_sizes[:, None]
    signal = training.sum_by_period(draws["roll_call"][:, :, :dimension_count].mean(axis=0, dtype=float) ** 2)
    reliability = np.minimum(signal / variance / period_sizes, 1)
    effective_counts = period_sizes * reliability
    diagonal = (
        (effective_counts / variance).T @ (reliability * variance)
        + training.voter_count
        + MAX_ROTATION_SD**-2
    )
    cross = effective_counts.T @ reliability + training.voter_count
    i, j = np.triu_indices(dimension_count, 1)
    information = np.array([[diagonal[i, j], cross[i, j]], [cross[i, j], diagonal[j, i]]]).transpose(2, 0, 1)
    pairs = np.matvec(
        np.linalg.cholesky(np.linalg.inv(information)), rng.normal(size=(draw_count, len(i), 2))
    )
    rotations = np.tile(np.eye(dimension_count), (draw_count, 1, 1))
    rotations[:, i, j], rotations[:, j, i] = pairs[:, :, 0], pairs[:, :, 1]
    return rotations
