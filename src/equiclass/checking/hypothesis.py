"""The user's graph as a hypothesis: reading it, and relating its nodes to the table and to time."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Protocol, cast

from equiclass.checking.implications import Claim, NameSet, SeparatorFinder
from equiclass.effects.identification.assumed_graph import AssumedGraph
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, validate_parameter
from equiclass.formats.interop import from_networkx
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.mag import find_member_mag
from equiclass.graphs.unrolled import split_lagged_name

if TYPE_CHECKING:
    import networkx


class NetworkGraph(Protocol):
    """A networkx graph of any class. That package is optional, so its types cannot be named."""

    def is_directed(self) -> bool:
        """Return whether the edges are directed by default."""
        ...


type GraphLike = Graph | EquivalenceClass | AncestralClass | NetworkGraph | str | os.PathLike[str]

_PAST_NODE = "\0past"
"""The name of a latent parent of all lagged nodes, which leaves their dependence unrestricted."""


def read_hypothesis(source: GraphLike) -> Graph:
    """Return the graph of `source`; raise `InputError` if it is not a kind that can be tested."""
    if isinstance(source, AncestralClass):
        return source.graph
    if isinstance(source, Graph | EquivalenceClass | str | os.PathLike):
        graph = AssumedGraph(source).graph
    else:
        constraint = "a Graph, a class, a networkx graph, graph text or a path"
        validate_parameter("graph", source, hasattr(source, "is_directed"), constraint)
        graph = AssumedGraph(from_networkx(cast("networkx.Graph", source))).graph
    selection_edges = graph.undirected | graph.get_edges("partially_undirected")
    if graph.kind in ("mag", "pag") and selection_edges:
        a, b = min(selection_edges)
        raise InputError(
            f"graph must have no selection bias, but the edge between {a} and {b} implies it.",
            parameter="graph",
            value=source,
        )
    return graph


def list_members(graph: Graph, max_count: int, knowledge: Knowledge | None = None) -> list[Graph]:
    """Return up to `max_count` members of `graph`, which have only `->` and `<->` edges.

    Members of a class of DAGs that satisfy `knowledge` are preferred. A PAG gives one MAG.
    """
    if graph.kind == "pag":
        return [find_member_mag(graph)]
    if graph.kind != "pdag":
        return [graph]
    equivalence_class = EquivalenceClass(graph)
    if knowledge:
        with suppress(InputError):
            equivalence_class = equivalence_class.knowing(knowledge)
    if max_count == 1:
        return [equivalence_class.extension()]
    members = list(islice(equivalence_class, max_count + 1))
    return members if len(members) <= max_count else list(equivalence_class.sample(max_count))


def find_lagged_nodes(graph: Graph) -> dict[str, tuple[str, int]]:
    """Map each lagged node of `graph` to its series and lag.

    Raise `InputError` if an edge does not point from a lagged node to the present.
    """
    lagged = {node: parts for node in graph.nodes if (parts := split_lagged_name(node))[1]}
    for a, b, edge_type in graph.edges:
        is_backward = edge_type == "directed" and b in lagged and a not in lagged
        if is_backward or (edge_type == "undirected" and (a in lagged) != (b in lagged)):
            raise InputError(
                f"The edge between {a} and {b} must point forwards in time.",
                parameter="graph",
                value=(a, b),
            )
    return lagged


def validate_knowledge(graph: Graph, knowledge: Knowledge) -> None:
    """Raise `InputError` if `graph` has a forbidden arrow, or lacks a required one."""
    for a, b in sorted(graph.directed):
        if reason := knowledge.get_violation_reason(a, b):
            raise InputError(
                f"The graph has {a} -> {b}, but {reason}.", parameter="knowledge", value=(a, b)
            )
    for a, b in sorted(knowledge.required):
        if {a, b} <= set(graph.nodes) and not graph.adjacent(a, b):
            raise InputError(
                f"The knowledge requires {a} -> {b}, which the graph lacks.",
                parameter="knowledge",
                value=(a, b),
            )


@dataclass(frozen=True)
class ClaimBuilder:
    """The setting in which a graph, or any edit of it, makes testable claims.

    Attributes
    ----------
    measured : tuple of str
        The nodes that have a column.
    selected : frozenset of str
        The nodes on which the rows were selected.
    lagged : frozenset of str
        The nodes before the present time step.
    implicit_edges : tuple of (str, str)
        Lagged edges that the graph does not draw, but does not deny either.
    targets : mapping
        By experiment label, the nodes whose mechanisms may differ from the reference experiment.
    row_level : frozenset of str or None
        The nodes that vary within groups; None without groups.
    tests_directions : bool
        Whether the groups can test the directions of edges.
    """

    measured: tuple[str, ...]
    selected: NameSet
    lagged: NameSet
    implicit_edges: tuple[NamePair, ...]
    targets: Mapping[str, Collection[str]]
    row_level: NameSet | None
    tests_directions: bool

    def list_claims(self, graph: Graph) -> list[Claim]:
        """Return the claims that all members of `graph` make."""
        (member,) = list_members(graph, 1)
        targets = {} if graph.kind in ("mag", "pag") else self.targets
        indicators = {label: f"\0{label}" for label in targets}
        added_edges = [(indicators[label], v) for label in targets for v in targets[label]]
        added_edges += self.implicit_edges
        measured = frozenset(self.measured)
        confounded = {node for edge in member.bidirected for node in edge}
        if not self.lagged <= measured - confounded:
            added_edges += [(_PAST_NODE, node) for node in self.lagged]
        ignored = frozenset(indicators.values())
        nodes = {*member.nodes, *measured, *ignored, *(a for a, _ in added_edges)}
        if len(nodes) > len(member.nodes):
            member = Graph(nodes, [*member.directed, *added_edges], bidirected=member.bidirected)
        finder = SeparatorFinder(member, frozenset(nodes - measured - ignored), self.selected)
        claims = list(finder.iter_independences(self.measured, self.lagged, ignored))
        if self.row_level is not None:
            claims = self._split_by_level(claims, self.row_level)
        undecided = {node for edge in graph.undirected for node in edge}
        has_hidden_members = bool(undecided) and not measured.issuperset(graph.nodes)
        for label, indicator in {} if has_hidden_members else indicators.items():
            for node in self.measured:
                given = None if node in undecided else finder.find_separator(indicator, node)
                if given is not None:
                    claims.append(Claim("experiment", label, node, given - ignored))
        if self.tests_directions and graph.kind not in ("mag", "pag") and not self.selected:
            assert self.row_level is not None
            claims += self._list_directions(graph, self.row_level, confounded | undecided)
        return claims

    @staticmethod
    def _split_by_level(claims: list[Claim], row_level: NameSet) -> list[Claim]:
        """Return each claim between groups, and also within groups if both nodes vary there."""
        within = [claim for claim in claims if claim.x in row_level and claim.y in row_level]
        return within + [Claim("between groups", *claim[1:]) for claim in claims]

    def _list_directions(
        self, graph: Graph, row_level: NameSet, uncertain_nodes: Collection[str]
    ) -> list[Claim]:
        """Return a claim for each row-level arrow whose effect has only measured causes."""
        return [
            Claim("direction", a, b, parents - {a})
            for a, b in sorted(graph.directed)
            if {a, b} <= row_level
            and b not in uncertain_nodes
            and (parents := graph.parents(b)).issubset(self.measured)
        ]
