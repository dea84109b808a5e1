"""Compiled loops that build and weight sparse count matrices. They do not check bounds."""

import numpy as np
from numba import njit, uint64

from dissensus.text.scan_kernel import count_trailing_zeros


@njit(cache=True, nogil=True)
def mask_phrases(
    tokens: np.ndarray, offsets: np.ndarray, spans: np.ndarray, span_offsets: np.ndarray
) -> None:
    """Set every token that is part of a phrase match to -1, in place.

    Args:
        tokens: Word IDs of the texts, followed by those of the phrases.
        offsets: Start of each text in `tokens`, and the end of the last text.
        spans: Start and end of each phrase in `tokens`, sorted by first word.
        span_offsets: The phrases that start with word w are `spans[span_offsets[w]:span_offsets[w + 1]]`.
    """
    for row in range(len(offsets) - 1):
        match_end = 0
        for index in range(offsets[row], offsets[row + 1]):
            for phrase in range(span_offsets[tokens[index]], span_offsets[tokens[index] + 1]):
                start, length, matched = spans[phrase, 0], spans[phrase, 1] - spans[phrase, 0], 1
                if index + length <= offsets[row + 1]:
                    while matched < length and tokens[index + matched] == tokens[start + matched]:
                        matched += 1
                if matched == length:
                    match_end = max(match_end, index + length)
            if index < match_end:
                tokens[index] = -1


@njit(cache=True, nogil=True)
def count_tokens_per_row(
    tokens: np.ndarray, offsets: np.ndarray, columns: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Convert token sequences to a CSR count matrix, and return its `indptr`.

    Args:
        tokens: Token IDs. Overwritten with the matrix's `indices`.
        offsets: Start of each row in `tokens`, and the end of the last row.
        columns: Column index per token ID, or -1 to skip the token.
        counts: Output array for the matrix's `data`.
    """
    indptr, entry_count = np.zeros(len(offsets), np.int64), 0
    row_counts = np.zeros(len(columns) + 1, np.int32)  # Indexed by column + 1.
    for row in range(len(offsets) - 1):
        row_counts[0] = 1  # Prevents column -1 from creating an entry.
        for index in range(offsets[row], offsets[row + 1]):
            column = columns[uint64(tokens[uint64(index)])]
            tokens[uint64(entry_count)] = column
            entry_count += row_counts[uint64(column + 1)] == 0
            row_counts[uint64(column + 1)] += 1
        for entry in range(indptr[row], entry_count):
            slot = uint64(tokens[uint64(entry)] + 1)
            counts[uint64(entry)] = row_counts[slot]
            row_counts[slot] = 0
        indptr[row + 1] = entry_count
    return indptr


@njit(cache=True, nogil=True)
def count_rows_per_column(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, width: int
) -> np.ndarray:
    """Return how many of `rows` have an entry in each of the `width` columns of the CSR `indptr` and `indices`."""
    row_counts = np.zeros(width, np.int64)
    for row in rows:
        for entry in range(indptr[row], indptr[row + 1]):
            row_counts[uint64(indices[uint64(entry)])] += 1
    return row_counts


@njit(cache=True, nogil=True)
def sum_rows(indptr: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the sum of `counts` in each of `rows` of the CSR `indptr`."""
    sums = np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        total = 0
        for entry in range(indptr[row], indptr[row + 1]):
            total += counts[uint64(entry)]
        sums[index] = total
    return sums


@njit(cache=True, nogil=True)
def count_mapped_entries(
    indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, column_map: np.ndarray
) -> np.ndarray:
    """Return, for each of `rows` of the CSR `indptr` and `indices`, its entry count with `column_map >= 0`."""
    entry_counts = np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        entry_count = 0
        for entry in range(indptr[row], indptr[row + 1]):
            entry_count += column_map[uint64(indices[uint64(entry)])] >= 0
        entry_counts[index] = entry_count
    return entry_counts


@njit(cache=True, nogil=True)
def scatter_rows(
    source: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    column_map: np.ndarray,
    width: int,
    out_starts: np.ndarray,
    out_indices: np.ndarray,
    out_counts: np.ndarray,
) -> None:
    """Copy `rows` to the output arrays, with columns remapped and sorted.

    Sorting sets one bit per column in a bitmap and reads the bits back. A summary bitmap marks its nonzero blocks.

    Args:
        source: The `indptr`, `indices` and `data` of a CSR matrix.
        rows: Indices of the rows to copy.
        column_map: Output column per source column, or -1 to drop it.
        width: Number of output columns.
        out_starts: Offset of each of `rows` in the output arrays.
        out_indices: Output array for column indices.
        out_counts: Output array for values.
    """
    indptr, indices, counts = source
    one, block_shift, bit_mask = uint64(1), uint64(6), uint64(63)
    values = np.zeros(width, np.int32)
    bitmap, summary = np.zeros(width // 64 + 1, np.uint64), np.zeros(width // 4096 + 1, np.uint64)
    for index, row in enumerate(rows):
        for entry in range(indptr[row], indptr[row + 1]):
            if column_map[uint64(indices[uint64(entry)])] >= 0:
                column = uint64(column_map[uint64(indices[uint64(entry)])])
                values[column] = counts[uint64(entry)]
                bitmap[column >> block_shift] |= one << (column & bit_mask)
                summary[column >> block_shift >> block_shift] |= one << (column >> block_shift & bit_mask)
        out_entry = uint64(out_starts[index])
        for group in range(len(summary)):
            blocks, summary[group] = summary[group], 0
            while blocks:
                block = uint64(64 * group + count_trailing_zeros(blocks))
                blocks &= blocks - one
                bits, bitmap[block] = bitmap[block], 0
                while bits:
                    column = (block << block_shift) + uint64(count_trailing_zeros(bits))
                    bits &= bits - one
                    out_indices[out_entry], out_counts[out_entry] = column, values[column]
                    out_entry += one


@njit(cache=True, nogil=True)
def compute_tfidf(
    indptr: np.ndarray, indices: np.ndarray, counts: np.ndarray, idf: np.ndarray, out: np.ndarray
) -> None:
    """Write `counts * idf[indices]` to `out`, with each row of `indptr` scaled to unit L2 norm."""
    for row in range(len(indptr) - 1):
        squared_norm = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            squared_norm += (counts[uint64(entry)] * idf[uint64(indices[uint64(entry)])]) ** 2
        scale = 1 / np.sqrt(squared_norm) if squared_norm else 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            out[uint64(entry)] = counts[uint64(entry)] * idf[uint64(indices[uint64(entry)])] * scale


@njit(cache=True, nogil=True)
def divide_by_column_max(indices: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
    """Return `counts` as float32, each divided by the maximum of its column. `indices` are below `width`."""
    maxima, scaled = np.zeros(width, np.float32), counts.astype(np.float32)
    for entry, column in enumerate(indices):
        maxima[uint64(column)] = max(maxima[uint64(column)], scaled[entry])
    for entry, column in enumerate(indices):
        scaled[entry] /= maxima[uint64(column)]
    return scaled
