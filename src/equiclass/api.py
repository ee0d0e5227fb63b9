"""The entry point `discover`, which reads the data and runs the pipeline."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral

from equiclass.choices import ColliderRule, Intervention, Method, Model
from equiclass.ci_tests import residual
from equiclass.constants import DEFAULT_CERTAINTY, DEFAULT_TOLERANCE, MAX_EXACT_NODE_COUNT
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, validate_parameter
from equiclass.formats.files import read_knowledge
from equiclass.formats.targets import read_targets
from equiclass.graphs import fci_rules
from equiclass.input_types import DataFrame, GroupColumns, TableLike, to_name
from equiclass.jit.blas import limit_blas_threads
from equiclass.jit.deadline import TimeBudget, run_within_budget
from equiclass.jit.executor import TaskExecutor
from equiclass.jit.precompile import schedule_precompilation
from equiclass.options import DiscoveryOptions, validate_design
from equiclass.pipeline.changes import add_mechanism_changes
from equiclass.pipeline.discovery import run_discovery
from equiclass.pipeline.messages import StagesCurtailed
from equiclass.pipeline.problem import rank_named_columns, restrict_knowledge
from equiclass.posterior import compelled_edges, exact_dp, mag_mcmc, structure_mcmc
from equiclass.result import Discovery, ResultCache
from equiclass.search import ges, local_search
from equiclass.tables.column_types import ColumnTypes
from equiclass.tables.data_summary import summarize_table
from equiclass.tables.prepare import prepare_table, read_table
from equiclass.tables.survival import parse_survival
from equiclass.tables.table import Table


@limit_blas_threads()
def discover(
    data: TableLike,
    columns: Iterable[str] | None = None,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[object, str | Iterable[str]]
    | str
    | os.PathLike[str]
    | DataFrame
    | None = None,
    knowledge: Knowledge | Mapping[str, object] | str | os.PathLike[str] | None = None,
    method: Method = "auto",
    seed: int = 0,
    *,
    hidden: bool = False,
    time: str | None = None,
    lags: int | None = None,
    weights: str | None = None,
    survival: Mapping[str, str] | None = None,
    model: Model = "auto",
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
    intervention: Intervention = "soft",
    trust_targets: bool = False,
    alpha: float | None = None,
    colliders: ColliderRule = "evidence",
    max_depth: int | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    certainty: float = DEFAULT_CERTAINTY,
    score: Callable[..., float] | None = None,
    test: Callable[..., float] | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Discovery:
    """Learn the equivalence class of causal graphs that best explains a table.

    An arrow is reported only if it is earned: compelled with posterior probability at least
    `certainty`. Every other edge is undirected.

    Parameters
    ----------
    data : path, data frame, Arrow table, dict of arrays or 2-D array
        The table, with one row per observation. pandas and Polars frames are accepted.
    columns : iterable of str, optional
        The variables to use. The default is all columns.
    group : str or list of str, optional
        The column of group labels, or several that are nested or crossed. With `time`, they are
        the key of a panel's units. `group` and `time` may name levels of a pandas index.
    experiment : str, optional
        The column of experiment labels.
    targets : mapping or path, optional
        The variables that each experiment intervenes on, by label. By default they are estimated.
    knowledge : Knowledge, dict or path, optional
        Prior knowledge, such as tiers and required or forbidden edges.
    method : {"auto", "order", "ges", "pc", "fci"}, default "auto"
        The search algorithm. "auto" is the order search; with a custom `test` it is PC, or FCI if
        `hidden` is true.
    seed : int, default 0
        The default seed of `Discovery.stability`. It does not affect the graph.
    hidden : bool, default False
        Whether to allow unmeasured confounders, and return a partial ancestral graph (PAG).
    time : str, optional
        The column of times in a time series or panel.
    lags : int, optional
        The largest lag of a cause, at least 1. By default it is selected from the data, up to 12.
    weights : str, optional
        The column of sampling weights, which must be positive. Effects then refer to the weighted
        population. The search for the graph is not weighted.
    survival : mapping of str to str, optional
        For each time column, the column that is 1 for an event and 0 for censoring. Each pair is
        one variable, which has the name of the time column.
    model : {"auto", "gaussian", "rank", "nonlinear", "categorical", "mixed"}, default "auto"
        The data model. "auto" selects one from the column types and the fit.
    types : mapping, optional
        For each column, "continuous", "ordinal", "categorical", or its levels in increasing order.
        By default types are inferred.
    reading : mapping, optional
        Options for parsing a file, such as "separator", "decimal", "missing", "encoding", "skip"
        and "sheet". By default they are inferred; see docs/tables.md.
    intervention : {"soft", "hard"}, default "soft"
        Whether a target may still depend on its parents ("soft") or not ("hard").
    trust_targets : bool, default False
        Whether to assume that experiments change only their `targets`, as GIES does.
    alpha : float, optional
        The significance level, in (0, 1). For PC and FCI the default is the reciprocal of the
        number of pairs, and at most 0.01. For the tests between groups it is 0.05.
    colliders : {"evidence", "majority", "conservative"}, default "evidence"
        The rule by which PC and FCI classify unshielded triples.
    max_depth : int, optional
        The largest conditioning set of PC and FCI. By default the number of sets is limited
        instead.
    tolerance : float, default 0.7
        With `group`, the largest standard deviation, in [0, 1], of the correlation between two
        mechanisms' random intercepts. 0 assumes independent mechanisms.
    certainty : float, default 0.8
        The posterior probability, in [0, 1], with which an arrow must be compelled to be earned.
        0 reports every arrow of the best class, and is the fastest way to get that class: the order
        search, GES and PC then compute the posterior probabilities only when they are read.
    score : callable, optional
        A custom local score `score(data, node, parents)` for "order" and "ges"; higher is better.
    test : callable, optional
        A custom conditional independence test `test(data, a, b, given)` for "pc" and "fci", which
        returns a p-value.
    time_limit : float, optional
        The seconds for everything but reading and compilation, including the checks and printing of
        the result. On timeout, the best class so far is returned with `timed_out` set, and without
        probabilities or effects unless the sampler had finished.
    threads : int, optional
        The number of threads, by default one per core. It does not affect the result.
    progress : callable, optional
        Called with a status line during the search.

    Returns
    -------
    Discovery
        The graph with its probabilities, explanations, checks and effect estimators.

    Raises
    ------
    InputError
        If the data are unusable, or if an option is invalid, conflicts with another or would have
        no effect.
    TooLargeError
        If the data exceed a documented size limit.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate
    >>> data = simulate(eq.Graph.parse("A -> C <- B; C -> D"), 2000, seed=1).data
    >>> result = eq.discover(data)
    >>> sorted(result.graph.directed)
    [('A', 'C'), ('B', 'C'), ('C', 'D')]
    """
    validate_parameter("threads", threads, threads is None or threads >= 1, "at least 1")
    if targets is not None and experiment is None:
        raise InputError(
            "targets needs the column that labels the experiments: pass `experiment=`.",
            parameter="targets",
            value=targets,
        )
    target_names = (
        None if experiment is None or targets is None else read_targets(targets, experiment)
    )
    if isinstance(knowledge, str | os.PathLike):
        knowledge = read_knowledge(knowledge)
    options = DiscoveryOptions(
        method=method,
        seed=seed,
        time_limit=time_limit,
        model=model,
        knowledge=Knowledge.from_value(knowledge),
        targets=target_names,
        intervention=intervention,
        trust_targets=trust_targets,
        alpha=alpha,
        colliders=colliders,
        max_depth=max_depth,
        tolerance=tolerance,
        certainty=certainty,
        hidden=bool(hidden),
        time=None if time is None else to_name(time),
        lags=int(lags) if isinstance(lags, Integral) else lags,
        weights=None if weights is None else to_name(weights),
        survival=parse_survival(survival),
        score=score,
        test=test,
    )
    validate_design(options, group, experiment)
    table = read_table(
        data,
        columns,
        types,
        group,
        experiment,
        reading,
        time=options.time,
        weights=options.weights,
        survival=options.survival,
        named_columns=options.knowledge.names,
    )
    time_budget = TimeBudget(time_limit)
    with time_budget.activate():
        executor = TaskExecutor(threads, progress_callback=progress)
        schedule_precompilation(_list_kernel_modules(table), executor.thread_count - 1)
        prepare = partial(prepare_table, table, threads, rank_named_columns(options.knowledge))
        table = run_within_budget(prepare, "collinearity") or table
        applicable_knowledge, table = restrict_knowledge(options.knowledge, table)
        if applicable_knowledge is not options.knowledge:
            options = replace(options, knowledge=applicable_knowledge)
        table, fit = run_discovery(table, options, executor)
        timed_out = executor.cancellation_token.is_cancelled
        if fit.experiments is not None:
            fit = (
                run_within_budget(partial(add_mechanism_changes, table, fit, options), "changes")
                or fit
            )
    if time_budget.curtailed_stages:
        table = table.add_notes(StagesCurtailed(tuple(sorted(time_budget.curtailed_stages))))
        time_budget.curtailed_stages.clear()
    source = os.path.basename(data) if isinstance(data, str | os.PathLike) and data != "-" else None
    cache = ResultCache(time_budget=time_budget)
    return Discovery(fit, options, summarize_table(table, source), timed_out, table, cache)


def _list_kernel_modules(table: Table) -> tuple[str, ...]:
    """Return the modules for other processes to compile, in the order in which a run needs them.

    The main process meanwhile compiles the score, the order search and the class engine.
    """
    is_exact = len(table.names) <= MAX_EXACT_NODE_COUNT
    modules = [
        *([local_search] if table.groups else []),  # the kernels for groups run first
        *([] if is_exact and not table.levels else [ges]),
        *([residual] if table.levels else []),
        exact_dp if is_exact else structure_mcmc,
        compelled_edges,
        fci_rules,
        mag_mcmc,
    ]
    return tuple(module.__name__.removeprefix("equiclass.") for module in modules)
