"""Enumeration of the conditional independences that a graph implies."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from equiclass.equivalence.equivalence_class import EquivalenceClass, to_graph
from equiclass.errors import InputError, TooLargeError, format_list
from equiclass.graphs.graph import Graph
from equiclass.graphs.skeleton import CIRCLE

MAX_EXHAUSTIVE_NODE_COUNT = 14
"""The maximum node count for `every=True`, whose cost is exponential in it."""


class Independence(NamedTuple):
    """A conditional independence statement, which prints as `x _||_ y | given`.

    Attributes
    ----------
    x, y : str
        The independent nodes.
    given : tuple of str
        The sorted conditioning set.
    """

    x: str
    y: str
    given: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.x} _||_ {self.y}" + (f" | {', '.join(self.given)}" if self.given else "")


def independences(
    graph: Graph | str, *, every: bool = False, but_not: Graph | str | None = None
) -> Iterator[Independence]:
    """Return the conditional independences that `graph` implies.

    Parameters
    ----------
    graph : Graph or str
        A DAG, which may have bidirected edges, or the essential graph of a class. No statement
        involves a node with the role "latent".
    every : bool, default False
        Whether to list all separating sets of each pair, instead of one minimal set.
    but_not : Graph or str, default None
        A graph on the same nodes. The statements that it also implies are omitted, which leaves
        those that distinguish the two graphs.

    Returns
    -------
    iterator of Independence
        The statements, each with the fields `x`, `y` and `given`.

    Raises
    ------
    InputError
        If `but_not` has different nodes, or a graph has circle marks or no consistent extension.
    TooLargeError
        If `every` is true and `graph` has more than 14 nodes.

    Examples
    --------
    >>> import equiclass as eq
    >>> [str(statement) for statement in eq.independences("A -> B -> C")]
    ['A _||_ C | B']
    """
    graph = _to_graph_without_circles(graph, "graph")
    excluded_graph = None if but_not is None else _to_graph_without_circles(but_not, "but_not")
    nodes = _list_measured_nodes(graph)
    if excluded_graph is not None and _list_measured_nodes(excluded_graph) != nodes:
        unmatched_nodes = format_list(sorted({*nodes} ^ {*_list_measured_nodes(excluded_graph)}))
        raise InputError(
            f"The graphs must have the same measured nodes, but only one has {unmatched_nodes}.",
            parameter="but_not",
            value=but_not,
        )
    if every and len(nodes) > MAX_EXHAUSTIVE_NODE_COUNT:
        raise TooLargeError(
            f"Listing every independence is limited to {MAX_EXHAUSTIVE_NODE_COUNT} nodes, and this "
            f"graph has {len(nodes):,}.",
            parameter="every",
            value=every,
        )
    if graph.undirected:
        graph = EquivalenceClass(graph).extension()
    statements = (_iter_all_independences if every else _iter_minimal_independences)(graph, nodes)
    return (
        statement
        for statement in statements
        if excluded_graph is None or not excluded_graph.d_separated(*statement)
    )


def _to_graph_without_circles(graph: Graph | str, parameter: str) -> Graph:
    """Return `graph`, the value of `parameter`, as a `Graph`; raise if it has a circle mark."""
    graph = to_graph(graph, parameter)
    if CIRCLE in graph.marks:
        a, b, _ = graph.edges[-1]  # the edge types with a circle come last
        raise InputError(
            f"Independences cannot be listed for a PAG with circle marks, as on the edge between "
            f"{a} and {b}. Pass one MAG of its class, such as AncestralClass(pag).member: all of "
            "them imply the same independences.",
            parameter=parameter,
            value=graph,
        )
    return graph


def _list_measured_nodes(graph: Graph) -> list[str]:
    latent = graph.roles.get("latent", ())
    return [node for node in graph.nodes if node not in latent]


def _iter_all_independences(graph: Graph, nodes: list[str]) -> Iterator[Independence]:
    for x, y in combinations(nodes, 2):
        remaining_nodes = [node for node in nodes if node not in (x, y)]
        for set_size in range(len(remaining_nodes) + 1):
            for conditioning_set in combinations(remaining_nodes, set_size):
                if graph.d_separated(x, y, conditioning_set):
                    yield Independence(x, y, conditioning_set)


def _iter_minimal_independences(graph: Graph, nodes: list[str]) -> Iterator[Independence]:
    """Yield one statement with a minimal conditioning set for each separable pair.

    If any set separates a pair, its ancestors do, and redundant ones can be removed one at a time.
    """
    parents = {node: sorted(graph.parents(node)) for node in graph.nodes}
    # In a DAG, the parents of x and y suffice to separate them.
    needs_ancestors, measured = graph.kind != "dag" or len(nodes) < len(graph.nodes), set(nodes)
    for x, y in combinations(nodes, 2):
        if graph.adjacent(x, y):
            continue
        ancestors = [x, y]
        for node in ancestors if needs_ancestors else (x, y):
            ancestors.extend([parent for parent in parents[node] if parent not in ancestors])
        conditioning_set = [node for node in ancestors[2:] if node in measured]
        if not graph.d_separated(x, y, conditioning_set):
            continue
        for node in conditioning_set[::-1]:
            reduced_set = [member for member in conditioning_set if member != node]
            if graph.d_separated(x, y, reduced_set):
                conditioning_set = reduced_set
        yield Independence(x, y, tuple(sorted(conditioning_set)))
