"""Discrete columns in linear models: a test of level order, and discretisation bias.

A linear model can treat level codes as numbers only if they are ordered. It also leaves a partial
correlation between two discrete effects of one continuous cause, which an edge must exceed.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from equiclass.constants import (
    HERMITE_TERM_COUNT,
    MAX_ORDINAL_NONLINEAR_FRACTION,
    MIN_DISCRETE_UNEXPLAINED_FRACTION,
    NOMINAL_Z_THRESHOLD,
    ORDINAL_ASSOCIATION_Z_THRESHOLD,
)
from equiclass.jit import BoolVector, Float64Matrix, Int32Vector, Int64Vector
from equiclass.linalg import solve_ridge
from equiclass.tables.column_statistics import standardise_columns


def detect_nominal_columns(values: Float64Matrix, columns: Int64Vector) -> tuple[BoolVector, bool]:
    """Test whether the level codes of `columns` are unordered.

    This is a lack-of-fit test of the linear regression of each associated column on the codes.
    `values` has shape (column_count, row_count). Returns one flag for each of `columns`, and one
    for their pooled statistic.
    """
    row_count, column_statistics = values.shape[1], np.zeros((len(columns), 3))
    standardized = standardise_columns(values) * math.sqrt(row_count)
    for statistics, v in zip(column_statistics, columns):
        indicators = values[v] == np.arange(np.nanmax(values[v]) + 1)[:, None]
        indicators = indicators[indicators.any(1)]
        level_sizes, sums = indicators.sum(1, keepdims=True), indicators @ standardized.T
        sums -= level_sizes * sums.sum(0) / level_sizes.sum()
        level_means = sums[:, v] / level_sizes[:, 0]
        total = (sums**2 / level_sizes).sum(0)
        nonlinear = total - (level_means @ sums) ** 2 / max(level_means @ sums[:, v], 1e-12)
        # Use only significantly associated columns; the others would dilute the statistic.
        level_count = len(level_sizes)
        threshold = level_count + ORDINAL_ASSOCIATION_Z_THRESHOLD * math.sqrt(2 * level_count)
        is_associated = total > threshold + 2 * math.log(len(values))
        is_associated[v] = False
        statistics[:] = (
            total[is_associated].sum(),
            nonlinear[is_associated].sum(),
            is_associated.sum() * (level_count - 2),
        )
    total, nonlinear, null_expectation = np.vstack([column_statistics, column_statistics.sum(0)]).T
    sampling_margin = NOMINAL_Z_THRESHOLD * (np.sqrt(2 * null_expectation) + 1)
    min_excess = np.maximum(MAX_ORDINAL_NONLINEAR_FRACTION * total, sampling_margin)
    is_significant = nonlinear - null_expectation > min_excess
    return is_significant[:-1], bool(is_significant[-1])


def compute_residual_correlations(
    values: Float64Matrix,
    level_counts: Int32Vector,
    is_discrete: BoolVector,
    correlation: Float64Matrix,
    term_offsets: Int32Vector,
) -> Float64Matrix:
    """Return the partial correlations that continuous causes leave in discrete pairs.

    Each discrete column is modelled as a step function of a latent normal variable, so a linear
    regression on the common cause removes only the first term of Mehler's expansion of the pair's
    covariance. `correlation` is that of the linear terms, and column `v` has the terms
    `term_offsets[v]:term_offsets[v + 1]`. The result has shape (column_count, column_count).
    """
    term_nodes = np.arange(len(values)).repeat(np.diff(term_offsets))
    discrete_terms = np.flatnonzero(is_discrete[term_nodes])
    continuous_terms = np.flatnonzero(~is_discrete[term_nodes])
    discrete_nodes = np.flatnonzero(is_discrete)
    weights = np.vstack(
        [_compute_hermite_coefficients(values[v], level_counts[v]) for v in discrete_nodes]
    )
    cross_correlation = correlation[np.ix_(discrete_terms, continuous_terms)]
    continuous_correlation = correlation[np.ix_(continuous_terms, continuous_terms)]
    ridge = len(continuous_terms) / values.shape[1]
    explained = cross_correlation @ solve_ridge(continuous_correlation, cross_correlation.T, ridge)
    latent = np.clip(explained / np.outer(weights[:, 0], weights[:, 0]), -1, 1)
    residual = sum(
        np.outer(coefficients, coefficients) * latent**power
        for power, coefficients in enumerate(weights.T[1:], 2)
    )
    unexplained = np.maximum(1 - np.diagonal(explained), MIN_DISCRETE_UNEXPLAINED_FRACTION)
    squares = np.zeros((len(values), len(values)))
    pairs = np.ix_(term_nodes[discrete_terms], term_nodes[discrete_terms])
    np.add.at(squares, pairs, np.square(residual) / np.outer(unexplained, unexplained))
    return np.sqrt(squares)


def _compute_hermite_coefficients(column: Float64Matrix, nominal_level_count: int) -> Float64Matrix:
    """Return the correlations of the linear terms of `column` with Hermite polynomials.

    The polynomials are in the latent normal variable. An indicator is a single step, and an ordinal
    column (`nominal_level_count` 0) has a step between each two adjacent levels.
    """
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    frequencies = counts / counts.sum()
    if nominal_level_count:
        cumulative = 1 - frequencies[1:]
        steps = np.diag(1 / np.sqrt(frequencies[1:] * (1 - frequencies[1:])))
    else:
        cumulative = frequencies.cumsum()[:-1]
        variance = frequencies @ (levels - frequencies @ levels) ** 2
        steps = np.diff(levels)[None] / math.sqrt(variance)
    thresholds = np.array([NormalDist().inv_cdf(probability) for probability in cumulative])
    density = np.exp(-(thresholds**2) / 2) / math.sqrt(2 * math.pi)
    scales = np.sqrt(np.cumprod(np.arange(1.0, HERMITE_TERM_COUNT + 1)))
    polynomials = hermevander(thresholds, HERMITE_TERM_COUNT - 1)
    coefficients: Float64Matrix = steps @ (density[:, None] * polynomials) / scales
    return coefficients
