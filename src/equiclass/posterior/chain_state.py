"""The DAG of one structure MCMC chain: its edge list, parent lists, and cached family scores."""

import math

import numpy as np

from equiclass.graphs.skeleton import Skeleton
from equiclass.jit import (
    Float64Vector,
    Int8Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
)
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.jit.executor import CancellationToken
from equiclass.jit.numerics import RandomStream, draw_integer, find_lowest_bit
from equiclass.scores.hash_cache import get_cached_score, store_cached_score
from equiclass.scores.query import Query, Score, allocate_query


class EdgeProposals(Struct):
    """The distribution from which a chain proposes new edges, which all chains share.

    `weights[a, b]` is the weight of a -> b, and 0 if that edge is not allowed. From `offsets[v]`
    on, `neighbours` repeats each candidate neighbour of v as often as the pair's weight, and
    `sources` repeats v.
    """

    skeleton: Skeleton
    weights: Int8Matrix
    offsets: Int32Vector
    sources: Int32Vector
    neighbours: Int32Vector
    move_counts: Int32Vector


class ChainState(Struct):
    """The state of one structure MCMC chain.

    The parents of `v` fill the slots from `proposals.skeleton.offsets[v]` on. `edge_slots` lists
    the `edge_count` slots in use, and `edge_indices` is its inverse. `family_keys[v]` and
    `local_scores[v]` are the hash and score of a family, and `parent_bits[v]` has bit p % 64 set
    for each parent p. `node_keys[p]` toggles the parent p in a hash, and its last element is 0.
    During a Gibbs reversal, `allowed_masks[i]` marks the `members` that may be parents of
    `members[i]`, and `allowed_keys[i]` is the hash of that family.
    """

    score: Callback
    query: Query
    rng: RandomStream
    cancellation: CancellationToken
    score_cache: Int64Vector
    proposals: EdgeProposals
    parents: Int32Vector
    parent_counts: Int32Vector
    parent_bits: Int64Vector
    edge_slots: Int32Vector
    edge_indices: Int32Vector
    node_keys: Int64Vector
    family_keys: Int64Vector
    local_scores: Float64Vector
    members: Int32Vector
    allowed_masks: Int64Vector
    allowed_keys: Int64Vector
    stack: Int32Vector
    visit_stamps: Int64Vector
    edge_count: int = 0
    stamp: int = 0
    is_deleting: bool = False


def create_chain(
    score: Score,
    score_cache: Int64Vector,
    proposals: EdgeProposals,
    rng: RandomStream,
    cancellation: CancellationToken,
) -> ChainState:
    """Allocate a chain. Several chains may share one `score_cache`."""
    node_count, slot_count = score.node_count, len(proposals.skeleton.source) + 1
    return ChainState(
        score=score.callback,
        query=allocate_query(node_count),
        rng=rng,
        cancellation=cancellation,
        score_cache=score_cache,
        proposals=proposals,
        parents=np.zeros(slot_count, np.int32),
        parent_counts=np.zeros(node_count, np.int32),
        parent_bits=np.zeros(node_count, np.int64),
        edge_slots=np.zeros(slot_count, np.int32),
        edge_indices=np.zeros(slot_count, np.int32),
        node_keys=np.zeros(node_count + 1, np.int64),
        family_keys=np.zeros(node_count, np.int64),
        local_scores=np.zeros(node_count),
        members=np.zeros(node_count + 1, np.int32),
        allowed_masks=np.zeros(2, np.int64),
        allowed_keys=np.zeros(2, np.int64),
        stack=np.zeros(node_count + 1, np.int32),
        visit_stamps=np.zeros(node_count, np.int64),
    )


@jit_inner
def get_parents(chain: ChainState, node: int) -> Int32Vector:
    """Return a view of the parents of `node`, in no particular order."""
    start = chain.proposals.skeleton.offsets[node]
    return chain.parents[start : start + chain.parent_counts[node]]


@jit_inner
def has_edge(chain: ChainState, parent: int, child: int) -> bool:
    """Return whether the DAG has parent -> child."""
    is_present: bool = chain.parent_bits[child] >> (parent & 63) & 1 != 0
    if len(chain.parent_bits) > 64 and is_present:
        is_present = False
        for member in get_parents(chain, child):
            is_present |= member == parent
    return is_present


@jit_inner
def draw_edge(chain: ChainState) -> tuple[int, int]:
    """Draw a (parent, child) pair uniformly from the edges, of which there must be one."""
    slot = np.uint32(chain.edge_slots[draw_integer(chain.rng, chain.edge_count)])
    return int(chain.parents[slot]), int(chain.proposals.skeleton.source[slot])


@jit_inner
def toggle_edge(chain: ChainState, parent: int, child: int) -> None:
    """Delete or insert parent -> child. The caller updates `local_scores`."""
    parents, start = chain.parents, chain.proposals.skeleton.offsets[child]
    end = parent_slot = start + chain.parent_counts[child]
    parent_bits = 0
    for slot in range(start, end):
        parent_slot = slot if parents[slot] == parent else parent_slot
        parent_bits |= (parents[slot] != parent) << (parents[slot] & 63)
    if parent_slot == end:
        parents[end], parent_bits = parent, parent_bits | 1 << (parent & 63)
        chain.edge_slots[chain.edge_count], chain.edge_indices[end] = end, chain.edge_count
        chain.edge_count += 1
        chain.parent_counts[child] += 1
    else:
        chain.edge_count -= 1
        chain.parent_counts[child] -= 1
        parents[parent_slot] = parents[end - 1]
        index, moved_slot = chain.edge_indices[end - 1], chain.edge_slots[chain.edge_count]
        chain.edge_slots[index], chain.edge_indices[moved_slot] = moved_slot, index
    chain.parent_bits[child] = parent_bits
    chain.family_keys[child] ^= chain.node_keys[parent]


@jit_inner
def evaluate_family(chain: ChainState, node: int, parent_count: int, key: int) -> float:
    """Score `node` with the query's first `parent_count` parents, and cache that under `key`.

    The parents are sorted, so that the rounding error is the same in every chain.
    """
    query, parents = chain.query, chain.query.conditioning_set
    for i in range(1, parent_count):
        parent, index = parents[i], i
        while index and parents[index - 1] > parent:
            parents[index] = parents[index - 1]
            index -= 1
        parents[index] = parent
    query.node, query.conditioning_count, query.candidate_count = node, parent_count, 0
    return store_cached_score(chain.score_cache, key, invoke_callback(chain.score, query))


@jit_inner
def _evaluate_changed_family(
    chain: ChainState, node: int, removed_parent: int, added_parent: int, key: int
) -> float:
    parents, parent_count = chain.query.conditioning_set, 0
    for parent in get_parents(chain, node):
        parents[parent_count] = parent
        parent_count += parent != removed_parent
    parents[parent_count] = added_parent
    return evaluate_family(chain, node, parent_count + (added_parent >= 0), key)


@jit_inner
def get_changed_score(
    chain: ChainState, node: int, removed_parent: int, added_parent: int
) -> float:
    """Return the score of `node` without one parent and with another; -1 stands for none."""
    key = chain.family_keys[node] ^ chain.node_keys[removed_parent] ^ chain.node_keys[added_parent]
    local_score = get_cached_score(chain.score_cache, key)
    if math.isnan(local_score):
        return _evaluate_changed_family(chain, node, removed_parent, added_parent, key)
    return local_score


@jit_inner
def has_long_path(chain: ChainState, source: int, target: int) -> bool:
    """Return whether a directed path of length 2 or more leads from `source` to `target`.

    The search goes backwards, and skips the parents of `source`, which no such path can contain.
    """
    if len(chain.parent_bits) <= 64:
        pending = chain.parent_bits[target] & ~(1 << source | chain.parent_bits[source])
        ancestors = pending | chain.parent_bits[source]
        while pending and not ancestors >> source & 1:
            new_ancestors = chain.parent_bits[np.uint32(find_lowest_bit(pending))] & ~ancestors
            ancestors, pending = ancestors | new_ancestors, pending & pending - 1 | new_ancestors
        return bool(ancestors >> source & 1)
    parents, offsets, stack = chain.parents, chain.proposals.skeleton.offsets, chain.stack
    visit_stamps = chain.visit_stamps
    chain.stamp = stamp = chain.stamp + 1
    for parent in get_parents(chain, source):
        visit_stamps[parent] = stamp
    stack[0], stack_size = target, 1
    while stack_size:
        stack_size -= 1
        node = np.uint32(stack[np.uint32(stack_size)])
        for slot in range(offsets[node], offsets[node] + chain.parent_counts[node]):
            ancestor = np.uint32(parents[np.uint32(slot)])
            if ancestor == source and node != target:
                return True
            stack[np.uint32(stack_size)] = ancestor
            stack_size += (visit_stamps[ancestor] != stamp) & (ancestor != source)
            visit_stamps[ancestor] = stamp
    return False
