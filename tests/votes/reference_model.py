"""Reference implementation of the vote model: stick-breaking, a mixture, random walks and an ordered logit per vote."""

from itertools import pairwise

import numpy as np
from scipy import stats
from scipy.special import expit


def compute_stick_weights(sticks):
    return np.append(sticks, 1) * np.cumprod(np.append(1, 1 - sticks))


def compute_sticks_and_log_intensity(log_weight):
    weight = np.exp(log_weight)
    return np.append((weight / np.cumsum(weight[::-1])[::-1])[:-1], np.log(weight.sum()))


def compute_log_jacobian(function, point):
    columns = [
        (function(point + delta) - function(point - delta)) / 2e-5 for delta in 1e-5 * np.eye(len(point))
    ]
    return np.linalg.slogdet(columns)[1]


def compute_log_gamma_density(log_value, prior):
    return np.sum(stats.gamma.logpdf(np.exp(log_value), prior[0], scale=1 / prior[1]) + log_value)


def transform_parameters(parameterization, parameters):
    values = {}
    for name, offset in parameterization.offset.items():
        raw, multiplier = parameters[f"{name}_raw"], parameterization.multiplier[name]
        if name == "roll_call":
            raw = np.hstack(list(raw)).T
            values["padding"], raw = raw[len(offset) :], raw[: len(offset)]
        values[name] = offset + (
            np.einsum("nij,nj->ni", multiplier, raw) if multiplier.ndim == 3 else multiplier * raw
        )
    paths, steps = parameterization.training.paths, parameterization.steps
    offset, factor = parameterization.offset["point"], parameterization.multiplier["point"]
    for start, end, weight in reversed(
        list(zip(paths.step_start, paths.step_end, steps.weight, strict=True))
    ):
        gain = weight * factor[start] @ factor[start].T @ steps.root.T @ steps.root
        values["point"][start] += gain @ (values["point"][end] - offset[end])
    return values


def compute_step_log_density(parameterization, points, raw):
    """Return the log density of the steps between `points`, and of the `raw` parameters of their scale matrix."""
    paths, steps, priors = parameterization.training.paths, parameterization.steps, parameterization.priors
    identity, lower = np.eye(len(steps.root)), np.tril_indices(len(steps.root))

    def compute_scale_matrix(entries):
        change = np.zeros_like(identity)
        change[lower] = steps.root_unit * entries
        np.fill_diagonal(change, np.exp(np.diag(change)))
        return np.linalg.inv((change @ steps.root).T @ change @ steps.root)

    scale, (extra_df, prior_scale) = compute_scale_matrix(raw), priors["step_scale_prior"]
    total = stats.invwishart.logpdf(scale, len(scale) + extra_df, prior_scale * identity)
    total += compute_log_jacobian(lambda entries: compute_scale_matrix(entries)[lower], raw)
    for voter in np.unique(paths.voter):
        for start, end in pairwise(np.flatnonzero(paths.voter == voter)):
            shape = scale * (paths.period[end] - paths.period[start])
            total += stats.multivariate_t.logpdf(points[end], points[start], shape, priors["step_df"])
    return total


def compute_log_density(chamber, parameterization, parameters):
    """Return the log density of Stan's `parameters` given `chamber`, and each roll call's discriminations."""
    values, priors = transform_parameters(parameterization, parameters), parameterization.priors
    dimension_count = values["point"].shape[1]
    alpha, tau, zeta = np.exp(values["hyper"][:3])
    total = stats.norm.logpdf(values["padding"]).sum() + stats.norm.logpdf(values["hyper"][3], 0, 3)
    for log_value, name in zip(values["hyper"], ("alpha", "tau", "zeta"), strict=False):
        total += compute_log_gamma_density(log_value, priors[f"{name}_prior"])

    weights, previous = [], None
    for log_weight in values["log_weight"]:
        *sticks, log_intensity = compute_sticks_and_log_intensity(log_weight)
        total += compute_log_jacobian(compute_sticks_and_log_intensity, log_weight)
        total += stats.norm.logpdf(log_intensity, values["hyper"][3], 0.5)
        for index, stick in enumerate(sticks):
            if previous is None:
                total += stats.beta.logpdf(stick, 1, tau)
            else:
                floor = priors["shape_floor"]
                remainder = zeta * (1 - previous[: index + 1].sum()) + floor * (dimension_count - index - 1)
                total += stats.beta.logpdf(stick, zeta * previous[index] + floor, remainder)
        previous = compute_stick_weights(np.array(sticks))
        weights.append(previous * np.exp(log_intensity * priors["learn_intensity"]))

    sticks = expit(values["stick"])
    total += np.sum(stats.beta.logpdf(sticks, 1, alpha) + np.log(sticks * (1 - sticks)))
    total += stats.norm.logpdf(values["centre"]).sum() + compute_log_gamma_density(
        values["log_spread"], priors["spread_prior"]
    )
    paths = parameterization.training.paths
    has_drift = len(paths) > len(chamber.voters)
    if has_drift:
        total += compute_step_log_density(parameterization, values["point"], parameters["step_root_raw"])
    for voter in range(len(chamber.voters)):
        point = values["point"][paths.voter == voter][0]
        densities = stats.norm.pdf(point, values["centre"], np.exp(values["log_spread"])[:, None]).prod(
            axis=1
        )
        total += np.log(compute_stick_weights(sticks) @ densities)

    loading_scale = np.exp(
        parameterization.centring * (parameterization.offset["log_weight"] - values["log_weight"])
    )[chamber.period_index]
    loadings, cutpoints = (
        values["roll_call"][:, :dimension_count] * loading_scale,
        values["roll_call"][:, dimension_count:],
    )
    total += stats.norm.logpdf(loadings).sum() + np.log(loading_scale).sum()
    total += stats.norm.logpdf(cutpoints, values["cut_mean"], np.exp(values["log_cut_sd"])).sum()
    total += stats.norm.logpdf(values["cut_mean"], 0, 5).sum() + compute_log_gamma_density(
        values["log_cut_sd"], (2, 1)
    )

    discriminations = loadings * np.array(weights)[chamber.period_index]
    is_training = ~chamber.is_held_out
    for voter, roll_call, vote in zip(
        chamber.voter_index[is_training],
        chamber.roll_call_index[is_training],
        chamber.vote[is_training],
        strict=True,
    ):
        [point] = values["point"][
            (paths.voter == voter) & (paths.period == chamber.period_index[roll_call] * has_drift)
        ]
        utility = point @ discriminations[roll_call]
        upper = cutpoints[roll_call, 0]
        edges = [-np.inf, upper - np.exp(cutpoints[roll_call, 1:]).sum(), upper, np.inf]
        total += np.log(expit(edges[vote + 1] - utility) - expit(edges[vote] - utility))
    return total, discriminations
