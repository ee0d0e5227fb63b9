"""JSON serialization of discovery results, effects and stability results."""

from dataclasses import asdict
from typing import Any

from equiclass.diagnostics.stability import Stability
from equiclass.effects.results import Effect
from equiclass.formats.json_values import to_json_value
from equiclass.graphs.graph import Graph
from equiclass.pipeline.fit import DagFit
from equiclass.result import Discovery
from equiclass.storage import records
from equiclass.views import summary
from equiclass.views.class_records import JSON_FORMAT_VERSION, serialize_class_size

_MAX_CLASS_COUNT = 10
"""The number of most frequent bootstrap classes in a stability record."""


@summary.spend_time_budget
def serialize_result(result: Discovery) -> dict[str, Any]:
    """Return the JSON record of `result`, including any cached stability run and effects."""
    fit, data = result.fit, result.data
    edges, unearned, survives = [], result.unearned, result.survives
    for a, b, edge_type in result.graph.edges:
        if (b, a) in unearned and fit.equivalence_class is not None:
            a, b = b, a  # use the best class's orientation, which graph completion reads back
        has_reason = edge_type != "undirected" or (a, b) in unearned
        reason = str(result.why(a, b)) if has_reason else None
        edge: dict[str, Any] = {"from": a, "to": b, "type": edge_type, "reason": reason}
        if edge_type == "directed" and fit.equivalence_class is not None:
            edge["source"] = getattr(result.why(a, b), "source", None)
        if (a, b) in survives:
            edge["survives"] = survives[a, b]
        edges.append(edge | result.evidence(a, b))
    record = {
        "format": JSON_FORMAT_VERSION,
        "nodes": list(result.graph.nodes),
        "class_size": serialize_class_size(fit.equivalence_class),
        "edges": edges,
        "method": fit.method,
        "model": fit.model,
        "rows": data.rows,
        "rows_read": data.rows_read,
        "types": data.types,
        "set_aside": data.set_aside,
        "timed_out": result.timed_out,
        "notes": list(result.notes),
        "assumptions": list(map(str, fit.assumptions)),
        "checks": [asdict(check) for check in result.checks],
        **fit.details,
    }
    if isinstance(fit, DagFit) and fit.posterior is not None:
        record |= _serialize_posterior(result, fit.posterior.has_converged)
    if result.last_stability:
        record["stability"] = serialize_stability(result.last_stability)
    if result.kept_effects:
        record["effects"] = [serialize_versioned_effect(effect) for effect in result.kept_effects]
    if curves := result.cache.curves.values():
        record["dose_responses"] = list(map(records.encode_curve, curves))
    if survival_curves := result.cache.survival_curves.values():
        record["survival_curves"] = list(map(records.encode_survival_curves, survival_curves))
    json_record: dict[str, Any] = to_json_value(record)
    return json_record


def _serialize_posterior(result: Discovery, has_converged: bool) -> dict[str, Any]:
    return {
        "certainty": result.options.certainty,
        "converged": has_converged,
        "class_probability": summary.get_best_class_probability(result),
        "next_classes": [
            {
                "probability": alternative.probability,
                **_serialize_edge_diff(alternative.graph, result.fit.graph),
            }
            for alternative in summary.list_alternative_classes(result)
        ],
        "questions": [
            {
                "text": question.text,
                "expected": question.expected,
                "answers": {answer.text: answer.option for answer in question.answers},
            }
            for question in summary.list_top_questions(result)
        ],
        "best_class": [{"from": a, "to": b, "type": kind} for a, b, kind in result.fit.graph.edges],
    }


def _serialize_edge_diff(graph: Graph, reference: Graph) -> dict[str, Any]:
    """Return the edges that `graph` adds to ("gains") and omits from ("lacks") `reference`."""
    edges, reference_edges = set(graph.edges), set(reference.edges)
    return {
        "gains": sorted(map(list, edges - reference_edges)),
        "lacks": sorted(map(list, reference_edges - edges)),
    }


def serialize_versioned_effect(effect: Effect) -> dict[str, Any]:
    """Return the JSON record of `effect` with the format version."""
    return {"format": JSON_FORMAT_VERSION, **to_json_value(records.encode_effect(effect))}


def serialize_stability(stability: Stability) -> dict[str, Any]:
    """Return the JSON record of `stability`.

    Each frequent class is stored as its edge differences from the graph of the full data.
    """
    size_range = stability.size_range
    return {
        "replicates": stability.replicates,
        "seed": stability.seed,
        "scheme": stability.scheme,
        "same_class": stability.frequency(stability.reference),
        "distinct_classes": len(stability.classes),
        "size_range": size_range and list(map(str, size_range)),
        "pairs": [{"a": a, "b": b, "marks": marks} for (a, b), marks in stability.edges.items()],
        "classes": [
            {
                "share": entry.count / stability.replicates,
                "size": None if entry.size is None else str(entry.size),
                **_serialize_edge_diff(entry.graph, stability.reference),
            }
            for entry in stability.classes[:_MAX_CLASS_COUNT]
        ],
        "notes": list(stability.notes),
    }
