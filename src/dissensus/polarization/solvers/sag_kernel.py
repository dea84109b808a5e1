"""The compiled loop of the stochastic average gradient solver. The module `sag` derives it."""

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
    select_if_greater,
    store_vector,
)


@njit(cache=True, nogil=True)
def run_sag_epoch(
    matrix: CsrArrays,
    rows: np.ndarray,
    weights: np.ndarray,
    parameters: np.ndarray,
    gradients: np.ndarray,
    bases: np.ndarray,
    gradient_sums: np.ndarray,
    coefficients: np.ndarray,
    intercept_rate: float,
) -> np.ndarray:
    """Take one step for each of `rows`. The arguments from `parameters` to `coefficients` are updated in place.

    Args:
        matrix: The features.
        rows: Row indices, in update order.
        weights: Class weights, whose sign is the label.
        parameters: Five vectors: the step size; the relative growth of 1 / scale per step; the number of distinct
            training rows drawn; and the first and the last index into `rows` that the lane uses.
        gradients: Per row, the derivative of its loss at its last draw, which is nonzero if and only if it was drawn.
        bases: u, per coefficient.
        gradient_sums: g, per coefficient and for the intercept.
        coefficients: The coefficients after the last epoch, then the intercept.
        intercept_rate: The intercept's learning rate, relative to the coefficients'.

    Returns:
        Two vectors: the largest absolute change of a coefficient, and the largest absolute coefficient.
    """
    zero, one, column_count = broadcast_scalar(0.0), broadcast_scalar(1.0), len(coefficients) - 1
    step_size, growth_rate = load_vector(parameters, 0), load_vector(parameters, 1)
    drawn_count = load_vector(parameters, 2)
    first_index, last_index = load_vector(parameters, 3), load_vector(parameters, 4)
    intercept, intercept_gradient = (
        load_vector(coefficients, column_count),
        load_vector(gradient_sums, column_count),
    )
    growth, step_sum = zero, zero  # 1 / scale - 1, which float32 resolves better than a scale near 1.
    for index, row in enumerate(rows):
        next_row = prefetch_next_row(matrix, rows, index)
        prefetch_element(weights, next_row * LANE_COUNT)
        prefetch_element(gradients, next_row * LANE_COUNT)

        base_product, gradient_product = (
            multiply_row(matrix, row, bases),
            multiply_row(matrix, row, gradient_sums),
        )
        prefetch_columns(matrix, next_row, bases)
        log_odds = (base_product - step_sum * gradient_product) / (one + growth) + intercept

        weight, last_gradient = load_vector(weights, row), load_vector(gradients, row)
        sign: Any = math.copysign(one, weight)
        step_index = broadcast_scalar(index)
        is_in_window = select_if_greater(
            max(first_index - step_index, step_index - last_index), zero, zero, one
        )
        is_training = select_if_greater(sign * weight, zero, is_in_window, zero)
        gradient = zero - weight * compute_error_probability(sign * log_odds)
        gradient = select_if_greater(is_training, zero, gradient, last_gradient)
        gradient_change = gradient - last_gradient
        store_vector(gradients, row, gradient)
        add_scaled_row(matrix, row, step_sum * gradient_change, bases)
        prefetch_columns(matrix, next_row, gradient_sums)
        add_scaled_row(matrix, row, gradient_change, gradient_sums)

        drawn_count = drawn_count + select_if_greater(zero, sign * last_gradient, zero, is_training)
        mean_step = is_training * step_size / max(drawn_count, one)
        intercept_gradient = intercept_gradient + gradient_change
        intercept = intercept - broadcast_scalar(intercept_rate) * mean_step * intercept_gradient
        growth = growth + (one + growth) * growth_rate * is_training
        step_sum = step_sum + (one + growth) * mean_step

    scale, max_change, max_coefficient = one / (one + growth), zero, zero
    for column in range(column_count):
        coefficient = scale * (load_vector(bases, column) - step_sum * load_vector(gradient_sums, column))
        max_change = max(max_change, math.copysign(coefficient - load_vector(coefficients, column), one))
        max_coefficient = max(max_coefficient, math.copysign(coefficient, one))
        store_vector(bases, column, coefficient)
        store_vector(coefficients, column, coefficient)
    store_vector(coefficients, column_count, intercept)
    store_vector(gradient_sums, column_count, intercept_gradient)
    store_vector(parameters, 2, drawn_count)
    result = np.empty((2, LANE_COUNT), np.float32)
    store_vector(result, 0, max_change)
    store_vector(result, 1, max_coefficient)
    return result
