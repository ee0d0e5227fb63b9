"""The parametric g-formula (Robins 1986), for mediation and for joint interventions.

The outcome and each intermediate variable are regressed on the baseline covariates, on the causes
and intermediate variables that precede them, and on the products of those causes with those
variables. An intervention gives a cause one value in all rows, so the mean of a product is the
product of the means. The mean outcome then follows from a forward pass over the regressions, with
no simulation, and its influence function from a backward pass.

The mediation formula is the case in which the mediators receive another value of the cause than
the outcome does (Valeri and VanderWeele 2013; VanderWeele, Vansteelandt and Robins 2014).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, groupby, product
from typing import NamedTuple

import numpy as np

from equiclass.effects.estimand import CauseSetting, RegimeContrast
from equiclass.effects.estimators.design import (
    MIN_ROWS_PER_TERM,
    RegressionDesign,
    is_constant_within,
)
from equiclass.effects.estimators.path_terms import (
    EXPANSION_SUFFIX,
    LINK_SUFFIX,
    PathModel,
    multiply_terms,
)
from equiclass.effects.estimators.regression import (
    InfluenceEstimate,
    OlsRegression,
    WeightedResiduals,
)
from equiclass.effects.estimators.scales import NotEstimableError, ProductScale
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector

SettingEncoder = Callable[[str, str | float], Float64Vector]
"""A function from a column and one of its levels or values to the terms that encode it."""
_Feature = tuple[str, ...]
"""The name of one variable, or the names of a cause and of a variable that it multiplies."""
_Values = dict[str, Float64Vector]
"""The centred terms of each variable, under an intervention."""

_ESTIMABILITY_TOLERANCE = 1e-4
"""Relative error above which no row weights reproduce a combination of coefficients."""


class _Regime(NamedTuple):
    """One mean outcome, which enters the effect multiplied by `coefficient`.

    The mediators respond to `mediator_values` of the causes, and all other variables to `values`.
    """

    coefficient: float
    values: _Values
    mediator_values: _Values


class _Stage:
    """The regression of the variables `names`, stacked in `responses`, on `features`.

    `weights` are those of the rows in the population's means.
    """

    def __init__(
        self,
        names: Sequence[str],
        responses: Float64Matrix,
        features: Mapping[_Feature, Float64Matrix],
        design: RegressionDesign,
        weights: Float64Vector,
    ) -> None:
        self.names, self.features = names, list(features)
        terms = np.vstack([*features.values()])
        self._offsets = np.cumsum([len(values) for values in features.values()])[:-1]
        self._terms = np.vstack([terms, design.controls])
        self._terms -= self._terms.mean(1, keepdims=True)
        self._mean_weights = weights
        self._term_means, self._response_means = terms @ weights, responses @ weights
        self.fit = OlsRegression(self._terms, design, design.sampling_weights)
        if self.fit.degrees_of_freedom < 1:
            raise NotEstimableError("there are too few rows")
        self._slopes = np.array([self.fit.compute_slopes(y)[: len(terms)] for y in responses])
        self._residuals = self.fit.compute_residuals(responses)
        self._baseline_fit = responses - self._residuals - self._slopes @ terms
        self._row_weights = np.zeros_like(responses)

    def predict_means(
        self, values: _Values, slope_errors: Float64Matrix | float = 0.0
    ) -> Float64Vector:
        """Return the mean of each response if the variables have the means `values`."""
        slopes = self._slopes + slope_errors
        means: Float64Vector = self._response_means + slopes @ self._compute_shift(values)
        return means

    def compute_slope_covariances(self, products: Float64Vector) -> Float64Matrix:
        """Return the covariance of each slope with an error that is the sum of `products`."""
        slopes = np.array([self.fit.compute_slopes(y) for y in self._residuals * products])
        return slopes[:, : self._slopes.shape[1]]

    def propagate_gradient(
        self, gradient: Float64Vector, values: _Values, gradients: _Values
    ) -> Float64Vector:
        """Record the effect's `gradient` in the mean responses, and add it to earlier `gradients`.

        Return each row's contribution through its baseline covariates.
        """
        weights = self._compute_weights(self._compute_shift(values))
        if weights is None:
            raise NotEstimableError(
                "the requested values of the causes do not occur together, or a cause doesn't "
                "vary once the other variables are fixed"
            )
        self._row_weights += np.outer(gradient, weights + self._mean_weights)
        for feature, slopes in zip(self.features, np.split(gradient @ self._slopes, self._offsets)):
            if len(feature) == 1:
                gradients[feature[0]] += slopes
            else:
                cause, other = feature
                matrix = slopes.reshape(len(values[cause]), -1)
                gradients[cause] += matrix @ values[other]
                gradients[other] += values[cause] @ matrix
        contributions: Float64Vector = gradient @ self._baseline_fit
        return contributions

    def has_estimable_slope(self, name: str) -> bool:
        """Return whether the first term of the variable `name` is not collinear with the others."""
        combination = np.zeros(len(self._term_means))
        combination[np.r_[0, self._offsets][self.features.index((name,))]] = 1
        return self._compute_weights(combination) is not None

    def build_noise(self) -> WeightedResiduals:
        """Return this regression's part of the error, over all recorded gradients."""
        weights = max(self._row_weights, key=lambda row: float(row @ row))
        products = (self._row_weights * self._residuals).sum(0, keepdims=True)
        return WeightedResiduals(self.fit, weights, products, None if self.names else weights[None])

    def _compute_shift(self, values: _Values) -> Float64Vector:
        features = (
            values[first] if not others else np.outer(values[first], values[others[0]]).ravel()
            for first, *others in self.features
        )
        shift: Float64Vector = np.concatenate([*features]) - self._term_means
        return shift

    def _compute_weights(self, combination: Float64Vector) -> Float64Vector | None:
        """Return the row weights of a `combination` of the slopes; None if it is not estimable."""
        combination = np.pad(combination, (0, len(self._terms) - len(combination)))
        weights = self.fit.compute_weights(combination)
        error = np.linalg.norm(self._terms @ weights - combination)
        tolerance = _ESTIMABILITY_TOLERANCE * (np.linalg.norm(combination) + 1e-6)
        return weights if error <= tolerance else None


class GFormulaEstimator:
    """The estimator of `intervention`, whose first cause is that of `model.design`.

    Its `auxiliary` holds the later causes and the intermediate variables, in causal order. The
    effect is averaged over the rows in the mask `population`.

    Attributes
    ----------
    design : RegressionDesign
        The given design with the product terms, so that they are imputed with the other terms.
    """

    def __init__(
        self,
        model: PathModel,
        intervention: RegimeContrast,
        encode_setting: SettingEncoder,
        population: BoolVector,
    ) -> None:
        design, self._outcome_keys = model.design, model.outcome_keys
        if design.clusters and is_constant_within(design.outcome, design.clusters[0].codes):
            raise NotEstimableError(f"the outcome is constant within {design.clusters[0].name}")
        self._intervention, self._population = intervention, population
        self._causes = [setting.name for setting in intervention.settings]
        self._sequence = [self._causes[0], *design.auxiliary]
        self._mediators = {
            n for n in self._sequence if n.partition(EXPANSION_SUFFIX)[0] in intervention.mediators
        }
        terms = self._get_terms(design)
        if constant := [
            n for n in self._sequence if not np.nan_to_num(_centre_terms(terms[n])).any()
        ]:
            raise NotEstimableError(f"{constant[0]} doesn't vary in the rows that can be used")
        self._centres = {name: np.nanmean(values, 1) for name, values in terms.items()}
        self._products = self._select_products(design)
        products = {
            _get_product_key(pair): multiply_terms(*(_centre_terms(terms[name]) for name in pair))
            for pair in self._products
        }
        self.design = replace(design, auxiliary={**design.auxiliary, **products})
        self._settings: dict[str, Float64Matrix] = {}
        for setting in intervention.settings:
            self._settings |= self._encode_setting(setting, encode_setting, model)

    def stack_path_terms(self, design: RegressionDesign) -> Float64Matrix:
        """Return the terms of the causes, the intermediate variables and their mutual products."""
        names = [name for name in self._sequence if not name.endswith(LINK_SUFFIX)]
        products = (_get_product_key(pair) for pair in self._products if pair[1] in names)
        terms = self._get_terms(design)
        return np.vstack([terms[name] for name in (*names, *products)])

    def __call__(self, design: RegressionDesign) -> InfluenceEstimate:
        """Return the estimate on `design`, a completion of the attribute `design`."""
        raw_terms = self._get_terms(design)
        terms = {name: raw_terms[name] - centre[:, None] for name, centre in self._centres.items()}
        weights = design.compute_population_weights(self._population)
        means = {name: values @ weights for name, values in terms.items()}
        *stages, outcome_stage = self._fit_stages(design, terms, weights)
        for name in self._intervention.mediators:
            if not outcome_stage.has_estimable_slope(name):
                raise NotEstimableError(f"{name} doesn't vary once the other variables are fixed")
        is_slope = self._intervention.settings[0].reference is None
        averaged_names = [n for n in terms if n not in self._sequence] + self._causes[:is_slope]
        regimes = list(self._iter_regimes(means[self._causes[0]] if is_slope else None))
        value, population = 0.0, np.zeros(design.row_count)
        for regime in regimes:
            *inputs, values = self._propagate_means(stages, means, regime, {})
            value += regime.coefficient * outcome_stage.predict_means(values)[0]
            gradients = {name: np.zeros_like(mean) for name, mean in means.items()}
            coefficient = np.array([regime.coefficient])
            population += outcome_stage.propagate_gradient(coefficient, values, gradients)
            for stage, stage_values in zip(stages[::-1], inputs[::-1]):
                gradient = np.concatenate([gradients[name] for name in stage.names])
                population += stage.propagate_gradient(gradient, stage_values, gradients)
            population += sum(gradients[name] @ terms[name] for name in averaged_names)
        noise = {stage: stage.build_noise() for stage in (outcome_stage, *stages)}
        variances = {stage: float(np.square(item.products).sum()) for stage, item in noise.items()}
        # The second-order error is the interaction of the outcome's error with that of the others.
        errors = {s: s.compute_slope_covariances(item.products[0]) for s, item in noise.items()}
        interaction = 0.0
        for regime, (sign, stage_errors) in product(regimes, ((1, errors), (-1, {}))):
            values = self._propagate_means(stages, means, regime, stage_errors)[-1]
            shifted = outcome_stage.predict_means(values, errors[outcome_stage])
            change = (shifted - outcome_stage.predict_means(values))[0]
            interaction += sign * regime.coefficient * change
        outcome_variance, *other_variances = variances.values()
        scale = ProductScale(
            outcome_variance / (sum(variances.values()) or 1.0),
            interaction / (np.sqrt(outcome_variance * sum(other_variances)) or np.inf),
        )
        # The largest part of the error comes first, since it determines the degrees of freedom.
        order = sorted(noise, key=lambda s: (-variances[s], -np.square(noise[s].weights).sum()))
        method = "g-formula" if self._intervention.part is None else "mediation formula"
        population_influence = (population - population @ weights)[None] * weights
        return InfluenceEstimate(
            np.array([value]), scale, method, tuple(noise[s] for s in order), population_influence
        )

    def _propagate_means(
        self,
        stages: Sequence[_Stage],
        means: _Values,
        regime: _Regime,
        slope_errors: Mapping[_Stage, Float64Matrix],
    ) -> list[_Values]:
        """Return the inputs of each of `stages` under `regime`, and then those of the outcome."""
        values, inputs = means | regime.values, []
        for stage in stages:
            is_mediator = stage.names[0] in self._mediators
            inputs.append(values | regime.mediator_values if is_mediator else dict(values))
            offsets = np.cumsum([len(means[name]) for name in stage.names])[:-1]
            predictions = stage.predict_means(inputs[-1], slope_errors.get(stage, 0.0))
            values |= zip(stage.names, np.split(predictions, offsets))
        return [*inputs, values]

    def _get_terms(self, design: RegressionDesign) -> dict[str, Float64Matrix]:
        return {**design.covariates, self._causes[0]: design.cause, **design.auxiliary}

    def _encode_setting(
        self, setting: CauseSetting, encode_setting: SettingEncoder, model: PathModel
    ) -> dict[str, Float64Matrix]:
        """Return the centred terms at the two values; for a slope, offsets from the mean."""
        name, reference, treatment = setting
        if reference is None or treatment is None:
            return {name: np.array([[-0.5], [0.5]])}
        terms = {name: np.array([encode_setting(name, reference), encode_setting(name, treatment)])}
        if name in model.curves:
            curve_terms = model.curves[name].build_terms(terms[name][:, 0], model.design)
            terms[name + EXPANSION_SUFFIX] = curve_terms[1:].T
        return {key: values - self._centres[key] for key, values in terms.items()}

    def _select_products(self, design: RegressionDesign) -> list[_Feature]:
        """Return the products of each cause with the later variables and, if cheap, covariates."""
        terms = self._get_terms(design)
        intermediates = [
            n for n in self._sequence if n not in self._causes and not n.endswith(EXPANSION_SUFFIX)
        ]
        products: list[_Feature] = [
            *combinations(self._causes, 2),
            *product(self._causes, intermediates),
        ]
        for cause in self._causes:
            if len(terms[cause]) == 1:
                modifiers = _select_modifiers(design, terms[cause][0], len(self._causes))
                products += [(cause, name) for name in modifiers]
        return products

    def _fit_stages(
        self, design: RegressionDesign, terms: Mapping[str, Float64Matrix], weights: Float64Vector
    ) -> list[_Stage]:
        """Return the regressions of each run of intermediate variables, and of the outcome."""

        def fit_stage(names: Sequence[str], responses: Float64Matrix, known: list[str]) -> _Stage:
            features: dict[_Feature, Float64Matrix] = {(name,): terms[name] for name in known}
            for pair in self._products:
                if all(name in known or name in design.covariates for name in pair):
                    features[pair] = design.auxiliary[_get_product_key(pair)]
            return _Stage(names, responses, features, design, weights)

        stages, known = [], list[str]()
        for is_cause, run in groupby(self._sequence, self._settings.__contains__):
            run_names = list(run)
            if not is_cause:
                names_by_role = defaultdict(list)
                for name in run_names:
                    names_by_role[name in self._mediators].append(name)
                inputs = [name for name in known if name not in self._outcome_keys]
                stages += [
                    fit_stage(names, np.vstack([terms[name] for name in names]), inputs)
                    for names in names_by_role.values()
                ]
            known = known + run_names
        return [*stages, fit_stage((), design.outcome[None], known)]

    def _iter_regimes(self, slope_origin: Float64Vector | None) -> Iterator[_Regime]:
        """Yield the two regimes whose difference is the effect.

        A slope is a central difference at `slope_origin`, which is exact for a quadratic.
        """
        origin = 0 if slope_origin is None else slope_origin
        reference, treatment = (
            {name: origin + pair[index] for name, pair in self._settings.items()}
            for index in (0, 1)
        )
        centre = None if slope_origin is None else {self._causes[0]: slope_origin}
        for coefficient, values in ((1.0, treatment), (-1.0, reference)):
            match self._intervention.part:
                case "direct":
                    yield _Regime(coefficient, values, centre or reference)
                case "indirect":
                    yield _Regime(coefficient, centre or treatment, values)
                case _:
                    yield _Regime(coefficient, values, values)


def _select_modifiers(
    design: RegressionDesign, cause: Float64Vector, cause_count: int
) -> list[str]:
    """Return the covariates with their own slope in each arm of a binary `cause`, if affordable."""
    levels = np.unique(cause[~np.isnan(cause)])
    if len(levels) != 2:
        return []
    arms = [cause == level for level in levels]

    def varies_in_arm(values: Float64Vector) -> bool:
        values = values[~np.isnan(values)]
        return len(values) > 0 and (values != np.median(values)).sum() >= MIN_ROWS_PER_TERM

    names = [
        name
        for name, terms in design.covariates.items()
        if len(terms) == 1 and all(varies_in_arm(terms[0, arm]) for arm in arms)
    ]
    unit_count = min(arm.mean() for arm in arms) * design.unit_count
    return names if 2 * MIN_ROWS_PER_TERM * cause_count * len(names) <= unit_count else []


def _centre_terms(terms: Float64Matrix) -> Float64Matrix:
    centred: Float64Matrix = terms - np.nanmean(terms, 1, keepdims=True)
    return centred


def _get_product_key(pair: _Feature) -> str:
    """Return the key of a product in `RegressionDesign.auxiliary`, which is no column's name."""
    return "\0".join(pair)
