"""Edge styles, their markers, and legends.

Edge kinds that can share a picture differ in shape as well as in colour.
"""

from collections.abc import Iterable
from typing import NamedTuple

from equiclass.views.graphviz import EdgeRoute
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
    estimate_text_width,
    wrap_scenes,
)

BLUE, ORANGE, GREEN, PURPLE, RED = "#1a5fa8", "#c2570c", "#0b7d62", "#8345a8", "#b3261e"
CHANGE_COLOUR = "#bfe9c9"
"""The colour behind an edge that differs from the previous step."""


class EdgeStyle(NamedTuple):
    """The appearance of one kind of edge, and its legend text (`meaning`).

    `start`, `end` and `badge` name the markers at the two ends and at the midpoint; see
    `build_marker`. An empty name means no marker. `width` is the stroke width in points.
    """

    meaning: str
    colour: str
    start: str = ""
    end: str = "arrowhead"
    badge: str = ""
    width: float = 1.5
    is_dashed: bool = False


EDGE_STYLES = {
    "v-structure": EdgeStyle("in a v-structure", BLUE, width=2.8),
    "independences": EdgeStyle("compelled by v-structures", BLUE, end="chevron"),
    "experiment": EdgeStyle("from an experiment", ORANGE, badge="diamond"),
    "groups": EdgeStyle("from groups", GREEN, badge="pair"),
    "time": EdgeStyle("from lagged causes", GREEN, badge="diamond"),
    "lagged": EdgeStyle("lagged link", TEXT_COLOUR, width=1.2),
    "knowledge": EdgeStyle("from prior knowledge", PURPLE, badge="square"),
    "given": EdgeStyle("given", TEXT_COLOUR, badge="bar"),
    "unearned": EdgeStyle(
        "direction not earned", MUTED_COLOUR, end="", badge="bar", width=1.2, is_dashed=True
    ),
    "correlated": EdgeStyle(
        "only correlated", MUTED_COLOUR, end="", badge="square", is_dashed=True
    ),
    "reversible": EdgeStyle("reversible", MUTED_COLOUR, end="", width=1.2, is_dashed=True),
    "directed": EdgeStyle("causes", TEXT_COLOUR),
    "undirected": EdgeStyle("undirected", MUTED_COLOUR, end="", is_dashed=True),
    "bidirected": EdgeStyle("unmeasured confounder", RED, start="arrowhead", is_dashed=True),
    "partially_directed": EdgeStyle(
        "a cause, an unmeasured confounder, or both", TEXT_COLOUR, start="circle"
    ),
    "possibly_confounded": EdgeStyle(
        "a circle: a confounder could explain the edge", MUTED_COLOUR, start="circle"
    ),
    "nondirected": EdgeStyle("either direction, or a confounder", MUTED_COLOUR, "circle", "circle"),
    "partially_undirected": EdgeStyle("one end is unknown", MUTED_COLOUR, "circle", ""),
    "dependent": EdgeStyle("dependent, against the graph", RED, end="", badge="diamond", width=2),
    "weakly_dependent": EdgeStyle("negligibly dependent", ORANGE, end="", badge="bar", width=1),
    "rejected": EdgeStyle("rejected direction", RED, badge="bar", width=2.8),
    "chosen": EdgeStyle("differs between members", TEXT_COLOUR, end="chevron", width=2),
    "shared": EdgeStyle("shared by all members", "#b3bcc6"),
    "removed": EdgeStyle("removed by the last step", "#e3a39e", end="", width=1, is_dashed=True),
}

# Vertices relative to the marker's centre, for an edge that points in the +x direction.
_MARKER_POLYGONS = {
    "arrowhead": (5, -5 + 4.2j, -5 - 4.2j),
    "diamond": (5.5, 5.5j, -5.5, -5.5j),
    "square": (4 + 4j, -4 + 4j, -4 - 4j, 4 - 4j),
    "bar": (0.7 + 4j, -0.7 + 4j, -0.7 - 4j, 0.7 - 4j),
}


def build_marker(name: str, centre: Point, direction: Point, colour: str) -> list[Shape]:
    """Return the marker `name` at `centre`, about 10 points wide at unit scale.

    `direction` rotates and scales it. An unknown or empty `name` gives a line segment.
    """
    if name in _MARKER_POLYGONS:
        points = [centre + direction * corner for corner in _MARKER_POLYGONS[name]]
        return [Line(points, colour, 0.5, colour)]
    if name == "chevron":
        points = [centre + direction * corner for corner in (-3 + 4.5j, 4.5, -3 - 4.5j)]
        return [Line(points, colour, 1.5)]
    if name == "pair":
        radius = round(2.8 * abs(direction), 1)
        return [
            Circle(centre + direction * offset, radius, colour, colour) for offset in (-3.6, 3.6)
        ]
    if name == "circle":
        return [Circle(centre, round(3.8 * abs(direction), 1), colour, BACKGROUND_COLOUR)]
    return [Line([centre - 5 * direction, centre + 5 * direction], colour, 2)]


def build_edge_shapes(route: EdgeRoute, style: EdgeStyle) -> list[Shape]:
    """Return the curve and markers of an edge that follows `route`."""
    curve, markers = list(route.curve), list[Shape]()
    for name, tip in ((style.start, route.start), (style.end, route.end)):
        curve.reverse()
        direction = _normalize_vector(tip - curve[-1])
        if name:
            scale = 1.2 if style.width > 2 else 1
            markers += build_marker(
                name, tip - 5 * scale * direction, scale * direction, style.colour
            )
        if name in ("", "chevron"):
            curve += [curve[-1], tip - direction, tip - direction]
    if style.badge:
        midpoint, tangent = compute_midpoint(route.curve)
        markers += build_marker(style.badge, midpoint, 0.8 * tangent, style.colour)
    return [
        Line(curve, style.colour, style.width, is_curved=True, is_dashed=style.is_dashed),
        *markers,
    ]


def build_cell_shapes(centre: Point, style: EdgeStyle, is_backward: bool) -> list[Shape]:
    """Return an edge's markers for the matrix cell at `centre`, mirrored if `is_backward`."""
    direction = -0.85 if is_backward else 0.85
    if style.start:
        return [
            *build_marker(style.start, centre - 3 * direction, -0.6 * direction, style.colour),
            *build_marker(style.end, centre + 3 * direction, 0.6 * direction, style.colour),
        ]
    if style.is_dashed and style.badge:
        return [
            *build_marker("", centre, direction, style.colour),
            *build_marker(style.badge, centre, direction, style.colour),
        ]
    return build_marker(style.badge or style.end, centre, direction, style.colour)


def build_legend(kinds: Iterable[str], width: float, as_cells: bool = False) -> Scene:
    """Return a sample and a label for each of `kinds`, in rows that wrap at `width`.

    If `as_cells` is true, the samples are matrix cells instead of lines.
    """
    entries, present_kinds = [], set(kinds)
    for style in (style for kind, style in EDGE_STYLES.items() if kind in present_kinds):
        if as_cells:
            label_x, sample = 18, build_cell_shapes(6 + 11j, style, False)
        else:
            route = EdgeRoute(11j, (10 + 11j, 16 + 11j, 24 + 11j, 34 + 11j), 44 + 11j)
            label_x, sample = 51, build_edge_shapes(route, style)
        label = Label(label_x + 11j, style.meaning, 12, MUTED_COLOUR)
        entries.append(
            Scene([*sample, label], label_x + estimate_text_width(style.meaning, 12), 22)
        )
    return wrap_scenes(entries, width, 20)


def _normalize_vector(vector: Point) -> Point:
    return vector / abs(vector) if vector else 1


def compute_midpoint(curve: tuple[Point, ...]) -> tuple[Point, Point]:
    """Return the midpoint of the middle Bézier segment of `curve`, and its unit tangent."""
    start_index = 3 * ((len(curve) - 2) // 6)
    a, b, c, d = curve[start_index : start_index + 4]
    return (a + 3 * b + 3 * c + d) / 8, _normalize_vector(d + c - b - a)
