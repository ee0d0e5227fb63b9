"""The graph that a result reports: the probable edges, with only their earned marks.

The best class is a single graph, so it omits some probable edges and has some improbable ones. The
reported graph is instead the median probability model (Barbieri and Berger 2004).
"""

from equiclass.graphs.graph import EDGE_TYPES, Graph, NamePair, sort_pair
from equiclass.graphs.reachability import find_descendants
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.options import DiscoveryOptions
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.mag_posterior import MagPosterior


def select_probable_edges(
    class_graph: Graph, posterior: DagPosterior | MagPosterior, options: DiscoveryOptions
) -> Graph:
    """Return the graph of the edges with a probability above 0.5.

    `class_graph` is the best class without its unearned marks; its edges keep their marks. It is
    returned unchanged if sampling timed out.
    """
    if posterior.is_unfinished:
        return class_graph
    probable_pairs = posterior.list_probable_pairs()
    class_edges = {sort_pair(a, b): (a, b, *EDGE_TYPES[kind]) for a, b, kind in class_graph.edges}
    if class_edges.keys() == set(probable_pairs):
        return class_graph
    edges = [class_edges[pair] for pair in probable_pairs if pair in class_edges]
    arrows = list(class_graph.directed)
    open_mark = TAIL if isinstance(posterior, DagPosterior) else CIRCLE
    for a, b in (pair for pair in probable_pairs if pair not in class_edges):
        marks = (
            _find_earned_mark(posterior, options, b, a),
            _find_earned_mark(posterior, options, a, b),
        )
        if marks in ((TAIL, ARROW), (ARROW, TAIL)):
            tail, head = (a, b) if marks[0] == TAIL else (b, a)
            if tail in find_descendants(Graph(class_graph.nodes, arrows), [head]):
                marks = open_mark, open_mark
            else:
                arrows.append((tail, head))
        edges.append((a, b, *marks))
    graph = Graph.from_marked_edges(class_graph.nodes, edges)
    return graph if open_mark == TAIL else graph.with_annotations("pag", {})


def _find_earned_mark(
    posterior: DagPosterior | MagPosterior, options: DiscoveryOptions, a: str, b: str
) -> int:
    """Return the mark at `b` that the knowledge or the posterior earns, or else the open mark."""
    knowledge, certainty = options.knowledge, options.certainty
    if isinstance(posterior, MagPosterior):
        earned = (m for m in (ARROW, TAIL) if posterior.get_certainty(a, b, m) >= certainty)
        return next(earned, knowledge.get_known_mark(a, b))
    is_known = knowledge.get_violation_reason(b, a) is not None and b not in knowledge.exogenous
    is_earned = posterior.is_earned(a, b, certainty) and (
        posterior.get_certainty(a, b) > posterior.get_certainty(b, a)
    )
    return ARROW if is_known or is_earned else TAIL


def list_added_pairs(earned_graph: Graph, class_graph: Graph) -> list[NamePair]:
    """Return the pairs that are adjacent in `earned_graph` but not in `class_graph`."""
    return [(a, b) for a, b, _ in earned_graph.edges if not class_graph.adjacent(a, b)]
