import io

import numpy as np
import polars as pl
import pytest

from dissensus.errors import SettingsError
from dissensus.simulation.experiments import draw_word_counts, run_experiments


def draw_class_totals(variant, separation, noise):
    """Return word counts for `variant`, `separation` and `noise`, of shape (parties, members, word classes)."""
    return (
        draw_word_counts(variant, separation, noise, np.random.default_rng(0))
        .reshape(2, 300, 3, 50)
        .sum(axis=3)
    )


def test_described_variant_has_expected_word_shares():
    totals = draw_class_totals("described", 0.1, 0.5)
    assert (totals.sum(axis=2) == 100).all()
    np.testing.assert_allclose(totals.mean(axis=1), [[30, 20, 50], [20, 30, 50]], atol=1)


def test_released_variant_has_fixed_totals():
    assert (draw_class_totals("released", 0.25, 0.25) == np.array([[[81, 18, 0]], [[43, 56, 0]]])).all()


@pytest.mark.parametrize("variant", ["described", "released"])
def test_accuracy_increases_with_separation_and_gap_decreases_with_noise(variant):
    steps = []
    results = run_experiments(
        [variant], [0, 0.2], [0.1], [0.1, 0.9], progress=lambda *step: steps.append(step)
    )
    assert results.accuracy["accuracy"].to_list() == [
        pytest.approx(0.5, abs=0.07),
        pytest.approx(1, abs=0.01),
    ]
    low_noise, high_noise = results.noise.iter_rows(named=True)
    assert low_noise["gap"] > high_noise["gap"] > 0
    assert low_noise["variance"] < high_noise["variance"]
    assert steps == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_run_experiments_accepts_bounds_and_rejects_out_of_range():
    accuracy = run_experiments(separations=[0.5], noises=[0, 1], member_noises=[]).accuracy["accuracy"]
    assert accuracy.to_list() == [1, pytest.approx(0.5, abs=0.07)] * 2
    with pytest.raises(SettingsError, match="separation"):
        run_experiments(separations=[0.6])


def test_simulate_command_matches_run_experiments(cli):
    process = cli(
        "simulate", "--variant", "released", "--separation", 0.03, "--noise", 0.1, "--format", "csv"
    )
    assert pl.read_csv(io.StringIO(process.stdout)).equals(
        run_experiments(["released"], [0.03], [0.1], []).accuracy
    )
