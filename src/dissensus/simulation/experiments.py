"""Peterson and Spirling's two simulations: accuracy by separation, and member probabilities by noise.

A parliament has two parties of 300 members, with one speech each. There are 50 left, 50 right and 50 noise words.
The paper's text and the authors' released code sample speeches differently, so both variants are implemented.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import expit

from dissensus.errors import SettingsError
from dissensus.polarization.solvers.classifiers import (
    PAPER_CLASSIFIERS,
    CrossValidationResult,
    Trainer,
)

type Variant = Literal["described", "released"]

VARIANTS: tuple[Variant, ...] = ("described", "released")
SEPARATIONS = (0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2)
NOISES = (0.05, 0.1, 0.25, 0.5)
MEMBER_NOISES = (0.1, 0.3, 0.5, 0.7, 0.9)
FIXED_SEPARATION = 0.1

_MEMBERS_PER_PARTY, _SPEECH_LENGTH, _WORDS_PER_CLASS = 300, 100, 50
_IS_RIGHT_PARTY = np.repeat([False, True], _MEMBERS_PER_PARTY)


@dataclass(frozen=True)
class ExperimentResults:
    """The data of the paper's Figures 1 and 2."""

    accuracy: pl.DataFrame
    """Columns `variant`, `noise`, `separation`, the maximum `accuracy`, and one accuracy per classifier."""
    members: pl.DataFrame
    """Columns `variant`, `noise`, `member`, `party` and the out-of-fold `probability` of the party `right`."""

    @property
    def noise(self) -> pl.DataFrame:
        """Per variant and noise: each party's mean probability, their difference and the within-party variance."""
        left, right = (pl.col("probability").filter(pl.col("party") == party) for party in ("left", "right"))
        return self.members.group_by("variant", "noise", maintain_order=True).agg(
            mean_left=left.mean(),
            mean_right=right.mean(),
            gap=right.mean() - left.mean(),
            variance=(left.var() + right.var()) / 2,
        )


def draw_word_counts(
    variant: Variant, separation: float, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw one speech per member.

    Args:
        variant: The sampling scheme.
        separation: A partisan word is of the member's own party with probability `0.5 + separation`.
        noise: Share of noise words.
        rng: Random generator.

    Returns:
        Counts of shape (600, 150): rows of the left party first, and columns of left, right and noise words.
    """
    other_share = round(0.5 - separation, 12)
    right_share = (1 - noise) * np.where(_IS_RIGHT_PARTY, 1 - other_share, other_share)
    if variant == "described":
        shares = np.column_stack([1 - noise - right_share, right_share, np.full(len(right_share), noise)])
        totals = rng.multinomial(_SPEECH_LENGTH, shares)
    else:
        # The released code fixes each class's total, truncates it in floating point, and draws noise as left words.
        shares = np.column_stack([1 - right_share, right_share, 0 * right_share])
        totals = (_SPEECH_LENGTH * shares).astype(int)
    return rng.multinomial(totals, np.full(_WORDS_PER_CLASS, 1 / _WORDS_PER_CLASS)).reshape(len(totals), -1)


def classify_parliament(
    variant: Variant, separation: float, noise: float, seed: int, names: Sequence[str] = PAPER_CLASSIFIERS
) -> CrossValidationResult:
    """Draw a parliament with `seed`, apply the authors' TF-IDF, and cross-validate the classifiers in `names`.

    `variant`, `separation` and `noise` are passed to `draw_word_counts`.
    """
    rng = np.random.default_rng([seed, round(separation * 1e6), round(noise * 1e6)])
    counts = draw_word_counts(variant, separation, noise, rng)
    counts = counts[:, counts.any(axis=0)]
    features = counts * np.log10(len(counts) / np.count_nonzero(counts, axis=0))
    return Trainer(seed).cross_validate(features, _IS_RIGHT_PARTY, classifiers=names)


def run_experiments(
    variants: Sequence[Variant] = VARIANTS,
    separations: Sequence[float] = SEPARATIONS,
    noises: Sequence[float] = NOISES,
    member_noises: Sequence[float] = MEMBER_NOISES,
    seed: int = 0,
    progress: Callable[[int, int], object] = lambda completed, total: None,
) -> ExperimentResults:
    """Run the accuracy experiment and the member experiment.

    Args:
        variants: The sampling schemes to run.
        separations: Separations of the accuracy experiment.
        noises: Noise shares of the accuracy experiment, crossed with `separations`.
        member_noises: Noise shares of the member experiment, which uses `FIXED_SEPARATION`.
        seed: Random seed.
        progress: Called with the completed and total parliament counts after each parliament.

    Returns:
        The tables of both experiments.

    Raises:
        SettingsError: A separation is outside [0, 0.5], or a noise share is outside [0, 1].
    """
    for name, values, maximum in (("separation", separations, 0.5), ("noise", (*noises, *member_noises), 1)):
        if invalid := [value for value in values if not 0 <= value <= maximum]:
            raise SettingsError(f"{name} must be from 0 to {maximum}, got {invalid[0]}.")
    accuracy_grid = list(product(variants, dict.fromkeys(noises), dict.fromkeys(separations)))
    member_grid = list(product(variants, dict.fromkeys(member_noises)))
    accuracy_rows, member_rows, total = [], [], len(accuracy_grid) + len(member_grid)
    for completed, (variant, noise, separation) in enumerate(accuracy_grid, 1):
        result = classify_parliament(variant, separation, noise, seed)
        accuracies = [result.compute_accuracy(name) for name in PAPER_CLASSIFIERS]
        accuracy_rows.append((variant, noise, separation, max(accuracies), *accuracies))
        progress(completed, total)
    for completed, (variant, noise) in enumerate(member_grid, len(accuracy_grid) + 1):
        log_odds = classify_parliament(variant, FIXED_SEPARATION, noise, seed, ["sag"]).scores["sag"]
        for index, probability in enumerate(expit(log_odds)):
            member_rows.append(
                (variant, noise, index + 1, "right" if _IS_RIGHT_PARTY[index] else "left", probability)
            )
        progress(completed, total)
    key_schema = {"variant": pl.String, "noise": pl.Float64}
    accuracy_schema = key_schema | dict.fromkeys(("separation", "accuracy", *PAPER_CLASSIFIERS), pl.Float64)
    member_schema = key_schema | {"member": pl.Int32, "party": pl.String, "probability": pl.Float64}
    return ExperimentResults(
        pl.DataFrame(accuracy_rows, accuracy_schema, orient="row"),
        pl.DataFrame(member_rows, member_schema, orient="row"),
    )
