"""The statistics and the explanation for the edge, or its absence, between two nodes."""

from typing import Any, NamedTuple

import msgspec

from equiclass.equivalence.derivation import Reason
from equiclass.equivalence.knowledge import Knowledge
from equiclass.equivalence.messages import PriorKnowledge
from equiclass.graphs.graph import NamePair, sort_pair
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.pipeline import messages
from equiclass.pipeline.fit import DagFit, Fit, PagFit
from equiclass.posterior.mag_posterior import MagPosterior


class PairProbabilities(NamedTuple):
    """The posterior probabilities of an edge between a and b, of a -> b, and of b -> a.

    `compelled` is the certainty of the point estimate's arrow, or for a PAG the lowest certainty of
    the edge's earned marks. It is None if there is no such arrow or mark.
    """

    adjacency: float
    forward: float
    backward: float
    compelled: float | None


def compute_pair_probabilities(fit: Fit, a: str, b: str) -> PairProbabilities | None:
    """Return the probabilities of the pair to 4 decimals, or None if `fit` has no posterior."""
    if fit.posterior is None:
        return None
    if isinstance(fit, PagFit):
        certainty = _compute_mark_certainty(fit, fit.posterior, a, b)
    else:
        edge = _get_directed_edge(fit, a, b)
        certainty = fit.posterior.get_certainty(*edge) if edge else None
    return PairProbabilities(
        round(fit.posterior.get_adjacency_probability(a, b), 4),
        round(fit.posterior.get_edge_probability(a, b), 4),
        round(fit.posterior.get_edge_probability(b, a), 4),
        None if certainty is None else round(certainty, 4),
    )


def _compute_mark_certainty(fit: PagFit, posterior: MagPosterior, a: str, b: str) -> float | None:
    """Return the lowest certainty of the edge's earned marks, or None if it has none."""
    graph = fit.earned_graph
    if not graph.adjacent(a, b):
        return None
    skeleton = graph.labelled_skeleton
    marks = {e: int(graph.marks[skeleton.find_half_edge(*e)]) for e in ((b, a), (a, b))}
    certainties = (
        posterior.get_certainty(*edge, mark) for edge, mark in marks.items() if mark != CIRCLE
    )
    return min(certainties, default=None)


def get_pair_evidence(fit: Fit, a: str, b: str) -> dict[str, Any]:
    """Return the documented dict of statistics and posterior probabilities for `a` and `b`."""
    fit.graph.labelled_skeleton.get_indices([a, b])
    evidence = msgspec.to_builtins(fit.edge_statistics.get(sort_pair(a, b))) or {}
    if fit.earned_graph.adjacent(a, b) and not fit.unearned.isdisjoint({(a, b), (b, a)}):
        evidence["earned"] = False
    probabilities = compute_pair_probabilities(fit, a, b)
    if probabilities is None:
        return evidence
    evidence["probability"] = probabilities.adjacency
    evidence["forward"] = probabilities.forward
    evidence["backward"] = probabilities.backward
    if isinstance(fit, PagFit) and fit.posterior is not None:
        for key, mark in (("arrowheads", ARROW), ("tails", TAIL)):
            evidence[key] = {
                endpoint: round(fit.posterior.get_certainty(other, endpoint, mark), 4)
                for other, endpoint in ((b, a), (a, b))
            }
    if probabilities.compelled is not None:
        evidence["compelled"] = probabilities.compelled
    return evidence


def explain_pair(fit: Fit, knowledge: Knowledge, a: str, b: str) -> str:
    """Return the reason for the marks of the edge between `a` and `b`, or for its absence."""
    if not fit.earned_graph.adjacent(a, b):
        return _explain_absent_edge(fit, knowledge, a, b)
    if not fit.graph.adjacent(a, b):
        return _explain_added_edge(fit, knowledge, a, b)
    stored_reason = fit.reasons.get(sort_pair(a, b))
    if isinstance(fit, PagFit) or (stored_reason and fit.posterior is None):
        return str(stored_reason or "")
    if knowledge.is_noncausal_pair(a, b):
        return Reason(messages.ExogenousPair(), "undirected")
    if stored_reason:
        return Reason(stored_reason, "undirected")
    return _explain_orientation(fit, knowledge, a, b)


def _explain_orientation(fit: DagFit, knowledge: Knowledge, a: str, b: str) -> Reason:
    """Return the class's reason, unless it cites an arrow that is unearned or was not chosen."""
    reason, edge = fit.equivalence_class.why(a, b), _get_directed_edge(fit, a, b)
    if edge is None or fit.posterior is None:
        return reason
    if edge in fit.unearned:
        certainty = fit.posterior.get_certainty(*edge)
        return Reason(messages.UnearnedArrow(*edge, certainty), "undirected")
    constraint = fit.equivalence_class.orientation_constraints.get(edge)
    if constraint and (violation := knowledge.get_violation_reason(edge[1], edge[0])):
        return Reason(PriorKnowledge(violation), "knowledge", edge, (), "knowledge")
    if fit.earned_graph.directed >= fit.graph.directed.intersection(reason.premises):
        return reason
    if constraint:
        return Reason(constraint.message, constraint.source, edge, (), constraint.source)
    return Reason(messages.VariousVStructures(), "v-structures", edge, (), reason.source)


def _explain_added_edge(fit: Fit, knowledge: Knowledge, a: str, b: str) -> Reason:
    """Return the reason for the marks of a probable edge that the best class omits."""
    edge = _get_directed_edge(fit, a, b)
    if edge is None or isinstance(fit, PagFit):
        is_exogenous = knowledge.is_noncausal_pair(a, b)
        return Reason(
            messages.ExogenousPair() if is_exogenous else messages.AddedEdge(), "undirected"
        )
    if violation := knowledge.get_violation_reason(edge[1], edge[0]):
        return Reason(PriorKnowledge(violation), "knowledge", edge, (), "knowledge")
    return Reason(messages.VariousVStructures(), "v-structures", edge, (), "independences")


def _explain_absent_edge(fit: Fit, knowledge: Knowledge, a: str, b: str) -> Reason:
    test = fit.separating_sets.get_test(a, b) if fit.separating_sets else None
    is_forbidden = test is None and knowledge.get_violation_reason(b, a) is not None
    violation = knowledge.get_violation_reason(a, b) if is_forbidden else None
    probability = fit.posterior.get_adjacency_probability(a, b) if fit.posterior else None
    return Reason(messages.AbsentEdge(a, b, test, violation, probability), "absent")


def _get_directed_edge(fit: Fit, a: str, b: str) -> NamePair | None:
    """Return the pair as it is directed in the best class, or else in the earned graph."""
    graph = fit.graph if fit.graph.adjacent(a, b) else fit.earned_graph
    return next((edge for edge in ((a, b), (b, a)) if edge in graph.directed), None)
