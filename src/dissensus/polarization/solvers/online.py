"""A batched solver for the perceptron, SGD and passive-aggressive classifiers, in any mix of 16 fits.

Each takes five epochs, as scikit-learn's did by default in 2018. With the coefficients written as w = rate * v, all
three add c_i y_i s x_i to v whenever a row's margin m = y_i (w x_i + b) is at most a threshold:

    classifier          threshold  step size s                  rate after t steps
    perceptron          0          1                            1
    sgd                 1          1                            1 / (alpha (999 + t)), with alpha = 0.0001
    passive_aggressive  1          min(1, (1 - m) / |x_i|^2)    1

Here c_i is the class weight. SGD's L2 shrinkage is the ratio of consecutive rates, so it needs no term of its own.
"""

import math
from collections.abc import Sequence

import numpy as np

from dissensus.polarization.solvers.csr_kernel import CsrArrays
from dissensus.polarization.solvers.online_kernel import run_online_steps
from dissensus.polarization.solvers.simd_kernel import LANE_COUNT, allocate_vectors

EPOCH_COUNT = 5
INTERCEPT_RATE = 0.01
"""The intercept's learning rate relative to the coefficients', as in scikit-learn on sparse input."""
_SGD_ALPHA = 0.0001
# The initial inverse rate, its increment per step, the margin threshold and the minimum step size.
_PARAMETERS = {
    "perceptron": (1, 0, 0, 1),
    "sgd": (999 * _SGD_ALPHA, _SGD_ALPHA, 1, 1),
    "passive_aggressive": (1, 0, 1, 0),
}
ONLINE_CLASSIFIERS = tuple(_PARAMETERS)


def compute_lane_offsets(row_count: int) -> np.ndarray:
    """Return the number of steps by which each lane lags the first, in a row order that all lanes share.

    A stochastic solver's result depends most on its last rows. If all folds ended on the same rows, their errors would
    not average out, and the mean accuracy would vary up to three times as much between seeds.
    """
    return np.minimum(np.arange(LANE_COUNT) * math.isqrt(row_count), row_count)


def solve_online_batch(
    matrix: CsrArrays,
    squared_norms: np.ndarray,
    weights: np.ndarray,
    names: Sequence[str],
    coefficients: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fit one classifier in each lane.

    Args:
        matrix: The features.
        squared_norms: Squared L2 norm per row.
        weights: The result of `compute_signed_weights`.
        names: One of `ONLINE_CLASSIFIERS` per used lane.
        coefficients: Zeros, which receive the coefficients and then the intercept.
        rng: The source of each epoch's row order.
    """
    parameters = allocate_vectors(4)
    parameters[0] = 1
    parameters[:, : len(names)] = np.transpose([_PARAMETERS[name] for name in names])

    def run_steps(rows: np.ndarray, is_active: np.ndarray) -> None:
        lane_mask = is_active[None].astype(np.float32)
        run_online_steps(
            matrix, rows, squared_norms, weights, lane_mask, parameters, coefficients, INTERCEPT_RATE
        )

    # Each lane postpones the rows before its offset in the first epoch to the end.
    first_order, lanes = rng.permutation(len(weights)), np.arange(LANE_COUNT)
    segments = np.split(first_order, compute_lane_offsets(len(weights))[1:])
    for index, rows in enumerate(segments):
        run_steps(rows, lanes <= index)
    for _ in range(EPOCH_COUNT - 1):
        run_steps(rng.permutation(len(weights)), lanes >= 0)
    for index, rows in enumerate(segments[: len(names) - 1]):
        run_steps(rows, lanes > index)
    coefficients[:-1] /= parameters[0]
