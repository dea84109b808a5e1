"""The compiled loop of the batched logistic solver. The module `logistic` derives the updates."""

import math
from typing import Any

import numpy as np
from numba import njit

from dissensus.polarization.solvers.csr_kernel import (
    CsrArrays,
    add_scaled_row,
    multiply_row,
    prefetch_columns,
    prefetch_next_row,
)
from dissensus.polarization.solvers.simd_kernel import (
    LANE_COUNT,
    broadcast_scalar,
    compute_error_probability,
    load_vector,
    prefetch_element,
    store_vector,
)


@njit(cache=True, nogil=True)
def run_epoch(
    matrix: CsrArrays,
    rows: np.ndarray,
    squared_norms: np.ndarray,
    weights: np.ndarray,
    duals: np.ndarray,
    coefficients: np.ndarray,
    intercept_scaling_squared: float,
) -> np.ndarray:
    """Run one epoch of dual coordinate ascent.

    Args:
        matrix: The features.
        rows: Row indices, in update order.
        squared_norms: Squared L2 norm per row.
        weights: Row weights c_i y_i, whose sign is the label.
        duals: Dual variables d_i, updated in place.
        coefficients: Primal coefficients, updated in place.
        intercept_scaling_squared: Square of the intercept's constant feature.

    Returns:
        Two vectors: the largest absolute change of any c_i d_i, and the sum of the squared changes.
    """
    one, half = broadcast_scalar(1.0), broadcast_scalar(0.5)
    max_step, squared_step_sum = broadcast_scalar(0.0), broadcast_scalar(0.0)
    intercept = load_vector(coefficients, len(coefficients) - 1)
    for index, row in enumerate(rows):
        next_row = prefetch_next_row(matrix, rows, index)
        prefetch_element(squared_norms, next_row)
        prefetch_element(weights, next_row * LANE_COUNT)
        prefetch_element(duals, next_row * LANE_COUNT)

        weight, dual = load_vector(weights, row), load_vector(duals, row)
        sign: Any = math.copysign(one, weight)
        margin = sign * (multiply_row(matrix, row, coefficients) + intercept)
        prefetch_columns(matrix, next_row, coefficients)
        error_probability = compute_error_probability(margin)
        p = min(max(half, min(dual, error_probability)), max(dual, error_probability))  # Maximizes p (1 - p).
        squared_norm = broadcast_scalar(squared_norms[row] + intercept_scaling_squared)
        dual_step = (error_probability - dual) / (one + sign * weight * squared_norm * p * (one - p))
        store_vector(duals, row, dual + dual_step)
        step = weight * dual_step
        add_scaled_row(matrix, row, step, coefficients)
        intercept = intercept + broadcast_scalar(intercept_scaling_squared) * step
        max_step = max(max_step, math.copysign(step, one))
        squared_step_sum = squared_step_sum + step * step
    store_vector(coefficients, len(coefficients) - 1, intercept)
    result = np.empty((2, LANE_COUNT), np.float32)
    store_vector(result, 0, max_step)
    store_vector(result, 1, squared_step_sum)
    return result
