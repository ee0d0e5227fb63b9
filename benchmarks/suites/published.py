"""Published networks, real grouped tables and call graphs, from the directory EQUICLASS_DATA."""

import csv
import gzip
import json
import os
import re
from functools import partial
from pathlib import Path

import numpy as np

import equiclass as eq
from benchmarks.cases import (
    BenchmarkCase,
    build_graph_from_tails,
    compute_shd,
    wrap_andrey,
    wrap_equiclass,
    wrap_flop,
)
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate.independent import iter_families, sample_levels


def build_shuffled_case(columns, dag, rng):
    """Return a case whose nodes are renamed X0, X1, ... in random order."""
    order = rng.permutation(dag.nodes).tolist()
    new_names = {node: f"X{i}" for i, node in enumerate(order)}
    renamed = eq.Graph(new_names.values(), [(new_names[a], new_names[b]) for a, b in dag.directed])
    return BenchmarkCase(np.column_stack([columns[node] for node in order]), renamed)


def sample_gaussian(path, row_count, rng):
    network = json.loads(path.read_text())
    dag, columns = eq.Graph(network["nodes"], map(tuple, network["arcs"])), {}
    for node, parents in iter_families(dag):
        mechanism = network["cpds"][node]
        columns[node] = rng.normal(0, mechanism["variance"][0] ** 0.5, row_count)
        for parent in parents:
            columns[node] += mechanism["coefficients"][parent][0] * columns[parent]
    return {node: (column - column.mean()) / column.std() for node, column in columns.items()}, dag


def sample_bif(path, row_count, rng):
    text = (gzip.open if path.suffix == ".gz" else open)(path, "rt").read()
    split_fields = re.compile(r"\s*[,|]\s*").split
    declared = re.findall(r"variable (\S+) \{[^{]*\{\s*([^}]*?)\s*\}", text)
    levels, tables = {node: split_fields(states) for node, states in declared}, {}
    for head, body in re.findall(r"probability \(\s*([^)]*?)\s*\) \{([^}]*)\}", text):
        node, *parents = split_fields(head)
        table = np.zeros([len(levels[v]) for v in (*parents, node)])
        for parent_levels, probabilities in re.findall(r"(?:\(([^)]*)\)|table)\s*([^;]*);", body):
            index = tuple(
                levels[v].index(level) for v, level in zip(parents, split_fields(parent_levels))
            )
            table[index] = list(map(float, split_fields(probabilities)))
        tables[node] = parents, table
    dag, columns = eq.Graph(levels, [(v, node) for node in tables for v in tables[node][0]]), {}
    for node, _ in iter_families(dag):
        parents, table = tables[node]
        probabilities = table[tuple(columns[v] for v in parents)]
        columns[node] = sample_levels(
            np.broadcast_to(probabilities, (row_count, table.shape[-1])), rng
        )
    return columns, dag


def sample_network_case(path, row_count, seed):
    rng = np.random.default_rng(seed)
    sample_network = sample_gaussian if path.suffix == ".json" else sample_bif
    columns, dag = sample_network(path, row_count, rng)
    return build_shuffled_case(columns, dag, rng)


def run_ges_without_constants(case):
    """Run the peer's GES without constant columns, which it rejects.

    Columns with rare levels can be constant in a sample.
    """
    varying_columns = np.flatnonzero(np.ptp(case.matrix, axis=0))
    ges = wrap_andrey("ges", score_func="local_score_BIC_categorical")
    return varying_columns, ges.run(case._replace(matrix=case.matrix[:, varying_columns]))


def restore_constants(case, output):
    (varying_columns, result), tails = output, np.zeros((case.matrix.shape[1],) * 2, bool)
    tails[np.ix_(varying_columns, varying_columns)] = result.structure.to_numpy() == 1
    return build_graph_from_tails(tails)


def build_network_workload(directory, file, row_count):
    peers = {"FLOP, 20 restarts": wrap_flop(20)}
    if not file.endswith(".json"):
        peers = {
            "andrey GES": Implementation(run_ges_without_constants, parse_result=restore_constants)
        }
    build_case = partial(sample_network_case, directory / file, row_count)
    return Workload(
        f"{file.split('.')[0]}, {row_count:,} rows",
        build_case,
        {EQUICLASS_LABEL: wrap_equiclass()} | peers,
        compute_shd,
        seed_count=3,
        is_timed=True,
    )


def build_pair_workload(directory, row):
    true_edge = row["cause"], row["effect"]
    implementation = Implementation(
        lambda path: eq.direction(path, *true_edge, row["group_column"])
    )

    def compute_metrics(_, pair):
        outcome = "incorrect arrow" if pair.arrow not in (None, true_edge) else pair.verdict
        return {
            outcome: 1,
            "p true": pair.p_value(*true_edge),
            "p reverse": pair.p_value(*true_edge[::-1]),
            "robustness": pair.robustness or 0,
            "correct guess": pair.best_guess == true_edge,
        }

    name = f"pair: {row['file'].split('.')[0]}, {' -> '.join(true_edge)}"
    return Workload(
        name,
        lambda _: directory / row["file"],
        {EQUICLASS_LABEL: implementation},
        compute_metrics,
    )


def build_call_graph_workload(directory, name):
    """Return a workload on the latencies of microservices, which pass from callee to caller."""

    def count_arrows(_, result):
        with (directory / f"{name}.edges.csv").open(encoding="utf-8") as file:
            true_edges = {(row["cause"], row["effect"]) for row in csv.DictReader(file)}
        arrows = result.graph.directed
        return {
            "earned": len(arrows),
            "correct": len(arrows & true_edges),
            "reversed": sum((b, a) in true_edges for a, b in arrows),
        }

    return Workload(
        f"petshop, {name}",
        lambda _: directory / f"{name}.csv.gz",
        {EQUICLASS_LABEL: Implementation(eq.discover)},
        count_arrows,
    )


WORKLOADS, EXTRA_WORKLOADS = [], []
if root := os.environ.get("EQUICLASS_DATA"):
    NETWORK_FILES = [
        "ecoli70.json",
        "magic-niab.json",
        "alarm.bif",
        "insurance.bif",
        "hepar2.bif",
        "barley.bif.gz",
        "andes.bif",
        "pigs.bif",
        "water.bif",
        "mildew.bif.gz",
        "child.bif",
        "asia.bif",
        "sachs.bif",
        "pathfinder.bif.gz",
        "munin1.bif",
        "link.bif",
        "munin.bif.gz",
    ]
    for file in NETWORK_FILES:
        workloads = WORKLOADS if file.endswith(".json") else EXTRA_WORKLOADS
        workloads.append(build_network_workload(Path(root, "networks"), file, 5000))
    WORKLOADS += [
        build_call_graph_workload(Path(root, "petshop"), f"{load}_latency")
        for load in ("low_traffic", "high_traffic", "temporal_traffic1")
    ]
    with Path(root, "grouped", "pairs.csv").open(encoding="utf-8") as pairs:
        EXTRA_WORKLOADS += [
            build_pair_workload(Path(root, "grouped"), row) for row in csv.DictReader(pairs)
        ]
