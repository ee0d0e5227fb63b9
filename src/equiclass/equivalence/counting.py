"""Counting and sampling the consistent extensions of a graph closed under Meek's rules.

Unconstrained buckets are counted by Clique-Picking. Counting in a constrained bucket is #P-hard, so
the algorithm branches on the source node, memoises buckets, and raises `TooLargeError` when its
budget is exhausted.
"""

import math
import random
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from equiclass.equivalence.clique_picking import CliquePicking
from equiclass.equivalence.uniform_sampling import (
    UniformOrderSampler,
    build_order_sampler,
    draw_ranks,
)
from equiclass.errors import TooLargeError, format_list
from equiclass.graphs.extension import BucketDecomposition, compute_closure, decompose_buckets
from equiclass.graphs.labelled_skeleton import LabelledSkeleton
from equiclass.graphs.skeleton import ARROW, TAIL, build_skeleton, orient_by_rank
from equiclass.jit import Int8Vector, Int32Matrix, Int32Vector
from equiclass.jit.deadline import is_time_spent

BRANCH_BUDGET = 20_000
"""The maximum number of branches per class. A branch in a large bucket counts more than once."""
_MIN_BRANCH_COUNT = 100
"""The number of branches that are allowed even after the time limit."""
_CLOSURE_COST_PER_BRANCH = 5000
"""The cost of a closure, as squared half-edge count per node, that counts as one more branch."""
_MAX_BRANCH_DEPTH = 120
"""The maximum depth of nested branching, which bounds the depth of Python recursion."""


@dataclass
class BranchingState:
    """The remaining branch budget, the recursion depth, and the memoised buckets."""

    remaining_budget: int = BRANCH_BUDGET
    depth: int = 0
    bucket_cache: dict[bytes, ConstrainedBucket] = field(default_factory=dict)


class ConstrainedBucket:
    """A bucket that contains directed edges, as a separate graph with local node indices."""

    def __init__(
        self,
        labelled_skeleton: LabelledSkeleton,
        marks: Int8Vector,
        branching_state: BranchingState,
    ) -> None:
        self.labelled_skeleton = labelled_skeleton
        self.marks = marks
        self._branching_state = branching_state

    def condition_on(self, half_edges: Int32Vector) -> ExtensionSet:
        """Return the extensions in which `half_edges` are directed; at least one must exist.

        Raises `TooLargeError` if the branch budget, the depth limit or the time limit is exceeded.
        """
        # The budget bounds running time, so a branch in a large bucket consumes more of it.
        state, labelled_skeleton = self._branching_state, self.labelled_skeleton
        closure_cost = len(self.marks) ** 2 // len(labelled_skeleton.nodes)
        state.remaining_budget -= 1 + closure_cost // _CLOSURE_COST_PER_BRANCH
        if state.remaining_budget < 0 or state.depth > _MAX_BRANCH_DEPTH:
            node_list = format_list(sorted(labelled_skeleton.nodes))
            raise TooLargeError(
                "Prior knowledge makes this class too hard to count exactly: the budget of "
                f"{BRANCH_BUDGET:,} branches was exhausted among {node_list}. Its graph, "
                "membership and listing still work."
            )
        if state.remaining_budget < BRANCH_BUDGET - _MIN_BRANCH_COUNT and is_time_spent():
            raise TooLargeError("The time limit left no time to count this class exactly.")
        marks = self.marks.copy()
        marks[half_edges] = ARROW
        closed_marks = compute_closure(labelled_skeleton.skeleton, marks).marks
        buckets = decompose_buckets(labelled_skeleton, closed_marks)
        return ExtensionSet(labelled_skeleton, buckets, state)

    @cached_property
    def branches(self) -> list[ExtensionSet]:
        """The extensions, partitioned by their source node."""
        skeleton = self.labelled_skeleton.skeleton
        children = skeleton.neighbour[self.marks == ARROW]
        sources = np.setdiff1d(np.arange(skeleton.node_count), children)
        return [self.condition_on(self.labelled_skeleton.get_half_edges(v)) for v in sources]

    @cached_property
    def size(self) -> int:
        """The number of consistent extensions of the bucket."""
        self._branching_state.depth += 1
        try:
            return sum(branch.size for branch in self.branches)
        finally:
            self._branching_state.depth -= 1

    def sample_marks(self, key: int) -> Int8Vector:
        """Return the marks of a uniformly drawn extension, determined by the random `key`."""
        rng = random.Random(key)
        member_index = rng.randrange(self.size)
        for branch in self.branches:
            member_index -= branch.size
            if member_index < 0:
                break
        return branch.sample_marks(rng.getrandbits(62))


class BucketEmbedding(NamedTuple):
    """A constrained bucket, with the enclosing graph's index of each node and half-edge."""

    bucket: ConstrainedBucket
    nodes: Int32Vector
    half_edges: Int32Vector


class ExtensionSet:
    """The consistent extensions of a graph: the Cartesian product over its buckets."""

    def __init__(
        self,
        labelled_skeleton: LabelledSkeleton,
        buckets: BucketDecomposition,
        branching_state: BranchingState | None = None,
    ) -> None:
        self.labelled_skeleton, self.buckets = labelled_skeleton, buckets
        self._branching_state = branching_state or BranchingState()

    @cached_property
    def clique_picking(self) -> CliquePicking:
        """The Clique-Picking counts of the unconstrained buckets."""
        return CliquePicking(self.buckets.forest)

    @cached_property
    def constrained_buckets(self) -> list[BucketEmbedding]:
        """The buckets that contain directed edges."""
        bucket_labels, is_constrained = self.buckets.bucket_labels, self.buckets.is_constrained
        if not is_constrained.any():
            return []
        return [self._embed_bucket(label) for label in np.unique(bucket_labels[is_constrained])]

    def _embed_bucket(self, label: int) -> BucketEmbedding:
        """Extract the bucket `label`, reusing a memoised bucket with the same structure."""
        skeleton, marks = self.labelled_skeleton.skeleton, self.buckets.marks
        is_in_bucket = self.buckets.bucket_labels == label
        is_internal = is_in_bucket[skeleton.source] & is_in_bucket[skeleton.neighbour]
        half_edges = np.flatnonzero(is_internal)
        source, neighbour = skeleton.source[half_edges], skeleton.neighbour[half_edges]
        is_directed = marks[half_edges] == ARROW
        # Indexing nodes by degree gives many isomorphic buckets the same cache key.
        degrees = [
            np.bincount(endpoints, minlength=skeleton.node_count)[is_in_bucket]
            for endpoints in (source, source[is_directed], neighbour[is_directed])
        ]
        nodes = np.flatnonzero(is_in_bucket)[np.lexsort(degrees)].astype(np.int32)
        local_indices = np.empty(skeleton.node_count, np.int32)
        local_indices[nodes] = np.arange(len(nodes))
        pairs: Int32Matrix = np.column_stack([local_indices[source], local_indices[neighbour]])
        order = np.lexsort(pairs.T[::-1])
        pairs, half_edges = pairs[order], half_edges[order]
        key = pairs.tobytes() + marks[half_edges].tobytes()
        state = self._branching_state
        if key not in state.bucket_cache:
            local_skeleton, _ = build_skeleton(len(nodes), pairs[pairs[:, 0] < pairs[:, 1]])
            names = tuple(self.labelled_skeleton.get_names(nodes))
            labelled_skeleton = LabelledSkeleton(names, local_skeleton)
            state.bucket_cache[key] = ConstrainedBucket(labelled_skeleton, marks[half_edges], state)
        return BucketEmbedding(state.bucket_cache[key], nodes, half_edges.astype(np.int32))

    @cached_property
    def size(self) -> int:
        """The number of consistent extensions."""
        bucket_sizes = (embedding.bucket.size for embedding in self.constrained_buckets)
        return self.clique_picking.size * math.prod(bucket_sizes)

    @cached_property
    def _sampler(self) -> UniformOrderSampler:
        return build_order_sampler(self.clique_picking)

    def sample_marks(self, key: int) -> Int8Vector:
        """Return the marks of a uniformly drawn extension, determined by the random `key`."""
        rank = np.empty(len(self.labelled_skeleton.nodes), np.int32)
        marks = np.full(len(self.buckets.marks), TAIL, np.int8)
        draw_ranks(self._sampler, key, rank)
        orient_by_rank(self.labelled_skeleton.skeleton, self.buckets.marks, rank, marks)
        for index, embedding in enumerate(self.constrained_buckets, 1):
            marks[embedding.half_edges] = embedding.bucket.sample_marks(key + (index << 64))
        return marks
