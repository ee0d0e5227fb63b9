"""Evidence in a table's columns on how its rows were grouped and ordered."""

from collections.abc import Iterator, Mapping

import numpy as np

from equiclass.effects.columns import Column
from equiclass.effects.estimators.dependence import ClusterCandidate, has_level_effects
from equiclass.effects.estimators.design import Clusters, is_constant_within, scale_terms
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import compute_residuals

_MIN_ASSIGNED_CLUSTER_COUNT = 3.5
"""Minimum effective number of levels of a column by which the cause may be assigned."""
_CLUSTER_ALPHA = 0.1
"""Significance level of differences between the clusters in which a cause is assigned."""
MIN_TESTED_CLUSTER_COUNT = 8
"""Minimum effective number of levels of a column that is tested as cluster labels."""


def build_clusters(name: str, column: Column) -> Clusters:
    """Return the codes of `column` as clusters, with each unlabelled row on its own."""
    assert column.codes is not None
    is_missing = column.codes < 0
    return Clusters(
        name, np.where(is_missing, column.codes.max() + is_missing.cumsum(), column.codes)
    )


def find_assignment_clusters(
    columns: Mapping[str, Column], cause: Float64Vector, outcome: Float64Vector
) -> Iterator[Clusters]:
    """Yield the `columns` within whose levels the cause, or for labels the outcome, is constant.

    A column that only recodes the levels of the cause is not a clustering.
    """
    for name, column in columns.items():
        clusters = build_clusters(name, column)
        if clusters.effective_count < _MIN_ASSIGNED_CLUSTER_COUNT:
            continue
        if is_constant_within(cause, clusters.codes):
            value_count = len(np.unique(cause[~np.isnan(cause)]))
            correlation = scale_terms(np.array([cause, column.values])).prod(0).mean()
            is_distinct = value_count > MIN_TESTED_CLUSTER_COUNT and abs(correlation) < 0.99
            if column.is_label or is_distinct or column.level_count >= 2 * value_count:
                yield clusters
        elif column.is_label and is_constant_within(outcome, clusters.codes):
            yield clusters


def has_unordered_clusters(column: Column, cause: Float64Vector, outcome: Float64Vector) -> bool:
    """Return whether `column` determines `cause`, and has unordered effects on `outcome`.

    A graph may take such labels for a mediator, but the effect of a mediator's value is smooth.
    """
    assert column.codes is not None
    rows = (column.codes >= 0) & ~np.isnan(cause + outcome)
    if not rows.any() or not is_constant_within(cause[rows], column.codes[rows]):
        return False
    terms = scale_terms(np.array([cause[rows], outcome[rows]]))
    residuals = compute_residuals(terms[:1], terms[1])
    is_numeric = column.numbers is not None
    return has_level_effects(residuals, column.codes[rows], _CLUSTER_ALPHA, is_numeric)


def list_cluster_candidates(columns: Mapping[str, Column]) -> list[ClusterCandidate]:
    """Return those of `columns` with enough levels to be tested as cluster labels."""
    candidates = (
        ClusterCandidate(
            build_clusters(name, column), column.numbers is not None and not column.is_label
        )
        for name, column in columns.items()
        if column.level_count >= MIN_TESTED_CLUSTER_COUNT
    )
    return [c for c in candidates if c.clusters.effective_count >= MIN_TESTED_CLUSTER_COUNT]


def find_sort_keys(columns: Mapping[str, Float64Vector]) -> set[str]:
    """Return the `columns` by which the rows are sorted, at any depth of a lexicographic order."""
    steps = {name: np.nan_to_num(np.diff(values)) for name, values in columns.items()}
    keys: set[str] = set()
    is_tied = np.ones(len(next(iter(steps.values()))), bool)
    while is_tied.mean() > 0.5:
        new_keys = {
            name
            for name in steps.keys() - keys
            if (steps[name][is_tied] > 0).any() != (steps[name][is_tied] < 0).any()
        }
        if not new_keys:
            break
        keys |= new_keys
        is_tied &= np.all([steps[name] == 0 for name in new_keys], axis=0)
    return keys


def is_expanded_from_counts(terms: Float64Matrix) -> bool:
    """Return whether equal columns of `terms` are contiguous, as in an expanded frequency table."""
    terms = np.nan_to_num(terms)
    run_starts = np.flatnonzero(np.r_[True, np.diff(terms).any(0)])
    if 2 * len(run_starts) > terms.shape[1]:
        return False
    return bool(np.unique(terms[:, run_starts], axis=1).shape[1] == len(run_starts))
