"""Consistent extensions: DAGs that keep a PDAG's directed edges and add no v-structure.

In a graph that is closed under Meek's rules, the undirected components (*buckets*) can be oriented
independently. A bucket with no directed edge between its nodes is *unconstrained*, and must be
chordal. Prior knowledge can leave directed edges inside a bucket, which makes it *constrained*.
"""

from typing import NamedTuple

import numpy as np

from equiclass.errors import InputError, format_list
from equiclass.graphs import meek
from equiclass.graphs.chordal import (
    CliqueForest,
    build_clique_forest,
    compute_undirected_mask,
    find_chordless_cycle,
)
from equiclass.graphs.labelled_skeleton import LabelledSkeleton
from equiclass.graphs.meek import (
    SEED,
    MeekClosure,
    apply_meek_rules,
    is_undirected,
    orient_edge,
    undo_orientations,
)
from equiclass.graphs.skeleton import (
    ARROW,
    Skeleton,
    compute_topological_order,
    find_cycle,
    orient_by_rank,
)
from equiclass.jit import (
    BoolVector,
    Int8Matrix,
    Int8Vector,
    Int32Vector,
    ReadOnlyInt8Vector,
    Struct,
    jit_kernel,
)


class BucketDecomposition(NamedTuple):
    """The buckets of a graph that is closed under Meek's rules.

    `marks` has one entry per half-edge. For each node, `bucket_labels` identifies its bucket, and
    `is_constrained` tells whether that bucket contains a directed edge. `forest` covers the edges
    of the unconstrained buckets only.
    """

    marks: Int8Vector
    bucket_labels: Int32Vector
    is_constrained: BoolVector
    forest: CliqueForest


class ExtensionEnumerator(Struct):
    """The state of a depth-first enumeration of all consistent extensions.

    After closure under Meek's rules, both orientations of an undirected edge lead to an extension.
    A stack of height `depth` holds the choices whose reverse orientation is unexplored:
    `branch_trail_indices` has their indices in the closure's trail, and `branch_edge_indices` their
    indices in `undirected_edges`.
    """

    closure: MeekClosure
    undirected_edges: Int32Vector
    branch_trail_indices: Int32Vector
    branch_edge_indices: Int32Vector
    depth: int = 0
    has_started: bool = False


def compute_closure(skeleton: Skeleton, marks: Int8Vector) -> MeekClosure:
    """Return the closure of the directed edges in `marks` under Meek's rules."""
    closure = meek.create_closure(skeleton)
    meek.add_orientations(closure, np.flatnonzero(marks == ARROW).astype(np.int32), SEED)
    return closure


def create_enumerator(skeleton: Skeleton, marks: Int8Vector) -> ExtensionEnumerator:
    """Create an enumerator of the consistent extensions of `marks`."""
    closure = compute_closure(skeleton, marks)
    undirected_mask = compute_undirected_mask(skeleton, closure.marks)
    is_forward = skeleton.source < skeleton.neighbour
    edges = np.flatnonzero(undirected_mask & is_forward).astype(np.int32)
    return ExtensionEnumerator(
        closure=closure,
        undirected_edges=edges,
        branch_trail_indices=edges.copy(),
        branch_edge_indices=edges.copy(),
    )


@jit_kernel
def enumerate_extensions(enumerator: ExtensionEnumerator, mark_matrix: Int8Matrix) -> int:
    """Fill the rows of `mark_matrix` with the next extensions, and return their count."""
    closure, marks = enumerator.closure, enumerator.closure.marks
    for row_index in range(len(mark_matrix)):
        edge_index = 0
        if enumerator.has_started:
            if enumerator.depth == 0:
                return row_index
            enumerator.depth -= 1
            edge_index = enumerator.branch_edge_indices[enumerator.depth]
            undo_orientations(closure, enumerator.branch_trail_indices[enumerator.depth])
            half_edge = enumerator.undirected_edges[edge_index]
            orient_edge(closure, closure.skeleton.reverse_half_edge[half_edge], SEED, -1, -1)
            apply_meek_rules(closure)
        enumerator.has_started = True
        while closure.oriented_count < len(closure.trail):
            if is_undirected(closure, enumerator.undirected_edges[edge_index]):
                enumerator.branch_trail_indices[enumerator.depth] = closure.oriented_count
                enumerator.branch_edge_indices[enumerator.depth] = edge_index
                enumerator.depth += 1
                orient_edge(closure, enumerator.undirected_edges[edge_index], SEED, -1, -1)
                apply_meek_rules(closure)
            edge_index += 1
        output_marks = mark_matrix[row_index]
        for half_edge in range(len(marks)):
            output_marks[half_edge] = marks[half_edge]
    return len(mark_matrix)


@jit_kernel
def _label_buckets(
    skeleton: Skeleton, undirected_mask: ReadOnlyInt8Vector, labels: Int32Vector, stack: Int32Vector
) -> None:
    """Label each node with the smallest node of its bucket. `labels` must be -1 on entry."""
    for root in range(skeleton.node_count):
        if labels[root] >= 0:
            continue
        labels[root] = stack[0] = root
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
                if undirected_mask[half_edge] and labels[skeleton.neighbour[half_edge]] < 0:
                    labels[skeleton.neighbour[half_edge]] = root
                    stack[stack_size] = skeleton.neighbour[half_edge]
                    stack_size += 1


def decompose_buckets(
    labelled_skeleton: LabelledSkeleton, marks: Int8Vector
) -> BucketDecomposition:
    """Decompose a graph that is closed under Meek's rules into buckets.

    Raises `InputError` if an unconstrained bucket is not chordal.
    """
    skeleton = labelled_skeleton.skeleton
    undirected_mask = compute_undirected_mask(skeleton, marks)
    bucket_labels, stack = np.full((2, skeleton.node_count), -1, np.int32)
    _label_buckets(skeleton, undirected_mask, bucket_labels, stack)
    directed_half_edges = np.flatnonzero(marks == ARROW)
    tail_buckets = bucket_labels[skeleton.source[directed_half_edges]]
    head_buckets = bucket_labels[skeleton.neighbour[directed_half_edges]]
    is_constrained = np.isin(bucket_labels, tail_buckets[tail_buckets == head_buckets])
    if is_constrained.any():
        undirected_mask[is_constrained[skeleton.source]] = 0
    forest, failure_node = build_clique_forest(skeleton, undirected_mask)
    if failure_node >= 0:
        cycle = find_chordless_cycle(skeleton, undirected_mask, forest.rank, failure_node)
        node_list = format_list(labelled_skeleton.get_names(cycle), 30)
        raise InputError(
            f"No DAG extends this graph: the undirected cycle through {node_list} has no chord, "
            "so each of its orientations has a directed cycle or a new v-structure."
        )
    return BucketDecomposition(marks, bucket_labels, is_constrained, forest)


def complete_pdag(labelled_skeleton: LabelledSkeleton, marks: Int8Vector) -> BucketDecomposition:
    """Close a PDAG under Meek's rules and return its buckets.

    Raises `InputError`, naming the nodes responsible, if it has no consistent extension.
    """
    closed_marks = marks
    if marks.any():
        closed_marks = compute_closure(labelled_skeleton.skeleton, marks).marks
        _check_added_orientations(labelled_skeleton, marks, closed_marks)
    buckets = decompose_buckets(labelled_skeleton, closed_marks)
    if buckets.is_constrained.any():
        extension_marks = compute_first_extension(labelled_skeleton.skeleton, buckets)
        _check_added_orientations(labelled_skeleton, marks, extension_marks)
    return buckets


def _check_added_orientations(
    labelled_skeleton: LabelledSkeleton, input_marks: Int8Vector, marks: Int8Vector
) -> None:
    """Raise `InputError` if `marks` adds a cycle or a v-structure to `input_marks`."""
    skeleton = labelled_skeleton.skeleton
    if np.array_equal(input_marks, marks):
        return
    if cycle := find_cycle(skeleton, marks):
        path = " -> ".join(labelled_skeleton.get_names([*cycle, cycle[0]]))
        raise InputError(f"No DAG extends this graph: its arrows force the cycle {path}.")
    colliders = meek.find_v_structures(skeleton, marks, compute_topological_order(skeleton, marks))
    new_half_edges = np.flatnonzero(colliders.marks > input_marks)
    if len(new_half_edges):
        half_edges = np.array([new_half_edges[0], colliders.first_premise[new_half_edges[0]]])
        (a, b), (c, _) = labelled_skeleton.get_name_pairs(half_edges)
        raise InputError(
            f"No DAG extends this graph: its edges force the new v-structure {a} -> {b} <- {c}."
        )


def compute_first_extension(skeleton: Skeleton, buckets: BucketDecomposition) -> Int8Vector:
    """Return the marks of one consistent extension of `buckets`, chosen deterministically."""
    marks = np.empty(len(buckets.marks), np.int8)
    if buckets.is_constrained.any():
        enumerate_extensions(create_enumerator(skeleton, buckets.marks), marks[None])
    else:
        orient_by_rank(skeleton, buckets.marks, buckets.forest.rank, marks)
    return marks


def find_extension(labelled_skeleton: LabelledSkeleton, marks: Int8Vector) -> Int8Vector:
    """Return the marks of one consistent extension of a PDAG, or raise `InputError`."""
    buckets = complete_pdag(labelled_skeleton, marks)
    return compute_first_extension(labelled_skeleton.skeleton, buckets)
