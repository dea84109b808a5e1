"""Assign speech groups to periods, order the periods, and determine whether the last one is complete."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

import polars as pl

from dissensus.errors import SettingsError
from dissensus.io.calendar import Calendar
from dissensus.ordering import get_natural_sort_key
from dissensus.settings import SpeechSettings

_YEAR = pl.col("date").dt.to_string("%Y")
_MAX_RECESS = timedelta(330)
_MAX_OUTLIER_SHARE = 0.05


@dataclass(frozen=True)
class Period:
    """A period's label, 1-based order and date range."""

    label: str
    order: int
    start: date | None
    end: date | None
    is_complete: bool


def resolve_period_kind(groups: pl.DataFrame, settings: SpeechSettings, calendar: Calendar | None) -> str:
    """Return `calendar`, `session`, `year`, `month` or `all`, from `settings`, `calendar` and the columns of `groups`.

    Raises SettingsError if `groups` lack the column that this kind needs, or if session labels recur.
    """
    kind = "calendar" if settings.calendar else "session" if calendar else settings.period
    kind = kind or ("year" if groups["session"].is_null().all() else "session")
    column = "session" if kind == "session" and not calendar else "date"
    if kind != "all" and groups[column].is_null().all():
        raise SettingsError(f"Periods by {kind} need a {column}, and no speech has one. See speeches.period.")
    if column == "session" and not settings.period:
        _reject_recurring_sessions(groups)
    return kind


def _reject_recurring_sessions(groups: pl.DataFrame) -> None:
    """Raise SettingsError if a session label in `groups` recurs, which would pool different parliaments."""
    count = pl.col("n_speeches")
    days = (
        groups.drop_nulls(["session", "date"])
        .group_by("session", "date")
        .agg(count.sum())
        .sort("session", "date")
    )
    # The share excludes gaps that come from a few mistyped years.
    gaps = days.with_columns(
        next_date=pl.col("date").shift(-1).over("session"),
        cumulative_share=(count.cum_sum() / count.sum()).over("session"),
    ).filter(
        pl.col("next_date") - pl.col("date") > _MAX_RECESS,
        pl.col("cumulative_share").is_between(_MAX_OUTLIER_SHARE, 1 - _MAX_OUTLIER_SHARE),
    )
    for session, gap_start, gap_end in gaps.select("session", "date", "next_date").iter_rows():
        if days["date"].is_between(gap_start, gap_end, closed="none").any():
            raise SettingsError(
                f"Session {session} stops on {gap_start} and resumes on {gap_end}, after other sessions. Name a "
                'column of unique labels in speeches.columns.session, or set speeches.period to "year", or to '
                '"session" to pool them.'
            )


def assign_periods(groups: pl.DataFrame, kind: str, calendar: Calendar | None) -> pl.Series:
    """Return the period label of each row of `groups`, or null, by `calendar` if given and else by `kind`."""
    if calendar:
        return calendar.assign_periods(groups["date"])
    if kind == "all":
        return pl.repeat("all", groups.height, eager=True)
    if kind != "session":
        return groups.select(_YEAR if kind == "year" else pl.col("date").dt.to_string("%Y-%m")).to_series()
    # A day without a session gets the session whose date range contains it, or else its year.
    sessions = (
        groups.drop_nulls(["session", "date"])
        .group_by(enclosing_session="session")
        .agg(start=pl.col("date").min(), end=pl.col("date").max())
    )
    days = (
        groups.select(pl.col("date").drop_nulls().unique().sort())
        .join_asof(sessions.sort("start", "enclosing_session"), left_on="date", right_on="start")
        .filter(pl.col("date") <= pl.col("end"))
    )
    joined = groups.join(days, on="date", how="left", maintain_order="left")
    return joined.select(pl.coalesce("session", "enclosing_session", _YEAR)).to_series()


def order_periods(
    groups: pl.DataFrame, kind: str, calendar: Calendar | None, max_date: date | None
) -> list[Period]:
    """Return the periods of `groups`, ordered by first day or, without dates, by label.

    The last period is complete if `max_date`, the input's last day, reaches the end that `kind` or `calendar` gives.
    """
    rows = groups.group_by("period").agg(start=pl.col("date").min(), end=pl.col("date").max()).rows()
    has_dates = all(start for _, start, _ in rows)
    rows.sort(key=lambda row: (row[1] if has_dates else 0, get_natural_sort_key(row[0])))
    last_label, _, last_day = rows[-1]
    expected_end = None
    if last_day and kind in ("year", "month"):
        month = last_day.month if kind == "month" else 12
        expected_end = date(last_day.year, month, monthrange(last_day.year, month)[1])
    elif calendar:
        expected_end = calendar.get_period_end(last_label)
    is_last_complete = kind == "all" or bool(expected_end and max_date and max_date >= expected_end)
    return [
        Period(label, order, start, end, is_complete=order < len(rows) or is_last_complete)
        for order, (label, start, end) in enumerate(rows, 1)
    ]


def get_overlap_notices(periods: list[Period]) -> list[str]:
    """Return a notice for the first two consecutive `periods` whose dates overlap, or an empty list."""
    for earlier, later in pairwise(periods):
        if earlier.end and later.start and earlier.end > later.start:
            return [
                f"Sessions {earlier.label} and {later.label} overlap in time. If their labels recur in each "
                'parliament, make them unique or set speeches.period = "year".'
            ]
    return []
