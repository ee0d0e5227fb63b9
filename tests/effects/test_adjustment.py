from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest
from oracles import enumerate_markov_class, generate_random_dag

import equiclass as eq


def list_subsets(items):
    return [
        set(subset)
        for subset_size in range(len(items) + 1)
        for subset in combinations(items, subset_size)
    ]


def is_valid_adjustment_set(nodes, directed_edges, xs, ys, covariates):
    """Evaluate the adjustment criterion with networkx's path and d-separation routines."""
    graph = nx.DiGraph(list(directed_edges))
    graph.add_nodes_from(nodes)
    paths = [p for x in xs for y in ys for p in nx.all_simple_paths(graph, x, y)]
    paths = [path for path in paths if xs.isdisjoint(path[1:])]
    pruned_graph = graph.copy()
    pruned_graph.remove_edges_from(list(graph.in_edges(xs)))
    if any(
        covariates & {node, *nx.descendants(pruned_graph, node)}
        for path in paths
        for node in path[1:]
    ):
        return False
    graph.remove_edges_from(tuple(path[:2]) for path in paths)
    return nx.is_d_separator(graph, xs, ys, covariates)


def filter_minimal_sets(valid_sets):
    return {
        tuple(sorted(subset))
        for subset in valid_sets
        if not any(other_subset < subset for other_subset in valid_sets)
    }


@pytest.mark.parametrize("seed", range(150))
def test_adjustment_sets_match_brute_force(seed):
    rng, dag = np.random.default_rng(seed), generate_random_dag(seed, 9, 0.4)
    order = list(nx.topological_sort(nx.DiGraph(sorted(dag.directed))))
    xs = set(order[-4 : -3 + (seed % 4 == 0)])
    ys = {order[-1]}
    other_nodes = rng.permutation(sorted(set(dag.nodes) - xs - ys)).tolist()
    included, excluded = (
        set(other_nodes[: seed % 3 == 0]),
        set(other_nodes[1 : 1 + (seed % 5 == 0)]),
    )
    candidates = [
        subset | included for subset in list_subsets(sorted(set(other_nodes) - included - excluded))
    ]
    valid_sets = [
        subset
        for subset in candidates
        if is_valid_adjustment_set(dag.nodes, dag.directed, xs, ys, subset)
    ]
    result = eq.adjustment_sets(dag, xs, ys, include=included, exclude=excluded)
    assert sorted(result) == sorted(filter_minimal_sets(valid_sets))
    assert result.optimal is None or set(result.optimal) in valid_sets


@pytest.mark.parametrize("seed", range(8))
def test_adjustment_sets_of_class_are_valid_in_every_member(seed):
    dag = generate_random_dag(seed, 5, 0.55)
    members, equivalence_class = enumerate_markov_class(dag), eq.EquivalenceClass.of(dag)
    for x, y in permutations(dag.nodes, 2):
        valid_sets = [
            subset
            for subset in list_subsets(sorted(set(dag.nodes) - {x, y}))
            if all(
                is_valid_adjustment_set(dag.nodes, directed_edges, {x}, {y}, subset)
                for directed_edges in members
            )
        ]
        assert set(eq.adjustment_sets(equivalence_class, x, y)) == filter_minimal_sets(valid_sets)


def test_adjustment_sets_distinguish_empty_set_from_no_set():
    unconfounded = eq.adjustment_sets("X -> Y; X <-> M <-> Y", "X", "Y")
    assert (
        unconfounded.minimal == ((),)
        and unconfounded.exists
        and "No adjustment is needed" in str(unconfounded)
    )
    for graph, options in (
        ("X -> Y; X <-> Y", {}),
        ("X -- Y", {}),
        ("X -> Y; X <-> M <-> Y", {"include": "M"}),
        ("X -> M -> Y", {"include": "M"}),
    ):
        unidentified = eq.adjustment_sets(graph, "X", "Y", **options)
        assert (
            unidentified.minimal == ()
            and not unidentified.exists
            and "No adjustment set" in str(unidentified)
        )


def test_adjustment_sets_default_to_dagitty_roles():
    text = "dag { X [exposure] Y [outcome] U [latent] X <- Z <- U -> Y  X -> Y  W -> Y }"
    assert eq.adjustment_sets(text).minimal == (("Z",),)
    assert eq.adjustment_sets(text.replace("}", "W [adjusted] }")).minimal == (("W", "Z"),)


def test_adjustment_sets_are_truncated_at_limit():
    graph = "; ".join(f"X <- a{i} -> b{i} -> Y" for i in range(30))
    result = eq.adjustment_sets(graph, "X", "Y", limit=50)
    assert len(set(result)) == 50 and not result.complete
    assert {len(subset) for subset in result} == {30}
