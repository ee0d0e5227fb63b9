"""The interactive graph view that the report, the lab and the workbench share.

The page's script only shows and hides shapes. The sets of edges that it can focus on are computed
here, so that a report needs no server.
"""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from equiclass.graphs.graph import Graph
from equiclass.jit import Float64Matrix, Int64Vector
from equiclass.views.diagram import MAX_DIAGRAM_NODES, can_draw_diagram
from equiclass.views.pictures import GraphDrawing, build_drawing
from equiclass.views.placement import NARROW_WIDTH, Placement
from equiclass.views.scene import Scene
from equiclass.views.view_model import EdgeViewModel, GraphViewModel

_MIN_PHONE_SCALE = 0.85
"""The scale on a phone below which a diagram gets a second, narrow layout."""
_MIN_FILTERED_EDGE_COUNT = 6
"""The edge count from which the view has controls."""


class ViewLayout(NamedTuple):
    """The node positions of a view on a wide screen and on a phone; None if it has no diagram."""

    wide: Placement | None = None
    narrow: Placement | None = None


class GraphView(NamedTuple):
    """A drawing with the data of its controls.

    Attributes
    ----------
    drawing : GraphDrawing
        The drawing for a desktop and for print.
    narrow_scene : Scene or None
        The drawing for a phone, if `drawing` is too wide for one.
    layout : ViewLayout
        The node positions, for the next view of a similar graph.
    nodes : tuple of str
        The names of the nodes, by index.
    edge_keys : list of str
        The keys of the edges, by index.
    focus_sets : dict of str to list of int
        The indices of the edges to show for a node, such as "2", or for a pair, such as "0-2". It
        is empty if the view has no controls.
    """

    drawing: GraphDrawing
    narrow_scene: Scene | None
    layout: ViewLayout
    nodes: tuple[str, ...]
    edge_keys: list[str]
    focus_sets: dict[str, list[int]]

    @property
    def has_paths(self) -> bool:
        """Whether the view can focus on the paths between two nodes."""
        return len(self.nodes) <= MAX_DIAGRAM_NODES


def build_graph_view(
    view_model: GraphViewModel,
    edges: Sequence[EdgeViewModel],
    highlighted_nodes: Collection[str] = (),
    previous: ViewLayout | None = None,
) -> GraphView:
    """Draw `edges` of `view_model`, with the nodes at their `previous` positions if possible."""
    wide, narrow = previous or ViewLayout()
    drawing = build_drawing(view_model, None, highlighted_nodes, edges=edges, previous=wide)
    narrow_scene = None
    if drawing.placement and drawing.scene.width * _MIN_PHONE_SCALE > NARROW_WIDTH:
        narrow_drawing = build_drawing(
            view_model, None, highlighted_nodes, edges=edges, previous=narrow, is_narrow=True
        )
        narrow_scene, narrow = narrow_drawing.scene, narrow_drawing.placement
    has_controls = drawing.view != "density" and len(edges) >= _MIN_FILTERED_EDGE_COUNT
    return GraphView(
        drawing,
        narrow_scene,
        ViewLayout(drawing.placement, narrow),
        view_model.graph.nodes,
        [edge.key for edge in edges] if has_controls else [],
        find_focus_sets(view_model.graph, edges) if has_controls else {},
    )


def find_focus_sets(graph: Graph, edges: Sequence[EdgeViewModel]) -> dict[str, list[int]]:
    """Return the indices of the `edges` at each node, and on the paths between each pair.

    The paths are the directed ones, and any at most one edge longer than the shortest. All paths
    would cover nearly every edge of a dense graph. Pairs are omitted above `MAX_DIAGRAM_NODES`.
    """
    get_index, node_count = graph.labelled_skeleton.get_index, len(graph.nodes)
    starts = np.array([get_index(edge.a) for edge in edges], np.int64)
    ends = np.array([get_index(edge.b) for edge in edges], np.int64)
    is_present = np.array([edge.kind != "removed" for edge in edges], bool)
    masks = {str(node): (starts == node) | (ends == node) for node in range(node_count)}
    if node_count <= MAX_DIAGRAM_NODES:
        is_arrow = np.array([edge[:2] in graph.directed for edge in edges], bool) & is_present
        distances = _compute_distances(node_count, starts[is_present], ends[is_present], False)
        reaches = np.isfinite(
            _compute_distances(node_count, starts[is_arrow], ends[is_arrow], True)
        )
        for a, b in combinations(range(node_count), 2):
            detours = np.minimum(
                distances[a, starts] + distances[ends, b], distances[a, ends] + distances[starts, b]
            )
            is_short = np.isfinite(detours) & (detours <= distances[a, b])
            is_causal = (
                reaches[a, starts] & reaches[ends, b] | reaches[b, starts] & reaches[ends, a]
            )
            masks[f"{a}-{b}"] = is_present & is_short | is_arrow & is_causal
    return {key: np.flatnonzero(mask).tolist() for key, mask in masks.items() if mask.any()}


def _compute_distances(
    node_count: int, starts: Int64Vector, ends: Int64Vector, is_directed: bool
) -> Float64Matrix:
    adjacency = np.zeros((node_count, node_count))
    adjacency[starts, ends] = 1
    return np.asarray(
        scipy.sparse.csgraph.shortest_path(adjacency, directed=is_directed, unweighted=True)
    )


def mark_changes(
    view_model: GraphViewModel, edges: Sequence[EdgeViewModel], previous_graph: Graph
) -> list[EdgeViewModel]:
    """Return `edges` with those flagged that `previous_graph` lacks, and its removed edges."""
    graph, previous_edges = view_model.graph, set(previous_graph.edges)
    changed_pairs = {(a, b) for a, b, _ in set(graph.edges) - previous_edges}
    removed_edges = [
        EdgeViewModel(a, b, "removed", view_model.format_edge_key(a, b))
        for a, b, _ in previous_graph.edges
        if {a, b} <= set(graph.nodes) and not graph.adjacent(a, b)
    ]
    marked_edges = [edge._replace(is_changed=edge[:2] in changed_pairs) for edge in edges]
    if can_draw_diagram(edges) and not can_draw_diagram([*edges, *removed_edges]):
        return marked_edges
    return marked_edges + removed_edges
