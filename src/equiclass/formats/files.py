"""Reading and writing of graph and knowledge files, with format detection."""

import io
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from equiclass.choices import GraphReadFormat, GraphWriteFormat
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, TooLargeError, validate_choice
from equiclass.formats import (
    bif,
    bnlearn,
    dagitty,
    dot_graphml,
    edge_lists,
    gml,
    json_graphs,
    matrices,
    tetrad,
)
from equiclass.formats.content_detection import is_data_text
from equiclass.formats.output import PathLike, write_text
from equiclass.graphs.dagitty import MAX_CHARACTER_COUNT
from equiclass.graphs.graph import Graph
from equiclass.tables.encoding import detect_encoding
from equiclass.tables.suffixes import has_binary_suffix

READERS: dict[str, Callable[[str], Graph]] = {
    "dagitty": Graph.parse,
    "tetrad": tetrad.read_tetrad,
    "edges": edge_lists.read_edge_list,
    "bnlearn": bnlearn.read_bnlearn,
    "json": json_graphs.read_json,
    "bif": bif.read_bif,
    "gr": edge_lists.read_gr,
    **{name: partial(matrices.read_matrix, convention=name) for name in matrices.READ_CONVENTIONS},
}
WRITERS: dict[str, Callable[[Graph], str]] = {
    "dagitty": dagitty.write_dagitty,
    "tetrad": tetrad.write_tetrad,
    "edges": edge_lists.write_edge_list,
    "bnlearn": bnlearn.write_bnlearn,
    "json": json_graphs.write_json,
    "dot": dot_graphml.write_dot,
    "gml": gml.write_gml,
    "graphml": dot_graphml.write_graphml,
    **{name: partial(matrices.write_matrix, convention=name) for name in matrices.CONVENTIONS},
}
_FORMAT_BY_SUFFIX: dict[str, GraphWriteFormat] = {
    "": "dagitty",
    ".txt": "dagitty",
    ".dag": "dagitty",
    ".dagitty": "dagitty",
    ".csv": "edges",
    ".json": "json",
    ".dot": "dot",
    ".gv": "dot",
    ".gml": "gml",
    ".graphml": "graphml",
}
_FORMAT_SIGNATURES = {
    "tetrad": r"Graph Nodes:",
    "bif": r"(?s)(\s|//[^\n]*|/\*.*?\*/)*+network\s++(\"[^\"]*\"|\S+)\s*\{\s*(\}|property)",
    "json": r'\{\s*"[^"]*"\s*:',
    "bnlearn": r"\[",
    "edges": r'(?i)"?(cause|from)"?\s*[,;\t]\s*"?(effect|to)"?\s*([,;\t\n]|$)',
}
_DAGITTY_TOKENS = ("->", "<-", "--", "-@", "{")
_GRAPH_TOKENS = (*_DAGITTY_TOKENS, "[", "\n")


def read_graph(source: PathLike | Graph, format: GraphReadFormat | None = None) -> Graph:
    """Read a graph from text, a file or standard input.

    Parameters
    ----------
    source : str, os.PathLike or Graph
        Graph text, the path of a graph file or saved result, or "-" for standard input.
        A `Graph` is returned unchanged.
    format : str, optional
        One of "dagitty", "tetrad", "edges", "bnlearn", "json", "bif" and "gr", or a matrix
        convention of `equiclass.formats.from_matrix`. By default it is detected from the suffix
        and the content. A matrix always needs its convention.

    Returns
    -------
    Graph
        The parsed graph.

    Raises
    ------
    InputError
        If `source` cannot be read or parsed, or `format` is unknown or cannot be detected.
    TooLargeError
        If the text or the graph exceeds a size limit.

    Examples
    --------
    >>> import equiclass as eq
    >>> graph = eq.read_graph("[A][B][C|A:B]")
    >>> sorted(graph.directed)
    [('A', 'C'), ('B', 'C')]
    """
    if isinstance(source, Graph):
        return source
    text, suffix = read_graph_text(source)
    try:
        return _parse_graph(text, format or _detect_format(text, suffix))
    except InputError:
        may_be_data = format not in ("edges", "json", "gr") and suffix != ".gr"
        if may_be_data and is_data_text(text):
            raise _build_data_table_error(source) from None
        raise


def _build_data_table_error(source: PathLike) -> InputError:
    return InputError(
        "This is a table of data, not a graph. To find its graph, run `equiclass discover FILE`.",
        parameter="source",
        value=source,
    )


def _parse_graph(text: str, format: str) -> Graph:
    if format in WRITERS.keys() - READERS.keys():
        raise InputError(
            f"Graphs can be written as {format}, but not read from it.",
            parameter="format",
            value=format,
        )
    validate_choice("format", format, READERS)
    return READERS[format](text)


def read_graph_text(source: PathLike) -> tuple[str, str]:
    """Return the graph text in `source`, a path or literal text, and the file's suffix.

    The suffix is empty for literal text.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Expected a graph, its text or a path, not {type(source).__name__}.",
            parameter="source",
            value=source,
        )
    if isinstance(source, str) and source != "-" and not os.path.exists(os.path.expanduser(source)):
        suffix = os.path.splitext(source)[1].lower()
        is_path = suffix in (".txt", ".csv", ".json") and " " not in source
        if is_path or not any(token in source for token in _GRAPH_TOKENS):
            raise InputError(
                f"{source[:200]!r} is neither a file nor graph text such as 'A -> B'.",
                parameter="source",
                value=source,
            )
        return _check_text_length(source), ""
    if has_binary_suffix(Path(source)):
        raise _build_data_table_error(source)
    return _read_text(source), Path(source).suffix.lower()


def _detect_format(text: str, suffix: str) -> str:
    if suffix in (".gr", ".bif"):
        return suffix[1:]
    if _FORMAT_BY_SUFFIX.get(suffix, "dagitty") != "dagitty":
        return _FORMAT_BY_SUFFIX[suffix]
    prefix = text.lstrip()[:1000]
    matching_formats = (
        format for format, signature in _FORMAT_SIGNATURES.items() if re.match(signature, prefix)
    )
    format = next(matching_formats, "edges" if suffix == ".tsv" else "dagitty")
    if format == "dagitty" and not any(token in text for token in _DAGITTY_TOKENS):
        # The dagitty parser would read a table or a matrix as a list of isolated nodes.
        raise InputError(
            'The format of the graph is unknown. Name it, as in `format="causal-learn"`.',
            parameter="format",
        )
    return format


def _read_text(path: PathLike) -> str:
    try:
        name = sys.stdin.fileno() if path == "-" else os.path.expanduser(path)
        with open(name, "rb", closefd=path != "-") as file:
            content = _check_text_length(file.read(MAX_CHARACTER_COUNT + 1))
        return io.TextIOWrapper(io.BytesIO(content), detect_encoding(content)).read()
    except UnicodeError:
        raise InputError(f"Can't read {os.fspath(path)!r}: it is not UTF-8 text.") from None
    except OSError as error:
        raise InputError(f"Can't read {os.fspath(path)!r}: {error.strerror}.") from None


def _check_text_length[Text: (bytes, str)](text: Text) -> Text:
    if len(text) > MAX_CHARACTER_COUNT:
        raise TooLargeError(f"The text exceeds the limit of {MAX_CHARACTER_COUNT:,} characters.")
    return text


def graph_text(graph: Graph, format: GraphWriteFormat = "dagitty") -> str:
    """Return a graph as text in a given format.

    Parameters
    ----------
    graph : Graph
        The graph to serialize.
    format : str, default "dagitty"
        One of "dagitty", "tetrad", "edges", "bnlearn", "json", "dot", "gml" and "graphml", or a
        matrix convention of `to_matrix`.

    Returns
    -------
    str
        The text that `write_graph` would write.

    Raises
    ------
    InputError
        If `graph` is not a `Graph`, or `format` is unknown or cannot represent a name or an edge.
    TooLargeError
        If `format` is a matrix convention and `graph` has more than 4,000 nodes.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.formats import graph_text
    >>> graph_text(eq.Graph.parse("A -> B; C"), "bnlearn").strip()
    '[A][B|A][C]'
    """
    validate_choice("format", format, WRITERS)
    if not isinstance(graph, Graph):
        raise InputError(
            f"Expected a Graph, such as `result.graph`, not {type(graph).__name__}.",
            parameter="graph",
            value=graph,
        )
    return WRITERS[format](graph)


def write_graph(graph: Graph, path: PathLike, format: GraphWriteFormat | None = None) -> None:
    """Write a graph to a file, replacing any existing file atomically.

    Parameters
    ----------
    graph : Graph
        The graph to write.
    path : str or os.PathLike
        The output file.
    format : str, optional
        A format of `equiclass.formats.graph_text`. By default the suffix of `path` selects it:
        "dagitty" for .txt, .dag, .dagitty or none, "edges" for .csv, "json" for .json, "dot"
        for .dot or .gv, "gml" for .gml, and "graphml" for .graphml.

    Raises
    ------
    InputError
        If the format is unknown or cannot represent `graph`, or `path` cannot be written.
    TooLargeError
        If `format` is a matrix convention and `graph` has more than 4,000 nodes.

    Examples
    --------
    >>> import equiclass as eq
    >>> import tempfile
    >>> graph = eq.Graph.parse("A -> B -- C")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     eq.write_graph(graph, f"{directory}/graph.json")
    ...     eq.read_graph(f"{directory}/graph.json") == graph
    True
    """
    format = format or _FORMAT_BY_SUFFIX.get(Path(path).suffix.lower())
    if format is None:
        raise InputError(
            f"The suffix of {os.fspath(path)!r} names no graph format. Choose one with "
            f"`format=`: {', '.join(WRITERS)}.",
            parameter="path",
            value=path,
        )
    write_text(path, graph_text(graph, format))


def read_knowledge(path: PathLike) -> Knowledge:
    """Read prior knowledge from a file.

    Parameters
    ----------
    path : str or os.PathLike
        A file in Tetrad's knowledge format, or JSON with the arguments of `Knowledge`.
        "-" is standard input.

    Returns
    -------
    Knowledge
        The parsed knowledge.

    Raises
    ------
    InputError
        If the file cannot be read or parsed.
    TooLargeError
        If the file exceeds the size limit for text.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from equiclass.formats import read_knowledge
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "knowledge.json")
    ...     _ = path.write_text('{"required": [["A", "B"]]}')
    ...     sorted(read_knowledge(path).required)
    [('A', 'B')]
    """
    return parse_knowledge(_read_text(path))


def parse_knowledge(text: str) -> Knowledge:
    """Return the knowledge in `text`, which is JSON or in Tetrad's format."""
    if text.lstrip().startswith(("{", "[")):
        return json_graphs.read_json_knowledge(text)
    return tetrad.read_tetrad_knowledge(text)
