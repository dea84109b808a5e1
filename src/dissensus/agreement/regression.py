"""Kernel ridge regression of members' positions on their words, with exact leave-one-out predictions.

With a fixed penalty, the predictions are a linear map of the positions. So refitting to shuffled positions costs one
matrix product, and a zero diagonal proves that no member's prediction uses that member's position.
"""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

RELATIVE_PENALTY = 0.1
"""The ridge penalty, over the mean squared distance of members from their centroid."""
_BLOCK_SIZE = 4096


def compute_kernel(counts: sparse.csr_array, idf: np.ndarray) -> np.ndarray:
    """Return the cosine similarities of the rows of `counts`, weighted as log(1 + count) x `idf`."""
    features = sparse.csc_array(normalize(counts.astype(np.float32).log1p() * idf.astype(np.float32)))
    # Dense blocks are faster than a sparse product, and a term of one member adds only to the diagonal.
    features = features[:, np.diff(features.indptr) > 1]
    kernel = np.zeros((counts.shape[0],) * 2)
    for start in range(0, features.shape[1], _BLOCK_SIZE):
        block = features[:, start : start + _BLOCK_SIZE].toarray()
        kernel += block @ block.T
    np.fill_diagonal(kernel, 1)
    return kernel


def build_prediction_matrix(kernel: np.ndarray, is_training: np.ndarray) -> np.ndarray:
    """Return the matrix, shape (members, training members), that maps training positions to predictions.

    A training member is predicted from all the others. The intercept is not penalized, and is refitted too.

    Args:
        kernel: The result of `compute_kernel`.
        is_training: A mask of the members whose positions are used.
    """
    gram = kernel[np.ix_(is_training, is_training)]
    identity = np.eye(len(gram))
    inverse = np.linalg.inv(gram + RELATIVE_PENALTY * max(1 - gram.mean(), 1e-3) * identity)
    intercept = inverse.sum(axis=0) / inverse.sum()
    coefficients = inverse - np.outer(inverse.sum(axis=1), intercept)
    matrix = np.empty((len(kernel), len(gram)))
    matrix[~is_training] = kernel[np.ix_(~is_training, is_training)] @ coefficients + intercept
    # A leave-one-out residual is the dual coefficient over its derivative with respect to the member's position.
    matrix[is_training] = identity - coefficients / coefficients.diagonal()[:, None]
    return matrix
