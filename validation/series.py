"""Check breaks and simulations against R's strucchange and Peterson and Spirling's released results."""

import json
from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl
from statsmodels.tsa.arima_process import arma_generate_sample

from dissensus.polarization.breaks import find_breaks
from dissensus.polarization.changes import estimate_serial_error
from dissensus.simulation.experiments import classify_parliament, run_experiments
from validation.metric import Metric, get_data_path


def _expect_equal(name: str, value: float, expected: float) -> Metric:
    return Metric(name, value, expected, expected)


def check_breaks() -> Iterator[Metric]:
    """Yield the agreement with the published breaks and strucchange."""
    published = pl.read_csv(get_data_path("reference/peterson-spirling/published_series.csv"))["accuracy"]
    breaks = find_breaks(published).breaks
    yield _expect_equal("Published series: breaks", len(breaks), 3)
    for shift, expected in zip(breaks, (14, 45, 68), strict=False):
        yield _expect_equal("Published series: a break", shift.index, expected)
    reference = json.loads(get_data_path("reference/strucchange/r_reference.json").read_text())
    for name, column, digits in (("realint", "rate", 1), ("nile", "flow", 0)):
        result = find_breaks(pl.read_csv(get_data_path(f"reference/strucchange/{name}.csv"))[column])
        actual_values = [
            *np.round([result.rss, result.bic], digits).ravel(),
            *map(list, result.partitions[1:]),
        ]
        expected_values = [
            *reference[name]["rss"],
            *reference[name]["bic"],
            *reference[name]["breaks"].values(),
        ]
        mismatch_count = sum(
            actual != expected for actual, expected in zip(actual_values, expected_values, strict=True)
        )
        yield Metric(f"{name}: RSS, BIC and partitions that differ from R's", mismatch_count, at_most=0)
    yield _expect_equal("nile: start of the interval", result.breaks[0].low, 25)
    yield _expect_equal("nile: end of the interval", result.breaks[0].high, 32)
    yield Metric("nile: p-value of the break", result.breaks[0].p_value, at_most=0.05)
    for shift in breaks:
        yield Metric(f"Published series: p-value of the break at {shift.index}", shift.p_value)


def _simulate_noise(length: int, autocorrelation: float, count: int) -> np.ndarray:
    """Return `count` stationary AR(1) series of unit variance, from statsmodels' generator."""
    rng = np.random.default_rng([length, round(10 * autocorrelation)])
    scale = np.sqrt(1 - autocorrelation**2)
    return arma_generate_sample(
        [1, -autocorrelation], [1], (count, length), scale, rng.standard_normal, 1, 100
    )


def check_break_test() -> Iterator[Metric]:
    """Yield the share of series with a published break: without change, with a trend, and with a step."""
    for length, autocorrelation in product((14, 23, 79), (0, 0.5)):
        noise, time = _simulate_noise(length, autocorrelation, 300), np.linspace(0, 1, length)
        cases = {
            "no change": (noise, 0.07),
            "a steady rise of 3 SD": (noise[:100] + 3 * time, None),
            "power for a step of 4 SD": (noise[:50] + 4 * (time > 0.5), None),
        }
        for name, (series, bar) in cases.items():
            share = np.mean([bool(find_breaks(values, max_p_value=0.05).breaks) for values in series])
            yield Metric(f"{length} periods, autocorrelation {autocorrelation}: {name}", share, at_most=bar)


def check_trend_test() -> Iterator[Metric]:
    """Yield the share of series with a trend at p < 0.05. The speaker-paired test can only lower it."""
    for length, autocorrelation in product((14, 23, 79), (0, 0.5)):
        noise, time = _simulate_noise(length, autocorrelation, 1000), np.linspace(0, 1, length)
        for name, series, bar in (
            ("no change", noise, 0.07),
            ("power for a rise of 3 SD", noise + 3 * time, None),
        ):
            p_values = [
                estimate_serial_error(values, time).compute_p_value(np.polyfit(time, values, 1)[0])
                for values in series
            ]
            share = np.mean(np.less(p_values, 0.05))
            yield Metric(f"{length} periods, autocorrelation {autocorrelation}: {name}", share, at_most=bar)


def check_simulations() -> Iterator[Metric]:
    """Yield the error against the released accuracies, and the effect of noise on member probabilities."""
    released = pl.read_csv(
        get_data_path("reference/peterson-spirling/acc_sims.csv"), infer_schema_length=None
    )
    errors = [
        abs(
            classify_parliament("released", 0.5 - share, noise, 0, ["sag"]).compute_accuracy("sag") - accuracy
        )
        for share, noise, accuracy in released.select("separation", "noisefrac", "mn_sag").rows()
    ]
    yield Metric(
        f"Mean absolute error from the released SAG accuracy, {len(errors)} settings",
        np.mean(errors),
        None,
        0.015,
    )
    for (variant,), rows in run_experiments(separations=()).noise.group_by("variant", maintain_order=True):
        for name, bound in (("gap", {"at_most": 1}), ("variance", {"at_least": 1})):
            yield Metric(f"{variant}: {name} at noise 0.1", rows[name][0])
            yield Metric(f"{variant}: {name} at noise 0.9", rows[name][-1])
            yield Metric(
                f"{variant}: ratio of noise 0.9 to noise 0.1", rows[name][-1] / rows[name][0], **bound
            )
