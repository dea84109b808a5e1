"""Test that a small run of `dissensus run` starts no worker process, and that no process outlives the command."""

import signal
from types import SimpleNamespace

import psutil
import pytest

import dissensus
from dissensus.settings import load_settings
from dissensus.tasks.executor import MAX_SMALL_RUN_BYTES, can_run_in_process
from validation.runs import PROBE_ENVIRONMENT, RunProcess, assert_same_tables


@pytest.mark.parametrize(
    ("assignments", "size", "votes", "expected"),
    [
        ([], MAX_SMALL_RUN_BYTES, None, True),
        ([], MAX_SMALL_RUN_BYTES + 1, None, False),
        ([], 1, "votes", False),
        ([], None, "votes", True),
        (["cluster.workers=2"], None, "votes", False),
        (["cluster.workers=1"], 1, None, False),
        (["speeches.boosted=true"], 1, None, False),
        (["speeches.solver=scikit-learn"], 1, None, False),
    ],
)
def test_can_run_in_process(assignments, size, votes, expected):
    speeches = size and SimpleNamespace(inventory=SimpleNamespace(sources=[SimpleNamespace(size=size)]))
    context = SimpleNamespace(settings=load_settings(None, assignments), speeches=speeches, votes=votes)
    assert can_run_in_process(context) is expected


def test_small_run_uses_threads_on_loopback_and_equals_measure_speeches(parliament, tmp_path):
    parliament.write_parquet(tmp_path / "speeches.parquet")
    process = RunProcess(
        *("--speeches", tmp_path / "speeches.parquet", "--out", tmp_path / "out"),
        variables=PROBE_ENVIRONMENT | {"PROBE_LOG": str(tmp_path / "addresses"), "PREFECT_API_URL": ""},
    )
    for line in process.stderr:
        if line.startswith("Measuring periods"):
            break
    commands = [child.cmdline()[-2] for child in psutil.Process(process.pid).children()]
    exit_code, stderr = process.wait_for_exit()
    assert exit_code == 0, stderr
    assert commands == ["dissensus.flows.local"]
    hosts = {line.split(" ")[1] for line in (tmp_path / "addresses").read_text().splitlines()}
    assert hosts <= {"127.0.0.1", "::1", "localhost"}
    run = dissensus.open_run(tmp_path / "out")
    assert_same_tables(run, dissensus.measure_speeches(parliament), ["polarization", "speech_scores"])


def test_interrupt_while_workers_start_leaves_no_process(parliament, tmp_path):
    parliament.write_parquet(tmp_path / "speeches.parquet")
    process = RunProcess(
        *("--speeches", tmp_path / "speeches.parquet", "--out", tmp_path / "out", "--set=cluster.workers=1"),
        variables={"PREFECT_API_URL": ""},
    )
    process.wait_for_condition(lambda: len(psutil.Process(process.pid).children()) > 2)
    process.send_signal(signal.SIGINT)
    exit_code, stderr = process.wait_for_exit()
    assert exit_code and "Traceback" not in stderr
    assert not (tmp_path / "out" / "latest.json").exists()
