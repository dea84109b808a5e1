"""Resolve the columns that settings name, and apply a `filter` setting to a table of speeches or votes."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from dissensus.errors import SettingsError
from dissensus.io.columns import find_column, format_list
from dissensus.io.values import fold_label, normalize_id


@dataclass(frozen=True)
class FilterCondition:
    """One entry of a `filter` setting, resolved against the values of a table."""

    reason: str
    """The reason under which `exclusions` counts the dropped rows."""
    values: list[str]
    """The column's distinct values that pass the filter."""
    is_excluded: pl.Expr
    """True for the rows to drop, including those with a null value."""


def resolve_column(columns: Sequence[str], name: str, setting_name: str) -> str:
    """Return the one of `columns` that matches `name`, ignoring case, spacing and punctuation.

    Raises SettingsError, with `setting_name` and the nearest columns, if there is none.
    """
    if column := name if name in columns else find_column(columns, name):
        return column
    raise SettingsError(
        f"{setting_name}: the input has no values in a column {describe_mismatch(name, columns)}. "
        f"Its columns are {format_list(columns, 30)}."
    )


def describe_mismatch(name: str, candidates: Iterable[str]) -> str:
    """Return `name` quoted for an error message, followed by the most similar `candidates` if there are any."""
    by_key = {fold_label(candidate): candidate for candidate in reversed(list(candidates))}
    nearest = [by_key[key] for key in difflib.get_close_matches(fold_label(name), by_key)]
    return repr(name[:40]) + (f" (nearest: {format_list(nearest)})" if nearest else "")


def build_filter_condition(
    column: pl.Series, name: str, allowed: list[str] | str, setting_name: str
) -> FilterCondition:
    """Resolve one entry of a `filter` setting.

    Args:
        column: All values of the column. A row of a list column passes if any of its elements does.
        name: The column's name in messages.
        allowed: A list of values, or a regular expression to search for. Both ignore case. An expression that equals
            one of the column's values matches whole words only, so that `male` does not select `female`.
        setting_name: The setting's dotted key, for messages.

    Returns:
        The condition, as an expression on the column `column.name`.

    Raises:
        SettingsError: The expression is invalid, or it or one of the listed values matches no row.
    """
    is_list = isinstance(column.dtype, pl.List)
    elements = (column.explode() if is_list else column).cast(pl.String).drop_nulls().alias("value")
    distinct = elements.value_counts().sort("count", "value", descending=[True, False])["value"]
    keys = [_fold_value(value) for value in distinct]
    if isinstance(allowed, str):
        pattern = build_word_pattern([allowed]) if _fold_value(allowed) in keys else allowed
        is_match = match_pattern(distinct, pattern, f"{setting_name}.{name}")
        is_match |= pl.Series([key == _fold_value(allowed) for key in keys], dtype=pl.Boolean)
        values = distinct.filter(is_match).to_list()
        unmatched = [] if values else [allowed]
    else:
        allowed_keys = set(map(_fold_value, allowed))
        values = [value for value, key in zip(distinct, keys, strict=True) if key in allowed_keys]
        unmatched = [value for value in allowed if _fold_value(value) not in keys]
    if unmatched:
        raise SettingsError(
            f"{setting_name}: no {name} matches {describe_mismatch(unmatched[0], distinct)}. "
            f"The most frequent values are {format_list(distinct, 12)}."
        )
    is_allowed = (pl.element() if is_list else pl.col(column.name)).cast(pl.String).is_in(values)
    if is_list:
        is_allowed = pl.col(column.name).list.eval(is_allowed).list.any()
    return FilterCondition(f"filter: {name}", values, ~is_allowed.fill_null(False))


def match_pattern(values: pl.Series, pattern: str, setting_name: str) -> pl.Series:
    """Return whether each of `values` contains a match of the regular expression `pattern`, ignoring case.

    Raises SettingsError, with `setting_name`, if `pattern` is invalid.
    """
    try:
        return values.str.contains(f"(?i){pattern}").fill_null(False)
    except pl.exceptions.ComputeError:
        raise SettingsError(
            f"{setting_name}: {pattern[:80]!r} is not a valid regular expression. Look-around and backreferences "
            "are not supported. To match exact values, give a list."
        ) from None


def build_word_pattern(phrases: Iterable[str]) -> str:
    """Return a regular expression for any of `phrases` as whole words. A `*` matches the rest of a word.

    A phrase that starts or ends in a script without spaces, such as Chinese, needs no word boundary there.
    """
    # Half boundaries test only the adjacent character outside the phrase, so a phrase can end in punctuation.
    # An outer `*` only removes the boundary. A few hundred copies of `\w*` would exceed the regex size limit.
    open_edge = r"[*\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
    patterns = []
    for phrase in map(normalize_id, phrases):
        is_start_open, is_end_open = pl.Series([phrase[:1], phrase[-1:]]).str.contains(open_edge)
        words = (r"\w*".join(map(pl.escape_regex, word.split("*"))) for word in phrase.strip("*").split(" "))
        start, end = "" if is_start_open else r"\b{start-half}", "" if is_end_open else r"\b{end-half}"
        patterns.append(start + r"\s+".join(words) + end)
    return "|".join(patterns)


def _fold_value(value: str) -> str:
    return fold_label(normalize_id(value))
