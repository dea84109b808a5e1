"""A batched stochastic average gradient solver (Schmidt, Le Roux and Bach 2017) for 16 logistic regressions.

The step size, the penalty and the stopping rule are those of `LogisticRegression(solver="sag", alpha=5, tol=0.1)` in
scikit-learn. That rule stops far from the optimum, so the algorithm is part of the classifier's definition.

A step draws a row, replaces its term in the sum g of all rows' gradients, and sets

    w = (1 - step_size alpha / n) w - step_size g / (the number of distinct rows drawn so far).

To touch only the row's own columns, w is kept as scale * (u - step_sum * g), where `scale` and `step_sum` are scalars.
A change d of g adds step_sum * d to u, which leaves w as it is.
"""

import numpy as np

from dissensus.polarization.solvers.csr_kernel import CsrArrays
from dissensus.polarization.solvers.online import INTERCEPT_RATE, compute_lane_offsets
from dissensus.polarization.solvers.sag_kernel import run_sag_epoch
from dissensus.polarization.solvers.simd_kernel import allocate_vectors

SAG_CLASSIFIER = "sag"
SAG_ALPHA, SAG_TOLERANCE = 5, 0.1
_MAX_EPOCHS = 100


def solve_sag_batch(
    matrix: CsrArrays,
    squared_norms: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fit one regression in each lane. Each stops at its own epoch, and after `_MAX_EPOCHS` at the latest.

    Args:
        matrix: The features.
        squared_norms: Squared L2 norm per row.
        weights: The result of `compute_signed_weights`.
        coefficients: Zeros, which receive the coefficients and then the intercept.
        rng: The source of the rows, which are drawn with replacement.
    """
    row_count, training_sizes = len(weights), np.count_nonzero(weights, axis=0)
    is_active = training_sizes > 0
    penalty = SAG_ALPHA / training_sizes[is_active]
    curvature = 0.25 * (np.abs(weights) * (squared_norms[:, None] + 1)).max(axis=0)[is_active]
    parameters = allocate_vectors(5)
    parameters[:2, is_active] = 1 / (curvature + penalty), penalty / curvature
    offsets = compute_lane_offsets(row_count)
    parameters[3:] = offsets, offsets + row_count - 1
    gradients, bases, gradient_sums = map(allocate_vectors, (row_count, len(coefficients), len(coefficients)))
    for _ in range(_MAX_EPOCHS):
        rows = rng.integers(row_count, size=row_count + offsets[is_active].max())
        max_change, max_coefficient = run_sag_epoch(
            matrix, rows, weights, parameters, gradients, bases, gradient_sums, coefficients, INTERCEPT_RATE
        )
        is_active &= max_change > SAG_TOLERANCE * max_coefficient
        if not is_active.any():
            return
        parameters[:2, ~is_active] = 0
