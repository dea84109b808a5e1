import subprocess
import sys
from collections import Counter
from datetime import date

import numpy as np
import polars as pl
import pytest

from dissensus.report.data import RunData
from dissensus.report.methods import build_methods_paragraphs
from dissensus.report.summary import summarize_run
from tests.report.runs import HTML_INJECTION, add_tables, modify_run, replace_series, replace_tables


def test_summary_reports_last_full_period(demo_run):
    run = replace_series(
        demo_run,
        {"period": "2001", "value": 0.60},
        {"period": "2002", "value": 0.80, "placebo": 0.51},
        {"period": "2002", "value": 0.90, "placebo": 0.66, "measure": "speech_accuracy"},
        {"period": "2003", "value": 0.94, "thin": True},
        {"period": "2004", "value": 0.11, "complete": False},
    )
    first, second, third = summarize_run(run)
    assert first.startswith("In 2002, left and right can be told apart")
    assert "New-speaker accuracy is 0.80 (95% interval 0.75 to 0.85), against a placebo of 0.51" in first
    assert second.startswith(
        "New-speaker accuracy ranges from 0.60 in 2001 to 0.80 in 2002. Over 2 full periods it averages 0.70."
    )
    assert "0.90 in 2002, against a placebo of 0.66" in third


def test_summary_falls_back_to_incomplete_period(demo_run):
    run = replace_series(demo_run, {"period": "7", "complete": False}, {"period": "8", "thin": True})
    assert [finding[:26] for finding in summarize_run(run)] == ["In period 7 (unfinished), "]


@pytest.mark.parametrize(("value", "placebo"), [(0.54, 0.5), (0.6, 0.57), (0.53, 0.42)])
def test_summary_is_inconclusive_if_interval_includes_baseline(demo_run, value, placebo):
    rows = [{"period": period, "value": value, "placebo": placebo} for period in ("2001", "2002")]
    first, second = summarize_run(replace_series(demo_run, *rows))
    assert "cannot be reliably told apart" in first
    assert "in none of them" in second


def test_summary_omits_conclusion_without_placebo(demo_run):
    run = replace_series(demo_run, {"period": "2001", "measure": "speech_accuracy", "placebo": None})
    (finding,) = summarize_run(run)
    assert "speech accuracy is 0.70" in finding
    assert "no placebo" in finding
    assert "told apart" not in finding


def test_summary_reports_transfer_accuracy_below_chance(demo_run):
    def get_summary(year, value, party_b="right"):
        rows = [
            {"period": str(y), "start_date": date(y, 1, 9), "end_date": date(y, 12, 9)}
            for y in (year - 1, year)
        ]
        rows += [rows[1] | {"party_b": party_b, "n_speeches": 9}] * (party_b != "right")
        transfer = rows[-1] | {"measure": "transfer_accuracy", "value": value}
        run = replace_series(demo_run, *rows, transfer, metadata={"bodies": ["uk-lords"]})
        run.manifests["speeches"]["settings"]["speeches"]["governments"] = None
        return " ".join(summarize_run(run))

    assert (
        "on entering 2010, across a change of government. The previous period's model scores 0.30"
        in get_summary(2010, 0.3)
    )
    assert "on entering 2005. The previous" in get_summary(2005, 0.3)
    assert "language of office and not of party" in get_summary(2005, 0.3)
    assert "its interval includes 0.5" in get_summary(2005, 0.48)
    assert "swapped" not in get_summary(2005, 0.52)
    assert "below chance for left and third on entering 2005" in get_summary(2005, 0.3, "third")


def test_summary_reports_breaks_dimensions_blocs_and_scores(demo_run):
    summary = " ".join(summarize_run(demo_run))
    breaks = demo_run.frame("breaks").filter(measure="new_speaker_accuracy")
    assert breaks.height
    for shift in breaks.iter_rows(named=True):
        assert (
            f"from {shift['mean_before']:.2f} to {shift['mean_after']:.2f} after {shift['period']}" in summary
        )
    diagnostics = demo_run.manifest["votes"]["diagnostics"]
    bloc_count = demo_run.frame("period_blocs").filter(period="2007")["bloc"].n_unique()
    assert f"In 2007, the 60 voters form {bloc_count} blocs" in summary
    assert f"macro F1 is {diagnostics['macro_f1']:.2f}" in summary
    assert any(
        "It sets {negative_pole} against {positive_pole}".format_map(row) in summary
        for row in demo_run.frame("dimension_labels").iter_rows(named=True)
    )
    assert "converged" not in summary


def get_first_finding(run, trend, *steps, breaks=()):
    """Return the first finding for a `trend` and `steps`, each (estimate, p-value), and `breaks` after a period."""
    series = {"party_a": "left", "party_b": "right", "measure": "new_speaker_accuracy"}
    periods = [str(2001 + index) for index in range(len(steps) + 1)]
    rows = [("trend", "per decade", periods[0], periods[-1], *trend)] if trend else []
    rows += [
        ("step", period, periods[index], period, *steps[index]) for index, period in enumerate(periods[1:])
    ]
    changes = pl.DataFrame(
        rows, ["kind", "label", "first_period", "period", "estimate", "p_value"], orient="row"
    )
    changes = changes.join(pl.DataFrame(series), how="cross").with_columns(
        period_order=pl.col("period").cast(int), n_periods=2, complete=True, low=-1, high=1
    )
    shifts = [
        series
        | dict.fromkeys(("period", "low", "high"), period)
        | {"mean_before": 0.7, "mean_after": 0.6, "p_value": 0.01}
        for period in breaks
    ]
    tables = {"changes": changes, "breaks": pl.DataFrame(shifts, run.frame("breaks").schema)}
    return summarize_run(replace_series(run, *({"period": period} for period in periods), **tables))[0]


@pytest.mark.parametrize(
    ("trend", "steps", "breaks", "expected"),
    [
        (
            (0.1, 0.01),
            [(0.01, 0.5)] * 2,
            [],
            "rose from 2001 to 2003. New-speaker accuracy changes by +0.100 per decade",
        ),
        ((-0.1, 0.01), [(0.01, 0.5)] * 2, [], "fell from 2001 to 2003"),
        (
            (0.1, 0.06),
            [(0.01, 0.5), (0.2, 0.0001)],
            [],
            "cannot be shown to have risen or fallen from 2001 to 2003",
        ),
        (
            (0.1, 0.06),
            [(0.01, 0.5)] * 2,
            ["2002"],
            "cannot be shown to have risen or fallen from 2001 to 2003",
        ),
        (None, [(-0.05, 0.04)], [], "fell from 2001 to 2002"),
        (None, [(0.3, None)], [], "cannot be shown to have risen or fallen from 2001 to 2002"),
    ],
)
def test_first_finding_depends_on_one_test(demo_run, trend, steps, breaks, expected):
    finding = get_first_finding(demo_run, trend, *steps, breaks=breaks)
    assert finding.startswith(f"Polarization between left and right {expected}")


def test_findings_give_years_of_numbered_periods(demo_run):
    run = replace_series(
        demo_run, {"period": "14", "start_date": date(2019, 12, 3), "end_date": date(2023, 2, 1)}
    )
    assert run.summary()[0].startswith("In period 14 (2019–2023), left and right")


def test_findings_name_group_and_strata(demo_run):
    run = replace_series(
        demo_run, {"period": "2001", "party_a": "F", "party_b": "M"}, metadata={"parties": ["F", "M"]}
    )
    run.manifests["speeches"]["settings"]["speeches"].update(group="sex", within=["party"])
    (finding,) = run.summary()
    assert finding.startswith("In 2001, F and M (sex, within party) can be told apart")
    assert "with groups shuffled" in finding
    html = run.report()
    assert "<h1>Polarization by sex in" in html
    assert "government against opposition" not in html


@pytest.mark.parametrize(
    ("dividing_periods", "expected"),
    [
        (2, "On 1 of 2 topics, left and right can be told apart. By mean accuracy: “tax” (0.60)."),
        (1, "No topic can be shown to divide left and right."),
    ],
)
def test_topic_finding_requires_half_of_periods(demo_run, dividing_periods, expected):
    def build_topic(topic, count):
        rows = ({"period": str(2001 + index), "value": 0.7 if index < count else 0.5} for index in range(4))
        return replace_series(demo_run, *rows).frame("polarization").with_columns(topic=pl.lit(topic))

    topics = pl.concat([build_topic("tax", dividing_periods), build_topic("sport", 0)])
    run = add_tables(replace_series(demo_run, {"period": "2001"}), topic_polarization=topics)
    assert run.summary()[-1].startswith(expected)
    assert run.figure("topic_polarization").rows["topic"].unique(maintain_order=True).to_list() == [
        "tax",
        "sport",
    ]


def test_agreement_finding_leads_with_result_within_parties(joint_run):
    within, chamber = joint_run.summary()[-2:]
    assert within.startswith("Within parties, members' words cannot be shown to predict their votes. ")
    assert (
        "averages 0.20, against a placebo of 0.01. Its 95% interval lies above zero in 0 of 5 periods"
        in within
    )
    assert chamber.startswith("Over the whole chamber, members' words predict their votes. ")
    agreement = joint_run.frame("speech_vote_agreement").with_columns(low=0.05)
    assert (
        "tell more than the party label"
        in add_tables(joint_run, speech_vote_agreement=agreement).summary()[-2]
    )


def test_fit_findings_equal_stored_values(demo_run):
    summary, fit = " ".join(demo_run.summary()), demo_run.frame("vote_fit").filter(level="voter")
    assert (
        f"classifies {np.average(fit['classification'], weights=fit['n_votes']):.1%} of the fitted votes"
        in summary
    )
    counts = Counter(demo_run.frame("surprising_votes")["voter_name"])
    name = min(counts, key=lambda name: (-counts[name], name))
    assert f"most unexpected votes are {name} ({counts[name]})" in summary


def test_methods_state_approximations(demo_run):
    methods = " ".join(build_methods_paragraphs(RunData(demo_run)))
    phrases = (
        "batched solver",
        "best on the test folds",
        "large-sample approximations",
        "not adjusted for multiple",
    )
    phrases += (
        "mean-field",
        "Laplace approximation",
        "truncated at",
        "missing at random",
        "treat this number as known",
    )
    assert [phrase for phrase in phrases if phrase not in methods] == []


def test_summary_reports_standardized_gap_first(demo_run):
    *gaps, dimensions = modify_run(demo_run, analyses=["votes"]).summary()[:3]
    latest = demo_run.frame("dimensionality").filter("complete").row(-1, named=True)
    for finding, measure in zip(gaps, ("standardized_gap", "gap"), strict=True):
        expected = demo_run.frame("party_polarization").filter(period=latest["period"], measure=measure)
        assert "between {party_a} and {party_b} ".format_map(expected.row(0, named=True)) in finding
        assert "is {value:.2f} (90% interval {low:.2f} to".format_map(expected.row(0, named=True)) in finding
    assert f"{latest['effective_dimensions']:.1f} effective dimensions" in dimensions


def test_report_states_absence_of_blocs(demo_run):
    blocs = demo_run.frame("blocs").with_columns(bloc=None, probability=None)
    tables = replace_tables(blocs=blocs, period_blocs=demo_run.frame("period_blocs").clear())
    run = modify_run(demo_run, tables, ["votes"])
    assert "The votes give no evidence of separate blocs." in run.summary()
    assert set(run.figure("ideal_points").rows["group"]) == {"No bloc"}
    assert 'id="bloc_members"' not in run.report()


def test_summary_reports_non_convergence_first(demo_run):
    diagnostics = demo_run.manifest["votes"]["diagnostics"] | {"converged": False}
    run = modify_run(demo_run, analyses=["votes"], votes={"diagnostics": diagnostics})
    assert "has not converged" in run.summary()[0]
    assert "had not converged" in run.report()


def test_summary_reports_outside_correlation_and_other_pairs(three_party_run):
    summary = " ".join(three_party_run.summary())
    correlations = three_party_run.frame("outside_correlations").filter(
        pl.col("party_a") != "=third", measure="new_speaker_accuracy", party_b="right"
    )
    assert f"outside series. Their correlation is {correlations['correlation'].item():.2f}" in summary
    assert "Across 3 pairs of parties" in summary


def test_summary_does_not_import_chart_libraries(demo_store):
    code = f"import sys, dissensus; dissensus.open_run({str(demo_store)!r}).summary(); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"altair", "vl_convert"} & set(modules)


def test_summary_reports_chamber_turnover_terms_and_examples(three_party_run):
    summary, pair = " ".join(three_party_run.summary()), {"party_a": HTML_INJECTION, "party_b": "right"}
    chamber = three_party_run.frame("chamber_polarization").sort("period_order").row(-1, named=True)
    assert (
        "mean accuracy is {value:.2f} (95% interval {low:.2f} to {high:.2f})".format_map(chamber) in summary
    )
    turnover = three_party_run.frame("turnover").filter(**pair)
    adaptation, replacement = (
        turnover.filter(component=name)["estimate"].sum() for name in ("adaptation", "replacement")
    )
    assert f"by {adaptation:+.3f} among continuing members, and by {replacement:+.3f} through" in summary
    terms = three_party_run.frame("terms").filter(period="2005", party="right", **pair).sort("rank")
    assert f"“{terms.filter(pl.col('stability') >= 0.5)['term'][0]}”" in summary
    example = three_party_run.frame("example_speeches").filter(period="2005", party="right", rank=1, **pair)
    assert "{speaker} for right ({date})".format_map(example.row(0, named=True)) in summary


def test_party_map_finding_names_extreme_pairs(three_party_run):
    party_map = (
        three_party_run.frame("party_map")
        .filter(period="2004")
        .sort("party")
        .with_columns(x=pl.Series([0.0, 1.0, 5.0]), y=0)
    )
    expected = f"{HTML_INJECTION} and right are furthest apart, and {HTML_INJECTION} and =third are closest."
    assert expected in " ".join(add_tables(three_party_run, party_map=party_map).summary())
