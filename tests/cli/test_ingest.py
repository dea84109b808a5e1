"""Test `dissensus ingest`."""

import csv
import re

import polars as pl
from typer.testing import CliRunner

from dissensus.cli import app
from dissensus.errors import InputError
from dissensus.io.source import SPEECH_COLUMNS
from tests.io.helpers import build_csv, write_file

TEXTS = ["=1+1", "'=1+1", "- a dash", "@home", "-5", "'-5", "'Tis so", 'Two\n"lines"']
SPEECHES = build_csv(
    [
        ["body", "date", "speaker", "party", "text"],
        *(["Upper House", "2019-03-01", "Member A", "Red", text] for text in TEXTS),
        *[["Upper House", "2020-03-01", "Member A", "Blue", "Hear, hear."]] * 2,
        ["Lower House", "2020-03-02", "Member B", "BLUE ", "Words"],
        ["Lower House", "2020-03-02", "Member B", "Blue", ""],
    ]
)


def invoke_ingest(*arguments):
    result = CliRunner().invoke(app, ["ingest", *map(str, arguments)])
    return result, re.sub(" +", " ", result.stdout)


def test_ingest_prints_summary_without_importing_prefect_or_dask(tmp_path, cli):
    result = cli(
        "ingest", "speeches", write_file(tmp_path / "a.csv", SPEECHES), env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    stdout = re.sub(" +", " ", result.stdout)
    assert result.returncode == 0
    assert "12 read = 11 used + 1 excluded" in stdout
    assert "upper-house 10 1 2019-03-01 2020-03-01" in stdout
    assert "Blue 3 2 2020-03-01 2020-03-02" in stdout
    assert "Blue Red 1" in stdout
    assert "no text 1" in stdout
    assert "A run would stop. The input mixes 2 bodies" in result.stderr
    assert not re.search(r"\| +(prefect|dask|distributed)\b", result.stderr)


def test_ingest_filters_by_body(tmp_path):
    _, stdout = invoke_ingest(
        "speeches", write_file(tmp_path / "a.csv", SPEECHES), "--set", "speeches.body=lower-house"
    )
    assert "another body 10" in stdout


def test_ingest_csv_escapes_formulas_and_round_trips(tmp_path):
    path = write_file(tmp_path / "a.csv", SPEECHES)
    for source, target in (
        (path, "direct.parquet"),
        (path, "out.csv"),
        (tmp_path / "out.csv", "again.parquet"),
    ):
        assert invoke_ingest("speeches", source, "--to", tmp_path / target)[0].exit_code == 0
    direct = pl.read_parquet(tmp_path / "direct.parquet")
    assert direct.schema == SPEECH_COLUMNS
    assert set(direct["text"]) >= set(TEXTS)
    assert direct.equals(pl.read_parquet(tmp_path / "again.parquet"))
    with (tmp_path / "out.csv").open(newline="") as file:
        assert {cell for row in csv.reader(file) for cell in row if cell[:1] in tuple("=+-@")} == {"-5"}


def test_ingest_votes_round_trips(tmp_path):
    path = write_file(tmp_path / "a.csv", "roll_call,description,A,B\n1,=A1,yes,no\n2,Plain,no,\n")
    assert "4 read = 3 used + 1 excluded" in invoke_ingest("votes", path, "--to", tmp_path / "out.csv")[1]
    invoke_ingest("votes", tmp_path / "out.csv", "--to", tmp_path / "again.parquet")
    assert pl.read_parquet(tmp_path / "again.parquet")["description"].to_list() == ["=A1", "=A1", "Plain"]


def test_ingest_malformed_file_exits_2_without_output(tmp_path, cli):
    write_file(tmp_path / "in/a.csv", SPEECHES)
    write_file(tmp_path / "in/b.csv", "date,party,text\n2021-01-01,Red,Sound\n" + '2021-01-01,Red,"Cut')
    existing_output = write_file(tmp_path / "out/all.csv", "earlier")
    result = cli("ingest", "speeches", tmp_path / "in", "--to", existing_output)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "b.csv, line 3" in result.stderr
    assert [path.read_text() for path in existing_output.parent.iterdir()] == ["earlier"]
    assert "12 read" in invoke_ingest("speeches", tmp_path / "in", "--set", "speeches.skip_bad_files=true")[1]


def test_ingest_rejects_output_that_overwrites_input(tmp_path):
    path = write_file(tmp_path / "a.csv", SPEECHES)
    assert isinstance(invoke_ingest("speeches", tmp_path, "--to", path)[0].exception, InputError)
    assert path.read_text() == SPEECHES


def test_ingest_rejects_header_only_file(tmp_path):
    for analysis, header in (("speeches", "date,party,text\n"), ("votes", "roll_call,voter,vote\n")):
        assert "a.csv contains only a header" in str(
            invoke_ingest(analysis, write_file(tmp_path / "a.csv", header))[0].exception
        )
