"""Confidence intervals from the influence of each speaker, who is the sampling unit."""

import numpy as np
from scipy.special import stdtrit


def compute_balanced_accuracy(is_correct: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean of `is_correct` within each class of the boolean `labels`, averaged over both classes.

    scikit-learn's `balanced_accuracy_score` accepts no fractional `is_correct`, and its 3 ms per call would add over
    10% to a run on 23 sessions.
    """
    return float(is_correct[labels].mean() + is_correct[~labels].mean()) / 2


def compute_jackknife_influence(is_correct: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each group's influence on the mean of `is_correct`. The squares sum to the jackknife variance.

    `groups` has consecutive indices from 0. Unlike a bootstrap variance, the jackknife's does not shrink when a few
    groups contain most rows.
    """
    sizes, correct_counts = np.bincount(groups), np.bincount(groups, is_correct)
    replicates = (correct_counts.sum() - correct_counts) / (sizes.sum() - sizes)
    return (replicates.mean() - replicates) * np.sqrt(1 - 1 / len(sizes))


def add_training_influence(
    influence: np.ndarray,
    margins: np.ndarray,
    *,
    noise_share: float,
    mean_noise_share: float,
    role_correlation: float = 1,
) -> np.ndarray:
    """Add each speaker's effect as training data to their `influence` as test data, for a linear classifier.

    To first order, a speaker's effect through training is r times their effect as test data, where r is the share of
    a model's score variance that is training noise. That multiplies the variance by (1 + r)^2. A share s of the test
    variance comes from pairs of speakers, and this factor counts each pair twice. The variance is thus
    (1 + r)^2 (1 - s / 2) times that of the test role. This applies to the part of `influence` that is linear in the
    margins. If the training data are of another period, the two roles covary only in proportion to
    `role_correlation`, and the two directions of a pair in proportion to its square.

    Args:
        influence: Each speaker's centered effect on the accuracy as test data.
        margins: Each speaker's centered mean held-out score, signed so that positive is correct.
        noise_share: r.
        mean_noise_share: s, which is r for the mean of all models that scored the speakers.
        role_correlation: The correlation of the speakers' margins in the training period with `margins`.

    Returns:
        The total influence. Its sum of squares estimates the variance.
    """
    linear_part = margins * (influence @ margins) / (margins @ margins or 1)
    speaker_factor = 1 + noise_share**2 + 2 * noise_share * role_correlation
    pair_factor = 1 + role_correlation**2 * ((1 + noise_share) ** 2 / 2 - 1)
    factor = (1 - mean_noise_share) * speaker_factor + mean_noise_share * pair_factor
    return influence + (np.sqrt(factor) - 1) * linear_part


def compute_member_influence(is_correct: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Return each member's influence on the mean of `is_correct`, where the folds are over speeches.

    `margins` is each member's mean probability of their own party, minus 0.5. The variation of the margins between
    members is taken as training noise, all of it from pairs of members.
    """
    return add_training_influence(
        compute_jackknife_influence(is_correct, np.arange(len(is_correct))),
        margins - margins.mean(),
        noise_share=margins.var() / (np.mean(margins**2) or 1),
        mean_noise_share=1,
    )


def compute_accuracy_interval(
    accuracy: float, influence: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Compute a 95% interval in Wilson's form, which keeps the bounds within [0, 1].

    Args:
        accuracy: The point estimate.
        influence: One element per speaker. The sum of squares is the variance of `accuracy`.
        weights: Each speaker's weight in `accuracy`. Unequal weights reduce Satterthwaite's degrees of freedom.

    Returns:
        The lower and upper bound.
    """
    variance, effective_count = float(influence @ influence), weights.sum() ** 2 / (weights @ weights)
    quantile = stdtrit(max(effective_count - 1, 1), 0.975)
    # The number of independent trials with this variance; one per speaker if the variance is zero.
    trial_count = accuracy * (1 - accuracy) / variance if variance > 1e-15 else len(weights)
    shrinkage = quantile**2 / trial_count
    center = (accuracy + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(shrinkage * accuracy * (1 - accuracy) + shrinkage**2 / 4) / (1 + shrinkage)
    return float(np.clip(center - half_width, 0, accuracy)), float(np.clip(center + half_width, accuracy, 1))
