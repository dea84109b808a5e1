"""Input and result types of the polarization measures."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.polarization.documents import (
    MIN_SPEAKERS_PER_PARTY,
    SpeakerPools,
    fill_missing_speakers,
    get_pseudo_speaker_column,
)
from dissensus.polarization.strata import get_stratum_column, index_labels, permute_within_strata


@dataclass(frozen=True)
class Speakers:
    """The distinct speakers of a set of rows, indexed from 0 in the sort order of their identifiers."""

    row_speakers: np.ndarray
    """Speaker index per row."""
    ids: pl.Series
    labels: np.ndarray
    """Per speaker, True if at least 50% of their speeches are for the first party."""
    strata: np.ndarray
    """Per speaker, the index of the stratum with most of their speeches."""

    @classmethod
    def from_ids(
        cls, ids: pl.Series, labels: np.ndarray, speech_counts: np.ndarray, strata: pl.Series | None = None
    ) -> Self | None:
        """Index the speakers of a set of rows.

        Args:
            ids: Speaker identifier per row.
            labels: Per row, True for the first party.
            speech_counts: The number of speeches per row.
            strata: Stratum label per row. By default there is one stratum.

        Returns:
            The speakers, or None if `ids` is empty or contains nulls.
        """
        if ids.has_nulls() or ids.is_empty():
            return None
        row_speakers = index_labels(ids.cast(pl.String))
        speaker_labels = 2 * np.bincount(row_speakers, labels * speech_counts) >= np.bincount(
            row_speakers, speech_counts
        )
        speaker_strata = np.zeros(len(speaker_labels), np.intp)
        if strata is not None:
            totals = sparse.csr_array((speech_counts, (row_speakers, index_labels(strata))))
            speaker_strata = totals.argmax(axis=1)
        return cls(row_speakers, ids.cast(pl.String).unique().sort(), speaker_labels, speaker_strata)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_minimum_count(self) -> bool:
        """Whether each party has at least `MIN_SPEAKERS_PER_PARTY` speakers."""
        return MIN_SPEAKERS_PER_PARTY <= self.labels.sum() <= len(self) - MIN_SPEAKERS_PER_PARTY

    @property
    def row_labels(self) -> np.ndarray:
        """The label of each row's speaker."""
        return self.labels[self.row_speakers]

    def permute_labels(self, rng: np.random.Generator) -> Self:
        """Return a copy whose `labels` are permuted with `rng`, inside each stratum."""
        return replace(self, labels=self.labels[permute_within_strata(self.strata, rng)])

    def sum_counts(self, counts: sparse.csr_array, row_mask: np.ndarray | None = None) -> sparse.csr_array:
        """Return the per-speaker sums of the rows of `counts` that `row_mask` selects, by default all rows."""
        rows = np.arange(counts.shape[0]) if row_mask is None else np.flatnonzero(row_mask)
        return _sum_rows_by_group(counts, rows, self.row_speakers[rows], len(self))


def _sum_rows_by_group(
    counts: sparse.csr_array, rows: np.ndarray, groups: np.ndarray, group_count: int
) -> sparse.csr_array:
    """Return `group_count` sums of the `rows` of `counts`, where `groups` has the output row of each."""
    indices = groups.astype(np.int32), rows.astype(np.int32)
    indicator = sparse.csr_array((np.ones(len(rows), np.int32), indices), (group_count, counts.shape[0]))
    return sparse.csr_array(indicator @ counts)


@dataclass(frozen=True)
class PeriodCounts:
    """The term counts of two parties in one period. Results depend on the row order."""

    rows: pl.DataFrame
    """Columns `speaker_id`, `speaker`, `party`, `is_minister` and `n_tokens`, which includes tokens outside the
    vocabulary. `speaker_id` is null in every row or in none. With a column `stratum`, the parties are compared only
    within its values. A row is one speech, unless there is a column `n_speeches`."""
    counts: sparse.csr_array
    """Term counts of shape (rows, terms)."""
    idf: np.ndarray
    parties: tuple[str, str]
    """Party names in alphabetical order. Probabilities refer to the first."""

    @property
    def speech_counts(self) -> pl.DataFrame:
        """The `party` and `n_speeches` of each row."""
        return self.rows.select("party", n_speeches=pl.col("n_speeches") if "n_speeches" in self.rows else 1)

    @cached_property
    def _pools(self) -> dict[tuple[int, int, int, bytes], SpeakerPools]:
        return {}

    @cached_property
    def labels(self) -> np.ndarray:
        """Per row, True for the first party."""
        return (self.rows["party"] == self.parties[0]).to_numpy()

    @cached_property
    def speakers(self) -> Speakers | None:
        """The speaker index, or None if `speaker_id` is null."""
        return Speakers.from_ids(
            self.rows["speaker_id"],
            self.labels,
            self.speech_counts["n_speeches"].to_numpy(),
            self.rows.get_column("stratum", default=None),
        )

    @property
    def is_term_used(self) -> np.ndarray:
        """Per column of `counts`, whether any speech contains the term."""
        is_used = np.zeros(self.counts.shape[1], bool)
        is_used[self.counts.indices] = True
        return is_used

    def pool_speakers(
        self, document_tokens: int, fold_count: int, seed: int, row_filter: pl.Expr
    ) -> SpeakerPools:
        """Pool the `rows` that match `row_filter`. See `SpeakerPools.from_speeches` for the other parameters."""
        key = document_tokens, fold_count, seed, row_filter.meta.serialize()
        if key not in self._pools:
            self._pools[key] = SpeakerPools.from_speeches(
                fill_missing_speakers(self.rows).with_row_index("row").filter(row_filter),
                self.counts,
                idf=self.idf,
                first_party=self.parties[0],
                document_tokens=document_tokens,
                fold_count=fold_count,
                seed=seed,
            )
        return self._pools[key]


@dataclass(frozen=True)
class PeriodData(PeriodCounts):
    """`PeriodCounts` with one row per speech, and the classifiers' features.

    `rows` also has `speech_id` and `date`. Its other columns are passed on to `example_speeches`.
    """

    features: sparse.csr_array
    """Classifier input, float32 with int32 indices: one column per term, then any additional columns."""
    terms: pl.Series

    @cached_property
    def row_members(self) -> np.ndarray:
        """Per row, the 0-based index of its (speaker, party) pair; the row index if `speakers` is None."""
        if self.speakers is None:
            return np.arange(self.rows.height)
        return np.unique(2 * self.speakers.row_speakers + self.labels, return_inverse=True)[1]

    def select_rows(self, row_filter: pl.Expr) -> Self:
        """Return the speeches whose `rows` match `row_filter`."""
        indices = self.rows.select(pl.arg_where(row_filter)).to_series().to_numpy()
        return replace(
            self, rows=self.rows[indices], counts=self.counts[indices], features=self.features[indices]
        )

    def sum_by_speaker(self) -> PeriodCounts:
        """Return the sums over each speaker's speeches, which suffice for the measures between two periods."""
        keys = "speaker_id", "speaker", "party", "is_minister"
        rows = (
            self.rows.with_row_index("row")
            .with_columns(get_stratum_column(self.rows), get_pseudo_speaker_column(self.rows))
            .group_by(*keys, "stratum", "pseudo_speaker", maintain_order=True)
            .agg("row", pl.col("n_tokens").cast(pl.Int64).sum(), n_speeches=pl.len())
        )
        groups = np.arange(rows.height).repeat(rows["n_speeches"].to_numpy())
        counts = _sum_rows_by_group(self.counts, rows["row"].explode().to_numpy(), groups, rows.height)
        return PeriodCounts(rows.drop("row"), counts, self.idf, self.parties)


@dataclass(frozen=True)
class FoldModels:
    """The mean linear model of the standardized measure for each fold, trained without that fold's speakers."""

    folds: np.ndarray
    coefficients: np.ndarray
    """Of shape (`folds`, terms). Positive values predict the first party."""
    intercepts: np.ndarray
    half_coefficients: np.ndarray
    """One row for each model that is trained on a random half of a training sample's speakers."""

    @classmethod
    def from_repetitions(cls, repetitions: list[Self]) -> Self:
        """Average the models of `repetitions` by fold, and concatenate their `half_coefficients`."""
        return cls(
            repetitions[0].folds,
            np.mean([models.coefficients for models in repetitions], axis=0),
            np.mean([models.intercepts for models in repetitions], axis=0),
            np.concatenate([models.half_coefficients for models in repetitions]),
        )


@dataclass(frozen=True)
class Estimate:
    """The value of one measure in one period, with its 95% interval if the speakers are known."""

    value: float
    low: float | None = None
    high: float | None = None
    placebo: float | None = None
    n_training: int | None = None
    classifier: str | None = None
    influence: pl.DataFrame | None = None
    """`speaker_id` and `influence`: each speaker's contribution to the sampling error of `value`."""
    models: FoldModels | None = None


@dataclass(frozen=True)
class PeriodResult:
    """The output tables of one period and party pair."""

    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    """Tables by name, without the period and party-pair columns. Tables that do not apply are omitted."""
    absent: dict[str, str] = field(default_factory=dict)
    """The reason for each measure that could not be computed, by measure name."""
