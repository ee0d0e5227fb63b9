"""Exact counting on chordal graphs by Clique-Picking (Wienöbst, Bannach and Liśkiewicz 2021).

Let N(C) be the number of members that have a topological order starting with the clique C, in one
fixed permutation. Once a separator S is ordered first, the nodes adjacent to all of S split into
independent components, the *flowers* of S. Each is a subtree of the clique tree, and one of its
cliques is ordered next. Summing over that clique counts some members more than once, and
subtracting the subtree's separators corrects this exactly:

    N(S) = sum over cliques K of (|K| - |S|)! N(K)  -  sum over separators T of (|T| - |S|)! N(T)

The separator of a tree edge has a flower on each side, so the ratios N(S) / N(K) propagate N
between adjacent cliques. They depend only on larger separators, remain small, and are computed as
exact rationals.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from equiclass.graphs.chordal import CliqueForest
from equiclass.jit import Int32Vector, Struct, jit_inner, jit_kernel

Rational = Any
"""An exact rational number: a `gmpy2.mpq`."""


class Flowers(Struct):
    """The `flower_count` flowers of a clique forest, as subtrees in CSR layout.

    Flower `f` is `cliques[offsets[f]:offsets[f + 1]]`, with parents before children. Its separator
    is that of clique `separator_clique[f]`. `parent_entry` is the index, within its flower, of each
    entry's parent.

    The tree edge between clique `k` and its parent has the flower `child_flower[k]`, rooted at `k`,
    and the flower `parent_flower[k]`, rooted at the parent. The child flower of a root is its whole
    tree. The children of `k` are `children[child_offsets[k]:child_offsets[k + 1]]`, and the roots
    are `children[:child_offsets[0]]`.
    """

    forest: CliqueForest
    children: Int32Vector
    child_offsets: Int32Vector
    parent_flower: Int32Vector
    child_flower: Int32Vector
    separator_clique: Int32Vector
    offsets: Int32Vector
    cliques: Int32Vector
    parent_entry: Int32Vector
    flower_count: int = 0


class OrderingTerm(NamedTuple):
    """One term of the inclusion-exclusion sum over topological orders.

    `weight` is the signed probability that `prefix` is ordered first and `block` next, in a
    uniformly random permutation.
    """

    prefix: frozenset[int]
    block: frozenset[int]
    weight: Rational


def find_flowers(forest: CliqueForest) -> Flowers:
    """Return all flowers of `forest`, enlarging the arrays until they fit."""
    clique_count = forest.clique_count
    parent = forest.parent[:clique_count]
    children = np.argsort(parent, kind="stable")
    child_offsets = np.searchsorted(parent[children], np.arange(clique_count + 1))
    capacity = 8 * clique_count
    while True:
        flowers = Flowers(
            forest=forest,
            children=children.astype(np.int32),
            child_offsets=child_offsets.astype(np.int32),
            parent_flower=np.full(clique_count, -1, np.int32),
            child_flower=np.empty(clique_count, np.int32),
            separator_clique=np.empty(2 * clique_count, np.int32),
            offsets=np.zeros(2 * clique_count + 1, np.int32),
            cliques=np.empty(capacity, np.int32),
            parent_entry=np.empty(capacity, np.int32),
        )
        if _build_all_flowers(flowers):
            return flowers
        capacity *= 8


@jit_inner
def get_child_cliques(flowers: Flowers, clique: int) -> Int32Vector:
    """Return a view of the children of `clique` in its clique tree."""
    return flowers.children[flowers.child_offsets[clique] : flowers.child_offsets[clique + 1]]


@jit_inner
def _separator_includes(forest: CliqueForest, superset_clique: int, subset_clique: int) -> bool:
    """Return whether the separator of `superset_clique` contains that of `subset_clique`."""
    members = forest.members
    index = forest.offsets[superset_clique]
    end = forest.offsets[superset_clique] + forest.separator_sizes[superset_clique]
    subset_start = forest.offsets[subset_clique]
    for node in members[subset_start : subset_start + forest.separator_sizes[subset_clique]]:
        while index < end and forest.rank[members[index]] < forest.rank[node]:
            index += 1
        if index == end or members[index] != node:
            return False
    return True


@jit_inner
def _build_flower(flowers: Flowers, root: int, separator_clique: int) -> None:
    """Append the flower rooted at the clique `root`, for the separator of `separator_clique`."""
    forest, flower = flowers.forest, flowers.flower_count
    separator_size = forest.separator_sizes[separator_clique]
    start = end = flowers.offsets[flower]
    flowers.cliques[end] = root
    end += 1
    index = start
    while index < end:
        clique = flowers.cliques[index]
        for child in get_child_cliques(flowers, clique):
            size_difference = forest.separator_sizes[child] - separator_size
            if size_difference < 0 or not _separator_includes(forest, child, separator_clique):
                continue
            if size_difference == 0:
                flowers.parent_flower[child] = flower
            else:
                flowers.cliques[end], flowers.parent_entry[end] = child, index - start
                end += 1
        index += 1
    flowers.separator_clique[flower] = separator_clique
    flowers.flower_count += 1
    flowers.offsets[flowers.flower_count] = end


@jit_kernel
def _build_all_flowers(flowers: Flowers) -> bool:
    """Fill `flowers`, or return False if the capacity of its arrays is too small."""
    forest = flowers.forest
    for clique in range(forest.clique_count):
        if flowers.offsets[flowers.flower_count] + 2 * forest.clique_count > len(flowers.cliques):
            return False
        flowers.child_flower[clique] = flowers.flower_count
        _build_flower(flowers, clique, clique)
        if forest.parent[clique] >= 0 and flowers.parent_flower[clique] < 0:
            _build_flower(flowers, forest.parent[clique], clique)
    return True


def _compute_factorials(max_factor: int) -> NDArray[np.object_]:
    """Return the factorials of 0 to `max_factor`, as exact rationals."""
    factorials = [mpq(1)]
    for factor in range(1, max_factor + 1):
        factorials.append(factorials[-1] * factor)
    return np.array(factorials, object)


class CliquePicking:
    """The Clique-Picking counts of a clique forest.

    `ratios[f]` is N(S) / N(K) for the flower `f` with separator S and root clique K.
    """

    def __init__(self, forest: CliqueForest) -> None:
        self.forest = forest
        self.flowers = flowers = find_flowers(forest)
        clique_sizes = np.diff(forest.offsets[: forest.clique_count + 1])
        factorials = _compute_factorials(clique_sizes.max(initial=0))
        offsets = flowers.offsets[: flowers.flower_count + 1]
        flower_sizes = np.diff(offsets)
        separator_cliques = flowers.separator_clique[: flowers.flower_count]
        self._separator_sizes = forest.separator_sizes[separator_cliques]
        # The arrays below have one element per entry of `flowers.cliques`.
        cliques = flowers.cliques[: offsets[-1]]
        separator_sizes = self._separator_sizes.repeat(flower_sizes)
        separator_increments = np.maximum(forest.separator_sizes[cliques] - separator_sizes, 0)
        self._clique_permutation_counts = factorials[clique_sizes[cliques] - separator_sizes]
        self._separator_permutation_counts = factorials[separator_increments]
        flower_starts = offsets[:-1].repeat(flower_sizes)
        self._parent_entries = flower_starts + flowers.parent_entry[: offsets[-1]]
        self._parent_flower_roots = offsets[flowers.parent_flower[cliques]]
        self._child_flower_roots = offsets[flowers.child_flower[cliques]]
        is_nonroot = np.ones(offsets[-1], bool)
        is_nonroot[offsets[:-1]] = False
        entries = np.flatnonzero(is_nonroot)[::-1]
        entries = entries[np.argsort(-separator_sizes[entries], kind="stable")]
        sums = self._clique_permutation_counts.tolist()
        for entry, parent_entry, parent_root, child_root, overcount in zip(
            entries.tolist(),
            self._parent_entries[entries].tolist(),
            self._parent_flower_roots[entries].tolist(),
            self._child_flower_roots[entries].tolist(),
            self._separator_permutation_counts[entries].tolist(),
        ):
            sums[parent_entry] += sums[parent_root] * (sums[entry] / sums[child_root] - overcount)
        self._subtree_sums = sums
        self.ratios: list[Rational] = [sums[root] for root in offsets[:-1].tolist()]

    @cached_property
    def size(self) -> int:
        """The number of acyclic orientations that have no v-structure."""
        factors = [self.ratios[flower] for flower in self.flowers.child_flower.tolist()]
        factors = [factor for factor in factors if factor != 1] or [mpq(1)]
        while len(factors) > 1:  # a product tree keeps the operands similar in size
            factors = [a * b for a, b in zip(factors[::2], [*factors[1::2], 1])]
        return int(factors[0])

    @cached_property
    def ordering_terms(self) -> list[OrderingTerm]:
        """The expanded terms of the inclusion-exclusion sum.

        For each node, the weights of the terms whose `block` contains it sum to 1.
        """
        flowers, forest = self.flowers, self.forest
        weights = [mpq(0)] * flowers.flower_count
        for flower in flowers.child_flower.tolist():
            weights[flower] = mpq(1)
        terms = []
        for flower in np.argsort(self._separator_sizes, kind="stable").tolist():
            separator_clique = flowers.separator_clique[flower]
            prefix = self._get_members(separator_clique, forest.separator_sizes[separator_clique])
            for clique, member_count, weight in self._iter_weighted_cliques(flower, weights):
                block = self._get_members(clique, member_count) - prefix
                terms.append(OrderingTerm(prefix, block, weight))
        return terms

    def _get_members(self, clique: int, member_count: int | None) -> frozenset[int]:
        """Return the first `member_count` members of `clique`, or all of them for None."""
        members = self.forest.members[slice(*self.forest.offsets[clique : clique + 2])]
        return frozenset(members[:member_count].tolist())

    def _iter_weighted_cliques(
        self, flower: int, weights: list[Rational]
    ) -> Iterator[tuple[int, int | None, Rational]]:
        """Yield `(clique, member_count, weight)` for each clique and separator of `flower`.

        It also updates `weights`: choosing a clique below a tree edge moves weight from the edge's
        child flower to its parent flower.
        """
        flowers, sums = self.flowers, self._subtree_sums
        start, end = flowers.offsets[flower : flower + 2].tolist()
        scales = {start: weights[flower] / sums[start]}
        for entry in range(start, end):
            clique = int(flowers.cliques[entry])
            if entry > start:
                parent_scale = scales[self._parent_entries[entry]]
                separator_scale = parent_scale * sums[self._parent_flower_roots[entry]]
                scales[entry] = separator_scale / sums[self._child_flower_roots[entry]]
                subtree_weight = scales[entry] * sums[entry]
                overcount = separator_scale * self._separator_permutation_counts[entry]
                weights[flowers.child_flower[clique]] -= subtree_weight
                weights[flowers.parent_flower[clique]] += subtree_weight - overcount
                yield clique, self.forest.separator_sizes[clique], -overcount
            yield clique, None, scales[entry] * self._clique_permutation_counts[entry]
