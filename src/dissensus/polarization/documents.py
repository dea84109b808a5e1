"""Standardized documents: each speaker's tokens, pooled, shuffled and split into documents of equal length.

Accuracy on speeches depends on their length, on each party's share of them, and on the speakers' shares. Accuracy on
documents of one length, with a cap on each speaker and balanced classes in training, depends on none of these.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse
from xxhash import xxh3_64_intdigest

from dissensus.polarization.solvers.csr_kernel import get_csr_arrays
from dissensus.polarization.solvers.document_kernel import draw_tokens, write_tokens
from dissensus.polarization.strata import get_stratum_column, index_labels
from dissensus.text.counts import build_csr
from dissensus.text.matrix_kernel import compute_tfidf, count_tokens_per_row, sum_rows

MIN_SPEAKERS_PER_PARTY = 5
"""Below this count a measure describes individuals, not the party, and its interval is unreliable."""
MAX_DOCUMENT_TOKENS = 200
MAX_SPEAKER_DOCUMENTS = 10
_TOKEN_STEP = 10
_MAX_RETAINED_DRAWS = 5
_PSEUDO_SPEAKERS_PER_PARTY = 100


@dataclass(frozen=True)
class SamplingDesign:
    """The sizes that the standardized measures hold constant over periods."""

    document_tokens: int
    speaker_documents: int
    """The maximum number of documents of one speaker in a training sample."""
    training_size: int | None
    """Documents in a training sample, half from each party. None takes all that the smaller party has."""
    office_training_size: int | None
    """The same for the office-adjusted measures, which exclude ministers' speeches."""


def fill_missing_speakers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with a `speaker_id` in each: where none is known, a party's speeches form 100 groups."""
    return rows.with_columns(pl.col("speaker_id").cast(pl.String).fill_null(get_pseudo_speaker_column(rows)))


def get_pseudo_speaker_column(rows: pl.DataFrame) -> pl.Expr:
    """Return the column `pseudo_speaker` of `rows` or else compute it: a group label where `speaker_id` is null."""
    if "pseudo_speaker" in rows:
        return pl.col("pseudo_speaker")
    label = pl.format("{} {}", "party", pl.int_range(pl.len()).over("party") % _PSEUDO_SPEAKERS_PER_PARTY)
    return pl.when(pl.col("speaker_id").is_null()).then(label).alias("pseudo_speaker")


def count_speaker_tokens(rows: pl.DataFrame) -> pl.DataFrame:
    """Sum `n_tokens` in `rows` by `speaker_id`, `party` and `stratum`, and return one sorted row per pool.

    A speaker who changed party counts only for the party for which they spoke most.
    """
    keys, token_count = ("speaker_id", "party", "stratum"), pl.col("n_tokens").cast(pl.Int64).sum()
    totals = rows.with_columns(get_stratum_column(rows)).group_by(keys).agg(token_count)
    ordered = totals.sort(
        "speaker_id",
        token_count.over("speaker_id", "party"),
        "party",
        "stratum",
        descending=[False, True, False, False],
    )
    return ordered.filter(pl.col("party") == pl.col("party").first().over("speaker_id"))


def select_eligible_speakers(speakers: pl.DataFrame, document_tokens: int) -> pl.DataFrame:
    """Return the rows of `speakers` with `document_tokens` tokens, in strata where two parties have such a row."""
    eligible = speakers.filter(pl.col("n_tokens") >= document_tokens)
    return eligible.filter(pl.col("party").n_unique().over("stratum") > 1)


def assign_folds(speaker_ids: pl.Series, fold_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each speaker's fold, from 0 to `fold_count` - 1, and a subsample index of 0 or 1.

    Both are hashes of `seed` and the identifier, so a speaker is in the same fold in every period. A model or an
    office direction that excludes a fold is therefore fitted on none of its speakers in any period.
    """
    hashes = np.array([xxh3_64_intdigest(f"{seed} {name}".encode()) >> 1 for name in speaker_ids], np.int64)
    return hashes % fold_count, hashes // fold_count % 2


def choose_document_size(periods: Iterable[pl.DataFrame], document_tokens: int | None) -> tuple[int, int]:
    """Choose the document length and the cap per speaker from the party and period with the least text per speaker.

    Args:
        periods: The result of `count_speaker_tokens` for each period.
        document_tokens: A fixed length. If None, half the token count of that party's median speaker, at most 200
            tokens.

    Returns:
        The token count per document, and the document count of this median speaker (from 1 to 10).
    """
    medians = [
        speakers.group_by("party").agg(pl.col("n_tokens").median())["n_tokens"] for speakers in periods
    ]
    median = int(min((value for values in medians for value in values), default=0))
    length = document_tokens or np.clip(
        median // (2 * _TOKEN_STEP) * _TOKEN_STEP, _TOKEN_STEP, MAX_DOCUMENT_TOKENS
    )
    return int(length), int(np.clip(median // length, 1, MAX_SPEAKER_DOCUMENTS))


def compute_training_capacity(
    speakers: pl.DataFrame, *, document_tokens: int, speaker_documents: int, fold_count: int, seed: int
) -> int:
    """Return the largest training size, with balanced classes, that `speakers` can supply when any fold is held out.

    `speakers` is the result of `count_speaker_tokens`. The capacity is 0 unless each party has `MIN_SPEAKERS_PER_PARTY`
    speakers with at least `document_tokens` tokens.
    """
    speakers = select_eligible_speakers(speakers, document_tokens)
    labels = index_labels(speakers["party"]) == 0
    if _has_too_few_speakers(speakers["speaker_id"], labels):
        return 0
    documents = np.minimum(speakers["n_tokens"].to_numpy() // document_tokens, speaker_documents)
    folds, _ = assign_folds(speakers["speaker_id"], fold_count, seed)
    return _compute_capacity(labels, index_labels(speakers["stratum"]), folds, documents)


def _has_too_few_speakers(speaker_ids: pl.Series, labels: np.ndarray) -> bool:
    return min(speaker_ids.filter(mask).n_unique() for mask in (labels, ~labels)) < MIN_SPEAKERS_PER_PARTY


def _compute_capacity(
    labels: np.ndarray, strata: np.ndarray, folds: np.ndarray, documents: np.ndarray
) -> int:
    counts = np.zeros((2, strata.max() + 1, folds.max() + 1), np.int64)
    np.add.at(counts, (labels.astype(np.intp), strata, folds), documents)
    return 2 * int((counts.sum(axis=2, keepdims=True) - counts).min(axis=0).sum(axis=0).min())


@dataclass(frozen=True)
class SpeakerPools:
    """The pooled tokens of each speaker with at least `document_tokens` tokens. Documents are ordered by speaker.

    A speaker who spoke in several strata has one pool in each, and all of these are in one fold.
    """

    speaker_ids: pl.Series
    parties: pl.Series
    stratum_labels: pl.Series
    labels: np.ndarray
    """True for the speakers of the first party."""
    folds: np.ndarray
    subsamples: np.ndarray
    tokens: np.ndarray
    """The tokens of all speakers, as term indices. A token outside the vocabulary has the index `len(idf)`."""
    token_ranges: np.ndarray
    """The start and end of each speaker in `tokens`."""
    document_speakers: np.ndarray
    """The index of each document's speaker."""
    document_tokens: int
    idf: np.ndarray
    seed: int

    @classmethod
    def from_speeches(
        cls,
        rows: pl.DataFrame,
        counts: sparse.csr_array,
        *,
        idf: np.ndarray,
        first_party: str,
        document_tokens: int,
        fold_count: int,
        seed: int,
    ) -> Self:
        """Pool speeches by speaker.

        Args:
            rows: `speaker_id`, `party`, `n_tokens` and any `stratum` of the speeches to pool, and `row`, their indices
                in `counts`.
            counts: Term counts, of shape (speeches, terms).
            idf: The weight of each term.
            first_party: The party whose label is True.
            document_tokens: Tokens in a document. Those outside the vocabulary count, so that the length of a
                document does not depend on the vocabulary.
            fold_count: The number of folds.
            seed: The seed of the folds and of `get_documents`.

        Returns:
            The pools that `select_eligible_speakers` selects.
        """
        speakers = select_eligible_speakers(count_speaker_tokens(rows), document_tokens)
        pooled_rows = rows.select("speaker_id", "party", get_stratum_column(rows), "row").join(
            speakers.with_row_index("speaker_index"), on=["speaker_id", "party", "stratum"]
        )
        totals = speakers["n_tokens"].to_numpy()
        ends = np.cumsum(totals)
        tokens = np.full(totals.sum(), len(idf), np.int32)
        row_indices, row_pools = np.array(
            pooled_rows.sort("row").select("row", "speaker_index").to_numpy().T, np.int64, order="C"
        )
        if np.any(
            np.bincount(row_pools, sum_rows(counts.indptr, counts.data, row_indices), len(totals)) > totals
        ):
            raise ValueError("n_tokens must be at least the sum of the row of counts.")
        write_tokens(get_csr_arrays(counts, np.int32), row_indices, row_pools, ends - totals, tokens)
        document_counts = np.minimum(totals // document_tokens, MAX_SPEAKER_DOCUMENTS)
        return cls(
            speakers["speaker_id"],
            speakers["party"],
            speakers["stratum"],
            (speakers["party"] == first_party).to_numpy(),
            *assign_folds(speakers["speaker_id"], fold_count, seed),
            tokens,
            np.column_stack([ends - totals, ends]),
            np.arange(speakers.height).repeat(document_counts),
            document_tokens,
            idf,
            seed,
        )

    @cached_property
    def strata(self) -> np.ndarray:
        """The index of each pool's stratum."""
        return index_labels(self.stratum_labels)

    @cached_property
    def keys(self) -> np.ndarray:
        """A string for each pool that identifies its speaker and stratum in every period."""
        return (self.speaker_ids + "\0" + self.stratum_labels).to_numpy()

    @property
    def shortage_reason(self) -> str | None:
        """The reason why these speakers cannot be cross-validated, or None."""
        if _has_too_few_speakers(self.speaker_ids, self.labels):
            return (
                f"a party has fewer than {MIN_SPEAKERS_PER_PARTY} speakers with {self.document_tokens} tokens"
            )
        return "all speakers of a party are in one fold" if not self.compute_capacity(1) else None

    def compute_capacity(self, speaker_documents: int) -> int:
        """Return the largest training size with `speaker_documents` per speaker, when any fold is held out."""
        documents = np.minimum(np.bincount(self.document_speakers), speaker_documents)
        return _compute_capacity(self.labels, self.strata, self.folds, documents)

    def restrict_to_mixed_strata(self, mask: np.ndarray) -> np.ndarray:
        """Return the boolean `mask` over pools, without the strata in which it selects only one party."""
        parties = index_labels(self.parties)
        cells = np.unique(np.stack([self.strata[mask], parties[mask]]), axis=1)
        return mask & (np.bincount(cells[0], minlength=len(mask))[self.strata] > 1)

    def find_pair(self, parties: tuple[str, str]) -> np.ndarray:
        """Return a mask of the pools of the two `parties`, in the strata that have both."""
        return self.restrict_to_mixed_strata(self.parties.is_in(parties).to_numpy())

    def select_pair(self, parties: tuple[str, str]) -> Self:
        """Return the pools of `find_pair`, labelled True for the first of `parties`."""
        pools = self.select_speakers(self.find_pair(parties))
        return replace(pools, labels=(pools.parties == parties[0]).to_numpy())

    def select_speakers(self, mask: np.ndarray) -> Self:
        """Return the pools for which the boolean `mask` is true."""
        return replace(
            self,
            speaker_ids=self.speaker_ids.filter(mask),
            parties=self.parties.filter(mask),
            stratum_labels=self.stratum_labels.filter(mask),
            labels=self.labels[mask],
            folds=self.folds[mask],
            subsamples=self.subsamples[mask],
            token_ranges=self.token_ranges[mask],
            document_speakers=(np.cumsum(mask) - 1)[self.document_speakers[mask[self.document_speakers]]],
        )

    @cached_property
    def _documents(self) -> dict[int, sparse.csr_array]:
        return {}

    def get_documents(self, repetition: int) -> sparse.csr_array:
        """Return draw number `repetition` of the documents, which all measures on these pools share."""
        if repetition not in self._documents:
            if len(self._documents) == _MAX_RETAINED_DRAWS:
                self._documents.popitem()  # The latest: every measure starts from draw 0.
            # The ranges make the draws of different periods and pairs of parties independent.
            rng = np.random.default_rng([self.seed, repetition, self.token_ranges.sum(), *b"documents"])
            self._documents[repetition] = self.draw_documents(rng)
        return self._documents[repetition]

    def draw_documents(self, rng: np.random.Generator) -> sparse.csr_array:
        """Draw every document from its speaker's tokens with `rng`, without replacement.

        Returns:
            TF-IDF rows of unit length, of shape (documents, terms), in the order of `document_speakers`.
        """
        length, term_count = self.document_tokens, len(self.idf)
        sizes = np.bincount(self.document_speakers) * length
        indices = draw_tokens(self.tokens, self.token_ranges, sizes, rng.random(sizes.sum()))
        counts, columns = np.empty_like(indices), np.append(np.arange(term_count), -1).astype(np.int32)
        indptr = count_tokens_per_row(indices, np.arange(0, len(indices) + 1, length), columns, counts)
        documents = build_csr(np.empty(indptr[-1], np.float32), indices[: indptr[-1]], indptr, term_count)
        compute_tfidf(documents.indptr, documents.indices, counts, self.idf, documents.data)
        return documents

    def sign_scores(self, log_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Convert `log_odds` of the first party, with documents on the last axis, to those of the pools' `labels`."""
        return log_odds * np.where(labels, 1, -1)[self.document_speakers]

    def average_by_speaker(self, values: np.ndarray) -> np.ndarray:
        """Return each speaker's mean of `values`, whose last axis indexes documents."""
        sizes = np.bincount(self.document_speakers)
        return np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=-1, dtype=np.float64) / sizes
