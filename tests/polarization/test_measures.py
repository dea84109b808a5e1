from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from dissensus.polarization import (
    SamplingDesign,
    get_unmeasurable_reason,
    measure_period,
    measure_transfer,
    training_samples,
)
from dissensus.polarization.measures import INFLUENCE_TABLE, MAIN_MEASURE, measure_documents
from dissensus.settings.speeches import MeasureSettings
from dissensus.store.schemas.speeches import SPEECH_TABLES
from validation.measures_data import PeriodSimulator, build_period, get_estimates

SETTINGS = MeasureSettings()
DESIGN = SamplingDesign(document_tokens=60, speaker_documents=4, training_size=100, office_training_size=100)
KEY_COLUMNS = {"period": "2001", "period_order": 1, "party_a": "left", "party_b": "right"}
PERIOD_COLUMNS = {"start_date": None, "end_date": None, "complete": True, "thin": False}
MEASURES = {"speech_accuracy", "member_accuracy", "new_speaker_accuracy", "leave_out"}


def assert_matches_schemas(result):
    schemas = {table.name: table for table in SPEECH_TABLES}
    for name in result.tables.keys() - {INFLUENCE_TABLE, "example_speeches"}:  # The pipeline adds excerpts.
        frame = result.tables[name]
        added = [pl.lit(value).alias(column) for column, value in (KEY_COLUMNS | PERIOD_COLUMNS).items()]
        assert set(schemas[name].validate_frame(frame.with_columns(added)).columns) >= set(frame.columns)
    for row in get_estimates(result).values() if result.tables else ():
        assert row["low"] <= row["value"] <= row["high"] if row["n_speakers"] else row["low"] is None


def build_random_period(seed, speeches, rate=1.0):
    """Return a period with Poisson counts of mean `rate`. `speeches` contains (speaker, label) pairs."""
    speakers, labels = np.transpose(speeches)
    return build_period(np.random.default_rng(seed).poisson(rate, (len(speeches), 12)), labels > 0, speakers)


SPEECH_LISTS = st.lists(st.tuples(st.integers(0, 24), st.booleans()), min_size=30, max_size=90)


def test_speaker_effects_inflate_speech_accuracy_and_its_placebo():
    result = measure_period(
        PeriodSimulator.from_seed(0, (80, 80), speaker_sd=0.8).simulate_period(0), SETTINGS, DESIGN, 0
    )
    rows = get_estimates(result)
    assert rows["speech_accuracy"]["low"] > 0.6
    assert rows["speech_accuracy"]["placebo"] == pytest.approx(rows["speech_accuracy"]["value"], abs=0.05)
    assert rows["member_accuracy"]["placebo"] > 0.65
    for name, tolerance in (("new_speaker_accuracy", 0.03), ("leave_out", 0.002)):
        assert rows[name]["low"] < 0.5 < rows[name]["high"]
        assert rows[name]["placebo"] == pytest.approx(0.5, abs=tolerance)
    assert set(result.tables) == {
        INFLUENCE_TABLE,
        "example_speeches",
        *(table.name for table in SPEECH_TABLES),
    }
    assert_matches_schemas(result)


def test_every_measure_increases_with_separation():
    simulator = PeriodSimulator.from_seed(1)
    low, high = (
        get_estimates(measure_period(simulator.simulate_period(case), SETTINGS, DESIGN, 0))
        for case in (0.2, 1.5)
    )
    assert set(low) == MEASURES
    for name in MEASURES:
        assert low[name]["high"] < high[name]["low"]


def test_transfer_accuracy_is_below_chance_after_government_change():
    simulator = PeriodSimulator.from_seed(4)
    previous, same, changed = (simulator.simulate_period(0.2, office) for office in (1, 1, -1))
    unchanged_estimate, changed_estimate = (
        get_estimates(measure_transfer(previous, case, SETTINGS, DESIGN, 0))["transfer_accuracy"]
        for case in (same, changed)
    )
    assert unchanged_estimate["low"] > 0.65
    assert changed_estimate["high"] < 0.5
    assert unchanged_estimate["n_training"] == 100


def test_transfer_accuracy_does_not_reward_shared_speakers():
    simulator = PeriodSimulator.from_seed(5, (80, 80), speaker_sd=0.8)
    periods = [simulator.simulate_period(0) for _ in range(2)]
    row = get_estimates(measure_transfer(*periods, SETTINGS, DESIGN, 0))["transfer_accuracy"]
    assert row["low"] < 0.5 < row["high"]
    assert row["placebo"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("has_speakers", [True, False])
def test_sum_by_speaker_retains_pools_and_speech_counts(has_speakers):
    source = PeriodSimulator.from_seed(8).simulate_period(1)
    period = build_period(source.counts, source.labels, source.row_members if has_speakers else None)
    period = replace(period, rows=period.rows.with_columns(is_minister=pl.int_range(pl.len()) % 7 == 0))
    sums = period.sum_by_speaker()
    assert sums.rows.height < period.rows.height
    for row_filter in (pl.lit(True), ~pl.col("is_minister")):
        actual, expected = (each.pool_speakers(20, 10, 0, row_filter) for each in (sums, period))
        assert actual.speaker_ids.equals(expected.speaker_ids)
        np.testing.assert_array_equal(actual.token_ranges, expected.token_ranges)
        for start, end in expected.token_ranges:
            assert sorted(actual.tokens[start:end]) == sorted(expected.tokens[start:end])
    row = get_estimates(measure_transfer(replace(sums), sums, SETTINGS, DESIGN, 0))["transfer_accuracy"]
    assert (row["n_speeches"], row["n_speakers"]) == (period.rows.height, 70 if has_speakers else None)


def test_sum_by_speaker_retains_main_party_of_switcher():
    period = build_random_period(0, [(0, 1), *[(0, 0)] * 3, (1, 1)])
    assert period.sum_by_speaker().speakers.labels.tolist() == [False, True]


def test_subsample_folds_of_large_sample_retain_interval(monkeypatch):
    period = PeriodSimulator.from_seed(9, (150, 150)).simulate_period(0.5)
    design = replace(DESIGN, training_size=600)
    widths = []
    for size in (600, 601):
        monkeypatch.setattr(training_samples, "LARGE_SAMPLE_SIZE", size)
        estimate = measure_documents(period, period, SETTINGS, design, 0, keep_models=True)[MAIN_MEASURE]
        assert estimate.n_training == 600 and len(estimate.models.half_coefficients) == 10
        widths.append(estimate.high - estimate.low)
    assert widths[0] != widths[1]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


def test_measure_period_is_deterministic_across_thread_counts():
    period = PeriodSimulator.from_seed(6).simulate_period(0.5)
    with threadpool_limits(2):
        first = measure_period(period, SETTINGS, DESIGN, 1)
    with threadpool_limits(1):
        repeated, other = (measure_period(period, SETTINGS, DESIGN, seed) for seed in (1, 2**40))
    assert all(table.equals(repeated.tables[name]) for name, table in first.tables.items())
    assert not first.tables["polarization"].equals(other.tables["polarization"])


def test_measure_period_reports_absent_measures_without_speakers():
    with_speakers = PeriodSimulator.from_seed(7).simulate_period(1)
    period = build_period(with_speakers.counts, with_speakers.labels)
    result = measure_period(period, SETTINGS, DESIGN, 0)
    assert result.absent == dict.fromkeys(MEASURES - {"speech_accuracy"}, "the input names no speakers")
    for case in (result, measure_transfer(replace(period), period, SETTINGS, DESIGN, 0)):
        assert case.tables["polarization"].select("low", "high", "placebo", "n_speakers").rows() == [
            (None,) * 4
        ]
        assert_matches_schemas(case)


def test_measure_period_reports_reason_for_each_absent_measure():
    speaker_parties = [(index, index % 2) for index in range(30)]
    small_period = build_random_period(0, [(index % 8, index % 2) for index in range(40)])
    assert measure_period(small_period, SETTINGS, DESIGN, 0).absent == dict.fromkeys(
        ("new_speaker_accuracy", "leave_out"), "a party has fewer than 5 speakers"
    )
    assert measure_transfer(
        small_period, build_random_period(0, speaker_parties), SETTINGS, DESIGN, 0
    ).absent == {"transfer_accuracy": "in the period before, a party has fewer than 5 speakers"}
    empty_result = measure_period(build_random_period(0, speaker_parties, rate=0), SETTINGS, DESIGN, 0)
    assert not empty_result.tables
    assert empty_result.absent == dict.fromkeys(MEASURES, "no speech uses a term of the vocabulary")
    labels = np.arange(30) % 2 == 0
    unshared, disjoint = (build_period(np.eye(30, 60, shift), labels, range(30)) for shift in (0, 30))
    assert measure_period(unshared, SETTINGS, DESIGN, 0).absent == {
        "new_speaker_accuracy": "a party has fewer than 5 speakers with 60 tokens",
        "leave_out": "too few speakers use terms that others use",
    }
    assert (
        "shares no terms"
        in measure_transfer(unshared, disjoint, SETTINGS, DESIGN, 0).absent["transfer_accuracy"]
    )


@pytest.mark.parametrize(
    ("n_speeches", "reason"),
    [
        ([], "neither party spoke"),
        ([50], "only one party spoke"),
        ([50, 9], "a party has fewer speeches than the 10 folds"),
        ([50, 10], None),
    ],
)
def test_get_unmeasurable_reason_checks_speech_counts(n_speeches, reason):
    rows = [(party, None, count) for party, count in zip("ab", n_speeches, strict=False)]
    speakers = pl.DataFrame(rows, {"party": str, "speaker_id": str, "n_speeches": int}, orient="row")
    assert get_unmeasurable_reason(speakers, SETTINGS) == reason


@pytest.mark.filterwarnings("error")
@settings(max_examples=20)
@given(SPEECH_LISTS, SPEECH_LISTS, st.sampled_from([0.002, 0.05, 2]), st.sampled_from([2, 20, None]))
def test_every_measure_has_estimate_or_reason_in_small_periods(previous_rows, current_rows, rate, size):
    previous, current, measure_settings = (
        build_random_period(0, previous_rows, rate),
        build_random_period(1, current_rows, rate),
        MeasureSettings(folds=3),
    )
    design = SamplingDesign(2, 3, size, size)
    for result, expected in (
        (measure_period(current, measure_settings, design, 0), MEASURES),
        (measure_transfer(previous, current, measure_settings, design, 0), {"transfer_accuracy"}),
    ):
        assert sorted([*(get_estimates(result) if result.tables else ()), *result.absent]) == sorted(expected)
        assert_matches_schemas(result)
