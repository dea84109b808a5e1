import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from dissensus.polarization.intervals import (
    add_training_influence,
    compute_accuracy_interval,
    compute_jackknife_influence,
)


def compute_interval(is_correct, groups):
    influence = compute_jackknife_influence(is_correct, groups)
    return compute_accuracy_interval(is_correct.mean(), influence, np.bincount(groups))


@pytest.mark.parametrize("correct_count", [0, 1000, 1700, 2000])
def test_accuracy_interval_equals_wilson_for_independent_rows(correct_count):
    expected = tuple(binomtest(correct_count, 2000).proportion_ci(method="wilson"))
    assert compute_interval(np.arange(2000) < correct_count, np.arange(2000)) == pytest.approx(
        expected, abs=5e-5
    )


def test_accuracy_interval_is_invariant_to_duplicated_rows():
    is_correct, groups = np.random.default_rng(0).random(300) < 0.7, np.arange(300) % 100
    expected = compute_interval(is_correct, groups)
    assert compute_interval(is_correct.repeat(50), groups.repeat(50)) == pytest.approx(expected)


def test_accuracy_interval_covers_with_unequal_group_sizes():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        groups = np.arange(40).repeat(np.ceil(rng.lognormal(2, 1.5, 40)).astype(int))
        low, high = compute_interval(rng.random(len(groups)) < rng.beta(7, 3, 40)[groups], groups)
        covered.append(low < 0.7 < high)
    assert 0.92 < np.mean(covered) < 0.99


@given(st.lists(st.booleans(), min_size=4, max_size=30))
def test_accuracy_interval_contains_estimate_and_has_positive_width(values):
    low, high = compute_interval(np.array(values), np.arange(len(values)))
    assert 0 <= low <= np.mean(values) <= high <= 1
    assert high - low > 0.05


@pytest.mark.parametrize("reliability", [0, 0.7, 1])
def test_training_influence_gives_variance_of_a_mean_difference_classifier(reliability):
    """Without signal, each speaker's margin is the product of their features and the other speakers' sum."""
    rng, means, variances = np.random.default_rng(0), [], []
    for _ in range(1000):
        training, noise = rng.normal(size=(2, 60, 40))
        test = reliability * training + np.sqrt(1 - reliability**2) * noise
        margins = np.sum(test * (training.sum(axis=0) - training), axis=1)
        centered = margins - margins.mean()
        influence = add_training_influence(
            centered / 60, centered, noise_share=1, mean_noise_share=1, role_correlation=reliability
        )
        means.append(margins.mean())
        variances.append(influence @ influence)
    assert np.mean(variances) == pytest.approx(np.var(means), rel=0.15)
