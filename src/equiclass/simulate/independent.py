"""Ancestral sampling of independent rows from a DAG, and shared simulation steps."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from equiclass.errors import InputError, TooLargeError, validate_parameter
from equiclass.graphs.graph import Graph
from equiclass.graphs.skeleton import compute_topological_order
from equiclass.jit import Float64Vector

Column = NDArray[Any]
ColumnKind = Literal["continuous", "categorical"]
MAX_CELL_COUNT = 10**9
"""Maximum number of rows times variables in a simulation."""
LEVEL_COUNT = 3
"""Number of categories of a simulated categorical variable."""


class Simulation(NamedTuple):
    """Simulated data, with the graph that generated them.

    Attributes
    ----------
    data : dict of str to ndarray
        The columns, by name. `discover` accepts this mapping.
    dag : Graph
        The true DAG.
    """

    data: dict[str, Column]
    dag: Graph

    def __repr__(self) -> str:
        return f"<Simulation: {len(self.data):,} columns>"


def simulate_linear(dag: Graph, row_count: int, seed: int = 0) -> Simulation:
    """Simulate a linear Gaussian model.

    Weights have a magnitude in [0.25, 1] and a random sign. Noise variances are in [0.5, 2].
    """
    return _simulate_iid(dag, row_count, seed, _sample_linear_column)


def simulate_categorical(dag: Graph, row_count: int, seed: int = 0) -> Simulation:
    """Simulate 3 categories, with Dirichlet(0.5) probabilities per parent configuration."""
    return _simulate_iid(dag, row_count, seed, _sample_categorical_column)


def _simulate_iid(
    dag: Graph,
    row_count: int,
    seed: int,
    mechanism: Callable[[list[Column], int, Generator], Column],
) -> Simulation:
    rng, data = create_generator(seed, 2), dict[str, Column]()
    for node, parents in iter_families(dag):
        data[node] = mechanism([data[parent] for parent in parents], row_count, rng)
    return build_simulation(data, dag)


def validate_integer(parameter: str, value: int, minimum: int) -> None:
    """Raise `InputError` unless `value` is an integer of at least `minimum`."""
    is_valid = isinstance(value, int | np.integer) and value >= minimum
    validate_parameter(parameter, value, is_valid, f"an integer of at least {minimum}")


def validate_table_size(dag: Graph, row_count: int, parameter: str, value: int) -> None:
    """Raise `InputError` or `TooLargeError` if the total `row_count` is out of range.

    The error carries `parameter` and `value`, the argument that determines `row_count`.
    """
    if row_count < 2:
        raise InputError(
            f"A simulation needs at least 2 rows in total; got {row_count}.",
            parameter=parameter,
            value=value,
        )
    if (cell_count := row_count * len(dag.nodes)) > MAX_CELL_COUNT:
        raise TooLargeError(
            f"A simulation is limited to {MAX_CELL_COUNT:,} cells; got {cell_count:,}.",
            parameter=parameter,
            value=value,
        )


def validate_node_names(dag: Graph, *reserved_names: str) -> None:
    """Raise `InputError` if a node of `dag` has one of `reserved_names`."""
    for name in reserved_names:
        if name in dag.nodes:
            raise InputError(
                f"No variable may be named {name!r}, because that column labels the rows.",
                parameter="dag",
                value=dag,
            )


def create_generator(seed: int, stream: int) -> Generator:
    """Validate `seed`, and return a generator that is independent of the other streams."""
    validate_integer("seed", seed, 0)
    return np.random.default_rng([seed, stream])


def iter_families(dag: Graph) -> Iterator[tuple[str, list[str]]]:
    """Yield each node of `dag` with its sorted parents, in topological order.

    Raises `InputError` if `dag` is not a DAG.
    """
    if dag.kind != "dag":
        raise InputError(
            f"A simulation needs a DAG, in which every edge is directed; got a {dag.kind.upper()}.",
            parameter="dag",
            value=dag,
        )
    order = compute_topological_order(dag.labelled_skeleton.skeleton, dag.marks)
    for node in dag.labelled_skeleton.get_names(order.tolist()):
        yield node, sorted(dag.parents(node))


def build_simulation(data: dict[str, Column], dag: Graph) -> Simulation:
    """Standardise the continuous columns of `data` in place, and order all columns by name.

    The order is by length, then alphabetical, so it does not reveal the topological order.
    """
    for column in data.values():
        if column.dtype.kind == "f":
            column -= column.mean()
            column /= column.std()
    return Simulation({name: data[name] for name in sorted(data, key=lambda n: (len(n), n))}, dag)


def sample_weight(rng: Generator) -> float:
    """Return an edge weight with a uniform magnitude in [0.25, 1] and a random sign."""
    return float(rng.uniform(0.25, 1) * rng.choice([-1, 1]))


def sample_levels(probabilities: Column, rng: Generator) -> Column:
    """Sample one category index from each row of `probabilities`."""
    thresholds = probabilities.cumsum(1)[:, :-1]
    return (rng.random((len(thresholds), 1)) > thresholds).sum(1)


def sample_conditional_probabilities(
    parents: list[Column], row_count: int, rng: Generator
) -> Column:
    """Return each row's category probabilities: Dirichlet(0.5) per configuration of `parents`."""
    configuration = np.zeros(row_count, np.intp)
    for parent in parents:
        _, configuration = np.unique(configuration * LEVEL_COUNT + parent, return_inverse=True)
    return rng.dirichlet([0.5] * LEVEL_COUNT, configuration.max() + 1)[configuration]


def _sample_linear_column(parents: list[Column], row_count: int, rng: Generator) -> Float64Vector:
    column = rng.normal(0, np.sqrt(rng.uniform(0.5, 2)), row_count)
    for parent in parents:
        column += sample_weight(rng) * parent
    return column


def _sample_categorical_column(parents: list[Column], row_count: int, rng: Generator) -> Column:
    return sample_levels(sample_conditional_probabilities(parents, row_count, rng), rng)
