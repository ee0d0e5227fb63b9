"""Parent lists, topological orders and scores of a DAG given as (parent, child) rows."""

from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import accumulate

import numpy as np

from equiclass.jit import Float64Matrix, Float64Vector, Int32Matrix, Int64Vector, jit_kernel
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.scores.query import Query, Score, allocate_query, evaluate_query

ParentLists = list[list[int]]


def build_parent_lists(directed_edges: Int32Matrix, node_count: int) -> ParentLists:
    """Return the sorted parents of each node, from the rows of `directed_edges`."""
    parents: ParentLists = [[] for _ in range(node_count)]
    for parent, child in sorted(directed_edges.tolist()):
        parents[child].append(parent)
    return parents


def sort_topologically(
    parents: ParentLists, tie_break_order: Int64Vector | None = None
) -> list[int]:
    """Return the nodes sorted by depth in the DAG, with ties in `tie_break_order`."""
    depth = [0] * len(parents)
    for node in TopologicalSorter(dict(enumerate(parents))).static_order():
        depth[node] = 1 + max(map(depth.__getitem__, parents[node]), default=0)
    nodes = range(len(parents)) if tie_break_order is None else tie_break_order.tolist()
    return sorted(nodes, key=depth.__getitem__)


def iter_nonparent_predecessors(
    parents: ParentLists, tie_break_order: Int64Vector | None = None
) -> Iterator[tuple[int, list[int], list[int]]]:
    """Yield (node, parents, nonparent predecessors), all in topological order."""
    order = sort_topologically(parents, tie_break_order)
    for index, node in enumerate(order):
        parent_set = set(parents[node])
        yield (
            node,
            [v for v in order[:index] if v in parent_set],
            [v for v in order[:index] if v not in parent_set],
        )


def compute_predecessor_gains(
    score: Score, parents: ParentLists, order: Sequence[int]
) -> Float64Matrix:
    """Return the gain of each edge along `order`, given the child's other `parents`.

    The result is indexed by [child, parent], and is NaN for the edges against `order`.
    """
    node_count = score.node_count
    gains = np.full((node_count, node_count), np.nan)
    offsets = np.array([0, *accumulate(len(parents[node]) for node in order)], np.int64)
    members = np.array([parent for node in order for parent in parents[node]], np.int64)
    _fill_predecessor_gains(
        score.callback,
        allocate_query(node_count),
        np.array(order, np.int64),
        offsets,
        members,
        gains,
    )
    return gains


@jit_kernel
def _fill_predecessor_gains(
    score: Callback,
    query: Query,
    order: Int64Vector,
    offsets: Int64Vector,
    members: Int64Vector,
    gains: Float64Matrix,
) -> None:
    for index in range(len(order)):
        node, parent_count = order[index], offsets[index + 1] - offsets[index]
        query.node, query.conditioning_count, query.candidate_count = node, parent_count, index
        for i in range(parent_count):
            query.conditioning_set[i] = members[offsets[index] + i]
        for i in range(index):
            query.candidates[i] = order[i]
        invoke_callback(score, query)
        for i in range(index):
            gains[node, order[i]] = query.results[i]
        for i in range(offsets[index], offsets[index + 1]):
            gains[node, members[i]] *= -1


def compute_edge_margins(score: Score, parents: ParentLists) -> list[Float64Vector]:
    """Return, for each node, the score lost by removing each of its `parents`."""
    query = allocate_query(score.node_count)
    return [
        -evaluate_query(score.callback, query, node, family, family)[1] if family else np.zeros(0)
        for node, family in enumerate(parents)
    ]


def compute_reversal_margin(score: Score, parents: ParentLists, cause: int, effect: int) -> float:
    """Return the score lost by reversing the edge from `cause` to `effect`.

    Both endpoints get the union of their other parents, so that the edge is covered and both
    orientations imply the same independences. Returns 0 if the forward orientation is infeasible.
    """
    query = allocate_query(score.node_count)
    common_parents = sorted({*parents[cause], *parents[effect]} - {cause})
    forward, backward = (
        evaluate_query(score.callback, query, parent, common_parents, [])[0]
        + evaluate_query(score.callback, query, child, [*common_parents, parent], [])[0]
        for parent, child in ((cause, effect), (effect, cause))
    )
    return forward - backward if forward > -np.inf else 0.0


def compute_total_score(
    score: Score, parents: ParentLists, nodes: Iterable[int] | None = None
) -> float:
    """Return the sum of the local scores of `nodes`, by default of all nodes."""
    query = allocate_query(score.node_count)
    nodes = range(score.node_count) if nodes is None else nodes
    return sum(evaluate_query(score.callback, query, node, parents[node], [])[0] for node in nodes)
