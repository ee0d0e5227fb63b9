"""Audit of both posterior samplers and their compelled edges, by enumerating all DAGs."""

from itertools import combinations, permutations

import numpy as np

from equiclass.audit import messages
from equiclass.audit.finding import Finding, build_finding
from equiclass.jit import BoolMatrix, Float64Matrix, Float64Vector
from equiclass.jit.executor import TaskExecutor
from equiclass.jit.numerics import create_random_stream
from equiclass.posterior.compelled_edges import find_compelled_edges
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_sampling import StoppingRule, run_chains
from equiclass.posterior.exact_dp import compute_exact_posterior
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import Score, allocate_query, evaluate_query
from equiclass.search.structure_search import StructureSearch
from equiclass.tables.correlation import compute_correlation

_DAG_COUNTS = {3: 25, 4: 543, 5: 29_281}
"""Number of labelled DAGs, by node count (OEIS A003024)."""
_ROW_COUNT = 60
"""Sample size, small enough that many equivalence classes have posterior mass."""
_DRAW_COUNT = 2000
"""Number of DAGs drawn by the exact sampler."""
_MAX_ERROR = 0.05
"""Tolerance on a frequency: over 4 standard errors of `_DRAW_COUNT` independent draws."""


def audit_posterior() -> list[Finding]:
    """Run `audit_samplers` on 3, 4 and 5 nodes."""
    return [audit_samplers(node_count) for node_count in _DAG_COUNTS]


def audit_samplers(node_count: int, seed: int = 0) -> Finding:
    """Compare exact and MCMC edge frequencies with enumeration, on random Gaussian data."""
    rng = np.random.default_rng([seed, node_count])
    mixing = np.eye(node_count) + np.tril(rng.normal(0, 0.6, (node_count, node_count)), -1)
    values = mixing @ rng.normal(size=(node_count, _ROW_COUNT))
    score = build_gaussian_score(compute_correlation(values), _ROW_COUNT)
    dags = _enumerate_dags(node_count)
    weights = _compute_dag_probabilities(score, dags)
    expected = [np.tensordot(weights, marks, 1) for marks in (dags, _find_compelled_edges(dags))]
    executor, no_edges = TaskExecutor(1), np.zeros((0, 2), np.int32)
    exact_draws, exact_probabilities = compute_exact_posterior(
        score, _DRAW_COUNT, create_random_stream(seed), executor
    )
    upper_weights = np.triu(rng.integers(1, 4, (node_count, node_count), np.int8), 1)
    search = StructureSearch(np.arange(node_count), None, False, executor)
    mcmc_draws = run_chains(
        score, no_edges, upper_weights + upper_weights.T, search, StoppingRule(target_mcse=0.0)
    )
    errors = [
        np.abs(np.subtract(_compute_edge_frequencies(node_count, draws), expected)).max()
        for draws in (exact_draws, mcmc_draws)
    ]
    checks: dict[messages.ClaimName, bool] = {
        "known_dag_count": len(dags) == _DAG_COUNTS[node_count],
        "exact_probabilities": bool(np.allclose(exact_probabilities, expected[0])),
        "exact_draws": bool(errors[0] < _MAX_ERROR),
        "mcmc_draws": bool(errors[1] < _MAX_ERROR),
    }
    error = messages.SamplerError(len(dags), float(max(errors)))
    return build_finding(messages.ExhaustiveCase("posterior", node_count), error, checks)


def _enumerate_dags(node_count: int) -> BoolMatrix:
    """Return the adjacency matrices of all DAGs, with axes (DAG, parent, child).

    They are the distinct subsets of forward edges under all node orders.
    """
    pair_count = node_count * (node_count - 1) // 2
    edge_subsets = np.arange(2**pair_count)[:, None] >> np.arange(pair_count) & 1
    codes = [
        edge_subsets @ [1 << (a * node_count + b) for a, b in combinations(order, 2)]
        for order in permutations(range(node_count))
    ]
    entries = np.unique(codes)[:, None] >> np.arange(node_count**2) & 1
    dags: BoolMatrix = entries.reshape(-1, node_count, node_count) > 0
    return dags


def _compute_dag_probabilities(score: Score, dags: BoolMatrix) -> Float64Vector:
    node_count = score.node_count
    query = allocate_query(score.node_count)
    log_scores = np.zeros(len(dags))
    for node in range(node_count):
        parent_masks = dags[:, :, node] @ 2 ** np.arange(node_count)
        distinct_masks, family_indices = np.unique(parent_masks, return_inverse=True)
        local_scores = []
        for mask in distinct_masks:
            parents = [parent for parent in range(node_count) if mask >> parent & 1]
            local_scores.append(evaluate_query(score.callback, query, node, parents, [])[0])
        log_scores += np.array(local_scores)[family_indices]
    weights: Float64Vector = np.exp(log_scores - log_scores.max())
    return weights / float(weights.sum())


def _find_compelled_edges(dags: BoolMatrix) -> BoolMatrix:
    """Return each DAG's edges that all Markov equivalent `dags` share.

    Equivalent DAGs have the same skeleton and v-structures (Verma and Pearl 1990).
    """
    adjacency, node_count = dags | dags.transpose(0, 2, 1), dags.shape[1]
    pattern = [adjacency[:, a, b] for a, b in combinations(range(node_count), 2)] + [
        dags[:, a, c] & dags[:, b, c] & ~adjacency[:, a, b]
        for a, b in combinations(range(node_count), 2)
        for c in range(node_count)
    ]
    classes, class_indices = np.unique(2 ** np.arange(len(pattern)) @ pattern, return_inverse=True)
    compelled = np.ones((len(classes), node_count, node_count), bool)
    np.logical_and.at(compelled, class_indices, dags)
    return compelled[class_indices]


def _compute_edge_frequencies(node_count: int, draws: DagDraws) -> Float64Matrix:
    """Return how often each directed edge is present in `draws`, and how often compelled."""
    compelled = find_compelled_edges(
        node_count, draws, np.zeros(len(draws.directed_edges)), create_random_stream(0)
    )
    frequencies = np.zeros((2, node_count, node_count))
    parents, children = draws.directed_edges.T
    frequencies[:, parents, children] = draws.edge_mask.mean(0), compelled.mean(0)
    return frequencies
