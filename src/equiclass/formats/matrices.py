"""Conversion between graphs and adjacency matrices.

Libraries differ in their edge codes and even in the matrix's orientation, so the caller always
names the convention.
"""

from collections.abc import Sequence
from itertools import dropwhile

import numpy as np
from numpy.typing import ArrayLike

from equiclass.choices import MatrixConvention, MatrixReadConvention
from equiclass.errors import (
    InputError,
    TooLargeError,
    format_list,
    validate_choice,
    validate_parameter,
)
from equiclass.formats.edge_lists import parse_csv_rows
from equiclass.formats.output import format_csv
from equiclass.formats.validation import check_csv_names
from equiclass.graphs.graph import EDGE_TYPES, Graph
from equiclass.jit import Int8Matrix
from equiclass.tables.header import MAX_VARIABLES, check_unique_names

MAX_WRITTEN_NODES = 4_000
"""The maximum number of nodes in a matrix that is written as text."""


EdgeCodes = dict[str, tuple[int, int]]
CONVENTIONS: dict[MatrixConvention, EdgeCodes] = {
    "adjacency": {"directed": (1, 0), "undirected": (1, 1)},
    "causal-learn": dict(zip(EDGE_TYPES, [(-1, 1), (-1, -1), (1, 1), (2, 1), (2, 2), (2, -1)])),
    "pcalg-cpdag": {"directed": (0, 1), "undirected": (1, 1)},
    "pcalg-pag": dict(zip(EDGE_TYPES, [(2, 3), (3, 3), (2, 2), (2, 1), (1, 1), (3, 1)])),
    "gadjid": {"directed": (1, 0), "undirected": (2, 2)},
    "flopsearch": {"directed": (1, 0), "undirected": (2, 2)},
}
"""By convention and edge type, the entries `(M[a, b], M[b, a])` of an edge from a to b."""
_WEIGHTED_CONVENTIONS: dict[MatrixReadConvention, EdgeCodes] = {
    "weights": {"directed": (1, 0)},
    "lingam": {"directed": (0, 1)},
}
"""The read-only conventions, in which 1 represents any nonzero weight."""
READ_CONVENTIONS = CONVENTIONS | _WEIGHTED_CONVENTIONS


def to_matrix(
    graph: Graph, convention: MatrixConvention, nodes: Sequence[str] | None = None
) -> Int8Matrix:
    """Convert a graph to an adjacency matrix.

    Parameters
    ----------
    graph : Graph
        The graph to convert.
    convention : str
        The edge codes: "adjacency", "causal-learn", "pcalg-cpdag", "pcalg-pag", "gadjid" or
        "flopsearch".
    nodes : sequence of str, optional
        The order of the rows and columns; by default the sorted `graph.nodes`.

    Returns
    -------
    numpy.ndarray of shape (node_count, node_count)
        The matrix, with dtype int8.

    Raises
    ------
    InputError
        If `convention` is unknown or cannot represent an edge, or `nodes` is not a permutation
        of `graph.nodes`.
    TooLargeError
        If `graph` has more than 20,000 nodes.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.formats import to_matrix
    >>> to_matrix(eq.Graph.parse("A -> B"), "adjacency").tolist()
    [[0, 1], [0, 0]]
    """
    validate_choice("convention", convention, CONVENTIONS)
    codes = CONVENTIONS[convention]
    nodes = graph.nodes if nodes is None else list(nodes)
    is_permutation = sorted(nodes) == list(graph.nodes)
    validate_parameter("nodes", nodes, is_permutation, "a permutation of the graph's nodes")
    if len(nodes) > MAX_VARIABLES:
        raise TooLargeError(
            f"A matrix has a limit of {MAX_VARIABLES:,} nodes; got {len(nodes):,}.",
            parameter="graph",
            value=graph,
        )
    index_by_node = dict(zip(nodes, range(len(nodes))))
    matrix = np.zeros((len(nodes), len(nodes)), np.int8)
    for a, b, edge_type in graph.edges:
        i, j = index_by_node[a], index_by_node[b]
        if edge_type not in codes or matrix[i, j] or matrix[j, i]:
            description = "second" if edge_type in codes else edge_type.replace("_", " ")
            raise InputError(
                f"A {convention} matrix can't represent the {description} edge of {a} and {b}.",
                parameter="convention",
                value=convention,
            )
        matrix[i, j], matrix[j, i] = codes[edge_type]
    return matrix


def from_matrix(
    matrix: ArrayLike, convention: MatrixReadConvention, nodes: Sequence[str] | None = None
) -> Graph:
    """Convert an adjacency matrix to a graph.

    Parameters
    ----------
    matrix : array-like or pandas.DataFrame of shape (node_count, node_count)
        The matrix. A frame's labelled rows are matched to its columns by name.
    convention : str
        A convention of `to_matrix`, or "weights" (a nonzero weight in the cause's row) or
        "lingam" (a nonzero weight in the effect's row).
    nodes : sequence of str, optional
        The node names; by default a frame's columns, or else X0, X1 and so on.

    Returns
    -------
    Graph
        The graph that `matrix` encodes.

    Raises
    ------
    InputError
        If `convention` is unknown, `matrix` is not square and numeric, the names do not match
        it, a pair of entries encodes no edge, or there is a directed cycle.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.formats import from_matrix
    >>> from_matrix([[0, 1], [0, 0]], "adjacency", ["A", "B"]) == eq.Graph.parse("A -> B")
    True
    """
    validate_choice("convention", convention, READ_CONVENTIONS)
    try:
        cells = np.asarray(matrix, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The matrix must have numeric rows of equal length: {error}",
            parameter="matrix",
            value=matrix,
        ) from None
    if cells.ndim != 2 or cells.shape[0] != cells.shape[1]:
        raise InputError(
            f"The matrix must be square, but its shape is {cells.shape}.",
            parameter="matrix",
            value=matrix,
        )
    row_labels, column_labels = getattr(matrix, "index", None), getattr(matrix, "columns", None)
    if row_labels is not None and column_labels is not None:
        row_names, column_names = list(map(str, row_labels)), list(map(str, column_labels))
        cells = cells[_match_rows_to_columns(row_names, column_names)]
    if convention in _WEIGHTED_CONVENTIONS:
        cells = np.abs(np.sign(cells))
    if nodes is None:
        nodes = getattr(matrix, "columns", [f"X{i}" for i in range(len(cells))])
    names = list(map(str, nodes))
    if len(names) != len(cells):
        raise InputError(
            f"The matrix has {len(cells)} rows, but {len(names)} names.",
            parameter="nodes",
            value=nodes,
        )
    check_unique_names(names)
    marks = _build_marks_by_codes(convention)
    edges = []
    for i, j in np.argwhere(np.triu((cells != 0) | (cells.T != 0))).tolist():
        if i == j or (pair := (cells[i, j], cells[j, i])) not in marks:
            message = (
                f"The cells of {names[i]} and {names[j]} hold {cells[i, j]:g} and "
                f"{cells[j, i]:g}, which is no edge in the convention {convention}."
            )
            if convention == "adjacency" and i != j:
                message += (
                    " For weights, use the convention weights if the row is the cause, or lingam "
                    "if it is the effect."
                )
            raise InputError(message, parameter="matrix", value=matrix)
        edges.append((names[i], names[j], *marks[pair]))
    return Graph.from_marked_edges(names, edges)


def _build_marks_by_codes(
    convention: MatrixReadConvention,
) -> dict[tuple[float, float], tuple[int, int]]:
    """Return the marks at a and b for each valid pair of entries `(M[a, b], M[b, a])`."""
    marks: dict[tuple[float, float], tuple[int, int]] = {}
    for edge_type, (forward_code, backward_code) in READ_CONVENTIONS[convention].items():
        source_mark, target_mark = EDGE_TYPES[edge_type]
        marks[forward_code, backward_code] = source_mark, target_mark
        marks[backward_code, forward_code] = target_mark, source_mark
    if convention == "gadjid":  # gadjid also accepts a 2 in only one entry
        marks[2, 0] = marks[0, 2] = EDGE_TYPES["undirected"]
    return marks


def _match_rows_to_columns(row_names: list[str], column_names: list[str]) -> list[int]:
    """Return the index of the row that matches each of `column_names`.

    Rows that are merely numbered keep their order.
    """
    if sorted(row_names) == sorted(column_names):
        index_by_name = {name: index for index, name in enumerate(row_names)}
        return [index_by_name[name] for name in column_names]
    if not all(map(str.isdecimal, row_names)):
        raise InputError(
            f"The row names of the matrix ({format_list(row_names, 6)}) differ from its column "
            f"names ({format_list(column_names, 6)}).",
            parameter="matrix",
            value=row_names,
        )
    return list(range(len(row_names)))


def read_matrix(text: str, convention: MatrixReadConvention) -> Graph:
    """Parse a CSV matrix in `convention`, with optional column names and row names."""
    rows = _trim_padding(parse_csv_rows(text))
    if not rows:
        return Graph([])
    for row in rows[1:]:
        if len(row) != len(rows[-1]) or not all(map(_is_float, set(row[1:]))):
            raise InputError(f"The matrix row {format_list(row, 6)} is not a full row of numbers.")
    has_header = rows[0][0] == "" or not _is_float(rows[0][-1]) or len(rows) != len(rows[0])
    if not has_header:
        return from_matrix(rows, convention)
    body = rows[1:]
    names = rows[0][1:] if len(rows[0]) == len(body) + 1 else rows[0]
    if all(len(row) == len(names) + 1 for row in body):
        row_indices = _match_rows_to_columns([row[0] for row in body], names)
        body = [body[index][1:] for index in row_indices]
    return from_matrix(body, convention, names)


def _trim_padding(rows: list[list[str]]) -> list[list[str]]:
    """Return `rows` without the title rows above the matrix and trailing empty cells."""
    for row in rows:
        while not row[-1]:
            row.pop()
    width = len(rows[-1]) if rows else 0
    return list(dropwhile(lambda row: len(row) < width - 1, rows))


def _is_float(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def write_matrix(graph: Graph, convention: MatrixConvention) -> str:
    """Return `graph` as a CSV matrix in `convention`, with column names and row names."""
    if len(graph.nodes) > MAX_WRITTEN_NODES:
        raise TooLargeError(
            f"A matrix file has a limit of {MAX_WRITTEN_NODES:,} nodes; got {len(graph.nodes):,}.",
            parameter="graph",
            value=graph,
        )
    check_csv_names(graph)
    rows = to_matrix(graph, convention).tolist()
    return format_csv([("", *graph.nodes), *((node, *row) for node, row in zip(graph.nodes, rows))])
