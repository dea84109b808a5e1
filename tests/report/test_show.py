"""The options and formats of `dissensus show`, and progress in a log."""

import csv
import io
import json
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from dissensus import InputError
from dissensus.cli import app
from dissensus.cli.query import filter_rows
from dissensus.export import format_cell, format_csv, format_latex, format_markdown
from dissensus.pipeline.progress import ProgressLogger

MARKUP = st.lists(st.sampled_from([*"\\|*_`[]()<>&#$%^~{}!-: a\n", "&amp;", "http://", "<b>"])).map("".join)


@pytest.fixture
def show(demo_store):
    def run_show(*arguments):
        result = CliRunner().invoke(
            app, ["show", "--out", str(demo_store), *arguments], catch_exceptions=False
        )
        return result.stdout

    return run_show


def test_show_filters_rows_and_selects_columns(show, demo_run):
    conditions = [
        "measure=LEAVE_OUT",
        "measure = speech_accuracy",
        "period>=2014",
        "complete=true",
        "value>0",
    ]
    output = show(
        "polarization",
        *(f"--filter={text}" for text in conditions),
        "--columns",
        "value, period",
        "--format",
        "json",
    )
    expected = (
        demo_run.table("polarization")
        .to_pandas()
        .query("measure in ['leave_out', 'speech_accuracy'] and period in ['2014', '2015']")
    )
    assert json.loads(output) == expected[["value", "period"]].to_dict("records")


def test_show_pivots_like_pandas(show, demo_run):
    actual = pl.read_csv(
        io.StringIO(show("positions", "--wide", "period", "--format", "csv")), infer_schema=False
    )
    expected = (
        demo_run.table("positions").to_pandas().pivot(index="voter", columns="period", values="position")
    )
    assert actual.columns == ["voter", "voter_name", *expected.columns]
    assert dict(zip(actual["voter"], actual["2003"].cast(float), strict=True)) == expected["2003"].to_dict()
    output = show(
        "polarization",
        "--wide",
        "measure",
        "--columns",
        "period,value,low",
        "--format",
        "markdown",
        "--digits",
        "2",
    )
    assert "| low_leave_out |" in output
    assert re.search(r"^\| 2016 \| 0\.\d\d \| ", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["polarization", "--filter", "colour=red"], "no column 'colour'. It has period, "),
        (["polarization", "--filter", "value"], "expected a column, one of"),
        (["polarization", "--filter", "value>high"], "does not fit the column value"),
        (["polarization", "--filter", "measure~("], "does not fit the column measure"),
        (["polarization", "--columns", "period,x"], "--columns: the table has no column 'x'"),
        (
            ["positions", "--wide", "period", "--columns", "party,position"],
            "several rows share one cell. Add voter ",
        ),
        (["--wide", "period"], "need a TABLE"),
    ],
)
def test_show_rejects_invalid_options(show, arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        show(*arguments)


def test_filter_orders_periods_chronologically_and_matches_nulls():
    frame = pl.DataFrame(
        {"period": ["9", "10", "11"], "period_order": [1, 2, 3], "name": ["O'Neill, A", None, "B"]}
    )
    conditions = {"period>=10": ["10", "11"], "name=": ["10"], "name!=b": ["9", "10"], "name~neill,": ["9"]}
    assert {text: filter_rows(frame, [text])["period"].to_list() for text in conditions} == conditions


@given(MARKUP)
def test_markdown_cell_is_parsed_as_its_text(text):
    markdown = format_markdown(pl.DataFrame({f"h{text}": [text], "n": [1]}))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in cells for child in children} == {"text"}
    actual = ["".join(child.content for child in children) for children in cells]
    assert actual == [format_cell(f"h{text}").strip(), "n", format_cell(text).strip(), "1"]


def test_latex_escapes_special_characters():
    frame = pl.DataFrame({"a_b": ["[1] \\input{x} 5% & $#~^--", None], "n": [-0.256, 2.0]})
    assert format_latex(frame, 2).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & n \\",
        r"\midrule",
        r"{[}1{]} \textbackslash{}input\{x\} 5\% \& \$\#\textasciitilde{}\textasciicircum{}-{}- & $-$0.26 \\",
        r" & 2.00 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_csv_escapes_formula_in_header():
    rows = csv.reader(io.StringIO(format_csv(pl.DataFrame({"=a,b": ["@c"], "-1": [-2]}))))
    assert list(rows) == [["'=a,b", "-1"], ["'@c", "-2"]]


def test_progress_log_gives_completions_and_elapsed_time():
    lines, times = [], iter([0, 1, 16, 17, 75, 76, 80])
    log_progress = ProgressLogger(lines.append, lambda: next(times))
    for completed in (0, 1, 2, 3, 4, 4, 0):
        log_progress("Counting", completed, 4)
    assert lines == [
        "Counting: 0 of 4",
        "Counting: 2 of 4, after 0:00:16",
        "Counting: 4 of 4, done in 0:01:15",
        "Counting: 0 of 4",
    ]
