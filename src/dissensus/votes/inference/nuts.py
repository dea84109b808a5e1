"""Run the No-U-Turn sampler, with convergence diagnostics on the quantities that the votes identify."""

import re
from typing import Any

import numpy as np
lazy from arviz_stats.base import array_stats

from dissensus.errors import FitError
from dissensus.votes.batching import TrainingVotes
from dissensus.votes.data import Chamber
from dissensus.votes.inference.cmdstan import StanModel
from dissensus.votes.inference.parameterization import Parameterization, StanVariables
from dissensus.votes.summaries.positions import compute_geometry

CHAIN_COUNT = 4
WARMUP_ITERATIONS = 200
ATTEMPTS = ((250, 0.8), (1000, 0.95))
"""The draws per chain and `adapt_delta` of the first attempt and of the retry."""
RETAINED_DRAW_COUNT = 1000
MAX_R_HAT = 1.05
MAX_DIVERGENT_SHARE = 0.02


def sample_nuts(
    model: StanModel, parameterization: Parameterization, chamber: Chamber
) -> tuple[StanVariables, dict[str, Any]]:
    """Sample `model` with `parameterization`, and return thinned draws and diagnostics.

    R-hat covers the linked positions of the voters of `chamber`, and a sample of logits.
    Raises FitError if Stan fails, or if every attempt exceeds `MAX_R_HAT` or `MAX_DIVERGENT_SHARE`.
    """
    for chain_length, adapt_delta in ATTEMPTS:
        chains = _run_chains(model, parameterization, chain_length, adapt_delta)
        values = parameterization.transform_draws(
            {name: np.concatenate([chain[name] for chain in chains]) for name in parameterization.shapes}
        )
        points = values["point"][:, parameterization.training.point_index]
        positions = compute_geometry(chamber, points, values["roll_call"][:, :, : points.shape[2]]).positions
        quantities = np.hstack([positions, _compute_logit_summaries(parameterization.training, values)])
        r_hat, ess = compute_convergence_diagnostics(quantities.reshape(CHAIN_COUNT, chain_length, -1))
        divergence_count = int(sum(chain["divergent__"].sum() for chain in chains))
        draw_count = CHAIN_COUNT * chain_length
        if r_hat.max() <= MAX_R_HAT and divergence_count <= MAX_DIVERGENT_SHARE * draw_count:
            stride = draw_count // RETAINED_DRAW_COUNT
            draws = {
                name: np.concatenate([chain[name][::stride] for chain in chains])
                for name in parameterization.shapes
            }
            return draws, {
                "converged": True,
                "chains": CHAIN_COUNT,
                "draws": draw_count,
                "r_hat": float(r_hat.max()),
                "position_r_hat": float(r_hat[: positions.shape[1]].max()),
                "effective_sample_size": float(ess.min()),
                "median_effective_sample_size": float(np.median(ess)),
                "divergences": divergence_count,
                "leapfrog_steps": int(sum(chain["n_leapfrog__"].sum() for chain in chains)),
            }
    raise FitError(
        f"NUTS did not converge in {CHAIN_COUNT} chains of {chain_length:,} draws: R-hat reaches {r_hat.max():.2f}, "
        f'and {divergence_count} draws diverged. Try fewer votes.dimensions, or votes.method = "advi".'
    )


def _run_chains(
    model: StanModel, parameterization: Parameterization, chain_length: int, adapt_delta: float
) -> list[StanVariables]:
    completed = 0

    def parse_progress(line: str) -> None:
        nonlocal completed
        if re.search(r"Iteration:\s+\d*0 /", line):
            completed += 10
            model.progress(
                f"Sampling {model.name}", completed, CHAIN_COUNT * (WARMUP_ITERATIONS + chain_length)
            )

    return model.run_method(
        "sample",
        parameterization,
        None,
        parse_progress,
        inits=1,  # Each chain starts within one standard deviation of the initial estimate.
        chains=CHAIN_COUNT,
        force_one_process_per_chain=True,
        parallel_chains=min(model.thread_count, CHAIN_COUNT),
        threads_per_chain=max(1, model.thread_count // CHAIN_COUNT),
        iter_warmup=WARMUP_ITERATIONS,
        iter_sampling=chain_length,
        adapt_delta=adapt_delta,
        max_treedepth=8,
        refresh=10,
    )


def _compute_logit_summaries(training: TrainingVotes, draws: dict[str, np.ndarray]) -> np.ndarray:
    """Return, for each of `draws` and each batch of `training`, the utility variance and ten of the logits."""
    dimension_count = draws["point"].shape[2]
    quantities = []
    for batch in training.batches:
        roll_calls, ideal_points = (
            draws["roll_call"][:, batch.roll_calls],
            draws["point"][:, batch.point_indices],
        )
        logits = (
            roll_calls[:, :, :dimension_count] @ ideal_points.mT - roll_calls[:, :, dimension_count, None]
        )
        if logits.size:
            cells = logits.reshape(len(logits), -1)
            indices = np.linspace(0, cells.shape[1] - 1, 10, dtype=int)
            quantities += [logits.var(axis=2).mean(axis=1), *cells[:, indices].T]
    return np.column_stack(quantities)


def compute_convergence_diagnostics(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return R-hat and the bulk effective sample size of `draws`, of shape (chains, draws, quantities).

    R-hat is the maximum of the rank-normalized and the folded split statistic (Vehtari and others, 2021).
    """
    return array_stats.rhat(draws, chain_axis=0, draw_axis=1), array_stats.ess(
        draws, chain_axis=0, draw_axis=1
    )
