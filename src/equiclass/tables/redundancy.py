"""Exclusion of constant columns and of exact functions of other columns.

A deterministic relation creates conditional independences that no graph implies (a violation of
faithfulness), which would produce false edges.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.jit.deadline import is_time_spent
from equiclass.linalg import estimate_shrinkage_precision, solve_ridge
from equiclass.tables.correlation import compute_correlation
from equiclass.tables.messages import Collinear, ConstantColumn, Relabelled
from equiclass.tables.table import Table

_COLLINEARITY_TOLERANCE = 1e-9
"""The residual variance fraction below which a column is a linear function of others."""
_SCREENING_TOLERANCE = 1e-4
"""The squared Cholesky pivot below which a column is tested for collinearity."""
_MIN_EXCESS_ROW_COUNT = 20
"""The minimum number of complete rows, beyond the column count, to establish a relation."""
_MAX_TIME_SHARE = 0.3
"""The share of a time limit after which no further column is tested for collinearity."""
_NEIGHBOUR_COUNT = 12
"""The number of columns tested together for collinearity when values are missing."""


def drop_redundant_columns(table: Table) -> Table:
    """Exclude the constant, relabelled and collinear columns of `table`."""
    extrema = zip(table.names, table.statistics.minima.tolist(), table.statistics.maxima.tolist())
    table = table.exclude_columns(
        {name: ConstantColumn() for name, low, high in extrema if high - low <= 1e-14 * abs(low)}
    )
    if table.levels:
        table = table.exclude_columns(_find_relabelled_duplicates(table))
    numeric_table = _select_numeric_columns(table)
    if len(numeric_table.names) < 2:
        return table
    if numeric_table.has_missing_values:
        return table.exclude_columns(_find_collinear_with_missing(numeric_table))
    if table.levels and _is_head_full_rank(numeric_table):
        return table
    return table.exclude_columns(_find_collinear_columns(numeric_table))


def _select_numeric_columns(table: Table) -> Table:
    """Return the columns that can enter a linear relation, with numeric levels decoded.

    These are the continuous and binary columns, and those whose levels are numbers.
    """
    if not table.levels:
        return table
    retained_indices, level_values = [], {}
    for v, name in enumerate(table.names):
        with suppress(ValueError):
            if table.level_counts[v] > 2:
                levels = np.array(table.levels[name], float)
                if not np.isfinite(levels).all():
                    continue
                if np.ptp(np.diff(levels)):  # evenly spaced levels equal the codes up to scale
                    level_values[name] = levels
            retained_indices.append(v)
    if len(retained_indices) == len(table.names) and not level_values:
        return table
    subtable = table.select_columns(retained_indices)
    for name, levels in level_values.items():
        column = subtable.values[subtable.get_column_index(name)]
        column[:] = np.interp(column, np.arange(len(levels)), levels)
    return subtable


def _is_head_full_rank(numeric_table: Table) -> bool:
    """Return whether the first rows rule out an exact linear relation.

    An exact relation holds in every subset of rows, so a small subset can refute it.
    """
    head = numeric_table.values[:, : 2 * len(numeric_table.names) + 200]
    if head.shape[1] <= len(head) or not np.ptp(head, axis=1).all():
        return False
    return not find_linear_dependents(numeric_table.names, compute_correlation(head))


def _find_collinear_columns(numeric_table: Table) -> dict[str, Collinear]:
    """Return the exclusion reason of each collinear column, by name."""
    names, correlation = numeric_table.names, numeric_table.correlation
    ranks = numeric_table.knowledge_ranks
    if len(names) < numeric_table.row_count - 2:
        return find_linear_dependents(names, correlation, ranks)
    # With so few rows all columns are linearly dependent, so only pairs can be detected.
    pairs = np.argwhere(np.triu(np.abs(correlation) > 1 - _COLLINEARITY_TOLERANCE / 2, 1))
    ordered_pairs = (
        sorted((names[a], names[b]), key=lambda name: _get_rank(name, ranks))
        for a, b in pairs[::-1].tolist()
    )
    return {later: Collinear((earlier,)) for earlier, later in ordered_pairs}


def _get_rank(name: str, knowledge_ranks: Mapping[str, int]) -> float:
    """Return the priority for exclusion: first the columns without knowledge, then the latest."""
    return knowledge_ranks.get(name, math.inf)


def _find_collinear_with_missing(numeric_table: Table) -> dict[str, Collinear]:
    """Return the exclusion reason of each collinear column of an incomplete table.

    If few rows are complete, each column is tested only with those most strongly associated with
    it.
    """
    observed_mask, column_count = ~np.isnan(numeric_table.values), len(numeric_table.names)
    min_complete_count = max(numeric_table.row_count / 2, column_count + _MIN_EXCESS_ROW_COUNT)
    if observed_mask.all(0).sum() >= min_complete_count:
        return _find_collinear_columns(numeric_table.select_complete_rows(range(column_count)))
    means = np.nanmean(numeric_table.values, 1, keepdims=True)
    imputed_correlation = compute_correlation(
        np.where(observed_mask, numeric_table.values, means), numeric_table.threads
    )
    precision = estimate_shrinkage_precision(imputed_correlation, numeric_table.row_count)
    association = np.abs(precision) / np.sqrt(np.diagonal(precision))
    np.fill_diagonal(association, np.inf)
    reasons: dict[str, Collinear] = {}
    for v in range(column_count):
        if is_time_spent("collinearity", _MAX_TIME_SHARE):
            break
        neighbours = np.argsort(-association[v], kind="stable")[:_NEIGHBOUR_COUNT]
        neighbours = neighbours[[numeric_table.names[u] not in reasons for u in neighbours]]
        complete_counts = np.logical_and.accumulate(observed_mask[neighbours]).sum(1)
        selected = neighbours[complete_counts > np.arange(len(neighbours)) + _MIN_EXCESS_ROW_COUNT]
        # Rare levels can coincide in the few rows where many columns are all observed.
        while len(selected) > 1:
            subtable = numeric_table.select_complete_rows(sorted(selected))
            relations = _find_linear_relations(subtable.names, subtable.correlation)
            related_names = set(relations).union(*relations.values())
            if len(related_names) == len(selected):
                reasons |= _find_collinear_columns(subtable)
                break
            selected = np.fromiter(map(numeric_table.get_column_index, related_names), int)
    return reasons


def _find_relabelled_duplicates(table: Table) -> dict[str, Relabelled]:
    """Return the exclusion reason of each discrete column that relabels an earlier one."""
    duplicates, indices_by_signature = {}, dict[bytes, list[int]]()
    indices = np.flatnonzero(table.level_counts > 2).tolist()
    for v in sorted(indices, key=lambda v: _get_rank(table.names[v], table.knowledge_ranks)):
        # Duplicates have equal level sizes, unless their missing values differ.
        level_sizes = np.array([table.level_counts[v]], np.intp)
        if not table.has_missing_values:
            level_sizes = np.bincount(table.values[v].astype(np.intp))
        candidates = indices_by_signature.setdefault(np.sort(level_sizes).tobytes(), [])
        for candidate in candidates:
            if _is_same_partition(table.values[v], table.values[candidate]):
                duplicates[table.names[v]] = Relabelled(table.names[candidate])
                break
        else:
            candidates.append(v)
    return duplicates


def _is_same_partition(first_codes: Float64Vector, second_codes: Float64Vector) -> bool:
    """Return whether two columns of level codes partition their shared rows identically."""
    for row_slice in (slice(100), slice(None)):  # most pairs differ in the first rows
        joint_codes = first_codes[row_slice] + 256 * second_codes[row_slice]
        joint_codes = joint_codes[~np.isnan(joint_codes)]
        pairs = np.unique(joint_codes)
        if not len(pairs) == len(np.unique(pairs % 256)) == len(np.unique(pairs // 256)):
            return False
    return len(pairs) > 1 and len(joint_codes) >= min(len(first_codes), _MIN_EXCESS_ROW_COUNT)


def find_linear_dependents(
    names: tuple[str, ...], correlation: Float64Matrix, knowledge_ranks: Mapping[str, int] = {}
) -> dict[str, Collinear]:
    """Return the exclusion reason of one column from each linearly dependent set.

    The column chosen is absent from `knowledge_ranks`, or else has the highest rank. Among equals,
    its removal leaves the others least correlated: it is a total rather than one of its terms.
    Ties go to the last name.
    """
    relations = _find_linear_relations(names, correlation, knowledge_ranks)
    return {name: Collinear(tuple(regressors)) for name, regressors in relations.items()}


def _find_linear_relations(
    names: tuple[str, ...], correlation: Float64Matrix, knowledge_ranks: Mapping[str, int] = {}
) -> dict[str, list[str]]:
    """Map one column of each exact linear relation to the other columns in it."""
    regularized = correlation.copy()
    regularized.flat[:: len(names) + 1] += _COLLINEARITY_TOLERANCE / 1000
    factor = np.linalg.cholesky(regularized)
    if min(factor.diagonal().tolist(), default=1.0) ** 2 >= _SCREENING_TOLERANCE:
        return {}
    identity, is_dependent = np.eye(len(names)), factor.diagonal() ** 2 < _SCREENING_TOLERANCE
    # The ridge term gives a small difference of large columns a variance proportional to its
    # squared coefficients. The rows of the inverse factor correct for that.
    inverse = np.linalg.solve(factor.T, identity[:, is_dependent])
    is_dependent[is_dependent] = (inverse**2).sum(0) > 1 / _COLLINEARITY_TOLERANCE
    is_independent = ~is_dependent
    relations = identity[is_dependent]
    relations[:, is_independent] = -solve_ridge(
        correlation[np.ix_(is_independent, is_independent)],
        correlation[np.ix_(is_independent, is_dependent)],
    ).T
    regressors_by_column = {}
    ranks = np.array([_get_rank(name, knowledge_ranks) for name in names])
    for i, relation in enumerate(relations):
        weights = np.abs(relation) / np.abs(relation).max()
        latest_weights = np.where(ranks == ranks[weights > 1e-4].max(), weights, 0)
        pivot = np.flatnonzero(latest_weights > (1 - 1e-4) * latest_weights.max())[-1]
        regressors = [names[v] for v in np.flatnonzero(weights > 1e-4) if v != pivot]
        regressors_by_column[names[pivot]] = regressors
        relations[i + 1 :] -= np.outer(relations[i + 1 :, pivot] / relation[pivot], relation)
    return regressors_by_column
