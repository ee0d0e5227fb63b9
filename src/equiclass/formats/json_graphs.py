"""Graphs and knowledge as JSON. A saved result has the same `nodes` and `edges` keys."""

import json
from typing import Any

from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, TooLargeError, build_unknown_name_error
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.graphs.unrolled import unroll_graph


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise TooLargeError("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"This is not valid JSON: {error}.") from None


def read_json(text: str) -> Graph:
    """Parse a graph from JSON `text`; a time-series result is unrolled over its lags."""
    record = _parse_json(text)
    try:
        nodes, edges = record["nodes"], record["edges"]
        endpoints = [edge[key] for edge in edges for key in ("from", "to")]
        edge_types = [edge.get("type", "directed") for edge in edges]
        # This raises unless all three are lists of valid strings.
        "".join(nodes + endpoints + edge_types).encode()
    except KeyError, TypeError, UnicodeError:
        raise InputError(
            'A graph in JSON has "nodes", a list of names, and "edges", a list like '
            '[{"from": "A", "to": "B", "type": "directed"}].'
        ) from None
    if unknown_types := set(edge_types) - EDGE_TYPES.keys():
        raise build_unknown_name_error(min(unknown_types), EDGE_TYPES, "edge type")
    marked_edges = [
        (a, b, *EDGE_TYPES[edge_type])
        for a, b, edge_type in zip(endpoints[::2], endpoints[1::2], edge_types)
    ]
    graph = Graph.from_marked_edges(nodes, marked_edges)
    if not isinstance(time := record.get("time"), dict) or "links" not in time:
        return graph
    try:
        return unroll_graph(
            graph, [(k["from"], k["to"], k["lag"]) for k in time["links"] if k["earned"]]
        )
    except KeyError, TypeError:
        raise InputError("The lagged links of this result are corrupt.") from None


def write_json(graph: Graph) -> str:
    """Return `graph` as JSON with the keys `format`, `nodes` and `edges`."""
    edges = [{"from": a, "to": b, "type": edge_type} for a, b, edge_type in graph.edges]
    return json.dumps({"format": 1, "nodes": graph.nodes, "edges": edges}, indent=2) + "\n"


def read_json_knowledge(text: str) -> Knowledge:
    """Parse a JSON object that holds the arguments of `Knowledge`."""
    record = _parse_json(text)
    try:
        return Knowledge.from_value(record)
    except TypeError:
        raise InputError(
            'Knowledge in JSON holds lists, as in {"required": [["A", "B"]]}.'
        ) from None
