"""Period labels for display: with their years, and marked where thin or unfinished."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

IS_FULL_PERIOD = pl.col("complete") & ~pl.col("thin")
_YEAR_PATTERN = re.compile(r"(?<!\d)(1[6-9]|20)\d\d(?!\d)")


def select_headline_periods(series: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `series` for full periods, sorted. Fall back to non-thin periods, then to all rows."""
    candidates = (series.filter(IS_FULL_PERIOD), series.filter(~pl.col("thin")), series)
    return next((rows for rows in candidates if rows.height), series).sort("period_order")


def get_latest_row(series: pl.DataFrame) -> dict[str, Any]:
    """Return the last of the headline periods in `series`, which must have a row."""
    return select_headline_periods(series).row(-1, named=True)


def _format_years(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}–{last}"


@dataclass(frozen=True)
class Periods:
    """The periods of one analysis."""

    table: pl.DataFrame
    """`period, period_order, start_date, end_date`, in chronological order."""
    years: dict[str, str]
    """Period -> its years, for the dated periods whose label has no year."""
    noun: str
    """The word before a label that is a short number."""

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, noun: str = "period") -> Self:
        """Return the distinct periods of `rows`, with `noun` for numbered ones."""
        table = rows.select("period", "period_order", "start_date", "end_date").unique("period", keep="first")
        years = {
            period: _format_years(start.year, end.year)
            for period, _, start, end in table.drop_nulls().iter_rows()
            if not _YEAR_PATTERN.search(period)
        }
        return cls(table.sort("period_order"), years, noun)

    def format_label(self, period: str, flags: Mapping[str, Any] | None = None) -> str:
        """Return `period` with its years, and `thin` or `unfinished` as the table row `flags` requires."""
        notes = [self.years[period]] if period in self.years else []
        if flags:
            notes += ["thin"] * flags.get("thin", False) + ["unfinished"] * (not flags["complete"])
        return f"{period} ({', '.join(notes)})" if notes else period

    def format_phrase(self, period: str, flags: Mapping[str, Any] | None = None) -> str:
        """Return `format_label(period, flags)` for use in a sentence, where a short number needs a noun."""
        label = self.format_label(period, flags)
        if period == "all":
            return "all periods together" + label.removeprefix(period)
        return f"{self.noun} {label}" if period.isdecimal() and len(period) < 4 else label

    def format_row(self, row: Mapping[str, Any]) -> str:
        """Return the phrase for the `period` of the table row `row`, with its flags."""
        return self.format_phrase(row["period"], row)

    def format_span(self) -> str:
        """Return the years that the periods cover or, without dates, the first and the last label."""
        if (dated := self.table.drop_nulls()).height:
            return _format_years(
                *dated.select(pl.min("start_date").dt.year(), pl.max("end_date").dt.year()).row(0)
            )
        labels = self.table["period"].filter(self.table["period"] != "all")
        return " to ".join(dict.fromkeys([*labels.head(1), *labels.tail(1)]))
