"""Compiled loops over the rows of a CSR matrix, which the batched solvers share.

The solvers' dense arrays have one lane per fit, and one row per speech or per coefficient, with the intercept last.
"""

from typing import Any

import numpy as np
from numba import njit
from scipy import sparse

from dissensus.polarization.solvers.simd_kernel import (
    LANE_COUNT,
    broadcast_scalar,
    load_vector,
    prefetch_element,
    store_vector,
)

type CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The `indptr`, `indices` and `data` of a CSR matrix."""

# These functions allocate nothing. With its runtime enabled, numba would update atomic reference counts for each row.
_inline_kernel: Any = njit(forceinline=True, _nrt=False)  # type: ignore[call-overload]


def get_csr_arrays(matrix: sparse.csr_array, dtype: type[np.number] = np.float32) -> CsrArrays:
    """Return the arrays of `matrix` as int64, int32 and `dtype`, so that numba compiles each kernel only once."""
    return (
        np.require(matrix.indptr, np.int64, ["C", "W"]),
        np.require(matrix.indices, np.int32, ["C", "W"]),
        np.require(matrix.data, dtype, ["C", "W"]),
    )


@_inline_kernel
def multiply_row(matrix: CsrArrays, row: int, coefficients: np.ndarray) -> Any:
    """Return `matrix[row] @ coefficients` in every lane. Two accumulators let the additions overlap."""
    indptr, indices, data = matrix
    entry, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
    one, two = np.uint64(1), np.uint64(2)
    even, odd = broadcast_scalar(0.0), broadcast_scalar(0.0)
    while entry + one < end:
        even = even + broadcast_scalar(data[entry]) * load_vector(coefficients, indices[entry])
        odd = odd + broadcast_scalar(data[entry + one]) * load_vector(coefficients, indices[entry + one])
        entry += two
    if entry < end:
        even = even + broadcast_scalar(data[entry]) * load_vector(coefficients, indices[entry])
    return even + odd


@_inline_kernel
def add_scaled_row(matrix: CsrArrays, row: int, factor: Any, coefficients: np.ndarray) -> None:
    """Add `factor` times `matrix[row]` to `coefficients`, in every lane.

    Four entries are loaded before their stores. Without speculative store bypass, as in many virtual machines, each
    load would otherwise wait for the address of the previous store.
    """
    indptr, indices, data = matrix
    entry, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
    while entry + np.uint64(4) <= end:
        second, third, fourth = entry + np.uint64(1), entry + np.uint64(2), entry + np.uint64(3)
        columns = indices[entry], indices[second], indices[third], indices[fourth]
        values = data[entry], data[second], data[third], data[fourth]
        _add_to_vector(coefficients, columns[0], broadcast_scalar(values[0]) * factor)
        _add_to_vector(coefficients, columns[1], broadcast_scalar(values[1]) * factor)
        _add_to_vector(coefficients, columns[2], broadcast_scalar(values[2]) * factor)
        _add_to_vector(coefficients, columns[3], broadcast_scalar(values[3]) * factor)
        entry += np.uint64(4)
    for remaining in range(entry, end):
        _add_to_vector(coefficients, indices[remaining], broadcast_scalar(data[remaining]) * factor)


@_inline_kernel
def _add_to_vector(array: np.ndarray, row: int, increment: Any) -> None:
    """Add the vector `increment` to `array[row]`."""
    store_vector(array, row, load_vector(array, row) + increment)


@_inline_kernel
def prefetch_next_row(matrix: CsrArrays, rows: np.ndarray, index: int) -> int:
    """Return the row that follows `rows[index]`, and prefetch the entries of `matrix` for the row after that.

    The hardware prefetcher cannot predict a random order.
    """
    indptr, indices, data = matrix
    last_index = len(rows) - 1
    prefetch_element(indptr, rows[min(index + 3, last_index)])
    row = rows[min(index + 2, last_index)]
    for entry in range(indptr[row], indptr[row + 1] + LANE_COUNT - 1, LANE_COUNT):
        prefetch_element(indices, entry)
        prefetch_element(data, entry)
    return rows[min(index + 1, last_index)]


@_inline_kernel
def prefetch_columns(matrix: CsrArrays, row: int, coefficients: np.ndarray) -> None:
    """Prefetch the `coefficients` of the columns of `matrix[row]`. A vocabulary's vectors exceed the L2 cache."""
    indptr, indices, _ = matrix
    for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
        prefetch_element(coefficients, indices[entry] * LANE_COUNT)


@njit(cache=True, nogil=True)
def predict_scores(matrix: CsrArrays, coefficients: np.ndarray, scores: np.ndarray) -> None:
    """Write `matrix @ coefficients[:-1] + coefficients[-1]` to `scores`."""
    intercept = load_vector(coefficients, len(coefficients) - 1)
    for row in range(len(scores)):
        store_vector(scores, row, multiply_row(matrix, row, coefficients) + intercept)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def compute_squared_norms(matrix: CsrArrays) -> np.ndarray:
    """Return the squared L2 norm of each row of `matrix`, as float32."""
    indptr, _, data = matrix
    squared_norms = np.zeros(len(indptr) - 1, np.float32)
    for row in range(len(squared_norms)):
        total = np.float32(0)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += data[entry] * data[entry]
        squared_norms[row] = total
    return squared_norms
