"""Plain-text formatting of equivalence classes, experiment plans and graph comparisons."""

from contextlib import suppress
from dataclasses import asdict

from equiclass.diagnostics.metrics import Comparison
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.experiment_plan import ExperimentPlan
from equiclass.equivalence.independences import independences
from equiclass.equivalence.size_format import (
    format_class_size,
    format_dag_count,
    is_size_abbreviated,
)
from equiclass.errors import TooLargeError, format_list
from equiclass.graphs.graph import Graph
from equiclass.views.text import (
    escape_control_characters,
    format_bullets,
    format_class_headline,
    format_count,
    format_isolated_nodes,
    format_sections,
    format_table,
    format_typed_edge,
)

_MAX_STATEMENT_COUNT = 100_000
"""The maximum number of node pairs whose independence statements are printed."""


def format_class(equivalence_class: EquivalenceClass, include_shares: bool) -> str:
    """Return the class size, the directed edges with reasons, and the undirected edges.

    If `include_shares` is true, each undirected edge shows the fraction of members that orient it
    from left to right.
    """
    graph, lines = equivalence_class.graph, format_class_headline(equivalence_class)
    with suppress(TooLargeError):  # the headline then has an upper bound
        if is_size_abbreviated(equivalence_class.size):
            lines.append(f"Exactly {equivalence_class.size}")
    directed_rows = [
        [f"{a} -> {b}", equivalence_class.why(a, b)] for a, b in sorted(graph.directed)
    ]
    undirected_rows = [[f"{a} -- {b}"] for a, b in sorted(graph.undirected)]
    if include_shares:
        for row, ((a, b), share) in zip(undirected_rows, equivalence_class.shares().items()):
            fraction_suffix = f" ({share})" if share.denominator < 10**6 else ""
            row.append(f"{a} -> {b} in {float(share):.1%} of the DAGs{fraction_suffix}")
    lines += format_sections(
        ("Arrows", format_table(directed_rows)),
        ("Undirected edges", format_table(undirected_rows)),
        ("No edges", format_isolated_nodes(graph)),
    )
    return "\n".join(lines)


def format_mag_count(ancestral_class: AncestralClass) -> str:
    """Return the class size as a phrase such as "4 MAGs", or say that it is too large."""
    try:
        size = ancestral_class.size
    except TooLargeError:
        return "Too many MAGs to count"
    return f"{format_class_size(size)} {'MAG' if size == 1 else 'MAGs'}"


def format_ancestral_class(ancestral_class: AncestralClass) -> str:
    """Return the number of MAGs and the edges of the PAG with their reasons."""
    graph = ancestral_class.graph
    edge_rows = [
        [format_typed_edge(a, b, edge_type), ancestral_class.why(a, b)]
        for a, b, edge_type in graph.edges
    ]
    lines = format_sections(
        ("Edges of the PAG", format_table(edge_rows)), ("No edges", format_isolated_nodes(graph))
    )
    headline = f"{format_mag_count(ancestral_class)} in the class, allowing unmeasured confounders."
    return "\n".join([headline, *lines])


def format_graph_line(graph: Graph) -> str:
    """Return `graph` as one line in `Graph.parse` syntax, with control characters escaped."""
    return escape_control_characters(graph.one_line)


def format_independences(graph: Graph, second_graph: Graph | None = None) -> list[str]:
    """Return one line per conditional independence that `graph` implies.

    If `second_graph` is given, list only the statements that hold in exactly one of the two graphs.
    Raise `TooLargeError` if the node pairs exceed `_MAX_STATEMENT_COUNT`.
    """
    if len(graph.nodes) ** 2 > 2 * _MAX_STATEMENT_COUNT:
        raise TooLargeError(
            f"{len(graph.nodes):,} nodes can imply over {_MAX_STATEMENT_COUNT:,} independences, "
            "too many to print. In Python, equiclass.independences yields them one by one."
        )
    if second_graph is None:
        return [escape_control_characters(str(statement)) for statement in independences(graph)]
    return [
        escape_control_characters(f"only in the {ordinal}: {statement}")
        for ordinal, source_graph, excluded_graph in (
            ("first", graph, second_graph),
            ("second", second_graph, graph),
        )
        for statement in independences(source_graph, but_not=excluded_graph)
    ]


def format_plan(plan: ExperimentPlan, class_size: int, max_target_count: int) -> str:
    """Return the best `max_target_count` targets and a set that identifies the DAG."""
    if not plan.ranking:
        return "The DAG is identified: no experiment is needed."
    rows = [["set", "worst case", "expected", ""]] + [
        [
            candidate.target,
            format_class_size(candidate.worst),
            format_class_size(candidate.expected),
            "" if candidate.exact else "(from a sample)",
        ]
        for candidate in plan.ranking[:max_target_count]
    ]
    experiment_count = format_count(len(plan.sufficient), "experiment")
    title = f"Sufficient to identify the DAG: {experiment_count}, one on each of"
    bullets = [format_list(plan.sufficient, len(plan.sufficient))]
    if not plan.smallest:
        bullets.append("A smaller set may exist, because the search exhausted its budget.")
    lines = format_sections(
        ("DAGs left after one experiment, best first", format_table(rows)),
        (title, format_bullets(bullets)),
    )
    return "\n".join([f"{format_dag_count(class_size)} remain.", *lines])


def format_comparison(comparison: Comparison) -> str:
    """Return a table of SHD, precision and recall, followed by any unmatched nodes."""
    rows = [["SHD", str(comparison.shd)]] + [
        [name.replace("_", " "), "n/a" if value is None else f"{value:.3f}"]
        for name, value in asdict(comparison).items()
        if name.endswith(("precision", "recall"))
    ]
    unmatched_lines = (
        format_bullets([format_list(comparison.unmatched)]) if comparison.unmatched else []
    )
    lines = format_sections(("In one graph only, so their edges count as errors", unmatched_lines))
    return "\n".join([*(line.strip() for line in format_table(rows)), *lines])
