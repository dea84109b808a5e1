"""A batched solver for many logistic regressions on one matrix, 16 at a time.

Each fit minimizes the objective of scikit-learn's `LogisticRegression(alpha=1/3, class_weight="balanced")`:

    |w|^2 / 2 + sum_i c_i log(1 + exp(-y_i z_i)),    z = X w + b,    y_i = 1 or -1,

where c_i is n / (2 alpha n_party) for its n training rows and zero for all other rows. Folds and placebos therefore
differ only in c and y, and one pass over X updates 16 of them.

The method is dual coordinate ascent (Shalev-Shwartz and Zhang 2013), which needs about 12 epochs on rows of unit norm,
independent of the row count. At the optimum w = sum_i c_i y_i d_i x_i, where the dual variable d_i equals the
predicted probability p_i of the wrong party. With w kept in that form, an epoch increments each d_i by

    (p_i - d_i) / (1 + c_i |x_i|^2 k),

where k is the maximum of p (1 - p) between p_i and d_i. This step never overshoots, and converges to Newton's step.

The intercept is not penalized, so the optimum also satisfies sum_i c_i y_i d_i = 0. The method of multipliers enforces
this: within an epoch the intercept is an additional feature, penalized about a center, which is then set to it.

Every fit starts from zero. A warm start shared between folds would leak held-out labels into a fit that stops early.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
from scipy import sparse

from dissensus.errors import FitError
from dissensus.polarization.solvers.class_weights import compute_signed_weights
from dissensus.polarization.solvers.csr_kernel import (
    CsrArrays,
    compute_squared_norms,
    get_csr_arrays,
    predict_scores,
)
from dissensus.polarization.solvers.logistic_kernel import run_epoch
from dissensus.polarization.solvers.simd_kernel import LANE_COUNT, allocate_vectors
from dissensus.threads import map_in_threads

LOGISTIC_CLASSIFIER = "logistic"
ALPHA = 1 / 3
"""Strength of the L2 penalty, for rows of unit norm. It is the same in every period."""

# The bound on the change of any c_i d_i in the last epoch. The error in probabilities is about ten times smaller.
_TOLERANCE = 0.005
# The bound on the root mean square of those changes. A few percent of the rows, those nearest the boundary, then have
# another predicted label than at the optimum, in either direction.
_APPROXIMATE_TOLERANCE = 0.09
# The square of the intercept's feature. A larger value makes the intercept oscillate; a smaller one slows it.
_INTERCEPT_SCALING_SQUARED = 0.08
# Rows of a minority party have large weights and therefore small steps, so an epoch visits them repeatedly.
_WEIGHT_PER_VISIT = 10
_MAX_EPOCHS = 10_000


@dataclass(frozen=True)
class LogisticProblem:
    """The training rows and labels of one logistic regression."""

    rows: np.ndarray
    """Indices of the training rows, which must include both labels."""
    labels: np.ndarray
    """Boolean label for every row of the matrix."""
    approximate: bool = False
    """Use a tolerance that suffices for accuracies. Otherwise probabilities are accurate to 0.001."""


@dataclass(frozen=True)
class LogisticSolution:
    """Coefficients without the intercept, and the predicted log odds of each scored row."""

    coefficients: np.ndarray
    log_odds: np.ndarray
    row_weights: np.ndarray | None = None
    """c_i y_i d_i for each row of the training matrix. `coefficients` is the sum of the rows with these weights."""
    intercept: float = 0.0


def fit_logistic(
    features: sparse.csr_array,
    problems: Iterable[LogisticProblem],
    test_features: sparse.csr_array | None = None,
) -> Iterator[LogisticSolution]:
    """Solve `problems` in batches of `LANE_COUNT`. A batch reads every row that any of its problems trains on.

    Args:
        features: Training matrix, with rows of unit norm.
        problems: The regressions to solve.
        test_features: Matrix to score. Defaults to `features`.

    Yields:
        One solution per problem, in order.

    Raises:
        ValueError: The matrices have different column counts, or a problem's training rows have only one label.
        FitError: A batch does not converge.
    """
    test_features = features if test_features is None else test_features
    if test_features.shape[1] != features.shape[1]:
        raise ValueError(f"test_features has {test_features.shape[1]} columns, expected {features.shape[1]}.")
    matrix = get_csr_arrays(features)
    squared_norms = compute_squared_norms(matrix)

    def solve_batch(batch: Sequence[LogisticProblem]) -> list[LogisticSolution]:
        coefficients, log_odds = map(allocate_vectors, (features.shape[1] + 1, test_features.shape[0]))
        row_weights = _run_until_converged(matrix, squared_norms, batch, coefficients)
        predict_scores(get_csr_arrays(test_features), coefficients, log_odds)
        return [
            LogisticSolution(
                coefficients[:-1, lane],
                log_odds[:, lane],
                row_weights[:, lane],
                float(coefficients[-1, lane]),
            )
            for lane in range(len(batch))
        ]

    for solutions in map_in_threads(solve_batch, batched(problems, LANE_COUNT, strict=False)):
        yield from solutions


def _run_until_converged(
    matrix: CsrArrays, squared_norms: np.ndarray, batch: Sequence[LogisticProblem], coefficients: np.ndarray
) -> np.ndarray:
    """Run epochs until `batch` converges, updating `coefficients` in place. Return c_i y_i d_i by row and lane."""
    row_count, scaling = len(squared_norms), _INTERCEPT_SCALING_SQUARED
    weights = compute_signed_weights([(problem.labels, problem.rows) for problem in batch], 1 / ALPHA)
    duals = allocate_vectors(row_count)
    visit_counts = np.ceil(np.abs(weights).max(axis=1) / _WEIGHT_PER_VISIT).astype(np.intp)
    rows, rng = np.arange(row_count).repeat(visit_counts), np.random.default_rng(0)
    is_exact = np.zeros(LANE_COUNT, bool)
    is_exact[: len(batch)] = [not problem.approximate for problem in batch]
    max_squared_sums = np.zeros(LANE_COUNT)
    max_squared_sums[: len(batch)] = [len(problem.rows) * _APPROXIMATE_TOLERANCE**2 for problem in batch]
    intercept, center = coefficients[-1], np.zeros(LANE_COUNT, np.float32)
    for _ in range(_MAX_EPOCHS):
        max_steps, squared_sums = run_epoch(
            matrix, rng.permutation(rows), squared_norms, weights, duals, coefficients, scaling
        )
        residual = intercept - center  # scaling * sum_i c_i y_i d_i, which is zero at the optimum.
        is_optimal = (max_steps <= _TOLERANCE) & (np.abs(residual) <= scaling * _TOLERANCE)
        if np.all(np.where(is_exact, is_optimal, squared_sums <= max_squared_sums)):
            return weights * duals
        center += residual
        intercept += residual
    raise FitError(f"A logistic regression did not converge in {_MAX_EPOCHS} epochs.")
