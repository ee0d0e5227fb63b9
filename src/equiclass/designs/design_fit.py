"""The output of a study design, the i.i.d. design, and a test for heterogeneous groups."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from equiclass.constants import (
    GROUP_HETEROGENEITY_ALPHA,
    MAX_PRODUCT_TEST_COLUMN_COUNT,
    TIE_BREAK_LOG_ODDS,
)
from equiclass.designs.summaries import ExperimentSummary, GroupEdgeSummary, GroupSummary
from equiclass.equivalence.constraints import OrientationConstraint
from equiclass.graphs.graph import NamePair
from equiclass.jit import BoolVector, Float64Vector, Int32Matrix, Int32Vector
from equiclass.messages import Message
from equiclass.models.messages import IndependentRows
from equiclass.models.selection import select_model
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.query import Score
from equiclass.scores.wrappers import add_orientation_log_odds, build_log_odds_matrix
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.marginals import compute_rank_quantiles
from equiclass.tables.table import RowLabels, Table


class DesignFit(NamedTuple):
    """A design's likelihood, its best DAG, and the design's evidence on directions.

    Attributes
    ----------
    likelihood : Likelihood
        The selected data model.
    directed_edges : ndarray, shape (edge_count, 2)
        The best DAG, as (parent, child) rows.
    log_odds : mapping
        By (cause, effect), the log odds of that direction against its reverse.
    orientation_constraints : mapping
        The directions that are certain enough to restrict the equivalence class.
    soft_constraints : mapping
        The directions that restrict the class only once they are earned.
    conflicts : frozenset
        The edges for which the design rejects both directions.
    group_edges : mapping
        By sorted pair of names, the evidence of groups on each edge.
    assumptions, reasons, groups, experiments, notes
        Merged into the fields with the same names in the final fit.
    add_orientation_evidence : callable or None
        A deferred step that returns this record with log odds added. It receives the record with
        the best DAG under the estimated structure prior, and the posterior's score.
    """

    likelihood: Likelihood
    directed_edges: Int32Matrix
    assumptions: tuple[Message, ...]
    log_odds: Mapping[NamePair, float] = {}
    orientation_constraints: Mapping[NamePair, OrientationConstraint] = {}
    group_edges: Mapping[NamePair, GroupEdgeSummary] = {}
    reasons: Mapping[NamePair, Message] = {}
    groups: GroupSummary | None = None
    experiments: ExperimentSummary | None = None
    notes: tuple[Message, ...] = ()
    soft_constraints: Mapping[NamePair, OrientationConstraint] = {}
    conflicts: frozenset[NamePair] = frozenset()
    add_orientation_evidence: Callable[[DesignFit, Score], DesignFit] | None = None

    @property
    def experiment_oriented_edges(self) -> frozenset[NamePair]:
        """The directed edges whose soft constraint comes from an experiment."""
        return frozenset(
            edge
            for edge, constraint in self.soft_constraints.items()
            if constraint.source == "experiment"
        )


def fit_iid_design(
    table: Table, model: str, search: DagSearch, needs_dag: bool = True
) -> DesignFit:
    """Select and fit a data model for independent, identically distributed rows."""
    likelihood, directed_edges, assumption = select_model(table, model, search, needs_dag)
    return DesignFit(likelihood, directed_edges, (assumption, IndependentRows()))


def find_map_dag_with_odds(
    score: Score,
    log_odds: Mapping[NamePair, float],
    names: tuple[str, ...],
    directed_edges: Int32Matrix,
    search: DagSearch,
) -> Int32Matrix:
    """Return the best DAG under `score` plus the orientation `log_odds`.

    The search starts from `directed_edges`, whose directions break ties.
    """
    log_odds_matrix = build_log_odds_matrix(log_odds, names)
    if log_odds_matrix is None:
        return directed_edges
    log_odds_matrix[directed_edges[:, 0], directed_edges[:, 1]] += TIE_BREAK_LOG_ODDS
    return search.find_map_dag(
        add_orientation_log_odds(score, log_odds_matrix),
        force_order_search=True,
        initial_dag=directed_edges,
    )


def has_group_heterogeneity(labels: RowLabels, table: Table) -> bool:
    """Return whether the distribution of the columns of `table` differs between `labels`.

    Analyses of variance on ranks test each column's location and scale, and the product of each
    pair of columns in a narrow table. The tests are Bonferroni-corrected.
    """
    column_count, is_observed = len(table.names), ~np.isnan(table.values)
    tests_products = column_count <= MAX_PRODUCT_TEST_COLUMN_COUNT
    test_count = 2 * column_count + (column_count**2 // 2 if tests_products else 0)

    def has_unequal_means(values: Float64Vector, row_mask: BoolVector) -> bool:
        p_value = compute_anova_p_value(values[row_mask], labels.codes[row_mask])
        return p_value < GROUP_HETEROGENEITY_ALPHA / test_count

    ranks = []
    for column, row_mask in zip(table.values, is_observed):
        ranks.append(compute_rank_quantiles(column) - 0.5)
        deviations = np.abs(ranks[-1]).round(9)
        if has_unequal_means(ranks[-1], row_mask) or has_unequal_means(deviations, row_mask):
            return True
    return tests_products and any(
        has_unequal_means((ranks[a] * ranks[b]).round(9), is_observed[a] & is_observed[b])
        for a, b in combinations(range(column_count), 2)
    )


def compute_anova_p_value(values: Float64Vector, codes: Int32Vector) -> float:
    """Return the p-value of a one-way analysis of variance of `values` by `codes`."""
    sizes = np.bincount(codes)
    between_dof = np.count_nonzero(sizes) - 1
    residual_dof = len(codes) - np.count_nonzero(sizes)
    if min(between_dof, residual_dof) < 1:
        return 1.0
    (unit_vector,) = standardise_columns(values[None])
    between = (np.bincount(codes, unit_vector) ** 2 / np.maximum(sizes, 1)).sum()
    f_statistic = between / between_dof / max(1 - between, 1e-12) * residual_dof
    return float(fdtrc(between_dof, residual_dof, f_statistic))
