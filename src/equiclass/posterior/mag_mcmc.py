"""A Metropolis-Hastings chain over ancestral graphs, each with a topological order.

A proposal either sets a pair to no edge, a directed edge along the order or a bidirected edge, or
moves a node within the order. These moves connect a DAG to the ancestral graph that it
approximates. For example, a DAG needs the extra edge A -> C to represent A -> B <-> C. The chain
changes B -> C to B <-> C at no cost, and then improves the score by deleting A -> C.
"""

import math

import numpy as np

from equiclass.constants import MAG_EARLY_REJECTION_MARGIN, MAG_INSERTION_PROPOSAL_RATE
from equiclass.jit import (
    BoolVector,
    Float64Vector,
    Int8Matrix,
    Int8Vector,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.executor import CancellationToken
from equiclass.jit.numerics import RandomStream, compute_fast_log, draw_uniform
from equiclass.posterior.mag_score import (
    BIDIRECTED,
    CHILDREN,
    DIRECTED,
    NO_EDGE,
    PARENTS,
    SPOUSES,
    MagScorer,
    get_edge_state,
    get_neighbours,
    score_node,
    score_parents,
    set_edge_state,
)


class MagMcmcState(Struct):
    """The state of one chain over ancestral graphs.

    `allowed_states[edge_state, half_edge]` tells whether a state is allowed, where `DIRECTED`
    points along the half-edge. `scores` holds the current score of each node. A proposal rescores
    `affected_nodes[:affected_count]` into `proposed_scores`.
    """

    scorer: MagScorer
    allowed_states: Int8Matrix
    rng: RandomStream
    cancellation: CancellationToken
    scores: Float64Vector
    proposed_scores: Float64Vector
    affected_nodes: Int32Vector
    queue: Int32Vector
    visit_stamps: Int64Vector
    stamp: int = 0
    affected_count: int = 0


def create_mag_chain(
    scorer: MagScorer,
    allowed_states: Int8Matrix,
    rng: RandomStream,
    cancellation: CancellationToken,
) -> MagMcmcState:
    """Allocate a chain. Call `initialize_mag_chain` before advancing it."""
    node_count = scorer.skeleton.node_count
    return MagMcmcState(
        scorer=scorer,
        allowed_states=allowed_states,
        rng=rng,
        cancellation=cancellation,
        scores=np.zeros(node_count),
        proposed_scores=np.zeros(node_count),
        affected_nodes=np.zeros(node_count, np.int32),
        queue=np.zeros(node_count, np.int32),
        visit_stamps=np.zeros(node_count, np.int64),
    )


@jit_inner
def _collect_affected_nodes(chain: MagMcmcState, node: int, min_rank: float) -> None:
    """Collect `node` and the nodes ranked above `min_rank` whose scores depend on it.

    These are the nodes within two bidirected edges of `node`.
    """
    chain.stamp += 1
    chain.visit_stamps[node], chain.affected_nodes[0], chain.affected_count = chain.stamp, node, 1
    for spouse in get_neighbours(chain.scorer, node, SPOUSES):
        _add_affected_spouses(chain, spouse, min_rank)


@jit_inner
def _add_affected_spouses(chain: MagMcmcState, node: int, min_rank: float) -> None:
    """Collect those of `node` and its spouses that are ranked above `min_rank`."""
    _add_affected_node(chain, node, min_rank)
    for spouse in get_neighbours(chain.scorer, node, SPOUSES):
        _add_affected_node(chain, spouse, min_rank)


@jit_inner
def _add_affected_node(chain: MagMcmcState, node: int, min_rank: float) -> None:
    if chain.visit_stamps[node] != chain.stamp and chain.scorer.ranks[node] > min_rank:
        chain.visit_stamps[node], chain.affected_nodes[chain.affected_count] = chain.stamp, node
        chain.affected_count += 1


@jit_inner
def _compute_score_delta(chain: MagMcmcState, start_index: int) -> float:
    """Rescore the affected nodes from `start_index` on and return the total change."""
    gain = 0.0
    for node in chain.affected_nodes[start_index : chain.affected_count]:
        chain.proposed_scores[node] = score_node(chain.scorer, node)
        gain += chain.proposed_scores[node] - chain.scores[node]
    return gain


@jit_inner
def _commit_scores(chain: MagMcmcState) -> None:
    for node in chain.affected_nodes[: chain.affected_count]:
        chain.scores[node] = chain.proposed_scores[node]


@jit_inner
def _visit_reachable(chain: MagMcmcState, start: int, relation: int, min_rank: float) -> int:
    """Stamp and enqueue `start` and its ancestors or descendants; return their count.

    `relation` is `PARENTS` or `CHILDREN`. Nodes ranked below `min_rank` are skipped.
    """
    scorer, queue, stamps = chain.scorer, chain.queue, chain.visit_stamps
    chain.stamp += 1
    queue[0], stamps[start], queue_end, queue_front = start, chain.stamp, 1, 0
    while queue_front < queue_end:
        for neighbour in get_neighbours(scorer, queue[queue_front], relation):
            if stamps[neighbour] != chain.stamp and scorer.ranks[neighbour] >= min_rank:
                queue[queue_end], stamps[neighbour] = neighbour, chain.stamp
                queue_end += 1
        queue_front += 1
    return queue_end


@jit_inner
def _can_be_bidirected(chain: MagMcmcState, earlier_node: int, later_node: int) -> bool:
    """Return whether no directed path joins the two nodes, apart from their own edge."""
    scorer = chain.scorer
    _visit_reachable(chain, later_node, PARENTS, scorer.ranks[earlier_node])
    for child in get_neighbours(scorer, earlier_node, CHILDREN):
        if child != later_node and chain.visit_stamps[child] == chain.stamp:
            return False
    return True


@jit_inner
def _can_be_directed(chain: MagMcmcState, parent: int, child: int) -> bool:
    """Return whether the edge `parent` -> `child` makes no node a spouse of its own ancestor."""
    _visit_reachable(chain, parent, PARENTS, -1.0)
    ancestor_stamp = chain.stamp
    for descendant in chain.queue[: _visit_reachable(chain, child, CHILDREN, -1.0)]:
        for spouse in get_neighbours(chain.scorer, descendant, SPOUSES):
            if chain.visit_stamps[spouse] == ancestor_stamp:
                return False
    return True


@jit_inner
def _propose_edge_change(
    chain: MagMcmcState, half_edge: int, temperature: float, bidirected_penalty: float
) -> None:
    """Propose a new state for the pair of `half_edge`, which leads to the later node."""
    scorer, skeleton = chain.scorer, chain.scorer.skeleton
    earlier_node, later_node = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    old_state = get_edge_state(scorer, half_edge)
    new_state = (old_state + 1 + (draw_uniform(chain.rng) < 0.5)) % 3
    if not chain.allowed_states[new_state, half_edge] or (
        old_state == NO_EDGE and draw_uniform(chain.rng) > MAG_INSERTION_PROPOSAL_RATE
    ):
        return
    edge_count_change = (old_state == NO_EDGE) - (new_state == NO_EDGE)
    log_hastings = math.log(MAG_INSERTION_PROPOSAL_RATE) * edge_count_change
    threshold = temperature * (compute_fast_log(draw_uniform(chain.rng) + 1e-300) + log_hastings)
    threshold += bidirected_penalty * ((new_state == BIDIRECTED) - (old_state == BIDIRECTED))
    if max(old_state, new_state) == DIRECTED:
        gain = score_parents(scorer, later_node, earlier_node)
        gain -= score_parents(scorer, later_node, -1)
        if not gain > threshold - MAG_EARLY_REJECTION_MARGIN:
            return
    if new_state == BIDIRECTED and not _can_be_bidirected(chain, earlier_node, later_node):
        return
    set_edge_state(scorer, half_edge, new_state)
    chain.proposed_scores[later_node] = score_node(scorer, later_node)
    gain = chain.proposed_scores[later_node] - chain.scores[later_node]
    if gain > threshold - MAG_EARLY_REJECTION_MARGIN and (
        new_state != DIRECTED or _can_be_directed(chain, earlier_node, later_node)
    ):
        _collect_affected_nodes(chain, later_node, scorer.ranks[later_node])
        if old_state == BIDIRECTED:
            _add_affected_spouses(chain, earlier_node, scorer.ranks[later_node])
        if gain + _compute_score_delta(chain, 1) > threshold:
            _commit_scores(chain)
            return
    set_edge_state(scorer, half_edge, old_state)


@jit_inner
def _has_reordered_spouses(
    scorer: MagScorer, node: int, moved_node: int, low: float, high: float
) -> bool:
    """Return whether `node` has as spouses both `moved_node` and a node in (`low`, `high`).

    Otherwise a move between these ranks leaves the score of a later `node` unchanged.
    """
    has_moved_spouse = has_passed_spouse = False
    for spouse in get_neighbours(scorer, node, SPOUSES):
        has_moved_spouse |= spouse == moved_node
        has_passed_spouse |= spouse != moved_node and low < scorer.ranks[spouse] < high
    return has_moved_spouse and has_passed_spouse


@jit_inner
def _propose_rank_change(chain: MagMcmcState, node: int, temperature: float) -> None:
    """Propose a new rank for `node`, between its last parent and its first child."""
    scorer, ranks = chain.scorer, chain.scorer.ranks
    low, high, old_rank = 0.0, 1.0, ranks[node]
    for parent in get_neighbours(scorer, node, PARENTS):
        low = max(low, ranks[parent])
    for child in get_neighbours(scorer, node, CHILDREN):
        high = min(high, ranks[child])
    new_rank = low + (high - low) * (1e-6 + (1 - 2e-6) * draw_uniform(chain.rng))
    low, high = min(old_rank, new_rank), max(old_rank, new_rank)
    _collect_affected_nodes(chain, node, low)
    ranks[node], affected_count = new_rank, 1
    for neighbour in chain.affected_nodes[1 : chain.affected_count]:
        if ranks[neighbour] < high or _has_reordered_spouses(scorer, neighbour, node, low, high):
            chain.affected_nodes[affected_count] = neighbour
            affected_count += 1
    chain.affected_count = affected_count
    if affected_count > 1:
        gain = _compute_score_delta(chain, 0)
        if gain > temperature * compute_fast_log(draw_uniform(chain.rng) + 1e-300):
            _commit_scores(chain)
        else:
            ranks[node] = old_rank


@jit_kernel
def initialize_mag_chain(chain: MagMcmcState, dag_mask: BoolVector) -> None:
    """Start the chain at the DAG in `dag_mask`, with a random topological order.

    A directed edge that is not allowed becomes bidirected, or is dropped if that is not allowed
    either.
    """
    scorer, skeleton, ranks = chain.scorer, chain.scorer.skeleton, chain.scorer.ranks
    for half_edge in range(len(dag_mask)):
        if not dag_mask[skeleton.reverse_half_edge[half_edge]]:
            edge_state = DIRECTED if chain.allowed_states[DIRECTED, half_edge] else BIDIRECTED
            if not (dag_mask[half_edge] and chain.allowed_states[edge_state, half_edge]):
                edge_state = NO_EDGE
            set_edge_state(scorer, half_edge, edge_state)
    for node in range(skeleton.node_count):
        ranks[node] = draw_uniform(chain.rng)
    has_changed, max_rank = True, 1.0
    while has_changed:
        has_changed = False
        for half_edge in range(len(dag_mask)):
            parent, child = skeleton.source[half_edge], skeleton.neighbour[half_edge]
            if dag_mask[half_edge] and ranks[child] <= ranks[parent]:
                ranks[child] = ranks[parent] + 0.5 + draw_uniform(chain.rng)
                has_changed, max_rank = True, max(max_rank, ranks[child])
    for node in range(skeleton.node_count):
        ranks[node] /= max_rank + 0.5
    for node in range(skeleton.node_count):
        chain.scores[node] = score_node(scorer, node)


@jit_kernel
def advance_mag_chain(
    chain: MagMcmcState,
    sweep_count: int,
    temperature: float,
    bidirected_penalty: float,
    marks: Int8Vector,
) -> float:
    """Run `sweep_count` sweeps, write the graph to `marks` and return its score.

    A sweep visits each node and each candidate pair. At a `temperature` of 1 the chain samples the
    posterior; near 0 it is a greedy search. `bidirected_penalty` is subtracted per bidirected edge.
    """
    scorer, skeleton = chain.scorer, chain.scorer.skeleton
    for _ in range(sweep_count):
        if chain.cancellation.is_cancelled:
            break
        for node in range(skeleton.node_count):
            _propose_rank_change(chain, node, temperature)
            for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
                if scorer.ranks[skeleton.neighbour[half_edge]] < scorer.ranks[node]:
                    incoming = skeleton.reverse_half_edge[half_edge]
                    _propose_edge_change(chain, incoming, temperature, bidirected_penalty)
    total = 0.0
    for half_edge in range(len(marks)):
        marks[half_edge] = scorer.marks[half_edge]
    for node in range(skeleton.node_count):
        total -= bidirected_penalty / 2 * len(get_neighbours(scorer, node, SPOUSES))
        total += chain.scores[node]
    return total
