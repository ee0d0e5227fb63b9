"""Scatter plots of the evidence for an edge direction from grouped data.

Each point is a group: its random intercept of the cause against that of the effect given the cause.
If the mechanisms vary independently, the two are uncorrelated under the true direction.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from equiclass.errors import InputError
from equiclass.views.scene import (
    GUIDE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Circle,
    Label,
    Line,
    Scene,
    Shape,
    ShapeGroup,
    build_short_labels,
)
from equiclass.views.styles import GREEN

_PANEL_SIZE, _MARGIN, _TOP_MARGIN = 200, 50, 48
"""The side of a square panel, its horizontal margin and its top margin, in points."""
_MAX_NAME_LENGTH = 14
"""The maximum number of characters of a variable name in a panel."""
_MIN_AXIS_LIMIT = 1.0
"""The minimum axis half-range, in standard deviations of the noise.

It prevents magnifying intercepts that barely vary.
"""

DirectionTestRecord = Mapping[str, Any]


def build_intercept_scene(tests: Sequence[DirectionTestRecord]) -> Scene:
    """Draw one panel per direction in `tests`, which lists the favoured direction first.

    Raise `InputError` if `tests` holds no random intercepts.
    """
    if not tests or "levels" not in tests[0]:
        raise InputError(
            "This pair has no random intercepts to plot. A result keeps them for the 20 edges with "
            "the most evidence from groups, and `direction` gives them for any two columns."
        )
    panel_stride = _PANEL_SIZE + 2 * _MARGIN
    panels = [
        ShapeGroup(_build_panel(test, colour), complex(_MARGIN + index * panel_stride, _TOP_MARGIN))
        for index, (test, colour) in enumerate(zip(tests, (GREEN, MUTED_COLOUR)))
    ]
    return Scene(panels, 2 * panel_stride, _TOP_MARGIN + _PANEL_SIZE + 50)


def format_intercept_title(tests: Sequence[DirectionTestRecord]) -> str:
    """Return the accessible description of the random-intercept plot for `tests`."""
    return f"Random intercepts of {tests[0]['cause']} and {tests[0]['effect']} under each direction"


def _build_panel(test: DirectionTestRecord, colour: str) -> list[Shape]:
    cause, effect = build_short_labels((test["cause"], test["effect"]), _MAX_NAME_LENGTH).values()
    half_size = _PANEL_SIZE / 2
    x_offsets, y_offsets = (
        [
            0.95 * half_size * intercept / max(_MIN_AXIS_LIMIT, *map(abs, intercepts))
            for intercept in intercepts
        ]
        for intercepts in test["levels"]
    )
    corners = [0j, _PANEL_SIZE + 0j, complex(_PANEL_SIZE, _PANEL_SIZE), _PANEL_SIZE * 1j, 0j]
    return [
        Label(complex(half_size, -34), f"If {cause} → {effect}", 13, TEXT_COLOUR, "middle"),
        Label(
            complex(half_size, -14),
            f"intercepts correlate by {test['link']:.2f}",
            12,
            colour,
            "middle",
        ),
        Line(corners, GUIDE_COLOUR),
        Line([complex(half_size, 0), complex(half_size, _PANEL_SIZE)], GUIDE_COLOUR),
        Line([complex(0, half_size), complex(_PANEL_SIZE, half_size)], GUIDE_COLOUR),
        *(
            Circle(complex(half_size + x, half_size - y), 2.2, colour, "none")
            for x, y in zip(x_offsets, y_offsets)
        ),
        Label(complex(0, _PANEL_SIZE + 16), f"x: {cause}", 12, MUTED_COLOUR),
        Label(complex(0, _PANEL_SIZE + 34), f"y: {effect}, given {cause}", 12, MUTED_COLOUR),
    ]
