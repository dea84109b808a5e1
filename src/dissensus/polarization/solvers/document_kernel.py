"""Compiled loops that pool each speaker's tokens and draw documents from them. They do not check bounds."""

import numpy as np
from numba import njit, uint64

from dissensus.polarization.solvers.csr_kernel import CsrArrays


@njit(cache=True, nogil=True)
def write_tokens(
    counts: CsrArrays, rows: np.ndarray, row_pools: np.ndarray, starts: np.ndarray, tokens: np.ndarray
) -> None:
    """Write each column index of `rows` of `counts` to `tokens`, as often as it is counted.

    `row_pools` has the pool index of each of `rows`, and pool p is written from `starts[p]` on.
    """
    indptr, indices, values = counts
    ends = starts.copy()
    for index, row in enumerate(rows):
        end = uint64(ends[row_pools[index]])
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            for _ in range(values[entry]):
                tokens[end] = indices[entry]
                end += uint64(1)
        ends[row_pools[index]] = end


@njit(cache=True, nogil=True)
def draw_tokens(
    tokens: np.ndarray, ranges: np.ndarray, sizes: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    """Draw from each pool without replacement, by a partial Fisher-Yates shuffle of a copy.

    Args:
        tokens: The tokens of all pools.
        ranges: The start and end of each pool in `tokens`.
        sizes: The number of tokens to draw from each pool.
        uniforms: One random number in [0, 1) per drawn token.

    Returns:
        The drawn tokens, pool by pool.
    """
    drawn, offset = np.empty(len(uniforms), np.int32), 0
    for pool, size in enumerate(sizes):
        pool_tokens = tokens[ranges[pool, 0] : ranges[pool, 1]].copy()
        for index in range(size):
            swap = uint64(index + int(uniforms[uint64(offset + index)] * (len(pool_tokens) - index)))
            drawn[uint64(offset + index)], pool_tokens[swap] = pool_tokens[swap], pool_tokens[uint64(index)]
        offset += size
    return drawn
