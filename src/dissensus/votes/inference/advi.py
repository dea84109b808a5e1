"""Run mean-field ADVI in rounds until the estimates converge."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, polygamma

from dissensus.errors import FitError
from dissensus.votes.inference.cmdstan import StanModel
from dissensus.votes.inference.parameterization import Parameterization, StanVariables

ITERATIONS_PER_ROUND = 20
GRADIENT_SAMPLES = 2
"""Per iteration. Stan threads the gradient but not the update, so fewer iterations with more samples are faster."""
MAX_ROUNDS = 10
INITIAL_STEP_SIZE = 0.3
TOLERANCE = 0.5
"""The limit on each monitored parameter's root mean square change in a round.

The unit is that of the parameterization: about one posterior standard deviation. The steps of a round can add up to
about two, and their noise alone changes the parameters by about 0.2.
"""
HOLDOUT_TOLERANCE = 2.0
"""The tolerance of a fit that only predicts. Predictions converge much earlier than parameters."""
MONITORED_PARAMETERS = {
    "roll_call_raw": "roll calls",
    "point_raw": "ideal points",
    "log_weight_raw": "salience",
}
_PROGRESS_PATTERN = re.compile(r"\s+(\d+)\s+(-?[\d.]+)\s+\S+\s+\S+")


@dataclass(frozen=True)
class _Approximation:
    mean: StanVariables
    deviations: StanVariables
    """Stan's draws minus `mean`."""
    elbo: list[float]
    iteration_count: int
    is_stopped_by_stan: bool


def fit_advi(
    model: StanModel, parameterization: Parameterization, tolerance: float
) -> tuple[StanVariables, dict[str, Any]]:
    """Run ADVI on `model` and `parameterization` until the change per round is below `tolerance`.

    Stan's stopping rule is disabled: it tests relative changes of the ELBO, and accepts fits far from the optimum.
    Returns the means of Stan's parameters, and diagnostics.
    Raises FitError after `MAX_ROUNDS`, or if Stan fails twice in a row.
    """
    means: StanVariables | None = None
    step_size, rounds, cause = INITIAL_STEP_SIZE, [], ""
    for index in range(MAX_ROUNDS):
        try:
            current = _run_advi(
                model,
                parameterization,
                means,
                f"Fitting {model.name}" + (f", round {index + 1}" if index else ""),
                draws=1,
                iter=ITERATIONS_PER_ROUND,
                grad_samples=GRADIENT_SAMPLES,
                eta=step_size,
                adapt_engaged=False,
                eval_elbo=10,
                elbo_samples=1,
                tol_rel_obj=1e-300,
            )
        except FitError as error:
            if cause.startswith("Stan"):
                raise
            step_size, cause = step_size / 3, str(error)
            continue
        changes = {
            label: float(np.sqrt(np.mean((current.mean[name] - (means[name] if means else 0)) ** 2)))
            for name, label in MONITORED_PARAMETERS.items()
        }
        rounds.append({"step_size": step_size, "elbo": float(np.mean(current.elbo[1:])), "movement": changes})
        label = max(changes, key=changes.__getitem__)
        if changes[label] < tolerance:
            return current.mean, {
                "converged": True,
                "iterations": ITERATIONS_PER_ROUND * len(rounds),
                "rounds": rounds,
            }
        cause = f"the last round changed the {label} by {changes[label]:.2f} standard deviations"
        means, step_size = current.mean, step_size * 0.8
    raise FitError(
        f"The vote model did not converge in {MAX_ROUNDS * ITERATIONS_PER_ROUND:,} iterations: {cause}. "
        'Try fewer votes.dimensions, or votes.method = "nuts".'
    )


def fit_advi_with_defaults(
    model: StanModel, parameterization: Parameterization
) -> tuple[StanVariables, StanVariables, dict[str, Any]]:
    """Run ADVI on `model` and `parameterization` with Stan's defaults.

    Returns the means and the standard deviations of Stan's parameters, and diagnostics. `converged` is always False,
    because Stan's stopping rule does not establish it. Raises FitError if Stan fails.
    """
    # CmdStan reports variances only through draws, and each costs about two gradients.
    draw_count = int(np.clip(2e6 / sum(map(math.prod, parameterization.shapes.values())), 20, 100))
    stage = f"Fitting {model.name} with Stan's defaults"
    approximation = _run_advi(model, parameterization, None, stage, iter=10_000, draws=draw_count)
    sds = {name: estimate_pooled_sd(deviations) for name, deviations in approximation.deviations.items()}
    return (
        approximation.mean,
        sds,
        {
            "converged": False,
            "stopped_by_stan": approximation.is_stopped_by_stan,
            "iterations": approximation.iteration_count,
            "elbo": approximation.elbo,
        },
    )


def sample_mean_field(
    means: StanVariables, sds: StanVariables, draw_count: int, rng: np.random.Generator
) -> StanVariables:
    """Return `draw_count` normal draws from `rng` with `means` and `sds`. A missing standard deviation is one."""
    draws = {}
    for name, mean in means.items():
        draws[name] = rng.standard_normal((draw_count, *mean.shape), np.float32)
        draws[name] *= np.float32(sds.get(name, 1))
        draws[name] += mean.astype(np.float32)
    return draws


def _run_advi(
    model: StanModel,
    parameterization: Parameterization,
    initial_values: StanVariables | None,
    stage: str,
    **options: Any,
) -> _Approximation:
    matches: list[re.Match[str]] = []

    def parse_progress(line: str) -> None:
        if match := _PROGRESS_PATTERN.match(" " + line.removeprefix("Chain [1]")):
            matches.append(match)
            model.progress(stage, int(match[1]), options["iter"])

    model.progress(stage, 0, options["iter"])
    [output] = model.run_method("variational", parameterization, initial_values, parse_progress, **options)
    model.progress(stage, options["iter"], options["iter"])
    return _Approximation(
        mean={name: output[name][0] for name in parameterization.shapes},
        deviations={name: output[name][1:] - output[name][0] for name in parameterization.shapes},
        elbo=[float(match[2]) for match in matches],
        iteration_count=int(matches[-1][1]),
        is_stopped_by_stan="CONVERGED" in matches[-1].string,
    )


def estimate_pooled_sd(deviations: np.ndarray) -> np.ndarray:
    """Return the standard deviations of `deviations` along axis 0, with empirical Bayes shrinkage of their logs."""
    gamma_shape = len(deviations) / 2
    log_variance = (
        np.log(np.mean(deviations**2, axis=0) + 1e-300) - digamma(gamma_shape) + np.log(gamma_shape)
    )
    if log_variance.size > 3:
        noise = polygamma(1, gamma_shape)
        log_variance -= (log_variance - log_variance.mean()) * noise / max(log_variance.var(), noise)
    return np.exp(log_variance / 2)
