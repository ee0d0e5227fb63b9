"""Tests of the samplers on more nodes than the audit can enumerate."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import equiclass as eq
from equiclass.jit.executor import TaskExecutor
from equiclass.jit.numerics import create_random_stream
from equiclass.posterior import dag_sampling
from equiclass.posterior.compelled_edges import find_compelled_edges
from equiclass.posterior.exact_dp import compute_exact_posterior
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.search.structure_search import StructureSearch
from equiclass.simulate import random_dag, simulate

NODE_COUNT, ROW_COUNT = 9, 60


def simulate_correlation(seed):
    data, _ = simulate(random_dag(NODE_COUNT, 3, seed), ROW_COUNT, seed=seed)
    return np.corrcoef(list(data.values()))


def sample_exactly(correlation, draw_count):
    score = build_gaussian_score(correlation, ROW_COUNT)
    return compute_exact_posterior(score, draw_count, create_random_stream(0), TaskExecutor(1))


@pytest.mark.parametrize("seed", range(3))
def test_stratified_draws_match_exact_probabilities(seed):
    draws, probabilities = sample_exactly(simulate_correlation(seed), 20_000)
    assert draws.edge_mask.mean(0) == pytest.approx(
        probabilities[*draws.directed_edges.T], abs=0.01
    )


@pytest.mark.parametrize("padding_count", [0, 60])
def test_chains_match_exact_probabilities(padding_count, monkeypatch):
    """With padding, the nodes no longer fit in a bit mask."""
    monkeypatch.setattr(dag_sampling, "DAG_ROUND_BUDGET", 100_000 * (5 if padding_count else 1))
    monkeypatch.setattr("equiclass.scores.gaussian.compute_edge_penalty", lambda *_: 3.0)
    correlation, node_count = simulate_correlation(0), NODE_COUNT + padding_count
    weights = np.triu(np.random.default_rng(0).integers(1, 6, (NODE_COUNT, NODE_COUNT)), 1)
    draws = dag_sampling.run_chains(
        build_gaussian_score(block_diag(np.eye(padding_count), correlation), ROW_COUNT),
        np.zeros((0, 2), np.int32),
        np.pad(weights + weights.T, (padding_count, 0)).astype(np.int8),
        StructureSearch(np.arange(node_count), None, False, TaskExecutor(1)),
        dag_sampling.StoppingRule(target_mcse=0.0),
    )
    _, probabilities = sample_exactly(correlation, 1)
    expected = probabilities[*(draws.directed_edges - padding_count).T]
    assert draws.edge_mask.mean(0) == pytest.approx(expected, abs=0.05)


def test_compelled_edges_match_essential_graph():
    draws, _ = sample_exactly(simulate_correlation(0), 200)
    no_evidence = np.zeros(len(draws.directed_edges))
    is_compelled = find_compelled_edges(NODE_COUNT, draws, no_evidence, create_random_stream(0))
    names = tuple("ABCDEFGHI")
    for index, mask in enumerate(is_compelled):
        expected = eq.EquivalenceClass.of(eq.Graph.from_indices(names, draws.get_edges(index)))
        edges = draws.directed_edges[mask].tolist()
        assert {(names[a], names[b]) for a, b in edges} == expected.graph.directed
