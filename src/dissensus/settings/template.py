"""Generation of a commented TOML settings file."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import tomlkit
from tomlkit.items import Item, Table

from dissensus.settings.loading import iter_fields
from dissensus.settings.run import Settings

_COMMENT_WIDTH = 100


def format_toml_value(value: Any) -> str:
    """Return `value` as a single-line TOML value."""
    return _create_inline_item(value).as_string()


def render_template(
    settings: Settings, comments: Mapping[str, Sequence[str]], excluded_tables: Sequence[str] = ()
) -> str:
    """Return a TOML file with every setting below its description. Unset values are commented-out defaults.

    Args:
        settings: The explicitly set values to write.
        comments: Additional comment paragraphs, by dotted setting key or table name.
        excluded_tables: Top-level tables to omit.
    """
    document = tomlkit.document()
    _add_comments(document, "Settings for dissensus. Run them with: dissensus run THIS-FILE")
    for table_key, fields in groupby(iter_fields(), key=lambda field: field[0].rpartition(".")[0]):
        if table_key.partition(".")[0] in excluded_tables:
            continue
        table: Any = document
        values = settings.model_dump(exclude_unset=True)
        for name in filter(None, table_key.split(".")):
            table, values = table.setdefault(name, tomlkit.table(is_super_table=False)), values.get(name, {})
        _add_comments(table, *comments.get(table_key, ()))
        for key, field in fields:
            name = key.rpartition(".")[2]
            table.add(tomlkit.nl())
            _add_comments(table, field.description, *comments.get(key, ()))
            if values.get(name) is not None:
                table.add(name, _create_inline_item(values[name]))
            else:
                default = "..." if field.default is None else format_toml_value(field.default)
                table.add(tomlkit.comment(f"{name} = {default}"))
    return tomlkit.dumps(document)


def _create_inline_item(value: Any) -> Item:
    if not isinstance(value, Mapping):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _add_comments(table: tomlkit.TOMLDocument | Table, *paragraphs: str) -> None:
    """Add `paragraphs` as wrapped comments. Control characters in user text become spaces, so none ends one."""
    for paragraph in paragraphs:
        printable = "".join(character if character.isprintable() else " " for character in paragraph)
        for line in textwrap.wrap(printable, _COMMENT_WIDTH):
            table.add(tomlkit.comment(line))
