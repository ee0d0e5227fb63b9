"""Partition of a class of DAGs by optimal adjustment set.

Once the parents of the cause are fixed, Meek's rules determine its descendants, and all members
with those parents share one optimal adjustment set: the parents of the mediators and of the outcome
that are not descendants of the cause (Henckel, Perković and Maathuis 2022; Witte et al. 2020). The
class therefore splits into a few cases, whose weights are computed by counting, without enumerating
members.
"""

from collections import defaultdict
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import comb, prod
from typing import Any, NamedTuple

import numpy as np

from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.equivalence.shares import ParentCounts, ParentSetFamily, to_fraction
from equiclass.errors import InputError, TooLargeError
from equiclass.graphs.extension import compute_closure
from equiclass.graphs.graph import Graph
from equiclass.graphs.reachability import (
    compute_reachable_mask,
    get_directed_half_edges,
)
from equiclass.graphs.skeleton import ARROW, TAIL
from equiclass.jit import Int32Vector

MAX_CASE_COUNT = 10_000
"""Maximum number of parent sets enumerated for one (cause, outcome) pair."""


class AdjustmentCase(NamedTuple):
    """The members of a class that share one optimal adjustment set.

    Attributes
    ----------
    weight : Fraction
        The fraction of the class that these members form.
    optimal : tuple of str or None
        The optimal adjustment set, or None if they determine none.
    mediators : frozenset of str
        The nodes on causal paths, including the outcome; empty if there is no causal path.
    graph : Graph
        The class restricted to a subset of these members.
    forbidden : frozenset of str
        The nodes that the other members exclude as covariates.
    """

    weight: Fraction
    optimal: tuple[str, ...] | None
    mediators: frozenset[str]
    graph: Graph
    forbidden: frozenset[str] = frozenset()


def build_adjustment_case(
    graph: Graph, x: int, y: int, weight: Fraction = Fraction(1)
) -> AdjustmentCase:
    """Return the adjustment case for the effect of node `x` on node `y`.

    No undirected edge at `x` may start a possibly causal path to `y`.
    """
    labels, skeleton = graph.labelled_skeleton, graph.labelled_skeleton.skeleton
    is_forward, is_backward = get_directed_half_edges(graph)
    affected = compute_reachable_mask(skeleton, is_forward, [x])
    if not affected[y]:
        return AdjustmentCase(weight, None, frozenset(), graph)
    mediators = affected & compute_reachable_mask(skeleton, is_backward, [y], [x])
    parents = np.unique(skeleton.neighbour[is_backward & mediators[skeleton.source]])
    optimal = tuple(labels.get_names(parents[~affected[parents]].tolist()))
    return AdjustmentCase(
        weight, optimal, frozenset(labels.get_names(np.flatnonzero(mediators).tolist())), graph
    )


class CaseEnumerator:
    """Enumerator of the adjustment cases of one equivalence class.

    Consecutive queries with the same cause reuse cached counts.
    """

    def __init__(self, equivalence_class: EquivalenceClass) -> None:
        self._graph = equivalence_class.graph
        self._parent_outcomes = lru_cache(1)(equivalence_class.list_parent_set_families)
        self._split_cache: dict[tuple[int, ...], list[ParentSetFamily] | str] = {}

    def list_cases(self, cause: str, outcome: str) -> list[AdjustmentCase]:
        """Return the cases by descending weight; exactly one if the effect is identified."""
        graph = self._graph
        labels = self._graph.labelled_skeleton
        skeleton = self._graph.labelled_skeleton.skeleton
        x, y = resolve_node_pair(graph, cause, outcome)
        half_edges = self._find_relevant_half_edges(x, y)
        if not len(half_edges):
            return [build_adjustment_case(graph, x, y)]
        relevant_neighbours = skeleton.neighbour[half_edges].tolist()
        case_by_set: dict[tuple[str, ...] | None, AdjustmentCase] = {}
        for split in self._get_splits(x, relevant_neighbours):
            weight = to_fraction(split.share)
            for parents in split.iter_parent_sets():
                marks = graph.marks.copy()
                is_incoming = [neighbour in parents for neighbour in relevant_neighbours]
                heads = np.where(is_incoming, skeleton.reverse_half_edge[half_edges], half_edges)
                marks[heads] = ARROW
                closure = Graph.from_marks(labels, compute_closure(skeleton, marks).marks)
                case = build_adjustment_case(closure, x, y, weight)
                if existing := case_by_set.get(case.optimal):
                    mediators = existing.mediators | case.mediators
                    case = existing._replace(weight=existing.weight + weight, mediators=mediators)
                case_by_set[case.optimal] = case
        return sorted(
            case_by_set.values(),
            key=lambda case: (-case.weight, case.optimal is None, case.optimal or ()),
        )

    def count_cases(self, cause: str, outcome: str) -> int:
        """Return the number of parent sets that `list_cases` would enumerate."""
        x, y = resolve_node_pair(self._graph, cause, outcome)
        half_edges = self._find_relevant_half_edges(x, y)
        if not len(half_edges):
            return 1
        neighbours = self._graph.labelled_skeleton.skeleton.neighbour[half_edges].tolist()
        return sum(split.parent_set_count for split in self._get_splits(x, neighbours))

    def _find_relevant_half_edges(self, x: int, y: int) -> Int32Vector:
        """Return the undirected half-edges at `x` that may lead to `y`.

        The directions of the other undirected edges at `x` do not affect the result.
        """
        marks, skeleton = self._graph.marks, self._graph.labelled_skeleton.skeleton
        half_edges = self._graph.labelled_skeleton.get_half_edges(x)
        is_undirected = (marks[half_edges] | marks[skeleton.reverse_half_edge[half_edges]]) == TAIL
        half_edges = half_edges[is_undirected]
        if len(half_edges):
            may_reach_outcome = compute_reachable_mask(skeleton, marks == TAIL, [y], [x])
            half_edges = half_edges[may_reach_outcome[skeleton.neighbour[half_edges]]]
        return np.asarray(half_edges)

    def _get_splits(self, node: int, relevant_neighbours: list[int]) -> list[ParentSetFamily]:
        """Return the cached result of `_compute_splits`.

        Many outcomes share the same `relevant_neighbours`, so a `TooLargeError` is cached too.
        """
        if (key := (node, *relevant_neighbours)) not in self._split_cache:
            try:
                self._split_cache[key] = self._compute_splits(node, set(relevant_neighbours))
            except TooLargeError as error:
                self._split_cache[key] = str(error)
        if isinstance(cached := self._split_cache[key], str):
            raise TooLargeError(cached)
        return cached

    def _compute_splits(self, node: int, relevant_neighbours: set[int]) -> list[ParentSetFamily]:
        """Return the fraction of members for each parent subset of `relevant_neighbours`.

        The other neighbours of `node` are marginalised with binomial coefficients, so a clique off
        the causal paths adds no cases.
        """
        probabilities: dict[ParentCounts, Any] = defaultdict(int)
        for groups, counts, probability in self._parent_outcomes(node):
            options = []
            for group, count in zip(groups, counts):
                relevant = tuple(filter(relevant_neighbours.__contains__, group))
                irrelevant_count = len(group) - len(relevant)
                parent_counts = range(
                    max(count - irrelevant_count, 0), min(count, len(relevant)) + 1
                )
                options.append(
                    [(relevant, k, comb(irrelevant_count, count - k)) for k in parent_counts]
                )
            for split in product(*options):
                choice = tuple((relevant, k) for relevant, k, _ in split if k)
                probabilities[choice] += probability * prod(
                    combination_count for _, _, combination_count in split
                )
        splits = [
            ParentSetFamily.from_parent_counts(choice, probability)
            for choice, probability in probabilities.items()
        ]
        if sum(split.parent_set_count for split in splits) > MAX_CASE_COUNT:
            name = self._graph.nodes[node]
            raise TooLargeError(
                f"The class leaves more than {MAX_CASE_COUNT:,} orientations of the edges at "
                f"{name}. An experiment on {name}, or prior knowledge, would orient them."
            )
        return splits


def resolve_node_pair(graph: Graph, cause: str, outcome: str) -> tuple[int, int]:
    """Return the indices of `cause` and `outcome`; raise `InputError` if they are equal."""
    x, y = graph.labelled_skeleton.get_index(cause), graph.labelled_skeleton.get_index(outcome)
    if x == y:
        raise InputError(f"x and y must differ; both are {cause!r}", parameter="y", value=outcome)
    return x, y
