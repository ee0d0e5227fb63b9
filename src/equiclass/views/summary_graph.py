"""The summary graph of a time-series result: one node per series, with lags as labels."""

from collections import defaultdict

from equiclass.result import Discovery
from equiclass.views.diagram import NodeLinkDiagram, can_draw_diagram
from equiclass.views.scene import Scene
from equiclass.views.time_series import get_lagged_edge_type
from equiclass.views.view_model import EdgeViewModel

SUMMARY_CAPTION = "Labels are lags; 0 is within one step. Autoregressive links are omitted."


def build_summary_scene(result: Discovery) -> Scene | None:
    """Draw the summary graph, which may have cycles, without autoregressive links.

    Return None if `result` has no time column or its summary graph exceeds the diagram limits.
    """
    if result.options.time is None:
        return None
    lags: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for edge in result.graph.edges:
        lags[edge].append(0)
    for cause, effect, lag in sorted(result.lagged):
        if cause != effect:
            lags[cause, effect, get_lagged_edge_type(result)].append(lag)
    edges = [
        EdgeViewModel(*edge, key="", caption=", ".join(map(str, edge_lags)))
        for edge, edge_lags in lags.items()
    ]
    if not can_draw_diagram(edges):
        return None
    diagram = NodeLinkDiagram(result.graph, result.graph.nodes, edges)
    return diagram.build_scene(edges, is_selectable=False)
