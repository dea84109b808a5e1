"""The training documents of each fold: whole speakers, with both parties equally represented in every stratum."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dissensus.polarization.documents import SpeakerPools
from dissensus.polarization.strata import permute_within_strata

LARGE_SAMPLE_SIZE = 2_000
"""The number of documents from which training samples differ little by chance."""


@dataclass(frozen=True)
class TrainingSample:
    """One cross-validation: the training documents of each fold, under one assignment of labels."""

    labels: np.ndarray
    """Per document, True for the first party."""
    rows_by_fold: dict[int, np.ndarray]
    """For each fold, an array of shape (2, documents per party). Both documents of a column are in one stratum."""

    @property
    def size(self) -> int:
        """The minimum training document count over the folds."""
        return min(rows.size for rows in self.rows_by_fold.values())

    def split_speakers(self, repetition: int, repetition_count: int) -> list[TrainingSample]:
        """Return two samples of half the size, which share at most one speaker per party and stratum.

        The stability of terms needs one fold of them, and the share of noise in scores a few hundred speakers. So from
        `LARGE_SAMPLE_SIZE`, each `repetition` has other folds, and all `repetition_count` have about half together.
        """
        folds = list(self.rows_by_fold.items())
        if self.size >= LARGE_SAMPLE_SIZE:
            count = math.ceil(len(folds) / (2 * repetition_count))
            folds = [folds[(repetition * count + index) % len(folds)] for index in range(count)]
        first = {fold: rows[:, : (rows.shape[1] + 1) // 2] for fold, rows in folds}
        second = {fold: rows[:, rows.shape[1] // 2 :] for fold, rows in folds}
        return [TrainingSample(self.labels, first), TrainingSample(self.labels, second)]


def draw_training_sample(
    pools: SpeakerPools,
    labels: np.ndarray,
    ranks: np.ndarray,
    *,
    folds: Iterable[int],
    training_size: int | None,
    speaker_documents: int,
) -> TrainingSample:
    """Sample whole speakers up to `training_size` documents, so that the speaker count is nearly constant too.

    All folds share the order, so the fits in one batch of the solver read nearly the same rows.

    Args:
        pools: The speakers.
        labels: Per speaker, True for the first party.
        ranks: The random order in which speakers are taken. A speaker with a negative rank is never taken.
        folds: The folds to hold out, one at a time.
        training_size: The number of documents, or None for the largest balanced sample.
        speaker_documents: The maximum number of documents of one speaker.
    """
    speakers = pools.document_speakers
    strata, document_folds = pools.strata[speakers], pools.folds[speakers]
    is_within_cap = np.arange(len(speakers)) - np.searchsorted(speakers, speakers) < speaker_documents
    capped = np.flatnonzero(is_within_cap & (ranks[speakers] >= 0))
    order = capped[np.lexsort((ranks[speakers[capped]], strata[capped]))]
    parties = [order[labels[speakers[order]] == label] for label in (True, False)]
    max_pair_count = (training_size or len(order)) // 2
    rows_by_fold = {
        int(fold): _pair_documents([rows[document_folds[rows] != fold] for rows in parties], strata)[
            :, :max_pair_count
        ]
        for fold in folds
    }
    return TrainingSample(labels[speakers], rows_by_fold)


def _pair_documents(parties: list[np.ndarray], strata: np.ndarray) -> np.ndarray:
    """Pair the two parties' document indices, which are sorted by stratum, within `strata`.

    The strata are interleaved, so that every prefix of the columns holds them in the same proportions.
    """
    if not strata.any():
        return np.stack([rows[: min(map(len, parties))] for rows in parties])
    sizes = np.minimum(*(np.bincount(strata[rows], minlength=strata.max() + 1) for rows in parties))
    pair_strata = np.arange(len(sizes)).repeat(sizes)
    offsets = np.arange(len(pair_strata)) - np.searchsorted(pair_strata, pair_strata)
    pairs = np.stack([rows[np.searchsorted(strata[rows], pair_strata) + offsets] for rows in parties])
    return pairs[:, np.argsort((offsets + 0.5) / sizes[pair_strata], kind="stable")]


def find_shared_speakers(training: SpeakerPools, test: SpeakerPools) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `training` and in `test` of the pools that have the same speaker and stratum."""
    return np.intersect1d(training.keys, test.keys, assume_unique=True, return_indices=True)[1:]


def shuffle_labels(
    training: SpeakerPools, test: SpeakerPools, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Permute the labels with `rng` inside strata: among the speakers in both `training` and `test`, and the others."""
    in_training, in_test = find_shared_speakers(training, test)
    permutation = permute_within_strata(training.strata[in_training], rng)
    shuffled = []
    for pools, shared in ((training, in_training), (test, in_test)):
        labels, others = pools.labels.copy(), np.setdiff1d(np.arange(len(pools.labels)), shared)
        labels[shared] = labels[shared[permutation]]
        labels[others] = labels[others[permute_within_strata(pools.strata[others], rng)]]
        shuffled.append(labels)
    return shuffled[0], shuffled[1]
