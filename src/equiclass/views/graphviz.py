"""The Graphviz backend: graph layout, and rendering of a scene as PNG or PDF.

Node names are never parsed as DOT. Layout uses boxes identified by index, and rendering passes
text as length-prefixed xdot strings.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from equiclass.views.scene import (
    FONT,
    Circle,
    Label,
    Line,
    Point,
    Scene,
    Shape,
    estimate_text_width,
)

_GRAPHVIZ_LOCK = threading.Lock()  # Graphviz has global state and is not thread-safe
_POINTS_PER_INCH = 72
"""Graphviz takes node sizes in inches and returns coordinates in points."""
_PNG_DPI, _MAX_PNG_PIXELS = 192, 6000
"""The PNG resolution, and the longer side's pixel limit, which can lower it."""
_ALIGNMENTS = {"start": -1, "middle": 0, "end": 1}


class EdgeRoute(NamedTuple):
    """The geometry of one edge.

    `start` and `end` are the tips on the node boundaries. `curve` holds the control points of a
    cubic Bézier spline that stops short of both, leaving space for the end markers.
    """

    start: Point
    curve: tuple[Point, ...]
    end: Point

    def to_reversed(self) -> EdgeRoute:
        """Return the same route traversed from `end` to `start`."""
        return EdgeRoute(self.end, self.curve[::-1], self.start)


class GraphLayout(NamedTuple):
    """Node `centres` and edge `routes` in input order, and the bounding box size in points."""

    centres: tuple[Point, ...]
    routes: tuple[EdgeRoute, ...]
    width: float
    height: float


@lru_cache(maxsize=32)
def compute_layout(
    widths: tuple[float, ...], height: float, pairs: tuple[tuple[int, int], ...]
) -> GraphLayout:
    """Lay out boxes of the given `widths` and `height` with Graphviz's dot algorithm.

    Each index pair in `pairs` is an edge that runs left to right where possible.
    """
    from pygraphviz import AGraph

    # nslimit and mclimit cap the refinement iterations, which otherwise dominate the run time.
    lines = [
        "digraph { rankdir=LR; nodesep=0.2; ranksep=0.62; nslimit=2; mclimit=0.5",
        'node [shape=box style=rounded label="" fixedsize=true]',
        f"node [height={height / _POINTS_PER_INCH:.3f}]",
        "edge [dir=both arrowsize=0.9]",
        *(f"{node} [width={width / _POINTS_PER_INCH:.3f}]" for node, width in enumerate(widths)),
        *(f"{a} -> {b} [id={edge_index}]" for edge_index, (a, b) in enumerate(pairs)),
        "}",
    ]
    with _GRAPHVIZ_LOCK, AGraph(string="\n".join(lines)) as graph:
        layout = json.loads(graph.draw(format="json0", prog="dot"))
    *_, right, top = map(float, layout["bb"].split(","))

    def parse_point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return complex(float(x), top - float(y))

    routes = []
    for edge in sorted(layout.get("edges", ()), key=lambda edge: int(edge["id"])):
        start, end, *curve = map(parse_point, edge["pos"].split())
        routes.append(EdgeRoute(start, tuple(curve), end))
    centres = tuple(parse_point(node["pos"]) for node in layout.get("objects", ()))
    return GraphLayout(centres, tuple(routes), right, top)


def render_scene(scene: Scene, file_format: str) -> bytes:
    """Render `scene` in the Graphviz output format `file_format`, such as "png" or "pdf".

    The scene is passed as xdot operations in the `_background` attribute of an empty graph.
    """
    from pygraphviz import AGraph

    with _GRAPHVIZ_LOCK, AGraph() as graph:
        operations = " ".join(_iter_xdot_operations(scene.shapes, -scene.height * 1j))
        graph.graph_attr.update(_background=operations, pad=0, margin=0, notranslate=True)
        if file_format == "png":
            size_inches = max(scene.width, scene.height) / _POINTS_PER_INCH
            graph.graph_attr["dpi"] = min(_PNG_DPI, _MAX_PNG_PIXELS / size_inches)
        return bytes(graph.draw(format=file_format, prog="nop2"))


def _iter_xdot_operations(shapes: Iterable[Shape], offset: Point) -> Iterator[str]:
    """Yield the xdot operations that draw `shapes` translated by `offset`, with y flipped."""

    def format_point(point: Point) -> str:
        return f"{(point + offset).real:.2f} {-(point + offset).imag:.2f}"

    for shape in shapes:
        if isinstance(shape, Line):
            yield _format_xdot_style(shape.colour, shape.fill, shape.width, shape.is_dashed)
            open_opcode, filled_opcode = "Bb" if shape.is_curved else "LP"
            opcode = filled_opcode if shape.fill else open_opcode
            yield f"{opcode} {len(shape.points)} {' '.join(map(format_point, shape.points))}"
        elif isinstance(shape, Circle):
            yield _format_xdot_style(shape.colour, shape.fill, 1, False)
            yield f"E {format_point(shape.centre)} {shape.radius} {shape.radius}"
        elif isinstance(shape, Label):
            width = estimate_text_width(shape.text, shape.font_size)
            baseline = format_point(shape.position + 0.3j * shape.font_size)
            yield f"c {_format_xdot_string(shape.colour)}"
            yield f"F {shape.font_size} {_format_xdot_string(FONT)}"
            yield f"T {baseline} {_ALIGNMENTS[shape.anchor]} {width:.1f}"
            yield _format_xdot_string(shape.text or " ")
        else:
            yield from _iter_xdot_operations(shape.shapes, offset + shape.offset)


def _format_xdot_style(colour: str, fill: str | None, width: float, is_dashed: bool) -> str:
    style = f"{'dashed' if is_dashed else 'solid'},setlinewidth({width})"
    return "S {} c {} C {}".format(*map(_format_xdot_string, (style, colour, fill or colour)))


def _format_xdot_string(text: str) -> str:
    """Return `text` as a length-prefixed xdot string.

    Graphviz copies the first backslash of each run without counting it, so the length excludes
    those.
    """
    if text.endswith("\\"):
        text += " "
    backslash_run_count = len(re.findall(r"\\+", text))
    return f"{len(text.encode()) - backslash_run_count} -{text}"
