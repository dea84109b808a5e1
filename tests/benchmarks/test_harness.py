import sys
from dataclasses import replace

import pytest

from benchmarks.__main__ import run_interleaved
from benchmarks.harness import Harness
from benchmarks.results import Record, append_record, format_markdown
from benchmarks.usage import measure_usage

CHILD = "import time\ndata = b'x' * 10**8\nwhile time.process_time() < 0.3: pass\nprint(flush=True); time.sleep(60)"
PARENT = f"""
import subprocess, sys, time
children = [subprocess.Popen([sys.executable, "-c", {CHILD!r}], stdout=subprocess.PIPE) for _ in range(2)]
for child in children:
    child.stdout.readline()
time.sleep(1)
for child in children:
    child.kill()
"""
RECORD = Record(
    "done", wall=10, cpu=19, memory=1, name="paper", scale=1.0, repeat=1, commit="abc", metrics={}
)


def test_measure_usage_includes_unreaped_children(tmp_path):
    usage = measure_usage([sys.executable, "-c", PARENT], tmp_path / "log")
    assert usage.status == "done" and usage.cpu > 0.55 and 0.2 < usage.memory < 0.3


@pytest.mark.parametrize(
    ("code", "timeout", "status"),
    [("raise SystemExit(2)", 60, "failed"), ("import time; time.sleep(60)", 0, "timeout")],
)
def test_measure_usage_reports_status(tmp_path, code, timeout, status):
    assert measure_usage([sys.executable, "-c", code], tmp_path / "log", timeout=timeout).status == status


def record_trials(harness, **fields):
    """Append a record with `fields` for each pending trial, and return the repeat numbers."""
    repeats = []
    for trial in harness.iter_trials("paper"):
        append_record(harness.records_path, replace(RECORD, repeat=trial.repeat, **fields))
        repeats.append(trial.repeat)
    return repeats


def test_iter_trials_resumes_unless_forced(tmp_path):
    assert record_trials(Harness(tmp_path), status="failed") == [1]
    assert record_trials(Harness(tmp_path, repeats=1)) == [1]
    assert record_trials(Harness(tmp_path)) == [2, 3]
    assert record_trials(Harness(tmp_path)) == []
    assert record_trials(Harness(tmp_path, force=True), wall=700) == [1]
    assert [record.wall for record in Harness(tmp_path).load_measurements()["paper"]] == [700]


@pytest.mark.parametrize(
    ("wall", "status", "expected"),
    [
        (15, "done", "1.5 | ≥ 5 | ≥ 10 | MISSED"),
        (60, "done", "6 | ≥ 5 | ≥ 10 | threshold met"),
        (50, "timeout", "5 | ≥ 5 | ≥ 10 | sklearn timed out"),
    ],
)
def test_format_markdown_compares_median_ratio_with_threshold(wall, status, expected):
    product = [replace(RECORD, wall=seconds) for seconds in (9, 10, 40)]
    baseline = [replace(RECORD, name="sklearn", wall=wall, status=status)]
    assert expected in format_markdown({"paper": product, "sklearn": baseline})


def test_format_markdown_omits_thresholds_at_reduced_scale():
    record = replace(RECORD, scale=0.5, wall=10)
    table = format_markdown({"paper": [record], "sklearn": [replace(record, name="sklearn", wall=20)]})
    assert "Value at scale 0.5" in table and table.endswith("against scikit-learn | 2 |")


def test_format_markdown_divides_cpu_times_on_request():
    measurements = {"paper": [RECORD], "sklearn": [replace(RECORD, name="sklearn", wall=70, cpu=38)]}
    assert format_markdown(measurements, use_cpu_time=True).endswith("against scikit-learn | 2 |")


def test_run_interleaved_alternates_cases_and_retains_failure(tmp_path, monkeypatch):
    order = []

    def make_case(name, code):
        def run_case(harness):
            for trial in harness.iter_trials(name):
                order.append(name)
                trial.measure_command([sys.executable, "-c", code])

        return run_case

    monkeypatch.setattr(Harness, "build_demo_store", lambda _: None)
    programs = {"a": "", "failing": "raise SystemExit(1)", "b": ""}
    run_interleaved(
        {name: make_case(name, code) for name, code in programs.items()}, Harness(tmp_path, repeats=2)
    )
    assert order == ["a", "failing", "b", "a", "b"]
    assert Harness(tmp_path).load_measurements()["failing"][-1].status == "failed"
