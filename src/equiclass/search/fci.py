"""FCI (Spirtes, Meek and Richardson 1995), which allows unmeasured confounders and selection bias.

With confounders, two variables may be separable only by variables adjacent to neither. D-SEP of
either endpoint then separates them: the ancestors of the pair that the endpoint reaches by a
collider path. The initial marks are ancestral statements that hold even on a spurious edge. They
therefore restrict Possible-D-SEP to the paths consistent with them, and testing the smaller of the
two endpoints' sets is sufficient.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from equiclass.constants import MAX_DSEP_SUBSET_COUNT
from equiclass.graphs.fci_rules import AMBIGUOUS, apply_fci_rules
from equiclass.graphs.graph import Graph
from equiclass.graphs.mag import from_adjacency_marks
from equiclass.graphs.pag import AdjacencyMarks, PagBuilder
from equiclass.graphs.pag_state import orient_triples
from equiclass.graphs.reachability import collect_reachable
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.jit import (
    BoolVector,
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_kernel,
)
from equiclass.scores.query import Query
from equiclass.search import adjacency, triples
from equiclass.search.adjacency import (
    UNCONSTRAINED,
    AdjacencySearchState,
    ensure_sepset_capacity,
    get_retained_edge_mask,
    search_adjacencies,
    store_sepset,
)
from equiclass.search.ci_test_runner import (
    IndependenceTester,
    compute_pair_log_p,
    load_first_subset,
    load_next_subset,
)
from equiclass.search.triples import (
    AMBIGUOUS_TRIPLE,
    COLLIDER,
    ClassifiedTriples,
    classify_triples,
    find_colliders,
)


class FciResult(NamedTuple):
    """The result of FCI.

    `is_overruled` marks the triples whose verdict conflicts with stronger verdicts.
    `truncated_edges` lists the retained edges for which not every subset of Possible-D-SEP was
    tested.
    """

    adjacencies: AdjacencySearchState
    colliders: ClassifiedTriples
    pag: PagBuilder
    graph: Graph
    is_overruled: BoolVector
    truncated_edges: list[int]


class PossibleDSepTests(Struct):
    """A batch of edges to test given subsets of Possible-D-SEP.

    Case i tests `edges[i]` given up to `max_depths[i]` nodes of
    `candidates[offsets[i]:offsets[i + 1]]`. The first `neighbour_counts[i]` of those are
    neighbours, whose subsets the adjacency search has already tested.
    """

    adjacencies: AdjacencySearchState
    edges: Int32Vector
    max_depths: Int32Vector
    neighbour_counts: Int32Vector
    offsets: Int64Vector
    candidates: Int32Vector


def search_fci(tester: IndependenceTester) -> FciResult:
    """Run FCI with the CI test and options of `tester`."""
    return tester.run_search(
        _run_fci,
        *adjacency.KERNELS,
        *triples.KERNELS,
        _test_possible_dsep,
        apply_fci_rules,
        orient_triples,
    )


def _run_fci(tester: IndependenceTester) -> FciResult:
    state, options = search_adjacencies(tester, allow_hidden=True), tester.options
    edges = np.flatnonzero(get_retained_edge_mask(state))
    colliders = find_colliders(tester, state, edges, "evidence")
    pag, is_overruled = _orient_triples(tester, state, colliders, use_knowledge=False)
    truncated_edges = _prune_by_possible_dsep(tester, state, colliders.edges, pag.read_marks())
    edges = np.flatnonzero(get_retained_edge_mask(state))
    if len(edges) != len(colliders.edges) or options.colliders != "evidence" or options.knowledge:
        colliders = find_colliders(tester, state, edges, options.colliders)
        pag, is_overruled = _orient_triples(tester, state, colliders, use_knowledge=True)

    def classify_paths(path_triples: Int32Matrix) -> Int8Vector:
        skeleton, rule = colliders.triples.skeleton, options.colliders
        verdicts = classify_triples(tester, state, skeleton, path_triples, rule).verdicts
        return np.select([verdicts == AMBIGUOUS_TRIPLE, verdicts == COLLIDER], [AMBIGUOUS, 1], -1)

    tester.status = "orienting edges"
    pag.apply_rules(classify_paths)
    graph = from_adjacency_marks(tester.names, pag.read_marks(), "pag")
    return FciResult(state, colliders, pag, graph, is_overruled, truncated_edges)


def _orient_triples(
    tester: IndependenceTester,
    state: AdjacencySearchState,
    colliders: ClassifiedTriples,
    use_knowledge: bool,
) -> tuple[PagBuilder, BoolVector]:
    """Return the PAG with the triples' verdicts applied, and the mask of overruled ones."""
    names = tester.names
    knowledge = tester.options.knowledge
    endpoints = state.endpoints[colliders.edges]
    # Order endpoints by total dependence, so that their order is independent of node names.
    dependence = state.total_dependence[endpoints]
    should_swap = dependence[:, :1] > dependence[:, 1:]
    pag = PagBuilder(len(names), np.where(should_swap, endpoints[:, ::-1], endpoints).tolist())
    for a, b in pag.ordered_pairs:
        if a >= tester.variable_count:  # the past is only conditioned on, as in the MAG posterior
            pag.add_known_marks(a, b, TAIL, ARROW)
    if use_knowledge and knowledge:
        for a, b in pag.ordered_pairs:
            if knowledge.get_known_mark(names[b], names[a]) == TAIL:
                pag.add_known_marks(a, b, TAIL, ARROW)
        for a, b in pag.ordered_pairs:
            if knowledge.get_known_mark(names[a], names[b]) == ARROW:
                pag.add_known_marks(a, b, CIRCLE, ARROW)
    order = colliders.priority_order[: np.count_nonzero(colliders.verdicts)]
    is_overruled = np.zeros(len(colliders.verdicts), bool)
    is_collider = colliders.verdicts[order] == COLLIDER
    is_overruled[order] = ~pag.orient_triples(colliders.triples.nodes[order], is_collider)
    return pag, is_overruled


def _prune_by_possible_dsep(
    tester: IndependenceTester,
    state: AdjacencySearchState,
    edges: Int64Vector,
    marks: AdjacencyMarks,
) -> list[int]:
    """Remove the edges that a Possible-D-SEP subset separates; return the truncated ones."""
    cases, candidate_sets, truncated_edges = [], [], []
    tester.status = f"finding the Possible-D-SEP sets of {len(edges):,} edges"
    unconstrained_edges = edges[state.constraints[edges] == UNCONSTRAINED]
    endpoints = state.endpoints[unconstrained_edges].tolist()
    for edge, (x, y) in zip(unconstrained_edges.tolist(), endpoints):
        if tester.executor.timed_out:
            return []
        if TAIL in (marks[x][y], marks[y][x]):
            continue  # if any set separates a node from its ancestor, a neighbour set does
        weaker_end, stronger_end = sorted((x, y), key=state.total_dependence.__getitem__)
        if dsep_sets := _find_possible_dseps(marks, weaker_end, stronger_end):
            neighbours, non_neighbours = min(dsep_sets, key=lambda parts: sum(map(len, parts)))
            candidate_sets.append(neighbours + non_neighbours)
            depth = _compute_max_depth(len(candidate_sets[-1]), tester.options.max_depth)
            cases.append((edge, depth, len(neighbours)))
            if depth < len(candidate_sets[-1]) and tester.options.max_depth is None:
                truncated_edges.append(edge)
    if cases:
        tester.status = f"testing {len(cases):,} edges given Possible-D-SEP"
        case_edges, max_depths, neighbour_counts = np.array(cases, np.int32).T
        ensure_sepset_capacity(state, max_depths.max())
        offsets = np.cumsum([0, *map(len, candidate_sets)])
        all_candidates = np.concatenate(candidate_sets)
        tests = PossibleDSepTests(
            adjacencies=state,
            edges=case_edges,
            max_depths=max_depths,
            neighbour_counts=neighbour_counts,
            offsets=offsets,
            candidates=all_candidates,
        )
        test_count = sum(2.0 ** min(len(candidates), 64) for candidates in candidate_sets)
        tester.run_stage(_test_possible_dsep, tests, test_count)
    return [edge for edge in truncated_edges if state.log_p[edge] <= state.log_alpha]


def _compute_max_depth(candidate_count: int, max_depth: int | None) -> int:
    """Return the largest subset size allowed by `max_depth` or `MAX_DSEP_SUBSET_COUNT`."""
    if max_depth is not None:
        return min(candidate_count, max_depth)
    depth, subset_count = 1, 1 + candidate_count
    while depth < candidate_count:
        subset_count += math.comb(candidate_count, depth + 1)
        if subset_count > MAX_DSEP_SUBSET_COUNT:
            break
        depth += 1
    return depth


def _find_possible_dseps(
    marks: AdjacencyMarks, x: int, y: int
) -> list[tuple[list[int], list[int]]]:
    """Return, per endpoint, the neighbours and non-neighbours that may be in its D-SEP.

    The list is empty if either endpoint has no such non-neighbours, because a subset of its
    neighbours would then have separated the pair.
    """
    get_ancestors, dsep_sets = cache(partial(_find_possible_ancestors, marks)), []
    for end, opposite in ((x, y), (y, x)):
        # An adjacent collider is no ancestor of `end`, so it must be an ancestor of `opposite`.
        first_colliders = [
            v for v in marks[end] if v != opposite and marks[end][v] != TAIL != marks[v][end]
        ]
        first_colliders = [v for v in first_colliders if v in get_ancestors(opposite, end)]
        if not first_colliders:
            return []
        ancestors = get_ancestors(x, y) | get_ancestors(y, x)
        non_neighbours = _traverse_collider_paths(marks, end, first_colliders, ancestors - {x, y})
        if not non_neighbours:
            return []
        neighbours = [v for v in marks[end] if v != opposite and v in ancestors]
        dsep_sets.append((neighbours, non_neighbours))
    return dsep_sets


def _find_possible_ancestors(marks: AdjacencyMarks, node: int, excluded_node: int) -> set[int]:
    """Return the possible ancestors of `node` by paths that avoid `excluded_node`.

    The set includes both arguments.
    """

    def list_possible_parents(child: int) -> list[int]:
        return [v for v, mark in marks[child].items() if mark != ARROW and v != excluded_node]

    return collect_reachable([node], list_possible_parents) | {excluded_node}


def _traverse_collider_paths(
    marks: AdjacencyMarks, start: int, first_colliders: list[int], allowed_nodes: set[int]
) -> list[int]:
    """Return the non-neighbours of `start` reached through possible colliders only."""
    queue = [(start, first) for first in first_colliders]
    visited, unvisited_nodes, non_neighbours = set(queue), allowed_nodes - marks[start].keys(), []
    for a, b in queue:
        if not unvisited_nodes:
            break
        if marks[a][b] == TAIL:
            continue
        for c in marks[b]:
            is_shielded = c in marks[a] and marks[c][b] != TAIL
            may_be_collider = is_shielded or (c != a and marks[a][b] == ARROW == marks[c][b])
            if may_be_collider and c in allowed_nodes and (b, c) not in visited:
                visited.add((b, c))
                queue.append((b, c))
                if c in unvisited_nodes:
                    unvisited_nodes.remove(c)
                    non_neighbours.append(c)
    return non_neighbours


@jit_kernel
def _test_possible_dsep(tests: PossibleDSepTests, query: Query, offset: int, stride: int) -> None:
    state = tests.adjacencies
    subset_indices = np.empty(state.skeleton.node_count, np.int32)
    for i in range(offset, len(tests.edges), stride):
        edge, candidates = tests.edges[i], tests.candidates[tests.offsets[i] : tests.offsets[i + 1]]
        a, b = state.endpoints[edge, 0], state.endpoints[edge, 1]
        for subset_size in range(1, tests.max_depths[i] + 1):
            has_subset = load_first_subset(query, candidates, subset_indices, subset_size)
            while (
                has_subset
                and state.log_p[edge] <= state.log_alpha
                and not state.marginal_tests.cancellation.is_cancelled
            ):
                if subset_indices[subset_size - 1] >= tests.neighbour_counts[i]:
                    log_p = compute_pair_log_p(state.marginal_tests.test, query, a, b)
                    if log_p > state.log_p[edge]:
                        store_sepset(state, edge, query, log_p)
                has_subset = load_next_subset(query, candidates, subset_indices)
