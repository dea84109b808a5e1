"""Unoptimized reference implementations of the speech measures."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Perceptron, SGDClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score


def build_reference_classifiers(seed):
    """Return the paper's four classifiers by name, unfitted, with `random_state=seed`."""
    common = {"class_weight": "balanced", "random_state": seed}
    online = {"max_iter": 5, "tol": None, **common}
    return {
        "perceptron": Perceptron(**online),
        "sgd": SGDClassifier(**online),
        "passive_aggressive": SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, **online),
        "sag": LogisticRegression(solver="sag", alpha=5, tol=0.1, **common),
    }


def compute_reference_accuracies(features, labels, seed, folds=10):
    """Return each classifier's per-fold accuracies on `features` and `labels`, in `folds` folds shuffled by `seed`."""
    splitter, models = (
        StratifiedKFold(folds, shuffle=True, random_state=seed),
        build_reference_classifiers(seed),
    )
    return {name: cross_val_score(model, features, labels, cv=splitter) for name, model in models.items()}


def compute_reference_leave_out(counts, labels):
    """Return the leave-out estimate for dense `counts` and boolean `labels`, each with one row per speaker."""
    counts = counts[:, (counts > 0).sum(axis=0) > 1].astype(float)
    counts, labels = counts[counts.any(axis=1)], labels[counts.any(axis=1)]
    posteriors = np.empty(len(counts))
    for speaker, speaker_counts in enumerate(counts):
        is_other = np.arange(len(counts)) != speaker
        first, second = (counts[is_other & party].sum(axis=0) for party in (labels, ~labels))
        first, second = first / first.sum(), second / second.sum()
        posteriors[speaker] = speaker_counts / speaker_counts.sum() @ (first / (first + second))
    return (posteriors[labels].mean() + (1 - posteriors[~labels]).mean()) / 2
