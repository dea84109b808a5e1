"""Readers of numeric series: one column of a table, a table of dates and values, or a Manifesto Project export."""

from collections.abc import Sequence
from itertools import combinations
from typing import ClassVar

import polars as pl
from pydantic import ValidationError

from dissensus.errors import InputError, SettingsError
from dissensus.io.columns import find_column, format_list, has_columns, normalize_name
from dissensus.io.dates import parse_dates
from dissensus.io.discovery import read_table
from dissensus.io.source import InputFile
from dissensus.io.values import normalize_id_column, parse_numbers
from dissensus.settings.readers import ReaderSettings
from dissensus.settings.speeches import OutsideSettings

_OUTSIDE_SCHEMA = pl.Schema(
    {"party_a": pl.String, "party_b": pl.String, "date": pl.Date}
    | dict.fromkeys(("value", "value_a", "value_b"), pl.Float64)
)
_DATE_ALIASES = ("date", "edate", "election_date", "day", "month", "year_month", "year", "period", "time")


class SeriesReaderSettings(ReaderSettings):
    """Reader settings whose error messages name the options of `dissensus breaks`."""

    prefix: ClassVar[str] = "--"


class _OutsideReaderSettings(ReaderSettings):
    prefix: ClassVar[str] = "speeches.outside."


def read_series(location: str, column: str, settings: ReaderSettings) -> pl.Series:
    """Return `column` of the table at `location` as floats, in file order.

    Raises InputError if the column is missing, or a value is not a number or is null: dropping a null would shift
    every later index.
    """
    values = parse_numbers(_get_column(read_table(location, settings), column, location), location)
    if values.has_nulls():
        row_number = values.is_null().arg_true()[0] + 1
        raise InputError(f"{location} has no value for {column} in data row {row_number}. Fill or remove it.")
    return values


def read_outside_series(
    location: str | InputFile, settings: OutsideSettings, parties: Sequence[str]
) -> pl.DataFrame:
    """Read an external series to compare with polarization.

    Args:
        location: A table of party scores by date, or of one value per date.
        settings: The table's columns, encoding, country and party names.
        parties: The parties to pair. If empty, the file is only validated.

    Returns:
        `party_a, party_b, date, value, value_a, value_b` for every pair. For party scores, `value` is the absolute
        difference of the two; any other series is repeated for each pair.

    Raises:
        InputError: A column, date or value is missing, invalid or ambiguous.
        SettingsError: The encoding is unknown, or `parties` do not match exactly one country.
    """
    file_name = location.name if isinstance(location, InputFile) else location
    columns = {"date": settings.date_column or "date", "value": settings.value_column or "rile"}
    options = settings.model_dump(include={"encoding", "date_format", "sheet"})
    try:
        reader_settings = _OutsideReaderSettings(columns=columns, **options)
    except ValidationError:
        raise SettingsError(f"speeches.outside.encoding: {settings.encoding!r} is not an encoding.") from None
    table = read_table(location, reader_settings)
    is_by_party = has_columns(table.columns, "party", columns["value"]) or has_columns(
        table.columns, "partyname"
    )
    dates = _parse_date_column(table, settings.date_column, reader_settings, file_name)
    has_value_name = is_by_party or settings.value_column
    value_column = columns["value"] if has_value_name else _detect_value_column(table, dates.name, file_name)
    values = parse_numbers(_get_column(table, value_column, file_name), file_name)
    if (is_undated := dates.is_null() & values.is_not_null()).any():
        raise InputError(
            f"{file_name} has a value without a date in data row {is_undated.arg_true()[0] + 1}."
        )
    if not values.count():
        raise InputError(f"{file_name} has no values in column {values.name}.")
    rows = pl.DataFrame({"date": dates, "value": values})
    pairs = list(combinations(sorted(parties), 2))
    if is_by_party and pairs:
        masks = _match_party_rows(table, parties, settings, file_name)
        scores = {
            name: _deduplicate_dates(rows.filter(masks[name]), f"{file_name}, for {name},")
            for name in parties
        }
        series = [_compute_score_gaps(scores[party_a], scores[party_b]) for party_a, party_b in pairs]
    else:
        series = [] if is_by_party else [_deduplicate_dates(rows, file_name)] * len(pairs)
    frames = [
        frame.with_columns(party_a=pl.lit(party_a), party_b=pl.lit(party_b))
        for frame, (party_a, party_b) in zip(series, pairs, strict=True)
    ]
    return pl.concat([_OUTSIDE_SCHEMA.to_frame(), *frames], how="diagonal").sort("party_a", "party_b", "date")


def _get_column(table: pl.DataFrame, name: str, file_name: str) -> pl.Series:
    """Return the column `name` of `table`, ignoring case. Raises InputError if there is none."""
    column = name if name in table.columns else find_column(table.columns, name, table_name=file_name)
    if column is None:
        raise InputError(f"{file_name} has no column {name!r}. It has {format_list(table.columns)}.")
    return table[column]


def _parse_date_column(
    table: pl.DataFrame, date_column: str | None, settings: ReaderSettings, file_name: str
) -> pl.Series:
    """Parse `date_column`, or else the detected date column. A year becomes 1 July, and a month its 15th day."""
    election_column = find_column(table.columns, "edate") if has_columns(table.columns, "date") else None
    name = date_column or find_column(table.columns, *_DATE_ALIASES, table_name=file_name)
    if name is None:
        raise InputError(
            f"{file_name} has no date column among {format_list(table.columns)}. Set speeches.outside.date_column."
        )
    if not date_column and normalize_name(name) in ("day", "month") and has_columns(table.columns, "year"):
        raise InputError(
            f"{file_name} splits its dates over columns. Join them, or set speeches.outside.date_column."
        )
    values = _get_column(table, name, file_name)
    if election_column or not settings.date_format:
        values = (
            values.str.replace(r"^(\d{4})(\.0+)?$", "${1}-07-01")
            .str.replace(r"^(\d{4})(?:[-/](\d\d?)|(\d\d)(?:\.0+)?)$", "${1}-${2}${3}-15")
            .str.replace(r"^(\d\d?)/(\d{4})$", "${2}-${1}-15")
        )
    dates = parse_dates(values, settings, file_name)
    if election_column and not date_column:
        # The Manifesto Project's `date` is a month, which determines the field order of its exact `edate`.
        for date_format in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y-%m-%d"):
            election_dates = table[election_column].str.to_date(date_format, strict=False)
            if election_dates.dt.truncate("1mo").equals(dates.dt.truncate("1mo")):
                return election_dates.alias(values.name)
    return dates


def _detect_value_column(table: pl.DataFrame, date_column: str, file_name: str) -> str:
    candidates = [name for name in table.columns if name != date_column]
    if (
        name := candidates[0]
        if len(candidates) == 1
        else find_column(candidates, "value", table_name=file_name)
    ):
        return name
    raise InputError(
        f"{file_name} has the columns {format_list(candidates)}. Set speeches.outside.value_column."
    )


def _deduplicate_dates(rows: pl.DataFrame, label: str) -> pl.DataFrame:
    rows = rows.drop_nulls().unique().sort("date")
    if (duplicates := rows.filter(pl.col("date").is_duplicated())).height:
        raise InputError(f"{label} has two values for {duplicates['date'][0]}. Keep one series in the file.")
    return rows


def _compute_score_gaps(scores_a: pl.DataFrame, scores_b: pl.DataFrame) -> pl.DataFrame:
    joined = scores_a.rename({"value": "value_a"}).join(scores_b.rename({"value": "value_b"}), on="date")
    return joined.with_columns(value=(pl.col("value_a") - pl.col("value_b")).abs())


def _get_label_columns(table: pl.DataFrame, *names: str) -> list[pl.Series]:
    columns = filter(None, (find_column(table.columns, name) for name in names))
    return table.select(normalize_id_column(pl.col(name)).fill_null("") for name in columns).get_columns()


def _get_match_key(label: str) -> str:
    """Normalize `label` so that `The Conservative Party` and `conservatives` are equal."""
    words = [word for word in normalize_name(label).split("_") if word not in ("the", "party")]
    return " ".join(word.removesuffix("s") if len(word) > 5 else word for word in words)


def _match_label(columns: list[pl.Series], name: str, row_count: int) -> pl.Series:
    """Return a mask of the rows in which any of `columns` matches `name`."""
    mask, key = pl.repeat(False, row_count, eager=True), _get_match_key(name)
    for column in columns:
        mask |= column.is_in([label for label in column.unique() if label and _get_match_key(label) == key])
    return mask


def _match_party_rows(
    table: pl.DataFrame, parties: Sequence[str], settings: OutsideSettings, file_name: str
) -> dict[str, pl.Series]:
    """Return a row mask for each of `parties`, within the only country of `table` that contains all of them."""
    party_columns = _get_label_columns(table, "party", "partyname", "partyabbrev")
    country_columns = _get_label_columns(table, "countryname", "country")
    countries = country_columns[0] if country_columns else pl.repeat("", table.height, eager=True)
    is_selected = countries.is_not_null()
    if settings.country and country_columns:
        is_selected = _match_label(country_columns, settings.country, table.height)
        if not is_selected.any():
            available = format_list(countries.unique().sort(), 80)
            raise SettingsError(f"{file_name} has no country {settings.country!r}. It has {available}.")
    aliases = {normalize_name(party): name for party, name in settings.parties.items()}
    masks = {
        party: is_selected
        & _match_label(party_columns, aliases.get(normalize_name(party), party), table.height)
        for party in parties
    }
    candidates = sorted(set.intersection(*(set(countries.filter(mask)) for mask in masks.values())))
    if len(candidates) > 1:
        raise SettingsError(
            f"{file_name} has these parties in {format_list(candidates)}. Set speeches.outside.country."
        )
    if not candidates:
        missing = [party for party, mask in masks.items() if not mask.any()] or parties
        names = (
            (_get_label_columns(table, "partyname") or party_columns)[0].filter(is_selected).unique().sort()
        )
        raise SettingsError(
            f"{file_name} has no rows for {format_list(missing)} in one country. Set each party's name or code in "
            f"speeches.outside.parties, and the country in speeches.outside.country. It has {format_list(names)}."
        )
    # Select by party code, which stays the same when a party is renamed.
    codes, is_in_country = party_columns[0], countries == candidates[0]
    return {
        party: is_in_country & codes.is_in(codes.filter(mask & is_in_country).to_list())
        for party, mask in masks.items()
    }
