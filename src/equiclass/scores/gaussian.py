"""Extended BIC of linear Gaussian models, computed from the correlation matrix."""

from collections.abc import Callable

import numpy as np

from equiclass.constants import MAX_EXACT_NODE_COUNT
from equiclass.jit import Float64Matrix, Float64Vector, Struct, jit_inner
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.jit.numerics import compute_fast_log
from equiclass.jit.simd import (
    LANE_COUNT,
    STACK_CAPACITY,
    allocate_on_stack,
    fill_lanes,
    gather_lanes,
    load_lanes,
    match_lanes,
    multiply_add,
    store_lanes,
)
from equiclass.scores.query import (
    Query,
    Score,
    allocate_query,
    compute_edge_penalty,
    evaluate_query,
    find_candidate_index,
)
from equiclass.scores.subset_determinants import bind_determinant_score

MIN_RESIDUAL_VARIANCE = 1e-11
"""Fraction of the total variance below which a residual variance is rounding error."""


class GaussianModel(Struct):
    """State of the linear Gaussian score.

    `correlation` has shape (node_count, node_count). `penalties[k]` is the total penalty for k
    parents.
    """

    correlation: Float64Matrix
    effective_sample_size: float
    penalties: Float64Vector


def build_gaussian_score(correlation: Float64Matrix, effective_sample_size: float) -> Score:
    """Return the extended BIC score of `correlation`, with a small-sample correction."""
    node_count = len(correlation)
    # Bartlett's correction: under the null, the k-th parent's gain at sample size n is
    # n / (n - k - 1.5) times its asymptotic value, so its penalty is scaled equally.
    residual_degrees_of_freedom = effective_sample_size - np.arange(1, node_count + 1) - 1.5
    increments = np.where(
        residual_degrees_of_freedom > 1,
        effective_sample_size / np.maximum(residual_degrees_of_freedom, 1),
        np.inf,
    )
    increments *= compute_edge_penalty(node_count, effective_sample_size)
    penalties = np.zeros(node_count + 1)
    increments.cumsum(out=penalties[1:])
    if node_count <= MAX_EXACT_NODE_COUNT:
        callback = bind_determinant_score(
            correlation, effective_sample_size, penalties, MIN_RESIDUAL_VARIANCE
        )
    else:
        model = GaussianModel(
            correlation=correlation,
            effective_sample_size=effective_sample_size,
            penalties=penalties,
        )
        callback = bind_kernel(_evaluate_score, model)
    return Score(node_count, callback, is_fast=True)


@jit_inner
def regress_on_conditioning_set(correlation: Float64Matrix, query: Query) -> float:
    """Return the residual variance fraction of `query.node` given the conditioning set.

    Returns -1 if the conditioning set is collinear. Otherwise `query.results` receives each
    candidate's signed squared partial correlation with the node, given the rest of that set.

    One LDL factorisation handles all candidates, `LANE_COUNT` columns at a time. The columns are
    the conditioning set, the node and the candidates. A unit vector is added to the column of each
    conditioned variable, which then yields its regression coefficient and that coefficient's
    variance. The factors are stored negated, and so are the sums `explained` and `covariance`.
    """
    conditioning_set, candidates, results = query.conditioning_set, query.candidates, query.results
    node, k, m = query.node, query.conditioning_count, query.candidate_count
    stride, width = (k + LANE_COUNT) & -LANE_COUNT, (k + m + LANE_COUNT) & -LANE_COUNT
    size = 4 * width + stride + k * (LANE_COUNT + stride)
    workspace = allocate_on_stack() if size <= STACK_CAPACITY else np.empty(size)
    columns, explained = workspace[:width].view(np.int64), workspace[width:]
    covariance, is_conditioned = explained[width:], explained[2 * width :]
    scales = explained[3 * width :]  # the negative inverse of each pivot
    rows, factors = scales[stride:], scales[stride + k * LANE_COUNT :]
    for lane in range(LANE_COUNT):
        columns[width - LANE_COUNT + lane] = node
    columns[k] = node
    for i in range(k):
        columns[i] = conditioning_set[i]
    for i in range(m):
        columns[np.uint64(k + 1 + i)] = candidates[i]
    zeros, ones = fill_lanes(0.0), fill_lanes(1.0)
    for start in range(0, width, LANE_COUNT):
        block_explained = block_covariance = block_is_conditioned = zeros
        for i in range(min(k, start + LANE_COUNT)):
            unit = match_lanes(columns[i], columns, start)
            row = gather_lanes(correlation[np.uint64(columns[i])], columns, start)
            row = multiply_add(unit, ones, row)
            for j in range(i):
                factor = fill_lanes(factors[np.uint64(j * stride + i)])
                row = multiply_add(factor, load_lanes(rows, j * LANE_COUNT), row)
            store_lanes(rows, i * LANE_COUNT, row)
            if i >= start:
                pivot = rows[np.uint64(i * LANE_COUNT + i - start)] - 1
                if pivot < MIN_RESIDUAL_VARIANCE:
                    return -1.0
                scales[i] = -1 / pivot
            scaled_row = multiply_add(row, fill_lanes(scales[i]), zeros)
            if start < stride:
                store_lanes(factors, i * stride + start, scaled_row)
            if start + LANE_COUNT >= stride:
                node_factor = fill_lanes(factors[np.uint64(i * stride + k)])
                block_explained = multiply_add(scaled_row, row, block_explained)
                block_covariance = multiply_add(node_factor, row, block_covariance)
                block_is_conditioned = multiply_add(unit, ones, block_is_conditioned)
        store_lanes(explained, start, block_explained)
        store_lanes(covariance, start, block_covariance)
        store_lanes(is_conditioned, start, block_is_conditioned)
    residual = max(1 + explained[k], MIN_RESIDUAL_VARIANCE)
    correlations = correlation[node]
    for i in range(m):
        results[i] = correlations[np.uint32(candidates[i])]
    explained, covariance = explained[k + 1 :], covariance[k + 1 :]
    is_conditioned = is_conditioned[k + 1 :]
    for i in range(m):
        numerator = results[i] + covariance[i]
        denominator = residual * max(1 + explained[i], MIN_RESIDUAL_VARIANCE)
        if is_conditioned[i]:  # the explained variance is 3 plus the diagonal of the precision
            numerator = -numerator
            denominator = numerator * numerator - residual * (explained[i] + 3)
        results[i] = numerator * abs(numerator) / denominator
    return residual


@jit_callback
def _evaluate_score(model: GaussianModel, query: Query) -> float:
    k = query.conditioning_count
    results = query.results
    penalties = model.penalties
    half_sample_size = model.effective_sample_size / 2
    residual = (
        regress_on_conditioning_set(model.correlation, query) if penalties[k] < np.inf else -1.0
    )
    if residual < 0:
        return -np.inf
    max_penalty = 30 * model.effective_sample_size  # finite, and above any gain
    edge_penalty = min(penalties[k + 1] - penalties[k], max_penalty)
    for i in range(query.candidate_count):
        unexplained = max(1 - abs(results[i]), MIN_RESIDUAL_VARIANCE)
        results[i] = -half_sample_size * compute_fast_log(unexplained) - edge_penalty
    for parent in query.conditioning_set[:k]:
        i = find_candidate_index(query, parent)
        if i >= 0:
            results[i] = penalties[k] - penalties[k - 1] - (results[i] + edge_penalty)
    score: float = -half_sample_size * compute_fast_log(residual) - penalties[k]
    return score


@jit_callback
def _evaluate_signed_r_squared(model: GaussianModel, query: Query) -> float:
    return regress_on_conditioning_set(model.correlation, query)


def bind_partial_correlations(
    correlation: Float64Matrix,
) -> Callable[[int, list[int]], Float64Vector]:
    """Return a function of (node, parents) that computes partial correlations.

    The function returns each parent's partial correlation with the node, given the other parents.
    """
    model = GaussianModel(correlation=correlation, effective_sample_size=0, penalties=np.zeros(0))
    bound_callback = bind_kernel(_evaluate_signed_r_squared, model)
    query = allocate_query(len(correlation))

    def compute_partial_correlations(node: int, parents: list[int]) -> Float64Vector:
        _, signed_r_squared = evaluate_query(bound_callback, query, node, parents, parents)
        return np.copysign(np.sqrt(np.abs(signed_r_squared)), signed_r_squared)

    return compute_partial_correlations
