import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from dissensus.errors import FitError
from dissensus.simulation.votes import simulate_chamber
from dissensus.store.schemas.votes import VOTE_TABLES
from dissensus.votes.inference import advi, nuts
from validation.votes_recovery import (
    compute_recovery_metrics,
    fit_vote_table,
    pivot_dimensions,
    simulate_two_parties,
)

TRUTH = simulate_chamber(voters=50, periods=6, roll_calls=80, intensity=5, drift=0.1, seed=3)
SMALL_VOTES = simulate_chamber(voters=20, periods=2, roll_calls=30, dimensions=1, blocs=2, intensity=2).votes


@pytest.fixture(scope="module")
def default_result():
    return fit_vote_table(TRUTH.votes)


def validate_tables(result):
    for table in VOTE_TABLES:
        if not table.name.startswith("dimension_"):
            assert set(table.validate_frame(result.tables[table.name]).columns) == set(
                result.tables[table.name].columns
            )
    json.dumps(result.diagnostics, allow_nan=False)
    return result.tables


def test_fit_recovers_simulated_parameters(default_result):
    metrics = compute_recovery_metrics(TRUTH, validate_tables(default_result))
    assert metrics["dimensions"] == default_result.diagnostics["n_dimensions"] == 2
    assert (
        min(metrics["salience_r"], metrics["ideal_point_r"], metrics["position_r"], metrics["bloc_agreement"])
        > 0.9
    )


def test_fit_intervals_are_calibrated(default_result):
    metrics = compute_recovery_metrics(TRUTH, default_result.tables)
    assert 0.85 <= metrics["position_coverage"] <= 0.97
    # Six independent salience values are too few to estimate coverage. These are their RMS z-score's 95% bounds.
    assert 0.45 <= metrics["salience_rms_z"] <= 1.55


@pytest.mark.parametrize("case", ["isolated voter", "disconnected eras"])
def test_fit_finds_one_dimension_in_disconnected_votes(case):
    truth = simulate_chamber(voters=40, periods=4, roll_calls=100, dimensions=1, blocs=2, seed=5)
    votes, positions = truth.votes, truth.compute_positions()
    if case == "isolated voter":
        votes = pl.concat([votes, votes.head(1).with_columns(roll_call=pl.lit("x"), voter=pl.lit("x"))])
    else:
        votes, positions = (
            frame.with_columns(voter=pl.concat_str("voter", pl.col(period) > "2002"))
            for frame, period in ((votes, "session"), (positions, "period"))
        )
    result = fit_vote_table(votes, holdout=0)
    assert result.diagnostics["n_dimensions"] == 1
    joined = result.tables["positions"].join(positions, on=["period", "voter"])
    assert joined.group_by("period").agg(r=pl.corr("position", "position_right").abs())["r"].min() > 0.95


def test_fit_detects_late_dimension_with_turnover():
    truth = simulate_chamber(
        voters=50, periods=10, roll_calls=80, late_dimension=True, turnover=0.3, abstentions=False, seed=1
    )
    tables = validate_tables(fit_vote_table(truth.votes))
    late_salience = pivot_dimensions(tables["salience"], "period", "mean")[:, 1:]
    assert late_salience[:5].max() < 0.035 and late_salience[5:].min() > 0.3
    expected = set(truth.votes.select("session", "voter").rows())
    assert set(tables["positions"].select("period", "voter").rows()) == expected
    assert tables["positions"]["n_votes"].sum() == truth.votes.height
    assert tables["holdout_predictions"]["p_abstain"].max() == 0
    assert set(tables["holdout_f1"]["label"]) == {"no", "yes", "macro"}


def test_fit_tables_are_mutually_consistent(default_result):
    tables = default_result.tables
    np.testing.assert_allclose(pivot_dimensions(tables["salience"], "period", "mean").sum(axis=1), 1)
    assert np.all(np.diff(pivot_dimensions(tables["salience"], "period", "mean").sum(axis=0)) < 0)
    for _, density in tables["ideal_point_density"].group_by("dimension"):
        assert np.trapezoid(density["density"], density["ideal_point"]) == pytest.approx(1, abs=0.02)

    roll_calls = tables["roll_calls"].filter(period="2001")
    utilities = (
        pivot_dimensions(tables["ideal_point_paths"].filter(period="2001"), "voter", "mean")
        @ pivot_dimensions(roll_calls, "roll_call", "discrimination").T
    )
    distances = tables["distances"].filter(period="2001", voter="Member 01")["distance"]
    np.testing.assert_allclose(
        distances, np.sqrt(((utilities[1:] - utilities[0]) ** 2).mean(axis=1)), atol=0.4
    )

    weighted = tables["ideal_point_paths"].join(
        tables["positions"].select("period", "voter", "n_votes"), on=["period", "voter"]
    )
    means = weighted.group_by("voter", "dimension").agg(pl.col("mean").dot("n_votes") / pl.sum("n_votes"))
    np.testing.assert_allclose(
        *(pivot_dimensions(table, "voter", "mean") for table in (means, tables["ideal_points"])), atol=1e-4
    )
    draws = (
        tables["position_draws"]
        .group_by("period", "voter")
        .agg(pl.mean("position"), pl.len())
        .sort("period", "voter")
    )
    assert set(draws["len"]) == {200}
    np.testing.assert_allclose(draws["position"], tables["positions"]["position"], atol=1e-9)

    bloc = dict(TRUTH.blocs.rows())
    for voter, other, probability in (
        tables["similarity"].select("voter", "other", "same_bloc_probability").rows()[::49]
    ):
        assert bloc[voter] == bloc[other] and probability > 0.5
    assert default_result.salient_loadings.columns == ["roll_call", "period", "description", "1", "2"]


def test_roll_call_parameters_reproduce_vote_shares(default_result):
    roll_calls = default_result.tables["roll_calls"].filter(period="2006")
    utilities = (
        pivot_dimensions(roll_calls, "roll_call", "discrimination")
        @ pivot_dimensions(
            default_result.tables["ideal_point_paths"].filter(period="2006"), "voter", "mean"
        ).T
    )
    cutpoints = roll_calls.filter(dimension=1).sort("roll_call")
    shares = (
        TRUTH.votes.filter(session="2006")
        .group_by("roll_call")
        .agg(no=(pl.col("vote") == "no").mean())
        .sort("roll_call")
    )
    expected = (1 / (1 + np.exp(utilities - cutpoints["lower_cutpoint"].to_numpy()[:, None]))).mean(axis=1)
    assert np.abs(expected - shares["no"].to_numpy()).mean() < 0.03


def test_fit_follows_party_switcher():
    result = fit_vote_table(simulate_two_parties(party_line_shares=[0.7] * 4, switch_period=2), holdout=0)
    positions = validate_tables(result)["positions"]
    switcher, gaps = (
        positions.filter(voter="Member 00"),
        result.tables["party_polarization"].filter(measure="gap"),
    )
    assert switcher["party"].to_list() == ["Blue", "Blue", "Red", "Red"]
    assert result.tables["shifts"].select("voter", "previous_period", "period").rows() == [
        ("Member 00", "2002", "2003")
    ]
    assert abs(result.tables["shifts"]["change"].item()) > 0.75 * gaps["value"].mean()
    blocs = result.tables["period_blocs"].filter(pl.col("voter").is_in(["Member 00", "Member 02"]))
    assert blocs.group_by("period").agg(pl.n_unique("bloc")).sort("period")["bloc"].to_list() == [1, 1, 2, 2]


def test_fixed_model_has_constant_paths():
    tables = validate_tables(fit_vote_table(SMALL_VOTES, holdout=0, drift=False))
    paths = tables["ideal_point_paths"].join(tables["ideal_points"], on=["voter", "dimension"])
    np.testing.assert_allclose(paths["mean"], paths["mean_right"], atol=1e-4)


def test_party_gap_does_not_follow_agenda():
    tables = fit_vote_table(simulate_two_parties(party_line_shares=[0.15, 0.9]), holdout=0).tables
    first, second = tables["party_polarization"].filter(measure="gap")["value"]
    assert first == pytest.approx(second, rel=0.15)
    first, second = tables["party_cohesion"].filter(party="Red")["rice_index"]
    assert second > first + 0.2


def test_voter_with_one_vote_is_thin_uncertain_and_no_neighbour():
    single_vote = SMALL_VOTES.head(1).with_columns(voter=pl.lit("visitor"))
    tables = fit_vote_table(pl.concat([SMALL_VOTES, single_vote]), holdout=0).tables
    assert tables["positions"].filter("thin")["voter"].to_list() == ["visitor"]
    widths = tables["positions"].select("voter", width=pl.col("high") - pl.col("low")).sort("width")
    assert widths["voter"][-1] == "visitor" and widths["width"][-1] > 2 * widths["width"].median()
    assert "visitor" not in tables["similarity"]["other"]


def test_fit_reports_no_conflict_for_random_votes():
    votes = simulate_chamber(voters=30, periods=1, roll_calls=40, dimensions=1, intensity=0).votes
    result = fit_vote_table(votes, holdout=0)
    assert result.notices[0].startswith("No line of conflict")
    assert validate_tables(result)["period_blocs"].is_empty()
    assert result.tables["blocs"]["bloc"].null_count() == 30


def test_fit_is_invariant_to_row_order_and_thread_count(default_result):
    shuffled = fit_vote_table(TRUTH.votes.sample(fraction=1, shuffle=True, seed=5), thread_count=2)
    for name, table in default_result.tables.items():
        assert_frame_equal(shuffled.tables[name], table, check_exact=True)


def test_explicit_holdout_does_not_leak_into_predictions():
    key = ["roll_call", "voter"]
    votes = SMALL_VOTES.with_columns(pl.col("vote").replace("abstain", "no")).with_row_index()
    is_held_out = pl.col("index") % 17 == 0
    changed = votes.with_columns(vote=pl.when(is_held_out).then(pl.lit("abstain")).otherwise("vote"))
    first, second = (
        fit_vote_table(variant, holdout_table=votes.filter(is_held_out)[key]).tables
        for variant in (votes, changed)
    )
    assert first["holdout_predictions"].height == votes.filter(is_held_out).height
    assert_frame_equal(
        *(variant["holdout_predictions"].drop("vote") for variant in (first, second)), check_exact=True
    )


def test_sampled_holdout_does_not_leak_into_predictions(monkeypatch):
    monkeypatch.setattr(
        "dissensus.votes.data.sample_holdout", lambda vote, *_: np.arange(len(vote)) % 17 == 0
    )
    first = fit_vote_table(SMALL_VOTES).tables["holdout_predictions"]
    key = pl.concat_str("roll_call", "voter")
    changed_vote = (
        pl.when(key.is_in(first.select(key).to_series().implode())).then(pl.lit("no")).otherwise("vote")
    )
    second = fit_vote_table(SMALL_VOTES.with_columns(vote=changed_vote)).tables["holdout_predictions"]
    assert_frame_equal(first.drop("vote"), second.drop("vote"), check_exact=True)


@pytest.mark.parametrize(
    "votes",
    [
        pytest.param(SMALL_VOTES.filter(pl.col("voter") <= "Member 03"), id="three voters"),
        pytest.param(SMALL_VOTES.filter(pl.col("roll_call") <= "2001-0007"), id="seven roll calls"),
        pytest.param(SMALL_VOTES.filter(pl.col("roll_call") <= "2002-0001"), id="a period of one roll call"),
        pytest.param(
            SMALL_VOTES.with_columns(vote=pl.when(session="2001").then(pl.lit("yes")).otherwise("vote")),
            id="a unanimous period",
        ),
        pytest.param(
            SMALL_VOTES.filter((pl.col("session") == "2001") | (pl.col("voter") == "Member 01")),
            id="a period of one voter",
        ),
        pytest.param(
            SMALL_VOTES.with_columns(voter=pl.concat_str("voter", "session")), id="complete turnover"
        ),
        pytest.param(
            SMALL_VOTES.with_columns(pl.col("vote").replace("no", "abstain")), id="only yes and abstain"
        ),
        pytest.param(
            SMALL_VOTES.with_columns(
                vote=pl.when(party="Bloc 1").then(pl.lit("yes")).otherwise(pl.lit("no"))
            ),
            id="perfect party discipline",
        ),
        pytest.param(
            SMALL_VOTES.with_columns(
                pl.lit(None, pl.String).alias(name) for name in ("body", "voter_name", "party", "description")
            ),
            id="null optional columns",
        ),
    ],
)
def test_fit_returns_valid_tables_for_edge_cases(votes):
    assert validate_tables(fit_vote_table(votes))["positions"]["n_votes"].sum() == votes.height


def test_fit_predicts_fully_held_out_period():
    holdout_table = SMALL_VOTES.filter(session="2002")
    assert (
        validate_tables(fit_vote_table(SMALL_VOTES, holdout_table=holdout_table))[
            "holdout_predictions"
        ].height
        == holdout_table.height
    )


def test_advi_raises_after_max_rounds(monkeypatch):
    monkeypatch.setattr(advi, "TOLERANCE", 0.001)
    monkeypatch.setattr(advi, "MAX_ROUNDS", 2)
    with pytest.raises(FitError, match=r"did not converge in 40 iterations: the last round changed the \w+"):
        fit_vote_table(SMALL_VOTES, holdout=0)


def test_paper_preset_keeps_all_dimensions_and_reports_no_convergence():
    result = fit_vote_table(SMALL_VOTES, preset="paper", dimensions=4, regimes=3)
    assert validate_tables(result)["salience"]["dimension"].max() == 4
    assert result.diagnostics["converged"] is result.diagnostics["drift"] is False
    assert "not converged" in result.notices[0]


def test_nuts_rejects_unconverged_chains(monkeypatch):
    monkeypatch.setattr(nuts, "WARMUP_ITERATIONS", 20)
    monkeypatch.setattr(nuts, "ATTEMPTS", ((10, 0.8),))
    monkeypatch.setattr(nuts, "MAX_DIVERGENT_SHARE", 1)
    with pytest.raises(FitError, match="NUTS did not converge in 4 chains of 10 draws: R-hat reaches"):
        fit_vote_table(SMALL_VOTES, method="nuts", regimes=3)


def test_nuts_matches_advi():
    advi_result, nuts_result = (
        fit_vote_table(SMALL_VOTES, thread_count=2, method=method, regimes=3) for method in ("advi", "nuts")
    )
    assert nuts_result.diagnostics["effective_sample_size"] > 50
    first, second = advi_result.tables["positions"], validate_tables(nuts_result)["positions"]
    assert abs(np.corrcoef(first["position"], second["position"])[0, 1]) > 0.99
    assert 0.75 < (first["sd"] / second["sd"]).median() < 1.25
