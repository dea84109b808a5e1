"""Simulate roll calls from known parameters."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from dissensus.settings.votes import VoteSettings
from dissensus.votes.data import VOTE_LABELS, build_chamber
from dissensus.votes.summaries.positions import compute_geometry

TOPICS = (
    ("budget", "tax", "pensions", "wages", "deficit", "welfare"),
    ("defence", "treaty", "troops", "alliance", "sanctions", "navy"),
    ("climate", "forests", "emissions", "rivers", "wildlife", "energy"),
    ("courts", "privacy", "policing", "asylum", "prisons", "censorship"),
    ("farming", "tariffs", "fisheries", "exports", "grain", "quotas"),
    ("schools", "teachers", "tuition", "research", "libraries", "exams"),
)
PROCEDURAL_WORDS = (
    "motion",
    "amendment",
    "report",
    "committee",
    "second",
    "reading",
    "clause",
    "annual",
    "draft",
    "order",
)


@dataclass(frozen=True)
class SimulatedChamber:
    """Canonical votes, and the true parameters with the key columns of the tables that estimate them."""

    votes: pl.DataFrame
    salience: pl.DataFrame
    """`period, dimension, salience`. Dimensions are in order of salience, as in a fit."""
    blocs: pl.DataFrame
    """`voter, bloc`."""
    ideal_points: pl.DataFrame
    """`voter, dimension, ideal_point`: each voter's mean over its periods, standardized."""
    paths: np.ndarray
    """Shape (periods, voters, dimensions), with voters in the order of `blocs`."""
    discriminations: np.ndarray
    """Shape (roll calls, dimensions)."""
    topics: tuple[tuple[str, ...], ...]
    """The words associated with each dimension."""

    def compute_positions(self) -> pl.DataFrame:
        """Return the true `period, voter, party, thin, position`, on the linked scale and with an arbitrary sign."""
        chamber = build_chamber(self.votes, VoteSettings(holdout=0), seed=0)
        rows = chamber.voter_periods
        points = self.paths[rows["period_order"] - 1, self.blocs["voter"].search_sorted(rows["voter"])]
        geometry = compute_geometry(chamber, points[None], self.discriminations[None])
        return rows.select("period", "voter", "party", "thin", position=geometry.positions[0])


def simulate_chamber(
    *,
    voters: int = 60,
    periods: int = 8,
    roll_calls: int = 60,
    dimensions: int = 2,
    blocs: int = 3,
    late_dimension: bool = False,
    abstentions: bool = True,
    turnover: float = 0.0,
    absence: float = 0.05,
    intensity: float = 4.0,
    drift: float = 0.0,
    jumps: float = 0.0,
    cutpoint_mean: float = -0.3,
    seed: int = 0,
) -> SimulatedChamber:
    """Return simulated votes and their true parameters.

    Args:
        voters: The number of seats.
        periods: The number of years, from 2001.
        roll_calls: The number of roll calls per period.
        dimensions: The number of latent dimensions.
        blocs: The number of equal-sized clusters of voters.
        late_dimension: Give one dimension zero salience in the first half of the periods.
        abstentions: Allow abstentions.
        turnover: The share of seats that get a new voter in each period.
        absence: The probability that a vote is missing.
        intensity: The root mean square utility, in logits, times about the square root of `dimensions`.
        drift: The standard deviation of a voter's step between periods, relative to that of first ideal points.
        jumps: The probability that a step has standard deviation one instead.
        cutpoint_mean: The mean upper cutpoint, in logits. A large absolute value gives near-unanimous roll calls.
        seed: The random seed.
    """
    rng = np.random.default_rng(seed)
    seat_holders = _assign_seats(voters, periods, turnover, rng)
    bloc = rng.permutation(seat_holders.max() + 1) % blocs
    ideal_points = _sample_bloc_centres(blocs, dimensions, rng)[bloc] + rng.normal(
        0, 0.3, (len(bloc), dimensions)
    )
    ideal_points = (ideal_points - ideal_points.mean(axis=0)) / ideal_points.std(axis=0)
    salience = _sample_salience(periods, dimensions, late_dimension, rng)
    names = pl.Series([f"Member {index:0{len(str(len(bloc)))}}" for index in range(1, len(bloc) + 1)])
    topics = tuple(
        tuple(word + "s" * (index // len(TOPICS)) for word in TOPICS[index % len(TOPICS)])
        for index in range(dimensions)
    )
    years = [str(2001 + period) for period in range(periods)]

    is_seated = np.array([np.isin(np.arange(len(bloc)), seats) for seats in seat_holders])
    paths = ideal_points + _sample_walks(is_seated, dimensions, drift, jumps, rng.spawn(1)[0])
    means = (is_seated[:, :, None] * paths).sum(axis=0) / is_seated.sum(axis=0)[:, None]

    votes, discriminations = [], []
    for year, seats, shares, points in zip(years, seat_holders, salience, paths, strict=True):
        salient_loadings = rng.normal(size=(roll_calls, dimensions)) * shares
        utility = intensity * salient_loadings @ points[seats].T + rng.logistic(size=(roll_calls, voters))
        upper = rng.normal(cutpoint_mean, 1.2, (roll_calls, 1))
        lower = upper - abstentions * rng.lognormal(-0.2, 0.4, (roll_calls, 1))
        row, seat = np.nonzero(rng.random(utility.shape) >= absence)
        agenda = pl.DataFrame(
            {
                "roll_call": [f"{year}-{index + 1:04}" for index in range(roll_calls)],
                "date": [date(int(year), 1 + 12 * index // roll_calls, 15) for index in range(roll_calls)],
                "description": [_sample_description(loadings, topics, rng) for loadings in salient_loadings],
            }
        )
        votes.append(
            agenda[row].select(
                "roll_call",
                voter=names.gather(seats[seat]),
                vote=pl.Series(VOTE_LABELS).gather(
                    ((utility > lower).astype(int) + (utility > upper))[row, seat]
                ),
                body=pl.lit("simulated"),
                date="date",
                session=pl.lit(year),
                description="description",
                voter_name=names.gather(seats[seat]),
                party=pl.Series([f"Bloc {index + 1}" for index in range(blocs)]).gather(bloc[seats[seat]]),
            )
        )
        discriminations.append(intensity * salient_loadings)
    return SimulatedChamber(
        votes=pl.concat(votes),
        salience=_build_long_table("period", pl.Series(years), "salience", salience),
        blocs=pl.DataFrame({"voter": names, "bloc": bloc + 1}),
        ideal_points=_build_long_table(
            "voter", names, "ideal_point", (means - means.mean(axis=0)) / means.std(axis=0)
        ),
        paths=paths,
        discriminations=np.vstack(discriminations),
        topics=topics,
    )


def _assign_seats(voters: int, periods: int, turnover: float, rng: np.random.Generator) -> np.ndarray:
    seat_holders = np.tile(np.arange(voters), (periods, 1))
    for period in range(1, periods):
        vacated_seats = rng.choice(voters, round(turnover * voters), replace=False)
        seat_holders[period:, vacated_seats] = seat_holders.max() + 1 + np.arange(len(vacated_seats))
    return seat_holders


def _sample_walks(
    is_seated: np.ndarray, dimensions: int, drift: float, jumps: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the cumulative steps of the voters in `is_seated`, of shape (periods, voters, `dimensions`)."""
    sd = np.where(rng.random(is_seated.shape) < jumps, 1, drift) * (
        is_seated & (is_seated.cumsum(axis=0) > 1)
    )
    return (sd[:, :, None] * rng.normal(size=(*is_seated.shape, dimensions))).cumsum(axis=0)


def _sample_bloc_centres(blocs: int, dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Return standardized centres for `blocs` in `dimensions`: the set of 200 with the largest minimum distance."""
    candidates = rng.normal(size=(200, blocs, dimensions))
    candidates = (candidates - candidates.mean(axis=1, keepdims=True)) / (
        candidates.std(axis=1, keepdims=True) + 1e-9
    )
    distances = np.linalg.norm(candidates[:, :, None] - candidates[:, None], axis=3) + 1e9 * np.eye(blocs)
    return candidates[distances.min(axis=(1, 2)).argmax()]


def _sample_salience(
    periods: int, dimensions: int, late_dimension: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return sinusoidal salience over `periods`, with geometrically decreasing means over `dimensions`."""
    time = np.linspace(0, 1, periods)[:, None]
    phase = rng.random() + np.arange(dimensions) / dimensions
    salience = 0.75 ** np.arange(dimensions) * np.exp(0.5 * np.sin(2 * np.pi * (time + phase)))
    if late_dimension and dimensions > 1:
        salience[: periods // 2, -1] = 0
        salience[periods // 2 :, -1] = 0.7 * salience[periods // 2 :, :-1].mean(axis=1)
    salience /= salience.sum(axis=1, keepdims=True)
    return salience[:, np.argsort(-salience.sum(axis=0))]


def _sample_description(
    salient_loadings: np.ndarray, topics: tuple[tuple[str, ...], ...], rng: np.random.Generator
) -> str:
    """Sample 12 words, whose odds increase with `salient_loadings` in half of each of `topics`, and else decrease."""
    signs = np.repeat([1, -1], len(TOPICS[0]) // 2)
    odds = np.concatenate(
        [0.3 * np.exp(3 * np.outer(salient_loadings, signs)).ravel(), np.ones(len(PROCEDURAL_WORDS))]
    )
    words = rng.choice([*np.ravel(topics), *PROCEDURAL_WORDS], 12, p=odds / odds.sum())
    return " ".join(words).capitalize()


def _build_long_table(key: str, labels: pl.Series, name: str, values: np.ndarray) -> pl.DataFrame:
    row, column = np.indices(values.shape).reshape(2, -1)
    return pl.DataFrame(
        {key: labels.gather(row), "dimension": column.astype(np.int32) + 1, name: values.ravel()}
    )
