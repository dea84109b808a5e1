import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import normalize

from dissensus.agreement import measure_agreement, regression
from dissensus.simulation.members import simulate_members
from validation.members import simulate_agreement


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    truth = simulate_members((20, 25), 0.8, rng)
    counts = truth.sample_counts(600, rng)
    return (
        truth.members.with_columns(n_votes=rng.integers(5, 100, 45)),
        counts,
        rng.uniform(1, 5, counts.shape[1]),
    )


def test_predictions_match_ridge_fitted_without_the_member(sample, monkeypatch):
    monkeypatch.setattr(regression, "_BLOCK_SIZE", 256)
    members = measure_agreement(*sample, seed=0)[0]
    features, is_training = normalize(np.log1p(sample[1].toarray()) * sample[2]), ~members["thin"].to_numpy()
    assert 0 < members["thin"].sum() < 25
    model = Ridge(regression.RELATIVE_PENALTY * features[is_training].var(axis=0).sum())
    for index, actual in enumerate(members["speech_position"]):
        others = is_training & (np.arange(members.height) != index)
        model.fit(features[others], members["position"].to_numpy()[others])
        assert actual == pytest.approx(model.predict(features[[index]])[0], abs=1e-4)


def test_correlations_match_regression_residuals(sample):
    members, agreement = measure_agreement(*sample, seed=0)
    members = members.filter(~pl.col("thin"))
    assert agreement["correlation"][0] == pytest.approx(
        members.select(pl.corr("position", "speech_position")).item()
    )
    party = members.filter(party="right")
    covariates, values = (
        np.log(party.select("n_tokens", "n_votes")),
        party.select("position", "speech_position").to_numpy(),
    )
    residuals = values - LinearRegression().fit(covariates, values).predict(covariates)
    assert agreement.filter(party="right")["correlation"].item() == pytest.approx(
        np.corrcoef(residuals.T)[0, 1]
    )


def test_constant_positions_and_members_without_words_give_no_correlation(sample):
    members, counts, idf = sample
    counts = sparse.csr_array(counts.toarray() * (np.arange(45) > 0)[:, None])
    members, agreement = measure_agreement(members.with_columns(position=1.0), counts, idf, seed=0)
    assert members["speech_position"].to_list() == pytest.approx([1] * 45)
    assert agreement.is_empty()


@pytest.mark.parametrize(
    ("scenario", "planted", "expected"), [("plain", 0.8, (9, 10)), ("activity", 0, (0, 1))]
)
def test_within_party_agreement_is_found_only_if_planted(scenario, planted, expected):
    rows = pl.concat(simulate_agreement(scenario, planted, seed) for seed in range(10))
    assert (rows.filter("is_within", pl.col("party").is_null())["low"] > 0).sum() in expected
    assert (rows.filter(~pl.col("is_within"))["low"] > 0).all()
