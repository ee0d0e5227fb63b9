"""The text and the plot of adjusted survival curves."""

from equiclass.effects.survival_curves import SurvivalCurves
from equiclass.formats.output import Picture
from equiclass.views.report_plots import compute_ticks
from equiclass.views.scene import (
    MUTED_COLOUR,
    TEXT_COLOUR,
    Label,
    Line,
    Scene,
    Shape,
    add_background,
    render_svg,
    shorten_name,
)
from equiclass.views.styles import BLUE
from equiclass.views.text import format_bullets, format_paragraph, format_sections, format_table

_WIDTH, _HEIGHT, _LEFT_MARGIN, _TOP_MARGIN = 360, 180, 48, 48
"""The size of the plot area and its left and top margins, in points."""
_COLOURS = (MUTED_COLOUR, BLUE)
"""The colours of the reference level and the treatment level."""


def format_curves_title(curves: SurvivalCurves) -> str:
    """Return a title that states the estimand of `curves`."""
    return f"Survival without {curves.event} if {curves.cause} is set to each value"


def format_curves_identification(curves: SurvivalCurves) -> str:
    """Return whether `curves` are identified, and what their bands cover."""
    bands = f"The pointwise {100 * curves.confidence:g}% bands"
    if not curves.identified:
        return f"Not identified: the graphs give different curves. {bands} cover them all."
    if curves.adjustment is None:
        return f"Identified: the curves are equal, as {curves.cause} can't affect {curves.outcome}."
    if not curves.adjustment:
        return f"Identified, and no adjustment is needed. {bands} cover sampling error."
    return f"Identified, adjusted for {', '.join(curves.adjustment)}. {bands} cover sampling error."


def list_curves_rows(curves: SurvivalCurves) -> list[list[str]]:
    """Return a header, and the cells of each time."""
    columns = [[curves.outcome, *(f"{time:g}" for time in curves.times)]]
    for level, *series in zip(curves.levels, curves.values, curves.low, curves.high):
        cells = (f"{value:.3f} ({low:.3f} to {high:.3f})" for value, low, high in zip(*series))
        columns.append([f"{curves.cause} = {level}", *cells])
    return list(map(list, zip(*columns)))


def format_curves_summary(curves: SurvivalCurves) -> list[str]:
    """Return the table of `curves` and their identification, for the text of a result."""
    bullets = format_bullets([format_curves_identification(curves), *curves.notes])
    return [*format_table(list_curves_rows(curves)), *bullets]


def format_survival_curves(curves: SurvivalCurves) -> str:
    """Return the full text of `curves`."""
    paragraphs = f"{format_curves_title(curves)}.", format_curves_identification(curves)
    sections = format_sections(
        ("Survival probabilities", format_table(list_curves_rows(curves))),
        ("Notes", format_bullets(curves.notes)),
    )
    return "\n".join([*map(format_paragraph, paragraphs), *sections])


def plot_survival_curves(curves: SurvivalCurves) -> Picture:
    """Return `curves` as an SVG picture with a white background."""
    scene = add_background(build_survival_scene(curves))
    return Picture(render_svg(scene, format_curves_title(curves)))


def build_survival_scene(curves: SurvivalCurves) -> Scene:
    """Draw each curve from a probability of 1 at time 0, between thin lines for its band."""
    x_ticks = compute_ticks(0, curves.times[-1])
    y_ticks = compute_ticks(min(0.99, *map(min, curves.low)), 1)
    (left, right), (bottom, top) = ((ticks[0], ticks[-1]) for ticks in (x_ticks, y_ticks))

    def to_point(time: float, value: float) -> complex:
        return complex(
            _LEFT_MARGIN + _WIDTH * (time - left) / (right - left),
            _TOP_MARGIN + _HEIGHT * (top - value) / (top - bottom),
        )

    axes = [to_point(left, top), to_point(left, bottom), to_point(right, bottom)]
    shapes: list[Shape] = [Line(axes, MUTED_COLOUR)]
    for index, (level, colour) in enumerate(zip(curves.levels, _COLOURS)):
        for series, width in ((curves.low, 0.5), (curves.high, 0.5), (curves.values, 2)):
            points = map(to_point, (0, *curves.times), (1, *series[index]), strict=True)
            shapes.append(Line(list(points), colour, width))
        legend = f"{shorten_name(curves.cause, 14)} = {shorten_name(level, 10)}"
        shapes.append(Label(axes[0] + index * _WIDTH / 2 - 14j, legend, 11, colour))
    shapes += [Label(to_point(left, y) - 8, f"{y:g}", 11, MUTED_COLOUR, "end") for y in y_ticks]
    shapes += [
        Label(to_point(x, bottom) + 14j, f"{x:g}", 11, MUTED_COLOUR, "middle") for x in x_ticks
    ]
    x_title = shorten_name(curves.outcome, 40)
    shapes += [
        Label(
            axes[0] - 34j, f"Probability of no {shorten_name(curves.event, 30)}", 12, TEXT_COLOUR
        ),
        Label(axes[1] + _WIDTH / 2 + 32j, x_title, 12, TEXT_COLOUR, "middle"),
    ]
    return Scene(shapes, _LEFT_MARGIN + _WIDTH + 24, _TOP_MARGIN + _HEIGHT + 42)
