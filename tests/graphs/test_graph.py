import pickle
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from oracles import generate_chordal_dag, generate_random_dag

import equiclass as eq
from equiclass import Graph, InputError
from equiclass.graphs.chordal import build_clique_forest


def test_edges_are_sets_of_name_pairs():
    graph = Graph("CBAD", directed=[("B", "A")], undirected=[("C", "B"), ("B", "C")])
    assert graph.nodes == ("A", "B", "C", "D")
    assert (graph.directed, graph.undirected) == ({("B", "A")}, {("B", "C")})
    assert (graph.parents("A"), graph.children("B"), graph.neighbours("B")) == ({"B"}, {"A"}, {"C"})
    assert graph == Graph.parse("D; A <- B -- C") == pickle.loads(pickle.dumps(graph))
    assert hash(graph) == hash(Graph.parse(str(graph)))


def test_graph_is_immutable():
    graph = Graph.parse("A -> B")
    with pytest.raises(AttributeError):
        graph.nodes = ("C",)
    with pytest.raises(ValueError, match="read-only"):
        graph.marks[0] = 0


@pytest.mark.parametrize(
    ("text", "expected_nodes"),
    [
        ("Z -> A -> B -> C -> A", ["A", "B", "C"]),
        ("A -> B -> A", ["A", "B"]),
        ("A -> A", ["A"]),
        ("A -> B; A -- B", ["A", "B"]),
    ],
)
def test_invalid_graph_error_names_nodes(text, expected_nodes):
    with pytest.raises(InputError, match=".*".join(expected_nodes)) as raised:
        Graph.parse(text)
    assert list(raised.value.value) == expected_nodes


def test_unknown_node_suggests_closest_match():
    with pytest.raises(InputError, match="'Smoking'") as raised:
        Graph(["Smoking", "Tar"], [("smokin", "Tar")])
    assert (raised.value.parameter, raised.value.value) == ("directed", "smokin")


@pytest.mark.parametrize("seed", range(30))
def test_d_separation_matches_networkx(seed):
    rng, dag = np.random.default_rng(seed), generate_random_dag(seed, 12, 0.22)
    confounded_pairs = [
        pair for pair in combinations(dag.nodes, 2) if seed % 2 and rng.random() < 0.05
    ]
    graph = Graph(dag.nodes, dag.directed, bidirected=confounded_pairs)
    networkx_graph = nx.DiGraph(
        [*dag.directed, *((pair, endpoint) for pair in confounded_pairs for endpoint in pair)]
    )
    networkx_graph.add_nodes_from(dag.nodes)
    essential_graph = eq.EquivalenceClass.of(dag).graph
    for _ in range(60):
        nodes = rng.permutation(dag.nodes)
        x, y, conditioning_set, _ = np.split(nodes, rng.integers(1, 3, 3).cumsum() - [0, 0, 1])
        expected = nx.is_d_separator(networkx_graph, set(x), set(y), set(conditioning_set))
        assert graph.d_separated(x, y, conditioning_set) == expected
        assert confounded_pairs or essential_graph.d_separated(x, y, conditioning_set) == expected


def test_d_separation_rejects_overlapping_sets():
    with pytest.raises(InputError, match="'A'") as raised:
        Graph.parse("A -> B").d_separated("A", "B", ["A"])
    assert raised.value.value == "A"


@pytest.mark.parametrize("seed", range(60))
def test_clique_forest_matches_networkx(seed):
    dag = generate_chordal_dag(seed, 25) if seed % 2 else generate_random_dag(seed, 7, 0.4)
    networkx_graph = nx.Graph(dag.directed)
    networkx_graph.add_nodes_from(dag.nodes)
    forest, failure_node = build_clique_forest(
        dag.labelled_skeleton.skeleton, np.ones_like(dag.marks)
    )
    assert (failure_node < 0) == nx.is_chordal(networkx_graph)
    if failure_node < 0:
        cliques = np.split(forest.members, forest.offsets[1 : forest.clique_count + 1])[:-1]
        clique_sets = {frozenset(dag.labelled_skeleton.get_names(clique)) for clique in cliques}
        assert clique_sets == set(map(frozenset, nx.find_cliques(networkx_graph)))


@pytest.mark.parametrize("kind", ["dag", "mag", "pag"])
def test_kind_and_roles_round_trip_through_text_and_pickle(kind):
    graph = Graph.parse(f'{kind} {{ X [e] "a b" [unobserved, selected] X -> Y <- Z }}')
    for copy in (
        graph,
        Graph.parse(str(graph)),
        eval(repr(graph)),
        pickle.loads(pickle.dumps(graph)),
    ):
        assert copy.kind == kind and copy.directed == {("X", "Y"), ("Z", "Y")}
        assert copy.roles == {"exposure": {"X"}, "latent": {"a b"}, "selected": {"a b"}}
        assert copy.d_separated("X", "Z")


def test_repr_summarises_large_graph_and_str_does_not():
    small_graph, large_graph = Graph.parse("A -> B"), generate_random_dag(0, 8, 0.9)
    assert eval(repr(small_graph)) == small_graph
    assert len(repr(large_graph)) <= 80
    assert Graph.parse(str(large_graph)) == Graph.parse(large_graph.one_line) == large_graph
