"""The measures of Peterson and Spirling (2018): cross-validation with folds over speeches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from dissensus.polarization.intervals import (
    compute_accuracy_interval,
    compute_jackknife_influence,
    compute_member_influence,
)
from dissensus.polarization.period import Estimate, PeriodData
from dissensus.polarization.solvers.classifiers import PAPER_CLASSIFIERS, CrossValidationResult, Trainer
from dissensus.polarization.solvers.estimators import BOOSTED_CLASSIFIER
from dissensus.polarization.solvers.logistic import (
    LOGISTIC_CLASSIFIER,
    LogisticProblem,
    LogisticSolution,
    fit_logistic,
)
from dissensus.polarization.solvers.sag import SAG_CLASSIFIER
from dissensus.settings.speeches import MeasureSettings


@dataclass(frozen=True)
class SpeechCvResult:
    """Estimates by measure name, and the predictions from which they are computed."""

    estimates: dict[str, Estimate]
    cross_validation: CrossValidationResult
    probabilities: np.ndarray
    """Out-of-fold probability of the first party, per speech."""
    coefficients: np.ndarray
    """Mean coefficients of the model that predicts `probabilities`."""


def cross_validate_speeches(period: PeriodData, settings: MeasureSettings, seed: int) -> SpeechCvResult:
    """Estimate `speech_accuracy`, `member_accuracy` and, with `settings.boosted`, `boosted_accuracy`.

    Args:
        period: The speeches. `member_accuracy` is omitted if they have no speakers.
        settings: Under `settings.preset`, probabilities come from the `sag` classifier and there are no placebos.
            Otherwise probabilities come from the batched logistic solver, and each placebo from its value's classifier.
            `settings.classifiers` replace the paper's four in `speech_accuracy`.
        seed: Random seed.

    Returns:
        The estimates and the out-of-fold predictions.
    """
    trainer = Trainer(seed, settings.solver == "batched", settings.classifiers)
    candidates = tuple(settings.classifiers) or PAPER_CLASSIFIERS
    names = (*candidates, BOOSTED_CLASSIFIER) if settings.boosted else candidates
    result = trainer.cross_validate(period.features, period.labels, settings.folds, names)
    training_size = period.rows.height - int(np.bincount(result.fold).max())
    best_classifier = max(candidates, key=result.compute_accuracy)
    if settings.preset:
        sag_result = result
        if settings.classifiers:
            paper_trainer = replace(trainer, estimators={})
            sag_result = paper_trainer.cross_validate(
                period.features, period.labels, settings.folds, [SAG_CLASSIFIER]
            )
        solution = LogisticSolution(
            sag_result.coefficients[SAG_CLASSIFIER], sag_result.scores[SAG_CLASSIFIER]
        )
        speech_placebo = member_placebo = None
    else:
        solution, speech_placebo, member_placebo = _fit_with_placebos(
            period, result.fold, best_classifier, settings, trainer
        )
    probabilities = expit(solution.log_odds)

    def build_estimate(name: str, placebo: float | None) -> Estimate:
        estimate = Estimate(result.compute_accuracy(name), None, None, placebo, training_size, name)
        influence = compute_jackknife_influence(result.is_correct(name), period.row_members)
        return _add_interval(period, estimate, influence, np.bincount(period.row_members))

    estimates = {"speech_accuracy": build_estimate(best_classifier, speech_placebo)}
    if period.speakers is not None:
        is_correct = is_member_correct(probabilities, period.labels, period.row_members)
        margins = compute_group_means(
            np.where(period.labels, probabilities, 1 - probabilities), period.row_members
        )
        classifier = SAG_CLASSIFIER if settings.preset else LOGISTIC_CLASSIFIER
        estimates["member_accuracy"] = _add_interval(
            period,
            Estimate(float(is_correct.mean()), None, None, member_placebo, training_size, classifier),
            compute_member_influence(is_correct, margins - 0.5),
            np.ones(len(is_correct)),
        )
    if settings.boosted:
        estimates["boosted_accuracy"] = build_estimate(BOOSTED_CLASSIFIER, None)
    return SpeechCvResult(estimates, result, probabilities, solution.coefficients)


def compute_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean of `values` for each index in `groups`, which are consecutive from 0."""
    return np.bincount(groups, values) / np.bincount(groups)


def is_member_correct(probabilities: np.ndarray, labels: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return, per index in `members`, whether the mean of `probabilities` predicts the member's `labels`.

    As in the paper, a mean of at least 0.5 predicts the first party.
    """
    return (compute_group_means(probabilities, members) >= 0.5) == (compute_group_means(labels, members) > 0)


def _add_interval(
    period: PeriodData, estimate: Estimate, influence: np.ndarray, weights: np.ndarray
) -> Estimate:
    """Add the interval from each member's `influence` and `weights`. Without speakers it would be too narrow."""
    if period.speakers is None:
        return estimate
    low, high = compute_accuracy_interval(estimate.value, influence, weights)
    first_rows = np.unique(period.row_members, return_index=True)[1]
    speaker_ids = period.speakers.ids.gather(period.speakers.row_speakers[first_rows])
    return replace(
        estimate,
        low=low,
        high=high,
        influence=pl.DataFrame({"speaker_id": speaker_ids, "influence": influence}),
    )


def _fit_with_placebos(
    period: PeriodData, fold: np.ndarray, speech_classifier: str, settings: MeasureSettings, trainer: Trainer
) -> tuple[LogisticSolution, float | None, float | None]:
    """Return the logistic model's predictions on `fold`, and the placebos of the speech and member accuracies."""
    speakers, splits = period.speakers, [(period.labels, fold)]
    if speakers is None or not speakers.has_minimum_count:
        return next(_predict_out_of_fold(period.features, splits)), None, None
    rng, row_count = np.random.default_rng([trainer.seed, *b"speech placebo"]), len(fold)
    for _ in range(settings.shuffles):
        labels = speakers.permute_labels(rng).row_labels
        # Round-robin folds: a permuted party can have fewer speeches than there are folds.
        placebo_fold = np.empty(row_count, np.int32)
        placebo_fold[np.lexsort((rng.random(row_count), labels))] = np.arange(row_count) % settings.folds
        splits.append((labels, placebo_fold))
    solutions = _predict_out_of_fold(period.features, splits)
    solution = next(solutions)
    member_accuracies = [
        is_member_correct(expit(placebo.log_odds), labels, speakers.row_speakers).mean()
        for (labels, _), placebo in zip(splits[1:], solutions, strict=True)
    ]
    # The shuffles divide the folds among them, so this placebo costs one cross-validation of one classifier.
    fold_indices = range(math.ceil(settings.folds / settings.shuffles))
    held_out = [(labels, folds == index) for labels, folds in splits[1:] for index in fold_indices]
    speech_accuracies = trainer.score_splits(period.features, held_out, speech_classifier)
    return solution, float(np.mean(speech_accuracies)), float(np.mean(member_accuracies))


def _predict_out_of_fold(
    features: sparse.csr_array, splits: list[tuple[np.ndarray, np.ndarray]]
) -> Iterator[LogisticSolution]:
    """Yield the mean coefficients and the out-of-fold log odds for each (labels, fold indices) of `splits`.

    All but the first are placebos, which are solved to the logistic solver's `_APPROXIMATE_TOLERANCE`.
    """
    fold_count = int(splits[0][1].max()) + 1
    problems = (
        LogisticProblem(np.flatnonzero(fold != fold_index), labels, approximate=split_index > 0)
        for split_index, (labels, fold) in enumerate(splits)
        for fold_index in range(fold_count)
    )
    solutions = fit_logistic(features, problems)
    for _, fold in splits:
        coefficients, log_odds = np.zeros(features.shape[1]), np.empty(features.shape[0])
        for fold_index, solution in enumerate(islice(solutions, fold_count)):
            np.copyto(log_odds, solution.log_odds, where=fold == fold_index)
            coefficients += solution.coefficients
        yield LogisticSolution(coefficients / fold_count, log_odds)
