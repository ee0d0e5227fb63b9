"""The graph that the workbench user draws or pastes, and its check against the table."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from equiclass.checking.check import check_graph
from equiclass.checking.result import GraphCheck
from equiclass.graphs.dagitty import check_unambiguous, format_statements, parse_dagitty
from equiclass.graphs.graph import Graph
from equiclass.graphs.skeleton import ARROW, TAIL
from equiclass.lab.state import validate_graph_size
from equiclass.views.graph_check_report import mark_failures
from equiclass.views.graph_view import GraphView, ViewLayout, build_graph_view
from equiclass.views.view_model import GraphViewModel, add_nodes

_DISCOVERY_ONLY_OPTIONS = ("columns", "hidden")
"""The options of `discover` that are not passed to `check_graph`."""


def parse_own_graph(text: str) -> Graph:
    """Return the graph of `text`, which is never read as a path."""
    check_unambiguous(text)
    parsed_graph = parse_dagitty(text)
    validate_graph_size(len(parsed_graph.nodes), len(parsed_graph.edges))
    return Graph.parse(text)


def toggle_arrow(text: str, a: str, b: str) -> str:
    """Return `text` without the arrow from `a` to `b`, or with it in place of the pair's edge."""
    parsed_graph = parse_dagitty(text)
    edges = [edge for edge in parsed_graph.edges if {*edge[:2]} != {a, b}]
    if {(a, b, TAIL, ARROW), (b, a, ARROW, TAIL)}.isdisjoint(parsed_graph.edges):
        edges.append((a, b, TAIL, ARROW))
    isolated_nodes = sorted(parsed_graph.nodes.union((a, b)).difference(*(e[:2] for e in edges)))
    return "\n".join(format_statements(isolated_nodes, edges, parsed_graph.roles))


def select_check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `check_graph` among the `options` of `discover`."""
    return {key: value for key, value in options.items() if key not in _DISCOVERY_ONLY_OPTIONS}


def run_check(text: str, path: Path, options: Mapping[str, Any]) -> GraphCheck:
    """Check the graph of `text` against the table at `path`, given the `options` of `discover`."""
    return check_graph(parse_own_graph(text), path, **select_check_options(options))


def build_own_view(
    text: str, variables: Iterable[str], check: GraphCheck | None, layout: ViewLayout | None
) -> GraphView:
    """Draw the graph of `text` with all `variables`, and with the rejected tests of `check`."""
    if check:
        return build_graph_view(*mark_failures(check, variables), layout)
    graph = add_nodes(parse_own_graph(text), variables) if text.strip() else Graph(variables)
    view_model = GraphViewModel(graph)
    return build_graph_view(view_model, view_model.list_edges(), previous=layout)
