"""The affine map from Stan's parameters to the model's: `value = offset + multiplier * parameter`.

Mean-field ADVI initializes every standard deviation at one, uses one step size, and cannot represent correlation.
Whitened by the initial estimate's covariance, the posterior is close to a standard normal, which satisfies these
assumptions.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, logit, logsumexp

from dissensus.votes.batching import TrainingVotes
from dissensus.votes.initialization import Initialization
from dissensus.votes.initialization.priors import STEP_DF_GRID, STEP_PRIOR_SD
from dissensus.votes.path_factor import propagate_backward
from dissensus.votes.posterior import compute_log_stick_weights

type StanVariables = dict[str, np.ndarray]
"""Arrays by the name of their Stan variable."""

DEFAULT_PRIORS: dict[str, Any] = {
    "alpha_prior": [2, 1],
    "tau_prior": [2, 0.5],
    "zeta_prior": [2, 0.01],
    "spread_prior": [2, 4],
    "step_df": STEP_DF_GRID[0],
    "step_scale_prior": [2, STEP_PRIOR_SD**2],
    "shape_floor": 0.1,
    "learn_intensity": 1,
}
PAPER_PRIORS: dict[str, Any] = DEFAULT_PRIORS | {
    **{f"{name}_prior": [0.001, 0.001] for name in ("alpha", "tau", "zeta", "spread")},
    "shape_floor": 0,
    "learn_intensity": 0,
}
VECTOR_PARAMETERS = ("roll_call", "point")
"""Their multipliers are lower-triangular matrices. All other multipliers are elementwise."""


@dataclass(frozen=True)
class StepParameterization:
    """The initial prior of steps. With the points' multipliers, it gives a banded Cholesky factor of each path."""

    weight: np.ndarray
    """Each step's precision, as a multiple of `root.T @ root`."""
    root: np.ndarray
    """Lower triangular: `root.T @ root` is the inverse of the steps' scale matrix."""
    root_unit: float
    """The multiplier of Stan's relative changes to `root`."""


@dataclass(frozen=True)
class Parameterization:
    """The Stan program's data: votes, priors, and each parameter's offset and multiplier in declaration order."""

    training: TrainingVotes
    offset: dict[str, np.ndarray]
    """`*_start` in Stan."""
    multiplier: dict[str, np.ndarray]
    """`*_unit` in Stan."""
    steps: StepParameterization
    centring: np.ndarray
    priors: dict[str, Any]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each variable in Stan's `parameters` block."""
        training, width = self.training, self.offset["roll_call"].shape[1]
        shapes = {
            "roll_call_raw": (training.chunk_count, width, training.chunk_size),
            "point_raw": self.offset["point"].shape,
            "step_root_raw": (math.comb(len(self.steps.root) + 1, 2) if len(self.steps.weight) else 0,),
        }
        return shapes | {
            f"{name}_raw": offset.shape
            for name, offset in self.offset.items()
            if name not in VECTOR_PARAMETERS
        }

    def build_stan_data(self) -> dict[str, Any]:
        """Return all variables of Stan's `data` block."""
        data = self.training.build_stan_data() | self.priors | {"centring": self.centring}
        steps = self.steps
        data |= {
            "step_weight": steps.weight,
            "step_root_start": steps.root,
            "step_root_unit": steps.root_unit,
        }
        data["K"], data["D"] = self.offset["centre"].shape
        for name, multiplier in self.multiplier.items():
            data[f"{name}_start"] = self.offset[name]
            is_matrix = name in VECTOR_PARAMETERS
            data[f"{name}_unit"] = (
                multiplier[:, *np.tril_indices(multiplier.shape[1])] if is_matrix else multiplier
            )
        return data

    def transform_draws(self, raw_draws: StanVariables) -> dict[str, np.ndarray]:
        """Return draws of the model's parameters from `raw_draws` of Stan's.

        `roll_call` has shape (draws, roll calls, discriminations + upper cutpoint + log gap).
        """
        draws = {}
        for name, offset in self.offset.items():
            raw = raw_draws[f"{name}_raw"]
            if name == "roll_call":
                raw = raw.mT.reshape(len(raw), -1, offset.shape[1])[:, : len(offset)]
            if name in VECTOR_PARAMETERS:
                deviations = self.multiplier[name].astype(raw.dtype) @ np.moveaxis(raw, 0, 2)
                if name == "point":
                    propagate_backward(self.training.paths, self._compute_gain(), deviations)
                draws[name] = np.moveaxis(deviations, 2, 0)
            else:
                draws[name] = raw * self.multiplier[name]
            draws[name] += offset.astype(draws[name].dtype)
        log_loading_scale = -self.centring * (draws["log_weight"] - self.offset["log_weight"])
        if not self.priors["learn_intensity"]:
            draws["log_weight"] = log_softmax(draws["log_weight"], axis=2)
        scale = np.exp(log_loading_scale + draws["log_weight"]).astype(draws["roll_call"].dtype)
        draws["roll_call"][:, :, : scale.shape[2]] *= scale[:, self.training.period_index]
        return draws

    def _compute_gain(self) -> np.ndarray:
        factor, steps = self.multiplier["point"][self.training.paths.step_start], self.steps
        return steps.weight[:, None, None] * (factor @ factor.mT @ (steps.root.T @ steps.root))


def build_parameterization(
    training: TrainingVotes, initialization: Initialization, regime_count: int
) -> Parameterization:
    """Return a parameterization of `training` centred on `initialization`, with `regime_count` regimes."""
    estimate, curvature, mixture = initialization.estimate, initialization.curvature, initialization.mixture
    dimension_count, roll_call_count = estimate.dimension_count, training.roll_call_count
    period_sizes = training.period_sizes[:, None]
    prior_sd = np.column_stack(
        [estimate.weight[training.period_index], np.ones((roll_call_count, training.cutpoint_count))]
    )

    # A weight is coupled to its loadings by the prior if they are centred, and by the likelihood if they are not.
    # This partial centring minimizes the sum of both couplings, which mean-field ADVI cannot represent.
    second_moments = estimate.roll_calls.mean**2 + estimate.roll_calls.variance
    coupling = (
        training.sum_by_period((second_moments * curvature.roll_call_information)[:, :dimension_count])
        / period_sizes
    )
    centring = coupling / (2 + coupling)
    log_weight = np.log(estimate.weight)
    salience = np.exp(log_softmax(log_weight, axis=1))
    # Estimate zeta by moments: a Dirichlet share has a variance of about share / zeta.
    chi_square = np.sum(np.diff(salience, axis=0) ** 2 / (salience[1:] + salience[:-1]) * 2)
    degrees_of_freedom = (len(salience) - 1) * (dimension_count - 1)
    zeta = (degrees_of_freedom + 4) / (chi_square + 0.02)

    count = np.bincount(mixture.labels, minlength=regime_count)
    empty_count = regime_count - len(mixture.sd)
    sd = np.pad(mixture.sd, (0, empty_count), constant_values=np.median(mixture.sd))
    tail_count = training.voter_count - np.cumsum(count)[:-1]
    alpha = (1 + len(mixture.sd)) / (1 + np.log(training.voter_count))
    hyper = [
        np.log(alpha),
        np.log(dimension_count / 2 + 1),
        np.log(zeta),
        logsumexp(log_weight, axis=1).mean(),
    ]
    hyper_curvature = [
        regime_count + 1,
        dimension_count + 1,
        degrees_of_freedom / 2 + 2,
        4 * len(period_sizes),
    ]
    # Elementwise multipliers are inverse square roots of approximate curvatures, which ADVI then corrects.
    affine_maps = {
        "roll_call": (
            estimate.roll_calls.mean / prior_sd,
            np.linalg.cholesky(estimate.roll_calls.covariance) / prior_sd[:, :, None],
        ),
        "point": (estimate.points.mean, np.linalg.cholesky(curvature.path_factor.conditional)),
        "log_weight": (
            log_weight,
            (2 * centring * period_sizes + (len(period_sizes) > 1) * 2 * zeta * salience + 1) ** -0.5,
        ),
        "centre": (
            np.pad(mixture.mean, ((0, empty_count), (0, 0))),
            np.outer((1 + count / sd**2) ** -0.5, np.ones(dimension_count)),
        ),
        "log_spread": (np.log(sd), (2 + 2 * dimension_count * count) ** -0.5),
        "stick": (
            logit((1 + count[:-1]) / (1 + count[:-1] + alpha + tail_count)),
            np.sqrt(1 / (1 + count[:-1]) + 1 / (alpha + tail_count)),
        ),
        "cut_mean": (estimate.cutpoint_mean, estimate.cutpoint_sd / np.sqrt(roll_call_count)),
        "log_cut_sd": (
            np.log(estimate.cutpoint_sd),
            np.ones(training.cutpoint_count) / np.sqrt(2 * roll_call_count),
        ),
        "hyper": (np.array(hyper), np.array(hyper_curvature) ** -0.5),
    }
    # Rounding shortens the JSON. The posterior does not depend on the offsets and multipliers.
    offsets = {name: offset.round(5) for name, (offset, _) in affine_maps.items()}
    multipliers = {name: multiplier.round(6) for name, (_, multiplier) in affine_maps.items()}
    root = np.linalg.inv(np.linalg.cholesky(estimate.step_covariance))
    steps = StepParameterization(estimate.step_weight, np.tril(root), (len(estimate.step_weight) + 2) ** -0.5)
    return Parameterization(
        training, offsets, multipliers, steps, centring, DEFAULT_PRIORS | {"step_df": estimate.step_df}
    )


def build_random_parameterization(
    training: TrainingVotes, dimension_count: int, regime_count: int, rng: np.random.Generator
) -> Parameterization:
    """Return the paper's priors for `training`, with Stan's default initialization drawn from `rng`.

    Offsets are uniform on (-2, 2) and multipliers are one, for `dimension_count` dimensions and `regime_count` regimes.
    """
    period_count = len(training.period_sizes)
    shapes = {
        "roll_call": (training.roll_call_count, dimension_count + training.cutpoint_count),
        "point": (len(training.paths), dimension_count),
        "log_weight": (period_count, dimension_count),
        "centre": (regime_count, dimension_count),
        "log_spread": (regime_count,),
        "stick": (regime_count - 1,),
        "cut_mean": (training.cutpoint_count,),
        "log_cut_sd": (training.cutpoint_count,),
        "hyper": (4,),
    }
    offsets = {name: rng.uniform(-2, 2, shape).round(5) for name, shape in shapes.items()}
    offsets["log_weight"] = compute_log_stick_weights(offsets["log_weight"][:, :-1])
    multipliers = {name: np.ones(shape) for name, shape in shapes.items()}
    multipliers |= {
        name: np.tile(np.eye(shapes[name][1]), (shapes[name][0], 1, 1)) for name in VECTOR_PARAMETERS
    }
    steps = StepParameterization(np.zeros(len(training.paths.step_end)), np.eye(dimension_count), 1)
    return Parameterization(
        training, offsets, multipliers, steps, np.zeros((period_count, dimension_count)), PAPER_PRIORS
    )
