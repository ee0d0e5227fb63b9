"""`discover` on extreme tables: size, density, hubs, levels, types and missing values."""

from functools import partial
from importlib import import_module
from itertools import pairwise

import numpy as np

import equiclass as eq
from benchmarks.cases import (
    BenchmarkCase,
    build_graph_from_tails,
    build_missingness_transform,
    compute_shd,
    format_case_name,
    simulate_case,
    simulate_transformed_case,
    wrap_andrey,
    wrap_equiclass,
    wrap_flop,
)
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate import random_dag, simulate
from equiclass.simulate.independent import iter_families, sample_levels


def build_matrix_case(data, dag):
    return BenchmarkCase(np.column_stack([data[f"X{i}"] for i in range(len(data))]), dag)


def simulate_hub_case(node_count, hub_count, row_count, seed):
    """Return a case with a chain of `hub_count` hubs; each other node has one hub parent."""
    rng = np.random.default_rng(seed)
    names = [f"X{i}" for i in rng.permutation(node_count)]
    directed_edges = [
        (names[min(i - 1, rng.integers(hub_count))], names[i]) for i in range(hub_count, node_count)
    ]
    directed_edges += pairwise(names[:hub_count])
    return build_matrix_case(*simulate(eq.Graph(names, directed_edges), row_count, seed=seed))


def simulate_multilevel_case(node_count, level_count, row_count, seed):
    rng, dag, data = np.random.default_rng(seed), random_dag(node_count, 2, seed), {}
    for node, parents in iter_families(dag):
        logits = rng.normal(0, 0.5, (1, level_count)).repeat(row_count, 0)
        for parent in parents:
            logits += rng.normal(size=(level_count, level_count))[data[parent]]
        data[node] = sample_levels(np.exp(logits) / np.exp(logits).sum(1, keepdims=True), rng)
    return build_matrix_case(data, dag)


def discover_as_categorical(case):
    types = dict.fromkeys(case.dag.nodes, "categorical")
    return eq.discover(case.matrix, types=types).graph


def add_preprocessing(implementation, preprocess):
    """Return `implementation` with `preprocess` applied to its input and timed with it."""
    return implementation._replace(
        run=lambda case: implementation.run(case._replace(matrix=preprocess(case.matrix)))
    )


def compute_normal_scores(matrix):
    ranks = matrix.argsort(0).argsort(0)
    return import_module("scipy.special").ndtri((ranks + 0.5) / len(matrix))


def drop_incomplete_rows(matrix):
    return matrix[~np.isnan(matrix).any(1)]


def run_missing_value_pc(case):
    pc = import_module("causallearn.search.ConstraintBased.PC").pc
    return pc(case.matrix, 0.01, "mv_fisherz", show_progress=False).G.graph


FLOP = {"FLOP": wrap_flop(0), "FLOP, 20 restarts": wrap_flop(20)}
XGES = {"andrey XGES, penalty 4": wrap_andrey("xges", lambda_value=4)}
LOW_PENALTY_XGES = {"andrey XGES, penalty 2": wrap_andrey("xges", lambda_value=2)}
CATEGORICAL_PEERS = {"andrey GES": wrap_andrey("ges", score_func="local_score_BIC_categorical")}
MIXED_PEERS = {
    f"andrey GES, {name}": wrap_andrey("ges", score_func=f"local_score_{name}")
    for name in ("degen_gauss", "cond_gauss")
}
RANK_PEERS = {"FLOP on ranks, 20 restarts": add_preprocessing(wrap_flop(20), compute_normal_scores)}
NONLINEAR_PEERS = {"andrey PC, RCoT": wrap_andrey("pc", alpha=0.01, indep_test="rcot")}
MISSING_DATA_PEERS = {
    "FLOP on complete rows, 20 restarts": add_preprocessing(wrap_flop(20), drop_incomplete_rows),
    "causal-learn PC, test-wise deletion": Implementation(
        run_missing_value_pc, parse_result=lambda _, marks: build_graph_from_tails(marks == -1)
    ),
}


def build_workload(name, build_case, peers, seed_count=5, baseline=None):
    return Workload(
        name,
        build_case,
        {EQUICLASS_LABEL: baseline or wrap_equiclass()} | peers,
        compute_shd,
        seed_count=seed_count,
        is_timed=True,
    )


def build_simulated_workload(
    node_count, degree, row_count, peers, seed_count=5, kind="continuous", shape="random"
):
    name = format_case_name(kind, node_count, degree, row_count, shape)
    build_case = partial(simulate_case, node_count, degree, row_count, kind, shape=shape)
    return build_workload(name, build_case, peers, seed_count)


def build_transformed_workload(name, transform, node_count, row_count, peers):
    build_case = partial(
        simulate_transformed_case, transform, node_count, 3, row_count, "continuous"
    )
    return build_workload(f"{name} {node_count} / 3 / {row_count:,}", build_case, peers)


WORKLOADS = [
    build_simulated_workload(30, 3, 100, FLOP, 20),
    build_simulated_workload(20, 3, 2000, MIXED_PEERS, kind="mixed"),
    build_simulated_workload(60, 20, 2000, FLOP, 2),
]
EXTRA_WORKLOADS = [
    build_simulated_workload(5, 2, 200, FLOP, 100),
    build_simulated_workload(15, 14, 5000, FLOP, 10),
    build_simulated_workload(30, 3, 500_000, FLOP),
    build_simulated_workload(100, 8, 2000, FLOP, shape="scale-free"),
    build_simulated_workload(1000, 2, 1000, XGES, shape="scale-free"),
    build_simulated_workload(200, 3, 60, {"FLOP": wrap_flop(0)} | XGES | LOW_PENALTY_XGES),
    build_simulated_workload(2000, 2, 200, XGES, 2),
    build_workload(
        "one hub 300 / 2,000",
        partial(simulate_hub_case, 300, 1, 2000),
        {"FLOP": wrap_flop(0)} | XGES,
        3,
    ),
    build_workload(
        "ten hubs 300 / 2,000",
        partial(simulate_hub_case, 300, 10, 2000),
        {"FLOP": wrap_flop(0)} | XGES,
        3,
    ),
    build_simulated_workload(8, 2, 300, CATEGORICAL_PEERS, 50, "categorical"),
    build_simulated_workload(500, 2, 2000, CATEGORICAL_PEERS, 2, "categorical"),
    *(
        build_workload(
            f"{level_count} levels 20 / 2 / {row_count:,}",
            partial(simulate_multilevel_case, 20, level_count, row_count),
            {"andrey GES": wrap_andrey("ges", score_func="local_score_BIC_categorical")},
            baseline=Implementation(discover_as_categorical),
        )
        for level_count, row_count in ((10, 20_000), (40, 100_000))
    ),
    build_simulated_workload(100, 3, 5000, MIXED_PEERS, 3, "mixed"),
    build_simulated_workload(20, 3, 2000, NONLINEAR_PEERS, 3, "nonlinear"),
    build_transformed_workload(
        "log-normal", lambda matrix, _: np.exp(matrix), 20, 2000, RANK_PEERS
    ),
    build_transformed_workload(
        "log-normal", lambda matrix, _: np.exp(matrix), 100, 5000, RANK_PEERS
    ),
    build_transformed_workload(
        "10% missing values", build_missingness_transform(0.1), 20, 2000, MISSING_DATA_PEERS
    ),
    build_transformed_workload(
        "10% missing values", build_missingness_transform(0.1), 100, 5000, MISSING_DATA_PEERS
    ),
    build_workload(
        "mixed with 10% missing values 100 / 3 / 20,000",
        partial(
            simulate_transformed_case, build_missingness_transform(0.1), 100, 3, 20_000, "mixed"
        ),
        {},
        2,
    ),
]
