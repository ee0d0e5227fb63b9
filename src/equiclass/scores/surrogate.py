"""A linear Gaussian surrogate that reproduces the z-scores of another likelihood.

Nonlinearity and heteroscedasticity favour one edge direction by a margin that grows with the sample
size and is unreliable on real data. Such likelihoods are used to find the best DAG, but the
posterior over graphs is computed under this surrogate, in which only conditional independences
distinguish graphs.
"""

import math
from dataclasses import replace

import numpy as np

from equiclass.constants import (
    MAX_INDEPENDENT_Z_SQUARED,
    MAX_SURROGATE_PARTIAL_R_SQUARED,
    MAX_SURROGATE_WEAK_EDGE_COUNT,
    MIN_SURROGATE_WEAK_Z_SQUARED,
)
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import compute_precision
from equiclass.scores.dag_scoring import ParentLists
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.likelihood import Likelihood
from equiclass.scores.query import compute_edge_penalty
from equiclass.scores.wrappers import reweight_score


def build_surrogate_likelihood(
    likelihood: Likelihood, parents: ParentLists, order: list[int], z_squared: Float64Matrix
) -> Likelihood:
    """Return a linear Gaussian likelihood that approximately reproduces `z_squared`.

    `parents` is the best DAG under `likelihood`, and `order` is a topological order of it.
    """
    node_count, effective_sample_size = len(order), likelihood.effective_sample_size
    correlation, z_squared = np.eye(node_count), z_squared.round(1)  # hide float noise from MCMC
    for index, node in enumerate(order):
        predecessors = np.array(order[:index], int)
        ranking = np.argsort(-z_squared[node, predecessors], kind="stable")
        candidates = predecessors[ranking[: len(parents[node]) + MAX_SURROGATE_WEAK_EDGE_COUNT]]
        is_dependent = z_squared[node, candidates] > MIN_SURROGATE_WEAK_Z_SQUARED
        weak_parents = [v for v in candidates[is_dependent].tolist() if v not in parents[node]]
        if not (causes := parents[node] + weak_parents):
            continue
        # The search rejected these edges, so their excess over BIC's threshold is model error.
        z_squared[node, weak_parents] = np.minimum(
            z_squared[node, weak_parents], math.log(effective_sample_size)
        )
        r_squared = np.minimum(
            -np.expm1(-z_squared[node, causes] / effective_sample_size),
            MAX_SURROGATE_PARTIAL_R_SQUARED,
        )
        effect_sizes = np.copysign(
            np.sqrt(r_squared / (1 - r_squared)), likelihood.compute_strengths(node, causes)
        )
        cause_correlation = correlation[np.ix_(causes, causes)]
        slopes = _compute_slopes(cause_correlation, effect_sizes, len(parents[node]))
        scale = math.sqrt(1 + slopes @ cause_correlation @ slopes)
        correlations = slopes @ correlation[np.ix_(np.array(causes), predecessors)] / scale
        correlation[node, predecessors] = correlation[predecessors, node] = correlations
    score = build_gaussian_score(correlation, effective_sample_size)
    surrogate = Likelihood(
        likelihood.name,
        score,
        effective_sample_size,
        compute_edge_penalty(node_count, effective_sample_size),
        likelihood.compute_strengths,
    )
    if likelihood.is_cross_level is None:
        return surrogate
    return _cancel_cross_level_dependence(surrogate, likelihood, parents, order)


def _cancel_cross_level_dependence(
    surrogate: Likelihood, likelihood: Likelihood, parents: ParentLists, order: list[int]
) -> Likelihood:
    """Return `surrogate` with a penalty that cancels the dependence that it alone implies.

    The surrogate has one level. So it passes dependence along a path whose edges act at different
    levels, as from a panel's year through wage to a person's education, where the data have none.
    """
    assert likelihood.is_cross_level is not None
    no_parents: ParentLists = [[] for _ in order]
    implied, observed = (
        np.nan_to_num(model.compute_z_squared(no_parents, order))
        for model in (surrogate, likelihood)
    )
    is_spurious = (observed < MAX_INDEPENDENT_Z_SQUARED) & likelihood.is_cross_level
    penalties = np.where(is_spurious, np.maximum(implied - observed, 0) / 2, 0.0)
    for node, node_parents in enumerate(parents):
        penalties[node, node_parents] = 0.0
    score = reweight_score(surrogate.bic, 1.0, np.zeros(len(order) + 2), penalties + penalties.T)
    return replace(surrogate, bic=score)


def _compute_slopes(
    cause_correlation: Float64Matrix, effect_sizes: Float64Vector, parent_count: int
) -> Float64Vector:
    """Return the regression slopes that give the causes their partial `effect_sizes`.

    The first `parent_count` causes are parents, each measured conditional on the other parents. A
    weak edge is measured conditional on all parents, so it acts through the residual of its cause.
    """
    precision = compute_precision(cause_correlation[:parent_count, :parent_count])
    cross_correlation = cause_correlation[:parent_count, parent_count:]
    projection = precision @ cross_correlation
    residual_variances = np.maximum(1 - (cross_correlation * projection).sum(0), 1e-9)
    weak_slopes = effect_sizes[parent_count:] / np.sqrt(residual_variances)
    parent_slopes = effect_sizes[:parent_count] * np.sqrt(np.diagonal(precision))
    return np.append(parent_slopes - projection @ weak_slopes, weak_slopes)
