"""Approximate or sample the posterior with Stan."""

import time
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dissensus.settings.votes import VoteSettings
from dissensus.votes.batching import TrainingVotes, build_training_votes
from dissensus.votes.data import Chamber
from dissensus.votes.inference import advi
from dissensus.votes.inference.cmdstan import StanModel
from dissensus.votes.inference.laplace import sample_laplace, sample_rotations
from dissensus.votes.inference.nuts import sample_nuts
from dissensus.votes.inference.parameterization import build_parameterization, build_random_parameterization
from dissensus.votes.initialization import Initialization, initialize_model, resume_initialization
from dissensus.votes.initialization.priors import compute_presence_probability

DRAW_COUNT = 200


@dataclass(frozen=True)
class InferenceResult:
    """Draws of the model's parameters, before their scale, order and signs are identified."""

    training: TrainingVotes
    draws: dict[str, np.ndarray]
    diagnostics: dict[str, Any]
    initialization: Initialization | None
    """None under the preset."""
    presence: np.ndarray | None = None
    """The probability that each dimension is present in each period. None under the preset."""
    rotations: np.ndarray | None = None
    """For each draw, the uncertainty of the axes that `draws` omit."""


def infer_posterior(
    chamber: Chamber,
    settings: VoteSettings,
    model: StanModel,
    executor: Executor,
    *,
    predict_only: bool = False,
    warm_start: Initialization | None = None,
) -> InferenceResult:
    """Initialize and run Stan.

    Args:
        chamber: The votes. Held-out votes are not used.
        settings: Supplies `method`, `preset`, `drift`, `dimensions` and `regimes`.
        model: The compiled program and its worker.
        executor: Runs the batches of the initialization and of the Laplace approximation.
        predict_only: Stop ADVI early and return its mean-field draws, which suffice for predictions.
        warm_start: The initialization of a fit to the same chamber with more votes held out.

    Returns:
        The draws and the diagnostics.

    Raises:
        FitError: Stan fails or does not converge.
    """
    start_time = time.monotonic()
    training = build_training_votes(chamber, drift=settings.has_drift)
    initialization, presence, rotations = None, None, None
    if settings.preset:
        parameterization = build_random_parameterization(
            training, settings.dimensions, settings.regimes, model.rng
        )
    else:
        progress = partial(model.progress, f"Initializing {model.name}")
        initialization = (
            resume_initialization(training, warm_start, executor, progress)
            if warm_start
            else initialize_model(training, settings.dimensions, settings.regimes, executor, progress)
        )
        parameterization = build_parameterization(training, initialization, settings.regimes)
        presence = compute_presence_probability(training, initialization.estimate)
    stan_start_time = time.monotonic()
    if settings.method == "nuts":
        raw_draws, diagnostics = sample_nuts(model, parameterization, chamber)
        draws = parameterization.transform_draws(raw_draws)
    elif initialization is None:
        means, sds, diagnostics = advi.fit_advi_with_defaults(model, parameterization)
        draws = parameterization.transform_draws(advi.sample_mean_field(means, sds, DRAW_COUNT, model.rng))
    else:
        means, diagnostics = advi.fit_advi(
            model, parameterization, advi.HOLDOUT_TOLERANCE if predict_only else advi.TOLERANCE
        )
        if predict_only:
            draws = parameterization.transform_draws(advi.sample_mean_field(means, {}, DRAW_COUNT, model.rng))
        else:
            model.progress(f"Computing the intervals of {model.name}", 0, 1)
            draws = sample_laplace(
                parameterization, initialization.estimate, means, DRAW_COUNT, model.rng, executor
            )
            rotations = sample_rotations(draws, training, model.rng)
            model.progress(f"Computing the intervals of {model.name}", 1, 1)
    diagnostics["has_conflict"] = initialization is None or initialization.has_conflict
    diagnostics["seconds"] = {
        "start": round(stan_start_time - start_time, 2),
        "stan": round(time.monotonic() - stan_start_time, 2),
    }
    return InferenceResult(training, draws, diagnostics, initialization, presence, rotations)
