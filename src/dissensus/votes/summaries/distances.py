"""Build the tables of voter pairs: distances within a period, and similarity over shared periods."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np
import polars as pl

from dissensus.votes.data import Chamber
from dissensus.votes.matrix_kernel import compute_pair_distances
from dissensus.votes.posterior import summarize_draws

MAX_VOTERS_FOR_ALL_PAIRS = 250
NEIGHBOUR_COUNT = 50
DISTANCE_DRAW_COUNT = 100
MIN_SHARED_VOTES = 20
"""For two voters to be neighbours. In a small input the limit is a quarter of the median voter's votes."""
_PAIRS_PER_CHUNK = 1000


def build_distances_table(chamber: Chamber, points: np.ndarray, executor: Executor) -> pl.DataFrame:
    """Return the distances between `Geometry.points`, by period of `chamber` and ordered pair, using `executor`."""
    paths, is_thin = chamber.build_paths(), chamber.voter_periods["thin"].to_numpy()
    is_target = np.isin(paths.voter, chamber.distance_target_indices)
    draws = points[:: max(1, len(points) // DISTANCE_DRAW_COUNT)]

    def summarize_period(rows: slice) -> pl.DataFrame:
        table = _summarize_distances(draws[:, rows], is_target[rows], is_thin[rows])
        return table.with_columns(pl.col("row", "column") + rows.start)

    table = pl.concat(executor.map(summarize_period, paths.period_slices))
    # Millions of rows repeat these labels, and categories are much cheaper to cache.
    chamber = replace(chamber, voter_periods=chamber.voter_periods.cast({pl.String: pl.Categorical}))
    return chamber.get_voter_period_columns(table["row"].to_numpy()).with_columns(
        *chamber.get_voter_period_columns(table["column"].to_numpy(), as_other=True),
        *table.drop("row", "column"),
    )


def _summarize_distances(points: np.ndarray, is_target: np.ndarray, is_thin: np.ndarray) -> pl.DataFrame:
    """Summarize the pairwise distances of `points`, of shape (draws, voters, dimensions).

    Above `MAX_VOTERS_FOR_ALL_PAIRS`, only nearest neighbours and pairs with a voter in `is_target` are included.
    """
    voters = np.ascontiguousarray(np.moveaxis(points, 0, 2), np.float32)
    summaries = {name: np.zeros((len(voters), len(voters))) for name in ("distance", "low", "high")}
    pairs = np.array(np.triu_indices(len(voters), 1))
    for start in range(0, pairs.shape[1], _PAIRS_PER_CHUNK):
        first, second = pairs[:, start : start + _PAIRS_PER_CHUNK].copy()
        for name, values in summarize_draws(
            "distance", compute_pair_distances(voters, first, second).T
        ).items():
            summaries[name][first, second] = summaries[name][second, first] = values
    is_selected = ~np.eye(len(voters), dtype=bool)
    if len(voters) > MAX_VOTERS_FOR_ALL_PAIRS:
        order = np.where(is_selected & ~is_thin, summaries["distance"], np.inf).argsort(axis=1, kind="stable")
        is_selected &= (order.argsort(axis=1) < NEIGHBOUR_COUNT) | is_target | is_target[:, None]
    row, column = np.nonzero(is_selected)
    columns = {name: values[is_selected] for name, values in summaries.items()}
    return pl.DataFrame({"row": row, "column": column, **columns})


def build_similarity_table(
    chamber: Chamber, points: list[np.ndarray], membership: list[np.ndarray]
) -> pl.DataFrame:
    """Return each voter's nearest neighbours, by the cosine of their utilities in the periods that they share.

    A period is weighted by the number of roll calls on which both voted. A neighbour has at least `MIN_SHARED_VOTES` of
    those, and shares a period in which it is not thin.

    Args:
        chamber: The votes.
        points: For each period, the mean location of its voters, shape (voters, dimensions).
        membership: For each period, the probabilities of its blocs, shape (voters, blocs).

    Returns:
        The table `similarity`.
    """
    paths, voter_count = chamber.build_paths(), len(chamber.voters)
    is_thin, shared_counts = chamber.voter_periods["thin"].to_numpy(), list(_count_shared_votes(chamber))
    squares = [np.vecdot(period_points, period_points) for period_points in points]
    min_shared = max(1, min(MIN_SHARED_VOTES, np.median(np.bincount(chamber.voter_index)) / 4))
    own_rows = np.split(np.argsort(paths.voter, kind="stable"), np.cumsum(np.bincount(paths.voter))[:-1])
    tables = []
    for voter, rows in enumerate(own_rows):
        sums = np.zeros((7, voter_count))
        for row, period in zip(rows, paths.period[rows], strict=True):
            others = paths.period_slices[period]
            seat = row - others.start
            shared = shared_counts[period][seat]
            sums[:, paths.voter[others]] += [
                shared,
                shared * ~is_thin[others],
                shared * (points[period] @ points[period][seat]),
                shared * squares[period][seat],
                shared * squares[period],
                shared * (membership[period] @ membership[period][seat]),
                shared * bool(membership[period].size),
            ]
        sums[0, voter] = 0
        candidates = np.flatnonzero((sums[0] >= min_shared) & (sums[1] > 0))
        count, _, product, own_square, other_square, same_bloc, bloc_count = sums[:, candidates]
        cosine = np.clip(product / np.sqrt(own_square * other_square + 1e-300), -1, 1)
        # In one fixed dimension, all voters of the same sign have a cosine of one, so the norm breaks ties.
        order = np.lexsort((np.abs(own_square - other_square) / count, -cosine.round(6)))[:NEIGHBOUR_COUNT]
        columns = {
            "row": np.full(len(order), voter),
            "column": candidates[order],
            "similarity": cosine[order],
            "same_bloc_probability": np.minimum(same_bloc / np.where(bloc_count, bloc_count, np.nan), 1)[
                order
            ],
            "n_shared_votes": count[order].astype(np.int32),
        }
        tables.append(pl.DataFrame(columns, nan_to_null=True))
    table = pl.concat(tables)
    return chamber.get_voter_columns(table["row"].to_numpy()).with_columns(
        *chamber.get_voter_columns(table["column"].to_numpy(), as_other=True), *table.drop("row", "column")
    )


def _count_shared_votes(chamber: Chamber) -> Iterator[np.ndarray]:
    """Yield, for each period of `chamber`, the number of roll calls on which each pair of its voters voted."""
    paths, bounds = chamber.build_paths(), np.cumsum([0, *chamber.periods["n_roll_calls"]]).astype(np.int32)
    vote_bounds = np.searchsorted(chamber.roll_call_index, bounds)
    for period, rows in enumerate(paths.period_slices):
        votes = slice(*vote_bounds[period : period + 2])
        is_cast = np.zeros((bounds[period + 1] - bounds[period], rows.stop - rows.start), np.float32)
        seats = np.searchsorted(paths.voter[rows], chamber.voter_index[votes])
        is_cast[chamber.roll_call_index[votes] - bounds[period], seats] = 1
        yield is_cast.T @ is_cast
