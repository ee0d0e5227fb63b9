"""The cache of scored families (a node with a parent set) for the order search.

A family is scored once, together with every single-parent change within the node's candidate set.
The improving changes are stored as transitions to other families, which are resolved on first use.
Once the cache is warm, selecting a node's parents for a new order only follows transitions.
"""

import numpy as np

from equiclass.jit import Float64Vector, Int32Vector, Int64Vector, Struct, jit_inner, jit_kernel
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.scores.hash_cache import hash_family
from equiclass.scores.query import (
    SCORE_TOLERANCE,
    Query,
    Score,
    allocate_query,
    find_conditioning_index,
)

INVALID_FAMILY = 0
"""The index of the family with score -inf, also returned for a miss on a full cache."""


class CandidateParents(Struct):
    """The candidate parents of each node, in compressed sparse row form.

    `nodes[offsets[v]:offsets[v + 1]]` may be parents of `v`. The relation is symmetric.
    """

    offsets: Int32Vector
    nodes: Int32Vector


class LocalScoreCache(Struct):
    """An open-addressing hash table of scored families and their transitions.

    Family `f` has the transitions `transition_offsets[f]:transition_offsets[f + 1]`: one removal
    per parent, followed by the improving changes. Per transition, `toggled_nodes` holds the node,
    or `~node` for an improving removal; `gains` holds the score change of an improvement; and
    `target_families` holds the resulting family, or -1 if unresolved.

    `parent_bits` and `addition_bits` have bit `node % 64` set for each parent and each improving
    addition, respectively.
    """

    score: Callback
    query: Query
    candidate_parents: CandidateParents
    slots: Int32Vector
    keys: Int64Vector
    local_scores: Float64Vector
    parent_counts: Int32Vector
    parent_bits: Int64Vector
    addition_bits: Int64Vector
    transition_offsets: Int32Vector
    toggled_nodes: Int32Vector
    gains: Float64Vector
    target_families: Int32Vector
    family_count: int = 1
    is_full: bool = False


def create_local_score_cache(
    score: Score, candidate_parents: CandidateParents, capacity: int
) -> LocalScoreCache:
    """Create an empty cache for `capacity` families, rounded up to a power of two."""
    capacity = 1 << (capacity - 1).bit_length()
    transition_capacity = 12 * capacity + 2 * score.node_count
    cache = LocalScoreCache(
        score=score.callback,
        query=allocate_query(score.node_count),
        candidate_parents=candidate_parents,
        slots=np.zeros(2 * capacity, np.int32),
        keys=np.empty(capacity, np.int64),
        local_scores=np.empty(capacity),
        parent_counts=np.zeros(capacity, np.int32),
        parent_bits=np.zeros(capacity, np.int64),
        addition_bits=np.zeros(capacity, np.int64),
        transition_offsets=np.zeros(capacity + 1, np.int32),
        toggled_nodes=np.empty(transition_capacity, np.int32),
        gains=np.empty(transition_capacity),
        target_families=np.empty(transition_capacity, np.int32),
    )
    cache.local_scores[INVALID_FAMILY] = -np.inf
    return cache


def copy_families(source: LocalScoreCache, target: LocalScoreCache) -> None:
    """Copy the families of `source`, with their indices, to the empty and larger `target`."""
    family_count = target.family_count = source.family_count
    transition_count = source.transition_offsets[family_count]
    for names, count in (
        (("keys", "local_scores", "parent_counts", "parent_bits", "addition_bits"), family_count),
        (("transition_offsets",), family_count + 1),
        (("toggled_nodes", "gains", "target_families"), transition_count),
    ):
        for name in names:
            getattr(target, name)[:count] = getattr(source, name)[:count]
    targets = target.target_families[:transition_count]
    targets[targets == INVALID_FAMILY] = -1  # missed while `source` was full
    _fill_slots(target)


@jit_inner
def get_node_bit(node: int) -> int:
    """Return the 64-bit mask with bit `node % 64` set."""
    return 1 << (node & 63)


@jit_inner
def get_family_parents(cache: LocalScoreCache, family: int) -> Int32Vector:
    """Return a view of the sorted parents of `family`."""
    start = cache.transition_offsets[family]
    return cache.toggled_nodes[start : start + cache.parent_counts[family]]


@jit_inner
def get_candidate_parents(cache: LocalScoreCache, node: int) -> Int32Vector:
    """Return a view of the candidate parents of `node`."""
    offsets = cache.candidate_parents.offsets
    return cache.candidate_parents.nodes[offsets[node] : offsets[node + 1]]


@jit_inner
def _find_slot(cache: LocalScoreCache, key: int) -> int:
    """Return the slot that holds `key`, or the first empty slot, by linear probing."""
    mask = len(cache.slots) - 1
    slot = key & mask
    while cache.slots[slot] and cache.keys[cache.slots[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@jit_kernel
def _fill_slots(cache: LocalScoreCache) -> None:
    for family in range(1, cache.family_count):
        cache.slots[_find_slot(cache, cache.keys[family])] = family


@jit_inner
def get_or_score_family(cache: LocalScoreCache, node: int) -> int:
    """Return the index of the family of `node`, scoring it on a cache miss.

    The parents are the conditioning set of `cache.query`, which must be sorted. If the cache has no
    capacity left, set `is_full` and return `INVALID_FAMILY`.
    """
    query = cache.query
    key = hash_family(node, query.conditioning_set[: query.conditioning_count])
    slot = _find_slot(cache, key)
    cached_family: int = cache.slots[slot]
    if cached_family:
        return cached_family
    family = cache.family_count
    candidates = get_candidate_parents(cache, node)
    transition = cache.transition_offsets[family]
    if family == len(cache.keys) or transition + 2 * len(candidates) > len(cache.toggled_nodes):
        cache.is_full = True
        return INVALID_FAMILY
    query.node, query.candidate_count = node, len(candidates)
    for i in range(len(candidates)):
        query.candidates[i] = candidates[i]
    local_score = invoke_callback(cache.score, query)
    toggled_nodes = cache.toggled_nodes
    gains = cache.gains
    targets = cache.target_families
    score_deltas = query.results
    parent_bits = addition_bits = 0
    for parent in query.conditioning_set[: query.conditioning_count]:
        toggled_nodes[transition] = parent
        parent_bits |= get_node_bit(parent)
        transition += 1
    scored_count = len(candidates) if local_score > -np.inf else 0
    for i in range(scored_count):
        candidate = candidates[i]
        may_be_parent = (parent_bits & get_node_bit(candidate)) != 0
        is_removal = may_be_parent and find_conditioning_index(query, candidate) >= 0
        # Written unconditionally, because a branch here would often be mispredicted.
        toggled_nodes[transition] = ~candidate if is_removal else candidate
        gains[transition] = score_deltas[i]
        is_improvement = score_deltas[i] > SCORE_TOLERANCE
        addition_bits |= get_node_bit(candidate) if is_improvement and not is_removal else 0
        transition += is_improvement
    for unresolved in range(cache.transition_offsets[family], transition):
        targets[unresolved] = -1
    cache.keys[family], cache.local_scores[family] = key, local_score
    cache.parent_counts[family] = query.conditioning_count
    cache.parent_bits[family], cache.addition_bits[family] = parent_bits, addition_bits
    cache.transition_offsets[family + 1] = transition
    cache.slots[slot] = family
    cache.family_count += 1
    return family


@jit_inner
def _resolve_transition(cache: LocalScoreCache, node: int, family: int, transition: int) -> int:
    """Find, store and return the family that `transition` leads to."""
    query, toggled_node = cache.query, cache.toggled_nodes[transition]
    toggled_node, parent_count, is_toggled = max(toggled_node, ~toggled_node), 0, False
    for parent in get_family_parents(cache, family):
        if parent >= toggled_node and not is_toggled:
            is_toggled = True
            query.conditioning_set[parent_count] = toggled_node
            parent_count += parent != toggled_node
        if parent != toggled_node:
            query.conditioning_set[parent_count] = parent
            parent_count += 1
    query.conditioning_set[parent_count] = toggled_node
    query.conditioning_count = parent_count if is_toggled else parent_count + 1
    target_family = cache.target_families[transition] = get_or_score_family(cache, node)
    return target_family


@jit_inner
def optimize_parents(
    cache: LocalScoreCache, node: int, family: int, positions: Float64Vector
) -> int:
    """Return a locally optimal family of `node` under `positions`, starting at `family`.

    Parents that no longer precede `node` are removed first; greedy improvements follow.
    """
    toggled_nodes, gains, node_position = cache.toggled_nodes, cache.gains, positions[node]
    while True:
        start = cache.transition_offsets[family]
        improvement_start, selected, threshold = start + cache.parent_counts[family], -1, 0.0
        for transition in range(start, improvement_start):
            if positions[toggled_nodes[transition]] >= node_position:
                selected, threshold = transition, np.inf
        if selected < 0:
            for transition in range(improvement_start, cache.transition_offsets[family + 1]):
                toggled_node = toggled_nodes[transition]
                is_allowed = toggled_node < 0 or positions[toggled_node] < node_position
                if is_allowed and gains[transition] > threshold:
                    selected, threshold = transition, gains[transition] + SCORE_TOLERANCE
        if selected < 0:
            return family
        next_family = cache.target_families[selected]
        if next_family < 0:
            next_family = _resolve_transition(cache, node, family, selected)
        is_forced = selected < improvement_start
        if not (is_forced or cache.local_scores[next_family] > cache.local_scores[family]):
            return family
        family = next_family
