"""One pass of variational Newton updates: each roll call given the ideal points, then each path given the roll calls.

A vote is one or two Bernoulli terms, in the utility's excess over the upper and over the lower cutpoint. Their
gradients and curvatures are averaged over a normal excess. Summed over a batch, these are matrix products.
"""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from dissensus.votes.batching import TrainingVotes, VoteBatch
from dissensus.votes.data import ABSTAIN, NO, YES
from dissensus.votes.initialization.bernoulli_kernel import differentiate_bernoulli
from dissensus.votes.initialization.estimate import Gaussians, InitialEstimate
from dissensus.votes.matrix_kernel import invert_in_place, pack_second_moments, unpack_symmetric
from dissensus.votes.path_factor import PathFactor, factorize_paths
from dissensus.votes.paths import Paths

DAMPING = 0.7
MOMENTUM = 0.6
MAX_UPDATE = 2.0
"""In prior standard deviations."""


@dataclass(frozen=True)
class Curvature:
    """The posterior curvature terms from one Newton pass, on the axes of the estimate that it returned."""

    path_factor: PathFactor
    step_covariances: np.ndarray
    """The posterior covariance matrix of each step."""
    roll_call_information: np.ndarray
    """The diagonal of each roll call's curvature, from its votes alone."""


@dataclass(frozen=True)
class Derivatives:
    """Derivatives of a batch's expected log likelihood. The first three have shape (roll calls, seats)."""

    working_gradient: np.ndarray
    """The gradient by each vote's excess, extrapolated along its curvature to an excess of zero."""
    vote_curvature: np.ndarray
    gap_curvature: np.ndarray
    """The mixed curvature by the excess and the log gap."""
    gradient: np.ndarray
    """By each roll call's vector."""
    curvature: np.ndarray
    bernoulli_terms: list[tuple[np.ndarray, np.ndarray]]
    """For each cutpoint, the gradient and the curvature of each vote's term."""


def run_newton_pass(
    training: TrainingVotes, estimate: InitialEstimate, executor: Executor
) -> tuple[InitialEstimate, Curvature]:
    """Update the roll calls and then the paths, with their priors held fixed.

    Args:
        training: The votes.
        estimate: The approximation to improve.
        executor: Runs one task per batch. Results are added in batch order.

    Returns:
        The updated estimate, and the curvature that gave its covariances.
    """
    dimension_count = estimate.dimension_count
    updated = Gaussians(
        np.empty_like(estimate.roll_calls.mean), np.empty_like(estimate.roll_calls.covariance)
    )
    information = np.empty_like(updated.mean)
    prior_mean = np.concatenate([np.zeros(dimension_count), estimate.cutpoint_mean])

    def update_batch(batch: VoteBatch) -> tuple[np.ndarray, np.ndarray]:
        """Update the roll calls of `batch`, and return its terms of the points' gradients and curvatures."""
        rows = batch.roll_calls
        old, points = estimate.roll_calls[rows], estimate.points[batch.point_indices]
        derivatives = compute_derivatives(batch.votes, old, points)
        prior_sd = np.concatenate([estimate.weight[batch.period], estimate.cutpoint_sd])
        covariance = derivatives.curvature + np.diag(prior_sd**-2.0)
        invert_in_place(covariance)
        gradient = derivatives.gradient + (prior_mean - old.mean) / prior_sd**2
        change = _limit_update(np.matvec(covariance, gradient), prior_sd)
        change += MOMENTUM * estimate.roll_call_update[rows]
        new = Gaussians(old.mean + change, old.covariance + DAMPING * (covariance - old.covariance))
        updated.mean[rows], updated.covariance[rows] = new.mean, new.covariance
        information[rows] = np.einsum("nii->ni", derivatives.curvature)

        # The points see the update to first order, which saves a second evaluation of the votes.
        moments = pack_second_moments(new.mean, new.covariance, dimension_count + 1)
        products = derivatives.vote_curvature.T @ moments
        precision = np.empty_like(points.covariance)
        unpack_symmetric(products, precision, dimension_count)
        discriminations = new.mean[:, :dimension_count]
        with_gap = change[:, -1:] * discriminations + new.covariance[:, -1, :dimension_count]
        linear = derivatives.working_gradient.T @ discriminations.astype(np.float32)
        linear -= derivatives.gap_curvature.T @ with_gap.astype(np.float32)
        with_cutpoint = products[:, -dimension_count - 1 : -1]
        return linear - np.matvec(precision, points.mean) + with_cutpoint, precision

    gradient, precision = np.zeros_like(estimate.points.mean), np.zeros(estimate.points.covariance.shape)
    for batch, terms in zip(training.batches, executor.map(update_batch, training.batches), strict=True):
        gradient[batch.point_indices] += terms[0]
        precision[batch.point_indices] += terms[1]
    update, factor = _update_paths(training.paths, estimate, gradient, precision, executor)
    covariance, step_covariances = factor.compute_covariances(executor)
    result = replace(
        estimate,
        points=Gaussians(estimate.points.mean + update, covariance),
        point_update=update,
        roll_calls=updated,
        roll_call_update=updated.mean - estimate.roll_calls.mean,
    )
    return result, Curvature(factor, step_covariances, information)


def _update_paths(
    paths: Paths, estimate: InitialEstimate, gradient: np.ndarray, precision: np.ndarray, executor: Executor
) -> tuple[np.ndarray, PathFactor]:
    """Add the priors to the likelihood's `gradient` and `precision`, in place, and compute the points' update."""
    mean, step_precision = estimate.points.mean, np.linalg.inv(estimate.step_covariance)
    gradient[paths.first] += (estimate.first_mean - mean[paths.first]) / estimate.first_sd**2
    precision[paths.first] += np.eye(estimate.dimension_count) / estimate.first_sd[:, :, None] ** 2
    step_gradient = estimate.step_weight[:, None] * (paths.compute_steps(mean) @ step_precision)
    gradient[paths.step_start] += step_gradient
    gradient[paths.step_end] -= step_gradient
    factor = factorize_paths(paths, precision, step_precision, estimate.step_weight, executor)
    return _limit_update(factor.multiply_covariance(gradient), 1.0) + MOMENTUM * estimate.point_update, factor


def compute_derivatives(votes: np.ndarray, roll_calls: Gaussians, points: Gaussians) -> Derivatives:
    """Differentiate a batch's expected log likelihood.

    By Stein's lemma, each expected gradient is the gradient at the means, minus curvature times covariance.

    Args:
        votes: Vote codes, shape (roll calls, seats).
        roll_calls: The batch's roll calls.
        points: The ideal point of each seat.

    Returns:
        The derivatives by each vote's excess and by each roll call's vector.
    """
    # A last term of -1 multiplies the upper cutpoint, so that one product gives the utility's excess over it.
    seat_count, width = len(points.mean), points.mean.shape[1] + 1
    terms = np.column_stack([points.mean, np.full(seat_count, -1.0)])
    term_moments = pack_second_moments(terms, points.covariance, width)
    terms, linear = terms.astype(np.float32), roll_calls.mean[:, :width]
    excess = linear.astype(np.float32) @ terms.T
    moments = pack_second_moments(roll_calls.mean, roll_calls.covariance, width)
    variance = (moments * _count_packed_entries(width)) @ term_moments.T - excess**2
    gradient, curvature = np.zeros_like(roll_calls.mean), np.zeros_like(roll_calls.covariance)
    no, abstain, yes = (votes == kind for kind in (NO, ABSTAIN, YES))
    if roll_calls.mean.shape[1] == width:
        vote_gradient, vote_curvature = differentiate_bernoulli(excess, variance, yes, no)
        gap_curvature, bernoulli_terms = np.zeros_like(vote_curvature), [(vote_gradient, vote_curvature)]
    else:
        with_gap = roll_calls.covariance[:, -1].astype(np.float32)
        gap = np.exp(roll_calls.mean[:, -1:] + np.minimum(with_gap[:, -1:], 1) / 2).astype(np.float32)
        lower_variance = variance + 2 * gap * (with_gap[:, :width] @ terms.T) + gap**2 * with_gap[:, -1:]
        lower_gradient, lower_curvature = differentiate_bernoulli(excess + gap, lower_variance, abstain, no)
        upper_gradient, upper_curvature = differentiate_bernoulli(excess, variance, yes, abstain)
        vote_gradient, vote_curvature = lower_gradient + upper_gradient, lower_curvature + upper_curvature
        bernoulli_terms = [(lower_gradient, lower_curvature), (upper_gradient, upper_curvature)]
        gap_curvature = gap * lower_curvature
        curvature[:, -1, :width] = curvature[:, :width, -1] = gap_curvature @ terms
        curvature[:, -1, -1] = (gap * gap_curvature).sum(axis=1)
        gradient[:, -1] = (gap * lower_gradient).sum(axis=1) - np.vecdot(curvature[:, -1], with_gap)
        # Each abstention also has the factor 1 - exp(-gap).
        slope, count = (
            (gap * np.exp(-gap, dtype=float) / -np.expm1(-gap, dtype=float))[:, 0],
            abstain.sum(axis=1),
        )
        gradient[:, -1] += count * slope
        curvature[:, -1, -1] += count * slope * (slope + gap[:, 0])
    working_gradient = vote_gradient + vote_curvature * excess
    unpack_symmetric(vote_curvature @ term_moments, curvature, width)
    gradient[:, :width] = working_gradient @ terms - np.matvec(curvature[:, :width, :width], linear)
    return Derivatives(working_gradient, vote_curvature, gap_curvature, gradient, curvature, bernoulli_terms)


@cache
def _count_packed_entries(width: int) -> np.ndarray:
    """Return how often each entry of a packed lower triangle occurs in a symmetric matrix of size `width`."""
    return (2 - np.eye(width, dtype=np.float32))[np.tril_indices(width)]


def _limit_update(update: np.ndarray, prior_sd: np.ndarray | float) -> np.ndarray:
    longest = np.abs(update / prior_sd).max(axis=1, keepdims=True)
    return update * DAMPING * MAX_UPDATE / np.maximum(longest, MAX_UPDATE)
