"""Regression on a time series whose errors follow a first-order autoregression, AR(1).

The autocorrelation of a short series is weakly identified, and a test with a plug-in estimate rejects too often.
Here the model is fitted by generalized least squares at each autocorrelation of a grid, and the fits are weighted by
their restricted likelihood: the posterior under a uniform prior on the grid.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

AUTOCORRELATIONS = np.linspace(0, 0.9, 10)
_MIN_RELATIVE_RSS = 1e-12


@dataclass(frozen=True)
class SerialRegression:
    """One fit for each of `AUTOCORRELATIONS`. Leading axes index series."""

    coefficients: np.ndarray
    """Shape (..., autocorrelations, regressors)."""
    standard_errors: np.ndarray
    """Shape (..., autocorrelations, regressors)."""
    innovation_scales: np.ndarray
    """Shape (..., autocorrelations). The standard deviation of the innovations."""
    weights: np.ndarray
    """Shape (..., autocorrelations). The posterior probability of each autocorrelation."""
    degrees_of_freedom: int


def fit_serial_regression(values: np.ndarray, regressors: np.ndarray) -> SerialRegression:
    """Regress `values` on an intercept and `regressors`, with AR(1) errors.

    Args:
        values: Shape (..., observations).
        regressors: Shape (..., observations, regressors), linearly independent of each other and of the intercept.

    Returns:
        The fits, without the intercept.
    """
    values = values - values.mean(axis=-1, keepdims=True)
    columns = np.concatenate([regressors, np.ones_like(values)[..., None], values[..., None]], axis=-1)
    # The precision matrix of an AR(1) is tridiagonal, so three cross products serve every autocorrelation.
    interior, lagged = columns[..., 1:-1, :], columns[..., 1:, :].mT @ columns[..., :-1, :]
    phi = AUTOCORRELATIONS[:, None, None]
    products = (
        (columns.mT @ columns)[..., None, :, :]
        - phi * (lagged + lagged.mT)[..., None, :, :]
        + phi**2 * (interior.mT @ interior)[..., None, :, :]
    )
    gram, moments, total = products[..., :-1, :-1], products[..., :-1, -1], products[..., -1, -1]
    inverse = np.linalg.inv(gram)
    coefficients = np.matvec(inverse, moments)
    rss = np.maximum(total - np.vecdot(coefficients, moments), _MIN_RELATIVE_RSS * total + 1e-200)
    degrees_of_freedom = max(values.shape[-1] - gram.shape[-1], 1)
    log_determinants = np.log1p(-(AUTOCORRELATIONS**2)) - np.linalg.slogdet(gram).logabsdet
    weights = softmax((log_determinants - degrees_of_freedom * np.log(rss)) / 2, axis=-1)
    scales = np.sqrt(rss / degrees_of_freedom)
    standard_errors = scales[..., None] * np.sqrt(np.linalg.diagonal(inverse))
    return SerialRegression(
        coefficients[..., :-1], standard_errors[..., :-1], scales, weights, degrees_of_freedom
    )


def simulate_autoregression(
    autocorrelations: np.ndarray, length: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a stationary AR(1) series of `length` values with unit innovations for each of `autocorrelations`."""
    series = rng.standard_normal((length, len(autocorrelations)))
    series[0] /= np.sqrt(1 - autocorrelations**2)
    for index in range(1, length):
        series[index] += autocorrelations * series[index - 1]
    return series.T


def compute_effective_length(first: np.ndarray, second: np.ndarray) -> float:
    """Return the number of independent pairs whose correlation is as variable as that of `first` and `second`.

    This is the effective sample size of Dutilleul (1993), with each series' posterior mean correlation matrix.
    """
    lags = np.abs(np.subtract.outer(*[np.arange(len(first))] * 2))
    matrices = []
    for series in (first, second):
        weights = fit_serial_regression(series, np.empty((len(series), 0))).weights
        correlations = (weights @ AUTOCORRELATIONS[:, None] ** np.arange(len(series)))[lags]
        correlations -= correlations.mean(axis=0)
        correlations -= correlations.mean(axis=1, keepdims=True)
        matrices.append(correlations / np.trace(correlations))
    return float(1 + 1 / np.sum(matrices[0] * matrices[1]))
