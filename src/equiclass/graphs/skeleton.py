"""The half-edge layout that all graphs use.

Nodes are integers. Each edge is stored as two *half-edges*, one from each endpoint. The half-edges
from node `v` are `offsets[v]:offsets[v + 1]`, sorted by `neighbour`, as in a CSR matrix.
`reverse_half_edge` gives the other half-edge of the same edge. These arrays form the `Skeleton`,
which all DAGs of an equivalence class share.

A graph adds `marks`: for each half-edge, the endpoint mark at its target. For the half-edge from
`a` to `b`, `a -> b` has ARROW there and TAIL on the reverse half-edge, and `a -- b` has TAIL on
both.
"""

import numpy as np

from equiclass.jit import (
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    ReadOnlyInt8Vector,
    Struct,
    jit_inner,
    jit_kernel,
)

TAIL, ARROW, CIRCLE = 0, 1, 2
"""The endpoint marks."""


class Skeleton(Struct):
    """The adjacencies of a graph, as half-edges.

    `offsets` has length `node_count + 1`. `source`, `neighbour` (the target node) and
    `reverse_half_edge` have one entry per half-edge.
    """

    node_count: int
    offsets: Int32Vector
    source: Int32Vector
    neighbour: Int32Vector
    reverse_half_edge: Int32Vector

    @property
    def degrees(self) -> Int32Vector:
        """The number of neighbours of each node. Kernels can't read it."""
        return self.offsets[1:] - self.offsets[:-1]


def allocate_skeleton(node_count: int, edge_count: int) -> Skeleton:
    """Allocate a skeleton for `edge_count` edges, to be initialised by `fill_skeleton`."""
    return Skeleton(
        node_count=node_count,
        offsets=np.zeros(node_count + 1, np.int32),
        source=np.empty(2 * edge_count, np.int32),
        neighbour=np.empty(2 * edge_count, np.int32),
        reverse_half_edge=np.empty(2 * edge_count, np.int32),
    )


def build_skeleton(node_count: int, pairs: Int32Matrix) -> tuple[Skeleton, Int32Vector]:
    """Return the skeleton of `pairs`, and for each pair `(a, b)` its half-edge from a to b."""
    skeleton = allocate_skeleton(node_count, len(pairs))
    endpoint_half_edges = np.empty(2 * len(pairs), np.int32)
    fill_skeleton(
        skeleton,
        np.array(pairs, np.int32, order="C").reshape(-1),
        np.empty(node_count, np.int32),
        endpoint_half_edges,
    )
    return skeleton, endpoint_half_edges[::2]


@jit_kernel
def fill_skeleton(
    skeleton: Skeleton,
    endpoints: Int32Vector,
    cursors: Int32Vector,
    endpoint_half_edges: Int32Vector,
) -> None:
    """Fill `skeleton` from `endpoints`, which lists two consecutive nodes per edge.

    Two counting sorts order the half-edges by target and then by source. `endpoint_half_edges`
    receives the half-edge from each endpoint. `cursors` is a workspace with one entry per node.
    """
    for node in range(skeleton.node_count):
        cursors[node] = 0
    for node in endpoints:
        cursors[node] += 1
    for node in range(skeleton.node_count):
        skeleton.offsets[node + 1] = skeleton.offsets[node] + cursors[node]
        cursors[node] = skeleton.offsets[node]
    sorted_by_target = skeleton.reverse_half_edge[: len(endpoints)]
    for endpoint_index in range(len(endpoints)):
        sorted_by_target[cursors[endpoints[endpoint_index ^ 1]]] = endpoint_index
        cursors[endpoints[endpoint_index ^ 1]] += 1
    for node in range(skeleton.node_count):
        cursors[node] = skeleton.offsets[node]
    for endpoint_index in sorted_by_target:
        half_edge = cursors[endpoints[endpoint_index]]
        cursors[endpoints[endpoint_index]] += 1
        skeleton.source[half_edge] = endpoints[endpoint_index]
        skeleton.neighbour[half_edge] = endpoints[endpoint_index ^ 1]
        endpoint_half_edges[endpoint_index] = half_edge
    for endpoint_index in range(len(endpoints)):
        half_edge = endpoint_half_edges[endpoint_index]
        skeleton.reverse_half_edge[half_edge] = endpoint_half_edges[endpoint_index ^ 1]


@jit_kernel
def find_half_edge(skeleton: Skeleton, a: int, b: int) -> int:
    """Return the half-edge from `a` to `b` by binary search, or -1 if there is none."""
    neighbour = skeleton.neighbour
    low, length = skeleton.offsets[a], skeleton.offsets[a + 1] - skeleton.offsets[a]
    if not length:
        return -1
    while length > 1:  # without a branch on the comparison, which is unpredictable
        half = length >> 1
        low, length = low + half * (neighbour[np.uint64(low + half)] <= b), length - half
    return low if neighbour[low] == b else -1


@jit_inner
def is_directed_edge(skeleton: Skeleton, marks: ReadOnlyInt8Vector, half_edge: int) -> bool:
    """Return whether `half_edge` has a tail at its source and an arrowhead at its target."""
    return bool(marks[half_edge] == ARROW and marks[skeleton.reverse_half_edge[half_edge]] == TAIL)


@jit_kernel
def sort_topologically(
    skeleton: Skeleton, marks: ReadOnlyInt8Vector, in_degrees: Int32Vector, order: Int32Vector
) -> int:
    """Fill `order` by Kahn's algorithm, and return the number of nodes sorted.

    `in_degrees` must be all zeros on entry. A result below the node count means that there is a
    directed cycle; `in_degrees` is then positive on the cycle and on its descendants.
    """
    for half_edge in range(len(marks)):
        if is_directed_edge(skeleton, marks, half_edge):
            in_degrees[skeleton.neighbour[half_edge]] += 1
    sorted_count = 0
    for node in range(skeleton.node_count):
        if in_degrees[node] == 0:
            order[sorted_count] = node
            sorted_count += 1
    processed_count = 0
    while processed_count < sorted_count:
        node = order[processed_count]
        processed_count += 1
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            if is_directed_edge(skeleton, marks, half_edge):
                child = skeleton.neighbour[half_edge]
                in_degrees[child] -= 1
                if in_degrees[child] == 0:
                    order[sorted_count] = child
                    sorted_count += 1
    return sorted_count


def compute_topological_order(skeleton: Skeleton, marks: Int8Vector) -> Int32Vector:
    """Return a topological order, omitting directed cycles and their descendants."""
    in_degrees, order = np.zeros((2, skeleton.node_count), np.int32)
    return order[: sort_topologically(skeleton, marks, in_degrees, order)]


def find_cycle(skeleton: Skeleton, marks: Int8Vector) -> list[int]:
    """Return the nodes of one directed cycle in order, or an empty list if there is none."""
    if not np.count_nonzero(marks):
        return []
    order = compute_topological_order(skeleton, marks)
    if len(order) == skeleton.node_count:
        return []
    is_unsorted = np.ones(skeleton.node_count, bool)
    is_unsorted[order] = False
    is_directed = (marks == ARROW) & (marks[skeleton.reverse_half_edge] == TAIL)
    half_edges = np.flatnonzero(is_directed & is_unsorted[skeleton.source])
    children, parents = skeleton.neighbour[half_edges], skeleton.source[half_edges]
    parent = dict(zip(children.tolist(), parents.tolist()))
    path_indices: dict[int, int] = {}
    node = int(is_unsorted.argmax())
    while node not in path_indices:
        path_indices[node] = len(path_indices)
        node = parent[node]
    cycle = list(path_indices)[path_indices[node] :][::-1]
    start_index = cycle.index(min(cycle))
    return cycle[start_index:] + cycle[:start_index]


@jit_kernel
def orient_by_rank(
    skeleton: Skeleton, marks: ReadOnlyInt8Vector, rank: Int32Vector, output_marks: Int8Vector
) -> None:
    """Copy `marks` to `output_marks`, directing undirected edges towards higher `rank`."""
    neighbour = skeleton.neighbour
    for node in range(skeleton.node_count):
        node_rank = rank[node]
        # Unsigned indices omit the check for negative ones.
        start, end = np.uint32(skeleton.offsets[node]), np.uint32(skeleton.offsets[node + 1])
        for half_edge in range(start, end):
            output_marks[half_edge] = rank[np.uint32(neighbour[half_edge])] > node_rank
    if marks.any():
        for half_edge in range(len(marks)):
            if marks[half_edge] == ARROW:
                output_marks[half_edge] = ARROW
                output_marks[skeleton.reverse_half_edge[half_edge]] = TAIL
