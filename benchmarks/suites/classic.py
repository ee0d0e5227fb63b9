"""PC, GES and FCI, compared with the peers' implementations of the same algorithms.

Outputs are compared as lists of marked edges, since the peers' graphs can have cycles.
"""

from functools import partial

import numpy as np

import equiclass as eq
from benchmarks import cases
from benchmarks.cases import BenchmarkCase, simulate_case
from benchmarks.workload import EQUICLASS_LABEL, Workload
from equiclass.ci_tests.oracle import build_oracle_test
from equiclass.graphs.graph import EDGE_TYPES
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.jit.executor import TaskExecutor
from equiclass.search.ci_test_runner import ConstraintSearchOptions, IndependenceTester
from equiclass.search.fci import search_fci

ALPHA = 0.01
EXTRA_TABLE_CONFIGURATIONS = [
    ("continuous", 500, 4, 5000, 5),
    ("continuous", 1000, 2, 2000, 5),
    ("categorical", 37, 2.5, 20000, 10),
    ("categorical", 100, 3, 20000, 5),
]


def list_marked_edges(graph):
    return [(a, b, *EDGE_TYPES[edge_type]) for a, b, edge_type in graph.edges]


def wrap_equiclass(method, **options):
    return cases.wrap_equiclass(method=method, **options)._replace(
        parse_result=lambda _, result: list_marked_edges(result.fit.graph)
    )


def wrap_andrey(method, **options):
    def parse_result(_, result):
        matrix, marks_by_code = result.structure.to_numpy(), {1: TAIL, 2: ARROW, 3: CIRCLE}
        pairs = np.argwhere(np.triu(matrix))
        return [
            (f"X{i}", f"X{j}", marks_by_code[matrix[i, j]], marks_by_code[matrix[j, i]])
            for i, j in pairs
        ]

    return cases.wrap_andrey(method, **options)._replace(parse_result=parse_result)


def wrap_tetrad(method, **options):
    def parse_result(_, result):
        marks_by_symbol = {"-": TAIL, "<": ARROW, ">": ARROW}
        lines = map(str.split, result[0]["edges"])
        return [
            (a, b, marks_by_symbol[edge[0]], marks_by_symbol[edge[-1]]) for a, edge, b, *_ in lines
        ]

    return cases.wrap_tetrad(method, **options)._replace(parse_result=parse_result)


def compute_shd(edges, true_graph):
    estimated, expected = (
        {(a, b, x, y) if a < b else (b, a, y, x) for a, b, x, y in edge_list}
        for edge_list in (edges, list_marked_edges(true_graph))
    )
    return {"SHD": len({edge[:2] for edge in estimated ^ expected})}


def compute_cpdag_shd(case, edges):
    return compute_shd(edges, eq.EquivalenceClass.of(case.dag).graph)


def build_pc_peers(kind, node_count):
    test = "fisherz" if kind == "continuous" else "gsq"
    peers = {
        f"{EQUICLASS_LABEL}, certainty=0": wrap_equiclass("pc", certainty=0),
        "andrey PC": wrap_andrey("pc", alpha=ALPHA, indep_test=test),
    }
    if kind == "continuous" and node_count <= 20:
        peers["tetrad-port PC"] = wrap_tetrad("pc", alpha=ALPHA)
    return peers


def build_ges_peers(kind, node_count):
    if kind == "categorical":
        return {"andrey GES": wrap_andrey("ges", score_func="local_score_BIC_categorical")}
    peers = {"andrey XGES, penalty 4": wrap_andrey("xges", lambda_value=4)}
    if node_count <= 20:
        peers["andrey GES, penalty 2"] = wrap_andrey("ges", lambda_value=2)
        peers["tetrad-port FGES"] = wrap_tetrad("fges", penalty_discount=2.0)
    return peers


def build_cpdag_workload(method, build_peers, kind, node_count, degree, row_count, seed_count):
    name = f"{method.upper()}, {kind} {node_count:,} / {degree} / {row_count:,}"
    build_case = partial(simulate_case, node_count, degree, row_count, kind)
    return Workload(
        name,
        build_case,
        {EQUICLASS_LABEL: wrap_equiclass(method)} | build_peers(kind, node_count),
        compute_cpdag_shd,
        seed_count=seed_count,
        is_timed=True,
    )


def simulate_latent_case(node_count, latent_count, degree, row_count, seed):
    """Return a case without its last `latent_count` columns; `dag` holds the oracle PAG."""
    matrix, dag = simulate_case(node_count + latent_count, degree, row_count, "continuous", seed)
    latent = [f"X{i}" for i in range(node_count, node_count + latent_count)]
    names = tuple(name for name in dag.nodes if name not in latent)
    oracle = build_oracle_test(dag, latent)
    tester = IndependenceTester(oracle, names, ConstraintSearchOptions(), TaskExecutor(1))
    true_graph = search_fci(tester).graph
    return BenchmarkCase(np.ascontiguousarray(matrix[:, :node_count]), true_graph)


def build_fci_workload(node_count, latent_count, degree, row_count, seed_count):
    return Workload(
        f"FCI, {node_count} and {latent_count} hidden / {degree} / {row_count:,}",
        partial(simulate_latent_case, node_count, latent_count, degree, row_count),
        {EQUICLASS_LABEL: wrap_equiclass("fci"), "andrey FCI": wrap_andrey("fci", alpha=ALPHA)},
        lambda case, edges: compute_shd(edges, case.dag),
        seed_count=seed_count,
        is_timed=True,
    )


build_pc_workload = partial(build_cpdag_workload, "pc", build_pc_peers)
build_ges_workload = partial(build_cpdag_workload, "ges", build_ges_peers)
WORKLOADS = [
    build_pc_workload("continuous", 10, 3, 500, 200),
    build_pc_workload("continuous", 20, 4, 1000, 100),
    build_pc_workload("continuous", 100, 4, 5000, 10),
    build_pc_workload("continuous", 300, 4, 5000, 5),
    build_ges_workload("continuous", 50, 8, 1000, 3),
    build_ges_workload("continuous", 100, 4, 5000, 5),
    build_fci_workload(100, 10, 3, 5000, 5),
]
EXTRA_WORKLOADS = [
    *(build_pc_workload(*table) for table in EXTRA_TABLE_CONFIGURATIONS),
    build_ges_workload("continuous", 20, 4, 1000, 100),
    *(build_ges_workload(*table) for table in EXTRA_TABLE_CONFIGURATIONS),
    build_fci_workload(20, 0, 4, 1000, 50),
    build_fci_workload(20, 3, 3, 1000, 50),
    build_fci_workload(100, 0, 4, 5000, 10),
]
