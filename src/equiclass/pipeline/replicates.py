"""Discovery on one subsample of a table, as a replicate of a stability analysis."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.diagnostics.stability import Replicate
from equiclass.errors import TooLargeError
from equiclass.graphs.graph import Graph
from equiclass.graphs.unrolled import unroll_graph
from equiclass.jit.blas import limit_blas_threads
from equiclass.jit.deadline import TimeBudget, get_active_budget
from equiclass.jit.executor import CancellationToken, TaskExecutor
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.discovery import run_discovery
from equiclass.pipeline.fit import DagFit, Fit
from equiclass.tables.prepare import prepare_table
from equiclass.tables.table import Table


def build_comparison_graph(fit: Fit) -> Graph:
    """Return the earned graph; with time, unrolled over every lag."""
    graph = fit.earned_graph
    if fit.time is None:
        return graph
    return unroll_graph(graph, fit.time.earned_links, fit.time.max_lag)


def bind_replicate_fit(
    fit: Fit, options: DiscoveryOptions
) -> Callable[[Table, CancellationToken], Replicate]:
    """Return the picklable function that repeats the discovery of `fit` on a subsample."""
    warm_start = fit.best_dag if isinstance(fit, DagFit) and fit.time is None else None
    return partial(_fit_replicate, options, fit.lag_matrix, warm_start)


@limit_blas_threads()
def _fit_replicate(
    options: DiscoveryOptions,
    lag_matrix: LagMatrix | None,
    warm_start: Graph | None,
    subsample: Table,
    cancellation_token: CancellationToken,
) -> Replicate:
    """Run discovery on `subsample`, and return its earned graph and class size.

    With time, `subsample` has rows of `lag_matrix`, so the lag order and the removed terms are
    those of the full data. It has its own time budget, unless the caller is spending one.
    """
    budget = get_active_budget()
    with (budget if budget.is_limited else TimeBudget(options.time_limit)).activate():
        # Replicates already run concurrently, so a thread pool in each would add GIL contention.
        executor = TaskExecutor(1).to_inline()
        if not options.time_limit:
            executor.cancellation_token = cancellation_token
        if lag_matrix is None:
            table = prepare_table(replace(subsample, notes=()), 1)
        else:
            table, lag_matrix = lag_matrix.series_table, lag_matrix._replace(lagged_table=subsample)
        _, fit = run_discovery(
            table, options, executor, lag_matrix, reports_conflicts=False, warm_start=warm_start
        )
    graph, class_size = build_comparison_graph(fit), None
    if fit.time is not None:
        return Replicate(graph, None, executor.timed_out)
    best_class = None
    if isinstance(fit, DagFit):
        best_class = fit.graph
        with suppress(TooLargeError):
            class_size = fit.equivalence_class.size
    return Replicate(graph, class_size, executor.timed_out, fit.drawn_unearned, best_class)
