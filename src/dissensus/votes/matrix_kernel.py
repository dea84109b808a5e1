"""Numba kernels on many small matrices, for which numpy spends most of its time on calls and temporary arrays."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def invert_in_place(matrices: np.ndarray) -> None:
    """Invert each of the positive definite `matrices` by Gauss-Jordan elimination, which needs no pivoting."""
    size = matrices.shape[1]
    row = np.empty(size)
    for matrix in matrices:
        for pivot in range(size):
            reciprocal = 1 / matrix[pivot, pivot]
            matrix[pivot, pivot] = 1
            for j in range(size):
                row[j] = matrix[pivot, j] * reciprocal
            for i in range(size):
                factor = matrix[i, pivot]
                for j in range(size):
                    matrix[i, j] -= factor * row[j]
                matrix[i, pivot] = -factor * reciprocal
            for j in range(size):
                matrix[pivot, j] = row[j]
        # The recursion along a path would amplify any asymmetry from rounding.
        for i in range(size):
            for j in range(i):
                matrix[j, i] = matrix[i, j]


@njit(cache=True, nogil=True, fastmath={"contract"})
def factorize_path(
    points: np.ndarray,
    steps: np.ndarray,
    step_precision: np.ndarray,
    step_weight: np.ndarray,
    conditional: np.ndarray,
    gain: np.ndarray,
    pivots: np.ndarray,
) -> None:
    """Eliminate the `points` of one or more whole paths, in order, and fill their rows of a `PathFactor`.

    Args:
        points: Point indices, sorted by voter and period.
        steps: The index of the step that ends at each of `points`, or -1 for a first point.
        step_precision: The precision of a step of weight one.
        step_weight: The multiplier of `step_precision` for each step.
        conditional: On entry, each point's precision apart from its steps. On return, `PathFactor.conditional`.
        gain: Receives `PathFactor.gain`.
        pivots: Receives `PathFactor.pivots`.
    """
    size = len(step_precision)
    coupling, product = np.empty((size, size)), np.empty((size, size))
    for index, point in enumerate(points):
        block, step = conditional[point], steps[index]
        if step >= 0:  # `coupling` is still that of the previous point's outgoing step.
            np.dot(conditional[points[index - 1]], coupling, gain[step])
            np.dot(coupling, gain[step], product)
            for i in range(size):
                for j in range(size):
                    block[i, j] += coupling[i, j] - product[i, j]
        if index + 1 < len(points) and steps[index + 1] >= 0:
            weight = step_weight[steps[index + 1]]
            for i in range(size):
                for j in range(size):
                    coupling[i, j] = weight * step_precision[i, j]
                    block[i, j] += coupling[i, j]
        for i in range(size):
            pivots[point, i] = block[i, i]
        invert_in_place(conditional[point : point + 1])


@njit(cache=True, nogil=True, fastmath={"contract"})
def fill_path_covariances(
    points: np.ndarray,
    steps: np.ndarray,
    conditional: np.ndarray,
    gain: np.ndarray,
    point_covariances: np.ndarray,
    step_covariances: np.ndarray,
) -> None:
    """Fill the rows of `point_covariances` and `step_covariances` for `points` and `steps`, from last to first.

    `points`, `steps`, `conditional` and `gain` are as `factorize_path` leaves them.
    """
    size = conditional.shape[1]
    cross, product = np.empty((size, size)), np.empty((size, size))
    for index in range(len(points) - 1, -1, -1):
        own, covariance = conditional[points[index]], point_covariances[points[index]]
        if index + 1 == len(points) or steps[index + 1] < 0:
            for i in range(size):
                for j in range(size):
                    covariance[i, j] = own[i, j]
            continue
        step, later = steps[index + 1], point_covariances[points[index + 1]]
        np.dot(gain[step], later, cross)
        np.dot(cross, gain[step].T, product)
        for i in range(size):
            for j in range(size):
                covariance[i, j] = own[i, j] + product[i, j]
                step_covariances[step, i, j] = covariance[i, j] + later[i, j] - cross[i, j] - cross[j, i]


@njit(cache=True, nogil=True, fastmath={"contract"})
def pack_second_moments(mean: np.ndarray, covariance: np.ndarray, width: int) -> np.ndarray:
    """Return the lower triangle of each vector's second moments over its first `width` entries, as a float32 row.

    `mean` has a row per vector. Its entries beyond the size of `covariance` are constants.
    """
    packed = np.empty((len(mean), width * (width + 1) // 2), np.float32)
    for index in range(len(mean)):
        for i in range(width):
            row = packed[index, i * (i + 1) // 2 :]
            if i < covariance.shape[1]:
                for j in range(i + 1):
                    row[j] = mean[index, i] * mean[index, j] + covariance[index, i, j]
            else:
                for j in range(i + 1):
                    row[j] = mean[index, i] * mean[index, j]
    return packed


@njit(cache=True, nogil=True)
def unpack_symmetric(packed: np.ndarray, matrices: np.ndarray, width: int) -> None:
    """Write the lower triangles in `packed`, and their transposes, to the first `width` rows of `matrices`."""
    for index in range(len(packed)):
        column = 0
        for i in range(width):
            for j in range(i + 1):
                matrices[index, i, j] = matrices[index, j, i] = packed[index, column]
                column += 1


@njit(cache=True, nogil=True, fastmath={"contract"})
def compute_pair_distances(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distances between the `first` and `second` rows of `points`, of shape (voters, dimensions, draws).

    The result has shape (pairs, draws).
    """
    _, dimension_count, draw_count = points.shape
    distances = np.zeros((len(first), draw_count), np.float32)
    for pair in range(len(first)):
        one, other, total = points[first[pair]], points[second[pair]], distances[pair]
        for dimension in range(dimension_count):
            for draw in range(draw_count):
                difference = one[dimension, draw] - other[dimension, draw]
                total[draw] += difference * difference
        for draw in range(draw_count):
            total[draw] = np.sqrt(total[draw])
    return distances
