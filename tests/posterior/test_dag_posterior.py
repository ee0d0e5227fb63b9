"""End-to-end tests of edge probabilities and earned edges."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest

import equiclass as eq
from equiclass.pipeline.messages import (
    ExogenousPair,
    KnowledgeConflict,
)
from equiclass.simulate import random_dag, simulate

CHAIN, COLLIDER = eq.Graph.parse("A -> B -> C"), eq.Graph.parse("A -> C <- B; C -> D")


def get_adjacencies(graph):
    return {frozenset(edge[:2]) for edge in graph.edges}


def simulate_dense_noisy_data(node_count, row_count, seed):
    """Return data with many small effects, measurement error, binning and missing values."""
    rng, columns = np.random.default_rng(seed), []
    for _ in range(node_count):
        weights = rng.normal(0, 0.25, len(columns)) * (rng.random(len(columns)) < 0.6)
        column = rng.normal(size=row_count) + sum(w * c for w, c in zip(weights, columns))
        columns.append(column / column.std())
    noisy = [np.exp(c / 2 + rng.normal(0, 0.2, row_count)) for c in columns]
    noisy[0], noisy[1] = noisy[0] > 1, np.digitize(noisy[1], [0.6, 0.9, 1.2, 1.7])
    noisy[2][rng.random(row_count) < 0.1] = np.nan
    return {f"v{name}": column for name, column in zip(rng.permutation(node_count), noisy)}


def test_class_members_are_equiprobable():
    result = eq.discover(simulate(CHAIN, 5000, seed=1).data)
    assert result.graph == eq.Graph.parse("A -- B -- C")
    assert result.probability("A", "B") == pytest.approx(1 / 3, abs=0.02)
    assert result.probability("B", "A") == pytest.approx(2 / 3, abs=0.02)
    counts = Counter(result.sample(900))
    assert all(240 < counts[member] < 360 for member in result.equivalence_class)


def test_star_edges_stay_undirected_despite_high_probability():
    star = eq.Graph.parse("; ".join(f"hub -> leaf{i}" for i in range(40)))
    result = eq.discover(simulate(star, 2000, seed=0).data)
    assert get_adjacencies(result.graph) == get_adjacencies(star) and not result.graph.directed
    assert result.probability("hub", "leaf0") > 0.85


@pytest.mark.parametrize("method", ["order", "ges", "pc"])
def test_certainty_controls_v_structure_orientation(method):
    data = simulate(COLLIDER, 2000, seed=1).data
    assert eq.discover(data, method=method).graph == COLLIDER
    small_data = {name: x[:70] for name, x in data.items()}
    strict_result = eq.discover(small_data, method=method, certainty=0.999)
    assert not strict_result.graph.directed
    assert strict_result.unearned == strict_result.equivalence_class.graph.directed
    lenient_result = eq.discover(small_data, method=method, certainty=0)
    assert lenient_result.graph == lenient_result.equivalence_class.graph


@pytest.mark.parametrize("node_count", [8, 14])
def test_samples_match_probabilities_and_satisfy_knowledge(node_count):
    data = simulate_dense_noisy_data(node_count, 800, 0)
    result = eq.discover(
        data, knowledge={"tiers": [["v0", "v1"], ["v2", "v3"]], "randomised": "v4"}
    )
    counts = Counter(edge for dag in result.sample(2000) for edge in dag.directed)
    for a, b in permutations(data, 2):
        assert counts[a, b] / 2000 == pytest.approx(result.probability(a, b), abs=0.05)
        assert not (counts[a, b] and result.options.knowledge.get_violation_reason(a, b))
    assert result.sample(5, seed=1) == result.sample(5, seed=1) != result.sample(5, seed=2)


@pytest.mark.parametrize("node_count", [9, 16])
def test_posterior_is_invariant_to_seed_names_row_order_and_threads(node_count):
    data, rng = simulate_dense_noisy_data(node_count, 1500, 1), np.random.default_rng(0)
    name_mapping = dict(zip(data, rng.permutation(list(data)).tolist()))
    row_indices = rng.permutation(1500)
    result = eq.discover(data, threads=1)
    permuted_result = eq.discover(
        {name_mapping[name]: x[row_indices] for name, x in data.items()}, seed=7, threads=2
    )
    expected_edges = {(name_mapping[a], name_mapping[b]) for a, b in result.graph.directed}
    assert permuted_result.graph.directed == expected_edges
    for a, b in permutations(data, 2):
        assert result.probability(a, b) == pytest.approx(
            permuted_result.probability(name_mapping[a], name_mapping[b])
        )


def test_dense_effects_lower_edge_penalty_and_raise_misspecification():
    sparse_prior = eq.discover(simulate(random_dag(12, 2, 0), 2000).data).fit.prior
    dense_prior = eq.discover(simulate_dense_noisy_data(12, 2000, 0)).fit.prior
    assert dense_prior.edge_penalty < 5 < sparse_prior.edge_penalty
    assert dense_prior.misspecification_weight > sparse_prior.misspecification_weight


def test_five_point_scales_are_ordinal():
    correct_count = reversed_count = 0
    for seed in range(6):
        data, dag = simulate(random_dag(8, 2.5, seed), 2000, seed=seed)
        result = eq.discover({v: np.digitize(x, [-1.2, -0.4, 0.4, 1.2]) for v, x in data.items()})
        assert set(result.data.types.values()) == {"ordinal"} and result.fit.model == "mixed"
        correct_count += len(result.graph.directed & dag.directed)
        reversed_count += sum((b, a) in dag.directed for a, b in result.graph.directed)
    assert correct_count >= 20 and reversed_count <= 1


def test_left_censoring_causes_no_false_orientation():
    for seed in range(10):
        a, b, e, u = np.random.default_rng(seed).normal(size=(4, 1000))
        columns = {"A": a, "B": b, "C": a + b + e, "D": 2 * (a + b + e) + u}
        result = eq.discover({name: np.maximum(x, x.mean()) for name, x in columns.items()})
        assert result.graph.directed <= COLLIDER.directed


@pytest.mark.parametrize("label", [None, "group", "experiment"])
def test_random_labels_do_not_change_graph(label):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    data = {"x": x} | {name: 2.5 * x + rng.logistic(size=4000) > 0 for name in "ab"}
    labels = {"label": rng.integers(40 if label == "group" else 3, size=4000)} if label else {}
    result = eq.discover(data | labels, **({label: "label"} if label else {}))
    assert result.graph == eq.Graph.parse("a -- x -- b")


def test_fit_reports_selected_model():
    data = {name: np.exp(2 * x) for name, x in simulate(COLLIDER, 2000, seed=1).data.items()}
    assert eq.discover(data, model="nonlinear").fit.model == "rank"


def test_absent_edge_has_statistics_and_explanation():
    result = eq.discover(simulate(COLLIDER, 1000, seed=0).data)
    assert result.evidence("A", "B")["probability"] < 0.2
    assert result.why("A", "B").kind == "absent"
    frame = result.to_frame()
    assert set(zip(frame["from"], frame["to"])) == COLLIDER.directed
    assert (frame["compelled"] > 0.8).all()
    with pytest.raises(eq.InputError, match="'A'") as error:
        result.probability("a", "B")
    assert error.value.value == "a"


@pytest.mark.parametrize("method", ["order", "pc"])
def test_exogenous_columns_are_adjacent_without_parents(method):
    data = simulate(eq.Graph.parse("A <- H -> B; A -> C -> D"), 3000, seed=2).data
    result = eq.discover(data, list("ABCD"), knowledge={"exogenous": ["A", "B"]}, method=method)
    assert result.graph == eq.Graph.parse("A -- B; A -> C -> D")
    assert result.probability("A", "B") == result.probability("B", "A") == 0
    assert result.why("A", "C").source == "knowledge"
    assert result.why("A", "B") == str(ExogenousPair())
    assert not any(dag.parents("A") | dag.parents("B") for dag in result.sample(50))


def test_knowledge_is_reported_as_source_or_conflict():
    data = simulate(COLLIDER, 3000, seed=1).data
    consistent_result = eq.discover(data, knowledge={"randomized": ["A", "B"]})
    assert consistent_result.why("A", "C").source == "knowledge"
    assert not any(isinstance(note, KnowledgeConflict) for note in consistent_result.fit.notes)
    conflicting_result = eq.discover(data, knowledge={"exogenous": "C"})
    (conflict,) = (
        note for note in conflicting_result.fit.notes if isinstance(note, KnowledgeConflict)
    )
    assert ("A", "C") in conflict.arrows


def test_timeout_leaves_all_edges_undirected():
    result = eq.discover(simulate(random_dag(300, 6, 0), 1000).data, time_limit=1e-4)
    assert result.timed_out and not result.graph.directed
    assert result.fit.posterior is None
    assert "no posterior probabilities" in result.notes[0]


def test_pc_default_alpha_decreases_with_column_count():
    result = eq.discover(np.random.default_rng(0).normal(size=(1000, 100)), method="pc")
    assert len(result.graph.edges) <= 3 and not result.graph.directed


@pytest.mark.parametrize(
    "option", [{"trust_targets": True}, {"intervention": "hard"}, {"alpha": 0.1}, {"max_depth": 2}]
)
def test_discover_rejects_inapplicable_option(option):
    with pytest.raises(eq.InputError) as error:
        eq.discover(simulate(CHAIN, 100).data, **option)
    assert {error.value.parameter: error.value.value} == option
