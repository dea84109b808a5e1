"""A map of the parties: classical scaling of the distances between their mean documents, aligned over periods.

Accuracies are not distances: they saturate, and depend on each pair's training size. The squared distance between two
mean documents has neither defect, if it is estimated from products between different speakers only. The products of a
speaker with themselves would add sampling noise to it, and so move small parties outward.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.special import stdtrit

from dissensus.polarization.documents import SpeakerPools
from dissensus.polarization.strata import compute_balanced_weights, index_labels

_DRAW_COUNT = 3


def estimate_party_distances(
    pools: SpeakerPools, pairs: Sequence[tuple[str, str]], rng: np.random.Generator
) -> pl.DataFrame:
    """Estimate the squared distance between the mean documents of each of `pairs`, within the strata of `pools`.

    Speakers are divided into blocks by fold and subsample. Only products between blocks are used, and each block is
    deleted in turn for the jackknife. `rng` draws the documents.

    Returns:
        `party_a`, `party_b`, `replicate` and `squared_distance`. Replicate 0 is the estimate, and can be negative.
    """
    documents = sum(pools.draw_documents(rng) for _ in range(_DRAW_COUNT)) / _DRAW_COUNT
    speakers = pools.document_speakers
    means = (
        sparse.csr_array((1 / np.bincount(speakers)[speakers], (speakers, np.arange(len(speakers)))))
        @ documents
    )
    blocks = index_labels(pl.Series(2 * pools.folds + pools.subsamples))
    block_count = blocks.max() + 1
    is_kept = np.vstack([np.ones(block_count), 1 - np.eye(block_count)])
    tables = []
    for parties in pairs:
        rows = np.flatnonzero(pools.find_pair(parties))
        pair = pools.select_pair(parties)
        weights = compute_balanced_weights(pair.labels, pair.strata)
        cells = block_count * pair.labels + blocks[rows]
        sums = (
            sparse.csr_array((weights, (cells, rows)), (2 * block_count, means.shape[0])) @ means
        ).toarray()
        totals = np.bincount(cells, weights, 2 * block_count)
        # The mean product between each two parties' speakers, of shape (replicates, 2, 2).
        products, normalizers = (
            np.einsum(
                "ri,aibj,rj->rab",
                is_kept,
                matrix.reshape(2, block_count, 2, block_count) * (1 - np.eye(block_count))[:, None],
                is_kept,
            )
            for matrix in (sums @ sums.T, np.outer(totals, totals))
        )
        means_of_products = products / np.where(normalizers > 0, normalizers, np.nan)
        distances = np.trace(means_of_products, axis1=1, axis2=2) - 2 * means_of_products[:, 0, 1]
        columns = {
            "replicate": np.arange(len(distances)),
            "squared_distance": np.nan_to_num(distances, nan=distances[0]),
        }
        tables.append(pl.DataFrame({"party_a": parties[0], "party_b": parties[1]} | columns))
    return pl.concat(tables)


def build_party_map(periods: Sequence[pl.DataFrame], reference_index: int) -> list[pl.DataFrame]:
    """Compute two-dimensional coordinates for the parties of each of `periods`.

    Args:
        periods: The result of `estimate_party_distances` for each period, in order.
        reference_index: The period whose principal axes are `x` and `y`. The later periods, and then the earlier ones,
            are rotated, reflected and shifted to match each party's mean position so far. They are never rescaled.

    Returns:
        For each period, `party`, `x`, `y` and their jackknife intervals.
    """
    history: dict[str, list[np.ndarray]] = {}
    tables = {}
    for index in (*range(reference_index, len(periods)), *reversed(range(reference_index))):
        parties, distances = _build_distance_matrices(periods[index])
        positions, *replicates = map(_compute_principal_coordinates, distances)
        if known := [row for row, party in enumerate(parties) if party in history]:
            positions = _align_points(
                positions, known, np.array([np.mean(history[parties[row]], axis=0) for row in known])
            )
        for party, position in zip(parties, positions, strict=True):
            history.setdefault(party, []).append(position)
        aligned = [_align_points(replicate, list(range(len(parties))), positions) for replicate in replicates]
        degrees_of_freedom = len(aligned) - 1
        half_widths = stdtrit(degrees_of_freedom, 0.975) * np.sqrt(
            degrees_of_freedom * np.var(aligned, axis=0)
        )
        columns = {
            f"{axis}{suffix}": positions[:, column] + sign * half_widths[:, column]
            for column, axis in enumerate("xy")
            for suffix, sign in (("", 0), ("_low", -1), ("_high", 1))
        }
        tables[index] = pl.DataFrame({"party": parties, **columns})
    return [tables[index] for index in range(len(periods))]


def _build_distance_matrices(table: pl.DataFrame) -> tuple[list[str], np.ndarray]:
    """Return the parties in `table` and their squared distances, of shape (replicates, parties, parties).

    Two parties that share no stratum get the mean distance.
    """
    parties, indices = np.unique(table.select("party_a", "party_b").to_numpy().T, return_inverse=True)
    replicates, values = table["replicate"].to_numpy(), table["squared_distance"].to_numpy()
    matrices = np.tile(values.mean() * (1 - np.eye(len(parties))), (replicates.max() + 1, 1, 1))
    matrices[replicates, *indices] = matrices[replicates, *indices[::-1]] = values
    return parties.tolist(), matrices


def _compute_principal_coordinates(squared_distances: np.ndarray) -> np.ndarray:
    """Return the first two principal coordinates, with the first party on the negative side of each.

    scikit-learn's `ClassicalMDS` takes distances, and so cannot use negative estimates of their squares.
    """
    centering = np.eye(len(squared_distances)) - 1 / len(squared_distances)
    eigenvalues, eigenvectors = np.linalg.eigh(-centering @ squared_distances @ centering / 2)
    positions = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, :-3:-1]
    return positions * np.where(positions[0] > 0, -1, 1)


def _align_points(points: np.ndarray, rows: list[int], targets: np.ndarray) -> np.ndarray:
    """Apply to `points` the rigid motion that brings their `rows` closest to `targets`."""
    centered = points - points[rows].mean(axis=0)
    rotation, _ = orthogonal_procrustes(centered[rows], targets - targets.mean(axis=0))
    return centered @ rotation + targets.mean(axis=0)
