"""Checks that a format can represent a graph.

An unsupported name or edge raises an error that identifies it; it is never changed silently.
"""

import re
from collections.abc import Collection

from equiclass.errors import InputError
from equiclass.graphs.graph import Graph


def check_names(graph: Graph, forbidden_pattern: str, target: str, rule: str) -> None:
    """Raise `InputError` if a node name contains a match of `forbidden_pattern`.

    The message names the format `target` and states its `rule`.
    """
    name = next(filter(re.compile(forbidden_pattern).search, graph.nodes), None)
    if name is not None:
        raise InputError(
            f"{target} can't represent the name {name!r}: {rule}. Rename it, or use "
            "dagitty or JSON.",
            parameter="graph",
            value=graph,
        )


def check_csv_names(graph: Graph) -> None:
    """Raise `InputError` if a node name would not survive a round trip through CSV."""
    rule = "names can't be empty, end in a space or contain a carriage return"
    check_names(graph, r"\A\Z|\s\Z|[\r\0]", "CSV", rule)


def check_numbering(graph: Graph, columns: Collection[str]) -> None:
    """Raise `InputError` if the default names of `graph` and `columns` are off by one.

    A table without a header numbers its columns from X0, and causal-learn numbers its nodes from
    X1.
    """
    default_names = {f"X{index}" for index in range(len(columns))}
    last_name = f"X{len(columns)}"
    if default_names == set(columns) and last_name in graph.nodes and "X0" not in graph.nodes:
        raise InputError(
            f"The names are off by one: the table's columns are X0 to X{len(columns) - 1}, and the "
            f"graph's nodes X1 to {last_name}. Give the table a header with the graph's names.",
            parameter="graph",
            value=graph,
        )


def check_dag(graph: Graph, target: str) -> None:
    """Raise `InputError`, naming the format `target`, unless `graph` is a DAG."""
    for a, b, edge_type in graph.edges:
        if edge_type != "directed":
            message = (
                f"{target} needs a DAG, but the edge between {a} and {b} is "
                f"{edge_type.replace('_', ' ')}."
            )
            if graph.kind == "pdag":
                message += " Pass one member of the class; `extension()` returns one."
            raise InputError(message, parameter="graph", value=graph)
    graph.get_pdag_marks(target)
