"""Conversions checked against the third-party libraries themselves."""

import sys

import networkx as nx
import pytest

import equiclass as eq
from equiclass import formats
from equiclass.simulate import random_dag

CPDAG = eq.Graph.parse('A -> C <- B; C -> D; E -- "f g"; alone')
PAG = eq.Graph.parse("A @-> B <-> C; C -> D; A @-@ E; E @-- F; alone")
requires_pgmpy = pytest.mark.skipif(
    sys.version_info >= (3, 15), reason="pgmpy 1.1 has no build for Python 3.15"
)


def test_networkx_round_trip():
    for graph in (CPDAG, PAG, eq.Graph.parse("A -> B; A <-> B")):
        assert formats.from_networkx(formats.to_networkx(graph)) == graph
    network = formats.to_networkx(CPDAG)
    assert network.has_edge("E", "f g")
    assert network.has_edge("f g", "E")
    assert formats.from_networkx(nx.path_graph(3)) == eq.Graph.parse("0 -- 1 -- 2")
    with pytest.raises(eq.InputError, match="cycle"):
        formats.from_networkx(nx.DiGraph([(0, 1), (1, 0)]))


def test_causal_learn_cpdag_matches():
    from causallearn.utils.DAG2CPDAG import dag2cpdag

    for seed in range(8):
        dag = random_dag(7, 2, seed)
        expected = eq.EquivalenceClass.of(dag).graph
        assert formats.from_causal_learn(dag2cpdag(formats.to_causal_learn(dag))) == expected


@requires_pgmpy
def test_pgmpy_cpdag_matches():
    for seed in range(8):
        dag = random_dag(7, 2, seed)
        expected = eq.EquivalenceClass.of(dag).graph
        assert formats.from_pgmpy(formats.to_pgmpy(dag).to_pdag()) == expected
    assert formats.from_pgmpy(formats.to_pgmpy(CPDAG)) == CPDAG


def test_causal_learn_round_trip_preserves_marks():
    general_graph = formats.to_causal_learn(PAG, PAG.nodes[::-1])
    assert {"A o-> B", "C --> D"} < set(map(str, general_graph.get_graph_edges()))
    assert formats.from_causal_learn(general_graph) == PAG
    assert eq.read_graph(str(general_graph)) == PAG


def test_dowhy_export_rejects_undirected_edges():
    with pytest.raises(eq.InputError, match="between E and f g"):
        formats.to_dowhy(CPDAG)
    with pytest.raises(eq.InputError, match="between E and f g"):
        formats.graph_text(CPDAG, "gml")


def test_gml_round_trips_through_networkx(tmp_path):
    """DoWhy 0.14 reads a GML file with `nx.DiGraph(nx.read_gml(path))`."""
    names = ["z 1", 'say "no"', "R&amp;D", "größe", "two\nlines", "] # [", "7", "isolated"]
    dag = eq.Graph(names, [(names[0], name) for name in names[1:-1]])
    eq.write_graph(dag, tmp_path / "dag.gml")
    for network in (nx.read_gml(tmp_path / "dag.gml"), formats.to_dowhy(dag)):
        assert network.is_directed()
        assert (set(network.nodes), set(network.edges)) == (set(names), dag.directed)


@pytest.mark.parametrize("name", ["()", "[]"])
def test_gml_rejects_sequence_literal_names(name):
    with pytest.raises(eq.InputError, match="GML"):
        formats.graph_text(eq.Graph([name, "B"], [(name, "B")]), "gml")


@requires_pgmpy
def test_from_pgmpy_preserves_mag_marks():
    from pgmpy import base

    graph = eq.formats.from_pgmpy(base.MAG([("A", "B", "-", ">"), ("B", "C", ">", ">")]))
    assert (graph.edges, graph.kind) == (eq.Graph.parse("A -> B <-> C").edges, "mag")
