"""Assembly of the assumption checks for a fit."""

from functools import partial

from equiclass.diagnostics.assumption_checks import CheckContext, Checks
from equiclass.diagnostics.data_checks import run_data_checks
from equiclass.diagnostics.graph_checks import run_graph_checks
from equiclass.diagnostics.messages import NotTested
from equiclass.diagnostics.time_series_checks import LAG_CHECK, check_lags, check_unit_trends
from equiclass.jit.blas import limit_blas_threads
from equiclass.jit.deadline import run_within_budget
from equiclass.jit.executor import TaskExecutor
from equiclass.models.selection import (
    build_likelihood,
    infer_model_from_types,
    reclassify_ordinal_columns,
)
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.fit import DagFit, Fit
from equiclass.scores.query import IndependenceTest
from equiclass.search.structure_search import StructureSearch
from equiclass.tables.sorting import compute_column_order
from equiclass.tables.table import Table


def run_assumption_checks(table: Table, fit: Fit, options: DiscoveryOptions) -> Checks:
    """Return the checks of `fit` against `table`; for a time series, only those of its lags."""
    if options.time is not None:
        lag_matrix = fit.lag_matrix
        check = lag_matrix and run_within_budget(partial(check_lags, lag_matrix))
        links = [(x.cause, x.effect, x.lag) for x in fit.lagged_links if x.is_in_point_estimate]
        links += [(a, b, 0) for a, b, _ in fit.earned_graph.edges]
        trend_checks = check_unit_trends(lag_matrix, links) if lag_matrix else []
        return Checks([check or LAG_CHECK.report_untested(NotTested("time_limit")), *trend_checks])

    def build_test(subtable: Table) -> IndependenceTest:
        model = infer_model_from_types(subtable) if fit.model == "gaussian" else fit.model
        test_factory = (
            fit.build_test
            if fit.build_test and subtable is table
            else build_likelihood(subtable, model).build_test
        )
        assert test_factory is not None
        return test_factory()

    # Use the model's column types: few-valued numbers are ordinal unless detected as nominal.
    def reclassify_columns() -> Table:
        search = StructureSearch(compute_column_order(table), None, False, TaskExecutor(1))
        model = "categorical" if fit.model == "categorical" else options.model
        return reclassify_ordinal_columns(table, model, search)

    if table.ordinal:
        table = run_within_budget(reclassify_columns) or table
    knowledge = options.knowledge
    is_custom_model = options.score is not None or options.test is not None
    check_context = CheckContext(
        table=table,
        dag=fit.best_dag if isinstance(fit, DagFit) else None,
        model=fit.model,
        conflicting_pairs=[
            pair
            for pair, edge in fit.edge_statistics.items()
            if edge.groups and edge.groups.verdict == "conflict"
        ],
        build_ci_test=None if is_custom_model else build_test,
        earned=[
            (a, b) for a, b in fit.earned_graph.directed if not knowledge.get_violation_reason(b, a)
        ],
        knowledge=knowledge,
        overdispersion=fit.prior.overdispersion if fit.prior else None,
    )
    with limit_blas_threads():
        data_checks = run_data_checks(check_context)  # the cheapest first, in case of a time limit
        checks = [*run_graph_checks(check_context), *data_checks]
        return Checks(map(check_context.add_affected_edges, checks))
