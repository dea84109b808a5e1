"""Checks of the fit statistics, the division reader, and the agreement of speeches with votes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from lxml import etree
from scipy.special import expit

from dissensus.agreement import measure_agreement
from dissensus.io import read_votes
from dissensus.settings import VoteSettings
from dissensus.simulation.members import simulate_members
from dissensus.store.runs import Run
from validation.metric import Metric, get_data_path
from validation.runs import run_in_process

SCENARIOS = ("plain", "small parties", "activity", "outliers", "no party signal")


def simulate_agreement(scenario: str, agreement: float, seed: int) -> pl.DataFrame:
    """Return the result of `measure_agreement` for one of `SCENARIOS`, with a planted `agreement` within parties."""
    rng = np.random.default_rng(seed)
    truth = simulate_members((15, 25) if scenario == "small parties" else (60, 90), agreement, rng)
    position, size = truth.members["position"].to_numpy(), truth.members.height
    vote_counts = rng.integers(60, 100, size)
    if scenario == "activity":  # Active members also vote more, and few votes shrink an estimate toward zero.
        vote_counts = np.ceil(40 * truth.members["activity"].to_numpy() ** 0.5)
        position = position * vote_counts / (vote_counts + 40)
    elif scenario == "outliers":
        position = position + 0.3 * rng.standard_t(2, size)
    elif scenario == "no party signal":
        position = rng.permutation(position)
    counts = truth.sample_counts(2000, rng)
    members = truth.members.with_columns(position=position, n_votes=vote_counts)
    return measure_agreement(members, counts, np.ones(counts.shape[1]), seed)[1]


def check_agreement_intervals() -> Iterator[Metric]:
    """Within parties, the interval should hold zero without agreement, and exclude it with agreement."""
    for scenario in SCENARIOS:
        rows = pl.concat(simulate_agreement(scenario, 0, seed) for seed in range(200))
        rows = rows.with_columns(holds_zero=pl.lit(0).is_between("low", "high"))
        for label, is_scope in (
            ("all parties", pl.col("party").is_null()),
            ("one party", pl.col("party").is_not_null()),
        ):
            share = rows.filter("is_within", is_scope)["holds_zero"].to_numpy().mean()
            yield Metric(f"{scenario}, {label}: share of intervals that hold zero", share, at_least=0.9)
    for agreement, bound in ((0.4, None), (0.8, 0.9)):
        rows = pl.concat(simulate_agreement("plain", agreement, seed) for seed in range(100))
        share = (rows.filter("is_within", pl.col("party").is_null())["low"] > 0).to_numpy().mean()
        yield Metric(f"planted agreement of {agreement}, 150 members: share found", share, at_least=bound)


def check_division_counts() -> Iterator[Metric]:
    """Compare the votes of each sample division with its lists and its `divisioncount`.

    The Commons' count omits the tellers. Their lists of 2023 differ from the tellers' counts by up to three names.
    """
    root = get_data_path("formats/parlparse")
    for body, name, codes, max_difference in (
        ("commons", "debates2009-10-27d.xml", {"yes": ("aye", "ayes"), "no": ("no", "noes")}, 0),
        ("commons", "debates2023-03-28d.xml", {"yes": ("aye", "ayes"), "no": ("no", "noes")}, 3),
        ("lords", "daylord2023-03-01b.xml", {"yes": ("content",) * 2, "no": ("not-content",) * 2}, 0),
    ):
        with tempfile.TemporaryDirectory() as directory:
            rows = read_votes([root / body / name], VoteSettings(), Path(directory))
        differences = []
        for division in etree.parse(root / body / name).iter("division"):
            for vote, (code, attribute) in codes.items():
                count = rows.data.filter(roll_call=division.get("id"), vote=vote).height
                listed = division.findall(f"*/*[@vote='{code}']")
                tellers = sum(body == "commons" and voter.get("teller") == "yes" for voter in listed)
                printed = int(division.find("divisioncount").get(attribute))
                differences.append((count - len(listed), count - tellers - printed))
        from_lists, from_counts = np.abs(differences).max(axis=0)
        yield Metric(f"{name}: largest difference from a list of names", from_lists, at_most=0)
        yield Metric(f"{name}: largest difference from a count", from_counts, at_most=max_difference)
        yield Metric(f"{name}: notices", len(rows.notices), *[int(max_difference > 0)] * 2)
        yield Metric(
            f"{name}: share with a party", rows.data["party"].count() / rows.data.height, at_least=0.99
        )


def recompute_fit(run: Run, votes: pl.DataFrame) -> pl.DataFrame:
    """Return `period`, `classification`, `apre` and `gmp` from `votes` and the published parameters of `run`."""
    utilities = (
        votes.select("roll_call", "voter", "vote")
        .join(run.frame("roll_calls"), on="roll_call")
        .join(run.frame("ideal_point_paths"), on=["period", "voter", "dimension"])
        .group_by("period", "roll_call", "voter", "vote", "lower_cutpoint", "upper_cutpoint")
        .agg(utility=(pl.col("mean") * pl.col("discrimination")).sum())
    )
    rows = []
    for (period,), frame in utilities.group_by("period"):
        no, yes = (
            expit(frame["lower_cutpoint"] - frame["utility"]),
            expit(frame["utility"] - frame["upper_cutpoint"]),
        )
        probabilities = np.array([no, 1 - no - yes, yes])
        cast = frame["vote"].replace_strict({"no": 0, "abstain": 1, "yes": 2}).to_numpy()
        errors = (probabilities.argmax(axis=0) != cast).sum()
        majority = frame.group_by("roll_call", "vote").len().group_by("roll_call").max()["len"].sum()
        gmp = np.exp(np.log(probabilities[cast, np.arange(len(cast))]).mean())
        rows.append((period, 1 - errors / len(cast), 1 - errors / (len(cast) - majority), gmp))
    return pl.DataFrame(rows, ["period", "classification", "apre", "gmp"], orient="row")


def measure_fit_difference(run: Run, votes: pl.DataFrame) -> float:
    """Return the largest difference between the periods of `vote_fit` in `run` and `recompute_fit` on `votes`."""
    expected = recompute_fit(run, votes).sort("period")
    actual = run.frame("vote_fit").filter(level="period").select(expected.columns).sort("period")
    return np.abs(actual.drop("period").to_numpy() - expected.drop("period").to_numpy()).max()


def evaluate_lords(run: Run) -> Iterator[Metric]:
    """Score `run`, a default run on the speeches and the votes of the Lords."""
    speeches = pl.read_parquet(get_data_path("speeches/lords"), columns=["speaker_id", "session", "date"])
    votes = pl.read_parquet(get_data_path("votes/lords"))
    yield Metric(
        "largest difference in classification, APRE or GMP", measure_fit_difference(run, votes), at_most=1e-6
    )
    sessions = speeches.group_by("session").agg(start=pl.min("date"), end=pl.max("date"))
    voters = votes.join_where(sessions, pl.col("date") >= pl.col("start"), pl.col("date") <= pl.col("end"))
    in_both = speeches.join(
        voters, left_on=["speaker_id", "session"], right_on=["voter", "session"], how="semi"
    )
    members, counts = run.frame("members"), run.join_metadata
    shared_count = len(set(speeches["speaker_id"]) & set(votes["voter"]))
    yield Metric("people joined", counts["n_joined"])
    share = in_both["speaker_id"].unique().is_in(members["speaker_id"].implode()).to_numpy().mean()
    yield Metric("share of those who spoke and voted in one session", share, at_least=0.95)
    yield Metric("share of those in both inputs, in any sessions", counts["n_joined"] / shared_count)
    main_parties = members.filter(pl.col("party").is_in(["conservative", "labour"]))
    for label, rows in (("all", main_parties), ("not thin", main_parties.filter(~pl.col("thin")))):
        correlation = rows.select(pl.corr("position", "speech_position")).item()
        yield Metric(f"Conservative and Labour peers, {label}: r", correlation, at_least=0.4)
    within = run.frame("speech_vote_agreement").filter(scope="within parties")
    for period, *values in within.select("period", "correlation", "low", "high").iter_rows():
        yield Metric(f"r within parties, {period} ({values[1]:.2f} to {values[2]:.2f})", values[0])


def check_lords() -> Iterator[Metric]:
    """Join the speeches of the House of Lords to its divisions."""
    with tempfile.TemporaryDirectory() as store:
        speeches, votes = get_data_path("speeches/lords"), get_data_path("votes/lords")
        yield from evaluate_lords(run_in_process(store, speeches=[speeches], votes=[votes]))
