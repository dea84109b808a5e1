"""The compiled loop of the perceptron, SGD and passive-aggressive classifiers. The module `online` derives it."""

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
    has_nonzero_lane,
    load_vector,
    prefetch_element,
    select_if_greater,
    store_vector,
)


@njit(cache=True, nogil=True, error_model="numpy")
def run_online_steps(
    matrix: CsrArrays,
    rows: np.ndarray,
    squared_norms: np.ndarray,
    weights: np.ndarray,
    lane_mask: np.ndarray,
    parameters: np.ndarray,
    coefficients: np.ndarray,
    intercept_rate: float,
) -> None:
    """Take one step for each of `rows`.

    Args:
        matrix: The features.
        rows: Row indices, in update order. At most 2**24, because float32 counts them.
        squared_norms: Squared L2 norm per row.
        weights: Class weights, whose sign is the label.
        lane_mask: One vector: 1 in the lanes to update, and 0 in the others.
        parameters: Four vectors: the inverse learning rate, which is updated in place; its increment per step; the
            margin threshold; and the minimum step size.
        coefficients: The coefficients times the inverse learning rate, then the intercept. Updated in place.
        intercept_rate: The intercept's learning rate, relative to the coefficients'.
    """
    zero, one, mask = broadcast_scalar(0.0), broadcast_scalar(1.0), load_vector(lane_mask, 0)
    inverse_rate, increment = load_vector(parameters, 0), load_vector(parameters, 1)
    threshold, min_step_size = load_vector(parameters, 2), load_vector(parameters, 3)
    intercept, step_count, rate = load_vector(coefficients, len(coefficients) - 1), zero, one / inverse_rate
    for index, row in enumerate(rows):
        next_row = prefetch_next_row(matrix, rows, index)
        prefetch_element(squared_norms, next_row)
        prefetch_element(weights, next_row * LANE_COUNT)

        weight = load_vector(weights, row) * mask
        sign: Any = math.copysign(one, weight)
        margin = sign * (rate * multiply_row(matrix, row, coefficients) + intercept)
        prefetch_columns(matrix, next_row, coefficients)
        step_count = step_count + select_if_greater(sign * weight, zero, one, zero)
        rate = one / (inverse_rate + increment * step_count)
        inverse_norm = broadcast_scalar(1 / squared_norms[row] if squared_norms[row] else 0.0)
        step_size = min(one, (threshold - margin) * inverse_norm + min_step_size)
        step = select_if_greater(margin, threshold, zero, weight * step_size)
        if has_nonzero_lane(step):
            add_scaled_row(matrix, row, step, coefficients)
            intercept = intercept + broadcast_scalar(intercept_rate) * rate * step
    store_vector(parameters, 0, inverse_rate + increment * step_count)
    store_vector(coefficients, len(coefficients) - 1, intercept)
