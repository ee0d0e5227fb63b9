"""The steps from a table to its fit, which are the same for every design and method."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from equiclass.constants import MIN_COLLINEAR_STRENGTH
from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.graphs.graph import Graph
from equiclass.jit.deadline import run_within_budget
from equiclass.jit.executor import TaskExecutor
from equiclass.messages import Message
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.constraint_based import estimate_by_tests, run_constraint_search
from equiclass.pipeline.fit import DagFit, Fit
from equiclass.pipeline.fit_builder import build_fit
from equiclass.pipeline.point_estimates import estimate_by_score
from equiclass.pipeline.posterior import SampledPosterior
from equiclass.pipeline.problem import StructureLearningProblem, build_problem, fit_design
from equiclass.pipeline.unfinished_fit import build_empty_statistics, build_unfinished_fit
from equiclass.scores.custom import propagate_callback_errors
from equiclass.tables.redundancy import find_linear_dependents
from equiclass.tables.table import Table


def run_discovery(
    table: Table,
    options: DiscoveryOptions,
    executor: TaskExecutor,
    lag_matrix: LagMatrix | None = None,
    reports_conflicts: bool = True,
    warm_start: Graph | None = None,
) -> tuple[Table, Fit]:
    """Return the table of the variables used, and their fit.

    A table with more columns than rows reveals its collinear columns only in the graph, so the
    search is repeated without them. If the time limit interrupts a step that has no partial result,
    the fit is that of the last DAG found.
    """
    arguments = options, executor, lag_matrix, reports_conflicts, warm_start
    while True:
        problem = run_within_budget(partial(build_problem, table, *arguments))
        fit = run_within_budget(partial(_solve_problem, problem)) if problem else None
        if problem is None or fit is None:
            executor.cancellation_token.is_cancelled = True
            table, dags = (problem.table, problem.search.found_dags) if problem else (table, [])
            return table, build_unfinished_fit(table.names, dags[-1] if dags else None, options)
        if options.time_limit:
            fit = _compute_statistics_within_budget(fit)
        collinear_columns = _find_collinear_columns(problem.table, fit)
        if not collinear_columns or executor.timed_out:
            return problem.table, fit
        table = table.exclude_columns(collinear_columns)


def _solve_problem(problem: StructureLearningProblem) -> Fit:
    """Fit the design, sample the posterior, and compare the point estimate with it."""
    options, found_dags = problem.options, problem.search.found_dags
    if options.uses_tests:  # a DAG from a score is no result of PC or FCI
        problem = replace(problem, search=replace(problem.search, found_dags=[]))
    with propagate_callback_errors() if options.score or options.test else nullcontext():
        design_fit = fit_design(problem)
        if options.uses_tests:
            tests = run_constraint_search(problem, design_fit.likelihood)
            found_dags.append(tests.list_edges())
            if not options.allows_hidden_causes:
                search = replace(problem.search, warm_start=found_dags[-1])
                problem = replace(problem, search=search)
            posterior = SampledPosterior(problem, tests.complete_design(design_fit, problem))
            estimate = estimate_by_tests(problem, tests, posterior)
        else:
            posterior = SampledPosterior(problem, design_fit)
            estimate = estimate_by_score(problem, posterior)
        return build_fit(problem, posterior, estimate)


def _compute_statistics_within_budget(fit: Fit) -> Fit:
    """Return `fit` with its lazy edge statistics computed, or empty if the time is spent."""
    statistics = run_within_budget(lambda: dict(fit.edge_statistics), "strengths")
    if statistics is None:
        statistics = build_empty_statistics(fit.graph, fit.earned_graph)
    return replace(fit, edge_statistics=statistics)


def _find_collinear_columns(table: Table, fit: Fit) -> dict[str, Message]:
    """Return the columns of a wide table that are linear functions of their family, and why."""
    if len(table.names) < table.row_count - 2 or table.levels or not isinstance(fit, DagFit):
        return {}
    candidate_names = {
        name
        for pair, statistics in fit.edge_statistics.items()
        if abs(statistics.strength or 0) > MIN_COLLINEAR_STRENGTH
        for name in pair
    }
    reasons: dict[str, Message] = {}
    for node in sorted(candidate_names):
        family_indices = sorted(map(table.get_column_index, {node, *fit.best_dag.parents(node)}))
        family = table.select_columns(family_indices)
        if reasons.keys().isdisjoint(family.names):
            reasons |= find_linear_dependents(
                family.names, family.correlation, table.knowledge_ranks
            )
    return reasons
