"""A d-separation oracle on a known graph, for testing searches without sampling error."""

from collections.abc import Iterable

import numpy as np

from equiclass.errors import InputError
from equiclass.graphs.graph import Graph
from equiclass.graphs.skeleton import ARROW, Skeleton
from equiclass.jit import Int8Vector, Int32Vector, Struct
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.query import IndependenceTest, Query


class DSeparationOracle(Struct):
    """State of the oracle: the graph's skeleton and half-edge marks.

    `observed[v]` is the graph node for the test's variable `v`. `selected` lists the graph nodes
    that are always conditioned on.
    """

    skeleton: Skeleton
    marks: Int8Vector
    observed: Int32Vector
    selected: Int32Vector


def build_oracle_test(
    graph: Graph, latent: Iterable[str] = (), selected: Iterable[str] = ()
) -> IndependenceTest:
    """Return a test whose p-value is 1 for pairs d-separated in `graph`, and 0 otherwise.

    The test's variables are the graph's nodes in order, without `latent`, which are never
    conditioned on, and `selected`, which always are. Raises `InputError` unless `graph` has only
    directed and bidirected edges.
    """
    if graph.kind not in ("dag", "admg") or graph.undirected:
        raise InputError(
            f"graph must have only directed and bidirected edges; got {graph!r}",
            parameter="graph",
            value=graph,
        )
    selected_indices = graph.labelled_skeleton.get_indices(selected)
    latent_indices = graph.labelled_skeleton.get_indices(latent)
    observed = np.setdiff1d(np.arange(len(graph.nodes)), latent_indices + selected_indices)
    oracle = DSeparationOracle(
        skeleton=graph.labelled_skeleton.skeleton,
        marks=graph.marks.copy(),
        observed=observed.astype(np.int32),
        selected=np.array(selected_indices, np.int32),
    )
    return IndependenceTest(len(observed), bind_kernel(_evaluate_test, oracle), "d-separation")


@jit_callback
def _evaluate_test(oracle: DSeparationOracle, query: Query) -> float:
    """Traverse the walks from `query.node` on which exactly the colliders are conditioned.

    A state is encoded as 2 * node + the mark by which the walk entered that node.
    """
    skeleton, marks = oracle.skeleton, oracle.marks
    workspace = np.zeros((3, 2 * skeleton.node_count), np.int32)
    is_conditioned, is_reached, stack = workspace[0], workspace[1], workspace[2]
    for node in oracle.selected:
        is_conditioned[node] = True
    for variable in query.conditioning_set[: query.conditioning_count]:
        is_conditioned[oracle.observed[variable]] = True
    stack[0], stack_size = 2 * oracle.observed[query.node], 1
    is_reached[stack[0]] = True
    while stack_size:
        stack_size -= 1
        node, mark = stack[stack_size] >> 1, stack[stack_size] & 1
        for half_edge in range(skeleton.offsets[node], skeleton.offsets[node + 1]):
            is_collider = mark == ARROW and marks[skeleton.reverse_half_edge[half_edge]] == ARROW
            state = 2 * skeleton.neighbour[half_edge] + marks[half_edge]
            if is_collider == is_conditioned[node] and not is_reached[state]:
                is_reached[state], stack[stack_size] = True, state
                stack_size += 1
    for i in range(query.candidate_count):
        state = 2 * oracle.observed[query.candidates[i]]
        query.results[i] = -np.inf if is_reached[state] or is_reached[state + 1] else 0.0
    return 0.0
