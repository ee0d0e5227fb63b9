"""Conversion between a graph of earned marks and its completion.

Conflicting tests can produce a graph that has no consistent DAG extension. Adding a few unearned
orientations completes it to the essential graph of an equivalence class.
"""

from collections.abc import Collection

from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL


def orient_edges(graph: Graph, unearned: Collection[NamePair]) -> Graph:
    """Return `graph` with an arrowhead at `b` for each pair `(a, b)` in `unearned`.

    Each pair must be an edge, and the orientations must not create a directed cycle.
    """
    return _replace_marks(graph, unearned, ARROW)


def unorient_edges(graph: Graph, unearned: Collection[NamePair]) -> Graph:
    """Return `graph` with the edges in `unearned` undirected.

    In a PAG, the mark at the second node of each pair becomes a circle instead.
    """
    if graph.kind == "pag":
        return _replace_marks(graph, unearned, CIRCLE).with_annotations("pag", {})
    return _replace_marks(graph, unearned, TAIL)


def _replace_marks(graph: Graph, directed_edges: Collection[NamePair], mark: int) -> Graph:
    """Return `graph` with `mark` at `b` for each pair `(a, b)` in `directed_edges`."""
    if not directed_edges:
        return graph
    marks = graph.marks.copy()
    marks[[graph.labelled_skeleton.find_half_edge(a, b) for a, b in directed_edges]] = mark
    return Graph.from_marks(graph.labelled_skeleton, marks)
