"""Instrumental-variable and front-door estimators, for when no adjustment set exists."""

from dataclasses import replace

import numpy as np

from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, RegressionDesign
from equiclass.effects.estimators.regression import (
    InfluenceEstimate,
    OlsRegression,
    WeightedResiduals,
)
from equiclass.effects.estimators.scales import (
    VARIANCE_TOLERANCE,
    InstrumentScale,
    NotEstimableError,
    Scale,
)
from equiclass.jit import Float64Matrix
from equiclass.tables.column_statistics import standardise_columns


def _fit_regression(terms: list[Float64Matrix], design: RegressionDesign) -> OlsRegression:
    """Return the regression on `terms` and the controls, under the sampling weights."""
    return OlsRegression(np.vstack([*terms, design.controls]), design, design.sampling_weights)


def combine_instruments(design: RegressionDesign) -> Float64Matrix:
    """Return the first-stage linear combination of `design.auxiliary`, as one term."""
    if len(design.cause) > 1:
        raise NotEstimableError(
            "an instrument needs a cause that is numeric or has just two levels"
        )
    if not len(instruments := design.stack_terms(design.auxiliary.values())):
        raise NotEstimableError("the instrument doesn't vary")
    first_stage = _fit_regression([instruments], design)
    return first_stage.compute_slopes(design.cause[0])[None, : len(instruments)] @ instruments


def estimate_by_instruments(design: RegressionDesign) -> InfluenceEstimate:
    """Return the two-stage least squares estimate.

    It is the combined instrument's slope on the outcome divided by its slope on the cause.
    """
    x, y = design.cause[0], design.outcome
    fit = _fit_regression([combine_instruments(design)], design)
    fit.validate_first_slope()
    if abs(first_stage_slope := fit.compute_slopes(x)[0]) < VARIANCE_TOLERANCE:
        raise NotEstimableError("the instrument has no effect on the cause")
    value = fit.compute_slopes(y)[0] / first_stage_slope
    weights = fit.compute_weights() / first_stage_slope
    # Scale by the F statistic's numerator degrees of freedom to correct first-stage overfitting.
    overfitting = np.sqrt(sum(map(len, design.auxiliary.values())))
    residuals = fit.compute_residuals(np.array([y - value * x, overfitting * x]))
    noise = WeightedResiduals(fit, weights, weights * residuals)
    return InfluenceEstimate(np.array([value, 1.0]), InstrumentScale(), "instrument", (noise,))


def estimate_by_front_door(design: RegressionDesign) -> InfluenceEstimate:
    """Return the front-door estimate through `design.auxiliary`, as a product of coefficients.

    The cause's slopes on the mediators are multiplied by their slopes on the outcome, adjusted for
    the cause. The latter may interact with the cause, and are then averaged over it. For a
    categorical cause and mediator without covariates, this equals the front-door formula.
    """
    if not len(mediators := design.stack_terms(design.auxiliary.values())):
        raise NotEstimableError("the mediators don't vary")
    y, term_count = design.outcome, len(mediators)
    mean_weights = design.row_weights / design.row_count
    cause = standardise_columns(design.cause)
    cause -= (cause @ mean_weights)[:, None]
    if design.row_count < MIN_ROWS_PER_TERM * term_count * len(cause):
        cause = cause[:0]
    interactions = [term * (mediators - mediators.mean(1, keepdims=True)) for term in cause]
    mediator_fit = _fit_regression([design.cause], design)
    outcome_fit = _fit_regression([mediators, *interactions, design.cause], design)
    mediator_fit.validate_first_slope()
    outcome_fit.validate_first_slope()
    weights, slopes = mediator_fit.compute_weights(), outcome_fit.compute_slopes(y)
    cause_slopes, mediator_slopes = mediators @ weights, slopes[:term_count]
    outcome_weights = outcome_fit.compute_weights(
        np.pad(cause_slopes, (0, len(slopes) - term_count))
    )
    interaction_slopes = slopes[term_count : term_count * (1 + len(cause))].reshape(-1, term_count)
    mediator_products = weights * mediator_fit.compute_residuals(mediator_slopes @ mediators)
    outcome_products = outcome_weights * outcome_fit.compute_residuals(y)
    noise = (
        WeightedResiduals(mediator_fit, weights, mediator_products[None]),
        WeightedResiduals(outcome_fit, outcome_weights, outcome_products[None]),
    )
    population_influence = interaction_slopes @ cause_slopes @ cause * mean_weights
    components = np.array([cause_slopes @ mediator_slopes])
    return InfluenceEstimate(components, Scale(), "front door", noise, population_influence[None])


def build_front_door_designs(
    design: RegressionDesign, cause: str
) -> tuple[RegressionDesign, RegressionDesign]:
    """Return the designs of the cause-to-mediator and mediator-to-outcome regressions.

    The mediators are combined into one term, weighted by their slopes on the outcome.
    """
    mediators = design.stack_terms(design.auxiliary.values())
    outcome_fit = _fit_regression([mediators, design.cause], design)
    combined = outcome_fit.compute_slopes(design.outcome)[None, : len(mediators)] @ mediators
    outcome_design = replace(
        design, cause=combined, covariates={**design.covariates, cause: design.cause}
    )
    return replace(design, outcome=combined[0]), outcome_design
