"""Tests for the aspects of a mechanism that vary between groups.

The likelihood identifies the aspect, but confuses heavy tails with a random noise variance. So each
aspect must also be significant in a rank-based test, whose null holds under shuffled group labels.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product

import numpy as np
from scipy.special import fdtrc, ndtr

from equiclass.constants import MIN_RANDOM_EFFECT_GAIN, RANDOM_INTERCEPT_ALPHA
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.grouping import Grouping, build_scatter
from equiclass.designs.groups.mechanism_fit import fit_scatter
from equiclass.designs.groups.variables import Variable, cache_per_variable
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import compute_residuals
from equiclass.tables.marginals import compute_rank_quantiles

type LazyTests = list[Callable[[], float]]
"""Functions that return a p-value each. One rejection makes the remaining ones unnecessary."""


def find_varying_aspects(family: GroupedData, alpha: float) -> list[str]:
    """Return the aspects of a mechanism that vary between groups, at significance `alpha`.

    The first variable of `family` is the child, and the others are its parents. The aspects are
    "level", "slope" and "noise" for a continuous child, and "table" for a categorical one.
    """
    (effect, *parents), grouping = family.variables, family.grouping
    if len(grouping) < 2:
        return []
    tests_by_aspect = build_heterogeneity_tests(effect, parents, grouping)
    significant_aspects = [
        aspect for aspect, tests in tests_by_aspect.items() if is_significant(tests, alpha)
    ]
    if not significant_aspects:
        return []
    if not effect.is_continuous:
        return ["table"]
    causes = [column for parent in parents for column in parent.columns]
    scatter = build_scatter([*causes, effect.columns[0]], grouping)

    def fit_model(fixed_aspect: str | None) -> float:
        return float(fit_scatter(effect, scatter, len(causes), 0, fixed_aspect).sum())

    threshold = fit_model(None) - MIN_RANDOM_EFFECT_GAIN
    return [aspect for aspect in significant_aspects if fit_model(aspect) < threshold]


def build_heterogeneity_tests(
    effect: Variable, parents: Sequence[Variable], grouping: Grouping
) -> dict[str, LazyTests]:
    """Return the tests of homogeneity across groups for each testable aspect.

    With fewer than 4 rows per group, a random intercept masks the noise variance, so "noise" may
    be absent. Rows must be in random order within each group.
    """
    design = np.vstack([np.ones(len(effect.values)), *(parent.columns for parent in parents)])
    residuals, (pairs, first_rows) = compute_residuals(design, effect.columns), grouping.row_pairs
    residual_indices = range(len(residuals))

    @cache
    def get_residual_ranks(index: int) -> Float64Vector:
        return _compute_centred_ranks(residuals[index])

    def compute_differences(values: Float64Vector) -> Float64Vector:
        """Return differences within pairs, which cancel the intercept and are independent."""
        return values[first_rows] - values[first_rows + 1]

    def test_level(index: int) -> float:
        return _compute_anova_p_value(get_residual_ranks(index), grouping)

    def test_slope_in_pairs(index: int, parent: Variable, column: int) -> float:
        products = compute_differences(residuals[index])
        products *= compute_differences(parent.columns[column])
        return _compute_anova_p_value(_compute_centred_ranks(products), pairs)

    def test_slope(index: int, parent: Variable, column: int) -> float:
        cause_ranks = _get_column_ranks(parent)[column]
        return _compute_random_slope_p_value(get_residual_ranks(index), cause_ranks, grouping)

    def test_noise(values: Float64Vector, units: Grouping) -> float:
        return _compute_anova_p_value(_compute_centred_ranks(np.abs(values)), units)

    tests: dict[str, LazyTests] = {"level": [partial(test_level, i) for i in residual_indices]}
    if parents:
        slope_tests = [test_slope_in_pairs, test_slope] if len(pairs) else [test_slope]
        tests["slope"] = [
            partial(test, index, parent, column)
            for test, index, parent in product(slope_tests, residual_indices, parents)
            for column in range(len(parent.columns))
        ]
    if effect.is_continuous and 2 * len(pairs) > len(grouping):
        tests["noise"] = [partial(test_noise, compute_differences(residuals[0]), pairs)]
    elif effect.is_continuous and not is_significant(tests["level"], RANDOM_INTERCEPT_ALPHA):
        tests["noise"] = [partial(test_noise, residuals[0], grouping)]
    return tests


def is_significant(tests: LazyTests, alpha: float) -> bool:
    """Return whether any of `tests` rejects at `alpha`, with Bonferroni's correction."""
    return any(test() * len(tests) < alpha for test in tests)


def _compute_centred_ranks(values: Float64Vector) -> Float64Vector:
    return compute_rank_quantiles(np.round(values, 10)) - 0.5


@cache_per_variable
def _get_column_ranks(variable: Variable) -> Float64Matrix:
    return np.array(list(map(_compute_centred_ranks, variable.columns)))


def _compute_anova_p_value(ranks: Float64Vector, grouping: Grouping) -> float:
    """Return the p-value of a one-way analysis of variance on zero-mean `ranks`."""
    group_count = len(grouping)
    between = float((grouping.sum_by_group(ranks) ** 2 / grouping.sizes).sum())
    within, residual_dof = float(ranks @ ranks) - between, len(ranks) - group_count
    if group_count < 2 or residual_dof < 1 or between < 1e-12:
        return 1.0
    within_variance = max(float(within / residual_dof), 1e-300)
    f_statistic = between / (group_count - 1) / within_variance
    return float(fdtrc(group_count - 1, residual_dof, f_statistic))


def _compute_random_slope_p_value(
    residual: Float64Vector, cause: Float64Vector, grouping: Grouping
) -> float:
    """Return a one-sided p-value for a random slope. It needs only 2 rows per group.

    With a random slope, the product of two rows' `residual` covaries with that of their `cause`.
    """
    pair_counts = grouping.sizes * (grouping.sizes - 1.0)
    residual_products, cause_products, joint_products = (
        grouping.sum_pair_products(row)[pair_counts > 0] / pair_counts[pair_counts > 0]
        for row in (residual, cause, residual * cause)
    )
    if len(joint_products) < 2:
        return 1.0
    residual_mean, cause_mean = residual_products.mean(), cause_products.mean()
    excess = joint_products - residual_mean * cause_products
    excess -= cause_mean * (residual_products - residual_mean)
    return float(ndtr(-excess.sum() / max(float(np.sqrt(excess @ excess)), 1e-300)))
