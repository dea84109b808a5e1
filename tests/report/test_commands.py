"""`dissensus report`, `dissensus compare`, and the figures of `dissensus simulate`."""

import copy
import io
import struct
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from dissensus import InputError, open_run
from dissensus.report.comparison import compare_runs
from tests.report.runs import modify_run, replace_series


def test_report_exports_all_figures_without_modifying_store(cli, demo_store, demo_run, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in (demo_store / "runs").rglob("*")}
    process = cli("report", "--out", demo_store, "--period", "2003", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (0, ""), process.stderr
    directory = tmp_path / "dissensus-report"
    assert (directory / "report.html").read_bytes() == (
        demo_store / "runs" / demo_run.run_id / "report.html"
    ).read_bytes()
    assert {"polarization", "mean_variance", "f1", "salience", "entropy"} <= set(demo_run.figure_names)
    for name in demo_run.figure_names:
        path = directory / "figures" / name
        width = float(ElementTree.parse(path.with_suffix(".svg")).getroot().get("width"))
        assert struct.unpack(">I", path.with_suffix(".png").read_bytes()[16:20])[0] == pytest.approx(
            width * 300 / 72, abs=1
        )
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert pl.read_csv(path.with_suffix(".csv")).height
    assert set(pl.read_csv(directory / "figures" / "terms.csv")["period"]) == {2003}
    assert "Shown for left and right in 2003." in (directory / "figures" / "captions.txt").read_text()
    assert before == {path: path.stat().st_mtime_ns for path in (demo_store / "runs").rglob("*")}


def test_report_rejects_invalid_output_directory(cli, demo_store, demo_run, tmp_path):
    (tmp_path / "file").touch()
    expected_errors = {
        demo_store / "runs" / demo_run.run_id: "never changed",
        "s3://bucket/a": "not a URL",
        "file": "Cannot write",
    }
    for directory, message in expected_errors.items():
        process = cli("report", "--out", demo_store, "--to", directory, cwd=tmp_path)
        assert process.returncode == 2
        assert message in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_compare_accepts_store_and_run_urls(cli, demo_store, demo_run, tmp_path):
    process = cli(
        "compare", demo_store, demo_store / "runs" / demo_run.run_id, "--format", "csv", cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    table = pl.read_csv(io.StringIO(process.stdout))
    assert set(table["run"]) == {demo_store.name, demo_run.run_id}
    run_rows = table.filter(run=demo_run.run_id)
    stored = demo_run.frame("polarization").filter(measure="new_speaker_accuracy").sort("period_order")
    assert run_rows.filter(measure="new_speaker_accuracy")["value"].to_list() == stored["value"].to_list()
    assert (
        run_rows.filter(measure="entropy")["value"].to_list()
        == demo_run.frame("dimensionality")["entropy"].to_list()
    )
    assert "Before you compare" not in process.stderr
    assert (
        f"in a simulated legislature ({demo_run.run_id}), which is within their intervals." in process.stderr
    )
    directory = tmp_path / "dissensus-comparison"
    assert (directory / "comparison.csv").read_text() == process.stdout
    assert {path.stem for path in directory.rglob("*.pdf")} == {
        "polarization",
        "effective_dimensions",
        "entropy",
    }


def test_compare_runs_warns_about_incomparable_levels(demo_run):
    size = demo_run.manifest["speeches"]["training_size"]
    other = modify_run(demo_run, speeches={"training_size": 20, "bodies": ["uk-lords"]})
    other.manifests["speeches"]["settings"]["speeches"].update(bigrams=True, top_terms=3)
    other.manifests["votes"]["settings"]["votes"]["preset"] = "paper"
    for analysis, manifest in other.manifests.items():
        manifest["tables"]["vocabulary"] = copy.copy(demo_run.manifests[analysis]["tables"]["vocabulary"])
    training, bodies, bigrams, preset = compare_runs({"a": demo_run, "b": other}).warnings
    assert f"(a: {size:,}; b: 20)" in training
    assert training.endswith("--set speeches.training_size=20.")
    assert "b: the House of Lords" in bodies
    assert bigrams.startswith("speeches.bigrams differs (a: false; b: true)")
    assert preset.startswith("votes.preset differs (a: none; b: paper)")
    assert not any(
        "training" in warning for warning in compare_runs({"a": demo_run, "b": other}, "leave_out").warnings
    )


@pytest.mark.parametrize(
    ("analysis", "section", "name", "value", "expected"),
    [
        ("speeches", "metadata", "speaker_documents", 99, "speaker_documents differs (a: "),
        ("speeches", "metadata", "document_tokens", 999, "The document length differs (a: "),
        (
            "speeches",
            "metadata",
            "pairs",
            [{"office_training_size": 11}],
            "office_training_size differs (a: ",
        ),
        ("speeches", "settings", "group", "sex", "speeches.group differs (a: party; b: sex)"),
        ("speeches", "settings", "within", ["party"], "speeches.within differs (a: none; b: party)"),
        ("speeches", "settings", "filter", {"sex": ["F"]}, "speeches.filter differs (a: none; b: sex is F)"),
        (
            "speeches",
            "settings",
            "solver",
            "scikit-learn",
            "speeches.solver differs (a: batched; b: scikit-learn)",
        ),
        (
            "votes",
            "settings",
            "filter",
            {"issue": "nuclear"},
            "votes.filter differs (a: none; b: issue matches",
        ),
    ],
)
def test_compare_runs_warns_about_each_difference(demo_run, analysis, section, name, value, expected):
    manifests = copy.deepcopy(demo_run.manifests)
    manifest = manifests[analysis]
    (manifest if section == "metadata" else manifest["settings"])[analysis][name] = value
    comparison = compare_runs({"a": demo_run, "b": replace(demo_run, manifests=manifests)})
    assert [warning[: len(expected)] for warning in comparison.warnings] == [expected]
    assert comparison.answer.endswith("but the runs differ in ways that move these levels.")


def test_compare_runs_warns_about_entropy_of_released_run_without_drift(demo_run):
    manifests = copy.deepcopy(demo_run.manifests)
    manifests["votes"]["votes"]["diagnostics"]["drift"] = False
    released = open_run(Path(__file__).parents[1] / "store" / "version-1")
    warnings = compare_runs({"old": released, "new": replace(demo_run, manifests=manifests)}).warnings
    assert "The definition of entropy differs (old: version 0.1; new: current)" in " ".join(warnings)
    assert "votes.drift differs" not in " ".join(warnings)


def test_compare_runs_answers_over_shared_periods(demo_run):
    def build_series(body, **values):
        rows = ({"period": period, "value": value} for period, value in values.items())
        return replace_series(demo_run, *rows, metadata={"bodies": [body]})

    runs = {"a": build_series("uk-lords", A=0.9, B=0.6, C=0.62), "b": build_series("uk-lords", B=0.8, C=0.84)}
    comparison = compare_runs(runs)
    assert comparison.title == "Comparing the House of Lords (a) and the House of Lords (b)"
    assert comparison.answer == (
        "Over the 2 periods that all runs share, the mean of new-speaker accuracy is 0.82 in the House of Lords (b) "
        "and 0.61 in the House of Lords (a)."
    )


def test_compare_runs_selects_shared_measure(demo_run):
    speech_accuracy_run = replace_series(
        demo_run, *({"period": period, "measure": "speech_accuracy"} for period in "AB")
    )
    comparison = compare_runs({"a": demo_run, "b": speech_accuracy_run})
    assert set(comparison.table["measure"]) == {"speech_accuracy"}
    assert b"b: left and right" in comparison.figures["polarization"].render("svg")
    with pytest.raises(InputError, match="Not every run has leave_out"):
        compare_runs({"a": demo_run, "b": speech_accuracy_run}, "leave_out")
    with pytest.raises(InputError, match="nothing to compare"):
        compare_runs({"a": modify_run(demo_run, analyses=["votes"]), "b": speech_accuracy_run})
    with pytest.raises(InputError, match="from 2 to 8"):
        compare_runs({"a": demo_run})


def test_simulate_exports_separation_and_noise_figures(cli, tmp_path):
    choices = ("--variant", "released", "--separation", 0.02, "--separation", 0.1, "--noise", 0.5)
    process = cli("simulate", *choices, "--to", tmp_path)
    assert process.returncode == 0, process.stderr
    assert "Simulating parliaments: " in process.stderr
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {"separation", "noise"}
    for accuracy in pl.read_csv(tmp_path / "separation.csv")["accuracy"]:
        assert f"{accuracy:.4f}" in process.stdout
    assert "Probability of the right-wing party" in (tmp_path / "noise.svg").read_text()
