"""Empirical-Bayes updates of the priors between Newton passes, and the evidence for each dimension."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit, logsumexp, softmax

from dissensus.votes.batching import ABSENT, TrainingVotes
from dissensus.votes.initialization.estimate import InitialEstimate
from dissensus.votes.initialization.newton import Curvature
from dissensus.votes.parallel import map_slices
from dissensus.votes.paths import Paths

STEP_DF_GRID = np.geomspace(1.5, 30, 9)
"""The candidate degrees of freedom of steps, of equal prior probability."""
SCALE_RATIOS = np.geomspace(1 / 4, 4, 13)
"""The changes of the scale matrix over which the evidence of each candidate is summed."""
STEP_PRIOR_SD = 0.2
"""The scale matrix of steps is inverse Wishart, with a mean of this squared times the identity."""
PRECISION_FACTORS = np.concatenate([np.geomspace(1e-4, 0.1, 6, endpoint=False), np.geomspace(0.1, 8, 11)])
LOG_WEIGHT_STEP_SD = 0.4
"""The standard deviation of a log weight's change from one period to the next."""
MIN_WEIGHT = 0.01
STEPS_PER_TASK = 1000


def compute_determined_share(training: TrainingVotes, estimate: InitialEstimate) -> np.ndarray:
    """Return the share of each discrimination's prior variance in `estimate` that the votes of `training` remove."""
    variance = estimate.roll_calls.variance[:, : estimate.dimension_count]
    return np.clip(1 - variance / estimate.weight[training.period_index] ** 2, 1e-4, 1 - 1e-9)


def build_weight_precisions(information: np.ndarray) -> np.ndarray:
    """Return each dimension's precision of log weights, from their `information`, shape (periods, dimensions)."""
    identity = np.eye(len(information))
    difference = np.diff(identity, axis=0)
    return information.T[:, :, None] * identity + difference.T @ difference / LOG_WEIGHT_STEP_SD**2


def update_priors(
    training: TrainingVotes, estimate: InitialEstimate, step_covariances: np.ndarray, executor: Executor
) -> InitialEstimate:
    """Update the priors of steps and roll calls on `executor`, after a pass gave `estimate` and `step_covariances`."""
    return update_roll_call_priors(
        training, update_step_prior(training.paths, estimate, step_covariances, executor)
    )


def update_roll_call_priors(training: TrainingVotes, estimate: InitialEstimate) -> InitialEstimate:
    """Return `estimate` with weights from MacKay's rule, smoothed over periods, and a cutpoint prior by moments."""
    dimension_count = estimate.dimension_count
    determined = training.sum_by_period(compute_determined_share(training, estimate))
    squares = training.sum_by_period(estimate.roll_calls.mean[:, :dimension_count] ** 2)
    log_weight = np.log(estimate.weight)
    target = log_weight + np.clip(np.log(squares / determined + 1e-12) / 2 - log_weight, -1, 1)
    smoothed = np.linalg.solve(
        build_weight_precisions(2 * determined), (2 * determined * target).T[:, :, None]
    )
    cuts = estimate.roll_calls.mean[:, dimension_count:]
    scatter = len(cuts) * cuts.var(axis=0) + estimate.roll_calls.variance[:, dimension_count:].sum(axis=0)
    return replace(
        estimate,
        # The means lag behind the weights, so the full update would oscillate.
        weight=np.maximum(np.exp((log_weight + smoothed[:, :, 0].T) / 2), MIN_WEIGHT),
        cutpoint_mean=cuts.mean(axis=0),
        cutpoint_sd=np.sqrt((scatter + 1) / (len(cuts) + 1)),
    )


def update_step_prior(
    paths: Paths, estimate: InitialEstimate, step_covariances: np.ndarray, executor: Executor
) -> InitialEstimate:
    """Update the weight of each step by expectation propagation, and the scale matrix of steps by MacKay's rule.

    A Student-t step is normal, with a gamma-distributed factor on its precision. Dividing a step's posterior by its
    normal prior gives its cavity distribution. From that, the factor's posterior is computed on a
    grid, and the new weight is the one that reproduces the step's expected square. Variational EM would instead retain
    any spurious large step from an early pass, and underestimate the variance of the other steps.

    MacKay's rule has the fixed point of EM, and needs far fewer passes when each step is weakly identified. It
    divides the scatter of the mean steps by the effective number of well-determined steps.

    Args:
        paths: The steps.
        estimate: The result of a Newton pass.
        step_covariances: The posterior covariance matrix of each step.
        executor: Runs one task per slice of steps.

    Returns:
        `estimate` with a new `step_covariance`, `step_df` and `step_weight`.
    """
    if not len(paths.step_end):
        return estimate
    # On these axes the scale matrix is the identity, and the steps' covariances are diagonal on average.
    covariances, duration = step_covariances, paths.step_duration[:, None]
    _, axes = eigh(np.tensordot(estimate.step_weight, covariances, 1), estimate.step_covariance)
    means = paths.compute_steps(estimate.points.mean) @ axes / np.sqrt(duration)
    weight, size = estimate.step_weight * duration[:, 0], estimate.dimension_count
    projectors = (axes[:, None] * axes).reshape(size * size, size)

    def integrate_slice(rows: slice) -> tuple[np.ndarray, ...]:
        variances = covariances[rows].reshape(-1, size * size) @ projectors / duration[rows]
        return _integrate_factors(
            np.maximum(1 / variances - weight[rows, None], 0), means[rows] / variances, estimate.step_df
        )

    parts = map_slices(executor, integrate_slice, len(means), STEPS_PER_TASK)
    target, steps, prior_shares, evidence = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    counts = len(steps) + size + 2 - prior_shares.sum(axis=0)
    scatter = steps.T @ steps + STEP_PRIOR_SD**2 * axes.T @ axes
    ratios, directions = np.linalg.eigh(scatter / np.sqrt(np.outer(counts, counts)))
    # The means lag behind the prior, so full updates would oscillate.
    root = np.linalg.solve(axes.T, directions) * np.clip(ratios, 0.5, 2) ** 0.25
    df_posterior = softmax(logsumexp(evidence.sum(axis=0), axis=1))
    return replace(
        estimate,
        step_df=float(np.exp(df_posterior @ np.log(STEP_DF_GRID))),
        step_covariance=root @ root.T,
        step_weight=np.sqrt(weight * target) / duration[:, 0],
    )


def _integrate_factors(information: np.ndarray, shift: np.ndarray, df: float) -> tuple[np.ndarray, ...]:
    """Integrate over the precision factor of each step, on `PRECISION_FACTORS`.

    Args:
        information: The precision of each step's cavity distribution, shape (steps, dimensions).
        shift: `information` times the cavity's mean.
        df: The current degrees of freedom.

    Returns:
        For each step: the factor that reproduces its expected square; the signed root of the expected factor x squared
        mean; and the expected factor x variance. The last two have a column per dimension. Then the steps' total log
        evidence, of shape (1, `STEP_DF_GRID`, `SCALE_RATIOS`).
    """
    factors = PRECISION_FACTORS[:, None]
    # Shape (factors, dimensions, steps), in float32: these arrays are the largest of a pass.
    information, shift = (np.ascontiguousarray(values.T, np.float32) for values in (information, shift))
    variances = 1 / (information + factors[:, None].astype(np.float32))
    squares = (shift * variances) ** 2
    log_likelihood = (np.log(variances) + shift**2 * variances).sum(axis=1) / 2
    likelihood = softmax(log_likelihood + len(shift) / 2 * np.log(factors), axis=0)
    posterior = likelihood * _compute_factor_prior(df, 1)[:, None]
    posterior /= posterior.sum(axis=0)
    evidence = _compute_factor_prior(STEP_DF_GRID[:, None, None], SCALE_RATIOS[:, None]) @ likelihood
    moments = (squares + variances).sum(axis=1).astype(float)
    # `moments` falls along the grid, so this sum interpolates the log factor that has the expected moment.
    excess = np.log(moments / (posterior * moments).sum(axis=0))
    shares = np.clip(excess[:-1] / (excess[:-1] - excess[1:] + 1e-12), 0, 1)
    weighted = (posterior * factors)[:, None].astype(np.float32)
    return (
        factors[0] * np.exp(np.diff(np.log(PRECISION_FACTORS)) @ shares),
        np.copysign(np.sqrt((weighted * squares).sum(axis=0), dtype=float), shift).T,
        (weighted * variances).sum(axis=0).T.astype(float),
        np.log(evidence).sum(axis=2)[None],
    )


def _compute_factor_prior(df: np.ndarray | float, scale_ratio: np.ndarray | float) -> np.ndarray:
    """Return the probabilities of `PRECISION_FACTORS` for `df`, if the scale matrix is `scale_ratio` times as large."""
    log_factors = np.log(PRECISION_FACTORS)
    log_density = df / 2 * (log_factors - scale_ratio * PRECISION_FACTORS)
    return softmax(log_density + np.log(np.gradient(log_factors)), axis=-1)


def compute_period_evidence(training: TrainingVotes, estimate: InitialEstimate) -> np.ndarray:
    """Return the log Bayes factor of each weight of `estimate` against zero, given the ideal points.

    The result has shape (periods, dimensions).
    """
    dimension_count = estimate.dimension_count
    signal = (
        estimate.roll_calls.mean[:, :dimension_count] ** 2 / estimate.roll_calls.variance[:, :dimension_count]
    )
    return training.sum_by_period(signal + np.log1p(-compute_determined_share(training, estimate))) / 2


def compute_presence_probability(training: TrainingVotes, estimate: InitialEstimate) -> np.ndarray:
    """Return the probability that each dimension of `estimate` affects each period's votes in `training`.

    The ideal points were fitted to the same votes, so the prior odds are one to the period's number of votes. The
    result has shape (periods, dimensions), and is one for each period's best supported dimension.
    """
    evidence, vote_counts = compute_period_evidence(training, estimate), np.ones(len(estimate.weight))
    for batch in training.batches:
        vote_counts[batch.period] += (batch.votes != ABSENT).sum()
    is_best = evidence == evidence.max(axis=1, keepdims=True)
    return np.where(is_best, 1, expit(evidence - np.log(vote_counts)[:, None]))


def compute_path_divergence(paths: Paths, estimate: InitialEstimate, curvature: Curvature) -> np.ndarray:
    """Return each dimension's Kullback-Leibler divergence of the paths from their prior, given the other dimensions.

    `estimate` and `curvature` are the results of one Newton pass, and first points count as standard normal.
    """
    first, weight = estimate.points[paths.first], estimate.step_weight
    precision, steps = np.linalg.inv(estimate.step_covariance), paths.compute_steps(estimate.points.mean)
    scatter = (weight * steps.T) @ steps + np.tensordot(weight, curvature.step_covariances, 1)
    squares = np.diag(precision @ scatter @ precision) / np.diag(precision)
    squares = squares + (first.mean**2 + first.variance).sum(axis=0)
    log_prior_precision = np.log(weight).sum() + len(weight) * np.log(np.diag(precision))
    log_precision = np.log(curvature.path_factor.pivots).sum(axis=0)
    return (squares - len(paths) + log_precision - log_prior_precision) / 2
