"""The exact posterior over DAGs on few nodes, by dynamic programming over subsets.

Sums over DAGs use inclusion-exclusion over their roots (Tian and He 2009), so each DAG counts once,
regardless of its number of topological orders. DAGs are sampled one root layer at a time (Talvitie,
Vuoksenmaa and Koivisto 2019). Time and memory grow as 3 ** node_count. Node sets are bit masks.

Every draw has the exact posterior as its distribution. Draws with the same first layers share the
work for the next one, and are stratified, so their frequencies vary less than independent ones.
"""

import math

import numpy as np

from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Struct,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.executor import TaskExecutor
from equiclass.jit.numerics import (
    RandomStream,
    compute_fast_exp,
    compute_fast_log,
    draw_integer,
    draw_uniform,
    find_lowest_bit,
)
from equiclass.posterior.dag_draws import DagDraws
from equiclass.scores.family_table import fill_family_table, tabulate_scores
from equiclass.scores.query import Score

_MIN_PROBABILITY = 1e-14
"""The probability below which a term is within the rounding error of the alternating sums."""
_MIN_LOG_PROBABILITY = math.log(_MIN_PROBABILITY)
_MIN_LEADING_PROBABILITY = 0.02
"""The probability from which a parent set is listed first, so that a draw finds it early."""


class SubsetTables(Struct):
    """The dynamic programming tables, indexed by node set U.

    Attributes
    ----------
    local_scores, subset_sums, flat_subset_sums
        At [U, v]: the log score of v with parents U, and its log sum over the subsets of U.
    multiples
        The workspace of `_sum_over_subsets`, which must start at 1.
    backward_sums
        At U: the log sum over the acyclic parent assignments of the nodes outside U.
    ancestral_probabilities
        At U: the probability that U contains all parents of its members.
    root_offsets, root_weights, is_inverted
        From `root_offsets[U + 1]` on, for each set R of nodes outside U: the fraction of
        `backward_sums[U]` in which the nodes of R have all their parents in U, negated if R has an
        even size. Once `is_inverted[U]`, it is the fraction in which exactly those nodes have.
    family_ends, family_masks, family_weights, family_count
        The probable parent sets of v within U, with their probabilities, end before
        `family_ends[U, v]` and follow a mask of -1. The end is 0 until a draw needs them.
    nodes, subsets, signs
        The output of `_enumerate_subsets`, and the inclusion-exclusion sign of each subset.
    rows
        The output row of each draw.
    """

    rng: RandomStream
    local_scores: Float64Matrix
    subset_sums: Float64Matrix
    flat_subset_sums: Float64Vector
    multiples: Float64Vector
    backward_sums: Float64Vector
    ancestral_probabilities: Float64Vector
    root_offsets: Int64Vector
    root_weights: Float64Vector
    is_inverted: BoolVector
    family_ends: Int32Matrix
    family_masks: Int32Vector
    family_weights: Float64Vector
    nodes: Int32Vector
    subsets: Int32Vector
    signs: Float64Vector
    rows: Int32Vector
    workspace: Float64Vector
    family_count: int = 0


def compute_exact_posterior(
    score: Score, draw_count: int, rng: RandomStream, executor: TaskExecutor
) -> tuple[DagDraws, Float64Matrix]:
    """Return `draw_count` DAGs in random order, and the exact edge probabilities.

    The probabilities are indexed by [parent, child].
    """
    node_count, subset_count = score.node_count, 2**score.node_count
    executor.compile_kernels(fill_family_table, _run_dynamic_program)
    (local_scores,) = executor.map_tasks(tabulate_scores, [score])
    family_capacity = node_count * (3 ** (node_count - 1) + subset_count)
    subset_sums = np.empty_like(local_scores)
    tables = SubsetTables(
        rng=rng,
        local_scores=local_scores,
        subset_sums=subset_sums,
        flat_subset_sums=subset_sums.ravel(),
        multiples=np.ones(local_scores.size),
        backward_sums=np.zeros(subset_count),
        ancestral_probabilities=np.zeros(subset_count),
        root_offsets=np.zeros(subset_count + 1, np.int64),
        root_weights=np.empty(3**node_count),
        is_inverted=np.zeros(subset_count, bool),
        family_ends=np.zeros(local_scores.shape, np.int32),
        family_masks=np.empty(family_capacity, np.int32),
        family_weights=np.empty(family_capacity),
        nodes=np.empty(node_count, np.int32),
        subsets=np.empty(subset_count, np.int32),
        signs=np.empty(subset_count),
        rows=np.arange(draw_count, dtype=np.int32),
        workspace=np.empty(subset_count),
    )
    edge_mask = np.zeros((draw_count, node_count * (node_count - 1)), bool)
    probabilities = np.zeros((node_count, node_count))
    _run_dynamic_program(tables, probabilities, np.zeros((draw_count, 4), np.int32), edge_mask)
    directed_edges = np.array((~np.eye(node_count, dtype=bool)).nonzero(), np.int32).T.copy()
    return DagDraws(directed_edges, edge_mask), probabilities.clip(0, 1)


@jit_inner
def _sum_over_subsets(tables: SubsetTables) -> None:
    """Shift each node's `local_scores` to a maximum of 0, and fill `subset_sums`.

    Each sum is kept as its largest term and a multiple of that, so only the total needs a log.
    """
    scores, node_count = tables.local_scores, len(tables.nodes)
    max_scores = tables.workspace[:node_count]
    for node in range(node_count):
        max_scores[node] = -np.inf
    for parents in range(len(scores)):
        for node in range(node_count):
            max_scores[node] = max(max_scores[node], scores[parents, node])
    for parents in range(len(scores)):
        for node in range(node_count):
            scores[parents, node] -= max_scores[node]
            tables.subset_sums[parents, node] = scores[parents, node]
    maxima, multiples = tables.flat_subset_sums, tables.multiples
    for parent in range(node_count):
        length = node_count << parent
        for start in range(length, len(maxima), 2 * length):
            lower_maxima, upper_maxima = maxima[start - length :], maxima[start:]
            lower, upper = multiples[start - length :], multiples[start:]
            for i in range(length):
                a, b = lower_maxima[i], upper_maxima[i]
                x, y, factor = lower[i], upper[i], compute_fast_exp(-abs(a - b))
                upper[i] = x + y * factor if a > b else y + x * factor
                upper_maxima[i] = max(a, b)
    for i in range(len(maxima)):
        maxima[i] += compute_fast_log(multiples[i])


@jit_inner
def _enumerate_subsets(tables: SubsetTables, prefix: int) -> int:
    """List the other nodes in `nodes`, and `prefix` with each subset of them in `subsets`.

    Return the number of those nodes.
    """
    member_count, others = 0, len(tables.subsets) - 1 - prefix
    tables.subsets[0] = prefix
    while others:
        tables.nodes[member_count] = find_lowest_bit(others)
        lower, upper = tables.subsets[: 1 << member_count], tables.subsets[1 << member_count :]
        for i in range(len(lower)):
            upper[i] = lower[i] | others & -others
        others &= others - 1
        member_count += 1
    return member_count


@jit_inner
def _get_root_weights(tables: SubsetTables, prefix: int) -> Float64Vector:
    return tables.root_weights[tables.root_offsets[prefix + 1] : tables.root_offsets[prefix]]


@jit_inner
def _compute_backward_sum(tables: SubsetTables, prefix: int) -> None:
    """Compute `backward_sums[prefix]` and the root weights of `prefix`.

    The terms of a single root are the largest, so they set the scale.
    """
    member_count = _enumerate_subsets(tables, prefix)
    tables.root_offsets[prefix] = tables.root_offsets[prefix + 1] + (1 << member_count)
    terms, subsets, signs = _get_root_weights(tables, prefix), tables.subsets, tables.signs
    backward_sums, max_term, total = tables.backward_sums, -np.inf, 0.0
    terms[0] = 0.0
    for bit in range(member_count):
        node_term = tables.subset_sums[prefix, tables.nodes[bit]]
        max_term = max(max_term, node_term + backward_sums[subsets[1 << bit]])
        lower, upper = terms[: 1 << bit], terms[1 << bit :]
        for i in range(len(lower)):
            upper[i] = lower[i] + node_term
    for i in range(len(terms)):
        terms[i] += backward_sums[np.uint32(subsets[i])]
    terms[0] = -np.inf
    for i in range(len(terms)):
        terms[i] = signs[i] * compute_fast_exp(terms[i] - max_term)
        total += terms[i]
    scale = 1 / max(total, 1.0)
    for i in range(len(terms)):
        terms[i] *= scale
    backward_sums[prefix] = max_term - compute_fast_log(scale)


@jit_inner
def _propagate_prefix(tables: SubsetTables, prefix: int, probabilities: Float64Matrix) -> None:
    """Add the terms of `prefix` to its supersets, and to the edges into each possible child.

    The terms of a child are the DAGs in which `prefix` is its set of non-descendants.
    """
    ancestral_probabilities, subsets = tables.ancestral_probabilities, tables.subsets
    prefix_probability = ancestral_probabilities[prefix]
    if prefix_probability < _MIN_PROBABILITY:
        return
    member_count = _enumerate_subsets(tables, prefix)
    root_weights, terms = _get_root_weights(tables, prefix), tables.workspace
    for i in range(len(root_weights)):
        terms[i] = prefix_probability * root_weights[i]
    for i in range(len(root_weights)):
        ancestral_probabilities[np.uint32(subsets[i])] += terms[i]
    for bit in range(member_count - 1, -1, -1):
        lower, upper, probability = terms[: 1 << bit], terms[1 << bit :], 0.0
        for i in range(len(lower)):
            probability += upper[i]
            lower[i] += upper[i]
        child, parents = tables.nodes[bit], prefix if probability > _MIN_PROBABILITY else 0
        log_total = tables.subset_sums[prefix, child]
        while parents:
            log_fraction = tables.subset_sums[prefix ^ parents & -parents, child] - log_total
            increment = probability * (1 - compute_fast_exp(log_fraction))
            probabilities[find_lowest_bit(parents), child] += increment
            parents &= parents - 1


@jit_inner
def _compute_hit_probability(tables: SubsetTables, node: int, prefix: int, layer: int) -> float:
    """Return the probability that the parents of `node` within `prefix` intersect `layer`."""
    log_fraction = tables.subset_sums[prefix ^ layer, node] - tables.subset_sums[prefix, node]
    return 1 - compute_fast_exp(log_fraction) if layer else 1.0


@jit_inner
def _compute_layer_weights(tables: SubsetTables, prefix: int, last_layer: int) -> float:
    """Write each possible next layer's weight to `workspace`, and return their sum.

    Each node of that layer needs a parent in `last_layer`.
    """
    member_count, weights = _enumerate_subsets(tables, prefix), tables.workspace
    root_weights, total = _get_root_weights(tables, prefix), 0.0
    if not tables.is_inverted[prefix]:  # Moebius inversion: supersets to exact root sets
        tables.is_inverted[prefix] = True
        for bit in range(member_count):
            for i in range(len(root_weights) // 2):
                index = np.uint32(i + (i >> bit << bit))
                root_weights[index] += root_weights[index + np.uint32(1 << bit)]
        for i in range(len(root_weights)):
            root_weights[i] = max(root_weights[i] * tables.signs[i], 0.0)
    weights[0], root_weights[0] = 1.0, 0.0
    for bit in range(member_count):
        hit_probability = _compute_hit_probability(tables, tables.nodes[bit], prefix, last_layer)
        lower, upper = weights[: 1 << bit], weights[1 << bit :]
        for i in range(len(lower)):
            upper[i] = lower[i] * hit_probability
    for i in range(len(root_weights)):
        weights[i] *= root_weights[i]
        total += weights[i]
    return total


@jit_inner
def _list_families(tables: SubsetTables, node: int, prefix: int) -> int:
    """Return `family_ends[prefix, node]`, after listing those parent sets if necessary."""
    if not tables.family_ends[prefix, node]:
        masks, weights, start = tables.family_masks, tables.family_weights, tables.family_count
        masks[start], end, parents = -1, start + 1, prefix
        log_total = tables.subset_sums[prefix, node]
        while parents:
            masks[end], weights[end] = parents, tables.local_scores[parents, node] - log_total
            end += weights[end] > _MIN_LOG_PROBABILITY
            parents = (parents - 1) & prefix
        listed_weights, boundary = weights[start + 1 : end], end - 1
        for i in range(len(listed_weights)):
            listed_weights[i] = compute_fast_exp(listed_weights[i])
        for i in range(end - 1, start, -1):
            if weights[i] > _MIN_LEADING_PROBABILITY:
                masks[i], masks[boundary] = masks[boundary], masks[i]
                weights[i], weights[boundary] = weights[boundary], weights[i]
                boundary -= 1
        tables.family_ends[prefix, node] = tables.family_count = end
    return int(tables.family_ends[prefix, node])


@jit_inner
def _shuffle_rows(rng: RandomStream, rows: Int32Vector) -> None:
    """Shuffle `rows`, so that their next strata are independent of all earlier choices."""
    for i in range(1, len(rows)):
        j = draw_integer(rng, i + 1)
        rows[i], rows[j] = rows[j], rows[i]


@jit_inner
def _sample_parents(
    tables: SubsetTables,
    child: int,
    prefix: int,
    last_layer: int,
    rows: Int32Vector,
    edge_mask: BoolMatrix,
) -> None:
    """Give `child`, in each of `rows`, parents within `prefix` that intersect `last_layer`."""
    _shuffle_rows(tables.rng, rows)
    index = _list_families(tables, child, prefix)
    step = _compute_hit_probability(tables, child, prefix, last_layer) / len(rows)
    remaining_mass, parents = step * (draw_uniform(tables.rng) - 1), 0
    for row in rows:
        remaining_mass += step
        while remaining_mass >= 0 and tables.family_masks[index - 1] >= 0:
            index -= 1
            if tables.family_masks[index] & last_layer:
                parents = tables.family_masks[index]
                remaining_mass -= tables.family_weights[index]
        remaining_parents = parents
        while remaining_parents:
            parent = find_lowest_bit(remaining_parents)
            edge_mask[row, parent * (len(tables.nodes) - 1) + child - (child > parent)] = True
            remaining_parents &= remaining_parents - 1


@jit_inner
def _sample_dags(tables: SubsetTables, stack: Int32Matrix, edge_mask: BoolMatrix) -> None:
    """Sample one DAG per row of `edge_mask`, whose columns are the ordered pairs of nodes.

    An entry of `stack` is a range of `rows`, with the prefix and last layer that they share.
    """
    rows, full_set, stack_size = tables.rows, len(tables.subsets) - 1, 1
    stack[0, 1] = len(rows)
    while stack_size:
        stack_size -= 1
        start, end = int(stack[stack_size, 0]), int(stack[stack_size, 1])
        prefix, last_layer = int(stack[stack_size, 2]), int(stack[stack_size, 3])
        _shuffle_rows(tables.rng, rows[start:end])
        scale = (end - start) / _compute_layer_weights(tables, prefix, last_layer)
        position = start + draw_uniform(tables.rng)
        for i in range(1, len(_get_root_weights(tables, prefix))):
            position += scale * tables.workspace[i]
            if position < start + 1:
                continue
            stop, layer = min(int(position), end), tables.subsets[i] ^ prefix
            children = layer if last_layer else 0
            while children:
                child = find_lowest_bit(children)
                _sample_parents(tables, child, prefix, last_layer, rows[start:stop], edge_mask)
                children &= children - 1
            if prefix | layer != full_set:
                stack[stack_size, 0], stack[stack_size, 1] = start, stop
                stack[stack_size, 2], stack[stack_size, 3] = prefix | layer, layer
                stack_size += 1
            start = stop
            if start == end:
                break


@jit_kernel
def _run_dynamic_program(
    tables: SubsetTables, probabilities: Float64Matrix, stack: Int32Matrix, edge_mask: BoolMatrix
) -> None:
    """Fill the tables and `probabilities`, then sample one DAG per row of `edge_mask`."""
    full_set = len(tables.backward_sums) - 1
    tables.signs[0] = -1.0
    for i in range(1, full_set + 1):
        tables.signs[i] = -tables.signs[i & i - 1]
    _sum_over_subsets(tables)
    for prefix in range(full_set - 1, -1, -1):
        _compute_backward_sum(tables, prefix)
    tables.ancestral_probabilities[0] = 1.0
    for prefix in range(full_set):
        _propagate_prefix(tables, prefix, probabilities)
    _sample_dags(tables, stack, edge_mask)
