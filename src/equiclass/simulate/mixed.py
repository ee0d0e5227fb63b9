"""Simulation of independent rows with mixed column types or nonlinear mechanisms."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from equiclass.graphs.graph import Graph
from equiclass.jit import Float64Vector
from equiclass.simulate.independent import (
    Column,
    Simulation,
    build_simulation,
    create_generator,
    iter_families,
    sample_levels,
    sample_weight,
)

_BASIS_FUNCTIONS: tuple[Callable[[Float64Vector], Float64Vector], ...] = (
    lambda x: x,
    lambda x: np.tanh(2 * x),
    lambda x: np.sin(2 * x),
    lambda x: np.sqrt(0.25 + x * x),
    lambda x: np.logaddexp(0, 3 * x),
)


def simulate_mixed(dag: Graph, row_count: int, seed: int = 0) -> Simulation:
    """Simulate half of the variables as linear Gaussian, and the others as categorical.

    A categorical variable has 2 or 3 categories and a multinomial logit mechanism. Each category
    of a parent has a separate effect.
    """
    rng, data = create_generator(seed, 3), dict[str, Column]()
    categorical_nodes = set(rng.permutation(sorted(dag.nodes))[::2].tolist())
    for node, parents in iter_families(dag):
        causes = [data[parent] for parent in parents]
        if node in categorical_nodes:
            logits = [
                2 * _sample_linear_predictor(causes, row_count, rng)
                for _ in range(rng.integers(1, 3))
            ]
            odds = np.exp(np.column_stack([np.zeros(row_count), *logits]))
            data[node] = sample_levels(odds / odds.sum(1, keepdims=True), rng)
        else:
            mean = _sample_linear_predictor(causes, row_count, rng)
            data[node] = mean + rng.normal(0, rng.uniform(0.7, 1.4), row_count)
    return build_simulation(data, dag)


def simulate_nonlinear(dag: Graph, row_count: int, seed: int = 0) -> Simulation:
    """Simulate an additive model with Gaussian noise.

    Each parent's function is random: linear, tanh, sine, smooth absolute value or softplus.
    """
    rng, data = create_generator(seed, 4), dict[str, Column]()
    for node, parents in iter_families(dag):
        data[node] = rng.normal(0, rng.uniform(0.5, 1), row_count)
        for parent in parents:
            basis_function = _BASIS_FUNCTIONS[rng.integers(len(_BASIS_FUNCTIONS))]
            term = basis_function(_standardise_column(data[parent]))
            data[node] += sample_weight(rng) * _standardise_column(term)
    return build_simulation(data, dag)


def _sample_linear_predictor(causes: list[Column], row_count: int, rng: Generator) -> Float64Vector:
    total = np.zeros(row_count)
    for cause in causes:
        effect = cause if cause.dtype.kind == "f" else rng.normal(size=3)[cause]
        total += sample_weight(rng) * _standardise_column(effect)
    return total


def _standardise_column(column: Float64Vector) -> Float64Vector:
    return (column - column.mean()) / (column.std() or 1.0)
