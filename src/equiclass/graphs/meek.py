"""Meek's rules (1995): the orientations implied by acyclicity and by no new v-structure.

A `MeekClosure` keeps a trail of the edges that it has oriented, with the rule and premises of each.
The trail serves as the work queue, the record for explanations, and the undo log.
"""

import numpy as np

from equiclass.graphs.skeleton import (
    ARROW,
    TAIL,
    Skeleton,
    fill_skeleton,
    find_half_edge,
    sort_topologically,
)
from equiclass.jit import Int8Vector, Int32Vector, ReadOnlyInt8Vector, Struct, jit_inner, jit_kernel

RULE_1, RULE_2, RULE_3, RULE_4, COLLIDER, SEED = 1, 2, 3, 4, 5, 6
"""The rule codes of an orientation. Codes from SEED upwards are defined by the caller."""


class MeekClosure(Struct):
    """A PDAG under orientation by Meek's rules.

    `marks`, `rule`, `first_premise` and `second_premise` have one entry per half-edge. The premises
    are the directed half-edges that imply the orientation, or -1. `undirected_degree` has one entry
    per node. `trail[:oriented_count]` lists the oriented half-edges in order, and the rules have
    been applied to the first `propagated_count` of them.
    """

    skeleton: Skeleton
    marks: Int8Vector
    undirected_degree: Int32Vector
    rule: Int8Vector
    first_premise: Int32Vector
    second_premise: Int32Vector
    trail: Int32Vector
    oriented_count: int = 0
    propagated_count: int = 0


def create_closure(skeleton: Skeleton) -> MeekClosure:
    """Create a closure in which every edge is undirected."""
    half_edge_count = len(skeleton.reverse_half_edge)
    return MeekClosure(
        skeleton=skeleton,
        marks=np.zeros(half_edge_count, np.int8),
        undirected_degree=skeleton.degrees,
        rule=np.zeros(half_edge_count, np.int8),
        first_premise=np.empty(half_edge_count, np.int32),
        second_premise=np.empty(half_edge_count, np.int32),
        trail=np.empty(half_edge_count // 2, np.int32),
    )


@jit_inner
def is_undirected(closure: MeekClosure, half_edge: int) -> bool:
    """Return whether `half_edge` exists (is not -1) and belongs to an undirected edge."""
    marks = closure.marks
    return bool(
        half_edge >= 0
        and marks[half_edge] == TAIL
        and marks[closure.skeleton.reverse_half_edge[half_edge]] == TAIL
    )


@jit_inner
def orient_edge(
    closure: MeekClosure, half_edge: int, rule: int, first_premise: int, second_premise: int
) -> None:
    """Direct `half_edge` towards its target, and append it to the trail with its `rule`."""
    closure.marks[half_edge] = ARROW
    closure.rule[half_edge] = rule
    closure.first_premise[half_edge] = first_premise
    closure.second_premise[half_edge] = second_premise
    closure.undirected_degree[closure.skeleton.source[half_edge]] -= 1
    closure.undirected_degree[closure.skeleton.neighbour[half_edge]] -= 1
    closure.trail[closure.oriented_count] = half_edge
    closure.oriented_count += 1


@jit_inner
def undo_orientations(closure: MeekClosure, retained_count: int) -> None:
    """Undo all orientations but the first `retained_count`."""
    for half_edge in closure.trail[retained_count : closure.oriented_count]:
        closure.marks[half_edge] = TAIL
        closure.undirected_degree[closure.skeleton.source[half_edge]] += 1
        closure.undirected_degree[closure.skeleton.neighbour[half_edge]] += 1
    closure.oriented_count = closure.propagated_count = retained_count


@jit_inner
def _apply_rules_at_head(closure: MeekClosure, ab: int, bc: int) -> None:
    """Given a -> b -- c, orient b -- c if one of Meek's rules applies."""
    skeleton = closure.skeleton
    marks = closure.marks
    reverse_half_edge = closure.skeleton.reverse_half_edge
    a, b, c = skeleton.source[ab], skeleton.source[bc], skeleton.neighbour[bc]
    ca = find_half_edge(skeleton, c, a)
    if ca < 0:
        orient_edge(closure, bc, RULE_1, ab, -1)  # otherwise a -> b <- c is a v-structure
        return
    if marks[ca] == ARROW:
        # Otherwise c -> a -> b -> c is a cycle.
        orient_edge(closure, reverse_half_edge[bc], RULE_2, ca, ab)
        return
    for cd in range(skeleton.offsets[c], skeleton.offsets[c + 1]):
        d = skeleton.neighbour[cd]
        if d in (a, b) or not is_undirected(closure, cd):
            continue
        db, da = find_half_edge(skeleton, d, b), find_half_edge(skeleton, d, a)
        # In both rules, b -> c would force a cycle or a new collider at c.
        if db >= 0 and da < 0 and marks[db] == ARROW and is_undirected(closure, ca):
            orient_edge(closure, reverse_half_edge[bc], RULE_3, ab, db)
            return
        if db < 0 and da >= 0 and marks[da] == ARROW:
            orient_edge(closure, reverse_half_edge[bc], RULE_4, da, ab)
            return


@jit_inner
def _apply_rules_on_path(closure: MeekClosure, ab: int, bc: int) -> None:
    """Given a -> b -> c, orient the edges that rules 2 and 4 derive from this path."""
    skeleton = closure.skeleton
    a, b, c = skeleton.source[ab], skeleton.source[bc], skeleton.neighbour[bc]
    ac = find_half_edge(skeleton, a, c)
    if is_undirected(closure, ac):
        orient_edge(closure, ac, RULE_2, ab, bc)
    elif ac < 0:
        for cd in range(skeleton.offsets[c], skeleton.offsets[c + 1]):
            d = skeleton.neighbour[cd]
            if (
                is_undirected(closure, cd)
                and is_undirected(closure, find_half_edge(skeleton, d, a))
                and find_half_edge(skeleton, d, b) >= 0
            ):
                orient_edge(closure, skeleton.reverse_half_edge[cd], RULE_4, ab, bc)


@jit_kernel
def apply_meek_rules(closure: MeekClosure) -> None:
    """Apply the rules to each unpropagated orientation until a fixed point is reached."""
    skeleton, undirected_degree = closure.skeleton, closure.undirected_degree
    while closure.propagated_count < closure.oriented_count:
        ab = closure.trail[closure.propagated_count]
        closure.propagated_count += 1
        a, b = skeleton.source[ab], skeleton.neighbour[ab]
        if undirected_degree[a] == 0 and undirected_degree[b] == 0:
            continue
        for bc in range(skeleton.offsets[b], skeleton.offsets[b + 1]):
            if is_undirected(closure, bc):
                _apply_rules_at_head(closure, ab, bc)
            if (
                closure.marks[bc] == ARROW
                and undirected_degree[a]
                and undirected_degree[skeleton.neighbour[bc]]
            ):
                _apply_rules_on_path(closure, ab, bc)


@jit_kernel
def add_orientations(closure: MeekClosure, half_edges: Int32Vector, rule: int) -> None:
    """Orient those of `half_edges` that are undirected, and apply Meek's rules."""
    for half_edge in half_edges:
        if is_undirected(closure, half_edge):
            orient_edge(closure, half_edge, rule, -1, -1)
    apply_meek_rules(closure)


@jit_kernel
def orient_v_structures(
    closure: MeekClosure, marks: ReadOnlyInt8Vector, order: Int32Vector, workspace: Int32Vector
) -> None:
    """Orient in `closure` the edges of `marks` that belong to a v-structure.

    `order` is a topological order of `marks`. `workspace` needs three entries per node.
    """
    skeleton, reverse_half_edge = closure.skeleton, closure.skeleton.reverse_half_edge
    node_count = skeleton.node_count
    rank = workspace[:node_count]
    has_parent_clique = workspace[node_count : 2 * node_count]
    incoming = workspace[2 * node_count :]
    for index, b in enumerate(order):
        rank[b] = index
        parent_count, last_parent = 0, -1
        for half_edge in range(skeleton.offsets[b], skeleton.offsets[b + 1]):
            if marks[reverse_half_edge[half_edge]] == ARROW:
                incoming[parent_count] = reverse_half_edge[half_edge]
                parent_count += 1
                if last_parent < 0 or rank[skeleton.neighbour[half_edge]] > rank[last_parent]:
                    last_parent = skeleton.neighbour[half_edge]
        # A subset of a clique is a clique, so dense graphs can skip the pairwise check.
        has_parent_clique[b] = parent_count < 2 or has_parent_clique[last_parent]
        for ab in incoming[:parent_count]:
            if has_parent_clique[b] and skeleton.source[ab] != last_parent:
                to_last = find_half_edge(skeleton, skeleton.source[ab], last_parent)
                has_parent_clique[b] = to_last >= 0 and marks[to_last] == ARROW
        if has_parent_clique[b]:
            continue
        has_parent_clique[b] = True
        for ab in incoming[:parent_count]:
            for cb in incoming[:parent_count]:
                a, c = skeleton.source[ab], skeleton.source[cb]
                if cb != ab and find_half_edge(skeleton, a, c) < 0:
                    orient_edge(closure, ab, COLLIDER, cb, -1)
                    has_parent_clique[b] = False
                    break


@jit_inner
def reset_to_v_structures(
    closure: MeekClosure,
    endpoints: Int32Vector,
    endpoint_half_edges: Int32Vector,
    dag_marks: Int8Vector,
    order: Int32Vector,
    workspace: Int32Vector,
) -> None:
    """Reset `closure` to the skeleton and v-structures of a DAG, reusing its arrays.

    `endpoints` lists the DAG's edges as tail, head, tail, head and so on. `endpoint_half_edges`,
    `dag_marks` and `order` receive its half-edges, marks and topological order.
    """
    skeleton, node_count, dag_marks = closure.skeleton, len(order), dag_marks[: len(endpoints)]
    fill_skeleton(skeleton, endpoints, workspace, endpoint_half_edges)
    for endpoint_index in range(len(endpoints)):
        closure.marks[endpoint_index] = TAIL
        dag_marks[endpoint_half_edges[endpoint_index]] = TAIL if endpoint_index & 1 else ARROW
    for node in range(node_count):
        closure.undirected_degree[node] = skeleton.offsets[node + 1] - skeleton.offsets[node]
        workspace[node] = 0
    closure.oriented_count = closure.propagated_count = 0
    sort_topologically(skeleton, dag_marks, workspace[:node_count], order)
    orient_v_structures(closure, dag_marks, order, workspace)


def find_v_structures(skeleton: Skeleton, marks: Int8Vector, order: Int32Vector) -> MeekClosure:
    """Return a closure with the v-structures of an acyclic graph, before Meek's rules."""
    closure = create_closure(skeleton)
    orient_v_structures(closure, marks, order, np.empty(3 * skeleton.node_count, np.int32))
    return closure
