"""Initialize the regimes by consensus clustering, because a single EM fit depends on its initialization."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, pdist
lazy from sklearn.cluster import kmeans_plusplus

from dissensus.votes.initialization.estimate import Gaussians

RESTARTS_PER_COMPONENT_COUNT = 4
ENSEMBLE_SIZE = 60
MAX_EM_ITERATIONS = 15
EM_TOLERANCE = 0.01
"""The change of the log likelihood at which EM stops."""


@dataclass(frozen=True)
class Mixture:
    """A mixture of spherical normal components, the regimes, in descending order of size."""

    labels: np.ndarray
    """The most probable component of each voter."""
    mean: np.ndarray
    sd: np.ndarray
    axis_scale: np.ndarray
    """The factor per dimension that makes the components spherical. The likelihood does not identify it."""
    log_evidence: float


def compute_log_joint(
    points: np.ndarray, log_share: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> np.ndarray:
    """Return log(share x density) up to a constant, of shape (points, components), for spherical `mean` and `sd`."""
    return log_share - points.shape[1] * np.log(sd) - cdist(points, mean, "sqeuclidean") / (2 * sd**2)


def fit_consensus_mixture(voters: Gaussians, weight: np.ndarray, max_components: int) -> Mixture:
    """Return the mixture of `voters` with the highest evidence among cuts of a consensus dendrogram.

    `weight` scales each dimension during seeding only. The result has at most `max_components` components.
    """
    rng = np.random.RandomState(0)
    points = voters.mean * weight
    candidate_counts = range(1, min(max_components, len(points) // 2) + 1)

    def sample_seed_distances(component_count: int) -> np.ndarray:
        # Greedy trials would make the ensemble's members more alike.
        seeds, _ = kmeans_plusplus(points, component_count, random_state=rng, n_local_trials=1)
        return cdist(points, seeds)

    # The first n of any k-means++ seeds are a seeding of n components.
    restarts = [sample_seed_distances(candidate_counts[-1]) for _ in range(RESTARTS_PER_COMPONENT_COUNT)]

    def score_component_count(component_count: int) -> float:
        labelings = (distances[:, :component_count].argmin(axis=1) for distances in restarts)
        return float(np.quantile([fit_mixture(voters, labels).log_evidence for labels in labelings], 0.75))

    component_count = max(candidate_counts, key=score_component_count)
    labelings = (sample_seed_distances(component_count).argmin(axis=1) for _ in range(ENSEMBLE_SIZE))
    labels = np.column_stack([fit_mixture(voters, labels).labels for labels in labelings])
    dendrogram = linkage(pdist(labels, "hamming"), "average")
    mixtures = (fit_mixture(voters, fcluster(dendrogram, count, "maxclust")) for count in candidate_counts)
    return max(mixtures, key=lambda mixture: mixture.log_evidence)


def fit_mixture(voters: Gaussians, labels: np.ndarray) -> Mixture:
    """Run EM on `voters` from the assignment `labels`. Return the mixture, with a Laplace estimate of its evidence."""
    voter_count, dimension_count = voters.mean.shape
    second_moments = voters.mean**2 + voters.variance
    responsibility = (labels[:, None] == np.unique(labels)).astype(float)
    scale, log_likelihood = np.ones(dimension_count), -np.inf
    for _ in range(MAX_EM_ITERATIONS):
        responsibility = responsibility[:, responsibility.sum(axis=0) > 0.5]
        responsibility = responsibility[:, np.argsort(-responsibility.sum(axis=0), kind="stable")]
        count = responsibility.sum(axis=0)
        mean = responsibility.T @ voters.mean / count[:, None]
        # The constant 0.1 prevents a component from collapsing onto a single voter.
        scatter = responsibility.T @ second_moments - count[:, None] * mean**2 + 0.1
        scale = (count / (scatter @ scale**2) @ scatter) ** -0.5
        scale /= scale.max()
        sd = np.sqrt(scatter @ scale**2 / (dimension_count * count))
        log_joint = compute_log_joint(voters.mean * scale, np.log(count / voter_count), mean * scale, sd)
        log_joint -= np.outer(voters.variance @ scale**2, 0.5 / sd**2)
        row_max = log_joint.max(axis=1)
        responsibility = np.exp(log_joint - row_max[:, None])
        row_sum = responsibility.sum(axis=1)
        responsibility /= row_sum[:, None]
        previous = log_likelihood
        log_likelihood = (row_max + np.log(row_sum)).sum() + voter_count * np.log(scale).sum()
        if abs(log_likelihood - previous) < EM_TOLERANCE:
            break
    mean *= scale
    penalty = dimension_count * np.log1p(count / sd**2) / 2 + (mean**2).sum(axis=1) / 2 + np.log1p(count)
    return Mixture(log_joint.argmax(axis=1), mean, sd, scale, float(log_likelihood - penalty.sum()))
