"""Fit the vote model to a chamber: inference, summary tables, hold-out scores and notices."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from dissensus.settings.votes import VoteSettings
from dissensus.votes.data import Chamber
from dissensus.votes.inference import DRAW_COUNT, infer_posterior
from dissensus.votes.inference.cmdstan import (
    ProgressCallback,
    StanModel,
    compile_vote_model,
    start_stan_worker,
)
from dissensus.votes.posterior import Posterior, identify_draws
from dissensus.votes.summaries import blocs, dimensions, distances, parties, positions
from dissensus.votes.summaries.fit_statistics import build_fit_tables
from dissensus.votes.summaries.holdout import score_holdout
from dissensus.votes.summaries.probabilities import VotePredictor


@dataclass(frozen=True)
class VoteModelResult:
    """The tables, manifest diagnostics and notices of one fit."""

    tables: dict[str, pl.DataFrame]
    salient_loadings: pl.DataFrame
    """Columns `roll_call`, `period`, `description`, and loading x salience in `1`, `2` and so on."""
    poles: pl.DataFrame
    """Columns `dimension, negative_pole, positive_pole, peak_periods`."""
    diagnostics: dict[str, Any]
    notices: tuple[str, ...]


def fit_vote_model(
    chamber: Chamber,
    settings: VoteSettings,
    seed: int,
    thread_count: int = 1,
    progress: ProgressCallback = lambda stage, completed, total: None,
) -> VoteModelResult:
    """Fit the vote model and return its tables.

    By default, a separate fit scores the random hold-out. The fit of the other tables starts from its
    initialization and uses every vote.

    Args:
        chamber: The result of `build_chamber`.
        settings: The model and inference settings.
        seed: Seeds Stan and all posterior sampling.
        thread_count: The number of threads. Results do not depend on it.
        progress: Called with the stage label, the completed count and the total count.

    Raises:
        FitError: Stan cannot be compiled, fails or does not converge.
    """
    executable = compile_vote_model()
    rng = np.random.default_rng([seed, 1])
    is_default_method = settings.method == "advi" and not settings.preset
    has_holdout_fit = is_default_method and chamber.is_holdout_sampled and chamber.is_held_out.any()
    # Threads process whole batches with single-threaded BLAS, so the order of summation is fixed.
    with (
        threadpool_limits(1),
        ThreadPoolExecutor(thread_count) as executor,
        start_stan_worker(STAN_NUM_THREADS=str(thread_count)) as worker,
    ):
        model = StanModel("the vote model", worker, executable, thread_count, rng, progress)
        warm_start = None
        if has_holdout_fit:
            holdout_model = replace(model, name="the hold-out model")
            result = infer_posterior(chamber, settings, holdout_model, executor, predict_only=True)
            holdout_tables, scores = score_holdout(chamber, result.draws, result.training.point_index, rng)
            warm_start = result.initialization
            del result  # Free the draws before the second fit allocates its own.
        is_held_out = np.zeros_like(chamber.is_held_out) if has_holdout_fit else chamber.is_held_out
        result = infer_posterior(
            replace(chamber, is_held_out=is_held_out), settings, model, executor, warm_start=warm_start
        )
        progress("Summarizing the vote model", 0, 1)
        diagnostics, point_index = result.diagnostics, result.training.point_index
        if not has_holdout_fit:
            holdout_tables, scores = score_holdout(chamber, result.draws, point_index, rng)
        posterior = identify_draws(
            chamber, result.draws, point_index, presence=result.presence, rotations=result.rotations
        )
        del result, warm_start
        max_blocs = settings.regimes if diagnostics["has_conflict"] else 1
        tables = _build_tables(chamber, posterior, max_blocs, executor)
        salient_loadings = dimensions.build_salient_loadings(chamber, posterior)
        poles = dimensions.build_poles_table(chamber, posterior)
    progress("Summarizing the vote model", 1, 1)
    diagnostics |= scores | {
        "method": settings.method,
        "drift": settings.has_drift,
        "n_votes": len(chamber.vote),
        "n_held_out": int(chamber.is_held_out.sum()),
        "n_voters": len(chamber.voters),
        "n_roll_calls": len(chamber.roll_calls),
        "n_dimensions": posterior.salience.shape[2],
        "n_blocs": tables["period_blocs"]["bloc"].n_unique(),
    }
    notices = tuple(_generate_notices(settings, diagnostics, tables["period_blocs"]))
    return VoteModelResult(tables | holdout_tables, salient_loadings, poles, diagnostics, notices)


def _build_tables(
    chamber: Chamber, posterior: Posterior, max_blocs: int, executor: Executor
) -> dict[str, pl.DataFrame]:
    geometry = positions.compute_geometry(chamber, posterior.paths, posterior.discriminations, executor.map)
    is_thin = chamber.voter_periods["thin"].to_numpy()

    def build_bloc_and_similarity_tables() -> dict[str, pl.DataFrame]:
        paths = chamber.build_paths()
        candidates = [
            blocs.find_candidate_blocs(geometry.points[:, rows], is_thin[rows], max_blocs)
            for rows in paths.period_slices
        ]
        periods = blocs.choose_persistent_blocs(paths, candidates)
        similarity = distances.build_similarity_table(
            chamber, [period.points for period in periods], [period.membership for period in periods]
        )
        return blocs.build_bloc_tables(chamber, periods) | {"similarity": similarity}

    # The blocs hold the GIL most of the time, so they are one task, beside others that release it.
    groups = [
        executor.submit(build_bloc_and_similarity_tables),
        executor.submit(lambda: build_fit_tables(chamber, VotePredictor.from_posterior(chamber, posterior))),
    ]
    submit = executor.submit
    futures = {
        "salience": submit(dimensions.build_salience_table, chamber, posterior),
        "dimensionality": submit(
            dimensions.build_dimensionality_table, chamber, posterior, geometry.effective_dimensions
        ),
        "ideal_points": submit(dimensions.build_ideal_points_table, chamber, posterior),
        "ideal_point_paths": submit(dimensions.build_paths_table, chamber, posterior),
        "ideal_point_density": submit(dimensions.build_density_table, posterior),
        "roll_calls": submit(dimensions.build_roll_calls_table, chamber, posterior),
        "positions": submit(positions.build_positions_table, chamber, geometry.positions),
        "position_draws": submit(
            positions.build_position_draws_table, chamber, geometry.positions, DRAW_COUNT
        ),
        "shifts": submit(positions.build_shifts_table, chamber, geometry),
        "party_polarization": submit(parties.build_party_polarization_table, chamber, geometry.positions),
        "party_cohesion": submit(parties.build_party_cohesion_table, chamber),
    }
    return (
        {"distances": distances.build_distances_table(chamber, geometry.points, executor)}
        | {name: future.result() for name, future in futures.items()}
        | {**group.result() for group in groups}
    )


def _generate_notices(
    settings: VoteSettings, diagnostics: dict[str, Any], period_blocs: pl.DataFrame
) -> Iterator[str]:
    if not diagnostics["has_conflict"]:
        yield (
            "No line of conflict was found: the votes are no better explained by one dimension than by none. "
            "Positions, distances and labels describe noise."
        )
    if not diagnostics["converged"]:
        yield (
            "The vote model is not converged: the paper preset uses Stan's stopping rule, which accepts fits far from "
            "the optimum. Its results change with the seed, and its intervals are too narrow."
        )
    count = diagnostics["n_dimensions"]
    if not settings.preset and count == settings.dimensions:
        yield f"The votes support as many dimensions as votes.dimensions allows, {count}, and may support more."
    if (
        settings.regimes > 1
        and settings.regimes in period_blocs.group_by("period").agg(pl.n_unique("bloc"))["bloc"]
    ):
        yield f"The voters form as many blocs as votes.regimes allows, {settings.regimes}, and may form more."
    if len(settings.anchors) > count:
        yield f"Only the first {count} of votes.anchors are used: the fit has no more dimensions."
