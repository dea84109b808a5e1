"""A generative bag-of-words model of speeches, for simulations with known parameters.

A speaker draws words independently. A word's logit is the sum of its log frequency (Zipf's law), its party direction
times the separation, its office direction times the office effect, and a random effect of the speaker.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

_PARTY_WORD_SHARE, _OFFICE_WORD_SHARE = 0.2, 0.2
_MIN_SPEECH_LENGTH = 10


@dataclass(frozen=True)
class SimulatedSpeakers:
    """The parameters of each simulated speaker."""

    labels: np.ndarray
    """True for the first party."""
    word_effects: np.ndarray
    """Random effects on the word logits, of shape (speakers, words)."""
    speech_rates: np.ndarray
    """Expected speech count, relative to the population mean."""


@dataclass(frozen=True)
class SimulatedSpeeches:
    """Speeches as sequences of word IDs."""

    speakers: np.ndarray
    """Speaker index per speech."""
    lengths: np.ndarray
    tokens: np.ndarray
    """The word IDs of all speeches, concatenated."""

    def count_words(self, vocabulary_size: int) -> sparse.csr_array:
        """Return the count matrix of shape (speeches, `vocabulary_size`)."""
        indptr = np.append(0, np.cumsum(self.lengths)).astype(np.int32)
        arrays = (np.ones(len(self.tokens), np.int32), self.tokens.astype(np.int32), indptr)
        counts = sparse.csr_array(arrays, (len(self.lengths), vocabulary_size))
        counts.sum_duplicates()
        return counts


@dataclass(frozen=True)
class LanguageModel:
    """The per-word parameters of the generative model."""

    log_frequencies: np.ndarray
    party_directions: np.ndarray
    """1 for words of the first party, -1 for words of the second, else 0."""
    office_directions: np.ndarray
    """1 for government words, -1 for opposition words, else 0."""
    speaker_sd: float
    """Standard deviation of the speaker random effects."""

    @classmethod
    def from_prior(cls, vocabulary_size: int, speaker_sd: float, rng: np.random.Generator) -> Self:
        """Draw a model of `vocabulary_size` words with `rng`: on average 20% party words and 20% office words."""
        uniform, signs = rng.random(vocabulary_size), rng.choice([-1, 1], vocabulary_size)
        party, office = signs * (uniform < _PARTY_WORD_SHARE), signs * (uniform > 1 - _OFFICE_WORD_SHARE)
        return cls(-np.log(np.arange(vocabulary_size) + 10), party, office, speaker_sd)

    def draw_speakers(self, party_sizes: tuple[int, int], rng: np.random.Generator) -> SimulatedSpeakers:
        """Draw `party_sizes` speakers with `rng`. Speech rates are log-normal, so a few speakers dominate."""
        labels = np.repeat([True, False], party_sizes)
        effects = self.speaker_sd * rng.standard_normal((len(labels), len(self.log_frequencies)), np.float32)
        return SimulatedSpeakers(labels, effects, rng.lognormal(-0.5, 1, len(labels)))

    def compute_probabilities(
        self, speakers: SimulatedSpeakers, separation: float, office: float = 0
    ) -> np.ndarray:
        """Return the word probabilities of `speakers`, of shape (speakers, words).

        `separation` is the party effect. `office` is the office effect, positive if the first party governs.
        """
        shift = (separation * self.party_directions + office * self.office_directions) / 2
        party_logits = self.log_frequencies + np.where(speakers.labels[:, None], shift, -shift)
        return softmax(party_logits + speakers.word_effects, axis=1)


def sample_speeches(
    probabilities: np.ndarray, speech_counts: np.ndarray, mean_length: float, rng: np.random.Generator
) -> SimulatedSpeeches:
    """Draw at least one speech per speaker.

    Args:
        probabilities: Word probabilities, of shape (speakers, words).
        speech_counts: Each speaker's speech count. 0 is raised to 1.
        mean_length: Log-normal mean of the words per speech.
        rng: Random generator.

    Returns:
        The speeches, ordered by speaker.
    """
    speakers = np.repeat(np.arange(len(probabilities)), np.maximum(speech_counts, 1))
    lengths = mean_length * rng.lognormal(-0.125, 0.5, len(speakers))
    lengths = np.maximum(lengths, _MIN_SPEECH_LENGTH).astype(np.int64)
    word_counts = rng.multinomial(np.bincount(speakers, lengths).astype(np.int64), probabilities)
    word_ids = np.arange(probabilities.shape[1], dtype=np.int32)
    tokens = np.concatenate([rng.permutation(word_ids.repeat(counts)) for counts in word_counts])
    return SimulatedSpeeches(speakers, lengths, tokens)


def compute_true_partisanship(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the estimand of `leave_out` for the mean word `probabilities` of the two parties in `labels`."""
    first, second = probabilities[labels].mean(axis=0), probabilities[~labels].mean(axis=0)
    return float(np.sum((first**2 + second**2) / (first + second)) / 2)
