"""Structure MCMC: a Metropolis-Hastings chain on DAGs with target exp(score).

The states are DAGs, because sampling orders would favour DAGs with many topological orders. Besides
edge insertion, deletion and reversal, the proposals move one endpoint of an edge, reverse a path
from a root, or reverse an edge while reassigning the parents of its endpoints. The last move
crosses low-probability regions between classes; its proposal is a restricted Gibbs scan (Jain and
Neal 2004). Every move but an insertion starts from a present edge, so few proposals are wasted.

The chain is lifted (Gagnon and Doucet 2021): it inserts edges until a proposal is rejected, then
deletes edges until one is rejected, and so on.
"""

import math

import numpy as np

from equiclass.graphs.skeleton import find_half_edge
from equiclass.jit import BoolMatrix, Int32Vector, jit_inner, jit_kernel
from equiclass.jit.numerics import (
    compute_fast_exp,
    count_set_bits,
    draw_integer,
    draw_uniform,
    find_lowest_bit,
    hash_splitmix64,
    is_log_below,
)
from equiclass.posterior.chain_state import (
    ChainState,
    draw_edge,
    evaluate_family,
    get_changed_score,
    get_parents,
    has_edge,
    has_long_path,
    toggle_edge,
)
from equiclass.scores.hash_cache import get_cached_score, hash_family

_MAX_MEMBER_COUNT = 63
"""The number of nodes that a bit mask over `ChainState.members` can hold."""


@jit_inner
def _should_accept(chain: ChainState, gain: float, proposal_ratio: float) -> bool:
    """Apply the Metropolis-Hastings test to a score `gain`.

    `proposal_ratio` is the probability of proposing the reverse move over that of this move.
    """
    return is_log_below((1 - draw_uniform(chain.rng)) / proposal_ratio, gain)


@jit_inner
def _can_insert(chain: ChainState, a: int, b: int) -> bool:
    return chain.proposals.weights[a, b] > 0 and not (has_edge(chain, a, b) | has_edge(chain, b, a))


@jit_inner
def _draw_neighbour(chain: ChainState, node: int) -> int:
    offsets = chain.proposals.offsets
    index = offsets[node] + draw_integer(chain.rng, offsets[node + 1] - offsets[node])
    return int(chain.proposals.neighbours[index])


@jit_inner
def _try_insertion(chain: ChainState) -> bool:
    """Propose a new edge, and return whether it was accepted."""
    proposals = chain.proposals
    index = draw_integer(chain.rng, len(proposals.sources))
    a, b = proposals.sources[index], proposals.neighbours[index]
    if not _can_insert(chain, a, b):
        return False
    local_score = get_changed_score(chain, b, -1, a)
    ratio = len(proposals.sources) / (proposals.weights[a, b] * (chain.edge_count + 1))
    is_accepted = _should_accept(chain, local_score - chain.local_scores[b], ratio)
    if not is_accepted or has_long_path(chain, b, a):
        return False
    toggle_edge(chain, a, b)
    chain.local_scores[b] = local_score
    return True


@jit_inner
def _try_deletion(chain: ChainState) -> bool:
    """Propose deleting an edge, and return whether that was accepted."""
    if not chain.edge_count:
        return False
    a, b = draw_edge(chain)
    local_score = get_changed_score(chain, b, a, -1)
    ratio = chain.proposals.weights[a, b] * chain.edge_count / len(chain.proposals.sources)
    if not _should_accept(chain, local_score - chain.local_scores[b], ratio):
        return False
    toggle_edge(chain, a, b)
    chain.local_scores[b] = local_score
    return True


@jit_inner
def _propose_replacement(chain: ChainState, a: int, b: int, c: int, d: int) -> None:
    """Propose replacing a -> b by c -> d, which was drawn in proportion to its weight."""
    if b == d:
        deletion_score = insertion_score = get_changed_score(chain, b, a, c)
        gain = insertion_score - chain.local_scores[b]
    else:
        deletion_score = get_changed_score(chain, b, a, -1)
        insertion_score = get_changed_score(chain, d, -1, c)
        gain = deletion_score + insertion_score - chain.local_scores[b] - chain.local_scores[d]
    ratio = chain.proposals.weights[a, b] / chain.proposals.weights[c, d]
    if _should_accept(chain, gain, ratio) and not has_long_path(chain, d, c):
        toggle_edge(chain, a, b)
        toggle_edge(chain, c, d)
        chain.local_scores[b], chain.local_scores[d] = deletion_score, insertion_score


@jit_inner
def _propose_path_reversal(chain: ChainState, node: int) -> None:
    """Propose reversing the ancestors of `node` if they form a single directed path."""
    path, length = chain.stack, 0
    path[0] = node
    while chain.parent_counts[path[length]] == 1:
        path[length + 1] = get_parents(chain, path[length])[0]
        length += 1
        if not chain.proposals.weights[path[length - 1], path[length]]:
            return
    if chain.parent_counts[path[length]] or length < 2:
        return
    gain = 0.0
    for i in range(length + 1):
        old_parent, new_parent = path[i + 1] if i < length else -1, path[i - 1] if i else -1
        gain += get_changed_score(chain, path[i], old_parent, new_parent)
        gain -= chain.local_scores[path[i]]
    if _should_accept(chain, gain, 1.0):
        for i in range(length):
            toggle_edge(chain, path[i + 1], path[i])
            toggle_edge(chain, path[i], path[i + 1])
        for member in path[: length + 1]:
            chain.local_scores[member] = get_changed_score(chain, member, -1, -1)


@jit_inner
def _get_subset_score(chain: ChainState, node: int, parent_mask: int, key: int) -> float:
    """Return the score of `node` with the `members` in `parent_mask`, whose hash is `key`."""
    local_score = get_cached_score(chain.score_cache, key)
    if math.isnan(local_score):
        parent_count = 0
        while parent_mask:
            chain.query.conditioning_set[parent_count] = chain.members[find_lowest_bit(parent_mask)]
            parent_mask, parent_count = parent_mask & parent_mask - 1, parent_count + 1
        return evaluate_family(chain, node, parent_count, key)
    return local_score


@jit_inner
def _run_gibbs_scan(
    chain: ChainState, tail_index: int, tail_mask: int, head_mask: int
) -> tuple[float, float, int, int]:
    """Assign parents to the edge from `members[tail_index]` to the other of the first two members.

    Each later member starts as a parent of every allowed endpoint, and may then be removed from
    one. The choices are random if `head_mask` is 0, and otherwise lead to the two masks. Return
    their probability, and the endpoints' total score and parent masks.
    """
    members, head_index = chain.members, 1 - tail_index
    tail, head = members[tail_index], members[head_index]
    tail_parents, tail_key = chain.allowed_masks[tail_index], chain.allowed_keys[tail_index]
    head_parents = chain.allowed_masks[head_index] | 1 << tail_index
    head_key = chain.allowed_keys[head_index] ^ chain.node_keys[tail]
    tail_score = _get_subset_score(chain, tail, tail_parents, tail_key)
    head_score = _get_subset_score(chain, head, head_parents, head_key)
    probability, shared_parents = 1.0, tail_parents & head_parents
    while shared_parents:
        bit = shared_parents & -shared_parents
        key = chain.node_keys[members[find_lowest_bit(bit)]]
        new_tail_score = _get_subset_score(chain, tail, tail_parents ^ bit, tail_key ^ key)
        new_head_score = _get_subset_score(chain, head, head_parents ^ bit, head_key ^ key)
        tail_odds = compute_fast_exp(new_tail_score - tail_score)
        head_odds = compute_fast_exp(new_head_score - head_score)
        total = 1 + tail_odds + head_odds
        leaves_tail, leaves_head = not tail_mask & bit, not head_mask & bit
        if not head_mask:
            variate = total * draw_uniform(chain.rng)
            leaves_tail, leaves_head = variate < tail_odds, variate < tail_odds + head_odds
        if leaves_tail:
            tail_parents, tail_key, tail_score = tail_parents ^ bit, tail_key ^ key, new_tail_score
            probability *= tail_odds
        elif leaves_head:
            head_parents, head_key, head_score = head_parents ^ bit, head_key ^ key, new_head_score
            probability *= head_odds
        probability, shared_parents = probability / total, shared_parents ^ bit
    return probability, tail_score + head_score, tail_parents, head_parents


@jit_inner
def _collect_members(chain: ChainState, a: int, b: int) -> int:
    """Write `a`, `b` and their other parents in ascending order to `members`; return the count."""
    members, member_count = chain.members, 2
    members[0], members[1] = a, b
    if len(chain.parent_bits) <= 64:
        parents = (chain.parent_bits[a] | chain.parent_bits[b]) & ~(1 << a)
        while parents:
            members[member_count] = find_lowest_bit(parents)
            parents, member_count = parents & parents - 1, member_count + 1
        return member_count
    for node in members[:2]:
        for parent in get_parents(chain, node):
            if parent != a and (node == a or not has_edge(chain, parent, a)):
                index = member_count
                while index > 2 and members[index - 1] > parent:
                    members[index] = members[index - 1]
                    index -= 1
                members[index], member_count = parent, member_count + 1
    return member_count


@jit_inner
def _propose_gibbs_reversal(chain: ChainState, a: int, b: int) -> None:
    """Propose reversing a -> b, with each other parent reassigned to one or both nodes."""
    is_small = len(chain.parent_bits) <= 64  # otherwise the scans are faster than a path search
    if is_small and has_long_path(chain, a, b):
        return
    members, member_count = chain.members, _collect_members(chain, a, b)
    if member_count > _MAX_MEMBER_COUNT:
        return
    weights, old_a_mask, old_b_mask, a_mask, b_mask = chain.proposals.weights, 0, 1, 0, 0
    a_key, b_key = hash_family(a, members[:0]), hash_family(b, members[:0])
    for i in range(2, member_count):
        member = members[i]
        old_a_mask |= has_edge(chain, member, a) << i
        old_b_mask |= has_edge(chain, member, b) << i
        may_cause_a, may_cause_b = weights[member, a] > 0, weights[member, b] > 0
        a_mask, a_key = a_mask | may_cause_a << i, a_key ^ chain.node_keys[member] * may_cause_a
        b_mask, b_key = b_mask | may_cause_b << i, b_key ^ chain.node_keys[member] * may_cause_b
    chain.allowed_masks[0], chain.allowed_masks[1] = a_mask, b_mask
    chain.allowed_keys[0], chain.allowed_keys[1] = a_key, b_key
    probability, new_score, b_mask, a_mask = _run_gibbs_scan(chain, 1, 0, 0)
    new_edge_count = chain.edge_count + count_set_bits(np.uint64(a_mask & b_mask))
    new_edge_count -= count_set_bits(np.uint64(old_a_mask & old_b_mask))
    gain = new_score - chain.local_scores[a] - chain.local_scores[b]
    # The move is accepted if the reverse scan is more probable than this threshold.
    threshold = (1 - draw_uniform(chain.rng)) * probability * new_edge_count / chain.edge_count
    if not is_log_below(threshold + 1e-300, gain) or (not is_small and has_long_path(chain, a, b)):
        return
    reverse_probability = _run_gibbs_scan(chain, 0, old_a_mask, old_b_mask)[0]
    if is_log_below((threshold + 1e-300) / (reverse_probability + 1e-300), gain):
        for node, changes in ((b, b_mask ^ old_b_mask), (a, a_mask ^ old_a_mask)):
            while changes:
                toggle_edge(chain, members[find_lowest_bit(changes)], node)
                changes &= changes - 1
            chain.local_scores[node] = get_changed_score(chain, node, -1, -1)


@jit_kernel
def initialize_dag_chain(chain: ChainState, endpoints: Int32Vector) -> None:
    """Start a new chain at the DAG with `endpoints` parent, child, parent, child, ..."""
    for node in range(len(chain.family_keys)):
        chain.node_keys[node] = hash_splitmix64(node)
        chain.family_keys[node] = hash_family(node, endpoints[:0])
    for i in range(0, len(endpoints), 2):
        toggle_edge(chain, endpoints[i], endpoints[i + 1])
    for node in range(len(chain.family_keys)):
        chain.local_scores[node] = get_changed_score(chain, node, -1, -1)


@jit_inner
def _run_round(chain: ChainState) -> None:
    """Make the proposals of `DAG_MOVE_COUNTS`."""
    counts = chain.proposals.move_counts
    toggle_count, tail_count, head_count = counts[0], counts[1], counts[2]
    reversal_count, gibbs_count, path_count = counts[3], counts[4], counts[5]
    for _ in range(toggle_count):
        is_accepted = _try_deletion(chain) if chain.is_deleting else _try_insertion(chain)
        chain.is_deleting = chain.is_deleting == is_accepted
    if not chain.edge_count:
        return
    for index in range(tail_count + head_count + reversal_count):
        a, b = draw_edge(chain)
        if index < tail_count + head_count:
            c, d = (
                (_draw_neighbour(chain, b), b)
                if index < tail_count
                else (a, _draw_neighbour(chain, a))
            )
            is_valid = _can_insert(chain, c, d)
        else:
            c, d, is_valid = b, a, chain.proposals.weights[b, a] > 0
        if is_valid:
            _propose_replacement(chain, a, b, c, d)
    for _ in range(gibbs_count):
        a, b = draw_edge(chain)
        if chain.proposals.weights[b, a]:
            _propose_gibbs_reversal(chain, a, b)
    for _ in range(path_count):
        _propose_path_reversal(chain, draw_integer(chain.rng, len(chain.parent_counts)))


@jit_kernel
def advance_dag_chain(chain: ChainState, round_count: int, edge_mask: BoolMatrix) -> int:
    """Write one DAG per `round_count` rounds of moves to each row of `edge_mask`, by half-edge.

    Return the number of rows filled before cancellation.
    """
    skeleton = chain.proposals.skeleton
    for draw_index in range(len(edge_mask)):
        for _ in range(round_count):
            if chain.cancellation.is_cancelled:
                return draw_index
            _run_round(chain)
        for slot in chain.edge_slots[: chain.edge_count]:
            half_edge = find_half_edge(skeleton, chain.parents[slot], skeleton.source[slot])
            edge_mask[draw_index, half_edge] = True
    return len(edge_mask)
