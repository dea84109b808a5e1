"""The normal approximation of the posterior that Newton passes refine and Stan starts from."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from dissensus.votes.parallel import map_slices

MATRICES_PER_TASK = 500


@dataclass(frozen=True)
class Gaussians:
    """The means and the covariance matrices of normal vectors, one per row."""

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        """The diagonals of the covariance matrices."""
        return np.einsum("nii->ni", self.covariance)

    def __getitem__(self, rows: np.ndarray | slice) -> Gaussians:
        return Gaussians(self.mean[rows], self.covariance[rows])

    def transform(self, matrix: np.ndarray, executor: Executor) -> Gaussians:
        """Return the distributions of `matrix` times each vector, computed on `executor`."""
        size, old_size = matrix.shape
        covariance = np.empty((len(self.mean), size, size))

        def transform_rows(rows: slice) -> None:
            product = (self.covariance[rows].reshape(-1, old_size) @ matrix.T).reshape(-1, old_size, size)
            np.matmul(product.mT.reshape(-1, old_size), matrix.T, out=covariance[rows].reshape(-1, size))

        map_slices(executor, transform_rows, len(covariance), MATRICES_PER_TASK)
        return Gaussians(self.mean @ matrix.T, covariance)


@dataclass(frozen=True)
class InitialEstimate:
    """Normal approximations of ideal points and roll calls, and point estimates of their priors."""

    points: Gaussians
    roll_calls: Gaussians
    """Each vector holds the discriminations, the upper cutpoint and, with abstentions, the log gap."""
    weight: np.ndarray
    """Shape (periods, dimensions): the prior standard deviation of discriminations, intensity x salience."""
    cutpoint_mean: np.ndarray
    cutpoint_sd: np.ndarray
    first_mean: np.ndarray
    """Shape (voters, dimensions): the prior mean of each voter's first point."""
    first_sd: np.ndarray
    """Shape (voters, 1): its prior standard deviation."""
    step_covariance: np.ndarray
    """The scale matrix of the Student-t distribution of a step over one period."""
    step_df: float
    """Its degrees of freedom."""
    step_weight: np.ndarray
    """The precision of the normal that approximates each step's prior, relative to that of `step_covariance`."""
    point_update: np.ndarray
    roll_call_update: np.ndarray
    """With `point_update`, the last Newton pass's change of the means. The next pass uses both as momentum."""

    @property
    def dimension_count(self) -> int:
        """The number of dimensions."""
        return self.weight.shape[1]

    def change_axes(
        self,
        point_map: np.ndarray,
        discrimination_map: np.ndarray,
        weight: np.ndarray,
        executor: Executor,
        origin: np.ndarray | None = None,
    ) -> Self:
        """Return the estimate on other axes.

        Args:
            point_map: The matrix that multiplies ideal points.
            discrimination_map: The matrix that multiplies discriminations.
            weight: The new weights.
            executor: Transforms the covariance matrices.
            origin: On the new axes, the point from which ideal points are measured. Cutpoints shift to match.
        """
        origin = np.zeros(len(point_map)) if origin is None else origin
        roll_call_map = block_diag(discrimination_map, np.eye(len(self.cutpoint_mean)))
        roll_call_map[len(origin), : self.dimension_count] = -origin @ discrimination_map
        points = self.points.transform(point_map, executor)
        return replace(
            self,
            points=Gaussians(points.mean - origin, points.covariance),
            point_update=self.point_update @ point_map.T,
            roll_calls=self.roll_calls.transform(roll_call_map, executor),
            roll_call_update=self.roll_call_update @ roll_call_map.T,
            weight=weight,
            first_mean=self.first_mean @ point_map.T,
            step_covariance=point_map @ self.step_covariance @ point_map.T,
        )

    def select_dimensions(self, dimensions: np.ndarray, executor: Executor) -> Self:
        """Return the estimate restricted to the indices in `dimensions`, in that order, computed on `executor`."""
        selection = np.eye(self.dimension_count)[dimensions]
        return self.change_axes(selection, selection, self.weight[:, dimensions], executor)

    def scale_dimensions(self, scale: np.ndarray, executor: Executor) -> Self:
        """Return the estimate with ideal points multiplied by `scale` and discriminations divided, on `executor`."""
        return self.change_axes(np.diag(scale), np.diag(1 / scale), self.weight / scale, executor)
