"""Convert cell values to strings, and normalize labels, identifiers and numbers."""

import re
import unicodedata
from collections.abc import Callable, Mapping

import polars as pl

from dissensus.errors import InputError

MISSING_VALUE_LABELS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", ".")
"""Lower-case markers of a missing date, session, number or vote. In other columns they are ordinary strings."""
_EXPORTED_NULLS = {
    *("N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "."),
    *("#N/A", "#DIV/0!", "#NAME?", "#REF!", "#VALUE!"),
}
"""How Excel, pandas, databases and Stata export nulls and errors. Unlike `NA`, none is a party or a person."""

# Full-width letters and digits become ASCII, and zero-width spaces become spaces.
_TO_ASCII = {code + 0xFEE0: code for code in range(128) if chr(code).isalnum()} | {0x200B: 32, 0xFEFF: 32}
_UNITS_PER_DAY = {"d": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_DAY_RANGE = (-719_162, 2_932_896)
"""0001-01-01 and 9999-12-31, in days since 1970."""
_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}([, '’]\d{3})+")
_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)\.0+|\d(\.\d+)?[eE]\+0\d")


def cast_to_text(frame: pl.DataFrame, table_name: str = "The table") -> pl.DataFrame:
    """Cast `frame` to trimmed strings: empty cells to null, integral floats to integers, dates to ISO 8601.

    Raises:
        InputError: A column of `table_name` has a type that cannot be cast, or a date outside `_DAY_RANGE`.
    """
    return pl.DataFrame([_cast_column(column, table_name) for column in frame]).select(trim_text(pl.all()))


def _cast_column(column: pl.Series, table_name: str) -> pl.Series:
    if column.dtype == pl.String:
        return column
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype in (pl.Date, pl.Datetime):
        days = column.to_physical() // _UNITS_PER_DAY[getattr(column.dtype, "time_unit", "d")]
        if not days.is_between(*_DAY_RANGE).all():  # polars panics on a date that it cannot format.
            raise InputError(f"{table_name}: column {column.name} has a date outside the years 1 to 9999.")
        return column.dt.date().cast(pl.String)
    if column.dtype == pl.List(pl.String):
        return column.list.join("\n")
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"{table_name}: column {column.name} is not UTF-8 text, numbers or dates.") from None


def trim_text(text: pl.Expr) -> pl.Expr:
    """Strip leading and trailing whitespace from `text`, and replace empty strings with null."""
    return text.str.strip_chars().replace("", None)


def resolve_missing_labels(
    frame: pl.DataFrame, table_name: str, is_na_ambiguous: bool
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Return the canonical rows `frame` with `MISSING_VALUE_LABELS` as null sessions, and notices.

    With `is_na_ambiguous`, a notice names `table_name` for each column in which `NA` remains a label. It can be R's
    missing value, but is also a Latvian party and a person's initials.
    """
    if "session" in frame:
        sessions = map_distinct_values(
            frame["session"], lambda s: "" if s.lower() in MISSING_VALUE_LABELS else s
        )
        frame = frame.with_columns(sessions)
    return frame, tuple(
        f"{table_name} has the {name} 'NA', which was read as a label. If it means a missing value, leave those "
        'cells empty: in R, write the file with na = "".'
        for name in ("party", "speaker", "speaker_id", "roll_call", "body")
        if is_na_ambiguous and name in frame and (frame[name] == "NA").any()
    )


def normalize_label(text: str) -> str:
    """Return `text` in Unicode NFC, with full-width characters as ASCII and whitespace collapsed."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_TO_ASCII)
    return " ".join(text.split())


def normalize_id(text: str) -> str:
    """Apply `normalize_label` to `text`, and rewrite a number such as `70.0`, `1e+05` or `2,001` as an integer."""
    text = normalize_label(text)
    if _GROUPED_INTEGER.fullmatch(text):
        return re.sub(r"\D", "", text)
    if not (match := _INTEGER_AS_FLOAT.fullmatch(text)):
        return text
    return match[1] or (str(int(float(text))) if float(text).is_integer() else text)


def map_distinct_values(values: pl.Series, transform: Callable[[str], str]) -> pl.Series:
    """Map `values` through `transform`, calling it once per distinct value. Empty results become null."""
    distinct = (value for value in values.unique().to_list() if value is not None)
    replacements = {value: new for value in distinct if (new := transform(value) or None) != value}
    return values.replace(replacements) if replacements else values


def normalize_id_column(column: pl.Expr) -> pl.Expr:
    """Apply `normalize_id` to each value of the string expression `column`."""
    return column.map_batches(lambda values: map_distinct_values(values, normalize_id), pl.String)


def normalize_attribute_column(column: pl.Expr) -> pl.Expr:
    """Apply `normalize_id_column` to `column`, and replace the markers of an exported null with null."""
    return normalize_id_column(column).replace(dict.fromkeys(_EXPORTED_NULLS))


def _blank_exported_null(text: str) -> str:
    return "" if text in _EXPORTED_NULLS else text


_COLUMN_NORMALIZERS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(
        ("speaker", "debate", "description", "voter_name"),
        lambda text: _blank_exported_null(normalize_label(text)),
    ),
    **dict.fromkeys(
        ("session", "party", "speaker_id", "roll_call", "voter"),
        lambda text: _blank_exported_null(normalize_id(text)),
    ),
    "body": lambda body: normalize_id(body).lower().replace(" ", "-"),
    "role": lambda role: normalize_label(role).lower(),
}


def conform_columns(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Return `frame` with exactly the columns of `schema`: missing ones null, labels and ids normalized."""
    columns = []
    for name, dtype in schema.items():
        column = frame.get_column(name, default=None)
        if column is None or column.null_count() == frame.height:
            columns.append(pl.Series(name, dtype=dtype).clear(frame.height))
        else:
            column = column if column.dtype == dtype else column.cast(dtype)
            normalize = _COLUMN_NORMALIZERS.get(name)
            columns.append(map_distinct_values(column, normalize) if normalize else column)
    return pl.DataFrame(columns)


def parse_numbers(values: pl.Series, table_name: str = "The table") -> pl.Series:
    """Parse `values` as floats, with whichever decimal separator, point or comma, is valid for every value.

    Raises:
        InputError: A value is not a finite number, or a comma is ambiguous. The message names `table_name`.
    """
    text = values.cast(pl.String).str.replace_all(r"[\s']", "").str.replace("−", "-", literal=True)
    text = text.set(text.str.to_lowercase().is_in(["", *MISSING_VALUE_LABELS]).fill_null(False), None)
    with_point, is_valid_point = _parse_with_separators(text, decimal=".", thousands=",")
    with_comma, is_valid_comma = _parse_with_separators(text, decimal=",", thousands=".")
    if is_valid_point.all() and is_valid_comma.all() and (has_comma := text.str.contains(",")).any():
        raise InputError(
            f"{table_name}: the comma in {values.filter(has_comma)[0]!r}, in column {values.name}, could mark "
            "decimals or thousands. Write the numbers with a decimal point and no commas."
        )
    if is_valid_point.all() or is_valid_comma.all():
        return with_point if is_valid_point.all() else with_comma
    invalid = values.filter(~max(is_valid_point, is_valid_comma, key=pl.Series.sum))[0]
    raise InputError(f"{table_name}: {invalid[:40]!r} in column {values.name} is not a number.")


def _parse_with_separators(text: pl.Series, decimal: str, thousands: str) -> tuple[pl.Series, pl.Series]:
    """Return the floats in `text`, and a mask of the values that are null or valid with these separators."""
    pattern = rf"^[+-]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{decimal}]\d*)?([eE][+-]?\d+)?$"
    numbers = text.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    numbers = numbers.cast(pl.Float64, strict=False)
    return numbers, text.is_null() | (text.str.contains(pattern) & numbers.is_finite()).fill_null(False)


def fold_label(label: str) -> str:
    """Return a comparison key for `label` that ignores case, spacing, Unicode composition and a final period."""
    # The case of a dotted or dotless i depends on the language, so all four forms have one key.
    folded = unicodedata.normalize("NFC", label).casefold().replace("i\u0307", "i").replace("ı", "i")
    return " ".join(folded.split()).removesuffix(".")


def get_canonical_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label in `counts` to the most frequent label with the same `fold_label` key, if that differs."""
    by_key: dict[str, str] = {}
    ranked = sorted(counts, key=lambda label: (-counts[label], label.isupper(), label))
    spellings = {label: by_key.setdefault(fold_label(label), label) for label in ranked}
    return {label: spelling for label, spelling in spellings.items() if spelling != label}


def unify_spellings(labels: pl.Series) -> pl.Series:
    """Replace each of `labels` with its most frequent spelling, as `get_canonical_spellings` defines it."""
    spellings = get_canonical_spellings(dict(labels.drop_nulls().alias("label").value_counts().rows()))
    return labels.replace(spellings) if spellings else labels
