"""Chordality and clique trees of a graph's undirected part, by maximum cardinality search.

The search always visits the node with the most visited neighbours. The graph is chordal if and only
if each node's visited neighbours form a clique (Tarjan and Yannakakis 1984). A new maximal clique
begins whenever the number of visited neighbours does not increase (Blair and Peyton 1993).
"""

import numpy as np

from equiclass.graphs.skeleton import Skeleton
from equiclass.jit import Int8Vector, Int32Vector, ReadOnlyInt8Vector, Struct, jit_kernel


class CliqueForest(Struct):
    """One clique tree per undirected component, with parents indexed before their children.

    Clique `k < clique_count` is `members[offsets[k]:offsets[k + 1]]`, in visiting order. Its first
    `separator_sizes[k]` members are its separator: its intersection with clique `parent[k]`. A root
    has parent -1.

    `order` lists the nodes in visiting order, and `rank` is its inverse. `first_clique[v]` is the
    first clique that contains node `v`.
    """

    rank: Int32Vector
    order: Int32Vector
    first_clique: Int32Vector
    offsets: Int32Vector
    members: Int32Vector
    separator_sizes: Int32Vector
    parent: Int32Vector
    clique_count: int = 0


def compute_undirected_mask(skeleton: Skeleton, marks: Int8Vector) -> Int8Vector:
    """Return 1 for each half-edge of an undirected edge and 0 for the others."""
    return 1 - (marks | marks[skeleton.reverse_half_edge] if marks.any() else marks)


def build_clique_forest(
    skeleton: Skeleton, undirected_mask: Int8Vector
) -> tuple[CliqueForest, int]:
    """Return the clique forest of the edges in `undirected_mask`, and a failure node.

    The failure node is -1 if those edges form a chordal graph. Otherwise it is a node on a
    chordless cycle, and the forest is incomplete.
    """
    node_count = skeleton.node_count
    rank, order, first_clique, separator_sizes, parent = np.full((5, node_count), -1, np.int32)
    forest = CliqueForest(
        rank=rank,
        order=order,
        first_clique=first_clique,
        offsets=np.zeros(node_count + 1, np.int32),
        members=np.empty(node_count + len(undirected_mask) // 2, np.int32),
        separator_sizes=separator_sizes,
        parent=parent,
    )
    workspace = np.zeros(4 * node_count + 2, np.int32)
    return forest, _run_maximum_cardinality_search(skeleton, undirected_mask, forest, workspace)


@jit_kernel
def _run_maximum_cardinality_search(
    skeleton: Skeleton,
    undirected_mask: ReadOnlyInt8Vector,
    forest: CliqueForest,
    workspace: Int32Vector,
) -> int:
    """Fill `forest`. Return -1, or the first node whose visited neighbours are not a clique."""
    node_count, neighbour = skeleton.node_count, skeleton.neighbour
    rank, order, members = forest.rank, forest.order, forest.members
    # `order` is sorted by decreasing weight; nodes of weight <= w start at `weight_offsets[w]`.
    weight = workspace[:node_count]
    order_index = workspace[node_count : 2 * node_count]
    visit_stamps = workspace[2 * node_count : 3 * node_count]
    weight_offsets = workspace[3 * node_count :]
    for index in range(node_count):
        order[index] = order_index[index] = index
    member_count, previous_weight = 0, -1
    for step in range(node_count):
        node: int = order[step]
        rank[node] = step
        max_neighbour_rank = -1
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            adjacent_node = neighbour[half_edge]
            if not undirected_mask[half_edge]:
                continue
            if rank[adjacent_node] >= 0:
                visit_stamps[adjacent_node] = step + 1
                max_neighbour_rank = max(max_neighbour_rank, rank[adjacent_node])
            else:
                swap_index = max(weight_offsets[weight[adjacent_node]], step + 1)
                order[order_index[adjacent_node]] = order[swap_index]
                order_index[order[swap_index]] = order_index[adjacent_node]
                order[swap_index], order_index[adjacent_node] = adjacent_node, swap_index
                weight_offsets[weight[adjacent_node]] = swap_index + 1
                weight[adjacent_node] += 1
        parent_clique, extends_clique = -1, False
        if max_neighbour_rank >= 0:
            parent_clique = forest.first_clique[order[max_neighbour_rank]]
            extends_clique = max_neighbour_rank == step - 1 and weight[node] > previous_weight
        separator_size = 0
        if parent_clique >= 0:
            start, end = forest.offsets[parent_clique], forest.offsets[parent_clique + 1]
            for member in members[start:end]:
                if visit_stamps[member] == step + 1:
                    separator_size += 1
                    if not extends_clique:
                        members[member_count] = member
                        member_count += 1
        if separator_size < weight[node]:
            return node
        if not extends_clique:
            forest.parent[forest.clique_count] = parent_clique
            forest.separator_sizes[forest.clique_count] = separator_size
            forest.clique_count += 1
        members[member_count] = node
        member_count += 1
        forest.offsets[forest.clique_count] = member_count
        forest.first_clique[node] = forest.clique_count - 1
        previous_weight = weight[node]
    return -1


def find_chordless_cycle(
    skeleton: Skeleton, undirected_mask: Int8Vector, rank: Int32Vector, node: int
) -> list[int]:
    """Return an undirected chordless cycle through `node`, the failure node of the search."""

    def get_visited_neighbours(v: int) -> set[int]:
        """Return the undirected neighbours of `v` that the search visited."""
        half_edges = slice(*skeleton.offsets[v : v + 2])
        adjacent_nodes = skeleton.neighbour[half_edges][undirected_mask[half_edges] == 1]
        return set(adjacent_nodes[rank[adjacent_nodes] >= 0].tolist())

    neighbours = get_visited_neighbours(node)
    for start_node in sorted(neighbours):
        targets = neighbours - get_visited_neighbours(start_node) - {start_node}
        if not targets:
            continue
        excluded_nodes = (neighbours - targets) | {node}
        predecessors, queue = {start_node: node}, [start_node]
        for current in queue:
            if current in targets:
                cycle = [current]
                while cycle[-1] != node:
                    cycle.append(predecessors[cycle[-1]])
                return cycle[::-1]
            for neighbour in sorted(get_visited_neighbours(current) - excluded_nodes):
                if neighbour not in predecessors:
                    predecessors[neighbour] = current
                    queue.append(neighbour)
    raise AssertionError("the search fails only on a chordless cycle")
