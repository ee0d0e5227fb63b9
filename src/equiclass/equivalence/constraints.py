"""Orientation constraints: the edges of a DAG that evidence other than independences fixes.

An experiment fixes each edge that has exactly one endpoint among its targets (Hauser and Bühlmann
2012). A mechanism that varies between groups acts as an experiment on that variable.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, get_args

import numpy as np

from equiclass.equivalence.knowledge import Knowledge
from equiclass.equivalence.messages import InterventionOnEndpoint, PriorKnowledge, VaryingMechanism
from equiclass.errors import InputError
from equiclass.graphs.graph import Graph, NamePair
from equiclass.messages import Message

Targets = str | Iterable[str]
Interventions = Iterable[Targets] | Mapping[str, Targets]

EvidenceSource = Literal["independences", "experiment", "groups", "time", "knowledge", "given"]
EVIDENCE_SOURCES: tuple[EvidenceSource, ...] = get_args(EvidenceSource)
"""The kinds of evidence, in order. An orientation is attributed to the first that implies it."""


class OrientationConstraint(NamedTuple):
    """The evidence that fixes the direction of one edge.

    Attributes
    ----------
    source : {"independences", "experiment", "groups", "time", "knowledge", "given"}
        The kind of evidence.
    message : Message
        The evidence itself; `str(message)` describes it.
    """

    source: EvidenceSource
    message: Message


def find_orientation_constraints(
    dag: Graph, interventions: Interventions, varying: Targets, knowledge: Knowledge
) -> dict[NamePair, OrientationConstraint]:
    """Return the constraint on each edge of `dag` that the evidence fixes directly.

    If several sources fix an edge, experiments take precedence over groups, and groups over
    `knowledge`.
    """
    constraints = find_knowledge_constraints(dag, knowledge)
    if not varying and not interventions:
        return constraints
    labelled_skeleton = dag.labelled_skeleton
    for node in sorted(labelled_skeleton.get_indices(varying), reverse=True):
        constraint = OrientationConstraint("groups", VaryingMechanism(dag.nodes[node]))
        constraints |= dict.fromkeys(_find_cut_edges(dag, [node]), constraint)
    for label, targets in reversed(_list_experiments(interventions)):
        nodes = sorted(set(labelled_skeleton.get_indices(targets)))
        message = InterventionOnEndpoint(label, tuple(labelled_skeleton.get_names(nodes)))
        constraint = OrientationConstraint("experiment", message)
        constraints |= dict.fromkeys(_find_cut_edges(dag, nodes), constraint)
    return constraints


def _list_experiments(interventions: Interventions) -> list[tuple[str | None, Targets]]:
    """Return the label, or None, and the targets of each experiment."""
    if isinstance(interventions, Mapping):
        return list(interventions.items())
    if isinstance(interventions, str):
        return [(None, interventions)]
    return [(None, targets) for targets in interventions]


def _find_cut_edges(dag: Graph, nodes: list[int]) -> list[NamePair]:
    """Return the directed edges of `dag` that have exactly one endpoint in `nodes`."""
    if not nodes:
        return []
    skeleton = dag.labelled_skeleton.skeleton
    half_edges = np.concatenate([dag.labelled_skeleton.get_half_edges(node) for node in nodes])
    half_edges = half_edges[~np.isin(skeleton.neighbour[half_edges], nodes)]
    directed = np.where(dag.marks[half_edges], half_edges, skeleton.reverse_half_edge[half_edges])
    return dag.labelled_skeleton.get_name_pairs(directed)


def find_knowledge_constraints(
    graph: Graph, knowledge: Knowledge
) -> dict[NamePair, OrientationConstraint]:
    """Return a constraint for each edge of `graph` that `knowledge` allows in one direction.

    Raises `InputError` if `graph` violates `knowledge`.
    """
    if not knowledge:
        return {}
    knowledge.check_names(graph.nodes)
    constraints = {}
    for a, b, edge_type in graph.edges:
        forward_violation = knowledge.get_violation_reason(a, b)
        backward_violation = knowledge.get_violation_reason(b, a)
        if forward_violation and (backward_violation or edge_type == "directed"):
            edge = f"{a} -> {b}" if edge_type == "directed" else f"{a} -- {b}"
            raise InputError(
                f"The graph has {edge}, but by the knowledge {forward_violation}.",
                parameter="knowledge",
                value=knowledge,
            )
        if violation := forward_violation or backward_violation:
            allowed_edge = (b, a) if forward_violation else (a, b)
            constraints[allowed_edge] = OrientationConstraint(
                "knowledge", PriorKnowledge(violation)
            )
    if missing_edges := knowledge.required - constraints.keys():
        a, b = min(missing_edges)
        raise InputError(
            f"The knowledge requires {a} -> {b}, but the graph has no such edge.",
            parameter="knowledge",
            value=knowledge,
        )
    return constraints
