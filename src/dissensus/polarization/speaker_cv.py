"""Balanced accuracy on standardized documents of speakers whom the model was not trained on."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.polarization.documents import SpeakerPools
from dissensus.polarization.intervals import add_training_influence, compute_accuracy_interval
from dissensus.polarization.office import OfficeProjection
from dissensus.polarization.period import Estimate, FoldModels
from dissensus.polarization.solvers.logistic import LOGISTIC_CLASSIFIER, LogisticProblem, fit_logistic
from dissensus.polarization.strata import (
    center_within_cells,
    compute_balanced_weights,
    compute_residual_weights,
    index_labels,
)
from dissensus.polarization.training_samples import (
    LARGE_SAMPLE_SIZE,
    TrainingSample,
    draw_training_sample,
    find_shared_speakers,
    shuffle_labels,
)

# Each repetition draws several small training samples, up to `LARGE_SAMPLE_SIZE` documents in total.
_MAX_SAMPLES = 4
# One shuffle is as noisy as the measure itself. Ten keep the placebo within about 0.02 of its expectation.
_SHUFFLES_PER_REPETITION = 2


@dataclass(frozen=True)
class HeldOutScores:
    """The log odds of the first party on one draw of documents, by models that exclude each document's fold."""

    test: np.ndarray
    """Of shape (1 or 2, samples, documents): unadjusted, then adjusted for office. NaN in a sample's absent folds."""
    training: np.ndarray
    """Unadjusted, of shape (samples, documents), and 0 in a fold that the test period lacks."""
    coefficients: dict[tuple[int, int], np.ndarray]
    """The coefficients of each model, by the index of its sample and its fold."""
    intercepts: dict[tuple[int, int], float]


def cross_validate_speakers(
    training: SpeakerPools,
    test: SpeakerPools,
    *,
    training_size: int | None,
    speaker_documents: int,
    repetition_count: int,
    office_directions: np.ndarray | None,
    rng: np.random.Generator,
    max_sample_count: int = _MAX_SAMPLES,
    keep_models: bool = False,
) -> list[Estimate]:
    """Score each speaker of `test` with logistic models trained on the other folds of `training`.

    In each stratum, every speaker has the same weight within their party, and both parties have the same weight.

    Args:
        training: The speakers to train on. Its `shortage_reason` is None.
        test: The speakers to score: `training` itself, or those of another period. Its `shortage_reason` is None.
        training_size: Documents in each training sample, or None for the largest balanced sample.
        speaker_documents: The maximum number of documents of one speaker in a training sample.
        repetition_count: The number of document resamplings. Each repetition adds two shuffles to the placebo.
        office_directions: The result of `estimate_office_directions`, or None.
        rng: The random number generator.
        max_sample_count: The maximum number of training samples in one repetition.
        keep_models: Whether the first estimate has its `models`.

    Returns:
        The unadjusted accuracy and, if `office_directions` is given, the office-adjusted accuracy of the same models.
    """
    folds = np.unique(test.folds)

    def draw_sample(labels: np.ndarray) -> TrainingSample:
        return draw_training_sample(
            training,
            labels,
            rng.permutation(len(labels)),
            folds=folds,
            training_size=training_size,
            speaker_documents=speaker_documents,
        )

    sample_count = math.ceil(LARGE_SAMPLE_SIZE / (training_size or math.inf)) or 1
    sample_count = min(sample_count, max_sample_count)
    signed_scores, training_scores, placebos, models = [], [], [], []
    for repetition in range(repetition_count):
        real = [draw_sample(training.labels) for _ in range(sample_count)]
        shuffles = [shuffle_labels(training, test, rng) for _ in range(_SHUFFLES_PER_REPETITION)]
        # With very few speakers, a shuffle can put a whole party into one fold.
        shuffled = [
            (sample, test_labels)
            for training_labels, test_labels in shuffles
            if (sample := draw_sample(training_labels)).size and 0 < test_labels.mean() < 1
        ]
        samples = [
            *real,
            *real[0].split_speakers(repetition, repetition_count),
            *(sample for sample, _ in shuffled),
        ]
        scores = score_held_out(training, test, samples, office_directions, repetition)
        training_scores.append(training.average_by_speaker(scores.training[:sample_count].mean(axis=0)))
        signed_scores.append(test.sign_scores(scores.test[:, : sample_count + 2], test.labels))
        for index, (_, test_labels) in enumerate(shuffled, sample_count + 2):
            is_correct = np.heaviside(test.sign_scores(scores.test[:, index], test_labels), 0.5)
            placebos.append(
                test.average_by_speaker(is_correct) @ compute_balanced_weights(test_labels, test.strata)
            )
        if keep_models:
            models.append(_average_models(scores, folds, sample_count))

    signed = np.stack(signed_scores, axis=1)
    role_correlation = _correlate_roles(
        training,
        test,
        np.mean(training_scores, axis=0),
        test.average_by_speaker(signed[0, :, :sample_count].mean(axis=(0, 1))),
    )
    weights = np.bincount(index_labels(test.speaker_ids), compute_balanced_weights(test.labels, test.strata))
    estimates = []
    for variant, variant_scores in enumerate(signed):
        value, influence = summarize_scores(
            test, variant_scores[:, :sample_count], variant_scores[:, sample_count:], role_correlation
        )
        estimates.append(
            Estimate(
                value,
                *compute_accuracy_interval(value, influence["influence"].to_numpy(), weights),
                placebo=float(np.mean(placebos, axis=0)[variant]) if placebos else None,
                n_training=real[0].size,
                classifier=LOGISTIC_CLASSIFIER,
                influence=influence,
                models=FoldModels.from_repetitions(models) if models and not variant else None,
            )
        )
    return estimates


def score_held_out(
    training: SpeakerPools,
    test: SpeakerPools,
    samples: list[TrainingSample],
    office_directions: np.ndarray | None,
    repetition: int,
) -> HeldOutScores:
    """Fit each fold of `samples` and score that fold, on draw number `repetition` of `training` and `test`.

    With `office_directions`, the scores on `test` are also given without the office direction.
    """
    documents, test_documents = training.get_documents(repetition), test.get_documents(repetition)
    scored = documents if test is training else sparse.vstack([documents, test_documents], format="csr")
    test_offset = scored.shape[0] - test_documents.shape[0]
    held_out = {
        fold: np.flatnonzero(test.folds[test.document_speakers] == fold) for fold in samples[0].rows_by_fold
    }
    projections = {
        fold: OfficeProjection.from_documents(office_directions[fold], documents, test_documents[rows])
        for fold, rows in held_out.items()
        if office_directions is not None
    }
    problems = {
        (index, fold): LogisticProblem(rows.ravel(), sample.labels, approximate=True)
        for index, sample in enumerate(samples)
        for fold, rows in sample.rows_by_fold.items()
    }
    subsamples = training.subsamples[training.document_speakers]
    scores = np.full((2 if projections else 1, len(samples), test_documents.shape[0]), np.nan)
    training_folds = training.folds[training.document_speakers]
    training_scores = np.zeros((len(samples), documents.shape[0]))
    coefficients, intercepts = {}, {}
    for ((index, fold), problem), model in zip(
        problems.items(), fit_logistic(documents, problems.values(), scored), strict=True
    ):
        scores[:, index, held_out[fold]] = model.log_odds[test_offset + held_out[fold]]
        np.copyto(training_scores[index], model.log_odds[: len(training_folds)], where=training_folds == fold)
        coefficients[index, fold] = model.coefficients
        intercepts[index, fold] = model.intercept
        if projections:
            assert model.row_weights is not None
            office_scores = projections[fold].compute_office_scores(
                problem.rows, model.row_weights[problem.rows], subsamples[problem.rows]
            )
            scores[1, index, held_out[fold]] -= office_scores
    return HeldOutScores(scores, training_scores, coefficients, intercepts)


def summarize_scores(
    pools: SpeakerPools, scores: np.ndarray, half_scores: np.ndarray, role_correlation: float = 1
) -> tuple[float, pl.DataFrame]:
    """Return the balanced accuracy, and each speaker's influence on it as test and as training data.

    Args:
        pools: The speakers who are scored.
        scores: Log odds of the speaker's own party, of shape (repetitions, samples, documents).
        half_scores: The same from two models trained on disjoint speakers, which measure the share of noise. NaN
            for a speaker whom they do not score.
        role_correlation: As in `add_training_influence`.

    Returns:
        The accuracy, and a table of `speaker_id` and `influence` that is sorted by identifier.
    """
    cells = pools.labels, pools.strata
    accuracies = pools.average_by_speaker(np.heaviside(scores, 0.5)).mean(axis=(0, 1))
    margins, half_margins = (
        center_within_cells(pools.average_by_speaker(values), *cells) for values in (scores, half_scores)
    )
    mean_margins = margins.mean(axis=(0, 1))
    noise, total = np.nansum(np.diff(half_margins, axis=1) ** 2), np.nansum(half_margins.sum(axis=1) ** 2)
    noise_share = noise / total if noise < total else 1
    signal = (1 - noise_share) * np.mean(margins**2)
    mean_noise_share = 1 - signal / np.mean(mean_margins**2) if signal < np.mean(mean_margins**2) else 0
    influence = compute_residual_weights(*cells) * add_training_influence(
        center_within_cells(accuracies, *cells),
        mean_margins,
        noise_share=noise_share,
        mean_noise_share=mean_noise_share,
        role_correlation=role_correlation,
    )
    value = float(np.clip(accuracies @ compute_balanced_weights(*cells), 0, 1))
    return value, sum_influence(pools.speaker_ids, influence)


def sum_influence(speaker_ids: pl.Series, influence: np.ndarray) -> pl.DataFrame:
    """Sum `influence` by `speaker_ids`, and return `speaker_id` and `influence` sorted by identifier."""
    # NumPy sums in a fixed order. The order of polars' grouped sums depends on its threads.
    sums = np.bincount(index_labels(speaker_ids), influence)
    return pl.DataFrame({"speaker_id": speaker_ids.unique().sort(), "influence": sums})


def _average_models(scores: HeldOutScores, folds: np.ndarray, sample_count: int) -> FoldModels:
    """Average the first `sample_count` samples by fold, and take one model of each of the next two (subsamples)."""
    samples, coefficients = range(sample_count), scores.coefficients
    half_fold = next(fold for index, fold in coefficients if index == sample_count)
    return FoldModels(
        folds,
        np.array([np.mean([coefficients[index, fold] for index in samples], axis=0) for fold in folds]),
        np.array([np.mean([scores.intercepts[index, fold] for index in samples]) for fold in folds]),
        np.array([coefficients[index, half_fold] for index in (sample_count, sample_count + 1)]),
    )


def _correlate_roles(
    training: SpeakerPools, test: SpeakerPools, training_scores: np.ndarray, test_margins: np.ndarray
) -> float:
    """Return the correlation of the speakers' margins in `training` and `test`, at least 0.

    A speaker who is absent from a period has a centered margin of 0 there. `training_scores` are log odds of the first
    party, and `test_margins` of the speaker's own.
    """
    first = center_within_cells(
        np.where(training.labels, training_scores, -training_scores), training.labels, training.strata
    )
    second = center_within_cells(test_margins, test.labels, test.strata)
    in_training, in_test = find_shared_speakers(training, test)
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return max(float(first[in_training] @ second[in_test] / norm), 0) if norm else 1
