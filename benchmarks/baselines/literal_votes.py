"""Fit the literal vote model with Stan's default ADVI: `literal_votes.py EXECUTABLE VOTES HOLDOUT OUTPUT`."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from cmdstanpy import CmdStanModel
from scipy.special import expit
from sklearn.metrics import f1_score, log_loss

DIMENSIONS = REGIMES = 20
DRAWS = 200  # Stan's default of 1,000 would spend minutes on writing and reading them.


def add_indices(votes):
    """Add the 1-based Stan indices of voter (s), roll call (r), year (y) and vote (v) to `votes`."""
    return votes.with_columns(
        s=pl.col("voter").rank("dense"),
        r=pl.col("roll_call").rank("dense"),
        y=pl.col("date").dt.year().rank("dense"),
        v=pl.col("vote").replace_strict({"no": 1, "abstain": 2, "yes": 3}),
    ).sort("r", "s")


def build_stan_data(votes, training):
    """Return the data block for the rows in `training`, with sizes from all `votes`."""
    return {
        "N": training.height,
        "S": votes["s"].max(),
        "R": votes["r"].max(),
        "Y": votes["y"].max(),
        "D": DIMENSIONS,
        "K": REGIMES,
        "vote": training["v"].to_numpy(),
        "voter": training["s"].to_numpy(),
        "roll_call": training["r"].to_numpy(),
        "year": votes.unique("r").sort("r")["y"].to_numpy(),
    }


def score_holdout(draws, held_out):
    """Return the macro F1 of predictions sampled from each of `draws`, and the log loss, on the `held_out` votes."""
    s, r, y, vote = held_out.select("s", "r", "y", "v").to_numpy().T - 1
    rng, probabilities, scores = np.random.default_rng(1), 0, []
    for theta, beta, rho, cutpoints in zip(
        *map(draws.get, ("theta", "beta", "rho", "cutpoints")), strict=True
    ):
        cumulative = expit(cutpoints[r] - (theta[s] * beta[r] * rho[y]).sum(axis=1, keepdims=True))
        probabilities += np.diff(cumulative, prepend=0, append=1) / DRAWS
        scores.append(f1_score(vote, (rng.random((len(vote), 1)) > cumulative).sum(axis=1), average="macro"))
    return {"macro F1": np.mean(scores), "log loss": log_loss(vote, probabilities.clip(0, 1))}


def main(executable, votes_path, holdout_path, output_directory):
    """Fit the votes outside the hold-out, write the salience to `output_directory`, and print the scores."""
    votes, holdout = add_indices(pl.read_parquet(votes_path)), pl.read_parquet(holdout_path)
    key = ["roll_call", "voter"]
    os.environ["STAN_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    fit = CmdStanModel(exe_file=executable).variational(
        build_stan_data(votes, votes.join(holdout, on=key, how="anti")),
        seed=1,
        draws=DRAWS,
        output_dir=output_directory,
        require_converged=False,
        show_console=True,
    )
    draws = {name: fit.stan_variable(name) for name in ("theta", "beta", "rho", "cutpoints")}
    mean, (low, high) = draws["rho"].mean(axis=0), np.quantile(draws["rho"], [0.05, 0.95], axis=0)
    year, dimension = np.indices(mean.shape) + 1
    salience = {"year": year, "dimension": dimension, "mean": mean, "low": low, "high": high}
    pl.DataFrame({name: values.ravel() for name, values in salience.items()}).write_parquet(
        Path(output_directory, "salience.parquet")
    )
    scores = score_holdout(draws, votes.join(holdout, on=key, how="semi"))
    print(json.dumps(scores | {"dimensions above 0.05": int((mean > 0.05).any(axis=0).sum())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
