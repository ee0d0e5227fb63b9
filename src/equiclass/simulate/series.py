"""Simulation of time series and panels from a structural vector autoregression."""

from typing import NamedTuple

import numpy as np

from equiclass.errors import validate_parameter
from equiclass.graphs.graph import Graph
from equiclass.simulate.independent import (
    Column,
    build_simulation,
    create_generator,
    iter_families,
    validate_integer,
    validate_node_names,
    validate_table_size,
)

_BURN_IN_STEP_COUNT = 200
"""Number of initial time steps that are discarded."""


class SeriesSimulation(NamedTuple):
    """Simulated time series, with their ground truth.

    Attributes
    ----------
    data : dict of str to ndarray
        The columns, including "time", and "unit" if there are several units.
    dag : Graph
        The contemporaneous edges.
    lagged : frozenset of (str, str, int)
        The lagged edges as (cause, effect, lag), including autoregressive ones.
    """

    data: dict[str, Column]
    dag: Graph
    lagged: frozenset[tuple[str, str, int]]

    def __repr__(self) -> str:
        return f"<SeriesSimulation: {len(self.data):,} columns, {len(self.lagged):,} lagged edges>"


def simulate_series(
    dag: Graph, steps: int, lags: int = 3, units: int = 1, seed: int = 0, *, within: float = 0.3
) -> SeriesSimulation:
    """Simulate a linear Gaussian time series or panel from a summary graph.

    Each edge of `dag` is contemporaneous or has one random lag, and has a weight of magnitude 0.1
    to 0.5. Each variable has an autoregressive coefficient of 0.5 to 0.95 at lag 1.

    Parameters
    ----------
    dag : Graph
        The acyclic summary graph. No variable may be named "time" or "unit".
    steps : int
        The number of time steps per unit. The column "time" has the step index.
    lags : int, default 3
        The maximum lag, at least 1.
    units : int, default 1
        The number of panel units. Several units get the column "unit", and random intercepts that
        are correlated across variables.
    seed : int, default 0
        The non-negative random seed.
    within : float, default 0.3
        The probability that an edge is contemporaneous.

    Returns
    -------
    SeriesSimulation
        The named tuple `(data, dag, lagged)`.

    Raises
    ------
    InputError
        If `dag` is not a DAG or uses a reserved name, or a count, `seed` or `within` is out of
        range.
    TooLargeError
        If the table would have more than 10**9 cells.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate_series
    >>> data, dag, lagged = simulate_series(eq.Graph.parse("A -> B"), 50, lags=1, within=0)
    >>> sorted(lagged)
    [('A', 'A', 1), ('A', 'B', 1), ('B', 'B', 1)]
    """
    validate_integer("steps", steps, 1)
    validate_integer("lags", lags, 1)
    validate_integer("units", units, 1)
    validate_parameter("within", within, 0 <= within <= 1, "in [0, 1]")
    validate_node_names(dag, "time", "unit")
    validate_table_size(dag, steps * units, "steps", steps)
    rng, names, node_count = create_generator(seed, 17), dag.nodes, len(dag.nodes)
    weights = np.zeros((lags + 1, node_count, node_count))
    weights[1] = np.diag(rng.uniform(0.5, 0.95, node_count))
    for node, parents in iter_families(dag):
        for parent in parents:
            lag = 0 if rng.random() < within else rng.integers(1, lags + 1)
            weight = rng.uniform(0.1, 0.5) * rng.choice([-1, 1])
            weights[lag, names.index(node), names.index(parent)] = weight
    # The summary graph is acyclic, so autoregressive coefficients below 1 ensure stationarity.
    mixing_matrix = np.linalg.inv(np.eye(node_count) - weights[0])
    values = rng.normal(size=(_BURN_IN_STEP_COUNT + steps, node_count, units))
    values *= np.sqrt(rng.uniform(0.5, 2, (node_count, 1)))
    for t in range(lags, len(values)):
        lagged_sum = sum(weights[lag] @ values[t - lag] for lag in range(1, lags + 1))
        values[t] = mixing_matrix @ (values[t] + lagged_sum)
    values = values[_BURN_IN_STEP_COUNT:]
    labels = {"time": np.tile(np.arange(steps), units)}
    if units > 1:
        intercepts = rng.normal(size=(node_count, units)) + rng.normal(size=units)
        values += intercepts * values.std((0, 2))[:, None]
        labels["unit"] = np.arange(units).repeat(steps)
    columns = {name: values[:, index].T.flatten() for index, name in enumerate(names)}
    data = build_simulation(columns, dag).data
    edges = [(names[a], names[b], lag) for lag, b, a in np.argwhere(weights).tolist()]
    contemporaneous_dag = Graph(names, [(a, b) for a, b, lag in edges if not lag])
    lagged_edges = frozenset((a, b, lag) for a, b, lag in edges if lag)
    return SeriesSimulation(labels | data, contemporaneous_dag, lagged_edges)
