"""The columns that `speeches.filter`, `group`, `within` and `topics` name, from the reader to the selection.

Each is a canonical column, an attribute from the speeches or a member table, or a match in the text. It becomes a key
of the speech groups, so that all four settings are applied to counts, without loading a speech.
"""

import polars as pl

from dissensus.errors import SettingsError
from dissensus.io.columns import (
    ATTRIBUTE_PREFIX,
    find_column,
    get_attribute_column,
    list_attribute_columns,
)
from dissensus.io.filters import build_word_pattern, match_pattern, resolve_column
from dissensus.io.source import SPEECH_COLUMNS
from dissensus.io.values import fold_label, get_canonical_spellings
from dissensus.settings import SpeechSettings

TEXT_FILTER_COLUMN = "match:filter"
_MATCH_PREFIX = "match:"


def get_source_column(name: str) -> str:
    """Return the column of the speeches to which `name` in a setting refers."""
    return find_column(SPEECH_COLUMNS, name) or get_attribute_column(name)


def get_keyword_column(index: int) -> str:
    """Return the boolean column for the keywords of the topic at `index` in `speeches.topics`."""
    return f"{_MATCH_PREFIX}{index}"


def build_text_patterns(settings: SpeechSettings) -> dict[str, str]:
    """Return the regular expression of each boolean column that `settings` derive from the text.

    Raises SettingsError if the expression in `settings.filter` is invalid.
    """
    keywords = settings.topics.values() if isinstance(settings.topics, dict) else ()
    patterns = {get_keyword_column(index): build_word_pattern(words) for index, words in enumerate(keywords)}
    for name, allowed in settings.filter.items():
        if get_source_column(name) == "text":
            patterns[TEXT_FILTER_COLUMN] = (
                allowed if isinstance(allowed, str) else build_word_pattern(allowed)
            )
            match_pattern(pl.Series([""]), patterns[TEXT_FILTER_COLUMN], "speeches.filter.text")
    return patterns


def add_text_matches(speeches: pl.DataFrame, patterns: dict[str, str]) -> pl.DataFrame:
    """Return `speeches` with a boolean column for each of `patterns`. Topics also match the title of the debate."""
    if not patterns:
        return speeches
    texts, matches = speeches["text"].str.normalize("NFC"), []
    for column, pattern in patterns.items():
        is_match = match_pattern(texts, pattern, "speeches.topics")
        if column != TEXT_FILTER_COLUMN:
            is_match |= match_pattern(speeches["debate"], pattern, "speeches.topics")
        matches.append(is_match.alias(column))
    return speeches.with_columns(matches)


def list_key_columns(settings: SpeechSettings) -> list[str]:
    """Return the columns by which the speeches must be counted for `settings`, sorted."""
    return sorted({*map(get_source_column, settings.column_names), *build_text_patterns(settings)} - {"text"})


def list_column_names(speeches: pl.DataFrame) -> list[str]:
    """Return the names that a setting can use for the canonical and attribute columns of `speeches`."""
    canonical = [name for name in SPEECH_COLUMNS if name in speeches and speeches[name].count()]
    attributes = (
        column.removeprefix(ATTRIBUTE_PREFIX) for column in list_attribute_columns(speeches.columns)
    )
    return canonical + [name for name in attributes if name not in SPEECH_COLUMNS]


def check_columns(groups: pl.DataFrame, column_names: list[str], settings: SpeechSettings) -> None:
    """Raise SettingsError, with the nearest of `column_names`, if `settings` name a column that `groups` never fill."""
    for setting_name, names in settings.columns_by_setting.items():
        for name in names:
            column = get_source_column(name)
            if column == "text" and setting_name != "filter":
                raise SettingsError(f"speeches.{setting_name} cannot be the text. Name another column.")
            if column not in ("text", "party") and not groups[column].count():
                others = [other for other in column_names if not find_column([other], name)]
                resolve_column(others, name, f"speeches.{setting_name}")


def get_labels(groups: pl.DataFrame, name: str, party_aliases: dict[str, str]) -> pl.Series:
    """Return the column `name` of `groups` as strings, with `party_aliases` applied if it is the party.

    Spellings that differ only in case or spacing are merged into the most frequent one. A null role is `regular`.
    """
    column = get_source_column(name)
    values = groups[column].cast(pl.String).alias("value")
    values = values.fill_null("regular") if column == "role" else values
    aliases = party_aliases if column == "party" else {}
    counts = dict(groups.group_by(values).agg(pl.col("n_speeches").sum()).drop_nulls().rows())
    spellings = get_canonical_spellings(dict.fromkeys(aliases.values(), 0) | counts)
    folded_aliases = {fold_label(label): party for label, party in aliases.items()}
    return values.replace({label: folded_aliases.get(fold_label(label), label) for label in counts}).replace(
        spellings
    )
