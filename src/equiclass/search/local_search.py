"""Local search over node orders, where each node selects parents among its predecessors.

An order is a real-valued position per node, so a move affects only the candidate set of the moved
node, regardless of the node count. Local optimisation reinserts one node at a time at its best
position (as in BOSS and FLOP). A perturbation forces the reversal of a pair, also moving the
ancestors or descendants between them (GRaSP's tuck), and is rolled back if the subsequent local
optimisation ends with a lower score. Ties are accepted, which traverses the equivalence class. Each
node has a perturbation budget, which is reset when an improvement changes its family or that of a
child.
"""

from equiclass.constants import (
    MAX_REINSERTION_LOSS_COUNT,
    NONPARENT_PERTURBATION_PROBABILITY,
    PERTURBATION_PARENT_COUNT_OFFSET,
)
from equiclass.jit import (
    BoolVector,
    Float64Vector,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.executor import CancellationToken
from equiclass.jit.numerics import RandomStream, draw_integer, draw_uniform
from equiclass.scores.query import SCORE_TOLERANCE
from equiclass.search.score_cache import (
    LocalScoreCache,
    get_candidate_parents,
    get_family_parents,
    get_node_bit,
    get_or_score_family,
    optimize_parents,
)


class LocalSearchState(Struct):
    """The state of one local search over orders.

    Attributes
    ----------
    positions, families
        Per node: its position in the order, and the index of its family in `score_cache`.
    sorted_candidates
        A copy of the candidate lists, kept nearly sorted by position.
    remaining_perturbations
        Per node: the remaining budget. A negative value requests a new budget.
    queue, is_queued, queue_front, queue_size
        The ring buffer of nodes awaiting reinsertion.
    modified_nodes, saved_positions, saved_families
        The undo log of the trial `trial_index`.
    candidate_families
        During a reinsertion: the family of each candidate after the node has moved past it.
    perturbation_budget
        The expected number of perturbations of a node, per parent.
    gain
        The score change of the current trial.
    """

    score_cache: LocalScoreCache
    rng: RandomStream
    cancellation: CancellationToken
    positions: Float64Vector
    families: Int32Vector
    sorted_candidates: Int32Vector
    remaining_perturbations: Int32Vector
    queue: Int32Vector
    is_queued: BoolVector
    modified_nodes: Int32Vector
    modified_stamps: Int64Vector
    saved_positions: Float64Vector
    saved_families: Int32Vector
    candidate_families: Int32Vector
    tucked_nodes: Int32Vector
    tucked_stamps: Int64Vector
    perturbation_budget: float = 0.0
    gain: float = 0.0
    modified_count: int = 0
    queue_front: int = 0
    queue_size: int = 0
    trial_index: int = 0
    cursor: int = 0
    has_perturbed: bool = False


@jit_inner
def _enqueue_node(state: LocalSearchState, node: int) -> None:
    if not state.is_queued[node]:
        state.is_queued[node] = True
        state.queue[(state.queue_front + state.queue_size) % len(state.queue)] = node
        state.queue_size += 1


@jit_inner
def _save_node_state(state: LocalSearchState, node: int) -> None:
    """Add `node` to the undo log, once per trial."""
    if state.modified_stamps[node] != state.trial_index:
        state.modified_stamps[node] = state.trial_index
        state.saved_positions[node] = state.positions[node]
        state.saved_families[node] = state.families[node]
        state.modified_nodes[state.modified_count] = node
        state.modified_count += 1


@jit_inner
def _set_family(state: LocalSearchState, node: int, family: int) -> None:
    """Assign `family` to `node`, and enqueue the node with its old and new parents."""
    cache, old_family = state.score_cache, state.families[node]
    if family == old_family:
        return
    _save_node_state(state, node)
    state.families[node] = family
    state.gain += cache.local_scores[family] - cache.local_scores[old_family]
    for parent in get_family_parents(cache, old_family):
        _enqueue_node(state, parent)
    for parent in get_family_parents(cache, family):
        _enqueue_node(state, parent)
    _enqueue_node(state, node)


@jit_inner
def _sort_candidates(state: LocalSearchState, node: int) -> Int32Vector:
    """Return the candidates of `node`, insertion-sorted by position."""
    offsets, positions = state.score_cache.candidate_parents.offsets, state.positions
    candidates = state.sorted_candidates[offsets[node] : offsets[node + 1]]
    for i in range(1, len(candidates)):
        member, insert_index = candidates[i], i
        while insert_index and positions[candidates[insert_index - 1]] > positions[member]:
            candidates[insert_index] = candidates[insert_index - 1]
            insert_index -= 1
        candidates[insert_index] = member
    return candidates


@jit_inner
def _reinsert_node(state: LocalSearchState, node: int) -> None:
    """Evaluate `node` in the slots between its candidates and move it to the best one."""
    cache, positions, scores = state.score_cache, state.positions, state.score_cache.local_scores
    candidates = _sort_candidates(state, node)
    original_position = state.positions[node]
    node_bit = get_node_bit(node)
    original_slot = 0
    for candidate in candidates:
        if not positions[candidate] < original_position:
            break
        original_slot += 1
    best_gain = SCORE_TOLERANCE
    best_slot = original_slot
    best_position = original_position
    best_family = state.families[node]
    for step in (-1, 1):
        mover_bits, candidate_bits = (cache.parent_bits, cache.addition_bits)
        if step > 0:
            mover_bits, candidate_bits = candidate_bits, mover_bits
        family, gain, slot = state.families[node], 0.0, original_slot
        loss_count = 0
        while 0 <= slot + step <= len(candidates) and loss_count < MAX_REINSERTION_LOSS_COUNT:
            index = min(slot, slot + step)
            candidate, slot = candidates[index], slot + step
            candidate_family = state.candidate_families[index] = state.families[candidate]
            affects_candidate = candidate_bits[candidate_family] & node_bit
            affects_node = mover_bits[family] & get_node_bit(candidate)
            if not (affects_candidate or affects_node):
                continue
            slot_start = positions[candidate]
            if 0 <= index + step < len(candidates):
                slot_end = positions[candidates[index + step]]
            else:
                slot_end = slot_start + step
            fraction = 0.25 + 0.5 * draw_uniform(state.rng)  # the middle half of the slot
            positions[node] = slot_start + (slot_end - slot_start) * fraction
            if positions[node] == slot_start or positions[node] == slot_end:
                break  # no float lies between the two until positions are normalised
            old_score = scores[candidate_family] + scores[family]
            if affects_candidate:
                candidate_family = optimize_parents(cache, candidate, candidate_family, positions)
                state.candidate_families[index] = candidate_family
            if affects_node:
                family = optimize_parents(cache, node, family, positions)
            delta = scores[candidate_family] + scores[family] - old_score
            gain += delta
            if delta < -SCORE_TOLERANCE:
                loss_count += 1
            elif delta > SCORE_TOLERANCE:
                loss_count = 0
            if gain > best_gain:
                best_gain, best_slot, best_position = gain + SCORE_TOLERANCE, slot, positions[node]
                best_family = family
    positions[node] = original_position
    if best_slot != original_slot:
        _save_node_state(state, node)
        positions[node] = best_position
        for index in range(min(best_slot, original_slot), max(best_slot, original_slot)):
            _set_family(state, candidates[index], state.candidate_families[index])
        _set_family(state, node, best_family)


@jit_inner
def _drain_queue(state: LocalSearchState, is_perturbation: bool) -> None:
    """Reinsert queued nodes until the queue is empty.

    A perturbation ends once a reinsertion restores its initial score, which is a local optimum.
    """
    is_restored = False
    while state.queue_size:
        node, previous_gain = state.queue[state.queue_front], state.gain
        state.queue_front = (state.queue_front + 1) % len(state.queue)
        state.queue_size -= 1
        if not (is_restored or state.cancellation.is_cancelled or state.score_cache.is_full):
            _reinsert_node(state, node)
            is_improved = is_perturbation and state.gain > previous_gain
            is_restored = is_improved and abs(state.gain) < SCORE_TOLERANCE
        state.is_queued[node] = False


@jit_inner
def _is_parent(state: LocalSearchState, parent: int, child: int) -> bool:
    family = state.families[child]
    if state.score_cache.parent_bits[family] & get_node_bit(parent):
        for member in get_family_parents(state.score_cache, family):
            if member == parent:
                return True
    return False


@jit_inner
def _tuck_node(state: LocalSearchState, moved_node: int, pivot: int) -> None:
    """Move `moved_node` just past `pivot`, with its ancestors or descendants in between."""
    cache, positions, tucked_nodes = state.score_cache, state.positions, state.tucked_nodes
    origin = positions[moved_node]
    pivot_position = positions[pivot]
    direction = 1.0 if origin < pivot_position else -1.0
    width, queue_end, queue_front = 1.0, 1, 0
    tucked_nodes[0], state.tucked_stamps[moved_node] = moved_node, state.trial_index
    while queue_front < queue_end:
        node = tucked_nodes[queue_front]
        queue_front += 1
        for candidate in get_candidate_parents(cache, node):
            distance = direction * (positions[candidate] - pivot_position)
            if distance > 0:
                width = min(width, distance)
            elif candidate != pivot and state.tucked_stamps[candidate] != state.trial_index:
                parent, child = (node, candidate) if direction > 0 else (candidate, node)
                if _is_parent(state, parent, child):
                    tucked_nodes[queue_end] = candidate
                    state.tucked_stamps[candidate] = state.trial_index
                    queue_end += 1
    width *= 0.25 + 0.5 * draw_uniform(state.rng)
    for node in tucked_nodes[:queue_end]:
        _save_node_state(state, node)
        progress = (positions[node] - origin) / (pivot_position - origin)
        positions[node] = pivot_position + direction * width * (1 + progress) / 2
    for node in tucked_nodes[:queue_end]:
        for candidate in get_candidate_parents(cache, node):
            family = state.families[candidate]
            if (cache.parent_bits[family] | cache.addition_bits[family]) & get_node_bit(node):
                _set_family(state, candidate, optimize_parents(cache, candidate, family, positions))
        _set_family(state, node, optimize_parents(cache, node, state.families[node], positions))


@jit_inner
def _roll_back_trial(state: LocalSearchState) -> None:
    for node in state.modified_nodes[: state.modified_count]:
        state.positions[node] = state.saved_positions[node]
        state.families[node] = state.saved_families[node]


@jit_inner
def _begin_trial(state: LocalSearchState) -> None:
    state.trial_index += 1
    state.modified_count, state.gain = 0, 0.0


@jit_inner
def _reset_budgets(state: LocalSearchState) -> None:
    """Reset the budget of each node whose family changed, and those of its parents."""
    for node in state.modified_nodes[: state.modified_count]:
        if state.families[node] != state.saved_families[node]:
            for parent in get_family_parents(state.score_cache, state.families[node]):
                state.remaining_perturbations[parent] = -1
            state.remaining_perturbations[node] = -1


@jit_inner
def _perturb_order(state: LocalSearchState, node: int) -> None:
    """Reverse `node` and a random candidate, optimise, and roll back if the score drops."""
    cache, rng, offsets = state.score_cache, state.rng, state.score_cache.candidate_parents.offsets
    candidates = get_family_parents(cache, state.families[node])
    if len(candidates) == 0 or draw_uniform(rng) < NONPARENT_PERTURBATION_PROBABILITY:
        candidates = get_candidate_parents(cache, node)
    if len(candidates) == 0:
        return
    candidate = candidates[draw_integer(rng, len(candidates))]
    if state.positions[candidate] == state.positions[node]:
        return
    _begin_trial(state)
    # The cost of a move is proportional to the node's candidate count, so hubs move rarely.
    node_degree = offsets[node + 1] - offsets[node]
    candidate_degree = offsets[candidate + 1] - offsets[candidate]
    if draw_uniform(rng) * (node_degree + candidate_degree) < candidate_degree:
        _tuck_node(state, node, candidate)
    else:
        _tuck_node(state, candidate, node)
    _drain_queue(state, True)
    if cache.is_full or not state.gain > -SCORE_TOLERANCE:
        _roll_back_trial(state)
    elif state.gain > SCORE_TOLERANCE:
        _reset_budgets(state)


@jit_inner
def _normalize_positions(state: LocalSearchState) -> None:
    """Replace the positions by their ranks (Shell sort), as moves shrink their spacing."""
    positions, order = state.positions, state.tucked_nodes
    for node in range(len(order)):
        order[node] = node
    stride = len(order)
    while stride > 1:
        stride = stride // 3 + 1
        for i in range(stride, len(order)):
            node, index = order[i], i
            while index >= stride and positions[order[index - stride]] > positions[node]:
                order[index] = order[index - stride]
                index -= stride
            order[index] = node
    for rank in range(len(order)):
        positions[order[rank]] = rank


@jit_kernel
def load_parent_sets(state: LocalSearchState, offsets: Int32Vector, parents: Int32Vector) -> None:
    """Load the CSR parent lists `offsets`, `parents`, which must respect the positions."""
    query = state.score_cache.query
    for node in range(len(state.positions)):
        query.conditioning_count = offsets[node + 1] - offsets[node]
        for i in range(query.conditioning_count):
            query.conditioning_set[i] = parents[offsets[node] + i]
        state.families[node] = get_or_score_family(state.score_cache, node)


@jit_kernel
def optimize_order(state: LocalSearchState) -> None:
    """Optimise locally from every node.

    If the cache fills, the changes are rolled back and the call can be repeated.
    """
    rng_state = state.rng.counter
    _begin_trial(state)
    for node in range(len(state.positions)):
        if not state.cancellation.is_cancelled:
            family = state.families[node]
            family = optimize_parents(state.score_cache, node, family, state.positions)
            _set_family(state, node, family)
            _enqueue_node(state, node)
    _drain_queue(state, False)
    if state.score_cache.is_full:
        _roll_back_trial(state)
        state.rng.counter = rng_state
    else:
        _reset_budgets(state)
        _normalize_positions(state)


@jit_kernel
def run_perturbations(state: LocalSearchState) -> None:
    """Perturb the nodes round-robin until all their budgets are exhausted.

    A negative `remaining_perturbations` entry is replaced by a new budget. If the cache fills, the
    function returns early and a further call resumes it.
    """
    while not state.cancellation.is_cancelled:
        if state.cursor == len(state.positions):
            _normalize_positions(state)
            if not state.has_perturbed:
                return
            state.cursor, state.has_perturbed = 0, False
        node = state.cursor
        if state.remaining_perturbations[node] < 0:
            parent_count = state.score_cache.parent_counts[state.families[node]]
            weight = PERTURBATION_PARENT_COUNT_OFFSET + parent_count
            expected_count = state.perturbation_budget * weight
            state.remaining_perturbations[node] = int(expected_count + draw_uniform(state.rng))
        if state.remaining_perturbations[node]:
            rng_state = state.rng.counter
            state.remaining_perturbations[node] -= 1
            state.has_perturbed = True
            _perturb_order(state, node)
            if state.score_cache.is_full:
                state.remaining_perturbations[node] += 1
                state.rng.counter = rng_state
                return
        state.cursor += 1
