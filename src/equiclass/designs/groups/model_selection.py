"""Selection of the data model for grouped rows."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from equiclass.constants import (
    MAX_AUTO_NONLINEAR_NODE_COUNT,
    MAX_GROUP_TEST_CELL_COUNT,
    MAX_GROUPED_COLD_START_SIZE,
    MAX_GROUPED_NONLINEAR_CELL_COUNT,
    MAX_RANDOM_SLOPE_TERM_COUNT,
)
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.hierarchy import Hierarchy
from equiclass.designs.groups.mechanism_fit import fit_nonlinear_terms
from equiclass.designs.groups.messages import GroupedModel
from equiclass.designs.groups.mixture_score import build_mixture_score
from equiclass.designs.groups.two_level_model import TwoLevelModel
from equiclass.designs.groups.variables import sort_variables
from equiclass.errors import TooLargeError
from equiclass.jit import Float64Vector, Int32Matrix, Int64Vector
from equiclass.models.messages import ModelAssumption
from equiclass.models.selection import ModelSelection, select_likelihood, validate_model
from equiclass.scores.contingency import pack_categorical_data
from equiclass.scores.dag_scoring import (
    ParentLists,
    build_parent_lists,
    iter_nonparent_predecessors,
    sort_topologically,
)
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.query import (
    IndependenceTest,
    allocate_query,
    compute_edge_penalty,
    evaluate_query,
)
from equiclass.scores.wrappers import reweight_score
from equiclass.tables.marginals import is_heavy_tailed
from equiclass.tables.table import Table


def select_grouped_model(
    table: Table,
    hierarchy: Hierarchy,
    data: GroupedData,
    model: str,
    search: DagSearch,
    uses_tests: bool = False,
) -> ModelSelection:
    """Return the selected likelihood, its best DAG and its assumption.

    If all columns are continuous and row-level, the linear random-slopes model is accepted as
    exact when nonlinear terms do not improve it. With heavy tails it must compete with the
    fixed-slopes models. A complete table of nominal row-level columns uses the mixture score.

    `data` is that of the finest level. With `uses_tests`, only fixed-slopes models are candidates.
    """
    validate_model(model, table)
    name = model if model in ("rank", "nonlinear") else "mixed" if table.levels else "gaussian"
    base_model = TwoLevelModel(table, hierarchy, name)
    allows_random_slopes = not uses_tests and name != "nonlinear" and table.experiments is None
    allows_mixture = allows_random_slopes and model in ("auto", "categorical")
    if allows_mixture and _supports_mixture_score(table, hierarchy):
        mixture = build_mixture_likelihood(table, base_model)
        return _build_selection(mixture, search.find_map_dag(mixture.score), is_mixture=True)
    random_slope_candidates = []
    if allows_random_slopes and not (table.levels or hierarchy.is_group_level.any()):
        with suppress(TooLargeError):
            likelihood, directed_edges = _search_random_slopes(base_model, data, search)
            sample = (data.rank_transformed if name == "rank" else data).fitting_sample
            parents = build_parent_lists(directed_edges, len(table.names))
            is_linear = search.timed_out or _is_linear_fit_adequate(sample, parents)
            values = np.array([variable.values for variable in sample.variables])
            if search.timed_out or (is_linear and not is_heavy_tailed(values).any()):
                return _build_selection(likelihood, directed_edges)
            if is_linear:
                random_slope_candidates = [
                    base_model.build_random_slopes_likelihood(is_exact=False)
                ]
    candidates = [base_model]
    if model == "auto" and not table.level_counts.all():
        candidates.append(TwoLevelModel(table, hierarchy, "rank"))
        is_narrow = len(table.names) <= MAX_AUTO_NONLINEAR_NODE_COUNT
        if is_narrow and table.values.size <= MAX_GROUPED_NONLINEAR_CELL_COUNT:
            candidates.append(TwoLevelModel(table, hierarchy, "nonlinear"))
    likelihood, directed_edges, _ = select_likelihood(
        [
            *random_slope_candidates,
            *(candidate.build_fixed_slopes_likelihood() for candidate in candidates),
        ],
        search,
        partial(_test_absent_edges, candidates[-1].build_test(), search.node_order),
    )
    if random_slope_candidates and likelihood.bic is random_slope_candidates[0].bic:
        return _build_selection(likelihood, directed_edges)
    best_model = next(candidate for candidate in candidates if candidate.name == likelihood.name)
    max_term_count = np.max(best_model.moments.within.linear_counts * ~hierarchy.is_group_level)
    if (
        allows_random_slopes
        and best_model.name != "nonlinear"
        and max_term_count <= MAX_RANDOM_SLOPE_TERM_COUNT
    ):
        with suppress(TooLargeError):
            likelihood, directed_edges = _add_random_slope_gains(
                likelihood, directed_edges, best_model, search
            )
    return _build_selection(likelihood, directed_edges)


def _search_random_slopes(
    model: TwoLevelModel, data: GroupedData, search: DagSearch
) -> tuple[Likelihood, Int32Matrix]:
    """Return the exact random-slopes likelihood of `model`, and its best DAG."""
    likelihood, initial_dag = model.build_random_slopes_likelihood(is_exact=True), None
    if len(data.variables) * len(data.grouping) > MAX_GROUPED_COLD_START_SIZE:
        initial_dag = search.find_map_dag(model.build_fixed_slopes_likelihood().score)
    return likelihood, search.find_map_dag(likelihood.score, initial_dag=initial_dag)


def _add_random_slope_gains(
    fixed_slopes: Likelihood, directed_edges: Int32Matrix, model: TwoLevelModel, search: DagSearch
) -> tuple[Likelihood, Int32Matrix]:
    """Return `fixed_slopes` with a bonus for edges with random slopes, and its best DAG.

    A pair's bonus is the evidence by which the random-slopes model exceeds the fixed-slopes one.
    """
    random_slopes = model.build_random_slopes_likelihood(is_exact=False)
    node_count = fixed_slopes.bic.node_count
    assert fixed_slopes.relative_efficiency is not None
    likelihood = fixed_slopes
    for _ in range(2):  # twice, since one added edge can explain the gains of others
        if search.timed_out:
            break
        parents = build_parent_lists(directed_edges, node_count)
        order = sort_topologically(parents, search.node_order)
        random_z_squared, fixed_z_squared = (
            candidate.compute_z_squared(parents, order)
            for candidate in (random_slopes, fixed_slopes)
        )
        excess = np.nan_to_num(np.maximum(random_z_squared - fixed_z_squared, 0))
        gains = np.where(model.is_row_level, excess, 0.0) / 2 / fixed_slopes.relative_efficiency
        bic = reweight_score(fixed_slopes.bic, 1.0, np.zeros(node_count + 2), -gains - gains.T)
        likelihood = replace(fixed_slopes, bic=bic)
        directed_edges = search.find_map_dag(likelihood.score, initial_dag=directed_edges)
    return likelihood, directed_edges


def _build_selection(
    likelihood: Likelihood, directed_edges: Int32Matrix, is_mixture: bool = False
) -> ModelSelection:
    assumption = GroupedModel(ModelAssumption(likelihood.name), is_mixture)
    return ModelSelection(likelihood, directed_edges, assumption)


def _test_absent_edges(
    test: IndependenceTest, order: Int64Vector, parents: ParentLists
) -> Float64Vector:
    """Return the log p-values of `test` for the edges absent from the DAG `parents`."""
    query = allocate_query(len(parents))
    absent_edge_queries = iter_nonparent_predecessors(parents, order)
    return np.concatenate(
        [evaluate_query(test.callback, query, *arguments)[1] for arguments in absent_edge_queries]
    )


def _supports_mixture_score(table: Table, hierarchy: Hierarchy) -> bool:
    """Return whether all columns are nominal, row-level and complete, and there is one level.

    Contingency tables support neither missing values nor ordinal scales, and count each row as a
    unit.
    """
    is_complete_discrete = table.level_counts.all() and not (
        table.has_missing_values or hierarchy.is_group_level.any()
    )
    return bool(is_complete_discrete and not table.ordinal and len(hierarchy.levels) == 1)


def build_mixture_likelihood(table: Table, two_level_model: TwoLevelModel) -> Likelihood:
    """Return the likelihood of categorical mechanisms whose probabilities vary by group.

    `two_level_model` supplies the edge strengths.
    """
    assert table.groups is not None
    codes = table.values[:, np.argsort(table.groups.codes, kind="stable")].astype(np.uint8)
    grouping = Grouping(np.bincount(table.groups.codes))
    score = build_mixture_score(pack_categorical_data(codes, table.level_counts), grouping)
    edge_penalty = compute_edge_penalty(score.node_count, table.row_count)
    return Likelihood(
        "categorical", score, table.row_count, edge_penalty, two_level_model.compute_strengths
    )


def _is_linear_fit_adequate(data: GroupedData, parents: ParentLists) -> bool:
    """Return whether the penalised gain of nonlinear terms, summed over families, is <= 0.

    A large table passes early if a sample of its groups does, under penalties in proportion.
    """
    sample = data.thin_groups(MAX_GROUP_TEST_CELL_COUNT // len(parents))
    if sample is not data and _sum_gains(sample, parents, sample.row_count / data.row_count) <= 0:
        return True
    return _sum_gains(data, parents, 1.0) <= 0


def _sum_gains(data: GroupedData, parents: ParentLists, penalty_scale: float) -> float:
    """Return the total gain of nonlinear terms, less `penalty_scale` times their penalties."""
    total = 0.0
    for node, node_parents in enumerate(parents):
        family = data.select_complete_cases([node, *node_parents])
        if len(family.grouping):
            effect, *causes = family.variables
            gain, penalty = fit_nonlinear_terms(effect, sort_variables(causes), family.grouping)
            total += gain - penalty_scale * penalty
    return total
