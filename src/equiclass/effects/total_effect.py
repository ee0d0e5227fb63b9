"""Total effects under a user-supplied graph, and batch estimation over many pairs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from equiclass.effects.dose_response import DoseResponse, estimate_curve
from equiclass.effects.encoding import ColumnEncoder
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.identification.adjustment_cases import CaseEnumerator
from equiclass.effects.identification.assumed_graph import AssumedGraph
from equiclass.effects.identification.posterior_graphs import PosteriorGraphs
from equiclass.effects.messages import NoUsableColumn
from equiclass.effects.query import EffectQuery, GraphSource
from equiclass.effects.results import Effect, Effects
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, TooLargeError, validate_parameter
from equiclass.formats.output import PathLike
from equiclass.formats.targets import read_targets
from equiclass.formats.validation import check_numbering
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.reachability import find_possible_ancestors, find_possible_descendants
from equiclass.graphs.unrolled import is_unrolled
from equiclass.input_types import GroupColumns, TableLike
from equiclass.jit.blas import limit_blas_threads
from equiclass.tables.column_types import ColumnTypes
from equiclass.tables.prepare import read_table
from equiclass.tables.survival import parse_survival

MAX_PAIR_COUNT = 50_000
"""Maximum number of (cause, outcome) pairs in one call."""
MAX_TOTAL_CASE_COUNT = 100_000
"""Maximum number of parent sets enumerated over all pairs of one call."""


def list_candidate_pairs(graph_source: GraphSource, x: str | None, y: str | None) -> list[NamePair]:
    """Return the pairs that may have an effect, restricted to cause `x` and outcome `y`.

    If both are None, `PosteriorGraphs` contributes only the pairs with a plausible directed path.
    """
    graph = (
        graph_source.graph if isinstance(graph_source, AssumedGraph) else graph_source.earned_graph
    )
    x, y = (
        None if node is None else graph.nodes[graph.labelled_skeleton.get_index(node)]
        for node in (x, y)
    )
    causes = graph.nodes if x is None else [x]
    if isinstance(graph_source, AssumedGraph) and y is not None:
        return [
            (cause, y) for cause in sorted(find_possible_ancestors(graph, [y]) & {*causes} - {y})
        ]
    pairs = []
    for cause in causes:
        if isinstance(graph_source, AssumedGraph):
            outcomes = find_possible_descendants(graph, [cause])
        elif x is None and y is None:
            outcomes = graph_source.find_plausible_descendants(cause)
        else:
            outcomes = frozenset(
                graph.nodes if y is None else [y]
            ) - graph_source.get_known_predecessors(cause)
        pairs += [(cause, node) for node in sorted(outcomes - {cause})]
        if len(pairs) > MAX_PAIR_COUNT:
            raise TooLargeError(
                f"More than {MAX_PAIR_COUNT:,} pairs may have an effect. Name a cause or an "
                "outcome."
            )
    return pairs


def _validate_case_count(enumerator: CaseEnumerator, pairs: list[NamePair]) -> None:
    """Raise `TooLargeError` if `pairs` have more than `MAX_TOTAL_CASE_COUNT` cases.

    Pairs that are each within the per-pair limit can still take hours in total.
    """
    case_count = 0
    for pair in pairs:
        with suppress(TooLargeError):
            case_count += enumerator.count_cases(*pair)
        if case_count > MAX_TOTAL_CASE_COUNT:
            raise TooLargeError(
                f"These effects split into more than {MAX_TOTAL_CASE_COUNT:,} cases, by the "
                "orientations of the undirected edges at each cause. Name a cause and an outcome."
            )


@limit_blas_threads()
def estimate_all_effects(
    graph_source: GraphSource,
    estimation_data: EstimationData,
    x: str | None,
    y: str | None,
    confidence: float,
) -> Effects:
    """Estimate the effect of each candidate pair; record failures in `Effects.refused`."""
    effects = Effects()
    measured = estimation_data.encoder.types
    pairs = list_candidate_pairs(graph_source, x, y)
    if isinstance(graph_source, PosteriorGraphs):
        effects.complete = x is not None or y is not None
    elif graph_source.case_enumerator:
        _validate_case_count(graph_source.case_enumerator, pairs)
    for pair in pairs:
        if unmeasured := [name for name in pair if name not in measured]:
            effects.refused[pair] = str(NoUsableColumn(unmeasured[0]))
            continue
        try:
            pair_effect = EffectQuery(
                estimation_data, estimation_data.encoder.build_estimand(*pair), confidence
            ).estimate_effect(graph_source)
        except (NotEstimableError, TooLargeError) as error:
            effects.refused[pair] = str(error)
            continue
        if any(estimate.adjustment is not None for estimate in pair_effect.possibilities):
            effects[pair] = pair_effect
    return effects


def read_graph_and_table(
    graph: Graph | EquivalenceClass | PathLike,
    data: TableLike,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | PathLike | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
    weights: str | None = None,
    survival: Mapping[str, str] | None = None,
) -> tuple[AssumedGraph, EstimationData]:
    """Read and validate a user's graph and table; `effect` documents the parameters."""
    assumed_graph = AssumedGraph(graph)
    if is_unrolled(assumed_graph.graph):
        raise InputError(
            "graph has lags, so its effects depend on the order of the rows. Run discover with "
            "`time=`, and estimate an impulse response.",
            parameter="graph",
            value=graph,
        )
    if experiment is not None:
        validate_parameter("targets", targets, targets is not None, "given with `experiment=`")
    else:
        validate_parameter("experiment", experiment, targets is None, "given with `targets=`")
    table = read_table(
        data,
        None,
        types,
        group,
        experiment,
        reading,
        requested_columns=assumed_graph.graph.nodes,
        weights=weights,
        survival=survival,
    )
    survival = parse_survival(survival)
    for time, event in survival.items():
        constraint = f"without the node {event}, which forms one node with {time}"
        validate_parameter("graph", graph, event not in assumed_graph.graph.nodes, constraint)
    check_numbering(assumed_graph.graph, [*table.names, *table.excluded_columns])
    targets_by_label = {} if targets is None else read_targets(targets, experiment)
    if table.experiments is not None:
        if unlisted_labels := set(table.experiments.labels) - targets_by_label.keys():
            raise InputError(
                f"targets lacks the experiment {min(unlisted_labels)!r}. List a control with no "
                "target.",
                parameter="targets",
                value=targets,
            )
        assumed_graph.graph.labelled_skeleton.get_indices(
            name for names in targets_by_label.values() for name in names
        )
    estimation_data = EstimationData(
        ColumnEncoder(table.types, table.levels, table.excluded_columns, survival),
        table,
        targets=targets_by_label,
    )
    return assumed_graph, estimation_data


@limit_blas_threads()
def effect(
    graph: Graph | EquivalenceClass | PathLike,
    data: TableLike,
    x: str | None = None,
    y: str | None = None,
    *,
    contrast: Sequence[object] | None = None,
    level: object = None,
    treated: bool = False,
    ratio: bool = False,
    per_sd: bool = False,
    odds_ratio: bool = False,
    within: str | None = None,
    horizon: float | None = None,
    restricted_mean: bool = False,
    survival: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | PathLike | None = None,
    weights: str | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> Effect | Effects:
    """Estimate the total effect of `x` on `y` under a graph that is assumed true.

    Directed and absent edges are treated as known, and undirected edges as unknown in direction. A
    node without a column in `data` is unmeasured.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, str or path
        A DAG, which may have bidirected edges, a class of DAGs, a MAG or a PAG.
    data : data frame, mapping, array or path
        The table, in any form that `discover` accepts.
    x : str, default None
        The cause. None selects every possible cause.
    y : str, default None
        The outcome. None selects every possible outcome.
    contrast : sequence of two values, default None
        The reference and treatment levels of a discrete `x`; by default its first and last. For a
        numeric `x`, two numbers or percentiles such as "25%"; by default the effect is per unit.
    level : object, default None
        The level of a discrete `y` whose probability is the outcome; by default its last.
    treated : bool, default False
        If True, average the effect over the rows at the treatment level (ATT).
    ratio : bool, default False
        If True, estimate a risk ratio or a ratio of means instead of a difference.
    per_sd : bool, default False
        Whether the effect of a numeric `x` is per standard deviation instead of per unit.
    odds_ratio : bool, default False
        Whether to estimate the marginal odds ratio of a level of `y`.
    within : str, default None
        A column that `x` does not affect. The effect is also estimated at each of its levels, or
        in each tertile of a continuous column, and these effects are tested for equality.
    horizon : float, optional
        For a time to an event `y`, the effect is on the risk of the event by this time. The
        default is the median follow-up.
    restricted_mean : bool, default False
        Whether the effect is on the mean event-free time up to `horizon`, instead of the risk.
    survival : mapping of str to str, optional
        For each time column, the column that is 1 for an event and 0 for censoring. Each pair is
        one variable, which has the name of the time column.
    confidence : float, default 0.95
        The confidence level of the intervals, in (0, 1).
    group : str or list of str, default None
        The column of group labels. Standard errors are clustered by group.
    experiment : str, default None
        The column of experiment labels. Requires `targets`.
    targets : mapping or path, default None
        The intervention targets of each experiment label; empty for a control.
    weights : str, default None
        The column of sampling weights, which must be positive. Effects then refer to the weighted
        population.
    types : mapping, default None
        By column, "continuous", "ordinal", "categorical", or its levels in ascending order. Other
        types are inferred.
    reading : mapping, default None
        Options for reading the table, such as `separator`.

    Returns
    -------
    Effect or Effects
        An `Effect` if both `x` and `y` are given, and otherwise `Effects`.

    Raises
    ------
    InputError
        If an argument is invalid, the graph has lags, or the single requested effect is not
        identified or not estimable. The options from `contrast` to `within` require
        both `x` and `y`.
    TooLargeError
        If the number of pairs or of edge orientations exceeds its limit.

    Examples
    --------
    >>> import equiclass as eq
    >>> import numpy as np
    >>> z, u, v = np.random.default_rng(0).normal(size=(3, 5000))
    >>> data = {"Z": z, "X": z + u, "Y": 2 * (z + u) + z + v}
    >>> effect = eq.effect("Z -> X -> Y; Z -> Y", data, "X", "Y")
    >>> round(effect.mean, 1), effect.possibilities[0].adjustment
    (2.0, ('Z',))
    """
    assumed_graph, estimation_data = read_graph_and_table(
        graph, data, group, experiment, targets, types, reading, weights, survival
    )
    if x is None or y is None:
        constraint = "used with both a cause and an outcome"
        validate_parameter("horizon", horizon, horizon is None, constraint)
        validate_parameter("restricted_mean", restricted_mean, not restricted_mean, constraint)
        flags, values = (treated, ratio, per_sd, odds_ratio), (contrast, level, within)
        if any(flags) or any(value is not None for value in values):
            raise InputError(
                "`contrast=`, `level=`, `treated=True`, `ratio=True`, `per_sd=True`, "
                "`odds_ratio=True` and `within=` need both a cause and an outcome; "
                f"got x={x!r} and y={y!r}",
                parameter="x" if x is None else "y",
            )
        return estimate_all_effects(assumed_graph, estimation_data, x, y, confidence)
    estimand = estimation_data.encoder.build_estimand(
        x,
        y,
        contrast,
        level,
        treated,
        ratio,
        within,
        per_sd=per_sd,
        odds_ratio=odds_ratio,
        horizon=horizon,
        restricted_mean=restricted_mean,
    )
    assumed_graph.graph.labelled_skeleton.get_indices(estimand.within or ())
    pair_effect = EffectQuery(estimation_data, estimand, confidence).estimate_effect(assumed_graph)
    return replace(pair_effect, notes=(*pair_effect.notes, *estimation_data.table_notes))


@limit_blas_threads()
def estimate_dose_response(
    graph: Graph | EquivalenceClass | PathLike,
    data: TableLike,
    x: str,
    y: str,
    *,
    doses: Iterable[object] | None = None,
    level: object = None,
    horizon: float | None = None,
    restricted_mean: bool = False,
    survival: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | PathLike | None = None,
    weights: str | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> DoseResponse:
    """Estimate the mean of `y` if `x` were set to each dose, under a graph that is assumed true.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, str or path
        The graph, as for `effect`.
    data : data frame, mapping, array or path
        The table, in any form that `discover` accepts.
    x : str
        The numeric cause.
    y : str
        The outcome.
    doses : sequence of numbers or percentiles, optional
        The values of `x`, such as `[0, 10, "90%"]`, within its observed range. The default is its
        deciles and its 5% and 95% quantiles.
    level : object, optional
        For a categorical `y`, the level whose probability is the outcome; by default its last.
    horizon : float, optional
        For a time to an event `y`, the time by which its risk is compared; by default the
        median follow-up.
    restricted_mean : bool, default False
        Whether the outcome is the mean event-free time up to `horizon`, instead of the risk.
    survival : mapping of str to str, optional
        For each time column, the column that is 1 for an event and 0 for censoring.
    confidence : float, default 0.95
        The confidence level of the band, in (0, 1).
    group : str or list of str, default None
        The column of group labels. Standard errors are clustered by group.
    experiment : str, default None
        The column of experiment labels. Requires `targets`.
    targets : mapping or path, default None
        The intervention targets of each experiment label; empty for a control.
    weights : str, default None
        The column of sampling weights, which must be positive. Effects then refer to the weighted
        population.
    types : mapping, default None
        By column, "continuous", "ordinal", "categorical", or its levels in ascending order. Other
        types are inferred.
    reading : mapping, default None
        Options for reading the table, such as `separator`.

    Returns
    -------
    DoseResponse
        The mean of `y` at each dose, with a band, and whether the data support the dose.

    Raises
    ------
    InputError
        If an argument is invalid, or if the curve is not identified or not estimable.

    Examples
    --------
    >>> import equiclass as eq
    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    >>> data = {"X": x, "Y": x**2 + noise}
    >>> curve = eq.estimate_dose_response("X -> Y", data, "X", "Y", doses=[-1, 0, 2])
    >>> [round(value) for value in curve.values]
    [1, 0, 4]
    """
    assumed_graph, estimation_data = read_graph_and_table(
        graph, data, group, experiment, targets, types, reading, weights, survival
    )
    estimand = estimation_data.encoder.build_curve_estimand(
        x, y, doses, level, horizon, restricted_mean
    )
    curve = estimate_curve(assumed_graph, estimation_data, estimand, confidence)
    return replace(curve, notes=(*curve.notes, *estimation_data.table_notes))
