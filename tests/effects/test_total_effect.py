from collections import Counter
from fractions import Fraction
from itertools import combinations, permutations

import numpy as np
import pytest
from oracles import enumerate_markov_class, generate_chordal_dag, generate_random_dag

import equiclass as eq
from equiclass.effects import messages
from equiclass.simulate import simulate


def simulate_exact_covariance(dag, seed, row_count=60):
    """Return data whose sample covariance is exactly that of a linear model on `dag`."""
    rng, node_count = np.random.default_rng(seed), len(dag.nodes)
    weights = np.zeros((node_count, node_count))
    for a, b in sorted(dag.directed):
        weights[dag.nodes.index(a), dag.nodes.index(b)] = rng.uniform(0.4, 1)
    noise = rng.normal(size=(row_count, node_count))
    noise = np.linalg.qr(noise - noise.mean(0))[0] * rng.uniform(0.5, 2, node_count)
    return dict(zip(dag.nodes, (noise @ np.linalg.inv(np.eye(node_count) - weights)).T))


def compute_total_effects(nodes, directed_edges, data):
    """Return the total effect matrix from the OLS fit of each node on its parents."""
    weights = np.zeros((len(nodes),) * 2)
    for j, node in enumerate(nodes):
        if parents := [
            i for i, candidate in enumerate(nodes) if (candidate, node) in directed_edges
        ]:
            design = np.column_stack([data[nodes[i]] for i in parents])
            weights[parents, j] = np.linalg.lstsq(design, data[node])[0]
    return np.linalg.inv(np.eye(len(nodes)) - weights)


@pytest.mark.parametrize("seed", range(36))
def test_effect_values_and_weights_match_brute_force(seed):
    dag = generate_random_dag(seed, 6, 0.55) if seed % 2 else generate_chordal_dag(seed, 6, 0.85)
    required_edges = sorted(dag.directed)[seed % 5 :: 5] if seed % 3 == 0 else []
    members = [
        directed_edges
        for directed_edges in enumerate_markov_class(dag)
        if directed_edges.issuperset(required_edges)
    ]
    data, nodes = simulate_exact_covariance(dag, seed, row_count=40), dag.nodes
    totals = [compute_total_effects(nodes, directed_edges, data) for directed_edges in members]
    effects = eq.effect(eq.EquivalenceClass.of(dag, knowledge={"required": required_edges}), data)
    for i, j in permutations(range(6), 2):
        expected = Counter(round(total[i, j], 7) for total in totals)
        effect = effects.get((nodes[i], nodes[j]))
        if effect is None:
            assert set(expected) == {0}
            continue
        assert len(effect.values) == len(expected)
        assert effect.identified == (len(expected) == 1)
        for value, weight in zip(effect.values, effect.weights):
            assert weight == Fraction(expected[round(value, 7)], len(members))
        assert effect.mean == pytest.approx(np.mean([total[i, j] for total in totals]))
        assert effect.bounds == pytest.approx((min(expected), max(expected)), abs=1e-6)


def test_suggested_experiment_identifies_effect():
    dag = generate_chordal_dag(3, 7, 0.9)
    data = simulate_exact_covariance(dag, 0)
    effects = eq.effect(eq.EquivalenceClass.of(dag), data)
    unidentified = [effect for effect in effects.values() if not effect.identified]
    assert unidentified
    for effect in unidentified:
        interventional_class = eq.EquivalenceClass.of(dag, interventions=[effect.experiment])
        assert eq.effect(interventional_class, data, effect.cause, effect.outcome).identified


def test_effect_does_not_enumerate_large_class():
    names = [f"v{i:03}" for i in range(600)]
    directed_edges = [pair for i in range(0, 600, 4) for pair in combinations(names[i : i + 4], 2)]
    dag = eq.Graph(names, directed_edges)
    equivalence_class = eq.EquivalenceClass.of(dag)
    assert equivalence_class.size == 24**150
    effect = eq.effect(equivalence_class, simulate(dag, 50).data, "v000", "v001")
    assert effect.weights[0] == Fraction(1, 2) and effect.values[0] == 0
    assert sum(effect.weights) == 1 and len(effect.weights) == 5


def test_case_limit_applies_only_to_cliques_on_causal_paths():
    names = [f"v{i:02}" for i in range(40)]
    dag = eq.Graph([*names, "y"], [*combinations(names, 2), ("v00", "y")])
    equivalence_class = eq.EquivalenceClass.of(dag)
    data = dict(zip(dag.nodes, np.random.default_rng(0).normal(size=(41, 100))))
    effect = eq.effect(equivalence_class, data, "v00", "y")
    assert effect.weights == (
        equivalence_class.share("v00", "y"),
        equivalence_class.share("y", "v00"),
    )
    with pytest.raises(eq.TooLargeError, match="experiment on v00"):
        eq.effect(equivalence_class, data, "v00", "v01")


def test_optimal_set_includes_outcome_parents_and_excludes_instrument():
    dag = eq.Graph.parse("I -> X -> M -> Y; X <- C -> Y; P -> M; M -> D")
    (estimate,) = eq.effect(dag, simulate_exact_covariance(dag, 0), "X", "Y").possibilities
    assert estimate.adjustment == ("C", "P") and estimate.optimal


def test_effect_uses_minimal_set_for_small_sample():
    causes = [f"p{i}" for i in range(20)]
    dag = eq.Graph(["X", "Y", *causes], [("X", "Y"), ("p0", "X"), *((p, "Y") for p in causes)])
    (estimate,) = eq.effect(dag, simulate(dag, 20).data, "X", "Y").possibilities
    assert estimate.adjustment == ("p0",) and not estimate.optimal


def test_effect_does_not_adjust_for_unmeasured_variables():
    dag = eq.Graph.parse("X <- Z <- U -> Y; X -> Y")
    data = simulate_exact_covariance(dag, 0)
    expected = eq.effect(dag, data, "X", "Y").mean
    del data["U"]
    for graph in (dag, "X <- Z <-> Y; X -> Y"):
        effect = eq.effect(graph, data, "X", "Y")
        assert effect.possibilities[0].adjustment == ("Z",)
        assert effect.mean == pytest.approx(expected)
    with pytest.raises(eq.InputError, match="no set of measured variables"):
        eq.effect("X <-> Y; X -> Y", data, "X", "Y")


def simulate_continuous(rng):
    z = rng.normal(size=200)
    x = z + rng.normal(size=200)
    return {"X": x, "Z": z, "Y": 0.5 * x - z + rng.normal(size=200) * (0.5 + abs(x))}, {}, 0.5


def simulate_categorical(rng):
    z = rng.integers(3, size=300)
    x = rng.random(300) < 0.25 + 0.25 * z
    y = rng.random(300) < 0.1 + 0.1 * z + x * (0.1 + 0.2 * z)
    return {"X": x, "Z": np.array(list("abc"))[z], "Y": y}, {}, 0.3


def simulate_mixed(rng):
    z = rng.normal(size=200)
    x = z + rng.normal(size=200) > 0
    return {"X": x, "Z": z, "Y": 2 * x + z + rng.normal(size=200)}, {}, 2


def simulate_nonlinear(rng):
    z = rng.normal(size=400)
    x = z**2 + rng.normal(size=400)
    return {"X": x, "Z": z, "Y": x + 2 * abs(z) + rng.normal(size=400)}, {}, 1


def simulate_grouped(rng):
    group = np.repeat(np.arange(25), rng.integers(4, 30, 25))
    confounder, slope = rng.normal(size=(2, 25))[:, group]
    z = rng.normal(size=len(group))
    x = z + confounder + rng.normal(size=len(group))
    y = (1 + 0.5 * slope) * x + z + 2 * confounder + rng.normal(size=len(group))
    return {"X": x, "Z": z, "Y": y, "g": group}, {"group": "g"}, 1


@pytest.mark.parametrize(
    "simulate_data",
    [
        simulate_continuous,
        simulate_categorical,
        simulate_mixed,
        simulate_nonlinear,
        simulate_grouped,
    ],
)
def test_effect_intervals_have_nominal_coverage(simulate_data):
    rng, is_covered = np.random.default_rng(0), []
    equivalence_class = eq.EquivalenceClass("Z -> X -> Y; Z -> Y")
    for _ in range(800):
        data, options, expected = simulate_data(rng)
        low, high = eq.effect(equivalence_class, data, "X", "Y", **options).interval
        is_covered.append(low <= expected <= high)
    assert 0.93 <= np.mean(is_covered) <= 0.97


def test_categorical_effect_matches_adjustment_formula():
    dag = eq.Graph.parse("Z -> X -> Y; Z -> Y")
    rng = np.random.default_rng(1)
    z, x, y = rng.integers(3, size=(3, 500))
    data = {name: np.array(list("abc"))[codes] for name, codes in zip("ZXY", (z, x, y))}
    expected = sum(
        np.mean(z == s)
        * (np.mean(y[(z == s) & (x == 0)] == 1) - np.mean(y[(z == s) & (x == 1)] == 1))
        for s in range(3)
    )
    effect = eq.effect(dag, data, "X", "Y", contrast=("b", "a"), level="b")
    assert effect.mean == pytest.approx(expected)
    assert effect.meaning == "change in P(Y = b) as X goes from b to a"


def test_effect_reports_unmatched_strata():
    rng = np.random.default_rng(0)
    z = rng.random(400) < 0.5
    data = {"Z": z, "X": z & (rng.random(400) < 0.5), "Y": rng.normal(size=400)}
    effect = eq.effect("Z -> X -> Y; Z -> Y", data, "X", "Y")
    assert effect.overlap.unmatched == pytest.approx(1 - z.mean())
    assert str(messages.OverlapPopulation("X", z.sum(), 400, "Z")) in effect.notes
    assert effect.mean == pytest.approx(
        data["Y"][data["X"]].mean() - data["Y"][z & ~data["X"]].mean()
    )


def test_effect_excludes_interventions_on_mediators_only():
    rng = np.random.default_rng(0)
    label = np.repeat(["none", "do x", "do m"], 2000)
    x = np.where(label == "do x", 3, rng.normal(size=6000))
    m = np.where(label == "do m", 0, x) + rng.normal(size=6000)
    data = {"X": x, "M": m, "Y": 2 * m + rng.normal(size=6000), "e": label}
    targets = {"none": [], "do x": ["X"], "do m": ["M"]}
    effect = eq.effect("X -> M -> Y", data, "X", "Y", experiment="e", targets=targets)
    assert effect.possibilities[0].rows == 4000
    assert effect.mean == pytest.approx(2, abs=0.06)


def test_effect_excludes_experiment_with_off_target_outcome_shift():
    rng = np.random.default_rng(0)
    label = np.repeat(["none", "do x", "do w"], 1500)
    w, x, noise = rng.normal(size=(3, 4500)) + 2 * np.array([label == f"do {v}" for v in "wx?"])
    data = {"W": w, "X": x, "Y": np.where(label == "do w", 2, 1) * x + noise, "e": label}
    targets = {"none": [], "do x": ["X"], "do w": ["W"]}
    effect = eq.discover(data, experiment="e", targets=targets).effect("X", "Y")
    assert effect.identified and effect.mean == pytest.approx(1, abs=0.05)


def test_categorical_effect_averages_over_observational_population():
    rng = np.random.default_rng(0)
    label = np.repeat(["none", "do z"], 5000)
    z = rng.random(10_000) < np.where(label == "none", 0.2, 0.9)
    x = rng.random(10_000) < 0.3 + 0.4 * z
    data = {"Z": z, "X": x, "Y": rng.random(10_000) < 0.1 + 0.8 * x * z, "e": label}
    targets = {"none": [], "do z": ["Z"]}
    effect = eq.effect("Z -> X -> Y; Z -> Y", data, "X", "Y", experiment="e", targets=targets)
    assert effect.mean == pytest.approx(0.8 * 0.2, abs=0.025)


def test_group_level_cause_uses_between_group_estimate():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 50)
    x, random_intercept = rng.normal(size=(2, 40))[:, group]
    data = {"X": x, "Y": x + random_intercept + rng.normal(size=2000), "g": group}
    effect = eq.effect("X -> Y", data, "X", "Y", group="g")
    assert 0.1 < effect.possibilities[0].error < 0.3
    assert str(messages.BetweenGroups("X", "g")) in effect.notes


def test_effect_scales_with_units_and_keeps_incomplete_rows():
    dag = eq.Graph.parse("Z -> X -> Y; Z -> Y; W")
    data = simulate_exact_covariance(dag, 0)
    baseline = eq.effect(dag, data, "X", "Y")
    data |= {"X": data["X"] * 1e-6 + 1, "Z": data["Z"] * 1e150}
    data["W"][:30] = np.nan
    assert eq.effect(dag, data, "X", "Y").interval == pytest.approx(
        np.array(baseline.interval) * 1e6
    )
    data["Z"][:5] = np.nan
    assert eq.effect(dag, data, "X", "Y").possibilities[0].rows == 60


@pytest.mark.parametrize(
    ("pair", "options", "parameter", "value"),
    [
        (("X", "X"), {}, "y", "X"),
        (("X", "why"), {}, "y", "why"),
        (("X", "Y"), {"level": "a"}, "level", "a"),
        (("X", "Y"), {"confidence": 95}, "confidence", 95),
        (("X", "Y"), {"experiment": "e"}, "targets", None),
    ],
)
def test_effect_rejects_invalid_arguments(pair, options, parameter, value):
    dag = eq.Graph.parse("X -> Y")
    with pytest.raises(eq.InputError) as caught:
        eq.effect(dag, simulate_exact_covariance(dag, 0), *pair, **options)
    assert (caught.value.parameter, caught.value.value) == (parameter, value)


def build_undirected_case(edges):
    graph = eq.Graph({node for edge in edges for node in edge}, undirected=edges)
    rng = np.random.default_rng(0)
    return graph, {node: rng.normal(size=40) for node in graph.nodes}


def test_effects_of_star_centre_cover_all_leaves():
    star, data = build_undirected_case([("hub", f"leaf{i}") for i in range(300)])
    effects = eq.effect(star, data, "hub")
    assert len(effects) == 300
    assert {effect.weights for effect in effects.values()} == {
        (Fraction(300, 301), Fraction(1, 301))
    }
    assert len(eq.effect(star, data, y="leaf0")) == 300


def test_all_effects_of_dense_class_exceed_case_limit():
    with pytest.raises(eq.TooLargeError, match="Name a cause and an outcome"):
        eq.effect(*build_undirected_case(list(combinations("ABCDEFGHIJKLMN", 2))))


def test_effect_reports_table_preprocessing():
    x, y = np.random.default_rng(0).normal(size=(2, 90))
    data = {"X": x, "Y": y, "Z": ["a", "b", "n/a"] * 30, "row": np.arange(90)}
    assert "'n/a' in Z" in eq.effect("X <- Z -> Y; X -> Y", data, "X", "Y").notes[-1]
    assert eq.effect("X <- row -> Y; X -> Y", data, "X", "Y").possibilities[0].adjustment == (
        "row",
    )
    data["row"] = [f"case {index}" for index in range(90)]
    with pytest.raises(eq.InputError, match="row is excluded"):
        eq.effect("X <- row -> Y; X -> Y", data, "X", "Y")
