"""Multiple imputation of a design by chained linear regressions, under missing at random.

Each term of the analysis model is imputed as a variable of its own, including indicators, curves
and products, and is not rounded (von Hippel 2009). That preserves the second moments on which the
regressions depend. A binary term that is missing alone is drawn from a logistic model. The arms of
a contrast are imputed separately, which preserves effect modification.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from equiclass.effects.estimators.chained_equations import ImputationChain
from equiclass.effects.estimators.design import RegressionDesign, is_constant_within, scale_terms
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector

_BURN_IN_SWEEP_COUNT = 6
"""Number of passes over the incomplete terms that are discarded at the start."""
_SWEEPS_PER_IMPUTATION = 2
"""Number of passes over the incomplete terms between two imputations."""
_MIN_ROWS_PER_PREDICTOR = 5
"""Minimum number of observed rows per term at which each arm is imputed separately."""


def iter_completed_designs(
    design: RegressionDesign, predictors: Float64Matrix
) -> Iterator[RegressionDesign]:
    """Yield `design` once if it is complete, and otherwise any number of imputations of it.

    The imputations do not depend on the order of the rows, or of the covariates.
    `predictors` holds further terms that enter only the imputation model.
    """
    terms = design.stack_all_terms()
    if not (is_missing := np.isnan(terms)).any():
        yield design
        return
    means, deviations = np.nanmean(terms, 1, keepdims=True), np.nanstd(terms, 1, keepdims=True)
    deviations[deviations == 0] = 1
    if design.is_contrast:
        means[0], deviations[0] = 0, 1
    scaled = (terms - means) / deviations
    predictors = np.where(np.isnan(predictors), np.nan, scale_terms(predictors))
    scaled = np.vstack([scaled, predictors, *_iter_cluster_means(scaled, design)])
    term_order = _order_terms(scaled, len(design.cause) + 1)
    scaled, term_ranks = scaled[term_order], np.argsort(term_order)
    projection = np.random.default_rng(0).normal(size=len(scaled))
    keys = np.einsum("i,ij->j", projection, np.where(np.isnan(scaled), np.pi, scaled))
    order = np.argsort(keys.round(9), kind="stable")
    strata = []
    for seed, mask in enumerate(_list_strata(design, scaled)):
        rows = order[mask[order]]
        chain = ImputationChain(scaled.take(rows, 1), design.is_contrast, seed)
        indices, offsets = np.nonzero(is_missing.take(rows, 1))
        strata.append((chain, rows, indices, offsets))
    sweep_count = _BURN_IN_SWEEP_COUNT
    while True:
        completed = terms.copy()
        for chain, rows, indices, offsets in strata:
            chain.run_sweeps(sweep_count)
            draws = chain.values[term_ranks[indices], offsets]
            completed[indices, rows[offsets]] = means[indices, 0] + deviations[indices, 0] * draws
        sweep_count = _SWEEPS_PER_IMPUTATION
        yield _replace_terms(design, completed)


def _order_terms(terms: Float64Matrix, fixed_count: int) -> Int64Vector:
    """Return an order of `terms` that starts with the first `fixed_count`, and ignores names.

    Covariates are stacked by name, so renaming one would otherwise change the random draws.
    """
    values = np.nan_to_num(terms)
    keys = values[fixed_count:] @ values[:fixed_count].sum(0) + (values[fixed_count:] ** 2).sum(1)
    order: Int64Vector = np.r_[:fixed_count, fixed_count + np.argsort(keys.round(6), kind="stable")]
    return order


def _list_strata(design: RegressionDesign, terms: Float64Matrix) -> list[BoolVector]:
    """Return the row masks that are imputed separately: the arms, if each is large enough."""
    if design.is_contrast and not np.isnan(design.cause).any():
        masks = [design.arms[0], *(design.cause == 1)]
        observed_count = min((~np.isnan(terms[:, mask])).sum(1).min() for mask in masks)
        if observed_count >= _MIN_ROWS_PER_PREDICTOR * len(terms):
            return masks
    return [np.ones(design.row_count, bool)]


def _iter_cluster_means(terms: Float64Matrix, design: RegressionDesign) -> Iterator[Float64Vector]:
    """Yield each term's mean over the other observed rows of its block or cluster.

    As predictors, they approximate a random-intercept model (Resche-Rigon and White 2018).
    """
    partitions = [clusters.codes for clusters in design.clusters[:1]]
    if design.blocks is not None:
        partitions = [design.blocks]
    for codes in partitions:
        for term in terms:
            if not is_constant_within(term, codes):
                values, is_observed = np.nan_to_num(term), ~np.isnan(term)
                other_counts = np.bincount(codes, is_observed)[codes] - is_observed
                yield (np.bincount(codes, values)[codes] - values) / np.maximum(other_counts, 1)


def _replace_terms(design: RegressionDesign, terms: Float64Matrix) -> RegressionDesign:
    """Return `design` with `terms`, which are in the order of `stack_all_terms`."""
    offset = len(design.cause) + 1

    def take_terms(terms_by_name: Mapping[str, Float64Matrix]) -> dict[str, Float64Matrix]:
        nonlocal offset
        replacements = {}
        for name, original in terms_by_name.items():
            replacements[name] = terms[offset : offset + len(original)]
            offset += len(original)
        return replacements

    return replace(
        design,
        cause=terms[: len(design.cause)],
        outcome=terms[len(design.cause)],
        covariates=take_terms(design.covariates),
        auxiliary=take_terms(design.auxiliary),
        basis_expansions=take_terms(design.basis_expansions),
    )
