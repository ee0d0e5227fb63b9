"""The testable claims of a graph with directed and bidirected edges.

Each non-adjacent pair is tested once, given the parents of both nodes. This is the basis set of
Shipley's d-separation test, which needs no causal order. With unmeasured confounders the parents
are replaced by the Markov blanket within the pair's ancestors (Richardson 2003): the node's
district, and the parents of that district.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations
from typing import Literal, NamedTuple

from equiclass.graphs.graph import Graph
from equiclass.graphs.mag import compute_mag
from equiclass.graphs.reachability import collect_reachable

ClaimKind = Literal["independence", "between groups", "experiment", "direction"]
NameSet = frozenset[str]


class Claim(NamedTuple):
    """A null hypothesis, with the fields of `GraphTest` that have the same names."""

    kind: ClaimKind
    x: str
    y: str
    given: NameSet


class SeparatorFinder:
    """A source of separating sets among the nodes of `graph` that are not in `unmeasured`.

    The rows are assumed to be selected on the nodes in `selected`, which no set includes.
    """

    def __init__(self, graph: Graph, unmeasured: NameSet, selected: NameSet = frozenset()) -> None:
        self._selected = selected
        if unmeasured - selected:
            graph = compute_mag(graph, unmeasured - selected)
        self._graph = graph
        self._parents = _collect_sources(graph.nodes, graph.directed)
        spouse_pairs = [*graph.bidirected, *((b, a) for a, b in graph.bidirected)]
        self._spouses = _collect_sources(graph.nodes, spouse_pairs)
        self._ancestors: dict[str, NameSet] = {}

    def find_separator(self, x: str, y: str) -> NameSet | None:
        """Return a set that separates `x` from `y`, or None if no set does."""
        if self._selected:
            ancestors = frozenset().union(*map(self._find_ancestors, (x, y, *self._selected)))
            given = ancestors - {x, y}
            is_separated = self._graph.d_separated(x, y, given)
            return given - self._selected if is_separated else None
        if self._spouses[x] or self._spouses[y]:
            ancestors = self._find_ancestors(x) | self._find_ancestors(y)
            given = self._find_blanket(x, ancestors) | self._find_blanket(y, ancestors)
        else:
            given = self._parents[x] | self._parents[y]
        return None if x in given or y in given else given

    def iter_independences(
        self, names: Iterable[str], lagged: Collection[str], ignored: NameSet
    ) -> Iterator[Claim]:
        """Yield a claim for each separable pair of `names` that is not within `lagged`.

        The nodes in `ignored` are constant in each sample, and are left out of the sets.
        """
        for x, y in combinations(names, 2):
            if x in lagged and y in lagged:
                continue
            if (given := self.find_separator(x, y)) is not None:
                yield Claim("independence", x, y, given - ignored if ignored else given)

    def _find_ancestors(self, node: str) -> NameSet:
        """Return `node` and its ancestors."""
        if node not in self._ancestors:
            self._ancestors[node] = frozenset(collect_reachable([node], self._parents.__getitem__))
        return self._ancestors[node]

    def _find_blanket(self, node: str, ancestors: NameSet) -> NameSet:
        """Return the district of `node` within `ancestors` and its parents, without `node`."""
        district = [node]
        for member in district:
            district += (self._spouses[member] & ancestors).difference(district)
        return frozenset(district).union(*(self._parents[v] for v in district)) - {node}


def _collect_sources(nodes: Iterable[str], edges: Iterable[tuple[str, str]]) -> dict[str, NameSet]:
    """Map each of `nodes` to the first endpoints of the `edges` whose second endpoint it is."""
    sources: dict[str, list[str]] = {node: [] for node in nodes}
    for source, target in edges:
        sources[target].append(source)
    return {node: frozenset(names) for node, names in sources.items()}
