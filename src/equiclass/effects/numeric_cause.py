"""The estimator of a contrast, a ratio or a curve for a numeric cause, and of smooth subgroups."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from equiclass.effects import messages
from equiclass.effects.columns import ColumnStore
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimators.design import RegressionDesign, scale_terms
from equiclass.effects.estimators.dose_model import (
    DoseModel,
    compute_unsupported_fractions,
    estimate_dose_means,
    select_dose_model,
    select_modifier_square,
)
from equiclass.effects.estimators.front_door import (
    estimate_front_door_means,
    select_front_door_model,
)
from equiclass.effects.estimators.imputation import iter_completed_designs
from equiclass.effects.estimators.indirect import build_front_door_designs
from equiclass.effects.estimators.inference import Estimator
from equiclass.effects.estimators.regression import InfluenceEstimate
from equiclass.effects.estimators.scales import NotEstimableError, Scale, select_contrast_scale
from equiclass.effects.sample_builder import EstimationSample
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message

MAX_UNSUPPORTED_FRACTION = 0.1
"""Fraction of rows with an extrapolated prediction above which a dose is unsupported."""
_SHIFT = 0.01
"""Shift of the cause, in standard deviations, from which a ratio per unit is differentiated."""


class DoseAnalysis(NamedTuple):
    """An `estimator` for the expanded `design`, whose result times `unit` is in table units.

    `unsupported_fractions` has the fraction of extrapolated rows at each dose of the estimand.
    """

    design: RegressionDesign
    estimator: Estimator
    unit: float
    unsupported_fractions: list[float]
    notes: list[Message]


def resolve_doses(store: ColumnStore, estimand: Estimand) -> list[float]:
    """Return the doses of `estimand` as numbers, with each percentile taken over all rows."""
    return [
        store.compute_quantile(estimand.cause, float(dose[:-1]) / 100)
        if isinstance(dose, str)
        else dose
        for dose in estimand.doses
    ]


def build_dose_analysis(
    store: ColumnStore, sample: EstimationSample, design: RegressionDesign, estimand: Estimand
) -> DoseAnalysis:
    """Select the outcome model for `design`, and return the estimator of `estimand`.

    For a curve, the last component is the mean outcome without an intervention.
    """
    if design.auxiliary and estimand.shares_model:
        raise NotEstimableError("the subgroups can't share a model")
    doses, population = resolve_doses(store, estimand), sample.population
    _validate_doses(doses, design.cause[0] * sample.cause_unit, estimand)
    is_slope = not doses and estimand.contrast is None and not estimand.ratio
    if estimand.shares_model:
        design, population = _prepare_shared_design(store, sample, design, estimand)
    observed_rows = _find_observed_rows(design)
    completed = next(iter_completed_designs(design, sample.predictors))
    observed = completed.select_rows(observed_rows)
    if estimand.shares_model:
        model, design = _select_shared_model(design, observed, observed_rows, is_slope)
        completed = completed.select_rows(np.flatnonzero(population))
    elif design.auxiliary:
        model = select_dose_model(build_front_door_designs(observed, estimand.cause)[0], is_slope)
    else:
        model = select_dose_model(observed, is_slope)
    scaled_doses = [dose / sample.cause_unit for dose in doses]
    settings = [(0.0, dose) for dose in scaled_doses]
    scale = select_contrast_scale(estimand.ratio, estimand.odds_ratio)
    unit = 1.0 if estimand.ratio else sample.outcome_unit
    if estimand.dose_index is not None:
        settings, scale = [*settings, (1.0, 0.0)], Scale()
    elif estimand.contrast is not None:
        settings = [(0.0, 0.0), (0.0, 1.0)]
    elif not doses:
        shift = _SHIFT * model.deviation
        settings, unit = [(1.0, -shift), (1.0, shift)], unit / (2 * shift * sample.cause_unit)
    fractions = compute_unsupported_fractions(completed, scaled_doses) if doses else []
    notes: list[Message] = []
    if not is_slope and estimand.contrast is None and not design.auxiliary:
        form = model.is_logistic, model.degree, len(model.knots)
        notes.append(messages.DoseModelForm(estimand.cause, *form, not doses))
    if estimand.dose_index is None:
        notes += [
            messages.UnsupportedDose(estimand.cause, dose, fraction)
            for dose, fraction in zip(doses, fractions)
            if fraction > MAX_UNSUPPORTED_FRACTION
        ]
        if any(isinstance(dose, str) for dose in estimand.doses):
            notes.append(messages.ResolvedDoses(estimand.cause, *doses))
    estimator: Estimator = partial(estimate_dose_means, model, settings, scale, population)
    if design.auxiliary:
        estimator = partial(
            estimate_front_door_means,
            select_front_door_model(design, model.expand_design(observed)),
            partial(model.list_differences, settings),
            scale,
            design.compute_population_weights(population),
        )
    return DoseAnalysis(model.expand_design(design), estimator, unit, fractions, notes)


def build_front_door_contrast(
    sample: EstimationSample, design: RegressionDesign, estimand: Estimand
) -> Estimator:
    """Return the front-door estimator of the mean outcomes at two levels of the cause.

    For a survival curve, the last component is the mean outcome without an intervention.
    """
    is_curve = estimand.dose_index is not None
    completed = next(iter_completed_designs(design, sample.predictors))
    model = select_front_door_model(design, completed.select_rows(_find_observed_rows(design)))
    scale = Scale() if is_curve else select_contrast_scale(estimand.ratio, estimand.odds_ratio)

    def list_differences(completed: RegressionDesign) -> list[Float64Matrix]:
        cause = completed.cause
        return [-cause, np.eye(len(cause), 1) - cause, 0 * cause][: 2 + is_curve]

    def estimate_means(completed: RegressionDesign) -> InfluenceEstimate:
        target = completed.arms[1] if estimand.treated else np.ones(completed.row_count, bool)
        population = target & sample.population
        weights = completed.compute_population_weights(population if population.any() else target)
        return estimate_front_door_means(model, list_differences, scale, weights, completed)

    return estimate_means


def _find_observed_rows(design: RegressionDesign) -> Int64Vector:
    """Return the indices of the rows that have both the cause and the outcome."""
    rows = np.flatnonzero(~np.isnan(design.cause[0] + design.outcome))
    if len(rows) < 3:
        raise NotEstimableError("too few rows have both the cause and the outcome")
    return rows


def _prepare_shared_design(
    store: ColumnStore, sample: EstimationSample, design: RegressionDesign, estimand: Estimand
) -> tuple[RegressionDesign, BoolVector]:
    """Return `design` with `estimand.within` as its last covariate, and the subgroup's row mask."""
    name, covariates = estimand.within, dict(design.covariates)
    assert name is not None and estimand.subgroup_bounds is not None
    if estimand.treated or len(design.cause) > 1 or name not in covariates:
        raise NotEstimableError("the subgroups can't share a model")
    values = store.get_column(name).values[sample.row_indices]
    low, high = estimand.subgroup_bounds
    covariates[name] = covariates.pop(name)
    design = replace(design, covariates=covariates, is_contrast=False)
    return design, sample.population & (values > low) & (values <= high)


def _select_shared_model(
    design: RegressionDesign, observed: RegressionDesign, rows: Int64Vector, is_slope: bool
) -> tuple[DoseModel, RegressionDesign]:
    """Return a model in which the last covariate modifies the effect, and the design for it.

    `observed` is a completion of the `rows` of `design`.
    """
    name, terms = [*design.covariates.items()][-1]
    modifier_index = sum(map(len, design.covariates.values())) - len(terms)
    model = select_dose_model(observed, is_slope, (modifier_index,))
    terms = np.vstack([terms, scale_terms(terms[:1]) ** 2])
    squared = replace(observed, covariates={**observed.covariates, name: terms[:, rows]})
    model, has_square = select_modifier_square(model, observed, squared)
    if has_square:
        design = replace(design, covariates={**design.covariates, name: terms})
    return model, design


def _validate_doses(doses: list[float], cause: Float64Vector, estimand: Estimand) -> None:
    low, high = np.nanmin(cause), np.nanmax(cause)
    for dose in doses:
        if not low <= dose <= high:
            raise NotEstimableError(
                f"the dose {dose:g} is outside the observed range of {estimand.cause}, "
                f"{low:g} to {high:g}"
            )
    if estimand.dose_index is None and len(set(doses)) == 1:
        raise NotEstimableError(f"both values of the contrast are {doses[0]:g}")
