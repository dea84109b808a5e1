"""Compute the fitted probabilities of votes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from dissensus.votes.data import Chamber
from dissensus.votes.paths import Paths
from dissensus.votes.posterior import Posterior


@dataclass(frozen=True)
class VotePredictor:
    """The posterior means that the tables `ideal_point_paths` and `roll_calls` report."""

    voter_periods: Paths
    period_index: np.ndarray
    points: np.ndarray
    discriminations: np.ndarray
    lower_cutpoints: np.ndarray
    upper_cutpoints: np.ndarray

    @classmethod
    def from_posterior(cls, chamber: Chamber, posterior: Posterior) -> Self:
        """Return the predictor with the means of `posterior`, for the voters and roll calls of `chamber`."""
        draws = (
            posterior.paths,
            posterior.discriminations,
            posterior.lower_cutpoints,
            posterior.upper_cutpoints,
        )
        return cls(chamber.build_paths(), chamber.period_index, *(d.mean(axis=0, dtype=float) for d in draws))

    def compute_probabilities(self, voter_index: np.ndarray, roll_call_index: np.ndarray) -> np.ndarray:
        """Return the probabilities of no, abstain and yes as columns, for `voter_index` on `roll_call_index`.

        Each voter must have voted in the period of its roll call. Memory is proportional to pairs x dimensions.
        """
        rows = self.voter_periods.find_indices(voter_index, self.period_index[roll_call_index])
        utility = np.vecdot(self.points[rows], self.discriminations[roll_call_index])
        lower, upper = self.lower_cutpoints[roll_call_index], self.upper_cutpoints[roll_call_index]
        # The product has no cancellation where both cumulative probabilities are close to one.
        abstain = expit(utility - lower) * expit(upper - utility) * -np.expm1(lower - upper)
        return np.column_stack([expit(lower - utility), abstain, expit(utility - upper)])
