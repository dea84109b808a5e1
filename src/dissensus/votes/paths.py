"""Index the paths of ideal points.

A path is one voter's ideal points, one for each period in which the voter votes. Points are stored in order of period.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

POINTS_PER_GROUP = 1000


@dataclass(frozen=True)
class Paths:
    """The voter and the period of each point, sorted by period and voter."""

    voter: np.ndarray
    period: np.ndarray

    def __len__(self) -> int:
        return len(self.voter)

    @cached_property
    def previous(self) -> np.ndarray:
        """The index of the same voter's previous point, or -1 for a first point."""
        order = np.argsort(self.voter, kind="stable")
        previous = np.empty(len(self), np.int64)
        previous[order] = np.where(np.diff(self.voter[order], prepend=-1) == 0, np.roll(order, 1), -1)
        return previous

    @cached_property
    def first(self) -> np.ndarray:
        """The index of each voter's first point."""
        return np.unique(self.voter, return_index=True)[1]

    @cached_property
    def step_end(self) -> np.ndarray:
        """The indices of the points that have a previous point. Each is the end of one step."""
        return np.flatnonzero(self.previous >= 0)

    @cached_property
    def step_start(self) -> np.ndarray:
        """The index of the point at which each step starts."""
        return self.previous[self.step_end]

    @cached_property
    def step_duration(self) -> np.ndarray:
        """The number of periods that each step spans."""
        return self.period[self.step_end] - self.period[self.step_start]

    @cached_property
    def period_slices(self) -> list[slice]:
        """The slice of point indices of each period."""
        return _slice_runs(self.period)

    @cached_property
    def step_slices(self) -> list[slice]:
        """The steps that end in each period, for the periods in which any does."""
        return _slice_runs(self.period[self.step_end])

    @cached_property
    def voter_groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Groups of whole paths: the point indices by voter and period, and the step that ends at each, or -1."""
        incoming_step = np.full(len(self), -1)
        incoming_step[self.step_end] = np.arange(len(self.step_end))
        points = np.argsort(self.voter, kind="stable")
        bounds = np.searchsorted(self.voter[points], self.voter[points[::POINTS_PER_GROUP]])
        return [(group, incoming_step[group]) for group in np.split(points, bounds[1:])]

    def compute_steps(self, points: np.ndarray) -> np.ndarray:
        """Return each step's change in `points`, an array with one row per point."""
        return points[self.step_end] - points[self.step_start]

    def find_indices(self, voter: np.ndarray, period: np.ndarray | int) -> np.ndarray:
        """Return the index of the point of each `voter` in `period`. Every such point must exist."""
        return np.searchsorted(self._keys, np.int64(period) * len(self.first) + voter)

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.period.astype(np.int64) * len(self.first) + self.voter


def _slice_runs(values: np.ndarray) -> list[slice]:
    edges = [*np.unique(values, return_index=True)[1], len(values)]
    return [slice(start, stop) for start, stop in pairwise(edges)]
