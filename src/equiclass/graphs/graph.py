"""The public, immutable graph type."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from equiclass.errors import InputError, build_unknown_name_error, validate_parameter
from equiclass.graphs.d_separation import (
    SeparationState,
    build_separation_state,
    query_d_separation,
)
from equiclass.graphs.dagitty import MarkedEdge, format_statements, parse_dagitty
from equiclass.graphs.extension import find_extension
from equiclass.graphs.labelled_skeleton import LabelledSkeleton
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL, build_skeleton, find_cycle
from equiclass.jit import Int8Matrix, Int8Vector, Int32Matrix, Int32Vector

NamePair = tuple[str, str]

EDGE_TYPES = {
    "directed": (TAIL, ARROW),
    "undirected": (TAIL, TAIL),
    "bidirected": (ARROW, ARROW),
    "partially_directed": (CIRCLE, ARROW),
    "nondirected": (CIRCLE, CIRCLE),
    "partially_undirected": (CIRCLE, TAIL),
}
"""The marks at the first and second node of each edge type."""
MAX_REPR_LENGTH = 80
"""The maximum length of a `repr` that shows a whole value instead of a summary."""
_DIRECTED_EDGE_MARKS = np.array([EDGE_TYPES["directed"]], np.int8)


class Graph:
    """An immutable, hashable graph with named nodes and no directed cycle.

    Members that take or return node indices, half-edges, skeletons or marks serve the package's
    own algorithms. `equiclass.graphs.skeleton` defines that layout.

    Parameters
    ----------
    nodes : iterable of str
        The node names. They are converted to `str`, deduplicated and sorted.
    directed : iterable of (str, str), default ()
        The edges `a -> b`.
    undirected : iterable of (str, str), default ()
        The edges `a -- b`.
    **other_edges : iterable of (str, str)
        Edges of the types `bidirected` (`<->`), `partially_directed` (`@->`), `nondirected` (`@-@`)
        and `partially_undirected` (`@--`).

    Attributes
    ----------
    nodes : tuple of str
        The sorted node names.
    directed, undirected, bidirected : frozenset of (str, str)
        The edges of each type.
    edges : list of (str, str, str)
        All edges, with their types.
    kind : str
        "dag", "pdag", "admg", "mag" or "pag".
    roles : dict of str to frozenset of str
        The nodes that have each dagitty role.
    one_line : str
        The dagitty text on one line.

    Raises
    ------
    InputError
        If an edge has an unknown node or type, two edges conflict, or there is a directed cycle.

    Examples
    --------
    >>> import equiclass as eq
    >>> graph = eq.Graph("ABC", directed=[("A", "B"), ("C", "B")])
    >>> sorted(graph.parents("B"))
    ['A', 'C']
    >>> graph == eq.Graph.parse("A -> B <- C")
    True
    """

    __slots__ = ("_cached_values", "_labelled_skeleton", "_marks")
    _cached_values: dict[str, Any] | None
    _labelled_skeleton: LabelledSkeleton
    _marks: Int8Vector

    def __new__(
        cls,
        nodes: Iterable[str],
        directed: Iterable[NamePair] = (),
        undirected: Iterable[NamePair] = (),
        **other_edges: Iterable[NamePair],
    ) -> Self:
        """Validate the nodes and edges, and build the graph."""
        names = tuple(sorted(set(map(str, nodes))))
        index_by_name = dict(zip(names, range(len(names))))
        edges = {"directed": directed, "undirected": undirected, **other_edges}
        if unknown_types := edges.keys() - EDGE_TYPES.keys():
            raise build_unknown_name_error(min(unknown_types), EDGE_TYPES, "edge type")
        pairs = [_to_index_pairs(edges[key], index_by_name, key) for key in edges]
        marks_by_type = np.array([EDGE_TYPES[edge_type] for edge_type in edges], np.int8)
        endpoint_marks = marks_by_type.repeat(list(map(len, pairs)), 0)
        return cls.from_indices(names, np.concatenate(pairs), endpoint_marks)

    @classmethod
    def parse(cls, text: str) -> Graph:
        """Parse a graph from dagitty text.

        Parameters
        ----------
        text : str
            Text such as `A -> B <- C; C -- D`, with or without a header such as `dag { ... }`.

        Returns
        -------
        Graph
            The graph, with the roles and any `mag` or `pag` header of `text`.

        Raises
        ------
        InputError
            If `text` has a syntax error, conflicting edges or a directed cycle.
        TooLargeError
            If `text` exceeds the limit on characters, edges or nested braces.

        Examples
        --------
        >>> import equiclass as eq
        >>> eq.Graph.parse("A -> {B C}; C -- D").one_line
        'A -> B; A -> C; C -- D'
        """
        parsed_graph = parse_dagitty(text)
        graph = Graph.from_marked_edges(parsed_graph.nodes, parsed_graph.edges)
        kind = parsed_graph.kind if parsed_graph.kind in ("mag", "pag") else None
        roles = {role: frozenset(nodes) for role, nodes in parsed_graph.roles.items()}
        return graph.with_annotations(kind, roles) if kind or roles else graph

    def with_annotations(self, kind: str | None, roles: Mapping[str, frozenset[str]]) -> Graph:
        """Return the same edges with a declared kind and node roles.

        :meta private:

        Parameters
        ----------
        kind : {"mag", "pag"} or None
            The kind to report, or None to infer it from the marks.
        roles : mapping of str to frozenset of str
            The nodes that have each dagitty role.

        Returns
        -------
        Graph
            A graph that is equal to this one.
        """
        graph = _AnnotatedGraph.from_marks(self._labelled_skeleton, self._marks)
        graph._kind, graph._roles = kind, dict(roles)
        return graph

    @classmethod
    def from_marked_edges(cls, nodes: Iterable[str], edges: Sequence[MarkedEdge]) -> Self:
        """Build a graph from edges with explicit endpoint marks.

        :meta private:

        Parameters
        ----------
        nodes : iterable of str
            The node names.
        edges : sequence of (str, str, int, int)
            Each edge as `(a, b, mark at a, mark at b)`.

        Returns
        -------
        Graph
            The graph with those edges.

        Raises
        ------
        InputError
            If an edge has an unknown node, two edges conflict, or there is a directed cycle.
        """
        names = tuple(sorted(set(nodes)))
        index_by_name = dict(zip(names, range(len(names))))
        pairs = _to_index_pairs([edge[:2] for edge in edges], index_by_name, "edges")
        endpoint_marks = np.array([edge[2:] for edge in edges], np.int8).reshape(-1, 2)
        return cls.from_indices(names, pairs, endpoint_marks)

    @classmethod
    def from_indices(
        cls, names: tuple[str, ...], pairs: Int32Matrix, endpoint_marks: Int8Matrix | None = None
    ) -> Self:
        """Build a graph from pairs of node indices.

        :meta private:

        Parameters
        ----------
        names : tuple of str
            The sorted node names.
        pairs : numpy.ndarray of shape (edge count, 2)
            The indices in `names` of the endpoints of each edge.
        endpoint_marks : numpy.ndarray of shape (edge count, 2), default None
            The marks at those endpoints. By default each pair `(a, b)` is `a -> b`.

        Returns
        -------
        Graph
            The graph with those edges.

        Raises
        ------
        InputError
            If two edges conflict, or there is a directed cycle.
        """
        if endpoint_marks is None:
            endpoint_marks = _DIRECTED_EDGE_MARKS.repeat(len(pairs), 0)
        skeleton, half_edges = build_skeleton(len(names), pairs)
        source, neighbour = skeleton.source, skeleton.neighbour
        if np.count_nonzero((neighbour[1:] == neighbour[:-1]) & (source[1:] == source[:-1])):
            pairs, endpoint_marks = _merge_duplicate_edges(names, pairs, endpoint_marks)
            skeleton, half_edges = build_skeleton(len(names), pairs)
        marks = np.zeros(2 * len(pairs), np.int8)
        if np.count_nonzero(endpoint_marks):
            marks[half_edges] = endpoint_marks[:, 1]
            marks[skeleton.reverse_half_edge[half_edges]] = endpoint_marks[:, 0]
        labelled_skeleton = LabelledSkeleton(names, skeleton)
        check_acyclic(labelled_skeleton, marks)
        return cls.from_marks(labelled_skeleton, marks)

    @classmethod
    def from_marks(cls, labelled_skeleton: LabelledSkeleton, marks: Int8Vector) -> Self:
        """Wrap an array of marks as a graph, without validation.

        :meta private:

        Parameters
        ----------
        labelled_skeleton : LabelledSkeleton
            The node names and adjacencies.
        marks : numpy.ndarray
            The mark at the target of each half-edge. The array becomes read-only.

        Returns
        -------
        Graph
            A graph that shares memory with both arguments.
        """
        graph = object.__new__(cls)
        marks.setflags(write=False)
        graph._labelled_skeleton = labelled_skeleton
        graph._marks = marks
        graph._cached_values = None
        return graph

    @property
    def labelled_skeleton(self) -> LabelledSkeleton:
        """The node names and adjacencies.

        :meta private:
        """
        return self._labelled_skeleton

    @property
    def marks(self) -> Int8Vector:
        """The read-only array of the mark at the target of each half-edge.

        :meta private:
        """
        return self._marks

    @property
    def nodes(self) -> tuple[str, ...]:
        """The node names, sorted."""
        return self._labelled_skeleton.nodes

    @property
    def directed(self) -> frozenset[NamePair]:
        """The pair `(cause, effect)` of each directed edge."""
        return self.get_edges("directed")

    @property
    def directed_edges(self) -> Int32Matrix:
        """The directed edges as rows `(parent, child)` of node indices.

        :meta private:
        """
        half_edges, skeleton = self.get_half_edges("directed"), self._labelled_skeleton.skeleton
        return np.column_stack([skeleton.source[half_edges], skeleton.neighbour[half_edges]])

    @property
    def undirected(self) -> frozenset[NamePair]:
        """The undirected edges, each as one sorted pair of names."""
        return self.get_edges("undirected")

    @property
    def bidirected(self) -> frozenset[NamePair]:
        """The bidirected edges, each as one sorted pair of names."""
        return self.get_edges("bidirected")

    def get_edges(self, edge_type: str) -> frozenset[NamePair]:
        """Return the edges of one type.

        :meta private:

        Parameters
        ----------
        edge_type : str
            "directed", "undirected", "bidirected", "partially_directed", "nondirected" or
            "partially_undirected".

        Returns
        -------
        frozenset of (str, str)
            The first and second node of each edge. The pair of a symmetric edge is sorted.
        """
        cache: dict[str, frozenset[NamePair]] = self._get_cache()
        if edge_type not in cache:
            half_edges = self.get_half_edges(edge_type)
            cache[edge_type] = frozenset(self._labelled_skeleton.get_name_pairs(half_edges))
        return cache[edge_type]

    def get_half_edges(self, edge_type: str) -> Int32Vector:
        """Return one half-edge per edge of one type.

        :meta private:

        Parameters
        ----------
        edge_type : str
            "directed", "undirected", "bidirected", "partially_directed", "nondirected" or
            "partially_undirected".

        Returns
        -------
        numpy.ndarray
            The half-edge from the first node of each edge to its second node.
        """
        source_mark, target_mark = EDGE_TYPES[edge_type]
        skeleton = self._labelled_skeleton.skeleton
        source_marks = self._marks[skeleton.reverse_half_edge]
        is_selected = (source_marks == source_mark) & (self._marks == target_mark)
        if source_mark == target_mark:
            is_selected &= skeleton.source < skeleton.neighbour
        half_edges: Int32Vector = is_selected.nonzero()[0].astype(np.int32)
        return half_edges

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        """All edges as `(first, second, type)`, ordered by type and then by name."""
        marks = set(self._marks.tobytes())
        return [
            (a, b, edge_type)
            for edge_type, type_marks in EDGE_TYPES.items()
            if marks.issuperset(type_marks)
            for a, b in self._labelled_skeleton.get_name_pairs(self.get_half_edges(edge_type))
        ]

    @property
    def kind(self) -> str:
        """The graph type: "dag", "pdag", "admg", "mag" or "pag".

        A "dag" has directed edges only, a "pdag" also undirected edges, an "admg" bidirected edges,
        and a "pag" circle marks. A graph without circles that was parsed from text with the header
        `mag` or `pag` has that kind.
        """
        marks = self._marks
        if np.count_nonzero(marks == CIRCLE):
            return "pag"
        arrowhead_count = np.count_nonzero(marks)
        reverse_half_edge = self._labelled_skeleton.skeleton.reverse_half_edge
        if arrowhead_count and np.count_nonzero(marks & marks[reverse_half_edge]):
            return "admg"
        return "dag" if 2 * arrowhead_count == len(marks) else "pdag"

    @property
    def roles(self) -> dict[str, frozenset[str]]:
        """The nodes that have each dagitty role, such as "exposure" or "latent"."""
        return {}

    def parents(self, node: str) -> frozenset[str]:
        """Return the nodes that have a directed edge into `node`.

        Parameters
        ----------
        node : str
            The name of a node.

        Returns
        -------
        frozenset of str
            The names of the parents.

        Raises
        ------
        InputError
            If `node` is not in the graph.
        """
        return self._select_neighbours(node, ARROW, TAIL)

    def children(self, node: str) -> frozenset[str]:
        """Return the nodes that have a directed edge from `node`.

        Parameters
        ----------
        node : str
            The name of a node.

        Returns
        -------
        frozenset of str
            The names of the children.

        Raises
        ------
        InputError
            If `node` is not in the graph.
        """
        return self._select_neighbours(node, TAIL, ARROW)

    def neighbours(self, node: str) -> frozenset[str]:
        """Return the nodes that share an undirected edge with `node`.

        Parameters
        ----------
        node : str
            The name of a node.

        Returns
        -------
        frozenset of str
            The names of the neighbours. Parents and children are not included.

        Raises
        ------
        InputError
            If `node` is not in the graph.
        """
        return self._select_neighbours(node, TAIL, TAIL)

    def adjacent(self, a: str, b: str) -> bool:
        """Return whether an edge of any type joins `a` and `b`.

        Parameters
        ----------
        a, b : str
            The names of two nodes, in either order.

        Returns
        -------
        bool
            True if the nodes are adjacent.

        Raises
        ------
        InputError
            If `a` or `b` is not in the graph.
        """
        return self._labelled_skeleton.find_half_edge(a, b) >= 0

    def _select_neighbours(self, node: str, source_mark: int, target_mark: int) -> frozenset[str]:
        """Return the nodes whose edge has `source_mark` at `node` and `target_mark` at them."""
        labelled_skeleton, marks = self._labelled_skeleton, self._marks
        half_edges = labelled_skeleton.get_half_edges(labelled_skeleton.get_index(node))
        source_marks = marks[labelled_skeleton.skeleton.reverse_half_edge[half_edges]]
        is_selected = (source_marks == source_mark) & (marks[half_edges] == target_mark)
        neighbours = labelled_skeleton.skeleton.neighbour[half_edges[is_selected]]
        return frozenset(labelled_skeleton.get_names(neighbours.tolist()))

    def d_separated(
        self, x: str | Iterable[str], y: str | Iterable[str], given: str | Iterable[str] = ()
    ) -> bool:
        """Return whether the graph implies that `x` and `y` are independent given `given`.

        A bidirected edge represents an unmeasured confounder. With undirected edges, the result is
        the one that all DAGs of the equivalence class share.

        Parameters
        ----------
        x, y : str or iterable of str
            The two sets of nodes.
        given : str or iterable of str, default ()
            The conditioning set.

        Returns
        -------
        bool
            True if `given` blocks every path between `x` and `y`.

        Raises
        ------
        InputError
            If a name is unknown or the three sets overlap; or if the graph has circle marks, or has
            undirected edges and is not a PDAG with a consistent extension.

        Examples
        --------
        >>> import equiclass as eq
        >>> graph = eq.Graph.parse("A -> B <- C")
        >>> graph.d_separated("A", "C"), graph.d_separated("A", "C", given="B")
        (True, False)
        """
        get_indices = self._labelled_skeleton.get_indices
        x_indices, y_indices = get_indices(x), get_indices(y)
        query_nodes = np.array(x_indices + y_indices + get_indices(given), np.int32)
        state = self._get_cache().get("separation_state") or self._build_separation_state()
        status = query_d_separation(state, query_nodes, len(x_indices), len(y_indices))
        if status < 0:
            name = self.nodes[~status]
            raise InputError(f"{name!r} is in more than one of x, y and given.", value=name)
        return status == 1

    def _build_separation_state(self) -> SeparationState:
        marks = self._marks
        if len(self.get_half_edges("undirected")) or CIRCLE in marks:
            marks = find_extension(self._labelled_skeleton, self.get_pdag_marks("d-separation"))
        state = build_separation_state(self._labelled_skeleton.skeleton, marks)
        self._get_cache()["separation_state"] = state
        return state

    def get_pdag_marks(self, operation: str) -> Int8Vector:
        """Return the marks of a DAG or a PDAG.

        :meta private:

        Parameters
        ----------
        operation : str
            What needs such a graph, for the error message.

        Returns
        -------
        numpy.ndarray
            The value of `marks`.

        Raises
        ------
        InputError
            If `kind` is neither "dag" nor "pdag".
        """
        if self.kind in ("dag", "pdag"):
            return self._marks
        reason = f"this graph is a {self.kind.upper()}"
        confounded_edges = [e for e in self.edges if e[2] not in ("directed", "undirected")]
        if confounded_edges:
            a, b, edge_type = confounded_edges[-1]
            reason = f"the edge between {a} and {b} is {edge_type.replace('_', ' ')}"
        raise InputError(
            f"{operation[0].upper()}{operation[1:]} needs a DAG or a class of DAGs, but {reason}, "
            "which allows unmeasured confounders.",
            value=self,
        )

    def _get_cache(self) -> dict[str, Any]:
        if self._cached_values is None:
            self._cached_values = {}
        return self._cached_values

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Graph)
            and self._labelled_skeleton == other._labelled_skeleton
            and self._marks.tobytes() == other._marks.tobytes()
        )

    def __hash__(self) -> int:
        return hash((self._labelled_skeleton, self._marks.tobytes()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_marks, (self._labelled_skeleton, self._marks)

    def __str__(self) -> str:
        """Return the graph as dagitty text, which `parse` accepts."""
        header = "dag" if self.kind == "admg" else self.kind
        lines = [f"  {statement}" for statement in self._format_statements()]
        return "\n".join([f"{header} {{", *lines, "}"])

    @property
    def one_line(self) -> str:
        """The dagitty text without its header or line breaks."""
        return "; ".join(self._format_statements())

    def _format_statements(self) -> list[str]:
        isolated_nodes = np.flatnonzero(np.diff(self._labelled_skeleton.skeleton.offsets) == 0)
        return format_statements(
            self._labelled_skeleton.get_names(isolated_nodes.tolist()),
            [(a, b, *EDGE_TYPES[edge_type]) for a, b, edge_type in self.edges],
            self.roles,
        )

    def _repr_svg_(self) -> str:
        from equiclass.views.pictures import draw

        return draw(self).svg

    def __repr__(self) -> str:
        node_count, edge_count = len(self.nodes), len(self._marks) // 2
        if node_count + edge_count <= MAX_REPR_LENGTH:
            needs_header = self.kind in ("mag", "pag") and CIRCLE not in self._marks
            text = f"{self.kind} {{ {self.one_line} }}" if needs_header else self.one_line
            if len(expression := f"Graph.parse({text!r})") <= MAX_REPR_LENGTH:
                return expression
        return f"<Graph: {node_count:,} nodes, {edge_count:,} edges>"


class _AnnotatedGraph(Graph):
    """A graph with dagitty roles and a declared kind. Other graphs need no slots for them."""

    __slots__ = ("_kind", "_roles")
    _kind: str | None
    _roles: dict[str, frozenset[str]]

    @property
    def kind(self) -> str:
        """The declared kind, unless there is none or the graph has circle marks."""
        return self._kind if self._kind and CIRCLE not in self._marks else super().kind

    @property
    def roles(self) -> dict[str, frozenset[str]]:
        """The nodes that have each dagitty role."""
        return dict(self._roles)

    def __reduce__(self) -> tuple[Any, ...]:
        graph = Graph.from_marks(self._labelled_skeleton, self._marks)
        return Graph.with_annotations, (graph, self._kind, self._roles)


def wrap_mark_matrix(labelled_skeleton: LabelledSkeleton, mark_matrix: Int8Matrix) -> list[Graph]:
    """Apply `Graph.from_marks` to each row of `mark_matrix`, without the per-call overhead."""
    mark_matrix.setflags(write=False)
    graphs, create_instance = [], object.__new__
    for marks in mark_matrix:
        graph = create_instance(Graph)
        graph._labelled_skeleton = labelled_skeleton
        graph._marks = marks
        graph._cached_values = None
        graphs.append(graph)
    return graphs


def sort_pair(a: str, b: str) -> NamePair:
    """Return the names `a` and `b` in sorted order."""
    return (a, b) if a < b else (b, a)


def _to_index_pairs(
    pairs: Iterable[NamePair], index_by_name: dict[str, int], parameter: str
) -> Int32Matrix:
    """Convert name `pairs`, the value of `parameter`, to node indices in shape (pair count, 2)."""
    pairs = pairs if isinstance(pairs, list) else list(pairs)
    if set(map(len, pairs)) - {2}:
        invalid_pair = next(pair for pair in pairs if len(pair) != 2)
        validate_parameter(parameter, invalid_pair, False, "a list of pairs of names")
    try:
        indices = np.fromiter(map(index_by_name.__getitem__, chain.from_iterable(pairs)), np.int32)
    except KeyError as error:
        if isinstance(error.args[0], str):
            raise build_unknown_name_error(
                error.args[0], index_by_name, "node", parameter
            ) from None
        return _to_index_pairs([(str(a), str(b)) for a, b in pairs], index_by_name, parameter)
    return indices.reshape(-1, 2)


def _merge_duplicate_edges(
    names: tuple[str, ...], pairs: Int32Matrix, endpoint_marks: Int8Matrix
) -> tuple[Int32Matrix, Int8Matrix]:
    """Remove duplicate edges, and raise `InputError` for self-loops and conflicting edges.

    Two nodes may share two edges only if one is directed and the other bidirected.
    """
    edges = np.hstack([pairs, endpoint_marks])
    edges = np.unique(np.where(edges[:, :1] > edges[:, 1:2], edges[:, [1, 0, 3, 2]], edges), axis=0)
    self_loops = edges[edges[:, 0] == edges[:, 1]]
    if len(self_loops):
        raise _create_cycle_error([names[self_loops[0, 0]]])
    for index in np.flatnonzero((edges[1:, :2] == edges[:-1, :2]).all(1)):
        a, b = (names[node] for node in edges[index, :2])
        mark_pairs = {tuple(row) for row in edges[index : index + 2, 2:].tolist()}
        directed_marks = mark_pairs & {(TAIL, ARROW), (ARROW, TAIL)}
        if len(directed_marks) == 2:
            raise _create_cycle_error([a, b])
        if not directed_marks or (ARROW, ARROW) not in mark_pairs:
            raise InputError(
                f"{a} and {b} are joined by two edges that contradict each other.", value=(a, b)
            )
    return edges[:, :2], edges[:, 2:].astype(np.int8)


def check_acyclic(labelled_skeleton: LabelledSkeleton, marks: Int8Vector) -> None:
    """Raise `InputError`, listing the nodes, if `marks` has a directed cycle."""
    if cycle := find_cycle(labelled_skeleton.skeleton, marks):
        raise _create_cycle_error(labelled_skeleton.get_names(cycle))


def _create_cycle_error(cycle: list[str]) -> InputError:
    displayed_nodes = cycle if len(cycle) <= 30 else [*cycle[:30], "..."]
    path = " -> ".join([*displayed_nodes, cycle[0]])
    return InputError(f"The graph has a cycle: {path}.", value=cycle)
