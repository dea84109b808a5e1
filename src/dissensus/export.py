"""Tables as CSV, Markdown and LaTeX, in which text is never interpreted as a formula or as markup."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
"""A spreadsheet evaluates a cell with one of these prefixes as a formula."""
NUMBER_PATTERN = r"^[+-]?\d+(\.\d+)?$"

_CONTROL_CHARACTERS = dict.fromkeys([*range(32), *range(127, 160), 0x2028, 0x2029], " ")
# An underscore inside a word is not markup. The last alternatives stop automatic links and emoji codes.
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|~&$^@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE
)
# After a line break or a rule, LaTeX would read `[` and `*` as arguments.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def format_csv(frame: pl.DataFrame) -> str:
    """Return `frame` as CSV, with an apostrophe before each non-numeric cell or header that starts like a formula."""

    def escape_formulas(text: pl.Expr) -> pl.Expr:
        is_formula = text.str.contains(FORMULA_PATTERN) & ~text.str.contains(NUMBER_PATTERN)
        return pl.when(is_formula).then("'" + text).otherwise(text).name.keep()

    header = pl.DataFrame([frame.columns], orient="row")
    return "".join(
        rows.with_columns(escape_formulas(pl.col(pl.String))).write_csv(include_header=False)
        for rows in (header, frame)
    )


def format_cell(value: Any, decimal_count: int = 4) -> str:
    """Return `value` as one line of text, with `decimal_count` decimals if it is a float."""
    if isinstance(value, float):
        return f"{value:z.{decimal_count}f}"
    return "" if value is None else str(value).translate(_CONTROL_CHARACTERS)


def _iter_text_rows(frame: pl.DataFrame, decimal_count: int) -> Iterator[list[str]]:
    """Yield the header of `frame` and then each row, as text."""
    for row in (frame.columns, *frame.iter_rows()):
        yield [format_cell(value, decimal_count) for value in row]


def format_markdown(frame: pl.DataFrame, decimal_count: int = 4) -> str:
    """Return `frame` as a GitHub-flavoured Markdown table, with `decimal_count` decimals."""
    header, *rows = (
        [_MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell) for cell in row]
        for row in _iter_text_rows(frame, decimal_count)
    )
    alignments = ["---:" if dtype.is_numeric() else "---" for dtype in frame.dtypes]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, alignments, *rows))


def format_latex(frame: pl.DataFrame, decimal_count: int = 4) -> str:
    """Return `frame` as a LaTeX `tabular` for the package booktabs, with `decimal_count` decimals."""

    def escape_cell(cell: str) -> str:
        if re.fullmatch(NUMBER_PATTERN, cell):
            return cell.replace("-", "$-$")
        return re.sub(r"-(?=-)", "-{}", cell.translate(_LATEX_ESCAPES))  # Two hyphens would become a dash.

    header, *rows = (
        " & ".join(map(escape_cell, row)) + r" \\" for row in _iter_text_rows(frame, decimal_count)
    )
    alignments = "".join("r" if dtype.is_numeric() else "l" for dtype in frame.dtypes)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])
