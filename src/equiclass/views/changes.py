"""The table of mechanism changes, for the printed result and the report."""

from typing import NamedTuple

from equiclass.constants import CHANGE_CONFIDENCE
from equiclass.designs.interventions.changes import Changes
from equiclass.designs.summaries import MechanismChange
from equiclass.errors import format_list
from equiclass.result import Discovery
from equiclass.views.text import (
    MAX_TABLE_ROWS,
    format_bullets,
    format_count,
    format_number,
    format_table,
    sanitize_text,
)

_HEADER = ("experiment", "variable", "parameter", "reference", "change", "interval")


class ChangeTable(NamedTuple):
    """A title, the cells of the most significant changes, and the sentences that explain them."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    sentences: list[str]


def build_change_table(changes: Changes) -> ChangeTable:
    """Return the table of the `MAX_TABLE_ROWS` most significant `changes`, in their own order."""
    ranking = sorted(range(len(changes)), key=lambda index: changes[index].p_value)
    shown_changes = [changes[index] for index in sorted(ranking[:MAX_TABLE_ROWS])]
    return ChangeTable(
        f"Mechanism changes, relative to {changes.reference!r}",
        _HEADER,
        list(map(_format_row, shown_changes)),
        _list_sentences(changes, shown_changes),
    )


def get_change_table(result: Discovery) -> ChangeTable | None:
    """Return the table of `result`, or None if it has no estimate of a change."""
    experiments = result.fit.experiments
    return build_change_table(result.changes) if experiments and experiments.changes else None


def format_change_section(table: ChangeTable | None) -> tuple[str, list[str]]:
    """Return the title and the lines of `table`; no lines if it is None."""
    if table is None:
        return "", []
    lines = format_table([table.header, *table.rows]) if table.rows else []
    return sanitize_text(table.title), lines + format_bullets(table.sentences)


def format_changes(changes: Changes) -> str:
    """Return the full text of `changes`."""
    title, lines = format_change_section(build_change_table(changes))
    return "\n".join([title, *lines])


def _format_term(name: str, category: str | None) -> str:
    return name if category is None else f"{name} = {category}"


def _format_row(change: MechanismChange) -> tuple[str, ...]:
    width = change.high - change.low
    estimate, low, high, reference_value = (
        format_number(value, width)
        for value in (change.estimate, change.low, change.high, change.reference_value)
    )
    parameter: str = change.kind
    if change.parent is not None:
        parameter = f"slope on {_format_term(change.parent, change.parent_category)}"
    if change.kind == "noise":
        parameter, estimate = "noise SD", f"{estimate} times"
    elif change.estimate > 0:
        estimate = f"+{estimate}"
    variable = _format_term(change.variable, change.category)
    return change.experiment, variable, parameter, reference_value, estimate, f"{low} to {high}"


def _list_sentences(changes: Changes, shown_changes: list[MechanismChange]) -> list[str]:
    comparisons = format_count(len(changes.estimates), "comparison")
    if not shown_changes:
        return [
            f"No level, slope or noise differs significantly in {comparisons}, after Bonferroni "
            "correction."
        ]
    sentences = [
        "Each change is in the variable's own units, given its estimated parents. A level "
        "is compared with what the reference mechanism predicts for the same parent values. The "
        f"{CHANGE_CONFIDENCE:.0%} confidence intervals are simultaneous (Bonferroni), and "
        f"the table has the significant results of {comparisons}."
    ]
    if len(shown_changes) < len(changes):
        sentences.append(f"Only the {len(shown_changes)} most significant changes are shown.")
    if names := sorted({c.variable for c in shown_changes if c.has_unoriented_edge}):
        sentences.append(
            "These variables have an edge of unknown direction, so their change could belong to a "
            f"neighbour: {format_list(names)}."
        )
    return sentences
