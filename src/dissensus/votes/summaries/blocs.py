"""Find the blocs of each period, and match them across periods.

A period's voters are clustered on the leading principal components of its utilities, with a Dirichlet-process mixture
of normals. The partition with the highest marginal likelihood splits voters only where there is a gap between them.
The search starts from a fine Ward partition, and alternates EM with merging the best pair of blocs. Where
partitions are nearly tied, the adjacent periods decide.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln, softmax

from dissensus.votes.data import Chamber
from dissensus.votes.initialization.estimate import Gaussians
from dissensus.votes.paths import Paths

MAX_COMPONENTS = 3
RESOLUTION = 0.1
"""The smallest standard deviation of a bloc or a component, relative to that of all the period's voters."""
MIN_LOG_BAYES_FACTOR = 5
"""The evidence that rejects a single group or a partition: "very strong" on Kass and Raftery's (1995) scale."""
MIN_BLOC_SIZE = 2
EM_ITERATIONS = 4
"""After each merge."""


@dataclass(frozen=True)
class PeriodBlocs:
    """The blocs of one period."""

    points: np.ndarray
    """Shape (voters, dimensions): the posterior mean location of each voter."""
    membership: np.ndarray
    """Shape (voters, blocs): probabilities. It has no column if there is no evidence of blocs."""

    @property
    def labels(self) -> np.ndarray:
        """The most probable bloc of each voter."""
        return self.membership.argmax(axis=1)


def find_candidate_blocs(points: np.ndarray, is_thin: np.ndarray, max_blocs: int) -> list[PeriodBlocs]:
    """Cluster one period's voters.

    Args:
        points: The period's part of `Geometry.points`, shape (draws, voters, dimensions).
        is_thin: The voters who have too few votes to be used in clustering. They are assigned afterwards.
        max_blocs: The maximum number of blocs.

    Returns:
        The partitions within `MIN_LOG_BAYES_FACTOR` of the best, from best to worst, or else one without blocs.
    """
    mean = points.mean(axis=0, dtype=float)
    no_blocs, core_count = [PeriodBlocs(mean, np.zeros((len(mean), 0)))], int((~is_thin).sum())
    if core_count < 2 * MIN_BLOC_SIZE:
        return no_blocs
    centred = mean - mean[~is_thin].mean(axis=0)
    variances, axes = np.linalg.eigh(centred[~is_thin].T @ centred[~is_thin] / core_count)
    component_count = np.clip((variances > RESOLUTION**2 * variances.sum()).sum(), 1, MAX_COMPONENTS)
    axes = axes[:, -component_count:] / np.sqrt(variances.sum() + 1e-12)
    # A rotation or scaling of all voters together blurs no bloc, so it is removed from each draw.
    basis, deviations = np.linalg.qr(centred @ axes).Q, (points - mean) @ axes
    deviations = (deviations - basis @ (basis.T @ deviations)).swapaxes(0, 1)
    voters = Gaussians(centred @ axes, deviations.mT @ deviations / len(points))
    core = voters.mean[~is_thin]

    # A bloc's size, sum and sum of squares are one matrix: the sum of its members' rows of `moments`.
    terms = np.column_stack([core, np.ones(core_count)])
    moments = terms[:, :, None] * terms[:, None]

    min_score = _score_blocs(moments.sum(axis=0, keepdims=True)).item() + MIN_LOG_BAYES_FACTOR
    candidates, initial_count = [], min(max_blocs, core_count // MIN_BLOC_SIZE)
    blocs = _sum_by_label(moments, fcluster(linkage(core, "ward"), initial_count, "maxclust"))
    while len(blocs) > 1:
        for _ in range(EM_ITERATIONS):
            membership = _compute_core_membership(moments, blocs)
            blocs = (membership @ moments.reshape(core_count, -1)).reshape(blocs.shape)
        blocs = _sum_by_label(moments, membership.argmax(axis=0))
        scores = _score_blocs(blocs)
        if blocs[:, -1, -1].min() >= MIN_BLOC_SIZE and scores.sum() > min_score:
            candidates.append((scores.sum(), blocs))
        blocs = _merge_best_pair(blocs, scores)
    candidates.sort(key=lambda candidate: -candidate[0])
    return [
        PeriodBlocs(mean, _compute_membership(voters, blocs))
        for score, blocs in candidates
        if score > candidates[0][0] - MIN_LOG_BAYES_FACTOR
    ] or no_blocs


def choose_persistent_blocs(paths: Paths, candidates: list[list[PeriodBlocs]]) -> list[PeriodBlocs]:
    """Choose among each period's `candidates` so that the fewest pairs of voters in `paths` join or separate.

    The Viterbi algorithm finds the sequence. It skips periods without blocs, and a tie goes to the earlier candidate.
    """
    chosen = [options[0] for options in candidates]
    periods = [period for period, first in enumerate(chosen) if first.membership.size]
    if not periods:
        return chosen
    costs, predecessors = np.zeros(len(candidates[periods[0]])), []
    for earlier, later in pairwise(periods):
        before, after = (paths.voter[paths.period_slices[period]] for period in (earlier, later))
        _, earlier_seats, later_seats = np.intersect1d(before, after, return_indices=True)
        totals = costs + [
            [
                _count_changed_pairs(one.labels[earlier_seats], other.labels[later_seats])
                for one in candidates[earlier]
            ]
            for other in candidates[later]
        ]
        costs = totals.min(axis=1)
        predecessors.append(totals.argmin(axis=1))
    index = costs.argmin()
    for period in reversed(periods):
        chosen[period] = candidates[period][index]
        index = predecessors.pop()[index] if predecessors else index
    return chosen


def _count_changed_pairs(first: np.ndarray, second: np.ndarray) -> int:
    """Return the number of ordered pairs that have equal labels in exactly one of `first` and `second`."""
    return int(((first[:, None] == first) != (second[:, None] == second)).sum())


def _sum_by_label(moments: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.tensordot(np.unique(labels)[:, None] == labels, moments, 1)


def _compute_posteriors(blocs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the size, the centre and the posterior scale matrix of each of `blocs`, from their summed moments.

    The covariance is inverse Wishart. Its prior and each member add `RESOLUTION` squared to the scale's diagonal.
    """
    sizes, sums = blocs[:, -1, -1] + 1e-12, blocs[:, -1, :-1]
    centres = sums / sizes[:, None]
    floor = (sizes + 1)[:, None, None] * RESOLUTION**2 * np.eye(sums.shape[1])
    return sizes, centres, blocs[:, :-1, :-1] - sums[:, :, None] * centres[:, None] + floor


def _compute_core_membership(moments: np.ndarray, blocs: np.ndarray) -> np.ndarray:
    """Return the probabilities of `blocs`, of shape (blocs, voters), for the voters with these `moments`."""
    sizes, centres, scales = _compute_posteriors(blocs)
    covariances = scales / (sizes + 1)[:, None, None]
    to_offset = np.dstack([np.broadcast_to(np.eye(centres.shape[1]), scales.shape), -centres])
    quadratic_forms = to_offset.mT @ np.linalg.solve(covariances, to_offset)
    squares = quadratic_forms.reshape(len(blocs), -1) @ moments.reshape(len(moments), -1).T
    return softmax((np.log(sizes) - np.linalg.slogdet(covariances)[1] / 2)[:, None] - squares / 2, axis=0)


def _compute_membership(voters: Gaussians, blocs: np.ndarray) -> np.ndarray:
    """Return the probabilities of `blocs` for `voters`, whose own uncertainty makes their bloc less certain."""
    sizes, centres, scales = _compute_posteriors(blocs)
    covariances = scales / (sizes + 1)[:, None, None] + voters.covariance[:, None]
    offsets = voters.mean[:, None] - centres
    squares = np.vecdot(offsets, np.matvec(np.linalg.inv(covariances), offsets))
    return softmax(np.log(sizes) - (np.linalg.slogdet(covariances)[1] + squares) / 2, axis=1)


def _score_blocs(blocs: np.ndarray) -> np.ndarray:
    """Return the term of each of `blocs` in the log marginal likelihood and the Chinese-restaurant prior.

    A centre is standard normal, whatever the bloc's spread. The conjugate prior would scale it by that spread, and so
    would count against a compact bloc far from the other voters.
    """
    sizes, centres, scales = _compute_posteriors(blocs)
    dimension_count = centres.shape[1]
    prior_df = dimension_count + 2
    half_dfs = (prior_df - np.arange(dimension_count)) / 2
    return (
        (gammaln(half_dfs + (sizes[:, None] - 1) / 2) - gammaln(half_dfs)).sum(axis=1)
        + prior_df * dimension_count * np.log(RESOLUTION)
        - (prior_df + sizes - 1) / 2 * np.linalg.slogdet(scales)[1]
        - (dimension_count * np.log(2 * sizes) + np.vecdot(centres, centres)) / 2
        + gammaln(sizes)
    )


def _merge_best_pair(blocs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return `blocs` with the two merged whose union most increases the sum of `scores`."""
    if len(blocs) == 1:
        return blocs
    first, second = np.triu_indices(len(blocs), 1)
    unions = blocs[first] + blocs[second]
    best = (_score_blocs(unions) - scores[first] - scores[second]).argmax()
    return np.concatenate([np.delete(blocs, [first[best], second[best]], axis=0), unions[best, None]])


def build_bloc_tables(chamber: Chamber, periods: list[PeriodBlocs]) -> dict[str, pl.DataFrame]:
    """Return the tables `period_blocs` and `blocs` of `chamber`, from the blocs of its `periods`.

    A bloc continues the earlier one with which it shares most members. Blocs are numbered by the votes cast in them.
    """
    paths, vote_counts = chamber.build_paths(), chamber.voter_periods["n_votes"].to_numpy()
    bloc, probability = np.full(len(paths), -1), np.zeros(len(paths))
    last_bloc, bloc_count = np.full(len(chamber.voters), -1), 0
    # For each voter and bloc: the voter's votes, weighted by the probability of membership in each period.
    expected_votes = []
    for rows, period in zip(paths.period_slices, periods, strict=True):
        if not period.membership.size:
            continue
        voters, labels = paths.voter[rows], period.labels
        numbers = _match_blocs(labels, last_bloc[voters], period.membership.shape[1])
        numbers[numbers < 0] = bloc_count + np.arange(np.count_nonzero(numbers < 0))
        bloc_count = max(bloc_count, numbers.max() + 1)
        last_bloc[~np.isin(last_bloc, numbers)] = -1
        last_bloc[voters] = bloc[rows] = numbers[labels]
        probability[rows] = period.membership.max(axis=1)
        expected_votes.append((voters, numbers, period.membership * vote_counts[rows, None]))

    assigned = np.flatnonzero(bloc >= 0)
    cast, expected = np.zeros((2, len(chamber.voters), max(bloc_count, 1)))
    np.add.at(cast, (paths.voter[assigned], bloc[assigned]), vote_counts[assigned])
    for voters, numbers, weights in expected_votes:
        expected[np.ix_(voters, numbers)] += weights
    rank = np.argsort(-cast.sum(axis=0), kind="stable").argsort().astype(np.int32) + 1
    main_bloc, has_bloc = cast.argmax(axis=1), pl.Series(cast.any(axis=1))
    share = expected[np.arange(len(cast)), main_bloc] / np.maximum(expected.sum(axis=1), 1e-300)
    return {
        "period_blocs": chamber.get_voter_period_columns(assigned).with_columns(
            party=chamber.voter_periods["party"].gather(assigned),
            bloc=rank[bloc[assigned]],
            probability=probability[assigned],
        ),
        "blocs": chamber.voters.with_columns(
            bloc=pl.when(has_bloc).then(pl.Series(rank[main_bloc])),
            probability=pl.when(has_bloc).then(pl.Series(share)),
        ),
    }


def _match_blocs(labels: np.ndarray, last_bloc: np.ndarray, label_count: int) -> np.ndarray:
    """Return the `last_bloc` that each of `labels` continues, or -1. A match shares over 50% of the smaller bloc."""
    overlap, has_history = np.zeros((label_count, last_bloc.max() + 1)), last_bloc >= 0
    np.add.at(overlap, (labels[has_history], last_bloc[has_history]), 1)
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    is_continued = 2 * overlap[rows, columns] > np.minimum(
        overlap.sum(axis=1)[rows], overlap.sum(axis=0)[columns]
    )
    numbers = np.full(label_count, -1)
    numbers[rows[is_continued]] = columns[is_continued]
    return numbers
