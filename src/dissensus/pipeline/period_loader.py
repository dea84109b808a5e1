"""Load one period inside a job: by speech, or summed by speaker, which is several times faster."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from dissensus.pipeline.sampling import PeriodPartyPair
from dissensus.pipeline.selection import PartyPair
from dissensus.pipeline.vocabulary import Corpus, load_period_data
from dissensus.polarization.period import PeriodCounts, PeriodData
from dissensus.settings import SpeechSettings
from dissensus.store.cache import Cache, compute_digest
from dissensus.text import TermCounts


@dataclass(frozen=True)
class PeriodLoader:
    """The arguments of `load_period_data`, and the key of the period's sums by speaker."""

    cache: Cache
    vocabulary_key: str
    groups: pl.DataFrame
    parties: PartyPair
    settings: SpeechSettings
    sums_key: str

    @classmethod
    def from_pair(cls, cache: Cache, corpus: Corpus, pair: PeriodPartyPair, settings: SpeechSettings) -> Self:
        """Return the loader of `pair` from `cache`, with the vocabulary of `corpus` and `settings`."""
        digest = compute_digest(corpus.vocabulary_key, pair.summary.fingerprint, pair.parties, "speaker sums")
        return cls(cache, corpus.vocabulary_key, pair.groups, pair.parties, settings, f"measures/{digest}")

    def load_data(self) -> PeriodData:
        """Return one row per speech. Raises MissingCacheEntryError if an entry is missing or corrupt."""
        return load_period_data(self.cache, self.vocabulary_key, self.groups, self.parties, self.settings)

    def save_speaker_sums(self, period: PeriodData) -> PeriodCounts:
        """Cache and return the sums by speaker of `period`, the result of `load_data`."""
        sums = period.sum_by_speaker()
        arrays = TermCounts(period.terms, sums.counts).to_arrays()
        self.cache.put(self.sums_key, {"rows": sums.rows, "idf": sums.idf, **arrays})
        return sums

    def load_speaker_sums(self) -> PeriodCounts:
        """Return the sums by speaker, from the cache or else from `load_data`."""
        if (entry := self.cache.find(self.sums_key)) is None:
            return self.save_speaker_sums(self.load_data())
        return PeriodCounts(entry["rows"], TermCounts.from_arrays(entry).matrix, entry["idf"], self.parties)
