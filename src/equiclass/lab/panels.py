"""HTML fragments for the lab's class explorer, keyed by the id of the element to fill."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice

from equiclass.audit import audit_case
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.constraints import find_orientation_constraints
from equiclass.equivalence.doubled import doubled_graph
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.independences import independences
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError
from equiclass.graphs.graph import NamePair
from equiclass.lab.recovery import run_recovery
from equiclass.lab.state import LabState, parse_dag
from equiclass.result import Discovery
from equiclass.views.classes import format_mag_count
from equiclass.views.diagram import NodeLinkDiagram, can_draw_diagram
from equiclass.views.gallery import build_gallery
from equiclass.views.graph_view import ViewLayout, build_graph_view
from equiclass.views.open_edges import OPEN_KINDS, propagate_arrows, rank_targets
from equiclass.views.pictures import GraphDrawing, build_drawing
from equiclass.views.templating import get_template_environment
from equiclass.views.view_model import EdgeViewModel, GraphViewModel

MAX_AUDIT_NODES, MAX_AUDIT_EDGES = 6, 10
"""The largest DAG, in nodes and edges, that the lab audits by brute force."""
_TEMPLATE = "panels.html"
_CLASS_BLOCK_NAMES = [
    "evidence",
    "truth",
    "class",
    "explanation",
    "gallery",
    "independences",
    "plan",
    "doubled",
]
_MAX_STATEMENT_COUNT = 24
"""The maximum number of independence statements shown."""
_MAX_ALL_VARYING_NODES = 10
"""The maximum node count for drawing the doubled graph with no varying node selected."""

Panels = dict[str, str]


def _get_applicable_result(state: LabState, saved_result: Discovery | None) -> Discovery | None:
    """Return `saved_result` if the DAG of `state` is in its best class, and otherwise None."""
    equivalence_class = None if saved_result is None else saved_result.fit.equivalence_class
    return (
        saved_result if equivalence_class is not None and state.dag in equivalence_class else None
    )


def _merge_saved_edges(
    state: LabState, edges: list[EdgeViewModel], saved_result: Discovery
) -> list[EdgeViewModel]:
    """Return `edges` with the kinds, reasons and probabilities from `saved_result`.

    An open edge is oriented if the experiments or varying nodes of `state` fix it, or if its
    direction follows from those that they fix.
    """
    constraints = find_orientation_constraints(
        state.dag, state.experiments, state.varying_nodes, Knowledge()
    )
    saved_view = GraphViewModel(saved_result)
    saved_edges = {edge.key: edge for edge in saved_view.list_edges()}
    earned_arrows = saved_result.graph.directed
    premises = propagate_arrows(state.dag, earned_arrows, constraints.keys() - earned_arrows)
    sources = {arrow: constraint.source for arrow, constraint in constraints.items()}
    for arrow, arrow_premises in premises.items():
        sources[arrow] = next(sources[premise] for premise in arrow_premises if premise in sources)
    merged_edges = []
    for edge in edges:
        saved_edge = saved_edges.get(
            edge.key, edge._replace(kind="unearned", reason="", premises=())
        )
        arrow = (edge.a, edge.b) if (edge.a, edge.b) in state.dag.directed else (edge.b, edge.a)
        if saved_edge.kind in OPEN_KINDS and arrow in sources:
            arrow_premises = premises.get(arrow, ())
            edge = EdgeViewModel(
                *arrow,
                sources[arrow],
                edge.key,
                _explain_arrow(arrow_premises)
                if arrow_premises
                else str(constraints[arrow].message),
                tuple(saved_view.format_edge_key(*premise) for premise in arrow_premises),
            )
        elif saved_edge.kind != "reversible" or edge.kind == "reversible":
            edge = saved_edge
        merged_edges.append(edge._replace(probabilities=saved_edge.probabilities))
    return merged_edges


def _explain_arrow(premises: Sequence[NamePair]) -> str:
    """Return the reason for an arrow that follows from `premises` by one of Meek's rules."""
    arrows = " and ".join(f"{a} → {b}" for a, b in premises)
    consequence = "a cycle" if len(premises) > 1 else "a new v-structure"
    return f"With {arrows}, the reverse would make {consequence} (Meek's rule {len(premises)})."


@lru_cache(maxsize=8)
def _compute_layout(graph_text: str) -> ViewLayout:
    view_model = GraphViewModel(parse_dag(graph_text)[0])
    return build_graph_view(view_model, view_model.list_edges()).layout


def render_class_panels(state: LabState, saved_result: Discovery | None) -> Panels:
    """Render the DAG, its class, members, independences, plan, doubled graph and PAG.

    The orientation constraints of `saved_result` apply while the DAG is a member of its best class.
    """
    dag, result = state.dag, _get_applicable_result(state, saved_result)
    constraints = result.equivalence_class.orientation_constraints if result else None
    equivalence_class = EquivalenceClass.of(
        dag, state.experiments, state.varying_nodes, constraints=constraints
    )
    dag_view, class_view = GraphViewModel(dag), GraphViewModel(equivalence_class, dag)
    dag_edges, edges = dag_view.list_edges(), class_view.list_edges()
    edges = _merge_saved_edges(state, edges, result) if result else edges
    groups = result.fit.groups if result else None
    varying = state.varying_nodes or tuple(groups.varying if groups else ())
    highlighted_nodes = {*state.targets, *state.varying_nodes}
    layout = _compute_layout(state.layout_text or state.text)
    dag_graph_view = build_graph_view(dag_view, dag_edges, highlighted_nodes, layout)
    layout, doubled_scene = dag_graph_view.layout, None
    unearned_count = sum(edge.kind == "unearned" for edge in edges)
    if can_draw_diagram(dag_edges) and (varying or len(dag.nodes) <= _MAX_ALL_VARYING_NODES):
        diagram = NodeLinkDiagram(dag, dag_view.list_nodes(), dag_edges, previous=layout.wide)
        doubled_scene = diagram.build_doubled_scene(dag_edges, doubled_graph(dag, varying or None))
    try:
        gallery, plan = build_gallery(class_view, edges, first_dag=dag), equivalence_class.plan()
    except InputError:  # counting can exceed its budget with a saved result's knowledge
        gallery, plan = None, None
    return _render_pag_panel(state, layout) | render_blocks(
        _TEMPLATE,
        _CLASS_BLOCK_NAMES,
        state=state,
        equivalence_class=equivalence_class,
        uses_saved_result=result is not None,
        is_outside_saved_class=saved_result is not None and result is None,
        groups=groups,
        varying=varying,
        unearned_count=unearned_count,
        open_count=sum(edge.kind in OPEN_KINDS for edge in edges),
        target_gains=rank_targets(result, edges) if result and unearned_count else [],
        dag_view=dag_graph_view,
        class_view=build_graph_view(class_view, edges, previous=layout),
        edges=edges,
        gallery=gallery,
        statements=list(islice(independences(dag), _MAX_STATEMENT_COUNT)),
        nonadjacent_pair_count=len(dag.nodes) * (len(dag.nodes) - 1) // 2 - len(dag_edges),
        plan=plan,
        doubled_scene=doubled_scene,
    )


def _render_pag_panel(state: LabState, layout: ViewLayout) -> Panels:
    pag_view, mag_count_text = None, ""
    if 0 < len(state.hidden_nodes) < len(state.dag.nodes):
        ancestral_class = AncestralClass.of(state.dag, state.hidden_nodes)
        view_model = GraphViewModel(ancestral_class.graph)
        pag_view = build_graph_view(view_model, view_model.list_edges(), previous=layout)
        mag_count_text = format_mag_count(ancestral_class)
    return render_blocks(
        _TEMPLATE, ["hidden"], state=state, pag_view=pag_view, mag_count_text=mag_count_text
    )


def render_audit_panels(state: LabState, saved_result: Discovery | None) -> Panels:
    """Render the brute-force audit of `state`, if the DAG is within the audit limits.

    A varying mechanism is audited as the equivalent single-target experiment.
    """
    dag, finding = state.dag, None
    if len(dag.nodes) <= MAX_AUDIT_NODES and len(dag.directed) <= MAX_AUDIT_EDGES:
        finding = audit_case("lab", dag, [*state.experiments, *([v] for v in state.varying_nodes)])
    limits = MAX_AUDIT_NODES, MAX_AUDIT_EDGES
    return render_blocks(
        _TEMPLATE,
        ["audit"],
        finding=finding,
        limits=limits,
        omits_saved_evidence=_has_saved_evidence(state, saved_result),
    )


def render_recovery_panels(state: LabState, saved_result: Discovery | None) -> Panels:
    """Render the oracle's class, the graph discovered from simulated data, and their diff."""
    recovery = run_recovery(state)
    view_models = GraphViewModel(recovery.oracle_class, state.dag), GraphViewModel(recovery.result)
    edge_lists = [view_model.list_edges() for view_model in view_models]
    all_edges = list({edge.key: edge for edges in edge_lists for edge in edges}.values())
    if can_draw_diagram(all_edges):
        placement = _compute_layout(state.layout_text or state.text).wide
        nodes = view_models[0].list_nodes()
        diagram = NodeLinkDiagram(state.dag, nodes, all_edges, previous=placement)
        drawings = [
            GraphDrawing(
                diagram.build_scene(edges, is_selectable=False),
                "graph",
                frozenset(e.kind for e in edges),
            )
            for edges in edge_lists
        ]
    else:
        drawings = [
            build_drawing(view_model, edges=edges)
            for view_model, edges in zip(view_models, edge_lists)
        ]
    oracle_labels, recovered_labels = (
        {edge.key: edge.text for edge in edges} for edges in edge_lists
    )
    endpoints = {edge.key: edge[:2] for edge in all_edges}
    differences = [
        (
            oracle_labels.get(key),
            recovered_labels.get(key),
            view_models[1].typeset_arrows(recovery.result.why(*endpoints[key])),
        )
        for key in oracle_labels | recovered_labels
        if oracle_labels.get(key) != recovered_labels.get(key)
    ]
    legend_drawing = drawings[0]._replace(kinds=drawings[0].kinds | drawings[1].kinds)
    return render_blocks(
        _TEMPLATE,
        ["recovery"],
        recovery=recovery,
        drawings=drawings,
        legend_drawing=legend_drawing,
        differences=differences,
        omits_saved_evidence=_has_saved_evidence(state, saved_result),
    )


def _has_saved_evidence(state: LabState, saved_result: Discovery | None) -> bool:
    """Return whether the displayed class uses non-observational evidence in `saved_result`."""
    result = _get_applicable_result(state, saved_result)
    return result is not None and not result.equivalence_class.is_observational


def render_blocks(
    template_name: str,
    block_names: list[str],
    respell: Callable[[str], str] = str,
    **variables: object,
) -> Panels:
    """Render each of `block_names` in the template `template_name` with `variables`."""
    template = get_template_environment("equiclass.lab", respell).get_template(template_name)
    context = template.new_context(variables)
    return {name: "".join(template.blocks[name](context)) for name in block_names}
