"""The ten orientation rules of FCI (Zhang 2008), which complete a partial ancestral graph.

Each rule is applied to one circle: the mark at the target of a half-edge. In the patterns, `o` is a
circle and `*` is any mark. The rules on uncovered paths search for walks instead, which takes
linear time. This is sound, because along a walk of noncolliders one directed edge orients all
subsequent edges.
"""

import numpy as np

from equiclass.graphs.pag_state import (
    ABSENT,
    KNOWLEDGE,
    PagState,
    get_mark,
    get_source_mark,
    has_directed_edge,
    is_noncollider,
    orient_triple,
    try_orient_edge,
)
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL, Skeleton, find_half_edge
from equiclass.jit import BoolMatrix, Int8Matrix, Int8Vector, Int32Vector, jit_inner, jit_kernel

AMBIGUOUS = 2
"""The value of `path_decisions` for a discriminating path whose test is inconclusive."""


@jit_inner
def _apply_rule_1(pag: PagState, half_edge: int) -> None:
    """Orient b -> c if a *-> b o-* c is an unshielded noncollider."""
    skeleton = pag.skeleton
    c = skeleton.source[half_edge]
    b = skeleton.neighbour[half_edge]
    to_c = skeleton.reverse_half_edge[half_edge]
    for to_a in range(skeleton.offsets[b], skeleton.offsets[b + 1]):
        if get_source_mark(pag, to_a) == ARROW and is_noncollider(pag, to_c, to_a):
            return try_orient_edge(pag, to_c, TAIL, ARROW, 1, skeleton.neighbour[to_a], b, c, -1)
    return None


@jit_inner
def _apply_rule_2(pag: PagState, half_edge: int) -> None:
    """Orient a *-o c as a *-> c if a -> b *-> c or a *-> b -> c."""
    skeleton = pag.skeleton
    a, c = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    for to_b in range(skeleton.offsets[a], skeleton.offsets[a + 1]):
        b = skeleton.neighbour[to_b]
        has_arrowheads = pag.marks[to_b] == ARROW and get_mark(pag, b, c) == ARROW
        if has_arrowheads and (get_source_mark(pag, to_b) == TAIL or get_mark(pag, c, b) == TAIL):
            return try_orient_edge(pag, half_edge, CIRCLE, ARROW, 2, a, b, c, -1)
    return None


@jit_inner
def _apply_rule_3(pag: PagState, half_edge: int) -> None:
    """Orient d *-o b as d *-> b if a *-> b <-* c and a *-o d o-* c is a noncollider.

    Then d is an ancestor of a or c and b of neither, so b is not an ancestor of d.
    """
    skeleton = pag.skeleton
    d, b = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    for to_a in range(skeleton.offsets[d], skeleton.offsets[d + 1]):
        a = skeleton.neighbour[to_a]
        if get_source_mark(pag, to_a) == CIRCLE and get_mark(pag, a, b) == ARROW:
            for to_c in range(skeleton.offsets[d], skeleton.offsets[d + 1]):
                c = skeleton.neighbour[to_c]
                is_noncollider_at_d = (
                    is_noncollider(pag, to_a, to_c) and get_source_mark(pag, to_c) == CIRCLE
                )
                if is_noncollider_at_d and get_mark(pag, c, b) == ARROW:
                    return try_orient_edge(pag, half_edge, CIRCLE, ARROW, 3, a, b, c, d)
    return None


@jit_inner
def find_discriminating_path(pag: PagState, half_edge: int) -> int:
    """Return the start d of a discriminating path for `half_edge`, from c to b, or -1.

    The path is d *-> ... <-> a <-* b. Its intermediate nodes are parents of c, d is not adjacent to
    c, and its decision is not `AMBIGUOUS`. The node a is stored in `pag.origin[d]`.
    """
    skeleton, queue, visit_stamps = pag.skeleton, pag.queue, pag.visit_stamps
    c, b = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    pag.current_stamp += 1
    visit_stamps[b] = visit_stamps[c] = pag.current_stamp
    queue_size, queue_index = 0, 0
    for to_a in range(skeleton.offsets[b], skeleton.offsets[b + 1]):
        a = skeleton.neighbour[to_a]
        if pag.marks[to_a] == ARROW and has_directed_edge(pag, a, c):
            queue[queue_size], visit_stamps[a], pag.origin[a] = a, pag.current_stamp, a
            queue_size += 1
    while queue_index < queue_size:
        node = queue[queue_index]
        queue_index += 1
        for to_d in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            d: int = skeleton.neighbour[to_d]
            if visit_stamps[d] == pag.current_stamp or get_source_mark(pag, to_d) != ARROW:
                continue
            pag.origin[d] = pag.origin[node]
            if get_mark(pag, c, d) == ABSENT:
                if len(pag.mag_marks) or pag.path_decisions[half_edge, d] != AMBIGUOUS:
                    return d
            elif pag.marks[to_d] == ARROW and has_directed_edge(pag, d, c):
                queue[queue_size], visit_stamps[d] = d, pag.current_stamp
                queue_size += 1
    return -1


@jit_inner
def _apply_rule_4(pag: PagState, half_edge: int) -> None:
    """Orient b on a discriminating path from d, according to the separation of d and c.

    If the path has no decision yet, d is recorded in `pag.pending_queries`.
    """
    skeleton, d = pag.skeleton, find_discriminating_path(pag, half_edge)
    if d < 0:
        return
    a, b, c = pag.origin[d], skeleton.neighbour[half_edge], skeleton.source[half_edge]
    to_c = skeleton.reverse_half_edge[half_edge]
    if len(pag.mag_marks):
        decision = 1 if pag.mag_marks[half_edge] == ARROW else -1
    else:
        decision = pag.path_decisions[half_edge, d]
    if decision > 0:
        try_orient_edge(pag, find_half_edge(skeleton, a, b), ARROW, ARROW, 4, d, a, b, c)
        try_orient_edge(pag, to_c, ARROW, ARROW, 4, d, a, b, c)
    elif decision < 0:
        try_orient_edge(pag, to_c, TAIL, ARROW, 4, d, a, b, c)
    else:
        pag.pending_queries[half_edge] = d


@jit_inner
def _is_potentially_directed(pag: PagState, half_edge: int) -> bool:
    """Return whether the edge could be directed from the source of `half_edge` to its target."""
    return bool(get_source_mark(pag, half_edge) != ARROW and pag.marks[half_edge] > TAIL)


@jit_inner
def _has_uncovered_walk(pag: PagState, first_half_edge: int, rule: int, target: int) -> bool:
    """Return whether a walk of noncolliders from `first_half_edge` satisfies `rule`.

    For rule 5 the walk has no arrowheads and returns to its start. For rules 9 and 10 it is
    potentially directed, and ends at `target` (rule 9) or at a parent of `target` (rule 10).
    """
    skeleton, queue, visit_stamps = pag.skeleton, pag.queue, pag.visit_stamps
    pag.current_stamp += 1
    queue[0] = first_half_edge
    visit_stamps[first_half_edge] = pag.current_stamp
    queue_size = 1
    queue_index = 0
    while queue_index < queue_size:
        node = skeleton.neighbour[queue[queue_index]]
        reverse_half_edge = skeleton.reverse_half_edge[queue[queue_index]]
        queue_index += 1
        is_at_target = has_directed_edge(pag, node, target) if rule == 10 else node == target
        if is_at_target and (rule != 5 or is_noncollider(pag, reverse_half_edge, first_half_edge)):
            return True
        for next_half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            is_visited = visit_stamps[next_half_edge] == pag.current_stamp
            if is_visited or not is_noncollider(pag, reverse_half_edge, next_half_edge):
                continue
            if rule == 5:
                source_mark = get_source_mark(pag, next_half_edge)
                is_traversable = source_mark != ARROW and pag.marks[next_half_edge] != ARROW
            else:
                is_traversable = _is_potentially_directed(pag, next_half_edge)
            if is_traversable:
                queue[queue_size] = next_half_edge
                visit_stamps[next_half_edge] = pag.current_stamp
                queue_size += 1
    return False


@jit_inner
def _apply_rule_5(pag: PagState, half_edge: int) -> None:
    """Orient a o-o b as a -- b if it lies on a cycle of noncolliders with no arrowhead.

    Only selection bias explains such a cycle.
    """
    a, b = pag.skeleton.source[half_edge], pag.skeleton.neighbour[half_edge]
    if get_source_mark(pag, half_edge) == CIRCLE and _has_uncovered_walk(pag, half_edge, 5, a):
        try_orient_edge(pag, half_edge, TAIL, TAIL, 5, a, b, -1, -1)


@jit_inner
def _apply_rules_6_and_7(pag: PagState, half_edge: int) -> None:
    """Orient b o-* c as b --* c if a -- b, or if a --o b o-* c is a noncollider."""
    skeleton = pag.skeleton
    c, b = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    for to_a in range(skeleton.offsets[b], skeleton.offsets[b + 1]):
        a = skeleton.neighbour[to_a]
        if pag.marks[to_a] == TAIL and a != c:
            if get_source_mark(pag, to_a) == TAIL:
                return try_orient_edge(pag, half_edge, CIRCLE, TAIL, 6, a, b, c, -1)
            to_c = skeleton.reverse_half_edge[half_edge]
            if get_source_mark(pag, to_a) == CIRCLE and is_noncollider(pag, to_c, to_a):
                return try_orient_edge(pag, half_edge, CIRCLE, TAIL, 7, a, b, c, -1)
    return None


@jit_inner
def _apply_rule_8(pag: PagState, half_edge: int) -> None:
    """Orient a o-> c as a -> c if a -> b -> c or a --o b -> c."""
    skeleton = pag.skeleton
    c, a = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    for to_b in range(skeleton.offsets[a], skeleton.offsets[a + 1]):
        b = skeleton.neighbour[to_b]
        if get_source_mark(pag, to_b) == TAIL != pag.marks[to_b] and has_directed_edge(pag, b, c):
            to_c = skeleton.reverse_half_edge[half_edge]
            return try_orient_edge(pag, to_c, TAIL, ARROW, 8, a, b, c, -1)
    return None


@jit_inner
def _apply_rule_9(pag: PagState, half_edge: int) -> None:
    """Orient a o-> c as a -> c if an uncovered potentially directed path runs a, b, ..., c.

    If a were not an ancestor of c, it would be an ancestor of b, and hence of c along the path.
    """
    skeleton = pag.skeleton
    c = skeleton.source[half_edge]
    a = skeleton.neighbour[half_edge]
    to_c = skeleton.reverse_half_edge[half_edge]
    for to_b in range(skeleton.offsets[a], skeleton.offsets[a + 1]):
        if (
            is_noncollider(pag, to_c, to_b)
            and _is_potentially_directed(pag, to_b)
            and _has_uncovered_walk(pag, to_b, 9, c)
        ):
            return try_orient_edge(pag, to_c, TAIL, ARROW, 9, a, skeleton.neighbour[to_b], c, -1)
    return None


@jit_inner
def _apply_rule_10(pag: PagState, half_edge: int) -> None:
    """Orient a o-> c as a -> c if paths through b and d lead from a to parents of c.

    Both paths are uncovered and potentially directed, and b, a, d is a noncollider, so a is an
    ancestor of b or d.
    """
    skeleton, candidates = pag.skeleton, pag.origin
    c = skeleton.source[half_edge]
    a = skeleton.neighbour[half_edge]
    parent_count = 0
    candidate_count = 0
    for edge in range(skeleton.offsets[c], skeleton.offsets[c + 1]):
        parent_count += pag.marks[edge] == TAIL and get_source_mark(pag, edge) == ARROW
    for to_b in range(skeleton.offsets[a], skeleton.offsets[a + 1]):
        if (
            parent_count > 1
            and _is_potentially_directed(pag, to_b)
            and _has_uncovered_walk(pag, to_b, 10, c)
        ):
            for to_d in candidates[:candidate_count]:
                if is_noncollider(pag, to_b, to_d):
                    b, d = skeleton.neighbour[to_b], skeleton.neighbour[to_d]
                    to_c = skeleton.reverse_half_edge[half_edge]
                    return try_orient_edge(pag, to_c, TAIL, ARROW, 10, a, b, c, d)
            candidates[candidate_count] = to_b
            candidate_count += 1
    return None


@jit_inner
def _apply_rule(pag: PagState, rule: int, half_edge: int) -> None:
    """Apply `rule` to the circle at `half_edge`.

    The rules are sound, so one that would set another mark than that of a known MAG is skipped.
    """
    new_mark = ARROW if rule in (2, 3) else TAIL
    if len(pag.mag_marks) and rule != 4 and pag.mag_marks[half_edge] != new_mark:
        return
    if rule == 1:
        _apply_rule_1(pag, half_edge)
    elif rule == 2:
        _apply_rule_2(pag, half_edge)
    elif rule == 3:
        _apply_rule_3(pag, half_edge)
    elif rule == 4:
        _apply_rule_4(pag, half_edge)
    elif rule == 5:
        _apply_rule_5(pag, half_edge)
    elif rule == 6:
        _apply_rules_6_and_7(pag, half_edge)
    elif get_source_mark(pag, half_edge) != ARROW:
        return
    elif rule == 8:
        _apply_rule_8(pag, half_edge)
    elif rule == 9:
        _apply_rule_9(pag, half_edge)
    else:
        _apply_rule_10(pag, half_edge)


@jit_kernel
def apply_fci_rules(pag: PagState, first_rule: int, last_rule: int) -> None:
    """Apply rules `first_rule` to `last_rule` to all circles until a fixed point.

    After any change the iteration restarts at `first_rule`, so earlier rules take precedence.
    """
    rule, circles, circle_count = first_rule, np.empty(len(pag.marks), np.int32), 0
    for half_edge in pag.half_edge_order:
        circles[circle_count] = half_edge
        circle_count += pag.marks[half_edge] == CIRCLE
    while rule <= last_rule:
        previous_write_count = pag.write_count
        for half_edge in circles[:circle_count]:
            if pag.marks[half_edge] == CIRCLE and rule != 7:  # rule 7 is applied with rule 6
                _apply_rule(pag, rule, half_edge)
        rule = rule + 1 if pag.write_count == previous_write_count else first_rule


@jit_inner
def _load_mag(pag: PagState, candidates: Skeleton, marks: Int8Vector, indices: Int32Vector) -> None:
    """Restrict `pag` to the edges of the MAG `marks`, with circles for all their marks.

    The half-edge h of `candidates` becomes `indices[h]`. The unused half-edges come last.
    """
    skeleton, count = pag.skeleton, 0
    for node in range(skeleton.node_count):
        for half_edge in range(candidates.offsets[node], candidates.offsets[node + 1]):
            indices[half_edge], pag.marks[half_edge] = count, ABSENT
            count += marks[half_edge] != ABSENT
        skeleton.offsets[node + 1] = count
    for half_edge in range(len(marks)):
        if marks[half_edge] != ABSENT:
            index, node = indices[half_edge], candidates.source[half_edge]
            skeleton.source[index], skeleton.neighbour[index] = (
                node,
                candidates.neighbour[half_edge],
            )
            skeleton.reverse_half_edge[index] = indices[candidates.reverse_half_edge[half_edge]]
            pag.marks[index], pag.mag_marks[index] = CIRCLE, marks[half_edge]
            degree = skeleton.offsets[node + 1] - skeleton.offsets[node]
            pag.triple_offsets[index + 1] = pag.triple_offsets[index] + degree
    for triple_index in range(pag.triple_offsets[count]):
        pag.noncollider_flags[triple_index] = False


@jit_inner
def _orient_mag_triples(pag: PagState) -> None:
    """Record each unshielded triple of `pag.mag_marks` as a collider or a noncollider."""
    skeleton, mag_marks = pag.skeleton, pag.mag_marks
    for first in range(skeleton.offsets[skeleton.node_count]):
        for second in range(skeleton.offsets[skeleton.source[first]], first):
            if find_half_edge(skeleton, skeleton.neighbour[first], skeleton.neighbour[second]) < 0:
                first_mark = mag_marks[skeleton.reverse_half_edge[first]]
                second_mark = mag_marks[skeleton.reverse_half_edge[second]]
                orient_triple(pag, first, second, first_mark == second_mark == ARROW)


@jit_kernel
def convert_mags_to_pags(
    pag: PagState, candidates: Skeleton, mark_matrix: Int8Matrix, is_fixed: BoolMatrix
) -> None:
    """Replace each row of `mark_matrix`, a MAG on `candidates`, with the marks of its PAG.

    `is_fixed` has the same shape, and flags the marks that other evidence fixes. `pag` is a
    workspace for `candidates`. Its skeleton is overwritten with that of each MAG.
    """
    skeleton, indices = pag.skeleton, np.empty(len(pag.marks), np.int32)
    for row_index in range(len(mark_matrix)):
        marks = mark_matrix[row_index]
        _load_mag(pag, candidates, marks, indices)
        _orient_mag_triples(pag)
        for half_edge in range(len(marks)):
            if is_fixed[row_index, half_edge]:
                index, mark = indices[half_edge], marks[half_edge]
                source_mark = ARROW if mark == TAIL else CIRCLE
                a, b = skeleton.source[index], skeleton.neighbour[index]
                try_orient_edge(pag, index, source_mark, mark, KNOWLEDGE, a, b, -1, -1)
        previous_write_count = -1
        while previous_write_count != pag.write_count:
            apply_fci_rules(pag, 1, 4)
            previous_write_count = pag.write_count
            apply_fci_rules(pag, 8, 10)
        for half_edge in range(len(marks)):
            if marks[half_edge] != ABSENT:
                marks[half_edge] = pag.marks[indices[half_edge]]
