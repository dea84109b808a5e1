from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissensus.polarization import SamplingDesign
from dissensus.polarization.documents import compute_training_capacity, count_speaker_tokens
from dissensus.polarization.measures import measure_documents
from dissensus.settings.speeches import MeasureSettings
from validation.measures_data import PeriodSimulator, build_period, learn_office_directions

SETTINGS = MeasureSettings()
DESIGN = SamplingDesign(document_tokens=100, speaker_documents=2, training_size=80, office_training_size=80)


def estimate_accuracy(period, design=DESIGN, directions=None):
    estimates = measure_documents(period, period, SETTINGS, design, 0, directions)
    return estimates["new_speaker_accuracy" if directions is None else "office_adjusted_accuracy"]


def compute_adjusted_accuracies(separations, office, contrasts=(1, 1, -1, -1)):
    simulator = PeriodSimulator.from_seed(0, (100, 100), speaker_sd=0.3)
    periods = [
        simulator.simulate_period(separation, office * contrast)
        for separation, contrast in zip(separations, contrasts, strict=True)
    ]
    directions = learn_office_directions(periods, contrasts, DESIGN, 0)
    return [estimate_accuracy(periods[index], directions=directions).value for index in (0, -1)]


def test_documents_are_disjoint_samples_of_each_speakers_tokens():
    # Speaker i uses each of the terms 30 i to 30 i + 29 once.
    period = build_period(np.kron(np.eye(10), np.ones(30)), np.arange(10) < 5, range(10))
    pools = period.pool_speakers(7, 10, 0, pl.lit(True))
    documents = pools.draw_documents(np.random.default_rng(0))
    assert pools.document_speakers.tolist() == np.arange(10).repeat(4).tolist()
    assert (documents.indices // 30).tolist() == pools.document_speakers.repeat(7).tolist()
    assert len(set(documents.indices)) == 10 * 4 * 7
    assert documents.data == pytest.approx(7**-0.5)


def test_documents_draw_each_token_equally_often_and_depend_only_on_the_seed():
    period = build_period(np.kron(np.eye(10), np.ones(30)), np.arange(10) < 5, range(10))
    pools, rng = period.pool_speakers(1, 10, 0, pl.lit(True)), np.random.default_rng(0)
    first = pools.draw_documents(np.random.default_rng(1))
    drawn = np.concatenate([pools.draw_documents(rng).indices for _ in range(300)])
    assert np.bincount(drawn % 30) == pytest.approx(np.full(30, 1000), rel=0.1)
    assert np.array_equal(pools.draw_documents(np.random.default_rng(1)).indices, first.indices)


def test_document_length_includes_tokens_outside_vocabulary():
    period = build_period(np.kron(np.eye(10), np.ones(10)), np.arange(10) < 5, range(10))
    pools = replace(period, rows=period.rows.with_columns(n_tokens=40)).pool_speakers(20, 10, 0, pl.lit(True))
    documents = pools.draw_documents(np.random.default_rng(0))
    assert documents.shape[0] == 20
    assert (documents.toarray() > 0).sum(axis=0).tolist() == [1] * 100


def test_new_speaker_accuracy_ignores_speech_length_party_share_and_dominant_speaker():
    simulator = PeriodSimulator.from_seed(0, (120, 120), speaker_sd=0.3)
    expected = estimate_accuracy(simulator.simulate_period(0.6, speech_counts=12))
    assert 0.65 < expected.value < 0.9
    for options in (
        {"speech_counts": 12, "mean_length": 240},
        {"speech_counts": np.where(simulator.speakers.labels, 4, 40)},
        {"speech_counts": [3000, *[12] * 239]},
    ):
        actual = estimate_accuracy(simulator.simulate_period(0.6, **options))
        assert actual.value == pytest.approx(expected.value, abs=0.03)
        assert actual.high - actual.low < 1.6 * (expected.high - expected.low)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(8, 20))
def test_training_capacity_equals_smallest_training_sample(seed, party_size):
    period = PeriodSimulator.from_seed(seed, (party_size, 25)).simulate_period(1, speech_counts=4)
    capacity = compute_training_capacity(
        count_speaker_tokens(period.rows), document_tokens=100, speaker_documents=2, fold_count=10, seed=0
    )
    assert estimate_accuracy(period, replace(DESIGN, training_size=None)).n_training == capacity


def test_office_adjustment_removes_office_words():
    assert compute_adjusted_accuracies([0] * 4, office=1) == pytest.approx([0.5, 0.5], abs=0.04)


def test_office_adjustment_keeps_party_change_that_coincides_with_government_change():
    simulator = PeriodSimulator.from_seed(0, (100, 100), speaker_sd=0.3)
    expected = [estimate_accuracy(simulator.simulate_period(separation)).value for separation in (0.4, 0.9)]
    assert compute_adjusted_accuracies([0.4, 0.4, 0.9, 0.9], office=0.7) == pytest.approx(expected, abs=0.05)


def test_office_direction_of_fold_ignores_its_speakers():
    simulator = PeriodSimulator.from_seed(1)
    periods = [simulator.simulate_period(0, office) for office in (1, -1)]
    pools = periods[0].pool_speakers(100, 10, 0, pl.lit(True))
    is_held_out = periods[0].rows["speaker_id"].is_in(pools.speaker_ids.filter(pools.folds == 3).implode())
    counts = periods[0].counts.toarray()
    counts[is_held_out] = counts[is_held_out][:, ::-1]
    changed = build_period(counts, periods[0].labels, periods[0].row_members, periods[0].idf)
    changed = replace(changed, rows=periods[0].rows)
    expected, actual = (
        learn_office_directions([first, periods[1]], (1, -1), DESIGN, 0) for first in (periods[0], changed)
    )
    assert [np.array_equal(*pair) for pair in zip(expected, actual, strict=True)] == [
        fold == 3 for fold in range(10)
    ]


def test_office_adjustment_excludes_ministers():
    simulator = PeriodSimulator.from_seed(2, (80, 80), speaker_sd=0.1)
    period = simulator.simulate_period(0, speech_counts=10)
    is_minister = period.row_members < 40
    counts = period.counts.toarray()
    counts[is_minister, :5] += 5
    period = build_period(counts, period.labels, period.row_members, period.idf)
    period = replace(period, rows=period.rows.with_columns(is_minister=is_minister))
    estimates = measure_documents(period, period, SETTINGS, DESIGN, 0, np.zeros((10, 2, 500), np.float32))
    assert estimates["new_speaker_accuracy"].low > 0.6
    assert estimates["office_adjusted_accuracy"].value == pytest.approx(0.5, abs=0.04)


def test_office_adjustment_removes_office_words_from_large_training_samples():
    simulator, contrasts = PeriodSimulator.from_seed(0, (250, 250)), (1, 1, -1, -1)
    design = SamplingDesign(100, 6, 2000, 2000)
    periods = [simulator.simulate_period(0, 0.8 * contrast) for contrast in contrasts]
    estimate = estimate_accuracy(periods[0], design, learn_office_directions(periods, contrasts, design, 0))
    assert estimate.low < 0.5 < estimate.high < 0.58
