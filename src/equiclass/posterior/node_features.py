"""Properties of single variables that predict the time order of an edge's endpoints.

Explained variance increases along the causal order (Reisach, Tami, Seiler, Chambaz and Weichwald
2023), so an effect tends to be more strongly associated with the other variables than its cause.
An effect also inherits its causes' variation between groups. A variable that varies less between
groups than random rows would was allocated by design.

The marginal distributions are informative too, since causes tend to be design variables with few,
balanced levels. They change with the analyst's coding, so they are kept apart.
"""

import math
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_BALANCED_DISPERSION_INDEX,
    MAX_ORDER_CARDINALITY,
    MAX_ORDER_INTRACLASS_CORRELATION,
    MIN_BALANCED_ROWS_PER_VALUE,
)
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector
from equiclass.tables.marginals import compute_rank_quantiles
from equiclass.tables.table import Table
from equiclass.tables.terms import broadcast_group_means, encode_indicators

_ASSOCIATION_OFFSET = 0.01
"""Added to a mean absolute correlation, so that its logarithm is finite."""
_MIN_GROUP_LEVEL_INTRACLASS_CORRELATION = 0.995


class NodeFeatures(NamedTuple):
    """The features of each node, with one row per node.

    Attributes
    ----------
    correlations
        The absolute correlation with each node, and 0 on the diagonal.
    is_group_level
        Whether the node is constant within groups.
    allocations
        How evenly the values are allocated to the groups: 0 if at random, and 1 if equally.
    dependences
        The log mean association with the other nodes, and the variation between groups in [0, 1].
    marginals
        The log cardinality, and whether the node is binary, and balanced.
    """

    correlations: Float64Matrix
    is_group_level: BoolVector
    allocations: Float64Vector
    dependences: Float64Matrix
    marginals: Float64Matrix


def compute_node_features(table: Table, correlations: Float64Matrix) -> NodeFeatures:
    """Describe the columns of `table`, whose absolute `correlations` have a zero diagonal."""
    associations = correlations.sum(1) / max(len(correlations) - 1, 1)
    allocations, intraclass_correlations = np.array(
        [_describe_group_variation(table, v) for v in range(len(table.names))]
    ).T
    dependences = (
        np.log(associations + _ASSOCIATION_OFFSET),
        np.minimum(intraclass_correlations / MAX_ORDER_INTRACLASS_CORRELATION, 1.0),
    )
    return NodeFeatures(
        correlations,
        intraclass_correlations > _MIN_GROUP_LEVEL_INTRACLASS_CORRELATION,
        allocations.round(3),
        np.column_stack(dependences).round(3),
        np.round([_describe_marginal(column) for column in table.values], 3),
    )


def _describe_group_variation(table: Table, column_index: int) -> tuple[float, float]:
    """Return a column's allocation and intraclass correlation, each the maximum over the levels.

    Both come from an analysis of variance of its ranks, or of its indicators if it is nominal.
    """
    allocation = intraclass_correlation = 0.0
    if table.groups is None:
        return allocation, intraclass_correlation
    is_observed = ~np.isnan(column := table.values[column_index])
    if table.level_counts[column_index] and table.names[column_index] not in table.ordinal:
        terms = encode_indicators(column[is_observed].astype(np.int64))
    else:
        terms = compute_rank_quantiles(column[is_observed])[None]
    terms = terms - terms.mean(1, keepdims=True)
    total, row_count = float(np.square(terms).sum()), terms.shape[1]
    for level in table.group_levels:
        groups = level.codes[is_observed]
        group_count = int(np.count_nonzero(np.bincount(groups)))
        if total > 1e-12 and 1 < group_count < row_count:
            between = float(np.square(broadcast_group_means(terms, groups)).sum()) / total
            between_ratio = between * (row_count - 1) / (group_count - 1)
            within_ratio = (1 - between) * (row_count - 1) / (row_count - group_count)
            # The square suppresses the chance deviations of `between_ratio` from 1.
            allocation = max(allocation, max(1 - between_ratio, 0.0) ** 2)
            intraclass_correlation = max(intraclass_correlation, 1 - within_ratio)
    return allocation, intraclass_correlation


def _describe_marginal(column: Float64Vector) -> tuple[float, bool, bool]:
    if not len(observed := column[~np.isnan(column)]):  # the input was a covariance matrix
        return 0.0, False, False
    _, counts = np.unique(observed[: 2 * MAX_ORDER_CARDINALITY], return_counts=True)
    if len(counts) < MAX_ORDER_CARDINALITY < len(observed) / 2:  # the prefix is below the cap
        _, counts = np.unique(observed, return_counts=True)
    mean_count = len(observed) / len(counts)
    is_balanced = (
        len(counts) < MAX_ORDER_CARDINALITY
        and mean_count >= MIN_BALANCED_ROWS_PER_VALUE
        and counts.var() < MAX_BALANCED_DISPERSION_INDEX * mean_count
    )
    return math.log(min(len(counts), MAX_ORDER_CARDINALITY)), len(counts) == 2, bool(is_balanced)
