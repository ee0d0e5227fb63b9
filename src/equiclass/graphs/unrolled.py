"""Time-unrolled graphs: the contemporaneous graph and its lagged edges as one `Graph`."""

from collections.abc import Iterable

from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL

_LAG_SEPARATOR = " at lag "


def format_lagged_name(name: str, lag: int) -> str:
    """Return the name of the node for variable `name` at `lag`."""
    return f"{name}{_LAG_SEPARATOR}{lag}"


def split_lagged_name(node: str) -> tuple[str, int]:
    """Return the variable and the lag of `node`; the lag is 0 if it is not a lagged copy."""
    name, _, lag = node.rpartition(_LAG_SEPARATOR)
    return (name, int(lag)) if name and lag.isdecimal() and int(lag) else (node, 0)


def unroll_graph(
    graph: Graph, lagged_edges: Iterable[tuple[str, str, int]], max_lag: int = 0
) -> Graph:
    """Return `graph` extended with `lagged_edges`, given as `(cause, effect, lag)`.

    There is a node for each lagged cause, and for each variable at lags 1 to `max_lag`. Lagged
    nodes have no edges among them. If `graph` is a PAG, a lagged edge may represent a hidden cause,
    so it has a circle at the lagged node.
    """
    source_mark = CIRCLE if graph.kind == "pag" else TAIL
    edges = [
        (format_lagged_name(cause, lag), effect, source_mark, ARROW)
        for cause, effect, lag in lagged_edges
    ]
    nodes = {*graph.nodes, *(edge[0] for edge in edges)}
    nodes |= {format_lagged_name(name, lag + 1) for name in graph.nodes for lag in range(max_lag)}
    edges += [(a, b, *EDGE_TYPES[edge_type]) for a, b, edge_type in graph.edges]
    return Graph.from_marked_edges(nodes, edges)


def is_unrolled(graph: Graph) -> bool:
    """Return whether some node of `graph` is a lagged copy of another."""
    split_names = (node.rpartition(_LAG_SEPARATOR) for node in graph.nodes)
    return any(
        bool(name) and lag.isdecimal() and name in graph.nodes for name, _, lag in split_names
    )
