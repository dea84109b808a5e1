"""Compare the vote model with simulated parameters."""

from collections import defaultdict
from functools import partial

import numpy as np
import polars as pl

from dissensus.simulation.votes import simulate_chamber
from dissensus.votes.labels import build_word_problem, label_dimensions
from validation.metric import Metric
from validation.votes_recovery import (
    THREAD_COUNT,
    compute_recovery_metrics,
    fit_vote_table,
    join_true_positions,
    measure_cpu_time,
    simulate_two_parties,
)

LARGE = {"voters": 100, "periods": 10, "roll_calls": 200}
CHAMBERS = {
    "one dimension": {**LARGE, "dimensions": 1, "blocs": 2},
    "three": {**LARGE, "dimensions": 3, "blocs": 4},
    "five": {**LARGE, "dimensions": 5, "blocs": 10},
    "three, one from midway": {**LARGE, "dimensions": 3, "blocs": 4, "late_dimension": True},
    "three, near-certain votes": {**LARGE, "dimensions": 3, "blocs": 4, "intensity": 12},
    "two, yes or no, turnover": {**LARGE, "dimensions": 2, "abstentions": False, "turnover": 0.2},
    "one, yes or no, nine seats": {**LARGE, "voters": 9, "dimensions": 1, "blocs": 2, "abstentions": False},
}
DRIFTING = {"voters": 60, "periods": 8, "roll_calls": 100, "dimensions": 2, "blocs": 3, "drift": 0.1}
DRIFTING_CHAMBERS = {
    "drift": (20, {}),
    "jumps": (12, {"jumps": 0.02}),
    "turnover": (20, {"turnover": 0.2, "abstentions": False}),
    "lopsided votes": (8, {"cutpoint_mean": -3, "intensity": 6}),
    "nine seats": (20, {"voters": 9, "dimensions": 1, "blocs": 2, "turnover": 0.1, "abstentions": False}),
    "frequent jumps": (8, {"jumps": 0.1}),
}
"""The number of simulations of each design, and how it differs from `DRIFTING`."""
MIN_INTERVAL_COUNT = 50


def check_recovery():
    """Yield recovery metrics and interval coverage over three simulations of each design in `CHAMBERS`."""
    for index, (name, design) in enumerate(CHAMBERS.items()):
        truths = [simulate_chamber(**design, seed=1300 + 10 * index + repeat) for repeat in range(3)]
        runs = [
            compute_recovery_metrics(
                truth, fit_vote_table(truth.votes, thread_count=THREAD_COUNT, holdout=0).tables
            )
            for truth in truths
        ]
        metrics = {key: np.array([run[key] for run in runs]) for key in runs[0]}
        correct_count = (metrics["dimensions"] == design["dimensions"]).sum()
        yield Metric(f"{name}: chambers of 3 whose number of dimensions is found", correct_count, at_least=3)
        threshold = 0.7 if design["voters"] >= 100 else None  # Nine voters are little evidence of blocs.
        yield Metric(
            "  lowest adjusted Rand index of blocs", metrics["bloc_agreement"].min(), at_least=threshold
        )
        if design.get("late_dimension"):
            yield Metric(
                "  highest salience of the dimension while it is absent", metrics["absent_salience"].max()
            )
        if design["dimensions"] > 1:
            yield Metric("  lowest r of salience", metrics["salience_r"].min(), at_least=0.9)
            yield Metric(
                "  coverage of salience's 90% intervals", metrics["salience_coverage"].mean(), at_least=0.8
            )
        yield Metric(
            "  coverage of positions' 90% intervals", metrics["position_coverage"].mean(), at_least=0.8
        )
        yield Metric(
            "  coverage of ideal points' 90% intervals", metrics["ideal_point_coverage"].mean(), at_least=0.8
        )


def compute_coverage(truth, tables):
    """Return whether each 90% interval of `tables` contains the value in `truth`, by interval type."""
    positions = join_true_positions(truth, tables)
    key, change = ["period", "voter"], pl.col("true").diff().over("voter")
    changes = positions.select(*key, true=change).drop_nulls()
    all_changes = (
        tables["position_draws"]
        .with_columns(pl.col("position").diff().over("draw", "voter"))
        .group_by(key)
        .agg(low=pl.quantile("position", 0.05, "linear"), high=pl.quantile("position", 0.95, "linear"))
    )
    means = positions.filter(~pl.col("thin")).group_by("period", "party").agg(pl.mean("true"))
    gaps = (
        tables["party_polarization"]
        .filter(measure="gap")
        .join(means.rename({"party": "party_a"}), on=["period", "party_a"])
        .join(means.rename({"party": "party_b"}), on=["period", "party_b"])
        .with_columns(true=(pl.col("true") - pl.col("true_right")).abs())
    )
    joined = {
        "positions": positions,
        "all changes of position": all_changes.join(changes, on=key),
        "rows of shifts": tables["shifts"].join(changes, on=key),
        "party gaps": gaps,
    }
    return {
        name: table.select(pl.col("true").is_between("low", "high")).to_series()
        for name, table in joined.items()
    }


def check_interval_coverage():
    """Yield the coverage of 90% intervals for each design in `DRIFTING_CHAMBERS`, and pooled over the designs."""
    pooled = defaultdict(list)
    for index, (name, (count, design)) in enumerate(DRIFTING_CHAMBERS.items()):
        truths = (
            simulate_chamber(**DRIFTING | design, seed=3600 + 100 * index + repeat) for repeat in range(count)
        )
        runs = [compute_coverage(truth, fit_vote_table(truth.votes, holdout=0).tables) for truth in truths]
        for kind in runs[0]:
            is_covered = pl.concat(run[kind] for run in runs)
            pooled[kind].append(is_covered)
            if len(is_covered) >= MIN_INTERVAL_COUNT:
                yield Metric(
                    f"{name}: {kind} ({len(is_covered):,})", is_covered.mean(), at_least=0.86, at_most=0.95
                )
    for kind, parts in pooled.items():
        yield Metric(f"all designs: {kind}", pl.concat(parts).mean(), at_least=0.86, at_most=0.95)


def measure_known_answers(seed):
    """Return the figures of `check_known_answers` for the simulations and fits with `seed`."""
    tables = fit_vote_table(simulate_two_parties([0.15, 0.9], seed=seed), seed).tables
    gaps = tables["party_polarization"].filter(measure="gap")["value"]
    figures = {"gap_ratio": gaps.max() / gaps.min(), "agenda_shifts": tables["shifts"].height}

    result = fit_vote_table(simulate_two_parties([0.7] * 6, switch_period=3, seed=seed), seed)
    shifts, gaps = result.tables["shifts"], result.tables["party_polarization"].filter(measure="gap")["value"]
    label = label_dimensions(result.poles, build_word_problem(result.salient_loadings))["label"][0]
    figures |= {
        "move": shifts.filter(voter="Member 00", period="2004")["change"].abs().sum() / gaps.mean(),
        "other_shifts": shifts.remove(voter="Member 00", period="2004").height,
        "has_minor_topic": "budget" in label,
    }

    votes = simulate_two_parties([0.7] * 4, seed=seed, dimension_counts=[1, 1, 3, 3])
    table = fit_vote_table(votes, seed).tables["dimensionality"]
    court = simulate_chamber(voters=9, dimensions=1, blocs=1, abstentions=False, seed=seed)
    return figures | {
        "entropy": table["entropy"][:2].max(),
        "has_true_dimensions": table["active_dimensions"].to_list() == [1, 1, 3, 3],
        "court_blocs": fit_vote_table(court.votes, seed, holdout=0).diagnostics["n_blocs"],
    }


def check_known_answers():
    """Yield the worst of 4 seeds for a changed agenda, a party switch, a minor topic, absent dimensions and a court."""
    runs = pl.DataFrame([measure_known_answers(seed) for seed in range(1, 5)])
    yield Metric(
        "party-line roll calls go from 15% to 90%: ratio of gaps", runs["gap_ratio"].max(), at_most=1.15
    )
    yield Metric("  false shifts, in all seeds", runs["agenda_shifts"].sum(), at_most=1)
    yield Metric("a member changes party: shift over the party gap", runs["move"].min(), at_least=0.75)
    yield Metric("  false shifts, in all seeds", runs["other_shifts"].sum(), at_most=1)
    yield Metric(
        "labels with a topic that only has a constant direction", runs["has_minor_topic"].sum(), at_most=0
    )
    yield Metric("one dimension, then three: entropy at first", runs["entropy"].max(), at_most=0.15)
    yield Metric(
        "  share of seeds with those active dimensions", runs["has_true_dimensions"].mean(), at_least=1
    )
    yield Metric("blocs among nine normally distributed judges", runs["court_blocs"].max(), at_most=0)


def check_time_scaling():
    """Yield CPU time per vote in a chamber of 435 seats, at 2.5 and 10 million votes."""
    costs = []
    for terms in (6, 24):
        truth = simulate_chamber(
            voters=435, periods=terms, roll_calls=1010, turnover=0.15, abstentions=False, drift=0.1, seed=7
        )
        result, seconds = measure_cpu_time(
            partial(fit_vote_table, truth.votes, thread_count=THREAD_COUNT, holdout=0)
        )
        diagnostics = result.diagnostics
        costs.append(seconds / diagnostics["n_votes"])
        yield Metric(f"{terms} terms: million votes", diagnostics["n_votes"] / 1e6)
        yield Metric("  voters", diagnostics["n_voters"])
        yield Metric("  CPU seconds per million votes", 1e6 * costs[-1])
        yield Metric("  dimensions found, of two", diagnostics["n_dimensions"], at_least=2, at_most=2)
    yield Metric("time per vote, 24 terms over 6", costs[1] / costs[0], at_most=1.25)
