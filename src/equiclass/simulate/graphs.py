"""Random DAGs from the Erdős-Rényi and preferential attachment models."""

from typing import get_args

import numpy as np

from equiclass.choices import GraphShape
from equiclass.errors import TooLargeError, validate_choice, validate_parameter
from equiclass.graphs.graph import Graph
from equiclass.simulate.independent import create_generator, validate_integer

MAX_EDGE_COUNT = 5_000_000
"""Maximum number of nodes, and of expected edges, in a random graph."""


def random_dag(variables: int, degree: float, seed: int = 0, shape: GraphShape = "random") -> Graph:
    """Return a random DAG on the nodes X0, X1, ..., in a random causal order.

    Parameters
    ----------
    variables : int
        The number of nodes, at least 1.
    degree : float
        The expected number of edges at a node.
    seed : int, default 0
        The non-negative random seed.
    shape : {"random", "scale-free"}, default "random"
        Independent edges (Erdős-Rényi), or preferential attachment.

    Returns
    -------
    Graph
        The DAG.

    Raises
    ------
    InputError
        If `shape` is unknown, `variables` is less than 1, or `degree` or `seed` is negative.
    TooLargeError
        If the graph would have more than 5,000,000 nodes or edges.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import random_dag
    >>> dag = random_dag(3, degree=2)
    >>> dag.nodes, len(dag.directed)
    (('X0', 'X1', 'X2'), 3)
    """
    validate_choice("shape", shape, get_args(GraphShape))
    validate_integer("variables", variables, 1)
    validate_parameter("degree", degree, degree >= 0, "at least 0")
    if variables * max(min(degree, variables), 2) / 2 > MAX_EDGE_COUNT:
        raise TooLargeError(
            f"A random graph is limited to {MAX_EDGE_COUNT:,} nodes or edges; got "
            f"{variables:,} nodes of degree {degree:g}.",
            parameter="variables",
            value=variables,
        )
    rng = create_generator(seed, 1)
    if shape == "random":
        pair_count = variables * (variables - 1) // 2
        edge_count = rng.binomial(pair_count, min(1, degree / max(variables - 1, 1)))
        pair_indices = rng.choice(pair_count, edge_count, replace=False)
        children = ((1 + np.sqrt(1 + 8 * pair_indices)) // 2).astype(np.int64)
        pairs = np.column_stack([pair_indices - children * (children - 1) // 2, children])
    else:
        endpoints, directed_edges = [0], []
        for node in range(1, variables):
            endpoint_indices = rng.integers(len(endpoints), size=int(degree / 2 + rng.random()))
            parents = sorted({endpoints[index] for index in endpoint_indices})
            directed_edges += [(parent, node) for parent in parents]
            endpoints += [*parents, *[node] * max(len(parents), 1)]
        pairs = np.array(directed_edges, np.int64).reshape(-1, 2)
    names = tuple(sorted(f"X{i}" for i in range(variables)))
    return Graph.from_indices(names, rng.permutation(variables).astype(np.int32)[pairs])
