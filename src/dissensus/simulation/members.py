"""Simulate members who both speak and vote, with a known agreement within their parties."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import softmax

from dissensus.simulation.language import LanguageModel, sample_speeches

_WORD_COUNT = 600
_WITHIN_PARTY_SD = 0.4


@dataclass(frozen=True)
class SimulatedMembers:
    """Two parties at -1 and 1, whose members deviate from them in voting and in speech."""

    members: pl.DataFrame
    """`speaker_id`, `party`, the voting `position` and `activity`, which is the relative number of speeches."""
    word_probabilities: np.ndarray
    """Shape (members, words)."""

    def sample_counts(self, mean_tokens: float, rng: np.random.Generator) -> sparse.csr_array:
        """Return each member's word counts, drawn with `rng`. `activity` multiplies `mean_tokens`."""
        token_counts = rng.poisson(mean_tokens * self.members["activity"].to_numpy())
        return sparse.csr_array(rng.multinomial(token_counts, self.word_probabilities))

    def sample_speech_table(self, year: int, rng: np.random.Generator) -> pl.DataFrame:
        """Return about 15 speeches per member in `year`, drawn with `rng`."""
        speech_counts = rng.poisson(15 * self.members["activity"].to_numpy())
        speeches = sample_speeches(self.word_probabilities, speech_counts, 80, rng)
        words = np.array(
            [
                f"word{index}".translate(str.maketrans("0123456789", "abcdefghij"))
                for index in range(_WORD_COUNT)
            ]
        )
        texts = np.split(words[speeches.tokens], speeches.lengths.cumsum()[:-1])
        return self.members.select("speaker_id", "party")[speeches.speakers].with_columns(
            date=pl.Series([date(year, month, 15) for month in rng.integers(1, 13, len(texts))]),
            text=pl.Series([" ".join(text) for text in texts]),
        )

    def sample_vote_table(self, year: int, roll_call_count: int, rng: np.random.Generator) -> pl.DataFrame:
        """Return every member's votes, without parties, on `roll_call_count` roll calls in `year`, drawn with `rng`."""
        slopes, cutpoints = rng.choice([-3, 3], (roll_call_count, 1)), rng.normal(size=(roll_call_count, 1))
        utility = slopes * (self.members["position"].to_numpy() - cutpoints)
        roll_call, voter = np.indices(utility.shape).reshape(2, -1)
        return pl.DataFrame(
            {
                "roll_call": [f"{year}-{index:03}" for index in roll_call],
                "date": [date(year, 1 + 12 * index // roll_call_count, 15) for index in roll_call],
                "voter": self.members["speaker_id"].gather(voter),
                "vote": np.where(utility > rng.logistic(size=utility.shape), "yes", "no").ravel(),
            }
        )


def simulate_members(
    party_sizes: tuple[int, int], agreement: float, rng: np.random.Generator
) -> SimulatedMembers:
    """Draw the members of two parties of `party_sizes` with `rng`.

    `agreement` is the correlation, within a party, of a member's position in voting with that in speech.
    """
    model = LanguageModel.from_prior(_WORD_COUNT, 0.35, rng)
    speakers = model.draw_speakers(party_sizes, rng)
    side, (voting, noise) = np.where(speakers.labels, -1, 1), rng.normal(size=(2, sum(party_sizes)))
    speaking = side + _WITHIN_PARTY_SD * (agreement * voting + np.sqrt(1 - agreement**2) * noise)
    logits = model.log_frequencies + 0.3 * np.outer(speaking, model.party_directions) + speakers.word_effects
    members = {
        "speaker_id": [f"m{index:03}" for index in range(len(side))],
        "party": np.where(speakers.labels, "left", "right"),
        "position": side + _WITHIN_PARTY_SD * voting,
        "activity": speakers.speech_rates,
    }
    return SimulatedMembers(pl.DataFrame(members), softmax(logits, axis=1))
