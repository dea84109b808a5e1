"""Assemble count matrices in a vocabulary's columns, and weight them as classifier features."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from dissensus.text.counts import TermCounts, build_csr
from dissensus.text.matrix_kernel import (
    compute_tfidf,
    count_mapped_entries,
    divide_by_column_max,
    scatter_rows,
)
from dissensus.text.vocabulary import Vocabulary


def assemble_count_matrix(
    parts: Sequence[tuple[TermCounts, np.ndarray]], vocabulary: Vocabulary, order: np.ndarray
) -> sparse.csr_array:
    """Stack rows of several count matrices, writing each count directly to its final index.

    Args:
        parts: Pairs of counts and the row indices to take from them.
        vocabulary: Defines the output columns. Other terms are dropped.
        order: Permutation of the stacked rows.

    Returns:
        The equivalent of `vstack(selected rows)[order]`, with sorted indices.

    Raises:
        IndexError: A row is out of range.
        ValueError: `order` is not a permutation of the selected rows.
        InputError: The counts exceed the int32 index range.
    """
    sources = [
        (part.matrix, part.resolve_rows(rows), vocabulary.get_column_indices(part.terms))
        for part, rows in parts
    ]
    part_lengths = [count_mapped_entries(matrix.indptr, matrix.indices, *rest) for matrix, *rest in sources]
    row_lengths, order = np.concatenate([np.zeros(0, np.int64), *part_lengths]), np.asarray(order, np.int64)
    if not np.array_equal(np.sort(order), np.arange(len(row_lengths))):
        raise ValueError(f"order must be a permutation of the {len(row_lengths)} selected rows.")
    indptr, starts = np.append(0, np.cumsum(row_lengths[order])), np.empty_like(row_lengths)
    starts[order] = indptr[:-1]
    indices, counts = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.int32)
    for matrix, rows, column_map in sources:
        source = (matrix.indptr, matrix.indices, matrix.data)
        scatter_rows(source, rows, column_map, len(vocabulary), starts, indices, counts)
        starts = starts[len(rows) :]
    result = build_csr(counts, indices, indptr, len(vocabulary))
    result.has_canonical_format = True
    return result


def apply_tfidf(counts: sparse.csr_array, vocabulary: Vocabulary) -> sparse.csr_array:
    """Return `counts` times `vocabulary.idf` as float32 rows of unit L2 norm, sharing the indices of `counts`.

    Raises:
        ValueError: `counts` does not have one column per term of `vocabulary`.
    """
    if counts.shape[1] != len(vocabulary):
        raise ValueError(f"counts has {counts.shape[1]} columns, but vocabulary has {len(vocabulary)} terms.")
    weights = np.empty(counts.nnz, np.float32)
    compute_tfidf(counts.indptr, counts.indices, counts.data, vocabulary.idf, weights)
    return build_csr(weights, counts.indices, counts.indptr, counts.shape[1])


def apply_max_abs_scaling(counts: sparse.csr_array, debates: pl.Series) -> sparse.csr_array:
    """Return the paper's features: `counts` divided by each column's maximum, then a one-hot encoding of `debates`.

    `debates` has one title or null per row. The one-hot columns are sorted by title.
    """
    weights = divide_by_column_max(counts.indices, counts.data, counts.shape[1])
    scaled = build_csr(weights, counts.indices, counts.indptr, counts.shape[1])
    title_ids = debates.cast(pl.String).rank("dense").drop_nulls().to_numpy() - 1
    indptr = np.append(0, np.cumsum(debates.is_not_null().to_numpy()))
    one_hot = build_csr(
        np.ones(len(title_ids), np.float32), title_ids, indptr, debates.drop_nulls().n_unique()
    )
    return sparse.hstack([scaled, one_hot], format="csr")
