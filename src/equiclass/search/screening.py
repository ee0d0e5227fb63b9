"""Initial candidate parents for the order search, from greedy Markov blanket estimates.

A set of pairs is a sorted array of keys `a * node_count + b` that contains both directions of each
pair.
"""

import math
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    HUB_DEGREE_MARGIN,
    HUB_DEGREE_Z_SCORE,
    MAX_EXPENSIVE_SCREENING_STEP_COUNT,
    MAX_SCREENED_PAIR_FRACTION,
    MAX_SCREENING_STEP_COUNT,
    MAX_SMALL_SEARCH_NODE_COUNT,
    MIN_CANDIDATES_PER_SCREENING_STEP,
)
from equiclass.jit import (
    Float64Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.callbacks import Callback
from equiclass.jit.executor import CancellationToken, TaskExecutor
from equiclass.scores.query import (
    SCORE_TOLERANCE,
    Query,
    Score,
    allocate_query,
    evaluate_all_toggles,
)


class ScreeningState(Struct):
    """The screening state.

    Row `v` of `candidates` lists those of `v`, padded with -1. `blanket_gains[v]` is the gain in
    the score of `v` from its blanket.
    """

    score: Callback
    cancellation: CancellationToken
    candidates: Int32Matrix
    blanket_gains: Float64Vector
    completed_count: int = 0


class Screening(NamedTuple):
    """The keys of the initial candidate pairs, and each node's score gain from its blanket.

    `is_dense` means that the selection of some blanket reached its last step.
    """

    pair_keys: Int64Vector
    blanket_gains: Float64Vector
    is_dense: bool


@jit_inner
def _select_top_nodes(gains: Float64Vector, top_nodes: Int32Vector) -> None:
    """Fill `top_nodes` with the nodes of highest positive gain, in descending order."""
    last_index, threshold = len(top_nodes) - 1, SCORE_TOLERANCE
    for node in range(len(gains)):
        if gains[node] > threshold:
            index = last_index
            while index:
                previous_node = top_nodes[index - 1]
                if not (previous_node < 0 or gains[previous_node] < gains[node] - SCORE_TOLERANCE):
                    break
                top_nodes[index] = previous_node
                index -= 1
            top_nodes[index] = node
            if top_nodes[last_index] >= 0:
                threshold = gains[top_nodes[last_index]] + SCORE_TOLERANCE


@jit_kernel
def _grow_blankets(
    state: ScreeningState, query: Query, nodes: Int64Vector, step_count: int
) -> None:
    """Run forward selection for each of `nodes`.

    Later steps retain more candidates, because a large Markov blanket indicates a dense subgraph.
    """
    for node in nodes:
        query.conditioning_count = used_count = 0
        for step in range(step_count):
            is_cancelled = state.cancellation.is_cancelled
            if is_cancelled or not evaluate_all_toggles(state.score, query, node):
                break
            for parent in query.conditioning_set[:step]:
                query.results[parent] = 0.0
            capacity = max(step, MIN_CANDIDATES_PER_SCREENING_STEP)
            top_nodes = state.candidates[node, used_count : used_count + capacity]
            used_count += len(top_nodes)
            _select_top_nodes(query.results[: len(state.candidates)], top_nodes)
            if top_nodes[0] < 0:
                break
            state.blanket_gains[node] += query.results[top_nodes[0]]
            query.conditioning_set[step], query.conditioning_count = top_nodes[0], step + 1
        state.completed_count += 1


def _find_blankets(score: Score, executor: TaskExecutor, nodes: Int64Vector) -> Screening:
    node_count, step_count = score.node_count, MAX_SCREENING_STEP_COUNT
    if score.is_expensive:
        step_count = MAX_EXPENSIVE_SCREENING_STEP_COUNT
    capacities = [max(step, MIN_CANDIDATES_PER_SCREENING_STEP) for step in range(step_count)]
    candidates = np.full((node_count, sum(capacities)), -1, np.int32)
    state = ScreeningState(
        score=score.callback,
        cancellation=executor.cancellation_token,
        candidates=candidates,
        blanket_gains=np.zeros(node_count),
    )
    task_count = min(4 * executor.thread_count, 1 + len(nodes) // 16)

    def screen_nodes(batch: Int64Vector) -> None:
        _grow_blankets(state, allocate_query(node_count), batch, step_count)

    executor.compile_kernels(_grow_blankets)
    executor.map_tasks(
        screen_nodes,
        np.array_split(nodes, task_count),
        lambda: f"screening variables: {state.completed_count:,} of {len(nodes):,}",
    )
    rows, columns = np.nonzero(candidates >= 0)
    pairs = np.column_stack([candidates[rows, columns], rows])
    is_dense = bool((candidates[:, -capacities[-1]] >= 0).any())
    return Screening(encode_symmetric_pairs(pairs, node_count), state.blanket_gains, is_dense)


def screen_candidate_pairs(score: Score, executor: TaskExecutor, nodes: Int64Vector) -> Screening:
    """Return the initial candidate pairs, from the blankets of `nodes`.

    If the score is inexpensive and over `MAX_SCREENED_PAIR_FRACTION` of the pairs pass screening,
    or if it `needs_restarts`, all pairs are candidates.
    """
    node_count = score.node_count
    if needs_restarts(score):
        return Screening(_list_all_pairs(node_count), np.zeros(node_count), False)
    screening = _find_blankets(score, executor, nodes)
    if score.is_expensive or len(screening.pair_keys) <= MAX_SCREENED_PAIR_FRACTION * node_count**2:
        return screening
    return screening._replace(pair_keys=_list_all_pairs(node_count))


def _list_all_pairs(node_count: int) -> Int64Vector:
    return np.flatnonzero(~np.eye(node_count, dtype=bool))


def needs_restarts(score: Score) -> bool:
    """Return whether `score` has deep local optima, and few enough nodes to search repeatedly."""
    return score.has_deep_optima and score.node_count <= MAX_SMALL_SEARCH_NODE_COUNT


def encode_symmetric_pairs(pairs: Int32Matrix, node_count: int) -> Int64Vector:
    """Return the sorted unique keys of `pairs` in both directions."""
    a, b = pairs.astype(np.int64).T
    return np.unique(np.concatenate([a * node_count + b, b * node_count + a]))


def has_hubs(directed_edges: Int32Matrix, node_count: int) -> bool:
    """Return whether the maximum degree far exceeds that of a uniform random graph."""
    degree = np.bincount(directed_edges.ravel(), minlength=node_count)
    threshold = degree.mean() + HUB_DEGREE_Z_SCORE * math.sqrt(degree.mean()) + HUB_DEGREE_MARGIN
    return bool(degree.max() > threshold)


def select_hub_pairs(pair_keys: Int64Vector, node_count: int) -> Int64Vector:
    """Return the keys of all pairs among the nodes with the largest candidate sets.

    The children of a hub displace its other neighbours, mostly hubs too, from its estimated
    blanket. The result has at most `len(pair_keys)` elements.
    """
    candidate_counts = np.bincount(pair_keys // node_count, minlength=node_count)
    hubs = np.argsort(-candidate_counts, kind="stable")[: math.isqrt(len(pair_keys))]
    hub_keys: Int64Vector = (hubs[:, None] * node_count + hubs)[hubs[:, None] != hubs]
    return hub_keys
