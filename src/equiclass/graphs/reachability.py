"""Reachability: the ancestors, descendants and connected components of nodes."""

from collections.abc import Callable, Iterable

import numpy as np

from equiclass.graphs.graph import Graph
from equiclass.graphs.skeleton import ARROW, TAIL, Skeleton
from equiclass.jit import BoolVector, Int8Vector, Int32Vector, ReadOnlyInt8Vector, jit_kernel


def collect_reachable[Node](
    sources: Iterable[Node], get_successors: Callable[[Node], Iterable[Node]]
) -> set[Node]:
    """Return `sources` and the nodes reachable from them, in a graph that is not a `Graph`."""
    queue = list(sources)
    visited = set(queue)
    for node in queue:
        for successor in get_successors(node):
            if successor not in visited:
                visited.add(successor)
                queue.append(successor)
    return visited


@jit_kernel
def _search_breadth_first(
    skeleton: Skeleton,
    is_traversable: ReadOnlyInt8Vector,
    visited: Int8Vector,
    queue: Int32Vector,
    queue_length: int,
) -> int:
    """Mark in `visited` the nodes reachable from `queue[:queue_length]`; return the count."""
    queue_index = 0
    while queue_index < queue_length:
        node = queue[queue_index]
        queue_index += 1
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            neighbour = skeleton.neighbour[half_edge]
            if is_traversable[half_edge] and not visited[neighbour]:
                visited[neighbour] = 1
                queue[queue_length] = neighbour
                queue_length += 1
    return queue_length


def compute_reachable_mask(
    skeleton: Skeleton,
    is_traversable: BoolVector,
    sources: Iterable[int],
    blocked: Iterable[int] = (),
) -> BoolVector:
    """Return a node mask of `sources` and the nodes reachable from them.

    Paths use only the half-edges in `is_traversable`, and do not enter `blocked`.
    """
    sources, blocked = list(set(sources)), list(blocked)  # a duplicate would overflow the queue
    visited, queue = np.zeros(skeleton.node_count, np.int8), np.empty(skeleton.node_count, np.int32)
    visited[sources + blocked], queue[: len(sources)] = 1, sources
    _search_breadth_first(skeleton, is_traversable.view(np.int8), visited, queue, len(sources))
    visited[blocked] = 0
    return visited.view(bool)


def get_directed_half_edges(graph: Graph) -> tuple[BoolVector, BoolVector]:
    """Return masks of the half-edges that follow, and that oppose, a directed edge."""
    reverse_half_edge = graph.labelled_skeleton.skeleton.reverse_half_edge
    is_forward = (graph.marks == ARROW) & (graph.marks[reverse_half_edge] == TAIL)
    return is_forward, is_forward[reverse_half_edge]


def find_reachable(
    graph: Graph, is_traversable: BoolVector, sources: Iterable[str], blocked: Iterable[str] = ()
) -> frozenset[str]:
    """Return the result of `compute_reachable_mask`, with nodes given by name."""
    labels = graph.labelled_skeleton
    is_reachable = compute_reachable_mask(
        labels.skeleton, is_traversable, labels.get_indices(sources), labels.get_indices(blocked)
    )
    return frozenset(labels.get_names(np.flatnonzero(is_reachable).tolist()))


def find_descendants(
    graph: Graph, sources: Iterable[str], blocked: Iterable[str] = ()
) -> frozenset[str]:
    """Return `sources` and their descendants by directed paths that avoid `blocked`."""
    return find_reachable(graph, get_directed_half_edges(graph)[0], sources, blocked)


def find_ancestors(
    graph: Graph, sources: Iterable[str], blocked: Iterable[str] = ()
) -> frozenset[str]:
    """Return `sources` and their ancestors by directed paths that avoid `blocked`."""
    return find_reachable(graph, get_directed_half_edges(graph)[1], sources, blocked)


def find_possible_descendants(
    graph: Graph, sources: Iterable[str], blocked: Iterable[str] = ()
) -> frozenset[str]:
    """Return the nodes reachable from `sources` without moving against an arrowhead.

    The result includes `sources`, and is a superset of their descendants in any member.
    """
    near_marks = graph.marks[graph.labelled_skeleton.skeleton.reverse_half_edge]
    return find_reachable(graph, near_marks != ARROW, sources, blocked)


def find_possible_ancestors(
    graph: Graph, sources: Iterable[str], blocked: Iterable[str] = ()
) -> frozenset[str]:
    """Return the nodes that reach `sources` without moving against an arrowhead."""
    return find_reachable(graph, graph.marks != ARROW, sources, blocked)
