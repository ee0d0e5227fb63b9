"""`discover` on non-Gaussian or incomplete tables. Real tables are in EQUICLASS_DATA."""

import os
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

import equiclass as eq
from benchmarks.cases import build_missingness_transform, simulate_transformed_case, wrap_equiclass
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload


def count_edge_errors(case, graph):
    true_graph = eq.EquivalenceClass.of(case.dag).graph
    estimated, expected = (
        {frozenset(edge[:2]) for edge in cpdag.edges} for cpdag in (graph, true_graph)
    )
    shd = eq.compare(graph, true_graph).shd
    return {
        "SHD": shd,
        "false positive edges": len(estimated - expected),
        "false negative edges": len(expected - estimated),
    }


def build_workload(
    name,
    kind,
    node_count,
    row_count,
    alternatives,
    transform=lambda matrix, _: matrix,
    seed_count=10,
):
    build_case = partial(simulate_transformed_case, transform, node_count, 3, row_count, kind)
    return Workload(
        f"{name} {node_count} / 3 / {row_count:,}",
        build_case,
        {EQUICLASS_LABEL: wrap_equiclass()} | alternatives,
        count_edge_errors,
        seed_count=seed_count,
    )


GAUSSIAN = {"model gaussian": wrap_equiclass(model="gaussian")}
PC = {"method pc": wrap_equiclass(method="pc")}
WORKLOADS = [
    build_workload("log-normal", "continuous", 20, 5000, {}, lambda matrix, _: np.exp(matrix)),
    build_workload("nonlinear", "nonlinear", 20, 5000, {}),
    build_workload("mixed", "mixed", 20, 5000, {}),
    build_workload("Gaussian", "continuous", 20, 5000, {}),
    build_workload(
        "Gaussian, 20% missing values", "continuous", 20, 5000, {}, build_missingness_transform(0.2)
    ),
    build_workload("categorical", "categorical", 20, 5000, {}),
    build_workload(
        "categorical, 20% missing values",
        "categorical",
        20,
        5000,
        {},
        build_missingness_transform(0.2),
        seed_count=28,
    ),
]
EXTRA_WORKLOADS = [
    build_workload("Gaussian", "continuous", 100, 5000, GAUSSIAN),
    build_workload("nonlinear", "nonlinear", 20, 50_000, GAUSSIAN | PC),
    build_workload("mixed", "mixed", 20, 2000, PC),
]


def load_real_case(table_path, condition_column, condition, graph_path, _):
    read_csv = import_module("pandas").read_csv
    frame = read_csv(table_path)
    true_edges = set(read_csv(graph_path).itertuples(index=False, name=None))
    columns = sorted(set().union(*true_edges))
    return frame.loc[frame[condition_column] == condition, columns], true_edges


def compute_precision_recall(case, graph):
    """Return edge precision and recall; an undirected edge on a true adjacency counts 0.5."""
    true_edges = case[1]
    undirected_match_count = sum(
        (a, b) in true_edges or (b, a) in true_edges for a, b in graph.undirected
    )
    true_positives = len(graph.directed & true_edges) + undirected_match_count / 2
    return {
        "precision": true_positives / len(graph.edges),
        "recall": true_positives / len(true_edges),
    }


def build_real_workload(name, table_file, condition_column, condition, graph_file):
    implementations = {
        EQUICLASS_LABEL: Implementation(lambda case: eq.discover(case[0]).graph),
        "best class": Implementation(lambda case: eq.discover(case[0]).equivalence_class.graph),
        "model gaussian": Implementation(lambda case: eq.discover(case[0], model="gaussian").graph),
    }
    build_case = partial(
        load_real_case,
        Path(root, name, table_file),
        condition_column,
        condition,
        Path(root, name, graph_file),
    )
    return Workload(f"{name}, {condition}", build_case, implementations, compute_precision_recall)


if root := os.environ.get("EQUICLASS_DATA"):
    CHAMBERS_FILE = "lt_interventions_standard_v1.csv.gz"
    WORKLOADS += [
        build_real_workload(
            "chambers", CHAMBERS_FILE, "environment", "uniform_reference", "graph_20.csv"
        ),
        build_real_workload("sachs", "sachs.csv", "condition", "cd3cd28", "graph_18.csv"),
    ]
