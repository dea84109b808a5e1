"""Classifiers as scikit-learn estimators: the paper's, and those that a user passes."""

from typing import Any

import numpy as np
from scipy import sparse

# scikit-learn is slow to import, and the batched solvers do not need it.
lazy from sklearn.base import clone
lazy from sklearn.ensemble import GradientBoostingClassifier
lazy from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
lazy from sklearn.utils import get_tags
lazy from sklearn.utils.class_weight import compute_sample_weight

from dissensus.errors import FitError
from dissensus.polarization.solvers.class_weights import TrainingSet
from dissensus.polarization.solvers.online import EPOCH_COUNT
from dissensus.polarization.solvers.sag import SAG_ALPHA, SAG_CLASSIFIER, SAG_TOLERANCE

BOOSTED_CLASSIFIER = "boosted_trees"
MAX_DENSE_BYTES = 10**9


def fit_paper_estimator(
    name: str, features: sparse.csr_array, training_set: TrainingSet, seed: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Fit the paper's classifier `name` on `training_set`, with balanced class weights and `random_state=seed`.

    Returns:
        The decision function of every row of `features`, and the coefficients if the classifier is linear.
    """
    labels, rows = training_set
    if name == BOOSTED_CLASSIFIER:
        # The histogram variant rejects sparse input. A small `max_features` limits the cost of this one.
        trees = GradientBoostingClassifier(
            n_estimators=200, max_depth=6, max_features=0.03, random_state=seed
        )
        trees.fit(features[rows], labels[rows], sample_weight=compute_sample_weight("balanced", labels[rows]))
        return trees.decision_function(features), None
    options = {"class_weight": "balanced", "random_state": seed}
    online_options = options | {"max_iter": EPOCH_COUNT, "tol": None}
    model = {
        "perceptron": Perceptron(**online_options),
        "sgd": SGDClassifier(**online_options),
        "passive_aggressive": SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, **online_options),
        SAG_CLASSIFIER: LogisticRegression(solver="sag", alpha=SAG_ALPHA, tol=SAG_TOLERANCE, **options),
    }[name].fit(features[rows], labels[rows])
    return model.decision_function(features), model.coef_[0]


def fit_user_estimator(
    name: str, estimator: Any, features: sparse.csr_array, training_set: TrainingSet, seed: int
) -> np.ndarray:
    """Fit a clone of `estimator` on `training_set`, with `seed` as every `random_state` that is None.

    Returns:
        Per row of `features`: 1 or -1 for the predicted label of a held-out row, and 0 for a training row.

    Raises:
        FitError: The estimator raises an exception, or needs a dense matrix of over `MAX_DENSE_BYTES`. The message
            refers to it as `name`.
    """
    (labels, rows), model = training_set, clone(estimator)
    parameters = model.get_params().items()
    model.set_params(
        **{key: seed for key, value in parameters if key.endswith("random_state") and value is None}
    )
    matrix: Any = features
    if not get_tags(model).input_tags.sparse:
        if (byte_count := features.shape[0] * features.shape[1] * features.dtype.itemsize) > MAX_DENSE_BYTES:
            raise FitError(
                f"The classifier {name} needs dense input, which would take {byte_count / 1e9:.1f} GB for one period. "
                f"The limit is {MAX_DENSE_BYTES / 1e9:g} GB. Raise speeches.min_documents, or use a Pipeline that "
                "starts with TruncatedSVD."
            )
        matrix = features.toarray()
    scores, held_out = np.zeros(len(labels)), np.setdiff1d(np.arange(len(labels)), rows, assume_unique=True)
    try:
        predictions = model.fit(matrix[rows], labels[rows].astype(int)).predict(matrix[held_out])
    except Exception as error:
        raise FitError(f"The classifier {name} failed with {type(error).__name__}: {error}") from error
    scores[held_out] = np.where(np.ravel(predictions), 1, -1)
    return scores
