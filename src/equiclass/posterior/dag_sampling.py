"""Posterior sampling of DAGs: exact for few nodes, by structure MCMC otherwise.

The chains start at the MAP DAG. With many nodes they are restricted to candidate pairs: the edges
of that DAG, the pairs at distance two, and each node's absent edges with the largest z-scores.
"""

import math
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    DAG_BURN_IN_DIVISOR,
    DAG_CHAIN_COUNT,
    DAG_MOVE_COUNTS,
    DAG_ROUND_BUDGET,
    EXACT_DRAW_COUNT,
    EXPENSIVE_PROPOSAL_COST,
    MAX_ABSENT_CANDIDATE_COUNT,
    MAX_CANDIDATE_EXPANSION_DEGREE,
    MAX_DAG_DRAW_COUNT,
    MAX_EXACT_NODE_COUNT,
    MAX_EXPENSIVE_EXACT_NODE_COUNT,
    MAX_PAIR_WEIGHT,
    MAX_UNRESTRICTED_MCMC_NODE_COUNT,
    MIN_DAG_DRAW_COUNT,
    MIN_ROUNDS_PER_ELEMENT,
    NEARBY_PAIR_WEIGHT,
    TARGET_MCSE,
)
from equiclass.graphs.skeleton import Skeleton, build_skeleton
from equiclass.jit import Float64Matrix, Int8Matrix, Int32Matrix
from equiclass.jit.numerics import create_random_stream
from equiclass.posterior.chain_state import EdgeProposals, create_chain
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.exact_dp import compute_exact_posterior
from equiclass.posterior.graph_posterior import compute_frequencies, compute_mcse
from equiclass.posterior.structure_mcmc import advance_dag_chain, initialize_dag_chain
from equiclass.scores.constraints import FORBIDDEN
from equiclass.scores.hash_cache import allocate_score_cache
from equiclass.scores.query import Score
from equiclass.search.ges import select_executor
from equiclass.search.structure_search import StructureSearch


class DagSample(NamedTuple):
    """Posterior DAG draws, with the draws of each chain contiguous.

    `chain_count` is 0 for draws from the exact posterior. `exact_probabilities` is indexed by
    [parent, child], and is None for MCMC.
    """

    draws: DagDraws
    chain_count: int
    exact_probabilities: Float64Matrix | None = None


class StoppingRule(NamedTuple):
    """The chains stop once they have `min_draw_count` draws in all and reach `target_mcse`."""

    min_draw_count: int = MIN_DAG_DRAW_COUNT
    target_mcse: float = TARGET_MCSE


DEFAULT_STOPPING_RULE = StoppingRule()


def sample_dags(
    score: Score,
    map_dag: Int32Matrix,
    z_squared: Float64Matrix | None,
    search: StructureSearch,
    stopping_rule: StoppingRule,
) -> DagSample:
    """Sample DAGs from the posterior defined by `score`.

    If the time limit expires first, the sample is `map_dag` alone, as one chain.
    """
    unfinished_sample = DagSample(DagDraws(map_dag, np.ones((1, len(map_dag)), bool)), 1)
    if search.timed_out:
        return unfinished_sample
    order, permuted_score = search.node_order, search.permute_score(score)

    def restore_node_indices(draws: DagDraws) -> DagDraws:
        return draws._replace(directed_edges=order[draws.directed_edges].astype(np.int32))

    exact_limit = MAX_EXPENSIVE_EXACT_NODE_COUNT if score.is_expensive else MAX_EXACT_NODE_COUNT
    if score.node_count <= exact_limit:
        executor = select_executor(score, search.executor)
        draws, probabilities = compute_exact_posterior(
            permuted_score, EXACT_DRAW_COUNT, create_random_stream(0), executor
        )
        ranks = np.argsort(order)
        return DagSample(restore_node_indices(draws), 0, probabilities[np.ix_(ranks, ranks)])
    initial_dag = search.permute_pairs(map_dag)
    weights = _compute_pair_weights(score.node_count, map_dag, z_squared)[np.ix_(order, order)]
    draws = run_chains(permuted_score, initial_dag, weights, search, stopping_rule)
    if search.timed_out:
        return unfinished_sample
    return DagSample(restore_node_indices(draws), DAG_CHAIN_COUNT)


def build_pair_skeleton(node_count: int, pairs: Int32Matrix) -> Skeleton:
    """Return the skeleton of `pairs`, which may repeat in either direction."""
    keys = np.unique(pairs.min(1).astype(np.int64) * node_count + pairs.max(1))
    skeleton, _ = build_skeleton(node_count, np.column_stack(np.divmod(keys, node_count)))
    return skeleton


def _plan_chains(score: Score, edge_count: int) -> tuple[int, int]:
    """Return a chain's maximum draw count excluding burn-in, and its rounds of moves per draw."""
    round_count = DAG_ROUND_BUDGET
    if score.is_expensive:
        round_count //= EXPENSIVE_PROPOSAL_COST
    if score.node_count > MAX_UNRESTRICTED_MCMC_NODE_COUNT:
        round_count = round_count * MAX_UNRESTRICTED_MCMC_NODE_COUNT**2 // score.node_count**2
    min_interval = math.ceil(MIN_ROUNDS_PER_ELEMENT * (score.node_count + edge_count))
    draw_count = min(max(round_count // min_interval, MIN_DAG_DRAW_COUNT), MAX_DAG_DRAW_COUNT)
    return draw_count // DAG_CHAIN_COUNT, max(round_count // draw_count, min_interval)


def _build_proposals(pair_weights: Int8Matrix, constraints: Int8Matrix | None) -> EdgeProposals:
    """Return the proposals for the symmetric `pair_weights`, without the forbidden edges."""
    node_count, weights = len(pair_weights), pair_weights
    if constraints is not None:
        weights = np.where(constraints.T == FORBIDDEN, 0, pair_weights)
    skeleton, _ = build_skeleton(node_count, np.argwhere(np.triu(pair_weights)).astype(np.int32))
    sources, neighbours = skeleton.source, skeleton.neighbour
    repeat_counts = np.maximum(weights[sources, neighbours], weights[neighbours, sources])
    sources, neighbours = sources.repeat(repeat_counts), neighbours.repeat(repeat_counts)
    return EdgeProposals(
        skeleton=skeleton,
        weights=weights,
        offsets=np.searchsorted(sources, np.arange(node_count + 1)).astype(np.int32),
        sources=np.append(sources, 0),  # a self-loop, so that there is always an entry to draw
        neighbours=np.append(neighbours, 0),
        move_counts=np.array(DAG_MOVE_COUNTS, np.int32),
    )


def _add_burn_in(draw_count: int) -> int:
    """Return the chain length that leaves `draw_count` draws after burn-in."""
    return draw_count * DAG_BURN_IN_DIVISOR // (DAG_BURN_IN_DIVISOR - 1)


def run_chains(
    score: Score,
    initial_dag: Int32Matrix,
    pair_weights: Int8Matrix,
    search: StructureSearch,
    stopping_rule: StoppingRule,
) -> DagDraws:
    """Run the chains from `initial_dag` and return their draws.

    `pair_weights` is symmetric, and holds how often each pair is proposed as a new edge. The chains
    double in length until they meet `stopping_rule` or reach their maximum length. The first fifth
    of each is discarded as burn-in.
    """
    node_count = score.node_count
    executor = search.executor
    if executor.thread_count == 1:
        executor = select_executor(score, executor)
    proposals = _build_proposals(pair_weights, search.permuted_constraints)
    skeleton = proposals.skeleton
    draws_per_chain, thinning_interval = _plan_chains(score, len(initial_dag))
    max_length = _add_burn_in(draws_per_chain)
    edge_mask = np.zeros((DAG_CHAIN_COUNT, max_length, len(skeleton.source)), bool)
    score_cache = allocate_score_cache(min(node_count // 4 if score.is_fast else node_count, 256))
    chains = [
        create_chain(
            score,
            score_cache,
            proposals,
            create_random_stream(0, chain_index),
            executor.cancellation_token,
        )
        for chain_index in range(DAG_CHAIN_COUNT)
    ]
    min_draw_count, target_mcse = stopping_rule
    length, target_length = 0, _add_burn_in(min_draw_count // DAG_CHAIN_COUNT)

    def extend_chain(chain_index: int) -> int:
        if not length:
            initialize_dag_chain(chains[chain_index], initial_dag.ravel())
        return advance_dag_chain(
            chains[chain_index], thinning_interval, edge_mask[chain_index, length:target_length]
        )

    executor.compile_kernels(initialize_dag_chain, advance_dag_chain)
    while True:
        draw_counts = executor.map_tasks(
            extend_chain, range(DAG_CHAIN_COUNT), lambda: "sampling DAGs"
        )
        length += min(draw_counts)
        retained_draws = edge_mask[:, target_length // DAG_BURN_IN_DIVISOR : length]
        if (
            length < target_length
            or length == max_length
            or (compute_mcse(compute_frequencies(retained_draws)) < target_mcse).all()
        ):
            break
        target_length = min(2 * target_length, max_length)
    directed_edges = np.column_stack([skeleton.source, skeleton.neighbour])
    return DagDraws.from_edge_mask(directed_edges, np.concatenate(retained_draws))


def _compute_pair_weights(
    node_count: int, map_dag: Int32Matrix, z_squared: Float64Matrix | None
) -> Int8Matrix:
    """Return the symmetric weights with which pairs are proposed; 0 for one that never is."""
    is_unrestricted = node_count <= MAX_UNRESTRICTED_MCMC_NODE_COUNT
    weights = np.full((node_count, node_count), is_unrestricted, np.int8)
    skeleton, _ = build_skeleton(node_count, map_dag)
    degree, pair_blocks = skeleton.degrees, [map_dag]
    half_edges = np.flatnonzero(degree[skeleton.source] <= MAX_CANDIDATE_EXPANSION_DEGREE)
    for offset in range(1, min(int(degree.max()), MAX_CANDIDATE_EXPANSION_DEGREE)):
        ends = skeleton.offsets[skeleton.source[half_edges] + 1]
        half_edges = half_edges[half_edges + offset < ends]
        pair_blocks.append(skeleton.neighbour[np.column_stack([half_edges, half_edges + offset])])
    weights[*np.vstack(pair_blocks).T] = NEARBY_PAIR_WEIGHT
    if z_squared is not None:
        absent_z_squared = np.fmax(z_squared, 0.0)
        absent_z_squared[map_dag[:, 1], map_dag[:, 0]] = 0.0
        nodes = np.arange(node_count)
        for _ in range(MAX_ABSENT_CANDIDATE_COUNT):
            partners = absent_z_squared.argmax(1)
            values = absent_z_squared[nodes, partners]
            new_weights = np.where(values > math.log(node_count), 2 * values, 0)
            weights[nodes, partners] = new_weights.clip(weights[nodes, partners], MAX_PAIR_WEIGHT)
            absent_z_squared[nodes, partners] = 0.0
    np.fill_diagonal(weights, 0)
    return np.maximum(weights, weights.T)
