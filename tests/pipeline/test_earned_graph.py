"""The reported graph against its own probabilities and the best class."""

from itertools import combinations

import numpy as np
import pytest

import equiclass as eq
from equiclass.formats.completion import read_completed_graph


def simulate_weak_dependences(seed):
    """Return a small table with many borderline edges."""
    rng = np.random.default_rng(seed)
    values = (np.eye(9) + rng.normal(0, 0.13, (9, 9))) @ rng.normal(size=(9, 250))
    return dict(zip("ABCDEFGHI", values))


def get_adjacencies(graph):
    return {frozenset(edge[:2]) for edge in graph.edges}


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("knowledge", [None, {"tiers": [list("ABCD"), list("EFGHI")]}])
def test_graph_has_only_probable_edges(hidden, knowledge, tmp_path):
    differing_count = 0
    for seed in range(4):
        result = eq.discover(simulate_weak_dependences(seed), hidden=hidden, knowledge=knowledge)
        for a, b in combinations(result.graph.nodes, 2):
            probability = result.evidence(a, b)["probability"]
            assert result.graph.adjacent(a, b) == (probability > 0.5)
            assert ("not adjacent" in result.why(a, b)) == (probability <= 0.5)
            if probability > 0.5:
                assert abs(result.evidence(a, b)["strength"]) > 0
                if knowledge and not hidden and a < "E" <= b:
                    assert (a, b) in result.graph.directed
        differing_count += get_adjacencies(result.graph) != get_adjacencies(result.fit.graph)
        result.save(path := tmp_path / "result.json")
        loaded = eq.load(path)
        assert (loaded.graph, loaded.fit.graph) == (result.graph, result.fit.graph)
        if not hidden:
            assert read_completed_graph(path) == result.equivalence_class.graph
    assert differing_count


def test_zero_certainty_gives_best_class():
    result = eq.discover(simulate_weak_dependences(0), certainty=0)
    assert result.graph == result.equivalence_class.graph


def test_arrows_from_knowledge_are_counted_separately():
    rng = np.random.default_rng(0)
    a = rng.normal(size=500)
    result = eq.discover({"A": a, "B": a + rng.normal(size=500)}, knowledge={"tiers": ["A", "B"]})
    assert str(result).startswith("0 earned arrows, 1 arrow from prior knowledge")
