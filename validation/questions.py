"""Checks of the whole chamber, groups within strata, topics and turnover, on simulations with a known answer."""

import time

import numpy as np
import polars as pl

from dissensus import measure_speeches
from validation.metric import Metric
from validation.questions_data import simulate_parties, simulate_sexes, simulate_topics, simulate_turnover

SEEDS = range(20)


def compute_coverage(table, truth):
    """Return the share of the intervals in `table` that contain `truth`."""
    return table.select((pl.col("low").le(truth) & pl.col("high").ge(truth)).mean()).item()


def check_three_parties():
    """Three parties on a line come out in order, and a chamber without a divide reads 0.5."""
    orders, nulls = [], []
    for seed in SEEDS:
        speeches = simulate_parties({"a": 0.3, "b": -0.3, "c": 0}, (40, 30, 15), seed=seed)
        orders.append(measure_speeches(speeches).frame("party_map").sort("x")["party"][1] == "c")
        speeches = simulate_parties(dict.fromkeys("abcd", 0), (40, 30, 20, 15), seed=seed)
        nulls.append(measure_speeches(speeches).frame("chamber_polarization"))
    yield Metric("Share of maps with the centre party in the middle", np.mean(orders), at_least=0.95)
    yield Metric("No divide: mean chamber value", pl.concat(nulls)["value"].mean(), 0.48, 0.52)
    yield Metric("No divide: coverage of 0.5", compute_coverage(pl.concat(nulls), 0.5), at_least=0.85)


def check_eight_parties_cost():
    """A default run on eight parties costs far less than 28 runs on one pair."""
    speeches = simulate_parties(
        dict(zip("abcdefgh", np.linspace(-0.5, 0.5, 8), strict=True)), 50, (2001, 2002, 2003)
    )
    seconds = []
    for parties in (["a", "b"], ["a", "b"], []):  # The first run loads the compiled kernels.
        start_time = time.process_time()
        measure_speeches(speeches, parties=parties, workers=1)
        seconds.append(time.process_time() - start_time)
    yield Metric("CPU time of eight parties, relative to one pair", seconds[2] / seconds[1], at_most=10)


def check_sex_within_party():
    """Sex has no effect but is correlated with party; and a planted effect of sex is found."""

    def measure_sex_accuracy(effect, **settings):
        runs = (
            measure_speeches(simulate_sexes(effect, seed=seed), group="sex", **settings) for seed in SEEDS
        )
        return pl.concat(run.frame("polarization").filter(measure="new_speaker_accuracy") for run in runs)

    yield Metric(
        "No effect, without within: mean value", measure_sex_accuracy(0)["value"].mean(), at_least=0.6
    )
    null = measure_sex_accuracy(0, within="party")
    yield Metric("No effect, within party: mean value", null["value"].mean(), 0.48, 0.52)
    yield Metric("No effect, within party: coverage of 0.5", compute_coverage(null, 0.5), at_least=0.85)
    planted = measure_sex_accuracy(0.5, within="party")
    yield Metric("Planted effect: share of intervals above 0.5", (planted["low"] > 0.5).mean(), at_least=0.95)


def check_topics():
    """Only the planted topic is polarized."""
    runs = (
        measure_speeches(simulate_topics({"tax": 0.6, "farms": 0, "roads": 0}, seed=seed), topics="area")
        for seed in SEEDS
    )
    table = pl.concat(run.frame("topic_polarization") for run in runs)
    planted, others = table.filter(topic="tax"), table.remove(topic="tax")
    yield Metric("Planted topic: share of intervals above 0.5", (planted["low"] > 0.5).mean(), at_least=0.95)
    yield Metric("Other topics: mean value", others["value"].mean(), 0.48, 0.52)
    yield Metric("Other topics: coverage of 0.5", compute_coverage(others, 0.5), at_least=0.85)


def check_turnover():
    """Pure replacement and pure adaptation are attributed to the right component, when half the speakers change."""
    for cause, separations in (("replacement", (0.3, 0.3, 1.2)), ("adaptation", (0.3, 0.8, 0.8))):
        table = pl.concat(
            measure_speeches(simulate_turnover(*separations, seed=seed)).frame("turnover") for seed in SEEDS
        )
        right, wrong = table.filter(component=cause), table.remove(component=cause)
        shares = right["estimate"] / (right["estimate"] + wrong["estimate"])
        yield Metric(
            f"Pure {cause}: its share of the mean step",
            right["estimate"].sum() / table["estimate"].sum(),
            0.8,
            1.2,
        )
        yield Metric(f"Pure {cause}: share of simulations that give it at least 80%", (shares >= 0.8).mean())
        yield Metric(
            f"Pure {cause}: coverage of 0 by the other component", compute_coverage(wrong, 0), at_least=0.85
        )
