"""Fit the vote model, and compare its tables with the simulated ground truth."""

import os
from datetime import date

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from dissensus.settings.votes import VoteSettings
from dissensus.votes import build_chamber, fit_vote_model

TOPICS = ("budget", "borders", "fishing", "schools")
THREAD_COUNT = min(2, os.process_cpu_count())


def fit_vote_table(votes, seed=1, thread_count=1, holdout_table=None, **options):
    """Fit the canonical table `votes` with the `VoteSettings` in `options`, and return the `VoteModelResult`."""
    settings = VoteSettings(**options)
    return fit_vote_model(build_chamber(votes, settings, seed, holdout_table), settings, seed, thread_count)


def measure_cpu_time(function):
    """Return the result of `function`, and the CPU seconds that this process and its children spent on it."""
    start_seconds = sum(os.times()[:4])
    return function(), sum(os.times()[:4]) - start_seconds


def pivot_dimensions(table, index, value):
    """Return the column `value` of `table` as a matrix with a row per `index` and a column per dimension."""
    return (
        table.sort("dimension")
        .pivot("dimension", index=index, values=value)
        .sort(index)
        .drop(index)
        .to_numpy()
    )


def match_columns(first, second):
    """Pair the columns of `first` and `second` by correlation. Return both index arrays and the correlations."""
    correlation = np.corrcoef(first.T, second.T)[: first.shape[1], first.shape[1] :]
    rows, columns = linear_sum_assignment(np.abs(correlation), maximize=True)
    return rows, columns, correlation[rows, columns]


def compute_bloc_agreement(first, second):
    """Return the adjusted Rand index of the `voter, bloc` tables `first` and `second`."""
    joined = first.join(second, on="voter")
    return adjusted_rand_score(joined["bloc"].fill_null(0), joined["bloc_right"].fill_null(0))


def join_true_positions(truth, tables):
    """Return `tables["positions"]` with the column `true` from the `SimulatedChamber` `truth`, in the fit's signs."""
    true = truth.compute_positions().select("period", "voter", true="position")
    positions = tables["positions"].join(true, on=["period", "voter"], maintain_order="left")
    return positions.with_columns(pl.col("true") * pl.corr("position", "true").sign().over("period"))


def simulate_two_parties(party_line_shares, switch_period=None, seed=0, dimension_counts=None):
    """Return 100 roll calls a year by 40 members of two parties, with constant ideal points.

    `party_line_shares` gives each year's share of roll calls with an absolute discrimination of 3, not 0.3. From the
    year of index `switch_period`, `Member 00` moves from the centre of Blue to that of Red. `dimension_counts` gives
    each year's number of dimensions, by default one. The roll calls have four topics that are equally divisive, and on
    `budget` a yes is always Red's side.
    """
    rng, frames = np.random.default_rng(seed), []
    side = np.tile([-1, 1], 20)
    offsets = np.append(0, rng.normal(0, 0.3, 39))
    other_points, topics = rng.spawn(1)[0].normal(size=(2, 40)), np.tile(TOPICS, 25)
    for index, share in enumerate(party_line_shares):
        side[0] = 1 if switch_period is not None and index >= switch_period else -1
        signs = np.where(topics == "budget", 1, rng.choice([-1, 1], 100))
        slopes = signs * np.where(rng.random(100) < share, 3, 0.3)
        utility = (
            slopes[:, None] * (side + offsets) + rng.normal(size=(100, 1)) + rng.logistic(size=(100, 40))
        )
        if dimension_counts:
            points = other_points[: dimension_counts[index] - 1]
            utility += rng.normal(0, 2, (100, len(points))) @ points
        columns = {
            "roll_call": np.repeat([f"{index}-{number}" for number in range(100)], 40),
            "voter": [f"Member {number:02}" for number in range(40)] * 100,
            "vote": np.where(utility.ravel() > 0, "yes", "no"),
            "party": np.tile(np.where(side < 0, "Blue", "Red"), 100),
            "date": date(2001 + index, 12, 31),
            "description": np.repeat(topics, 40),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames).with_columns(
        pl.lit(None, pl.String).alias(name) for name in ("body", "session", "voter_name")
    )


def compute_recovery_metrics(truth, tables):
    """Return the correlations and 90% interval coverage of `tables` against the `SimulatedChamber` `truth`."""
    points = pivot_dimensions(truth.ideal_points, "voter", "ideal_point")
    true_columns, columns, correlation = match_columns(
        points, pivot_dimensions(tables["ideal_points"], "voter", "mean")
    )
    is_multidimensional = points.shape[1] > 1
    points = points[:, true_columns] * np.sign(correlation)
    point_low, point_high = (
        pivot_dimensions(tables["ideal_points"], "voter", name)[:, columns] for name in ("low", "high")
    )
    salience = pivot_dimensions(truth.salience, "period", "salience")[:, true_columns]
    mean, low, high = (
        pivot_dimensions(tables["salience"], "period", name)[:, columns] for name in ("mean", "low", "high")
    )
    positions = join_true_positions(truth, tables)
    metrics = {
        "dimensions": tables["salience"].filter(pl.col("mean") > 0.05)["dimension"].n_unique(),
        "absent_salience": mean[salience == 0].max(initial=0),
        "ideal_point_r": np.abs(correlation).min(),
        "ideal_point_coverage": ((point_low <= points) & (points <= point_high)).mean(),
        "position_r": positions.select(pl.corr("position", "true")).item(),
        "position_coverage": positions.select(pl.col("true").is_between("low", "high").mean()).item(),
        "bloc_agreement": compute_bloc_agreement(truth.blocs, tables["blocs"]),
    }
    if is_multidimensional:
        is_present = salience > 0  # An interval of a positive quantity cannot contain zero.
        z_scores = (mean - salience) / (high - low) * 2 * 1.645
        metrics["salience_r"] = np.corrcoef(salience.ravel(), mean.ravel())[0, 1]
        metrics["salience_coverage"] = ((low <= salience) & (salience <= high))[is_present].mean()
        metrics["salience_rms_z"] = np.sqrt(np.mean(z_scores[is_present] ** 2))
    return metrics
