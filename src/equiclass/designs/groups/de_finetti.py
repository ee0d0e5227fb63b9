"""De Finetti test: given its causes, an effect is independent of other rows' causes.

Under X -> Y with independent mechanisms, the residual of Y given X has mean zero conditional on
every X in its group, and so has the residualised absolute residual. Their products with the
leave-one-out mean and absolute deviation of X are therefore moment conditions. Groups are the
independent units: the products are summed per group, and the sums are tested by a self-normalised
Hotelling statistic, whose small-sample distribution is Beta. Both factors are residualised on one
spline basis, so regression errors enter only at second order.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.special import betaincc, ndtri

from equiclass.constants import (
    DE_FINETTI_ROWS_PER_TERM,
    INTRACLASS_Z_THRESHOLD,
    LEVERAGE_SHRINKAGE,
    MAX_INSTRUMENT_Z_SCORE,
    MIN_CENTRED_GROUP_SIZE,
    MIN_GROUPS_PER_MOMENT,
    WORKING_INTRACLASS_CORRELATION,
)
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.variables import Variable, standardise_rows
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import compute_precision, compute_residuals


class DeFinettiTest:
    """Test of the hypothesis that `cause` and `covariates` are the parents of `effect`.

    Every group of `grouping` must have at least 2 rows. With `first_row_only`, the second row of
    each group has weight 0. For groups of 2 rows, that is the triplet test.
    """

    def __init__(
        self,
        cause: Variable,
        effect: Variable,
        covariates: Sequence[Variable],
        grouping: Grouping,
        first_row_only: bool = False,
    ) -> None:
        self._grouping = grouping
        # Centring a small group makes its rows dependent, which resembles a group effect.
        self._has_small_groups = grouping.size_quantiles[0] < MIN_CENTRED_GROUP_SIZE
        design_effects = 1 + WORKING_INTRACLASS_CORRELATION * (grouping.sizes - 1)
        self._weights = grouping.repeat_by_group(1 / design_effects)
        if first_row_only:
            self._weights[grouping.offsets[:-1] + 1] = 0
        self._root_weights = np.sqrt(self._weights)
        self._basis = _build_basis([cause, *covariates])
        self._basis *= self._root_weights
        gram = self._basis @ self._basis.T
        self._inverse_gram = compute_precision(gram, 1e-10 * gram.diagonal().max())
        self._residual = self._compute_residuals(effect.scores * self._root_weights)
        self._absolute_residual = self._compute_residuals(
            np.abs(self._residual[: int(effect.is_continuous)])
        )
        self._cause_scores = cause.scores
        if covariates:
            linear_terms = np.vstack(
                [np.ones(len(self._weights)), *(covariate.scores for covariate in covariates)]
            )
            self._cause_scores = compute_residuals(linear_terms, self._cause_scores)
        centred_cause = grouping.centre_by_group(self._cause_scores)
        mean_deviation = grouping.sum_by_group(np.abs(centred_cause)) / grouping.sizes
        self._cause_leverage = centred_cause / grouping.repeat_by_group(
            mean_deviation + LEVERAGE_SHRINKAGE * mean_deviation.mean(1, keepdims=True) + 1e-12
        )
        self._cause_deviation = np.abs(centred_cause[: int(cause.is_continuous)])

    def _compute_residuals(self, weighted_values: Float64Matrix) -> Float64Matrix:
        """Return each row's residuals on the basis. Both have the factor `_root_weights`."""
        coefficients: Float64Matrix = weighted_values @ self._basis.T @ self._inverse_gram
        return weighted_values - coefficients @ self._basis

    def _compute_leave_one_out_means(self, values: Float64Matrix) -> Float64Matrix:
        """Return, for each observation, the mean of `values` over the rest of its group."""
        grouping = self._grouping
        other_sums: Float64Matrix = grouping.repeat_by_group(grouping.sum_by_group(values)) - values
        other_sums /= grouping.repeat_by_group(grouping.sizes - 1.0)
        return other_sums

    @cached_property
    def p_value(self) -> float:
        """The Bonferroni combination of two tests: intercept moments, and all moments."""
        intercept_moments = self._moment_sums[: len(self._residual) * len(self._cause_scores)]
        tested_moments = intercept_moments, self._moment_sums
        return min(1.0, 2 * min(map(compute_hotelling_p_value, tested_moments)))

    @cached_property
    def slope_noise_p_value(self) -> float:
        """The p-value of all moment conditions except those of correlated intercepts."""
        return compute_hotelling_p_value(
            self._moment_sums[len(self._residual) * len(self._cause_scores) :]
        )

    @cached_property
    def _moment_sums(self) -> Float64Matrix:
        """The per-group sums of each moment condition, shape (moment_count, group_count).

        There are none if the cause does not vary between groups. The test would then detect only a
        fixed schedule, such as one row per hour, where the other rows determine a row's value.
        """
        grouping = self._grouping
        if not self._has_varying_cause():
            return np.zeros((0, len(grouping)))
        features = np.vstack(
            [
                self._compute_leave_one_out_means(self._cause_scores),
                self._compute_leave_one_out_means(self._cause_deviation),
            ]
        )
        features = np.clip(
            standardise_rows(features), -MAX_INSTRUMENT_Z_SCORE, MAX_INSTRUMENT_Z_SCORE
        )
        features *= self._root_weights
        slope_features = (self._cause_leverage[:, None] * features).reshape(-1, features.shape[1])
        residuals = self._compute_residuals(np.vstack([features, slope_features]))
        instruments, slope_instruments = residuals[: len(features)], residuals[len(features) :]
        pairs = [(r, h) for h in instruments for r in self._residual]
        pairs += [(r, h) for h in slope_instruments for r in self._residual]
        pairs += [(s, h) for h in instruments for s in self._absolute_residual]
        max_moment_count = max(len(grouping) // MIN_GROUPS_PER_MOMENT, 1)
        return np.array(
            [grouping.sum_by_group(score * feature) for score, feature in pairs[:max_moment_count]]
        )

    def _has_varying_cause(self) -> bool:
        """Return whether the cause or its absolute deviation has intraclass correlation."""
        deviation = self._cause_deviation
        if self._has_small_groups:
            deviation = np.abs(self._cause_scores[: len(deviation)])
        scores = np.vstack([self._cause_scores, deviation])
        centred = scores - (scores @ self._weights / self._weights.sum())[:, None]
        return any(
            _compute_self_normalised_z(self._compute_intraclass_products(row))
            > INTRACLASS_Z_THRESHOLD
            for row in centred
        )

    def _compute_intraclass_products(self, values: Float64Vector) -> Float64Vector:
        """Return each group's weighted mean product of `values` over pairs of distinct rows."""
        grouping = self._grouping
        weights: Float64Vector = self._weights[grouping.offsets[:-1]] / (grouping.sizes - 1)
        return grouping.sum_pair_products(values) * weights


def _build_basis(parents: Sequence[Variable]) -> Float64Matrix:
    """Return linear, quadratic, interaction and quadratic spline terms of `parents`.

    The number of knots grows with the row count. The shape is (term_count, row_count).
    """
    row_count = len(parents[0].values)
    terms = [np.ones(row_count), *(row for parent in parents for row in parent.scores)]
    continuous_scores = [parent.scores[0] for parent in parents if parent.is_continuous]
    terms += [x * x for x in continuous_scores]
    terms += [a * b for p, q in combinations(parents, 2) for a in p.scores for b in q.scores]
    knot_count = int(min(max(math.log10(row_count) * 2 - 3, 1), 7))
    knots = ndtri(np.arange(1, knot_count + 1) / (knot_count + 1))
    max_term_count = max(row_count // DE_FINETTI_ROWS_PER_TERM, 3)
    spline_terms = list(product(knots, continuous_scores))[: max(max_term_count - len(terms), 0)]
    basis = np.empty((min(len(terms), max_term_count) + len(spline_terms), row_count))
    np.stack(terms[:max_term_count], out=basis[: len(basis) - len(spline_terms)])
    for spline, (knot, x) in zip(basis[::-1], spline_terms):
        np.subtract(x, knot, out=spline)
        spline *= np.abs(spline)
    return basis


def compute_hotelling_p_value(sums: Float64Matrix) -> float:
    """Return the p-value for the hypothesis that the columns of `sums` have mean zero.

    `sums` has shape (moment_count, group_count). The p-value is 1 unless its rank is positive and
    less than the number of groups.
    """
    scale = np.sqrt((sums * sums).sum(1, keepdims=True))
    sums = (sums / np.maximum(scale, 1e-300))[scale[:, 0] > 1e-8]
    eigenvalues, eigenvectors = np.linalg.eigh(sums @ sums.T)
    is_nonzero, group_count = eigenvalues > 1e-9, sums.shape[1]
    if not 0 < is_nonzero.sum() < group_count:
        return 1.0
    statistic = ((sums.sum(1) @ eigenvectors[:, is_nonzero]) ** 2 / eigenvalues[is_nonzero]).sum()
    rank = is_nonzero.sum()
    return float(betaincc(rank / 2, (group_count - rank) / 2, min(statistic / group_count, 1.0)))


def _compute_self_normalised_z(values: Float64Vector) -> float:
    return float(values.sum() / max(float(np.sqrt(values @ values)), 1e-300))
