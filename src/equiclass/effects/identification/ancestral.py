"""The generalised adjustment criterion for MAGs and PAGs (Perković et al. 2018).

A directed edge of an ancestral graph may be confounded unless it is *visible* (Zhang 2008). Every
possibly causal path must therefore start with a visible edge, and a valid set must contain no
possible descendant of a node on such a path. Under these conditions, a set is valid in the PAG if
and only if it is valid in any one of its MAGs, where the criterion for DAGs applies.
"""

from collections.abc import Collection
from fractions import Fraction

from equiclass.effects.identification.adjustment_cases import AdjustmentCase
from equiclass.effects.identification.strategy import NotIdentifiedError
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.errors import InputError
from equiclass.graphs.graph import Graph
from equiclass.graphs.mag import find_member_mag
from equiclass.graphs.reachability import find_possible_ancestors, find_possible_descendants
from equiclass.graphs.skeleton import ARROW

_MAX_MAG_COUNT = 1000
"""Maximum size of a PAG's class for its MAGs to be enumerated."""


def build_ancestral_case(
    graph: Graph, x: str, y: str, intervened: Collection[str] = ()
) -> AdjustmentCase:
    """Return the single adjustment case for the effect of `x` on `y` in a MAG or PAG.

    Raise `NotIdentifiedError` if a possibly causal path does not start with a visible edge. Paths
    through `intervened`, the nodes that are set together with `x`, do not count.
    """
    ancestors = find_possible_ancestors(graph, [y], [x, *intervened])
    mediators = find_possible_descendants(graph, [x]) & ancestors
    for first_mediator in sorted(
        m for m in mediators if graph.adjacent(x, m) and not has_arrowhead(graph, m, x)
    ):
        if not _is_visible(graph, x, first_mediator):
            raise NotIdentifiedError(
                f"a {graph.kind.upper()} allows unmeasured confounders, and its edge between {x} "
                f"and {first_mediator} may be confounded"
            )
    forbidden = find_possible_descendants(graph, mediators, [x])
    member = select_mag(graph, find_possible_ancestors(graph, [x, y]))
    return AdjustmentCase(Fraction(1), None, mediators, member, forbidden)


def list_mags(graph: Graph) -> list[Graph]:
    """Return the MAGs of `graph`; none if it is no valid PAG or exceeds `_MAX_MAG_COUNT`."""
    try:
        ancestral_class = AncestralClass(graph) if graph.kind == "pag" else None
        return (
            list(ancestral_class)
            if ancestral_class is not None and ancestral_class.size <= _MAX_MAG_COUNT
            else []
        )
    except InputError:
        return []


def has_arrowhead(graph: Graph, a: str, b: str) -> bool:
    """Return whether an edge from `a` has an arrowhead at `b`, so `b` cannot cause `a`."""
    half_edge = graph.labelled_skeleton.find_half_edge(a, b)
    return half_edge >= 0 and bool(graph.marks[half_edge] == ARROW)


def _is_visible(graph: Graph, tail: str, head: str) -> bool:
    """Return whether `tail -> head` is a visible edge.

    It is if a node not adjacent to `head` has an edge into `tail`, or a collider path into `tail`
    whose colliders are all parents of `head`. A confounder of `tail` and `head` would make that
    node adjacent to `head`.
    """
    parents, labels = graph.parents(head), graph.labelled_skeleton
    if tail not in parents:
        return False
    visited, pending = {tail, head}, [tail]
    while pending:
        node = pending.pop()
        neighbours = labels.skeleton.neighbour[labels.get_half_edges(labels.get_index(node))]
        for neighbour in set(labels.get_names(neighbours.tolist())) - visited:
            if has_arrowhead(graph, neighbour, node):
                if not graph.adjacent(neighbour, head):
                    return True
                if neighbour in parents and has_arrowhead(graph, node, neighbour):
                    visited.add(neighbour)
                    pending.append(neighbour)
    return False


def select_mag(graph: Graph, relevant_nodes: frozenset[str]) -> Graph:
    """Return one MAG of `graph`, unless selection bias affects `relevant_nodes`."""
    for a, b in sorted(graph.undirected | graph.get_edges("partially_undirected")):
        if a in relevant_nodes or b in relevant_nodes:
            raise NotIdentifiedError(f"the edge between {a} and {b} implies selection bias")
    try:
        return find_member_mag(graph)
    except InputError:
        raise NotIdentifiedError("no MAG has all of these edge marks") from None
