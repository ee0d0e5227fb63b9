"""`discover` on interventional data, against GIES. Real tables are in EQUICLASS_DATA."""

import csv
import os
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

import equiclass as eq
from benchmarks.cases import build_graph_from_tails
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate import random_dag
from equiclass.simulate.experiments import EXPERIMENT_COLUMN, simulate_experiments


class ExperimentCase(NamedTuple):
    """Interventional data. Column i of `matrix` is node Xi; `mask` marks intervened cells."""

    matrix: np.ndarray
    mask: np.ndarray
    data: dict
    dag: eq.Graph
    targets: dict


def simulate_case(node_count, experiment_count, seed):
    data, dag, targets, _ = simulate_experiments(
        random_dag(node_count, 4, seed),
        experiment_count,
        seed=seed,
        control_rows=2000,
        intervention="hard",
    )
    names = [f"X{i}" for i in range(node_count)]
    labels, codes = np.unique(data[EXPERIMENT_COLUMN], return_inverse=True)
    mask = np.array([np.isin(names, targets[label]) for label in labels])[codes]
    return ExperimentCase(np.column_stack([data[name] for name in names]), mask, data, dag, targets)


def wrap_equiclass(**options):
    discover = partial(eq.discover, experiment=EXPERIMENT_COLUMN, **options)
    return Implementation(lambda case: discover(case.data, targets=case.targets).graph)


def compute_shd(case, graph):
    return {"SHD": eq.compare(graph, eq.EquivalenceClass.of(case.dag, case.targets).graph).shd}


def wrap_gies(penalty):
    return Implementation(
        lambda case: import_module("andrey").gies(case.matrix, case.mask, lambda_value=penalty),
        parse_result=lambda _, result: build_graph_from_tails(result.structure.to_numpy() == 1),
    )


IMPLEMENTATIONS = {
    EQUICLASS_LABEL: wrap_equiclass(method="ges", intervention="hard", trust_targets=True),
    f"{EQUICLASS_LABEL} GES, checking shifts": wrap_equiclass(method="ges"),
    f"{EQUICLASS_LABEL}, defaults": wrap_equiclass(),
    "andrey GIES": wrap_gies(1),
    "andrey GIES, penalty 2": wrap_gies(2),
}


def build_speed_workload(node_count, experiment_count, seed_count):
    return Workload(
        f"{node_count} variables, {experiment_count} experiments of 500 rows and 2,000 controls",
        partial(simulate_case, node_count, experiment_count),
        IMPLEMENTATIONS,
        compute_shd,
        seed_count=seed_count,
        is_timed=True,
    )


WORKLOADS = [build_speed_workload(100, 20, 10)]
EXTRA_WORKLOADS = [build_speed_workload(50, 10, 20), build_speed_workload(300, 20, 3)]


def simulate_off_target_case(kind, seed):
    dag = random_dag(20, 2, seed)
    return simulate_experiments(dag, 5, 500, kind, seed, control_rows=2000, off_target=0.2)


def simulate_drift_case(seed):
    dag = random_dag(20, 2, seed)
    return simulate_experiments(dag, 10, 800, seed=seed, off_target=0.1, drift=0.3)


def count_experiment_orientations(case, result):
    """Count the correct and incorrect edges that only the experiments orient."""
    explain_edge = result.equivalence_class.why
    directed_edges = {
        edge for edge in result.graph.directed if explain_edge(*edge).source == "experiment"
    }
    correct_count = len(directed_edges & case.dag.directed)
    return {
        "correct arrows": correct_count,
        "incorrect arrows": len(directed_edges) - correct_count,
    }


def count_edge_matches(true_edges, graph):
    pairs = set(map(frozenset, true_edges))
    return {
        "edges": len(graph.edges),
        "false positive edges": sum(frozenset(edge[:2]) not in pairs for edge in graph.edges),
        "arrows": len(graph.directed),
        "correct arrows": len(graph.directed & true_edges),
    }


def load_true_edges(path, _):
    with path.open() as file:
        return {(row["cause"], row["effect"]) for row in csv.DictReader(file)}


def build_real_workload(directory, table_file, column, targets_file, graph_file):
    """Return a workload on a real table, restricted to the columns in `graph_file`."""

    def run_discovery(true_edges, **options):
        columns = sorted(set().union(*true_edges))
        return eq.discover(
            directory / table_file, columns, None, column, directory / targets_file, **options
        ).graph

    hard_implementation = Implementation(partial(run_discovery, intervention="hard"))
    return Workload(
        directory.name,
        partial(load_true_edges, directory / graph_file),
        {
            EQUICLASS_LABEL: Implementation(run_discovery),
            f"{EQUICLASS_LABEL}, hard": hard_implementation,
        },
        count_edge_matches,
    )


def discover_task_a2(directory, _):
    """Run the light tunnel's task a2, in which a sensor's setting is a soft intervention on it."""
    with (directory / "task_a2_environments.csv").open() as file:
        targets = {row["environment"]: row["target_in_20"].split() for row in csv.DictReader(file)}
    return eq.discover(directory / "task_a2.csv.gz", None, None, "environment", targets).graph


WORKLOADS += [
    Workload(
        f"{kind}, with off-target shifts",
        partial(simulate_off_target_case, kind),
        {
            EQUICLASS_LABEL: wrap_equiclass(),
            f"{EQUICLASS_LABEL}, trusting targets": wrap_equiclass(trust_targets=True),
        },
        lambda case, graph: count_edge_matches(case.dag.directed, graph),
        seed_count=20,
    )
    for kind in ("continuous", "categorical")
]
WORKLOADS.append(
    Workload(
        "continuous, with drift",
        simulate_drift_case,
        {
            EQUICLASS_LABEL: Implementation(
                lambda case: eq.discover(case.data, None, None, EXPERIMENT_COLUMN, case.targets)
            )
        },
        count_experiment_orientations,
        seed_count=20,
    )
)
if root := os.environ.get("EQUICLASS_DATA"):
    SACHS_ARGUMENTS = "sachs.csv", "condition", "conditions.csv", "graph_18.csv"
    LIGHT_TUNNEL_ARGUMENTS = (
        "lt_interventions_standard_v1.csv.gz",
        "environment",
        "environments.csv",
        "graph_20.csv",
    )
    WORKLOADS += [
        build_real_workload(Path(root, "sachs"), *SACHS_ARGUMENTS),
        build_real_workload(Path(root, "chambers"), *LIGHT_TUNNEL_ARGUMENTS),
        Workload(
            "light tunnel, task a2",
            partial(load_true_edges, Path(root, "chambers", "graph_20.csv")),
            {EQUICLASS_LABEL: Implementation(partial(discover_task_a2, Path(root, "chambers")))},
            count_edge_matches,
            is_timed=True,
        ),
    ]
