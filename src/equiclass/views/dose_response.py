"""The text and the plot of a dose-response curve."""

from equiclass.effects.dose_response import DoseResponse
from equiclass.errors import format_list
from equiclass.formats.output import Picture
from equiclass.views.report_plots import compute_ticks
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
    shorten_name,
)
from equiclass.views.styles import BLUE
from equiclass.views.text import (
    format_bullets,
    format_number,
    format_paragraph,
    format_sections,
    format_table,
)

_WIDTH, _HEIGHT, _LEFT_MARGIN, _TOP_MARGIN = 360, 180, 64, 30
"""The size of the plot area and its left and top margins, in points."""


def format_curve_title(curve: DoseResponse) -> str:
    """Return a title that states the estimand of `curve`."""
    return f"Dose response: the {curve.meaning}"


def format_curve_identification(curve: DoseResponse) -> str:
    """Return whether `curve` is identified, and what its band covers."""
    band = f"The pointwise {100 * curve.confidence:g}% band"
    if not curve.identified:
        text = f"Not identified: the graphs give different curves. {band} covers them all."
        if not curve.undecided:
            return text
        return f"{text} State the order of {curve.cause} and {format_list(curve.undecided)}."
    if curve.adjustment is None:
        return f"Identified: the curve is flat, as {curve.cause} can't affect {curve.outcome}."
    if not curve.adjustment:
        return f"Identified, and no adjustment is needed. {band} covers sampling error."
    return f"Identified, adjusted for {', '.join(curve.adjustment)}. {band} covers sampling error."


def list_curve_rows(curve: DoseResponse) -> list[list[str]]:
    """Return a header, and the cells of each dose."""
    header = [curve.cause, "mean", f"{100 * curve.confidence:g}% interval", "supported"]
    points = zip(curve.doses, curve.values, curve.low, curve.high, curve.supported)
    return [header] + [
        [
            f"{dose:g}",
            format_number(value, high - low),
            f"{format_number(low, high - low)} to {format_number(high, high - low)}",
            "yes" if is_supported else "no",
        ]
        for dose, value, low, high, is_supported in points
    ]


def format_curve_summary(curve: DoseResponse) -> list[str]:
    """Return the table of `curve` and its identification, for the text of a result."""
    bullets = format_bullets([format_curve_identification(curve), *curve.notes])
    return [*format_table(list_curve_rows(curve)), *bullets]


def format_dose_response(curve: DoseResponse) -> str:
    """Return the full text of `curve`."""
    paragraphs = f"{format_curve_title(curve)}.", format_curve_identification(curve)
    sections = format_sections(
        ("Doses", format_table(list_curve_rows(curve))), ("Notes", format_bullets(curve.notes))
    )
    return "\n".join([*map(format_paragraph, paragraphs), *sections])


def plot_dose_response(curve: DoseResponse) -> Picture:
    """Return `curve` as an SVG picture with a white background."""
    return Picture(render_svg(add_background(build_curve_scene(curve)), format_curve_title(curve)))


def build_curve_scene(curve: DoseResponse) -> Scene:
    """Draw the curve inside its band, with an open circle at each unsupported dose."""
    x_ticks = compute_ticks(curve.doses[0], curve.doses[-1])
    y_ticks = compute_ticks(min(curve.low), max(curve.high))
    (left, right), (bottom, top) = ((ticks[0], ticks[-1]) for ticks in (x_ticks, y_ticks))

    def to_point(dose: float, value: float) -> complex:
        return complex(
            _LEFT_MARGIN + _WIDTH * (dose - left) / (right - left),
            _TOP_MARGIN + _HEIGHT * (top - value) / (top - bottom),
        )

    points, lower, upper = (
        list(map(to_point, curve.doses, values, strict=True))
        for values in (curve.values, curve.low, curve.high)
    )
    axes = [to_point(left, top), to_point(left, bottom), to_point(right, bottom)]
    shapes: list[Shape] = [
        Line([*lower, *reversed(upper)], GUIDE_COLOUR, 1, GUIDE_COLOUR),
        Line(axes, MUTED_COLOUR),
        Line(points, BLUE, 2),
    ]
    shapes += [
        Circle(point, 3, BLUE, BLUE if is_supported else "#ffffff")
        for point, is_supported in zip(points, curve.supported)
    ]
    shapes += [Label(to_point(left, y) - 8, f"{y:g}", 11, MUTED_COLOUR, "end") for y in y_ticks]
    shapes += [
        Label(to_point(x, bottom) + 14j, f"{x:g}", 11, MUTED_COLOUR, "middle") for x in x_ticks
    ]
    x_title = shorten_name(curve.cause, 30)
    if not all(curve.supported):
        x_title += " (open circles: unsupported)"
    shapes += [
        Label(axes[0] - 18j, shorten_name(curve.outcome, 40), 12, TEXT_COLOUR),
        Label(axes[1] + _WIDTH / 2 + 32j, x_title, 12, TEXT_COLOUR, "middle"),
    ]
    return Scene(shapes, _LEFT_MARGIN + _WIDTH + 24, _TOP_MARGIN + _HEIGHT + 42)
