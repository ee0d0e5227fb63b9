"""The adjustment criterion for a DAG, which may have bidirected edges.

A set is valid if it contains no descendant of a mediator, and d-separates the causes from the
outcomes in the proper back-door graph, which lacks the first edge of each causal path (Shpitser et
al. 2010). The minimal valid sets are the minimal separators in the moralised ancestral subgraph of
that graph (van der Zander, Liśkiewicz and Textor 2019).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from equiclass.graphs.graph import Graph
from equiclass.graphs.reachability import compute_reachable_mask, get_directed_half_edges
from equiclass.jit import BoolVector

AdjacencyMap = dict[int, set[int]]
NodeSet = frozenset[str]


class BackDoorCriterion:
    """The adjustment criterion for the effect of `causes` on `outcomes`.

    The attribute `graph` is the proper back-door graph, which retains only the non-causal paths.
    `forbidden` holds the nodes that no valid set contains.
    """

    def __init__(self, graph: Graph, causes: Iterable[str], outcomes: Iterable[str]) -> None:
        self.causes, self.outcomes = frozenset(causes), frozenset(outcomes)
        labels, skeleton = graph.labelled_skeleton, graph.labelled_skeleton.skeleton
        xs, ys = labels.get_indices(self.causes), labels.get_indices(self.outcomes)
        is_forward, is_backward = get_directed_half_edges(graph)
        mediators = compute_reachable_mask(skeleton, is_forward, xs)
        mediators &= compute_reachable_mask(skeleton, is_backward, ys, xs)
        is_forbidden = compute_reachable_mask(
            skeleton, is_forward, np.flatnonzero(mediators).tolist(), xs
        )
        self.forbidden = (
            frozenset(labels.get_names(np.flatnonzero(is_forbidden).tolist())) | self.causes
        )
        is_first_edge = is_forward & mediators[skeleton.neighbour] & np.isin(skeleton.source, xs)
        self.graph = _remove_edges(graph, is_first_edge)

    def is_valid_set(self, covariates: NodeSet) -> bool:
        """Return whether `covariates` is a valid adjustment set."""
        return covariates.isdisjoint(self.forbidden | self.outcomes) and self.graph.d_separated(
            self.causes, self.outcomes, covariates
        )

    def iter_minimal_sets(self, included: NodeSet, excluded: NodeSet) -> Iterator[NodeSet]:
        """Yield each minimal set that avoids `excluded` and is valid together with `included`."""
        if included.isdisjoint(self.forbidden):
            yield from iter_d_separators(
                self.graph, self.causes, self.outcomes, included, excluded | self.forbidden
            )


def remove_outgoing_edges(graph: Graph, tails: Iterable[str]) -> Graph:
    """Return `graph` without the directed edges out of `tails`."""
    labels, (is_forward, _) = graph.labelled_skeleton, get_directed_half_edges(graph)
    is_outgoing = np.isin(labels.skeleton.source, labels.get_indices(tails))
    return _remove_edges(graph, is_forward & is_outgoing)


def _remove_edges(graph: Graph, half_edge_mask: BoolVector) -> Graph:
    skeleton, marks = graph.labelled_skeleton.skeleton, graph.marks
    is_removed = half_edge_mask | half_edge_mask[skeleton.reverse_half_edge]
    is_retained = ~is_removed & (skeleton.source < skeleton.neighbour)
    pairs = np.column_stack([skeleton.source[is_retained], skeleton.neighbour[is_retained]])
    end_marks = np.column_stack(
        [marks[skeleton.reverse_half_edge[is_retained]], marks[is_retained]]
    )
    return Graph.from_indices(graph.nodes, pairs, end_marks)


def iter_d_separators(
    graph: Graph, sources: NodeSet, targets: NodeSet, included: NodeSet, excluded: NodeSet
) -> Iterator[NodeSet]:
    """Yield the minimal sets that, with `included`, d-separate `sources` from `targets`.

    No set contains a node of `excluded`. The first set is the one closest to `sources`.
    """
    xs, ys, included_indices, excluded_indices = (
        set(graph.labelled_skeleton.get_indices(names))
        for names in (sources, targets, included, excluded)
    )
    allowed = set(range(len(graph.nodes))) - excluded_indices - xs - ys
    for separator in _iter_minimal_separators(
        _build_moral_graph(graph, xs | ys, included_indices), xs, ys, allowed
    ):
        yield frozenset(graph.labelled_skeleton.get_names(separator))


def _build_moral_graph(graph: Graph, endpoints: set[int], included: set[int]) -> AdjacencyMap:
    """Return the moral graph of the ancestors of `endpoints | included`, minus `included`.

    Each family is connected through an auxiliary node with the negative index `~node`, instead of
    forming a clique.
    """
    skeleton, (_, is_backward) = graph.labelled_skeleton.skeleton, get_directed_half_edges(graph)
    is_ancestor = compute_reachable_mask(skeleton, is_backward, endpoints | included)
    half_edges = np.flatnonzero(is_backward & is_ancestor[skeleton.source])
    pairs = [(node, ~node) for node in np.flatnonzero(is_ancestor).tolist()]
    pairs += zip(skeleton.neighbour[half_edges].tolist(), (~skeleton.source[half_edges]).tolist())
    for a, b in map(graph.labelled_skeleton.get_indices, graph.bidirected):
        if is_ancestor[a] and is_ancestor[b]:
            pairs.append((~a, ~b))
    adjacency: AdjacencyMap = defaultdict(set)
    for a, b in pairs:
        if a not in included:
            adjacency[a].add(b)
            adjacency[b].add(a)
    return adjacency


def _iter_minimal_separators(
    adjacency: AdjacencyMap, xs: set[int], ys: set[int], allowed: set[int]
) -> Iterator[set[int]]:
    """Yield the minimal separators of `xs` and `ys` within `allowed` (Takata 2010).

    The search branches on whether each node of the separator closest to `xs` remains in the
    separator.
    """

    def find_component(sources: set[int], blocked: set[int]) -> tuple[set[int], set[int]]:
        """Return the nodes reachable from `sources`, and their neighbours in `blocked`."""
        component, boundary, stack = set(sources), set(), list(sources)
        while stack:
            for neighbour in adjacency[stack.pop()] - component:
                if neighbour in blocked:
                    boundary.add(neighbour)
                else:
                    component.add(neighbour)
                    stack.append(neighbour)
        return component, boundary

    pending = [(xs, set[int]())]
    while pending:
        source_side, required = pending.pop()
        source_side, source_boundary = find_component(source_side, allowed)
        if source_side & ys:
            continue
        _, separator = find_component(ys, source_boundary)
        if not required <= separator:
            continue
        yield separator
        source_side, _ = find_component(source_side, separator)
        for node in sorted(separator - required):
            pending.append((source_side | {node}, required))
            required = required | {node}
