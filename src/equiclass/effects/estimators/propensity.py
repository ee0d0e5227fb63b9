"""The propensity score of a contrast: its weights, and the rows for which positivity fails."""

import numpy as np
from scipy.special import chdtrc, expit

from equiclass.effects.estimators.design import RegressionDesign, scale_terms
from equiclass.effects.estimators.estimate import Overlap
from equiclass.effects.estimators.regression import OlsRegression, fit_logistic
from equiclass.jit import BoolVector, Float64Vector
from equiclass.tables.terms import broadcast_group_means

_UNMATCHED_DENSITY_RATIO = 10
"""Ratio of a level's marginal to conditional probability that makes a row unmatched."""
_ALLOCATION_ALPHA = 0.01
"""Significance level of the test that a randomised cause depends on the covariates."""


class PropensityModel:
    """Logistic regression of row masks on the controls, cached by mask."""

    def __init__(self, design: RegressionDesign, is_randomised: bool) -> None:
        terms = design.controls
        if design.blocks is not None:
            # Block means replace the per-block intercepts (Mundlak 1978).
            block_means = broadcast_group_means(np.vstack([design.cause, terms]), design.blocks)
            terms = np.vstack([terms, block_means])
        self._terms, self._row_weights = scale_terms(terms), design.row_weights
        if is_randomised and not _predicts_allocation(design):
            self._terms = terms[:0]
        self._log_odds_cache = {np.ones(design.row_count, bool).tobytes(): np.array(np.inf)}

    @property
    def is_constant(self) -> bool:
        """Whether the model has only an intercept."""
        return not len(self._terms)

    def predict_log_odds(self, row_mask: BoolVector) -> Float64Vector:
        """Return each row's fitted log odds of belonging to `row_mask`."""
        if (key := row_mask.tobytes()) not in self._log_odds_cache:
            self._log_odds_cache[key] = fit_logistic(
                self._terms, row_mask.astype(float), self._row_weights
            )
            self._log_odds_cache.setdefault((~row_mask).tobytes(), -self._log_odds_cache[key])
        return self._log_odds_cache[key]

    def compute_weights(self, arm: BoolVector, population: BoolVector) -> Float64Vector:
        """Return normalised weights from `arm` to `population`.

        The density ratio is truncated at the cube root of the arm's size, so the outcome model
        extrapolates to a vanishing fraction of the rows.
        """
        ratios = np.minimum(self._compute_density_ratio(arm, population), np.cbrt(arm.sum()))
        weights = np.where(arm, ratios * self._row_weights, 0.0)
        normalised: Float64Vector = weights / weights.sum()
        return normalised

    def compute_overlap(
        self, arms: tuple[BoolVector, BoolVector], population: BoolVector
    ) -> Overlap:
        """Return the propensity score range and the unmatched fraction of `population`."""
        scores = expit(self.predict_log_odds(arms[1]))[population]
        ratios = np.max([self._compute_density_ratio(arm, population) for arm in arms], 0)
        is_unmatched = ratios[population] > _UNMATCHED_DENSITY_RATIO
        return Overlap(float(scores.min()), float(scores.max()), float(is_unmatched.mean()))

    def compute_unsupported_fraction(
        self, arms: tuple[BoolVector, BoolVector], population: BoolVector
    ) -> float:
        """Return the fraction of `population` that is outside the common support of `arms`.

        Such a row is unmatched, and an arm is less probable for it than for any row of that arm.
        """
        is_outside = np.zeros_like(population)
        for arm in arms:
            ratios = self._compute_density_ratio(arm, population)
            is_outside |= ratios > max(ratios[arm].max(), _UNMATCHED_DENSITY_RATIO)
        return float(np.average(is_outside, weights=population * self._row_weights))

    def select_overlap_rows(
        self, arms: tuple[BoolVector, BoolVector], population: BoolVector
    ) -> BoolVector:
        """Return a mask without the rows of `population` that raise the variance of its effect.

        This is the optimal trimming of Crump, Hotz, Imbens and Mitnik (2009).
        """
        factors = sum(self._compute_density_ratio(arm, population) / arm.mean() for arm in arms)
        ordered = np.sort(np.asarray(factors)[population])
        variances = ordered.cumsum() / np.arange(1, len(ordered) + 1) ** 2
        is_retained: BoolVector = ~population | (factors <= ordered[variances.argmin()])
        return is_retained

    def _compute_density_ratio(self, arm: BoolVector, population: BoolVector) -> Float64Vector:
        """Return each row's covariate density in `population` divided by that in `arm`."""
        ratio: Float64Vector = expit(self.predict_log_odds(population)) / expit(
            self.predict_log_odds(arm)
        )
        return ratio * float(self._row_weights @ arm / (self._row_weights @ population))


def _predicts_allocation(design: RegressionDesign) -> bool:
    """Return whether a score test finds that the controls or blocks predict the treatment."""
    fit, treatment = OlsRegression(design.controls, design), design.cause[0]
    term_count = design.row_count - 1 - fit.degrees_of_freedom
    r_squared = 1 - fit.compute_residuals(treatment).var() / treatment.var()
    return term_count > 0 and chdtrc(term_count, design.unit_count * r_squared) < _ALLOCATION_ALPHA
