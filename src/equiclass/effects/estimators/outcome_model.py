"""The linear or logistic regression that predicts each row's outcome under an intervention."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from equiclass.effects.estimators.design import RegressionDesign
from equiclass.effects.estimators.regression import OlsRegression, fit_logistic
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.tables.terms import broadcast_group_means


class CounterfactualMean(NamedTuple):
    """A mean outcome `value`, each row's `predictions`, and the `weights` of its residual."""

    value: float
    predictions: Float64Vector
    weights: Float64Vector


class OutcomeRegression:
    """The regression of the outcome of a complete `design` on its cause terms and controls.

    `fit` is the weighted least-squares problem at the solution, with `working_weights` and
    `working_residuals`. `predictor` is the fitted mean, or its log odds if `is_logistic`.
    `residuals` are on the scale of the outcome.
    """

    def __init__(self, design: RegressionDesign, is_logistic: bool) -> None:
        terms, y = np.vstack([design.cause, design.controls]), design.outcome
        self._is_logistic = is_logistic
        self.working_weights = self._row_weights = weights = design.row_weights
        if not is_logistic:
            self.fit = OlsRegression(terms, design, design.sampling_weights)
            self.slopes = self.fit.compute_slopes(y)
            self.residuals = self.working_residuals = self.fit.compute_residuals(y)
            self.predictor = y - self.working_residuals
            mean_square = weights @ self.working_residuals**2 / len(y)
            self.mean_deviance = float(np.log(mean_square + VARIANCE_TOLERANCE**2))
            return
        if design.blocks is not None:
            # Block means replace the per-block intercepts (Mundlak 1978).
            terms = np.vstack([terms, broadcast_group_means(terms, design.blocks)])
            design = replace(design, blocks=None)
        linear_fit = OlsRegression(terms, design)
        self.predictor = fit_logistic(linear_fit.basis * np.sqrt(len(y)), y, weights)
        self.slopes = linear_fit.compute_slopes(self.predictor)
        probabilities = expit(self.predictor)
        variances = (probabilities * (1 - probabilities)).clip(1e-6)
        self.working_weights = weights * variances
        self.residuals = y - probabilities
        self.working_residuals = self.residuals / variances
        self.fit = OlsRegression(terms, design, self.working_weights)
        losses = np.logaddexp(0, self.predictor) - y * self.predictor
        self.mean_deviance = float(2 * weights @ losses / len(y))

    def predict_means(self, term_difference: Float64Matrix) -> Float64Vector:
        """Return each row's expected outcome if `term_difference` is added to the cause terms."""
        predictor = self.predictor + self.slopes[: len(term_difference)] @ term_difference
        means: Float64Vector = expit(predictor) if self._is_logistic else predictor
        return means

    def estimate_mean(
        self,
        term_difference: Float64Matrix,
        population_weights: Float64Vector,
        inverse_weights: Float64Vector | None = None,
    ) -> CounterfactualMean:
        """Return the mean prediction if `term_difference` is added to the cause terms.

        With `inverse_weights`, the weighted residuals are added to it.
        """
        cause_count = len(term_difference)
        predictions = self.predict_means(term_difference)
        derivatives = population_weights
        if self._is_logistic:
            derivatives = population_weights * predictions * (1 - predictions)
        value = float(population_weights @ predictions)
        variances = self.working_weights / self._row_weights
        combination = np.pad(term_difference @ derivatives, (0, len(self.slopes) - cause_count))
        unexplained = -derivatives
        if inverse_weights is not None:
            value += float(inverse_weights @ self.residuals)
            unexplained = unexplained + inverse_weights * variances
        # The weights of the fitted values at the observed cause, then those of its change.
        corrections = self.fit.compute_residuals(unexplained / self.working_weights)
        weights = derivatives + self.working_weights * corrections
        weights += self.fit.compute_weights(combination)
        return CounterfactualMean(value, predictions, weights / variances)
