"""The structure learning problem: the table to search, its constraints, and its design.

Time is a transformation of the problem. The search sees a lag matrix whose lagged columns have no
parents, and the result is projected back onto the series.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from equiclass.constants import (
    MAG_START_BUDGET_FACTOR,
    MIN_CUSTOM_TEST_ROW_COUNT,
    SMALL_SEARCH_BUDGET_FACTOR,
)
from equiclass.designs.design_fit import DesignFit, fit_iid_design, has_group_heterogeneity
from equiclass.designs.groups.design import (
    add_homogeneous_groups_note,
    check_groups,
    fit_grouped_design,
)
from equiclass.designs.interventions.design import fit_intervention_design, fit_regime_design
from equiclass.designs.time_series.design import build_lag_rules, fit_time_series_design
from equiclass.designs.time_series.lag_matrix import LagMatrix, build_lag_matrix
from equiclass.designs.time_series.serial_dependence import adjust_for_row_dependence
from equiclass.designs.time_series.timeline import parse_timeline
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError
from equiclass.graphs.graph import Graph
from equiclass.jit import Int8Matrix
from equiclass.jit.executor import TaskExecutor
from equiclass.models.selection import build_likelihood, infer_model_from_types
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.messages import CustomModel, SingleTierIgnored, TiersWithoutColumns
from equiclass.scores.constraints import build_constraint_matrix
from equiclass.scores.custom import CUSTOM_MODEL_NAME, build_custom_score, build_custom_test
from equiclass.scores.likelihood import Likelihood
from equiclass.scores.query import compute_edge_penalty
from equiclass.search.order_search import SearchEffort
from equiclass.search.structure_search import StructureSearch
from equiclass.tables.sorting import compute_column_order
from equiclass.tables.table import Table


@dataclass(frozen=True)
class StructureLearningProblem:
    """The input of the search. `table` has the result's variables; with time, the series.

    `reports_conflicts` asks for a second search without the knowledge, to see what it overrules.
    """

    table: Table
    options: DiscoveryOptions
    search: StructureSearch
    lag_matrix: LagMatrix | None
    reports_conflicts: bool

    @property
    def search_table(self) -> Table:
        """The table with one column per node of the search."""
        return self.table if self.lag_matrix is None else self.lag_matrix.lagged_table

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each node: the variables of `table`, followed by any lagged copies."""
        return self.table.names + self.search_table.names[len(self.table.names) :]


def build_problem(
    table: Table,
    options: DiscoveryOptions,
    executor: TaskExecutor,
    lag_matrix: LagMatrix | None,
    reports_conflicts: bool,
    warm_start: Graph | None = None,
) -> StructureLearningProblem:
    """Return the problem for `table`.

    A replicate passes its own `lag_matrix`, or else the best DAG of all rows as `warm_start`.
    """
    if table.times is not None:
        lag_matrix = prepare_lag_matrix(table, options)
    search_table = table
    if lag_matrix is not None:
        table, search_table = lag_matrix.series_table, lag_matrix.lagged_table
    if excluded_names := sorted(options.knowledge.names.intersection(table.excluded_columns)):
        name = excluded_names[0]
        raise InputError(
            f"knowledge names {name}, which is excluded: {table.excluded_columns[name]}.",
            parameter="knowledge",
            value=name,
        )
    search = StructureSearch(
        compute_column_order(search_table),
        build_edge_constraints(options.knowledge, table.names, lag_matrix),
        options.method == "ges",
        executor,
        warm_start.directed_edges if warm_start and warm_start.nodes == table.names else None,
        _select_search_effort(options),
    )
    return StructureLearningProblem(table, options, search, lag_matrix, reports_conflicts)


def _select_search_effort(options: DiscoveryOptions) -> SearchEffort:
    """Return less than the full effort if the DAG is not reported, and only starts the chains."""
    factor = MAG_START_BUDGET_FACTOR if options.allows_hidden_causes else SMALL_SEARCH_BUDGET_FACTOR
    return SearchEffort(factor, has_parallel_stage=not options.uses_tests)


def prepare_lag_matrix(table: Table, options: DiscoveryOptions) -> LagMatrix:
    """Return the lag matrix of `table`, which must have `times`."""
    assert table.times is not None
    timeline = parse_timeline(table.times, table.groups, table.time_order)
    return build_lag_matrix(replace(table, times=None), timeline, options.lags, options.model)


def build_edge_constraints(
    knowledge: Knowledge, names: tuple[str, ...], lag_matrix: LagMatrix | None
) -> Int8Matrix | None:
    """Return the edges that `knowledge` and time forbid or require; None if there are none."""
    if lag_matrix is not None:
        return build_lag_rules(knowledge, names, lag_matrix.max_lag)
    return build_constraint_matrix(knowledge, names) if knowledge else None


def rank_named_columns(knowledge: Knowledge) -> dict[str, int]:
    """Return the tier of each column that `knowledge` names, or -1 if it has another role."""
    if not knowledge:
        return {}
    without_tiers = Knowledge.from_value(knowledge.to_dict() | {"tiers": (), "unlinked_tiers": ()})
    return knowledge.tier_index_by_name | dict.fromkeys(without_tiers.names, -1)


def restrict_knowledge(knowledge: Knowledge, table: Table) -> tuple[Knowledge, Table]:
    """Remove excluded columns from the tiers, and drop the tiers if they constrain nothing.

    The table is returned with a note on each change.
    """
    if not knowledge.tiers:
        return knowledge, table
    excluded_names = sorted(knowledge.tier_index_by_name.keys() & table.excluded_columns.keys())
    if excluded_names:
        table = table.add_notes(TiersWithoutColumns(tuple(excluded_names)))
    tiers = [tier.difference(excluded_names) for tier in knowledge.tiers]
    if sum(map(bool, tiers)) < 2 and not knowledge.unlinked_tiers:
        Knowledge(tiers=tiers).check_names(table.names)
        table, tiers = table.add_notes(SingleTierIgnored()), []
    return Knowledge.from_value(knowledge.to_dict() | {"tiers": tiers}), table


def fit_design(problem: StructureLearningProblem) -> DesignFit:
    """Select the likelihood for the problem's design, and find an initial DAG under it."""
    table, options, search = problem.table, problem.options, problem.search
    if problem.lag_matrix is not None and table.experiments is not None:
        return fit_regime_design(
            problem.lag_matrix, problem.names, options, search, search.executor
        )
    if problem.lag_matrix is not None:
        return fit_time_series_design(problem.lag_matrix, options.model, search)
    if options.score or options.test:
        return _fit_custom_design(problem)
    group_fit = None
    if table.groups is not None:
        check_groups(table)
        if not any(has_group_heterogeneity(level, table) for level in table.group_levels):
            pooled_fit = fit_design(replace(problem, table=replace(table, groups=None)))
            return add_homogeneous_groups_note(pooled_fit, table)
        group_fit = fit_grouped_design(table, options, search, search.executor)
    if table.experiments is not None:
        return fit_intervention_design(table, options, search, search.executor, group_fit)
    if group_fit is not None:
        return group_fit
    iid_fit = fit_iid_design(table, options.model, search, needs_dag=not options.uses_tests)
    return adjust_for_row_dependence(iid_fit, table, search)


def _fit_custom_design(problem: StructureLearningProblem) -> DesignFit:
    """Wrap the user's score or test as a likelihood, with the default model's edge strengths.

    A test has no score, so its initial DAG is empty until PC or FCI supplies one.
    """
    table, options = problem.table, problem.options
    default = build_likelihood(table, infer_model_from_types(table))
    if options.score:
        score = build_custom_score(options.score, table)
        likelihood = Likelihood(
            CUSTOM_MODEL_NAME, score, table.row_count, math.nan, default.compute_strengths
        )
        return DesignFit(likelihood, problem.search.find_map_dag(score), (CustomModel("score"),))
    assert options.test is not None
    test = build_custom_test(options.test, table)
    row_count = max(table.row_count, MIN_CUSTOM_TEST_ROW_COUNT)
    likelihood = Likelihood(
        CUSTOM_MODEL_NAME,
        # Distinct regimes mark the score as not equivalent, so the p-values make a surrogate.
        default.bic._replace(regimes=np.arange(test.node_count, dtype=np.int32)),
        row_count,
        compute_edge_penalty(test.node_count, row_count),
        default.compute_strengths,
        lambda: test,
        uses_ci_test=True,
    )
    return DesignFit(likelihood, np.zeros((0, 2), np.int32), (CustomModel("test"),))
