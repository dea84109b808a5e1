"""Compare the log density of the benchmark's literal vote model with SciPy. Compilation takes about a minute."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from cmdstanpy import write_stan_json
from scipy import stats
from scipy.special import expit, logsumexp

from benchmarks.cases.votes import compile_literal_model
from validation.metric import Metric


def _break_sticks(sticks: np.ndarray) -> np.ndarray:
    return np.append(sticks, 1) * np.cumprod(np.append(1, 1 - sticks))


def _evaluate_stan_density(data: dict, parameters: dict) -> float:
    executable, _ = compile_literal_model()
    arguments = (
        "log_prob constrained_params=parameters.json jacobian=0 data file=data.json output sig_figs=12"
    )
    with TemporaryDirectory() as directory:
        write_stan_json(f"{directory}/data.json", data)
        write_stan_json(f"{directory}/parameters.json", parameters)
        subprocess.run([executable, *arguments.split()], cwd=directory, check=True, capture_output=True)
        return pl.read_csv(Path(directory, "output.csv"), comment_prefix="#")["lp__"].item()


def check_literal_model_density() -> Iterator[Metric]:
    """Yield the relative error of the Stan program's log density at a random point, against the paper's formula."""
    rng, year = np.random.default_rng(1), np.array([0, 0, 1, 1])
    voter, roll_call = np.indices((5, 4)).reshape(2, -1)
    vote = rng.integers(3, size=20)
    theta, beta, centre = (rng.normal(size=(row_count, 3)) for row_count in (5, 4, 2))
    cutpoints, sticks = np.sort(rng.normal(size=(4, 2))), rng.uniform(0.2, 0.8, (2, 2))
    weight, spread, (alpha, tau, zeta) = np.array([0.3]), np.array([0.7, 1.5]), (1.2, 2.0, 5.0)

    rho = np.array([_break_sticks(row) for row in sticks])
    utility = (theta[voter] * beta[roll_call] * rho[year[roll_call]]).sum(axis=1, keepdims=True)
    probabilities = np.diff(expit(cutpoints[roll_call] - utility), prepend=0, append=1)
    regime_densities = stats.norm.logpdf(theta[:, None], centre, spread[:, None]).sum(axis=2)
    terms = [
        np.log(probabilities[np.arange(20), vote]),
        logsumexp(np.log(_break_sticks(weight)) + regime_densities, axis=1),
        stats.norm.logpdf([*beta, *centre]),
        stats.norm.logpdf(cutpoints, 0, 10),
        stats.beta.logpdf(weight, 1, alpha),
        stats.beta.logpdf(sticks[0], 1, tau),
        stats.beta.logpdf(sticks[1], zeta * rho[0, :2], zeta * (1 - rho[0, :2].cumsum())),
        stats.gamma.logpdf([alpha, tau, zeta, *spread], 0.001, scale=1000),
    ]

    data = {"vote": vote + 1, "voter": voter + 1, "roll_call": roll_call + 1, "year": year + 1}
    data |= {"N": 20, "S": 5, "R": 4, "Y": 2, "D": 3, "K": 2}
    parameters = {
        "theta": theta,
        "beta": beta,
        "cutpoints": cutpoints,
        "salience_sticks": sticks,
        "centre": centre,
    }
    parameters |= {"regime_sticks": weight, "spread": spread, "alpha": alpha, "tau": tau, "zeta": zeta}
    actual, expected = _evaluate_stan_density(data, parameters), sum(term.sum() for term in terms)
    yield Metric("relative error of the log density", abs(actual / expected - 1), at_most=1e-6)
