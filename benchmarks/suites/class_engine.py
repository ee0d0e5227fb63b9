"""Counting, enumeration, sampling, d-separation and essential graphs.

Each implementation starts from its own prebuilt graph object; cliquepicking takes a list of arcs.
"""

import sys
from collections import deque
from functools import partial
from importlib import import_module
from unittest.mock import MagicMock

import numpy as np

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate import random_dag

D_CONNECTION_RULES = """
EDGES --> <--
SETS X, Z
START <-- AT X
OUTPUT ...

--> | <-- | current in Z
... | ... | current not in Z
"""


def generate_chordal_graph(node_count, retention_probability, seed):
    """Return a random chordal graph as (node_count, edges).

    Each new node is joined to each member of an earlier clique with `retention_probability`.
    """
    rng = np.random.default_rng(seed)
    labels, cliques, edges = rng.permutation(node_count).tolist(), [[0]], []
    for node in range(1, node_count):
        first_index = 0 if retention_probability < 0.9 else node * 9 // 10
        base_clique = cliques[rng.integers(first_index, node)]
        retained = [member for member in base_clique if rng.random() < retention_probability]
        neighbours = retained or base_clique[-1:]
        edges += [(labels[member], labels[node]) for member in neighbours]
        cliques.append([*neighbours, node])
    return node_count, edges


def build_equiclass_graph(case):
    return eq.Graph(range(case[0]), undirected=case[1])


def build_arc_list(case):
    import_module("cliquepicking")
    return case[1] + [(b, a) for a, b in case[1]]


def compute_class_metrics(case, output):
    return {"edges": len(case[1])} | ({"DAGs": len(output)} if isinstance(output, list) else {})


def build_class_workload(operation, graph_name, seed_count):
    name, build_case = f"{operation}, {graph_name}", GRAPH_GENERATORS[graph_name]
    run_equiclass, run_peer = OPERATIONS[operation]
    implementations = {
        EQUICLASS_LABEL: Implementation(
            lambda graph: run_equiclass(eq.EquivalenceClass(graph)), build_equiclass_graph
        ),
        "cliquepicking": Implementation(
            lambda arcs: run_peer(sys.modules["cliquepicking"], arcs), build_arc_list
        ),
    }
    return Workload(
        name,
        build_case,
        implementations,
        compute_class_metrics,
        seed_count=seed_count,
        is_timed=True,
    )


def sample_with_cliquepicking(peer, arcs):
    sampler = peer.MecSampler(arcs)
    deque((sampler.sample_dag() for _ in range(1000)), 0)


def generate_queries(seed):
    rng, dag = np.random.default_rng(seed), random_dag(1000, 4, seed)
    queries = [rng.choice(1000, 2 + rng.integers(11), replace=False).tolist() for _ in range(1000)]
    return dag, queries


def get_edge_indices(dag):
    return [tuple(dag.labelled_skeleton.get_indices(edge)) for edge in dag.directed]


def prepare_equiclass_queries(case):
    dag, queries = case
    named_queries = map(dag.labelled_skeleton.get_names, queries)
    return dag, [(x, y, conditioning_set) for x, y, *conditioning_set in named_queries]


def prepare_cifly_queries(case):
    dag, queries = case
    cifly = import_module("ciflypy")
    table = cifly.Ruletable(D_CONNECTION_RULES, table_as_string=True)
    graph = cifly.Graph({"-->": get_edge_indices(dag)}, table)
    cifly_queries = [({"X": x, "Z": conditioning_set}, y) for x, y, *conditioning_set in queries]
    return cifly.reach, graph, table, cifly_queries


def run_cifly_queries(prepared):
    reach, graph, table, queries = prepared
    return [y not in reach(graph, sets, table) for sets, y in queries]


def build_graphical_models_dag(dag):
    # Mock the imports of graphical_models that DAG.cpdag does not use.
    for module_name in (
        "xgboost",
        "pgmpy",
        "pgmpy.models",
        "pgmpy.factors.discrete",
        "pgmpy.inference",
    ):
        sys.modules.setdefault(module_name, MagicMock())
    while True:
        try:
            return import_module("graphical_models").DAG(
                set(range(len(dag.nodes))), set(get_edge_indices(dag))
            )
        except ModuleNotFoundError as error:
            if error.name == "graphical_models":
                raise
            sys.modules[error.name] = MagicMock()


GRAPH_GENERATORS = {
    "4,000 nodes, sparse": partial(generate_chordal_graph, 4000, 0.62),
    "4,000 nodes, dense": partial(generate_chordal_graph, 4000, 0.995),
    "16 nodes, dense": partial(generate_chordal_graph, 16, 0.89),
    "40 nodes": partial(generate_chordal_graph, 40, 0.55),
}
OPERATIONS = {
    "count": (lambda mec: mec.size, lambda peer, arcs: peer.mec_size(arcs)),
    "sample 1,000": (lambda mec: deque(mec.sample(1000), 0), sample_with_cliquepicking),
    "list": (list, lambda peer, arcs: peer.mec_list_dags(arcs)),
}

EXTRA_WORKLOADS = [
    build_class_workload("count", "4,000 nodes, sparse", 5),
    build_class_workload("sample 1,000", "4,000 nodes, dense", 1),
    build_class_workload("list", "40 nodes", 3),
]
WORKLOADS = [
    build_class_workload("count", "4,000 nodes, dense", 5),
    build_class_workload("sample 1,000", "4,000 nodes, sparse", 2),
    build_class_workload("list", "16 nodes, dense", 3),
    Workload(
        "1,000 d-separations, 1,000 nodes",
        generate_queries,
        {
            EQUICLASS_LABEL: Implementation(
                lambda prepared: [prepared[0].d_separated(*q) for q in prepared[1]],
                prepare_equiclass_queries,
            ),
            "ciflypy": Implementation(run_cifly_queries, prepare_cifly_queries),
        },
        lambda _, results: {"separated": sum(results)},
        seed_count=5,
        is_timed=True,
    ),
    Workload(
        "DAG to CPDAG, 10,000 nodes",
        partial(random_dag, 10_000, 4),
        {
            EQUICLASS_LABEL: Implementation(
                lambda dag: eq.EquivalenceClass.of(dag).graph,
                parse_result=lambda _, cpdag: cpdag.undirected,
            ),
            "graphical-models": Implementation(
                lambda dag: dag.cpdag(), build_graphical_models_dag, lambda _, cpdag: cpdag.edges
            ),
        },
        lambda _, edges: {"undirected": len(edges)},
        seed_count=5,
        is_timed=True,
    ),
]
