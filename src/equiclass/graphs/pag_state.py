"""The mutable state of a partial ancestral graph (PAG) during orientation.

On an edge between a and b, an arrowhead at b means that b is not an ancestor of a. A tail means
that b is an ancestor of a or of a selection variable. A circle is undetermined. Tests on finite
samples can contradict each other, so a mark is rejected if it would overwrite another, turn a
noncollider into a collider, or create a directed or almost directed cycle.
"""

import numpy as np

from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL, Skeleton, find_half_edge
from equiclass.jit import (
    BoolVector,
    Int8Matrix,
    Int8Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)

ABSENT = -1
"""The mark on both half-edges of a nonadjacent pair, so that many graphs can share a skeleton."""
KNOWLEDGE, COLLIDER = 11, 12
"""The rule codes of prior knowledge and unshielded colliders. Codes 1 to 10 are the FCI rules."""


class PagState(Struct):
    """The marks of a PAG under construction, with their justifications and a workspace.

    Attributes
    ----------
    skeleton : Skeleton
        The half-edges that index the arrays below.
    marks : Int8Vector
        The mark at the target of each half-edge.
    half_edge_order : Int32Vector
        The order in which the rules visit the half-edges.
    justifications : Int32Matrix of shape (half-edge count, 5)
        The rule that set each mark, and up to four nodes that it was applied to.
    is_rejected : BoolVector
        Whether an orientation of each half-edge was rejected because of a conflict.
    triple_offsets : Int64Vector
        The start of each half-edge's entries in `noncollider_flags`.
    noncollider_flags : BoolVector
        For each pair of half-edges from one node, whether it is an unshielded noncollider.
    mag_marks : Int8Vector
        The MAG that the marks are derived from, in which case they cannot conflict; or empty.
    path_decisions : Int8Matrix of shape (half-edge count, node count)
        Without a MAG, what a discriminating path from each node implies: collider (1), noncollider
        (-1), ambiguous (2) or not yet decided (0).
    pending_queries : Int32Vector
        For each half-edge, the start node of a path that awaits a decision, or -1.
    queue, origin, visit_stamps, current_stamp
        The workspace of breadth-first searches.
    write_count : int
        The number of marks set, which is used to detect a fixed point.
    """

    skeleton: Skeleton
    marks: Int8Vector
    half_edge_order: Int32Vector
    justifications: Int32Matrix
    is_rejected: BoolVector
    triple_offsets: Int64Vector
    noncollider_flags: BoolVector
    mag_marks: Int8Vector
    path_decisions: Int8Matrix
    pending_queries: Int32Vector
    queue: Int32Vector
    origin: Int32Vector
    visit_stamps: Int64Vector
    current_stamp: int = 0
    write_count: int = 0


def create_pag_state(skeleton: Skeleton, half_edge_order: Int32Vector, has_mag: bool) -> PagState:
    """Create a state whose marks are all circles. `has_mag` allocates `mag_marks`."""
    half_edge_count = len(skeleton.source)
    capacity = max(half_edge_count, skeleton.node_count) + 1
    source_degrees = skeleton.degrees[skeleton.source]
    triple_offsets = np.append(0, source_degrees.cumsum(dtype=np.int64))
    return PagState(
        skeleton=skeleton,
        marks=np.full(half_edge_count, CIRCLE, np.int8),
        half_edge_order=half_edge_order,
        justifications=np.zeros((half_edge_count, 5), np.int32),
        is_rejected=np.zeros(half_edge_count, bool),
        triple_offsets=triple_offsets,
        noncollider_flags=np.zeros(triple_offsets[-1], bool),
        mag_marks=np.zeros(half_edge_count if has_mag else 0, np.int8),
        path_decisions=np.zeros((half_edge_count, 0 if has_mag else skeleton.node_count), np.int8),
        pending_queries=np.full(half_edge_count, -1, np.int32),
        queue=np.zeros(capacity, np.int32),
        origin=np.zeros(capacity, np.int32),
        visit_stamps=np.zeros(capacity, np.int64),
    )


@jit_inner
def get_source_mark(pag: PagState, half_edge: int) -> int:
    """Return the mark at the source of `half_edge`."""
    mark: int = pag.marks[pag.skeleton.reverse_half_edge[half_edge]]
    return mark


@jit_inner
def get_mark(pag: PagState, a: int, b: int) -> int:
    """Return the mark at `b` on the edge between `a` and `b`, or ABSENT."""
    half_edge = find_half_edge(pag.skeleton, a, b)
    return ABSENT if half_edge < 0 else pag.marks[half_edge]


@jit_inner
def has_directed_edge(pag: PagState, a: int, b: int) -> bool:
    """Return whether `pag` has the edge a -> b."""
    half_edge = find_half_edge(pag.skeleton, a, b)
    return bool(
        half_edge >= 0 and pag.marks[half_edge] == ARROW and get_source_mark(pag, half_edge) == TAIL
    )


@jit_inner
def get_triple_index(pag: PagState, first: int, second: int) -> int:
    """Return the index in `noncollider_flags` of two half-edges from one node."""
    skeleton = pag.skeleton
    index: int = pag.triple_offsets[first] + second - skeleton.offsets[skeleton.source[first]]
    return index


@jit_inner
def is_noncollider(pag: PagState, first: int, second: int) -> bool:
    """Return whether two half-edges from one node form an unshielded noncollider."""
    return bool(pag.noncollider_flags[get_triple_index(pag, first, second)])


@jit_inner
def visit_reachable(pag: PagState, start: int, target_mark: int, stamp: int) -> int:
    """Stamp and enqueue the descendants or ancestors of `start`, and return their count.

    `target_mark` is ARROW for descendants and TAIL for ancestors. Both include `start`.
    """
    skeleton, queue, visit_stamps = pag.skeleton, pag.queue, pag.visit_stamps
    queue[0], visit_stamps[start], queue_size, queue_index = start, stamp, 1, 0
    while queue_index < queue_size:
        node = queue[queue_index]
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            neighbour = skeleton.neighbour[half_edge]
            if (
                pag.marks[half_edge] == target_mark
                and get_source_mark(pag, half_edge) == ARROW - target_mark
                and visit_stamps[neighbour] != stamp
            ):
                queue[queue_size], visit_stamps[neighbour] = neighbour, stamp
                queue_size += 1
        queue_index += 1
    return queue_size


@jit_inner
def _can_set_mark(pag: PagState, half_edge: int, mark: int) -> bool:
    """Return whether `mark` on `half_edge` contradicts no existing mark or noncollider."""
    skeleton = pag.skeleton
    if mark == CIRCLE or mark == pag.marks[half_edge]:
        return True
    node, reverse_half_edge = skeleton.neighbour[half_edge], skeleton.reverse_half_edge[half_edge]
    for incident_half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
        creates_collider = mark == ARROW == get_source_mark(pag, incident_half_edge)
        if creates_collider and is_noncollider(pag, reverse_half_edge, incident_half_edge):
            return False
    return bool(pag.marks[half_edge] == CIRCLE)


@jit_inner
def can_orient_edge(pag: PagState, half_edge: int, mark_at_a: int, mark_at_b: int) -> bool:
    """Return whether `half_edge`, from a to b, can take `mark_at_a` and `mark_at_b`.

    CIRCLE leaves an endpoint unchanged. The graph must remain ancestral.
    """
    skeleton = pag.skeleton
    if len(pag.mag_marks):
        return True
    if not (
        _can_set_mark(pag, skeleton.reverse_half_edge[half_edge], mark_at_a)
        and _can_set_mark(pag, half_edge, mark_at_b)
    ):
        return False
    mark_at_a = get_source_mark(pag, half_edge) if mark_at_a == CIRCLE else mark_at_a
    mark_at_b = pag.marks[half_edge] if mark_at_b == CIRCLE else mark_at_b
    if max(mark_at_a, mark_at_b) != ARROW:
        return True
    half_edge = half_edge if mark_at_b == ARROW else skeleton.reverse_half_edge[half_edge]
    a, b = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    pag.current_stamp += 2
    ancestor_stamp, descendant_stamp = pag.current_stamp - 1, pag.current_stamp
    visit_reachable(pag, a, TAIL, ancestor_stamp)
    if pag.visit_stamps[b] == ancestor_stamp:
        return False
    if mark_at_a == mark_at_b:
        visit_reachable(pag, a, ARROW, descendant_stamp)
        return bool(pag.visit_stamps[b] != descendant_stamp)
    for node in pag.queue[: visit_reachable(pag, b, ARROW, descendant_stamp)]:
        for edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            is_bidirected = pag.marks[edge] == ARROW == get_source_mark(pag, edge)
            if is_bidirected and pag.visit_stamps[skeleton.neighbour[edge]] == ancestor_stamp:
                return False
    return True


@jit_inner
def _write_mark(
    pag: PagState, half_edge: int, mark: int, rule: int, a: int, b: int, c: int, d: int
) -> None:
    """Replace a circle on `half_edge` with `mark`, and record the justification."""
    if mark != pag.marks[half_edge] == CIRCLE:
        justification = pag.justifications[half_edge]
        pag.marks[half_edge] = mark
        justification[0] = rule
        justification[1] = a
        justification[2] = b
        justification[3] = c
        justification[4] = d
        pag.write_count += 1


@jit_kernel
def try_orient_edge(
    pag: PagState,
    half_edge: int,
    source_mark: int,
    target_mark: int,
    rule: int,
    a: int,
    b: int,
    c: int,
    d: int,
) -> None:
    """Set the marks of `half_edge`, or flag it as rejected if they cause a conflict.

    `rule` and the nodes `a`, `b`, `c` and `d` (-1 if unused) are recorded as the justification.
    """
    if can_orient_edge(pag, half_edge, source_mark, target_mark):
        _write_mark(pag, pag.skeleton.reverse_half_edge[half_edge], source_mark, rule, a, b, c, d)
        _write_mark(pag, half_edge, target_mark, rule, a, b, c, d)
    else:
        pag.is_rejected[half_edge] = True


@jit_inner
def orient_triple(pag: PagState, first: int, second: int, is_collider: bool) -> bool:
    """Record an unshielded triple as a collider or noncollider; return False on a conflict.

    `first` and `second` are the half-edges from its middle node.
    """
    skeleton = pag.skeleton
    if not is_collider:
        if get_source_mark(pag, first) == ARROW == get_source_mark(pag, second):
            return False
        pag.noncollider_flags[get_triple_index(pag, first, second)] = True
        pag.noncollider_flags[get_triple_index(pag, second, first)] = True
        return True
    a, b, c = skeleton.neighbour[first], skeleton.source[first], skeleton.neighbour[second]
    from_a, from_c = skeleton.reverse_half_edge[first], skeleton.reverse_half_edge[second]
    if not (
        can_orient_edge(pag, from_a, CIRCLE, ARROW) and can_orient_edge(pag, from_c, CIRCLE, ARROW)
    ):
        return False
    _write_mark(pag, from_a, ARROW, COLLIDER, a, b, c, -1)
    _write_mark(pag, from_c, ARROW, COLLIDER, c, b, a, -1)
    return True


@jit_kernel
def orient_triples(
    pag: PagState, triples: Int32Matrix, is_collider: BoolVector, is_accepted: BoolVector
) -> None:
    """Apply `orient_triple` to each row of `triples` in order, filling `is_accepted`."""
    for i in range(len(triples)):
        first = find_half_edge(pag.skeleton, triples[i, 1], triples[i, 0])
        second = find_half_edge(pag.skeleton, triples[i, 1], triples[i, 2])
        is_accepted[i] = orient_triple(pag, first, second, is_collider[i])
