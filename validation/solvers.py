"""Check the batched solvers of the paper's classifiers against scikit-learn, on real sessions."""

from itertools import combinations

import numpy as np
import polars as pl

import dissensus
from validation.metric import Metric, get_data_path

SEEDS = (1, 2, 3)
SESSIONS = ("1999-00", "2003-04", "2010-12", "2014-15", "2017-19", "2021-22")


def _compute_accuracies(speeches, **settings):
    """Return the classifiers' names, and their mean accuracies with shape (seeds, sessions, classifiers)."""
    tables = [
        dissensus.measure_speeches(
            speeches, parties=["conservative", "labour"], seed=seed, workers=1, **settings
        )
        .frame("classifier_scores")
        .pivot("classifier", index="period", values="accuracy", aggregate_function="mean", sort_columns=True)
        .sort("period")
        .drop("period")
        for seed in SEEDS
    ]
    return tables[0].columns, np.stack([table.to_numpy() for table in tables])


def check_batched_solvers():
    """Yield the mean absolute differences from scikit-learn on the same folds, over `SEEDS` and `SESSIONS`."""
    speeches = pl.read_parquet([get_data_path(f"speeches/lords/{session}.parquet") for session in SESSIONS])
    for preset in ("peterson-spirling", None):
        names, actual = _compute_accuracies(speeches, preset=preset)
        _, expected = _compute_accuracies(speeches, preset=preset, solver="scikit-learn")
        label, differences = preset or "default", actual.max(axis=2) - expected.max(axis=2)
        yield Metric(
            f"{label}: absolute difference in speech_accuracy", np.abs(differences).mean(), at_most=0.005
        )
        yield Metric(f"{label}: signed difference in speech_accuracy", differences.mean(), -0.005, 0.005)
        seed_differences = np.mean(
            [np.abs(first - second) for first, second in combinations(expected, 2)], (0, 1)
        )
        for name, difference, seed_difference in zip(
            names, np.abs(actual - expected).mean(axis=(0, 1)), seed_differences, strict=True
        ):
            yield Metric(
                f"{label}: {name}, where scikit-learn's seeds differ by {seed_difference:.4f}",
                difference,
                at_most=seed_difference + 0.003,
            )
