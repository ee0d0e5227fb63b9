"""Graphs as edge lists: CSV with one edge per row, and the numbered .gr format.

A CSV row with only one name declares an isolated node.
"""

import csv
import io
import re

from equiclass.errors import InputError, TooLargeError, build_unknown_name_error
from equiclass.formats import tetrad
from equiclass.formats.output import format_csv
from equiclass.formats.validation import check_csv_names
from equiclass.graphs.dagitty import EDGE_SYMBOLS, MAX_EDGE_COUNT
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.tables.cells import unescape_formula
from equiclass.tables.header import HEAD_ROW_COUNT, detect_separator, split_rows

_ENDPOINT_HEADERS = (("cause", "effect"), ("from", "to"), ("source", "target"), ("parent", "child"))
_LAG_HEADERS = ("lag", "lags", "time_lag", "time lag", "delay", "tau")
_MARKS = EDGE_TYPES | tetrad.MARKS | {symbol: marks for marks, symbol in EDGE_SYMBOLS.items()}


def parse_csv_rows(text: str) -> list[list[str]]:
    """Return the stripped, unescaped cells of each non-blank row of the CSV `text`."""
    lines = io.StringIO(text).readlines()
    try:
        separator = "," if text.startswith(",") else detect_separator(lines[:HEAD_ROW_COUNT])
        rows = split_rows(lines, separator)
    except csv.Error as error:
        raise InputError(f"This is not valid CSV: {error}.") from None
    return [
        [unescape_formula(cell.strip()) for cell in row] for row in rows if "".join(row).strip()
    ]


def read_edge_list(text: str) -> Graph:
    """Parse a CSV edge list, whose header names the endpoints and optionally `type` and `lag`.

    An edge with a positive lag starts at a node such as "A at lag 1".
    """
    rows = parse_csv_rows(text)
    for header_index, row in enumerate(rows[:HEAD_ROW_COUNT]):
        header = [cell.lower() for cell in row]
        for source_key, target_key in _ENDPOINT_HEADERS:
            if source_key in header and target_key in header:
                records = [_to_record(row, header) for row in rows[header_index + 1 :]]
                return _build_graph(records, source_key, target_key)
    raise InputError(
        "An edge list needs the columns cause and effect, or from and to. For a matrix, name its "
        'convention, as in `format="causal-learn"`.',
        parameter="format",
    )


def _to_record(row: list[str], header: list[str]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise InputError(f"The row {row[:5]} has more cells than the header.")
    return dict(zip(header, row))


def _build_graph(records: list[dict[str, str]], source_key: str, target_key: str) -> Graph:
    nodes, edges = set(), []
    for record in records:
        a = record.get(source_key, "")
        b = record.get(target_key, "")
        edge_type = record.get("type", "directed")
        nodes |= {a, b}
        if a and b:
            if lag := _parse_lag(record):
                a = format_lagged_name(a, lag)
                nodes.add(a)
            if edge_type.lower() not in _MARKS:
                raise build_unknown_name_error(edge_type, EDGE_TYPES, "edge type")
            edges.append((a, b, *_MARKS[edge_type.lower()]))
    if source_key == "from" and records and "type" not in records[0]:
        # bnlearn's arcs list an undirected edge in both directions.
        pairs = {edge[:2] for edge in edges}
        undirected_marks = EDGE_TYPES["undirected"]
        edges = [(*edge[:2], *undirected_marks) if edge[1::-1] in pairs else edge for edge in edges]
    return Graph.from_marked_edges(nodes - {""}, edges)


def _parse_lag(record: dict[str, str]) -> int:
    """Return the number of steps by which an edge's source precedes its target; 0 if not given."""
    key = next((key for key in _LAG_HEADERS if key in record), "lag")
    text = record.get(key) or "0"
    if (match := re.fullmatch(r"(\d{1,9})(\.0*)?", text)) is None:
        raise InputError(
            f"The column {key!r} must hold the whole number of steps, at least 0, by which each "
            f"cause precedes its effect; got {text!r}.",
            value=text,
        )
    return int(match[1])


def read_gr(text: str) -> Graph:
    """Parse .gr text: node and edge counts, then undirected edges of nodes numbered from 1."""
    tokens = text.split()
    has_counts = len(tokens) >= 2 and all(
        token.isdecimal() and len(token) < 10 for token in tokens[:2]
    )
    if not has_counts or len(tokens) != 2 + 2 * int(tokens[1]):
        raise InputError("A .gr file holds its counts of nodes and edges, then that many pairs.")
    if int(tokens[0]) > MAX_EDGE_COUNT:
        raise TooLargeError(f"The graph exceeds the limit of {MAX_EDGE_COUNT:,} nodes.")
    nodes = map(str, range(1, int(tokens[0]) + 1))
    return Graph(nodes, undirected=list(zip(tokens[2::2], tokens[3::2])))


def write_edge_list(graph: Graph) -> str:
    """Return `graph` as CSV: columns cause and effect for a DAG, else from, to and type."""
    check_csv_names(graph)
    edges = graph.edges
    isolated_nodes = set(graph.nodes).difference(*(edge[:2] for edge in edges))
    rows = edges + [(node, "", "") for node in sorted(isolated_nodes)]
    if graph.kind == "dag":
        return format_csv([("cause", "effect"), *(row[:2] for row in rows)])
    return format_csv([("from", "to", "type"), *rows])
