"""End-to-end tests of `discover` on interventional data."""

import json

import numpy as np
import pytest

import equiclass as eq
from equiclass.designs.interventions import messages
from equiclass.simulate import random_dag
from equiclass.simulate.experiments import simulate_experiments
from equiclass.simulate.independent import iter_families

parametrize_search_methods = pytest.mark.parametrize("method", ["order", "ges"])
CHAIN = eq.Graph.parse("A -> B -> C")


def discover_with_targets(data, targets, **options):
    return eq.discover(data, experiment="experiment", targets=targets, threads=1, **options)


def concatenate_experiments(**experiments):
    """Concatenate one dict of columns per experiment, and add the label column."""
    names = next(iter(experiments.values()))
    labels = [
        [label] * len(next(iter(experiment_data.values())))
        for label, experiment_data in experiments.items()
    ]
    columns = {
        name: np.concatenate([experiment_data[name] for experiment_data in experiments.values()])
        for name in names
    }
    return {"experiment": np.concatenate(labels), **columns}


def simulate_population_data(dag, targets, is_hard, seed, row_count=4000):
    """Simulate rows whose sample moments equal the population moments in every experiment."""
    rng, experiments = np.random.default_rng(seed), {}
    weights = {edge: rng.uniform(0.4, 0.9) for edge in sorted(dag.directed)}
    for label, target_names in targets.items():
        design_matrix = np.column_stack(
            [np.ones(row_count), rng.normal(size=(row_count, len(dag.nodes)))]
        )
        experiment_data = experiments[label] = dict(
            zip(dag.nodes, np.linalg.qr(design_matrix)[0].T[1:] * row_count**0.5)
        )
        for node, parents in iter_families(dag):
            if node in target_names:
                experiment_data[node] = 1 + 1.6 * experiment_data[node]
            if not (is_hard and node in target_names):
                experiment_data[node] = experiment_data[node] + sum(
                    weights[v, node] * experiment_data[v] for v in parents
                )
    return concatenate_experiments(**experiments)


def simulate_pair(rng, row_count=600, slope=0.8, x_shift=0.0, y_shift=0.0):
    x = rng.normal(x_shift, 1, row_count)
    return {"X": x, "Y": slope * x + rng.normal(y_shift, 1, row_count)}


@parametrize_search_methods
@pytest.mark.parametrize("intervention", ["hard", "soft"])
@pytest.mark.parametrize("trust_targets", [True, False])
def test_discover_recovers_interventional_class_from_population_moments(
    method, intervention, trust_targets
):
    for seed in range(12):
        dag = random_dag(7, 2, seed)
        targets = {"none": (), "one": ("X0",), "two": ("X1", "X2")}
        data = simulate_population_data(dag, targets, intervention == "hard", seed)
        result = discover_with_targets(
            data, targets, method=method, intervention=intervention, trust_targets=trust_targets
        )
        assert result.equivalence_class == eq.EquivalenceClass.of(dag, targets), seed


@parametrize_search_methods
@pytest.mark.parametrize("kind", ["continuous", "categorical"])
@pytest.mark.parametrize("trust_targets", [True, False])
def test_experiment_orients_chain_and_appears_in_reason(method, kind, trust_targets):
    simulation = simulate_experiments(CHAIN, {"drug": "A"}, 3000, kind, seed=1)
    result = discover_with_targets(
        simulation.data, simulation.targets, method=method, trust_targets=trust_targets
    )
    assert result.equivalence_class.graph == CHAIN
    # One independence is too little to trust the categorical model, on which B -> C depends.
    assert result.graph == (CHAIN if kind == "continuous" else eq.Graph.parse("A -> B -- C"))
    assert "'drug'" in result.equivalence_class.why("A", "B")
    details = json.loads(json.dumps(result.fit.details["experiments"]))
    assert details["rows"] == {"control": 3000, "drug": 3000}
    assert details["targets"] == {"control": [], "drug": ["A"]}
    assert details["shifted"] == {"control": [], "drug": []}


@pytest.mark.parametrize("trust_targets", [True, False])
def test_discover_orients_chain_with_mixed_columns(trust_targets):
    rng = np.random.default_rng(0)

    def simulate_rows(probability):
        a = rng.random(2000) < probability
        b = a + rng.normal(size=2000)
        return {"A": np.where(a, "yes", "no"), "B": b, "C": b + rng.normal(size=2000)}

    result = discover_with_targets(
        concatenate_experiments(usual=simulate_rows(0.3), drug=simulate_rows(0.8)),
        {"drug": "A"},
        trust_targets=trust_targets,
    )
    assert (result.fit.model, result.graph) == ("mixed", CHAIN)


def test_rank_model_is_invariant_to_monotone_transform():
    simulation = simulate_experiments(CHAIN, {"drug": "A"}, 1000)
    skewed_data = simulation.data | {name: np.exp(2 * simulation.data[name]) for name in "ABC"}
    result = discover_with_targets(skewed_data, simulation.targets, model="rank")
    assert result.equivalence_class.graph == CHAIN
    assert (
        result.graph
        == discover_with_targets(simulation.data, simulation.targets, model="rank").graph
    )
    assert not any(result.fit.details["experiments"]["shifted"].values())


@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_discover_estimates_unknown_targets(kind):
    simulation = simulate_experiments(CHAIN, {"first": "A", "last": "C"}, 3000, kind, seed=1)
    result = discover_with_targets(simulation.data, None)
    assert result.graph == CHAIN
    assert result.fit.details["experiments"]["targets"] == {
        "control": [],
        "first": ["A"],
        "last": ["C"],
    }


@parametrize_search_methods
@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_off_target_shifts_create_no_edges(method, kind):
    empty_graph = eq.Graph(list("ABCDEF"))
    simulation = simulate_experiments(empty_graph, 3, 1000, kind, off_target=0.5)
    assert (
        discover_with_targets(simulation.data, simulation.targets, method=method).graph
        == empty_graph
    )
    assert (
        discover_with_targets(
            simulation.data, simulation.targets, method=method, trust_targets=True
        ).graph
        != empty_graph
    )


def test_large_target_shift_does_not_explain_small_off_target_shift():
    rng = np.random.default_rng(0)
    data = concatenate_experiments(
        usual=simulate_pair(rng, slope=0), drug=simulate_pair(rng, slope=0, x_shift=50, y_shift=0.5)
    )
    result = discover_with_targets(data, {"drug": "X"})
    assert not result.graph.edges
    assert result.fit.details["experiments"]["shifted"]["drug"] == ["Y"]
    assert messages.EstimatedChanges((("drug", ("Y",)),), False, False) in result.fit.notes


@pytest.mark.parametrize("shifts", [{}, {"x_shift": 2, "y_shift": 3}], ids=["neither", "both"])
def test_orientation_requires_exactly_one_changed_endpoint(shifts):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        result = discover_with_targets(
            concatenate_experiments(usual=simulate_pair(rng), drug=simulate_pair(rng, **shifts)),
            {"drug": "X"},
        )
        assert result.graph == eq.Graph.parse("X -- Y"), seed


@pytest.mark.parametrize("trust_targets", [True, False])
def test_single_experiment_orients_no_edges(trust_targets):
    data = concatenate_experiments(drug=simulate_pair(np.random.default_rng(0)))
    assert discover_with_targets(
        data, {"drug": "X"}, trust_targets=trust_targets
    ).graph == eq.Graph.parse("X -- Y")


@pytest.mark.parametrize("intervention", ["hard", "soft"])
@pytest.mark.parametrize("trust_targets", [True, False])
def test_discover_orients_chain_with_constant_target(intervention, trust_targets):
    rng = np.random.default_rng(0)
    control = simulate_experiments(CHAIN, 0, 1000).data
    slope = np.polyfit(control["B"], control["C"], 1)[0]
    noise = (control["C"] - slope * control["B"])[:300]
    clamped = {"A": rng.normal(size=300), "B": np.full(300, 2.0), "C": 2 * slope + noise}
    data = concatenate_experiments(knockout=clamped, usual=control)
    result = discover_with_targets(
        data, {"knockout": "B"}, intervention=intervention, trust_targets=trust_targets
    )
    assert result.graph == CHAIN


@pytest.mark.parametrize("model", ["auto", "mixed", "nonlinear"])
def test_columns_determined_by_experiment_label_have_no_edges(model):
    simulation = simulate_experiments(CHAIN, 2, 500)
    codes = np.unique(simulation.data["experiment"], return_inverse=True)[1]
    data = simulation.data | {"dose": np.array([0.0, 1, 5])[codes], "treated": codes > 0}
    types = {"dose": "continuous"}
    result = discover_with_targets(data, simulation.targets, model=model, types=types)
    assert {frozenset(edge[:2]) for edge in result.graph.edges} == {
        frozenset("AB"),
        frozenset("BC"),
    }
    assert messages.DoseVariables(("dose", "treated")) in result.fit.notes


def test_discover_recovers_skeleton_with_small_experiments():
    simulation = simulate_experiments(CHAIN, 3, rows=3, control_rows=500, intervention="hard")
    for trust_targets in (True, False):
        result = discover_with_targets(
            simulation.data, simulation.targets, trust_targets=trust_targets
        )
        assert {frozenset(e[:2]) for e in result.graph.edges} == {frozenset("AB"), frozenset("BC")}
        assert result.graph.directed <= CHAIN.directed


@parametrize_search_methods
def test_discover_combines_knowledge_with_experiments(method):
    simulation = simulate_experiments(eq.Graph.parse("A -> B -> C; D; E"), {"drug": "C"}, 1000)
    knowledge = {"required": [("D", "E")], "tiers": ["A", "B"]}
    result = discover_with_targets(
        simulation.data, simulation.targets, method=method, knowledge=knowledge
    )
    assert result.graph == eq.Graph.parse("A -> B -> C; D -> E")
    sources = [result.equivalence_class.why(*edge).source for edge in ("AB", "BC", "DE")]
    assert sources == ["knowledge", "experiment", "knowledge"]


def test_discover_is_invariant_to_row_order_scale_and_threads():
    simulation = simulate_experiments(random_dag(15, 3), 4, 300, off_target=0.1)
    order = np.random.default_rng(0).permutation(1500)
    transformed_data = {name: column[order] for name, column in reversed(simulation.data.items())}
    transformed_data["X3"] = 1e6 * transformed_data["X3"] + 1e9
    original_result = discover_with_targets(simulation.data, simulation.targets)
    transformed_result = eq.discover(
        transformed_data, experiment="experiment", targets=simulation.targets, threads=3
    )
    assert original_result.graph == transformed_result.graph
    original_details, transformed_details = (
        original_result.fit.details,
        transformed_result.fit.details,
    )
    original_p_values, transformed_p_values = (  # the sizes of changes are in the columns' units
        [change["p_value"] for change in details["experiments"].pop("changes")]
        for details in (original_details, transformed_details)
    )
    assert original_p_values == transformed_p_values
    assert original_details == transformed_details


@pytest.mark.parametrize(
    ("targets", "options", "parameter", "value"),
    [
        ({"drgu": "A"}, {}, "targets", "drgu"),
        ({"drug": "a"}, {}, "targets", "a"),
        ({"drug": "a"}, {"columns": ["A", "B"]}, "targets", "a"),
        ({"drug": "A"}, {"columns": ["B", "C"], "trust_targets": True}, "trust_targets", True),
        ({"drug": "A", "control": "A"}, {"intervention": "hard"}, "intervention", "hard"),
        (None, {"trust_targets": True}, "targets", None),
    ],
)
def test_discover_rejects_invalid_targets(targets, options, parameter, value):
    with pytest.raises(eq.InputError) as error:
        discover_with_targets(simulate_experiments(CHAIN, {"drug": "A"}).data, targets, **options)
    assert (error.value.parameter, error.value.value) == (parameter, value)


def test_omitted_target_is_reported_as_shift_in_child():
    simulation = simulate_experiments(CHAIN, {"drug": "A"}, 2000)
    result = discover_with_targets(
        simulation.data, simulation.targets | {"unrun": "B"}, columns=["B", "C"]
    )
    assert result.fit.details["experiments"]["shifted"] == {"control": [], "drug": ["B"]}
    assert result.graph == eq.Graph.parse("B -> C")
    assert messages.UnusedTargetLabels(("unrun",)) in result.fit.notes


def test_level_collinear_with_experiment_does_not_explain_shift():
    edge_count = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        control = {"X": rng.random(2000) < 0.02, "Y": rng.random(2000) < 0.4}
        drug = {"X": np.ones(500, bool), "Y": rng.random(500) < 0.55}
        edge_count += len(
            discover_with_targets(
                concatenate_experiments(usual=control, drug=drug), {"drug": "X"}
            ).graph.edges
        )
    assert edge_count <= 2


def get_experiment_oriented_edges(result):
    explain_edge = result.equivalence_class.why
    return {edge for edge in result.graph.directed if explain_edge(*edge).source == "experiment"}


def test_drift_does_not_misorient_edges():
    correct_count = incorrect_count = 0
    for seed in range(25):
        simulation = simulate_experiments(random_dag(10, 2, seed), 7, 1500, seed=seed, drift=0.3)
        result = discover_with_targets(simulation.data, simulation.targets)
        assert any(isinstance(note, messages.MechanismDrift) for note in result.fit.notes)
        correct_count += len(get_experiment_oriented_edges(result) & simulation.dag.directed)
        incorrect_count += len(get_experiment_oriented_edges(result) - simulation.dag.directed)
    assert correct_count >= 40 and incorrect_count <= 2


def test_drift_adjustment_preserves_knowledge_and_reported_shifts():
    simulation = simulate_experiments(random_dag(10, 2), 7, 1500, drift=0.3)
    a, b = min(simulation.dag.directed)
    result = discover_with_targets(
        simulation.data, simulation.targets, knowledge={"required": [(b, a)]}
    )
    assert (b, a) in result.graph.directed
    assert sum(map(len, result.fit.details["experiments"]["shifted"].values())) > 30


def test_nonlinear_model_does_not_orient_by_marginal_skewness():
    correct_count = incorrect_count = 0
    for seed in range(8):
        simulation = simulate_experiments(random_dag(5, 2, seed), 3, 500, seed=seed)
        skewed_data = simulation.data | {
            v: np.exp(0.6 * simulation.data[v]) for v in simulation.dag.nodes
        }
        result = discover_with_targets(skewed_data, simulation.targets, model="nonlinear")
        correct_count += len(result.graph.directed & simulation.dag.directed)
        incorrect_count += sum((b, a) in simulation.dag.directed for a, b in result.graph.directed)
    assert correct_count >= 40 and incorrect_count <= 2


def test_experiment_overrides_better_reverse_nonlinear_fit():
    rng, code = np.random.default_rng(0), np.arange(3).repeat(1500)
    a = rng.normal(size=4500) + (code == 1)
    b = np.cbrt(a) + 0.2 * rng.normal(size=4500) + (code == 2) / 2
    data = {"A": a, "B": b, "experiment": np.array(["control", "drug", "diet"])[code]}
    result = discover_with_targets(
        data, {"control": [], "drug": ["A"], "diet": ["B"]}, model="nonlinear"
    )
    assert result.graph.directed == {("A", "B")}
