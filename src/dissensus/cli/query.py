"""The options of `show` that filter, select and pivot a table."""

import operator
import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import polars as pl

from dissensus.errors import InputError

_CONDITION_PATTERN = re.compile(r"\s*(\w+)\s*(!=|<=|>=|==?|<|>|~)\s*(.*?)\s*", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def filter_rows(frame: pl.DataFrame, conditions: Sequence[str]) -> pl.DataFrame:
    """Return the rows of `frame` that satisfy `conditions`, such as `measure=leave_out` or `value>0.6`.

    Text is compared without case. `~` searches for a regular expression, and an empty value stands for null. Several
    `=` conditions on one column are alternatives. Raises InputError for an invalid condition.
    """
    alternatives: dict[str, list[pl.Expr]] = {}
    required: list[pl.Expr] = []
    for condition in conditions:
        if not (match := _CONDITION_PATTERN.fullmatch(condition)):
            raise InputError(
                f"--filter {condition!r}: expected a column, one of = != < <= > >= ~, and a value."
            )
        name, comparison, text = (
            _resolve_column(frame, match[1], "--filter"),
            match[2].replace("==", "="),
            match[3],
        )
        try:
            expression = _build_condition(frame, name, comparison, text)
            frame.head(1).filter(expression)
        except (ValueError, pl.exceptions.PolarsError) as error:
            raise InputError(f"--filter {condition!r} does not fit the column {name}: {error}") from None
        (alternatives.setdefault(name, []) if comparison == "=" else required).append(expression)
    return frame.filter(True, *required, *map(pl.any_horizontal, alternatives.values()))


def _build_condition(frame: pl.DataFrame, name: str, comparison: str, text: str) -> pl.Expr:
    column, dtype = pl.col(name), frame.schema[name]
    if comparison == "~":
        return column.cast(pl.String).str.contains(f"(?i){text}")
    if dtype == pl.String:
        column = column.str.to_lowercase()
    if comparison not in _COMPARISONS:
        is_equal = column.eq_missing(_parse_value(text, dtype)) if text else column.is_null()
        return is_equal if comparison == "=" else ~is_equal
    if name == "period" and "period_order" in frame:  # As text, period 9 would follow period 10.
        if (orders := frame.filter(column == text.lower())["period_order"]).len():
            return _COMPARISONS[comparison](pl.col("period_order"), orders[0])
        if not (re.fullmatch(r"\d{4}", text) and frame["period"].str.contains(r"^\d{4}").all()):
            raise ValueError("expected one of its periods.")
        return _COMPARISONS[comparison](column.str.head(4), text)
    return _COMPARISONS[comparison](column, _parse_value(text, dtype))


def _parse_value(text: str, dtype: pl.DataType) -> Any:
    """Return `text` as a value of a column of `dtype`. Raises ValueError if it is none."""
    if dtype.is_numeric():
        return float(text)
    if dtype == pl.Date:
        return date.fromisoformat(text)
    if dtype == pl.Boolean:
        if text.lower() not in ("true", "false"):
            raise ValueError("expected true or false.")
        return text.lower() == "true"
    return text.lower()


def _resolve_column(frame: pl.DataFrame, name: str, option: str) -> str:
    if (column := name.strip().lower()) not in frame:
        raise InputError(f"{option}: the table has no column {name!r}. It has {', '.join(frame.columns)}.")
    return column


def resolve_columns(frame: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Return the distinct columns in the comma-separated lists `names`. Raises InputError if `frame` lacks one."""
    parts = (part for text in names for part in text.split(",") if part.strip())
    return list(dict.fromkeys(_resolve_column(frame, part, "--columns") for part in parts))


def pivot_wide(frame: pl.DataFrame, on: str, columns: Sequence[str], key: Sequence[str]) -> pl.DataFrame:
    """Return `frame` with one column for each value of the column `on`.

    Args:
        frame: A stored table, whose rows `key` identifies.
        on: The column whose values become headers.
        columns: Its numeric columns outside `key` (or else its last column) fill the cells, and the others identify
            the rows. By default, `key` with the voter's name, and the table's first column of real numbers.
        key: The columns of the table's primary key.

    Raises:
        InputError: A column is unknown, or several rows would fill one cell.
    """
    on = _resolve_column(frame, on, "--wide")
    if not columns:
        estimates = [name for name, dtype in frame.schema.items() if dtype.is_float() and name not in key]
        names = ["voter_name"] * ("voter" in key and on != "voter" and "voter_name" in frame)
        columns = [
            *(name for name in key if (name, on) != ("voter", "voter_name")),
            *names,
            *(estimates or frame.columns[::-1])[:1],
        ]
    columns = [name for name in dict.fromkeys(columns) if name != on]
    is_value = {
        name: frame.schema[name].is_numeric() and name not in (*key, "period_order") for name in columns
    }
    values = [name for name in columns if is_value[name]] or columns[-1:]
    if not (index := [name for name in columns if name not in values]):
        raise InputError("--wide needs --columns with a column that identifies the rows, and one of values.")
    if (duplicates := frame.filter(pl.len().over(*index, on) > 1)).height:
        varying = [
            name
            for name in key
            if duplicates.select((pl.col(name).n_unique().over(*index, on) > 1).any()).item()
        ]
        raise InputError(
            f"--wide {on}: several rows share one cell. Add {', '.join(varying) or 'a distinguishing column'} "
            "to --columns, or choose one value with --filter."
        )
    if "period_order" in frame:
        frame = frame.sort("period_order", maintain_order=True)
    header = pl.col(on).cast(pl.String).fill_null("null")
    header = pl.when(header.is_in(index)).then(pl.format(f"{on} {{}}", header)).otherwise(header).alias(on)
    return frame.with_columns(header).pivot(on, index=index, values=values)
