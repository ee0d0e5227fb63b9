"""Error rates of `check_graph` under each data model and design, and its speed against pgmpy.

Each case checks the true DAG, and the DAG without one clear edge: a random one among those whose
partial correlation with their effect, given its other parents, is at least `MIN_CLEAR_STRENGTH`.
"""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass import simulate
from equiclass.graphs.unrolled import split_lagged_name, unroll_graph

NODE_COUNT, DEGREE, ROW_COUNT = 8, 2.5, 2000
MIN_CLEAR_STRENGTH = 0.2
MISSING_FRACTION = 0.1


class Case(NamedTuple):
    dag: eq.Graph
    data: dict
    options: dict
    removed_edge: tuple | None = None


def simulate_rows(kind, dag, seed):
    return Case(dag, simulate.simulate(dag, ROW_COUNT, kind, seed).data, {})


def simulate_ranks(dag, seed):
    case = simulate_rows("continuous", dag, seed)
    return case._replace(data={name: np.exp(column) for name, column in case.data.items()})


def simulate_missing(simulate_case, dag, seed):
    case, rng = simulate_case(dag, seed), np.random.default_rng([seed, 1])
    for name in dag.nodes:
        column = case.data[name]
        is_missing = rng.random(len(column)) < MISSING_FRACTION
        case.data[name] = np.where(is_missing, np.nan, column)
    return case


def simulate_groups(dag, seed, **options):
    data = simulate.simulate_groups(dag, 100, 20, seed=seed, **options).data
    return Case(dag, data, {"group": "group"})


def simulate_experiments(kind, dag, seed):
    data, _, targets, _ = simulate.simulate_experiments(dag, 3, ROW_COUNT // 4, kind, seed)
    return Case(dag, data, {"experiment": "experiment", "targets": targets})


def simulate_series(unit_count, dag, seed):
    data, dag, lagged = simulate.simulate_series(dag, ROW_COUNT // unit_count, 2, unit_count, seed)
    options = {"time": "time", "lags": 2} | ({"group": "unit"} if unit_count > 1 else {})
    return Case(unroll_graph(dag, lagged), data, options)


def build_terms(case, node):
    """Return the indicators of a categorical node, and otherwise its ranks or lagged values."""
    name, lag = split_lagged_name(node)
    column = np.roll(case.data[name], lag).astype(float)
    if lag:
        column[case.data["time"] < lag] = np.nan
    levels = np.unique(column[~np.isnan(column)])
    if len(levels) <= 3:
        return np.where(np.isnan(column[:, None]), np.nan, column[:, None] == levels[1:])
    return np.log(column[:, None]) if levels[0] > 0 else column[:, None]


def compute_strength(case, parent, child):
    """Return the largest canonical partial correlation of an edge, without using equiclass."""
    blocks = [build_terms(case, v) for v in (parent, child, *case.dag.parents(child) - {parent})]
    labels = case.data.get(case.options.get("group"), np.zeros(len(blocks[0]), int))
    is_complete = ~np.isnan(np.hstack(blocks)).any(1)
    _, codes = np.unique(labels[is_complete], return_inverse=True)
    values = np.hstack(blocks)[is_complete]
    means = np.array([np.bincount(codes, column) / np.bincount(codes) for column in values.T])
    offsets = np.cumsum([block.shape[1] for block in blocks[:2]])
    *pair, design = np.hsplit(values - means.T[codes], offsets)
    bases = [np.linalg.qr(block - design @ np.linalg.lstsq(design, block)[0])[0] for block in pair]
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False).max(initial=0)


def build_case(simulate_case, seed):
    case = simulate_case(simulate.random_dag(NODE_COUNT, DEGREE, seed), seed)
    edges = sorted(case.dag.directed)
    for index in np.random.default_rng([seed, 2]).permutation(len(edges)):
        if compute_strength(case, *edges[index]) >= MIN_CLEAR_STRENGTH:
            return case._replace(removed_edge=edges[index])
    return case


def remove_edge(dag, edge):
    return eq.Graph(dag.nodes, dag.directed - {edge})


def check_both_graphs(case):
    graphs = [case.dag, *([remove_edge(case.dag, case.removed_edge)] if case.removed_edge else [])]
    return [eq.check_graph(graph, case.data, **case.options) for graph in graphs]


def compute_error_rates(case, checks):
    metrics = {"true DAG rejected": checks[0].is_rejected}
    for check in checks[1:]:
        first_pairs = [{repair.a, repair.b} for repair in check.repairs[:1]]
        metrics["wrong DAG rejected"] = check.is_rejected
        metrics["pair restored"] = first_pairs == [set(case.removed_edge)]
    return metrics


def build_speed_case(seed):
    dag = simulate.random_dag(30, 3, seed)
    data = simulate.simulate(dag, 5000, seed=seed).data
    return Case(remove_edge(dag, min(dag.directed)), data, {})


def prepare_pgmpy(case):
    import pandas

    claims = [
        (a, b, sorted(case.dag.parents(a) | case.dag.parents(b)))
        for a, b in combinations(case.dag.nodes, 2)
        if not case.dag.adjacent(a, b)
    ]
    return pandas.DataFrame(case.data), claims


def run_pgmpy(prepared):
    """Run the same tests, without effect sizes or repairs."""
    from pgmpy.ci_tests import FisherZ

    frame, claims = prepared
    test = FisherZ(frame)
    return [test.run_test(*claim) for claim in claims]


MODEL_SIMULATORS = {
    "gaussian": partial(simulate_rows, "continuous"),
    "rank": simulate_ranks,
    "nonlinear": partial(simulate_rows, "nonlinear"),
    "categorical": partial(simulate_rows, "categorical"),
    "mixed": partial(simulate_rows, "mixed"),
}
SIMULATORS = {
    **MODEL_SIMULATORS,
    **{
        f"{name}, missing values": partial(simulate_missing, simulate_case)
        for name, simulate_case in MODEL_SIMULATORS.items()
    },
    "groups, random intercepts": partial(simulate_groups, aspects=["level"]),
    "groups, random slopes and noise": simulate_groups,
    "groups, categorical": partial(simulate_groups, kind="categorical"),
    "experiments": partial(simulate_experiments, "continuous"),
    "experiments, categorical": partial(simulate_experiments, "categorical"),
    "time series": partial(simulate_series, 1),
    **{
        f"panel, {unit_count} units": partial(simulate_series, unit_count)
        for unit_count in (5, 40, 200, 400)
    },
}
WORKLOADS = [
    Workload(
        name,
        partial(build_case, simulate_case),
        {EQUICLASS_LABEL: Implementation(check_both_graphs)},
        compute_error_rates,
        seed_count={"gaussian": 800, "rank": 800, "experiments": 480}.get(name, 80),
    )
    for name, simulate_case in SIMULATORS.items()
]
EXTRA_WORKLOADS = [
    Workload(
        "30 variables, 5,000 rows, one edge missing",
        build_speed_case,
        {
            EQUICLASS_LABEL: Implementation(lambda case: eq.check_graph(case.dag, case.data)),
            "pgmpy": Implementation(run_pgmpy, prepare_pgmpy),
        },
        seed_count=5,
        is_timed=True,
    ),
]
