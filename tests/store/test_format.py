"""Compatibility with stores that a released version wrote.

`version-1` was written by commit 717c5c4, which defined store format 1.

`release-0.1.0/store` was written by commit 4ea9882 from the simulated files in `input`. Its first run has
both analyses and pins the vocabulary; its second adds the speeches of 2005. `cache/` and `report.html` are omitted.
"""

import io
import json
import shutil
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest

from dissensus import InputError, open_run
from dissensus.store.runs import FORMAT_VERSION

FIXTURE = Path(__file__).with_name("release-0.1.0")
FIRST_RUN, SECOND_RUN = sorted(path.name for path in (FIXTURE / "store" / "runs").iterdir())


@pytest.fixture
def store_copy(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "copy") / "store"


def parse_csv_output(process):
    assert process.returncode == 0, process.stderr
    return pl.read_csv(io.StringIO(process.stdout))


@pytest.mark.parametrize(("run_id", "table_count"), [(FIRST_RUN, 25), (SECOND_RUN, 12)])
def test_open_run_reads_every_stored_table(run_id, table_count):
    run = open_run(FIXTURE / "store", run_id)
    paths = {path.stem: path for path in (FIXTURE / "store" / "runs" / run_id).glob("*.parquet")}
    assert run.manifest["format_version"] == 1
    assert sorted(run.table_names) == sorted(paths) and len(paths) == table_count
    for name, path in paths.items():
        assert run.table(name).equals(pq.read_table(path)), name


def test_open_run_reads_first_store_of_format_1():
    store = Path(__file__).with_name("version-1")
    run = open_run(store)
    paths = sorted(store.glob("runs/*/*.parquet"))
    assert sorted(run.table_names) == sorted(path.stem for path in paths) and len(paths) == 23
    assert all(run.table(path.stem).equals(pq.read_table(path)) for path in paths)
    assert "New-speaker accuracy is" in run.report()


def test_report_combines_latest_run_of_each_analysis(cli, tmp_path):
    process = cli("report", "--out", FIXTURE / "store", "--to", tmp_path)
    assert process.returncode == 0, process.stderr
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"Speeches: run {SECOND_RUN}" in html and f"Votes: run {FIRST_RUN}" in html
    assert "New-speaker accuracy is" in html
    assert {"polarization", "outside", "ideal_points"} <= {
        path.stem for path in tmp_path.glob("figures/*.pdf")
    }


def test_diff_reports_added_period(cli):
    changes = parse_csv_output(cli("diff", "--out", FIXTURE / "store", "--format", "csv"))
    assert changes.select("period", "change", "cause").unique().rows() == [(2005, "new", "input")]


def test_compare_lists_series_of_both_runs(cli, tmp_path):
    urls = [FIXTURE / "store" / "runs" / FIRST_RUN, FIXTURE / "store"]
    table = parse_csv_output(cli("compare", *urls, "--format", "csv", "--to", tmp_path))
    assert sorted(table.group_by("run", "measure").len().rows()) == [
        (FIRST_RUN, "effective_dimensions", 2),
        (FIRST_RUN, "entropy", 2),
        (FIRST_RUN, "new_speaker_accuracy", 4),
        ("store", "effective_dimensions", 2),
        ("store", "entropy", 2),
        ("store", "new_speaker_accuracy", 5),
    ]


def test_run_reuses_pinned_vocabulary_and_preserves_earlier_runs(cli, store_copy):
    arguments = ["--speeches", "input/200*.parquet", "--out", "store", "--set", "cluster.workers=1"]
    settings = ["--set", "speeches.folds=3", "--set", "speeches.vocabulary_from=pinned"]
    process = cli("run", *arguments, *settings, cwd=store_copy.parent)
    assert process.returncode == 0, process.stderr
    run = open_run(store_copy)
    assert run.run_id > SECOND_RUN
    assert run.manifest["speeches"]["vocabulary_from"] == run.manifests["votes"]["run_id"] == FIRST_RUN
    assert run.table("vocabulary").equals(open_run(store_copy, FIRST_RUN).table("vocabulary"))
    assert [path.name for path in (store_copy / "locks").iterdir()] == ["3.json"]
    for path in FIXTURE.glob("store/runs/*/*"):
        assert (store_copy.parent / path.relative_to(FIXTURE)).read_bytes() == path.read_bytes()
    process = cli("diff", "--out", store_copy)
    assert process.returncode == 0
    assert "encoding" not in process.stdout + process.stderr


def test_commands_reject_newer_format_version(cli, store_copy):
    for manifest in store_copy.glob("runs/*/manifest.json"):
        manifest.write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=f"store format {FORMAT_VERSION + 1}.*Upgrade"):
        open_run(store_copy)
    for command in (["run", "--votes", FIXTURE / "input" / "votes.parquet"], ["prune"]):
        process = cli(*command, "--out", store_copy)
        assert process.returncode == 2 and "Upgrade dissensus" in process.stderr
    assert sorted(path.name for path in store_copy.glob("runs/*")) == [FIRST_RUN, SECOND_RUN]
