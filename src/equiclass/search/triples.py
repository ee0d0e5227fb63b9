"""Classification of unshielded triples a - b - c as colliders or noncolliders.

If a set separates a and c, but not after b is added, then b is a collider. If it separates them
only with b, then b is a noncollider. The ratio of the two p-values measures the evidence. The
majority and conservative rules (Colombo and Maathuis 2014; Ramsey, Spirtes and Zhang 2006) instead
count the separating sets among all subsets of either endpoint's neighbours.
"""

from typing import NamedTuple

import numpy as np

from equiclass.constants import MAX_PATH_COUNT_AFTER_TIMEOUT, RETAINED_EDGE_FRACTION_AFTER_TIMEOUT
from equiclass.errors import TooLargeError
from equiclass.graphs.skeleton import Skeleton, build_skeleton, find_half_edge
from equiclass.jit import (
    Float64Vector,
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.scores.query import Query, find_conditioning_index
from equiclass.search.adjacency import REQUIRED, UNTESTED_LOG_P, AdjacencySearchState, load_sepset
from equiclass.search.ci_test_runner import (
    IndependenceTester,
    compute_pair_log_p,
    load_first_subset,
    load_next_subset,
)

NONCOLLIDER, AMBIGUOUS_TRIPLE, COLLIDER = -1, 0, 1
"""The verdicts on a triple. Negation swaps collider and noncollider."""
MAX_PATH_COUNT = 20_000_000
"""The limit on two-edge walks in the skeleton, which is the sum of the squared degrees."""


_EVIDENCE, _MAJORITY, _CONSERVATIVE = range(3)
"""The codes of the collider rules, for use in kernels."""
_RULE_CODES = {"evidence": _EVIDENCE, "majority": _MAJORITY, "conservative": _CONSERVATIVE}


class TripleTable(Struct):
    """The unshielded triples of `skeleton`, with a lookup by half-edge pair.

    Row t of `nodes` is (a, b, c). For the half-edges `ba` and `bc`, `triple_indices[offsets[ba] +
    bc]` is t, or -1 if they form no unshielded triple.
    """

    skeleton: Skeleton
    nodes: Int32Matrix
    offsets: Int64Vector
    triple_indices: Int32Vector


class ColliderTests(Struct):
    """A batch of triples, with a verdict and a log p-value ratio per row of `nodes`.

    A positive ratio favours a collider.
    """

    adjacencies: AdjacencySearchState
    skeleton: Skeleton
    nodes: Int32Matrix
    verdicts: Int8Vector
    log_p_ratios: Float64Vector
    rule: int
    max_depth: int


class ClassifiedTriples(NamedTuple):
    """A skeleton with a verdict on each unshielded triple.

    `edges` holds indices into the adjacency search state, in descending order of dependence, and
    `half_edges` run from their first endpoint to their second. `priority_order` lists the triples
    by descending evidence, with the ambiguous ones last.
    """

    edges: Int64Vector
    half_edges: Int32Vector
    triples: TripleTable
    verdicts: Int8Vector
    log_p_ratios: Float64Vector
    priority_order: Int64Vector


def find_colliders(
    tester: IndependenceTester, adjacencies: AdjacencySearchState, edges: Int64Vector, rule: str
) -> ClassifiedTriples:
    """Enumerate the unshielded triples of `edges` and classify them by `rule`.

    Raise `TooLargeError` if the skeleton exceeds `MAX_PATH_COUNT`.
    """
    skeleton, half_edges = build_skeleton(tester.test.node_count, adjacencies.endpoints[edges])
    source_degrees = skeleton.degrees[skeleton.source]
    path_count = int(source_degrees.sum())
    if tester.executor.timed_out and path_count > MAX_PATH_COUNT_AFTER_TIMEOUT:
        is_strong = np.arange(len(edges)) < RETAINED_EDGE_FRACTION_AFTER_TIMEOUT * len(edges) - 1
        retained_edges = edges[is_strong | (adjacencies.constraints[edges] == REQUIRED)]
        if len(retained_edges) < len(edges):
            return find_colliders(tester, adjacencies, retained_edges, rule)
    if path_count > MAX_PATH_COUNT:
        raise TooLargeError(
            f"The tests leave {len(edges):,} edges, too dense a graph to orient. Raise "
            "`max_depth=`, lower `alpha=`, or use the default method."
        )
    triples = TripleTable(
        skeleton=skeleton,
        nodes=np.empty((path_count // 2, 3), np.int32),
        offsets=source_degrees.cumsum() - source_degrees - skeleton.offsets[skeleton.source],
        triple_indices=np.full(path_count, -1, np.int32),
    )
    triples.nodes = triples.nodes[: _enumerate_triples(triples)]
    tester.status = f"testing {len(triples.nodes):,} triples for colliders"
    tests = classify_triples(tester, adjacencies, skeleton, triples.nodes, rule)
    verdicts, ratios = tests.verdicts, tests.log_p_ratios
    if tester.has_lags:
        is_lagged = triples.nodes >= tester.variable_count  # time decides these triples
        verdicts[is_lagged[:, 0] & is_lagged[:, 2]] = COLLIDER
        verdicts[is_lagged[:, 1]] = NONCOLLIDER
    negated_evidence = np.where(verdicts, -verdicts * ratios, ratios)
    order = np.lexsort((negated_evidence, verdicts == AMBIGUOUS_TRIPLE))
    return ClassifiedTriples(edges, half_edges, triples, verdicts, ratios, order)


def classify_triples(
    tester: IndependenceTester,
    adjacencies: AdjacencySearchState,
    skeleton: Skeleton,
    nodes: Int32Matrix,
    rule: str,
) -> ColliderTests:
    """Test, for each row (a, b, c) with a and c nonadjacent, whether b is a collider."""
    tests = ColliderTests(
        adjacencies=adjacencies,
        skeleton=skeleton,
        nodes=nodes,
        verdicts=np.zeros(len(nodes), np.int8),
        log_p_ratios=np.zeros(len(nodes)),
        rule=_RULE_CODES[rule],
        max_depth=tester.max_depth,
    )
    tester.run_stage(_test_triples, tests, len(nodes) if tests.rule == _EVIDENCE else np.inf)
    return tests


@jit_kernel
def _enumerate_triples(triples: TripleTable) -> int:
    skeleton = triples.skeleton
    triple_indices = triples.triple_indices
    offsets = triples.offsets
    triple_count = 0
    for ba in range(len(offsets)):
        a, b = skeleton.neighbour[ba], skeleton.source[ba]
        for bc in range(ba + 1, skeleton.offsets[b + 1]):
            c = skeleton.neighbour[bc]
            if find_half_edge(skeleton, a, c) < 0:
                triple_indices[offsets[ba] + bc] = triple_indices[offsets[bc] + ba] = triple_count
                triples.nodes[triple_count, 0] = a
                triples.nodes[triple_count, 1] = b
                triples.nodes[triple_count, 2] = c
                triple_count += 1
    return triple_count


@jit_inner
def _compare_p_values(tests: ColliderTests, query: Query, triple_index: int) -> None:
    """Retest a and c with b toggled in their separating set; store verdict and ratio."""
    adjacencies = tests.adjacencies
    a = tests.nodes[triple_index, 0]
    b = tests.nodes[triple_index, 1]
    c = tests.nodes[triple_index, 2]
    sepset_log_p = load_sepset(adjacencies, query, a, c)
    if sepset_log_p == UNTESTED_LOG_P:
        return
    index = find_conditioning_index(query, b)
    if index < 0:
        query.conditioning_set[query.conditioning_count] = b
        query.conditioning_count += 1
    else:
        query.conditioning_count -= 1
        query.conditioning_set[index] = query.conditioning_set[query.conditioning_count]
    verdict = COLLIDER if index < 0 else NONCOLLIDER
    if adjacencies.marginal_tests.cancellation.is_cancelled:
        toggled_log_p = adjacencies.log_alpha
    else:
        toggled_log_p = compute_pair_log_p(adjacencies.marginal_tests.test, query, a, c)
    tests.log_p_ratios[triple_index] = verdict * (sepset_log_p - toggled_log_p)
    if sepset_log_p > adjacencies.log_alpha >= toggled_log_p:
        tests.verdicts[triple_index] = verdict
    elif toggled_log_p > adjacencies.log_alpha >= sepset_log_p:
        tests.verdicts[triple_index] = -verdict


@jit_inner
def _count_votes(
    tests: ColliderTests, query: Query, triple_index: int, subset_indices: Int32Vector
) -> None:
    """Apply the majority or conservative rule to a triple.

    If no subset separates the pair, the verdict from its stored separating set is retained.
    """
    adjacencies, skeleton = tests.adjacencies, tests.skeleton
    test, log_alpha = adjacencies.marginal_tests.test, adjacencies.log_alpha
    a = tests.nodes[triple_index, 0]
    b = tests.nodes[triple_index, 1]
    c = tests.nodes[triple_index, 2]
    noncollider_votes = collider_votes = 0
    for end in (a, c):
        neighbours = skeleton.neighbour[skeleton.offsets[end] : skeleton.offsets[end + 1]]
        for subset_size in range(min(len(neighbours), tests.max_depth) + 1):
            has_subset = load_first_subset(query, neighbours, subset_indices, subset_size)
            while has_subset:
                if adjacencies.marginal_tests.cancellation.is_cancelled:
                    tests.verdicts[triple_index] = AMBIGUOUS_TRIPLE
                    return
                is_duplicate = end == c
                for node in query.conditioning_set[:subset_size]:
                    is_duplicate = is_duplicate and find_half_edge(skeleton, a, node) >= 0
                if not is_duplicate and compute_pair_log_p(test, query, a, c) > log_alpha:
                    noncollider_votes += find_conditioning_index(query, b) >= 0
                    collider_votes += find_conditioning_index(query, b) < 0
                if tests.rule == _CONSERVATIVE and noncollider_votes and collider_votes:
                    tests.verdicts[triple_index] = AMBIGUOUS_TRIPLE
                    return
                has_subset = load_next_subset(query, neighbours, subset_indices)
    if collider_votes > noncollider_votes:
        tests.verdicts[triple_index] = COLLIDER
    elif collider_votes < noncollider_votes:
        tests.verdicts[triple_index] = NONCOLLIDER
    elif collider_votes:
        tests.verdicts[triple_index] = AMBIGUOUS_TRIPLE


@jit_kernel
def _test_triples(tests: ColliderTests, query: Query, offset: int, stride: int) -> None:
    subset_indices = np.empty(tests.skeleton.node_count, np.int32)
    for triple_index in range(offset, len(tests.verdicts), stride):
        _compare_p_values(tests, query, triple_index)
        if tests.rule != _EVIDENCE:
            _count_votes(tests, query, triple_index, subset_indices)


KERNELS = (_enumerate_triples, _test_triples)
"""The kernels to compile before the search starts."""
