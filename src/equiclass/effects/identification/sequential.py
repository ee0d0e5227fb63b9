"""The variables that the g-formula needs in one DAG, for mediation and joint interventions.

A joint intervention is identified if the past of each cause blocks its back-door paths to the
outcome once the later causes are set (sequential back-door criterion; Pearl and Robins 1995).

Mediation needs baseline covariates that block the back-door paths from the cause, and covariates
that block those from the mediators to the outcome. If the cause affects none of the latter, the
natural effects are identified (Pearl 2001). Otherwise only their interventional analogues are
(Avin, Shpitser and Pearl 2005; VanderWeele, Vansteelandt and Robins 2014).

In a MAG or a PAG, every possibly causal path from a cause or a mediator must also start with a
visible edge. The criteria are then tested in one member MAG (Perković et al. 2018).
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from equiclass.effects.identification.ancestral import build_ancestral_case, select_mag
from equiclass.effects.identification.back_door import NodeSet, remove_outgoing_edges
from equiclass.effects.identification.strategy import NotIdentifiedError
from equiclass.errors import format_list
from equiclass.graphs.graph import EDGE_TYPES, Graph, NamePair
from equiclass.graphs.reachability import find_ancestors, find_descendants, find_possible_ancestors


class SequentialCase(NamedTuple):
    """The variables of one g-formula.

    Attributes
    ----------
    baseline : frozenset of str
        The covariates that no cause affects.
    sequence : tuple of str
        The causes, mediators and intermediate covariates, in causal order from the first cause.
    mediators : tuple of str
        The requested mediators that lie between the cause and the outcome.
    affected_confounders : frozenset of str
        The confounders of a mediator or a later cause that an earlier cause affects.
    path_nodes : frozenset of str
        The nodes on causal paths, including the outcome.
    """

    baseline: NodeSet
    sequence: tuple[str, ...]
    mediators: tuple[str, ...]
    affected_confounders: NodeSet
    path_nodes: NodeSet


def identify_mediation(
    dag: Graph,
    cause: str,
    outcome: str,
    mediators: Sequence[str],
    measured: NodeSet,
    selected: NodeSet,
) -> SequentialCase | None:
    """Return the case for those `mediators` that are on a causal path; None if there is no path.

    Raise `NotIdentifiedError` if no `measured` covariates suffice, given the `selected` nodes.
    """
    affected = find_descendants(dag, [cause])
    if outcome not in affected:
        return None
    path_nodes = (affected & find_ancestors(dag, [outcome], [cause])) - {cause}
    mediators = tuple(name for name in mediators if name in path_nodes)
    downstream = find_descendants(dag, mediators)
    ancestors = find_ancestors(dag, [outcome, *selected]) & measured - selected
    _validate_selection(selected, affected)
    candidates = (ancestors & affected) - downstream - {cause, outcome}
    cause_graph = remove_outgoing_edges(dag, [cause])
    mediator_graph = remove_outgoing_edges(dag, mediators)

    def is_valid(baseline: NodeSet, confounders: NodeSet) -> bool:
        baseline |= selected
        return cause_graph.d_separated(cause, {outcome, *mediators, *confounders}, baseline) and (
            not mediators
            or mediator_graph.d_separated(mediators, outcome, {cause, *baseline, *confounders})
        )

    baselines = _list_baseline_sets(dag, path_nodes, ancestors - affected)
    for confounders in (frozenset[str](), candidates):
        for baseline in baselines:
            if is_valid(baseline, confounders):
                confounders = _prune_covariates(is_valid, baseline, confounders)
                sequence = (cause, *sorted(confounders), *mediators)
                return SequentialCase(baseline, sequence, mediators, confounders, path_nodes)
    if not cause_graph.d_separated(cause, {outcome, *mediators}, baselines[-1] | selected):
        raise NotIdentifiedError(
            f"no set of measured variables blocks the non-causal paths from {cause} to the "
            f"mediators and {outcome}"
        )
    between = (downstream & find_ancestors(dag, mediators) & measured).difference(mediators)
    if between:
        raise NotIdentifiedError(
            f"a path between two mediators passes through {format_list(sorted(between))}, and "
            f"the later mediator is confounded with {outcome}. List it as a mediator too"
        )
    raise NotIdentifiedError(
        f"no set of measured variables blocks the non-causal paths from "
        f"{format_list(mediators)} to {outcome}"
    )


def identify_joint_effect(
    dag: Graph, causes: Sequence[str], outcome: str, measured: NodeSet, selected: NodeSet
) -> SequentialCase | None:
    """Return the case for those `causes` that affect `outcome`; None if there are none.

    Raise `NotIdentifiedError` if no `measured` covariates suffice, given the `selected` nodes.
    """
    ancestors = find_ancestors(dag, [outcome])
    causes = sorted(
        (name for name in causes if name in ancestors),
        key=lambda name: len(find_ancestors(dag, [name])),
    )
    if not causes:
        return None
    affected = find_descendants(dag, causes)
    _validate_selection(selected, affected)
    path_nodes = (affected & ancestors).difference(causes)
    later_descendants = [find_descendants(dag, causes[index:]) for index in range(len(causes))]
    graphs = [
        remove_outgoing_edges(_remove_incoming_edges(dag, causes[index + 1 :]), [cause])
        for index, cause in enumerate(causes)
    ]

    def find_confounded_cause(baseline: NodeSet, confounders: NodeSet) -> str | None:
        for index, cause in enumerate(causes):
            past = (baseline | selected | confounders - later_descendants[index]).union(
                causes[:index]
            )
            if not graphs[index].d_separated(cause, outcome, past):
                return cause
        return None

    def is_valid(baseline: NodeSet, confounders: NodeSet) -> bool:
        return find_confounded_cause(baseline, confounders) is None

    candidates = (path_nodes & measured) - later_descendants[-1] - {outcome}
    allowed = find_ancestors(dag, [outcome, *selected]) & measured - selected - affected
    baselines = _list_baseline_sets(dag, path_nodes, allowed)
    for baseline in baselines:
        for confounders in (candidates, frozenset[str]()):
            if is_valid(baseline, confounders):
                confounders = _prune_covariates(is_valid, baseline, confounders)
                sequence: list[str] = []
                for cause, excluded in zip(causes, later_descendants):
                    sequence += [*sorted(confounders.difference(excluded, sequence)), cause]
                return SequentialCase(baseline, tuple(sequence), (), confounders, path_nodes)
    raise NotIdentifiedError(
        "no set of measured variables blocks the non-causal paths from "
        f"{find_confounded_cause(baselines[-1], candidates)} to {outcome}"
    )


def select_member_mag(graph: Graph, blocks: Iterable[Collection[str]], outcome: str) -> Graph:
    """Return a MAG of `graph` that represents all of them for interventions on each of `blocks`.

    Raise `NotIdentifiedError` if a possibly causal path from a block may be confounded.
    """
    for block in blocks:
        for name in block:
            build_ancestral_case(graph, name, outcome, block)
    return select_mag(graph, find_possible_ancestors(graph, [outcome]))


def _validate_selection(selected: NodeSet, affected: NodeSet) -> None:
    if names := sorted(selected & affected):
        raise NotIdentifiedError(
            f"the rows were selected by {format_list(names)}, which a cause affects"
        )


def add_acyclic_edges(dag: Graph, edges: Iterable[NamePair]) -> Graph:
    """Return `dag` with each of `edges`, in order, that creates no directed cycle."""
    for tail, head in edges:
        if (tail, head) not in dag.directed and tail not in find_descendants(dag, [head]):
            dag = Graph(dag.nodes, dag.directed | {(tail, head)})
    return dag


def force_edges(dag: Graph, edges: Iterable[NamePair]) -> Graph:
    """Return `dag` with `edges`, and without the last edge of each path that opposes one."""
    for tail, head in edges:
        opposed = {(name, tail) for name in find_descendants(dag, [head])}
        dag = Graph(dag.nodes, (dag.directed - opposed) | {(tail, head)})
    return dag


def _list_baseline_sets(dag: Graph, path_nodes: NodeSet, allowed: NodeSet) -> list[NodeSet]:
    """Return the parents of `path_nodes` in `allowed`, which are the most precise, and then all."""
    return [allowed & frozenset().union(*map(dag.parents, path_nodes)), allowed]


def _prune_covariates(
    is_valid: Callable[[NodeSet, NodeSet], bool], baseline: NodeSet, confounders: NodeSet
) -> NodeSet:
    """Return `confounders` without each member that validity does not require."""
    for name in sorted(confounders):
        if is_valid(baseline, confounders - {name}):
            confounders -= {name}
    return confounders


def _remove_incoming_edges(dag: Graph, heads: Collection[str]) -> Graph:
    edges = [
        (a, b, *EDGE_TYPES[edge_type])
        for a, b, edge_type in dag.edges
        if b not in heads and not (a in heads and (a, b) not in dag.directed)
    ]
    return Graph.from_marked_edges(dag.nodes, edges)
