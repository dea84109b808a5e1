"""Read the further columns that `votes.filter` names, and drop the votes that it rejects."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from dissensus.errors import SettingsError
from dissensus.io.columns import ATTRIBUTE_PREFIX, find_column, format_list, get_attribute_column
from dissensus.io.filters import build_filter_condition, describe_mismatch
from dissensus.io.source import VOTE_COLUMNS, RowBatch
from dissensus.settings.readers import VoteReaderSettings

FILTER_COLUMNS = cs.starts_with(ATTRIBUTE_PREFIX)
"""The columns that readers add to the canonical ones, until `filter_votes` removes them."""
_SEPARATOR = "\N{INFORMATION SEPARATOR ONE}"
"""Joins the values of a roll call or voter that has several, such as a resolution with two issues."""


def list_filter_columns(settings: VoteReaderSettings) -> dict[str, str]:
    """Map the `FILTER_COLUMNS` of `settings` to their keys in `settings.filter`, which are not canonical names."""
    return {
        get_attribute_column(name): name for name in settings.filter if not find_column(VOTE_COLUMNS, name)
    }


def get_vote_schema(settings: VoteReaderSettings) -> pl.Schema:
    """Return the canonical columns, followed by the `FILTER_COLUMNS` of `settings`."""
    return pl.Schema({**VOTE_COLUMNS, **dict.fromkeys(list_filter_columns(settings), pl.String())})


def match_filter_columns(columns: Iterable[str], settings: VoteReaderSettings) -> dict[str, str]:
    """Map each of the `FILTER_COLUMNS` of `settings` to the matching one of a table's `columns`, if there is one."""
    columns = list(columns)
    return {
        alias: column
        for alias, name in list_filter_columns(settings).items()
        if (column := name if name in columns else find_column(columns, name))
    }


def merge_filter_values(metadata: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return `metadata` with all the values of its `FILTER_COLUMNS` in each of the rows that share `keys`."""
    values = FILTER_COLUMNS.drop_nulls().unique().sort().str.join(_SEPARATOR).replace("", None)
    return metadata.with_columns(values.over(keys))


def filter_votes(rows: RowBatch, settings: VoteReaderSettings, input_columns: Iterable[str]) -> RowBatch:
    """Return the canonical columns of the `rows` that pass `settings.filter`, and count the others as excluded.

    Raises SettingsError if a column or a value matches nothing. The message lists `input_columns`.
    """
    conditions = []
    for name, allowed in sorted(settings.filter.items()):
        column = rows.data[find_column(VOTE_COLUMNS, name) or get_attribute_column(name)]
        if not column.count():
            available = [other for other in VOTE_COLUMNS if rows.data[other].count()]
            available = [other for other in dict.fromkeys([*available, *input_columns]) if other != name]
            raise SettingsError(
                f"votes.filter: the input has no values in a column {describe_mismatch(name, available)}. "
                f"Its columns are {format_list(available, 40)}."
            )
        if column.name.startswith(ATTRIBUTE_PREFIX) and column.str.contains(_SEPARATOR, literal=True).any():
            column = column.str.split(_SEPARATOR)
            rows = replace(rows, data=rows.data.with_columns(column))
        conditions.append(build_filter_condition(column, name, allowed, "votes.filter"))
    for condition in conditions:
        rows = rows.exclude(condition.reason, condition.is_excluded)
    return replace(rows, data=rows.data.select(VOTE_COLUMNS.names()))
