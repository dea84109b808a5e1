"""The compiled loop of the leave-out estimator, for many assignments of parties at once."""

import numpy as np
from numba import njit

from dissensus.polarization.solvers.csr_kernel import CsrArrays


@njit(cache=True, nogil=True, error_model="numpy")
def sum_posteriors(term_counts: CsrArrays, labels: np.ndarray, total_ratios: np.ndarray) -> np.ndarray:
    """Sum the leave-out posterior of each speaker's own party over their tokens. Inner loops run over assignments.

    Args:
        term_counts: Counts of shape (terms, speakers).
        labels: 0.0 or 1.0, of shape (speakers, assignments).
        total_ratios: In that shape, the tokens of the speaker's party without the speaker, over the other party's.

    Returns:
        The sums, in the shape of `labels`.
    """
    indptr, speakers, counts = term_counts
    assignment_count = labels.shape[1]
    sums, first_counts = np.zeros(labels.shape), np.empty(assignment_count)
    for term in range(len(indptr) - 1):
        first_counts[:], total = 0, 0.0
        for entry in range(indptr[term], indptr[term + 1]):
            speaker, count = np.uint32(speakers[entry]), counts[entry]
            total += count
            for index in range(assignment_count):
                first_counts[index] += count * labels[speaker, index]
        for entry in range(indptr[term], indptr[term + 1]):
            speaker, count = np.uint32(speakers[entry]), counts[entry]
            for index in range(assignment_count):
                other_count = abs(labels[speaker, index] * total - first_counts[index])
                remainder = total - other_count - count
                sums[speaker, index] += (
                    count * remainder / (remainder + total_ratios[speaker, index] * other_count)
                )
    return sums
