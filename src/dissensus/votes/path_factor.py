"""The block-tridiagonal Cholesky factorization of the precision of paths."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from dissensus.votes.matrix_kernel import factorize_path, fill_path_covariances
from dissensus.votes.paths import Paths


def propagate_backward(paths: Paths, gain: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add each step's `gain` times its end to its start, from the last step of `paths` to the first.

    `values` has shape (points, dimensions, columns), and is changed in place and returned.
    """
    gain = gain.astype(values.dtype, copy=False)
    for steps in reversed(paths.step_slices):
        values[paths.step_start[steps]] += gain[steps] @ values[paths.step_end[steps]]
    return values


def propagate_forward(paths: Paths, gain: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Apply the transpose of `propagate_backward` with `paths` and `gain` to `values`, in place."""
    for steps in paths.step_slices:
        values[paths.step_end[steps]] += gain[steps].mT @ values[paths.step_start[steps]]
    return values


@dataclass(frozen=True)
class PathFactor:
    """A normal distribution of all paths, as a backward chain.

    Given the voter's next point `x`, a point has mean `gain @ x` plus a constant, and covariance `conditional`.
    """

    paths: Paths
    conditional: np.ndarray
    """Shape (points, dimensions, dimensions)."""
    gain: np.ndarray
    """Shape (steps, dimensions, dimensions)."""
    pivots: np.ndarray
    """Shape (points, dimensions): the diagonal of the inverse of `conditional`."""

    def multiply_covariance(self, gradient: np.ndarray) -> np.ndarray:
        """Return the joint covariance of all points times `gradient`, shape (points, dimensions)."""
        forward = propagate_forward(self.paths, self.gain, gradient[:, :, None].copy())
        return propagate_backward(self.paths, self.gain, self.conditional @ forward)[:, :, 0]

    def compute_covariances(self, executor: Executor) -> tuple[np.ndarray, np.ndarray]:
        """Return the marginal covariance matrix of each point, and that of each step, computed on `executor`."""
        points, steps = np.empty_like(self.conditional), np.empty_like(self.gain)
        arrays = self.conditional, self.gain, points, steps
        list(
            executor.map(
                lambda group: fill_path_covariances(group[0], group[1], *arrays), self.paths.voter_groups
            )
        )
        return points, steps


def factorize_paths(
    paths: Paths,
    point_precision: np.ndarray,
    step_precision: np.ndarray,
    step_weight: np.ndarray,
    executor: Executor,
) -> PathFactor:
    """Factorize the precision of all paths, in time linear in the number of points.

    Args:
        paths: The points' voters and periods.
        point_precision: Each point's precision apart from its steps, shape (points, dimensions, dimensions). It is
            overwritten.
        step_precision: The precision of a step of weight one, shape (dimensions, dimensions).
        step_weight: The multiplier of `step_precision` for each step.
        executor: Runs one task per group of voters.

    Returns:
        The factor of the block-tridiagonal matrix that these terms add up to.
    """
    gain, pivots = np.empty((len(step_weight), *step_precision.shape)), np.empty(point_precision.shape[:2])
    arrays = step_precision, step_weight, point_precision, gain, pivots
    list(executor.map(lambda group: factorize_path(group[0], group[1], *arrays), paths.voter_groups))
    return PathFactor(paths, point_precision, gain, pivots)
