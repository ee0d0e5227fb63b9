"""Maximum likelihood parameters of a DAG, as a pgmpy Bayesian network."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from equiclass.errors import InputError, TooLargeError, format_list
from equiclass.graphs.graph import Graph
from equiclass.jit import Float64Matrix
from equiclass.linalg import fit_least_squares
from equiclass.tables.table import Table

MAX_CPD_CELL_COUNT = 10_000_000
"""The maximum size of one conditional probability table."""


def fit_bayesian_network(
    dag: Graph, table: Table, changed_nodes: Mapping[str, Collection[str]]
) -> Any:
    """Return a discrete or linear Gaussian network on `dag`, fitted to `table`.

    Each node is fitted on the rows where it and its parents are observed. `changed_nodes` has the
    nodes whose mechanism each experiment changes, for which that experiment's rows are omitted.
    """
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

    table = table.load_all_rows()
    for node in dag.nodes:
        if node in table.excluded_columns:
            message = (
                f"{node} has no parameters, as it is excluded: {table.excluded_columns[node]}."
            )
            raise InputError(message, parameter="data", value=node)
        table.get_column_index(node)
    discrete_nodes = [node for node in dag.nodes if node in table.levels]
    if 0 < len(discrete_nodes) < len(dag.nodes):
        raise InputError(
            "A pgmpy network is either discrete or linear Gaussian, but only some columns are "
            f"discrete: {format_list(discrete_nodes)}. Discretise the others, or declare these "
            "continuous with `types=`.",
            parameter="data",
            value=discrete_nodes,
        )
    network = DiscreteBayesianNetwork() if discrete_nodes else LinearGaussianBayesianNetwork()
    network.add_nodes_from(dag.nodes)
    network.add_edges_from(sorted(dag.directed))
    for node in dag.nodes:
        family = [node, *network.predecessors(node)]
        values = _select_family_rows(table, family, changed_nodes)
        network.add_cpds(
            _fit_tabular_cpd(family, values, table.levels)
            if discrete_nodes
            else _fit_gaussian_cpd(family, values)
        )
    return network


def _select_family_rows(
    table: Table, family: list[str], changed_nodes: Mapping[str, Collection[str]]
) -> Float64Matrix:
    """Return the columns of `family` in the rows that inform the mechanism of `family[0]`."""
    values = table.values[[table.get_column_index(name) for name in family]]
    is_used = ~np.isnan(values).any(0)
    if experiments := table.experiments:
        is_changed = [family[0] in changed_nodes.get(label, ()) for label in experiments.labels]
        is_used &= ~np.array(is_changed)[experiments.codes]
    if (row_count := int(is_used.sum())) <= len(family):
        raise InputError(
            f"The distribution of {family[0]} can't be fitted, because only {row_count} complete "
            "rows are free of an intervention on it.",
            parameter="data",
            value=family[0],
        )
    return values[:, is_used]


def _fit_tabular_cpd(
    family: list[str], codes: Float64Matrix, levels: Mapping[str, tuple[str, ...]]
) -> Any:
    """Return the relative frequencies; a parent configuration without rows gets a uniform one."""
    from pgmpy.factors.discrete import TabularCPD

    shape = [len(levels[name]) for name in family]
    if (cell_count := math.prod(shape)) > MAX_CPD_CELL_COUNT:
        raise TooLargeError(
            f"The probability table of {family[0]} would have {cell_count:,} cells; the limit is "
            f"{MAX_CPD_CELL_COUNT:,}."
        )
    cell_indices = np.ravel_multi_index(tuple(codes.astype(np.int64)), shape)
    counts = np.bincount(cell_indices, minlength=cell_count).reshape(shape[0], -1)
    counts[:, ~counts.any(0)] = 1
    state_names = {name: list(levels[name]) for name in family}
    return TabularCPD(
        family[0], shape[0], counts / counts.sum(0), family[1:], shape[1:], state_names
    )


def _fit_gaussian_cpd(family: list[str], values: Float64Matrix) -> Any:
    """Return the least-squares regression of `family[0]`, with the unbiased residual variance."""
    from pgmpy.factors.continuous import LinearGaussianCPD

    means, deviations = values.mean(1), values.std(1)
    deviations[deviations == 0] = 1
    z_scores = (values - means[:, None]) / deviations[:, None]
    coefficients = fit_least_squares(z_scores[1:], z_scores[0])
    residual_deviation = (z_scores[0] - coefficients @ z_scores[1:]).std(ddof=len(family))
    slopes = coefficients * deviations[0] / deviations[1:]
    beta = [means[0] - slopes @ means[1:], *slopes]
    return LinearGaussianCPD(family[0], beta, float(deviations[0] * residual_deviation), family[1:])
