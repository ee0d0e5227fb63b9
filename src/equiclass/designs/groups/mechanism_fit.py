"""Fits of the linear mixed model to a single family, outside a search."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from equiclass.designs.groups.grouping import Grouping, GroupScatter, build_scatter
from equiclass.designs.groups.mixed_model import fit_mechanism
from equiclass.designs.groups.variables import Variable, cache_per_variable
from equiclass.jit import Float64Vector


def compute_group_log_likelihoods(
    effect: Variable,
    causes: Sequence[Float64Vector],
    grouping: Grouping,
    fixed_aspect: str | None = None,
    fixed_covariates: Sequence[Float64Vector] = (),
) -> Float64Vector:
    """Return each group's log-likelihood of a continuous `effect` given `causes`.

    `fixed_aspect` is the one aspect, if any, that is equal in all groups: "level", "slope" or
    "noise". `fixed_covariates` are further predictors, which always have fixed slopes.
    """
    scatter = build_scatter([*causes, *fixed_covariates, effect.columns[0]], grouping)
    return fit_scatter(effect, scatter, len(causes), len(fixed_covariates), fixed_aspect)


def fit_scatter(
    effect: Variable,
    scatter: GroupScatter,
    cause_count: int,
    fixed_covariate_count: int,
    fixed_aspect: str | None,
) -> Float64Vector:
    """Return the result of `compute_group_log_likelihoods` from its cross products.

    `scatter` has the causes, the fixed covariates, any unused columns, and lastly `effect`.
    """
    coefficient_count = 1 + cause_count + fixed_covariate_count
    columns = np.arange(coefficient_count + 1, dtype=np.int32)
    columns[-1] = math.isqrt(2 * len(scatter.products)) - 1
    is_random = np.zeros(columns[-1] + 1, bool)
    is_random[0], is_random[1 : 1 + cause_count] = fixed_aspect != "level", fixed_aspect != "slope"
    group_results = np.empty((2, scatter.products.shape[1]))
    fit_mechanism(
        scatter,
        columns,
        is_random,
        fixed_aspect != "noise",
        effect.rounding_variance,
        group_results,
        np.empty((2, coefficient_count)),
    )
    log_likelihoods: Float64Vector = group_results[0]
    return log_likelihoods


def compute_nonlinear_gain(
    effect: Variable, parents: tuple[Variable, ...], grouping: Grouping
) -> float:
    """Return the gain of `fit_nonlinear_terms` less its penalty."""
    gain, penalty = fit_nonlinear_terms(effect, parents, grouping)
    return gain - penalty


@cache_per_variable
def fit_nonlinear_terms(
    effect: Variable, parents: tuple[Variable, ...], grouping: Grouping
) -> tuple[float, float]:
    """Return the log-likelihood gain from nonlinear terms of `parents`, and its BIC penalty.

    A categorical `effect` is never additive, so pairwise products of its first 5 parents are
    included.
    """
    nonlinear_terms = [term for parent in parents for term in parent.nonlinear_terms]
    if not effect.is_continuous:
        nonlinear_terms += [a.columns[0] * b.columns[0] for a, b in combinations(parents[:5], 2)]
    if not nonlinear_terms:
        return 0.0, 0.0
    causes = [column for parent in parents for column in parent.columns]
    fixed_aspect = None if effect.is_continuous else "noise"
    scatter = build_scatter([*causes, *nonlinear_terms, effect.columns[0]], grouping)
    nonlinear_fit, linear_fit = (
        fit_scatter(effect, scatter, len(causes), term_count, fixed_aspect).sum()
        for term_count in (len(nonlinear_terms), 0)
    )
    penalty = (len(nonlinear_terms) + 1) * 0.5 * math.log(grouping.offsets[-1])
    return float(nonlinear_fit - linear_fit), penalty
