"""The mean outcome at chosen values of a cause, by the front-door formula (Pearl 1995).

The mediators are regressed on the cause, and the outcome on the mediators, the cause and their
products. An intervention shifts each row's mediators by the change of their fitted values. The
outcome is predicted there, at the observed cause, which stands in for the unmeasured confounder.
For a categorical cause and mediator without covariates, this equals the nonparametric formula.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, RegressionDesign
from equiclass.effects.estimators.dose_model import DoseModel, select_dose_model
from equiclass.effects.estimators.outcome_model import OutcomeRegression
from equiclass.effects.estimators.regression import (
    InfluenceEstimate,
    OlsRegression,
    WeightedResiduals,
)
from equiclass.effects.estimators.scales import NotEstimableError, Scale
from equiclass.jit import Float64Matrix, Float64Vector

_MIN_CONTINUOUS_VALUE_COUNT = 10
"""Number of distinct values from which a mediator's distribution is modelled as a shift."""
_STEP = 1e-5
"""Step of the numerical derivative in a mediator term, whose magnitude is about 1."""


@dataclass(frozen=True)
class FrontDoorModel:
    """The outcome regression, with a curve for each continuous mediator, by the term's index.

    A shift preserves only the mean of a discrete mediator, so `is_logistic` is then False.
    """

    curves: dict[int, DoseModel]
    is_logistic: bool

    def build_terms(
        self, mediators: Float64Matrix, modifiers: Float64Matrix, design: RegressionDesign
    ) -> Float64Matrix:
        """Return `mediators`, their nonlinear terms, and their products with `modifiers`."""
        curves = (c.build_terms(mediators[index], design)[1:] for index, c in self.curves.items())
        return np.vstack([mediators, *curves, *(term * mediators for term in modifiers)])


def select_front_door_model(design: RegressionDesign, observed: RegressionDesign) -> FrontDoorModel:
    """Return the model for `design`; `observed` completes its rows with a cause and an outcome."""
    raw_terms, terms = (d.stack_terms(d.auxiliary.values()) for d in (design, observed))
    if not len(terms):
        raise NotEstimableError("the mediators don't vary")
    curves = {}
    for index, values in enumerate(raw_terms):
        if len(np.unique(values[~np.isnan(values)])) >= _MIN_CONTINUOUS_VALUE_COUNT:
            others = np.vstack([observed.cause, np.delete(terms, index, 0)])
            stage = replace(observed.add_expansion("", others), cause=terms[[index]])
            curves[index] = replace(select_dose_model(stage, False), modifier_indices=())
    is_logistic = len(curves) == len(terms) and curves[0].is_logistic
    return FrontDoorModel(curves, is_logistic)


def estimate_front_door_means(
    model: FrontDoorModel,
    list_differences: Callable[[RegressionDesign], Sequence[Float64Matrix]],
    scale: Scale,
    population_weights: Float64Vector,
    design: RegressionDesign,
) -> InfluenceEstimate:
    """Return the mean outcome after each change of the cause terms in `list_differences(design)`.

    `population_weights` must sum to 1.
    """
    mediators = design.stack_terms(design.auxiliary.values())
    modifiers = design.cause if design.is_contrast else design.cause[:1]
    if design.row_count < MIN_ROWS_PER_TERM * len(mediators) * len(modifiers):
        modifiers = modifiers[:0]
    terms = model.build_terms(mediators, modifiers, design)
    outcome_design = replace(design.add_expansion("", design.cause), cause=terms)
    regression = OutcomeRegression(outcome_design, model.is_logistic)
    mediator_terms = np.vstack([design.cause, design.controls])
    mediator_fit = OlsRegression(mediator_terms, design, design.sampling_weights)
    mediator_fit.validate_first_slope()
    regression.fit.validate_first_slope()
    slopes = np.array([mediator_fit.compute_slopes(m)[: len(design.cause)] for m in mediators])

    def compute_term_difference(values: Float64Matrix) -> Float64Matrix:
        return model.build_terms(values, modifiers, design) - terms

    estimates, mediator_weights = [], []
    for difference in list_differences(design):
        shifted = mediators + slopes @ difference
        estimate = regression.estimate_mean(compute_term_difference(shifted), population_weights)
        steps = _STEP * np.eye(len(mediators))[:, :, None]
        stepped = [regression.predict_means(compute_term_difference(shifted + s)) for s in steps]
        derivatives = (np.array(stepped) - estimate.predictions) * population_weights / _STEP
        padding = (0, 0), (0, len(mediator_terms) - len(difference))
        estimates.append(estimate)
        combinations = np.pad(derivatives @ difference.T, padding)
        mediator_weights.append([*map(mediator_fit.compute_weights, combinations)])
    means, predictions, weights = map(np.array, zip(*estimates))
    gradient = scale.compute_gradient(means)
    mediator_products = (
        np.array(mediator_weights) * mediator_fit.compute_residuals(mediators)
    ).sum(1)
    noise = (
        WeightedResiduals(mediator_fit, mediator_fit.compute_weights(), mediator_products),
        WeightedResiduals(regression.fit, gradient @ weights, weights * regression.residuals),
    )
    population_influence = population_weights * (predictions - means[:, None])
    return InfluenceEstimate(means, scale, "front door", noise, population_influence)
