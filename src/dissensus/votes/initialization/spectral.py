"""Estimate ideal points from the leading singular vectors of the centred votes."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import groupby, repeat

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from dissensus.votes.batching import ABSENT, TrainingVotes, VoteBatch
from dissensus.votes.connectivity import label_connected_voters


@dataclass(frozen=True)
class _PeriodSubspace:
    voter_indices: np.ndarray
    roll_call_count: int
    vectors: np.ndarray
    """Shape (voters, singular vectors). Vectors above the noise level have unit norm; the others are shorter."""

    def remove_directions(self, directions: np.ndarray) -> _PeriodSubspace:
        """Return this subspace with the span of `directions`, which has a row per voter, removed."""
        basis = np.linalg.qr(directions[self.voter_indices]).Q.astype(np.float32)
        return replace(self, vectors=self.vectors - basis @ (basis.T @ self.vectors))


def estimate_spectral_ideal_points(
    training: TrainingVotes, max_dimensions: int, executor: Executor
) -> np.ndarray:
    """Return standardized ideal points of shape (voters, dimensions), up to `max_dimensions` or the votes' rank.

    With voter turnover, a single SVD uses one vector per era of the same latent dimension, in order of variance. Here
    all singular vectors above the noise level have equal weight, and each direction is projected out of every period.
    Eras with no common voter are solved separately and share the dimensions; otherwise each would add its own.
    `executor` runs one task per period of `training`.
    """
    periods = (list(batches) for _, batches in groupby(training.batches, lambda batch: batch.period))
    subspaces = list(executor.map(_compute_subspace, periods))
    voters = [subspace.voter_indices for subspace in subspaces]
    period_index = np.repeat(np.arange(len(voters)), [len(indices) for indices in voters])
    eras = label_connected_voters(np.concatenate(voters), period_index, training.voter_count)
    ideal_points, dimension_count = np.zeros((training.voter_count, max_dimensions)), 1
    for era in np.unique(eras):
        members = np.flatnonzero(eras == era)
        era_subspaces = [
            replace(subspace, voter_indices=np.searchsorted(members, subspace.voter_indices))
            for subspace in subspaces
            if era in eras[subspace.voter_indices[:1]]
        ]
        directions = _extract_directions(era_subspaces, len(members), max_dimensions, executor)
        ideal_points[members, : directions.shape[1]] = directions
        dimension_count = max(dimension_count, directions.shape[1])
    return ideal_points[:, :dimension_count]


def _extract_directions(
    subspaces: list[_PeriodSubspace], voter_count: int, max_dimensions: int, executor: Executor
) -> np.ndarray:
    directions = np.ones((voter_count, 1))
    for _ in range(min(max_dimensions, voter_count - 1)):
        residuals = list(executor.map(_PeriodSubspace.remove_directions, subspaces, repeat(directions)))
        if sum(np.linalg.norm(residual.vectors) ** 2 for residual in residuals) < 1e-6:
            break
        vector = _compute_leading_direction(residuals, voter_count)
        directions = np.column_stack([directions, (vector - vector.mean()) / vector.std()])
    return directions[:, 1:]


def _compute_subspace(batches: list[VoteBatch]) -> _PeriodSubspace:
    voter_indices = np.unique(np.concatenate([batch.voter_indices for batch in batches]))
    start, stop = batches[0].roll_calls.start, batches[-1].roll_calls.stop
    centred = np.zeros((stop - start, len(voter_indices)))
    for batch in batches:
        is_cast = batch.votes != ABSENT
        mean = (batch.votes * is_cast).sum(axis=1) / np.maximum(is_cast.sum(axis=1), 1)
        rows = slice(batch.roll_calls.start - start, batch.roll_calls.stop - start)
        centred[rows, np.searchsorted(voter_indices, batch.voter_indices)] = (
            batch.votes - mean[:, None]
        ) * is_cast
    _, singular_values, vectors = np.linalg.svd(centred, full_matrices=False)
    # The expected largest singular value of a noise matrix with the same variance.
    noise_level = np.sqrt((centred**2).sum() / max(centred.size, 1)) * np.sqrt(centred.shape).sum() + 1e-9
    return _PeriodSubspace(
        voter_indices,
        stop - start,
        (vectors.T * np.minimum(singular_values / noise_level, 1)).astype(np.float32, order="C"),
    )


def _compute_leading_direction(subspaces: list[_PeriodSubspace], voter_count: int) -> np.ndarray:
    """Return the direction with the largest projection onto `subspaces`, weighted by their roll call counts."""
    roll_call_counts = np.ones(voter_count)
    for subspace in subspaces:
        roll_call_counts[subspace.voter_indices] += subspace.roll_call_count
    scale = roll_call_counts**-0.5

    def apply_operator(vector: np.ndarray) -> np.ndarray:
        scaled, result = (scale * vector).astype(np.float32), np.zeros(voter_count)
        for subspace in subspaces:
            projection = subspace.vectors @ (scaled[subspace.voter_indices] @ subspace.vectors)
            result[subspace.voter_indices] += subspace.roll_call_count * projection
        return scale * result

    operator = LinearOperator((voter_count, voter_count), apply_operator, dtype=float)
    _, vectors = eigsh(operator, 1, which="LA", tol=1e-3, rng=0, v0=np.sin(1.0 + np.arange(voter_count)))
    return scale * vectors[:, 0]
