"""A local score that estimates which experiments changed each mechanism.

In each experiment a variable has one of three states: `UNCHANGED`, `INTERCEPT_SHIFT`, or
`MECHANISM_CHANGE` (separate slopes and noise). A family's score is its BIC, maximized greedily over
those states. An off-target change also incurs a prior penalty, as an edge does. A reversed edge
needs changes at both endpoints where the true edge needs one, so it scores lower. If both endpoints
did change, neither orientation is favoured.
"""

import math

import numpy as np

from equiclass.constants import MIN_MECHANISM_CHANGE_ROW_COUNT, REFERENCE_CHANGE_PENALTY
from equiclass.designs.interventions.sufficient_statistics import (
    SufficientStatistics,
    compute_bic_penalty,
    compute_family_sums,
    count_parent_terms,
    score_family_sums,
)
from equiclass.jit import (
    Float64Matrix,
    Float64Vector,
    Int8Matrix,
    Int8Vector,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.hash_cache import (
    allocate_score_cache,
    get_cached_score,
    hash_family,
    store_cached_score,
    toggle_parent,
)
from equiclass.scores.query import SCORE_TOLERANCE, Query, Score, compute_edge_prior_penalty

UNCHANGED, INTERCEPT_SHIFT, MECHANISM_CHANGE = 0, 1, 2
"""The states of a mechanism in one experiment, by increasing number of free parameters."""
FIXED_SKELETON_EDGE_COST = -1e4
"""A negative edge cost that makes a search retain every allowed edge."""


class ShiftModel(Struct):
    """The data and priors of the shift score.

    Attributes
    ----------
    statistics : SufficientStatistics
        The sums of each experiment, possibly discounted for drift.
    row_counts : ndarray of shape (experiment_count,)
        The actual number of rows.
    discounted_row_counts : ndarray of shape (experiment_count,)
        `row_counts` minus the effective sample sizes of `statistics`.
    change_penalties : ndarray of shape (node_count, experiment_count)
        The negative prior log odds of a change; 0 for a target.
    hard_target_mask : ndarray of shape (node_count, experiment_count)
        Nonzero for the targets of hard interventions.
    adjacency : ndarray of shape (node_count, node_count)
        Nonzero for the pairs that may have an edge.
    reference_index : int
        The index of the reference experiment.
    edge_cost : float
        The prior penalty per parent.
    score_cache : ndarray
        The hash table of family scores.
    """

    statistics: SufficientStatistics
    row_counts: Float64Vector
    discounted_row_counts: Float64Vector
    change_penalties: Float64Matrix
    hard_target_mask: Int8Matrix
    adjacency: Int8Matrix
    reference_index: int
    edge_cost: float
    score_cache: Int64Vector


def build_shift_model(
    statistics: SufficientStatistics,
    target_mask: Int8Matrix,
    is_hard: bool,
    reference_index: int,
    adjacency: Int8Matrix,
) -> ShiftModel:
    """Return a `ShiftModel` in which `target_mask[v, e]` marks the targets.

    A change in the experiment `reference_index` has an extra penalty. So if two experiments
    differ, the change is attributed to the other one.
    """
    change_penalties = np.full(target_mask.shape, math.log(1 + target_mask.size))
    change_penalties[:, reference_index] += REFERENCE_CHANGE_PENALTY
    row_counts = np.bincount(statistics.experiment_codes).astype(float)
    return ShiftModel(
        statistics=statistics,
        row_counts=row_counts,
        discounted_row_counts=row_counts - statistics.sample_sizes,
        change_penalties=np.where(target_mask, 0.0, change_penalties),
        hard_target_mask=target_mask * is_hard,
        adjacency=adjacency,
        reference_index=reference_index,
        edge_cost=compute_edge_prior_penalty(len(target_mask)),
        score_cache=allocate_score_cache(len(target_mask)),
    )


def build_shift_score(shifts: ShiftModel) -> Score:
    """Return the local score of `shifts`, which is not score-equivalent."""
    node_count = len(shifts.adjacency)
    return Score(
        node_count,
        bind_kernel(_evaluate_shift_query, shifts),
        regimes=np.arange(node_count, dtype=np.int32),
    )


@jit_inner
def _update_pooled_sums(
    target: Float64Vector,
    source: Float64Vector,
    sums: Float64Matrix,
    e: int,
    old_state: int,
    new_state: int,
    experiment_count: int,
) -> None:
    """Write to `target` the sums `source` with experiment `e` moved to `new_state`."""
    for i in range(len(target)):
        total = source[i]
        if old_state != MECHANISM_CHANGE:
            total -= sums[old_state * experiment_count + e, i]
        if new_state != MECHANISM_CHANGE:
            total += sums[new_state * experiment_count + e, i]
        target[i] = total


@jit_inner
def _compute_state_scores(
    shifts: ShiftModel, node: int, parent_term_count: float, sums: Float64Matrix
) -> Float64Matrix:
    """Return what each state adds to the pooled score, with shape (experiment_count, 3).

    A state that is not allowed has -inf.
    """
    statistics, buffer = shifts.statistics, np.empty(sums.shape[1])
    state_scores = np.zeros((len(statistics.sample_sizes), 3))
    child_term_count = statistics.linear_term_counts[node]
    # Heavy tails increase the sampling error of variances, so a change needs more evidence.
    dispersion_penalty = (statistics.dispersion[node] - 1) * math.log(
        len(statistics.experiment_codes)
    )
    for e, effective_sample_size in enumerate(statistics.sample_sizes):
        state_scores[e, INTERCEPT_SHIFT] = state_scores[e, MECHANISM_CHANGE] = -np.inf
        if shifts.hard_target_mask[node, e]:
            state_scores[e, UNCHANGED], state_scores[e, MECHANISM_CHANGE] = -np.inf, 0.0
            continue
        if not statistics.is_categorical:
            state_scores[e, INTERCEPT_SHIFT] = (
                -0.5 * child_term_count * math.log(effective_sample_size)
                - shifts.change_penalties[node, e]
            )
        min_row_count = MIN_MECHANISM_CHANGE_ROW_COUNT + 2 * (parent_term_count + child_term_count)
        if statistics.is_categorical or shifts.row_counts[e] >= min_row_count:
            _update_pooled_sums(buffer, sums[e], sums, e, MECHANISM_CHANGE, MECHANISM_CHANGE, 0)
            state_scores[e, MECHANISM_CHANGE] = (
                score_family_sums(statistics, node, parent_term_count, buffer)
                - shifts.change_penalties[node, e]
                - dispersion_penalty
            )
    return state_scores


@jit_inner
def _optimize_states(
    statistics: SufficientStatistics,
    node: int,
    parent_term_count: float,
    sums: Float64Matrix,
    state_scores: Float64Matrix,
    states: Int8Vector,
) -> float:
    """Optimize `states` in place by coordinate ascent, and return the score.

    The move with the largest gain is applied first, because a large unmodelled change biases the
    pooled fit and makes the other experiments appear changed.
    """
    experiment_count = len(states)
    pooled_sums = np.zeros(sums.shape[1])
    buffer = np.empty(sums.shape[1])
    gains = np.empty(3 * experiment_count)
    for e in range(experiment_count):
        _update_pooled_sums(
            pooled_sums, pooled_sums, sums, e, MECHANISM_CHANGE, states[e], experiment_count
        )
    _update_pooled_sums(
        buffer, pooled_sums, sums, 0, MECHANISM_CHANGE, MECHANISM_CHANGE, experiment_count
    )
    pooled_score = score_family_sums(statistics, node, parent_term_count, buffer)
    has_changed = True
    while has_changed:
        has_changed = False
        # Pass 1 scores every move. Pass 2 applies those that still gain, in decreasing order.
        for step in range(6 * experiment_count):
            move, is_applying = step, step >= 3 * experiment_count
            if is_applying:
                move = 0
                for other_move in range(3 * experiment_count):
                    move = other_move if gains[other_move] > gains[move] + SCORE_TOLERANCE else move
                if gains[move] == 0:
                    break
            e, new_state, gains[move] = move // 3, move % 3, 0.0
            if new_state == states[e] or state_scores[e, new_state] == -np.inf:
                continue
            _update_pooled_sums(
                buffer, pooled_sums, sums, e, states[e], new_state, experiment_count
            )
            new_score = score_family_sums(statistics, node, parent_term_count, buffer)
            gain = (
                new_score + state_scores[e, new_state] - pooled_score - state_scores[e, states[e]]
            )
            if gain > 2 * SCORE_TOLERANCE and is_applying:
                _update_pooled_sums(
                    pooled_sums, pooled_sums, sums, e, states[e], new_state, experiment_count
                )
                states[e], pooled_score, has_changed = new_state, new_score, True
            elif gain > 2 * SCORE_TOLERANCE:
                gains[move] = gain
    for e in range(experiment_count):
        pooled_score += state_scores[e, states[e]]
    return pooled_score


@jit_kernel
def estimate_states(
    shifts: ShiftModel, node: int, parents: Int32Vector, states: Int8Vector
) -> float:
    """Write each experiment's estimated state to `states`, and return the family score."""
    statistics = shifts.statistics
    sums = compute_family_sums(statistics, node, parents)
    parent_term_count = count_parent_terms(statistics, parents)
    state_scores = _compute_state_scores(shifts, node, parent_term_count, sums)
    unpooled_states = np.empty(len(states), np.int8)
    for e in range(len(states)):
        unpooled_states[e] = (
            MECHANISM_CHANGE if state_scores[e, MECHANISM_CHANGE] > -np.inf else UNCHANGED
        )
        states[e] = unpooled_states[e] if shifts.change_penalties[node, e] == 0 else UNCHANGED
    best_score = _optimize_states(statistics, node, parent_term_count, sums, state_scores, states)
    if (
        states[shifts.reference_index] != UNCHANGED
        and not shifts.hard_target_mask[node, shifts.reference_index]
    ):
        # Changed experiments can dominate the pooled fit, so restart from the reference alone.
        unpooled_states[shifts.reference_index] = UNCHANGED
        restart_score = _optimize_states(
            statistics, node, parent_term_count, sums, state_scores, unpooled_states
        )
        if restart_score > best_score + SCORE_TOLERANCE:
            best_score = restart_score
            for e in range(len(states)):
                states[e] = unpooled_states[e]
    return best_score - len(parents) * shifts.edge_cost


@jit_kernel
def compute_unpooled_log_likelihood(
    shifts: ShiftModel, node: int, parents: Int32Vector, weights: Float64Vector
) -> float:
    """Return the log-likelihood of a separate mechanism in each experiment.

    Experiment `e` counts as `weights[e]` rows, and the expected overfitting is subtracted. The
    result is -inf if an experiment with a nonzero weight has too few rows for the regression.
    """
    statistics, total, sums = shifts.statistics, 0.0, np.empty((0, 0))
    child_term_count = statistics.linear_term_counts[node]
    parent_term_count = count_parent_terms(statistics, parents)
    for e, effective_sample_size in enumerate(statistics.sample_sizes):
        if weights[e] == 0 or shifts.hard_target_mask[node, e]:
            continue
        if shifts.row_counts[e] <= 1 + parent_term_count + child_term_count:
            return -np.inf
        if not len(sums):
            sums = compute_family_sums(statistics, node, parents)
        log_likelihood = score_family_sums(
            statistics, node, parent_term_count, sums[e]
        ) + compute_bic_penalty(statistics, node, parent_term_count, effective_sample_size)
        overfitting_bias = child_term_count * parent_term_count / (2 * shifts.row_counts[e])
        total += weights[e] * (log_likelihood / effective_sample_size - overfitting_bias)
    return total


@jit_kernel
def compute_shift_family_score(
    shifts: ShiftModel, node: int, parents: Int32Vector, states: Int8Vector
) -> float:
    """Return the score of `estimate_states` plus the unpooled fit of the discounted rows.

    Rows that are discounted for drift remain evidence about conditional independences.
    """
    state_score = estimate_states(shifts, node, parents, states)
    return state_score + compute_unpooled_log_likelihood(
        shifts, node, parents, shifts.discounted_row_counts
    )


@jit_inner
def _get_cached_family_score(shifts: ShiftModel, query: Query, toggled: int) -> float:
    parents = toggle_parent(query, toggled, np.empty(query.conditioning_count + 1, np.int32))
    key = hash_family(query.node, parents)
    cached_score = get_cached_score(shifts.score_cache, key)
    if not math.isnan(cached_score):
        return cached_score
    states = np.empty(len(shifts.statistics.sample_sizes), np.int8)
    return store_cached_score(
        shifts.score_cache, key, compute_shift_family_score(shifts, query.node, parents, states)
    )


@jit_callback
def _evaluate_shift_query(shifts: ShiftModel, query: Query) -> float:
    """Answer a score query, with -inf for any parent that `shifts.adjacency` excludes."""
    neighbour_mask = shifts.adjacency[query.node]
    for parent in query.conditioning_set[: query.conditioning_count]:
        if not neighbour_mask[parent]:
            return -np.inf
    base_score = _get_cached_family_score(shifts, query, -1)
    for i in range(query.candidate_count):
        candidate = query.candidates[i]
        query.results[i] = (
            _get_cached_family_score(shifts, query, candidate) - base_score
            if neighbour_mask[candidate]
            else -np.inf
        )
    return base_score
