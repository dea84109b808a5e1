"""The classifiers of Peterson and Spirling (2018), or a user's, under stratified cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, chain
from typing import Any

import numpy as np
from scipy import sparse

from dissensus.polarization.solvers.class_weights import TrainingSet, compute_signed_weights
from dissensus.polarization.solvers.csr_kernel import compute_squared_norms, get_csr_arrays, predict_scores
from dissensus.polarization.solvers.estimators import fit_paper_estimator, fit_user_estimator
from dissensus.polarization.solvers.online import ONLINE_CLASSIFIERS, solve_online_batch
from dissensus.polarization.solvers.sag import SAG_CLASSIFIER, solve_sag_batch
from dissensus.polarization.solvers.simd_kernel import LANE_COUNT, allocate_vectors
from dissensus.threads import map_in_threads

PAPER_CLASSIFIERS = (*ONLINE_CLASSIFIERS, SAG_CLASSIFIER)


@dataclass(frozen=True)
class CrossValidationResult:
    """Out-of-fold predictions of several classifiers on one split."""

    labels: np.ndarray
    fold: np.ndarray
    """0-based index of the fold in which each row is held out."""
    scores: dict[str, np.ndarray]
    """Decision function per classifier and row; positive predicts True. The scores of `sag` are log odds."""
    coefficients: dict[str, np.ndarray]
    """Coefficients of each of the paper's linear classifiers, averaged over folds."""

    def is_correct(self, classifier: str) -> np.ndarray:
        """Return a boolean mask of the rows that `classifier` predicts correctly."""
        return (self.scores[classifier] > 0) == self.labels

    def compute_accuracy(self, classifier: str) -> float:
        """Return the mean of the per-fold accuracies of `classifier`."""
        return float(np.mean(np.bincount(self.fold, self.is_correct(classifier)) / np.bincount(self.fold)))


@dataclass(frozen=True, eq=False)
class _Fit:
    """One classifier to train on the rows outside `is_held_out`."""

    classifier: str
    labels: np.ndarray
    is_held_out: np.ndarray

    @property
    def training_set(self) -> TrainingSet:
        return self.labels, np.flatnonzero(~self.is_held_out)


type _Solution = tuple[_Fit, np.ndarray, np.ndarray | None]
"""A fit, the scores of all rows, and the coefficients of a linear classifier of the paper."""


@dataclass(frozen=True)
class Trainer:
    """Fits classifiers by name: the keys of `estimators`, or else `PAPER_CLASSIFIERS` and `BOOSTED_CLASSIFIER`."""

    seed: int
    """The seed of the folds and of each classifier, modulo 2**32."""
    is_batched: bool = True
    """Fit `PAPER_CLASSIFIERS` with the batched solvers. Otherwise scikit-learn fits them."""
    estimators: Mapping[str, Any] = field(default_factory=dict)
    """A user's scikit-learn classifiers, by name."""

    def cross_validate(
        self,
        features: sparse.csr_array | np.ndarray,
        labels: np.ndarray,
        fold_count: int = 10,
        classifiers: Sequence[str] = PAPER_CLASSIFIERS,
    ) -> CrossValidationResult:
        """Cross-validate `classifiers` on a shuffled, stratified split of the rows.

        Args:
            features: Finite matrix of shape (rows, features).
            labels: Boolean label per row. Each label has at least `fold_count` rows.
            fold_count: Number of folds.
            classifiers: The classifiers' names.

        Returns:
            Each row's fold and out-of-fold scores, and the mean coefficients.
        """
        labels = np.asarray(labels, bool)
        fold = assign_folds(labels, fold_count, self.seed % 2**32)
        masks = [fold == index for index in range(fold_count)]
        fits = [_Fit(name, labels, mask) for name in classifiers for mask in masks]
        scores, coefficients = {name: np.empty(len(labels)) for name in classifiers}, dict[str, np.ndarray]()
        for fit, fit_scores, fit_coefficients in self._solve_fits(sparse.csr_array(features), fits):
            np.copyto(scores[fit.classifier], fit_scores, where=fit.is_held_out)
            if fit_coefficients is not None:
                total = coefficients.setdefault(fit.classifier, np.zeros(features.shape[1]))
                total += fit_coefficients / fold_count
        return CrossValidationResult(labels, fold, scores, coefficients)

    def score_splits(
        self, features: sparse.csr_array, splits: Sequence[tuple[np.ndarray, np.ndarray]], classifier: str
    ) -> list[float]:
        """Return the held-out accuracy of `classifier` on each of `splits`.

        A split is a boolean label and a held-out mask for each row of `features`.
        """
        return [
            float(np.mean(((scores > 0) == fit.labels)[fit.is_held_out]))
            for fit, scores, _ in self._solve_fits(features, [_Fit(classifier, *split) for split in splits])
        ]

    def _solve_fits(self, features: sparse.csr_array, fits: Sequence[_Fit]) -> Iterator[_Solution]:
        """Yield the solution of each of `fits`, in their order within each classifier."""
        seed, batched_fits = self.seed % 2**32, []
        for fit in fits:
            if (name := fit.classifier) in self.estimators:
                yield (
                    fit,
                    fit_user_estimator(name, self.estimators[name], features, fit.training_set, seed),
                    None,
                )
            elif self.is_batched and name in PAPER_CLASSIFIERS:
                batched_fits.append(fit)
            else:
                yield fit, *fit_paper_estimator(name, features, fit.training_set, seed)
        yield from _solve_in_batches(features, batched_fits, seed)


def assign_folds(labels: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return the fold index of each of the boolean `labels`, from 0 to `fold_count` - 1.

    The folds equal those of `StratifiedKFold(fold_count, shuffle=True, random_state=seed)`, whose import takes longer
    than the analysis of a small session.
    """
    fold, rng = np.empty(len(labels), np.int32), np.random.RandomState(seed)
    is_first_class = labels == labels[0]
    class_folds = np.split(np.arange(len(labels)) % fold_count, [is_first_class.sum()])
    for mask, folds in zip((is_first_class, ~is_first_class), class_folds, strict=True):
        fold[mask] = rng.permutation(np.sort(folds))
    return fold


def _solve_in_batches(features: sparse.csr_array, fits: Sequence[_Fit], seed: int) -> Iterator[_Solution]:
    matrix = get_csr_arrays(features)
    squared_norms = compute_squared_norms(matrix)

    def solve_batch(batch: Sequence[_Fit]) -> list[_Solution]:
        names, rng = [fit.classifier for fit in batch], np.random.default_rng([seed, fits.index(batch[0])])
        weights = compute_signed_weights([fit.training_set for fit in batch])
        coefficients, scores = map(allocate_vectors, (features.shape[1] + 1, features.shape[0]))
        if SAG_CLASSIFIER in names:
            solve_sag_batch(matrix, squared_norms, weights, coefficients, rng)
        else:
            solve_online_batch(matrix, squared_norms, weights, names, coefficients, rng)
        predict_scores(matrix, coefficients, scores)
        return [(fit, scores[:, lane], coefficients[:-1, lane]) for lane, fit in enumerate(batch)]

    batches = [  # SAG's batches take longest, so they start first.
        *batched(
            [fit for fit in fits if (fit.classifier == SAG_CLASSIFIER) == is_sag], LANE_COUNT, strict=False
        )
        for is_sag in (True, False)
    ]
    return chain.from_iterable(map_in_threads(solve_batch, batches))
