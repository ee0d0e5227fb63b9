"""Node-link diagrams.

A diagram fixes the positions of the nodes and the routes of the edges, so several orientations of
one skeleton can be drawn alike.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from equiclass.errors import format_percent
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.graphs.unrolled import split_lagged_name
from equiclass.views.graphviz import EdgeRoute, compute_layout
from equiclass.views.placement import (
    NODE_HEIGHT,
    TIER_TITLE_HEIGHT,
    WIDE_WIDTH,
    Link,
    Placement,
    Tier,
    TierBox,
    append_rows,
    position_nodes,
)
from equiclass.views.routing import LabelPosition, position_labels, route_edges, sample_curve
from equiclass.views.scene import (
    BACKGROUND_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Circle,
    Label,
    Line,
    Point,
    Scene,
    Shape,
    ShapeGroup,
    build_rectangle,
    build_short_labels,
    estimate_text_width,
)
from equiclass.views.styles import CHANGE_COLOUR, EDGE_STYLES, build_edge_shapes, compute_midpoint
from equiclass.views.view_model import EdgeViewModel

MAX_DIAGRAM_NODES, MAX_DIAGRAM_EDGES = 60, 80
"""The largest counts of non-isolated nodes and of edges for which a diagram is legible."""

_MAX_FULLY_LABELLED_EDGES = 12
"""The edge count above which a probability above `_MAX_LABELLED_PROBABILITY` is not written."""
_MAX_LABELLED_PROBABILITY = 0.99
_MAX_LINE_LENGTH = 16
"""The number of characters above which a node's label takes two lines."""

_CORNER_RADIUS, _FONT_SIZE, _LABEL_FONT_SIZE, _PADDING, _MARGIN = 10.0, 14, 11.5, 20, 5
"""Node box dimensions, font sizes and diagram margin, in points."""
_NODE_FILL, _NODE_STROKE, _HIGHLIGHT_FILL = "#ffffff", "#7d8996", "#ffedc7"
_TRANSPARENT, _TIER_FILL = "#ffffff00", "#eef2f6"


def can_draw_diagram(edges: Sequence[EdgeViewModel]) -> bool:
    """Return whether `edges` are within `MAX_DIAGRAM_EDGES` and `MAX_DIAGRAM_NODES`."""
    connected_nodes = {node for edge in edges for node in edge[:2]}
    return len(edges) <= MAX_DIAGRAM_EDGES and len(connected_nodes) <= MAX_DIAGRAM_NODES


def build_edge_group(edge: EdgeViewModel, shapes: Sequence[Shape]) -> ShapeGroup:
    """Group the `shapes` of `edge` with its tooltip and the attributes that scripts read."""
    tooltip = edge.text
    if edge.probability is not None:
        tooltip += f" ({format_percent(edge.probability)})"
    if edge.reason:
        tooltip += f": {edge.reason}"
    attributes = {"data-edge": edge.key, "data-kind": edge.kind}
    if edge.probability is not None:
        attributes["data-probability"] = f"{100 * edge.probability:.0f}"
    return ShapeGroup(shapes, 0j, tooltip, attributes)


class NodeLinkDiagram:
    """A layout of one skeleton, on which any of its orientations can be drawn.

    `nodes` lists the nodes to draw, in topological order. `position_nodes` describes `tiers`,
    `previous` and `is_narrow`, and its result is the attribute `placement`.
    """

    def __init__(
        self,
        graph: Graph,
        nodes: Sequence[str],
        edges: Sequence[EdgeViewModel],
        tiers: Sequence[Tier] = (),
        previous: Placement | None = None,
        is_narrow: bool = False,
    ) -> None:
        self._get_node_index = graph.labelled_skeleton.get_index
        self._labels = _shorten_node_names(graph.nodes)
        self._widths = {node: _compute_node_width(self._labels[node]) for node in nodes}
        edges = sorted(
            edges, key=lambda edge: (sort_pair(edge.a, edge.b), edge.kind == "bidirected")
        )
        pairs = [sort_pair(edge.a, edge.b) for edge in edges]
        if can_draw_diagram(edges):
            links = [Link(edge.a, edge.b, not edge.is_undirected) for edge in edges]
            self.placement = position_nodes(self._widths, links, tiers, previous, is_narrow)
            routes = route_edges(self.placement, self._widths, pairs)
        else:
            self.placement, routes = _lay_out_large_graph(self._widths, pairs)
        # A pair of nodes can have several edges, such as a directed and a bidirected one.
        self._routes: dict[NamePair, list[EdgeRoute]] = {}
        for (a, b), route in zip(pairs, routes):
            self._routes.setdefault((a, b), []).append(route)
            self._routes.setdefault((b, a), []).append(route.to_reversed())

    def build_scene(
        self,
        edges: Iterable[EdgeViewModel],
        highlighted_nodes: Collection[str] = (),
        is_selectable: bool = True,
    ) -> Scene:
        """Draw `edges`, which must belong to the layout's skeleton, and all nodes.

        If `is_selectable` is true, edges get hit targets and tooltips, and both edges and nodes get
        `data-` attributes.
        """
        edges = list(edges)
        routes = self._list_routes(edges)
        label_positions = self._position_labels(edges, routes)
        shapes = [shape for box in self.placement.tier_boxes for shape in _build_tier_shapes(box)]
        for index, (edge, route) in enumerate(zip(edges, routes)):
            edge_shapes = build_edge_shapes(route, edge.style)
            if index in label_positions:
                edge_shapes += _build_label_shapes(edge.label, label_positions[index])
            if is_selectable:
                colour, line_width = (CHANGE_COLOUR, 9) if edge.is_changed else (_TRANSPARENT, 12)
                start, curve, end = route
                full_curve = (start, start, curve[0], *curve, curve[-1], end, end)
                hit_target = Line(full_curve, colour, line_width, is_curved=True)
                edge_shapes = [build_edge_group(edge, [hit_target, *edge_shapes])]
            shapes += edge_shapes
        for node, width in self._widths.items():
            attributes = {"data-node": str(self._get_node_index(node))} if is_selectable else {}
            centre, is_highlighted = self.placement.centres[node], node in highlighted_nodes
            shapes.append(
                _build_node_box(node, self._labels[node], centre, width, is_highlighted, attributes)
            )
        label_corners = [
            position.centre + sign * _get_label_size(edges[index].label) / 2
            for index, position in label_positions.items()
            for sign in (-1, 1)
        ]
        return _crop_scene(shapes, [*self._list_outline(), *label_corners])

    def build_doubled_scene(self, edges: Sequence[EdgeViewModel], doubled_graph: Graph) -> Scene:
        """Draw `doubled_graph` as two mirror images, so that the edges between them nest."""
        centres = {node: self.placement.centres[node] for node in self._widths}
        outline = self._list_outline()
        mirror_offset = 2j * max(point.imag for point in outline) + 56j
        outline += [point.conjugate() + mirror_offset for point in outline]
        shapes: list[Shape] = []
        for node_copy, _ in sorted(doubled_graph.bidirected):
            route = _route_to_mirror(
                node_copy.rpartition(".")[0], centres, self._widths, mirror_offset
            )
            shapes += build_edge_shapes(route, EDGE_STYLES["bidirected"])
            outline.append(route.curve[1])
        for suffix, transform in (
            ("n", complex),
            ("m", lambda point: point.conjugate() + mirror_offset),
        ):
            for edge, (start, curve, end) in zip(edges, self._list_routes(edges)):
                transformed_route = EdgeRoute(
                    transform(start), tuple(map(transform, curve)), transform(end)
                )
                shapes += build_edge_shapes(transformed_route, EDGE_STYLES[edge.kind])
            for node, centre in centres.items():
                name, label = f"{node}.{suffix}", f"{self._labels[node]}.{suffix}"
                shapes.append(
                    _build_node_box(name, label, transform(centre), self._widths[node], False, {})
                )
        return _crop_scene(shapes, outline)

    def _list_routes(self, edges: Sequence[EdgeViewModel]) -> list[EdgeRoute]:
        """Return the route of each of `edges`; the edges of one pair take its routes in turn."""
        use_counts, routes = Counter[NamePair](), []
        for a, b, *_ in edges:
            routes.append(self._routes[a, b][use_counts[sort_pair(a, b)]])
            use_counts[sort_pair(a, b)] += 1
        return routes

    def _list_outline(self) -> list[Point]:
        """Return points whose bounding box contains the nodes, the tiers and the routes."""
        times = np.linspace(0, 1, 16)
        curves = (route.curve for routes in self._routes.values() for route in routes)
        samples = (sample_curve(np.array(curve[:4]), times).tolist() for curve in curves)
        return [0j, self.placement.size, *(point for points in samples for point in points)]

    def _position_labels(
        self, edges: Sequence[EdgeViewModel], routes: Sequence[EdgeRoute]
    ) -> dict[int, LabelPosition]:
        """Return the positions of the labels by edge index, placing the least probable first."""
        is_dense = len(edges) > _MAX_FULLY_LABELLED_EDGES
        texts = {
            index: edge.label
            for index, edge in sorted(enumerate(edges), key=lambda item: item[1].probability or 0)
            if edge.label and not (is_dense and (edge.probability or 0) > _MAX_LABELLED_PROBABILITY)
        }
        if not texts:
            return {}
        obstacles = [
            (self.placement.centres[node], complex(width + 2, NODE_HEIGHT + 2))
            for node, width in self._widths.items()
        ]
        for edge, route in zip(edges, routes):
            markers = (
                (edge.style.start, (route.start + route.curve[0]) / 2),
                (edge.style.badge, compute_midpoint(route.curve)[0]),
                (edge.style.end, (route.end + route.curve[-1]) / 2),
            )
            obstacles += [(centre, 12 + 12j) for marker, centre in markers if marker]
        sizes = {index: _get_label_size(text) for index, text in texts.items()}
        return position_labels(routes, sizes, obstacles)


def _lay_out_large_graph(
    widths: Mapping[str, float], pairs: Sequence[NamePair]
) -> tuple[Placement, list[EdgeRoute]]:
    """Return Graphviz's placement and routes, which have no limit on their width."""
    linked_nodes = {node for pair in pairs for node in pair}
    ranks = {node: rank for rank, node in enumerate(filter(linked_nodes.__contains__, widths))}
    rank_pairs = tuple((min(ranks[a], ranks[b]), max(ranks[a], ranks[b])) for a, b in pairs)
    layout = compute_layout(tuple(widths[node] for node in ranks), NODE_HEIGHT, rank_pairs)
    placement = Placement(dict(zip(ranks, layout.centres)), complex(layout.width, layout.height))
    routes = [
        route if ranks[a] < ranks[b] else route.to_reversed()
        for (a, b), route in zip(pairs, layout.routes)
    ]
    isolated_nodes = sorted(widths.keys() - linked_nodes)
    return append_rows(placement, isolated_nodes, widths, max(layout.width, WIDE_WIDTH)), routes


def _get_label_size(text: str) -> Point:
    return complex(estimate_text_width(text, _LABEL_FONT_SIZE) + 2, _LABEL_FONT_SIZE + 1)


def _build_label_shapes(text: str, position: LabelPosition) -> list[Shape]:
    """Return `text` on a backdrop, after its leader line if it has one."""
    (centre, anchor), size = position, _get_label_size(text)
    shapes: list[Shape] = []
    if anchor is not None:
        shapes += [
            Line([anchor, centre], TEXT_COLOUR, 0.5),
            Circle(anchor, 1.3, TEXT_COLOUR, TEXT_COLOUR),
        ]
    backdrop = build_rectangle(centre - size / 2, size.real, size.imag, BACKGROUND_COLOUR)
    return [*shapes, backdrop, Label(centre, text, _LABEL_FONT_SIZE, TEXT_COLOUR, "middle")]


def _shorten_node_names(nodes: Sequence[str]) -> dict[str, str]:
    """Map `nodes` to labels, in which a variable is shortened alike at each of its lags."""
    variables = {node: split_lagged_name(node)[0] for node in nodes}
    labels = build_short_labels(set(variables.values()), 2 * _MAX_LINE_LENGTH)
    return {node: labels[name] + node.removeprefix(name) for node, name in variables.items()}


def _build_tier_shapes(box: TierBox) -> list[Shape]:
    size = box.size - (6 + 6j)
    title_position = box.corner + complex(9, 3 + TIER_TITLE_HEIGHT / 2)
    return [
        build_rectangle(box.corner + (3 + 3j), size.real, size.imag, _TIER_FILL),
        Label(title_position, box.tier.title, 12, MUTED_COLOUR),
    ]


def _route_to_mirror(
    node: str, centres: Mapping[str, Point], widths: Mapping[str, float], mirror_offset: Point
) -> EdgeRoute:
    """Route an edge from `node` to its mirror image: vertical, or curved around obstacles."""
    centre = centres[node]
    obstacle_nodes = [
        v
        for v, position in centres.items()
        if abs(position.real - centre.real) < widths[v] / 2 and position.imag > centre.imag
    ]
    tip, direction, control_offset = centre + NODE_HEIGHT / 2 * 1j, 1j, 22j
    if obstacle_nodes:
        tip, direction = centre + complex(widths[node] / 2 - 2, NODE_HEIGHT / 2 - 3), 0.8 + 0.6j
        overhang = max(widths[v] for v in (node, *obstacle_nodes)) - widths[node]
        control_offset = complex(overhang + 24 + 8 * len(obstacle_nodes), 24)
    upper_points = (tip + 10 * direction, tip + control_offset)
    curve = (*upper_points, *(point.conjugate() + mirror_offset for point in upper_points[::-1]))
    return EdgeRoute(tip, curve, tip.conjugate() + mirror_offset)


def _compute_node_width(label: str) -> float:
    """Return the width in points of a node box that fits `label`."""
    lines = _wrap_label(label)
    text_width = max(estimate_text_width(line, _FONT_SIZE - len(lines) + 1) for line in lines)
    return round(max(text_width + _PADDING, 40))


def _wrap_label(label: str) -> list[str]:
    """Return `label` as one line, or as two that break near its middle, at a word if possible."""
    if len(label) <= _MAX_LINE_LENGTH:
        return [label]
    middle = len(label) // 2
    word_starts = [match.end() for match in re.finditer(r"[\W_]", label)]
    nearby_starts = [start for start in word_starts if abs(start - middle) <= middle // 3]
    split_index = min(nearby_starts, key=lambda start: abs(start - middle), default=middle)
    return [label[:split_index], label[split_index:]]


def _crop_scene(shapes: Sequence[Shape], outline: Sequence[Point]) -> Scene:
    """Return `shapes` in the bounding box of `outline`, with a margin of `_MARGIN` points."""
    x, y = [point.real for point in outline], [point.imag for point in outline]
    group = ShapeGroup(shapes, complex(_MARGIN - min(x), _MARGIN - min(y)))
    return Scene([group], max(x) - min(x) + 2 * _MARGIN, max(y) - min(y) + 2 * _MARGIN)


def _build_node_box(
    name: str,
    label: str,
    centre: Point,
    width: float,
    is_highlighted: bool,
    attributes: Mapping[str, str],
) -> ShapeGroup:
    """Return a rounded box at `centre` that shows `label` and has `name` as its tooltip."""
    points: list[Point] = []
    for direction, corner_signs in ((1, 1 - 1j), (1j, 1 + 1j), (-1, -1 + 1j), (-1j, -1 - 1j)):
        corner = centre + complex(corner_signs.real * width, corner_signs.imag * NODE_HEIGHT) / 2
        entry_offset, exit_offset = -direction * _CORNER_RADIUS, direction * 1j * _CORNER_RADIUS
        if points:
            points += [points[-1], corner + entry_offset]
        points += [
            corner + offset
            for offset in (entry_offset, 0.45 * entry_offset, 0.45 * exit_offset, exit_offset)
        ]
    points += [points[-1], points[0], points[0]]
    box_style = (
        (TEXT_COLOUR, 2, _HIGHLIGHT_FILL) if is_highlighted else (_NODE_STROKE, 1, _NODE_FILL)
    )
    lines = _wrap_label(label)
    top = centre - (len(lines) - 1) * _FONT_SIZE / 2 * 1j
    texts = [
        Label(top + row * _FONT_SIZE * 1j, line, _FONT_SIZE - len(lines) + 1, TEXT_COLOUR, "middle")
        for row, line in enumerate(lines)
    ]
    return ShapeGroup([Line(points, *box_style, is_curved=True), *texts], 0j, name, attributes)
