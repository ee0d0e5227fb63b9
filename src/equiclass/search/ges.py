"""Greedy equivalence search (Chickering 2002) with turning (Hauser and Bühlmann 2012).

Each operator selects a node and a clique of its undirected neighbours, takes a member of the class
in which exactly that clique points into the node, and inserts, deletes or reverses one edge into
the node. Meek's rules construct that member, so an operator is valid if and only if it creates no
cycle there. With interventions the classes are finer, and the same operators give GIES.

There are two schedules. Chickering's runs insertions, deletions and turns in phases. The other
prioritises deletions over turns and turns over insertions at every step (as in XGES, Nazaret and
Blei 2024), so that a false edge is removed before later steps depend on it. Neither schedule
dominates the other.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_GES_CLIQUE_COUNT,
    MAX_GES_EAGER_UNDIRECTED_DEGREE,
    MAX_GES_STEPS_PER_EDGE,
    MAX_SMALL_SEARCH_NODE_COUNT,
)
from equiclass.graphs import meek
from equiclass.graphs.meek import (
    SEED,
    MeekClosure,
    apply_meek_rules,
    is_undirected,
    orient_edge,
    reset_to_v_structures,
    undo_orientations,
)
from equiclass.graphs.skeleton import ARROW, TAIL, allocate_skeleton, find_half_edge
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
from equiclass.jit.executor import CancellationToken, TaskExecutor
from equiclass.jit.numerics import hash_splitmix64
from equiclass.scores.query import (
    SCORE_TOLERANCE,
    Query,
    Score,
    allocate_query,
    evaluate_all_toggles,
)

_NO_OPERATOR, _INSERT, _TURN, _DELETE = 0, 1, 2, 3
"""The operator types, in ascending order of priority."""


class GesState(Struct):
    """The state of a GES run.

    Attributes
    ----------
    endpoints, edge_count
        The edges of one member DAG, flattened as tail, head, tail, head, ...
    closure
        The essential graph of that DAG.
    best_operators, best_gains, neighbourhood_hashes
        Per node, at its last evaluation: the best operator type, its score gain, and a hash of
        the incident edges.
    best_source, best_clique, best_clique_size
        The remaining arguments of the best operator of the most recently evaluated node.
    is_changed
        Per node: whether it is an endpoint of an applied operator.
    operator_filter
        The only operator type allowed, or `_NO_OPERATOR` to allow all.
    """

    score: Callback
    query: Query
    cancellation: CancellationToken
    regimes: Int32Vector
    closure: MeekClosure
    endpoints: Int32Vector
    half_edge_indices: Int32Vector
    dag_marks: Int8Vector
    topological_order: Int32Vector
    workspace: Int32Vector
    candidate_gains: Float64Vector
    visit_stamps: Int64Vector
    clique: Int32Vector
    best_clique: Int32Vector
    best_operators: Int8Vector
    best_gains: Float64Vector
    neighbourhood_hashes: Int64Vector
    is_changed: BoolVector
    edge_count: int
    operator_filter: int
    best_clique_size: int = 0
    best_source: int = 0
    stamp: int = 0


class LocalOptimum(NamedTuple):
    """The result of GES: a member DAG, its topological order, and the nodes changed."""

    directed_edges: Int32Matrix
    topological_order: Int32Vector
    changed_nodes: Int64Vector


def is_small_problem(score: Score) -> bool:
    """Return whether a search is too small to split between threads."""
    return score.node_count <= MAX_SMALL_SEARCH_NODE_COUNT and not score.is_expensive


def select_executor(score: Score, executor: TaskExecutor) -> TaskExecutor:
    """Return an inline executor for a small problem with a fast score, else `executor`.

    Inline execution delays Ctrl-C and progress reports until the task ends.
    """
    return executor.to_inline() if score.is_fast and is_small_problem(score) else executor


def search_ges_phased(
    score: Score, executor: TaskExecutor, directed_edges: Int32Matrix
) -> Int32Matrix:
    """Run the insert, delete and turn phases, then all operators until none improves."""
    for phase in (_INSERT, _DELETE, _TURN, _NO_OPERATOR):
        directed_edges = search_ges(score, executor, directed_edges, phase).directed_edges
    return directed_edges


def search_ges(
    score: Score,
    executor: TaskExecutor,
    directed_edges: Int32Matrix | None = None,
    operator_filter: int = _NO_OPERATOR,
) -> LocalOptimum:
    """Run GES from the class of `directed_edges`, or from the empty graph if None.

    `operator_filter` restricts the search to one operator type.
    """
    node_count = score.node_count
    directed_edges = np.zeros((0, 2), np.int32) if directed_edges is None else directed_edges
    is_changed = np.zeros(node_count, bool)
    executor = select_executor(score, executor)
    executor.compile_kernels(run_ges_kernel)
    while True:
        capacity = 2 * len(directed_edges) + 8 * node_count
        padding = np.zeros(2 * capacity - directed_edges.size, np.int32)
        state = GesState(
            score=score.callback,
            query=allocate_query(node_count),
            cancellation=executor.cancellation_token,
            regimes=np.zeros(node_count, np.int32) if score.regimes is None else score.regimes,
            closure=meek.create_closure(allocate_skeleton(node_count, capacity)),
            endpoints=np.append(directed_edges, padding),
            half_edge_indices=np.empty(2 * capacity, np.int32),
            dag_marks=np.empty(2 * capacity, np.int8),
            topological_order=np.empty(node_count, np.int32),
            workspace=np.empty(3 * node_count, np.int32),
            candidate_gains=np.empty(node_count),
            visit_stamps=np.zeros(node_count, np.int64),
            clique=np.empty(node_count, np.int32),
            best_clique=np.empty(node_count, np.int32),
            best_operators=np.zeros(node_count, np.int8),
            best_gains=np.zeros(node_count),
            neighbourhood_hashes=np.zeros(node_count, np.int64),
            is_changed=is_changed,
            edge_count=len(directed_edges),
            operator_filter=operator_filter,
        )
        (is_finished,) = executor.map_tasks(run_ges_kernel, [state], partial(_format_status, state))
        directed_edges = state.endpoints[: 2 * state.edge_count].reshape(-1, 2)
        if is_finished:
            return LocalOptimum(directed_edges, state.topological_order, np.flatnonzero(is_changed))


def _format_status(state: GesState) -> str:
    return f"searching: {state.edge_count:,} edges"


@jit_inner
def _rebuild_essential_graph(state: GesState) -> None:
    """Compute the essential graph of the DAG, keeping edges between regimes directed."""
    closure, endpoints = state.closure, state.endpoints[: 2 * state.edge_count]
    reset_to_v_structures(
        closure,
        endpoints,
        state.half_edge_indices,
        state.dag_marks,
        state.topological_order,
        state.workspace,
    )
    for index in range(0, len(endpoints), 2):
        if state.regimes[endpoints[index]] != state.regimes[endpoints[index + 1]]:
            _orient_if_undirected(closure, state.half_edge_indices[index])
    apply_meek_rules(closure)


@jit_inner
def _orient_if_undirected(closure: MeekClosure, half_edge: int) -> None:
    if is_undirected(closure, half_edge):
        orient_edge(closure, half_edge, SEED, -1, -1)


@jit_inner
def _orient_incident_edges(
    closure: MeekClosure, node: int, incoming_half_edges: Int32Vector
) -> None:
    """Orient `incoming_half_edges` into `node` and its other undirected edges outward."""
    for half_edge in incoming_half_edges:
        _orient_if_undirected(closure, closure.skeleton.reverse_half_edge[half_edge])
    for half_edge in range(closure.skeleton.offsets[node], closure.skeleton.offsets[node + 1]):
        _orient_if_undirected(closure, half_edge)
    apply_meek_rules(closure)


@jit_inner
def _load_parents(state: GesState, node: int) -> None:
    skeleton, query = state.closure.skeleton, state.query
    query.node, query.conditioning_count = node, 0
    for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
        if state.closure.marks[skeleton.reverse_half_edge[half_edge]] == ARROW:
            query.conditioning_set[query.conditioning_count] = skeleton.neighbour[half_edge]
            query.conditioning_count += 1


@jit_inner
def _mark_descendants(state: GesState, node: int) -> None:
    """Stamp the nodes reached from `node` by a directed path of two or more edges."""
    skeleton, marks, stack = state.closure.skeleton, state.closure.marks, state.workspace
    state.stamp += 1
    stack[0], stack_size = node, 1
    while stack_size:
        stack_size -= 1
        tail = stack[stack_size]
        for half_edge in range(skeleton.offsets[tail], skeleton.offsets[tail + 1]):
            head = skeleton.neighbour[half_edge]
            if marks[half_edge] == ARROW and state.visit_stamps[head] != state.stamp:
                state.visit_stamps[head] = state.stamp if tail != node else 0
                stack[stack_size] = head
                stack_size += 1


@jit_inner
def _update_best_operator(
    state: GesState, node: int, operator: int, gain: float, source: int, clique_size: int
) -> None:
    best_operator = state.best_operators[node]
    if state.operator_filter != _NO_OPERATOR and operator != state.operator_filter:
        return
    if gain > SCORE_TOLERANCE and (
        operator > best_operator
        or (operator == best_operator and gain > state.best_gains[node] + SCORE_TOLERANCE)
    ):
        state.best_operators[node], state.best_gains[node] = operator, gain
        state.best_source, state.best_clique_size = source, clique_size
        for i in range(clique_size):
            state.best_clique[i] = state.clique[i]


@jit_inner
def _evaluate_operators(state: GesState, node: int, clique_size: int) -> None:
    """Evaluate each deletion, turn and insertion into `node` for the current clique."""
    closure = state.closure
    skeleton = state.closure.skeleton
    query = state.query
    gains = state.candidate_gains
    _load_parents(state, node)
    if not evaluate_all_toggles(state.score, query, node):
        return
    _mark_descendants(state, node)
    for source in range(len(gains)):
        is_descendant = state.visit_stamps[source] == state.stamp
        gains[source] = -np.inf if is_descendant else query.results[source]
    for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
        source = skeleton.neighbour[half_edge]
        if closure.marks[half_edge] == TAIL:
            _update_best_operator(state, node, _DELETE, gains[source], source, clique_size)
        elif gains[source] > -np.inf:
            _load_parents(state, source)
            query.candidates[0], query.candidate_count = node, 1
            invoke_callback(state.score, query)
            turn_gain = gains[source] + query.results[0]
            _update_best_operator(state, node, _TURN, turn_gain, source, clique_size)
        gains[source] = 0.0
    for source in range(len(gains)):
        if gains[source] > SCORE_TOLERANCE:
            _update_best_operator(state, node, _INSERT, gains[source], source, clique_size)


@jit_inner
def _find_best_operator(state: GesState, node: int) -> None:
    """Find the best operator of `node` over the cliques of its undirected neighbours."""
    closure, skeleton, clique = state.closure, state.closure.skeleton, state.clique
    state.best_operators[node], state.best_gains[node] = _NO_OPERATOR, 0.0
    checkpoint, clique_size = closure.oriented_count, 0
    half_edge, end = skeleton.offsets[node], skeleton.offsets[node + 1]
    for _ in range(MAX_GES_CLIQUE_COUNT):
        _orient_incident_edges(closure, node, clique[:clique_size])
        _evaluate_operators(state, node, clique_size)
        undo_orientations(closure, checkpoint)
        extends_clique = False
        while not extends_clique:
            if half_edge < end:
                extends_clique = is_undirected(closure, half_edge)
                for member in clique[:clique_size]:
                    a, b = skeleton.neighbour[member], skeleton.neighbour[half_edge]
                    extends_clique = extends_clique and find_half_edge(skeleton, a, b) >= 0
            elif clique_size and not state.cancellation.is_cancelled:
                clique_size -= 1
                half_edge = clique[clique_size]
            else:
                return
            half_edge += 1
        clique[clique_size] = half_edge - 1
        clique_size += 1


@jit_inner
def _apply_operator(state: GesState, node: int) -> None:
    """Apply the best operator of `node` and store a member DAG of the new class."""
    closure, skeleton, endpoints = state.closure, state.closure.skeleton, state.endpoints
    source, operator, endpoint_count = state.best_source, state.best_operators[node], 0
    _orient_incident_edges(closure, node, state.best_clique[: state.best_clique_size])
    if operator == _TURN:
        _orient_incident_edges(closure, source, state.best_clique[:0])
    replaced = find_half_edge(skeleton, node, source)
    for half_edge in range(2 * state.edge_count):
        if is_undirected(closure, half_edge):
            orient_edge(closure, half_edge, SEED, -1, -1)
            apply_meek_rules(closure)
        is_replaced = half_edge == replaced or skeleton.reverse_half_edge[half_edge] == replaced
        if closure.marks[half_edge] == ARROW and not is_replaced:
            endpoints[endpoint_count] = skeleton.source[half_edge]
            endpoints[endpoint_count + 1] = skeleton.neighbour[half_edge]
            endpoint_count += 2
    if operator != _DELETE:
        endpoints[endpoint_count], endpoints[endpoint_count + 1] = source, node
        endpoint_count += 2
    state.edge_count = endpoint_count // 2
    state.is_changed[node] = state.is_changed[source] = True


@jit_inner
def _refresh_operators(state: GesState, refresh_all: bool) -> None:
    """Re-evaluate the nodes whose incident edges changed, or all if `refresh_all`."""
    skeleton, marks = state.closure.skeleton, state.closure.marks
    for node in range(skeleton.node_count):
        neighbourhood_hash = 0
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            neighbour = skeleton.neighbour[half_edge]
            mark_code = 2 * marks[half_edge] + marks[skeleton.reverse_half_edge[half_edge]]
            neighbourhood_hash ^= hash_splitmix64(4 * neighbour + mark_code)
        is_stale = refresh_all or neighbourhood_hash != state.neighbourhood_hashes[node]
        if is_stale and not state.cancellation.is_cancelled:
            state.neighbourhood_hashes[node] = neighbourhood_hash
            state.best_operators[node] = _NO_OPERATOR
            is_eager = state.closure.undirected_degree[node] <= MAX_GES_EAGER_UNDIRECTED_DEGREE
            if refresh_all or is_eager:
                _find_best_operator(state, node)


@jit_kernel
def run_ges_kernel(state: GesState) -> bool:
    """Apply operators until none improves; return False if edge capacity runs out first.

    An operator can change the best operator of distant nodes. A node is therefore re-evaluated just
    before its operator is applied, and all nodes are re-evaluated before termination.
    """
    operators, gains = state.best_operators, state.best_gains
    _rebuild_essential_graph(state)
    _refresh_operators(state, True)
    is_up_to_date, remaining_steps = True, MAX_GES_STEPS_PER_EDGE * len(state.endpoints) // 2
    while remaining_steps and not state.cancellation.is_cancelled:
        node = 0
        for v in range(len(operators)):
            if operators[v] > operators[node] or (
                operators[v] == operators[node] and gains[v] > gains[node] + SCORE_TOLERANCE
            ):
                node = v
        if operators[node] == _NO_OPERATOR:
            if is_up_to_date:
                break
            _refresh_operators(state, True)
            is_up_to_date = True
            continue
        if 2 * state.edge_count == len(state.endpoints):
            return False
        expected_operator, expected_gain = operators[node], gains[node]
        _find_best_operator(state, node)
        if operators[node] == expected_operator and gains[node] > expected_gain - SCORE_TOLERANCE:
            _apply_operator(state, node)
            _rebuild_essential_graph(state)
            _refresh_operators(state, False)
            is_up_to_date, remaining_steps = False, remaining_steps - 1
    return True
