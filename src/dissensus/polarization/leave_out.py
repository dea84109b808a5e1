"""The leave-out estimator of partisanship of Gentzkow, Shapiro and Taddy (2019).

Partisanship is the expected posterior probability of a speaker's true party after one term, given a uniform prior and
the term frequencies of all other speakers in each party.
"""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import stdtrit

from dissensus.polarization.period import Estimate, PeriodData
from dissensus.polarization.solvers.csr_kernel import get_csr_arrays
from dissensus.polarization.solvers.leave_out_kernel import sum_posteriors

_MIN_PERMUTATION_COUNT = 50


def estimate_leave_out(period: PeriodData, shuffle_count: int, seed: int) -> Estimate | None:
    """Estimate `leave_out`.

    The estimator is a U-statistic: each speaker is scored, and is in the pool that scores the others in proportion to
    their tokens. The sum of squared influences counts the variance due to pairs of speakers twice. That part is what
    remains when parties are permuted, so the variance over permutations is subtracted, and is also the lower bound.

    Args:
        period: The speeches, with speakers.
        shuffle_count: Number of party permutations that the placebo averages.
        seed: Random seed.

    Returns:
        The estimate, or None if too few speakers share a term.
    """
    assert period.speakers is not None
    speakers, rng = period.speakers, np.random.default_rng([seed, *b"leave out"])
    # Use only speeches for the speaker's main party. The others would leak into the opposite party's counts.
    counts = speakers.sum_counts(period.counts, period.labels == speakers.row_labels)
    permutation_count = max(shuffle_count, _MIN_PERMUTATION_COUNT)
    assignments = [speakers.labels, *(speakers.permute_labels(rng).labels for _ in range(permutation_count))]
    all_posteriors = _compute_posteriors(counts, np.column_stack(assignments)).T
    # For each assignment, a mask of each party's speakers who have a posterior.
    all_masks = [
        [~np.isnan(posteriors) & party for party in (labels, ~labels)]
        for posteriors, labels in zip(all_posteriors, assignments, strict=True)
    ]
    values = np.array(
        [
            sum(posteriors[mask].mean() for mask in masks) / 2 if min(map(np.sum, masks)) >= 2 else np.nan
            for posteriors, masks in zip(all_posteriors, all_masks, strict=True)
        ]
    )
    value, placebos = values[0], values[1:][~np.isnan(values[1:])]
    if np.isnan(value) or len(placebos) < permutation_count / 2:
        return None
    posteriors, masks, tokens = all_posteriors[0], all_masks[0], counts @ np.ones(counts.shape[1])
    influence = np.zeros(len(speakers))
    for mask in masks:
        residuals = (posteriors[mask] - posteriors[mask].mean()) / (
            2 * np.sqrt(mask.sum() * (mask.sum() - 1))
        )
        influence[mask] = residuals * (1 + tokens[mask] / tokens[mask].mean())
    if total := influence @ influence:
        pair_variance = placebos.var(ddof=1)
        influence *= np.sqrt(max(total - pair_variance, pair_variance) / total)
    margin = float(stdtrit(np.sum(masks) - 2, 0.975) * np.linalg.norm(influence))
    return Estimate(
        float(value),
        max(value - margin, 0.0),
        min(value + margin, 1.0),
        placebo=float(placebos[:shuffle_count].mean()),
        influence=pl.DataFrame({"speaker_id": speakers.ids, "influence": influence}),
    )


def _compute_posteriors(counts: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Return each speaker's mean posterior of their own party, ignoring terms that only one speaker uses.

    `counts` has the shape (speakers, terms). The boolean `labels` and the result have the shape (speakers,
    assignments). A speaker without a shared term has NaN.
    """
    term_counts = counts.T.tocsr()
    term_counts = term_counts[np.diff(term_counts.indptr) > 1]
    tokens = np.bincount(term_counts.indices, term_counts.data, len(labels))[:, None]
    other_totals = np.abs(labels * tokens.sum() - (labels * tokens).sum(axis=0))
    with np.errstate(divide="ignore", invalid="ignore"):
        total_ratios = (tokens.sum() - other_totals - tokens) / other_totals
        return (
            sum_posteriors(get_csr_arrays(term_counts, np.int32), labels.astype(float), total_ratios) / tokens
        )
