"""The compelled edges of each sampled DAG.

Conditional independences compel the v-structures. Other evidence with Bayes factor B compels an
edge with probability 1 - 1 / B, the fraction of its likelihood that the reverse edge lacks; prior
knowledge has an infinite Bayes factor. Meek's rules add the implied orientations. An edge is
therefore not compelled merely because most members of a class contain it.
"""

import numpy as np

from equiclass.graphs.meek import (
    SEED,
    MeekClosure,
    apply_meek_rules,
    create_closure,
    is_undirected,
    orient_edge,
    reset_to_v_structures,
)
from equiclass.graphs.skeleton import ARROW, allocate_skeleton
from equiclass.jit import (
    BoolMatrix,
    Float64Vector,
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    Int64Matrix,
    Struct,
    jit_kernel,
)
from equiclass.jit.numerics import RandomStream, draw_uniform, find_lowest_bit
from equiclass.posterior.dag_draws import DagDraws

_MAX_BIT_MASK_NODE_COUNT = 63
"""The largest node count at which a node set fits in a nonnegative 64-bit mask."""


class _Workspace(Struct):
    """The preallocated buffers of `_mark_compelled_edges`."""

    closure: MeekClosure
    rng: RandomStream
    endpoints: Int32Vector
    edge_indices: Int32Vector
    half_edge_indices: Int32Vector
    dag_marks: Int8Vector
    topological_order: Int32Vector
    scratch: Int32Vector


def find_compelled_edges(
    node_count: int, draws: DagDraws, compel_probabilities: Float64Vector, rng: RandomStream
) -> BoolMatrix:
    """Return the mask of compelled edges, with the shape of `draws.edge_mask`.

    `compel_probabilities` holds 1 - 1 / B for each row of `draws.directed_edges`.
    """
    is_compelled = np.zeros_like(draws.edge_mask)
    if node_count <= _MAX_BIT_MASK_NODE_COUNT and not compel_probabilities.any():
        masks = np.empty((3, node_count), np.int64)
        _label_edges(draws.directed_edges, draws.edge_mask, masks, is_compelled)
        return is_compelled
    max_edge_count = int(draws.edge_mask.sum(1).max(initial=0))
    workspace = _Workspace(
        closure=create_closure(allocate_skeleton(node_count, max_edge_count)),
        rng=rng,
        endpoints=np.empty(2 * max_edge_count, np.int32),
        edge_indices=np.empty(max_edge_count, np.int32),
        half_edge_indices=np.empty(2 * max_edge_count, np.int32),
        dag_marks=np.empty(2 * max_edge_count, np.int8),
        topological_order=np.empty(node_count, np.int32),
        scratch=np.empty(3 * node_count, np.int32),
    )
    _mark_compelled_edges(
        workspace, draws.directed_edges, draws.edge_mask, compel_probabilities, is_compelled
    )
    return is_compelled


@jit_kernel
def _label_edges(
    directed_edges: Int32Matrix, edge_mask: BoolMatrix, masks: Int64Matrix, is_compelled: BoolMatrix
) -> None:
    """Mark the edges that the independences alone compel, in one pass (Chickering 1995).

    Unless a node is in a v-structure, its parents form a clique, whose last member decides.
    """
    parents, compelled_parents, last_parents = masks[0], masks[1], masks[2]
    for draw_index in range(len(edge_mask)):
        is_present, pending_nodes = edge_mask[draw_index], 0
        for node in range(len(parents)):
            parents[node] = 0
        for edge in range(len(is_present)):
            parents[np.uint32(directed_edges[edge, 1])] |= (
                is_present[edge] << directed_edges[edge, 0]
            )
        for node in range(len(parents)):
            compelled_parents[node] = remaining_parents = parents[node]
            while remaining_parents:
                parent = find_lowest_bit(remaining_parents)
                if parents[node] & ~parents[parent] == 1 << parent:
                    last_parents[node], pending_nodes = parent, pending_nodes | 1 << node
                remaining_parents &= remaining_parents - 1
        while pending_nodes:
            node = find_lowest_bit(pending_nodes)
            while pending_nodes >> last_parents[node] & 1:
                node = last_parents[node]
            inherited_parents = compelled_parents[last_parents[node]]
            if not inherited_parents & ~parents[node]:
                compelled_parents[node] = inherited_parents
            pending_nodes ^= 1 << node
        labels = is_compelled[draw_index]
        for edge in range(len(labels)):
            mask = compelled_parents[np.uint32(directed_edges[edge, 1])]
            labels[edge] = mask >> directed_edges[edge, 0] & 1


@jit_kernel
def _mark_compelled_edges(
    workspace: _Workspace,
    directed_edges: Int32Matrix,
    edge_mask: BoolMatrix,
    compel_probabilities: Float64Vector,
    is_compelled: BoolMatrix,
) -> None:
    closure = workspace.closure
    edge_indices = workspace.edge_indices
    half_edges = workspace.half_edge_indices
    for draw_index in range(len(edge_mask)):
        edge_count = 0
        for edge in range(len(directed_edges)):
            if edge_mask[draw_index, edge]:
                workspace.endpoints[2 * edge_count] = directed_edges[edge, 0]
                workspace.endpoints[2 * edge_count + 1] = directed_edges[edge, 1]
                edge_indices[edge_count] = edge
                edge_count += 1
        endpoints = workspace.endpoints[: 2 * edge_count]
        reset_to_v_structures(
            closure,
            endpoints,
            half_edges,
            workspace.dag_marks,
            workspace.topological_order,
            workspace.scratch,
        )
        for i in range(edge_count):
            probability = compel_probabilities[edge_indices[i]]
            if (
                probability
                and is_undirected(closure, half_edges[2 * i])
                and draw_uniform(workspace.rng) < probability
            ):
                orient_edge(closure, half_edges[2 * i], SEED, -1, -1)
        apply_meek_rules(closure)
        for i in range(edge_count):
            is_compelled[draw_index, edge_indices[i]] = closure.marks[half_edges[2 * i]] == ARROW
