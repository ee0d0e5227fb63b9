"""Application of an estimator to a design with missing values and dependent rows."""

from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from equiclass.effects.estimators.dependence import (
    ClusterCandidate,
    RowDependence,
    compute_sampling_distribution,
    detect_dependence,
)
from equiclass.effects.estimators.design import RegressionDesign
from equiclass.effects.estimators.estimate import Estimate, pool_imputations
from equiclass.effects.estimators.imputation import iter_completed_designs
from equiclass.effects.estimators.regression import InfluenceEstimate
from equiclass.jit import Float64Matrix

Estimator = Callable[[RegressionDesign], InfluenceEstimate]
"""A function of a design without missing values."""

MIN_IMPUTATION_COUNT = 8
"""Minimum number of imputations."""
MAX_IMPUTATION_COUNT = 40
"""Maximum number of imputations."""
_IMPUTATIONS_PER_MISSING_FRACTION = 60
"""Imputations per unit of missing information; the Monte Carlo error is 0.13 standard errors."""


class Inference(NamedTuple):
    """The pooled `estimate` over `imputation_count` completed designs, under `dependence`.

    `design` is the first completed design, and `influence` the estimator's result on it.
    """

    estimate: Estimate
    dependence: RowDependence
    imputation_count: int
    design: RegressionDesign
    influence: InfluenceEstimate


def run_estimator(
    estimator: Estimator,
    design: RegressionDesign,
    predictors: Float64Matrix,
    candidates: Sequence[ClusterCandidate],
    may_be_serial: Callable[[], bool],
    max_imputation_count: int = MAX_IMPUTATION_COUNT,
) -> Inference:
    """Apply `estimator` to imputations of `design` until their mean is precise.

    `predictors` enter the imputation model. Dependence is detected once, among `candidates` and,
    if `may_be_serial` returns True, in the order of the rows.
    """
    designs = iter_completed_designs(design, predictors)
    first_influence = estimator(first_design := next(designs))
    dependence = detect_dependence(first_influence, first_design, candidates, may_be_serial)
    estimates = []
    for influence in chain(
        [first_influence], map(estimator, islice(designs, max_imputation_count - 1))
    ):
        estimates.append(compute_sampling_distribution(influence, design, dependence))
        if len(estimates) >= MIN_IMPUTATION_COUNT:
            required_count = _IMPUTATIONS_PER_MISSING_FRACTION * pool_imputations(estimates)[1]
            if len(estimates) >= required_count:
                break
    estimate, _ = pool_imputations(estimates)
    return Inference(estimate, dependence, len(estimates), first_design, first_influence)


def add_previous_row(design: RegressionDesign) -> RegressionDesign:
    """Return `design` adjusted for the previous row of all its terms, without its first row.

    For serial rows, this removes the predictable part of the errors (Durbin 1960).
    """
    previous = design.stack_all_terms()[:, :-1]
    return design.select_rows(np.arange(1, design.row_count)).add_expansion("", previous)
