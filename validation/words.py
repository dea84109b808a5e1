"""Compare the word regression with R's distrom."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.votes.lasso_kernel import fit_gamma_lasso
from validation.metric import Metric, get_data_path


def check_distrom() -> Iterator[Metric]:
    """Yield the differences from R's `coef(dmr(NULL, covars, counts, gamma=1))`."""
    counts, covariates, expected = (
        pl.read_csv(get_data_path(f"reference/distrom/{name}.csv"))
        for name in ("countsint", "covarsdf", "dmr_coefsRdistrom")
    )
    counts, expected = counts.to_numpy(), expected.to_numpy()[1:]
    design = covariates.select(
        "x", "z", (pl.col("cat") == 2).alias("2"), (pl.col("cat") == 3).alias("3"), "y"
    )
    groups = np.zeros(len(counts), np.int64)
    actual = fit_gamma_lasso(
        sparse.csc_array(counts), design.cast(float).to_numpy(), counts.sum(axis=1), groups
    ).T
    yield Metric("Slopes that are zero on one side only", ((actual == 0) != (expected == 0)).sum(), at_most=0)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    yield Metric("Relative Frobenius error of the slopes", error, at_most=0.05)
