"""The terms of the posterior precision that couple ideal points and roll calls, which mean-field inference omits.

    [A  C']    A: paths, block tridiagonal
    [C  B ]    B: roll calls, block diagonal, with inverse V V'

A vote adds its curvature times the outer product of its logit's gradient, as in the Gauss-Newton method. That method
takes the gradient by an ideal point to be the mean discrimination b. But a vote that is nearly certain tells more about
the size of b than about the voter. With the roll call integrated out, the score of an ideal point x is g b - h S x, for
the vote's gradient g and curvature h and the roll call's covariance S. So the effective discrimination is
b - (h / g) S x, whichever way the vote went. It is averaged over the roll call's votes, with weights h.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from dissensus.votes.batching import TrainingVotes, VoteBatch
from dissensus.votes.initialization.estimate import InitialEstimate
from dissensus.votes.initialization.newton import compute_derivatives
from dissensus.votes.matrix_kernel import invert_in_place
from dissensus.votes.path_factor import PathFactor, factorize_paths


@dataclass(frozen=True)
class Coupling:
    """One batch's part of V' C, which is `response[r, :, s] * discriminations[r]` for roll call r and seat s."""

    batch: VoteBatch
    discriminations: np.ndarray
    """The effective discriminations."""
    response: np.ndarray
    root: np.ndarray
    """V, for each roll call."""
    vote_curvature: np.ndarray

    def multiply_points(self, points: np.ndarray) -> np.ndarray:
        """Multiply `points`, shape (points, dimensions, draws), giving (roll calls, vector entries, draws)."""
        seats = points[self.batch.point_indices].swapaxes(0, 1)
        utilities = self.discriminations @ seats.reshape(len(seats), -1)
        return self.response @ utilities.reshape(len(utilities), *seats.shape[1:])

    def multiply_roll_calls(self, roll_calls: np.ndarray) -> np.ndarray:
        """Multiply `roll_calls` by the transpose, giving shape (the batch's seats, dimensions, draws)."""
        votes = self.response.mT @ roll_calls
        seats = self.discriminations.T @ votes.reshape(len(votes), -1)
        return seats.reshape(len(seats), *votes.shape[1:]).swapaxes(0, 1)

    def compute_information(self, *, is_marginal: bool) -> np.ndarray:
        """Return each seat's block of A from the batch's votes, less that of C' V V' C if `is_marginal`."""
        weight, discriminations = self.vote_curvature, self.discriminations.astype(float)
        if is_marginal:
            weight = np.maximum(weight - np.einsum("rks,rks->rs", self.response, self.response), 0)
        return np.tensordot(weight.T, discriminations[:, :, None] * discriminations[:, None], 1)


def build_coupling(batch: VoteBatch, estimate: InitialEstimate) -> Coupling:
    """Return the coupling of `batch` at the means of `estimate`."""
    dimension_count = estimate.dimension_count
    roll_calls, points = estimate.roll_calls[batch.roll_calls], estimate.points[batch.point_indices]
    derivatives = compute_derivatives(batch.votes, roll_calls, points)
    terms = np.column_stack([points.mean, np.full(len(points.mean), -1.0)])
    cross = derivatives.vote_curvature[:, None] * terms.T
    covariance = derivatives.curvature.copy()
    covariance[:, : dimension_count + 1, : dimension_count + 1] = cross @ terms
    if len(estimate.cutpoint_sd) == 2:
        cross = np.concatenate([cross, derivatives.gap_curvature[:, None]], axis=1)
    covariance += np.diag(np.concatenate([estimate.weight[batch.period], estimate.cutpoint_sd]) ** -2.0)
    invert_in_place(covariance)
    root = np.linalg.cholesky(covariance).astype(np.float32)

    weighted_ratios = sum(h * h * g / (g * g + 1e-12) for g, h in derivatives.bernoulli_terms)
    mean_terms = weighted_ratios @ terms / (derivatives.vote_curvature.sum(axis=1, keepdims=True) + 1e-12)
    correction = np.matvec(covariance[:, :dimension_count, : dimension_count + 1], mean_terms)
    return Coupling(
        batch,
        (roll_calls.mean[:, :dimension_count] - correction).astype(np.float32),
        root.mT @ cross.astype(np.float32),
        root,
        derivatives.vote_curvature,
    )


def sum_point_precisions(
    training: TrainingVotes,
    estimate: InitialEstimate,
    couplings: list[Coupling],
    executor: Executor,
    *,
    is_marginal: bool,
) -> np.ndarray:
    """Return each point's precision apart from its steps, of shape (points, dimensions, dimensions).

    First points get the variance of the whole mixture as their prior, not that of their regime, because the regimes'
    means and standard deviations absorb any common shift of their members.

    Args:
        training: The votes.
        estimate: Supplies the first points.
        couplings: One for each batch.
        executor: Runs one task per batch. Results are added in batch order.
        is_marginal: Whether the roll calls are integrated out, or held fixed.
    """
    precision, first = np.zeros(estimate.points.covariance.shape), estimate.points[training.paths.first]
    precision[training.paths.first] = np.diag(1 / (first.mean.var(axis=0) + first.variance.mean(axis=0)))
    parts = executor.map(lambda coupling: coupling.compute_information(is_marginal=is_marginal), couplings)
    for batch, part in zip(training.batches, parts, strict=True):
        precision[batch.point_indices] += part
    return precision


def factorize_with_steps(
    training: TrainingVotes, estimate: InitialEstimate, point_precision: np.ndarray, executor: Executor
) -> PathFactor:
    """Factorize `point_precision`, in place on `executor`, with the prior in `estimate` of the steps in `training`."""
    step_precision = np.linalg.inv(estimate.step_covariance)
    return factorize_paths(training.paths, point_precision, step_precision, estimate.step_weight, executor)
