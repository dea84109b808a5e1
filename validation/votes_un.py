"""Validate the vote model on UN votes: prediction, stability, published estimates and the paper's claims."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl

from dissensus.io import read_votes
from dissensus.settings.votes import VoteSettings
from dissensus.votes import build_chamber, fit_vote_model
from dissensus.votes.inference.nuts import ATTEMPTS
from validation.metric import Metric, get_data_path
from validation.votes_recovery import (
    THREAD_COUNT,
    compute_bloc_agreement,
    fit_vote_table,
    measure_cpu_time,
)

SEEDS = (1, 2, 3)
MOVES = (("Cuba", 1958, 1962), ("Chile", 1969, 1972), ("Nicaragua", 1978, 1981))


@cache
def read_dataset(directory):
    """Return the canonical votes in `directory` under DISSENSUS_TEST_DATA."""
    with TemporaryDirectory() as temporary_directory:
        return read_votes([get_data_path(directory)], VoteSettings(), Path(temporary_directory)).data


@cache
def fit_un_votes(seed):
    """Return the UN fit for `seed`, with `cpu_seconds` and without the large `distances` table.

    Seed 1 is a default run. Other seeds have one fit, which leaves their 3,000 held-out votes out of every table.
    """
    settings = VoteSettings()
    chamber = replace(build_chamber(read_dataset("votes/unga"), settings, seed), is_holdout_sampled=seed == 1)
    result, seconds = measure_cpu_time(lambda: fit_vote_model(chamber, settings, seed, THREAD_COUNT))
    result.diagnostics["cpu_seconds"] = seconds
    del result.tables["distances"]
    return result


def check_prediction():
    """Yield the hold-out scores and costs of three seeds."""
    scores = [fit_un_votes(seed).diagnostics for seed in SEEDS]
    yield Metric(
        "three hold-outs: mean sampled macro F1", np.mean([s["macro_f1"] for s in scores]), at_least=0.78
    )
    yield Metric("three hold-outs: mean log loss", np.mean([s["log_loss"] for s in scores]), at_most=0.42)
    for seed, diagnostics in zip(SEEDS, scores, strict=True):
        for name in ("cpu_seconds", "iterations", "n_dimensions", "n_blocs"):
            yield Metric(f"seed {seed}: {name}", diagnostics[name])


def compute_agreement(first, second):
    """Compare the tables `first` and `second`, in the order of `check_stability`'s names."""
    blocs = (tables["period_blocs"].partition_by("period", as_dict=True) for tables in (first, second))
    first_blocs, second_blocs = blocs
    rand_indices = [
        compute_bloc_agreement(first_blocs[key], second_blocs[key])
        if key in first_blocs and key in second_blocs
        else 0
        for key in first_blocs | second_blocs
    ]
    columns = (
        ("dimensionality", "effective_dimensions"),
        ("dimensionality", "entropy"),
        ("positions", "position"),
    )
    return *(
        np.corrcoef(first[table][name], second[table][name])[0, 1] for table, name in columns
    ), np.median(rand_indices)


def check_stability():
    """Yield the similarity of fits with all votes and with 3,000 fewer, on other seeds."""
    names = (
        "effective dimensions, r",
        "entropy, r",
        "positions, r",
        "median period's blocs, adjusted Rand index",
    )
    for seed in SEEDS[1:]:
        values = compute_agreement(fit_un_votes(1).tables, fit_un_votes(seed).tables)
        for name, value, threshold in zip(names, values, (0.95, 0.95, 0.95, 0.8), strict=True):
            yield Metric(f"seed {seed}, 3,000 votes fewer: {name}", value, at_least=threshold)


def check_history():
    """Yield whether blocs and the leading dimension of 1962 agree with the history of the Cold War."""
    for seed in SEEDS:
        for metric in compare_with_history(fit_un_votes(seed)):
            yield replace(metric, name=f"seed {seed}: {metric.name}")


def compare_with_history(result):
    """Yield the metrics of `check_history` for the fit `result`."""
    for first, second, year, expected in (
        ("POL", "RUS", 1980, 1),
        ("POL", "RUS", 2010, 0),
        ("TWN", "CUB", 1965, 0),
    ):
        blocs = result.tables["period_blocs"].filter(period=str(year))
        is_shared = blocs.filter(iso3=first)["bloc"].item() == blocs.filter(iso3=second)["bloc"].item()
        yield Metric(
            f"{first} and {second} share a bloc in {year}", is_shared, at_least=expected, at_most=expected
        )
    dimension = result.tables["salience"].filter(period="1962").sort("mean")["dimension"][-1]
    poles = result.poles.filter(dimension=dimension).select("negative_pole", "positive_pole").row(0)
    east = {
        "Russia",
        "Ukraine",
        "Belarus",
        "Poland",
        "Hungary",
        "Czechoslovakia",
        "Bulgaria",
        "Romania",
        "Albania",
    }
    east |= {"Mongolia", "Cuba", "German Democratic Republic"}
    west = {
        "United States",
        "United Kingdom",
        "France",
        "Belgium",
        "Netherlands",
        "Luxembourg",
        "Portugal",
        "Canada",
    }
    west |= {"Australia", "New Zealand", "Italy", "Federal Republic of Germany"}
    negative, positive = (set(re.split("[,;] ", pole)) for pole in poles)
    count = max(
        min(len(one & east), len(other & west)) for one, other in ((negative, positive), (positive, negative))
    )
    yield Metric(f"1962: {' vs. '.join(poles)}: states of East and of West", count, at_least=2)


def join_published_positions(positions):
    """Return `positions` with Bailey, Strezhnev and Voeten's ideal points as `published`."""
    path = get_data_path("reference/bailey-strezhnev-voeten/IdealpointestimatesAll_Apr2020.csv")
    published = pl.read_csv(path, encoding="utf8-lossy", null_values="NA").select(
        voter_name="Countryname", period=(pl.col("session") + 1945).cast(pl.String), published="IdealPoint"
    )
    return positions.join(published, on=["voter_name", "period"])


def check_published_positions():
    """Yield the correlations with published ideal points: pooled, within years, within countries and of changes."""
    r, columns = pl.corr("position", "published").alias("r"), pl.col("position", "published")
    joined = join_published_positions(fit_un_votes(1).tables["positions"])
    pooled = joined.select(r).item()
    yield Metric("Bailey, Strezhnev and Voeten: pooled |r|", abs(pooled), at_least=0.9)
    standardized = (
        joined.with_columns(pl.col("position") * np.sign(pooled), year=pl.col("period").cast(int))
        .with_columns(((columns - columns.mean()) / columns.std()).over("year"))
        .sort("year")
    )
    by_year = standardized.group_by("year").agg(r)["r"]
    yield Metric("  median r within a year", by_year.median(), at_least=0.96)
    yield Metric("  lowest r of any year, negative if flipped", by_year.min(), at_least=0)
    by_country = standardized.group_by("voter").agg(r, pl.len()).filter(pl.col("len") >= 10)["r"]
    yield Metric("  standardized within year: median r within a country", by_country.median(), at_least=0.87)
    changes = standardized.with_columns(pl.col("position", "published", "year").diff().over("voter")).filter(
        year=1
    )
    yield Metric("  r of one-year changes", changes.select(r).item(), at_least=0.6)
    for country, first, last in MOVES:
        move = (
            standardized.filter(pl.col("year").is_in([first, last]), voter_name=country)
            .select(columns.diff())
            .row(1)
        )
        yield Metric(f"  share of their move: {country}, {first} to {last}", move[0] / move[1], at_least=0.5)


def check_shifts():
    """Yield whether the shifts include known changes of regime, and agree in sign with published changes."""
    tables = fit_un_votes(1).tables
    shifts, joined = tables["shifts"], join_published_positions(tables["positions"])
    yield Metric("shifts", shifts.height)
    yield Metric("  share of voter-periods", shifts.height / tables["positions"].height, at_most=0.05)
    sign = np.sign(joined.select(pl.corr("position", "published")).item())
    changes = joined.sort("period").select("period", "voter", pl.col("published").diff().over("voter"))
    agreement = shifts.join(changes, on=["period", "voter"]).select(
        pl.col("change") * pl.col("published") * sign > 0
    )
    yield Metric("  share with the sign of the published change", agreement.mean().item(), at_least=0.9)
    for country, first, last in (*MOVES, ("Iran", 1978, 1980), ("Poland", 1988, 1991)):
        rows = shifts.filter(pl.col("period").cast(int).is_between(first + 1, last), voter_name=country)
        yield Metric(f"  {country}, {first} to {last}", rows.height, at_least=1)


def check_paper_claims():
    """Yield the paper's reported statistics for the default and the paper preset."""
    for name, settings in (("default", {}), ("paper preset", {"preset": "paper"})):
        result = fit_vote_table(read_dataset("votes/unga-2015"), thread_count=THREAD_COUNT, **settings)
        salience, years = result.tables["salience"], result.tables["dimensionality"].filter(~pl.col("thin"))
        year = pl.col("period").cast(int)
        late, cold_war = years.filter(year >= 2000), years.filter(year < 1989)
        f1 = dict(result.tables["holdout_f1"].group_by("label").agg(pl.mean("f1")).rows())
        figures = {
            "dimensions that ever pass 0.05 (paper: 6)": salience.filter(pl.col("mean") > 0.05)[
                "dimension"
            ].n_unique(),
            "F1 of yes (above 0.7)": f1["yes"],
            "F1 of no (above 0.7)": f1["no"],
            "F1 of abstain (0.55 to 0.6)": f1["abstain"],
            "macro F1 (0.70)": f1["macro"],
            "log loss": result.diagnostics["log_loss"],
            "year of highest entropy (1995)": int(years.sort("entropy")["period"][-1]),
            "median active dimensions from 2000 (2)": late["active_dimensions"].median(),
            "median effective dimensions from 2000": late["effective_dimensions"].median(),
            "median effective dimensions before 1989": cold_war["effective_dimensions"].median(),
            "lowest entropy from 2000": late["entropy"].min(),
            "lowest entropy before 1989 (higher than that)": cold_war["entropy"].min(),
            "iterations": result.diagnostics["iterations"],
        }
        for label, value in figures.items():
            yield Metric(f"{name}: {label}", value)


def select_nuts_subset(votes):
    """Return the `votes` of every fifth country on every third roll call from 1983 to 1985: few enough for NUTS."""
    votes = votes.filter(pl.col("date").dt.year().is_between(1983, 1985))
    return votes.filter(
        pl.col(name).is_in(votes[name].unique().sort()[::stride].implode())
        for name, stride in (("voter", 5), ("roll_call", 3))
    )


def check_intervals_against_nuts():
    """Yield the differences between ADVI and NUTS on a subset of the UN votes, with their thresholds."""
    votes = select_nuts_subset(read_dataset("votes/unga"))
    # Only the long attempt runs, without its limits, so that all values are reported. R-hat has a threshold below.
    with patch.multiple(
        "dissensus.votes.inference.nuts", ATTEMPTS=ATTEMPTS[-1:], MAX_R_HAT=np.inf, MAX_DIVERGENT_SHARE=1
    ):
        advi, nuts = (
            fit_vote_table(votes, thread_count=THREAD_COUNT, holdout=0, dimensions=3, method=method)
            for method in ("advi", "nuts")
        )
    yield Metric("a fifth of states, a third of roll calls, 1983 to 1985: votes", votes.height)
    yield Metric("  dimensions, of at most three", advi.diagnostics["n_dimensions"])
    for table, column in (
        ("positions", "position"),
        ("salience", "mean"),
        ("distances", "distance"),
        ("ideal_points", "mean"),
    ):
        approximate, reference = advi.tables[table], nuts.tables[table]
        width = reference["high"] - reference["low"]
        yield Metric(
            f"{table}: median width of ADVI's intervals over NUTS's",
            ((approximate["high"] - approximate["low"]) / width).median(),
            at_least=0.8,
            at_most=1.25,
        )
        yield Metric(
            f"{table}: median difference of means, in NUTS's widths",
            ((approximate[column] - reference[column]).abs() / width).median(),
            at_most=0.25,
        )
    ratios = advi.tables["distances"]["distance"] / nuts.tables["distances"]["distance"]
    yield Metric("distances: median of ADVI's over NUTS's", ratios.median())
    approximate, reference = (
        fit.tables["position_draws"]
        .with_columns(pl.col("position").diff().over("draw", "voter"))
        .group_by("period", "voter", maintain_order=True)
        .agg(pl.std("position"))["position"]
        for fit in (advi, nuts)
    )
    yield Metric(
        "changes of position: median SD over NUTS's",
        (approximate / reference).median(),
        at_least=0.8,
        at_most=1.25,
    )
    approximate, reference = advi.tables["positions"], nuts.tables["positions"]
    scale = approximate["position"].std() / reference["position"].std()
    yield Metric("positions: spread over voters, ADVI's over NUTS's", scale, at_least=0.8, at_most=1.25)
    yield Metric(
        "positions: r between the two",
        np.corrcoef(approximate["position"], reference["position"])[0, 1],
        at_least=0.99,
    )
    yield Metric("NUTS: highest R-hat of positions", nuts.diagnostics["position_r_hat"], at_most=1.05)
    yield Metric("NUTS: highest R-hat, with logits", nuts.diagnostics["r_hat"])
    yield Metric("NUTS: divergences", nuts.diagnostics["divergences"])
    steps, ess = nuts.diagnostics["leapfrog_steps"], nuts.diagnostics["effective_sample_size"]
    yield Metric("NUTS: gradients per effective draw, for the worst quantity", steps / ess)
