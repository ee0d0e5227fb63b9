"""Posterior sampling and MAP estimation of MAGs, by short chains from sampled DAGs.

The initial DAGs cover modes between which single-edge proposals mix slowly. Each chain then
explores the hidden causes that its DAG may approximate. Nodes are indexed by their position in
`StructureSearch.node_order`.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    BIDIRECTED_EDGE_PENALTY,
    MAG_ANNEALING_TEMPERATURES,
    MAG_BURN_IN_SCHEDULE,
    MAG_BURN_IN_SWEEP_COUNT,
    MAG_DRAWS_PER_CHAIN,
    MAG_TASK_COUNT,
    MAG_THINNING_INTERVAL,
)
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.graph import NamePair
from equiclass.graphs.skeleton import Skeleton
from equiclass.jit import BoolMatrix, BoolVector, Float64Vector, Int8Matrix, Int32Matrix
from equiclass.jit.numerics import create_random_stream
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_sampling import build_pair_skeleton
from equiclass.posterior.mag_mcmc import advance_mag_chain, create_mag_chain, initialize_mag_chain
from equiclass.posterior.mag_score import BIDIRECTED, DIRECTED, NO_EDGE, create_mag_scorer
from equiclass.scores.constraints import FORBIDDEN, REQUIRED
from equiclass.scores.hash_cache import allocate_score_cache
from equiclass.scores.query import Score
from equiclass.scores.wrappers import permute_score
from equiclass.search.ges import select_executor
from equiclass.search.structure_search import StructureSearch


class AncestralScore(NamedTuple):
    """The components of a `MagScorer`, which documents them."""

    directed_score: Score
    bidirected_score: Score
    in_degree_penalty: Float64Vector


class MagSample(NamedTuple):
    """Sampled MAGs, each a row of marks indexed by the half-edges of `skeleton`.

    `draws` has shape (draw_count, half_edge_count), with the draws of each chain contiguous.
    `map_mag` has shape (1, half_edge_count).
    """

    skeleton: Skeleton
    draws: Int8Matrix
    map_mag: Int8Matrix


def sample_mags(
    score: AncestralScore,
    initial_dags: DagDraws,
    candidate_pairs: Int32Matrix,
    names: tuple[str, ...],
    knowledge: Knowledge,
    causal_pairs: Container[NamePair],
    search: StructureSearch,
) -> MagSample:
    """Run one chain from each of `initial_dags`, over their edges and `candidate_pairs`.

    No pair in `causal_pairs` becomes bidirected.
    """
    ordered_names = [names[v] for v in search.node_order]
    is_constrained = np.array([name in knowledge.names for name in ordered_names])
    skeleton, initial_masks = _build_candidate_skeleton(
        initial_dags, candidate_pairs, search, is_constrained
    )
    allowed_states = _compute_allowed_states(
        skeleton, ordered_names, knowledge, causal_pairs, search.permuted_constraints
    )
    directed_score = permute_score(score.directed_score, search.node_order)
    bidirected_score = permute_score(score.bidirected_score, search.node_order)
    chain_count = len(initial_masks)
    draws = np.empty((chain_count, MAG_DRAWS_PER_CHAIN, len(skeleton.source)), np.int8)
    annealed_mags, final_scores = np.empty_like(draws[:, 0]), np.empty(chain_count)
    executor = select_executor(score.directed_score, search.executor)
    score_cache = allocate_score_cache(min(len(names) // (2 if directed_score.is_fast else 1), 256))

    def run_task(task_index: int) -> None:
        scorer = create_mag_scorer(
            skeleton, directed_score, bidirected_score, score.in_degree_penalty, score_cache
        )
        state = create_mag_chain(
            scorer, allowed_states, create_random_stream(1, task_index), executor.cancellation_token
        )
        for chain_index in range(task_index, chain_count, MAG_TASK_COUNT):
            initialize_mag_chain(state, initial_masks[chain_index])
            marks = annealed_mags[chain_index]
            for temperature, penalty in MAG_BURN_IN_SCHEDULE:
                advance_mag_chain(state, MAG_BURN_IN_SWEEP_COUNT, temperature, penalty, marks)
            for draw in draws[chain_index]:
                advance_mag_chain(state, MAG_THINNING_INTERVAL, 1.0, BIDIRECTED_EDGE_PENALTY, draw)
            for temperature in MAG_ANNEALING_TEMPERATURES:
                final_scores[chain_index] = advance_mag_chain(
                    state, MAG_THINNING_INTERVAL, temperature, BIDIRECTED_EDGE_PENALTY, marks
                )

    executor.compile_kernels(initialize_mag_chain, advance_mag_chain)
    executor.map_tasks(run_task, range(MAG_TASK_COUNT), lambda: "sampling MAGs")
    map_mag = annealed_mags[[final_scores.round(4).argmax()]]
    return MagSample(skeleton, np.concatenate(draws), map_mag)


def _build_candidate_skeleton(
    initial_dags: DagDraws,
    candidate_pairs: Int32Matrix,
    search: StructureSearch,
    is_constrained: BoolVector,
) -> tuple[Skeleton, BoolMatrix]:
    """Return the skeleton of candidate pairs and the half-edge mask of each initial DAG.

    `is_constrained` marks the nodes that prior knowledge names. Their pairs that are forbidden in
    both directions are included, because a hidden cause can still make them adjacent.
    """
    node_count = len(search.node_order)
    ranks = np.argsort(search.node_order)
    constraints = search.permuted_constraints
    directed_edges = ranks[initial_dags.directed_edges]
    pairs = np.vstack([directed_edges, ranks[candidate_pairs]])
    if constraints is not None:
        is_forbidden = (constraints == FORBIDDEN) & is_constrained
        pairs = np.vstack([pairs, np.argwhere(is_forbidden & is_forbidden.T)])
    skeleton = build_pair_skeleton(node_count, pairs[pairs[:, 0] != pairs[:, 1]])
    half_edges = np.searchsorted(
        skeleton.source * np.int64(node_count) + skeleton.neighbour,
        directed_edges @ [node_count, 1],
    )
    initial_masks = np.zeros((len(initial_dags.edge_mask), len(skeleton.source)), bool)
    initial_masks[:, half_edges] = initial_dags.edge_mask
    return skeleton, initial_masks


def _compute_allowed_states(
    skeleton: Skeleton,
    names: list[str],
    knowledge: Knowledge,
    causal_pairs: Container[NamePair],
    constraints: Int8Matrix | None,
) -> Int8Matrix:
    """Return the mask of allowed edge states, of shape (3, half_edge_count)."""
    allowed = np.ones((3, len(skeleton.source)), np.int8)
    pairs = [
        (names[a], names[b]) for a, b in zip(skeleton.source.tolist(), skeleton.neighbour.tolist())
    ]
    is_causal = np.array([pair in causal_pairs for pair in pairs], bool)
    if constraints is not None:
        constraint = constraints[skeleton.neighbour, skeleton.source]
        is_required = constraint == REQUIRED
        allowed[NO_EDGE] = ~(is_required | is_required[skeleton.reverse_half_edge])
        allowed[DIRECTED] = [b not in knowledge.exogenous for _, b in pairs]
        allowed[DIRECTED] = (allowed[DIRECTED] | is_causal) & (constraint != FORBIDDEN)
        allowed[BIDIRECTED] = [knowledge.allows_confounding(a, b) for a, b in pairs]
        allowed[BIDIRECTED] &= allowed[NO_EDGE]
    allowed[BIDIRECTED, is_causal | is_causal[skeleton.reverse_half_edge]] = False
    return allowed
