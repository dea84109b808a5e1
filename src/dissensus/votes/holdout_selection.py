"""Select the votes to hold out: those that the user lists, or a stratified random sample."""

import numpy as np
import polars as pl

from dissensus.errors import InputError


def mark_holdout(votes: pl.DataFrame, holdout: pl.DataFrame | None) -> pl.Series:
    """Return a mask of the rows of `votes` that `holdout` lists. Raises InputError if one is not in `votes`."""
    key = ["roll_call", "voter"]
    if holdout is None:
        return pl.repeat(False, votes.height, eager=True)
    if missing := [name for name in key if name not in holdout.columns]:
        raise InputError(f"votes.holdout_file needs a column {' and a column '.join(missing)}.")
    if holdout.is_empty():
        raise InputError("votes.holdout_file lists no vote. To disable the hold-out, set votes.holdout = 0.")
    requested = holdout.select(pl.col(key).cast(pl.String)).unique()
    unmatched = requested.join(votes, on=key, how="anti").sort(key)
    if unmatched.height:
        roll_call, voter = unmatched.row(0)
        raise InputError(
            f"{unmatched.height:,} rows of votes.holdout_file match no vote that was cast, "
            f"such as roll call {roll_call!r} with voter {voter!r}."
        )
    marked = votes.select(key).join(
        requested.with_columns(is_held_out=True), on=key, how="left", maintain_order="left"
    )
    return marked["is_held_out"].fill_null(False)


def sample_holdout(vote: np.ndarray, size_per_class: int, seed: int) -> np.ndarray:
    """Return a mask, drawn with `seed`, of up to `size_per_class` and at most 5% of each code in `vote`."""
    rng = np.random.default_rng(seed)
    is_held_out = np.zeros(len(vote), bool)
    for code in np.unique(vote):
        candidates = np.flatnonzero(vote == code)
        is_held_out[rng.choice(candidates, min(size_per_class, len(candidates) // 20), replace=False)] = True
    return is_held_out
