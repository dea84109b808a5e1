"""Parsing of dates and numbers."""

from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.errors import InputError
from dissensus.io import parse_dates, parse_numbers
from dissensus.settings.readers import ReaderSettings


@given(
    st.lists(st.dates(date(1700, 1, 1), date(2100, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%A %d %B %Y", "%b %d, %Y"]
    ),
)
def test_parse_dates_round_trips_or_rejects_ambiguous_order(dates, date_format):
    formatted = pl.Series([day.strftime(date_format) for day in dates])
    is_ambiguous = all(day.day <= 12 for day in dates) and any(day.day != day.month for day in dates)
    if is_ambiguous and date_format[:5] in ("%d/%m", "%m/%d", "%d.%m"):
        with pytest.raises(InputError, match="date_format"):
            parse_dates(formatted, ReaderSettings())
    else:
        assert parse_dates(formatted, ReaderSettings()).to_list() == dates
    assert parse_dates(formatted, ReaderSettings(date_format=date_format)).to_list() == dates


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from(["|.", ",|.", "|,", ".|,", " |,"]),
)
def test_parse_numbers_accepts_point_and_comma_decimals(cents, separators):
    thousands, decimal = separators.split("|")
    formatted = [
        f"{amount / 100:,.2f}".translate({ord(","): thousands, ord("."): decimal}) for amount in cents
    ]
    assert parse_numbers(pl.Series([*formatted, "NA"])).to_list() == [
        *(amount / 100 for amount in cents),
        None,
    ]


@pytest.mark.parametrize("values", [["1,234", "2"], ["1.5", "2,5"], ["inf"], ["about 1"]])
def test_parse_numbers_rejects_ambiguous_or_invalid_values(values):
    with pytest.raises(InputError, match="in column x"):
        parse_numbers(pl.Series("x", values))
