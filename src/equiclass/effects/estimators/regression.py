"""Linear and logistic regression, and the form in which every estimator returns its result.

Every linear combination of least-squares coefficients is a weighted sum of the outcome values. Its
error is the same weighted sum of the noise, which the residuals estimate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from equiclass.effects.estimators.design import RegressionDesign
from equiclass.effects.estimators.estimate import Overlap, validate_estimability
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE, Scale
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import solve_ridge

_LOGISTIC_RIDGE = 0.01
"""Weak L2 penalty that bounds logistic slopes under perfect separation."""


class OlsRegression:
    """An ordinary least-squares regression on `terms` and the intercepts of `design`.

    Collinear terms are allowed. The rows of `basis` are an orthonormal basis of the terms, less
    their intercepts. With positive `row_weights`, the regression is weighted, and `basis` is that
    of the terms times `root_weights`.
    """

    def __init__(
        self,
        terms: Float64Matrix,
        design: RegressionDesign,
        row_weights: Float64Vector | None = None,
    ) -> None:
        self._design, self._row_weights = design, row_weights
        self.root_weights = (
            None if row_weights is None else np.sqrt(row_weights / row_weights.mean())
        )
        terms = terms - terms.mean(1, keepdims=True)
        scales = np.sqrt(np.einsum("ij,ij->i", terms, terms))[:, None]
        scales[scales < VARIANCE_TOLERANCE] = np.inf
        terms /= scales
        intercept_count = 1
        if design.blocks is not None or row_weights is not None:
            terms = self._weight_rows(design.remove_intercepts(terms, row_weights))
        if design.blocks is not None:
            intercept_count = int(np.count_nonzero(np.bincount(design.blocks)))
        eigenvalues, eigenvectors = np.linalg.eigh(terms @ terms.T)
        is_retained = eigenvalues > VARIANCE_TOLERANCE
        self.degrees_of_freedom = design.row_count - int(is_retained.sum()) - intercept_count
        self._null_space = eigenvectors[:, ~is_retained]
        whitening = eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])
        self.basis: Float64Matrix = whitening.T @ terms
        self._whitening = whitening / scales

    def _weight_rows(self, values: Float64Matrix) -> Float64Matrix:
        return values if self.root_weights is None else values * self.root_weights

    def validate_first_slope(self) -> None:
        """Raise `NotEstimableError` unless the slope of the first term is identified."""
        is_identified = bool(np.linalg.norm(self._null_space[0]) < 1e-4)
        validate_estimability(self.degrees_of_freedom, is_identified)

    def compute_slopes(self, y: Float64Vector) -> Float64Vector:
        """Return the coefficients of the regression of `y` on the terms."""
        slopes: Float64Vector = self._whitening @ (self.basis @ self._weight_rows(y - y.mean()))
        return slopes

    def compute_residuals(self, y: Float64Vector) -> Float64Vector:
        """Return the residuals of `y`, a vector or one response per row."""
        centred = self._design.remove_intercepts(np.atleast_2d(y), self._row_weights)
        centred = self._weight_rows(centred.reshape(y.shape))
        residuals: Float64Vector = centred - (centred @ self.basis.T) @ self.basis
        return residuals if self.root_weights is None else residuals / self.root_weights

    def compute_weights(self, combination: Float64Vector | None = None) -> Float64Vector:
        """Return row weights that give `combination @ slopes`; by default the first slope."""
        coordinates = self._whitening[0] if combination is None else combination @ self._whitening
        return self._weight_rows(coordinates @ self.basis)


class WeightedResiduals(NamedTuple):
    """The part of an estimate's error that comes from the noise of the regression `fit`.

    `products` has shape (component_count, row_count), and holds each row's weight in a component
    times its residual. `weights` holds the row weights of the effect itself. If the response is the
    outcome, `outcome_weights` may hold the weights in each component, with the shape of `products`.
    """

    fit: OlsRegression
    weights: Float64Vector
    products: Float64Matrix
    outcome_weights: Float64Matrix | None = None


class InfluenceEstimate(NamedTuple):
    """A point estimate with its influence function, from which `dependence` gives the variance.

    Attributes
    ----------
    components : ndarray of shape (component_count,)
        The estimated quantities, such as the mean outcome at each level of the cause.
    scale : Scale
        The map from `components` to the effect and its interval.
    method : str
        The value of `EffectEstimate.method`.
    noise : tuple of WeightedResiduals
        The errors from each regression. The first determines the degrees of freedom.
    population_influence : ndarray of shape (component_count, row_count), or None
        Each row's contribution to the error of averaging over the sampled covariates.
    overlap : Overlap or None
        The propensity score diagnostics.
    """

    components: Float64Vector
    scale: Scale
    method: str
    noise: tuple[WeightedResiduals, ...]
    population_influence: Float64Matrix | None = None
    overlap: Overlap | None = None


def estimate_by_regression(design: RegressionDesign) -> InfluenceEstimate:
    """Return the slope of the first cause term in a partially linear model."""
    fit = OlsRegression(np.vstack([design.cause, design.controls]), design, design.sampling_weights)
    fit.validate_first_slope()
    weights, y = fit.compute_weights(), design.outcome
    noise = WeightedResiduals(
        fit, weights, (weights * fit.compute_residuals(y))[None], weights[None]
    )
    return InfluenceEstimate(fit.compute_slopes(y)[:1], Scale(), "regression", (noise,))


def fit_logistic(
    terms: Float64Matrix, y: Float64Vector, row_weights: Float64Vector | float = 1.0
) -> Float64Vector:
    """Return the fitted log odds of the 0/1 vector `y` on `terms`, by damped Newton steps.

    `terms` must have mean 0 and a variance of about 1, and `row_weights` a mean of 1.
    """
    terms = np.vstack([np.ones(len(y)), terms])
    slopes = np.zeros(len(terms))
    slopes[0] = np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5))
    for _ in range(50):
        probabilities = expit(slopes @ terms)
        weighted_terms = terms * np.sqrt(row_weights * probabilities * (1 - probabilities))
        gradient = terms @ (row_weights * (y - probabilities)) - _LOGISTIC_RIDGE * slopes
        step = solve_ridge(weighted_terms @ weighted_terms.T, gradient, _LOGISTIC_RIDGE)
        max_step = np.abs(step).max()
        slopes += step / max(1, max_step / 2)
        if max_step < 1e-3:
            break
    log_odds: Float64Vector = (slopes @ terms).clip(-27, 27)
    return log_odds
