"""Terminal output: tables on standard output, and messages and progress on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TaskID, TimeElapsedColumn
from rich.table import Table
lazy import polars as pl

from dissensus.cli.options import TableFormat
from dissensus.pipeline.progress import ProgressLogger
lazy from dissensus.export import format_cell, format_csv, format_latex, format_markdown

# Markup is off, because messages contain user text.
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_MAX_PRINTED_ROWS = 400


def print_table(
    frame: pl.DataFrame, table_format: TableFormat = TableFormat.table, decimal_count: int = 4
) -> None:
    """Print `frame` in `table_format`, with `decimal_count` decimals except in CSV and JSON.

    The `table` format is limited to `_MAX_PRINTED_ROWS` rows.
    """
    if table_format == TableFormat.csv:
        sys.stdout.write(format_csv(frame))
    elif table_format == TableFormat.json:
        print(frame.write_json())
    elif table_format == TableFormat.markdown:
        sys.stdout.write(format_markdown(frame, decimal_count))
    elif table_format == TableFormat.latex:
        sys.stdout.write(format_latex(frame, decimal_count))
    else:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name, dtype in frame.schema.items():
            table.add_column(format_cell(name), justify="right" if dtype.is_numeric() else "left")
        for row in frame.head(_MAX_PRINTED_ROWS).iter_rows():
            table.add_row(*(format_cell(value, decimal_count) for value in row))
        # At the terminal's width, rich would truncate digits.
        Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)
        if frame.height > _MAX_PRINTED_ROWS:
            stderr.print(
                f"The first {_MAX_PRINTED_ROWS} of {frame.height:,} rows. --format csv prints them all."
            )


def print_sentences(title: str, sentences: list[str]) -> None:
    """Print `sentences` as a list under `title`, or nothing if there are none."""
    if sentences:
        stderr.print(f"\n{title}", style="bold")
    for sentence in sentences:
        stderr.print(f"- {format_cell(sentence)}")


@contextlib.contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `progress(label, completed, total)` callback that draws bars on a terminal, and else logs lines."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        yield ProgressLogger(stderr.print)
        return
    columns = SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=console, redirect_stdout=False) as bars:

        def update_bar(label: str, completed: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=completed, total=total)

        yield update_bar
