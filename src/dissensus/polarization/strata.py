"""Weights, centering and permutations that compare two parties only within strata.

`labels` is True for the first party, and `strata` has consecutive indices from 0. A cell is one party in one stratum.
Without `speeches.within`, all speakers are in stratum 0.
"""

import numpy as np
import polars as pl


def get_stratum_column(rows: pl.DataFrame) -> pl.Expr:
    """Return the column `stratum` of `rows`, or a constant if there is none."""
    return pl.col("stratum") if "stratum" in rows else pl.lit("").alias("stratum")


def index_labels(labels: pl.Series) -> np.ndarray:
    """Return the 0-based index of each of `labels` among their sorted distinct values."""
    return labels.rank("dense").to_numpy().astype(np.intp) - 1


def compute_balanced_weights(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1, and to the same total for both values of `labels` in each of `strata`.

    A stratum's weight is proportional to the harmonic mean of its two cell sizes, which minimizes the variance.
    """
    cells = 2 * strata + labels
    sizes = np.bincount(cells, minlength=2 * (strata.max() + 1)).reshape(-1, 2)
    weights = sizes[strata].prod(axis=1) / sizes[strata].sum(axis=1) / sizes.ravel()[cells]
    return weights / weights.sum()


def center_within_cells(values: np.ndarray, labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Subtract from `values`, whose last axis indexes speakers, the mean of each cell of `labels` and `strata`.

    A cell of one speaker is centered on its party's mean, since a residual of 0 would understate the variance. NaN
    values stay, and do not count.
    """
    cells = 2 * strata + labels

    def center_row(row: np.ndarray) -> np.ndarray:
        is_known = ~np.isnan(row)
        (cell_sums, cell_sizes), (party_sums, party_sizes) = (
            [np.bincount(groups, weights)[groups] for weights in (np.nan_to_num(row), is_known)]
            for groups in (cells, labels.astype(np.intp))
        )
        sums, sizes = np.where(cell_sizes > 1, (cell_sums, cell_sizes), (party_sums, party_sizes))
        return row - sums / np.maximum(sizes, 1)

    return np.apply_along_axis(center_row, -1, values)


def compute_residual_weights(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return `compute_balanced_weights` of `labels` and `strata`, with Bessel's correction for each cell's mean."""
    cells = 2 * strata + labels
    sizes = np.bincount(cells)[cells]
    return compute_balanced_weights(labels, strata) * np.sqrt(sizes / np.maximum(sizes - 1, 1))


def permute_within_strata(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a permutation, drawn with `rng`, that maps each index to one with the same value of `strata`."""
    order, permutation = rng.permutation(len(strata)), np.empty(len(strata), np.intp)
    permutation[np.argsort(strata, kind="stable")] = order[np.argsort(strata[order], kind="stable")]
    return permutation
