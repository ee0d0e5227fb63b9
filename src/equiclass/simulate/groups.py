"""Simulation of grouped rows from a DAG with random effects per group."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from equiclass.errors import validate_choice
from equiclass.graphs.graph import Graph
from equiclass.simulate.independent import (
    LEVEL_COUNT,
    Column,
    ColumnKind,
    Simulation,
    build_simulation,
    create_generator,
    iter_families,
    sample_conditional_probabilities,
    sample_levels,
    sample_weight,
    validate_integer,
    validate_node_names,
    validate_table_size,
)

GROUP_COLUMN = "group"
"""The name of the column of group labels."""
Aspect = Literal["level", "slope", "noise"]


def simulate_groups(
    dag: Graph,
    groups: int,
    rows_per_group: int,
    varying: Iterable[str] | None = None,
    seed: int = 0,
    kind: ColumnKind = "continuous",
    aspects: Iterable[Aspect] = ("level", "slope", "noise"),
) -> Simulation:
    """Simulate grouped rows from a DAG whose mechanisms vary independently between groups.

    Mechanisms are as in `simulate`, plus Gaussian random effects per group. For continuous data,
    their standard deviation is 1 for the intercept, 0.5 for each slope, and 0.5 for the logarithm
    of the noise's standard deviation. For categorical data it is 1 for each category's
    log-probability.

    Parameters
    ----------
    dag : Graph
        The causal graph. No variable may be named "group".
    groups : int
        The number of groups.
    rows_per_group : int
        The number of rows in each group.
    varying : iterable of str, optional
        The variables whose mechanisms vary between groups. The default is all.
    seed : int, default 0
        The non-negative random seed.
    kind : {"continuous", "categorical"}, default "continuous"
        The type of all variables.
    aspects : iterable of {"level", "slope", "noise"}, default all
        The parameters of a continuous mechanism that vary. "level" is the intercept.

    Returns
    -------
    Simulation
        The named tuple `(data, dag)`. `data["group"]` has each row's group index.

    Raises
    ------
    InputError
        If `kind`, an aspect or a variable is unknown, `dag` is not a DAG, or a count or `seed` is
        out of range.
    TooLargeError
        If the table would have more than 10**9 cells.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate_groups
    >>> data, dag = simulate_groups(eq.Graph.parse("X -> Y"), groups=3, rows_per_group=2)
    >>> data["group"].tolist()
    [0, 0, 1, 1, 2, 2]
    """
    aspects = set(aspects)
    validate_choice("kind", kind, get_args(ColumnKind))
    for aspect in aspects:
        validate_choice("aspects", aspect, get_args(Aspect))
    group_codes = _build_group_codes(dag, groups, rows_per_group)
    varying_nodes = set(dag.nodes)
    if varying is not None:
        skeleton = dag.labelled_skeleton
        varying_nodes = set(skeleton.get_names(skeleton.get_indices(varying)))
    rng, data = create_generator(seed, 3), dict[str, Column]()
    for node, parents in iter_families(dag):
        causes = [data[parent] for parent in parents]
        if kind == "continuous":
            varying_aspects = aspects if node in varying_nodes else set()
            data[node] = _sample_linear_column(causes, group_codes, varying_aspects, rng)
        else:
            data[node] = _sample_categorical_column(causes, group_codes, node in varying_nodes, rng)
    return _build_grouped_simulation(data, dag, group_codes)


def _build_group_codes(dag: Graph, group_count: int, rows_per_group: int) -> Column:
    validate_integer("groups", group_count, 1)
    validate_integer("rows_per_group", rows_per_group, 1)
    validate_node_names(dag, GROUP_COLUMN)
    validate_table_size(dag, group_count * rows_per_group, "groups", group_count)
    return np.arange(group_count).repeat(rows_per_group)


def _build_grouped_simulation(
    data: dict[str, Column], dag: Graph, group_codes: Column
) -> Simulation:
    return Simulation({GROUP_COLUMN: group_codes} | build_simulation(data, dag).data, dag)


def _sample_linear_column(
    parents: list[Column], group_codes: Column, aspects: set[Aspect], rng: Generator
) -> Column:
    def sample_random_effect(aspect: Aspect, scale: float) -> Column:
        # A fixed aspect also consumes random numbers, so `aspects` does not change the weights.
        effects: Column = rng.normal(0, scale if aspect in aspects else 0.0, group_codes[-1] + 1)
        return effects[group_codes]

    noise = rng.normal(0, np.sqrt(rng.uniform(0.5, 2)), len(group_codes))
    column = sample_random_effect("level", 1.0)
    column += noise * np.exp(sample_random_effect("noise", 0.5))
    for parent in parents:
        column += (sample_weight(rng) + sample_random_effect("slope", 0.5)) * parent
    return column


def _sample_categorical_column(
    parents: list[Column], group_codes: Column, is_varying: bool, rng: Generator
) -> Column:
    probabilities = sample_conditional_probabilities(parents, len(group_codes), rng)
    effects = rng.normal(0, 1.0 if is_varying else 0.0, (group_codes[-1] + 1, LEVEL_COUNT))
    probabilities *= np.exp(effects)[group_codes]
    return sample_levels(probabilities / probabilities.sum(1, keepdims=True), rng)


def de_finetti_pair(groups: int, seed: int = 0) -> Simulation:
    """Simulate the bivariate benchmark of Guo et al. (2023), with 2 rows per group.

    The graph is X -> Y, Y -> X or empty, with equal probability. The noise is Laplace, with a
    random location per group.

    Parameters
    ----------
    groups : int
        The number of groups.
    seed : int, default 0
        The non-negative random seed.

    Returns
    -------
    Simulation
        The named tuple `(data, dag)`, with the columns "group", "X" and "Y".

    Raises
    ------
    InputError
        If `groups` is less than 1, or `seed` is negative.
    TooLargeError
        If the table would have more than 10**9 cells.
    """
    rng = create_generator(seed, 4)
    cause, effect = rng.permutation(["X", "Y"]).tolist()
    dag = Graph("XY", [(cause, effect)] if rng.random() < 2 / 3 else [])
    group_codes = _build_group_codes(dag, groups, 2)
    first, second = rng.laplace(rng.uniform(-1, 1, (2, groups))[:, group_codes])
    if dag.directed:
        a, b, c = rng.integers(1, 10, 3)
        is_nonlinear = (rng.permutation(groups) < groups / 2)[group_codes]
        second = a * first + b * second + is_nonlinear * c * (a * first**2 + (b - 1) * second**2)
    return _build_grouped_simulation({cause: first, effect: second}, dag, group_codes)


def de_finetti_binary(groups: int, seed: int = 0) -> Simulation:
    """Simulate the three binary variables of Guo et al. (2023), with 2 rows per group.

    Each variable is the product of its parents XOR Bernoulli noise, whose probability is drawn
    from Beta(1, 3) per group. The DAG is random, with at least 2 edges.

    Parameters
    ----------
    groups : int
        The number of groups.
    seed : int, default 0
        The non-negative random seed.

    Returns
    -------
    Simulation
        The named tuple `(data, dag)`, with the columns "group", "X", "Y" and "Z".

    Raises
    ------
    InputError
        If `groups` is less than 1, or `seed` is negative.
    TooLargeError
        If the table would have more than 10**9 cells.
    """
    rng = create_generator(seed, 5)
    a, b, c = rng.permutation(["X", "Y", "Z"]).tolist()
    directed_edges: list[tuple[str, str]] = []
    while len(directed_edges) < 2:  # with fewer, a node is isolated
        directed_edges = [edge for edge in [(a, b), (a, c), (b, c)] if rng.random() < 0.5]
    dag, data = Graph("XYZ", directed_edges), dict[str, Column]()
    group_codes = _build_group_codes(dag, groups, 2)
    for node, parents in iter_families(dag):
        noise = rng.random(len(group_codes)) < rng.beta(1, 3, groups)[group_codes]
        parent_product = np.all([data[parent] for parent in parents], 0) if parents else False
        data[node] = (noise ^ parent_product).astype(np.int64)
    return _build_grouped_simulation(data, dag, group_codes)
