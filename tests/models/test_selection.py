"""End-to-end tests of each data model and of model selection through `discover`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import equiclass as eq
from equiclass.errors import InputError
from equiclass.models.messages import SelectedByComparison, SelectedByScreening
from equiclass.simulate import random_dag, simulate
from equiclass.simulate.mixed import simulate_mixed, simulate_nonlinear
from equiclass.tables.marginals import compute_normal_scores, is_linearised_by_ranks

DAG = eq.Graph.parse("A -> C <- B; C -> D -> E; A -> F")
EXPECTED_CPDAG = eq.EquivalenceClass.of(DAG).graph


def simulate_log_normal(dag, row_count, seed):
    return {name: np.exp(1.5 * x) for name, x in simulate(dag, row_count, seed=seed).data.items()}


def simulate_skewed_noise(dag, row_count, seed):
    rng, data = np.random.default_rng(seed), {}
    for node in sorted(dag.nodes):
        data[node] = rng.exponential(size=row_count) + sum(0.7 * data[p] for p in dag.parents(node))
    return data


SIMULATORS = {
    "gaussian": lambda dag, row_count, seed: simulate(dag, row_count, seed=seed).data,
    "rank": simulate_log_normal,
    "nonlinear": lambda dag, row_count, seed: simulate_nonlinear(dag, row_count, seed).data,
    "mixed": lambda dag, row_count, seed: simulate_mixed(dag, row_count, seed).data,
    "categorical": lambda dag, row_count, seed: (
        simulate(dag, row_count, "categorical", seed + 1).data
    ),
}


def get_adjacencies(graph):
    return {frozenset(edge[:2]) for edge in graph.edges}


@pytest.mark.parametrize("method", ["order", "ges", "pc", "fci"])
@pytest.mark.parametrize("model", SIMULATORS)
def test_auto_selects_generating_model(model, method):
    result = eq.discover(SIMULATORS[model](DAG, 5000, 1), method=method)
    assert result.fit.model == model
    reason = result.fit.assumptions[0].selection_reason
    assert isinstance(reason, SelectedByComparison | SelectedByScreening) and reason.model == model
    assert get_adjacencies(result.graph) == get_adjacencies(EXPECTED_CPDAG)
    assert method != "order" or result.graph == EXPECTED_CPDAG


@pytest.mark.parametrize("model", ["auto", "nonlinear"])
@pytest.mark.parametrize("seed", range(3))
def test_skewed_noise_does_not_orient_edges(model, seed):
    result = eq.discover(simulate_skewed_noise(DAG, 4000, seed), model=model)
    assert result.equivalence_class.graph == EXPECTED_CPDAG
    assert get_adjacencies(result.graph) == get_adjacencies(EXPECTED_CPDAG)
    # Skewed noise can lower the trust in the model enough to withhold a propagated arrow.
    assert {("A", "C"), ("B", "C")} <= result.graph.directed <= EXPECTED_CPDAG.directed


@pytest.mark.parametrize("model", SIMULATORS)
def test_rank_check_accepts_only_gaussian_copula_data(model):
    values = np.array(list(SIMULATORS[model](random_dag(12, 3, 4), 3000, 4).values()), float)
    if model == "gaussian":
        values = np.array(list(simulate_skewed_noise(DAG, 3000, 4).values()))
    scores = compute_normal_scores(values, np.ones(len(values), bool))
    assert is_linearised_by_ranks(values, scores) == (model == "rank")


def test_long_incomplete_table_result_survives_pickling():
    rng = np.random.default_rng(0)
    data = {
        v: np.where(rng.random(40_000) < 0.1, np.nan, x)
        for v, x in simulate_log_normal(DAG, 40_000, 1).items()
    }
    result = pickle.loads(pickle.dumps(eq.discover(data)))
    assert (result.graph, result.fit.model) == (EXPECTED_CPDAG, "rank")
    assert result.checks.get_check("independences").status == "passed"


def test_nonlinearity_does_not_orient_edges():
    x, *noise = np.random.default_rng(0).normal(size=(3, 2000))
    y = x * x + 0.5 * noise[0]
    result = eq.discover({"x": x, "y": y, "z": np.sin(y) + 0.3 * noise[1]})
    assert result.fit.model == "nonlinear"
    assert result.graph == eq.Graph.parse("x -- y -- z")


@pytest.mark.parametrize("method", ["order", "ges", "pc"])
def test_binary_effects_of_common_cause_are_nonadjacent(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    a, b = x + rng.logistic(0, 0.4, (2, len(x))) > 0.5
    result = eq.discover({"a": a, "b": b, "x": x}, method=method)
    assert result.graph == eq.Graph.parse("a -- x -- b")


def test_rare_categories_and_heavy_tails_yield_few_false_edges():
    rng, edge_count = np.random.default_rng(0), 0
    for _ in range(10):
        data = {f"b{i}": rng.permutation(300) < 6 for i in range(12)}
        data |= {f"x{i}": rng.standard_cauchy(300) for i in range(4)}
        edge_count += len(get_adjacencies(eq.discover(data).graph))
    assert edge_count <= 2


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("model", SIMULATORS)
def test_result_is_invariant_to_order_units_and_threads(model, missing_fraction):
    rng = np.random.default_rng(0)
    data = SIMULATORS[model](random_dag(7, 2.5, 3), 2500, 3)
    data = {
        name: np.where(rng.random(2500) < missing_fraction, np.nan, x) for name, x in data.items()
    }
    row_order = rng.permutation(2500)
    transformed_data = {name: 1000 * data[name][row_order] + 7 for name in reversed(data)}
    original, transformed = eq.discover(data, threads=1), eq.discover(transformed_data, threads=2)
    assert original.graph == transformed.graph
    for pair, statistics in original.fit.edge_statistics.items():
        strength = transformed.fit.edge_statistics[pair].strength
        assert strength == pytest.approx(statistics.strength, abs=1e-4)


def test_incompatible_model_raises_input_error():
    data = {"x": np.random.default_rng(0).normal(size=50), "sex": np.arange(50) % 2}
    for model, expected_name in [("gaussian", "sex"), ("categorical", ": x"), ("rnak", "'rank'")]:
        with pytest.raises(InputError, match=expected_name) as error:
            eq.discover(data, model=model)
        assert (error.value.parameter, error.value.value) == ("model", model)


@pytest.mark.parametrize("method", ["order", "pc"])
@pytest.mark.parametrize("model", SIMULATORS)
def test_frequent_missing_values_preserve_skeleton(model, method):
    rng = np.random.default_rng(2)
    data = SIMULATORS[model](DAG, 5000, 1)
    data = {name: np.where(rng.random(5000) < 0.25, np.nan, x) for name, x in data.items()}
    result = eq.discover(data, method=method)
    assert result.data.rows > 4990
    assert get_adjacencies(result.graph) == get_adjacencies(EXPECTED_CPDAG)


@pytest.mark.parametrize("method", ["order", "pc"])
def test_collider_dependent_missingness_adds_no_edge(method):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 10_000))
    c = a + b + noise
    result = eq.discover({"a": np.where(c > 1, np.nan, a), "b": b, "c": c}, method=method)
    assert result.equivalence_class.graph == eq.Graph.parse("a -> c <- b")
    assert not result.graph.adjacent("a", "b")


def test_sparsely_observed_mediator_separates_endpoints():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 10_000)).cumsum(0)
    result = eq.discover({"a": a, "b": np.where(rng.random(10_000) < 0.7, np.nan, b), "c": c})
    assert result.graph == eq.Graph.parse("a -- b -- c")


def test_independent_incomplete_columns_are_nonadjacent():
    rng = np.random.default_rng(0)
    data = np.where(rng.random((400, 30)) < 0.5, np.nan, rng.normal(size=(400, 30)))
    assert not get_adjacencies(eq.discover(data).graph)


def test_auto_detects_nonmonotonic_relation_with_normal_margins():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 2000))
    result = eq.discover({"x": x, "y": abs(x) + z + 0.5 * noise, "z": z})
    assert result.graph == eq.Graph.parse("x -> y <- z")


@pytest.mark.parametrize("node_count, row_count", [(5, 20), (20, 100), (60, 1000)])
def test_gaussian_data_pass_normality_screen(node_count, row_count):
    for seed in range(20):
        data = simulate(random_dag(node_count, 3, seed), row_count, seed=seed).data
        reason = eq.discover(data).fit.assumptions[0].selection_reason
        assert reason == SelectedByScreening("gaussian")


def simulate_categorical_interaction(row_count, seed):
    """Return data with weak main effects of `a` and `b` on `c`, and a strong interaction."""
    rng = np.random.default_rng(seed)
    a, b, selector = rng.integers(3, size=(3, row_count))
    c = np.where(rng.random(row_count) < 0.8, (a + b) % 3, np.where(selector == 0, a, b))
    d = np.where(rng.random(row_count) < 0.7, c, rng.integers(3, size=row_count))
    names = np.array(["red", "green", "blue"])
    return pd.DataFrame({"a": names[a], "b": names[b], "c": names[c], "d": names[d]})


@pytest.mark.parametrize("options", [{}, {"method": "ges"}, {"model": "categorical"}])
def test_rare_missing_values_preserve_categorical_result(options):
    complete_data = simulate_categorical_interaction(3000, 0)
    incomplete_data = complete_data.mask(
        np.random.default_rng(1).random(complete_data.shape) < 0.03
    )
    result = eq.discover(incomplete_data, **options)
    assert result.fit.model == "categorical" and not result.checks.warnings
    assert result.equivalence_class.graph == eq.Graph.parse("a -> c <- b; c -> d")


@pytest.mark.parametrize("method", ["order", "ges", "pc"])
def test_categorical_model_needs_no_complete_row(method):
    data, rng = simulate_categorical_interaction(12_000, 0), np.random.default_rng(1)
    data["e"] = rng.choice(["red", "green", "blue"], len(data))
    data = data.mask(rng.integers(5, size=(len(data), 1)) == np.arange(5))
    result = eq.discover(data, method=method)
    assert (result.fit.model, result.data.rows) == ("categorical", 12_000)
    assert result.equivalence_class.graph.edges == eq.Graph.parse("a -> c <- b; c -> d").edges


def test_collider_dependent_missingness_adds_no_categorical_edge():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 6000))
    c = rng.random(6000) < 0.05 + 0.45 * (a + b)
    is_missing = rng.random(6000) < 0.9 * c
    result = eq.discover({"a": np.where(is_missing, np.nan, a), "b": b, "c": c})
    assert result.fit.model == "categorical"
    assert result.equivalence_class.graph == eq.Graph.parse("a -> c <- b")


def test_sparsely_observed_categorical_mediator_separates_endpoints():
    rng = np.random.default_rng(0)
    a, b, c = (rng.random((3, 6000)) < [[0.5], [0.15], [0.15]]).cumsum(0) % 2
    result = eq.discover({"a": a, "b": np.where(rng.random(6000) < 0.7, np.nan, b), "c": c})
    assert result.equivalence_class.graph == eq.Graph.parse("a -- b -- c")


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_auto_selects_tables_for_interaction_beside_ordinal_column(missing_fraction, tmp_path):
    data, rng = simulate_categorical_interaction(3000, 0), np.random.default_rng(1)
    rating = (data["d"] == "red") * 1 + (rng.random(3000) < 0.5)
    data["rating"] = np.array(["low", "medium", "high"])[rating]
    data = data.mask(rng.random(data.shape) < missing_fraction)
    result = eq.discover(data, types={"rating": ["low", "medium", "high"]})
    reason = result.fit.assumptions[0].selection_reason
    assert reason == SelectedByComparison("categorical", ("mixed", "categorical"))
    assert result.equivalence_class.graph == eq.Graph.parse("a -> c <- b; c -> d -> rating")
    result.save(tmp_path / "result.json")
    assert eq.load(tmp_path / "result.json", data).checks.warnings == result.checks.warnings


def test_experiments_accept_categorical_model_with_ordinal_column():
    data, rng = simulate_categorical_interaction(4000, 0), np.random.default_rng(1)
    data["rating"] = (data["d"] == "red") * 1 + (rng.random(4000) < 0.5)
    data["batch"] = np.where(np.arange(4000) < 3000, "control", "repeat")
    result = eq.discover(data, experiment="batch", types={"rating": "ordinal"})
    assert result.fit.model == "categorical"
    assert result.equivalence_class.graph == eq.Graph.parse("a -> c <- b; c -> d -> rating")


@pytest.mark.parametrize("missing_fraction", [0, 0.2])
@pytest.mark.parametrize("row_count", [300, 5000])
def test_auto_selects_linear_model_for_five_point_scales(row_count, missing_fraction):
    rng, data = np.random.default_rng(0), {}
    for name, x in simulate(DAG, row_count, seed=1).data.items():
        scale = np.digitize(x / x.std(), [-1.3, -0.5, 0.5, 1.3]) + 1
        data[name] = np.where(rng.random(row_count) < missing_fraction, np.nan, scale)
    reason = eq.discover(data).fit.assumptions[0].selection_reason
    assert reason == SelectedByComparison("mixed", ("mixed", "categorical"))
