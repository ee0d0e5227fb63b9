"""`discover(hidden=True)`, compared with the peers' score-based PAG searches.

An arrowhead at B is correct if B is not an ancestor of the other endpoint, and a tail is correct if
it is. Recall is measured against the true PAG.
"""

import os
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np

import equiclass as eq
from benchmarks.suites.earned import load_real_tables
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.graphs.graph import EDGE_TYPES
from equiclass.graphs.mag import compute_pag
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.simulate import random_dag, simulate


class LatentCase(NamedTuple):
    """Observed data and the true PAG. Column i of `matrix` is the node Xi.

    `ancestor_pairs` holds every (ancestor, descendant) pair of the generating DAG.
    """

    matrix: np.ndarray
    pag: eq.Graph
    ancestor_pairs: set


def simulate_latent_case(node_count, latent_count, degree, row_count, seed):
    """Return a case with latent nodes drawn from those with at least two children."""
    dag, rng = random_dag(node_count + latent_count, degree, seed), np.random.default_rng(seed)
    forks = [node for node in dag.nodes if len(dag.children(node)) > 1]
    latent = rng.choice(forks, latent_count, replace=False).tolist()
    observed = rng.permutation([node for node in dag.nodes if node not in latent]).tolist()
    new_names = {node: f"X{i}" for i, node in enumerate(observed + latent)}
    dag = eq.Graph(new_names.values(), [(new_names[a], new_names[b]) for a, b in dag.directed])
    data, _ = simulate(dag, row_count, "continuous", seed)
    matrix = np.column_stack([data[f"X{i}"] for i in range(node_count)])
    ancestor_pairs = set(nx.transitive_closure_dag(nx.DiGraph(sorted(dag.directed))).edges)
    return LatentCase(matrix, compute_pag(dag, map(new_names.get, latent)), ancestor_pairs)


def get_marks(graph):
    """Return a dict from (a, b) to the mark at b, for both orders of each edge."""
    marks = {}
    for a, b, edge_type in graph.edges:
        marks[b, a], marks[a, b] = EDGE_TYPES[edge_type]
    return marks


def list_mark_outcomes(case, marks):
    """Return, for each metric, a list of booleans whose mean is that metric."""
    true_marks = get_marks(case.pag)
    heads = {
        (a, b): (b, a) not in case.ancestor_pairs for (a, b), mark in marks.items() if mark == ARROW
    }
    return {
        "edge recall": [pair in marks for pair in true_marks],
        "edge precision": [pair in true_marks for pair in marks],
        "arrowhead precision": list(heads.values()),
        "arrowhead recall": [pair in heads for pair, mark in true_marks.items() if mark == ARROW],
        "tail precision": [
            (b, a) in case.ancestor_pairs for (a, b), mark in marks.items() if mark == TAIL
        ],
        "tail recall": [
            marks.get(pair) == TAIL for pair, mark in true_marks.items() if mark == TAIL
        ],
        "<-> precision": [
            heads[a, b] and heads[b, a] for a, b in heads if a < b and (b, a) in heads
        ],
    }


def compute_metrics(case, marks):
    return {
        name: np.mean(outcomes)
        for name, outcomes in list_mark_outcomes(case, marks).items()
        if outcomes
    }


def prepare_tetrad_input(case):
    names = [f"X{i}" for i in range(case.matrix.shape[1])]
    frame = import_module("pandas").DataFrame(case.matrix, columns=names)
    return import_module("tetrad_port").TetradPort(), frame


def parse_tetrad_marks(_, result):
    marks, marks_by_symbol = {}, {"-": TAIL, "<": ARROW, ">": ARROW, "o": CIRCLE}
    for a, edge, b, *_ in map(str.split, result[0]["edges"]):
        marks[b, a], marks[a, b] = marks_by_symbol[edge[0]], marks_by_symbol[edge[-1]]
    return marks


def parse_andrey_marks(_, result):
    codes, marks_by_code = result.structure.to_numpy(), {1: TAIL, 2: ARROW, 3: CIRCLE}
    return {(f"X{j}", f"X{i}"): marks_by_code[codes[i, j]] for i, j in np.argwhere(codes)}


IMPLEMENTATIONS = {
    EQUICLASS_LABEL: Implementation(
        lambda case: eq.discover(case.matrix, hidden=True).graph,
        parse_result=lambda _, graph: get_marks(graph),
    ),
    "tetrad-port BOSS-FCI": Implementation(
        lambda prepared: prepared[0].run_boss_fci(
            prepared[1], alpha=0.01, penalty_discount=2.0, depth=3
        ),
        prepare_tetrad_input,
        parse_tetrad_marks,
    ),
    "andrey GFCI": Implementation(
        lambda case: import_module("andrey").gfci(
            case.matrix, alpha=0.01, lambda_value=2.0, max_depth=3
        ),
        parse_result=parse_andrey_marks,
    ),
}


def build_workload(node_count, latent_count, row_count, implementations, seed_count):
    name = f"{node_count} and {latent_count} hidden / 4 / {row_count:,}"
    return Workload(
        name,
        partial(simulate_latent_case, node_count, latent_count, 4, row_count),
        implementations,
        compute_metrics,
        seed_count=seed_count,
        is_timed=True,
    )


WORKLOADS = [
    build_workload(20, 4, 2000, IMPLEMENTATIONS, 80),
    build_workload(100, 15, 5000, IMPLEMENTATIONS, 5),
]
EXTRA_WORKLOADS = [
    build_workload(500, 75, 5000, {EQUICLASS_LABEL: IMPLEMENTATIONS[EQUICLASS_LABEL]}, 1),
]


def discover_arrowheads(tables):
    graphs = (eq.discover(table.frame, group=table.group, hidden=True).graph for table in tables)
    return [[pair for pair, mark in get_marks(graph).items() if mark == ARROW] for graph in graphs]


def score_against_temporal_order(tables, heads):
    signs = [
        metadata.get_time_sign(*pair)
        for metadata, table_heads in zip(tables, heads)
        for pair in table_heads
    ]
    return {"tables": len(tables), "forward": signs.count(1), "backward": signs.count(-1)}


if root := os.environ.get("EQUICLASS_DATA"):
    REAL_TABLE_LOADER = partial(load_real_tables, Path(root, "tiers"))
    WORKLOADS.append(
        Workload(
            "real tables",
            REAL_TABLE_LOADER,
            {EQUICLASS_LABEL: Implementation(discover_arrowheads)},
            score_against_temporal_order,
        )
    )
