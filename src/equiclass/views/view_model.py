"""View models that give graphs, classes and results one interface for drawing.

A view model lists the nodes in topological order, and each edge with its style and the reason for
its orientation.
"""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from equiclass.designs.summaries import LaggedLink
from equiclass.equivalence.derivation import Reason
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, format_percent
from equiclass.graphs.graph import EDGE_TYPES, Graph, NamePair, sort_pair
from equiclass.graphs.skeleton import compute_topological_order
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.pipeline.edge_explanations import PairProbabilities, compute_pair_probabilities
from equiclass.pipeline.fit import EdgeStatistics
from equiclass.result import Discovery
from equiclass.views.placement import Tier
from equiclass.views.styles import EDGE_STYLES, EdgeStyle

_UNSTABLE_LINE_WIDTH = 0.6
"""The stroke width in points of an arrow that appears in under half of the replicates."""


class EdgeViewModel(NamedTuple):
    """The display data of the edge between `a` and `b`.

    Attributes
    ----------
    kind : str
        A key of `EDGE_STYLES`.
    key : str
        The edge's identifier in page scripts; see `GraphViewModel.format_edge_key`.
    reason : str
        Why the edge has its marks.
    premises : tuple of str
        The keys of the edges from which its orientation follows.
    probabilities : PairProbabilities or None
        The posterior probabilities of the edge and of its directions.
    statistics : EdgeStatistics or None
        The edge's statistics in a discovery result.
    is_unstable : bool
        Whether the arrow appears in under half of the bootstrap replicates.
    survives : bool or None
        Whether the arrow remains causal when latent confounders are allowed; None if not assessed.
    lag : int
        The number of time steps by which `a` precedes `b`.
    is_changed : bool
        Whether the edge is new or has other marks than in the previous step.
    caption : str
        The text on the edge, in place of its probability.
    """

    a: str
    b: str
    kind: str
    key: str
    reason: str = ""
    premises: tuple[str, ...] = ()
    probabilities: PairProbabilities | None = None
    statistics: EdgeStatistics | None = None
    is_unstable: bool = False
    survives: bool | None = None
    lag: int = 0
    is_changed: bool = False
    caption: str = ""

    @property
    def label(self) -> str:
        """The text on the edge: `caption`, or else its probability, or else ""."""
        if self.caption or self.probability is None:
            return self.caption
        return format_percent(self.probability)

    @property
    def probability(self) -> float | None:
        """The posterior probability that `a` and `b` are adjacent, if there is a posterior."""
        return self.probabilities.adjacency if self.probabilities else None

    @property
    def strength(self) -> float | None:
        """The edge's partial correlation or its unsigned analogue, if it was estimated."""
        return self.statistics.strength if self.statistics else None

    @property
    def is_undirected(self) -> bool:
        """Whether the edge is drawn with no marker at either end."""
        return not (EDGE_STYLES[self.kind].start or EDGE_STYLES[self.kind].end)

    @property
    def style(self) -> EdgeStyle:
        """The style of `kind`, with a circle if `survives` is False and thinner if unstable."""
        style = EDGE_STYLES[self.kind]
        style = style._replace(start="circle") if self.survives is False else style
        return style._replace(width=_UNSTABLE_LINE_WIDTH) if self.is_unstable else style

    @property
    def text(self) -> str:
        """The edge as text with a Unicode symbol, such as "A → B"."""
        style = EDGE_STYLES[self.kind]
        if style.start == "circle":
            symbol = {"arrowhead": "o→", "circle": "o—o", "": "o—"}[style.end]
        else:
            symbol = "↔" if style.start else "→" if style.end else "—"
        return f"{self.a} {symbol} {self.b}"


class GraphViewModel:
    """A graph, equivalence class or discovery result, prepared for drawing.

    `order` holds the node indices in a topological order of `ordering_graph`, which defaults to a
    member of the class, or to the graph itself. `equivalence_class` and `result` are None if
    `subject` has none. A time-series result is represented by its unrolled graph.
    """

    def __init__(
        self,
        subject: Graph | EquivalenceClass | Discovery | str,
        ordering_graph: Graph | None = None,
    ) -> None:
        self.equivalence_class: EquivalenceClass | None = None
        self.result: Discovery | None = None
        self._lagged_links: dict[NamePair, LaggedLink] = {}
        if isinstance(subject, Graph | str):
            self.graph = Graph.parse(subject) if isinstance(subject, str) else subject
        elif isinstance(subject, EquivalenceClass):
            self.graph, self.equivalence_class = subject.graph, subject
        elif isinstance(subject, Discovery):
            self.graph, self.equivalence_class = subject.graph, subject.fit.equivalence_class
            self.result = subject
            if subject.options.time is not None:
                self.graph = ordering_graph = subject.unrolled
                self._lagged_links = {
                    (format_lagged_name(link.cause, link.lag), link.effect): link
                    for link in subject.fit.lagged_links
                }
        else:
            raise InputError(
                f"subject must be a graph, a class or a result; got {type(subject).__name__}",
                parameter="subject",
                value=subject,
            )
        if ordering_graph is None:
            ordering_graph = (
                self.graph if self.equivalence_class is None else self.equivalence_class.extension()
            )
        self.order = compute_topological_order(
            ordering_graph.labelled_skeleton.skeleton, ordering_graph.marks
        )

    def list_nodes(self, node_subset: Collection[str] | None = None) -> list[str]:
        """Return the names in `node_subset`, or all names, in topological order."""
        ordered_nodes = self.graph.labelled_skeleton.get_names(self.order.tolist())
        return [node for node in ordered_nodes if node_subset is None or node in node_subset]

    def list_edges(self, node_subset: Collection[str] | None = None) -> list[EdgeViewModel]:
        """Return the view models of the edges with both ends in `node_subset`, or of all."""
        return [
            self._build_edge(a, b, edge_type)
            for a, b, edge_type in self.graph.edges
            if node_subset is None or (a in node_subset and b in node_subset)
        ]

    def list_tiers(self) -> list[Tier]:
        """Return the columns of a result's diagram: past and present, or else the tiers."""
        if self.result is None:
            return []
        knowledge, nodes = self.result.options.knowledge, frozenset(self.graph.nodes)
        if self._lagged_links:
            present_nodes = frozenset(self.result.graph.nodes)
            tiers = [Tier("Earlier steps", nodes - present_nodes), Tier("Now", present_nodes)]
        elif knowledge.tiers:
            untiered_nodes = nodes.difference(*knowledge.tiers)
            source_nodes = untiered_nodes & (knowledge.exogenous | knowledge.randomised)
            tiers = [
                Tier("Exogenous", source_nodes),
                *(Tier(f"Tier {n}", tier & nodes) for n, tier in enumerate(knowledge.tiers, 1)),
                Tier("No tier", untiered_nodes - source_nodes),
            ]
        else:
            return []
        return [tier for tier in tiers if tier.nodes]

    def find_neighbourhood(self, centre_nodes: str | Iterable[str], max_distance: int) -> set[str]:
        """Return the nodes at most `max_distance` edges from any of `centre_nodes`."""
        labelled_skeleton = self.graph.labelled_skeleton
        visited = set(labelled_skeleton.get_indices(centre_nodes))
        frontier = set(visited)
        neighbours = labelled_skeleton.skeleton.neighbour
        while frontier and max_distance > 0:
            neighbour_lists = (
                neighbours[labelled_skeleton.get_half_edges(node)].tolist() for node in frontier
            )
            frontier = set().union(*neighbour_lists) - visited
            visited |= frontier
            max_distance -= 1
        return set(labelled_skeleton.get_names(sorted(visited)))

    def format_edge_key(self, a: str, b: str) -> str:
        """Return the pair's identifier in page scripts: its node indices, such as "0-2"."""
        return "-".join(
            str(self.graph.labelled_skeleton.get_index(node)) for node in sort_pair(a, b)
        )

    def _build_edge(self, a: str, b: str, edge_type: str) -> EdgeViewModel:
        result = self.result
        if link := self._lagged_links.get((a, b)):
            return self._build_lagged_edge(a, link, edge_type)
        reason_source = self.equivalence_class if result is None else result
        reason = "" if reason_source is None else reason_source.why(a, b)
        premises = reason.premises if isinstance(reason, Reason) else ()
        edge = EdgeViewModel(
            a,
            b,
            self._classify_edge(a, b, edge_type, reason),
            self.format_edge_key(a, b),
            self.typeset_arrows(reason),
            tuple(self.format_edge_key(*premise) for premise in premises),
        )
        if result is None:
            return edge
        return edge._replace(
            probabilities=compute_pair_probabilities(result.fit, a, b),
            statistics=result.fit.edge_statistics.get(sort_pair(a, b)),
            survives=self._survival_by_edge.get((a, b)),
            is_unstable=edge_type == "directed" and self._is_unstable(a, b, edge_type),
        )

    def _build_lagged_edge(self, source: str, link: LaggedLink, edge_type: str) -> EdgeViewModel:
        return EdgeViewModel(
            source,
            link.effect,
            "lagged" if edge_type == "directed" else edge_type,
            self.format_edge_key(source, link.effect),
            "Time order orients this link.",
            probabilities=PairProbabilities(link.probability, link.probability, 0.0, None),
            statistics=EdgeStatistics(link.strength, link.margin),
            is_unstable=self._is_unstable(source, link.effect, edge_type),
            lag=link.lag,
        )

    def _is_unstable(self, a: str, b: str, edge_type: str) -> bool:
        stability = self.result.last_stability if self.result else None
        return stability is not None and stability.share(a, b, edge_type) < 0.5

    def _classify_edge(self, a: str, b: str, edge_type: str, reason: str) -> str:
        """Return the key of `EDGE_STYLES` for the edge, given the `reason` for its marks."""
        if self.equivalence_class is None:
            return edge_type
        if edge_type == "directed":
            if not isinstance(reason, Reason) or reason.source is None:
                return edge_type
            return reason.kind if reason.kind == "v-structure" else reason.source
        if self.result and self.result.options.knowledge.is_noncausal_pair(a, b):
            return "correlated"
        is_unearned = self.result and self.result.unearned & {(a, b), (b, a)}
        is_reversible = sort_pair(a, b) in self.equivalence_class.graph.undirected
        return "reversible" if is_reversible and not is_unearned else "unearned"

    def typeset_arrows(self, reason: str) -> str:
        """Replace ASCII arrows in `reason` with Unicode ones, unless a node name has any."""
        if self._has_arrows_in_names:
            return str(reason)
        return reason.replace(" -> ", " → ").replace(" <- ", " ← ").replace(" -- ", " — ")

    @cached_property
    def _survival_by_edge(self) -> dict[tuple[str, str], bool]:
        return {} if self.result is None else self.result.survives

    @cached_property
    def _has_arrows_in_names(self) -> bool:
        return any(symbol in node for node in self.graph.nodes for symbol in ("->", "<-", "--"))


def add_nodes(graph: Graph, nodes: Iterable[str]) -> Graph:
    """Return `graph` with any of `nodes` that it lacks as isolated nodes."""
    edges = [(a, b, *EDGE_TYPES[edge_type]) for a, b, edge_type in graph.edges]
    return Graph.from_marked_edges({*graph.nodes, *nodes}, edges)
