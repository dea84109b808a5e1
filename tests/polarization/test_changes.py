from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import linregress, ttest_rel
from statsmodels.regression.linear_model import GLS

from dissensus.polarization.breaks import find_breaks
from dissensus.polarization.changes import estimate_changes, estimate_serial_error
from dissensus.polarization.serial import (
    AUTOCORRELATIONS,
    compute_effective_length,
    fit_serial_regression,
    simulate_autoregression,
)
from validation.measures_data import build_series


def simulate_noise(count, length, autocorrelation):
    return simulate_autoregression(np.full(count, autocorrelation), length, np.random.default_rng(0))


def estimate_by_kind(series, events=None):
    return pl.DataFrame(estimate_changes(series, {}, events or {})).partition_by("kind", as_dict=True)


def test_serial_regression_matches_statsmodels():
    values, time = simulate_noise(1, 20, 0.5)[0], np.arange(20.0)
    fit = fit_serial_regression(values, time[:, None])
    for index, autocorrelation in enumerate(AUTOCORRELATIONS):
        covariance = autocorrelation ** np.abs(time[:, None] - time)
        expected = GLS(values, np.column_stack([time, np.ones(20)]), covariance).fit()
        assert fit.coefficients[index, 0] == pytest.approx(expected.params[0])
        assert fit.standard_errors[index, 0] == pytest.approx(expected.bse[0])


def test_step_matches_paired_t_test():
    rng = np.random.default_rng(0)
    scores = rng.normal(0.6, 0.2, 300) + rng.normal([[0], [0.005]], 0.03, (2, 300))
    influences = {
        period: pl.DataFrame({"speaker_id": map(str, range(300)), "influence": (row - row.mean()) / np.sqrt(300 * 299)})
        .sample(fraction=1, shuffle=True, seed=int(period))
        for period, row in zip(("2001", "2002"), scores, strict=True)
    }  # fmt: skip
    (step,) = estimate_changes(build_series(scores.mean(axis=1)), influences, {})
    expected = ttest_rel(scores[1], scores[0])
    assert (step["low"], step["high"]) == pytest.approx(tuple(expected.confidence_interval()), abs=1e-5)
    assert step["p_value"] == pytest.approx(expected.pvalue, rel=0.05)


def test_trend_is_least_squares_slope_per_decade_of_full_periods():
    values = 0.6 + 0.01 * np.arange(12) + 0.005 * simulate_noise(1, 12, 0)[0]
    series = build_series([*values, 0.1, 0.9]).with_columns(
        thin=pl.col("period") == "2013", complete=pl.col("period") != "2014"
    )
    changes = estimate_by_kind(series)
    trend = changes["trend",].row(0, named=True)
    assert trend["estimate"] == pytest.approx(10 * linregress(range(12), values).slope, rel=1e-3)
    assert (trend["label"], trend["n_periods"], trend["period"]) == ("per decade", 12, "2012")
    assert trend["low"] > 0
    assert changes["step",].select("label", "complete", "p_value").row(-1) == ("2012 to 2014", False, None)


def test_event_compares_means_without_period_that_contains_it():
    series = build_series([0.60, 0.62, 0.61, 0.99, 0.71, 0.70, 0.72])
    events = {"within": date(2004, 6, 1), "too early": date(2001, 1, 1)}
    (event,) = estimate_by_kind(series, events)["event",].iter_rows(named=True)
    assert (event["label"], event["period"], event["n_periods"]) == ("within", "2005", 6)
    assert 0 < event["low"] < event["estimate"] == pytest.approx(0.1)


def test_trend_test_holds_its_size_under_autocorrelation():
    time = np.arange(23.0)
    fits = [
        (linregress(time, values), estimate_serial_error(values, time))
        for values in simulate_noise(300, 23, 0.5)
    ]
    assert np.mean([fit.pvalue < 0.05 for fit, _ in fits]) > 0.15
    assert np.mean([error.compute_p_value(fit.slope) < 0.05 for fit, error in fits]) <= 0.07


def test_break_test_rejects_trend_and_accepts_step():
    noise, time = simulate_noise(1, 16, 0)[0], np.arange(16)
    assert find_breaks(noise + time).breaks
    assert not find_breaks(noise + time, max_p_value=0.05).breaks
    values = noise + 10 * (time >= 8)
    (step,) = find_breaks(values, max_p_value=0.05).breaks
    assert (step.index, step.mean_before) == (8, pytest.approx(values[:8].mean()))


def test_effective_length_matches_bartlett_formula():
    first, second = simulate_noise(2, 1000, 0.6)
    assert compute_effective_length(first, second) == pytest.approx(1000 * (1 - 0.36) / (1 + 0.36), rel=0.15)


@pytest.mark.parametrize(("last_training_size", "step_count"), [(200, 2), (120, 1)])
def test_estimate_changes_omits_step_into_unfinished_period_with_less_training(
    last_training_size, step_count
):
    series = pl.DataFrame(
        {
            "period": ["2001", "2002", "2003"],
            "period_order": [1, 2, 3],
            "value": [0.7, 0.7, 0.6],
            "complete": [True, True, False],
            "n_training": [200, 200, last_training_size],
        }
    ).with_columns(thin=False, start_date=pl.lit(None, pl.Date), end_date=pl.lit(None, pl.Date))
    assert estimate_by_kind(series)["step",].height == step_count
