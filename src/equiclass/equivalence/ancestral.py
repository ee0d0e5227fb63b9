"""The equivalence class of MAGs that a PAG represents.

Its members differ only at the PAG's circles. Whether the mark at a on the edge with b can change
depends on the circles at a, and on those at the possible parents of b that are connected to a
through such parents. This partitions the circles into components whose assignments are independent.
Each component's assignments are enumerated by single mark changes, and the class is their Cartesian
product.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from math import prod
from typing import Self

import numpy as np

from equiclass.equivalence.equivalence_class import to_graph
from equiclass.equivalence.mark_reasons import explain_marks
from equiclass.equivalence.messages import PagEdgeReason, SeparablePair
from equiclass.errors import InputError, TooLargeError, validate_parameter
from equiclass.graphs.graph import Graph, NamePair, sort_pair
from equiclass.graphs.mag import compute_mag, compute_pag, find_member_mag, to_adjacency_marks
from equiclass.graphs.mark_changes import find_changeable_marks
from equiclass.graphs.pag import AdjacencyMarks, PagBuilder
from equiclass.graphs.pag_state import PagState, create_pag_state
from equiclass.graphs.skeleton import ARROW, CIRCLE
from equiclass.jit import Int8Matrix, Int32Vector

MAX_ASSIGNMENT_COUNT = 200_000
"""The maximum number of enumerated assignments of marks to circles, summed over the components."""


class AncestralClass:
    """The set of maximal ancestral graphs (MAGs) that have the independences of a PAG.

    It allows for unmeasured confounders, but not for selection bias. It supports iteration and
    `in`.

    Parameters
    ----------
    pag : Graph or str
        A complete partial ancestral graph, or its dagitty text.

    Attributes
    ----------
    graph : Graph
        The PAG.
    member : Graph
        One MAG of the class.
    size : int
        The exact number of MAGs.

    Raises
    ------
    InputError
        If `pag` is not the PAG of any DAG with hidden nodes.

    Examples
    --------
    >>> import equiclass as eq
    >>> mags = eq.AncestralClass("A @-@ B")
    >>> mags.size, "A <-> B" in mags
    (3, True)
    """

    def __init__(self, pag: Graph | str) -> None:
        pag = to_graph(pag, "pag")
        try:
            self.member = find_member_mag(pag).with_annotations("mag", {})
            is_valid = compute_pag(self.member) == pag
        except InputError:
            is_valid = False
        if not is_valid:
            raise InputError(
                "No DAG with hidden nodes has exactly this PAG. A result's graph may lack marks "
                "that were not earned, or have further marks from prior knowledge; use its "
                "ancestral_class instead.",
                parameter="pag",
                value=pag,
            )
        self.graph = pag.with_annotations("pag", {})

    @classmethod
    def of(cls, graph: Graph | str, hidden: Iterable[str] = ()) -> Self:
        """Return the class of a MAG, or of a DAG with hidden nodes.

        Parameters
        ----------
        graph : Graph or str
            A graph with directed and bidirected edges. Nodes with the role "latent" are hidden.
        hidden : iterable of str, default ()
            The names of further hidden nodes.

        Returns
        -------
        AncestralClass
            The MAGs that have the independences of `graph` among its observed nodes.

        Raises
        ------
        InputError
            If `graph` has undirected edges or circle marks, or a name in `hidden` is unknown.

        Examples
        --------
        >>> import equiclass as eq
        >>> eq.AncestralClass.of("A -> B <- H -> C <- D", hidden=["H"]).graph.one_line
        'B <-> C; A @-> B; D @-> C'
        """
        return cls(compute_pag(to_graph(graph), hidden))

    @property
    def size(self) -> int:
        """The exact number of MAGs.

        Raises `TooLargeError` if counting needs more than 200,000 assignments of marks to circles.
        """
        return prod(self._assignment_counts)

    def __iter__(self) -> Iterator[Graph]:
        return map(self._build_member, product(*map(range, self._assignment_counts)))

    def sample(self, count: int, seed: int = 0) -> list[Graph]:
        """Draw MAGs uniformly, with replacement.

        Parameters
        ----------
        count : int
            The number of draws.
        seed : int, default 0
            The random seed.

        Returns
        -------
        list of Graph
            The sampled MAGs.

        Raises
        ------
        InputError
            If `count` or `seed` is negative.
        TooLargeError
            If the class is too large to count.
        """
        validate_parameter("count", count, count >= 0, "at least 0")
        validate_parameter("seed", seed, seed >= 0, "at least 0")
        counts = np.array(self._assignment_counts, int)
        assignment_indices = np.random.default_rng(seed).integers(counts, size=(count, len(counts)))
        return list(map(self._build_member, assignment_indices.tolist()))

    def __contains__(self, graph: Graph | str) -> bool:
        """Return whether a MAG or DAG has these independences, with its extra nodes hidden."""
        graph = to_graph(graph)
        hidden = set(graph.nodes) - set(self.graph.nodes)
        return compute_pag(compute_mag(graph, hidden)) == self.graph

    def why(self, a: str, b: str) -> str:
        """Explain the edge between `a` and `b`, or its absence.

        Parameters
        ----------
        a, b : str
            The names of two nodes, in either order.

        Returns
        -------
        str
            The meaning of the edge, and the rules that oriented its marks.

        Raises
        ------
        InputError
            If `a` or `b` is not in the graph.
        """
        if not self.graph.adjacent(a, b):
            return str(SeparablePair(a, b))
        return str(self._reasons[sort_pair(str(a), str(b))])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AncestralClass) and self.graph == other.graph

    def __hash__(self) -> int:
        return hash(self.graph)

    def __str__(self) -> str:
        return f"AncestralClass({self.graph.one_line!r})"

    def __repr__(self) -> str:
        return f"AncestralClass({self.graph!r})"

    @cached_property
    def _reasons(self) -> dict[NamePair, PagEdgeReason]:
        return explain_marks(PagBuilder.from_mag(to_adjacency_marks(self.member)), self.graph.nodes)

    def _build_member(self, assignment_indices: Iterable[int]) -> Graph:
        """Build the MAG that takes assignment `assignment_indices[i]` in circle component `i`."""
        marks = self.graph.marks.copy()
        for (half_edges, assignments), index in zip(self._circle_components, assignment_indices):
            marks[half_edges] = assignments[index]
        return Graph.from_marks(self.graph.labelled_skeleton, marks).with_annotations("mag", {})

    @property
    def _assignment_counts(self) -> list[int]:
        return [len(assignments) for _, assignments in self._circle_components]

    @cached_property
    def _circle_components(self) -> list[tuple[Int32Vector, Int8Matrix]]:
        """The half-edges of each circle component, and a row of marks per valid assignment."""
        skeleton, member_marks = self.graph.labelled_skeleton.skeleton, self.member.marks
        state = create_pag_state(skeleton, np.zeros(0, np.int32), has_mag=True)
        circles = np.flatnonzero(self.graph.marks == CIRCLE).astype(np.int32)
        node_labels = np.array(_label_circle_components(to_adjacency_marks(self.graph)))
        labels = node_labels[skeleton.neighbour[circles]]
        components, remaining_capacity = [], MAX_ASSIGNMENT_COUNT
        for label in np.unique(labels):
            state.marks[:], half_edges = member_marks, circles[labels == label]
            assignments = _enumerate_assignments(state, half_edges, remaining_capacity)
            remaining_capacity -= len(assignments)
            components.append((half_edges, assignments))
        return components


def _enumerate_assignments(mag: PagState, half_edges: Int32Vector, max_count: int) -> Int8Matrix:
    """Return a row of marks for each assignment to `half_edges` that is equivalent to `mag`.

    Raises `TooLargeError` if there are more than `max_count`.
    """
    assignments = [mag.marks[half_edges].tobytes()]
    visited = set(assignments)
    is_changeable = np.empty(len(half_edges), bool)
    for assignment in assignments:
        marks = bytearray(assignment)
        find_changeable_marks(mag, half_edges, np.frombuffer(marks, np.int8), is_changeable)
        for index in is_changeable.nonzero()[0].tolist():
            marks[index] ^= 1  # swaps TAIL and ARROW
            if (new_assignment := bytes(marks)) not in visited:
                visited.add(new_assignment)
                assignments.append(new_assignment)
            marks[index] ^= 1
        if len(assignments) > max_count:
            raise TooLargeError(
                f"The circles of this PAG have more than {MAX_ASSIGNMENT_COUNT:,} interdependent "
                "assignments of marks, too many to count or list."
            )
    return np.frombuffer(b"".join(assignments), np.int8).reshape(len(assignments), -1)


def _label_circle_components(marks: AdjacencyMarks) -> list[int]:
    """Return a label per node, equal for nodes whose circles may depend on each other."""
    representatives = list(range(len(marks)))

    def find_root(node: int) -> int:
        """Return the union-find root of `node`, with path halving."""
        while representatives[node] != node:
            representatives[node] = representatives[representatives[node]]
            node = representatives[node]
        return node

    has_circle = [
        any(marks[b][a] == CIRCLE for b in node_marks) for a, node_marks in enumerate(marks)
    ]
    for b, node_marks in enumerate(marks):
        possible_parents = {v for v, mark in node_marks.items() if mark != ARROW}
        for a, mark in node_marks.items():
            if mark != CIRCLE:
                continue
            reachable = [a]
            for node in reachable:
                reachable += [
                    v for v in marks[node] if v in possible_parents and v not in reachable
                ]
            if marks[a][b] == CIRCLE:
                reachable.append(b)
            for node in reachable:
                if has_circle[node]:
                    representatives[find_root(node)] = find_root(a)
    return [find_root(node) for node in range(len(marks))]
