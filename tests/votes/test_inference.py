from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cmdstanpy import CmdStanModel
from scipy.linalg import block_diag
from scipy.signal import lfilter
from scipy.special import expit, softmax
from scipy.stats import norm
from scipy.stats import t as student_t

from dissensus.settings.votes import VoteSettings
from dissensus.simulation.votes import simulate_chamber
from dissensus.votes import build_chamber, compile_vote_model
from dissensus.votes.batching import build_training_votes
from dissensus.votes.data import YES
from dissensus.votes.inference import laplace
from dissensus.votes.inference.advi import estimate_pooled_sd
from dissensus.votes.inference.cmdstan import write_stan_json
from dissensus.votes.inference.nuts import compute_convergence_diagnostics
from dissensus.votes.inference.parameterization import (
    DEFAULT_PRIORS,
    PAPER_PRIORS,
    StepParameterization,
    build_random_parameterization,
)
from dissensus.votes.initialization import initialize_model
from dissensus.votes.initialization.bernoulli_kernel import differentiate_bernoulli
from dissensus.votes.initialization.coupling import build_coupling
from dissensus.votes.path_factor import factorize_paths
from dissensus.votes.paths import Paths
from tests.votes.reference_model import compute_log_density


@pytest.mark.parametrize(
    ("priors", "abstentions", "periods", "dimensions", "regimes", "drift"),
    [
        (DEFAULT_PRIORS, True, 4, 4, 3, True),
        (PAPER_PRIORS, True, 3, 4, 3, False),
        (DEFAULT_PRIORS, False, 3, 2, 2, True),
        (DEFAULT_PRIORS, True, 1, 1, 1, True),
    ],
)
def test_stan_log_density_matches_reference_model(
    tmp_path, monkeypatch, priors, abstentions, periods, dimensions, regimes, drift
):
    truth = simulate_chamber(voters=12, periods=periods, roll_calls=9, abstentions=abstentions, turnover=0.3)
    votes = truth.votes.remove((pl.col("session") == "2002") & (pl.col("voter") <= "Member 04"))
    chamber = build_chamber(votes, VoteSettings(), seed=1)
    rng, training = np.random.default_rng(0), build_training_votes(chamber, drift=drift)
    parameterization = build_random_parameterization(training, dimensions, regimes, rng)
    parameterization = replace(
        parameterization,
        offset={name: offset / 3 for name, offset in parameterization.offset.items()},
        multiplier={
            name: (np.tril if multiplier.ndim == 3 else np.array)(rng.uniform(0.05, 0.3, multiplier.shape))
            for name, multiplier in parameterization.multiplier.items()
        },
        steps=StepParameterization(
            rng.random(len(training.paths.step_end)),
            np.tril(rng.uniform(0.5, 2, (dimensions, dimensions))),
            0.3,
        ),
        centring=rng.random((periods, dimensions)),
        priors=priors,
    )
    data = tmp_path / "data.json"
    write_stan_json(data, parameterization.build_stan_data())
    model = CmdStanModel(exe_file=compile_vote_model())

    differences = []
    for _ in range(3):
        parameters = {name: rng.normal(size=shape) for name, shape in parameterization.shapes.items()}
        results = []
        for thread_count in ("1", "2"):
            monkeypatch.setenv("STAN_NUM_THREADS", thread_count)
            results.append(model.log_prob(parameters, data, sig_figs=18))
        assert results[0].equals(results[1])
        expected, discriminations = compute_log_density(chamber, parameterization, parameters)
        differences.append(results[0]["lp__"].item() - expected)
        draws = parameterization.transform_draws({name: value[None] for name, value in parameters.items()})
        np.testing.assert_allclose(draws["roll_call"][0, :, :dimensions], discriminations)
    assert np.ptp(differences) < 1e-6


def test_batches_contain_training_votes_and_participating_voters():
    truth = simulate_chamber(voters=20, periods=12, roll_calls=150, turnover=0.5)
    chamber = build_chamber(truth.votes, VoteSettings(), seed=1)
    actual = []
    for batch in build_training_votes(chamber, drift=True).batches:
        assert len(batch.voter_indices) == 20
        assert set(chamber.period_index[batch.roll_calls]) == {batch.period}
        row, column = np.nonzero(batch.votes >= 0)
        actual.append(
            np.column_stack(
                [row + batch.roll_calls.start, batch.voter_indices[column], batch.votes[row, column]]
            )
        )
    expected = np.column_stack([chamber.roll_call_index, chamber.voter_index, chamber.vote])[
        ~chamber.is_held_out
    ]
    np.testing.assert_array_equal(np.vstack(actual), expected)


def build_dense_precision(paths, point_precision, step_precision, step_weight):
    """Return the precision of all points of `paths` as one matrix, and the matrix that maps points to steps."""
    difference = np.eye(len(paths))[paths.step_end] - np.eye(len(paths))[paths.step_start]
    precision = block_diag(*point_precision) + np.kron(
        difference.T * step_weight @ difference, step_precision
    )
    return precision, np.kron(difference, np.eye(len(step_precision)))


@pytest.mark.parametrize("seed", range(3))
def test_path_factor_matches_dense_inverse(monkeypatch, seed):
    monkeypatch.setattr("dissensus.votes.paths.POINTS_PER_GROUP", 2 + 4 * seed)
    rng = np.random.default_rng(seed)
    period, voter = np.nonzero((rng.random((6, 5)) < 0.6) | np.eye(6, 5, dtype=bool))
    paths, roots = Paths(voter, period), rng.normal(size=(len(voter) + 1, 3, 4))
    terms = roots[1:] @ roots[1:].mT, roots[0] @ roots[0].T, rng.random(len(voter) - 5)
    assert (voter[paths.step_start] == voter[paths.step_end]).all() and (paths.step_duration > 0).all()
    precision, difference = build_dense_precision(paths, *terms)
    covariance, gradient = np.linalg.inv(precision), rng.normal(size=(len(voter), 3))
    with ThreadPoolExecutor(2) as executor:
        factor = factorize_paths(paths, *terms, executor)
        covariances = factor.compute_covariances(executor)
    np.testing.assert_allclose(factor.multiply_covariance(gradient).ravel(), covariance @ gradient.ravel())
    for actual, expected in zip(
        covariances, (covariance, difference @ covariance @ difference.T), strict=True
    ):
        np.testing.assert_allclose(actual, np.einsum("ninj->nij", expected.reshape(len(actual), 3, -1, 3)))


def initialize_simulation(**design):
    """Return the training votes and the initial estimate of a one-dimensional chamber without abstentions."""
    truth = simulate_chamber(**{"dimensions": 1, "abstentions": False} | design)
    training = build_training_votes(build_chamber(truth.votes, VoteSettings(holdout=0), seed=1), drift=True)
    with ThreadPoolExecutor(1) as executor:
        return training, initialize_model(training, 1, 1, executor, lambda *_: None).estimate


def test_step_curvatures_match_student_t_density():
    training, estimate = initialize_simulation(voters=20, periods=4, drift=0.2, jumps=0.1)
    steps = training.paths.compute_steps(estimate.points.mean)[:, 0]
    prior = student_t(estimate.step_df, scale=np.sqrt(estimate.step_covariance.item()))
    below, centre, above = (prior.logpdf(steps + increment) for increment in (-1e-4, 0, 1e-4))
    slopes, curvatures = (above - below) / 2e-4, (above - 2 * centre + below) / 1e-8
    expected = np.maximum(curvatures * steps / slopes, laplace.MIN_CURVATURE_RATIO)
    actual = laplace.compute_step_curvatures(training.paths, estimate) / estimate.step_weight
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert actual.min() < 0.3 < 0.9 < actual.max()


def test_log_weight_draws_match_exact_hierarchical_posterior():
    """Each discrimination is observed with normal noise, so the posterior of the weight is known on a grid."""
    training, estimate = initialize_simulation(voters=8, periods=1, roll_calls=400)
    rng = np.random.default_rng(0)
    observed = rng.normal(0, np.sqrt(2), 400)
    log_weights = np.linspace(-1, 1, 2001)
    variances = np.exp(2 * log_weights)
    posterior = softmax(norm.logpdf(observed[:, None], 0, np.sqrt(variances + 1)).sum(axis=0))
    shrinkage = variances / (variances + 1)
    mode = posterior.argmax()

    means = np.column_stack([shrinkage[mode] * observed, np.zeros(400)])
    estimate = replace(
        estimate, roll_calls=replace(estimate.roll_calls, mean=means), weight=np.exp([[log_weights[mode]]])
    )
    deviations = rng.normal(0, np.sqrt(shrinkage[mode]), (4000, 400, 2))
    actual = laplace.sample_log_weights(training, estimate, deviations, rng)
    assert actual.std() == pytest.approx(np.sqrt(np.cov(log_weights, aweights=posterior, ddof=0)), rel=0.07)
    # The slope of discriminations on their observations is the shrinkage factor plus independent noise.
    slopes = deviations[:, :, 0] @ observed / (observed @ observed)
    expected = np.cov(shrinkage, aweights=posterior, ddof=0) + posterior @ shrinkage / (observed @ observed)
    assert slopes.var() == pytest.approx(expected, rel=0.1)


def test_laplace_deviations_match_dense_covariance(monkeypatch):
    monkeypatch.setattr(laplace, "DRAWS_PER_TASK", 7000)
    monkeypatch.setattr(laplace, "compute_skewed_root", lambda coupling, estimate: coupling.root)
    training, estimate = initialize_simulation(voters=8, periods=3, roll_calls=15, drift=0.2)
    with ThreadPoolExecutor(1) as executor:
        points, roll_calls = laplace.sample_deviations(
            training, estimate, 20_000, np.random.default_rng(0), executor
        )

    paths, first = training.paths, estimate.points[training.paths.first]
    first_precision = np.isin(np.arange(24), paths.first)[:, None, None] / (
        first.mean.var() + first.variance.mean()
    )
    path_prior, _ = build_dense_precision(
        paths, first_precision, 1 / estimate.step_covariance, estimate.step_weight
    )
    prior_sd = np.column_stack([estimate.weight[training.period_index], np.repeat(estimate.cutpoint_sd, 45)])
    precision = block_diag(path_prior, np.diag(prior_sd.ravel() ** -2))
    for batch in training.batches:
        coupling = build_coupling(batch, estimate)
        for (row, seat), curvature in np.ndenumerate(coupling.vote_curvature):
            point, roll_call = batch.point_indices[seat], batch.roll_calls.start + row
            indices = [point, 24 + 2 * roll_call, 25 + 2 * roll_call]
            gradient = [coupling.discriminations[row, 0], estimate.points.mean[point, 0], -1]
            precision[np.ix_(indices, indices)] += curvature * np.outer(gradient, gradient)
    expected = np.linalg.inv(precision)
    actual = np.cov(np.hstack([points[:, :, 0], roll_calls.reshape(len(roll_calls), -1)]).T)
    sd = np.sqrt(np.diag(expected))
    np.testing.assert_allclose(actual / np.outer(sd, sd), expected / np.outer(sd, sd), atol=0.1)


def test_curvature_of_small_chamber_matches_quadrature():
    training, estimate = initialize_simulation(voters=9, periods=1, roll_calls=250, blocs=2, absence=0)
    grid = np.linspace(-5, 5, 201)
    slope, cutpoint = (values.ravel() for values in np.meshgrid(grid, grid))
    prior = np.exp(-(slope**2 + cutpoint**2) / 2)
    slope, cutpoint = slope * estimate.weight.item(), estimate.cutpoint_mean + cutpoint * estimate.cutpoint_sd
    probability = expit(estimate.points.mean * slope - cutpoint)
    information, variances = np.zeros((2, 9)), []
    for batch in training.batches:
        is_yes, coupling = (batch.votes == YES).astype(float), build_coupling(batch, estimate)
        posterior = prior * np.exp(
            is_yes @ np.log(probability) + (1 - is_yes) @ np.log1p(-probability * (1 - 1e-12))
        )
        posterior /= posterior.sum(axis=1, keepdims=True)
        # Louis's identity: the expected curvature, less the variance of the score (vote - probability) x slope.
        scores = is_yes * (posterior @ slope)[:, None] - posterior @ (probability * slope).T
        squares = (1 - is_yes) * (posterior @ (probability * slope).T ** 2) + is_yes * (
            posterior @ ((1 - probability) * slope).T ** 2
        )
        information[0] += (
            posterior @ (probability * (1 - probability) * slope**2).T - squares + scores**2
        ).sum(axis=0)
        information[1] += coupling.compute_information(is_marginal=True).ravel()
        roots = coupling.root, laplace.compute_skewed_root(coupling, estimate)
        variances.append(
            [posterior @ slope**2 - (posterior @ slope) ** 2, *(root[:, 0, 0] ** 2 for root in roots)]
        )
    expected, actual = information.sum(axis=1)
    assert actual == pytest.approx(expected, rel=0.2)
    expected, unskewed, actual = np.hstack(variances).mean(axis=1)
    assert actual == pytest.approx(expected, rel=0.07)
    assert abs(actual - expected) < abs(unskewed - expected)


@pytest.mark.parametrize(("jumps", "min_df", "max_df"), [(0, 7, 30), (0.05, 1.5, 3)])
def test_step_prior_is_learned(jumps, min_df, max_df):
    _, estimate = initialize_simulation(voters=60, periods=8, roll_calls=100, drift=0.15, jumps=jumps)
    assert min_df <= estimate.step_df <= max_df
    # The scale depends on the degrees of freedom, so compare the upper quartile of absolute steps.
    scale = np.sqrt(estimate.step_covariance.item() / estimate.points.mean.var())
    assert scale * student_t.ppf(0.875, estimate.step_df) == pytest.approx(0.13 * norm.ppf(0.875), rel=0.2)


def test_pooled_sd_shrinks_noise_and_preserves_differences():
    noise = np.random.default_rng(0).normal(size=(20, 4000))
    np.testing.assert_allclose(estimate_pooled_sd(2 * noise), 2, rtol=0.05)
    actual = estimate_pooled_sd(noise * np.repeat([0.1, 3.0], 2000))
    np.testing.assert_allclose(np.median(actual.reshape(2, -1), axis=1), [0.1, 3], rtol=0.05)


def test_differentiate_bernoulli_matches_quadrature():
    mean, variance = np.meshgrid(np.linspace(-15, 15, 31), [0, 1, 25])
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    probability = expit(mean[..., None] + np.sqrt(variance)[..., None] * nodes)
    gradient, curvature = differentiate_bernoulli(
        np.float32(mean), np.float32(variance), np.ones(mean.shape, bool), np.zeros(mean.shape, bool)
    )
    np.testing.assert_allclose(gradient, np.average(1 - probability, 2, weights), atol=1e-3)
    np.testing.assert_allclose(curvature, np.average(probability * (1 - probability), 2, weights), atol=2e-3)


def test_convergence_diagnostics_match_ar1_theory():
    draws = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(4, 2000, 20)), axis=1)
    r_hat, ess = compute_convergence_diagnostics(draws)
    assert r_hat.max() < 1.01
    assert np.median(ess) == pytest.approx(8000 * 0.4 / 1.6, rel=0.1)
    draws[0] += 2
    assert compute_convergence_diagnostics(draws)[0].min() > 1.1


def test_r_hat_rejects_chain_with_four_times_the_spread():
    draws = np.random.default_rng(0).normal(size=(4, 250, 5))
    draws[0] *= 4
    assert compute_convergence_diagnostics(draws)[0].min() > 1.1
