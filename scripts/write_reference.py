"""Write the reference pages of docs/ from the declarations. A test checks that they are current."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

import polars as pl
from pydantic.fields import FieldInfo

from dissensus.io.columns import SPEECH_COLUMN_ALIASES, VOTE_COLUMN_ALIASES
from dissensus.settings.loading import iter_fields
from dissensus.settings.template import format_toml_value
from dissensus.store.schemas import ANALYSIS_TABLES, EXCLUSIONS
from dissensus.store.schemas.members import MEMBER_TABLES

DOCS = Path(__file__).parents[1] / "docs"
GENERATED_NOTICE = "<!-- Written by scripts/write_reference.py. Edit the declarations, and run it again. -->"

SETTINGS_INTRODUCTION = """# Settings

The same keys serve a TOML file, `--set`, the flow's `settings` parameter and the Python functions. `--set` wins over
the file, and `--speeches`, `--votes` and `--out` over both. An unknown key is rejected.

```toml
seed = 2

[speeches]
paths = "hansard/*.parquet"  # A relative path starts from this file's directory.
parties = ["labour", "conservative"]
```

`--set` takes a TOML value or a bare string: `--set seed=2 --set 'speeches.parties=["labour","conservative"]'`.
`dissensus init --speeches PATH` writes a commented file for your input."""

TABLES_INTRODUCTION = """# Tables

Each is a Parquet file in a run's directory: see [Reading results](reading.md). `low` and `high` bound a 95% interval in
the speech tables, and are the 5th and 95th percentiles in the vote tables, as in the two papers. A type with `?` can
be null."""

COLUMNS_INTRODUCTION = """# Input columns

The first name that a table has is used. Letter case, spacing and punctuation are ignored. `speeches.columns` and
`votes.columns` name any other. `year` is the session only if there is no date, and a Boolean `chair` or `is_chair`
gives the role. See [Input](input.md)."""

VALUE_NAMES = {Any: "Python objects", bool: "`true`, `false`", int: "integer", float: "number", date: "date"}
TYPE_NAMES = {
    pl.String: "text",
    pl.Date: "date",
    pl.Boolean: "boolean",
    pl.Float64: "number",
    pl.Float32: "number",
}


def format_row(*cells: str) -> str:
    """Return `cells` as one row of a Markdown table."""
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def _iter_choices(annotation: Any) -> Iterator[str]:
    """Yield the allowed values and kinds of value of the type `annotation`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from _iter_choices(annotation.__value__)
    elif origin is Literal:
        yield from (f"`{format_toml_value(value)}`" for value in arguments)
    elif origin is Annotated:
        yield from _iter_choices(arguments[0])
    elif origin in (list, dict):
        yield f"{'list' if origin is list else 'table'} of {' or '.join(_iter_choices(arguments[-1]))}"
    elif arguments:
        yield from (choice for argument in arguments for choice in _iter_choices(argument))
    elif annotation is not NoneType:
        yield VALUE_NAMES.get(annotation, "text")


def describe_values(field: FieldInfo) -> str:
    """Return the allowed values of the setting `field`, with its numeric bounds."""
    bounds = [
        f"{symbol} {getattr(constraint, name):,}"
        for constraint in field.metadata
        for name, symbol in (("gt", ">"), ("ge", "≥"), ("lt", "<"), ("le", "≤"))
        if hasattr(constraint, name)
    ]
    return ", ".join([*dict.fromkeys(_iter_choices(field.annotation)), *bounds])


def render_columns_page() -> str:
    """Return the Markdown of docs/columns.md."""
    lines = [GENERATED_NOTICE, COLUMNS_INTRODUCTION]
    for title, aliases in (("Speeches", SPEECH_COLUMN_ALIASES), ("Votes", VOTE_COLUMN_ALIASES)):
        lines += ["", f"## {title}", "", format_row("Column", "Recognized names"), format_row("---", "---")]
        for column, names in aliases.items():
            lines.append(format_row(f"`{column}`", ", ".join(f"`{name}`" for name in dict.fromkeys(names))))
    return "\n".join(lines) + "\n"


def render_settings_page() -> str:
    """Return the Markdown of docs/settings.md."""
    lines, group = [GENERATED_NOTICE, SETTINGS_INTRODUCTION], None
    for key, field in iter_fields():
        if (table := key.partition(".")[0] if "." in key else "") != group:
            group = table
            lines += [
                "",
                f"## {table.capitalize() or 'The run'}",
                "",
                format_row("Key", "Values", "Default", "Meaning"),
                format_row(*["---"] * 4),
            ]
        default = "" if field.default in (None, [], {}) else f"`{format_toml_value(field.default)}`"
        lines.append(format_row(f"`{key}`", describe_values(field), default, field.description))
    return "\n".join(lines) + "\n"


def render_tables_page() -> str:
    """Return the Markdown of docs/tables.md."""
    lines = [GENERATED_NOTICE, TABLES_INTRODUCTION]
    for analysis, tables in {**ANALYSIS_TABLES, "both analyses": (*MEMBER_TABLES, EXCLUSIONS)}.items():
        lines += ["", f"## {analysis.capitalize()}"]
        for table in tables:
            key = f" One row for each {', '.join(f'`{name}`' for name in table.key)}." if table.key else ""
            lines += [
                "",
                f"### `{table.name}`",
                "",
                table.description + key,
                "",
                format_row("Column", "Type", "Meaning"),
            ]
            lines.append(format_row(*["---"] * 3))
            for column in table.columns:
                type_name = TYPE_NAMES.get(column.type, "integer") + "?" * column.nullable
                lines.append(format_row(f"`{column.name}`", type_name, column.description))
    return "\n".join(lines) + "\n"


PAGES = {
    "settings.md": render_settings_page,
    "tables.md": render_tables_page,
    "columns.md": render_columns_page,
}

if __name__ == "__main__":
    for name, render_page in PAGES.items():
        (DOCS / name).write_text(render_page(), encoding="utf-8")
