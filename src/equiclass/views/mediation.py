"""The text and the notebook output of a mediation analysis."""

from collections.abc import Sequence

from equiclass.effects.mediation import Mediation
from equiclass.errors import format_list
from equiclass.views.effects import (
    format_assumptions,
    format_failed_checks,
    format_identification_advice,
    format_range,
)
from equiclass.views.interval_plot import IntervalRow, plot_intervals
from equiclass.views.notebook import build_table, render_output
from equiclass.views.text import format_bullets, format_paragraph, format_sections, format_table


def _format_title(mediation: Mediation) -> str:
    total = mediation.total
    return f"Effect of {total.cause} on {total.outcome}: the {total.meaning}"


def _list_rows(mediation: Mediation) -> list[list[str]]:
    """Return the header, and a row for each part."""
    kind = "interventional" if mediation.is_interventional else "natural"
    header = ["effect", "value", f"{100 * mediation.total.confidence:g}% interval", "identified"]
    rows = [
        [
            part if part == "total" else f"{kind} {part}",
            format_range(*effect.bounds),
            format_range(*effect.interval),
            "yes" if effect.identified else "no",
        ]
        for part, effect in mediation.parts.items()
    ]
    return [header, *rows]


def _list_notes(mediation: Mediation) -> list[str]:
    effects = mediation.parts.values()
    notes = [format_identification_advice(effect) for effect in effects if not effect.identified]
    is_identified, estimate = not notes, mediation.direct.possibilities[0]
    if is_identified and estimate.adjustment is not None:
        covariates = {*estimate.adjustment, *estimate.through}.difference(mediation.mediators)
        notes.append(
            f"The estimates use {estimate.rows:,} rows, and are adjusted for "
            f"{format_list(sorted(covariates)) or 'no covariate'}."
        )
    for effect in effects:
        notes += [*(format_assumptions(effect) if is_identified else ()), *effect.notes]
    return [*dict.fromkeys(notes)]


def format_mediation(mediation: Mediation, failed_checks: Sequence[str] = ()) -> str:
    """Return the full text of `mediation`, which names the discovery's `failed_checks`."""
    notes = format_bullets([*_list_notes(mediation), *format_failed_checks(failed_checks)])
    sections = format_sections(("Mediation", format_table(_list_rows(mediation))), ("Notes", notes))
    return "\n".join([format_paragraph(f"{_format_title(mediation)}."), *sections])


def render_mediation(mediation: Mediation) -> str:
    """Return a plot and a table of the parts of `mediation`, as HTML."""
    header, *rows = _list_rows(mediation)
    intervals = [
        IntervalRow(row[0], effect.mean, *effect.interval)
        for row, effect in zip(rows, mediation.parts.values())
    ]
    return render_output(
        mediation,
        _format_title(mediation),
        picture=plot_intervals(intervals, "effect", 0),
        tables=[build_table(header, rows, (1, 2))],
        warnings=format_failed_checks(mediation.total.failed_check_provider()),
        notes=_list_notes(mediation),
    )
