from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.spatial.distance import pdist
from scipy.stats import invgamma, logistic, norm

from dissensus.settings.votes import VoteSettings
from dissensus.simulation.votes import simulate_chamber
from dissensus.votes import build_chamber
from dissensus.votes.paths import Paths
from dissensus.votes.posterior import identify_draws, summarize_draws
from dissensus.votes.summaries import blocs, distances, parties, positions
from dissensus.votes.summaries.dimensions import build_ideal_points_table, build_poles_table
from dissensus.votes.summaries.linking import link_positions
from dissensus.votes.summaries.probabilities import VotePredictor

VOTES = simulate_chamber(voters=20, periods=2, roll_calls=30).votes


def summarize_synthetic_draws(votes=VOTES, **settings):
    """Return the tables of 40 draws for `votes`, in which ideal points increase with the voter's number."""
    chamber = build_chamber(votes, VoteSettings(**settings), 1)
    rng = np.random.default_rng(0)
    draws = {
        "point": rng.normal(np.linspace(0, 2, 20)[:, None] ** 2, 0.02, (40, 20, 1)),
        "roll_call": rng.normal(rng.normal(size=(60, 2)), 0.02, (40, 60, 2)),
        "log_weight": np.zeros((40, 2, 1)),
        "stick": np.zeros((40, 0)),
        "centre": np.zeros((40, 1, 1)),
        "log_spread": np.zeros((40, 1)),
    }
    posterior = identify_draws(chamber, draws, chamber.build_paths().voter)
    geometry = positions.compute_geometry(chamber, posterior.paths, posterior.discriminations)
    with ThreadPoolExecutor(1) as executor:
        return {
            "ideal_points": build_ideal_points_table(chamber, posterior),
            "poles": build_poles_table(chamber, posterior),
            "positions": positions.build_positions_table(chamber, geometry.positions),
            "distances": distances.build_distances_table(chamber, geometry.points, executor),
        }


@pytest.mark.parametrize(
    ("anchors", "positive", "negative"),
    [
        ([], "Member 20", "Member 01"),
        (["Member 20"], "Member 20", "Member 01"),
        (["Member 01"], "Member 01", "Member 20"),
    ],
)
def test_signs_follow_anchor_or_skewness(anchors, positive, negative):
    tables = summarize_synthetic_draws(anchors=anchors)
    for name in ("ideal_points", "positions"):
        assert tables[name].filter(voter=positive)["low"].min() > 0
        assert tables[name].filter(voter=negative)["high"].max() < 0


def test_distances_keep_neighbours_and_targets_in_large_period(monkeypatch):
    all_pairs = summarize_synthetic_draws()["distances"]
    assert all_pairs.height == 2 * 20 * 19
    monkeypatch.setattr(distances, "MAX_VOTERS_FOR_ALL_PAIRS", 10)
    monkeypatch.setattr(distances, "NEIGHBOUR_COUNT", 3)
    is_target = (pl.col("voter") == "Member 07") | (pl.col("other") == "Member 07")
    expected = all_pairs.filter(is_target | (pl.col("distance").rank().over("period", "voter") <= 3))
    assert_frame_equal(summarize_synthetic_draws(distances_to="Member 07")["distances"], expected)


def test_rank_intervals_contain_true_rank():
    table = summarize_synthetic_draws()["positions"].filter(period="2001")
    assert table.select(pl.int_range(1, 21).is_between("rank_low", "rank_high").all()).item()
    assert table.select("rank_low", "rank_high").row(-1) == (20, 20)
    assert table["rank_high"][0] > 1


def test_poles_name_voters_unless_parties_explain_the_dimension():
    _, negative, positive, periods = summarize_synthetic_draws()["poles"].row(0)
    assert (set(negative.split(", ")), periods) == ({"Member 01", "Member 02", "Member 03"}, "2001 to 2002")
    assert positive == "Member 20, Member 19, Member 18"
    party = pl.when(pl.col("voter") > "Member 13").then(pl.lit("High")).otherwise(pl.lit("Low"))
    assert summarize_synthetic_draws(VOTES.with_columns(party=party))["poles"].row(0)[1:3] == ("Low", "High")


@pytest.mark.parametrize("dimension_count", [4, 40])
def test_geometry_matches_svd_of_utilities(dimension_count):
    rng, chamber = np.random.default_rng(0), build_chamber(VOTES.filter(session="2001"), VoteSettings(), 1)
    ideal_points, discriminations = (rng.normal(size=(1, count, dimension_count)) for count in (20, 30))
    geometry = positions.compute_geometry(chamber, ideal_points, discriminations)
    utilities = ideal_points[0] @ discriminations[0].T
    utilities = (utilities - utilities.mean(axis=0)) / np.sqrt(30)
    vectors = np.linalg.svd(utilities).U
    np.testing.assert_allclose(np.abs(geometry.positions[0]), np.abs(vectors[:, 0]) * np.sqrt(20), atol=0.01)
    np.testing.assert_allclose(pdist(geometry.points[0]), pdist(utilities), rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_link_removes_each_periods_scale_despite_jump_and_turnover(seed):
    rng = np.random.default_rng(seed)
    # Ten voters leave and ten enter in each period, each further out, so the true spread grows.
    voter, period = (np.arange(40) + 10 * np.arange(4)[:, None]).ravel(), np.repeat(np.arange(4), 40)
    expected = (rng.normal(size=70) * np.linspace(1, 3, 70))[voter] + 8 * ((voter == 35) & (period >= 2))
    distorted = expected * np.array([1, -3, 0.2, 5])[period] + rng.normal(size=4)[period]
    paths = Paths(voter, period)
    [actual] = link_positions(distorted[None], paths.compute_steps(expected)[None], paths, np.ones(160))
    np.testing.assert_allclose(actual, (expected - expected.mean()) / expected.std(), atol=0.02)


def test_link_bridges_period_without_reliable_positions():
    rng, voter, period = np.random.default_rng(0), np.tile(np.arange(30), 3), np.repeat(np.arange(3), 30)
    values = rng.normal(size=30)
    distorted = np.concatenate([values, rng.normal(size=30), -2 * values])
    [actual] = link_positions(
        distorted[None], np.zeros((1, 60)), Paths(voter, period), np.where(period == 1, 0.01, 1)
    )
    np.testing.assert_allclose(actual[60:], actual[:30], atol=0.05)


def test_link_keeps_origin_and_unit_when_main_axis_rotates():
    chamber, rng = build_chamber(VOTES, VoteSettings(holdout=0), 1), np.random.default_rng(0)
    # Two of the three groups keep their positions, so weights from changes of position would discount the third.
    ideal_points = np.repeat([[-1, -1], [1, 1], [-1, 1]], [8, 8, 4], axis=0) + rng.normal(0, 0.05, (20, 2))
    loadings = np.repeat(np.eye(2), 30, axis=0)
    geometry = positions.compute_geometry(chamber, np.tile(ideal_points, (1, 2, 1)), loadings[None])
    by_period = geometry.positions.reshape(2, 20)
    np.testing.assert_allclose([by_period.mean(axis=1), by_period.std(axis=1)], [[0, 0], [1, 1]], atol=1e-6)


def find_blocs(means):
    draws = means + np.random.default_rng(0).normal(0, 0.05, (50, *means.shape))
    return blocs.find_candidate_blocs(draws, np.zeros(len(means), bool), 20)[0]


@pytest.mark.parametrize("voter_count", [9, 100])
def test_evenly_spread_voters_form_no_bloc(voter_count):
    rng = np.random.default_rng(0)
    samples = [sample(size=(voter_count, 1)) for sample in (rng.normal, rng.uniform) for _ in range(10)]
    assert sum(find_blocs(sample / sample.std()).membership.size > 0 for sample in samples) <= 1


def test_nearly_tied_partitions_follow_adjacent_periods():
    paths = Paths(np.tile(np.arange(6), 4), np.repeat(np.arange(4), 6))
    coarse, fine, empty = (
        blocs.PeriodBlocs(np.zeros((6, 1)), membership)
        for membership in (np.eye(2)[[0, 0, 0, 0, 1, 1]], np.eye(3)[[2, 2, 0, 0, 1, 1]], np.zeros((6, 0)))
    )
    for candidates, expected in (
        ([[fine], [empty], [coarse, fine], [coarse, fine]], [3, 0, 3, 3]),
        ([[coarse, fine]] * 4, [2, 2, 2, 2]),
        ([[fine], [coarse], [fine, coarse], [coarse]], [3, 2, 2, 2]),
    ):
        chosen = blocs.choose_persistent_blocs(paths, candidates)
        assert [period.membership.shape[1] for period in chosen] == expected


def test_bloc_score_matches_quadrature():
    points = np.random.default_rng(0).normal(2, 0.3, (7, 1))
    # The exact integral over the centre and the variance, for a bloc whose scatter has the same floor.
    centre, variance = np.meshgrid(np.linspace(0, 4, 801), np.geomspace(1e-3, 10, 801))
    prior = norm.pdf(centre) * invgamma.pdf(variance, 1.5, scale=blocs.RESOLUTION**2 / 2)
    likelihood = norm.pdf(points[:, :, None], centre, np.sqrt(variance)).prod(axis=0)
    density = prior * likelihood * np.exp(-7 * blocs.RESOLUTION**2 / (2 * variance))
    expected = np.log(np.trapezoid(np.trapezoid(density, centre[0]), variance[:, 0]) * 720)
    terms = np.column_stack([points, np.ones(7)])
    [actual] = blocs._score_blocs((terms.T @ terms)[None])
    assert actual - 3.5 * np.log(np.pi) == pytest.approx(expected, abs=0.05)


def test_blocs_keep_numbers_while_they_last():
    chamber = build_chamber(
        simulate_chamber(voters=30, periods=3, roll_calls=8, absence=0).votes, VoteSettings(), 1
    )
    groups = np.repeat([[0, 1, 1], [1, 0, 0], [0, 1, 2]], [8, 16, 6], axis=1)
    centres, rng = np.array([[-2, 0], [1, 0], [1, 3]]), np.random.default_rng(0)
    periods = [find_blocs(centres[group] + rng.normal(0, 0.1, (30, 2))) for group in groups]
    tables = blocs.build_bloc_tables(chamber, periods)
    expected = np.repeat([[2, 1, 1], [2, 1, 1], [2, 1, 3]], [8, 16, 6], axis=1)
    assert tables["period_blocs"]["bloc"].to_list() == expected.ravel().tolist()
    assert tables["blocs"]["bloc"].to_list() == expected[0].tolist()
    assert tables["blocs"]["probability"][[0, -1]].to_list() == pytest.approx([1, 2 / 3], abs=0.01)


def test_similarity_uses_only_shared_periods():
    votes = simulate_chamber(voters=4, periods=2, roll_calls=30, absence=0).votes
    is_absent = pl.concat_str("voter", "session").is_in(["Member 12002", "Member 42001"])
    chamber = build_chamber(votes.remove(is_absent), VoteSettings(), 1)
    points = [np.array([[1.0, 0], [1, 1], [-2, 0]]), np.array([[-1.0, 0], [-1, 0], [0, 1]])]
    table = distances.build_similarity_table(chamber, points, [np.eye(2)[[0, 0, 1]], np.zeros((3, 0))])
    rows = {(row[0][-1], row[1][-1]): row[2:] for row in table.drop("^.*(name|iso3|ccode)$").rows()}
    assert ("1", "4") not in rows
    assert rows["1", "2"] == pytest.approx((0.5**0.5, 1, 30))
    assert rows["2", "3"] == pytest.approx((-1 / 15**0.5, 0, 60))
    assert rows["2", "4"] == (0, None, 30)


def test_party_measures_match_hand_calculation():
    [measures] = parties.compute_party_measures(np.array([[1.0, 3, 5]]), np.array([[-2.0, 0, 2]]))
    assert measures == pytest.approx([3, 3 / 2, 2 / 6])


def test_party_cohesion_matches_hand_calculation():
    votes = pl.DataFrame(
        [
            (
                str(roll_call),
                str(voter),
                {"y": "yes", "n": "no", "a": "abstain"}[code],
                "A" if voter < 4 else "B",
            )
            for roll_call, codes in enumerate(["yyyyn", "yyynn", "yynnn", "yyaan", "yaaan"])
            for voter, code in enumerate(codes)
        ],
        ["roll_call", "voter", "vote", "party"],
        orient="row",
    )
    chamber = build_chamber(pl.concat([VOTES.clear(), votes], how="diagonal"), VoteSettings(period="all"), 1)
    [row] = (
        parties.build_party_cohesion_table(chamber)
        .select("party", "rice_index", "agreement_index", "n_roll_calls")
        .rows()
    )
    assert row == pytest.approx(("A", (1 + 0.5 + 0 + 1) / 4, (1 + 0.625 + 0.25 + 0.25 + 0.625) / 5, 5))


def test_identify_draws_removes_scale_order_sign_and_origin():
    rng = np.random.default_rng(0)
    voter, loading, weight = rng.normal(size=(20, 3)), rng.normal(size=(60, 3)), rng.random((2, 3))
    period_index, draws = np.repeat([0, 1], 30), []
    identity = ([0, 1, 2], np.ones(3), 0)
    for order, scale, shift in (*[identity] * 5, ([2, 0, 1], np.array([2, -0.5, 1]), 3)):
        discrimination = (loading * weight[period_index])[:, order] / scale
        draws.append(
            {
                "point": voter[:, order] * scale + shift,
                "roll_call": np.column_stack([discrimination, 1 + shift * discrimination.sum(axis=1)]),
                "log_weight": np.log(weight[:, order] * [1, 5, 1]),
                "stick": np.zeros(0),
                "centre": np.zeros((1, 3)),
                "log_spread": np.zeros(1),
            }
        )
    chamber = build_chamber(VOTES, VoteSettings(), 1)
    stacked = {name: np.stack([draw[name] for draw in draws]) for name in draws[0]}
    posterior = identify_draws(chamber, stacked, chamber.build_paths().voter, presence=np.ones((2, 3)))
    for array in (
        posterior.ideal_points,
        posterior.discriminations,
        posterior.salience,
        posterior.upper_cutpoints,
    ):
        np.testing.assert_allclose(array[-1], array[0], atol=1e-5)
    logits = posterior.ideal_points[0] @ posterior.discriminations[0].T - posterior.upper_cutpoints[0]
    np.testing.assert_allclose(logits, voter @ (loading * weight[period_index]).T - 1, atol=1e-5)


def test_summarize_draws_covers_90_percent_with_few_draws():
    columns = summarize_draws("mean", np.random.default_rng(0).random((40, 5000)))
    assert (columns["low"].mean(), columns["high"].mean()) == pytest.approx((0.05, 0.95), abs=0.002)


def test_shifts_exclude_rotation_of_main_axis_and_include_moved_voter():
    chamber, rng = build_chamber(VOTES, VoteSettings(holdout=0), 1), np.random.default_rng(0)
    paths = chamber.build_paths()
    ideal_points = rng.normal(size=(len(paths.first), 2))[paths.voter]
    ideal_points[paths.step_end[3], 1] += 2
    # The roll calls load on the first dimension in the first period, and on the second in the next.
    loadings = np.repeat([[1, 0.2], [0.2, 1]], chamber.periods["n_roll_calls"], axis=0)
    geometry = positions.compute_geometry(
        chamber,
        ideal_points + rng.normal(scale=0.05, size=(100, *ideal_points.shape)),
        loadings + rng.normal(scale=0.05, size=(100, *loadings.shape)),
    )
    assert (np.abs(paths.compute_steps(geometry.positions.mean(axis=0))) > 0.5).sum() > 5
    expected = chamber.voter_periods["voter"][int(paths.step_end[3])]
    assert positions.build_shifts_table(chamber, geometry)["voter"].to_list() == [expected]


def test_vote_probabilities_match_ordered_logit():
    chamber, rng = build_chamber(VOTES, VoteSettings(), 1), np.random.default_rng(0)
    points, discriminations, upper = rng.normal(size=(40, 2)), rng.normal(size=(60, 2)), rng.normal(size=60)
    predictor = VotePredictor(
        chamber.build_paths(), chamber.period_index, points, discriminations, upper - 1, upper
    )
    actual = predictor.compute_probabilities(np.array([3, 5]), np.array([2, 40]))
    for probabilities, row, roll_call in zip(actual, [3, 25], [2, 40], strict=True):
        cutpoints = [-np.inf, upper[roll_call] - 1, upper[roll_call], np.inf]
        expected = np.diff(logistic.cdf(cutpoints, points[row] @ discriminations[roll_call]))
        np.testing.assert_allclose(probabilities, expected)
