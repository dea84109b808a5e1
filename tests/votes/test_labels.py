import pickle

import numpy as np
import polars as pl
import pytest
from scipy import optimize, sparse

from dissensus.votes.labels import build_word_problem, label_dimensions, regress_words
from dissensus.votes.lasso_kernel import fit_gamma_lasso, fit_lasso_path


@pytest.fixture(scope="module")
def roll_calls():
    """Return roll calls where dimension 1 predicts "arms" and "trade", 2 predicts "colonies", and 3 is constant.

    The mean of dimension 1 and the frequency of "adopted" both change in the second period.
    """
    rng = np.random.default_rng(0)
    row_count, is_late = 1200, np.repeat([0, 1], 600)
    first, second = rng.normal(size=(2, row_count))
    filler = np.array(["".join(word) for word in rng.choice(list("bcdfg"), (300, 6))])
    probabilities = {
        "arms": 0.1 * np.exp(first),
        "trade": 0.1 * np.exp(-first),
        "colonies": 0.1 * np.exp(second),
        "the": 0.1 * np.exp(2 * second),
        "adopted": 0.6 * is_late,
    }
    texts = [
        " ".join(
            [
                *rng.choice(filler, 10),
                *(word for word in probabilities if rng.random() < probabilities[word][row]),
            ]
        )
        for row in range(row_count)
    ]
    columns = {
        "roll_call": np.arange(row_count).astype(str),
        "period": is_late.astype(str),
        "description": texts,
    }
    return pl.DataFrame(columns | {"1": first + 2 * is_late, "2": second / 100, "3": np.zeros(row_count)})


def run_regression(roll_calls):
    problem = build_word_problem(roll_calls)
    batches = pickle.loads(pickle.dumps(problem.split_into_batches()))
    return problem, pl.concat(map(regress_words, batches)).sort("dimension", "term")


def test_label_dimensions_recovers_topics(roll_calls):
    problem, terms = run_regression(roll_calls)
    coefficient = {(dimension, term): value for dimension, term, value in terms.rows()}
    assert [coefficient[key] for key in ((1, "arms"), (1, "trade"), (2, "colonies"))] == pytest.approx(
        [1, -1, 1], abs=0.25
    )
    assert abs(coefficient.get((1, "adopted"), 0)) < 0.1
    assert "the" not in problem.terms


def test_labels_use_words_of_strong_roll_calls_whichever_way_yes_points():
    rng = np.random.default_rng(0)
    topic = rng.choice(["budget", "borders", "fishing", "schools"], 600)
    loading = np.abs(rng.normal(size=600)) * np.where(topic == "budget", 1, rng.choice([-1, 1], 600))
    frame = pl.DataFrame({"roll_call": np.arange(600), "period": "2001", "description": topic})
    frame = frame.with_columns(
        **{"1": loading, "2": rng.normal(size=600) * np.where(topic == "borders", 3, 1)}
    )
    poles = pl.DataFrame(
        {"dimension": [1, 2], "negative_pole": "A", "positive_pole": "B", "peak_periods": "2001"}
    )
    problem = build_word_problem(frame)
    assert regress_words(problem).filter(dimension=1, term="budget")["coefficient"].item() > 0.3
    assert label_dimensions(poles, problem)["label"].to_list() == [
        "A vs. B (2001)",
        "A vs. B (2001): borders",
    ]
    assert label_dimensions(poles, None)["label"].to_list() == ["A vs. B (2001)"] * 2


def test_regress_words_ranks_topic_above_recurring_title(roll_calls):
    # The title's eight roll calls have the largest loadings in a period of low salience.
    is_early = pl.col("period") == "0"
    title = pl.when(is_early & (pl.col("2").rank(descending=True).over("period") <= 8)).then(pl.lit(" annex"))
    changed = roll_calls.with_columns(
        pl.when(is_early).then(pl.col("2") / 20).otherwise("2").alias("2"),
        description=pl.col("description") + title.otherwise(pl.lit("")),
    )
    terms = run_regression(changed)[1].filter(dimension=2)
    assert terms.sort(pl.col("coefficient").abs())["term"][-1] == "colonies"


def test_regress_words_is_invariant_to_batches_and_row_order(roll_calls):
    problem, terms = run_regression(roll_calls.sample(fraction=1, shuffle=True, seed=1))
    assert len(problem.split_into_batches()) > 1
    assert terms.equals(regress_words(build_word_problem(roll_calls)).sort("dimension", "term"))


@pytest.mark.parametrize("description", [None, "", "On the motion", "17"])
def test_build_word_problem_returns_none_without_usable_descriptions(roll_calls, description):
    assert build_word_problem(roll_calls.with_columns(description=pl.lit(description, pl.String))) is None


@pytest.mark.parametrize("seed", range(4))
def test_lasso_path_matches_general_optimizer(seed):
    """Compare with explicit intercepts in `scipy.optimize`, on heavy-tailed and correlated covariates."""
    rng = np.random.default_rng(seed)
    x = (rng.standard_t(3, (300, 4)) + rng.normal(size=(300, 1))).astype(np.float32)
    group, log_sizes = np.repeat([0, 1, 2], 100), rng.normal(size=300).astype(np.float32)
    y = rng.poisson(np.exp(log_sizes + group - 3 + np.tanh(x[:, 0] - x[:, 1]) * 2))
    problem = (
        x.T.copy(),
        log_sizes,
        np.arange(0, 301, 100),
        np.bincount(group, y),
        y @ x.astype(float),
        5.0 * seed,
    )
    covariate_sd = x.std(axis=0, dtype=float)
    levels, path, _, _ = fit_lasso_path(problem, covariate_sd, np.geomspace(1, 0.01, 100))

    def compute_objective(parameters, penalties):
        positive, negative, intercepts = np.split(parameters, [4, 8])
        log_means = log_sizes + intercepts[group] + x @ (positive - negative)
        return (
            np.exp(log_means).sum()
            - y @ log_means
            + penalties @ (positive + negative)
            + 2.5 * seed * sum((positive - negative) ** 2)
        )

    for step in (1, 30, 99):
        penalties = levels[step] * covariate_sd / (1 + np.abs(path[step - 1]))
        bounds = [(0, 1)] * 8 + [(-9, 9)] * 3
        expected = optimize.minimize(
            compute_objective, np.zeros(11), (penalties,), jac="3-point", bounds=bounds, tol=1e-14
        ).x
        np.testing.assert_allclose(path[step], expected[:4] - expected[4:8], atol=0.005)


def test_gamma_lasso_is_finite_under_perfect_separation():
    x = np.random.default_rng(0).standard_cauchy((200, 3))
    occurrences = sparse.csc_array(
        np.column_stack([x[:, 0] >= np.sort(x[:, 0])[-5], np.ones(200)]).astype(int)
    )
    extreme, constant = fit_gamma_lasso(occurrences, x / x.std(axis=0), np.ones(200), np.zeros(200, int))
    assert 0 < extreme[0] < 100
    assert np.isfinite(extreme).all()
    assert not constant.any()
