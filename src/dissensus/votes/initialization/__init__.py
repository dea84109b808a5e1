"""Compute Stan's starting point and the curvature there: a spectral estimate, refined by variational EM."""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from dissensus.votes.batching import TrainingVotes
from dissensus.votes.initialization.coupling import build_coupling, factorize_with_steps, sum_point_precisions
from dissensus.votes.initialization.estimate import Gaussians, InitialEstimate
from dissensus.votes.initialization.mixture import Mixture, fit_consensus_mixture, fit_mixture
from dissensus.votes.initialization.newton import Curvature, run_newton_pass
from dissensus.votes.initialization.priors import (
    STEP_DF_GRID,
    compute_path_divergence,
    compute_period_evidence,
    update_priors,
    update_roll_call_priors,
)
from dissensus.votes.initialization.rotation import rotate_axes
from dissensus.votes.initialization.spectral import estimate_spectral_ideal_points

WARMUP_PASSES = 4
"""Made with the initial axes and the initial prior of steps."""
GROWTH_PASSES = 12
"""Weak dimensions emerge only once the strong ones fit, so each of these drops only a third of the unsupported."""
SELECTION_PASSES = 6
REGIME_PASSES = 8
FINAL_PASSES = 8
INITIAL_STEP_SD = 0.2
"""Wide enough that a jump shows in the first passes, before steps get their own weights."""


@dataclass(frozen=True)
class Initialization:
    """The result of the Newton passes."""

    estimate: InitialEstimate
    curvature: Curvature
    mixture: Mixture
    has_conflict: bool
    """Whether the votes support any dimension. If not, the estimate keeps the best one."""


def initialize_model(
    training: TrainingVotes,
    max_dimensions: int,
    max_regimes: int,
    executor: Executor,
    progress: Callable[[int, int], None],
) -> Initialization:
    """Approximate the posterior by Newton passes, deterministically.

    Args:
        training: The votes.
        max_dimensions: The initial dimension count. Dimensions that the votes do not support are dropped.
        max_regimes: The maximum component count of the mixture of first points.
        executor: Runs one task per batch.
        progress: Called after each pass with the number of passes made, and their total.

    Returns:
        The estimate with its dimensions in order of weight, and the last pass's curvature.
    """
    paths, counter = training.paths, itertools.count(1)
    total = WARMUP_PASSES + GROWTH_PASSES + SELECTION_PASSES + REGIME_PASSES + FINAL_PASSES

    def run_pass(estimate: InitialEstimate) -> tuple[InitialEstimate, Curvature]:
        progress(next(counter), total)
        return run_newton_pass(training, estimate, executor)

    estimate = _build_initial_estimate(
        training, estimate_spectral_ideal_points(training, max_dimensions, executor)
    )
    for _ in range(WARMUP_PASSES):
        estimate = update_roll_call_priors(training, run_pass(estimate)[0])
    for index in range(GROWTH_PASSES + SELECTION_PASSES):
        estimate, curvature = run_pass(estimate)
        # A period that loses by a dimension can give it no weight, and each weight costs half a nat.
        gain = np.maximum(compute_period_evidence(training, estimate), 0).sum(axis=0)
        evidence = gain - compute_path_divergence(paths, estimate, curvature) - len(estimate.weight) / 2
        unsupported = [dimension for dimension in np.argsort(gain)[:-1] if evidence[dimension] < 0]
        estimate = update_priors(training, estimate, curvature.step_covariances, executor)
        if dropped := unsupported[: len(unsupported) // 3] if index < GROWTH_PASSES else unsupported:
            estimate = estimate.select_dimensions(np.setdiff1d(np.arange(len(gain)), dropped), executor)
        estimate = rotate_axes(training, estimate, executor)
    estimate = estimate.select_dimensions(
        np.argsort(-training.period_sizes @ estimate.weight, kind="stable"), executor
    )

    # So far first points had one normal prior, which favours axes on which they are uncorrelated.
    # The model asks that only within regimes.
    mean_weight = np.average(estimate.weight, 0, training.period_sizes)
    mixture = fit_consensus_mixture(estimate.points[paths.first], mean_weight, max_regimes)
    for _ in range(REGIME_PASSES):
        estimate, curvature = run_pass(_apply_mixture(estimate, mixture, executor))
        estimate = update_priors(training, estimate, curvature.step_covariances, executor)
        estimate = rotate_axes(training, estimate, executor)
        mixture = fit_mixture(estimate.points[paths.first], mixture.labels)
    estimate = _apply_mixture(estimate, mixture, executor)
    estimate, curvature = _run_final_passes(
        training, estimate, executor, lambda _: progress(next(counter), total)
    )
    return Initialization(estimate, curvature, mixture, has_conflict=bool(evidence.max() > 0))


def resume_initialization(
    training: TrainingVotes,
    previous: Initialization,
    executor: Executor,
    progress: Callable[[int, int], None],
) -> Initialization:
    """Refine `previous` on the additional votes of `training`, with the same dimensions and regimes.

    Both have the same ideal points and roll calls. `executor` and `progress` are as in `initialize_model`.
    """
    estimate, curvature = _run_final_passes(
        training, previous.estimate, executor, lambda count: progress(count, FINAL_PASSES)
    )
    return replace(previous, estimate=estimate, curvature=curvature)


def _run_final_passes(
    training: TrainingVotes, estimate: InitialEstimate, executor: Executor, progress: Callable[[int], None]
) -> tuple[InitialEstimate, Curvature]:
    """Refine `estimate` on fixed axes, with the steps' prior learned from their marginal posterior.

    Mean-field variances take the roll calls as known. They overstate how well steps are determined, and so give too
    small a scale, most of all in a small chamber.
    """
    couplings = list(executor.map(build_coupling, training.batches, itertools.repeat(estimate)))
    precision = sum_point_precisions(training, estimate, couplings, executor, is_marginal=True)
    del couplings
    for count in range(1, FINAL_PASSES + 1):
        progress(count)
        estimate, curvature = run_newton_pass(training, estimate, executor)
        if count < FINAL_PASSES:
            factor = factorize_with_steps(training, estimate, precision.copy(), executor)
            estimate = update_priors(training, estimate, factor.compute_covariances(executor)[1], executor)
    return estimate, curvature


def _apply_mixture(estimate: InitialEstimate, mixture: Mixture, executor: Executor) -> InitialEstimate:
    return replace(
        estimate.scale_dimensions(mixture.axis_scale, executor),
        first_mean=mixture.mean[mixture.labels],
        first_sd=mixture.sd[mixture.labels, None],
    )


def _build_initial_estimate(training: TrainingVotes, ideal_points: np.ndarray) -> InitialEstimate:
    dimension_count, points = ideal_points.shape[1], ideal_points[training.paths.voter]
    roll_calls = np.zeros((training.roll_call_count, dimension_count + training.cutpoint_count))
    return InitialEstimate(
        points=Gaussians(points, np.tile(0.01 * np.eye(dimension_count), (len(points), 1, 1))),
        roll_calls=Gaussians(
            roll_calls, np.tile(0.01 * np.eye(roll_calls.shape[1]), (len(roll_calls), 1, 1))
        ),
        weight=np.tile(2 / np.arange(1, dimension_count + 1) ** 0.7, (len(training.period_sizes), 1)),
        cutpoint_mean=np.zeros(training.cutpoint_count),
        cutpoint_sd=np.array([3.0, 1.0])[: training.cutpoint_count],
        first_mean=np.zeros_like(ideal_points),
        first_sd=np.ones((len(ideal_points), 1)),
        step_covariance=INITIAL_STEP_SD**2 * np.eye(dimension_count),
        step_df=STEP_DF_GRID[0],
        step_weight=1 / training.paths.step_duration,
        point_update=np.zeros_like(points),
        roll_call_update=np.zeros_like(roll_calls),
    )
