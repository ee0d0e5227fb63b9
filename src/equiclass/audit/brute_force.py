"""Brute-force graph algorithms on sets of directed edges: the audit's reference.

This module imports nothing from the package, so it shares no logic with the code that it checks.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import combinations, permutations, product

DirectedEdge = tuple[str, str]
EdgeSet = frozenset[DirectedEdge]
Separation = tuple[str, str, frozenset[str]]
"""A d-separation (x, y, conditioning set), with x < y."""


def find_descendants(directed_edges: EdgeSet, node: str) -> set[str]:
    """Return the nodes reachable from `node`, including itself only if it is on a cycle."""
    reached: set[str] = set()
    while frontier := {b for a, b in directed_edges if a == node or a in reached} - reached:
        reached |= frontier
    return reached


def is_acyclic(directed_edges: EdgeSet) -> bool:
    """Return whether `directed_edges` contain no directed cycle."""
    return all(a not in find_descendants(directed_edges, a) for a, _ in directed_edges)


def list_acyclic_orientations(edges: Iterable[DirectedEdge]) -> list[EdgeSet]:
    """Return every acyclic orientation of the skeleton `edges`."""
    orientations = map(frozenset, product(*([(a, b), (b, a)] for a, b in sorted(edges))))
    return [orientation for orientation in orientations if is_acyclic(orientation)]


def list_all_dags(nodes: Collection[str]) -> list[EdgeSet]:
    """Return every DAG on `nodes`."""
    pairs = list(combinations(nodes, 2))
    return [
        orientation
        for edges in iter_subsets(pairs)
        for orientation in list_acyclic_orientations(edges)
    ]


def iter_subsets[Item](items: Collection[Item]) -> Iterator[tuple[Item, ...]]:
    """Iterate over all subsets of `items`, by increasing size."""
    for item_count in range(len(items) + 1):
        yield from combinations(items, item_count)


def find_v_structures(directed_edges: EdgeSet) -> frozenset[tuple[str, str, str]]:
    """Return every (a, b, c) with a -> b <- c and a, c not adjacent, in both orders."""
    return frozenset(
        (a, b, c)
        for (a, b), (c, d) in permutations(directed_edges, 2)
        if b == d and (a, c) not in directed_edges and (c, a) not in directed_edges
    )


def remove_incoming_edges(directed_edges: EdgeSet, targets: Collection[str]) -> EdgeSet:
    """Return the graph under a perfect intervention on `targets`."""
    return frozenset((a, b) for a, b in directed_edges if b not in targets)


def find_d_separations(directed_edges: EdgeSet, observed: Collection[str]) -> frozenset[Separation]:
    """Return every d-separation among the `observed` nodes."""
    nodes = sorted(observed)
    conditioning_sets = [
        frozenset(v for i, v in enumerate(nodes) if z >> i & 1) for z in range(2 ** len(nodes))
    ]
    connecting_masks = compute_d_connections(directed_edges, nodes)
    return frozenset(
        (x, y, conditioning_set)
        for (x, y), connecting_mask in zip(combinations(nodes, 2), connecting_masks)
        for z, conditioning_set in enumerate(conditioning_sets)
        if x not in conditioning_set and y not in conditioning_set and not connecting_mask >> z & 1
    )


@cache
def _compute_membership_mask(node_index: int, node_count: int) -> int:
    """Return a mask whose bit z is set if the subset with bit mask z has `node_index`."""
    return sum(1 << z for z in range(2**node_count) if z >> node_index & 1)


def compute_d_connections(directed_edges: EdgeSet, observed: Collection[str]) -> tuple[int, ...]:
    """Return, for each pair of `observed` nodes, the conditioning sets that d-connect it.

    Every path is checked. A conditioning set is a bit mask z over the sorted `observed` nodes, and
    bit z of a pair's integer is set if some path is active given that set.
    """
    observed_nodes = sorted(observed)
    nodes = {*observed_nodes, *(node for edge in directed_edges for node in edge)}
    membership_masks = dict.fromkeys(nodes, 0) | {
        v: _compute_membership_mask(i, len(observed_nodes)) for i, v in enumerate(observed_nodes)
    }
    collider_masks = dict(membership_masks)
    neighbours = {node: list[tuple[str, bool]]() for node in nodes}
    for a, b in directed_edges:
        neighbours[a].append((b, False))
        neighbours[b].append((a, True))
    for node in nodes:
        for descendant in find_descendants(directed_edges, node):
            collider_masks[node] |= membership_masks[descendant]

    def extend_path(path: set[str], current: str, has_arrowhead: bool, active_mask: int) -> None:
        """Extend `path` through `current`, depth first.

        `has_arrowhead` is whether the path's last edge points into `current`. `active_mask` has the
        conditioning sets given which the path is active so far.
        """
        connecting_masks[current] |= active_mask
        path.add(current)
        for neighbour, is_incoming in neighbours[current]:
            if has_arrowhead and is_incoming:
                next_mask = active_mask & collider_masks[current]
            else:
                next_mask = active_mask & ~membership_masks[current]
            if next_mask and neighbour not in path:
                extend_path(path, neighbour, not is_incoming, next_mask)
        path.remove(current)

    pair_masks = []
    for i, x in enumerate(observed_nodes[:-1]):
        connecting_masks = dict.fromkeys(nodes, 0)
        for neighbour, is_incoming in neighbours[x]:
            extend_path({x}, neighbour, not is_incoming, (1 << 2 ** len(observed_nodes)) - 1)
        pair_masks += [
            connecting_masks[y] & ~(membership_masks[x] | membership_masks[y])
            for y in observed_nodes[i + 1 :]
        ]
    return tuple(pair_masks)


def build_doubled_graph(
    directed_edges: EdgeSet, nodes: Collection[str], varying: Collection[str]
) -> tuple[EdgeSet, list[str]]:
    """Return the edges and observed nodes of the graph of two rows of one group.

    The rows have the suffixes `.n` and `.m`, and share a latent parameter for each mechanism in
    `varying`.
    """
    copied_edges = {(f"{a}.{row}", f"{b}.{row}") for a, b in directed_edges for row in "nm"}
    latent_edges = {(f"theta {node}", f"{node}.{row}") for node in varying for row in "nm"}
    return frozenset(copied_edges | latent_edges), [f"{v}.{row}" for v in nodes for row in "nm"]
