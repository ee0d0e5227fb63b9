"""Derivation of a class's directed edges by evidence source, with a reason for each."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from equiclass.equivalence.constraints import (
    EVIDENCE_SOURCES,
    EvidenceSource,
    OrientationConstraint,
)
from equiclass.equivalence.messages import GivenOrientation, MeekRule, VStructure
from equiclass.graphs import meek
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.skeleton import ARROW, compute_topological_order
from equiclass.messages import Message

_INPUT_GRAPH_CONSTRAINT = OrientationConstraint("given", GivenOrientation())


class Reason(str):
    """A string that explains an edge, with its components as attributes.

    Parameters
    ----------
    message : Message or str
        The explanation. The string is its text.
    kind, arrow, premises, source
        The values of the attributes.

    Attributes
    ----------
    kind : str
        "v-structure", "rule 1" to "rule 4", "experiment", "groups", "time", "knowledge", "given",
        "undirected" or "absent".
    arrow : (str, str) or None
        The pair `(cause, effect)`, if the edge is directed.
    premises : tuple of (str, str)
        The directed edges that imply the orientation.
    source : str or None
        The kind of evidence that the orientation ultimately depends on, if the edge is directed.
    """

    kind: str
    arrow: NamePair | None
    premises: tuple[NamePair, ...]
    source: str | None

    def __new__(
        cls,
        message: Message | str,
        kind: str = "",
        arrow: NamePair | None = None,
        premises: tuple[NamePair, ...] = (),
        source: str | None = None,
    ) -> Self:
        """Render `message`, and attach the other arguments."""
        reason = super().__new__(cls, message)
        reason.kind, reason.arrow, reason.premises, reason.source = kind, arrow, premises, source
        return reason


class Derivation:
    """The edges of `dag` that its v-structures and `constraints` compel, in derivation order.

    Directed edges of `target` that remain undirected after that are oriented too, with the source
    "given". `closure` holds the result.
    """

    def __init__(
        self,
        dag: Graph,
        constraints: Mapping[NamePair, OrientationConstraint],
        target: Graph | None,
    ) -> None:
        self._labelled_skeleton = labelled_skeleton = dag.labelled_skeleton
        self._constraints = constraints
        skeleton = labelled_skeleton.skeleton
        order = compute_topological_order(skeleton, dag.marks)
        self.closure = closure = meek.find_v_structures(skeleton, dag.marks, order)
        meek.apply_meek_rules(closure)
        self._stage_ends = [closure.oriented_count]
        for source in EVIDENCE_SOURCES[1:]:
            half_edges = [
                labelled_skeleton.find_half_edge(*edge)
                for edge in constraints
                if constraints[edge].source == source
            ]
            if half_edges:
                meek.add_orientations(closure, np.array(sorted(half_edges), np.int32), meek.SEED)
            self._stage_ends.append(closure.oriented_count)
        if target is not None:
            missing_half_edges = np.flatnonzero(target.marks > closure.marks)
            # Add edges in topological order, so that implied edges are attributed to a rule.
            child_ranks = np.argsort(order)[skeleton.neighbour[missing_half_edges]]
            for half_edge in missing_half_edges[np.argsort(child_ranks)]:
                meek.add_orientations(closure, np.array([half_edge], np.int32), meek.SEED)
            self._stage_ends[-1] = closure.oriented_count

    def build_graph_after(self, source: EvidenceSource) -> Graph:
        """Return the essential graph under the evidence up to and including `source`."""
        marks = np.zeros_like(self.closure.marks)
        marks[self.closure.trail[: self._stage_ends[EVIDENCE_SOURCES.index(source)]]] = ARROW
        return Graph.from_marks(self._labelled_skeleton, marks)

    @property
    def sources(self) -> list[EvidenceSource]:
        """The evidence sources that oriented at least one edge."""
        return [
            source
            for source, added_count in zip(EVIDENCE_SOURCES, np.diff(self._stage_ends, prepend=0))
            if added_count
        ]

    @cached_property
    def _source_by_half_edge(self) -> dict[int, EvidenceSource]:
        stages = np.split(self.closure.trail[: self.closure.oriented_count], self._stage_ends[:-1])
        return {
            half_edge: source
            for source, stage in zip(EVIDENCE_SOURCES, stages)
            for half_edge in stage.tolist()
        }

    def explain_edge(self, half_edge: int) -> Reason:
        """Return the reason for the orientation of the directed `half_edge`."""
        closure = self.closure
        rule, source = int(closure.rule[half_edge]), self._source_by_half_edge[half_edge]
        edge = self._get_edge(half_edge)
        if rule == meek.SEED:
            return Reason(self._get_constraint_message(half_edge), source, edge, (), source)
        premises = tuple(
            self._get_edge(premise)
            for premise in (closure.first_premise[half_edge], closure.second_premise[half_edge])
            if premise >= 0
        )
        if rule == meek.COLLIDER:
            v_structure = VStructure(*edge, other_parent=premises[0][0])
            return Reason(v_structure, "v-structure", edge, premises, source)
        root_constraint = None
        if source != "independences":
            root_constraint = self._get_constraint_message(self._root_half_edges[half_edge])
        message = MeekRule(rule, edge, premises, root_constraint)
        return Reason(message, f"rule {rule}", edge, premises, source)

    def _get_edge(self, half_edge: int) -> NamePair:
        """Return the names of the source and the target of `half_edge`."""
        nodes, skeleton = self._labelled_skeleton.nodes, self._labelled_skeleton.skeleton
        return nodes[skeleton.source[half_edge]], nodes[skeleton.neighbour[half_edge]]

    def _get_constraint_message(self, half_edge: int) -> Message:
        """Return the evidence that orients `half_edge` directly."""
        return self._constraints.get(self._get_edge(half_edge), _INPUT_GRAPH_CONSTRAINT).message

    @cached_property
    def _root_half_edges(self) -> dict[int, int]:
        """For each edge that independences do not compel, the constrained edge that implies it."""
        closure, roots = self.closure, dict[int, int]()
        for half_edge in closure.trail[self._stage_ends[0] : closure.oriented_count].tolist():
            premise_roots = [
                roots[premise]
                for premise in (closure.first_premise[half_edge], closure.second_premise[half_edge])
                if self._source_by_half_edge.get(premise) == self._source_by_half_edge[half_edge]
            ]
            roots[half_edge] = premise_roots[0] if premise_roots else half_edge
        return roots
