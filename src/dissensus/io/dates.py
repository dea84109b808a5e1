"""Parse dates and date ranges. An ambiguous date is rejected unless its column determines the field order."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, partial
from typing import Literal

import polars as pl

from dissensus.errors import InputError
from dissensus.io.values import MISSING_VALUE_LABELS
from dissensus.settings.readers import ReaderSettings

type DateOrder = Literal["day first", "month first"]

START_COLUMN_ALIASES = (
    *("from", "start", "start_date", "from_date", "date_from"),
    *("valid_from", "first_day", "begin", "since"),
)
END_COLUMN_ALIASES = ("to", "end", "end_date", "to_date", "date_to", "valid_to", "last_day", "until")

_TIME_SUFFIX = re.compile(
    r"(?i)(T|,?\s+)\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(Z|UTC|[A-Z]{2,3}T|[+-]\d\d(:?\d\d)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)(?:\.0)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})")
_EXCEL_EPOCH = date(1899, 12, 30)
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAY_PREFIX = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_MONTH_NAME_PATTERNS = (
    re.compile(r"(?P<day>\d\d?)(?:st|nd|rd|th)?\W*(?P<month>[a-z]{3,9})\W*(?P<year>\d{4})"),
    re.compile(r"(?P<month>[a-z]{3,9})\W*(?P<day>\d\d?)(?:st|nd|rd|th)?\W+(?P<year>\d{4})"),
)
_YEAR_OR_MONTH = r"^\d{4}(-\d\d)?$"
_OPEN_END_LABELS = ["present", "current", "ongoing", "now", "9999-12-31"]


def detect_date_order(chunks: Iterable[pl.Series]) -> DateOrder | None:
    """Return the field order of the first unambiguous year-last date in `chunks`, or None if there is none."""
    for values in chunks:
        for value in values.drop_nulls().unique(maintain_order=True).to_list():
            if (match := _YEAR_LAST.fullmatch(_strip_time(value))) and max(int(match[1]), int(match[2])) > 12:
                return "day first" if int(match[1]) > 12 else "month first"
    return None


def parse_dates(
    values: pl.Series,
    settings: ReaderSettings,
    table_name: str = "The table",
    get_order: Callable[[], DateOrder | None] | None = None,
) -> pl.Series:
    """Parse strings as dates. The time and time zone are dropped, because a sitting has its local date.

    Args:
        values: The strings to parse. Missing-value labels become null.
        settings: Provides `date_format`.
        table_name: The name for error messages.
        get_order: Called only for dates such as 01/02/2020. Pass it when `values` is a chunk of a column, so that
            all chunks use one field order. By default the order is detected from `values`.

    Raises:
        InputError: A value is ambiguous or is not a date.
    """
    if values.dtype == pl.Date:
        return values
    values, date_format = values.cast(pl.String), settings.date_format
    get_order = cache(get_order or partial(detect_date_order, [values]))
    dates = {}
    for value in values.drop_nulls().unique(maintain_order=True).to_list():
        try:
            parsed = _parse_with_format(value, date_format) if date_format else None
            dates[value] = parsed or _parse_common_formats(value, None if date_format else get_order)
        except ValueError as error:
            reason = str(error) if isinstance(error, InputError) else "is not a date"
            if date_format:
                reason = f"is not a date of the form {date_format}"
            raise InputError(
                f"{table_name}: {value[:40]!r} in column {values.name} {reason}. "
                f"Set {settings.prefix}date_format, for example to %d/%m/%Y, %m/%d/%Y or excel."
            ) from None
    return values.replace_strict(dates, default=None, return_dtype=pl.Date)


def _strip_time(value: str) -> str:
    return _TIME_SUFFIX.sub("", value.strip()[:100])


def _parse_with_format(value: str, date_format: str) -> date | None:
    if date_format == "excel":
        serial = re.fullmatch(r"(\d{3,5})([.,]\d+)?", value)
        return _EXCEL_EPOCH + timedelta(int(serial[1])) if serial else None
    for text in (value, _strip_time(value)):
        with suppress(ValueError, re.error):
            return datetime.strptime(text, date_format).date()
    return None


def _parse_common_formats(value: str, get_order: Callable[[], DateOrder | None] | None) -> date | None:
    """Parse `value`, or raise ValueError. Numeric year-last dates are accepted only with `get_order`."""
    text = _strip_time(value).lower()
    if not text or text in MISSING_VALUE_LABELS:
        return None
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*(int(group) for group in match.groups() if group))
    if get_order and (match := _YEAR_LAST.fullmatch(text)):
        day, month, year = map(int, match.groups())
        if day != month and get_order() is None:
            raise InputError("could have its day or its month first")
        return date(year, day, month) if get_order() == "month first" else date(year, month, day)
    for pattern in _MONTH_NAME_PATTERNS:
        if match := pattern.fullmatch(_WEEKDAY_PREFIX.sub("", text)):
            month = [name.startswith(match["month"]) for name in _MONTH_NAMES].index(True) + 1
            return date(int(match["year"]), month, int(match["day"]))
    raise ValueError


def parse_date_ranges(
    starts: pl.Series, ends: pl.Series, table_name: str, settings: ReaderSettings | None = None
) -> pl.DataFrame:
    """Parse `starts` and `ends` into the inclusive date columns `start` and `end`.

    A year or a year-month covers its first to its last day. Null is an open bound, as is an end such as `present`.
    Raises InputError as `parse_dates` does with `table_name` and `settings`.
    """
    starts, ends = starts.cast(pl.String), ends.cast(pl.String)
    ends = ends.set(ends.str.to_lowercase().is_in(_OPEN_END_LABELS).fill_null(False), None)
    text, get_order = pl.first(), partial(detect_date_order, [starts, ends])
    padded = pl.when(text.str.contains(_YEAR_OR_MONTH)).then((text + "-01-01").str.head(10)).otherwise(text)
    start, end = (
        parse_dates(
            values.to_frame().select(padded).to_series(), settings or ReaderSettings(), table_name, get_order
        )
        for values in (starts, ends)
    )
    length = text.str.extract(f"({_YEAR_OR_MONTH})").str.len_chars()
    durations = ends.to_frame().select(length.replace_strict({4: "1y", 7: "1mo"}, default="1d")).to_series()
    return pl.DataFrame({"start": start, "end": end.dt.offset_by(durations).dt.offset_by("-1d")})


def validate_date_ranges(ranges: pl.DataFrame, label_column: str, table_name: str) -> None:
    """Raise InputError, naming `table_name` and the row's `label_column`, if `end` precedes `start` in `ranges`."""
    for label, start, end in ranges.filter(pl.col("end") < pl.col("start"))[
        label_column, "start", "end"
    ].rows():
        raise InputError(f"{table_name}: {label!r} ends on {end}, before it starts on {start}.")
