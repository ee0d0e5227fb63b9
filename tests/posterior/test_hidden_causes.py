"""End-to-end tests of discovery with hidden causes."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import equiclass as eq
from equiclass.diagnostics.messages import LatentFactors
from equiclass.equivalence.messages import PriorKnowledge
from equiclass.graphs.graph import sort_pair
from equiclass.graphs.mag import compute_pag
from equiclass.graphs.skeleton import CIRCLE
from equiclass.simulate import random_dag, simulate
from equiclass.simulate.experiments import EXPERIMENT_COLUMN, simulate_experiments

parametrize_pag_methods = pytest.mark.parametrize(
    "options", [{"hidden": True}, {"method": "fci"}], ids=str
)
CONFOUNDED = "A -> B <- H -> C <- D"


def simulate_observed_data(dag, row_count=5000, seed=1, kind="continuous"):
    data, _ = simulate(eq.Graph.parse(dag), row_count, kind, seed)
    return {name: column for name, column in data.items() if name != "H"}


@parametrize_pag_methods
def test_discover_finds_bidirected_edge(options):
    result = eq.discover(simulate_observed_data(CONFOUNDED), **options)
    assert result.graph == eq.Graph.parse("A @-> B <-> C <-@ D")
    assert min(result.evidence("B", "C")["arrowheads"].values()) >= 0.8
    assert result.probability("B", "C") + result.probability("C", "B") < 0.2
    assert sum(("B", "C") in mag.bidirected for mag in result.sample(50)) >= 40


@parametrize_pag_methods
def test_discover_orients_edge_out_of_collider(options):
    result = eq.discover(simulate_observed_data("A -> C <- B; C -> D"), **options)
    assert result.graph == eq.Graph.parse("A @-> C <-@ B; C -> D")
    assert result.probability("C", "D") > 0.8


@parametrize_pag_methods
def test_unearned_marks_are_circles_after_round_trip(options, tmp_path):
    result = eq.discover(simulate_observed_data(CONFOUNDED, row_count=300), certainty=1, **options)
    assert result.unearned
    result.save(tmp_path / "result.json")
    loaded = eq.load(tmp_path / "result.json")
    assert (loaded.graph, loaded.unearned) == (result.graph, result.unearned)
    for a, b in result.unearned:
        assert result.graph.marks[result.graph.labelled_skeleton.find_half_edge(a, b)] == CIRCLE
        assert b in {mark.variable for mark in result.fit.reasons[sort_pair(a, b)].unearned_marks}
        assert loaded.why(a, b) == result.why(a, b)
        assert loaded.evidence(a, b) == result.evidence(a, b)
        assert loaded.evidence(a, b)["earned"] is False


def test_discover_recovers_true_pag_from_oracle():
    for seed in range(60):
        dag = random_dag(10, 3, seed)
        pag = compute_pag(dag, dag.nodes[: seed % 4])
        noise = dict(zip(pag.nodes, np.random.default_rng(0).normal(size=(10, 50))))

        def query_oracle(_, a, b, conditioning_set, dag=dag):
            return float(dag.d_separated(a, b, conditioning_set))

        assert eq.discover(noise, test=query_oracle, hidden=True).graph == pag, seed


def test_custom_ci_test_yields_mark_probabilities():
    def compute_fisher_z_p_value(data, a, b, conditioning_set):
        precision = np.linalg.inv(np.corrcoef([data[name] for name in (a, b, *conditioning_set)]))
        partial_correlation = precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
        return 2 * norm.sf(
            abs(np.arctanh(partial_correlation)) * np.sqrt(len(data[a]) - len(conditioning_set) - 3)
        )

    result = eq.discover(
        simulate_observed_data(CONFOUNDED), test=compute_fisher_z_p_value, hidden=True
    )
    assert result.graph == eq.Graph.parse("A @-> B <-> C <-@ D")
    assert 0 < result.evidence("A", "B")["forward"] < 1


@parametrize_pag_methods
@pytest.mark.parametrize(
    ("dag", "knowledge", "expected"),
    [
        ("A -> B -> C", {"tiers": ["A", "B", "C"]}, "A @-> B -> C"),
        ("A -> B -> C", {"randomised": "A"}, "A -> B -> C"),
        ("A -> B", {"required": [("A", "B")]}, "A -> B"),
        ("A <- H -> B", {"exogenous": ["A", "B"]}, "A <-> B"),
        ("A <- H -> B", {"forbidden": [("A", "B"), ("B", "A")]}, "A <-> B"),
        ("A <- H -> B", {"forbidden_adjacent": [("A", "B")]}, "A; B"),
    ],
)
def test_knowledge_determines_marks(options, dag, knowledge, expected):
    result = eq.discover(simulate_observed_data(dag), knowledge=knowledge, **options)
    assert result.graph == eq.Graph.parse(expected)
    if result.graph.adjacent("A", "B"):
        justifications = result.fit.reasons["A", "B"].justifications
        assert any(isinstance(reason, PriorKnowledge) for reason in justifications)
    else:
        assert "knowledge" in result.why("A", "B")


def test_marks_are_invariant_to_seed_names_row_order_and_threads():
    data, _ = simulate(random_dag(16, 3, 2), 500, seed=2)
    names, rng = list(data)[:13], np.random.default_rng(0)
    name_mapping = dict(zip(names, rng.permutation(names).tolist()))
    row_indices = rng.permutation(500)
    result = eq.discover(data, names, hidden=True, threads=1)
    permuted_result = eq.discover(
        {name_mapping[n]: data[n][row_indices] for n in names}, hidden=True, seed=5, threads=2
    )
    expected_unearned = {(name_mapping[a], name_mapping[b]) for a, b in result.unearned}
    assert permuted_result.unearned == expected_unearned
    for a, b, _ in result.graph.edges:
        probability = permuted_result.probability(name_mapping[a], name_mapping[b])
        assert probability == result.probability(a, b)


@pytest.mark.parametrize(
    "data", [{"A": np.arange(50.0) ** 2, "B": np.arange(50) % 2}, simulate_observed_data("A; B")]
)
def test_independent_columns_yield_empty_pag(data):
    result = eq.discover(data, hidden=True)
    assert not result.graph.edges and not result.sample(1)[0].edges


def test_survives_reports_robustness_to_hidden_causes(tmp_path):
    result = eq.discover(simulate_observed_data("A -> C <- B; C -> D"))
    assert result.survives == {("A", "C"): False, ("B", "C"): False, ("C", "D"): True}
    assert str(result).index("  C -> D") < str(result).index("  A -> C")  # robust arrows first
    result.report(tmp_path / "report.html")
    assert "confounders also has this arrow" in (tmp_path / "report.html").read_text()
    result.save(tmp_path / "result.json")
    assert eq.load(tmp_path / "result.json").survives == result.survives


@pytest.mark.parametrize(
    ("dag", "target_nodes", "expected"),
    [("A -> B", "A", "A -> B"), ("A -> B", "B", "A @-> B"), ("A -> B", "AB", "A -> B")],
)
def test_tail_mark_requires_intervention_on_cause(dag, target_nodes, expected):
    interventions = {f"do {node}": [node] for node in target_nodes}
    data, _, targets, _ = simulate_experiments(eq.Graph.parse(dag), interventions, 2000, seed=1)
    result = eq.discover(data, experiment=EXPERIMENT_COLUMN, targets=targets, hidden=True)
    assert result.graph == eq.Graph.parse(expected)


def test_interventions_on_confounded_pair_yield_no_tail():
    interventions = {"do A": ["A"], "do B": ["B"]}
    data, _, targets, _ = simulate_experiments(
        eq.Graph.parse("A <- H -> B"), interventions, 2000, seed=1
    )
    result = eq.discover(
        data, list("AB"), experiment=EXPERIMENT_COLUMN, targets=targets, hidden=True
    )
    assert result.graph.adjacent("A", "B") and not result.graph.directed


@pytest.mark.parametrize("factor_count", [1, 2])
def test_hidden_cause_check_lists_factor_indicators(factor_count):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(factor_count, 1000))
    loadings = rng.uniform(0.4, 1.5, (8, factor_count)) ** 2
    items = loadings @ causes + 0.6 * rng.normal(size=(8, 1000))
    data = {f"Q{i}": item for i, item in enumerate(items)}
    data |= simulate_observed_data("A -> B", row_count=1000)
    check = eq.discover(data).checks.get_check("hidden causes")
    assert check.variables == tuple(f"Q{i}" for i in range(8))
    assert str(LatentFactors(check.variables, factor_count)) in check.finding
    data_with_factors = data | {f"F{i}": cause for i, cause in enumerate(causes)}
    assert eq.discover(data_with_factors).checks.get_check("hidden causes").status != "warning"


def test_unidentified_effect_error_lists_estimates_by_mag():
    """Of the five MAGs, two have C -> B, and two have a visible edge B -> C."""
    data = simulate_observed_data("A -> B -> C")
    with pytest.raises(eq.InputError, match=r"\b5 MAGs") as error:
        eq.effect("A @-@ B @-@ C", data, "B", "C")
    slope = np.polyfit(data["B"], data["C"], 1)[0]
    for text in (f"{slope:.3g} in 2", " 0 in 2", "not identified in 1"):
        assert text in str(error.value)


def test_population_covariance_usually_recovers_true_pag():
    correct_count = 0
    for seed in range(20):
        dag, rng = random_dag(8, 2.5, seed), np.random.default_rng(seed)
        weights = np.zeros((8, 8))
        weights[*dag.directed_edges.T] = rng.uniform(0.4, 1, len(dag.directed_edges))
        total_effects = np.linalg.inv(np.eye(8) - weights * rng.choice([-1, 1], (8, 8)))
        hidden = sorted(dag.nodes, key=lambda node: -len(dag.children(node)))[:2]
        covariance = pd.DataFrame(total_effects.T @ total_effects, dag.nodes, dag.nodes)
        observed_covariance = covariance.drop(index=hidden, columns=hidden)
        result = eq.discover(observed_covariance, hidden=True, reading={"sample_size": 10**7})
        correct_count += result.ancestral_class.graph == compute_pag(dag, hidden)
    assert correct_count >= 16
