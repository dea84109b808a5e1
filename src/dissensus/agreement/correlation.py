"""The correlation of predicted with actual positions in one period, over the chamber and within parties."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse, stats

from dissensus.agreement.regression import build_prediction_matrix, compute_kernel

MIN_TOKENS = 200
MIN_MEMBERS = 20
MIN_PARTY_MEMBERS = 10
SHUFFLE_COUNT = 200
_MAX_CORRELATION = 1 - 1e-9
_SCHEMA = {
    "party": pl.String,
    "is_within": pl.Boolean,
    **dict.fromkeys(("correlation", "low", "high", "placebo"), pl.Float64),
    "n_members": pl.Int32,
}


def measure_agreement(
    members: pl.DataFrame, counts: sparse.csr_array, idf: np.ndarray, seed: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Predict each member's position from the other members' words and positions, and score the predictions.

    Args:
        members: One row per person, with `position`, `party` and `n_votes`.
        counts: Their term counts, shape (members, terms).
        idf: The inverse document frequency of each term.
        seed: The seed of the shuffles.

    Returns:
        `members` with `n_tokens`, `thin` and `speech_position`, which is null if under `MIN_MEMBERS` are not thin. And
        the columns of `_SCHEMA`: a row for the chamber, one with `is_within` for all parties, and one per `party`.
    """
    members = members.with_columns(n_tokens=counts.sum(axis=1)).with_columns(
        thin=(pl.col("n_tokens") < MIN_TOKENS) | (pl.col("n_votes") < pl.median("n_votes") / 4)
    )
    is_training = ~members["thin"].to_numpy()
    if is_training.sum() < MIN_MEMBERS:
        return members.with_columns(speech_position=pl.lit(None, pl.Float64)), pl.DataFrame(schema=_SCHEMA)
    matrix = build_prediction_matrix(compute_kernel(counts, idf), is_training)
    training = members.filter(is_training)
    rows = _generate_rows(training, matrix[is_training], np.random.default_rng(seed))
    return (
        members.with_columns(speech_position=matrix @ training["position"].to_numpy()),
        pl.DataFrame(list(rows), _SCHEMA, orient="row"),
    )


def _generate_rows(
    members: pl.DataFrame, matrix: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[object, ...]]:
    """Yield the rows of `_SCHEMA` for `members`, whose positions `matrix` maps to predictions."""
    everyone = {None: (np.arange(members.height), np.ones((members.height, 1)))}
    # A member with few words is predicted near the mean, and one with few votes is estimated near it. So activity
    # alone would make the two agree within a party.
    covariates = np.column_stack([np.ones(members.height), np.log(members.select("n_tokens", "n_votes"))])
    parties = {
        party: (np.array(indices), covariates[indices])
        for party, indices in members.with_row_index()
        .drop_nulls("party")
        .group_by("party")
        .agg("index")
        .sort("party")
        .iter_rows()
        if len(indices) >= MIN_PARTY_MEMBERS
    }
    position = members["position"].to_numpy()
    for is_within, groups in ((False, everyone), (True, parties)):
        # Column 0 has the positions, and each other column shuffles their residuals (Freedman and Lane, 1983).
        positions, position_residuals = np.tile(position[:, None], 1 + SHUFFLE_COUNT), {}
        for name, (indices, design) in groups.items():
            residuals = _compute_residuals(positions[indices, 1:], design)
            positions[indices, 1:] += rng.permuted(residuals, axis=0) - residuals
            position_residuals[name] = _compute_residuals(positions[indices], design)
        predictions = matrix @ positions
        scopes = {
            name: (
                position_residuals[name],
                _compute_residuals(predictions[indices], design),
                design.shape[1],
            )
            for name, (indices, design) in groups.items()
        }
        if is_within and scopes:
            actual, predicted, parameter_counts = zip(*scopes.values(), strict=True)
            scopes = {None: (np.vstack(actual), np.vstack(predicted), sum(parameter_counts))} | scopes
        for name, scope in scopes.items():
            if estimate := _estimate_correlation(*scope):
                yield name, is_within, *estimate, len(scope[0])


def _compute_residuals(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    return values - design @ (np.linalg.pinv(design, 1e-9) @ values)


def _estimate_correlation(
    actual: np.ndarray, predicted: np.ndarray, parameter_count: int
) -> tuple[float, float, float, float] | None:
    """Return the correlation of the residuals in column 0, its 95% interval, and its mean over the other columns.

    Two members' predictions use each other's positions, so an i.i.d. interval is too narrow. The standard error
    is the larger of the shuffles', which has that dependence, and the sandwich estimate, which allows for outliers.
    The interval also extends by the placebo, which is the bias of leave-one-out. Returns None for constant values.
    """
    scales = actual.std(axis=0), predicted.std(axis=0)
    if np.min(scales) < 1e-9:
        return None
    actual, predicted = actual / scales[0], predicted / scales[1]
    correlations = (actual * predicted).mean(axis=0).clip(-_MAX_CORRELATION, _MAX_CORRELATION)
    correlation, (z, *shuffled_z) = correlations[0], np.arctanh(correlations)
    x, y = actual[:, 0], predicted[:, 0]
    influence = (x * y - correlation * (x**2 + y**2) / 2) / (1 - correlation**2)
    degrees_of_freedom = len(x) - parameter_count - 1
    standard_error = max(np.std(shuffled_z), influence.std() / np.sqrt(degrees_of_freedom))
    half_width, bias = stats.t.ppf(0.975, degrees_of_freedom) * standard_error, np.mean(shuffled_z)
    low, high = np.tanh([z - max(bias, 0) - half_width, z - min(bias, 0) + half_width])
    return correlation, low, high, correlations[1:].mean()
