"""The score of an ancestral graph, computed from local DAG scores only.

Take the nodes in a topological order. By the chain rule, the log-likelihood of a node given its
predecessors has one term for each member of its Markov blanket among them: its parents, its spouses
(neighbours by <->), and their parents and spouses. If each spouse is ordered after its own parents
and spouses, the graph implies that only the terms of parents and spouses are nonzero:

    score(v) = local_score(v, parents) + sum of each spouse's gain given all earlier terms

In A -> B <-> C, the score of C includes the gain of B given A, but no gain for A. This omission is
the cost of asserting that A and C are independent. The sum is exact for DAGs and for bidirected
cliques. Otherwise it can underestimate the likelihood, which is conservative about hidden causes.
"""

import math

import numpy as np

from equiclass.constants import MAX_MAG_CONDITIONING_SIZE
from equiclass.graphs.pag_state import ABSENT
from equiclass.graphs.skeleton import ARROW, TAIL, Skeleton
from equiclass.jit import Float64Vector, Int8Vector, Int32Vector, Int64Vector, Struct, jit_inner
from equiclass.jit.callbacks import Callback, invoke_callback
from equiclass.jit.numerics import hash_splitmix64
from equiclass.scores.hash_cache import get_cached_score, store_cached_score
from equiclass.scores.query import Query, Score, allocate_query

NO_EDGE, DIRECTED, BIDIRECTED = 0, 1, 2
"""The states of a node pair."""
PARENTS, SPOUSES, CHILDREN = 0, 1, 2
"""The adjacency lists of a node."""


class MagScorer(Struct):
    """An ancestral graph with the buffers and cache needed to score its nodes.

    Attributes
    ----------
    skeleton, marks
        The candidate pairs, and the mark of each half-edge.
    neighbours, list_starts, list_ends
        The edges of `marks` as sorted adjacency lists; see `get_neighbours`. Most candidate pairs
        have no edge, so these lists are much shorter than those of `skeleton`.
    parent_keys
        Per node: the XOR hash of its parents.
    ranks
        Per node: a real-valued position in a topological order.
    directed_score, bidirected_score
        The local scores for a node's parents and for the gain of a spouse.
    in_degree_penalty
        Element k is the penalty for k edges from earlier nodes.
    score_cache
        The hash table of evaluated queries, which all chains share.
    node_stamps
        While a node is scored: `stamp` for conditioned nodes, `stamp + 1` for pending spouses.
    conditioning_key
        The XOR hash of the current conditioning set.
    """

    skeleton: Skeleton
    marks: Int8Vector
    neighbours: Int32Vector
    list_starts: Int32Vector
    list_ends: Int32Vector
    parent_keys: Int64Vector
    ranks: Float64Vector
    directed_score: Callback
    bidirected_score: Callback
    in_degree_penalty: Float64Vector
    is_expensive: bool
    query: Query
    score_cache: Int64Vector
    spouses: Int32Vector
    node_stamps: Int64Vector
    stamp: int = 0
    conditioning_key: int = 0


def create_mag_scorer(
    skeleton: Skeleton,
    directed_score: Score,
    bidirected_score: Score,
    in_degree_penalty: Float64Vector,
    score_cache: Int64Vector,
) -> MagScorer:
    """Create a scorer for the empty graph on `skeleton`."""
    capacities = skeleton.degrees.repeat(3)
    list_starts = (capacities.cumsum() - capacities).astype(np.int32)
    return MagScorer(
        skeleton=skeleton,
        marks=np.full(len(skeleton.source), ABSENT, np.int8),
        neighbours=np.zeros(3 * len(skeleton.source), np.int32),
        list_starts=list_starts,
        list_ends=list_starts.copy(),
        parent_keys=np.zeros(skeleton.node_count, np.int64),
        ranks=np.zeros(skeleton.node_count),
        directed_score=directed_score.callback,
        bidirected_score=bidirected_score.callback,
        in_degree_penalty=in_degree_penalty,
        is_expensive=bidirected_score.is_expensive,
        query=allocate_query(skeleton.node_count),
        score_cache=score_cache,
        spouses=np.zeros(skeleton.node_count, np.int32),
        node_stamps=np.zeros(skeleton.node_count, np.int64),
    )


@jit_inner
def get_neighbours(scorer: MagScorer, node: int, relation: int) -> Int32Vector:
    """Return the `PARENTS`, `SPOUSES` or `CHILDREN` of `node`, in ascending order."""
    index = np.uint64(3 * node + relation)
    start, end = np.uint32(scorer.list_starts[index]), np.uint32(scorer.list_ends[index])
    return scorer.neighbours[start:end]


@jit_inner
def _toggle_neighbour(scorer: MagScorer, node: int, relation: int, neighbour: int) -> None:
    """Insert `neighbour` into an adjacency list of `node`, or remove it if it is present."""
    neighbours, list_index = scorer.neighbours, 3 * node + relation
    index, end = scorer.list_starts[list_index], scorer.list_ends[list_index]
    while index < end and neighbours[index] < neighbour:
        index += 1
    if index < end and neighbours[index] == neighbour:
        scorer.list_ends[list_index] -= 1
        while index + 1 < end:
            neighbours[index] = neighbours[index + 1]
            index += 1
    else:
        scorer.list_ends[list_index] += 1
        while index <= end:
            neighbours[index], neighbour = neighbour, neighbours[index]
            index += 1


@jit_inner
def _toggle_edge(scorer: MagScorer, half_edge: int) -> None:
    """Toggle the edge that `marks` has at `half_edge`, if any, in the adjacency lists."""
    skeleton, mark = scorer.skeleton, scorer.marks[half_edge]
    if mark == ABSENT:
        return
    a, b = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    if mark == TAIL:
        a, b = b, a
    is_directed = mark != scorer.marks[skeleton.reverse_half_edge[half_edge]]
    _toggle_neighbour(scorer, a, CHILDREN if is_directed else SPOUSES, b)
    _toggle_neighbour(scorer, b, PARENTS if is_directed else SPOUSES, a)
    if is_directed:
        scorer.parent_keys[b] ^= hash_splitmix64(a)


@jit_inner
def get_edge_state(scorer: MagScorer, half_edge: int) -> int:
    """Return the state of the pair of `half_edge`, which must not lead to a parent."""
    source_mark = scorer.marks[scorer.skeleton.reverse_half_edge[half_edge]]
    return NO_EDGE if source_mark == ABSENT else DIRECTED if source_mark == TAIL else BIDIRECTED


@jit_inner
def set_edge_state(scorer: MagScorer, half_edge: int, edge_state: int) -> None:
    """Set the state of the pair of `half_edge`, where `DIRECTED` points along it."""
    _toggle_edge(scorer, half_edge)
    scorer.marks[half_edge] = ABSENT if edge_state == NO_EDGE else ARROW
    source_mark = ABSENT if edge_state == NO_EDGE else TAIL if edge_state == DIRECTED else ARROW
    scorer.marks[scorer.skeleton.reverse_half_edge[half_edge]] = source_mark
    _toggle_edge(scorer, half_edge)


@jit_inner
def _hash_query(scorer: MagScorer, node: int, conditioning_key: int, salt: int) -> int:
    """Return the cache key of a query. `salt` distinguishes the kinds of query."""
    return conditioning_key ^ hash_splitmix64(-2 - node - salt * scorer.skeleton.node_count)


@jit_inner
def score_parents(scorer: MagScorer, node: int, toggled_parent: int) -> float:
    """Return the local score of `node` given its parents, the cheapest term of its score.

    Unless it is -1, `toggled_parent` is added to the parents or removed from them.
    """
    parent_key = scorer.parent_keys[node]
    if toggled_parent >= 0:
        parent_key ^= hash_splitmix64(toggled_parent)
    key = _hash_query(scorer, node, parent_key, 0)
    value = get_cached_score(scorer.score_cache, key)
    if not math.isnan(value):
        return value
    query, parent_count, is_insertion = scorer.query, 0, toggled_parent >= 0
    for parent in get_neighbours(scorer, node, PARENTS):
        query.conditioning_set[parent_count] = parent
        parent_count += parent != toggled_parent
        is_insertion &= parent != toggled_parent
    query.conditioning_set[parent_count] = toggled_parent
    query.node, query.conditioning_count = node, parent_count + is_insertion
    value = invoke_callback(scorer.directed_score, query)
    return store_cached_score(scorer.score_cache, key, value)


@jit_inner
def _evaluate_bidirected(scorer: MagScorer, salt: int) -> float:
    """Return the cached local score or, if the query has a candidate, its gain."""
    query = scorer.query
    key = _hash_query(scorer, query.node, scorer.conditioning_key, salt)
    value = get_cached_score(scorer.score_cache, key)
    if not math.isnan(value):
        return value
    value = invoke_callback(scorer.bidirected_score, query)
    if query.candidate_count and value > -np.inf:
        value = query.results[0]
    return store_cached_score(scorer.score_cache, key, value)


@jit_inner
def _condition_on_node(scorer: MagScorer, node: int) -> None:
    """Add `node` to the conditioning set, unless it is in it or is a pending spouse.

    The condition is unpredictable, so the code has no branch.
    """
    query, node_stamp = scorer.query, scorer.node_stamps[np.uint32(node)]
    is_new = node_stamp < scorer.stamp
    query.conditioning_set[np.uint64(query.conditioning_count)] = node
    query.conditioning_count += is_new
    scorer.node_stamps[np.uint32(node)] = max(node_stamp, scorer.stamp)
    scorer.conditioning_key ^= hash_splitmix64(node) * is_new


@jit_inner
def _condition_on_spouse(scorer: MagScorer, spouse: int) -> float:
    """Add the pending `spouse` to the conditioning set and return its gain.

    An expensive score may approximate negative gains, so both families are scored instead.
    """
    query = scorer.query
    query.candidates[0], query.candidate_count = spouse, not scorer.is_expensive
    value = _evaluate_bidirected(scorer, 1 if scorer.is_expensive else 2 + spouse)
    query.candidate_count = scorer.node_stamps[spouse] = 0
    _condition_on_node(scorer, spouse)
    if scorer.is_expensive and value > -np.inf:
        return _evaluate_bidirected(scorer, 1) - value
    return value


@jit_inner
def _condition_on_parents(scorer: MagScorer, node: int) -> None:
    for parent in get_neighbours(scorer, node, PARENTS):
        _condition_on_node(scorer, parent)


@jit_inner
def _condition_on_blanket(scorer: MagScorer, spouse: int, rank_limit: float) -> None:
    """Condition on the parents of `spouse`, its earlier spouses and their parents.

    Only spouses with a rank below `rank_limit` are included.
    """
    _condition_on_parents(scorer, spouse)
    for neighbour in get_neighbours(scorer, spouse, SPOUSES):
        if scorer.ranks[neighbour] < rank_limit:
            if scorer.query.conditioning_count >= MAX_MAG_CONDITIONING_SIZE:
                return
            if scorer.node_stamps[neighbour] <= scorer.stamp:
                _condition_on_node(scorer, neighbour)
                _condition_on_parents(scorer, neighbour)


@jit_inner
def score_node(scorer: MagScorer, node: int) -> float:
    """Return the score of `node`: parent term, in-degree penalty and spouse gains."""
    spouses, ranks, spouse_count = scorer.spouses, scorer.ranks, 0
    scorer.stamp += 2
    for neighbour in get_neighbours(scorer, node, SPOUSES):
        if ranks[neighbour] < ranks[node]:
            index = spouse_count
            while index and ranks[spouses[index - 1]] > ranks[neighbour]:
                spouses[index] = spouses[index - 1]
                index -= 1
            spouses[index], scorer.node_stamps[neighbour] = neighbour, scorer.stamp + 1
            spouse_count += 1
    in_degree = len(get_neighbours(scorer, node, PARENTS)) + spouse_count
    total = score_parents(scorer, node, -1) - scorer.in_degree_penalty[in_degree]
    if spouse_count:
        scorer.query.node, scorer.query.conditioning_count, scorer.conditioning_key = node, 0, 0
        _condition_on_parents(scorer, node)
    for spouse in spouses[:spouse_count]:
        _condition_on_blanket(scorer, spouse, ranks[node])
        total += _condition_on_spouse(scorer, spouse)
    return float(total)
