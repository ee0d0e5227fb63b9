"""The step from the highest-scoring DAG to a more probable equivalence class.

The probability of a class is the sum over its members, so a large class can outweigh that of the
best DAG. This matters most when a weak v-structure would orient a whole tree of edges. The search
under an expensive score is also too short to escape every local optimum, so its result is compared
with the posterior draws as well.
"""

import math
from collections.abc import Iterator

import numpy as np

from equiclass.constants import CLASS_REPLACEMENT_Z, MAX_CLASS_COMPARISON_COUNT, SPARSITY_PENALTY
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import TooLargeError
from equiclass.graphs.graph import Graph
from equiclass.graphs.reachability import collect_reachable
from equiclass.jit import Int32Matrix
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.scores.dag_scoring import build_parent_lists
from equiclass.scores.query import SCORE_TOLERANCE, Score, allocate_query, evaluate_query
from equiclass.search.structure_search import StructureSearch


def select_sampled_member(map_dag: Graph, posterior: DagPosterior, knowledge: Knowledge) -> Graph:
    """Return `map_dag`, or a member of a class that is drawn significantly more often."""
    for _, top_probability, member in posterior.rank_classes(1):
        map_class = EquivalenceClass.of(map_dag, knowledge=knowledge)
        map_probability = posterior.get_class_probability(map_class.graph)
        extra_edge_count = max(len(member.directed) - len(map_dag.directed), 0)
        top_probability *= math.exp(-SPARSITY_PENALTY * extra_edge_count)
        variance = (top_probability + map_probability) / len(posterior.model_draws)
        if top_probability - map_probability > CLASS_REPLACEMENT_Z * math.sqrt(variance):
            return member
    return map_dag


def select_probable_member(
    edges: Int32Matrix,
    score: Score,
    names: tuple[str, ...],
    search: StructureSearch,
    knowledge: Knowledge,
) -> Int32Matrix:
    """Return the DAG `edges` after the reversals that raise its score plus log class size.

    The reversals that lose least score are tried first, up to `MAX_CLASS_COMPARISON_COUNT`.
    """
    if search.timed_out:
        return edges

    def compute_log_size(candidate_edges: Int32Matrix) -> float:
        dag = Graph.from_indices(names, candidate_edges)
        return math.log(EquivalenceClass.of(dag, knowledge=knowledge).size)

    reversals, log_size = sorted(_iter_cheap_reversals(edges, score, search)), None
    for _ in range(MAX_CLASS_COMPARISON_COUNT):
        if not reversals or search.timed_out:
            break
        loss, _, index = reversals.pop(0)
        candidate_edges = edges.copy()
        candidate_edges[index] = edges[index, ::-1]
        try:
            candidate_log_size = compute_log_size(candidate_edges)
            log_size = compute_log_size(edges) if log_size is None else log_size
        except TooLargeError:
            continue
        if candidate_log_size > log_size + max(loss, 0.0):
            edges, log_size = candidate_edges, candidate_log_size
            reversals = sorted(_iter_cheap_reversals(edges, score, search))
    return edges


def _iter_cheap_reversals(
    edges: Int32Matrix, score: Score, search: StructureSearch
) -> Iterator[tuple[float, list[int], int]]:
    """Yield the score loss, ranks and index of each edge whose reversal could enlarge the class.

    That edge is in a v-structure, loses less than the log size of a tree on all nodes, and is the
    only directed path between its endpoints.
    """
    node_count, ranks = score.node_count, np.argsort(search.node_order)
    parents, query = build_parent_lists(edges, node_count), allocate_query(node_count)
    candidates = [
        (index, tail, head)
        for index, (tail, head) in enumerate(edges.tolist())
        if len(parents[head]) > 1
        and search.is_edge_allowed(head, tail)
        and not {tail, *parents[tail]}.issuperset(parents[head])
    ]
    toggled_nodes: dict[int, list[int]] = {}
    for _, tail, head in candidates:
        toggled_nodes.setdefault(tail, []).append(head)
        toggled_nodes.setdefault(head, []).append(tail)
    gains = {}
    for node, others in toggled_nodes.items():
        _, results = evaluate_query(score.callback, query, node, parents[node], others)
        gains[node] = dict(zip(others, results.tolist()))
    for index, tail, head in candidates:
        loss = -gains[head][tail] - gains[tail][head]
        if loss < math.log(node_count) and tail not in collect_reachable(
            set(parents[head]) - {tail}, parents.__getitem__
        ):
            yield (
                round(loss / SCORE_TOLERANCE) * SCORE_TOLERANCE,
                ranks[[tail, head]].tolist(),
                index,
            )
