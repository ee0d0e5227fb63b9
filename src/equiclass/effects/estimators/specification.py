"""The choice of the nuisance models' terms: which covariates, curves, products and levels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from equiclass.effects.estimators.basis import (
    compute_model_residuals,
    reduce_covariates,
    select_basis_terms,
)
from equiclass.effects.estimators.dependence import has_level_effects
from equiclass.effects.estimators.design import (
    MIN_ROWS_PER_TERM,
    Clusters,
    RegressionDesign,
    is_constant_within,
)
from equiclass.effects.estimators.imputation import iter_completed_designs
from equiclass.jit import Float64Matrix, Int64Vector
from equiclass.tables.terms import encode_indicators

MAX_INDICATOR_COUNT = 300
"""Maximum number of levels of a factor that is not absorbed as block intercepts."""
LEVEL_ALPHA = 0.005
"""Significance level at which the levels of a numeric column enter the models."""
_MIN_ROWS_PER_CONFOUNDER_TERM = 1.25
"""Number of rows per term below which the covariates of observational data are selected."""
_MIN_ABSORBED_LEVEL_COUNT = 30
"""Effective number of levels from which a factor is absorbed, and errors are clustered by it.

A few large levels, as in a heaped count, would leave a clustered variance no degrees of freedom.
"""


def add_factor(design: RegressionDesign, name: str, codes: Int64Vector) -> RegressionDesign | None:
    """Return `design` adjusted for the levels `codes`, or None if there are too many.

    One factor can have any number of levels, since block intercepts need no terms.
    """
    level_count = np.count_nonzero(np.bincount(codes[codes >= 0]))
    if design.blocks is not None and is_constant_within(codes.astype(float), design.blocks):
        return design
    is_absorbable = design.cause_clusters is None and not design.clusters and codes.min() >= 0
    if (
        name
        and is_absorbable
        and (
            level_count > MAX_INDICATOR_COUNT
            or Clusters(name, codes).effective_count >= _MIN_ABSORBED_LEVEL_COUNT
        )
    ):
        return replace(design.add_blocks(codes), clusters=(Clusters(name, codes),))
    if level_count > MAX_INDICATOR_COUNT:
        return None
    terms = encode_indicators(codes)
    if name in design.covariates:  # the linear term replaces one indicator
        terms = np.vstack([design.covariates[name], terms[1:]])
    return replace(design, covariates={**design.covariates, name: terms})


def specify_models(
    design: RegressionDesign,
    optional_factors: Mapping[str, Int64Vector],
    predictors: Float64Matrix,
    is_randomised: bool,
) -> RegressionDesign:
    """Return `design` with the terms of the models for the cause and the outcome.

    Each of `optional_factors` is added if its levels predict the residuals of either model. Clearly
    unordered codes are added before any curve could imitate them. Terms are selected on one
    imputation, which uses `predictors`.
    """
    design, remaining, completed = add_unordered_factors(
        design, optional_factors, predictors, is_randomised
    )
    expanded, completed = _select_terms(design, completed, predictors, is_randomised)
    extended, _ = _add_predictive_factors(design, remaining, completed, False)
    if extended is not design:
        expanded, _ = _select_terms(extended, None, predictors, is_randomised)
    return expanded


def add_unordered_factors(
    design: RegressionDesign,
    factors: Mapping[str, Int64Vector],
    predictors: Float64Matrix,
    is_randomised: bool,
) -> tuple[RegressionDesign, Mapping[str, Int64Vector], RegressionDesign | None]:
    """Add those of `factors` whose levels are predictive and clearly unordered.

    Return the design, the other factors, and one imputation of the design. That is None if the
    design has too many terms.
    """
    if _has_too_many_terms(design, is_randomised):
        return design, factors, None
    completed = next(iter_completed_designs(design, predictors))
    extended, factors = _add_predictive_factors(design, factors, completed, True)
    if extended is design:
        return design, factors, completed
    if _has_too_many_terms(extended, is_randomised):
        return extended, factors, None
    return extended, factors, next(iter_completed_designs(extended, predictors))


def _add_predictive_factors(
    design: RegressionDesign,
    factors: Mapping[str, Int64Vector],
    completed: RegressionDesign,
    must_be_unordered: bool,
) -> tuple[RegressionDesign, Mapping[str, Int64Vector]]:
    """Return `design` with the `factors` that predict a residual of `completed`, and the rest."""
    if not factors:
        return design, factors
    residuals, remaining = compute_model_residuals(completed), {}
    for name, codes in factors.items():
        rows = codes >= 0
        if any(
            has_level_effects(values[rows], codes[rows], LEVEL_ALPHA, must_be_unordered)
            for values in residuals
        ):
            design = add_factor(design, name, codes) or design
        else:
            remaining[name] = codes
    return design, remaining


def _select_terms(
    design: RegressionDesign,
    completed: RegressionDesign | None,
    predictors: Float64Matrix,
    is_randomised: bool,
) -> tuple[RegressionDesign, RegressionDesign]:
    """Return `design` with its selected terms, and one imputation of that.

    `completed` is an imputation of `design`, or None if there is none yet.
    """
    if completed is None:
        if _has_too_many_terms(design, is_randomised):
            design = reduce_covariates(design, is_randomised)
        completed = next(iter_completed_designs(design, predictors))
    for term in select_basis_terms(design, completed):
        name = term.covariates[0]
        design = design.add_expansion(name, np.where(term.is_imputed, np.nan, term.values))
        completed = completed.add_expansion(name, term.values)
    return design, completed


def _has_too_many_terms(design: RegressionDesign, is_randomised: bool) -> bool:
    """Return whether adjusting for every covariate term would cost more than selecting.

    An unselected confounder causes bias, so observational data tolerate many more terms.
    """
    terms = design.stack_terms(design.covariates.values())
    min_units_per_term = MIN_ROWS_PER_TERM if is_randomised else _MIN_ROWS_PER_CONFOUNDER_TERM
    if len(terms) > 1 and design.row_count < min_units_per_term * len(terms) + 3:
        return True
    if design.cause_clusters is None:
        return False
    cluster_term_count = sum(is_constant_within(t, design.cause_clusters.codes) for t in terms)
    return design.unit_count < max(min_units_per_term, 2) * cluster_term_count
