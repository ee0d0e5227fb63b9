"""Adjustment sets over a posterior sample of DAGs.

A sampled DAG may lack a weak edge, so the absence of a path never implies a zero effect. Each DAG
determines only whether the outcome is an ancestor of the cause and, if not, the parents of the
cause, which are a valid adjustment set regardless of the paths. Covariates known to precede the
cause cannot be mediators, and are added to every set.

A causal order is *established* if it follows from prior knowledge or experiments. Only such an
order makes an effect exactly zero, because arrows from independences are sometimes reversed.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from equiclass.effects.identification.ancestral import has_arrowhead
from equiclass.effects.identification.back_door import NodeSet
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import EDGE_TYPES, Graph, NamePair
from equiclass.graphs.reachability import (
    find_ancestors,
    find_descendants,
    find_possible_descendants,
)
from equiclass.jit import BoolMatrix, BoolVector, Int32Vector, Int64Vector
from equiclass.posterior.dag_draws import DagDraws

PLAUSIBILITY_THRESHOLD = Fraction(1, 10)
"""Probability above which a path or edge is plausible.

It is also the minimum weight of the alternative to a causal order that is not earned.
"""
MAX_TAIL_PROBABILITY = 0.025
"""Maximum posterior mass that an interval may ignore: one tail of a 95% interval."""
MAX_PARENT_SET_COUNT = 48
"""Maximum number of distinct parent sets; more are reduced by systematic sampling."""
_MAX_BENCHMARK_COUNT = 5
"""Maximum number of benchmark covariates in a sensitivity analysis."""


class ParentSetCase(NamedTuple):
    """One parent set of the cause, with its posterior `weight`.

    `parents` is None for the draws in which the outcome is an ancestor of the cause.
    """

    weight: Fraction
    parents: NodeSet | None


@dataclass(frozen=True, eq=False)
class PosteriorGraphs:
    """Ancestry and parent queries over the posterior draws of a discovery.

    The directed edges of `earned_graph` are the earned ones. It is a PAG if and only if `draws` is
    None. `experiment_edges` are the earned edges that an experiment orients. `knowledge` may name
    columns that are not nodes.
    """

    earned_graph: Graph
    knowledge: Knowledge
    draws: DagDraws | None
    experiment_edges: frozenset[NamePair] = frozenset()
    max_parent_set_count: int = MAX_PARENT_SET_COUNT

    def add_isolated_node(self, name: str) -> PosteriorGraphs:
        """Return the graphs with the additional node `name`, which has no edge."""
        old_graph, draws = self.earned_graph, self.draws
        edges = [(a, b, *EDGE_TYPES[edge_type]) for a, b, edge_type in old_graph.edges]
        graph = Graph.from_marked_edges([*old_graph.nodes, name], edges)
        if draws is None:
            return replace(self, earned_graph=graph.with_annotations("pag", {}))
        indices = np.array(graph.labelled_skeleton.get_indices(old_graph.nodes), np.int32)
        draws = draws._replace(directed_edges=indices[draws.directed_edges])
        return replace(self, earned_graph=graph, draws=draws)

    def get_known_predecessors(self, x: str) -> NodeSet:
        """Return the nodes that `x` cannot affect according to prior knowledge alone."""
        knowledge = self.knowledge
        predecessors = (knowledge.exogenous | knowledge.randomised).union(
            *knowledge.tiers[: knowledge.tier_index_by_name.get(x, 0)]
        )
        if x in knowledge.last:
            predecessors |= frozenset(self.earned_graph.nodes) - knowledge.last
        return predecessors.intersection(self.earned_graph.nodes) - {x}

    def find_predecessors(self, x: str) -> NodeSet:
        """Return the nodes that `x` cannot affect, by prior knowledge and earned edges."""
        return self._find_predecessors(x, self.earned_graph)

    def find_established_predecessors(self, x: str) -> NodeSet:
        """Return the nodes that `x` cannot affect, by prior knowledge and experiments."""
        return self._find_predecessors(x, self._established_graph)

    @cached_property
    def _established_graph(self) -> Graph:
        return Graph(self.earned_graph.nodes, self.knowledge.required | self.experiment_edges)

    def _find_predecessors(self, x: str, graph: Graph) -> NodeSet:
        tiers, tier_by_node = self.knowledge.tiers, self.knowledge.tier_index_by_name
        nodes = frozenset(graph.nodes)
        predecessors = find_ancestors(graph, [x]) if graph.directed else frozenset([x])
        tier = tier_by_node.get(x, max(tier_by_node.get(node, 0) for node in predecessors))
        if tier:
            predecessors |= find_ancestors(graph, nodes & frozenset().union(*tiers[:tier]))
        successors = frozenset().union(*tiers[tier + 1 :]) if x in tier_by_node else frozenset()
        return (predecessors - successors - {x}) | self.get_known_predecessors(x)

    def is_reversed(self, x: str, y: str) -> bool:
        """Return whether prior knowledge or earned edges put `y` before `x`.

        Earned edges suffice only if the probability of a directed path is at most
        `MAX_TAIL_PROBABILITY`.
        """
        if y not in self.find_predecessors(x) and not has_arrowhead(self.earned_graph, y, x):
            return False
        return (
            y in self.get_known_predecessors(x)
            or self.compute_path_probability(x, y) <= MAX_TAIL_PROBABILITY
        )

    def find_plausible_descendants(self, x: str) -> NodeSet:
        """Return the nodes whose path probability from `x` exceeds `PLAUSIBILITY_THRESHOLD`.

        Without draws, return the possible descendants of `x`. Predecessors of `x` are always
        excluded.
        """
        if self.draws is None:
            return (
                find_possible_descendants(self.earned_graph, [x]) - self.find_predecessors(x) - {x}
            )
        path_bitsets = self._compute_reachability(x, True).items()
        plausible = frozenset(
            name
            for name, bitset in path_bitsets
            if self._to_probability(bitset) > PLAUSIBILITY_THRESHOLD
        )
        return plausible - self.find_predecessors(x) - {x}

    def may_affect(self, x: str, y: str) -> bool:
        """Return whether `y` is a plausible descendant of `x`."""
        return y in self.find_plausible_descendants(x)

    def find_exogenous_neighbours(self, x: str) -> NodeSet:
        """Return the exogenous nodes that are plausibly adjacent to the exogenous node `x`."""
        parent_probabilities = self.compute_parent_probabilities(x)
        exogenous = self.knowledge.exogenous & self.get_known_predecessors(x)
        edge_probabilities = {
            n: parent_probabilities.get(n, 0) + self.compute_parent_probabilities(n).get(x, 0)
            for n in exogenous
        }
        return frozenset(
            name
            for name, probability in edge_probabilities.items()
            if probability > PLAUSIBILITY_THRESHOLD
        )

    def list_parent_set_cases(self, x: str, y: str, ignored: NodeSet) -> list[ParentSetCase]:
        """Return the distinct parent sets of `x`, without `ignored`, and their weights.

        The draws in which `y` is an ancestor of `x` form one case with `parents=None`. Without
        draws, that must be the only case.
        """
        if self.draws is None:
            return [ParentSetCase(Fraction(1), None)]
        pairs, edge_mask = self.draws
        y_descendants = self._compute_reachability(y, True)
        edge_indices = self._find_incoming_indices(x)
        edge_indices = edge_indices[
            [name not in ignored for name in self._get_names(pairs[edge_indices, 0])]
        ]
        # Sort by descending probability, so systematic sampling stratifies on the top parents.
        edge_indices = edge_indices[np.argsort(-edge_mask[:, edge_indices].sum(0), kind="stable")]
        names, parent_mask = self._get_names(pairs[edge_indices, 0]), edge_mask[:, edge_indices]
        is_reversed = self._to_mask(y_descendants[x])
        if x in self.find_established_predecessors(y):
            # Draws may violate the tiers through a column without a tier.
            for index, name in enumerate(names):
                parent_mask[:, index] &= ~self._to_mask(y_descendants[name])
            is_reversed[:] = False
        reversed_weight = Fraction(int(is_reversed.sum()), len(edge_mask))
        cases = [ParentSetCase(reversed_weight, None)] if reversed_weight else []
        for weight, row in _weight_distinct_rows(
            parent_mask[~is_reversed], self.max_parent_set_count
        ):
            parents = frozenset(name for name, is_parent in zip(names, row) if is_parent)
            cases.append(ParentSetCase(weight * (1 - reversed_weight), parents))
        return cases

    def find_minimal_parents(self, x: str, y: str) -> NodeSet:
        """Return the parents of `x` if its unearned edges, and the paths from `y`, are reversed.

        This case is considered however rarely it is drawn.
        """
        probabilities = self.compute_parent_probabilities(x)
        candidates = self.find_predecessors(x) - find_descendants(self.earned_graph, [y])
        return frozenset(name for name in candidates if probabilities.get(name, 0) > 0.5)

    def compute_parent_probabilities(self, node: str) -> dict[str, float]:
        """Return the posterior probability of each candidate parent of `node`."""
        if self.draws is None:
            return {}
        edge_indices = self._find_incoming_indices(node)
        probabilities = self.draws.edge_mask[:, edge_indices].mean(0).tolist()
        return dict(zip(self._get_names(self.draws.directed_edges[edge_indices, 0]), probabilities))

    def rank_parents(self, nodes: Sequence[str]) -> list[str]:
        """Return the candidate parents of `nodes` in descending order of total probability."""
        probabilities = Counter[str]()
        for node in nodes:
            probabilities.update(self.compute_parent_probabilities(node))
        return [name for name, _ in probabilities.most_common() if name not in nodes]

    def select_benchmark_covariates(self, x: str, y: str) -> tuple[str, ...]:
        """Return the most probable parents of `x` or `y` that `x` is unlikely to affect."""
        path_bitsets = self._compute_reachability(x, True)
        unaffected = (
            n for n in self.rank_parents([x, y]) if self._to_probability(path_bitsets[n]) < 0.5
        )
        return tuple(islice(unaffected, _MAX_BENCHMARK_COUNT))

    def compute_path_probability(self, x: str, y: str) -> float:
        """Return the fraction of draws with a directed path from `x` to `y`."""
        return self._to_probability(self._compute_reachability(x, True)[y])

    def find_mediators(self, x: str, y: str) -> NodeSet:
        """Return `y` and the nodes that plausibly lie on a directed path from `x` to `y`."""
        x_descendants = self._compute_reachability(x, True)
        y_ancestors = self._compute_reachability(y, False)
        plausible = (
            n
            for n, bitset in x_descendants.items()
            if self._to_probability(bitset & y_ancestors[n]) > PLAUSIBILITY_THRESHOLD
        )
        return frozenset([y, *plausible]) - {x}

    def subsample_dags(self, max_count: int) -> list[Graph]:
        """Return at most `max_count` evenly spaced draws as graphs."""
        assert self.draws is not None
        draw_indices = np.unique(
            np.linspace(0, len(self.draws.edge_mask) - 1, max_count).astype(int)
        )
        return [
            Graph.from_indices(self.earned_graph.nodes, self.draws.get_edges(i))
            for i in draw_indices
        ]

    def _compute_reachability(self, source: str, is_forward: bool) -> dict[str, int]:
        """Return, per node, the bitset of the draws in which it is reachable from `source`.

        The search finds descendants if `is_forward`, and otherwise ancestors.
        """
        if (source, is_forward) in self._reachability_cache:
            return self._reachability_cache[source, is_forward]
        reachable: dict[str, int] = defaultdict(int)
        reachable[source], pending = (1 << self._draw_count) - 1, {source: None}
        while pending:
            del pending[node := next(iter(pending))]
            for neighbour, bitset in self._edge_bitsets[is_forward].get(node, ()):
                if new_bits := reachable[node] & bitset & ~reachable[neighbour]:
                    reachable[neighbour] |= new_bits
                    pending[neighbour] = None
        self._reachability_cache[source, is_forward] = reachable
        return reachable

    @cached_property
    def _reachability_cache(self) -> dict[tuple[str, bool], dict[str, int]]:
        return {}

    @cached_property
    def _edge_bitsets(self) -> dict[bool, dict[str, list[tuple[str, int]]]]:
        """Adjacency lists of (neighbour, bitset of draws), keyed by `is_forward`."""
        adjacency: dict[bool, dict[str, list[tuple[str, int]]]] = {True: {}, False: {}}
        if self.draws is not None:
            packed = np.packbits(self.draws.edge_mask.T, axis=1, bitorder="little")
            for a, b, row in zip(*map(self._get_names, self.draws.directed_edges.T), packed):
                if not self.knowledge.is_noncausal_pair(a, b):
                    bitset = int.from_bytes(row.tobytes(), "little")
                    adjacency[True].setdefault(a, []).append((b, bitset))
                    adjacency[False].setdefault(b, []).append((a, bitset))
        return adjacency

    @property
    def _draw_count(self) -> int:
        return 1 if self.draws is None else len(self.draws.edge_mask)

    def _to_probability(self, bitset: int) -> float:
        return bitset.bit_count() / self._draw_count

    def _to_mask(self, bitset: int) -> BoolVector:
        packed = np.frombuffer(bitset.to_bytes(self._draw_count // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=self._draw_count, bitorder="little").view(bool)

    def _find_incoming_indices(self, node: str) -> Int64Vector:
        assert self.draws is not None
        return np.flatnonzero(
            self.draws.directed_edges[:, 1] == self.earned_graph.labelled_skeleton.get_index(node)
        )

    def _get_names(self, indices: Int32Vector) -> list[str]:
        return self.earned_graph.labelled_skeleton.get_names(indices.tolist())


def _weight_distinct_rows(
    rows: BoolMatrix, max_count: int
) -> list[tuple[Fraction, tuple[bool, ...]]]:
    """Return (relative frequency, row) for each distinct row of `rows`.

    Above `max_count` distinct rows, a systematic sample is used.
    """
    sorted_rows = sorted(map(tuple, rows.tolist()))
    if len(set(sorted_rows)) > max_count:
        sorted_rows = [
            sorted_rows[(2 * i + 1) * len(sorted_rows) // (2 * max_count)] for i in range(max_count)
        ]
    return [(Fraction(count, len(sorted_rows)), row) for row, count in Counter(sorted_rows).items()]


def build_draws(dags: Sequence[Graph]) -> DagDraws:
    """Return `dags`, which must have the same nodes, as a sample of draws."""
    index_by_edge: dict[tuple[str, str], int] = {}
    index_lists = [
        [index_by_edge.setdefault(a, len(index_by_edge)) for a in sorted(dag.directed)]
        for dag in dags
    ]
    edge_mask = np.zeros((len(dags), len(index_by_edge)), bool)
    for mask_row, indices in zip(edge_mask, index_lists):
        mask_row[indices] = True
    pairs = np.array(
        [dags[0].labelled_skeleton.get_indices(edge) for edge in index_by_edge], np.int32
    )
    return DagDraws(pairs.reshape(-1, 2), edge_mask)
