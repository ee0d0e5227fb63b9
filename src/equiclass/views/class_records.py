"""JSON serialization of equivalence classes and experiment plans.

Class sizes are written as strings, because they can exceed any fixed-width number type.
"""

from typing import Any

from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.experiment_plan import ExperimentPlan
from equiclass.errors import TooLargeError
from equiclass.formats.json_values import format_fraction

JSON_FORMAT_VERSION = 1
"""The value of the "format" key in JSON output."""


def serialize_class_size(graph_class: EquivalenceClass | AncestralClass | None) -> str | None:
    """Return the class size as a decimal string.

    Return None if `graph_class` is None or counting raises `TooLargeError`, as it can with prior
    knowledge.
    """
    try:
        return None if graph_class is None else str(graph_class.size)
    except TooLargeError:
        return None


def serialize_class(
    equivalence_class: EquivalenceClass, include_shares: bool = False
) -> dict[str, Any]:
    """Return the JSON record of a class of DAGs, with a reason for each directed edge.

    If `include_shares` is true, each undirected edge also gets the exact fraction of members that
    orient it from "from" to "to".
    """
    edges = []
    for a, b, edge_type in equivalence_class.graph.edges:
        edge: dict[str, Any] = {"from": a, "to": b, "type": edge_type, "reason": None}
        if edge_type == "directed":
            reason = equivalence_class.why(a, b)
            edge |= {"reason": str(reason), "source": reason.source}
        elif include_shares:
            edge["share"] = format_fraction(equivalence_class.share(a, b))
        edges.append(edge)
    return {
        "format": JSON_FORMAT_VERSION,
        "nodes": list(equivalence_class.graph.nodes),
        "class_size": serialize_class_size(equivalence_class),
        "edges": edges,
    }


def serialize_ancestral_class(ancestral_class: AncestralClass) -> dict[str, Any]:
    """Return the JSON record of a class of MAGs, with a reason for each edge of its PAG."""
    graph = ancestral_class.graph
    edges = [
        {"from": a, "to": b, "type": edge_type, "reason": ancestral_class.why(a, b)}
        for a, b, edge_type in graph.edges
    ]
    return {
        "format": JSON_FORMAT_VERSION,
        "nodes": list(graph.nodes),
        "class_size": serialize_class_size(ancestral_class),
        "edges": edges,
    }


def serialize_plan(plan: ExperimentPlan, class_size: int) -> dict[str, Any]:
    """Return the JSON record of an experiment plan for a class of `class_size` DAGs."""
    return {
        "format": JSON_FORMAT_VERSION,
        "class_size": str(class_size),
        "ranking": [
            {
                "target": candidate.target,
                "worst": str(candidate.worst),
                "expected": format_fraction(candidate.expected),
                "exact": candidate.exact,
            }
            for candidate in plan.ranking
        ],
        "sufficient": list(plan.sufficient),
        "smallest": plan.smallest,
    }
