"""Per-classifier, per-speech and per-speaker tables of one period."""

import numpy as np
import polars as pl

from dissensus.polarization.intervals import compute_balanced_accuracy
from dissensus.polarization.period import PeriodData
from dissensus.polarization.solvers.classifiers import CrossValidationResult
from dissensus.polarization.speech_cv import SpeechCvResult, compute_group_means

_BIN_COUNT = 20


def build_score_tables(period: PeriodData, result: SpeechCvResult) -> dict[str, pl.DataFrame]:
    """Build the score tables from the out-of-fold predictions.

    Args:
        period: The speech data of one period.
        result: The cross-validation of `period`, with its out-of-fold predictions.

    Returns:
        The tables by name. `speaker_scores` and `speaker_summary` are omitted if `period` has no speakers.
    """
    speeches, fold = period.rows.select("speech_id", "speaker_id", "party"), result.cross_validation.fold
    tables = {
        "classifier_scores": _build_classifier_scores(result.cross_validation),
        "speech_scores": speeches.with_columns(probability=result.probabilities, fold=fold + 1),
        "speech_histogram": _build_histogram(period, result.probabilities),
    }
    if period.speakers is not None:
        tables["speaker_scores"] = _build_speaker_scores(period, result.probabilities)
        tables["speaker_summary"] = _build_speaker_summary(tables["speaker_scores"], period.parties[0])
    return tables


def _compute_metrics(labels: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    return {
        "accuracy": float(np.mean(labels == predictions)),
        "balanced_accuracy": compute_balanced_accuracy(labels == predictions, labels),
        "true_positives": int(np.sum(predictions & labels)),
        "false_positives": int(np.sum(predictions & ~labels)),
        "true_negatives": int(np.sum(~predictions & ~labels)),
        "false_negatives": int(np.sum(~predictions & labels)),
    }


def _build_classifier_scores(result: CrossValidationResult) -> pl.DataFrame:
    fold_rows = [np.flatnonzero(result.fold == fold) for fold in np.unique(result.fold)]
    return pl.DataFrame(
        {"classifier": name, "fold": fold, **_compute_metrics(result.labels[rows], scores[rows] > 0)}
        for name, scores in result.scores.items()
        for fold, rows in enumerate(fold_rows, 1)
    )


def _build_histogram(period: PeriodData, probabilities: np.ndarray) -> pl.DataFrame:
    edges = np.arange(_BIN_COUNT + 1) / _BIN_COUNT
    bins = {"probability_from": edges[:-1], "probability_to": edges[1:]}
    return pl.concat(
        pl.DataFrame({"party": party, **bins, "n_speeches": np.histogram(probabilities[mask], edges)[0]})
        for party, mask in zip(period.parties, (period.labels, ~period.labels), strict=True)
    )


def _build_speaker_scores(period: PeriodData, probabilities: np.ndarray) -> pl.DataFrame:
    members = period.row_members
    # Sum with NumPy: the floating-point sums of polars depend on its thread count.
    sizes, means = np.bincount(members), compute_group_means(probabilities, members)
    variances = np.bincount(members, (probabilities - means[members]) ** 2) / np.maximum(sizes - 1, 1)
    return (
        period.rows.group_by(member=pl.lit(pl.Series(members)))
        .agg(pl.col("speaker_id").first(), pl.col("speaker").drop_nulls().last(), pl.col("party").first())
        .sort("member")
        .drop("member")
        .with_columns(n_speeches=sizes, probability=means, variance=variances)
        .with_columns(variance=pl.when(pl.col("n_speeches") > 1).then("variance"))
    )


def _build_speaker_summary(speaker_scores: pl.DataFrame, first_party: str) -> pl.DataFrame:
    labels = (speaker_scores["party"] == first_party).to_numpy()
    means, variances = (speaker_scores[name].drop_nulls().to_numpy() for name in ("probability", "variance"))
    summary = {
        **_compute_metrics(labels, means >= 0.5),
        "mean_probability_a": means[labels].mean(),
        "mean_probability_b": means[~labels].mean(),
        "mean_variance": variances.mean() if len(variances) else None,
    }
    return pl.DataFrame([summary], schema_overrides={"mean_variance": pl.Float64})
