"""The data used for effect estimation, and the selection of an estimator."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from equiclass.effects import messages
from equiclass.effects.columns import ColumnStore
from equiclass.effects.encoding import ColumnEncoder
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimators.design import RegressionDesign
from equiclass.effects.estimators.doubly_robust import estimate_doubly_robust
from equiclass.effects.estimators.estimate import Estimate
from equiclass.effects.estimators.g_formula import GFormulaEstimator
from equiclass.effects.estimators.indirect import (
    build_front_door_designs,
    combine_instruments,
    estimate_by_front_door,
    estimate_by_instruments,
)
from equiclass.effects.estimators.inference import (
    MAX_IMPUTATION_COUNT,
    Estimator,
    Inference,
    add_previous_row,
    run_estimator,
)
from equiclass.effects.estimators.moments import Moments
from equiclass.effects.estimators.path_terms import EXPANSION_SUFFIX, select_path_model
from equiclass.effects.estimators.regression import InfluenceEstimate, estimate_by_regression
from equiclass.effects.estimators.robustness import Robustness, compute_design_robustness
from equiclass.effects.estimators.scales import NotEstimableError, ProbabilityScale, Scale
from equiclass.effects.estimators.specification import specify_models
from equiclass.effects.identification.strategy import IdentificationStrategy
from equiclass.effects.numeric_cause import build_dose_analysis, build_front_door_contrast
from equiclass.effects.positivity import diagnose_paths, find_overlap_population
from equiclass.effects.results import EffectEstimate, UncleanedEstimate
from equiclass.effects.sample_builder import EstimationSample, Experiments
from equiclass.effects.survival import apply_follow_up, select_arm_means, select_hazard_model
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.covariance import CovarianceTable
from equiclass.tables.table import Table

ROWS_REQUIRED_MESSAGE = (
    "needs the rows, which a saved result doesn't hold. Give the table again: "
    "load the result with `data=`."
)
"""Error message suffix for a saved result that was loaded without its table."""
_MIN_FIRST_STAGE_F = 10
"""First-stage F statistic below which an instrument is weak (Staiger and Stock 1997)."""
_MAX_DYNAMIC_WIDTH_RATIO = 0.8
"""Relative width, on one imputation, below which an estimate is adjusted for the previous row."""
_NEGLIGIBLE_SHIFT = 0.1
"""Change of a confidence limit, as a fraction of the width, that removed cells may cause."""


class AnnotatedEstimate(NamedTuple):
    """An `estimate` of weight 1, on the log scale for a ratio, with `notes` for the user."""

    estimate: EffectEstimate
    notes: list[Message]


class _Analysis(NamedTuple):
    """The `inference` of `estimator` on `design`, whose value times `unit` is in table units."""

    sample: EstimationSample
    design: RegressionDesign
    estimator: Estimator
    inference: Inference
    unit: float
    unsupported_fractions: list[float]
    notes: list[Message]


@dataclass(frozen=True)
class EstimationData:
    """The table, or its moments, and the metadata required to estimate effects.

    For each experiment, `targets` lists the intervention targets and `shifted` the other variables
    whose mechanism changed. `model` names the data model used for discovery, and `hidden` is True
    if discovery allowed hidden causes. `table` is None for a result that was loaded without data.
    `knowledge` may name excluded columns. `design_cache` is set by `with_design_cache`.

    :meta private:
    """

    encoder: ColumnEncoder
    table: Table | None
    moments: Moments | None = None
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    shifted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    model: str | None = None
    knowledge: Knowledge = field(default_factory=Knowledge)
    hidden: bool = False
    design_cache: dict[tuple[object, ...], Any] | None = None

    def with_design_cache(self) -> EstimationData:
        """Return a copy that selects the regression terms once for several related estimands."""
        return replace(self, design_cache={})

    @cached_property
    def store(self) -> ColumnStore | None:
        """The columns of the table; None if there are no rows."""
        if self.table is None or isinstance(self.table, CovarianceTable):
            return None
        return ColumnStore(self.table, self.encoder)

    @property
    def table_notes(self) -> tuple[str, ...]:
        """The notes on how the table was read and cleaned."""
        return () if self.table is None else tuple(map(str, self.table.notes))

    def require_store(self) -> ColumnStore:
        """Return `store`; raise `InputError` if there are no rows."""
        if self.store is not None:
            return self.store
        if self.table is None:
            raise InputError(f"This effect {ROWS_REQUIRED_MESSAGE}", parameter="data")
        raise NotEstimableError("This effect needs rows, not covariances.")

    @cached_property
    def _curve_analyses(self) -> dict[tuple[object, ...], _Analysis]:
        """The fits that the points of one dose-response curve share."""
        return {}

    @property
    def adjustable_names(self) -> frozenset[str]:
        """The columns that are not variables of the search, but can be adjusted for."""
        return frozenset() if self.store is None else self.store.adjustable_names

    def compute_estimate(
        self, estimand: Estimand, strategy: IdentificationStrategy, confidence: float
    ) -> AnnotatedEstimate:
        """Return the estimate of `estimand` under `strategy`.

        If cleaning removed cells that change it, the estimate with those cells is attached, and the
        interval covers both.
        """
        if self.store is None and not estimand.needs_dose_model:
            return self._estimate_from_moments(estimand, strategy, confidence)
        store = self.require_store()
        estimate, notes = self._estimate_from_rows(store, estimand, strategy, confidence)
        used_names = {*estimand[:2], *strategy.covariates, *strategy.auxiliary_variables}
        cleaned_names = sorted(used_names & store.table.removed_cells.keys())
        doubtful_names = tuple(filter(store.may_be_real, cleaned_names))
        if not cleaned_names:
            return AnnotatedEstimate(estimate, notes)
        restored_names = doubtful_names or tuple(cleaned_names)
        restored_store = ColumnStore(store.table, self.encoder, restored_names)
        with suppress(NotEstimableError):
            other, _ = self._estimate_from_rows(restored_store, estimand, strategy, confidence)
            shift = max(abs(other.low - estimate.low), abs(other.high - estimate.high))
            if shift > _NEGLIGIBLE_SHIFT * (estimate.high - estimate.low):
                uncleaned = UncleanedEstimate(
                    other.value, other.low, other.high, restored_names, bool(doubtful_names)
                )
                estimate = replace(estimate, uncleaned=uncleaned)
                if doubtful_names:
                    estimate = _widen_interval(estimate, other)
        return AnnotatedEstimate(estimate, notes)

    def _estimate_from_moments(
        self, estimand: Estimand, strategy: IdentificationStrategy, confidence: float
    ) -> AnnotatedEstimate:
        moments = self.moments
        if isinstance(self.table, CovarianceTable):
            moments = Moments.from_table(self.table)
        if moments is None or self.encoder.levels:
            raise InputError(f"This effect {ROWS_REQUIRED_MESSAGE}", parameter="data")
        if estimand.intervention:
            raise NotEstimableError("the g-formula needs rows, not covariances")
        if strategy.auxiliary_variables:
            raise NotEstimableError("an instrument or a front door needs rows, not covariances")
        arguments = estimand.cause, estimand.outcome, strategy.covariates
        unit = moments.get_slope_unit(estimand.cause, estimand.outcome)
        if estimand.per_sd:
            unit *= float(moments.deviations[moments.names.index(estimand.cause)])
        estimate = _build_estimate(moments.compute_estimate(*arguments), strategy, confidence, unit)
        estimate = replace(
            estimate, rows=moments.row_count, robustness=moments.compute_robustness(*arguments)
        )
        return AnnotatedEstimate(estimate, [messages.MomentsOnly()])

    def build_sample(
        self,
        store: ColumnStore,
        estimand: Estimand,
        strategy: IdentificationStrategy,
        row_indices: Int64Vector | None = None,
    ) -> EstimationSample:
        """Return the rows and terms of `store` that estimate `estimand` under `strategy`."""
        is_randomised = estimand.cause in self.knowledge.randomised
        experiments = Experiments(self.targets, self.shifted)
        return EstimationSample(
            store, self.encoder, experiments, estimand, strategy, is_randomised, row_indices
        )

    def compute_robustness(
        self, estimand: Estimand, strategy: IdentificationStrategy
    ) -> Robustness | None:
        """Return only the `robustness` of the estimate, which needs one imputation."""
        if self.store is None or estimand.dose_index is not None:
            return self.compute_estimate(estimand, strategy, 0.95).estimate.robustness
        analysis = self._run_analysis(self.store, estimand, strategy, max_imputation_count=1)
        return _compute_robustness(analysis.inference.design, estimand, strategy)

    def _run_analysis(
        self,
        store: ColumnStore,
        estimand: Estimand,
        strategy: IdentificationStrategy,
        max_imputation_count: int = MAX_IMPUTATION_COUNT,
    ) -> _Analysis:
        """Return the analysis of all rows, or of those with overlap if positivity fails."""
        analysis = self._analyse_rows(store, estimand, strategy, max_imputation_count)
        sample, (*_, design, influence) = analysis.sample, analysis.inference
        if influence.overlap is None or not influence.overlap.is_poor:
            return analysis
        population = find_overlap_population(design, sample.population, estimand)
        if population is None:
            analysis.notes.append(messages.PoorOverlap(estimand.cause, influence.overlap.unmatched))
            return analysis
        rows = sample.row_indices[population.row_mask]
        analysis = self._analyse_rows(store, estimand, strategy, max_imputation_count, rows)
        analysis.sample.notes.insert(0, population.note)
        restricted = analysis.inference.influence._replace(overlap=influence.overlap)
        return analysis._replace(inference=analysis.inference._replace(influence=restricted))

    def _get_cached[T](self, key: tuple[object, ...], compute_value: Callable[[], T]) -> T:
        cache = {} if self.design_cache is None else self.design_cache
        if key not in cache:
            cache[key] = compute_value()
        value: T = cache[key]
        return value

    def _analyse_rows(
        self,
        store: ColumnStore,
        estimand: Estimand,
        strategy: IdentificationStrategy,
        max_imputation_count: int,
        row_indices: Int64Vector | None = None,
    ) -> _Analysis:
        if strategy.instruments and estimand.needs_means:
            raise NotEstimableError(
                "an instrument identifies only a slope, among the rows whose cause it changes. A "
                "ratio, a curve, a contrast of doses or an effect on the treated needs the mean "
                "outcome at a set value of the cause, which it doesn't identify"
            )
        is_randomised = estimand.cause in self.knowledge.randomised
        sample = self.build_sample(store, estimand, strategy, row_indices)
        roles = strategy._replace(covariates=sample.names)
        key = store is self.store, estimand[:4], roles, sample.row_indices.tobytes()
        arguments = sample.design, sample.optional_factors, sample.predictors, is_randomised
        design, censored_outcome = self._get_cached(key, partial(specify_models, *arguments)), None
        if store.table.follow_up.keys() & set(sample.names):
            design, censored_outcome = apply_follow_up(store, sample, design, estimand)
        estimator: Estimator
        unit = 1.0 if estimand.ratio else sample.unit
        fractions, notes = list[float](), list[Message]()
        stack_effect_terms: Callable[[RegressionDesign], Float64Matrix] = attrgetter("cause")
        if (intervention := estimand.intervention) is not None:
            is_risk = _get_event_bound(design.outcome) == 1
            if estimand.event is not None:
                is_risk = not estimand.restricted_mean
            model = self._get_cached(
                (*key, "paths"),
                partial(select_path_model, design, intervention, sample.predictors, is_risk),
            )
            estimator = GFormulaEstimator(
                model, intervention, sample.encode_setting, sample.population
            )
            design, stack_effect_terms = estimator.design, estimator.stack_path_terms
        elif estimand.needs_dose_model:
            design, estimator, unit, fractions, notes = build_dose_analysis(
                store, sample, design, estimand
            )
        elif strategy.front_door and design.is_contrast and estimand.needs_means:
            estimator = build_front_door_contrast(sample, design, estimand)
            fractions = [0.0, 0.0]
        else:
            estimator = _select_estimator(sample, estimand, strategy, is_randomised)
        # A trial or an unadjusted comparison needs no model, and is left without one.
        is_adjusted = design.covariates and not (is_randomised or strategy.auxiliary_variables)
        if censored_outcome is not None and (intervention or is_adjusted):
            estimator = select_hazard_model(
                estimator, design, stack_effect_terms, censored_outcome, sample
            )
        if estimand.dose_index is not None and not fractions:
            estimator, fractions = select_arm_means(estimator, sample), [0.0, 0.0]
        if estimand.per_sd:
            unit *= (deviation := self.require_store().compute_deviation(estimand.cause))
            notes.append(messages.CauseDeviation(estimand.cause, deviation))
        if (weights_name := store.table.weights_name) is not None:
            effective_count = design.row_count / np.square(design.row_weights).mean()
            notes.append(messages.WeightedEstimate(weights_name, round(effective_count)))
        inference = run_estimator(
            estimator,
            design,
            sample.predictors,
            sample.cluster_candidates,
            sample.may_be_serial,
            max_imputation_count,
        )
        if intervention is not None:
            overlap, path_notes = self._get_cached(
                (*key, "positivity"),
                partial(diagnose_paths, inference.design, intervention, sample, is_randomised),
            )
            inference = inference._replace(influence=inference.influence._replace(overlap=overlap))
            notes += path_notes
        return _Analysis(sample, design, estimator, inference, unit, fractions, notes)

    def _estimate_curve_point(
        self,
        store: ColumnStore,
        estimand: Estimand,
        strategy: IdentificationStrategy,
        confidence: float,
    ) -> AnnotatedEstimate:
        """Return the mean outcome at one dose, from a fit that all doses share."""
        index, key = (
            estimand.dose_index,
            (store is self.store, estimand._replace(dose_index=0), strategy),
        )
        assert index is not None
        if (analysis := self._curve_analyses.get(key)) is None:
            analysis = self._curve_analyses[key] = self._run_analysis(store, estimand, strategy)
        sample, inference = analysis.sample, analysis.inference
        means, covariance, degrees_of_freedom, _ = _limit_to_event_count(inference.estimate, sample)
        scale = ProbabilityScale() if _get_event_bound(sample.design.outcome) == 1 else Scale()
        point = Estimate(means[[index]], covariance[[index]][:, [index]], degrees_of_freedom, scale)
        estimate = replace(
            _build_estimate(point, strategy, confidence, analysis.unit),
            rows=analysis.design.row_count,
            unsupported_fraction=analysis.unsupported_fractions[index] if index >= 0 else 0.0,
        )
        notes = [*sample.notes, *analysis.notes, *_list_notes(inference, sample)]
        if inference.dependence.cosine_count:
            notes.append(messages.SerialRows(is_adjusted=False))
        return AnnotatedEstimate(estimate, notes)

    def _estimate_from_rows(
        self,
        store: ColumnStore,
        estimand: Estimand,
        strategy: IdentificationStrategy,
        confidence: float,
    ) -> AnnotatedEstimate:
        if estimand.dose_index is not None:
            return self._estimate_curve_point(store, estimand, strategy, confidence)
        analysis = self._run_analysis(store, estimand, strategy)
        sample, design, estimator, inference, unit = analysis[:5]

        def summarize_inference(result: Inference) -> EffectEstimate:
            distribution = _limit_to_event_count(result.estimate, sample)
            return replace(
                _build_estimate(distribution, strategy, confidence, unit),
                rows=design.row_count,
                method=result.influence.method,
                overlap=result.influence.overlap,
                robustness=_compute_robustness(result.design, estimand, strategy),
                unsupported_fraction=max(analysis.unsupported_fractions, default=0.0),
            )

        estimate, notes = summarize_inference(inference), [*sample.notes, *analysis.notes]
        if inference.dependence.cosine_count:
            static = estimate
            with suppress(NotEstimableError):
                if not strategy.auxiliary_variables and _may_gain_from_previous_row(analysis):
                    dynamic = summarize_inference(
                        _adjust_for_previous_row(estimator, design, sample)
                    )
                    estimate = _select_serial_estimate(static, dynamic)
            notes.append(messages.SerialRows(is_adjusted=estimate is not static))
        is_slope = estimand.contrast is None and not estimand.needs_dose_model
        if is_slope and self.model in ("rank", "nonlinear"):
            notes.append(messages.AverageSlope())
        if sample.has_arms and not sample.population.any():
            notes.append(messages.NoControlRows())
        return AnnotatedEstimate(estimate, notes + _list_notes(inference, sample))


def _build_estimate(
    estimate: Estimate, strategy: IdentificationStrategy, confidence: float, unit: float
) -> EffectEstimate:
    low, high = estimate.compute_interval(confidence)
    return EffectEstimate(
        value=unit * estimate.value,
        error=unit * estimate.standard_error,
        low=float(unit * low),
        high=float(unit * high),
        weight=Fraction(1),
        adjustment=strategy.covariates,
        optimal=strategy.is_optimal,
        rows=0,
        method="regression",
        through=strategy.auxiliary_variables,
    )


def _widen_interval(estimate: EffectEstimate, other: EffectEstimate) -> EffectEstimate:
    return replace(estimate, low=min(estimate.low, other.low), high=max(estimate.high, other.high))


def _select_estimator(
    sample: EstimationSample,
    estimand: Estimand,
    strategy: IdentificationStrategy,
    is_randomised: bool,
) -> Estimator:
    """Return the function that estimates `estimand` from a completed design of `sample`."""
    if sample.has_arms:
        event_bound = _get_event_bound(sample.design.outcome)
        return partial(_estimate_contrast, estimand, sample.population, is_randomised, event_bound)
    if estimand.treated or estimand.ratio:
        raise NotEstimableError(
            "only a difference is estimable here, not a ratio or an effect on the treated"
        )
    if strategy.front_door:
        return estimate_by_front_door
    return estimate_by_instruments if strategy.instruments else estimate_by_regression


def _estimate_contrast(
    estimand: Estimand,
    population: BoolVector,
    is_randomised: bool,
    event_bound: float | None,
    design: RegressionDesign,
) -> InfluenceEstimate:
    """Return the contrast over `population`, or over all target rows if it has none of them."""
    target = design.arms[1] if estimand.treated else np.ones(design.row_count, bool)
    population = target & population[-design.row_count :]  # a lag removes the first row
    return estimate_doubly_robust(
        design,
        population if population.any() else target,
        estimand.ratio,
        is_randomised,
        event_bound,
        estimand.odds_ratio,
        event_bound == 1 or estimand.event is not None,
    )


def _get_event_bound(outcome: Float64Vector) -> float | None:
    """Return 1 for an indicator, infinity for nonnegative values that are mostly 0, or None."""
    observed = outcome[~np.isnan(outcome)]
    if ((observed == 0) | (observed == 1)).all():
        return 1.0
    return np.inf if observed.min() == 0 == np.median(observed) else None


def _limit_to_event_count(estimate: Estimate, sample: EstimationSample) -> Estimate:
    """Limit a slope's degrees of freedom to the number of events, which determine its variance."""
    y = sample.design.outcome
    if sample.has_arms or _get_event_bound(y) is None:
        return estimate
    event_count = min(np.count_nonzero(y == 0), np.count_nonzero(y > 0))
    limit = max(int(event_count) - 1, 1)
    return estimate._replace(degrees_of_freedom=min(estimate.degrees_of_freedom, limit))


def _may_gain_from_previous_row(analysis: _Analysis) -> bool:
    """Return whether adjustment for the previous row is valid, and worth imputing again."""
    sample, inference = analysis.sample, analysis.inference
    if sample.is_sorted_by_other_variable:
        return False
    if inference.imputation_count == 1:
        return True
    static, dynamic = (
        run_estimator(analysis.estimator, design, sample.predictors, (), sample.may_be_serial)
        for design in (inference.design, add_previous_row(inference.design))
    )
    static_width, dynamic_width = (
        np.ptp(result.estimate.compute_interval(0.95)) for result in (static, dynamic)
    )
    return bool(dynamic_width < _MAX_DYNAMIC_WIDTH_RATIO * static_width)


def _adjust_for_previous_row(
    estimator: Estimator, design: RegressionDesign, sample: EstimationSample
) -> Inference:
    predictors = sample.predictors[:, 1:]
    return run_estimator(estimator, add_previous_row(design), predictors, (), sample.may_be_serial)


def _select_serial_estimate(static: EffectEstimate, dynamic: EffectEstimate) -> EffectEstimate:
    """Return the more precise of the estimates without and with adjustment for the previous row.

    They differ if the cause has delayed effects, and the interval then covers both.
    """
    if dynamic.high - dynamic.low >= static.high - static.low:
        return static
    return (
        dynamic if static.low <= dynamic.value <= static.high else _widen_interval(dynamic, static)
    )


def _list_notes(inference: Inference, sample: EstimationSample) -> list[Message]:
    """Return notes on the models, the missing values and the reliability of `inference`."""
    notes: list[Message] = []
    design, influence = inference.design, inference.influence
    path_names = [key[:-1] for key in design.auxiliary if key.endswith(EXPANSION_SUFFIX)]
    if nonlinear_names := (*filter(None, design.basis_expansions), *path_names):
        notes.append(messages.NonlinearAdjustment(nonlinear_names))
    if design.is_reduced:
        notes.append(messages.RegularisedAdjustment())
    if inference.imputation_count > 1:
        notes.append(messages.MultipleImputation(sample.incomplete_names))
    if (clusters := inference.dependence.clusters) is not None:
        notes.append(messages.ClusteredErrors(clusters.name))
    if influence.method == "instrument":
        notes.append(messages.LocalEffect())
        if (variance := float(inference.estimate.covariance[1, 1])) * _MIN_FIRST_STAGE_F > 1:
            notes.append(messages.WeakInstrument(1 / variance))
    return notes


def _compute_robustness(
    design: RegressionDesign, estimand: Estimand, strategy: IdentificationStrategy
) -> Robustness | None:
    """Return the sensitivity of a total effect to unmeasured confounding.

    An instrumental-variable or front-door estimate is zero if any of its component slopes is zero,
    so the minimum over those slopes is returned.
    """
    if estimand.intervention is not None:
        return None
    stages = [replace(design, cause=design.cause[:1]) if estimand.needs_dose_model else design]
    if strategy.instruments:
        stages = [replace(design, cause=combine_instruments(design))]
    elif strategy.front_door:
        stages = [*build_front_door_designs(design, estimand.cause)]
    return min(map(compute_design_robustness, stages), key=lambda robustness: robustness.value)
