"""Orientation of one partial ancestral graph, with a justification for each mark."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain

import numpy as np

from equiclass.graphs.fci_rules import apply_fci_rules, convert_mags_to_pags
from equiclass.graphs.pag_state import (
    COLLIDER,
    KNOWLEDGE,
    create_pag_state,
    orient_triples,
    try_orient_edge,
)
from equiclass.graphs.skeleton import CIRCLE, build_skeleton, find_half_edge
from equiclass.jit import BoolVector, Int8Vector, Int32Matrix

IndexPair = tuple[int, int]
Justification = tuple[str, tuple[int, ...]]
"""The name of a rule, and the nodes that it was applied to."""
AdjacencyMarks = list[dict[int, int]]
"""`marks[a][b]` is the mark at b on the edge between a and b."""

_RULE_NAMES = {number: f"rule {number}" for number in range(1, 11)}
_RULE_NAMES |= {KNOWLEDGE: "knowledge", COLLIDER: "collider"}


class PagBuilder:
    """A builder that orients a PAG from knowledge, unshielded triples and the FCI rules.

    Pass edges and triples in decreasing order of evidence, because the earlier one takes precedence
    in a conflict. Nodes are reindexed internally by first appearance in `edges`, so the result does
    not depend on their indices. `ordered_pairs` lists both directions of each edge.
    """

    def __init__(
        self, node_count: int, edges: Sequence[Sequence[int]], has_mag: bool = False
    ) -> None:
        self._nodes = np.array([*dict.fromkeys(chain(*edges, range(node_count)))], np.int32)
        self._internal_indices = np.argsort(self._nodes).astype(np.int32)
        pairs = self._internal_indices[np.array(edges, int).reshape(-1, 2)]
        skeleton, half_edges = build_skeleton(node_count, pairs)
        reverse_half_edges = skeleton.reverse_half_edge[half_edges]
        half_edge_order = np.column_stack([half_edges, reverse_half_edges]).ravel()
        self._state = create_pag_state(skeleton, half_edge_order, has_mag)
        self._endpoints = self._nodes[np.column_stack([skeleton.source, skeleton.neighbour])]
        self.ordered_pairs: list[IndexPair] = [
            (a, b) for a, b in self._endpoints[half_edge_order].tolist()
        ]

    @classmethod
    def from_mag(cls, mag: AdjacencyMarks, fixed_marks: Collection[IndexPair] = ()) -> PagBuilder:
        """Return a builder oriented as the PAG of `mag`.

        For each `(a, b)` in `fixed_marks`, other evidence fixes the mark at b.
        """
        edges = [(a, b) for a, node_marks in enumerate(mag) for b in node_marks if a < b]
        pag = cls(len(mag), edges, has_mag=True)
        endpoints = pag._endpoints.tolist()
        mark_matrix = np.array([[mag[a][b] for a, b in endpoints]], np.int8)
        is_fixed = np.array([[(a, b) in fixed_marks for a, b in endpoints]], bool)
        convert_mags_to_pags(pag._state, pag._state.skeleton, mark_matrix, is_fixed)
        return pag

    def read_marks(self) -> AdjacencyMarks:
        """Return the current marks, under the caller's node indices."""
        marks: AdjacencyMarks = [{} for _ in self._nodes]
        ordered_marks = self._state.marks[self._state.half_edge_order].tolist()
        for (a, b), mark in zip(self.ordered_pairs, ordered_marks):
            marks[a][b] = mark
        return marks

    @property
    def justifications(self) -> dict[IndexPair, Justification]:
        """The justification of the mark at b, for each `(a, b)` whose mark is not a circle."""
        is_oriented, nodes = self._state.marks != CIRCLE, self._nodes.tolist()
        endpoints = self._endpoints[is_oriented].tolist()
        records = self._state.justifications[is_oriented].tolist()
        return {
            (a, b): (_RULE_NAMES[rule], tuple(nodes[v] for v in rule_nodes if v >= 0))
            for (a, b), (rule, *rule_nodes) in zip(endpoints, records)
        }

    @property
    def rejected_edges(self) -> set[IndexPair]:
        """The edges, as sorted pairs, on which an orientation was rejected as conflicting."""
        return {(a, b) for a, b in np.sort(self._endpoints[self._state.is_rejected]).tolist()}

    def add_known_marks(self, a: int, b: int, mark_at_a: int, mark_at_b: int) -> None:
        """Set the marks of the edge between `a` and `b` from knowledge, unless they conflict."""
        a, b = self._internal_indices[[a, b]].tolist()
        half_edge = find_half_edge(self._state.skeleton, a, b)
        try_orient_edge(self._state, half_edge, mark_at_a, mark_at_b, KNOWLEDGE, a, b, -1, -1)

    def orient_triples(self, triples: Int32Matrix, is_collider: BoolVector) -> BoolVector:
        """Orient unshielded `triples`, apply rules 1 to 3, and return which were accepted."""
        is_accepted = np.empty(len(triples), bool)
        orient_triples(self._state, self._internal_indices[triples], is_collider, is_accepted)
        apply_fci_rules(self._state, 1, 3)
        return is_accepted

    def apply_rules(self, decide_paths: Callable[[Int32Matrix], Int8Vector]) -> None:
        """Apply all ten FCI rules until a fixed point is reached.

        `decide_paths` receives a row `(d, b, c)` for each discriminating path d ... b, c. It
        returns 1 where b is a collider, -1 where it is not, and `AMBIGUOUS` where that is
        undecided.
        """
        state = self._state
        while True:
            apply_fci_rules(state, 1, 4)
            if len(half_edges := np.flatnonzero(state.pending_queries >= 0)):
                path_starts = state.pending_queries[half_edges]
                state.pending_queries[half_edges] = -1
                last_edges = self._endpoints[half_edges, ::-1]
                triples = np.column_stack([self._nodes[path_starts], last_edges])
                state.path_decisions[half_edges, path_starts] = decide_paths(triples)
                continue
            previous_write_count = state.write_count
            apply_fci_rules(state, 5, 7)
            apply_fci_rules(state, 8, 10)
            if state.write_count == previous_write_count:  # new tails can imply arrowheads
                return
