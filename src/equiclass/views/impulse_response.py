"""Line plots of impulse responses."""

from equiclass.effects.impulse_response import ImpulseResponse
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
    render_svg,
)
from equiclass.views.styles import BLUE
from equiclass.views.text import format_number
from equiclass.views.time_series import format_response_title

_WIDTH, _HEIGHT, _LEFT_MARGIN, _TOP_MARGIN = 360, 150, 64, 12
"""The size of the plot area and its left and top margins, in points."""
_MAX_TICK_COUNT = 10
"""The maximum number of ticks after 0 on the horizon axis."""


def plot_impulse_response(response: ImpulseResponse) -> Picture:
    """Return `response` as an SVG picture with a white background."""
    return Picture(
        render_svg(add_background(build_response_scene(response)), format_response_title(response))
    )


def build_response_scene(response: ImpulseResponse) -> Scene:
    """Draw the estimate at each horizon as a line inside its confidence band."""
    low, high = min(0.0, *response.low), max(0.0, *response.high)
    horizon = len(response.values) - 1

    def to_point(step: float, value: float) -> complex:
        y_fraction = (high - value) / (high - low or 1)
        return complex(
            _LEFT_MARGIN + _WIDTH * step / max(horizon, 1), _TOP_MARGIN + _HEIGHT * y_fraction
        )

    estimate_points, lower_points, upper_points = (
        [to_point(*point) for point in enumerate(values)]
        for values in (response.values, response.low, response.high)
    )
    # Omit an axis limit within 10% of the range from 0: its label would overlap that of 0.
    y_ticks = [0.0, *(limit for limit in (low, high) if abs(limit) > (high - low) / 10)]
    shapes: list[Shape] = [
        Line([*lower_points, *reversed(upper_points)], GUIDE_COLOUR, 1, GUIDE_COLOUR),
        Line([to_point(0, 0), to_point(max(horizon, 1), 0)], MUTED_COLOUR),
        Line(estimate_points, BLUE, 2),
        *(Circle(point, 2, BLUE, BLUE) for point in estimate_points),
        *(
            Label(to_point(0, tick) - 8, format_number(tick), 11, MUTED_COLOUR, "end")
            for tick in y_ticks
        ),
        *(
            Label(to_point(step, low) + 14j, str(step), 11, MUTED_COLOUR, "middle")
            for step in range(0, horizon + 1, max(-(-horizon // _MAX_TICK_COUNT), 1))
        ),
        Label(
            complex(_LEFT_MARGIN + _WIDTH / 2, _TOP_MARGIN + _HEIGHT + 32),
            "steps later",
            12,
            TEXT_COLOUR,
            "middle",
        ),
    ]
    return Scene(shapes, _LEFT_MARGIN + _WIDTH + 16, _TOP_MARGIN + _HEIGHT + 42)
