"""The row weights through which the lanes of a batched solver differ in labels and training rows."""

from collections.abc import Sequence

import numpy as np

from dissensus.polarization.solvers.simd_kernel import allocate_vectors

type TrainingSet = tuple[np.ndarray, np.ndarray]
"""A boolean label for every row of a matrix, and the indices of the training rows."""


def compute_signed_weights(training_sets: Sequence[TrainingSet], factor: float = 1) -> np.ndarray:
    """Return `factor` times the balanced class weights, with one row per matrix row and one lane per training set.

    A weight is negative for the label False. It is zero outside the training rows and in unused lanes.

    Raises:
        ValueError: The training rows of a lane have only one label.
    """
    weights = allocate_vectors(len(training_sets[0][0]))
    for lane, (labels, rows) in enumerate(training_sets):
        training_labels = labels[rows]
        share = np.count_nonzero(training_labels) / len(training_labels)
        if not 0 < share < 1:
            raise ValueError("The training rows of a classifier must include both parties.")
        class_weights = np.array([-0.5 * factor / (1 - share), 0.5 * factor / share], np.float32)
        weights[:, lane][rows] = class_weights.take(training_labels)
    return weights
