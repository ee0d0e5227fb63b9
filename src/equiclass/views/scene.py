"""A minimal scene graph and its SVG renderer.

Coordinates are in points from the top left, with y increasing downwards. The same scene can be
rendered as PNG or PDF by `equiclass.views.graphviz`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from rich.cells import cell_len

from equiclass.views.text import sanitize_text

Point = complex
"""A position or vector x + yj; multiplying by a unit complex number rotates it."""

TEXT_COLOUR = "#1f2933"
MUTED_COLOUR = "#66717e"
GUIDE_COLOUR = "#dde2e8"
BACKGROUND_COLOUR = "#ffffff"
FONT = "Arial"
_MAX_LABEL_LENGTH = 28
"""The default maximum number of characters in a node label."""

# Surrogates, U+FFFE and U+FFFF are valid in a node name but not in XML.
_INVALID_XML_REPLACEMENTS = dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], "\ufffd")
_CHARACTER_WIDTHS = (
    dict.fromkeys("ABCDEFGHKNOPQRSTUVXYZ&", 0.72)
    | dict.fromkeys("mwMW@%…", 0.92)
    | dict.fromkeys("Iijlftr.,:;'\"|!()[]/\\- ", 0.32)
)
"""Approximate widths of wide and narrow characters, as fractions of the font size."""


class Line(NamedTuple):
    """A polyline through `points`, or a cubic Bézier spline if `is_curved` is true.

    `colour` and `width` describe the stroke. A path with a `fill` colour is closed.
    """

    points: Sequence[Point]
    colour: str
    width: float = 1.0
    fill: str | None = None
    is_curved: bool = False
    is_dashed: bool = False


class Circle(NamedTuple):
    """A circle with the stroke `colour` and the `fill` colour."""

    centre: Point
    radius: float
    colour: str
    fill: str


class Label(NamedTuple):
    """One line of `text`, vertically centred on `position`.

    `anchor` says whether `position` is at the "start", "middle" or "end" of the text.
    """

    position: Point
    text: str
    font_size: float = 13
    colour: str = TEXT_COLOUR
    anchor: str = "start"


class ShapeGroup(NamedTuple):
    """Child `shapes` translated by `offset`. Only SVG renders `tooltip` and `attributes`."""

    shapes: Sequence[Shape]
    offset: Point = 0j
    tooltip: str = ""
    attributes: Mapping[str, str] = {}


Shape = Line | Circle | Label | ShapeGroup


class Scene(NamedTuple):
    """A list of `shapes` in drawing order, and the size of their bounding box in points."""

    shapes: Sequence[Shape]
    width: float
    height: float


def sanitize_xml_text(text: str) -> str:
    """Apply `sanitize_text`, and replace code points that are invalid in XML with U+FFFD."""
    return sanitize_text(text).translate(_INVALID_XML_REPLACEMENTS)


def shorten_name(name: str, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Return `name` sanitized and cut to `max_length` characters with an ellipsis.

    The middle is removed, because long names often differ only at one end.
    """
    name = sanitize_xml_text(name)
    return (
        name
        if len(name) <= max_length
        else f"{name[: max_length // 2]}…{name[1 - max_length // 2 :]}"
    )


def build_short_labels(names: Iterable[str], max_length: int = _MAX_LABEL_LENGTH) -> dict[str, str]:
    """Map each name to a shortened label, lengthening labels that would be duplicates."""
    labels, pending_names = dict[str, str](), list(names)
    while pending_names:
        labels |= {name: shorten_name(name, max_length) for name in pending_names}
        label_counts = Counter(labels.values())
        pending_names = [
            name
            for name in pending_names
            if label_counts[labels[name]] > 1 and len(sanitize_xml_text(name)) > max_length
        ]
        max_length += max_length // 4
    return labels


def estimate_text_width(text: str, font_size: float) -> float:
    """Return the approximate width of `text` in points; the viewer's fonts are unknown."""
    return font_size * sum(
        _CHARACTER_WIDTHS.get(character) or 0.57 * cell_len(character) for character in text
    )


def build_rectangle(corner: Point, width: float, height: float, fill: str) -> Line:
    """Return a filled rectangle with no stroke, whose top left is `corner`."""
    corners = [corner, corner + width, corner + complex(width, height), corner + height * 1j]
    return Line(corners, fill, 0, fill)


def stack_scenes(scenes: Iterable[Scene], spacing: float = 0, is_centred: bool = True) -> Scene:
    """Stack the non-empty `scenes` vertically, `spacing` points apart."""
    scenes = [scene for scene in scenes if scene.shapes]
    width, top = max((scene.width for scene in scenes), default=0), 0.0
    groups = []
    for scene in scenes:
        left = (width - scene.width) / 2 if is_centred else 0
        groups.append(ShapeGroup(scene.shapes, complex(left, top)))
        top += scene.height + spacing
    return Scene(groups, width, max(top - spacing, 0))


def wrap_scenes(scenes: Iterable[Scene], width: float, spacing: float) -> Scene:
    """Arrange `scenes` left to right, `spacing` points apart, in rows that wrap at `width`."""
    rows: list[Scene] = []
    for scene in scenes:
        if rows and (left := rows[-1].width + spacing) + scene.width <= width:
            shapes = [*rows[-1].shapes, ShapeGroup(scene.shapes, left)]
            rows[-1] = Scene(shapes, left + scene.width, max(rows[-1].height, scene.height))
        else:
            rows.append(scene)
    return stack_scenes(rows, is_centred=False)


def build_caption(text: str, font_size: float = 12, colour: str = MUTED_COLOUR) -> Scene:
    """Return a scene that holds one line of sanitized `text`."""
    text, height = sanitize_xml_text(text), 1.7 * font_size
    return Scene(
        [Label(height / 2 * 1j, text, font_size, colour)],
        estimate_text_width(text, font_size),
        height,
    )


def add_background(scene: Scene, margin: float = 14) -> Scene:
    """Return `scene` on a white background with `margin`, to stay legible in a dark theme."""
    width, height = scene.width + 2 * margin, scene.height + 2 * margin
    shapes: list[Shape] = [
        build_rectangle(0j, width, height, BACKGROUND_COLOUR),
        ShapeGroup(scene.shapes, margin * (1 + 1j)),
    ]
    return Scene(shapes, width, height)


def render_svg(scene: Scene, description: str) -> str:
    """Return `scene` as an SVG element whose accessible label is `description`."""
    width, height = f"{scene.width:.0f}", f"{scene.height:.0f}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" style="max-width:100%;height:auto" role="group" '
        f'aria-label="{escape(sanitize_xml_text(description))}" '
        f'font-family="{FONT},Helvetica,sans-serif" '
        f'fill="none" stroke-linejoin="round">{"".join(map(_render_shape, scene.shapes))}</svg>'
    )


def _render_shape(shape: Shape) -> str:
    if isinstance(shape, Line):
        first_point, *remaining_points = [
            f"{point.real:.1f} {point.imag:.1f}" for point in shape.points
        ]
        path = f"M{first_point}{'C' if shape.is_curved else 'L'}{' '.join(remaining_points)}"
        fill = f'Z" fill="{shape.fill}' if shape.fill else ""
        stroke = f' stroke="{shape.colour}" stroke-width="{shape.width}"' if shape.width else ""
        dashes = ' stroke-dasharray="5 4"' if shape.is_dashed else ""
        return f'<path d="{path}{fill}"{stroke}{dashes}/>'
    if isinstance(shape, Circle):
        return (
            f'<circle cx="{shape.centre.real:.1f}" cy="{shape.centre.imag:.1f}" r="{shape.radius}" '
            f'stroke="{shape.colour}" fill="{shape.fill}"/>'
        )
    if isinstance(shape, Label):
        baseline = shape.position.imag + 0.35 * shape.font_size
        return (
            f'<text x="{shape.position.real:.1f}" y="{baseline:.1f}" '
            f'font-size="{shape.font_size}" fill="{shape.colour}" text-anchor="{shape.anchor}">'
            f"{escape(shape.text)}</text>"
        )
    attributes = "".join(
        f' {key}="{escape(sanitize_xml_text(v))}"' for key, v in shape.attributes.items()
    )
    if shape.offset:
        attributes += f' transform="translate({shape.offset.real:.1f} {shape.offset.imag:.1f})"'
    tooltip = f"<title>{escape(sanitize_xml_text(shape.tooltip))}</title>" if shape.tooltip else ""
    return f"<g{attributes}>{tooltip}{''.join(map(_render_shape, shape.shapes))}</g>"
