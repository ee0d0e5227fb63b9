"""The within-group score of a linear mixed model with random slopes and noise.

A categorical variable enters as indicator columns. As outcomes these are scored as Gaussian, which
identifies adjacencies but not directions. Their noise variance is fixed, since a random variance
would reward small groups that contain a single category.

A full fit for every candidate parent is too expensive. Each candidate is first screened by
estimating its slope's mean and variance with all other parameters fixed. Only candidates whose
estimated gain is close to their penalty are fitted in full.
"""

import math

import numpy as np

from equiclass.constants import RANDOM_SLOPE_VARIANCE_PENALTY
from equiclass.designs.groups.grouping import GroupScatter, build_scatter, get_packed_index
from equiclass.designs.groups.mixed_model import (
    append_column,
    fit_mechanism,
    solve_normal_equations,
    sum_vector,
    sweep_columns,
)
from equiclass.designs.groups.moments import TwoLevelMoments
from equiclass.designs.groups.variables import Variable
from equiclass.jit import (
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
)
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.jit.numerics import compute_fast_log, hash_splitmix64
from equiclass.scores.hash_cache import (
    allocate_score_cache,
    get_cached_score,
    hash_family,
    store_cached_score,
    toggle_parent,
)
from equiclass.scores.query import Query, Score, compute_edge_prior_penalty, find_conditioning_index


class RandomSlopesState(Struct):
    """Data and caches of the random-slopes score.

    Attributes
    ----------
    scatter : GroupScatter
        Per-group cross products of the group-centred terms.
    column_offsets : ndarray, shape (node_count + 1,)
        Node `v` has the columns `column_offsets[v]:column_offsets[v + 1]` of `scatter`.
    has_random_variance : ndarray of bool, shape (node_count,)
        Whether the node's noise variance may vary by group.
    rounding_variances : ndarray, shape (node_count,)
        The variance that rounding adds to each node.
    has_within_variance : ndarray of bool, shape (column_count,)
        Whether each column of `scatter` varies within groups.
    score_cache, gain_cache : ndarray
        Hash tables of local scores, and of the gains from toggling one parent.
    slope_penalty, edge_penalty : float
        The penalty per slope and per edge.
    """

    scatter: GroupScatter
    column_offsets: Int32Vector
    has_random_variance: BoolVector
    rounding_variances: Float64Vector
    has_within_variance: BoolVector
    score_cache: Int64Vector
    gain_cache: Int64Vector
    slope_penalty: float
    edge_penalty: float


def compute_slope_penalty(row_count: int) -> float:
    """Return the BIC penalty of a random slope's mean, plus `RANDOM_SLOPE_VARIANCE_PENALTY`."""
    return 0.5 * math.log(row_count) + RANDOM_SLOPE_VARIANCE_PENALTY


def build_random_slopes_score(
    moments: TwoLevelMoments, values: Float64Matrix, is_categorical: BoolVector
) -> Score:
    """Return the random-slopes score on the linear within-group terms of `moments`.

    `values` are the columns from which `moments` was computed.
    """
    terms, grouping, node_count = moments.within, moments.grouping, len(values)
    scatter = build_scatter(moments.centred, grouping)
    scatter.products[0] -= 1  # each group's mean uses one degree of freedom
    scatter.products[0] *= (terms.row_count - 1) / max(
        scatter.products[0].sum(), 1
    )  # crossed levels
    if moments.is_incomplete.any():
        group_fractions = grouping.sum_by_group(moments.is_incomplete) / moments.is_incomplete.sum()
        imputation_scatter = np.pad(moments.imputation_scatter, (1, 0))
        scatter.products += np.outer(
            imputation_scatter[np.tril_indices(len(imputation_scatter))], group_fractions
        )
    observed_values = [column[~np.isnan(column)] for column in values]
    state = RandomSlopesState(
        scatter=scatter,
        column_offsets=terms.offsets + 1,
        has_random_variance=~is_categorical,
        rounding_variances=np.array(
            [Variable(x, not c).rounding_variance for x, c in zip(observed_values, is_categorical)]
        ),
        has_within_variance=np.append(False, moments.centred.any(1)),
        score_cache=allocate_score_cache(node_count),
        gain_cache=allocate_score_cache(2 * node_count),
        slope_penalty=compute_slope_penalty(terms.row_count),
        edge_penalty=compute_edge_prior_penalty(node_count),
    )
    regimes = np.arange(node_count, dtype=np.int32)
    return Score(
        node_count, bind_kernel(_evaluate_score, state), is_expensive=True, regimes=regimes
    )


@jit_inner
def _compute_parent_penalty(state: RandomSlopesState, node: int, parent: int) -> float:
    offsets = state.column_offsets
    slope_count = (offsets[node + 1] - offsets[node]) * (offsets[parent + 1] - offsets[parent])
    return slope_count * state.slope_penalty + state.edge_penalty  # type: ignore[no-any-return]


@jit_inner
def _select_columns(
    state: RandomSlopesState, node: int, parents: Int32Vector, outcome: int
) -> Int32Vector:
    """Return the column indices of `parents`, and of `node` up to `outcome`.

    The columns are centred by group, so they need no intercept.
    """
    column_count = outcome + 1
    for parent in parents:
        column_count += state.column_offsets[parent + 1] - state.column_offsets[parent]
    columns, column_count = np.zeros(column_count, np.int32), 0
    for parent in parents:
        for column in range(state.column_offsets[parent], state.column_offsets[parent + 1]):
            columns[column_count] = column
            column_count += 1
    for i in range(outcome + 1):
        columns[column_count + i] = state.column_offsets[node] + i
    return columns


@jit_inner
def _fit_family(
    state: RandomSlopesState,
    node: int,
    parents: Int32Vector,
    query: Query,
    gain_bounds: Float64Matrix,
) -> float:
    """Compute and cache the local score of `node` given `parents`.

    If `gain_bounds` has columns, also screen the candidates of `query` that have no result yet.
    """
    score, group_results = 0.0, np.empty((2, state.scatter.products.shape[1]))
    for outcome in range(state.column_offsets[node + 1] - state.column_offsets[node]):
        if not state.has_within_variance[state.column_offsets[node] + outcome]:
            continue
        columns = _select_columns(state, node, parents, outcome)
        coefficient_moments = np.empty((2, len(columns) - 1))
        score += fit_mechanism(
            state.scatter,
            columns,
            state.has_within_variance,
            state.has_random_variance[node],
            state.rounding_variances[node],
            group_results,
            coefficient_moments,
        )
        if gain_bounds.shape[1]:
            _screen_candidates(
                state, query, columns, group_results[1], coefficient_moments, gain_bounds
            )
    for parent in parents:
        score -= _compute_parent_penalty(state, node, parent)
    return store_cached_score(state.score_cache, hash_family(node, parents), score)


@jit_inner
def _screen_candidates(
    state: RandomSlopesState,
    query: Query,
    columns: Int32Vector,
    precision: Float64Vector,
    coefficient_moments: Float64Matrix,
    gain_bounds: Float64Matrix,
) -> None:
    """Add each candidate's conservative and optimistic gains to the rows of `gain_bounds`.

    `swept` has capacity for one more column, so the family's columns are swept only once.
    """
    column_count = len(columns)
    swept = np.empty((get_packed_index(column_count, column_count) + 1, len(precision)))
    sweep_columns(
        state.scatter, columns, precision, coefficient_moments[1], swept, swept[-1], swept[-2]
    )
    family_moments = np.empty((column_count, column_count))
    moments = np.empty((column_count + 1, column_count))
    for a in range(column_count - 1):
        for b in range(a + 1):
            family_moments[a, b] = sum_vector(swept[get_packed_index(a, b)])
    for i in range(query.candidate_count):
        candidate, max_lower_gain = query.candidates[i], 0.0
        if find_conditioning_index(query, candidate) >= 0 or not math.isnan(query.results[i]):
            continue
        for column in range(state.column_offsets[candidate], state.column_offsets[candidate + 1]):
            append_column(state.scatter, columns, column, precision, coefficient_moments[1], swept)
            for a in range(column_count - 1):
                for b in range(a + 1):
                    moments[a, b] = family_moments[a, b]
            lower_gain, upper_gain = _estimate_column_gain(swept, moments, coefficient_moments[0])
            max_lower_gain = max(max_lower_gain, lower_gain)
            gain_bounds[1, i] += upper_gain
        gain_bounds[0, i] += max_lower_gain


@jit_inner
def _estimate_column_gain(
    swept: Float64Matrix, moments: Float64Matrix, means: Float64Vector
) -> tuple[float, float]:
    """Return conservative and optimistic log-likelihood gains of the appended column."""
    k, group_count = len(means), swept.shape[1]
    self_product = swept[get_packed_index(k + 1, k + 1)]
    residual_product = swept[get_packed_index(k + 1, k)]
    for j in range(k):
        cross_product, mean = swept[get_packed_index(k + 1, j)], means[j]
        moments[k, j] = sum_vector(cross_product)
        for g in range(group_count):
            residual_product[g] -= mean * cross_product[g]
    total_product, total_square = sum_vector(residual_product), sum_vector(self_product)
    moments[k, k] = total_square
    residual_moment = max(solve_normal_equations(moments, k, moments[k + 1]), 1e-9)
    optimistic_gain = total_product**2 / residual_moment / 2
    slope, variance = total_product / max(total_square, 1e-9), 0.0
    for _ in range(2):
        gradient = information = 0.0
        for g in range(group_count):
            remainder = residual_product[g] - slope * self_product[g]
            weight = 1 / (1 + variance * self_product[g])
            gradient += (remainder * weight) ** 2 - self_product[g] * weight
            information += (self_product[g] * weight) ** 2
        variance = max(variance + gradient / max(information, 1e-9), 0.0)
        if not variance:
            break
    variance_gain = 0.0
    for g in range(group_count if variance > 0 else 0):
        remainder = residual_product[g] - slope * self_product[g]
        inflation = 1 + variance * self_product[g]
        variance_gain += (
            variance * remainder * remainder / inflation - compute_fast_log(inflation)
        ) / 2
    variance_gain = max(variance_gain, 0.0)
    conservative_gain = slope * total_product / 2 + variance_gain
    return conservative_gain, optimistic_gain + 2 * variance_gain


@jit_inner
def _hash_candidate(family_hash: int, candidate: int) -> int:
    return hash_splitmix64(family_hash + candidate)


@jit_callback
def _evaluate_score(state: RandomSlopesState, query: Query) -> float:
    """Return the local score for `query`, and write each candidate's gain to its results.

    A search repeats queries on the same family, so the gains are cached as well as the scores.
    """
    node, buffer = query.node, np.empty(query.conditioning_count + 1, np.int32)
    current_parents = toggle_parent(query, -1, buffer)
    family_hash = hash_family(node, current_parents)
    score = get_cached_score(state.score_cache, family_hash)
    is_cached = not math.isnan(score)
    for i in range(query.candidate_count):
        query.results[i] = get_cached_score(
            state.gain_cache, _hash_candidate(family_hash, query.candidates[i])
        )
        is_cached &= (
            not math.isnan(query.results[i])
            or find_conditioning_index(query, query.candidates[i]) >= 0
        )
    gain_bounds, no_bounds = np.zeros((2, query.candidate_count)), np.empty((2, 0))
    if not is_cached:
        score = _fit_family(state, node, current_parents, query, gain_bounds)
    for i in range(query.candidate_count):
        if not math.isnan(query.results[i]):
            continue
        candidate = query.candidates[i]
        penalty = _compute_parent_penalty(state, node, candidate)
        is_decided = gain_bounds[0, i] > penalty + 5 or 1.5 * gain_bounds[1, i] + 1 < penalty
        gain = gain_bounds[0, i] - penalty
        if not is_decided or find_conditioning_index(query, candidate) >= 0:
            parents = toggle_parent(query, candidate, buffer)
            toggled_score = get_cached_score(state.score_cache, hash_family(node, parents))
            if math.isnan(toggled_score):
                toggled_score = _fit_family(state, node, parents, query, no_bounds)
            gain = toggled_score - score
        query.results[i] = store_cached_score(
            state.gain_cache, _hash_candidate(family_hash, candidate), gain
        )
    return score
