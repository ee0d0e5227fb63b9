"""A Gibbs sampler over the missing cells of a term matrix (van Buuren 2007).

Terms that are missing in the same rows form a pattern, and are drawn together from their regression
on all other terms. The Gram matrix of all rows is kept current, so a regression needs only the
products of its missing rows.
"""

import math

import numpy as np

from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int64Vector,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.numerics import RandomStream, create_random_stream, draw_integer, draw_uniform

_RIDGE = 1e-3
"""Penalty on the slopes of standardised terms, which makes collinear predictors solvable."""
_CALIBRATION_RIDGE = 0.01
"""Weak L2 penalty that bounds a logistic calibration under perfect separation."""


class ImputationChain:
    """The sampler for the standardised `terms`, whose first row may be an indicator.

    `values` holds the current completion of `terms`, followed by a row of ones.
    """

    def __init__(self, terms: Float64Matrix, starts_with_indicator: bool, seed: int) -> None:
        is_missing = np.isnan(terms)
        self.values = np.ones((len(terms) + 1, terms.shape[1]))
        self.values[:-1] = np.where(is_missing, 0.0, terms)
        self._gram = self.values @ self.values.T
        indices_by_pattern: dict[tuple[bool, bytes], list[int]] = {}
        for index in np.flatnonzero(is_missing.any(1) & ~is_missing.all(1)).tolist():
            key = starts_with_indicator and index == 0, is_missing[index].tobytes()
            indices_by_pattern.setdefault(key, []).append(index)
        patterns = list(indices_by_pattern.values())
        self._row_masks = is_missing[[indices[0] for indices in patterns]].copy(order="C")
        self._target_masks = np.zeros((len(patterns), len(self.values)), bool)
        self._binary_values = np.zeros((len(patterns), 2))
        for pattern, indices in enumerate(patterns):
            self._target_masks[pattern, indices] = True
            observed = terms[indices[0], ~self._row_masks[pattern]]
            low, high = observed.min(), observed.max()
            if len(indices) == 1 and ((observed == low) | (observed == high)).all():
                self._binary_values[pattern] = low, high
        self._observed_counts = (~self._row_masks).sum(1)
        predictor_counts = (~self._target_masks).sum(1)
        self._degrees_of_freedom = 1 + np.maximum(
            self._observed_counts - predictor_counts, np.maximum(self._observed_counts / 4, 1)
        )
        self._rng, self._stream = np.random.default_rng(seed), create_random_stream(seed)

    def run_sweeps(self, sweep_count: int) -> None:
        """Redraw every missing cell `sweep_count` times; one pattern needs only one draw."""
        pattern_count = len(self._row_masks)
        shape = sweep_count if pattern_count > 1 else 1, pattern_count
        chi_squares = self._rng.chisquare(self._degrees_of_freedom, shape)
        _run_sweeps(
            self.values,
            self._gram,
            self._row_masks,
            self._target_masks,
            self._binary_values,
            np.sqrt(self._observed_counts / chi_squares),
            self._stream,
        )


@jit_inner
def _compute_dot(first: Float64Vector, second: Float64Vector) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@jit_inner
def _combine_terms(
    coefficients: Float64Vector, terms: Float64Matrix, combination: Float64Vector
) -> None:
    """Write `coefficients @ terms` to `combination`."""
    for row in range(len(combination)):
        combination[row] = 0.0
    for i in range(len(coefficients)):
        coefficient, term = coefficients[i], terms[i]
        for row in range(len(combination)):
            combination[row] += coefficient * term[row]


@jit_inner
def _factorise_predictors(
    gram: Float64Matrix, is_target: BoolVector, observed_count: int, factor: Float64Matrix
) -> None:
    """Write the Cholesky factor of the penalised predictors' block of `gram` to `factor`.

    The diagonal holds reciprocals, and 0 for a target, whose coefficient is therefore 0.
    """
    term_count, predictor_count = len(gram), 0
    for i in range(term_count):
        predictor_count += not is_target[i]
    # With too few rows for the predictors, the penalty is that of a unit-information prior.
    penalty = _RIDGE if observed_count > 2 * predictor_count else float(predictor_count)
    for i in range(term_count):
        for j in range(i + 1):
            value = gram[i, j]
            for m in range(j):
                value -= factor[i, m] * factor[j, m]
            if j < i:
                factor[i, j] = value * factor[j, j]
            else:
                value += penalty if i < term_count - 1 else 0.0  # the last is the intercept
                factor[i, i] = 0.0 if is_target[i] else 1 / math.sqrt(max(value, _RIDGE / 2))


@jit_inner
def _solve_factorised(factor: Float64Matrix, vector: Float64Vector) -> None:
    """Replace the cross products `vector` by their regression coefficients."""
    for i in range(len(vector)):
        for j in range(i):
            vector[i] -= factor[i, j] * vector[j]
        vector[i] *= factor[i, i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= factor[i, i]
        for j in range(i):
            vector[j] -= factor[i, j] * vector[i]


@jit_inner
def _draw_binary_values(
    scores: Float64Vector,
    fitted: Float64Vector,
    labels: Float64Vector,
    observed_rows: Int64Vector,
    binary_values: Float64Vector,
    stream: RandomStream,
) -> None:
    """Replace the linear predictions `scores` by draws from `binary_values`.

    Their log odds come from a logistic regression of `labels` on `fitted` in `observed_rows`.
    """
    low, high, count = binary_values[0], binary_values[1], len(observed_rows)
    mean = variance = share = 0.0
    for row in observed_rows:
        mean += fitted[row] / count
        share += (labels[row] == high) / count
    for row in observed_rows:
        variance += (fitted[row] - mean) ** 2 / count
    deviation = math.sqrt(max(variance, (high - low) ** 2 / count))
    # The derivative at the intercept gives the initial slope, which stands if nothing predicts.
    intercept = math.log(share / (1 - share))
    slope = deviation / (high - low) / (share * (1 - share))
    is_predicted = variance > VARIANCE_TOLERANCE * (high - low) ** 2
    slope = min(slope, 1.0) if is_predicted else slope
    for _ in range(50 if is_predicted else 0):
        intercept_gradient = -_CALIBRATION_RIDGE * intercept
        slope_gradient = -_CALIBRATION_RIDGE * slope
        intercept_information = slope_information = _CALIBRATION_RIDGE
        cross_information = 0.0
        for row in observed_rows:
            score = (fitted[row] - mean) / deviation
            probability = 1 / (1 + math.exp(-intercept - slope * score))
            residual, weight = (labels[row] == high) - probability, probability * (1 - probability)
            intercept_gradient += residual
            slope_gradient += residual * score
            intercept_information += weight
            cross_information += weight * score
            slope_information += weight * score * score
        ratio = cross_information / intercept_information
        slope_step = (slope_gradient - ratio * intercept_gradient) / (
            slope_information - ratio * cross_information
        )
        intercept_step = intercept_gradient / intercept_information - ratio * slope_step
        max_step = max(abs(intercept_step), abs(slope_step))
        intercept += intercept_step / max(1.0, max_step / 2)
        slope += slope_step / max(1.0, max_step / 2)
        if max_step < 0.03:  # the error after a Newton step is about the step's square
            break
    for i in range(len(scores)):
        odds_against = math.exp(-intercept - slope * (scores[i] - mean) / deviation)
        scores[i] = high if draw_uniform(stream) * (1 + odds_against) < 1 else low


@jit_inner
def _impute_pattern(
    values: Float64Matrix,
    gram: Float64Matrix,
    is_missing: BoolVector,
    is_target: BoolVector,
    binary_values: Float64Vector,
    noise_scale: float,
    stream: RandomStream,
) -> None:
    """Draw coefficients by a wild bootstrap, and add resampled residuals to their fit.

    All targets share the multipliers and the donor rows, which preserves their dependence.
    """
    term_count, row_count = values.shape
    rows, missing_count, observed_count = np.empty(row_count, np.int64), 0, 0
    multipliers = np.empty(row_count)
    for row in range(row_count):
        multipliers[row] = 0.0
        if is_missing[row]:
            missing_count += 1
            rows[row_count - missing_count] = row
        else:
            multipliers[row] = noise_scale * math.sqrt(12.0) * (draw_uniform(stream) - 0.5)
            rows[observed_count] = row
            observed_count += 1
    observed_rows, missing_rows = rows[:observed_count], rows[observed_count:]
    incomplete, donors = np.empty((term_count, missing_count)), np.empty(missing_count, np.int64)
    for m in range(missing_count):
        donors[m] = observed_rows[draw_integer(stream, observed_count)]
    observed_gram, factor = np.empty((term_count, term_count)), np.empty((term_count, term_count))
    for i in range(term_count):
        for m in range(missing_count):
            incomplete[i, m] = values[i, missing_rows[m]]
        for j in range(i + 1):
            product = gram[i, j] - _compute_dot(incomplete[i], incomplete[j])
            observed_gram[i, j] = observed_gram[j, i] = product
    _factorise_predictors(observed_gram, is_target, observed_count, factor)
    coefficients, perturbation = np.empty(term_count), np.empty(term_count)
    fitted, noise, draws = np.empty(row_count), np.empty(row_count), np.empty(missing_count)
    for target in range(term_count):
        if not is_target[target]:
            continue
        term = values[target]
        for i in range(term_count):
            coefficients[i] = observed_gram[target, i]
        _solve_factorised(factor, coefficients)
        _combine_terms(coefficients, values, fitted)
        for row in range(row_count):
            noise[row] = multipliers[row] * (term[row] - fitted[row])
        for i in range(term_count):
            perturbation[i] = _compute_dot(values[i], noise)
        _solve_factorised(factor, perturbation)
        for i in range(term_count):
            coefficients[i] += perturbation[i]
        _combine_terms(coefficients, incomplete, draws)
        if binary_values[0] < binary_values[1]:
            _draw_binary_values(draws, fitted, term, observed_rows, binary_values, stream)
        else:
            for m in range(missing_count):
                draws[m] += noise_scale * (term[donors[m]] - fitted[donors[m]])
        for m in range(missing_count):
            incomplete[target, m] = term[missing_rows[m]] = draws[m]
        for i in range(term_count):
            product = observed_gram[target, i] + _compute_dot(incomplete[i], draws)
            gram[target, i] = gram[i, target] = product


@jit_kernel
def _run_sweeps(
    values: Float64Matrix,
    gram: Float64Matrix,
    row_masks: BoolMatrix,
    target_masks: BoolMatrix,
    binary_values: Float64Matrix,
    noise_scales: Float64Matrix,
    stream: RandomStream,
) -> None:
    """Impute each pattern once per row of `noise_scales`, updating `values` and `gram`."""
    for sweep in range(len(noise_scales)):
        for pattern in range(len(row_masks)):
            _impute_pattern(
                values,
                gram,
                row_masks[pattern],
                target_masks[pattern],
                binary_values[pattern],
                noise_scales[sweep, pattern],
                stream,
            )
