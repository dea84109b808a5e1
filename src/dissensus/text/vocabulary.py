"""Build one vocabulary for a corpus from the document frequencies of its partitions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from dissensus.text.counts import TermCounts
from dissensus.text.matrix_kernel import count_rows_per_column

_FREQUENCY_SCHEMA = pl.Schema({"term": pl.String, "n_speeches": pl.Int64})
_PAPER_SPEECH_COUNT, _PAPER_MIN_DOCUMENTS = 3_573_778, 200


def get_default_min_documents(speech_count: int) -> int:
    """Return `_PAPER_MIN_DOCUMENTS`, scaled down for a `speech_count` below `_PAPER_SPEECH_COUNT`, and at least 5."""
    return max(5, round(_PAPER_MIN_DOCUMENTS * min(1, speech_count / _PAPER_SPEECH_COUNT)))


def count_document_frequencies(counts: TermCounts, rows: np.ndarray | None = None) -> pl.DataFrame:
    """Return `term` and `n_speeches` for each term that occurs in `rows` of `counts`, by default in any row.

    Raises:
        IndexError: A row is out of range.
    """
    matrix, terms = counts.matrix, counts.terms
    frequencies = count_rows_per_column(matrix.indptr, matrix.indices, counts.resolve_rows(rows), len(terms))
    return pl.DataFrame({"term": terms, "n_speeches": frequencies}).filter(pl.col("n_speeches") > 0)


def merge_frequencies(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return the sum of `n_speeches` per `term` over `frames`, in unspecified order."""
    stacked = pl.concat([_FREQUENCY_SCHEMA.to_frame(), *frames], how="vertical_relaxed")
    return stacked.group_by("term").agg(pl.col("n_speeches").sum())


@dataclass(frozen=True)
class Vocabulary:
    """Sorted terms with their document frequencies in a corpus of `document_count` documents."""

    terms: pl.Series
    document_frequencies: np.ndarray
    document_count: int

    def __len__(self) -> int:
        return len(self.terms)

    @classmethod
    def from_frequencies(cls, frequencies: pl.DataFrame, document_count: int, min_documents: int) -> Self:
        """Return the terms of `frequencies` that occur in at least `min_documents` of `document_count` documents."""
        selected = frequencies.filter(pl.col("n_speeches") >= min_documents).sort("term")
        return cls(selected["term"], selected["n_speeches"].to_numpy(), document_count)

    @cached_property
    def idf(self) -> np.ndarray:
        """Inverse document frequency per term, with scikit-learn's smoothing."""
        return np.log((1 + self.document_count) / (1 + self.document_frequencies)) + 1

    def to_frame(self) -> pl.DataFrame:
        """Return the `vocabulary` table, with the columns `term`, `n_speeches` and `idf`."""
        return pl.DataFrame({"term": self.terms, "n_speeches": self.document_frequencies, "idf": self.idf})

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        """Deserialize `frame`, the result of `to_frame`. `document_count` is derived from the first row's `idf`."""
        document_count = ((1 + frame["n_speeches"]) * (frame["idf"] - 1).exp() - 1).head(1).sum()
        return cls.from_frequencies(frame, round(document_count), min_documents=0)

    def get_column_indices(self, terms: pl.Series) -> np.ndarray:
        """Return the column index of each of `terms`, or -1 for a term that is not in the vocabulary."""
        columns = self.terms.to_frame("term").with_row_index("column")
        joined = terms.to_frame("term").join(columns, on="term", how="left", maintain_order="left")
        return joined["column"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
