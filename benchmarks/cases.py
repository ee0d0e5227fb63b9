"""Simulated cases with a known DAG, and adapters that convert peers' output to graphs."""

from importlib import import_module
from typing import NamedTuple

import numpy as np

import equiclass as eq
from benchmarks.workload import Implementation
from equiclass.simulate import random_dag, simulate


class BenchmarkCase(NamedTuple):
    """A data matrix and its true graph. Column i of `matrix` is the node Xi."""

    matrix: np.ndarray
    dag: eq.Graph


def simulate_case(node_count, degree, row_count, kind, seed, shape="random"):
    data, dag = simulate(random_dag(node_count, degree, seed, shape), row_count, kind, seed)
    return BenchmarkCase(np.column_stack(list(data.values())), dag)


def simulate_transformed_case(transform, node_count, degree, row_count, kind, seed):
    case = simulate_case(node_count, degree, row_count, kind, seed)
    return case._replace(matrix=transform(case.matrix, np.random.default_rng(seed)))


def format_case_name(kind, node_count, degree, row_count, shape="random"):
    name = f"{kind} {node_count:,} / {degree} / {row_count:,}"
    return name if shape == "random" else f"{name} {shape}"


def build_missingness_transform(missing_fraction):
    return lambda matrix, rng: np.where(rng.random(matrix.shape) < missing_fraction, np.nan, matrix)


def compute_shd(case, graph):
    return {"SHD": eq.compare(graph, eq.EquivalenceClass.of(case.dag).graph).shd}


def build_graph_from_tails(tails):
    """Return the graph in which `tails[i, j]` marks an edge i-j with no arrowhead at i.

    Some peers return directed cycles, whose edges are converted to undirected edges.
    """
    connected_components = import_module("scipy.sparse.csgraph").connected_components
    component_labels = connected_components(tails & ~tails.T, connection="strong")[1]
    tails = tails | tails.T & (component_labels[:, None] == component_labels)
    names = [f"X{i}" for i in range(len(tails))]
    pairs = [(names[i], names[j], tails[j, i]) for i, j in np.argwhere(tails)]
    directed = [(a, b) for a, b, is_undirected in pairs if not is_undirected]
    undirected = [(a, b) for a, b, is_undirected in pairs if is_undirected and a < b]
    return eq.Graph(names, directed, undirected)


def wrap_equiclass(**options):
    return Implementation(
        lambda case: eq.discover(case.matrix, **options),
        parse_result=lambda _, result: result.fit.graph,
    )


def wrap_andrey(method, **options):
    return Implementation(
        lambda case: getattr(import_module("andrey"), method)(case.matrix, **options),
        parse_result=lambda _, result: build_graph_from_tails(result.structure.to_numpy() == 1),
    )


def wrap_flop(restart_count):
    return Implementation(
        lambda case: import_module("flopsearch").flop(case.matrix, 2.0, restarts=restart_count),
        parse_result=lambda _, matrix: build_graph_from_tails(matrix > 0),
    )


def wrap_tetrad(method, **options):
    def prepare_input(case):
        names = [f"X{i}" for i in range(case.matrix.shape[1])]
        frame = import_module("pandas").DataFrame(case.matrix, columns=names)
        return getattr(import_module("tetrad_port").TetradPort(), f"run_{method}"), frame

    def parse_result(case, result):
        tails = np.zeros((case.matrix.shape[1],) * 2, bool)
        for a, mark, b, *_ in map(str.split, result[0]["edges"]):
            tails[int(a[1:]), int(b[1:])] = mark[0] == "-"
            tails[int(b[1:]), int(a[1:])] = mark[-1] == "-"
        return build_graph_from_tails(tails)

    return Implementation(
        lambda prepared: prepared[0](prepared[1], **options), prepare_input, parse_result
    )
