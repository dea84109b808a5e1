"""The training votes as small dense batches, so that time and memory are proportional to the vote count."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dissensus.votes.data import ABSTAIN, NO, YES, Chamber
from dissensus.votes.paths import Paths

ABSENT = -1
MAX_BATCH_ROLL_CALLS = 128
CHUNK_VOTES = 40_000
"""Stan copies each chunk's ideal points and all salience, so a chunk needs many more votes than those."""


@dataclass(frozen=True)
class VoteBatch:
    """Consecutive roll calls of one period, with a column (seat) for each voter who voted on any of them."""

    period: int
    roll_calls: slice
    voter_indices: np.ndarray
    """The voter in each seat."""
    point_indices: np.ndarray
    """The ideal point of each seat."""
    votes: np.ndarray
    """Vote codes or `ABSENT`, shape (roll calls, seats)."""


@dataclass(frozen=True)
class TrainingVotes:
    """The input of a fit. It has no held-out vote, but has an ideal point for predicting each."""

    batches: tuple[VoteBatch, ...]
    period_index: np.ndarray
    """The period of each roll call."""
    cutpoint_count: int
    """Cutpoints per roll call: one where nobody abstains."""
    chunk_size: int
    """Roll calls in each unit of work of Stan's threads. No batch spans two chunks."""
    paths: Paths
    """The ideal points: one for each voter-period with drift, and otherwise one for each voter."""
    point_index: np.ndarray
    """The ideal point of each row of `Chamber.voter_periods`."""

    @property
    def voter_count(self) -> int:
        """The number of voters."""
        return len(self.paths.first)

    @property
    def roll_call_count(self) -> int:
        """The number of roll calls."""
        return len(self.period_index)

    @property
    def chunk_count(self) -> int:
        """The number of chunks."""
        return -(-self.roll_call_count // self.chunk_size)

    @cached_property
    def period_sizes(self) -> np.ndarray:
        """The number of roll calls in each period."""
        return np.bincount(self.period_index)

    @cached_property
    def period_slices(self) -> list[slice]:
        """The slice of roll call indices of each period."""
        return [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(self.period_sizes)])]

    def sum_by_period(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows of `values`, one for each roll call, within periods."""
        return np.add.reduceat(values, np.cumsum(self.period_sizes) - self.period_sizes)

    def build_stan_data(self) -> dict[str, Any]:
        """Return the layout as the Stan program declares it, with indices from 1."""
        batches, paths = self.batches, self.paths
        starts = np.array([batch.roll_calls.start for batch in batches] + [self.roll_call_count])
        chunk_starts = np.minimum(np.arange(self.chunk_count + 1) * self.chunk_size, self.roll_call_count)
        chunk_batches = np.searchsorted(starts, chunk_starts)
        chunks = [
            np.unique(
                np.concatenate([batch.point_indices for batch in batches[start:stop]]), return_inverse=True
            )
            for start, stop in pairwise(chunk_batches)
        ]
        width = max(len(points) for points, _ in chunks)
        cells = [np.flatnonzero(batch.votes == kind) + 1 for batch in batches for kind in (NO, ABSTAIN, YES)]
        bounds = np.cumsum([1, *map(len, cells)])
        return {
            "S": self.voter_count,
            "N": len(paths),
            "R": self.roll_call_count,
            "P": len(self.period_sizes),
            "cuts": self.cutpoint_count,
            "first_point": paths.first + 1,
            "step_start": paths.step_start + 1,
            "step_end": paths.step_end + 1,
            "step_duration": paths.step_duration,
            "C": self.chunk_count,
            "chunk_size": self.chunk_size,
            "chunk_width": width,
            "chunk_points": [np.pad(points, (0, width - len(points))) + 1 for points, _ in chunks],
            "B": len(batches),
            "chunk_batches": chunk_batches + 1,
            "batch_period": [batch.period + 1 for batch in batches],
            "batch_roll_calls": starts + 1,
            "batch_seats": np.cumsum([1, *(len(batch.point_indices) for batch in batches)]),
            "seat_column": np.concatenate([columns for _, columns in chunks]) + self.chunk_size + 1,
            "batch_votes": np.lib.stride_tricks.sliding_window_view(bounds, 4)[::3],
            "cell": np.concatenate(cells),
        }


def build_training_votes(chamber: Chamber, *, drift: bool) -> TrainingVotes:
    """Arrange the votes of `chamber` that are not held out in batches.

    Args:
        chamber: The votes.
        drift: Whether a voter has an ideal point for each period in which it votes, or one for all.

    Returns:
        The batches, and the indices of the ideal points.
    """
    period_index, voter_count = chamber.period_index, len(chamber.voters)
    voter_periods = chamber.build_paths()
    paths = voter_periods if drift else Paths(np.arange(voter_count), np.zeros(voter_count, np.int64))
    point_index = np.arange(len(paths)) if drift else voter_periods.voter

    voter, roll_call, vote = (
        array[~chamber.is_held_out] for array in (chamber.voter_index, chamber.roll_call_index, chamber.vote)
    )
    chunk_size = -(-len(period_index) // max(2, int(2 ** np.round(np.log2(len(vote) / CHUNK_VOTES)))))
    edges = np.unique(
        [
            *range(0, len(period_index), chunk_size),
            *np.flatnonzero(np.diff(period_index)) + 1,
            len(period_index),
        ]
    )
    starts = [
        start + (stop - start) * part // part_count
        for start, stop in pairwise(edges)
        for part_count in [-(-(stop - start) // MAX_BATCH_ROLL_CALLS)]
        for part in range(part_count)
    ]
    bounds = np.array([*starts, len(period_index)], np.int32)
    batches = []
    for (start, stop), (low, high) in zip(
        pairwise(bounds.tolist()), pairwise(np.searchsorted(roll_call, bounds)), strict=True
    ):
        period = int(period_index[start])
        voters, seat = np.unique(voter[low:high], return_inverse=True)
        votes = np.full((stop - start, len(voters)), ABSENT, np.int8)
        votes[roll_call[low:high] - start, seat] = vote[low:high]
        points = point_index[voter_periods.find_indices(voters, period)]
        batches.append(VoteBatch(period, slice(start, stop), voters, points, votes))
    cutpoint_count = 1 + int((vote == ABSTAIN).any())
    return TrainingVotes(tuple(batches), period_index, cutpoint_count, chunk_size, paths, point_index)
