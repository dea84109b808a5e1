"""Assignment of dates to periods, by the built-in UK session calendar or a user's calendar."""

import datetime as dt
from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from dissensus.errors import InputError
from dissensus.io.columns import find_column, format_list
from dissensus.io.dates import (
    END_COLUMN_ALIASES,
    START_COLUMN_ALIASES,
    parse_date_ranges,
    validate_date_ranges,
)
from dissensus.io.discovery import read_table
from dissensus.io.values import normalize_id_column
from dissensus.settings.readers import ReaderSettings

_WESTMINSTER_BODIES = ("uk-commons", "uk-lords", "uk-westminster-hall")


class CalendarPeriod(NamedTuple):
    """A labelled date range. `end` is inclusive, and can be None only in a calendar's last period."""

    label: str
    start: dt.date
    end: dt.date | None


@dataclass(frozen=True)
class Calendar:
    """Non-overlapping periods in chronological order."""

    name: str
    periods: tuple[CalendarPeriod, ...]
    last_date: dt.date
    """Later dates are assigned to `overflow_label`."""
    is_continuous: bool = False
    """Whether a date between periods belongs to the preceding one, and a date before the first to its year.

    True for sessions, between which a house can be recalled. A user's calendar assigns such dates null.
    """

    @property
    def overflow_label(self) -> str:
        """The period label of dates after `last_date`."""
        return f"after {self.periods[-1].label}"

    def assign_periods(self, dates: pl.Series) -> pl.Series:
        """Return the period label of each of `dates`, or null for a date in no period."""
        unique_dates = pl.DataFrame({"date": dates.drop_nulls().unique().sort()})
        rows = [(label, start, end or self.last_date) for label, start, end in self.periods]
        periods = pl.DataFrame(rows, {"label": pl.String, "start": pl.Date, "end": pl.Date}, orient="row")
        date = pl.col("date")
        if self.is_continuous:
            label = pl.col("label").fill_null(date.dt.year().cast(pl.String))
        else:
            label = pl.when(date <= pl.col("end")).then("label")
        labels = unique_dates.join_asof(periods, left_on="date", right_on="start").select(
            "date", period=pl.when(date > self.last_date).then(pl.lit(self.overflow_label)).otherwise(label)
        )
        return dates.to_frame("date").join(labels, on="date", how="left", maintain_order="left")["period"]

    def get_period_end(self, label: str) -> dt.date | None:
        """Return the last date of the period `label`, or None if that period is unknown or open-ended."""
        return next((period.end for period in self.periods if period.label == label), None)

    def get_notices(self, dates: pl.Series) -> tuple[str, ...]:
        """Return one notice if any of `dates` is after `last_date`, or else none."""
        if not (dates > self.last_date).any():
            return ()
        return (
            f'{self.name} ends on {self.last_date}. Later speeches form the period "{self.overflow_label}": '
            "to divide them, set speeches.calendar to a longer calendar.",
        )


def read_calendar(location: str, settings: ReaderSettings) -> Calendar:
    """Read the table of `period`, `start` and `end` at `location`. A period with a null end lasts until the next.

    Raises InputError if a column, label or start is missing, a label repeats, a date is invalid or periods overlap.
    """
    table = read_table(location, settings)
    label_column, start_column, end_column = (
        find_column(table.columns, *names, table_name=location)
        for names in (
            ("period", "label", "session", "name", "term"),
            START_COLUMN_ALIASES,
            END_COLUMN_ALIASES,
        )
    )
    if not (label_column and start_column and table.height):
        raise InputError(
            f"{location} needs rows of period, start and end. It has {format_list(table.columns)}."
        )
    ends = table[end_column] if end_column else table[start_column].clear(table.height)
    date_ranges = parse_date_ranges(table[start_column], ends, location, settings)
    rows = table.select(label=normalize_id_column(pl.col(label_column))).hstack(date_ranges)
    if rows["label"].has_nulls() or rows["start"].has_nulls():
        raise InputError(f"{location} has a row without a period or without a start.")
    rows = rows.unique().sort("start", "label")
    if (duplicates := rows.filter(pl.col("label").is_duplicated())).height:
        raise InputError(f"{location} has two periods named {duplicates['label'][0]!r}.")
    validate_date_ranges(rows, "label", location)
    for earlier, later in pairwise(map(CalendarPeriod._make, rows.iter_rows())):
        # A period may end on the next one's start date, which then belongs to the later period.
        if later.start == earlier.start or later.start < (earlier.end or later.start):
            raise InputError(f"{location}: {earlier.label!r} and {later.label!r} overlap.")
    rows = rows.with_columns(end=pl.min_horizontal("end", pl.col("start").shift(-1).dt.offset_by("-1d")))
    periods = tuple(map(CalendarPeriod._make, rows.iter_rows()))
    return Calendar(f"The calendar in {location}", periods, periods[-1].end or dt.date.max)


_UK_TABLE = pl.read_csv(files(__package__).joinpath("calendar_uk.csv").read_bytes(), try_parse_dates=True)
_UK_PERIODS = tuple(map(CalendarPeriod._make, _UK_TABLE.filter(kind="session").drop("kind").iter_rows()))
_UK_LAST_DATE = _UK_PERIODS[-1].start + dt.timedelta(days=364)  # A session usually lasts a year.

UK_SESSIONS = Calendar("The calendar of UK sessions", _UK_PERIODS, _UK_LAST_DATE, is_continuous=True)


def get_builtin_calendar(body: str | None) -> Calendar | None:
    """Return the built-in session calendar of `body`, or None if there is none."""
    return UK_SESSIONS if body in _WESTMINSTER_BODIES else None


def get_calendar_events(body: str | None) -> pl.DataFrame:
    """Return the `date`, `kind` (`election` or `government`) and `label` of the built-in events of `body`, by date."""
    events = _UK_TABLE.filter(pl.col("kind") != "session").select(
        pl.col("start").alias("date"), "kind", "label"
    )
    return events.sort("date") if body in _WESTMINSTER_BODIES else events.clear()
