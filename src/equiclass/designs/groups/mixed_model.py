"""A linear mixed model whose intercept, slopes and noise variance are random.

Coefficients are Gaussian around their means. The noise variance is inverse-gamma and independent
of them: the conjugate prior couples the two, and that misspecification is as large as the evidence
on causal direction. The marginal likelihood is exact over the coefficients, and uses Laplace's
method over each group's noise precision. The prior's parameters maximise it (empirical Bayes).

With V a group's covariance matrix and Z its columns, all quantities follow from Z' V^-1 Z. That
matrix is computed from the group's cross products by one sweep per random coefficient.
"""

import math

import numpy as np

from equiclass.designs.groups.grouping import GroupScatter, get_packed_index
from equiclass.jit import (
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Vector,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.numerics import compute_fast_log

_MAX_ITERATION_COUNT = 40
"""Maximum number of iterations of `fit_mechanism`."""
_CONVERGENCE_TOLERANCE = 0.02
"""Change in log-likelihood below which `fit_mechanism` stops."""
_TOLERANCE_PER_GROUP = 1e-4
"""The same per group, which applies if it is larger."""
_MAX_NOISE_DOF = 1e6
"""Prior degrees of freedom that represent a noise variance equal in all groups."""


@jit_inner
def _sweep_coefficient(
    swept: Float64Matrix, column_count: int, j: int, variance: float, factor: Float64Vector
) -> None:
    """Update `swept` for a random coefficient `j` with `variance` (Sherman-Morrison).

    On return, `factor` holds the factor by which each group's determinant of V^-1 changes.
    """
    self_product = swept[get_packed_index(j, j)]
    for g in range(len(self_product)):
        factor[g] = 1 / (1 + variance * self_product[g])
        self_product[g] *= factor[g]
    # In descending order, entry (a, j) is already updated while each (b, j) with b < a is not.
    for a in range(column_count - 1, -1, -1):
        if a == j:
            continue
        left, diagonal = swept[get_packed_index(a, j)], swept[get_packed_index(a, a)]
        for g in range(len(factor)):
            updated = left[g] * factor[g]
            diagonal[g] -= variance * updated * left[g]
            left[g] = updated
        for b in range(a):
            target, right = swept[get_packed_index(a, b)], swept[get_packed_index(b, j)]
            for g in range(len(factor) if b != j else 0):
                target[g] -= variance * left[g] * right[g]


@jit_inner
def sweep_columns(
    scatter: GroupScatter,
    columns: Int32Vector,
    precision: Float64Vector,
    variances: Float64Vector,
    swept: Float64Matrix,
    determinant_ratio: Float64Vector,
    scratch: Float64Vector,
) -> None:
    """Fill `swept` with Z' V^-1 Z, where the leading coefficients have `variances`.

    `determinant_ratio` receives the determinant of V^-1 divided by that of the noise precision.
    """
    for a in range(len(columns)):
        for b in range(a + 1):
            source = scatter.products[get_packed_index(columns[a], columns[b])]
            target = swept[get_packed_index(a, b)]
            for g in range(len(precision)):
                target[g] = precision[g] * source[g]
    for g in range(len(precision)):
        determinant_ratio[g] = 1.0
    for j in range(len(variances)):
        if variances[j] > 0:
            _sweep_coefficient(swept, len(columns), j, variances[j], scratch)
            for g in range(len(precision)):
                determinant_ratio[g] *= scratch[g]


@jit_inner
def append_column(
    scatter: GroupScatter,
    columns: Int32Vector,
    column: int,
    precision: Float64Vector,
    variances: Float64Vector,
    swept: Float64Matrix,
) -> None:
    """Extend `swept`, as filled by `sweep_columns`, by a `column` with a fixed coefficient.

    With P the noise precision and D the diagonal of `variances`, V^-1 = P - P Z D Z' V^-1.
    """
    new_index = len(columns)
    for a in range(new_index + 1):
        source = scatter.products[get_packed_index(column, columns[a] if a < new_index else column)]
        target = swept[get_packed_index(new_index, a)]
        for g in range(len(precision)):
            target[g] = source[g] * precision[g]
        # Two coefficients at a time, which share the loads and stores of `target`.
        for j in range(len(variances) - 1, -1, -2):
            k = max(j - 1, 0)
            first_left = scatter.products[get_packed_index(column, columns[j])]
            second_left = scatter.products[get_packed_index(column, columns[k])]
            first_right, second_right = swept[get_packed_index(j, a)], swept[get_packed_index(k, a)]
            first_variance, second_variance = variances[j], variances[k] * (k < j)
            for g in range(len(precision) if first_variance + second_variance > 0 else 0):
                target[g] -= precision[g] * (
                    first_variance * first_left[g] * first_right[g]
                    + second_variance * second_left[g] * second_right[g]
                )


@jit_inner
def solve_normal_equations(
    matrix: Float64Matrix, predictor_count: int, solution: Float64Vector
) -> float:
    """Regress variable `predictor_count` on the preceding ones; return the residual moment.

    `matrix` holds the lower triangle of the moment matrix, and is factorised in place (LDL').
    `solution` receives the coefficients. A collinear predictor gets coefficient 0.
    """
    for j in range(predictor_count):
        solution[j] = matrix[j, j]
    for j in range(predictor_count):
        pivot = 1 / matrix[j, j] if matrix[j, j] > 1e-10 * solution[j] else 0.0
        for a in range(predictor_count, j, -1):
            ratio = matrix[a, j] * pivot
            for b in range(j + 1, a + 1):
                matrix[a, b] -= ratio * matrix[b, j]
            matrix[a, j] = ratio
    for j in range(predictor_count - 1, -1, -1):
        solution[j] = matrix[predictor_count, j]
        for a in range(j + 1, predictor_count):
            solution[j] -= matrix[a, j] * solution[a]
    return matrix[predictor_count, predictor_count]  # type: ignore[no-any-return]


@jit_inner
def sum_vector(values: Float64Vector) -> float:
    """Return the sum of `values`."""
    result = 0.0
    for g in range(len(values)):
        result += values[g]
    return result


@jit_inner
def compute_dot_product(left: Float64Vector, right: Float64Vector) -> float:
    """Return the dot product of `left` and `right`."""
    result = 0.0
    for g in range(len(left)):
        result += left[g] * right[g]
    return result


@jit_inner
def _compute_residual_products(
    swept: Float64Matrix, column: int, means: Float64Vector, out: Float64Vector
) -> None:
    """Fill `out` with each group's product of `column`, V^-1 and the residual.

    The outcome is column `len(means)` of `swept`.
    """
    outcome = swept[get_packed_index(column, len(means))]
    for g in range(len(out)):
        out[g] = outcome[g]
    for j in range(len(means)):
        cross_product, mean = swept[get_packed_index(column, j)], means[j]
        for g in range(len(out)):
            out[g] -= mean * cross_product[g]


@jit_inner
def _compute_stirling_remainder(shape: float) -> float:
    """Approximate log Gamma(shape) - shape log(shape) + shape, up to a constant (Stirling)."""
    return 1 / (12 * shape + 0.35 / shape) - compute_fast_log(shape) / 2


@jit_inner
def _compute_remainder_derivatives(dof: float) -> tuple[float, float]:
    """Return the first two derivatives of `_compute_stirling_remainder(dof / 2)`."""
    inverse, correction = 1 / dof, 1 / (6 * dof * dof + 2.1)
    return -inverse / 2 - correction, inverse * (inverse / 2 + 2 * correction)


@jit_inner
def _update_noise_dof(
    residual_dof: Float64Vector, squares: Float64Vector, noise_dof: float, scale: float
) -> float:
    """Return `noise_dof` after one Newton step in its logarithm.

    The objective is the likelihood of `squares`, on `residual_dof` degrees of freedom, with each
    group's noise variance integrated over a scaled inverse chi-squared prior.
    """
    prior_slope, prior_curvature = _compute_remainder_derivatives(noise_dof)
    slope = curvature = 0.0
    for g in range(len(residual_dof)):
        posterior_dof, posterior_sum = noise_dof + residual_dof[g], noise_dof + squares[g] / scale
        group_slope, group_curvature = _compute_remainder_derivatives(posterior_dof)
        ratio = posterior_dof / posterior_sum
        slope += group_slope - prior_slope + (compute_fast_log(ratio) + 1 - ratio) / 2
        curvature += group_curvature - prior_curvature + (1 - ratio) ** 2 / (2 * posterior_dof)
    step = noise_dof * slope / max(-noise_dof * (slope + noise_dof * curvature), 2e-8)
    return min(max(noise_dof * math.exp(min(max(step, -0.9), 1.8)), 2.0), _MAX_NOISE_DOF)


@jit_kernel
def fit_mechanism(
    scatter: GroupScatter,
    columns: Int32Vector,
    is_random: BoolVector,
    has_random_variance: bool,
    rounding_variance: float,
    group_results: Float64Matrix,
    coefficient_moments: Float64Matrix,
) -> float:
    """Fit the last of `columns` on the others, and return the log marginal likelihood.

    Parameters
    ----------
    scatter : GroupScatter
        Per-group cross products.
    columns : ndarray, shape (coefficient_count + 1,)
        Column indices into `scatter`: the intercept if any, the predictors, then the outcome.
    is_random : ndarray of bool
        For each column of `scatter`, whether its coefficient may vary by group.
    has_random_variance : bool
        Whether the noise variance may vary by group.
    rounding_variance : float
        The variance that rounding adds to the outcome. It prevents zero noise estimates for ties.
    group_results : ndarray, shape (2, group_count)
        Output: each group's log-likelihood and noise precision.
    coefficient_moments : ndarray, shape (2, coefficient_count)
        Output: the coefficients' means and variances.
    """
    sizes, k, group_count = scatter.products[0], len(columns) - 1, scatter.products.shape[1]
    likelihood = group_results[0]
    precision = group_results[1]
    means = coefficient_moments[0]
    variances = coefficient_moments[1]
    swept, buffers = np.empty((get_packed_index(k, k) + 1, group_count)), np.empty((5, group_count))
    factor = buffers[0]
    determinant_ratio = buffers[1]
    squares = buffers[2]
    residual_dof = buffers[3]
    residual_product = buffers[4]
    workspace = np.empty((k + 3, k + 1))
    moments, gradients = workspace[: k + 1], workspace[k + 1]
    for a in range(k + 1):
        for b in range(a + 1):
            moments[a, b] = sum_vector(scatter.products[get_packed_index(columns[a], columns[b])])
    scale = (
        max(solve_normal_equations(moments, k, means) / sum_vector(sizes), 1e-12)
        + rounding_variance
    )
    noise_dof, previous_value = 8.0 if has_random_variance else _MAX_NOISE_DOF, -np.inf
    for j in range(k):
        variances[j] = scale * (0.05 if columns[j] else 0.5) * is_random[columns[j]]
    scale /= 2
    for g in range(group_count):
        precision[g] = 1 / scale
    tolerance = max(_CONVERGENCE_TOLERANCE, _TOLERANCE_PER_GROUP * group_count)
    for iteration in range(_MAX_ITERATION_COUNT):
        sweep_columns(scatter, columns, precision, variances, swept, determinant_ratio, factor)
        for a in range(k + 1):
            for b in range(a + 1):
                moments[a, b] = sum_vector(swept[get_packed_index(a, b)])
        solve_normal_equations(moments, k, means)
        _compute_residual_products(swept, k, means, squares)
        for g in range(group_count):
            likelihood[g] = squares[g] + precision[g] * sizes[g] * rounding_variance
            squares[g], residual_dof[g] = likelihood[g], sizes[g]
        for j in range(k):
            _compute_residual_products(swept, j, means, residual_product)
            self_product, mean, variance = swept[get_packed_index(j, j)], means[j], variances[j]
            gradients[j] = compute_dot_product(residual_product, residual_product) - sum_vector(
                self_product
            )
            for g in range(group_count):
                likelihood[g] -= mean * residual_product[g]
                squares[g] -= (mean + variance * residual_product[g]) * residual_product[g]
                residual_dof[g] -= variance * self_product[g]
        prior_remainder, log_scale = _compute_stirling_remainder(noise_dof / 2), math.log(scale)
        for g in range(group_count):
            residual_dof[g], ratio = max(residual_dof[g], 0.0), scale * precision[g]
            gaussian = compute_fast_log(max(determinant_ratio[g], 1e-300))
            log_ratio = compute_fast_log(ratio)
            gaussian += sizes[g] * (log_ratio - log_scale)
            prior = noise_dof * (log_ratio + 1 - ratio)
            laplace_term = (
                _compute_stirling_remainder((noise_dof + residual_dof[g]) / 2) - prior_remainder
            )
            likelihood[g] = (gaussian - likelihood[g] + prior) / 2 + laplace_term
        value = sum_vector(likelihood)
        has_converged = abs(value - previous_value) < tolerance and iteration > 2
        if has_converged or iteration == _MAX_ITERATION_COUNT - 1:
            break
        # If the log-likelihood decreased, the last step overshot: reduce the step size.
        _update_variances(
            swept, columns, is_random, variances, workspace, 1.0 if value > previous_value else 0.4
        )
        previous_value = value
        for g in range(group_count):
            squares[g] = max(squares[g], 0.0) / precision[g]
        if has_random_variance:
            noise_dof = _update_noise_dof(residual_dof, squares, noise_dof, scale)
        for _ in range(2):
            gradient = information = 0.0
            for g in range(group_count):
                group_dof = residual_dof[g]
                gradient += (noise_dof + group_dof) * squares[g] / (
                    noise_dof * scale + squares[g]
                ) - group_dof
                information += group_dof * noise_dof / (noise_dof + group_dof + 2)
            scale = max(scale * math.exp(min(max(gradient / information, -2.0), 1.0)), 1e-12)
        for g in range(group_count):
            precision[g] = (noise_dof + residual_dof[g]) / (noise_dof * scale + squares[g])
    return value


@jit_inner
def _update_variances(
    swept: Float64Matrix,
    columns: Int32Vector,
    is_random: BoolVector,
    variances: Float64Vector,
    workspace: Float64Matrix,
    step_size: float,
) -> None:
    """Apply one Fisher scoring step to `variances`, constrained to non-negative values."""
    k = len(variances)
    information, gradients, steps = workspace[:k], workspace[k + 1], workspace[k + 2]
    for a in range(k):
        steps[a] = 0.0
        for b in range(a + 1):
            information[a, b] = information[b, a] = compute_dot_product(
                swept[get_packed_index(a, b)], swept[get_packed_index(a, b)]
            )
    for _ in range(4):
        for a in range(k):
            if is_random[columns[a]] and information[a, a] > 0:
                remainder = gradients[a] - compute_dot_product(information[a, :k], steps[:k])
                # A dominant group creates a local maximum at 0, so limit each decrease.
                max_shrinkage = 0.8 if variances[a] ** 2 * information[a, a] > 0.5 else 1.0
                steps[a] = max(
                    steps[a] + remainder / information[a, a], -max_shrinkage * variances[a]
                )
    for a in range(k):
        variances[a] += step_size * steps[a]
