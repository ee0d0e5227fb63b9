"""PC (Spirtes, Glymour and Scheines 2000), returning a valid class for any test results.

The verdict on each unshielded triple is a constraint on the DAG. Verdicts are applied in descending
order of evidence, with the orientations that they imply, and one that contradicts earlier verdicts
is overruled. Sinks are then removed one by one (Dor and Tarsi 1992) to obtain a DAG. If no
consistent sink exists, as on a chordless cycle without a collider, the node with the minimum
collider cost is used. A directed edge of the resulting class that depends on such a choice, or on
an ambiguous triple, is *unearned*.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from equiclass.equivalence.constraints import OrientationConstraint
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.messages import TierOrder
from equiclass.graphs import meek
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.labelled_skeleton import LabelledSkeleton
from equiclass.graphs.meek import SEED, MeekClosure, orient_edge, undo_orientations
from equiclass.graphs.skeleton import ARROW, TAIL, build_skeleton, find_cycle, find_half_edge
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
from equiclass.search import adjacency, triples
from equiclass.search.adjacency import (
    REQUIRED,
    AdjacencySearchState,
    get_retained_edge_mask,
    search_adjacencies,
)
from equiclass.search.ci_test_runner import IndependenceTester
from equiclass.search.triples import (
    AMBIGUOUS_TRIPLE,
    COLLIDER,
    NONCOLLIDER,
    ClassifiedTriples,
    TripleTable,
    find_colliders,
)


class PcResult(NamedTuple):
    """The result of PC.

    `is_overruled` marks the triples whose verdict the class contradicts. `unearned` maps the
    half-edge of each unearned directed edge to the unsupported triple from which it derives.
    """

    adjacencies: AdjacencySearchState
    colliders: ClassifiedTriples
    dag: Graph
    equivalence_class: EquivalenceClass
    is_overruled: BoolVector
    unearned: dict[int, int]


class OrientationState(Struct):
    """The state of PC's orientation phase.

    `is_noncollider` marks the triples accepted as noncolliders. The first `earned_count`
    orientations of `closure` are earned. On completion `closure` holds a DAG, and `is_collider`
    marks its v-structures.
    """

    triples: TripleTable
    verdicts: Int8Vector
    log_p_ratios: Float64Vector
    closure: MeekClosure
    is_noncollider: BoolVector
    is_collider: BoolVector
    visit_stamps: Int64Vector
    stack: Int32Vector
    stamp: int = 0
    earned_count: int = 0


def search_pc(tester: IndependenceTester) -> PcResult:
    """Run PC with the CI test and options of `tester`."""
    return tester.run_search(
        _run_pc, *adjacency.KERNELS, *triples.KERNELS, _apply_verdicts, _extend_to_dag
    )


def _run_pc(tester: IndependenceTester) -> PcResult:
    adjacencies, node_count = search_adjacencies(tester, allow_hidden=False), tester.test.node_count
    edges = get_retained_edge_mask(adjacencies).nonzero()[0]
    edges = _break_forced_cycles(tester, adjacencies, edges)
    colliders = find_colliders(tester, adjacencies, edges, tester.options.colliders)
    skeleton = colliders.triples.skeleton
    state = OrientationState(
        triples=colliders.triples,
        verdicts=colliders.verdicts,
        log_p_ratios=colliders.log_p_ratios,
        closure=meek.create_closure(skeleton),
        is_noncollider=np.zeros(len(colliders.verdicts), bool),
        is_collider=np.zeros(len(colliders.verdicts), bool),
        visit_stamps=np.zeros(node_count, np.int64),
        stack=np.empty(node_count, np.int32),
    )
    forced_half_edges = colliders.half_edges[:0]
    if tester.options.knowledge or tester.has_lags:
        forward, backward = _get_forced_orientations(tester, adjacencies.endpoints[colliders.edges])
        forced_half_edges = np.append(
            colliders.half_edges[forward],
            skeleton.reverse_half_edge[colliders.half_edges[backward]],
        )
    _apply_verdicts(state, forced_half_edges, colliders.priority_order)
    _extend_to_dag(state, np.zeros((3, node_count), np.int32), np.zeros(node_count))
    dag = Graph.from_marks(LabelledSkeleton(tester.names, skeleton), state.closure.marks)
    equivalence_class = EquivalenceClass.of(
        dag, knowledge=tester.options.knowledge, constraints=_find_lag_constraints(tester, dag)
    )
    is_overruled = np.where(
        state.is_collider, colliders.verdicts == NONCOLLIDER, colliders.verdicts == COLLIDER
    )
    unearned = {}
    if np.count_nonzero(is_overruled | (colliders.verdicts == AMBIGUOUS_TRIPLE)):
        unearned = _find_unearned_edges(state, equivalence_class.derivation.closure)
    return PcResult(adjacencies, colliders, dag, equivalence_class, is_overruled, unearned)


def _find_lag_constraints(
    tester: IndependenceTester, dag: Graph
) -> dict[NamePair, OrientationConstraint]:
    """Return a constraint for each edge of `dag` from a lagged node."""
    return {
        (cause, effect): OrientationConstraint("time", TierOrder(earlier=cause, later=effect))
        for cause in tester.names[tester.variable_count :]
        for effect in dag.children(cause)
    }


def _get_forced_orientations(
    tester: IndependenceTester, endpoints: Int32Matrix
) -> tuple[BoolVector, BoolVector]:
    """Return the masks of edges that time or prior knowledge orients forward and backward."""
    names = tester.names
    knowledge = tester.options.knowledge
    is_forced = np.zeros(endpoints.shape, bool)
    for i, (a, b) in enumerate(endpoints.tolist()):
        if max(a, b) >= tester.variable_count:
            is_forced[i] = a > b, b > a
            continue
        is_forced[i] = (
            knowledge.get_violation_reason(names[b], names[a]) is not None,
            knowledge.get_violation_reason(names[a], names[b]) is not None,
        )
    return is_forced[:, 0], is_forced[:, 1]


def _break_forced_cycles(
    tester: IndependenceTester, adjacencies: AdjacencySearchState, edges: Int64Vector
) -> Int64Vector:
    """Remove the weakest edge of each directed cycle that forbidden edges force."""
    if not tester.options.knowledge.forbidden:
        return edges
    endpoints = adjacencies.endpoints[edges]
    skeleton, half_edges = build_skeleton(tester.test.node_count, endpoints)
    reverse_half_edges = skeleton.reverse_half_edge[half_edges]
    marks, is_retained = np.zeros(2 * len(edges), np.int8), np.ones(len(edges), bool)
    marks[half_edges], marks[reverse_half_edges] = _get_forced_orientations(tester, endpoints)
    while cycle := find_cycle(skeleton, marks):
        path = [find_half_edge(skeleton, a, b) for a, b in pairwise([*cycle, cycle[0]])]
        is_on_cycle = np.isin(half_edges, path) | np.isin(reverse_half_edges, path)
        weakest = np.flatnonzero(is_on_cycle & (adjacencies.constraints[edges] != REQUIRED))[-1]
        marks[half_edges[weakest]] = marks[reverse_half_edges[weakest]] = TAIL
        is_retained[weakest] = False
    return edges[is_retained]


@jit_inner
def _get_triple_index(triple_table: TripleTable, ba: int, bc: int) -> int:
    """Return the index of the unshielded triple of the half-edges `ba` and `bc`, or -1."""
    triple_index: int = triple_table.triple_indices[triple_table.offsets[ba] + bc]
    return triple_index


@jit_inner
def _has_directed_path(state: OrientationState, source: int, target: int) -> bool:
    skeleton, marks, stack = state.closure.skeleton, state.closure.marks, state.stack
    state.stamp += 1
    stack[0], stack_size = source, 1
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            child = skeleton.neighbour[half_edge]
            if marks[half_edge] == ARROW and state.visit_stamps[child] != state.stamp:
                if child == target:
                    return True
                state.visit_stamps[child], stack[stack_size] = state.stamp, child
                stack_size += 1
    return False


@jit_inner
def _try_orient_edge(state: OrientationState, half_edge: int) -> bool:
    """Orient `half_edge`; return False if that creates a cycle or reverses an edge."""
    closure, skeleton = state.closure, state.closure.skeleton
    if closure.marks[half_edge] != ARROW:
        if _has_directed_path(state, skeleton.neighbour[half_edge], skeleton.source[half_edge]):
            return False
        orient_edge(closure, half_edge, SEED, -1, -1)
    return True


@jit_inner
def _apply_verdict(state: OrientationState, triple_index: int) -> bool:
    """Apply a triple's verdict and propagate it through the accepted noncolliders.

    Return False on a conflict.
    """
    closure, skeleton, triple_table = state.closure, state.closure.skeleton, state.triples
    nodes = triple_table.nodes[triple_index]
    ab = find_half_edge(skeleton, nodes[0], nodes[1])
    cb = find_half_edge(skeleton, nodes[2], nodes[1])
    state.is_noncollider[triple_index] = state.verdicts[triple_index] != COLLIDER
    if not state.is_noncollider[triple_index]:
        is_consistent = _try_orient_edge(state, ab) and _try_orient_edge(state, cb)
    elif closure.marks[ab] == ARROW:
        is_consistent = _try_orient_edge(state, skeleton.reverse_half_edge[cb])
    elif closure.marks[cb] == ARROW:
        is_consistent = _try_orient_edge(state, skeleton.reverse_half_edge[ab])
    else:
        is_consistent = True
    while is_consistent and closure.propagated_count < closure.oriented_count:
        reverse_half_edge = skeleton.reverse_half_edge[closure.trail[closure.propagated_count]]
        closure.propagated_count += 1
        head = skeleton.source[reverse_half_edge]
        for outgoing in range(skeleton.offsets[head], skeleton.offsets[head + 1]):
            next_triple = _get_triple_index(triple_table, reverse_half_edge, outgoing)
            if is_consistent and next_triple >= 0 and state.is_noncollider[next_triple]:
                is_consistent = _try_orient_edge(state, outgoing)
    return is_consistent


@jit_kernel
def _apply_verdicts(
    state: OrientationState, forced_half_edges: Int32Vector, order: Int64Vector
) -> None:
    """Orient `forced_half_edges`, then apply the verdicts in `order`, skipping conflicts."""
    closure = state.closure
    for half_edge in forced_half_edges:
        orient_edge(closure, half_edge, SEED, -1, -1)
    state.earned_count = closure.propagated_count = closure.oriented_count
    for triple_index in order:
        checkpoint = closure.oriented_count
        if not _apply_verdict(state, triple_index):
            state.is_noncollider[triple_index] = False
            undo_orientations(closure, checkpoint)
        if state.verdicts[triple_index] != AMBIGUOUS_TRIPLE:
            state.earned_count = closure.oriented_count


@jit_inner
def _compute_collider_cost(state: OrientationState, triple_index: int) -> float:
    """Return a positive cost that increases with the evidence against a collider."""
    log_p_ratio = state.log_p_ratios[triple_index]
    return 1 / (1 + log_p_ratio) if log_p_ratio > 0 else 1 + math.log1p(-log_p_ratio)


@jit_kernel
def _extend_to_dag(state: OrientationState, workspace: Int32Matrix, costs: Float64Vector) -> None:
    """Orient the remaining edges by repeatedly removing a sink.

    `costs[node]` sums the collider costs of the accepted noncolliders centred on `node`.
    """
    closure, skeleton, triple_table = state.closure, state.closure.skeleton, state.triples
    marks, queue = closure.marks, state.stack
    child_counts, noncollider_counts, is_removed = workspace[0], workspace[1], workspace[2]
    for half_edge in closure.trail[: closure.oriented_count]:
        child_counts[skeleton.source[half_edge]] += 1
    for triple_index in range(len(state.is_noncollider)):
        if state.is_noncollider[triple_index]:
            middle_node = triple_table.nodes[triple_index, 1]
            noncollider_counts[middle_node] += 1
            costs[middle_node] += _compute_collider_cost(state, triple_index)
    queue_end = 0
    for node in range(skeleton.node_count):
        if child_counts[node] == noncollider_counts[node] == 0:
            queue[queue_end] = node
            queue_end += 1
    for queue_front in range(skeleton.node_count):
        if queue_front == queue_end:
            best = -1
            for node in range(skeleton.node_count):
                is_candidate = child_counts[node] == is_removed[node] == 0
                if is_candidate and (best < 0 or costs[node] < costs[best]):
                    best = node
            queue[queue_end] = best
            queue_end += 1
        sink = queue[queue_front]
        is_removed[sink] = True
        for half_edge in range(skeleton.offsets[sink], skeleton.offsets[sink + 1]):
            parent, incoming = skeleton.neighbour[half_edge], skeleton.reverse_half_edge[half_edge]
            if is_removed[parent]:
                continue
            is_queued = child_counts[parent] == noncollider_counts[parent] == 0
            child_counts[parent] -= marks[incoming] == ARROW
            marks[incoming] = ARROW
            for second_half_edge in range(skeleton.offsets[sink], half_edge):
                triple_index = _get_triple_index(triple_table, half_edge, second_half_edge)
                if triple_index >= 0 and not is_removed[skeleton.neighbour[second_half_edge]]:
                    state.is_collider[triple_index] = True
            for second_half_edge in range(skeleton.offsets[parent], skeleton.offsets[parent + 1]):
                triple_index = _get_triple_index(triple_table, incoming, second_half_edge)
                if (
                    triple_index >= 0
                    and state.is_noncollider[triple_index]
                    and not is_removed[skeleton.neighbour[second_half_edge]]
                ):
                    noncollider_counts[parent] -= 1
                    costs[parent] -= _compute_collider_cost(state, triple_index)
            if not is_queued and child_counts[parent] == noncollider_counts[parent] == 0:
                queue[queue_end] = parent
                queue_end += 1


def _find_unearned_edges(state: OrientationState, derived: MeekClosure) -> dict[int, int]:
    """Propagate the unsupported triples through the derivation of the essential graph."""
    triple_table, skeleton, verdicts = state.triples, derived.skeleton, state.verdicts
    is_earned = np.zeros(len(derived.marks), bool)
    is_earned[state.closure.trail[: state.earned_count]] = True
    trail, unearned = derived.trail[: derived.oriented_count], dict[int, int]()

    def get_triple_index(half_edge_a: int, half_edge_b: int) -> int:
        return int(triple_table.triple_indices[triple_table.offsets[half_edge_a] + half_edge_b])

    for half_edge in trail[~is_earned[trail]].tolist():
        rule = derived.rule[half_edge]
        first_premise = derived.first_premise[half_edge]
        second_premise = derived.second_premise[half_edge]
        tail = skeleton.source[half_edge]
        unsupported_triples = [unearned.get(first_premise), unearned.get(second_premise)]
        if rule == meek.COLLIDER:
            reverse = skeleton.reverse_half_edge
            unsupported_triples = [get_triple_index(reverse[half_edge], reverse[first_premise])]
        elif rule in (meek.RULE_1, meek.RULE_3, meek.RULE_4):
            half_edge_a = find_half_edge(skeleton, tail, skeleton.source[first_premise])
            half_edge_b = half_edge
            if rule == meek.RULE_3:
                half_edge_b = find_half_edge(skeleton, tail, skeleton.source[second_premise])
            triple_index = get_triple_index(half_edge_a, half_edge_b)
            if verdicts[triple_index] != NONCOLLIDER:
                unsupported_triples.append(triple_index)
        for unsupported_triple in unsupported_triples:
            if unsupported_triple is not None:
                unearned.setdefault(half_edge, unsupported_triple)
    return unearned
