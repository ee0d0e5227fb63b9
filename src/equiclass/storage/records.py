"""Conversion of options, data summaries, effects and stability results to their saved forms."""

from collections.abc import Iterable
from typing import NoReturn

from gmpy2 import mpq, mpz
from msgspec.structs import asdict

from equiclass.diagnostics.assumption_checks import Check
from equiclass.diagnostics.stability import ReplicateClass, Stability
from equiclass.effects.dose_response import DoseResponse
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.estimators.estimate import Overlap
from equiclass.effects.estimators.robustness import Robustness
from equiclass.effects.results import Effect, EffectEstimate, StableEffect, UncleanedEstimate
from equiclass.effects.survival_curves import SurvivalCurves
from equiclass.equivalence.knowledge import Knowledge
from equiclass.equivalence.shares import to_fraction
from equiclass.equivalence.size_format import to_printable_int
from equiclass.errors import InputError
from equiclass.formats.json_values import format_fraction
from equiclass.graphs.graph import Graph
from equiclass.graphs.unearned_marks import orient_edges
from equiclass.options import DiscoveryOptions
from equiclass.storage import schema
from equiclass.tables.data_summary import DataSummary


def encode_options(options: DiscoveryOptions) -> schema.SavedOptions:
    """Return the saved form of `options`."""
    return schema.SavedOptions(
        method=options.method,
        seed=options.seed,
        time_limit=options.time_limit,
        model=options.model,
        knowledge=options.knowledge.to_dict(),
        targets=None if options.targets is None else dict(options.targets),
        intervention=options.intervention,
        trust_targets=options.trust_targets,
        alpha=options.alpha,
        colliders=options.colliders,
        max_depth=options.max_depth,
        tolerance=options.tolerance,
        certainty=options.certainty,
        hidden=options.hidden,
        time=options.time,
        lags=options.lags,
        weights=options.weights,
        survival=dict(options.survival),
        score=options.score is not None,
        test=options.test is not None,
    )


def decode_options(saved: schema.SavedOptions) -> DiscoveryOptions:
    """Return the options that `encode_options` saved."""
    return DiscoveryOptions(
        method=saved.method,
        seed=saved.seed,
        time_limit=saved.time_limit,
        model=saved.model,
        knowledge=Knowledge.from_value(saved.knowledge),
        targets=saved.targets,
        intervention=saved.intervention,
        trust_targets=saved.trust_targets,
        alpha=saved.alpha,
        colliders=saved.colliders,
        max_depth=saved.max_depth,
        tolerance=saved.tolerance,
        certainty=saved.certainty,
        hidden=saved.hidden,
        time=saved.time,
        lags=saved.lags,
        weights=saved.weights,
        survival=saved.survival,
        score=_raise_callback_not_saved if saved.score else None,
        test=_raise_callback_not_saved if saved.test else None,
    )


def _raise_callback_not_saved(*arguments: object) -> NoReturn:
    raise InputError("A saved result doesn't hold a custom score or test. Run discover again.")


def encode_data_summary(data: DataSummary) -> schema.SavedDataSummary:
    """Return the saved form of `data`."""
    return schema.SavedDataSummary(
        row_count=data.rows,
        input_row_count=data.rows_read,
        types=data.types,
        excluded_columns=data.set_aside,
        notes=data.notes,
        levels=data.levels,
        group=data.group,
        group_count=data.groups,
        experiment=data.experiment,
        experiment_count=data.experiments,
        ordered=data.ordered,
        cleaned=data.cleaned,
        source=data.source,
        non_variables=data.non_variables,
        free_text_columns=data.free_text_columns,
        is_covariance=data.is_covariance,
        footer_row_count=data.footer_row_count,
        group_columns=data.group_columns,
        tier_indices=data.tier_indices,
    )


def decode_data_summary(saved: schema.SavedDataSummary) -> DataSummary:
    """Return the summary that `encode_data_summary` saved."""
    return DataSummary(
        rows=saved.row_count,
        rows_read=saved.input_row_count,
        types=saved.types,
        set_aside=saved.excluded_columns,
        notes=saved.notes,
        levels=saved.levels,
        group=saved.group,
        groups=saved.group_count,
        experiment=saved.experiment,
        experiments=saved.experiment_count,
        ordered=saved.ordered,
        cleaned=saved.cleaned,
        source=saved.source,
        non_variables=saved.non_variables,
        free_text_columns=saved.free_text_columns,
        is_covariance=saved.is_covariance,
        footer_row_count=saved.footer_row_count,
        group_columns=saved.group_columns,
        tier_indices=saved.tier_indices,
    )


def encode_check(check: Check) -> schema.SavedCheck:
    """Return the saved form of `check`."""
    return schema.SavedCheck(
        check.name, check.status, check.assumption, check.finding, check.advice, check.variables
    )


def decode_check(saved: schema.SavedCheck) -> Check:
    """Return the check that `encode_check` saved."""
    return Check(
        saved.name, saved.status, saved.assumption, saved.finding, saved.advice, saved.variables
    )


def encode_effect(effect: Effect) -> schema.SavedEffect:
    """Return the saved form of `effect`, which is also its JSON output."""
    stable = effect.stable
    return schema.SavedEffect(
        cause=effect.cause,
        outcome=effect.outcome,
        meaning=effect.meaning,
        identified=effect.identified,
        experiment=effect.experiment,
        mean=effect.mean,
        bounds=effect.bounds,
        interval=effect.interval,
        confidence=effect.confidence,
        estimates=tuple(map(_encode_estimate, effect.possibilities)),
        stable=None
        if stable is None
        else schema.SavedStableEffect(stable.mean, stable.low, stable.high, stable.zero_share),
        notes=effect.notes,
        basis=effect.basis,
        ratio=effect.ratio,
        undecided=effect.undecided,
        assumptions=effect.assumptions,
        modification_p_value=effect.modification_p_value,
        subgroups={level: encode_effect(part) for level, part in effect.subgroups.items()},
    )


def decode_effect(saved: schema.SavedEffect) -> Effect:
    """Return the effect that `encode_effect` saved."""
    stable = saved.stable
    return Effect(
        cause=saved.cause,
        outcome=saved.outcome,
        meaning=saved.meaning,
        possibilities=tuple(map(_decode_estimate, saved.estimates)),
        confidence=saved.confidence,
        notes=saved.notes,
        stable=None
        if stable is None
        else StableEffect(stable.mean, stable.low, stable.high, stable.zero_share),
        basis=saved.basis,
        ratio=saved.ratio,
        undecided=saved.undecided,
        assumptions=saved.assumptions,
        modification_p_value=saved.modification_p_value,
        subgroups={level: decode_effect(part) for level, part in saved.subgroups.items()},
    )


def encode_curve(curve: DoseResponse) -> schema.SavedDoseResponse:
    """Return the saved form of `curve`, which is also its JSON output."""
    return schema.SavedDoseResponse(**vars(curve))


def decode_curve(saved: schema.SavedDoseResponse) -> DoseResponse:
    """Return the curve that `encode_curve` saved."""
    if not saved.doses or any(
        len(values) != len(saved.doses)
        for values in (saved.values, saved.low, saved.high, saved.supported)
    ):
        raise ValueError("a dose-response curve lacks values for its doses")
    return DoseResponse(**asdict(saved))


def encode_survival_curves(curves: SurvivalCurves) -> schema.SavedSurvivalCurves:
    """Return the saved form of `curves`, which is also their JSON output."""
    return schema.SavedSurvivalCurves(**vars(curves))


def decode_survival_curves(saved: schema.SavedSurvivalCurves) -> SurvivalCurves:
    """Return the curves that `encode_survival_curves` saved."""
    lengths = [list(map(len, series)) for series in (saved.values, saved.low, saved.high)]
    if not saved.times or len(saved.levels) != 2 or lengths != [[len(saved.times)] * 2] * 3:
        raise ValueError("a survival curve lacks values for its times")
    return SurvivalCurves(**asdict(saved))


def _encode_estimate(estimate: EffectEstimate) -> schema.SavedEstimate:
    overlap, robustness, uncleaned = estimate.overlap, estimate.robustness, estimate.uncleaned
    return schema.SavedEstimate(
        value=estimate.value,
        error=estimate.error,
        low=estimate.low,
        high=estimate.high,
        unsupported_fraction=estimate.unsupported_fraction,
        weight=format_fraction(estimate.weight),
        adjustment=estimate.adjustment,
        optimal=estimate.optimal,
        row_count=estimate.rows,
        method=estimate.method,
        through=estimate.through,
        uncleaned=None
        if uncleaned is None
        else schema.SavedUncleanedEstimate(
            uncleaned.value, uncleaned.low, uncleaned.high, uncleaned.columns, uncleaned.is_covered
        ),
        overlap=None
        if overlap is None
        else schema.SavedOverlap(overlap.least, overlap.most, overlap.unmatched),
        robustness=None
        if robustness is None
        else schema.SavedRobustness(
            robustness.value, robustness.covariate, robustness.on_cause, robustness.on_outcome
        ),
    )


def _decode_estimate(saved: schema.SavedEstimate) -> EffectEstimate:
    overlap, robustness, uncleaned = saved.overlap, saved.robustness, saved.uncleaned
    return EffectEstimate(
        value=saved.value,
        error=saved.error,
        low=saved.low,
        high=saved.high,
        unsupported_fraction=saved.unsupported_fraction,
        weight=to_fraction(mpq(saved.weight)),
        adjustment=saved.adjustment,
        optimal=saved.optimal,
        rows=saved.row_count,
        method=saved.method,
        through=saved.through,
        uncleaned=None
        if uncleaned is None
        else UncleanedEstimate(
            uncleaned.value, uncleaned.low, uncleaned.high, uncleaned.columns, uncleaned.is_covered
        ),
        overlap=None
        if overlap is None
        else Overlap(overlap.minimum, overlap.maximum, overlap.unmatched),
        robustness=None
        if robustness is None
        else Robustness(
            robustness.value, robustness.covariate, robustness.on_cause, robustness.on_outcome
        ),
    )


def encode_stability(stability: Stability) -> schema.SavedStability:
    """Return the saved form of `stability`."""
    index_by_edge: dict[tuple[str, str, str], int] = {}

    def encode_edges(graph: Graph) -> list[int]:
        return [index_by_edge.setdefault(edge, len(index_by_edge)) for edge in graph.edges]

    classes = [
        schema.SavedReplicateClass(
            replicate_class.count,
            None if replicate_class.size is None else str(replicate_class.size),
            encode_edges(replicate_class.graph),
            tuple(sorted(replicate_class.unearned)),
            None
            if replicate_class.best_class is None
            else encode_edges(replicate_class.best_class),
        )
        for replicate_class in stability.classes
    ]
    return schema.SavedStability(
        stability.seed, stability.scheme, stability.notes, [*index_by_edge], classes
    )


def decode_stability(
    saved: schema.SavedStability, reference: Graph, estimation_data: EstimationData | None
) -> Stability:
    """Rebuild a `Stability` from `saved` and the full-data graph `reference`."""

    def decode_edges(edge_indices: list[int]) -> Graph:
        return build_graph(reference.nodes, [saved.edges[index] for index in edge_indices])

    def decode_class(entry: schema.SavedReplicateClass) -> ReplicateClass:
        graph, best_class = decode_edges(entry.edges), None
        if entry.class_edges is not None:
            best_class = decode_edges(entry.class_edges)
        elif estimation_data and not estimation_data.hidden:
            best_class = orient_edges(graph, entry.unearned)
        size = None if entry.size is None else to_printable_int(int(mpz(entry.size)))
        return ReplicateClass(graph, entry.count, size, frozenset(entry.unearned), best_class)

    classes = tuple(map(decode_class, saved.classes))
    return Stability(
        reference, classes, saved.seed, saved.scheme, saved.notes, estimation_data=estimation_data
    )


def build_graph(nodes: tuple[str, ...], edges: Iterable[schema.TypedEdge]) -> Graph:
    """Return the graph on `nodes` with `edges` in the format of `Graph.edges`."""
    edges_by_type: dict[str, list[tuple[str, str]]] = {}
    for a, b, edge_type in edges:
        edges_by_type.setdefault(edge_type, []).append((a, b))
    return Graph(nodes, **edges_by_type)
