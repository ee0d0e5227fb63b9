"""The mean outcome at chosen values of a numeric cause, by the g-formula (Robins 1986).

The outcome is regressed on a curve in the cause, on the controls, and on products of the cause with
the covariates that modify its slope. The regression is logistic for an indicator, and otherwise
linear. Each row is then predicted at each dose, and the predictions are averaged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, RegressionDesign, scale_terms
from equiclass.effects.estimators.outcome_model import OutcomeRegression
from equiclass.effects.estimators.regression import (
    InfluenceEstimate,
    OlsRegression,
    WeightedResiduals,
)
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE, Scale
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector
from equiclass.linalg import solve_ridge

_CURVE_PENALTY = 4.0
"""Deviance that each further term of the curve must explain; a linear fit has priority."""
_MODIFIER_THRESHOLD = 5.0
"""Chi-squared statistic that adds a product with the only covariate; it grows with their number."""
_SMOOTH_MODIFIER_PENALTY = 2.0
"""Deviance that each quadratic term of a requested modifier must explain (AIC)."""
_KNOT_COUNTS = (3, 4, 5, 7)
"""Numbers of knots of the candidate natural cubic splines."""
_SUPPORT_BANDWIDTH = 0.5
"""Half-width of the window around a dose, in residual standard deviations of the cause."""
_MIN_SUPPORT_PROBABILITY = 0.002
"""Conditional probability of that window below which a row's prediction is an extrapolation."""


@dataclass(frozen=True)
class DoseModel:
    """The terms through which the cause enters the outcome regression.

    The cause is standardised by `centre` and `deviation`. The curve is a natural cubic spline if
    there are `knots`, and otherwise a polynomial of `degree`. `modifier_indices` selects the
    covariate terms that multiply the cause.
    """

    centre: float
    deviation: float
    is_logistic: bool
    degree: int = 1
    knots: tuple[float, ...] = ()
    modifier_indices: tuple[int, ...] = ()

    @property
    def term_count(self) -> int:
        """The number of terms of the curve."""
        return len(self.knots) - 1 if self.knots else self.degree

    def build_terms(self, cause: Float64Vector, design: RegressionDesign) -> Float64Matrix:
        """Return `cause`, its nonlinear terms, and its products with covariates of `design`."""
        values = (cause - self.centre) / self.deviation
        terms = [cause, *(values**exponent for exponent in range(2, self.degree + 1))]
        if self.knots:
            *cubes, last = (np.maximum(values - knot, 0) ** 3 for knot in self.knots)
            *slopes, end = ((c - last) / (self.knots[-1] - k) for c, k in zip(cubes, self.knots))
            terms += [slope - end for slope in slopes]
        if self.modifier_indices:
            covariates = design.stack_terms(design.covariates.values())
            terms += [values * covariates[index] for index in self.modifier_indices]
        return np.array(terms)

    def list_differences(
        self, settings: Sequence[tuple[float, float]], design: RegressionDesign
    ) -> list[Float64Matrix]:
        """Return the change of the cause terms of the expanded `design` under each of `settings`.

        A setting `(factor, offset)` replaces each row's cause `x` by `factor * x + offset`.
        """
        return [
            self.build_terms(factor * design.cause[0] + offset, design) - design.cause
            for factor, offset in settings
        ]

    def expand_design(self, design: RegressionDesign) -> RegressionDesign:
        """Return `design` with all terms of the cause, so that imputation preserves the curve."""
        return replace(design, cause=self.build_terms(design.cause[0], design))


def select_dose_model(
    design: RegressionDesign, is_slope: bool, modifier_indices: tuple[int, ...] = ()
) -> DoseModel:
    """Return the curve and the further effect modifiers that the complete `design` supports.

    If `is_slope`, the mean outcome is linear in the cause.
    """
    cause = design.cause[0]
    is_logistic = not is_slope and bool(np.isin(design.outcome, (0, 1)).all())
    centre, deviation = float(cause.mean()), float(cause.std()) or 1.0
    model = DoseModel(centre, deviation, is_logistic, modifier_indices=modifier_indices)
    if is_slope:
        return _add_modifiers(model, design)
    model = select_curve(model, design)
    modified = _add_modifiers(model, design)
    return model if modified is model else select_curve(modified, design)


def select_modifier_square(
    model: DoseModel, design: RegressionDesign, squared_design: RegressionDesign
) -> tuple[DoseModel, bool]:
    """Return the best model, and whether it needs the last covariate term of `squared_design`.

    That term is the square of the first modifier of `model`. It may also multiply the cause, and
    always does if the modification is evident, since an undetected curvature would then be a bias.
    """
    square_index = sum(map(len, design.covariates.values()))
    curved = replace(model, modifier_indices=(*model.modifier_indices, square_index))
    candidates = (model, design), (model, squared_design), (curved, squared_design)
    criteria = [
        _compute_deviance(*candidate) + _SMOOTH_MODIFIER_PENALTY * term_count
        for term_count, candidate in enumerate(candidates)
    ]
    unmodified = replace(model, modifier_indices=model.modifier_indices[1:])
    is_evident = _compute_deviance(unmodified, design) > criteria[0] + _CURVE_PENALTY
    best_index = 2 if is_evident else int(np.argmin(criteria))
    return candidates[best_index][0], best_index > 0


def _compute_deviance(model: DoseModel, design: RegressionDesign) -> float:
    effective_count = design.unit_count / np.square(design.row_weights).mean()
    regression = OutcomeRegression(model.expand_design(design), model.is_logistic)
    return float(effective_count * regression.mean_deviance)


def _iter_curves(
    model: DoseModel, design: RegressionDesign, knot_counts: Sequence[int]
) -> Iterator[DoseModel]:
    """Yield the candidate curves, from the linear one to the most flexible."""
    values = (design.cause[0] - model.centre) / model.deviation
    capacity = max(min(len(np.unique(values)) - 1, design.unit_count // MIN_ROWS_PER_TERM), 1)
    for degree in range(1, min(capacity, 3) + 1):
        yield replace(model, degree=degree, knots=())
    fractions = [np.linspace(0.05, 0.95, knot_count) for knot_count in knot_counts]
    quantiles = np.quantile(values, np.concatenate(fractions))
    for knots in map(np.unique, np.split(quantiles, np.cumsum(knot_counts[:-1]))):
        if 2 <= len(knots) - 1 <= capacity:
            yield replace(model, degree=1, knots=tuple(knots.tolist()))


def select_curve(
    model: DoseModel,
    design: RegressionDesign,
    penalty: float = _CURVE_PENALTY,
    knot_counts: Sequence[int] = _KNOT_COUNTS,
) -> DoseModel:
    """Return `model` with the curve in the cause that the complete `design` supports.

    Each further term must explain the deviance `penalty`. That is approximated by the score
    statistic at the linear fit, so one regression serves all curves. For least squares it is exact.
    """
    linear, *curves = _iter_curves(model, design, knot_counts)
    regression = OutcomeRegression(linear.expand_design(design), model.is_logistic)
    weights, residuals = regression.working_weights, regression.working_residuals
    total_square = float(weights @ residuals**2) + VARIANCE_TOLERANCE**2
    effective_count = design.unit_count / np.square(design.row_weights).mean()
    best, max_gain = linear, 0.0
    for curve in curves:
        terms = curve.build_terms(design.cause[0], design)[1 : curve.term_count]
        terms = regression.fit.compute_residuals(terms)
        scores = terms @ (weights * residuals)
        gram = terms * weights @ terms.T
        explained = float(scores @ solve_ridge(gram, scores, VARIANCE_TOLERANCE))
        mean_gain = explained / design.row_count
        if not model.is_logistic:
            mean_gain = -np.log(max(1 - explained / total_square, VARIANCE_TOLERANCE))
        if (gain := effective_count * mean_gain - penalty * len(terms)) > max_gain:
            best, max_gain = curve, gain
    # The best curve balances bias and variance, but an interval needs a negligible bias.
    return curves[-1] if best.knots or best.degree > 2 else best


def _add_modifiers(model: DoseModel, design: RegressionDesign) -> DoseModel:
    """Add products of the cause and a covariate term while a robust score test selects one."""
    covariates = scale_terms(design.stack_terms(design.covariates.values()))
    products = covariates * scale_terms(design.cause[:1])
    for _ in range(min(len(products), design.unit_count // (4 * MIN_ROWS_PER_TERM))):
        regression = OutcomeRegression(model.expand_design(design), model.is_logistic)
        candidates = regression.fit.compute_residuals(products)
        scores = candidates * regression.working_weights * regression.working_residuals
        if design.cause_clusters is not None:
            scores = np.array([np.bincount(design.cause_clusters.codes, row) for row in scores])
        statistics = scores.sum(1) ** 2 / (np.square(scores).sum(1) + VARIANCE_TOLERANCE)
        if statistics.max() < _MODIFIER_THRESHOLD + 2 * np.log(len(products)):
            break
        model = replace(model, modifier_indices=(*model.modifier_indices, int(statistics.argmax())))
    return model


def estimate_dose_means(
    model: DoseModel,
    settings: Sequence[tuple[float, float]],
    scale: Scale,
    population: BoolVector,
    design: RegressionDesign,
) -> InfluenceEstimate:
    """Return the mean outcome over the `population` mask under each of `settings`.

    `design` has the cause terms of `model`, whose `list_differences` defines a setting.
    """
    population_weights = design.compute_population_weights(population)
    regression = OutcomeRegression(design, model.is_logistic)
    regression.fit.validate_first_slope()
    differences = model.list_differences(settings, design)
    estimates = [regression.estimate_mean(terms, population_weights) for terms in differences]
    means, predictions, weights = map(np.array, zip(*estimates))
    effect_weights, products = (
        scale.compute_gradient(means) @ weights,
        weights * regression.residuals,
    )
    noise = WeightedResiduals(regression.fit, effect_weights, products, weights)
    population_influence = population_weights * (predictions - means[:, None])
    return InfluenceEstimate(means, scale, "regression", (noise,), population_influence)


def compute_unsupported_fractions(design: RegressionDesign, doses: Sequence[float]) -> list[float]:
    """Return, for each dose, the fraction of rows whose covariates make it nearly impossible.

    The cause is modelled as its regression on the controls, plus a residual of any distribution.
    """
    cause = design.cause[0]
    residuals = OlsRegression(design.controls, design).compute_residuals(cause)
    ordered, bandwidth = np.sort(residuals), _SUPPORT_BANDWIDTH * residuals.std()
    fractions = []
    for dose in doses:
        required = dose - (cause - residuals)
        starts, ends = np.searchsorted(ordered, [required - bandwidth, required + bandwidth])
        is_unsupported = ends - starts < _MIN_SUPPORT_PROBABILITY * design.row_count
        fractions.append(float(np.average(is_unsupported, weights=design.row_weights)))
    return fractions
