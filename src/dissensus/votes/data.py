"""Index the canonical vote table by voter, roll call and period, and validate it."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from dissensus.errors import InputError, SettingsError, TooLittleDataError
from dissensus.ordering import get_natural_sort_key
from dissensus.settings.votes import VoteSettings
from dissensus.votes.connectivity import validate_connectivity
from dissensus.votes.countries import add_country_codes, apply_dated_codes, get_unmatched_notices
from dissensus.votes.holdout_selection import mark_holdout, sample_holdout
from dissensus.votes.paths import Paths

VOTE_LABELS = ("no", "abstain", "yes")
NO, ABSTAIN, YES = range(3)
TALLY_COLUMNS = tuple(f"n_{label}" for label in VOTE_LABELS)
MIN_VOTERS = 3
MIN_CONTESTED_ROLL_CALLS = 5
MAX_PERIODS = 1000
_OTHER_COLUMNS = {"voter": "other", "voter_name": "other_name", "iso3": "other_iso3", "ccode": "other_ccode"}


@dataclass(frozen=True)
class Chamber:
    """Votes as parallel arrays, sorted by roll call and voter. Indices are rows of `voters` and `roll_calls`."""

    voters: pl.DataFrame
    """Columns `voter, voter_name, iso3, ccode, party`."""
    roll_calls: pl.DataFrame
    """Columns `roll_call, period, period_order, date, description` and `TALLY_COLUMNS`, sorted by period."""
    periods: pl.DataFrame
    """Columns `period, period_order, n_roll_calls, start_date, end_date, complete, thin`."""
    voter_periods: pl.DataFrame
    """A row per period and voter who voted in it, in that order.

    Columns `period, period_order, voter_index, voter, voter_name, iso3, ccode, party, n_votes, first_date,
    last_date, thin, reliability`. The codes, the party and the dates are those of the votes in the period.
    `reliability` rises with `n_votes` to one, and is below 0.5 if `thin`.
    """
    parties: tuple[str, ...]
    party_index: np.ndarray
    """The index in `parties` of the party under which each vote was cast, or -1."""
    voter_index: np.ndarray
    roll_call_index: np.ndarray
    vote: np.ndarray
    """`NO`, `ABSTAIN` or `YES`."""
    is_held_out: np.ndarray
    is_holdout_sampled: bool
    """True if the hold-out is a random sample, and False if the user supplied it."""
    anchor_indices: tuple[int, ...]
    distance_target_indices: tuple[int, ...]
    """The voters in `votes.distances_to`."""
    excluded: Counter[str]
    notices: tuple[str, ...]

    @property
    def period_index(self) -> np.ndarray:
        """The zero-based period index of each roll call."""
        return self.roll_calls["period_order"].to_numpy() - 1

    def get_voter_columns(self, indices: np.ndarray, *, as_other: bool = False) -> pl.DataFrame:
        """Return the identifying columns of the voters at `indices`, named `other*` if `as_other` is set."""
        return self.voters.select(*_OTHER_COLUMNS)[indices].rename(_OTHER_COLUMNS if as_other else {})

    def get_voter_period_columns(self, indices: np.ndarray, *, as_other: bool = False) -> pl.DataFrame:
        """Return the period and voter columns of `voter_periods` at `indices`, or only `other*` with `as_other`."""
        if as_other:
            return self.voter_periods.select(*_OTHER_COLUMNS)[indices].rename(_OTHER_COLUMNS)
        return self.voter_periods.select("period", "period_order", *_OTHER_COLUMNS)[indices]

    def build_paths(self) -> Paths:
        """Return the voter and period indices of `voter_periods`."""
        return Paths(
            *self.voter_periods.select("voter_index", pl.col("period_order") - 1)
            .to_numpy()
            .T.astype(np.int64)
        )


def build_chamber(
    votes: pl.DataFrame, settings: VoteSettings, seed: int, holdout: pl.DataFrame | None = None
) -> Chamber:
    """Assign periods, apply voter splits, select the hold-out and validate the result.

    Args:
        votes: The canonical vote table.
        settings: Supplies `period`, `splits`, `holdout`, `anchors` and `distances_to`.
        seed: The seed of the random hold-out.
        holdout: `roll_call` and `voter` pairs that replace the random hold-out.

    Returns:
        The indexed votes, with exclusion counts and notices.

    Raises:
        InputError: Identifiers are inconsistent, or a period has disconnected groups of voters.
        SettingsError: A setting refers to a voter, date or period column that the votes lack.
        TooLittleDataError: There are too few voters or contested roll calls.
    """
    if votes.is_empty():
        raise TooLittleDataError("No vote is left to fit.")
    roll_calls, periods = _assign_periods(votes, settings.period)
    rows = votes.with_columns(is_held_out=mark_holdout(votes, holdout), source=pl.col("voter")).join(
        roll_calls.select("roll_call", "period", roll_call_date="date").with_row_index("roll_call_index"),
        on="roll_call",
    )
    excluded, notices = Counter[str](), []
    if dropped_count := votes.height - rows.height:
        column = "date" if settings.period == "year" else "session"
        excluded[f"no {column}"] = dropped_count
        notices.append(f"{dropped_count:,} votes are excluded because their roll calls have no {column}.")

    rows = _split_voters(rows, settings)
    voters = _build_voter_table(rows)
    rows = rows.join(voters.select("voter").with_row_index("voter_index"), on="voter")
    notices += validate_connectivity(rows, voters)
    notices += get_unmatched_notices(voters, rows["body"])
    voters, voter_periods = _build_voter_period_table(rows, voters, periods)
    parties = tuple(rows["party"].drop_nulls().unique().sort())
    rows = rows.select(
        pl.col("party").cast(pl.Enum(parties)).to_physical().cast(pl.Int32).fill_null(-1),
        "roll_call_index",
        "voter_index",
        "is_held_out",
        pl.col("vote").cast(pl.Enum(VOTE_LABELS)).to_physical(),
    ).sort("roll_call_index", "voter_index")
    vote = rows["vote"].to_numpy().astype(np.int8)
    roll_call_index = rows["roll_call_index"].to_numpy().astype(np.int32)
    tallies = _count_votes(roll_call_index, vote, len(roll_calls))
    chamber = Chamber(
        voters=voters.drop("source"),
        roll_calls=roll_calls.hstack(pl.DataFrame(tallies, TALLY_COLUMNS, orient="row")),
        periods=periods,
        voter_periods=voter_periods,
        parties=parties,
        party_index=rows["party"].to_numpy(),
        voter_index=rows["voter_index"].to_numpy().astype(np.int32),
        roll_call_index=roll_call_index,
        vote=vote,
        is_held_out=(
            sample_holdout(vote, settings.holdout, seed)
            if holdout is None
            else rows["is_held_out"].to_numpy()
        ),
        is_holdout_sampled=holdout is None,
        anchor_indices=_find_voter_indices(voters, settings.anchors, "votes.anchors"),
        distance_target_indices=_find_voter_indices(voters, settings.distances_to, "votes.distances_to"),
        excluded=excluded,
        notices=tuple(notices),
    )
    _validate_size(chamber)
    return chamber


def _assign_periods(votes: pl.DataFrame, period: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the sorted table of roll calls in `votes` that have a `period`, and the table of periods."""
    label = {"year": pl.col("date").dt.year(), "session": pl.col("session"), "all": pl.lit("all")}[period]
    metadata = votes.select("roll_call", "date", "session", "description").unique()
    roll_calls = (
        metadata.with_columns(period=label.cast(pl.String))
        .group_by("roll_call")
        .agg(pl.min("period", "date", "description"), last_period=pl.max("period"))
        .drop_nulls("period")
    )
    if roll_calls.is_empty():
        suggestion = (
            "session" if metadata["session"].count() else "year" if metadata["date"].count() else "all"
        )
        missing = "dates" if period == "year" else "sessions"
        raise SettingsError(
            f'votes.period is "{period}", but the votes have no {missing}. Set it to "{suggestion}".'
        )
    duplicates = roll_calls.filter(pl.col("period") != pl.col("last_period")).sort("roll_call")
    if duplicates.height:
        row = duplicates.row(0, named=True)
        raise InputError(
            f"Roll call {row['roll_call']!r} has votes in both {row['period']} and {row['last_period']}. "
            "Each roll call needs a unique identifier."
        )
    periods = _build_period_table(roll_calls, period)
    roll_calls = roll_calls.join(periods, on="period").sort("period_order", "date", "roll_call")
    return roll_calls.select("roll_call", "period", "period_order", "date", "description"), periods


def _build_period_table(roll_calls: pl.DataFrame, period: str) -> pl.DataFrame:
    periods = roll_calls.group_by("period").agg(
        n_roll_calls=pl.len(),
        start_date=pl.min("date"),
        end_date=pl.max("date"),
        median_date=pl.median("date"),
    )
    if periods.height > MAX_PERIODS:
        raise SettingsError(
            f"votes.period gives {periods.height:,} periods, and the limit is {MAX_PERIODS:,}."
        )
    labels = periods["period"].to_list()
    periods = periods[sorted(range(len(labels)), key=lambda index: get_natural_sort_key(labels[index]))]
    if not periods["median_date"].has_nulls():
        periods = periods.sort("median_date", maintain_order=True)
    has_ended = (pl.col("end_date").dt.strftime("%m-%d") == "12-31") if period == "year" else period == "all"
    return periods.with_row_index("period_order", 1).select(
        "period",
        pl.col("period_order", "n_roll_calls").cast(pl.Int32),
        "start_date",
        "end_date",
        complete=(pl.col("period_order") < pl.len()) | has_ended,
        thin=pl.col("n_roll_calls") < pl.median("n_roll_calls") / 4,
    )


def _split_voters(rows: pl.DataFrame, settings: VoteSettings) -> pl.DataFrame:
    """Assign each voter in `settings.splits` a new identifier from each of its split dates on."""
    if not settings.splits:
        return rows
    voters = _build_voter_table(rows)
    splits = defaultdict[int, set[date]](set)  # An identifier, a name and a code can refer to one voter.
    indices = _find_voter_indices(voters, settings.splits, "votes.splits")
    for index, split_dates in zip(indices, settings.splits.values(), strict=True):
        splits[index].update(split_dates)
    identifier = pl.col("voter")
    for index in splits:
        voter = voters["voter"][index]
        dates = rows.filter(source=voter)["roll_call_date"].sort()
        if dates.has_nulls():
            raise SettingsError(f"votes.splits needs dates, and some roll calls of {voter} have none.")
        for split_date in sorted(splits[index]):
            if not dates[0] < split_date <= dates[-1]:
                raise SettingsError(
                    f"votes.splits divides {voter} at {split_date}, but its votes run from {dates[0]} to {dates[-1]}."
                )
            is_after = (pl.col("source") == voter) & (pl.col("roll_call_date") >= split_date)
            identifier = pl.when(is_after).then(pl.lit(f"{voter} from {split_date}")).otherwise(identifier)
    return rows.with_columns(voter=identifier)


def get_unsplit_voter() -> pl.Expr:
    """Return the column `voter` without the suffix that `votes.splits` adds."""
    return pl.col("voter").str.replace(r" from \d{4}-\d\d-\d\d$", "")


def _build_voter_table(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each voter's modal name and party in `rows`, its country codes, and its unsplit identifier."""
    combinations = rows.group_by("voter", "source", "voter_name", "party", "body").len()
    voters = combinations.select("voter", "source").unique()
    for column in ("voter_name", "party", "body"):
        counts = combinations.drop_nulls(column).group_by("voter", column).agg(pl.sum("len"))
        modes = counts.sort("len", column).unique("voter", keep="last").drop("len")
        voters = voters.join(modes, on="voter", how="left")
    sources = voters.sort("voter").unique("source", keep="first", maintain_order=True)
    countries = add_country_codes(sources.select(voter="source", voter_name="voter_name", body="body"))
    return (
        voters.join(
            countries.select("iso3", "ccode", source="voter", country="voter_name"), on="source", how="left"
        )
        .select("voter", pl.coalesce("voter_name", "country", "source"), "iso3", "ccode", "party", "source")
        .sort("voter")
    )


def _build_voter_period_table(
    rows: pl.DataFrame, voters: pl.DataFrame, periods: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `voters` with the country codes under which each cast most votes, and `Chamber.voter_periods`."""
    key = ["period", "voter_index"]
    parties = (
        rows.drop_nulls("party").group_by(*key, "party").len().sort("len", "party").unique(key, keep="last")
    )
    table = apply_dated_codes(
        rows.group_by(key)
        .agg(
            n_votes=pl.len().cast(pl.Int32),
            date=pl.median("roll_call_date"),
            first_date=pl.min("roll_call_date"),
            last_date=pl.max("roll_call_date"),
        )
        .join(parties.drop("len"), on=key, how="left")
        .join(periods.select("period", "period_order"), on="period")
        .join(voters.drop("party", "source").with_row_index("voter_index"), on="voter_index")
        .sort("period_order", "voter_index")
    )
    codes = table.group_by("voter_index", "iso3", "ccode").agg(pl.sum("n_votes")).sort("n_votes", "ccode")
    voters = voters.with_columns(
        *codes.unique("voter_index", keep="last").sort("voter_index").select("iso3", "ccode")
    )
    # In the period of a split, only the part with most votes keeps the codes, so that they stay unique.
    is_largest_part = pl.col("n_votes").rank("ordinal", descending=True).over("period", "iso3", "ccode") == 1
    typical_count = pl.max_horizontal(pl.median("n_votes"), pl.median("n_votes").over("period"))
    return voters, table.drop("date").with_columns(
        pl.when(is_largest_part).then(pl.col("iso3", "ccode")),
        thin=pl.col("n_votes") < typical_count / 4,
        reliability=(2 * pl.col("n_votes") / typical_count).clip(upper_bound=1),
    )


def _find_voter_indices(voters: pl.DataFrame, names: Iterable[str], setting: str) -> tuple[int, ...]:
    """Return the row index of each of `names`, matched by identifier, then name, then ISO code."""
    indices = []
    for name in names:
        candidates = (voters[column].eq(name).arg_true() for column in ("voter", "voter_name", "iso3"))
        matches = next(filter(len, candidates), None)
        if matches is None:
            similar = difflib.get_close_matches(
                name, sorted({*voters["voter"], *voters["voter_name"]}), 1, 0.5
            )
            hint = f" Did you mean {similar[0]!r}?" if similar else ""
            raise SettingsError(f"{setting} names {name!r}, who cast no vote.{hint}")
        if len(matches) > 1:
            raise SettingsError(
                f"{setting} names {name!r}: choose among {', '.join(voters['voter'][matches])}."
            )
        indices.append(matches[0])
    return tuple(indices)


def _count_votes(roll_call_index: np.ndarray, vote: np.ndarray, roll_call_count: int) -> np.ndarray:
    """Return the number of each of `VOTE_LABELS` on each roll call, shape (`roll_call_count`, 3)."""
    return np.bincount(3 * roll_call_index + vote, minlength=3 * roll_call_count).reshape(-1, 3)


def _validate_size(chamber: Chamber) -> None:
    is_used = ~chamber.is_held_out
    counts = _count_votes(chamber.roll_call_index[is_used], chamber.vote[is_used], len(chamber.roll_calls))
    contested_count = int(((counts > 0).sum(axis=1) > 1).sum())
    if len(chamber.voters) < MIN_VOTERS or contested_count < MIN_CONTESTED_ROLL_CALLS:
        raise TooLittleDataError(
            f"The vote model needs {MIN_VOTERS} voters and {MIN_CONTESTED_ROLL_CALLS} roll calls that are not "
            f"unanimous. Apart from held-out votes, the input has {len(chamber.voters)} and {contested_count}."
        )
