"""Build the tables of salience, and of the voters' and roll calls' coordinates on each dimension."""

import numpy as np
import polars as pl
from scipy.special import entr

from dissensus.votes.data import Chamber
from dissensus.votes.posterior import Posterior, summarize_draws

MIN_ACTIVE_SALIENCE = 0.05
DENSITY_GRID_SIZE = 121
PEAK_SHARE = 0.7
POLE_SIZE = 3


def build_salience_table(chamber: Chamber, posterior: Posterior) -> pl.DataFrame:
    """Return the salience in `posterior`, with a row per period of `chamber` and dimension."""
    keys = _repeat_by_dimension(chamber.periods.select("period", "period_order"), posterior)
    return keys.with_columns(**summarize_draws("mean", posterior.salience))


def build_dimensionality_table(
    chamber: Chamber, posterior: Posterior, effective_dimensions: np.ndarray
) -> pl.DataFrame:
    """Return the periods of `chamber` with the entropy of salience in `posterior` and `effective_dimensions`."""
    return chamber.periods.with_columns(
        **summarize_draws("entropy", entr(posterior.salience).sum(axis=2)),
        active_dimensions=(posterior.salience.mean(axis=0) > MIN_ACTIVE_SALIENCE)
        .sum(axis=1)
        .astype(np.int32),
        effective_dimensions=effective_dimensions,
    )


def build_ideal_points_table(chamber: Chamber, posterior: Posterior) -> pl.DataFrame:
    """Return the ideal points in `posterior`, with a row per voter of `chamber` and dimension."""
    keys = _repeat_by_dimension(chamber.get_voter_columns(np.arange(len(chamber.voters))), posterior)
    return keys.with_columns(**summarize_draws("mean", posterior.ideal_points))


def build_paths_table(chamber: Chamber, posterior: Posterior) -> pl.DataFrame:
    """Return the paths in `posterior`, with a row per voter-period of `chamber` and dimension."""
    keys = chamber.get_voter_period_columns(np.arange(len(chamber.voter_periods)))
    return _repeat_by_dimension(keys, posterior).with_columns(**summarize_draws("mean", posterior.paths))


def build_poles_table(chamber: Chamber, posterior: Posterior) -> pl.DataFrame:
    """Return the peak periods of each dimension of `posterior`, and the labels of its two poles in `chamber`.

    The peak is the contiguous range of periods around the maximum salience with at least `PEAK_SHARE` of it. Thin
    periods are downweighted.
    """
    labels, sizes = chamber.periods["period"], chamber.periods["n_roll_calls"].to_numpy()
    salience = posterior.salience.mean(axis=0) * np.minimum(2 * sizes / np.median(sizes), 1)[:, None]
    means, rows = posterior.paths.mean(axis=0, dtype=float), []
    for index, series in enumerate(salience.T):
        top, outside = series.argmax(), np.flatnonzero(series < PEAK_SHARE * series.max())
        first, last = (
            int(outside[outside < top].max(initial=-1) + 1),
            int(outside[outside > top].min(initial=len(series)) - 1),
        )
        peak = chamber.voter_periods.with_columns(mean=means[:, index]).filter(
            pl.col("period_order").is_between(first + 1, last + 1)
        )
        periods = labels[first] if first == last else f"{labels[first]} to {labels[last]}"
        rows.append((index + 1, *_name_poles(peak), periods))
    schema = {"dimension": pl.Int32} | dict.fromkeys(
        ("negative_pole", "positive_pole", "peak_periods"), pl.String
    )
    return pl.DataFrame(rows, schema, orient="row")


def _name_poles(voter_periods: pl.DataFrame) -> tuple[str, str]:
    """Label the extremes of `mean` in `voter_periods`: by party if parties explain most variance, else by voter."""
    voters = (
        voter_periods.group_by("voter", "voter_name", "party", maintain_order=True)
        .agg(pl.mean("mean"), pl.sum("n_votes"))
        .filter(pl.col("n_votes") >= pl.median("n_votes") / 2)
        .sort("mean", maintain_order=True)
    )
    size = pl.len().over("party")
    members = voters.filter(pl.col("party").is_not_null() & (size >= POLE_SIZE) & (size >= 0.05 * pl.len()))
    party_means = members.select("party", pl.mean("mean").over("party")).sort("mean", "party")
    if (
        party_means["party"].n_unique() > 1
        and 2 * party_means["mean"].to_numpy().var() > voters["mean"].to_numpy().var()
    ):
        return party_means["party"][0], party_means["party"][-1]
    names = voters["voter_name"].unique(maintain_order=True).to_list()
    count = max(1, min(POLE_SIZE, len(names) // 2))
    separator = "; " if any("," in name for name in names[:count] + names[-count:]) else ", "
    return separator.join(names[:count]), separator.join(names[::-1][:count])


def build_density_table(posterior: Posterior) -> pl.DataFrame:
    """Return the marginal mixture density of `posterior` per dimension, on a grid that covers all ideal points."""
    tables = []
    for index, ideal_points in enumerate(posterior.ideal_points.mean(axis=0).T):
        grid = np.linspace(ideal_points.min() - 1.5, ideal_points.max() + 1.5, DENSITY_GRID_SIZE)
        mean, sd = posterior.regime_mean[:, None, :, index], posterior.regime_sd[:, None, :, index]
        densities = np.exp(-0.5 * ((grid[:, None] - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
        columns = summarize_draws("density", np.matvec(densities, posterior.regime_share))
        tables.append(pl.DataFrame({"dimension": index + 1, "ideal_point": grid, **columns}))
    return pl.concat(tables)


def build_roll_calls_table(chamber: Chamber, posterior: Posterior) -> pl.DataFrame:
    """Return the mean cutpoints and loadings in `posterior`, with a row per roll call of `chamber` and dimension."""
    roll_calls = chamber.roll_calls.with_columns(
        lower_cutpoint=posterior.lower_cutpoints.mean(axis=0, dtype=float),
        upper_cutpoint=posterior.upper_cutpoints.mean(axis=0, dtype=float),
    )
    return _repeat_by_dimension(roll_calls, posterior).with_columns(
        loading=posterior.loadings.ravel(),
        discrimination=posterior.discriminations.mean(axis=0, dtype=float).ravel(),
    )


def build_salient_loadings(chamber: Chamber, posterior: Posterior) -> pl.DataFrame:
    """Return the roll calls of `chamber` with loading x salience from `posterior`, in a column per dimension."""
    products = posterior.loadings * posterior.salience.mean(axis=0)[chamber.period_index]
    columns = {str(dimension): column for dimension, column in enumerate(products.T, 1)}
    return chamber.roll_calls.select("roll_call", "period", "description", **columns)


def _repeat_by_dimension(frame: pl.DataFrame, posterior: Posterior) -> pl.DataFrame:
    dimensions = pl.DataFrame({"dimension": np.arange(1, posterior.salience.shape[2] + 1, dtype=np.int32)})
    return frame.join(dimensions, how="cross", maintain_order="left_right")
