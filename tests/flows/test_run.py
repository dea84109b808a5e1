"""Test `dissensus demo`, `run` and `show`, and their agreement with the Python functions."""

import functools
import http.server
import json
import os
import subprocess
import sys
import threading

import polars as pl
import pyarrow.parquet as pq
import pytest

import dissensus
from dissensus.store.schemas import ANALYSIS_BY_TABLE
from validation.runs import PROBE_ENVIRONMENT, assert_same_tables, run_in_process


def get_table_names(run, analysis):
    return [name for name in run.table_names if ANALYSIS_BY_TABLE.get(name) == analysis]


def test_demo_recovers_simulated_parameters(demo, demo_store):
    rows = json.loads(demo[1].stdout)
    assert [row["found"] for row in rows[:3]] == [row["truth"] for row in rows[:3]] == ["2008", "2005", "2"]
    assert all(float(row["found"]) >= 0.9 for row in rows[3:])
    assert "report.html" in demo[1].stderr


def test_store_layout_matches_documentation(demo_store):
    latest = json.loads((demo_store / "latest.json").read_text())
    assert latest.keys() == {"run_id", "speeches", "votes"}
    directory = demo_store / "runs" / latest["run_id"]
    manifest = json.loads((directory / "manifest.json").read_text())
    tables = {path.stem: pq.read_metadata(path).num_rows for path in directory.glob("*.parquet")}
    assert tables == {name: table["rows"] for name, table in manifest["tables"].items()}
    inapplicable = ("outside", "chamber", "party_map", "topic")  # The demo has two parties and no topics.
    assert [
        name for name in ANALYSIS_BY_TABLE if not (tables.get(name) or name.startswith(inapplicable))
    ] == []
    assert (directory / "report.html").stat().st_size > 10_000
    for analysis in ("speeches", "votes"):
        read_count = pq.read_metadata(demo_store / "simulated" / f"{analysis}.parquet").num_rows
        excluded = pl.read_parquet(directory / "exclusions.parquet").filter(source=analysis)["count"].sum()
        assert read_count == manifest[analysis]["rows_used"] + excluded


def test_show_writes_only_data_to_stdout(cli, demo_store):
    expected = dissensus.open_run(demo_store).frame("dimensionality")
    as_csv = cli("show", "dimensionality", "--out", demo_store, "--format", "csv").stdout
    assert pl.read_csv(as_csv.encode(), schema=expected.schema).equals(expected)
    assert "holdout_f1" in cli("show", "--out", demo_store).stdout
    missing = cli("show", "polarisation", "--out", demo_store)
    assert missing.returncode == 2 and "polarization" in missing.stderr


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.reverse])
def test_measure_speeches_matches_flow_tables(local_run, parliament, convert):
    run = dissensus.measure_speeches(convert(parliament))
    assert_same_tables(run, local_run, get_table_names(local_run, "speeches"))


def test_fit_votes_matches_flow_tables(local_run, chamber):
    assert_same_tables(
        dissensus.fit_votes(chamber.to_pandas()), local_run, get_table_names(local_run, "votes")
    )


def test_run_is_invariant_to_row_order_file_split_and_worker_count(cli, local_run, parliament, tmp_path):
    shuffled = parliament.sample(fraction=1, shuffle=True, seed=3)
    shuffled[:500].write_csv(tmp_path / "a.csv")
    shuffled[500:].write_parquet(tmp_path / "b.parquet")
    process = cli("run", "--speeches", tmp_path, "--out", tmp_path / "out", "--set", "cluster.workers=1")
    assert process.returncode == 0, process.stderr
    assert_same_tables(
        dissensus.open_run(tmp_path / "out"), local_run, get_table_names(local_run, "speeches")
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--speeches", "no-text.csv"], "no column for text"),
        (["--speeches", "absent.csv"], "absent.csv"),
        (["--speeches", "no-text.csv", "--set", "speeches.fold=3"], "speeches.folds"),
        (["--votes", "votes.csv", "--set", "votes.anchors=Nobody"], "Nobody"),
        ([], "Nothing to read"),
    ],
)
def test_run_exits_2_on_bad_input_before_connecting_to_cluster(
    cli, parliament, chamber, tmp_path, arguments, cause
):
    parliament.drop("text").write_csv(tmp_path / "no-text.csv")
    chamber.write_csv(tmp_path / "votes.csv")
    # Connecting to this address would give exit status 1 and a different message.
    process = cli("run", *arguments, "--set", "cluster.address=tcp://127.0.0.1:9", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    assert cause in process.stderr and len(process.stderr.splitlines()) == 1
    assert not (tmp_path / "dissensus-out" / "latest.json").exists()


def test_run_rejects_or_skips_truncated_file(cli, local_run, inputs, parliament, tmp_path):
    repeated = pl.concat([parliament] * 8).with_columns(speech_id=pl.format("x{}", pl.int_range(pl.len())))
    (tmp_path / "truncated.csv").write_text(
        repeated.write_csv() + 'x,simulated,2001-01-01,2001,a,b,left,,d,"never closed'
    )
    paths = [inputs / "speeches", tmp_path / "truncated.csv"]
    failed = cli("run", *(f"--speeches={path}" for path in paths), "--out", tmp_path / "store")
    assert failed.returncode == 2 and "truncated.csv" in failed.stderr and "Traceback" not in failed.stderr
    assert not (tmp_path / "store" / "runs").exists()
    run = run_in_process(tmp_path / "store", "speeches.skip_bad_files=true", speeches=paths)
    assert_same_tables(run, local_run, get_table_names(local_run, "speeches"))
    assert run.frame("exclusions")["reason"].str.contains("skipped.*truncated.csv").sum() == 1


def test_run_uses_only_loopback_and_stores_no_credentials(cli, inputs, tmp_path):
    class BasicAuthHandler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.headers["Authorization"] == "Basic bWU6aHVudGVyMg==":
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(BasicAuthHandler, directory=inputs)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://me:hunter2@127.0.0.1:{server.server_port}/votes.csv?token=sesame"
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("PREFECT", "DO_NOT"))
        }
        env = inherited | PROBE_ENVIRONMENT | {"PROBE_LOG": str(tmp_path / "addresses")}
        process = cli(
            "run", "--speeches", inputs / "speeches", "--votes", url, "--out", tmp_path / "out", env=env
        )
        server.shutdown()
    assert process.returncode == 0, process.stderr
    events, hosts = zip(
        *(line.split(" ") for line in (tmp_path / "addresses").read_text().splitlines()), strict=True
    )
    assert {"socket.bind", "socket.connect"} <= set(events)
    assert set(hosts) <= {"127.0.0.1", "::1", "localhost"}
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    for secret in ("hunter2", "sesame", os.environ["AWS_SECRET_ACCESS_KEY"]):
        assert secret not in process.stderr and secret.encode() not in stored


def test_cli_import_loads_no_large_dependencies():
    code = "import sys, dissensus, dissensus.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"prefect", "dask", "sklearn", "numba", "scipy", "pandas", "pyarrow"} & set(loaded)
