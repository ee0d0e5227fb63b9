"""The posterior over MAGs and their PAGs, initialized from the posterior over DAGs.

Prior knowledge, groups and interventions add marks, as they add orientations to a DAG's class.
However, evidence for A -> B against its reverse is equally consistent with a hidden cause, so it
determines only the arrowhead. The tail requires an intervention on A that changes B.
"""

import math
from collections import defaultdict
from collections.abc import Container, Mapping
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAG_CHAIN_COUNT_SCALE,
    MAG_TASK_COUNT,
    MAX_GRANDPARENT_PATH_CHILD_COUNT,
    MAX_MAG_CHAIN_COUNT,
    MIN_GRANDPARENT_EDGE_FREQUENCY,
    MIN_MAG_CANDIDATE_PROBABILITY,
)
from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.fci_rules import convert_mags_to_pags
from equiclass.graphs.graph import NamePair
from equiclass.graphs.mag import make_maximal
from equiclass.graphs.pag import AdjacencyMarks, PagBuilder
from equiclass.graphs.pag_state import ABSENT, create_pag_state
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL, Skeleton
from equiclass.jit import (
    BoolMatrix,
    Float64Matrix,
    Int8Matrix,
    Int8Vector,
    Int32Matrix,
    Int64Matrix,
    Int64Vector,
)
from equiclass.jit.deadline import TimeSpentError
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.graph_posterior import space_indices
from equiclass.posterior.mag_posterior import MagPosterior
from equiclass.posterior.mag_sampling import AncestralScore, MagSample, sample_mags
from equiclass.posterior.model import StructurePosteriorModel
from equiclass.scores.wrappers import add_orientation_log_odds, build_log_odds_matrix
from equiclass.search.structure_search import StructureSearch


class HiddenCauseFit(NamedTuple):
    """The posterior over MAGs, and the MAP MAG with its PAG."""

    posterior: MagPosterior
    mag: AdjacencyMarks
    pag: PagBuilder


def sample_mag_posterior(
    posterior_model: StructurePosteriorModel,
    dag_posterior: DagPosterior,
    search: StructureSearch,
    log_odds: Mapping[NamePair, float],
    knowledge: Knowledge,
    causal_pairs: Container[NamePair] = frozenset(),
) -> HiddenCauseFit:
    """Sample MAGs starting from `dag_posterior` and compute the PAG of each.

    Each of `causal_pairs` is treated as causal, as an intervention can establish. Raises
    `TimeSpentError` after a timeout.
    """
    if search.timed_out:
        raise TimeSpentError
    names = dag_posterior.names
    log_odds_matrix = build_log_odds_matrix(log_odds, names)
    initial_dags = _select_initial_dags(dag_posterior, len(posterior_model.map_dag))
    candidate_pairs = _select_candidate_pairs(dag_posterior, initial_dags)
    score = _build_ancestral_score(posterior_model, log_odds_matrix)
    sample = sample_mags(
        score, initial_dags, candidate_pairs, names, knowledge, causal_pairs, search
    )

    skeleton = sample.skeleton
    half_edges = search.node_order[np.column_stack([skeleton.source, skeleton.neighbour])]
    compel_probabilities = _compute_compel_probabilities(
        half_edges, names, log_odds_matrix, knowledge, causal_pairs
    )
    pags = _compute_pags(sample, compel_probabilities, search)
    _discount_misspecified_marks(pags, half_edges, skeleton, compel_probabilities, dag_posterior)

    columns = _find_sampled_half_edges(sample)
    posterior = MagPosterior(
        names,
        half_edges[columns].astype(np.int32),
        sample.draws[:, columns],
        pags[:, columns],
        len(initial_dags.edge_mask),
    )
    mag = make_maximal(_decode_marks(len(names), half_edges, sample.map_mag[0]))
    (is_compelled,) = _select_compelled_marks(sample.map_mag, compel_probabilities, 0.5)
    compelled_marks = {(a, b) for a, b in half_edges[is_compelled].tolist()}
    return HiddenCauseFit(posterior, mag, PagBuilder.from_mag(mag, compelled_marks))


def _select_initial_dags(dag_posterior: DagPosterior, edge_count: int) -> DagDraws:
    """Return one DAG per MAG chain, evenly spaced among the draws that are not reoriented."""
    chains_per_task = max(round(MAG_CHAIN_COUNT_SCALE / math.sqrt(edge_count + 1)), 1)
    chain_count = min(chains_per_task * MAG_TASK_COUNT, MAX_MAG_CHAIN_COUNT)
    draws, model_draws = dag_posterior.draws, dag_posterior.model_draws
    draw_indices = model_draws[space_indices(chain_count, len(model_draws))]
    return DagDraws.from_edge_mask(draws.directed_edges, draws.edge_mask[draw_indices])


def _select_candidate_pairs(dag_posterior: DagPosterior, initial_dags: DagDraws) -> Int32Matrix:
    """Return the pairs that a MAG may join in addition to the edges of `initial_dags`."""
    is_probable = dag_posterior.edge_probabilities >= MIN_MAG_CANDIDATE_PROBABILITY
    probable_edges = dag_posterior.draws.directed_edges[is_probable]
    return np.vstack([probable_edges, _find_grandparent_pairs(initial_dags)])


def _find_grandparent_pairs(initial_dags: DagDraws) -> Int32Matrix:
    """Return the pairs (a, c) with a -> b -> c, both edges frequent in `initial_dags`.

    The node b may be a proxy for a hidden variable, in which case a and c are adjacent in the MAG.
    """
    is_frequent = initial_dags.edge_mask.mean(0) > MIN_GRANDPARENT_EDGE_FREQUENCY
    edges = initial_dags.directed_edges[is_frequent].tolist()
    children = defaultdict(list)
    for parent, child in edges:
        children[parent].append(child)
    first_edges = [(a, b) for a, b in edges if len(children[b]) <= MAX_GRANDPARENT_PATH_CHILD_COUNT]
    pairs = [(a, c) for a, b in first_edges for c in children[b]]
    return np.array(pairs, np.int32).reshape(-1, 2)


def _build_ancestral_score(
    posterior_model: StructurePosteriorModel, log_odds_matrix: Float64Matrix | None
) -> AncestralScore:
    """Build the MAG score, whose in-degree penalty counts directed and bidirected edges."""
    score, in_degree_penalty = posterior_model.score, np.zeros(posterior_model.score.node_count + 2)
    if posterior_model.prior and posterior_model.likelihood:
        score = posterior_model.likelihood.apply_prior(
            posterior_model.prior._replace(in_degree_penalties=in_degree_penalty)
        )
        in_degree_penalty = posterior_model.prior.in_degree_penalties
    directed_score = add_orientation_log_odds(score, log_odds_matrix)
    return AncestralScore(directed_score, score, in_degree_penalty)


def _compute_compel_probabilities(
    half_edges: Int64Matrix,
    names: tuple[str, ...],
    log_odds_matrix: Float64Matrix | None,
    knowledge: Knowledge,
    causal_pairs: Container[NamePair],
) -> Float64Matrix:
    """Return the probability that evidence other than independences fixes each mark.

    The result is indexed by [mark, half_edge].
    """
    compel_probabilities = np.zeros((2, len(half_edges)))
    if log_odds_matrix is not None:
        compel_probabilities[ARROW] = -np.expm1(-log_odds_matrix[*half_edges.T])
    if knowledge:
        for half_edge, (a, b) in enumerate(half_edges.tolist()):
            if (mark := knowledge.get_known_mark(names[a], names[b])) != CIRCLE:
                compel_probabilities[mark, half_edge] = 1.0
    if causal_pairs:
        ends_at_cause = [(names[b], names[a]) in causal_pairs for a, b in half_edges.tolist()]
        compel_probabilities[TAIL, ends_at_cause] = 1.0
    return compel_probabilities


def _compute_pags(
    sample: MagSample, compel_probabilities: Float64Matrix, search: StructureSearch
) -> Int8Matrix:
    """Return the PAG of each draw, with further marks fixed at `compel_probabilities`."""
    if search.timed_out:
        raise TimeSpentError
    pags = sample.draws.copy()
    variates = np.random.default_rng(0).random(pags.shape)
    half_edges = np.arange(pags.shape[1], dtype=np.int32)
    state = create_pag_state(deepcopy(sample.skeleton), half_edges, has_mag=True)
    is_fixed = _select_compelled_marks(pags, compel_probabilities, variates)
    convert_mags_to_pags(state, sample.skeleton, pags, is_fixed)
    return pags


def _find_sampled_half_edges(sample: MagSample) -> Int64Vector:
    """Return the half-edges that occur in any draw, each followed by its reverse."""
    skeleton = sample.skeleton
    is_sampled = (sample.draws != ABSENT).any(0)
    forward = np.flatnonzero((skeleton.source < skeleton.neighbour) & is_sampled)
    return np.column_stack([forward, skeleton.reverse_half_edge[forward]]).ravel()


def _decode_marks(
    node_count: int, half_edges: Int64Matrix, mark_vector: Int8Vector
) -> AdjacencyMarks:
    marks: AdjacencyMarks = [{} for _ in range(node_count)]
    is_adjacent = mark_vector != ABSENT
    for (a, b), mark in zip(half_edges[is_adjacent].tolist(), mark_vector[is_adjacent].tolist()):
        marks[a][b] = mark
    return marks


def _select_compelled_marks(
    mags: Int8Matrix, compel_probabilities: Float64Matrix, variates: Float64Matrix | float
) -> BoolMatrix:
    """Return the mask of marks whose compel probability exceeds their uniform variate."""
    probabilities = np.where(mags == ARROW, compel_probabilities[ARROW], compel_probabilities[TAIL])
    is_compelled: BoolMatrix = (mags != ABSENT) & (variates < probabilities)
    return is_compelled


def _discount_misspecified_marks(
    pags: Int8Matrix,
    half_edges: Int64Matrix,
    skeleton: Skeleton,
    compel_probabilities: Float64Matrix,
    dag_posterior: DagPosterior,
) -> None:
    """Replace marks by circles in the fraction of `pags` that assumes misspecification.

    The fraction equals that of the reoriented DAG draws, and each such PAG is paired with one of
    them. An arrowhead is removed if that DAG has the opposite orientation, unless other evidence
    fixes it. A tail is removed if the opposite mark is a circle.
    """
    reoriented_draws, node_count = dag_posterior.reoriented_draws, len(dag_posterior.names)
    reoriented_count = round(len(pags) * len(reoriented_draws) / dag_posterior.draw_count)
    pag_indices = space_indices(reoriented_count, len(pags))
    dag_indices = reoriented_draws[space_indices(reoriented_count, len(reoriented_draws))]
    reverse, dags = skeleton.reverse_half_edge, dag_posterior.draws
    is_removable = (compel_probabilities[ARROW] < 1) & (compel_probabilities[TAIL, reverse] < 1)
    _, opposed_half_edges, dag_columns = np.intersect1d(
        half_edges @ [1, node_count], dags.directed_edges @ [node_count, 1], return_indices=True
    )
    is_opposed = np.zeros((reoriented_count, len(half_edges)), bool)
    is_opposed[:, opposed_half_edges] = dags.edge_mask[np.ix_(dag_indices, dag_columns)]
    discounted = pags[pag_indices]
    discounted[(discounted == ARROW) & is_removable & is_opposed] = CIRCLE
    discounted[(discounted == TAIL) & (discounted[:, reverse] == CIRCLE)] = CIRCLE
    pags[pag_indices] = discounted
