"""Rendering of a discovery result as a self-contained HTML report."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from equiclass.diagnostics.stability import Stability
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.impulse_response import ImpulseResponse
from equiclass.errors import InputError, TooLargeError, validate_parameter
from equiclass.formats.output import PathLike, check_outputs, write_text
from equiclass.graphs.graph import EDGE_TYPES, Graph, NamePair
from equiclass.graphs.mag import compute_pag, find_member_mag
from equiclass.graphs.skeleton import CIRCLE
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.jit.deadline import run_within_budget
from equiclass.pipeline.fit import PagFit
from equiclass.result import Discovery
from equiclass.views import summary
from equiclass.views.adjacency_matrix import MAX_MATRIX_NODES
from equiclass.views.changes import get_change_table
from equiclass.views.dose_response import build_curve_scene, format_curve_identification
from equiclass.views.gallery import build_gallery
from equiclass.views.graph_view import build_graph_view
from equiclass.views.open_edges import rank_targets
from equiclass.views.pictures import GraphDrawing, build_drawing
from equiclass.views.report_plots import (
    ForestPlot,
    build_forest_plot,
    build_stability_bars,
    select_default_effects,
)
from equiclass.views.summary_graph import SUMMARY_CAPTION, build_summary_scene
from equiclass.views.survival_curves import build_survival_scene, format_curves_identification
from equiclass.views.templating import get_template_environment, render_page
from equiclass.views.time_series import (
    format_time_design,
    get_lagged_edge_type,
    list_cross_lagged_links,
)
from equiclass.views.view_model import EdgeViewModel, GraphViewModel

MAX_LISTED_EDGES = 1000
"""The maximum number of edges listed in a report; the most probable are retained."""
_MAX_NEIGHBOUR_COUNT = 40
"""The maximum number of edges shown for one variable; the most probable are retained."""
_DEFAULT_RESPONSE_COUNT = 3
"""The number of impulse responses plotted when the caller names no effects."""

_REPLICATE_BUDGETS = ((8, 20_000, 50), (11, 50_000, 20))
"""Default (max_node_count, max_cell_count, replicate_count); the first match applies."""
_SLOW_MODEL_REPLICATE_BUDGETS = ((6, 5_000, 20),)
"""The same for groups, missing values, the nonlinear model, or a custom score or test."""


class Neighbourhood(NamedTuple):
    """The most probable `edges` of the `degree` at the variable `name`, of index `node_index`.

    `drawing` is None if the variable is isolated or the page's edge budget can't cover it.
    """

    node_index: int
    name: str
    degree: int
    edges: list[EdgeViewModel]
    drawing: GraphDrawing | None


def write_report(
    result: Discovery,
    path: PathLike,
    *,
    title: str | None = None,
    stability: int | None = None,
    effects: Iterable[NamePair] | None = None,
    refusals: Iterable[str] = (),
    respell: Callable[[str], str] = str,
) -> None:
    """Validate `path`, then write the report to it; `render_report` describes the options."""
    check_outputs([path], [])
    page = render_report(
        result,
        title=title,
        stability=stability,
        effects=effects,
        refusals=refusals,
        respell=respell,
    )
    write_text(path, page)


def render_report(
    result: Discovery,
    *,
    title: str | None = None,
    stability: int | None = None,
    effects: Iterable[NamePair] | None = None,
    refusals: Iterable[str] = (),
    respell: Callable[[str], str] = str,
) -> str:
    """Return the HTML report of `result`, without changing the result's cache.

    `Discovery.report` documents `title`, `stability` and `effects`. `refusals` are the messages of
    effects that the caller could not estimate. `respell` rewrites the Python options in the page's
    text; by default they stay as they are.
    """
    # Copy the cache, so that the report's queries are not stored and later saved with `result`.
    cache = replace(result.cache, checks=result.checks)
    result = replace(
        result, cache=replace(cache, effects=dict(cache.effects), estimands=dict(cache.estimands))
    )
    stability_result, skip_reason = run_within_budget(
        partial(_resolve_stability, result, stability)
    ) or (None, "The time limit was reached.")
    view_model = GraphViewModel(result)
    all_edges = view_model.list_edges()
    ranked_edges = sorted(all_edges, key=_get_edge_rank)
    listed_edges = sorted(ranked_edges[:MAX_LISTED_EDGES], key=lambda e: -abs(e.strength or 0))
    edges = [edge for edge in all_edges if not edge.lag]
    bars = build_stability_bars(stability_result, listed_edges) if stability_result else []
    refusals = list(refusals)
    is_auto_selected = effects is None and not (
        result.kept_effects or cache.curves or cache.survival_curves or refusals
    )
    if is_auto_selected:
        effects = _select_effects(result, edges)
    estimates = None
    if effects is not None:
        estimate = partial(_estimate_effects, result, effects, is_auto_selected)
        estimates = run_within_budget(estimate, "effects")
    forest_plots, responses, error_messages = estimates or (
        list(map(build_forest_plot, result.kept_effects)),
        [],
        [],
    )
    view = build_graph_view(view_model, all_edges)
    target_gains = neighbourhoods = class_context = None
    if view_model.equivalence_class is not None:
        target_gains = run_within_budget(partial(rank_targets, result, edges), "report")
        class_context = run_within_budget(
            partial(_build_class_context, result, view_model, edges, listed_edges), "report"
        )
    if view.drawing.view != "graph":
        neighbourhoods = run_within_budget(
            partial(_build_neighbourhoods, view_model, ranked_edges), "report"
        )
    return render_page(
        get_template_environment(respell=respell),
        "report.html",
        ["select.js", "graph_view.js", "report.js"],
        title=title,
        result=result,
        change_table=get_change_table(result),
        equivalence_class=view_model.equivalence_class,
        view=view,
        drawing=view.drawing,
        summary=summary,
        target_gains=target_gains or [],
        neighbourhoods=neighbourhoods or [],
        listed_edges=listed_edges,
        edges=[edge for edge in listed_edges if not edge.lag],
        total_edge_count=len(all_edges),
        edge_count=len(edges),
        kind_counts=Counter(edge.kind for edge in edges),
        typeset_arrows=view_model.typeset_arrows,
        stability=stability_result,
        stability_skip_reason=skip_reason,
        bars=bars,
        bars_by_key={bar.key: bar for bar in bars},
        forest_plots=forest_plots,
        curves=[
            (curve, build_curve_scene(curve), format_curve_identification(curve))
            for curve in result.cache.curves.values()
        ],
        survival_curves=[
            (curves, build_survival_scene(curves), format_curves_identification(curves))
            for curves in cache.survival_curves.values()
        ],
        responses=responses,
        error_messages=[*refusals, *error_messages],
        design_mark_count=_count_design_marks(result),
        is_auto_selected=is_auto_selected,
        **(class_context or {"gallery": None, "plan": None, "shares": {}}),
        **(_build_time_context(result) if result.fit.time else {}),
    )


def _get_edge_rank(edge: EdgeViewModel) -> tuple[float, float]:
    """Return a sort key that puts the most probable edges first, and then the strongest."""
    return -round(edge.probability or 0, 2), -abs(edge.strength or 0)


def _build_time_context(result: Discovery) -> dict[str, Any]:
    links, stability = list_cross_lagged_links(result), result.last_stability
    edge_type = get_lagged_edge_type(result)
    return {
        "stable_fractions": {
            (k.cause, k.effect, k.lag): stability.share(
                format_lagged_name(k.cause, k.lag), k.effect, edge_type
            )
            for k in links
            if stability
        },
        "design_text": format_time_design(result),
        "lagged_links": links,
        "summary_graph": build_summary_scene(result),
        "summary_caption": SUMMARY_CAPTION,
    }


def _count_design_marks(result: Discovery) -> int:
    """Count a PAG's earned marks that neither the independences nor the knowledge fix."""
    fit, knowledge = result.fit, result.options.knowledge
    if not isinstance(fit, PagFit) or fit.experiments is None:
        return 0
    try:
        member = find_member_mag(fit.graph) if fit.best_mag is None else fit.best_mag
        observational_marks = _get_marks(compute_pag(member))
    except InputError:  # conflicting tests can give FCI a graph that represents no MAG
        return 0
    return sum(
        mark != CIRCLE == observational_marks.get(pair) == knowledge.get_known_mark(*pair)
        for pair, mark in _get_marks(result.graph).items()
    )


def _get_marks(graph: Graph) -> dict[NamePair, int]:
    """Return the mark at b for each adjacent pair (a, b)."""
    return {
        pair: mark
        for a, b, edge_type in graph.edges
        for pair, mark in zip(((b, a), (a, b)), EDGE_TYPES[edge_type])
    }


def _build_class_context(
    result: Discovery,
    view_model: GraphViewModel,
    edges: Sequence[EdgeViewModel],
    listed_edges: Sequence[EdgeViewModel],
) -> dict[str, Any] | None:
    """Return the template variables that need class counting: gallery, plan and shares.

    Return None if counting raises `TooLargeError`.
    """
    equivalence_class = view_model.equivalence_class
    reversible_edges = [edge for edge in listed_edges if edge.kind == "reversible"]
    assert equivalence_class is not None
    try:
        return {
            "gallery": build_gallery(view_model, edges, first_dag=result.best_dag),
            "plan": equivalence_class.plan(),
            "shares": {
                edge.key: equivalence_class.share(edge.a, edge.b)
                for edge in reversible_edges
                if edge.probability is None
            },
        }
    except TooLargeError:
        return None


def _resolve_stability(
    result: Discovery, requested_count: int | None
) -> tuple[Stability | None, str]:
    """Return (stability result, ""), or (None, the reason why there is none)."""
    if requested_count == 0:
        return None, "It was omitted from this report."
    if requested_count is not None:
        return result.stability(requested_count), ""
    if result.last_stability is not None:
        return result.last_stability, ""
    if result.table is None:
        return None, "The saved result has no rows to resample."
    if result.timed_out:
        return None, "The search stopped at its time limit, and so would each replicate."
    node_count = len(result.graph.nodes)
    custom_model = result.options.score or result.options.test
    is_slow = (
        result.data.group
        or custom_model
        or result.table.has_missing_values
        or result.fit.time
        or result.fit.model == "nonlinear"
    )
    budgets = _SLOW_MODEL_REPLICATE_BUDGETS if is_slow else _REPLICATE_BUDGETS
    for max_node_count, max_cell_count, replicate_count in budgets:
        if node_count <= max_node_count and node_count * result.data.rows <= max_cell_count:
            try:
                return result.stability(replicate_count), ""
            except InputError as error:
                return None, str(error)
    return None, "For this table and model it is slow, so it runs only on request."


def _select_effects(result: Discovery, edges: Sequence[EdgeViewModel]) -> list[NamePair]:
    """Return the (cause, outcome) pairs to estimate if the caller names none."""
    if result.fit.equivalence_class is None:
        return []
    if result.fit.time is None:
        return select_default_effects(edges, {edge.key: edge.strength or 0 for edge in edges})
    pairs = dict.fromkeys((link.cause, link.effect) for link in list_cross_lagged_links(result))
    return list(pairs)[:_DEFAULT_RESPONSE_COUNT]


def _estimate_effects(
    result: Discovery, pairs: Iterable[NamePair], is_auto_selected: bool
) -> tuple[list[ForestPlot], list[ImpulseResponse], list[str]]:
    """Return the plots, impulse responses and error messages of `pairs`.

    An `InputError` about a requested pair propagates, unless it says that the effect is not
    estimable.
    """
    forest_plots, responses, error_messages = [], [], []
    for pair in pairs:
        is_pair = not isinstance(pair, str) and len(pair) == 2
        validate_parameter("effects", pair, is_pair, "(cause, outcome) pairs")
        try:
            if result.fit.time:
                responses.append(result.response(*pair))
            else:
                forest_plots.append(build_forest_plot(result.effect(*pair)))
        except InputError as error:
            if not (is_auto_selected or isinstance(error, NotEstimableError)):
                raise
            error_messages.append(str(error))
    return forest_plots, responses, list(dict.fromkeys(error_messages))


def _build_neighbourhoods(
    view_model: GraphViewModel, edges: Sequence[EdgeViewModel]
) -> list[Neighbourhood]:
    """Return the nodes' neighbourhoods in descending order of degree; `edges` are ranked."""
    nodes = view_model.graph.nodes if len(view_model.graph.nodes) <= MAX_MATRIX_NODES else ()
    incident_edges: dict[str, list[EdgeViewModel]] = {node: [] for node in nodes}
    for edge in edges:
        for node in edge[:2]:
            incident_edges.setdefault(node, []).append(edge)
    # The number of edges to draw shrinks as more are listed, to keep the page under 2 MB.
    neighbourhoods, edge_budget = [], max(150, 1200 - 1.25 * len(edges))
    for node in sorted(incident_edges, key=lambda node: (-len(incident_edges[node]), node)):
        drawing, shown_edges = None, incident_edges[node][:_MAX_NEIGHBOUR_COUNT]
        if 0 < len(shown_edges) <= edge_budget:
            edge_budget -= len(shown_edges)
            node_subset = {endpoint for edge in shown_edges for endpoint in edge[:2]}
            drawing = build_drawing(view_model, node_subset, [node], edges=shown_edges)
        node_index = view_model.graph.labelled_skeleton.get_index(node)
        degree = len(incident_edges[node])
        neighbourhoods.append(Neighbourhood(node_index, node, degree, shown_edges, drawing))
    return neighbourhoods[:MAX_LISTED_EDGES]
