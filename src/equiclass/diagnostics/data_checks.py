"""Checks of the table: data model fit, sample size and serial dependence of rows."""

import math
from itertools import combinations, compress

import numpy as np

from equiclass.designs.groups.hierarchy import build_hierarchy
from equiclass.diagnostics import messages
from equiclass.diagnostics.assumption_checks import (
    Check,
    CheckContext,
    CheckDefinition,
    compute_critical_z,
    subsample_evenly,
)
from equiclass.jit import BoolMatrix, Float64Matrix, Float64Vector
from equiclass.linalg import compute_residuals
from equiclass.models.iid import LikelihoodFactory
from equiclass.scores.query import compute_edge_prior_penalty
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.sorting import subsample_rows
from equiclass.tables.table import Table
from equiclass.tables.terms import encode_indicators

MODEL_FIT_CHECK = CheckDefinition("data model")
SAMPLE_SIZE_CHECK = CheckDefinition("sample size")
ROW_ORDER_CHECK = CheckDefinition("row order")

_MAX_ROW_COUNT = 4000
"""Maximum number of rows that a check reads."""
_MAX_COLUMN_COUNT = 200
"""Maximum number of columns that a check tests."""
_MIN_GROUP_COUNT = 20
"""Minimum number of groups for the sample size check to pass."""
_MAX_DETECTION_LIMIT = 0.3
"""Largest detection limit, as a partial correlation, that passes the check."""
_MIN_ROWS_PER_CELL = 5
"""Minimum mean number of rows per cell of a family's contingency table."""
_MAX_NEGLIGIBLE_SHARED_VARIANCE = 0.02
"""The squared correlation with a residual up to which a descendant's square is tested too."""
_NONLINEARITY_THRESHOLD = 0.15
"""Threshold on the absolute correlation of a residual with a squared column."""
_AUTOCORRELATION_THRESHOLD = 0.1
"""Absolute lag-1 autocorrelation above which serial dependence is reported."""
_INFLATION_THRESHOLD = 1.5
"""Threshold on a correlation's variance inflation, relative to the overdispersion."""
_KURTOSIS_THRESHOLD = 15
"""Residual kurtosis above which heavy tails are reported; Gaussian noise has 3."""


def run_data_checks(context: CheckContext) -> list[Check]:
    """Return the checks of data model fit, sample size and row order."""
    return [
        MODEL_FIT_CHECK.run(_check_model_fit, context),
        _check_sample_size(context),
        ROW_ORDER_CHECK.run(_check_row_order, context),
    ]


def _impute_and_scale(values: Float64Matrix) -> Float64Matrix:
    """Mean-impute each row of `values` and standardise it to variance 1."""
    is_missing = np.isnan(values)
    if is_missing.any():
        means = np.where(is_missing, 0, values).sum(1) / np.maximum((~is_missing).sum(1), 1)
        values = np.where(is_missing, means[:, None], values)
    return standardise_columns(values) * math.sqrt(values.shape[1])


def _check_model_fit(context: CheckContext) -> Check:
    """Test the residuals of a linear model for nonlinearity and heavy tails."""
    if context.model == "categorical":
        return MODEL_FIT_CHECK.report_passed(messages.SaturatedModel())
    if not context.table.values.size:
        return MODEL_FIT_CHECK.report_untested(messages.NotTested("covariance_only"))
    if context.model not in ("gaussian", "rank", "mixed") or context.dag is None:
        return MODEL_FIT_CHECK.report_untested(messages.NotTested("not_linear_dag"))
    table, names = context.iid_table, context.table.names
    continuous_nodes = [node for node in context.node_order if names[node] not in table.levels]
    nodes = subsample_evenly(continuous_nodes, _MAX_COLUMN_COUNT)
    if not nodes:
        return MODEL_FIT_CHECK.report_untested(messages.NotTested("no_continuous_variable"))
    residuals, predictors = _regress_on_parents(context, nodes)
    if violation := _find_nonlinearity(context, nodes, residuals, predictors):
        return violation
    kurtosis = np.square(residuals**2).mean(1)
    heavy_tailed = sorted(names[nodes[i]] for i in np.flatnonzero(kurtosis > _KURTOSIS_THRESHOLD))
    # Unequal group variances produce heavy tails without misspecification.
    if heavy_tailed and table.groups is None and context.model == "gaussian":
        worst_name = names[nodes[kurtosis.argmax()]]
        finding = messages.HeavyTails(worst_name, float(kurtosis.max()), len(heavy_tailed))
        return MODEL_FIT_CHECK.report_violation(finding, "inspect_outliers", heavy_tailed)
    return MODEL_FIT_CHECK.report_passed(messages.LinearModelFits(len(nodes), context.row_scope))


def _regress_on_parents(
    context: CheckContext, nodes: list[int]
) -> tuple[Float64Matrix, dict[int, Float64Vector]]:
    """Return the standardised residuals of `nodes`, and the numeric predictors' values by node."""
    table, names = context.iid_table, context.table.names
    # Floor and ceiling effects distort ordinal residuals, so ordinal columns are only predictors.
    ordinal_nodes = [node for node in context.node_order if names[node] in table.ordinal]
    parents = {parent for node in nodes for parent in context.parents[node]}
    columns = sorted({*nodes, *subsample_evenly(ordinal_nodes, _MAX_COLUMN_COUNT), *parents})
    values = dict(zip(columns, _sample_columns(table, columns, context.model)))
    predictors = {
        node: values[node]
        for node in columns
        if names[node] not in table.levels or names[node] in table.ordinal
    }
    residuals = np.array([values[node] for node in nodes])
    for index, node in enumerate(nodes):
        terms = [
            values[parent]
            if parent in predictors
            else _impute_and_scale(encode_indicators(np.unique_inverse(values[parent])[1]))
            for parent in context.parents[node]
        ]
        if terms:
            residuals[index] = compute_residuals(np.vstack(terms), values[node], 1e-12)
    return _impute_and_scale(residuals), predictors


def _find_nonlinearity(
    context: CheckContext,
    nodes: list[int],
    residuals: Float64Matrix,
    predictors: dict[int, Float64Vector],
) -> Check | None:
    """Return a violation if a residual of `nodes` correlates with a squared predictor.

    Under a linear model, a node's residual is uncorrelated with the square of every non-descendant.
    With that of a descendant, the correlation is about their shared variance times the skewness.
    """
    assert context.dag is not None
    names, predictor_nodes, row_count = context.table.names, list(predictors), residuals.shape[1]
    squares = _impute_and_scale(np.minimum(np.array(list(predictors.values())) ** 2, 9))
    correlation = residuals @ squares.T / row_count
    z = row_count * correlation / np.sqrt(np.maximum(residuals**2 @ (squares**2).T, 1e-9))
    shared_variances = (residuals @ np.array(list(predictors.values())).T / row_count) ** 2
    is_descendant = _find_descendants(context, nodes)[:, predictor_nodes]
    z[is_descendant & (shared_variances > _MAX_NEGLIGIBLE_SHARED_VARIANCE)] = 0
    is_significant = np.abs(z) > compute_critical_z(z.size)
    is_nonlinear = is_significant & (np.abs(correlation) > _NONLINEARITY_THRESHOLD)
    if not is_nonlinear.any():
        return None
    pairs = [(names[nodes[i]], names[predictor_nodes[j]]) for i, j in np.argwhere(is_nonlinear)]
    magnitudes = np.abs(correlation[is_nonlinear])
    responses = sorted({response for response, _ in pairs})
    response, predictor = pairs[magnitudes.argmax()]
    finding = messages.NonlinearDependence(
        response, predictor, float(magnitudes.max() ** 2), len(responses), context.row_scope
    )
    # A linear model still detects a mildly nonlinear edge, and no direction is claimed.
    is_minor = (
        magnitudes.max() < 2 * _NONLINEARITY_THRESHOLD
        and all(context.dag.adjacent(*pair) for pair in pairs)
        and not context.get_incident_earned_edges(responses)
    )
    return MODEL_FIT_CHECK.report_violation(
        finding, "use_nonlinear_model", responses, is_minor=is_minor
    )


def _sample_columns(table: Table, columns: list[int], model: str) -> Float64Matrix:
    """Return up to `_MAX_ROW_COUNT` rows of `columns`, transformed as in `model`."""
    subtable = table.select_columns(columns)
    if table.values.shape[1] > _MAX_ROW_COUNT:
        subtable = subtable.select_rows(subsample_rows(subtable.values, _MAX_ROW_COUNT))
    likelihood = LikelihoodFactory(subtable, model == "rank", model == "gaussian")
    return _impute_and_scale(likelihood.table.values)


def _find_descendants(context: CheckContext, nodes: list[int]) -> BoolMatrix:
    """Return a mask that is True at `[i, node]` if `node` is or descends from `nodes[i]`."""
    is_descendant = np.zeros((len(context.parents), len(nodes)), bool)
    is_descendant[nodes, range(len(nodes))] = True
    for node in context.node_order:
        for parent in context.parents[node]:
            is_descendant[node] |= is_descendant[parent]
    return is_descendant.T


def _check_sample_size(context: CheckContext) -> Check:
    """Check the number of groups, the rows per cell, or the detection limit.

    With a posterior, a small sample is only "noted", because the probabilities already reflect it.
    """
    table, has_posterior = context.table, context.overdispersion is not None
    if table.groups is not None:
        group_count = len(table.groups.labels)
        groups = messages.GroupCount(group_count, group_count >= _MIN_GROUP_COUNT)
        if groups.is_sufficient:
            return SAMPLE_SIZE_CHECK.report_passed(groups)
        return SAMPLE_SIZE_CHECK.report_violation(groups, "add_groups", is_minor=has_posterior)
    level_counts = np.maximum(table.level_counts, 1).tolist()
    cell_counts = [
        math.prod(level_counts[member] for member in (node, *parents))
        for node, parents in enumerate(context.parents)
    ]
    if max(cell_counts) * _MIN_ROWS_PER_CELL > table.row_count and context.model == "categorical":
        name = table.names[cell_counts.index(max(cell_counts))]
        cells = messages.SparseCells(name, max(cell_counts), table.row_count)
        return SAMPLE_SIZE_CHECK.report_violation(
            cells, "merge_levels", [name], is_minor=has_posterior
        )
    # The partial correlation whose likelihood gain equals one parameter's extended BIC penalty.
    penalty = math.log(table.row_count) + 2 * compute_edge_prior_penalty(len(table.names))
    detection_limit = math.sqrt(-math.expm1(-penalty / table.row_count))
    finding = messages.DetectionLimit(table.row_count, detection_limit)
    if detection_limit <= _MAX_DETECTION_LIMIT:
        return SAMPLE_SIZE_CHECK.report_passed(finding)
    return SAMPLE_SIZE_CHECK.report_violation(finding, "add_rows", is_minor=has_posterior)


def _check_row_order(context: CheckContext) -> Check:
    """Test for lag-1 autocorrelation within each group and experiment."""
    table = context.table
    if table.values.shape[1] < table.row_count:
        return ROW_ORDER_CHECK.report_untested(messages.NotTested("streamed_rows"))
    nodes = subsample_evenly(range(len(table.names)), _MAX_COLUMN_COUNT)
    row_count = min(table.row_count, _MAX_ROW_COUNT)
    blocks = np.zeros(row_count, np.int64)
    levels = build_hierarchy(table).levels if table.groups else ()
    for labels in filter(None, (*levels, table.experiments)):
        blocks = blocks * len(labels.labels) + labels.codes[:row_count]
    order = np.argsort(blocks, kind="stable")
    _, block_starts, block_sizes = np.unique(blocks[order], return_index=True, return_counts=True)
    values = _impute_and_scale(table.values[:, :row_count][nodes][:, order])
    values -= (np.add.reduceat(values, block_starts, 1) / block_sizes).repeat(block_sizes, 1)
    products = values * np.roll(values, 1, 1)
    products[:, block_starts] = 0
    squares = np.add.reduceat(values**2, block_starts, 1)
    # Permuting a block of m rows gives mean -squares / m and variance below squares**2 / m.
    lag_covariance = products.sum(1) + squares @ (1 / block_sizes)
    standard_error = np.sqrt(squares**2 @ np.where(block_sizes > 2, 1 / block_sizes, 0))
    if not standard_error.any():
        return ROW_ORDER_CHECK.report_untested(messages.NotTested("small_groups"))
    if len(block_sizes) == 1:
        standard_error = np.maximum(standard_error, np.sqrt((products**2).sum(1)))
    autocorrelation = lag_covariance / np.maximum(squares.sum(1), 1e-9)
    is_significant = np.abs(lag_covariance) > compute_critical_z(len(nodes)) * standard_error
    is_correlated = is_significant & (np.abs(autocorrelation) > _AUTOCORRELATION_THRESHOLD)
    if not is_correlated.any():
        return ROW_ORDER_CHECK.report_passed(messages.NoSerialDependence(row_count))
    autocorrelations = {
        table.names[nodes[i]]: float(autocorrelation[i]) for i in np.flatnonzero(is_correlated)
    }
    differences = np.diff(values[is_correlated])
    is_sorted = (differences >= 0).all(1) | (differences <= 0).all(1)
    sorted_columns = set(compress(autocorrelations, is_sorted))
    return _report_serial_dependence(context, autocorrelations, sorted_columns)


def _report_serial_dependence(
    context: CheckContext, autocorrelations: dict[str, float], sorted_columns: set[str]
) -> Check:
    affected_names = _find_inflated_edge_nodes(context, autocorrelations, sorted_columns)
    candidates = affected_names or list(autocorrelations)
    worst_name = max(candidates, key=lambda name: abs(autocorrelations[name]))
    is_grouped = context.table.groups is not None
    finding = messages.SerialDependence(
        worst_name,
        autocorrelations[worst_name],
        len(autocorrelations),
        is_within_groups=is_grouped,
        can_create_edge=bool(affected_names),
    )
    remedy: messages.Remedy = "declare_time" if is_grouped else "declare_time_or_group"
    return ROW_ORDER_CHECK.report_violation(
        finding, remedy, affected_names, is_minor=not affected_names
    )


def _find_inflated_edge_nodes(
    context: CheckContext, autocorrelations: dict[str, float], sorted_columns: set[str]
) -> list[str]:
    """Return the endpoints of the edges that autocorrelation could have produced.

    The variance of a sample correlation is inflated only if both columns are autocorrelated
    (Bartlett 1935). An edge is included if the inflation exceeds `_INFLATION_THRESHOLD` times the
    overdispersion.
    """
    threshold, endpoints = _INFLATION_THRESHOLD * (context.overdispersion or 1), set[str]()
    for a, b in combinations(autocorrelations.keys() - sorted_columns, 2):
        product = autocorrelations[a] * autocorrelations[b]
        is_inflated = 1 + product > threshold * (1 - product)
        if is_inflated and (context.dag is None or context.dag.adjacent(a, b)):
            endpoints |= {a, b}
    return sorted(endpoints)
