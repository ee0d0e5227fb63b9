"""Seeded simulation of data from a known causal graph.

Random graphs have a random causal order, and continuous columns are standardised. So neither a
column's index nor its variance reveals the graph.
"""

from collections.abc import Callable
from typing import get_args

from equiclass.choices import DataKind
from equiclass.errors import validate_choice
from equiclass.graphs.graph import Graph
from equiclass.simulate.experiments import simulate_experiments
from equiclass.simulate.graphs import random_dag
from equiclass.simulate.groups import de_finetti_binary, de_finetti_pair, simulate_groups
from equiclass.simulate.independent import (
    Simulation,
    simulate_categorical,
    simulate_linear,
    validate_integer,
    validate_table_size,
)
from equiclass.simulate.mixed import simulate_mixed, simulate_nonlinear
from equiclass.simulate.series import simulate_series

__all__ = [
    "Simulation",
    "de_finetti_binary",
    "de_finetti_pair",
    "random_dag",
    "simulate",
    "simulate_experiments",
    "simulate_groups",
    "simulate_series",
]

_SIMULATORS: dict[DataKind, Callable[[Graph, int, int], Simulation]] = {
    "continuous": simulate_linear,
    "categorical": simulate_categorical,
    "mixed": simulate_mixed,
    "nonlinear": simulate_nonlinear,
}


def simulate(dag: Graph, rows: int, kind: DataKind = "continuous", seed: int = 0) -> Simulation:
    """Simulate independent rows from a DAG with random mechanisms.

    Parameters
    ----------
    dag : Graph
        The causal graph. Every edge must be directed.
    rows : int
        The number of rows, at least 2.
    kind : {"continuous", "categorical", "mixed", "nonlinear"}, default "continuous"
        The mechanisms: linear Gaussian; probability tables on 3 categories; linear Gaussian for
        half of the variables and multinomial logit for the others; or additive nonlinear with
        Gaussian noise.
    seed : int, default 0
        The non-negative random seed.

    Returns
    -------
    Simulation
        The named tuple `(data, dag)`. Continuous columns are standardised.

    Raises
    ------
    InputError
        If `kind` is unknown, `dag` is not a DAG, `rows` is less than 2 or `seed` is negative.
    TooLargeError
        If the table would have more than 10**9 cells.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate
    >>> data, dag = simulate(eq.Graph.parse("A -> B <- C"), rows=100)
    >>> list(data), data["A"].shape
    (['A', 'B', 'C'], (100,))
    """
    validate_choice("kind", kind, get_args(DataKind))
    validate_integer("rows", rows, 2)
    validate_table_size(dag, rows, "rows", rows)
    return _SIMULATORS[kind](dag, rows, seed)
