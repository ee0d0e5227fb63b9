"""Augmented inverse probability weighting, or AIPW (Robins, Rotnitzky and Zhao 1994).

An outcome regression predicts each row at both levels of the cause. Its residuals, weighted by the
inverse of a logistic propensity score, correct the predictions. The estimate is consistent if
either model is correctly specified. With the constant propensity score of a simple randomised
trial, it is Lin's (2013) regression-adjusted difference.
"""

from dataclasses import replace

import numpy as np

from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, RegressionDesign, scale_terms
from equiclass.effects.estimators.outcome_model import OutcomeRegression
from equiclass.effects.estimators.propensity import PropensityModel
from equiclass.effects.estimators.regression import (
    InfluenceEstimate,
    WeightedResiduals,
)
from equiclass.effects.estimators.scales import (
    EventDifferenceScale,
    select_contrast_scale,
)
from equiclass.jit import BoolVector, Float64Matrix
from equiclass.linalg import solve_ridge

_MAX_SQUARED_DISTANCE = 4
"""Squared Mahalanobis distance beyond which an arm's own slopes are not extrapolated."""


def estimate_doubly_robust(
    design: RegressionDesign,
    population: BoolVector,
    ratio: bool,
    is_randomised: bool,
    event_bound: float | None,
    odds_ratio: bool = False,
    is_probability: bool = False,
) -> InfluenceEstimate:
    """Return the AIPW estimate of the mean outcome at both levels, over the `population` mask.

    `event_bound` is the upper bound of an outcome that counts events, and otherwise None.
    `is_probability` is whether its conditional mean is in [0, 1].
    """
    y, row_weights = design.outcome, design.row_weights
    population_weights = population * row_weights / (population @ row_weights)
    propensity = PropensityModel(design, is_randomised)
    modifiers = _select_effect_modifiers(design, propensity)

    def build_cause_terms(cause: Float64Matrix) -> Float64Matrix:
        arms = [cause[0]] if len(cause) == 1 else [cause[0], 1 - cause.sum(0)]
        return np.vstack([cause, *(arm * modifiers for arm in arms)])

    observed = build_cause_terms(design.cause)
    overlap = (
        None if propensity.is_constant else propensity.compute_overlap(design.arms, population)
    )
    # Without overlap the regression extrapolates, and a linear one would leave the unit interval.
    is_logistic = is_probability and overlap is not None and overlap.is_poor
    regression = OutcomeRegression(replace(design, cause=observed), is_logistic)
    fit, residuals, estimates = regression.fit, regression.residuals, []
    fit.validate_first_slope()
    for level, arm in enumerate(design.arms):
        counterfactual = np.zeros_like(design.cause)
        counterfactual[0] = level
        term_difference = build_cause_terms(counterfactual) - observed
        inverse_weights = propensity.compute_weights(arm, population)
        estimates.append(
            regression.estimate_mean(term_difference, population_weights, inverse_weights)
        )
    means, predictions, weights = map(np.array, zip(*estimates))
    scale = select_contrast_scale(ratio, odds_ratio)
    if event_bound is not None and not ratio:
        event_size = 1.0 if event_bound == 1 else float(y @ y / np.abs(y).sum())
        reference_factor, treatment_factor = event_size * np.square(weights).sum(1)
        scale = EventDifferenceScale(event_bound, (reference_factor, treatment_factor))
    effect_weights = scale.compute_gradient(means) @ weights
    noise = WeightedResiduals(fit, effect_weights, weights * residuals, weights)
    predictions -= (predictions @ population_weights)[:, None]
    method = "doubly robust" if overlap else "regression" if design.covariates else "means"
    return InfluenceEstimate(
        means, scale, method, (noise,), population_weights * predictions, overlap
    )


def _select_effect_modifiers(
    design: RegressionDesign, propensity: PropensityModel
) -> Float64Matrix:
    """Return the terms to interact with the cause.

    These are the controls that vary in both arms. If they are too many for the smaller arm, or an
    arm's fit would extrapolate far, the log odds of treatment replace them: only modification along
    it biases a common slope.
    """
    terms, arms = design.controls, design.arms
    for arm in arms:
        arm_terms = terms[:, arm]
        non_median_counts = (arm_terms != np.median(arm_terms, 1, keepdims=True)).sum(1)
        terms = terms[non_median_counts >= MIN_ROWS_PER_TERM]
    terms, capacity = scale_terms(terms), design.modifier_capacity
    if len(terms) <= capacity and not any(_is_extrapolation(terms[:, arm]) for arm in arms):
        return terms
    if capacity and not propensity.is_constant:
        log_odds = scale_terms(propensity.predict_log_odds(arms[1])[None])
        if not any(_is_extrapolation(log_odds[:, arm]) for arm in arms):
            return log_odds
    return terms[:0]


def _is_extrapolation(arm_terms: Float64Matrix) -> bool:
    """Return whether the overall mean, which is 0, is far from one arm's `arm_terms`."""
    means = arm_terms.mean(1)
    covariance = arm_terms @ arm_terms.T / arm_terms.shape[1] - np.outer(means, means)
    return bool(means @ solve_ridge(covariance, means, 1e-6) > _MAX_SQUARED_DISTANCE)
