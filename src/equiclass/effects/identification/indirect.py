"""Search for instruments and front-door sets in a DAG, which may have bidirected edges."""

from dataclasses import dataclass
from itertools import islice

from equiclass.effects.identification.back_door import (
    BackDoorCriterion,
    NodeSet,
    iter_d_separators,
    remove_outgoing_edges,
)
from equiclass.graphs.graph import Graph
from equiclass.graphs.reachability import find_ancestors, find_descendants, find_reachable

_MAX_SEPARATOR_COUNT = 10
"""Maximum number of conditioning sets tested per candidate instrument."""


@dataclass(frozen=True)
class IndirectEstimand:
    """A set of instruments or front-door mediators, with the covariates that it requires.

    Attributes
    ----------
    variables : tuple of str
        The instruments or the mediators.
    given : tuple of str
        The covariates to adjust for.
    """

    variables: tuple[str, ...]
    given: tuple[str, ...]


def find_instruments(
    graph: Graph, x: str, y: str, included: NodeSet, excluded: NodeSet
) -> list[IndirectEstimand]:
    """Return the conditional instruments for `x` and `y`, grouped by their covariates.

    An instrument is d-connected to `x`, and to `y` only through `x`, given covariates that are not
    descendants of `x` (van der Zander, Textor and Liśkiewicz 2015).
    """
    pruned_graph, affected = BackDoorCriterion(graph, [x], [y]).graph, find_descendants(graph, [x])
    if y not in affected or included & affected:
        return []
    instruments_by_set: dict[tuple[str, ...], list[str]] = {}
    connected = find_reachable(graph, graph.marks >= 0, [x])
    for z in sorted(connected - affected - excluded - included):
        separating_sets = iter_d_separators(
            pruned_graph, frozenset([y]), frozenset([z]), included, excluded | affected
        )
        for covariates in islice(separating_sets, _MAX_SEPARATOR_COUNT):
            if not pruned_graph.d_separated(z, x, covariates | included):
                instruments_by_set.setdefault(tuple(sorted(covariates)), []).append(z)
                break
    ranked = sorted(
        instruments_by_set,
        key=lambda covariates: (len(covariates), -len(instruments_by_set[covariates])),
    )
    return [
        IndirectEstimand(tuple(instruments_by_set[covariates]), covariates) for covariates in ranked
    ]


def find_front_door(
    graph: Graph, x: str, y: str, included: NodeSet, excluded: NodeSet
) -> IndirectEstimand | None:
    """Return the maximal set that meets the front-door criterion (Pearl 1995), or None.

    The mediators must intercept every directed path from `x` to `y`, with no open back-door path
    from `x` and, given `x`, none to `y`. Mediators that violate these conditions are removed
    iteratively.
    """
    affected = find_descendants(graph, [x])
    if y not in affected or included & affected:
        return None
    mediators = (affected & find_ancestors(graph, [y])) - excluded - {x, y}
    predecessors = find_ancestors(graph, [y]) - affected - excluded - included
    pruned_graph = remove_outgoing_edges(graph, [x])
    for covariates in (frozenset(), predecessors):
        mediator_set = {
            m for m in mediators if pruned_graph.d_separated(m, x, covariates | included)
        }
        while confounded := _find_confounded_mediators(
            graph, mediator_set, y, covariates | included | {x}
        ):
            mediator_set -= confounded
        if mediator_set and y not in find_descendants(graph, [x], mediator_set):
            return IndirectEstimand(tuple(sorted(mediator_set)), tuple(sorted(covariates)))
    return None


def _find_confounded_mediators(
    graph: Graph, mediator_set: set[str], y: str, covariates: NodeSet
) -> set[str]:
    """Return the nodes of `mediator_set` with an open back-door path to `y`."""
    pruned_graph = remove_outgoing_edges(graph, mediator_set)
    return {m for m in mediator_set if not pruned_graph.d_separated(m, y, covariates)}
