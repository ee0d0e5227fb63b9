"""Forest plots: one labelled estimate and interval per row, on a common axis."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from equiclass.formats.output import Picture
from equiclass.views.scene import (
    GUIDE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Circle,
    Label,
    Line,
    Scene,
    Shape,
    add_background,
    estimate_text_width,
    render_svg,
    shorten_name,
)
from equiclass.views.styles import BLUE
from equiclass.views.text import format_number

_PLOT_WIDTH, _ROW_HEIGHT, _FONT_SIZE = 240, 22, 12
"""The width of the axis, the height of a row and the font size, in points."""


class IntervalRow(NamedTuple):
    """An estimate `value` with its `label` and interval."""

    label: str
    value: float
    low: float
    high: float


def plot_intervals(
    rows: Sequence[IntervalRow], axis_title: str, null_value: float = 0.0
) -> Picture | None:
    """Plot `rows` with a reference line at `null_value`; return None if no value is finite.

    An infinite bound is drawn to the end of the axis.
    """
    rows = [row for row in rows if math.isfinite(row.value)]
    if not rows:
        return None
    numbers = [null_value, *(number for row in rows for number in row[1:] if math.isfinite(number))]
    low, high = min(numbers), max(numbers)
    labels = [shorten_name(row.label, 40) for row in rows]
    left = max(estimate_text_width(label, _FONT_SIZE) for label in labels) + 20

    def to_point(value: float, row_index: float) -> complex:
        fraction = min(max((value - low) / (high - low or 1), 0), 1)
        return complex(left + _PLOT_WIDTH * fraction, _ROW_HEIGHT * (row_index + 0.5))

    axis_index = len(rows) - 0.4
    shapes: list[Shape] = [
        Line([to_point(low, axis_index), to_point(math.inf, axis_index)], GUIDE_COLOUR),
        Line([to_point(null_value, -0.5), to_point(null_value, axis_index)], MUTED_COLOUR),
    ]
    for index, (label, row) in enumerate(zip(labels, rows)):
        shapes += [
            Label(to_point(low, index) - 12, label, _FONT_SIZE, TEXT_COLOUR, "end"),
            Line([to_point(row.low, index), to_point(row.high, index)], BLUE, 2),
            Circle(to_point(row.value, index), 3.5, BLUE, BLUE),
        ]
    # Omit an axis limit whose label would overlap that of `null_value`.
    limits = [limit for limit in (low, high) if abs(limit - null_value) > (high - low) / 7]
    shapes += [
        Label(to_point(tick, axis_index) + 11j, format_number(tick), 11, MUTED_COLOUR, "middle")
        for tick in (null_value, *limits)
    ]
    title_position = complex(left + _PLOT_WIDTH / 2, _ROW_HEIGHT * len(rows) + 30)
    shapes.append(Label(title_position, axis_title, _FONT_SIZE, TEXT_COLOUR, "middle"))
    scene = Scene(shapes, left + _PLOT_WIDTH + 20, title_position.imag + 6)
    return Picture(render_svg(add_background(scene, 10), axis_title))
