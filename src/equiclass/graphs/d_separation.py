"""d-separation by connectivity in the moralised ancestral graph.

Z separates X from Y if and only if removing Z disconnects them in the moral graph of the ancestors
of all three sets (Lauritzen et al. 1990). One traversal of the parent lists decides this. Each
query node propagates a label to its ancestors, never through Z, and labels that meet are merged by
union-find.
"""

import numpy as np

from equiclass.graphs.skeleton import ARROW, TAIL, Skeleton
from equiclass.jit import Int8Vector, Int32Vector, Int64Vector, Struct, jit_inner, jit_locked_kernel


class SeparationState(Struct):
    """The parent lists of a DAG, and a reusable workspace for d-separation queries.

    The parents of `v` are `parents[offsets[v]:offsets[v + 1]]`. `labels` has the label of each
    node, and `label_parents` is the union-find forest over labels. Each query increases
    `current_stamp`, so `visit_stamps` never needs clearing.
    """

    offsets: Int32Vector
    parents: Int32Vector
    visit_stamps: Int64Vector
    labels: Int32Vector
    label_parents: Int32Vector
    queue: Int32Vector
    current_stamp: int = 0


def build_separation_state(skeleton: Skeleton, marks: Int8Vector) -> SeparationState:
    """Build the query state of a graph with directed and bidirected edges.

    Each bidirected edge becomes a latent parent, indexed after the observed nodes.
    """
    incoming = np.flatnonzero(marks[skeleton.reverse_half_edge] == ARROW)
    edge_indices = np.minimum(incoming, skeleton.reverse_half_edge[incoming])
    latent_parents = skeleton.node_count + edge_indices
    parents = np.where(marks[incoming] == TAIL, skeleton.neighbour[incoming], latent_parents)
    node_count = max(skeleton.node_count, parents.max(initial=0) + 1)
    offsets = np.searchsorted(skeleton.source[incoming], np.arange(node_count + 1))
    return SeparationState(
        offsets=offsets.astype(np.int32),
        parents=parents,
        visit_stamps=np.zeros(node_count, np.int64),
        labels=np.zeros(node_count, np.int32),
        label_parents=np.zeros(node_count + 2, np.int32),
        queue=np.zeros(node_count, np.int32),
    )


@jit_inner
def _find_root(label_parents: Int32Vector, label: int) -> int:
    """Return the union-find root of `label`, with path halving."""
    while label_parents[label] != label:
        label_parents[label] = label_parents[label_parents[label]]
        label = label_parents[label]
    return label


@jit_locked_kernel
def query_d_separation(
    state: SeparationState, query_nodes: Int32Vector, x_count: int, y_count: int
) -> int:
    """Return 1 if Z d-separates X and Y, 0 if not, or `~node` if `node` is in two sets.

    `query_nodes` is the concatenation of X (`x_count` nodes), Y (`y_count` nodes) and Z.
    """
    visit_stamps, labels, label_parents = state.visit_stamps, state.labels, state.label_parents
    offsets, parents, queue = state.offsets, state.parents, state.queue
    state.current_stamp += 2
    reached_stamp, blocked_stamp = state.current_stamp, state.current_stamp + 1
    label_parents[0], label_parents[1] = 0, 1
    queue_size = 0
    for i in range(len(query_nodes)):
        node: int = query_nodes[i]
        node_label = 0 if i < x_count else 1 if i < x_count + y_count else queue_size + 2
        if visit_stamps[node] >= reached_stamp:
            if min(labels[node], 2) != min(node_label, 2):
                return ~node
            continue
        visit_stamps[node] = reached_stamp if node_label < 2 else blocked_stamp
        labels[node] = label_parents[node_label] = node_label
        queue[queue_size] = node
        queue_size += 1
    queue_index = 0
    while queue_index < queue_size:
        node = queue[queue_index]
        queue_index += 1
        node_label = _find_root(label_parents, labels[node])
        for parent in parents[offsets[node] : offsets[node + 1]]:
            if visit_stamps[parent] < reached_stamp:
                visit_stamps[parent] = reached_stamp
                labels[parent] = node_label
                queue[queue_size] = parent
                queue_size += 1
            elif visit_stamps[parent] == reached_stamp:
                parent_label = _find_root(label_parents, labels[parent])
                # The smaller label becomes the root, so X keeps 0 and Y keeps 1 until they merge.
                if node_label + parent_label == 1:
                    return 0
                label_parents[max(node_label, parent_label)] = min(node_label, parent_label)
                node_label = min(node_label, parent_label)
    return 1
