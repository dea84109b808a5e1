import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.polarization.leave_out import estimate_leave_out
from dissensus.simulation.language import compute_true_partisanship
from validation.measures_data import PeriodSimulator, build_period, read_congress109
from validation.reference_speeches import compute_reference_leave_out


@given(st.integers(0, 10_000), st.integers(5, 12), st.integers(5, 12))
def test_leave_out_matches_formula_with_unshared_terms_and_empty_rows(seed, n_first, n_second):
    rng, n_speakers = np.random.default_rng(seed), n_first + n_second
    speakers, labels = np.arange(n_speakers).repeat(3), np.arange(n_speakers) < n_first
    counts = rng.poisson(np.geomspace(2, 0.005, 30), (len(speakers), 30))
    counts[speakers == 0] = 0
    estimate = estimate_leave_out(build_period(counts, labels[speakers], speakers), 5, 0)
    expected = compute_reference_leave_out(counts.reshape(n_speakers, 3, 30).sum(axis=1), labels)
    assert estimate.value == pytest.approx(expected, abs=1e-12)


def test_leave_out_recovers_true_partisanship():
    simulator = PeriodSimulator.from_seed(0, (150, 150))
    truth = compute_true_partisanship(
        simulator.model.compute_probabilities(simulator.speakers, 1.0), simulator.speakers.labels
    )
    estimate = estimate_leave_out(simulator.simulate_period(1.0), 5, 0)
    assert 0.51 < estimate.low < truth < estimate.high < estimate.low + 0.006
    assert estimate.placebo == pytest.approx(0.5, abs=0.001)


def test_leave_out_ignores_speeches_for_secondary_party():
    counts, speakers = np.random.default_rng(0).poisson(1, (25, 20)), np.append(np.arange(12).repeat(2), 0)
    labels = np.append(speakers[:-1] < 6, False)
    expected = estimate_leave_out(build_period(counts[:-1], labels[:-1], speakers[:-1]), 5, 0)
    actual = estimate_leave_out(build_period(counts, labels, speakers), 5, 0)
    assert (actual.value, actual.low, actual.placebo) == (expected.value, expected.low, expected.placebo)


def test_leave_out_matches_109th_congress_reference(real_data):
    estimate = estimate_leave_out(read_congress109(real_data / "reference/congress109"), 5, 0)
    assert estimate.value == pytest.approx(0.60369, abs=5e-6)
