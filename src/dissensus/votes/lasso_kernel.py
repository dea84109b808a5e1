"""Taddy's (2015) distributed multinomial regression: a Poisson gamma lasso per word, selected by corrected AIC.

Row i has mean `size[i] exp(a[group of i] + x[i] . b)`. Given b, each intercept has a closed form: it makes the group's
means add up to its count. So the loss is a function of b alone,

    sum over groups of count * log(sum of size * exp(x . b))  -  (sum of y x) . b,

and groups without the word drop out. Its gradient is `sum(mean x) - sum(y x)`, and its Hessian is that of a
multinomial: `sum(mean x x')`, less `s s' / count` for each group's `s = sum(mean x)`. A ridge adds
`ridge b . b / 2` to the loss.

A pass over the rows costs far more than solving a small quadratic. So each penalty is solved on a quadratic model of
the loss, which is rebuilt only when the solution leaves its trust region.
"""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.special import gammainc

_PENALTY_RATIOS = np.geomspace(1, 0.01, 100)
_TRUST_RADIUS_SQUARED = 0.05
"""The squared distance, in standard errors, up to which the quadratic model replaces the loss."""
_MAX_NEWTON_STEPS = 50
_FASTMATH_FLAGS = {"reassoc", "contract"}


def fit_gamma_lasso(
    counts: sparse.csc_array,
    covariates: np.ndarray,
    lengths: np.ndarray,
    groups: np.ndarray,
    ridge: float = 0.0,
) -> np.ndarray:
    """Return coefficients of shape (words, covariates). With one group and no ridge, they equal R's `dmr(gamma=1)`.

    Args:
        counts: Shape (documents, words).
        covariates: Shape (documents, covariates). No column may be constant.
        lengths: The length of each document.
        groups: The zero-based, sorted group of each document. Each group has an unpenalized intercept.
        ridge: The precision of a normal prior on each coefficient.
    """
    row_count, group_sizes = len(groups), np.bincount(groups)
    covariate_sd = covariates.std(axis=0)
    x = np.ascontiguousarray((covariates - covariates.mean(axis=0)).T, np.float32)
    log_lengths = np.log(lengths, dtype=np.float32)
    coefficients = np.zeros((counts.shape[1], len(x)))
    for word in range(counts.shape[1]):
        entries = slice(*counts.indptr[word : word + 2])
        documents, word_counts = counts.indices[entries], counts.data[entries].astype(np.float64)
        totals = np.bincount(groups[documents], word_counts, len(group_sizes))
        has_word = totals > 0
        rows, bounds = has_word[groups], np.append(0, np.cumsum(group_sizes[has_word]))
        observed = (x[:, documents] * word_counts).sum(axis=1)
        problem = (
            x.compress(rows, axis=1),
            log_lengths[rows],
            bounds,
            totals[has_word],
            observed,
            float(ridge),
        )
        levels, path, losses, zero_gradients = fit_lasso_path(problem, covariate_sd, _PENALTY_RATIOS)
        # A coefficient's degrees of freedom are the probability that its gradient exceeds a gamma-distributed penalty.
        dof = has_word.sum() + gammainc(levels[:, None], zero_gradients).sum(axis=1)
        if (is_valid := dof < row_count - 1).any():
            corrected_aic = 2 * losses[is_valid] + 2 * dof[is_valid] * row_count / (
                row_count - dof[is_valid] - 1
            )
            coefficients[word] = path[is_valid][corrected_aic.argmin()]
    return coefficients


@njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS)
def _compute_dot_product(first: np.ndarray, second: np.ndarray) -> float:
    """Return the dot product of `first` and `second` without BLAS, whose rounding can depend on its thread count."""
    total = first.dtype.type(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS)
def _compute_loss(problem: tuple, coefficients: np.ndarray, means: np.ndarray, gradient: np.ndarray) -> float:
    """Return the loss at `coefficients`, and overwrite `means` and `gradient`."""
    x, log_sizes, bounds, counts, observed, ridge = problem
    for row in range(len(means)):
        means[row] = log_sizes[row]
    for column in range(len(x)):
        coefficient, values = np.float32(coefficients[column]), x[column]
        if coefficient != 0:
            for row in range(len(means)):
                means[row] += coefficient * values[row]
    loss = ridge * _compute_dot_product(coefficients, coefficients) / 2 - _compute_dot_product(
        observed, coefficients
    )
    for group in range(len(counts)):
        group_means = means[bounds[group] : bounds[group + 1]]
        max_log_mean, total = group_means[0], 0.0
        for row in range(len(group_means)):
            max_log_mean = max(max_log_mean, group_means[row])
        for row in range(len(group_means)):
            group_means[row] = np.exp(max(group_means[row] - max_log_mean, np.float32(-40)))
            total += group_means[row]
        scale = np.float32(counts[group] / total)
        for row in range(len(group_means)):
            group_means[row] *= scale
        loss += counts[group] * (np.log(total) + max_log_mean)
    for column in range(len(x)):
        gradient[column] = (
            _compute_dot_product(x[column], means) - observed[column] + ridge * coefficients[column]
        )
    return loss


@njit(cache=True, nogil=True)
def _compute_hessian(problem: tuple, means: np.ndarray) -> np.ndarray:
    x, _, bounds, counts, _, ridge = problem
    centred, sqrt_means = np.empty_like(x), np.sqrt(means)
    hessian = np.empty((len(x), len(x)))
    for column in range(len(x)):
        for group in range(len(counts)):
            start, end = bounds[group], bounds[group + 1]
            values, weights, out = x[column, start:end], sqrt_means[start:end], centred[column, start:end]
            centre = np.float32(_compute_dot_product(values, means[start:end]) / counts[group])
            for row in range(end - start):
                out[row] = (values[row] - centre) * weights[row]
        for other in range(column + 1):
            hessian[column, other] = hessian[other, column] = _compute_dot_product(
                centred[column], centred[other]
            )
        hessian[column, column] += ridge + 1e-6 * (1 + hessian[column, column])
    return hessian


@njit(cache=True, nogil=True)
def _run_coordinate_descent(
    hessian: np.ndarray, penalties: np.ndarray, coefficients: np.ndarray, slope: np.ndarray
) -> None:
    """Minimize the penalized quadratic in place. `slope` is its gradient at `coefficients`; both are updated."""
    for _ in range(200):
        max_change = 0.0
        for column in range(len(slope)):
            curvature = hessian[column, column]
            partial_residual = curvature * coefficients[column] - slope[column]
            step = (
                np.sign(partial_residual) * max(abs(partial_residual) - penalties[column], 0.0) / curvature
                - coefficients[column]
            )
            if step:
                coefficients[column] += step
                for other in range(len(slope)):
                    slope[other] += step * hessian[column, other]
                max_change = max(max_change, curvature * step * step)
        if max_change < 1e-6:
            return


@njit(cache=True, nogil=True)
def fit_lasso_path(
    problem: tuple, covariate_sd: np.ndarray, penalty_ratios: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fit `problem` at each of `penalty_ratios` times the smallest penalty that keeps all coefficients at zero.

    `problem` holds x transposed, the log sizes, the groups' row bounds and counts, the sum of y x, and the ridge.
    A coefficient's penalty is multiplied by `covariate_sd`, and divided by 1 + its absolute value at the previous step.
    Returns the penalties and, for each: the coefficients, the loss, and each gradient when its coefficient was last 0.
    """
    covariate_count = len(covariate_sd)
    means = np.empty(len(problem[1]), np.float32)
    expansion_point, gradient, new_gradient = (
        np.zeros(covariate_count),
        np.empty(covariate_count),
        np.empty(covariate_count),
    )
    loss = _compute_loss(problem, expansion_point, means, gradient)
    hessian = _compute_hessian(problem, means)
    levels = np.abs(gradient / covariate_sd).max() * penalty_ratios
    path, losses, zero_gradients = (
        np.zeros((len(penalty_ratios), covariate_count)),
        np.full(len(penalty_ratios), loss),
        np.empty((len(penalty_ratios), covariate_count)),
    )
    zero_gradients[0] = np.abs(gradient / covariate_sd)
    coefficients, slope = expansion_point.copy(), gradient.copy()
    for step in range(1, len(penalty_ratios)):
        penalties = levels[step] * covariate_sd / (1 + np.abs(coefficients))
        _run_coordinate_descent(hessian, penalties, coefficients, slope)
        for _ in range(_MAX_NEWTON_STEPS):
            if _compute_dot_product(coefficients - expansion_point, slope - gradient) < _TRUST_RADIUS_SQUARED:
                break
            objective = loss + _compute_dot_product(penalties, np.abs(expansion_point))
            for _ in range(30):
                loss = _compute_loss(problem, coefficients, means, new_gradient)
                if (
                    loss + _compute_dot_product(penalties, np.abs(coefficients))
                    < objective + _TRUST_RADIUS_SQUARED
                ):
                    break
                coefficients, slope = (coefficients + expansion_point) / 2, (slope + gradient) / 2
            hessian = _compute_hessian(problem, means)
            expansion_point, gradient, slope = coefficients.copy(), new_gradient.copy(), new_gradient.copy()
            _run_coordinate_descent(hessian, penalties, coefficients, slope)
        path[step] = coefficients
        losses[step] = loss + _compute_dot_product(coefficients - expansion_point, slope + gradient) / 2
        zero_gradients[step] = np.where(
            coefficients == 0, np.abs(slope / covariate_sd), zero_gradients[step - 1]
        )
    return levels, path, losses, zero_gradients
