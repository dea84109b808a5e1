import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from dissensus.polarization.solvers.logistic import LogisticProblem, fit_logistic
from validation.measures_data import PeriodSimulator


def predict_reference_probabilities(features, labels, test_features):
    model = LogisticRegression(
        alpha=1 / 3, class_weight="balanced", solver="newton-cg", tol=1e-9, max_iter=500
    )
    return model.fit(features.astype(float), labels).predict_proba(test_features)[:, 1]


@pytest.fixture(scope="module")
def period():
    return PeriodSimulator.from_seed(1).simulate_period(0.8)


def test_fit_logistic_matches_scikit_learn_across_batches(period):
    rng, n = np.random.default_rng(0), period.rows.height
    problems = [
        LogisticProblem(
            rng.permutation(n)[: rng.integers(30, n)], period.labels if index % 2 else rng.random(n) < 0.3
        )
        for index in range(19)
    ]
    for problem, solution in zip(problems, fit_logistic(period.features, problems), strict=True):
        expected = predict_reference_probabilities(
            period.features[problem.rows], problem.labels[problem.rows], period.features
        )
        assert expit(solution.log_odds) == pytest.approx(expected, abs=1e-3)


@given(st.integers(0, 10_000), st.integers(2, 300), st.integers(1, 40), st.floats(0, 0.5), st.floats(0.02, 3))
def test_fit_logistic_handles_imbalanced_duplicate_and_empty_rows(seed, n_rows, n_terms, share, rate):
    rng = np.random.default_rng(seed)
    features = sparse.csr_array(normalize(rng.poisson(rate, (n_rows, n_terms))))
    labels = np.arange(n_rows) < max(share * n_rows, 1)
    (solution,) = fit_logistic(features, [LogisticProblem(np.arange(n_rows), labels)])
    assert expit(solution.log_odds) == pytest.approx(
        predict_reference_probabilities(features, labels, features), abs=1e-3
    )


def test_fit_logistic_converges_with_extreme_class_imbalance():
    features = sparse.csr_array(normalize(np.random.default_rng(0).poisson(5, (20_000, 5))))
    labels = np.arange(20_000) < 10
    (solution,) = fit_logistic(features, [LogisticProblem(np.arange(20_000), labels)])
    assert expit(solution.log_odds) == pytest.approx(
        predict_reference_probabilities(features, labels, features), abs=1e-3
    )


def test_approximate_fit_predicts_nearly_the_same_labels(period):
    rows = np.arange(0, period.rows.height, 2)
    (approximate,) = fit_logistic(period.features, [LogisticProblem(rows, period.labels, approximate=True)])
    expected = predict_reference_probabilities(period.features[rows], period.labels[rows], period.features)
    assert np.mean((approximate.log_odds > 0) == (expected > 0.5)) > 0.98


def test_fit_logistic_rejects_shape_mismatch_and_single_class(period):
    problem = LogisticProblem(np.arange(period.rows.height), period.labels)
    with pytest.raises(ValueError, match="columns, expected 10"):
        next(fit_logistic(period.features[:, :10], [problem], period.features))
    with pytest.raises(ValueError, match="both parties"):
        next(fit_logistic(period.features, [LogisticProblem(np.flatnonzero(period.labels), period.labels)]))
