"""The d-separation oracle, compared with networkx."""

from itertools import combinations

import networkx as nx
import pytest
from oracles import generate_random_dag

from equiclass import Graph, InputError
from equiclass.ci_tests.oracle import build_oracle_test
from equiclass.scores.query import allocate_query, evaluate_query


@pytest.mark.parametrize("seed", range(10))
def test_oracle_matches_networkx(seed):
    dag = generate_random_dag(seed, 8, 0.35)
    reference_graph = nx.DiGraph(dag.directed)
    reference_graph.add_nodes_from(dag.nodes)
    test, names = build_oracle_test(dag, latent=["v0"], selected=["v1"]), dag.nodes[2:]
    assert test.node_count == 6
    subsets = [subset for set_size in range(3) for subset in combinations(range(6), set_size)]
    for conditioning_set in subsets:
        node, *candidates = (v for v in range(6) if v not in conditioning_set)
        _, log_p_values = evaluate_query(
            test.callback, allocate_query(6), node, conditioning_set, candidates
        )
        for candidate, log_p in zip(candidates, log_p_values):
            z = {"v1", *(names[v] for v in conditioning_set)}
            assert (log_p == 0) == nx.is_d_separator(
                reference_graph, names[node], names[candidate], z
            )


def test_oracle_treats_bidirected_edge_as_latent_confounder():
    test = build_oracle_test(Graph.parse("A <-> B <-> C"))
    assert evaluate_query(test.callback, allocate_query(3), 0, [], [2])[1] == 0
    assert evaluate_query(test.callback, allocate_query(3), 0, [1], [2])[1] < 0


def test_oracle_rejects_undirected_edge():
    with pytest.raises(InputError) as error:
        build_oracle_test(Graph.parse("A -- B <-> C"))
    assert error.value.parameter == "graph"
