"""HTML fragments for the workbench, keyed by the id of the element to fill."""

from dataclasses import replace
from typing import Any

import numpy as np

from equiclass.diagnostics.elicitation import Question
from equiclass.effects.dose_response import DoseResponse
from equiclass.effects.mediation import Mediation
from equiclass.effects.results import Effect
from equiclass.errors import InputError
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.lab import exports
from equiclass.lab.analysis_spec import EXCLUDED_TYPE, LAG_OPTIONS, AnalysisSpec
from equiclass.lab.data_plots import build_histogram, build_scatter_plot
from equiclass.lab.estimand_form import EstimandForm
from equiclass.lab.panels import Panels, render_blocks
from equiclass.lab.spelling import respell_options
from equiclass.lab.workbench import Workbench, WorkbenchStep
from equiclass.pipeline.messages import KnowledgeConflict
from equiclass.result import Discovery
from equiclass.tables.column_types import COLUMN_TYPES
from equiclass.tables.table import RowLabels, Table
from equiclass.views import graph_check, summary
from equiclass.views.dose_response import build_curve_scene, format_curve_identification
from equiclass.views.report_plots import build_forest_plot
from equiclass.views.text import format_count, format_edge_differences
from equiclass.views.time_series import list_cross_lagged_links
from equiclass.views.view_model import GraphViewModel

_RESULT_BLOCK_NAMES = ["history", "result", "explanation", "own", "effect", "exports"]
_CONTROL_BLOCK_NAMES = ["question", "tiers", "design", "columns"]


def render_workbench_panels(workbench: Workbench, state_id: str) -> Panels:
    """Render every panel for the current step of `workbench`, whose identifier is `state_id`."""
    step = workbench.current_step
    table, result = step.table, step.result
    included_names = [name for name in table.names if name not in step.spec.excluded]
    context = {
        "workbench": workbench,
        "state_id": state_id,
        "step": step,
        "spec": step.spec,
        "table": table,
        "result": result,
        "types": [*COLUMN_TYPES, EXCLUDED_TYPE],
        "lag_options": LAG_OPTIONS,
        "histograms": {name: build_histogram(table, name) for name in table.names},
        "variables": included_names,
        "tiers": step.spec.answers.list_tiers(included_names),
        **(_build_result_context(workbench, result) if result else {}),
    }
    return render_blocks(
        "workbench_results.html", _RESULT_BLOCK_NAMES, respell_options, **context
    ) | render_blocks("workbench_controls.html", _CONTROL_BLOCK_NAMES, respell_options, **context)


def _build_result_context(workbench: Workbench, result: Discovery) -> dict[str, Any]:
    """Return the template variables for `result` and its changes from the previous step."""
    step, view_model, changes = workbench.current_step, GraphViewModel(result), None
    earlier_steps = [other for other in workbench.steps[-2:-1] if other.file is step.file]
    previous = earlier_steps[0].result if earlier_steps else None
    if previous and previous.graph.nodes == result.graph.nodes:
        changes = format_edge_differences(result.graph, previous.graph)
    counts_text, lagged_links = summary.format_edge_counts(result), list_cross_lagged_links(result)
    if result.fit.time:
        link_text = format_count(len(lagged_links), "earned lagged link")
        counts_text = f"{link_text} between series; within one step, {counts_text}"
    estimate = step.estimation.value
    return {
        "summary": summary,
        "check_text": graph_check,
        "exports": exports,
        "counts_text": counts_text,
        "lagged_links": lagged_links,
        "typeset_arrows": view_model.typeset_arrows,
        "changes": changes,
        "conflicts": [str(n) for n in result.fit.notes if isinstance(n, KnowledgeConflict)],
        "arrow_count_change": _count_arrows(result) - _count_arrows(previous or result),
        "question": _select_next_question(result, step.spec),
        "fields": EstimandForm(result, step.spec.estimand).fields,
        "forest_plots": [build_forest_plot(effect) for effect in _list_effects(estimate)],
        "curve_scene": build_curve_scene(estimate) if isinstance(estimate, DoseResponse) else None,
        "format_curve_identification": format_curve_identification,
    }


def _list_effects(estimate: object) -> list[Effect]:
    if isinstance(estimate, Mediation):
        return list(estimate.parts.values())
    return [estimate] if isinstance(estimate, Effect) else []


def _count_arrows(result: Discovery) -> int:
    return len(result.graph.directed) + len(list_cross_lagged_links(result))


def _select_next_question(result: Discovery, spec: AnalysisSpec) -> Question | None:
    """Return the best elicitation question that `spec` doesn't skip, or None."""
    if result.fit.equivalence_class is None:
        return None
    questions = result.questions(len(spec.skipped_questions) + 1)
    remaining = (q for q in questions if frozenset(q.variables) not in spec.skipped_questions)
    return next(remaining, None)


def render_edge_panel(step: WorkbenchStep, edge_key: object) -> Panels:
    """Render the data behind the edge of `step` that has `edge_key`.

    An arrow that groups orient gets their tests, one that an experiment orients gets its effect by
    condition, and any other edge gets a scatter plot of the rows that were searched.
    """
    result = step.require_result()
    edge = next((edge for edge in step.edges if edge.key == edge_key), None)
    if edge is None or result.table is None:
        raise InputError(f"There is no edge {edge_key!r}.")
    table, a, b = result.table, edge.a, edge.b
    if result.fit.lag_matrix:
        table = result.fit.lag_matrix.lagged_table
        a, b = a if edge.lag else format_lagged_name(a, 0), format_lagged_name(b, 0)
    group_evidence = edge.statistics.groups if edge.statistics else None
    plots = []
    if edge.kind == "experiment" and table.experiments:
        labelled_table = _add_label_column(table, table.experiments)
        plots = [(labelled_table, table.experiments.column, name) for name in (a, b)]
    elif not (edge.kind == "groups" and group_evidence):
        plots = [(table, a, b)]
    return render_blocks(
        "workbench_results.html",
        ["edge_data"],
        respell_options,
        edge=edge,
        result=result,
        group_evidence=group_evidence,
        plots=[(x, y, build_scatter_plot(source, x, y)) for source, x, y in plots],
    )


def _add_label_column(table: Table, labels: RowLabels) -> Table:
    """Return `table` with `labels` as one more categorical column."""
    return replace(
        table,
        names=(*table.names, labels.column),
        values=np.vstack([table.values, labels.codes]),
        levels={**table.levels, labels.column: labels.labels},
    )
