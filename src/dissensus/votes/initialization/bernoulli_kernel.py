"""Derivatives of a Bernoulli log likelihood, averaged over a normal logit.

With the logistic distribution written as a mixture of normals, the averages have a closed form. The loop has only
float32 arithmetic and no library call, so LLVM vectorizes it.
"""

import numpy as np
from numba import njit

LOGISTIC_AS_NORMALS = ((0.56442, 1.30103), (0.43558, 2.29753))
"""Weights and standard deviations of two normals whose mixture is within 0.001 of the logistic distribution."""


@njit(inline="always")
def _evaluate_component(
    mean: np.float32, variance: np.float32, weight: float, sd: float
) -> tuple[np.float32, np.float32]:
    """Return `weight` times the tail probability beyond `mean`, and the density there, of a centred normal.

    Its variance is `variance` plus the square of `sd`.
    """
    one = np.float32(1)
    inverse_sd = one / np.sqrt(np.float32(sd * sd) + variance)
    score = min(abs(mean) * inverse_sd, np.float32(8))
    # exp(score^2 / 2) is the sixteenth power of a Taylor polynomial.
    x = score * score * np.float32(1 / 32)
    power = one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    power *= power
    power *= power
    power *= power
    density = np.float32(weight * 0.3989423) / (power * power)
    # Abramowitz and Stegun, 26.2.16.
    t = one / (one + np.float32(0.33267) * score)
    tail = density * t * (np.float32(0.4361836) + t * (np.float32(-0.1201676) + t * np.float32(0.937298)))
    return tail, density * inverse_sd


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def differentiate_bernoulli(
    mean: np.ndarray, variance: np.ndarray, is_above: np.ndarray, is_below: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the expected gradient and curvature of votes that are above or below a cutpoint, and zero for others.

    The logits' `mean` and `variance` are float32 matrices, with the shape of the masks `is_above` and `is_below`.
    """
    gradient, curvature = np.empty_like(mean), np.empty_like(mean)
    (first_weight, first_sd), (second_weight, second_sd) = LOGISTIC_AS_NORMALS
    for i in range(mean.shape[0]):
        for j in range(mean.shape[1]):
            logit, spread = mean[i, j], max(variance[i, j], np.float32(0))
            first_tail, first_density = _evaluate_component(logit, spread, first_weight, first_sd)
            second_tail, second_density = _evaluate_component(logit, spread, second_weight, second_sd)
            tail = first_tail + second_tail
            probability = tail if logit < 0 else np.float32(1) - tail
            above, below = np.float32(is_above[i, j]), np.float32(is_below[i, j])
            gradient[i, j] = above - (above + below) * probability
            curvature[i, j] = (above + below) * (first_density + second_density)
    return gradient, curvature
