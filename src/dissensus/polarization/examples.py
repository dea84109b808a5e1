"""The terms and the speeches that contribute most to a period's result."""

import numpy as np
import polars as pl
from scipy.special import expit

from dissensus.polarization.documents import assign_folds
from dissensus.polarization.period import FoldModels, PeriodData

EXAMPLES_PER_PARTY = 5


def build_term_table(
    period: PeriodData, coefficients: np.ndarray, top_terms: int, half_coefficients: np.ndarray | None = None
) -> pl.DataFrame:
    """Return the table `terms`: each party's `top_terms` largest `coefficients`, with their use in `period`.

    A term's `stability` is the share of the rows of `half_coefficients` that also rank it among that party's
    `top_terms`, as in stability selection (Meinshausen and Buehlmann 2010). It is null without them.
    """
    party_terms = []
    for party, sign in zip(period.parties, (1, -1), strict=True):
        columns = np.argsort(-sign * coefficients, kind="stable")[:top_terms]
        columns = columns[sign * coefficients[columns] > 0]
        stability = None
        if half_coefficients is not None:
            signed, rank = sign * half_coefficients, min(top_terms, len(coefficients))
            thresholds = np.partition(signed, -rank, axis=1)[:, -rank, None]
            stability = np.mean((signed[:, columns] >= thresholds) & (signed[:, columns] > 0), axis=0)
        ranked = pl.DataFrame({"column": columns, "rank": np.arange(len(columns)) + 1})
        party_terms.append(ranked.with_columns(party=pl.lit(party), stability=pl.lit(stability, pl.Float64)))
    terms = pl.concat(party_terms)
    columns = terms["column"].to_numpy()
    counts, speaker_counts = period.counts[:, columns], None
    if period.speakers is not None:
        speaker_counts = np.bincount(period.speakers.sum_counts(counts).indices, minlength=len(columns))
    return terms.select(
        term=period.terms.gather(columns),
        score=coefficients[columns].astype(np.float64),
        party="party",
        rank="rank",
        n_speeches=np.bincount(counts.indices, minlength=len(columns)),
        n_speakers=pl.lit(speaker_counts, pl.Int64),
        stability="stability",
    )


def select_example_speeches(
    period: PeriodData, models: FoldModels, *, document_tokens: int, fold_count: int, seed: int
) -> pl.DataFrame:
    """Select the speeches that the models of their speaker's fold attribute most confidently to the correct party.

    Args:
        period: The speeches, with speakers.
        models: The models of the standardized measure.
        document_tokens: The length of their training documents. A speech needs this many tokens, or its party's
            median if that is less, because one term can decide the score of a short speech.
        fold_count: The number of folds.
        seed: The seed of the folds.

    Returns:
        Up to `EXAMPLES_PER_PARTY` of `period.rows` per party, one per speaker, with `probability` and `rank`.
    """
    assert period.speakers is not None
    folds = assign_folds(period.speakers.ids, fold_count, seed)[0][period.speakers.row_speakers]
    log_odds = np.zeros(len(folds))
    for fold, coefficients, intercept in zip(
        models.folds, models.coefficients, models.intercepts, strict=True
    ):
        log_odds[folds == fold] = period.features[folds == fold] @ coefficients + intercept
    length = pl.col("n_tokens")
    return (
        period.rows.with_columns(
            probability=expit(log_odds), margin=np.where(period.labels, log_odds, -log_odds)
        )
        .filter(
            pl.col("margin") > 0, length >= length.median().over("party").clip(upper_bound=document_tokens)
        )
        .sort("party", "margin", descending=[False, True], maintain_order=True)
        .unique(["party", "speaker_id"], keep="first", maintain_order=True)
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("party"))
        .filter(pl.col("rank") <= EXAMPLES_PER_PARTY)
    )
