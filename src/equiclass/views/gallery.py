"""Small multiples of an equivalence class: members drawn on one shared layout."""

from collections.abc import Sequence
from typing import NamedTuple

from equiclass.graphs.graph import Graph
from equiclass.views.classes import format_graph_line
from equiclass.views.diagram import NodeLinkDiagram, can_draw_diagram
from equiclass.views.scene import Scene
from equiclass.views.view_model import EdgeViewModel, GraphViewModel

_MAX_FULL_GRAPH_NODES = 8
"""The largest node count for which every edge is drawn, not only the reversible ones."""
_MAX_SMALL_MEMBERS, _MAX_LARGE_MEMBERS = 12, 6
"""The maximum number of members drawn if each has at most 12 edges, and if it has more."""


class GalleryMember(NamedTuple):
    """One member DAG: its drawing (`scene`) and its one-line graph text (`text`)."""

    scene: Scene
    text: str


class Gallery(NamedTuple):
    """The drawn members of a class.

    If `shows_all_edges` is false, only reversible edges are drawn. If `is_sampled` is true, the
    class has more members than `members` holds.
    """

    members: list[GalleryMember]
    shows_all_edges: bool
    is_sampled: bool


def build_gallery(
    view_model: GraphViewModel, edges: Sequence[EdgeViewModel], first_dag: Graph
) -> Gallery:
    """Draw `first_dag`, then the other members of the class or a uniform sample of them.

    The gallery has no members if there is nothing to draw or the edges exceed the diagram limits.
    """
    equivalence_class = view_model.equivalence_class
    assert equivalence_class is not None
    shows_all_edges = len(first_dag.nodes) <= _MAX_FULL_GRAPH_NODES
    edges = [edge for edge in edges if shows_all_edges or edge.kind == "reversible"]
    max_member_count = _MAX_SMALL_MEMBERS if len(edges) <= 12 else _MAX_LARGE_MEMBERS
    is_sampled = equivalence_class.size > max_member_count
    if not (edges or shows_all_edges) or not can_draw_diagram(edges):
        return Gallery([], shows_all_edges, is_sampled)
    candidates = equivalence_class.sample(2 * max_member_count) if is_sampled else equivalence_class
    dags = list(dict.fromkeys([first_dag, *candidates]))[:max_member_count]
    node_subset = first_dag.nodes if shows_all_edges else {v for edge in edges for v in edge[:2]}
    diagram = NodeLinkDiagram(view_model.graph, view_model.list_nodes(node_subset), edges)
    members = [
        GalleryMember(
            diagram.build_scene((_orient_edge(dag, edge) for edge in edges), is_selectable=False),
            format_graph_line(dag),
        )
        for dag in dags
    ]
    return Gallery(members, shows_all_edges, is_sampled)


def _orient_edge(dag: Graph, edge: EdgeViewModel) -> EdgeViewModel:
    """Return `edge` without its statistics, oriented as in `dag` if it is reversible."""
    edge = edge._replace(probabilities=None, is_unstable=False, survives=None)
    if edge.kind in ("unearned", "correlated"):
        return edge
    if edge.kind != "reversible":
        return edge._replace(kind="shared")
    a, b = (edge.a, edge.b) if (edge.a, edge.b) in dag.directed else (edge.b, edge.a)
    return EdgeViewModel(a, b, "chosen", edge.key)
