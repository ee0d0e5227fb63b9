"""The entry point `check_graph`."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from equiclass.checking import messages
from equiclass.checking.dependence import apply_holm_correction
from equiclass.checking.hypothesis import (
    ClaimBuilder,
    GraphLike,
    find_lagged_nodes,
    read_hypothesis,
    validate_knowledge,
)
from equiclass.checking.implications import Claim
from equiclass.checking.records import GraphTest, Repair, Stake, Untested, Verdict
from equiclass.checking.repairs import RepairSearch
from equiclass.checking.result import GraphCheck
from equiclass.checking.tester import ClaimTester, build_series_tester, build_tester
from equiclass.checking.untested import find_untested
from equiclass.choices import Model
from equiclass.designs.time_series.design import build_lag_rules
from equiclass.effects import total_effect
from equiclass.effects.results import Effect
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, TooLargeError, format_list, validate_parameter
from equiclass.formats.files import read_knowledge
from equiclass.formats.targets import read_targets
from equiclass.formats.validation import check_numbering
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.unrolled import is_unrolled, split_lagged_name
from equiclass.input_types import GroupColumns, TableLike
from equiclass.jit import Float64Vector
from equiclass.jit.blas import limit_blas_threads
from equiclass.messages import Message
from equiclass.options import DiscoveryOptions, validate_design
from equiclass.pipeline.problem import prepare_lag_matrix
from equiclass.scores.constraints import FORBIDDEN
from equiclass.tables.column_types import ColumnTypes
from equiclass.tables.prepare import prepare_table, read_table
from equiclass.tables.survival import parse_survival
from equiclass.tables.table import Table

MAX_CHECKED_NODE_COUNT = 300
"""The maximum number of nodes, since the number of tests is quadratic in it."""
MAX_STAKE_REPAIR_COUNT = 3
"""The number of repairs under which the chosen effect is estimated."""


@limit_blas_threads()
def check_graph(
    graph: GraphLike,
    data: TableLike,
    group: GroupColumns | None = None,
    alpha: float = 0.05,
    *,
    effect: Sequence[str] | None = None,
    knowledge: Knowledge | Mapping[str, object] | str | os.PathLike[str] | None = None,
    negligible: float = 0.1,
    model: Model = "auto",
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | str | os.PathLike[str] | None = None,
    time: str | None = None,
    lags: int | None = None,
    weights: str | None = None,
    survival: Mapping[str, str] | None = None,
    horizon: float | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> GraphCheck:
    """Test a causal graph against a table, and rank the edits that would repair it.

    Each pair of measured variables that the graph separates is tested for conditional independence.
    Groups and experiments also test directions. A node without a column is unmeasured, and a
    column without a node is ignored.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, AncestralClass, networkx graph, str or path
        A DAG, which may have latent nodes and bidirected edges; a CPDAG; a MAG; or a PAG. Text and
        files may be in any format that `read_graph` detects.
    data : path, data frame, Arrow table, dict of arrays or 2-D array
        The table, in any form that `discover` accepts.
    group : str or list of str, optional
        The column of group labels, or several as in `discover`. With `time`, it labels
        the units of a panel.
    alpha : float, default 0.05
        The probability, in (0, 1), of rejecting any test of a true graph. Intervals have the
        coverage 1 - `alpha`.
    effect : sequence of two str, optional
        The cause and the outcome of an effect, to estimate under the graph, its equivalence class
        and the best repairs. By default, the graph's one exposure and one outcome, if it has them.
    knowledge : Knowledge, dict or path, optional
        Prior knowledge, which the graph and every repair must satisfy.
    negligible : float, default 0.1
        The effect size, in (0, 1), below which a dependence is negligible.
    model : {"auto", "gaussian", "rank", "nonlinear", "categorical", "mixed"}, default "auto"
        The data model. "auto" uses a linear test only if the data pass the screens for normality
        and linearity.
    experiment : str, optional
        The column of experiment labels. Independences are tested within each experiment.
    targets : mapping or path, optional
        The variables that each experiment intervenes on, by label. They are needed to test
        directions.
    time : str, optional
        The column of times. A node such as "X at lag 2" is then the past of the column X.
    lags : int, optional
        The largest lag to test. By default it is the graph's largest lag. If the graph has no
        lagged node it is selected from the data, and every test conditions on all lags.
    weights : str, optional
        The column of sampling weights. They apply to `effect`; the tests are not weighted.
    survival : mapping of str to str, optional
        The event column of each censored time column. The two form one node, which is named after
        the time column.
    horizon : float, optional
        The time by which the risk of the event is compared, if the outcome of `effect` is a time
        column of `survival`.
    types : mapping, optional
        For each column, "continuous", "ordinal", "categorical", or its levels in increasing order.
        By default types are inferred.
    reading : mapping, optional
        Options for parsing a file, as in `discover`.

    Returns
    -------
    GraphCheck
        The tests, the repairs, the untested assumptions, and the chosen effect.

    Raises
    ------
    InputError
        If the graph or the data are unusable, fewer than two nodes have a column, the graph
        contradicts `knowledge`, or an option is invalid.
    TooLargeError
        If the graph has more than 300 nodes.

    Examples
    --------
    >>> import equiclass as eq
    >>> from equiclass.simulate import simulate
    >>> data = simulate(eq.Graph.parse("A -> B -> C; A -> C"), 2000, seed=1).data
    >>> check = eq.check_graph("A -> B -> C", data)
    >>> check.is_rejected, str(check.repairs[0])
    (True, 'add A -> C')
    """
    graph = read_hypothesis(graph)
    validate_parameter("alpha", alpha, 0 < alpha < 1, "in (0, 1)")
    validate_parameter("negligible", negligible, 0 < negligible < 1, "in (0, 1)")
    if targets is not None:
        validate_parameter(
            "experiment", experiment, experiment is not None, "given with `targets=`"
        )
    if isinstance(knowledge, str | os.PathLike):
        knowledge = read_knowledge(knowledge)
    options = DiscoveryOptions(
        model=model,
        knowledge=Knowledge.from_value(knowledge),
        targets=None if targets is None else read_targets(targets, experiment),
        time=time,
        lags=lags,
        weights=weights,
        survival=parse_survival(survival),
    )
    validate_design(options, group, experiment)
    _validate_graph(graph, options)
    effect_pair = _resolve_effect(effect, graph, data, time)
    is_applicable = horizon is None or bool(effect_pair and effect_pair[1] in options.survival)
    constraint = "omitted unless the outcome of `effect=` is a time column of `survival=`"
    validate_parameter("horizon", horizon, is_applicable, constraint)
    read_columns = partial(
        read_table,
        data,
        types=types,
        group=group,
        experiment=experiment,
        reading=reading,
        time=time,
        weights=weights,
        survival=survival,
    )
    table = _read_measured_columns(graph, read_columns, time is not None, _is_stdin(data))
    column_names = {*table.names, *table.excluded_columns, *table.unselected_names}
    options.knowledge.check_names({*graph.nodes, *column_names})
    table, tester, builder = _build_design(graph, table, options)
    claims = builder.list_claims(graph)
    tests, log_p = _run_tests(claims, tester, alpha, negligible)
    node_knowledge = _restrict_to_nodes(options.knowledge, graph)
    is_edge_allowed = _build_edge_filter(builder, graph, options.knowledge)
    repairs = RepairSearch(
        graph, builder, tester, node_knowledge, is_edge_allowed, alpha, negligible
    ).find_repairs(tests, log_p)
    group_arrows = [
        (claim.x, claim.y)
        for claim in claims
        if claim.kind == "direction" and tester.is_direction_supported(claim)
    ]
    untested = find_untested(graph, builder, claims, group_arrows, node_knowledge)
    stakes: list[Stake] = []
    if effect_pair is not None:
        x, y = effect_pair
        estimate_effect = partial(
            total_effect.effect,
            data=data,
            x=x,
            y=y,
            confidence=1 - alpha,
            group=group,
            experiment=experiment,
            targets=targets,
            weights=weights,
            survival=survival,
            horizon=horizon,
            types=types,
            reading=reading,
        )
        stakes = _estimate_effect_sensitivity(estimate_effect, graph, untested, repairs)
    unmeasured = tuple(node for node in graph.nodes if node not in builder.measured)
    notes = [*_list_graph_notes(graph, table, builder), *tester.notes, *table.notes]
    return GraphCheck(
        graph,
        tuple(tests),
        tuple(repairs),
        untested,
        effect_pair,
        tuple(stakes),
        alpha,
        negligible,
        tester.model,
        tester.row_count,
        unmeasured,
        tuple(map(str, notes)),
    )


def _is_stdin(data: TableLike) -> bool:
    return isinstance(data, str) and data == "-"


def _validate_graph(graph: Graph, options: DiscoveryOptions) -> None:
    if len(graph.nodes) > MAX_CHECKED_NODE_COUNT:
        raise TooLargeError(
            f"A check is limited to {MAX_CHECKED_NODE_COUNT} nodes; got {len(graph.nodes):,}.",
            parameter="graph",
            value=graph,
        )
    if options.time is None and is_unrolled(graph):
        raise InputError(
            "graph has lags, so it needs the column of times: pass `time=`.", parameter="time"
        )
    for time, event in options.survival.items():
        if event in graph.nodes:
            raise InputError(
                f"graph must not have the node {event}, which forms one node with {time}.",
                parameter="graph",
                value=graph,
            )
    validate_knowledge(graph, options.knowledge)


def _resolve_effect(
    effect: Sequence[str] | None, graph: Graph, data: TableLike, time: str | None
) -> NamePair | None:
    """Return the validated (cause, outcome), by default from the roles of `graph`."""
    if effect is None:
        exposures, outcomes = (graph.roles.get(role, ()) for role in ("exposure", "outcome"))
        has_default = len(exposures) == len(outcomes) == 1 and time is None and not _is_stdin(data)
        return (min(exposures), min(outcomes)) if has_default else None
    is_pair = not isinstance(effect, str) and len(effect) == len(set(effect)) == 2
    validate_parameter("effect", effect, is_pair, "two different names: a cause and an outcome")
    validate_parameter("effect", effect, time is None, "omitted with `time=`")
    validate_parameter("effect", effect, not _is_stdin(data), "omitted if the table is on stdin")
    x, y = graph.labelled_skeleton.get_names(graph.labelled_skeleton.get_indices(effect))
    return x, y


def _read_measured_columns(
    graph: Graph, read_columns: Callable[..., Table], has_time: bool, is_stream: bool
) -> Table:
    """Return the prepared table of the nodes that are not latent and have a column."""
    observed_nodes = set(graph.nodes) - graph.roles.get("latent", frozenset())
    names = sorted(
        {split_lagged_name(v)[0] for v in observed_nodes} if has_time else observed_nodes
    )
    table = None
    if not is_stream:
        with suppress(InputError):  # some node has no column; any other error recurs below
            table = read_columns(columns=names)
    if table is None:
        table = read_columns(requested_columns=names)
        check_numbering(graph, [*table.names, *table.excluded_columns])
        available_names = table.names
        if matched_names := sorted({*table.names, *table.excluded_columns}.intersection(names)):
            if is_stream:
                indices = [v for v, name in enumerate(table.names) if name in names]
                table = replace(
                    table.select_columns(indices), unselected_names=frozenset(table.names)
                )
            else:  # cleaning must not depend on the other columns
                table = read_columns(columns=matched_names)
        if len(matched_names) < 2 - has_time:
            raise InputError(
                f"At least two nodes must be columns of the table. The nodes are "
                f"{format_list(names)}, and the columns are {format_list(available_names)}.",
                parameter="graph",
                value=graph,
            )
    return prepare_table(table)


def _build_design(
    graph: Graph, table: Table, options: DiscoveryOptions
) -> tuple[Table, ClaimTester, ClaimBuilder]:
    """Return the table of the variables used, its tester, and the setting of the claims."""
    lagged: frozenset[str] = frozenset()
    implicit_edges: list[NamePair] = []
    if options.time is None:
        tester = build_tester(table, options)
    else:
        lagged_nodes = find_lagged_nodes(graph)
        max_lag = max((lag for _, lag in lagged_nodes.values()), default=0)
        is_covered = options.lags is None or options.lags >= max_lag
        constraint = f"at least {max_lag}, the graph's largest lag"
        validate_parameter("lags", options.lags, is_covered, constraint)
        lag_matrix = prepare_lag_matrix(
            table, replace(options, lags=options.lags or max_lag or None)
        )
        table = lag_matrix.series_table
        lagged_columns = lag_matrix.lagged_table.names[len(table.names) :]
        tester = build_series_tester(lag_matrix, table.names + lagged_columns, options.model)
        lagged = frozenset([*lagged_nodes, *lagged_columns])
        if not lagged_nodes:
            implicit_edges = [(a, b) for a in lagged_columns for b in graph.nodes]
            tester.notes.append(messages.UnrestrictedLags(lag_matrix.max_lag))
    hidden_nodes = graph.roles.get("latent", frozenset()) | graph.roles.get("selected", frozenset())
    builder = ClaimBuilder(
        tuple(sorted(set(tester.names) - hidden_nodes)),
        graph.roles.get("selected", frozenset()),
        lagged,
        tuple(implicit_edges),
        {label: names for label, names in tester.targets.items() if names.issubset(graph.nodes)},
        tester.row_level,
        tester.orienter is not None,
    )
    return table, tester, builder


def _run_tests(
    claims: Sequence[Claim], tester: ClaimTester, alpha: float, negligible: float
) -> tuple[list[GraphTest], Float64Vector]:
    """Return the tests of `claims` and their log p-values, in ascending order of those."""
    log_p = tester.compute_log_p_values(claims)
    adjusted_log_p, order = apply_holm_correction(log_p), np.argsort(log_p, kind="stable")
    tests = []
    for index in order.tolist():
        kind, x, y, given = claim = claims[index]
        size, is_signed = tester.measure_claim(claim, 1 - alpha)
        verdict: Verdict
        if adjusted_log_p[index] <= math.log(alpha):
            is_small = abs(size.estimate) < negligible and kind != "direction"
            verdict = "rejected but negligible" if is_small else "rejected and large"
        elif kind == "direction":
            is_supported = tester.is_direction_supported(claim)
            verdict = "consistent" if is_supported else "too few rows to tell"
        else:
            is_precise = max(-size.low, size.high) < negligible
            verdict = "consistent" if is_precise else "too few rows to tell"
        p_values = math.exp(log_p[index]), math.exp(adjusted_log_p[index])
        tests.append(
            GraphTest(kind, x, y, tuple(sorted(given)), *size, is_signed, *p_values, verdict)
        )
    return tests, log_p[order]


def _build_edge_filter(
    builder: ClaimBuilder, graph: Graph, knowledge: Knowledge
) -> Callable[[str, str], bool]:
    """Return the function that says whether `knowledge` and time allow an edge."""
    if not builder.lagged:
        return lambda a, b: knowledge.get_violation_reason(a, b) is None
    parts = {node: split_lagged_name(node) for node in {*graph.nodes, *builder.measured}}
    series = tuple(sorted({name for name, _ in parts.values()} | knowledge.names))
    rules = build_lag_rules(knowledge, series, max(lag for _, lag in parts.values()))
    indices = {node: lag * len(series) + series.index(name) for node, (name, lag) in parts.items()}
    return lambda a, b: bool(rules[indices[b], indices[a]] != FORBIDDEN)


def _restrict_to_nodes(knowledge: Knowledge, graph: Graph) -> Knowledge:
    """Return the constraints of `knowledge` among the nodes of `graph`."""
    nodes = frozenset(graph.nodes)

    def select_pairs(pairs: Iterable[NamePair]) -> list[NamePair]:
        return [pair for pair in pairs if nodes.issuperset(pair)]

    return Knowledge(
        select_pairs(knowledge.required),
        select_pairs(knowledge.forbidden),
        select_pairs(knowledge.forbidden_adjacent),
        [tier & nodes for tier in knowledge.tiers],
        knowledge.unlinked_tiers,
        knowledge.exogenous & nodes,
        knowledge.randomised & nodes,
        last=knowledge.last & nodes,
    )


def _estimate_effect_sensitivity(
    estimate_effect: Callable[[Graph], object],
    graph: Graph,
    untested: Untested,
    repairs: Sequence[Repair],
) -> list[Stake]:
    """Return the effect under `graph`, across the equivalent graphs and under the best repairs."""

    def estimate_stake(
        basis: Literal["graph", "class", "repair"], assumed_graph: Graph, repair: Repair | None
    ) -> Stake:
        try:
            estimate = estimate_effect(assumed_graph)
        except InputError as error:
            return Stake(basis, repair, None, str(error))
        assert isinstance(estimate, Effect)
        return Stake(basis, repair, estimate, None)

    stakes = [estimate_stake("graph", graph, None)]
    if untested.equivalent_graph is not None:
        stakes.append(estimate_stake("class", untested.equivalent_graph, None))
    best_repairs = [repair for repair in repairs if repair.fixes][:MAX_STAKE_REPAIR_COUNT]
    return stakes + [estimate_stake("repair", repair.graph, repair) for repair in best_repairs]


def _list_graph_notes(graph: Graph, table: Table, builder: ClaimBuilder) -> list[Message]:
    """Return the notes on the nodes without a usable column, the weights and the graph's kind."""
    declared = graph.roles.get("latent", frozenset()) | builder.selected
    missing_nodes = sorted(set(graph.nodes) - declared - set(builder.measured))
    reasons = table.excluded_columns
    notes: list[Message] = [
        messages.ExcludedNode(node, reasons[node]) for node in missing_nodes if node in reasons
    ]
    if absent_nodes := tuple(node for node in missing_nodes if node not in reasons):
        notes.append(messages.UnmeasuredNodes(absent_nodes))
    if table.weights_name is not None:
        notes.append(messages.UnweightedTests(table.weights_name))
    if graph.kind in ("mag", "pag") and (builder.targets or builder.tests_directions):
        notes.append(messages.UntestedDirections("ancestral_graph"))
    if graph.kind == "pag":
        try:
            AncestralClass(graph)
        except InputError:
            notes.append(messages.IncompletePag())
    return notes
