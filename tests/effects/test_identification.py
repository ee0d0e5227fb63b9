"""Tests of node roles, instruments, front-door sets and ancestral graphs."""

import sys
from itertools import permutations

import numpy as np
import pytest
from oracles import generate_random_dag

import equiclass as eq
from equiclass.formats import read_graph, to_pgmpy


def simulate_linear_model(dag, seed, row_count=80):
    """Return data with exactly the model's covariance, and its total effect matrix."""
    rng, nodes = np.random.default_rng(seed), dag.nodes
    weights = np.zeros((len(nodes),) * 2)
    for a, b in sorted(dag.directed):
        weights[nodes.index(a), nodes.index(b)] = rng.uniform(0.5, 1)
    noise, total_effects = (
        rng.normal(size=(row_count, len(nodes))),
        np.linalg.inv(np.eye(len(nodes)) - weights),
    )
    return dict(
        zip(nodes, (np.linalg.qr(noise - noise.mean(0))[0] @ total_effects).T)
    ), total_effects


def test_estimates_with_latent_nodes_match_true_effects():
    methods, nonlinear_count = [], 0
    for seed in range(150):
        dag = generate_random_dag(seed, 7, 0.35)
        data, total_effects = simulate_linear_model(dag, seed, 2000)
        hidden = sorted(dag.nodes, key=lambda node: -len(dag.children(node)))[:2]
        effects = eq.effect(dag, {name: data[name] for name in data if name not in hidden})
        for (x, y), effect in effects.items():
            expected = total_effects[dag.nodes.index(x), dag.nodes.index(y)]
            methods.append(effect.possibilities[0].method)
            nonlinear_notes = [note for note in effect.notes if "nonlinear" in note]
            nonlinear_count += len(nonlinear_notes)
            # Only the second moments are exact, and so only estimates without product terms.
            tolerance = 0.01 if nonlinear_notes or methods[-1] == "front door" else 1e-9
            assert effect.mean == pytest.approx(expected, abs=tolerance)
    assert nonlinear_count <= 0.005 * len(methods)
    assert methods.count("instrument") > 5 and methods.count("front door") > 2


def test_adjustment_sets_list_indirect_estimands():
    sets = eq.adjustment_sets("{I Z} -> X -> M -> Y; X <-> Y; Z <- W -> Y; X -> D", "X", "Y")
    assert [(instrument.variables, instrument.given) for instrument in sets.instruments] == [
        (("I",), ()),
        (("Z",), ("W",)),
    ]
    assert sets.front_door.variables == ("M",) and "Z, given W" in str(sets)
    for invalid_graph in ("Z -> X -> Y; X <-> Y; Z -> Y", "X -> M -> Y; X <-> Y; M <-> Y; X <-> M"):
        sets = eq.adjustment_sets(invalid_graph, "X", "Y")
        assert not sets.instruments and not sets.front_door


def test_latent_node_with_column_is_not_adjusted_for():
    dag = eq.Graph.parse("X <- Z <- U -> Y; X -> Y; U [latent]")
    data, _ = simulate_linear_model(dag, 0)
    assert eq.effect(dag, data, "X", "Y").possibilities[0].adjustment == ("Z",)
    with pytest.raises(eq.InputError, match="no set of measured variables"):
        eq.effect("X <- U -> Y; X -> Y; U [unobserved]", data, "X", "Y")
    with pytest.raises(eq.InputError, match="marks U as latent"):
        eq.effect(dag, data, "U", "Y")


def test_selection_bias_is_adjusted_for_or_rejected():
    x, a, noise = np.random.default_rng(0).normal(size=(3, 20_000))
    data = {name: v[x + a > 0] for name, v in {"X": x, "A": a, "Y": x + a + noise}.items()}
    graph = "X -> Y; X -> S <- A -> Y; S [selected]"
    assert eq.adjustment_sets(graph, "X", "Y").minimal == (("A",),)
    assert eq.effect(graph, data, "X", "Y").mean == pytest.approx(1, abs=0.04)
    for unidentified_graph in (f"{graph}; A [latent]", "X -> Y -> S; S [selected]"):
        assert not eq.adjustment_sets(unidentified_graph, "X", "Y").exists
        with pytest.raises(eq.InputError, match="Can't estimate"):
            eq.effect(unidentified_graph, data, "X", "Y")


@pytest.mark.parametrize(
    ("graph", "minimal"),
    [
        ("mag { X -> Y }", []),
        ("pag { X -> Y }", []),
        ("mag { V -> X -> Y }", [()]),
        ("mag { V -> X -> Y; V -> Y }", []),
        ("mag { V <-> W <-> X -> Y; W -> Y }", [("W",)]),
        # Figures 3 and 4 of Perković et al. (2015), as in the examples of pcalg's `gac`.
        ("V1 @-@ X @-@ V2 @-@ Y @-@ X", []),
        ("mag { V1 <- X -> V2 -> Y; X -> Y }", []),
        ("mag { V1 -> X -> V2 -> Y; X -> Y }", [()]),
        ("{V1 V2 V3} @-> X -> {V4 Y}; V4 @-> Y; V3 -> {V4 Y}", [("V3",)]),
        ("{V1 V2} @-> X -> V4 -> Y; X <-> V3 <-> V4; V3 -> Y", []),
    ],
)
def test_ancestral_adjustment_sets_match_reference(graph, minimal):
    assert list(eq.adjustment_sets(graph, "X", "Y")) == minimal


def discover_oracle_pag(dag, observed):
    noise = dict(zip(observed, np.random.default_rng(0).normal(size=(len(observed), 50))))
    result = eq.discover(
        noise, method="fci", test=lambda _, *arguments: float(dag.d_separated(*arguments))
    )
    return result.graph.with_annotations("pag", {})


def test_pag_adjustment_set_is_valid_in_underlying_dag():
    identified_count = 0
    for seed in range(80):
        dag = generate_random_dag(seed, 9, 0.3)
        observed, (data, total_effects) = dag.nodes[2:], simulate_linear_model(dag, seed)
        pag = discover_oracle_pag(dag, observed)
        for x, y in permutations(observed, 2):
            expected = total_effects[dag.nodes.index(x), dag.nodes.index(y)]
            for covariates in eq.adjustment_sets(pag, x, y):
                design = np.column_stack([data[name] for name in (x, *covariates)])
                assert np.linalg.lstsq(design, data[y])[0][0] == pytest.approx(expected, abs=1e-9)
                identified_count += abs(expected) > 1e-9
    assert identified_count > 30


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="pgmpy 1.1 has no build for Python 3.15")
def test_pgmpy_graph_keeps_latent_node(tmp_path):
    path = tmp_path / "graph.txt"
    path.write_text("Graph Nodes:\n(U);X\n\nGraph Edges:\n1. U --> X\n")
    assert to_pgmpy(read_graph(path)).latents == {"U"}


def test_latent_node_is_unmeasured_in_every_function(tmp_path):
    path = tmp_path / "graph.txt"
    path.write_text("Graph Nodes:\n(U);X;Y\n\nGraph Edges:\n1. U --> X\n2. U --> Y\n3. X --> Y\n")
    assert not eq.adjustment_sets(path, "X", "Y").exists
    for every in (False, True):
        statements = eq.independences("A -> B -> U -> {C D}; U [latent]", every=every)
        pairs = {(x, y) for x, y, given in statements if given == ("B",)}
        assert pairs == {("A", "C"), ("A", "D")}
    assert not list(eq.independences("C <- U -> D; U [latent]"))
