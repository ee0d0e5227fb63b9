"""The HTML that a notebook shows for a result, an effect, a ranking or a check.

An output has no script, no element IDs and only scoped styles, so any number can share a page. The
picture is an image with a data URI, which notebook front ends keep when they sanitize HTML.
"""

import base64
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from equiclass.diagnostics.assumption_checks import Checks
from equiclass.effects.dose_response import DoseResponse
from equiclass.effects.results import Effect, Effects
from equiclass.effects.survival_curves import SurvivalCurves
from equiclass.formats.output import Picture
from equiclass.graphs.graph import sort_pair
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.pipeline.cause_ranking import CauseRanking
from equiclass.pipeline.edge_explanations import compute_pair_probabilities
from equiclass.result import Discovery
from equiclass.views import cause_ranking, dose_response, summary, survival_curves
from equiclass.views.effects import (
    format_assumptions,
    format_diagnostics,
    format_estimation_method,
    format_failed_checks,
    format_identification,
    format_range,
)
from equiclass.views.interval_plot import IntervalRow, plot_intervals
from equiclass.views.pictures import draw
from equiclass.views.templating import get_template_environment
from equiclass.views.text import format_number, format_percent, format_typed_edge, truncate_notes
from equiclass.views.time_series import get_lagged_edge_type

MAX_NOTEBOOK_ROWS = 15
"""The maximum number of rows in a table or a plot. The full text has more."""


class NotebookTable(NamedTuple):
    """The header and cells of a table, its right-aligned columns, and its omitted row count."""

    rows: Sequence[Sequence[str]]
    numeric_columns: Container[int]
    omitted_count: int


def build_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric_columns: Container[int] = ()
) -> NotebookTable:
    """Return the table of the first `MAX_NOTEBOOK_ROWS` of `rows`."""
    omitted_count = max(len(rows) - MAX_NOTEBOOK_ROWS, 0)
    return NotebookTable([header, *rows[:MAX_NOTEBOOK_ROWS]], numeric_columns, omitted_count)


def render_output(
    subject: object,
    title: str,
    *,
    paragraphs: Iterable[str] = (),
    picture: Picture | None = None,
    tables: Iterable[NotebookTable] = (),
    warnings: Iterable[str] = (),
    notes: Iterable[str] = (),
) -> str:
    """Return the HTML of one output, with the printed text of `subject` collapsed at its end."""
    encoded_svg = base64.b64encode(picture.svg.encode()).decode() if picture else ""
    template = get_template_environment().get_template("notebook.html")
    return template.render(
        title=title,
        paragraphs=list(filter(None, paragraphs)),
        picture_uri=encoded_svg and f"data:image/svg+xml;base64,{encoded_svg}",
        tables=[table for table in tables if len(table.rows) > 1],
        warnings=warnings,
        notes=list(dict.fromkeys(filter(None, notes))),
        text_lines=str(subject).split("\n"),
    )


@summary.spend_time_budget
def render_result(result: Discovery) -> str:
    """Return the headline, the graph, the strongest edges and the warnings of `result`."""
    title, *paragraphs = summary.format_headline(result)
    header = ["edge", "probability", "forward", "backward", "strength"]
    return render_output(
        result,
        title,
        paragraphs=paragraphs,
        picture=draw(result, title=""),
        tables=[build_table(header, _list_edge_rows(result), range(1, 5))],
        warnings=[
            f"Warning, {check.name}: {check.finding} {check.advice}"
            for check in result.checks.warnings
        ],
        notes=truncate_notes(result.notes),
    )


def _list_edge_rows(result: Discovery) -> list[list[str]]:
    """Return the cells of the edges and earned lagged links, by descending absolute strength."""
    edges: list[tuple[float | None, str, Sequence[float]]] = []
    for a, b, edge_type in result.graph.edges:
        statistics = result.fit.edge_statistics.get(sort_pair(a, b))
        pair_probabilities = compute_pair_probabilities(result.fit, a, b)
        strength = statistics.strength if statistics else None
        probabilities = pair_probabilities[:3] if pair_probabilities else ()
        edges.append((strength, format_typed_edge(a, b, edge_type), probabilities))
    for link in result.fit.lagged_links:
        if link.is_earned:
            source = format_lagged_name(link.cause, link.lag)
            label = format_typed_edge(source, link.effect, get_lagged_edge_type(result))
            edges.append((link.strength, label, [link.probability]))
    return [
        [
            label,
            *[*map(format_percent, probabilities), "", "", ""][:3],
            "" if strength is None else f"{strength:z.2f}",
        ]
        for strength, label, probabilities in sorted(edges, key=lambda edge: -abs(edge[0] or 0))
    ]


def render_effect(effect: Effect) -> str:
    """Return the statement of `effect`, and a plot and a table of its estimates and subgroups."""
    rows, intervals = [], []
    for level, subgroup_effect in [(None, effect), *effect.subgroups.items()]:
        for estimate in subgroup_effect.possibilities:
            weight = format_percent(float(estimate.weight))
            label = f"{weight} of the graphs" if level is None else f"{level}: {weight}"
            intervals.append(IntervalRow(label, estimate.value, estimate.low, estimate.high))
            rows.append(
                [
                    label,
                    format_number(estimate.value, estimate.high - estimate.low),
                    format_range(estimate.low, estimate.high),
                    format_estimation_method(subgroup_effect, estimate),
                ]
            )
    header = ["weight", "effect", f"{100 * effect.confidence:g}% interval", "method"]
    return render_output(
        effect,
        f"Effect of {effect.cause} on {effect.outcome}: the {effect.meaning}",
        paragraphs=[format_identification(effect), *format_assumptions(effect)],
        picture=plot_intervals(
            intervals[:MAX_NOTEBOOK_ROWS], "ratio" if effect.ratio else "effect", int(effect.ratio)
        ),
        tables=[build_table(header, rows, (1, 2))],
        warnings=format_failed_checks(effect.failed_check_provider()),
        notes=[*format_diagnostics(effect), *effect.notes],
    )


def render_dose_response(curve: DoseResponse) -> str:
    """Return the plot and the table of `curve`."""
    header, *rows = dose_response.list_curve_rows(curve)
    return render_output(
        curve,
        dose_response.format_curve_title(curve),
        paragraphs=[dose_response.format_curve_identification(curve)],
        picture=curve.plot(),
        tables=[build_table(header, rows, (0, 1, 2))],
        notes=curve.notes,
    )


def render_survival_curves(curves: SurvivalCurves) -> str:
    """Return the plot and the table of `curves`."""
    header, *rows = survival_curves.list_curves_rows(curves)
    return render_output(
        curves,
        survival_curves.format_curves_title(curves),
        paragraphs=[survival_curves.format_curves_identification(curves)],
        picture=curves.plot(),
        tables=[build_table(header, rows, (0, 1, 2))],
        notes=curves.notes,
    )


def render_effects(effects: Effects) -> str:
    """Return a table of `effects`. They have different units, so they share no plot."""
    rows = [
        [
            effect.meaning,
            format_range(*effect.bounds),
            f"{format_range(*effect.interval)} ({100 * effect.confidence:g}%)",
            "yes" if effect.identified else "no",
        ]
        for effect in effects.values()
    ]
    return render_output(
        effects,
        str(effects).partition("\n")[0],
        tables=[build_table(["effect", "value", "interval", "identified"], rows, (1, 2))],
        warnings=format_failed_checks(effects.failed_check_provider()),
        notes=truncate_notes([*dict.fromkeys(effects.refused.values())]),
    )


def render_cause_ranking(ranking: CauseRanking) -> str:
    """Return a plot of the standardised effects and a table of the top of `ranking`."""
    intervals = [
        IntervalRow(cause_ranking.format_cause_label(row), row.effect, row.low, row.high)
        for row in ranking[:MAX_NOTEBOOK_ROWS]
        if row.effect is not None and row.low is not None and row.high is not None
    ]
    header, *rows = cause_ranking.list_ranking_rows(ranking, len(ranking))
    return render_output(
        ranking,
        cause_ranking.format_ranking_title(ranking),
        picture=plot_intervals(intervals, "standardised effect"),
        tables=[build_table(header, rows, range(1, 6))],
        notes=cause_ranking.list_ranking_notes(ranking),
    )


def render_checks(checks: Checks) -> str:
    """Return a table of the assumption checks, with the warnings first."""
    rows = [
        [check.name, check.status, f"{check.finding} {check.advice}"]
        for check in sorted(checks, key=lambda check: check.status != "warning")
    ]
    table = build_table(["check", "status", "finding"], rows)
    return render_output(checks, "Checks of the assumptions", tables=[table])
