"""The adjacency search of PC-stable (Colombo and Maathuis 2014).

At depth d, each remaining pair is tested given every subset of d neighbours of either endpoint,
using the adjacencies from the start of that depth. One query covers all pairs of a node. Each depth
has two passes, one per endpoint, so two threads never test the same pair. Passes and subsets are
ordered by strength of dependence, which finds separating sets early and makes them independent of
the variable names.

A hub has exponentially many subsets, so by default a node is truncated after
`MAX_CONDITIONING_SET_COUNT` subsets per depth. A truncated node stays active only while it loses
more than one edge in twenty per depth, because that many tests keep removing a few edges through
type II errors.
"""

import math
import sys

import numpy as np

from equiclass.constants import MAX_CONDITIONING_SET_COUNT, MAX_RETAINED_EDGES_PER_REMOVAL
from equiclass.graphs.skeleton import Skeleton, build_skeleton, fill_skeleton, find_half_edge
from equiclass.jit import (
    BoolVector,
    Float64Vector,
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.jit.executor import CancellationToken
from equiclass.scores.query import Query, find_conditioning_index
from equiclass.search.ci_test_runner import (
    IndependenceTester,
    get_log_p,
    load_first_subset,
    load_next_subset,
)

UNCONSTRAINED, REQUIRED, FORBIDDEN_ADJACENCY = 0, 1, 2
"""Prior-knowledge constraints on an edge. A forbidden one is tested too, for its separating set."""


INFINITE_DEPTH = 2**30
"""The depth recorded for a separation or truncation that has not occurred."""
UNTESTED_LOG_P = 1.0
"""The sentinel log p-value of a pair that was not tested before the timeout."""


class MarginalTests(Struct):
    """The marginal independence tests of all node pairs.

    `log_p[get_pair_index(a, b)]` is the log p-value of `a` and `b` with an empty conditioning set.
    """

    test: Callback
    cancellation: CancellationToken
    log_p: Float64Vector
    node_count: int


class AdjacencySearchState(Struct):
    """The state of the adjacency search.

    Its edges are the marginally dependent or required pairs, in ascending order of marginal
    p-value.

    Attributes
    ----------
    log_alpha
        The logarithm of the significance level.
    pair_indices, endpoints, constraints
        Per edge: its index in `marginal_tests`, its two nodes and its prior-knowledge constraint.
    log_p, sepsets, sepset_sizes
        Per edge: the largest log p-value, obtained given `sepsets[edge, :sepset_sizes[edge]]`.
    separation_depth
        Per edge: the depth at which `log_p` exceeded `log_alpha`, or `INFINITE_DEPTH`.
    edge_indices
        Per half-edge of `skeleton`: its edge.
    ranked_half_edges
        The half-edges of each node, in descending order of dependence.
    total_dependence
        Per node: the negated sum of the marginal log p-values of its edges.
    truncation_depth
        Per node: the first depth at which it exceeded `max_subset_count`, or `INFINITE_DEPTH`.
    """

    marginal_tests: MarginalTests
    log_alpha: float
    pair_indices: Int64Vector
    endpoints: Int32Matrix
    constraints: Int8Vector
    log_p: Float64Vector
    sepsets: Int32Matrix
    sepset_sizes: Int32Vector
    separation_depth: Int32Vector
    skeleton: Skeleton
    edge_indices: Int32Vector
    ranked_half_edges: Int32Vector
    total_dependence: Float64Vector
    truncation_depth: Int32Vector
    max_subset_count: int
    depth: int = 0
    is_second_pass: bool = False


def search_adjacencies(tester: IndependenceTester, allow_hidden: bool) -> AdjacencySearchState:
    """Run the adjacency search and return its final state.

    With `allow_hidden`, a pair that is forbidden in both directions may still be confounded.
    """
    node_count, cancellation = tester.test.node_count, tester.executor.cancellation_token
    log_p = np.full(node_count * (node_count - 1) // 2, UNTESTED_LOG_P)
    marginal_tests = MarginalTests(
        test=tester.test.callback, cancellation=cancellation, log_p=log_p, node_count=node_count
    )
    tester.run_stage(_test_marginal_pairs, marginal_tests, len(log_p))
    for node in range(tester.variable_count + 1, node_count):
        log_p[get_pair_index(node, tester.variable_count) : get_pair_index(node + 1, 0)] = 0.0
    state = _create_search_state(tester, marginal_tests, allow_hidden)
    for depth in range(1, tester.max_depth + 1):
        state.depth = depth
        remaining_count, test_count = _estimate_workload(state)
        if not test_count or cancellation.is_cancelled:
            break
        tester.status = f"testing {remaining_count:,} edges with conditioning sets of size {depth}"
        ensure_sepset_capacity(state, depth)
        for state.is_second_pass in (False, True):
            tester.run_stage(_test_edges, state, test_count)
    return state


def get_retained_edge_mask(state: AdjacencySearchState) -> BoolVector:
    """Return the mask of edges that are required, or unconstrained and not separated."""
    is_dependent = state.separation_depth == INFINITE_DEPTH
    is_retained: BoolVector = np.where(
        state.constraints, state.constraints == REQUIRED, is_dependent
    )
    return is_retained


def ensure_sepset_capacity(state: AdjacencySearchState, depth: int) -> None:
    """Grow `state.sepsets` so that it can hold separating sets of size `depth`."""
    if depth > state.sepsets.shape[1]:
        state.sepsets = np.hstack([state.sepsets, np.zeros((len(state.sepsets), depth), np.int32)])


def _create_search_state(
    tester: IndependenceTester, marginal_tests: MarginalTests, allow_hidden: bool
) -> AdjacencySearchState:
    """Create the search state from the marginally dependent or required pairs."""
    names, knowledge = tester.names, tester.options.knowledge
    required_indices = [
        get_pair_index(names.index(a), names.index(b)) for a, b in knowledge.required
    ]
    is_dependent = marginal_tests.log_p <= tester.log_alpha
    for pair_index in required_indices:
        is_dependent[pair_index] = True
    (pair_indices,) = is_dependent.nonzero()
    pair_indices = pair_indices[marginal_tests.log_p[pair_indices].argsort()]
    endpoints = np.empty((len(pair_indices), 2), np.int32)
    _decode_pair_indices(pair_indices, endpoints)
    skeleton, half_edges = build_skeleton(marginal_tests.node_count, endpoints)
    constraints = np.zeros(len(endpoints), np.int8)
    if knowledge:
        constraints[_find_forbidden_edges(tester, endpoints, allow_hidden)] = FORBIDDEN_ADJACENCY
        constraints[np.isin(pair_indices, required_indices)] = REQUIRED
    if tester.is_lag_allowed is not None:
        is_lagged = endpoints[:, 1] >= tester.variable_count
        is_allowed = tester.is_lag_allowed[*endpoints[is_lagged].T]
        constraints[is_lagged] = np.where(is_allowed, UNCONSTRAINED, FORBIDDEN_ADJACENCY)
    has_max_depth = tester.options.max_depth is not None
    state = AdjacencySearchState(
        marginal_tests=marginal_tests,
        log_alpha=tester.log_alpha,
        pair_indices=pair_indices,
        endpoints=endpoints,
        constraints=constraints,
        log_p=marginal_tests.log_p[pair_indices],
        sepsets=np.zeros((len(endpoints), 4), np.int32),
        sepset_sizes=np.zeros(len(endpoints), np.int32),
        separation_depth=np.empty(len(endpoints), np.int32),
        skeleton=skeleton,
        edge_indices=np.empty(2 * len(endpoints), np.int32),
        ranked_half_edges=np.empty(2 * len(endpoints), np.int32),
        total_dependence=np.zeros(marginal_tests.node_count),
        truncation_depth=np.full(marginal_tests.node_count, INFINITE_DEPTH, np.int32),
        max_subset_count=sys.maxsize if has_max_depth else MAX_CONDITIONING_SET_COUNT,
    )
    _rank_half_edges(state, half_edges.copy(), skeleton.offsets.copy())
    return state


def _find_forbidden_edges(
    tester: IndependenceTester, endpoints: Int32Matrix, allow_hidden: bool
) -> list[int]:
    """Return the indices of the edges that are forbidden in both directions.

    With `allow_hidden`, pairs that may share an unmeasured confounder are excluded.
    """
    names, knowledge = tester.names, tester.options.knowledge

    def is_forbidden(a: str, b: str) -> bool:
        if allow_hidden and knowledge.allows_confounding(a, b):
            return False
        return bool(knowledge.get_violation_reason(a, b) and knowledge.get_violation_reason(b, a))

    is_constrained = np.array([name in knowledge.names for name in names])
    constrained_edges = np.flatnonzero(is_constrained[endpoints].all(1))
    indexed_edges = zip(constrained_edges.tolist(), endpoints[constrained_edges].tolist())
    return [edge for edge, (a, b) in indexed_edges if is_forbidden(names[a], names[b])]


@jit_kernel
def get_pair_index(a: int, b: int) -> int:
    """Return the index of the unordered pair `a`, `b` in a packed lower triangle."""
    return max(a, b) * (max(a, b) - 1) // 2 + min(a, b)


@jit_kernel
def _decode_pair_indices(pair_indices: Int64Vector, endpoints: Int32Matrix) -> None:
    """Invert `get_pair_index`, writing the two nodes of each pair to `endpoints`."""
    for i, pair_index in enumerate(pair_indices):
        larger_node = int((1 + math.sqrt(1 + 8 * pair_index)) / 2)
        endpoints[i, 0], endpoints[i, 1] = pair_index - get_pair_index(larger_node, 0), larger_node


@jit_kernel
def _test_marginal_pairs(
    marginal_tests: MarginalTests, query: Query, offset: int, stride: int
) -> None:
    query.conditioning_count = 0
    for node in range(offset + 1, marginal_tests.node_count, stride):
        if marginal_tests.cancellation.is_cancelled:
            return
        query.node = query.candidate_count = node
        for candidate in range(node):
            query.candidates[candidate] = candidate
        invoke_callback(marginal_tests.test, query)
        row = marginal_tests.log_p[get_pair_index(node, 0) :]
        for candidate in range(node):
            row[candidate] = min(get_log_p(query, candidate), 0.0)


@jit_kernel
def _rank_half_edges(
    state: AdjacencySearchState, half_edges: Int32Vector, next_slots: Int32Vector
) -> None:
    """Initialise the separation depths, half-edge rankings and total dependences."""
    for edge in range(len(half_edges)):
        state.separation_depth[edge] = 0 if state.log_p[edge] > state.log_alpha else INFINITE_DEPTH
        for half_edge in (half_edges[edge], state.skeleton.reverse_half_edge[half_edges[edge]]):
            node = state.skeleton.source[half_edge]
            state.edge_indices[half_edge] = edge
            state.ranked_half_edges[next_slots[node]] = half_edge
            state.total_dependence[node] -= state.log_p[edge]
            next_slots[node] += 1


@jit_inner
def store_sepset(state: AdjacencySearchState, edge: int, query: Query, log_p: float) -> None:
    """Store `log_p` and the conditioning set of `query` as the maximum for `edge`."""
    state.log_p[edge], state.sepset_sizes[edge] = log_p, query.conditioning_count
    for i in range(query.conditioning_count):
        state.sepsets[edge, i] = query.conditioning_set[i]
    if log_p > state.log_alpha:
        state.separation_depth[edge] = state.depth


@jit_inner
def load_sepset(state: AdjacencySearchState, query: Query, a: int, b: int) -> float:
    """Load the set with the largest p-value for `a`, `b` into `query`; return its log p."""
    half_edge = find_half_edge(state.skeleton, a, b)
    if half_edge < 0:
        query.conditioning_count = 0
        marginal_log_p: float = state.marginal_tests.log_p[get_pair_index(a, b)]
        return marginal_log_p
    edge = state.edge_indices[half_edge]
    query.conditioning_count = state.sepset_sizes[edge]
    for i in range(query.conditioning_count):
        query.conditioning_set[i] = state.sepsets[edge, i]
    log_p: float = state.log_p[edge]
    return log_p


@jit_inner
def _test_node_edges(
    state: AdjacencySearchState,
    query: Query,
    candidates: Int32Vector,
    pending: Int32Vector,
    workspace: Int32Matrix,
) -> None:
    """Test each `pending` half-edge until a subset of `candidates` separates it."""
    subset_indices, queried_edges, active_count = workspace[0], workspace[1], len(pending)
    neighbours, edge_indices, log_p = state.skeleton.neighbour, state.edge_indices, state.log_p
    has_subset, subset_count = load_first_subset(query, candidates, subset_indices, state.depth), 0
    while has_subset and active_count and not state.marginal_tests.cancellation.is_cancelled:
        pending_count = queried_count = 0
        for half_edge in pending[:active_count]:
            if state.separation_depth[edge_indices[half_edge]] == INFINITE_DEPTH:
                pending[pending_count] = half_edge
                pending_count += 1
                if find_conditioning_index(query, neighbours[half_edge]) < 0:
                    query.candidates[queried_count] = neighbours[half_edge]
                    queried_edges[queried_count] = edge_indices[half_edge]
                    queried_count += 1
        active_count, query.candidate_count = pending_count, queried_count
        subset_count += 1
        if active_count and subset_count > state.max_subset_count:
            if state.depth < state.truncation_depth[query.node]:
                state.truncation_depth[query.node] = state.depth
            return
        if queried_count:
            invoke_callback(state.marginal_tests.test, query)
        for i in range(queried_count):
            if query.results[i] > log_p[queried_edges[i]]:
                store_sepset(state, queried_edges[i], query, query.results[i])
        has_subset = load_next_subset(query, candidates, subset_indices)


@jit_inner
def _is_adjacent_at_depth(state: AdjacencySearchState, edge: int) -> bool:
    """Return whether the endpoints of `edge` count as neighbours at the current depth."""
    constraint: int = state.constraints[edge]
    was_retained: bool = state.separation_depth[edge] >= state.depth
    return constraint == REQUIRED or (constraint == UNCONSTRAINED and was_retained)


@jit_inner
def _is_node_active(state: AdjacencySearchState, node: int) -> bool:
    """Return whether `node` is untruncated or lost enough edges at the last depth."""
    removed_count = retained_count = 0
    for half_edge in range(state.skeleton.offsets[node], state.skeleton.offsets[node + 1]):
        removed_count += state.separation_depth[state.edge_indices[half_edge]] == state.depth - 1
        retained_count += state.separation_depth[state.edge_indices[half_edge]] >= state.depth
    is_shrinking = MAX_RETAINED_EDGES_PER_REMOVAL * removed_count > retained_count
    return is_shrinking or state.truncation_depth[node] >= state.depth


@jit_kernel
def _estimate_workload(state: AdjacencySearchState) -> tuple[int, float]:
    """Return the remaining edge count and an upper bound on the tests at this depth."""
    remaining_count, test_count = 0, 0.0
    for node in range(state.skeleton.node_count):
        candidate_count = pending_count = overlap_count = 0
        for half_edge in range(state.skeleton.offsets[node], state.skeleton.offsets[node + 1]):
            edge = state.edge_indices[half_edge]
            is_candidate = _is_adjacent_at_depth(state, edge)
            is_pending = state.separation_depth[edge] == INFINITE_DEPTH
            candidate_count += is_candidate
            pending_count += is_pending
            overlap_count += is_candidate and is_pending
        remaining_count += pending_count
        usable_count = candidate_count - (overlap_count == pending_count)
        if pending_count and usable_count >= state.depth and _is_node_active(state, node):
            subset_count = 1.0
            for i in range(state.depth):
                subset_count *= (usable_count - i) / (i + 1)
            test_count += pending_count * subset_count
    return remaining_count // 2, test_count


@jit_kernel
def _test_edges(state: AdjacencySearchState, query: Query, offset: int, stride: int) -> None:
    """Run the current pass for the nodes `offset::stride`."""
    skeleton, dependence = state.skeleton, state.total_dependence
    workspace = np.empty((4, skeleton.node_count), np.int32)
    candidates, pending = workspace[2], workspace[3]
    for node in range(offset, skeleton.node_count, stride):
        if not _is_node_active(state, node):
            continue
        candidate_count = pending_count = 0
        start, end = skeleton.offsets[node], skeleton.offsets[node + 1]
        for half_edge in state.ranked_half_edges[start:end]:
            edge, neighbour = state.edge_indices[half_edge], skeleton.neighbour[half_edge]
            if _is_adjacent_at_depth(state, edge):
                candidates[candidate_count] = neighbour
                candidate_count += 1
            is_stronger_end = dependence[node] > dependence[neighbour] or (
                dependence[node] == dependence[neighbour] and node > neighbour
            )
            is_pending = state.separation_depth[edge] == INFINITE_DEPTH
            if is_pending and is_stronger_end == state.is_second_pass:
                pending[pending_count] = half_edge
                pending_count += 1
        query.node = node
        _test_node_edges(
            state, query, candidates[:candidate_count], pending[:pending_count], workspace
        )


KERNELS = (
    get_pair_index,
    fill_skeleton,
    _decode_pair_indices,
    _test_marginal_pairs,
    _rank_half_edges,
    _estimate_workload,
    _test_edges,
)
"""The kernels to compile before the search starts."""
