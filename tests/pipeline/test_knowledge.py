"""Tests of prior knowledge in the score-based searches."""

import numpy as np
import pytest

import equiclass as eq
from equiclass.equivalence.knowledge import Knowledge
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.constraints import build_constraint_matrix
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.search.structure_search import StructureSearch

pytestmark = pytest.mark.parametrize("method", ["order", "ges"])


def simulate_chain(names, isolated_names="", row_count=2000):
    noise = np.random.default_rng(0).normal(size=(len(names + isolated_names), row_count))
    return dict(zip(names + isolated_names, [*noise[: len(names)].cumsum(0), *noise[len(names) :]]))


def test_forbidden_absent_edge_creates_no_collider(method):
    knowledge = {"forbidden": [("X", "Z"), ("Z", "X")]}
    result = eq.discover(simulate_chain("XYZ"), knowledge=knowledge, method=method)
    assert result.graph == eq.Graph.parse("X -- Y -- Z")


def test_required_edge_leaves_remaining_edges_unchanged(method):
    data = simulate_chain("XYZ", isolated_names="AB")
    result = eq.discover(data, knowledge={"required": [("A", "B")]}, method=method)
    assert result.graph == eq.Graph.parse("A -> B; X -- Y -- Z")
    assert result.equivalence_class.why("A", "B").source == "knowledge"
    baseline = eq.discover(data, method=method)
    assert result.evidence("X", "Y")["margin"] > 100 < baseline.evidence("X", "Y")["margin"]
    assert -20 < result.evidence("A", "B")["margin"] < 0


def test_middle_tier_mediator_separates_endpoints(method):
    result = eq.discover(simulate_chain("VAU"), knowledge={"tiers": ["V", "A", "U"]}, method=method)
    assert result.graph == eq.Graph.parse("V -> A -> U")


def test_unknown_name_suggests_closest_match(method):
    with pytest.raises(eq.InputError, match="Did you mean 'X'"):
        eq.discover(simulate_chain("XYZ"), knowledge={"required": [("x", "Y")]}, method=method)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_search_satisfies_knowledge_contradicted_by_data(method, is_cancelled):
    names = tuple("ABCDEFGH")
    for seed in range(40):
        rng = np.random.default_rng(seed)
        order = rng.permutation(names).tolist()
        forward_pairs = [(a, b) for i, a in enumerate(order) for b in order[i + 1 :]]
        categories = rng.integers(8, size=len(forward_pairs))
        knowledge = Knowledge(
            required=[pair for pair, category in zip(forward_pairs, categories) if category < 2],
            forbidden=[pair for pair, category in zip(forward_pairs, categories) if category == 2],
            forbidden_adjacent=[
                pair for pair, category in zip(forward_pairs, categories) if category == 3
            ],
            tiers=[order[:1], order[2:4], order[6:]],
            unlinked_tiers=[0],
        )
        score = build_gaussian_score(np.corrcoef(rng.normal(size=(8, 500)).cumsum(0)), 500)
        executor = TaskExecutor(1)
        executor.cancellation_token.is_cancelled = is_cancelled
        directed_edges = StructureSearch(
            np.arange(8), build_constraint_matrix(knowledge, names), method == "ges", executor
        ).find_map_dag(score)
        dag = eq.Graph.from_indices(names, directed_edges)
        assert knowledge.required <= dag.directed
        assert not any(knowledge.get_violation_reason(*edge) for edge in dag.directed)
