"""Check that the headline follows a simulated divide, and ignores party size, speech length and period size."""

import numpy as np
import polars as pl

from dissensus import measure_speeches
from dissensus.simulation.speeches import simulate_parliament
from validation.metric import Metric

SEEDS = (11, 12, 13)


def _get_headline(run, table="polarization"):
    return run.frame(table).filter(measure="new_speaker_accuracy")


def check_confounders():
    """Yield the headline's change when one confounder changes, and the divide does not."""
    for seed in SEEDS:
        speeches = simulate_parliament([0.5] * 4, speakers_per_party=80, n_words=400, seed=seed).speeches
        random_values = pl.Series(np.random.default_rng(seed).random(speeches.height))
        session, is_right = pl.col("session"), pl.col("party") == "right"
        is_dominant = (session == "2004") & is_right & (random_values < 0.6)
        speeches = speeches.with_columns(
            text=pl.when(session == "2003")
            .then(pl.col("text").str.split(" ").list.head(20).list.join(" "))
            .otherwise("text"),
            speaker_id=pl.when(is_dominant).then(pl.lit("member-160")).otherwise("speaker_id"),
        ).remove((session == "2002") & is_right & (random_values > 0.3))
        series = _get_headline(measure_speeches(speeches.drop("speaker"), seed=seed, workers=1))
        half_widths = (series["high"] - series["low"]) / 2
        for index, name in enumerate(("party share", "speech length", "a dominant speaker"), 1):
            difference = series["value"][index] - series["value"][0]
            label = f"seed {seed}: effect of {name} ({difference:+.3f}), in interval half-widths"
            yield Metric(label, abs(difference) / np.hypot(half_widths[0], half_widths[index]), at_most=1)
        yield Metric(f"seed {seed}: width with a dominant speaker", half_widths[3] / half_widths[0], 0.7, 1.4)


def check_tiny_periods():
    """Yield the effect of three periods of 60 speeches on a fourth of about 1,600."""
    for seed in SEEDS:
        speeches = simulate_parliament([0.5] * 4, speakers_per_party=80, n_words=400, seed=seed).speeches
        is_main = pl.col("session") == "2002"
        speeches = speeches.filter(is_main | (pl.int_range(pl.len()).over("session") < 60))
        series, alone = (
            _get_headline(measure_speeches(rows, seed=seed, workers=1))
            for rows in (speeches, speeches.filter(is_main))
        )
        yield Metric(f"seed {seed}: full periods", (~series["thin"]).sum(), 1, 1)
        difference = series.filter(period="2002")["value"].item() - alone["value"].item()
        yield Metric(f"seed {seed}: difference from the period alone", difference, -0.02, 0.02)


def check_steady_trend():
    """Yield the lower bound of the trend of a growing divide, and whether the first finding reports it."""
    for seed in SEEDS:
        speeches = simulate_parliament(np.linspace(0.3, 0.7, 12), n_words=400, seed=seed).speeches
        run = measure_speeches(speeches, seed=seed, workers=1)
        trend = _get_headline(run, "changes").filter(kind="trend")
        yield Metric(f"seed {seed}: lower bound of the trend", trend["low"].item(), at_least=0)
        yield Metric(f"seed {seed}: the first finding says 'rose'", " rose " in run.summary()[0], at_least=1)
