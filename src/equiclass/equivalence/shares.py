"""Exact shares: the fraction of a class's members with a given edge or parent set."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import combinations, compress, product
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from equiclass.equivalence.clique_picking import OrderingTerm, Rational
from equiclass.equivalence.counting import BucketEmbedding, ExtensionSet
from equiclass.errors import TooLargeError
from equiclass.graphs.chordal import compute_undirected_mask
from equiclass.graphs.skeleton import ARROW, find_half_edge

NeighbourGroup = tuple[int, ...]
"""The neighbours of a node that are exchangeable as its parents."""
ParentCounts = tuple[tuple[NeighbourGroup, int], ...]
"""Neighbour groups, each with the number of its nodes that are parents."""


class ParentSetFamily(NamedTuple):
    """Parent sets of one node that differ only by exchangeable neighbours.

    Each set has `counts[i]` nodes of `groups[i]` for every i, and no count is 0. The sets cover the
    node's undirected edges only. `share` is the fraction of members per parent set.
    """

    groups: tuple[NeighbourGroup, ...]
    counts: tuple[int, ...]
    share: Rational

    @classmethod
    def from_parent_counts(cls, parent_counts: ParentCounts, share: Rational) -> ParentSetFamily:
        """Build a family from pairs of a neighbour group and its parent count."""
        return cls(
            tuple(group for group, _ in parent_counts),
            tuple(count for _, count in parent_counts),
            share,
        )

    @property
    def parent_set_count(self) -> int:
        """The number of parent sets in the family."""
        return math.prod(map(math.comb, map(len, self.groups), self.counts, strict=False))

    def iter_parent_sets(self) -> Iterator[frozenset[int]]:
        """Yield each parent set of the family, as node indices."""
        for subsets in product(*map(combinations, self.groups, self.counts, strict=False)):
            yield frozenset().union(*subsets)


def to_fraction(ratio: Rational) -> Fraction:
    """Convert a gmpy2 rational to a `Fraction`."""
    return Fraction(int(ratio.numerator), int(ratio.denominator))


class ShareCalculator:
    """A calculator of the exact shares of edges and parent sets in `extensions`."""

    def __init__(self, extensions: ExtensionSet) -> None:
        self._extensions = extensions
        self._labelled_skeleton = extensions.labelled_skeleton

    @cached_property
    def _terms_by_node(self) -> dict[int, list[OrderingTerm]]:
        """For each node, the ordering terms whose `block` contains it."""
        terms = defaultdict(list)
        for term in self._extensions.clique_picking.ordering_terms:
            for node in term.block:
                terms[node].append(term)
        return terms

    def _find_constrained_bucket(self, node: int) -> tuple[BucketEmbedding, int]:
        """Return the constrained bucket that contains `node`, and the node's index in it."""
        embeddings = self._extensions.constrained_buckets
        embedding = next(embedding for embedding in embeddings if node in embedding.nodes)
        return embedding, embedding.nodes.tolist().index(node)

    def compute_edge_share(self, a: int, b: int) -> Rational:
        """Return the fraction of members that orient the undirected edge a -- b as a -> b."""
        if self._extensions.buckets.is_constrained[a]:
            embedding, _ = self._find_constrained_bucket(a)
            half_edge = find_half_edge(self._labelled_skeleton.skeleton, a, b)
            local_half_edges = np.flatnonzero(embedding.half_edges == half_edge).astype(np.int32)
            bucket = embedding.bucket
            return mpq(bucket.condition_on(local_half_edges).size, bucket.size)
        weights = self._precedence_weights
        return (1 + weights[b].get(a, 0) - weights[a].get(b, 0)) / mpq(2)

    @cached_property
    def _precedence_weights(self) -> dict[int, dict[int, Rational]]:
        """At `[b][a]`, the total weight of the terms with b in `block` and a in `prefix`."""
        weights: dict[int, dict[int, Rational]] = {}
        for node, terms in self._terms_by_node.items():
            by_separator: dict[frozenset[int], Rational] = defaultdict(int)
            for term in terms:
                by_separator[term.prefix] += term.weight
            weights[node] = defaultdict(int)
            for prefix, weight in by_separator.items():
                for predecessor in prefix:
                    weights[node][predecessor] += weight
        return weights

    def compute_parent_set_share(self, node: int, parents: frozenset[int]) -> Rational:
        """Return the fraction of members in which exactly `parents` point into `node`.

        Only the undirected neighbours of `node` are considered, and some member must have this
        parent set.
        """
        if self._extensions.buckets.is_constrained[node]:
            embedding, local_index = self._find_constrained_bucket(node)
            bucket, skeleton = embedding.bucket, embedding.bucket.labelled_skeleton.skeleton
            half_edges = bucket.labelled_skeleton.get_half_edges(local_index)
            undirected_mask = compute_undirected_mask(skeleton, bucket.marks)
            half_edges = half_edges[undirected_mask[half_edges] == 1]
            is_parent = np.isin(embedding.nodes[skeleton.neighbour[half_edges]], list(parents))
            oriented = np.where(is_parent, skeleton.reverse_half_edge[half_edges], half_edges)
            return mpq(bucket.condition_on(oriented).size, bucket.size)
        return _sum_parent_set_share(self._terms_by_node[node], parents)

    def list_parent_set_families(self, node: int, max_count: int) -> list[ParentSetFamily]:
        """Return all orientations of the undirected edges at `node`, grouped into families.

        Raises `TooLargeError` if there are more than `max_count` families.
        """
        if self._extensions.buckets.is_constrained[node]:
            return self._list_constrained_families(node, max_count)
        return self._list_chordal_families(node, max_count)

    def _list_constrained_families(self, node: int, max_count: int) -> list[ParentSetFamily]:
        families = []
        candidates = self._iter_constrained_parent_counts(node)
        for parent_counts in self._collect_distinct(node, max_count, candidates):
            share = self.compute_parent_set_share(node, _get_representative_parents(parent_counts))
            families.append(ParentSetFamily.from_parent_counts(parent_counts, share))
        return families

    def _list_chordal_families(self, node: int, max_count: int) -> list[ParentSetFamily]:
        terms = self._terms_by_node[node]
        term_indices = defaultdict(list)
        for index, (prefix, block, _) in enumerate(terms):
            for neighbour in (prefix | block) - {node}:
                term_indices[neighbour].append(index if neighbour in block else ~index)
        families = []
        candidates = self._iter_chordal_parent_counts(node, term_indices, max_count)
        for parent_counts in self._collect_distinct(node, max_count, candidates):
            parents = _get_representative_parents(parent_counts)
            # A high-degree node has many terms, of which few contain any given neighbour.
            index_lists = map(term_indices.__getitem__, parents)
            indices = min(index_lists, key=len, default=range(len(terms)))
            share = _sum_parent_set_share((terms[max(index, ~index)] for index in indices), parents)
            families.append(ParentSetFamily.from_parent_counts(parent_counts, share))
        return families

    def _collect_distinct(
        self, node: int, max_count: int, candidates: Iterable[ParentCounts]
    ) -> Iterable[ParentCounts]:
        """Deduplicate `candidates`, raising `TooLargeError` above `max_count` distinct items."""
        distinct: dict[ParentCounts, None] = {}
        for parent_counts in candidates:
            distinct[parent_counts] = None
            if len(distinct) > max_count:
                raise self._create_limit_error(node, max_count)
        return distinct

    def _create_limit_error(self, node: int, max_count: int) -> TooLargeError:
        name = self._labelled_skeleton.nodes[node]
        return TooLargeError(
            f"{name} has more than {max_count:,} possible sets of parents.",
            parameter="node",
            value=name,
        )

    def _iter_chordal_parent_counts(
        self, node: int, term_indices: dict[int, list[int]], max_count: int
    ) -> Iterator[ParentCounts]:
        """Yield the possible parents of `node` in an unconstrained bucket: any neighbour clique.

        Neighbours with equal `term_indices` are exchangeable, which avoids enumerating the 2^n
        subsets of a large clique.
        """
        nodes_by_signature = defaultdict(list)
        for neighbour in sorted(term_indices):
            nodes_by_signature[tuple(term_indices[neighbour])].append(neighbour)
        group_by_representative = {group[0]: tuple(group) for group in nodes_by_signature.values()}
        terms = self._terms_by_node[node]
        cliques = [
            [group_by_representative[v] for v in sorted(clique) if v in group_by_representative]
            for clique in dict.fromkeys(term.prefix | term.block for term in terms)
        ]
        if any(math.prod(len(group) + 1 for group in groups) > max_count for groups in cliques):
            raise self._create_limit_error(node, max_count)
        for groups in cliques:
            for counts in product(*(range(len(group) + 1) for group in groups)):
                yield tuple(compress(zip(groups, counts), counts))

    def _iter_constrained_parent_counts(self, node: int) -> Iterator[ParentCounts]:
        """Yield the neighbour cliques that no other neighbour points into (Fang and He 2020)."""
        skeleton, marks = self._labelled_skeleton.skeleton, self._extensions.buckets.marks
        half_edges = self._labelled_skeleton.get_half_edges(node)
        is_undirected = compute_undirected_mask(skeleton, marks)[half_edges] == 1
        neighbours = skeleton.neighbour[half_edges[is_undirected]].tolist()
        adjacent_neighbours: dict[int, set[int]] = {b: set() for b in neighbours}
        neighbour_parents: dict[int, set[int]] = {b: set() for b in neighbours}
        for a, b in product(neighbours, repeat=2):
            if (half_edge := find_half_edge(skeleton, a, b)) >= 0:
                adjacent_neighbours[b].add(a)
                if marks[half_edge] == ARROW:
                    neighbour_parents[b].add(a)
        pending = [frozenset[int]()]
        visited = set(pending)
        while pending:
            parents = pending.pop()
            yield tuple(((neighbour,), 1) for neighbour in sorted(parents))
            for b in neighbours:
                is_valid = neighbour_parents[b] <= parents <= adjacent_neighbours[b]
                if is_valid and parents | {b} not in visited:
                    visited.add(parents | {b})
                    pending.append(parents | {b})


def _sum_parent_set_share(terms: Iterable[OrderingTerm], parents: frozenset[int]) -> Rational:
    """Return the share of the parent set `parents`, summed over the node's ordering `terms`."""
    share = mpq(0)
    for prefix, block, weight in terms:
        if prefix <= parents and parents - prefix <= block:
            share += weight / (len(block) * math.comb(len(block) - 1, len(parents) - len(prefix)))
    return share


def _get_representative_parents(parent_counts: ParentCounts) -> frozenset[int]:
    """Return the parent set that takes the first nodes of each group in `parent_counts`."""
    return frozenset(node for group, count in parent_counts for node in group[:count])
