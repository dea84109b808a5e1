"""The linked scale: one origin and one unit for the positions of all periods.

Votes cannot distinguish a common scaling of all ideal points from a scaling of the discriminations. So each period's
location and scale are fixed by the voters who continue from earlier periods, and their common shift is not identified.
"""

import numpy as np

from dissensus.votes.paths import Paths

CAUCHY_CONSTANT = 2.385 * 1.4826
"""In median absolute steps: the Cauchy weight function with 95% efficiency on normal steps."""
MIN_CONTINUING_VOTERS = 3


def link_positions(
    positions: np.ndarray, voter_steps: np.ndarray, voter_periods: Paths, reliability: np.ndarray
) -> np.ndarray:
    """Put the positions of all periods on one scale, separately in each draw.

    Each period gets the sign, mean and standard deviation that its continuing voters had before, with Cauchy weights
    that discount those whose ideal points moved. The weights ignore changes of position, because a rotation of the main
    axis causes those too. A period with too few continuing voters is standardized independently. All draws get the same
    sign, so that such a rotation does not make later positions bimodal.

    Args:
        positions: Shape (draws, voter-periods), with any origin and unit in each period, and one sign in all draws.
        voter_steps: Shape (draws, steps): each step of an ideal point along the main axis, less the period's median.
        voter_periods: The voter and period of each column.
        reliability: From 0 to 1 for each column: its weight in the link, and in the voter's reference for later links.

    Returns:
        Positions of mean zero and standard deviation one over all voter-periods. They increase with `positions` in
        the first period.
    """
    linked = np.empty_like(positions, dtype=float)
    step_sizes = np.zeros(positions.shape)
    step_sizes[:, voter_periods.step_end] = np.abs(voter_steps)
    reference = np.zeros((len(positions), len(voter_periods.first)))
    reference_weight = np.zeros(reference.shape[1])
    for columns in voter_periods.period_slices:
        voters, weight = voter_periods.voter[columns], reliability[columns]
        link_weight = weight * reference_weight[voters]
        if np.count_nonzero(link_weight) >= MIN_CONTINUING_VOTERS:
            sizes = step_sizes[:, columns]
            typical = np.median(sizes[:, link_weight > 0], axis=1, keepdims=True) + 1e-12
            link_weight = link_weight / (1 + (sizes / (CAUCHY_CONSTANT * typical)) ** 2)
            linked[:, columns] = _match_moments(positions[:, columns], reference[:, voters], link_weight)
        else:
            linked[:, columns] = _standardize_rows(positions[:, columns])
        updated_weight = weight + (1 - weight) * reference_weight[voters]
        reference[:, voters] += weight / updated_weight * (linked[:, columns] - reference[:, voters])
        reference_weight[voters] = updated_weight
    return _standardize_rows(linked)


def _standardize_rows(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=1, keepdims=True)) / (values.std(axis=1, keepdims=True) + 1e-12)


def _match_moments(values: np.ndarray, reference: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Map each row of `values` linearly onto the mean and variance of that row of `reference`, under `weight`."""
    weight = weight / weight.sum(axis=1, keepdims=True)
    target_mean = np.vecdot(weight, reference)[:, None]
    centred, target = values - np.vecdot(weight, values)[:, None], reference - target_mean
    scale = np.sqrt((np.vecdot(weight, target**2) + 1e-24) / (np.vecdot(weight, centred**2) + 1e-24))
    return target_mean + np.copysign(scale, np.vecdot(weight, centred * target).sum())[:, None] * centred
