import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.utils.class_weight import compute_class_weight

from dissensus.errors import FitError
from dissensus.polarization.solvers import estimators, sag
from dissensus.polarization.solvers.class_weights import compute_signed_weights
from dissensus.polarization.solvers.classifiers import PAPER_CLASSIFIERS, Trainer, assign_folds
from dissensus.polarization.solvers.csr_kernel import compute_squared_norms, get_csr_arrays
from dissensus.polarization.solvers.online import ONLINE_CLASSIFIERS, compute_lane_offsets, solve_online_batch
from dissensus.polarization.solvers.simd_kernel import LANE_COUNT, allocate_vectors
from validation.reference_speeches import build_reference_classifiers, compute_reference_accuracies


def simulate_rows(row_count, density=0.08):
    rng = np.random.default_rng(0)
    features = sparse.random_array((row_count, 40), density=density, format="csr", rng=rng)
    return features, features @ rng.normal(size=40) + rng.normal(0, 0.5, row_count) > 0.4


def prepare_batch(row_count, lane_count):
    # In sparser rows the perceptron's margin can be exactly zero, where rounding decides whether it updates.
    features, labels = simulate_rows(row_count, density=0.4)
    training_sets = [
        (labels ^ bool(lane % 2), np.flatnonzero(np.arange(row_count) % LANE_COUNT != lane))
        for lane in range(lane_count)
    ]
    matrix = get_csr_arrays(features)
    return (
        features,
        training_sets,
        (matrix, compute_squared_norms(matrix), compute_signed_weights(training_sets)),
    )


@pytest.mark.parametrize(("row_count", "lane_count"), [(40, 16), (400, 7)])
def test_online_batch_equals_scikit_learn_on_the_same_row_order(row_count, lane_count):
    features, training_sets, arguments = prepare_batch(row_count, lane_count)
    names, coefficients = (ONLINE_CLASSIFIERS * 6)[:lane_count], allocate_vectors(41)
    solve_online_batch(*arguments, names, coefficients, np.random.default_rng(1))
    rng = np.random.default_rng(1)
    order = np.concatenate([rng.permutation(row_count) for _ in range(5)])
    for lane, (name, (labels, rows)) in enumerate(zip(names, training_sets, strict=True)):
        steps = np.roll(order, -compute_lane_offsets(row_count)[lane])
        steps = steps[np.isin(steps, rows)]
        class_weights = compute_class_weight("balanced", classes=np.array([False, True]), y=labels[rows])
        model = build_reference_classifiers(0)[name]
        model.set_params(shuffle=False, max_iter=1, class_weight=dict(enumerate(class_weights)))
        model.fit(features[steps], labels[steps].astype(int))
        expected = np.append(model.coef_, model.intercept_)
        assert coefficients[:, lane] == pytest.approx(expected, rel=1e-3, abs=1e-3)


def fit_dense_sag(features, labels, rows, epochs):
    signs, weights = np.where(labels, 1, -1), np.zeros(len(labels))
    weights[rows] = len(rows) / 2 / np.bincount(labels[rows])[labels[rows].astype(int)]
    penalty = 5 / len(rows)
    step_size = 1 / (0.25 * np.max(weights * (1 + np.sum(features**2, axis=1))) + penalty)
    coefficients, intercept, gradients = np.zeros(features.shape[1]), 0, np.zeros(len(labels))
    for draws in epochs:
        previous = coefficients
        for row in draws[np.isin(draws, rows)]:
            margin = signs[row] * (features[row] @ coefficients + intercept)
            gradients[row] = -weights[row] * signs[row] * expit(-margin)
            mean_step = step_size / np.count_nonzero(gradients)
            coefficients = (1 - step_size * penalty) * coefficients - mean_step * gradients @ features
            intercept -= 0.01 * mean_step * gradients.sum()
        if np.abs(coefficients - previous).max() <= 0.1 * np.abs(coefficients).max():
            return np.append(coefficients, intercept)
    raise AssertionError("The reference did not converge.")


@pytest.mark.parametrize("lane", [0, 1, 4])
def test_sag_equals_dense_implementation_with_the_same_draws(lane):
    features, training_sets, (matrix, squared_norms, weights) = prepare_batch(200, 5)
    coefficients, offset = allocate_vectors(41), compute_lane_offsets(200)[lane]

    class FixedDraws:
        rng = np.random.default_rng(2)
        draws = rng.integers(200, size=(100, 400))
        epochs = iter(draws)

        def integers(self, high, size):
            return next(self.epochs)[:size]

    sag.solve_sag_batch(matrix, squared_norms, weights, coefficients, FixedDraws())
    expected = fit_dense_sag(
        features.toarray(), *training_sets[lane], FixedDraws.draws[:, offset : offset + 200]
    )
    assert coefficients[:, lane] == pytest.approx(expected, abs=1e-4)
    assert not coefficients[:, 5:].any()


def test_sag_converges_to_the_optimum_of_scikit_learn(monkeypatch):
    monkeypatch.setattr(sag, "SAG_TOLERANCE", 1e-6)
    monkeypatch.setattr(sag, "_MAX_EPOCHS", 1000)
    features, labels = simulate_rows(300)
    model = LogisticRegression(alpha=5, class_weight="balanced", solver="newton-cg", tol=1e-9)
    splitter = StratifiedKFold(3, shuffle=True, random_state=1)
    expected = cross_val_predict(model, features, labels, cv=splitter, method="decision_function")
    assert Trainer(1).cross_validate(features, labels, 3, ["sag"]).scores["sag"] == pytest.approx(
        expected, abs=1e-3
    )


@given(st.integers(0, 2**32 - 1), st.integers(2, 100), st.integers(0, 50), st.integers(0, 50))
def test_assign_folds_equals_stratified_k_fold(seed, fold_count, extra_true_count, extra_false_count):
    counts = [fold_count + extra_true_count, fold_count + extra_false_count]
    labels = np.random.default_rng(seed).permutation(np.repeat([True, False], counts))
    expected = np.empty(len(labels))
    for index, (_, rows) in enumerate(
        StratifiedKFold(fold_count, shuffle=True, random_state=seed).split(labels, labels)
    ):
        expected[rows] = index
    assert np.array_equal(assign_folds(labels, fold_count, seed), expected)


@pytest.mark.parametrize("fold_count", [2, 5, 16, 17, 100])
def test_batched_accuracies_agree_with_scikit_learn_for_any_fold_count(fold_count):
    features, labels = simulate_rows(3000)
    result = Trainer(0).cross_validate(features, labels, fold_count)
    assert list(result.scores) == list(PAPER_CLASSIFIERS)
    for name, accuracies in compute_reference_accuracies(features, labels, 0, min(fold_count, 10)).items():
        tolerance = 0.01 if name == "sag" else 0.04
        assert result.compute_accuracy(name) == pytest.approx(accuracies.mean(), abs=tolerance)


def test_held_out_labels_do_not_change_scores():
    features, labels = simulate_rows(500)
    is_held_out = np.arange(500) % 5 == 0
    for name in PAPER_CLASSIFIERS:
        (accuracy,), (flipped,) = (
            Trainer(0).score_splits(features, [(values, is_held_out)], name)
            for values in (labels, labels ^ is_held_out)
        )
        assert accuracy == pytest.approx(1 - flipped)
        assert accuracy > 0.6


def test_two_rows_per_party_and_empty_features_give_finite_scores():
    result = Trainer(0).cross_validate(np.zeros((4, 3)), np.array([True, False, True, False]), 2)
    assert np.isfinite(list(result.scores.values())).all()


@pytest.mark.parametrize("estimator", [MultinomialNB(), GaussianNB(), RandomForestClassifier(3)], ids=repr)
def test_user_estimator_equals_cross_val_predict_with_the_seed(estimator):
    features, labels = simulate_rows(200)
    result = Trainer(4, estimators={"sag": estimator}).cross_validate(features, labels, 3, ["sag"])
    assert not hasattr(estimator, "classes_")
    seeded = clone(estimator).set_params(**dict.fromkeys(estimator.get_params().keys() & {"random_state"}, 4))
    splitter = StratifiedKFold(3, shuffle=True, random_state=4)
    assert np.array_equal(
        result.scores["sag"] > 0, cross_val_predict(seeded, features.toarray(), labels, cv=splitter)
    )


def test_user_estimator_errors_name_the_classifier(monkeypatch):
    features, labels = simulate_rows(200)
    monkeypatch.setattr(estimators, "MAX_DENSE_BYTES", 1000)
    trainer = Trainer(0, estimators={"gaussian": GaussianNB(), "bayes": MultinomialNB(alpha=-1)})
    with pytest.raises(FitError, match="gaussian needs dense input"):
        trainer.cross_validate(features, labels, 2, ["gaussian"])
    with pytest.raises(FitError, match=r"bayes failed with InvalidParameterError.*alpha"):
        trainer.cross_validate(features, labels, 2, ["bayes"])
