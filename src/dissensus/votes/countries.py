"""Match voters to countries, and add their ISO 3166 and Correlates of War codes.

`pycountry` provides current codes, and short and official names. `countries.csv` adds what only GPL libraries have:
the numbers of the Correlates of War state list, former states, and common and former names.
If several of its rows share a code, a lookup by that code returns the first.
"""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import polars as pl
lazy import pycountry

_UN_BODY = "un-general-assembly"
_MIN_KNOWN_CODE_SHARE = 0.8
_MAX_UNMATCHED_PER_COUNTRY = 3
_MAX_NAMES_IN_NOTICE = 20
_MIN_PREFIX_LENGTH = 10
_STOP_WORDS = {"the", "of", "and"}
_GOVERNMENT_FORM_WORDS = {
    *("republic", "rep", "kingdom", "state", "commonwealth", "principality", "federation", "federal"),
    *("federative", "democratic", "peoples", "socialist", "islamic", "bolivarian", "plurinational"),
    *("hashemite", "united", "union", "oriental", "cooperative", "co", "operative"),
}
_PERSONAL_NAMES = {"chad", "french", "georgia", "holland", "india", "ireland", "israel", "jordan", "kenya"}
"""Common given names and surnames that match a country."""
_DATED_CODES = (
    (710, date.min, date(1971, 10, 24), "TWN", 713),  # The Republic of China held China's seat.
    (679, date.min, date(1990, 5, 21), "YEM", 678),
    (678, date(1990, 5, 22), date.max, "YEM", 679),
    (255, date(1949, 5, 23), date(1990, 10, 2), "DEU", 260),
    (260, date(1990, 10, 3), date.max, "DEU", 255),
    (316, date.min, date(1992, 12, 31), "CSK", 315),
)
"""The `ccode` that a name gives, a first and a last date, and the `iso3` and `ccode` that hold between them."""


class _Country(NamedTuple):
    name: str
    iso3: str | None
    ccode: int | None


def _tokenize_name(name: str) -> list[str]:
    normalized = unicodedata.normalize("NFKD", name.casefold())
    tokens = re.findall(r"[^\W_]+", re.sub(r"[\u0300-\u036f'’`.]", "", normalized.replace("st.", "st ")))
    return ["saint" if token == "st" else token for token in tokens if token not in _STOP_WORDS]


def _detect_code_scheme(label: str) -> str | None:
    return "ccode" if label.isdecimal() else "iso3" if re.fullmatch("[A-Z]{3}", label) else None


@cache
def _load_countries() -> tuple[dict[str, _Country], list[tuple[list[str], _Country]]]:
    """Return the countries by code, and a (tokens, country) pair for each known name."""
    by_code: dict[str, _Country] = {}
    by_name: dict[frozenset[str], tuple[list[str], _Country]] = {}

    def add_name(name: str, country: _Country) -> None:
        by_name.setdefault(frozenset(tokens := _tokenize_name(name)), (tokens, country))

    for row in csv.DictReader(files(__package__).joinpath("countries.csv").read_text("utf-8").splitlines()):
        country = _Country(row["name"], row["iso3"] or None, int(row["ccode"]) if row["ccode"] else None)
        for label in filter(None, [row["ccode"], row["iso3"], row["name"], *row["other_names"].split("|")]):
            if _detect_code_scheme(label):
                by_code.setdefault(label, country)
            else:
                add_name(label, country)
    for entry in pycountry.countries:
        country = by_code.setdefault(entry.alpha_3, _Country(entry.name, entry.alpha_3, None))
        for field in ("name", "official_name"):
            add_name(getattr(entry, field, entry.name), country)
    return by_code, list(by_name.values())


@cache
def _build_name_indexes() -> tuple[dict[frozenset[str], set[_Country]], ...]:
    """Return the countries by the token set of a name, with and without the form of government."""
    by_full_name, by_short_name = defaultdict(set), defaultdict(set)
    for tokens, country in _load_countries()[1]:
        by_full_name[frozenset(tokens)].add(country)
        by_short_name[frozenset(tokens) - _GOVERNMENT_FORM_WORDS].add(country)
    del by_short_name[frozenset()]  # "United Kingdom" reduces to the empty set.
    return dict(by_full_name), dict(by_short_name)


def _match_name(name: str) -> _Country | None:
    """Return the only country that matches `name`, or None if it is unknown or ambiguous, as "Korea" is."""
    tokens = _tokenize_name(name)
    by_full_name, by_short_name = _build_name_indexes()
    key = frozenset(tokens)
    matches = by_full_name.get(key) or by_short_name.get(key - _GOVERNMENT_FORM_WORDS)
    if not matches and len(prefix := " ".join(tokens)) >= _MIN_PREFIX_LENGTH:
        matches = {country for known, country in _load_countries()[1] if " ".join(known).startswith(prefix)}
    return next(iter(matches)) if matches and len(matches) == 1 else None


def _match_voters(voters: Sequence[str], names: Sequence[str | None], is_un: bool) -> list[_Country | None]:
    by_code = _load_countries()[0]
    labels = [voter.strip().removesuffix(".0") for voter in voters]
    valid_schemes = set()
    # A number or three letters can belong to another coding scheme, in which case many codes are unknown.
    for scheme in ("iso3", "ccode") if is_un else ("iso3",):
        is_known = [label in by_code for label in labels if _detect_code_scheme(label) == scheme]
        if sum(is_known) >= _MIN_KNOWN_CODE_SHARE * len(is_known):
            valid_schemes.add(scheme)
    matches = [
        (by_code.get(label) if _detect_code_scheme(label) in valid_schemes else None)
        or _match_name(label)
        or _match_name(name or "")
        for label, name in zip(labels, names, strict=True)
    ]
    country_count = len({
        match
        for match, label, name in zip(matches, labels, names, strict=True)
        if match and _PERSONAL_NAMES.isdisjoint([label.casefold(), (name or "").casefold()])
    })  # fmt: skip
    # One match can be a coincidence unless every voter matches.
    has_countries = _MAX_UNMATCHED_PER_COUNTRY * (country_count - 1) >= matches.count(None)
    return matches if is_un or has_countries else [None] * len(matches)


def add_country_codes(voters: pl.DataFrame) -> pl.DataFrame:
    """Return `voters` (`voter, voter_name, body`) with `iso3` and `ccode` added and missing country names filled.

    Outside the UN, codes are null unless about a quarter of a body's voters match. Names that people also have do
    not count, so a senator named Jordan gets no code.
    """
    countries: dict[int, _Country | None] = {}
    for (body,), group in voters.with_row_index().group_by("body"):
        matches = _match_voters(group["voter"].to_list(), group["voter_name"].to_list(), body == _UN_BODY)
        countries.update(zip(group["index"], matches, strict=True))
    schema = pl.Schema({"name": pl.String, "iso3": pl.String, "ccode": pl.Int32})
    rows = [tuple(countries[index] or (None, None, None)) for index in range(voters.height)]
    codes = pl.DataFrame(rows, schema, orient="row")
    voter, input_name = pl.col("voter"), pl.col("voter_name").cast(pl.String)
    name = (
        pl.when(codes["name"].is_null())
        .then(input_name)
        .when(input_name.is_not_null() & (input_name != voter))
        .then(input_name)
        .when(voter.str.contains(r"^\s*([\d.]+|[A-Z]{3})\s*$"))
        .then(codes["name"])
        .otherwise(voter)
    )
    return voters.with_columns(name.alias("voter_name"), codes["iso3"], codes["ccode"])


def get_unmatched_notices(voters: pl.DataFrame, bodies: pl.Series) -> list[str]:
    """Return a notice that names the `voters` (`voter_name, iso3, ccode`) without codes, if there are any.

    There is no notice if the voters are not countries: none has a code, and `bodies` lacks the UN.
    """
    unmatched = voters.filter(pl.all_horizontal(pl.col("iso3", "ccode").is_null()))
    if unmatched.is_empty() or (unmatched.height == voters.height and not (bodies == _UN_BODY).any()):
        return []
    names = [repr(name[:60]) for name in unmatched["voter_name"].unique().sort()]
    if len(names) > _MAX_NAMES_IN_NOTICE:
        names[_MAX_NAMES_IN_NOTICE:] = [f"and {len(names) - _MAX_NAMES_IN_NOTICE:,} more"]
    return [
        f"These voters match no country, so their iso3 and ccode are empty: {', '.join(names)}. "
        "English names and three-letter ISO codes are recognized."
    ]


def apply_dated_codes(voter_periods: pl.DataFrame) -> pl.DataFrame:
    """Return `voter_periods` (`period, date, iso3, ccode`) with the codes valid on each row's date.

    A row keeps its codes if it has no date, or if another row of its period already has the dated `ccode`.
    """
    for ccode, first_date, last_date, dated_iso3, dated_ccode in _DATED_CODES:
        is_replaced = (
            (pl.col("ccode") == ccode)
            & pl.col("date").cast(pl.Date).is_between(first_date, last_date)
            & ~(pl.col("ccode") == dated_ccode).any().over("period")
        )
        voter_periods = voter_periods.with_columns(
            iso3=pl.when(is_replaced).then(pl.lit(dated_iso3)).otherwise("iso3"),
            ccode=pl.when(is_replaced).then(pl.lit(dated_ccode, pl.Int32)).otherwise("ccode"),
        )
    return voter_periods
