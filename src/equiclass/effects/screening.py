"""Approximate estimates for the many adjustment sets of a posterior, from one Gram matrix.

Imputation and term selection are done once, on the union of the sets. Each set's least-squares
slope then needs only a submatrix. Its difference from the slope of a similar set that was estimated
in full is added to that full estimate, as with a control variate. So only a few sets need their own
imputations, terms and variance.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.estimators.basis import select_basis_terms
from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, scale_terms
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE, NotEstimableError
from equiclass.effects.estimators.specification import add_unordered_factors
from equiclass.effects.identification.strategy import IdentificationStrategy
from equiclass.effects.results import EffectEstimate
from equiclass.effects.sample_builder import EstimationSample
from equiclass.linalg import solve_ridge

MIN_SCREENED_SET_COUNT = 3
"""Minimum number of adjustment sets for which the shared fit saves work."""
_MAX_SHIFT = 2.0
"""Maximum difference, in standard errors, between the slopes of similar sets."""
_MAX_ERROR_RATIO = 1.25
"""Maximum ratio between the standard errors of similar sets."""
_MIN_RESIDUAL_SHARE = 1e-4
"""Residual variance fraction of the cause or the outcome below which a set is not approximated."""


class _Slope(NamedTuple):
    """A least-squares slope in table units, with its classical standard `error`.

    `absorbed_names` are the set's covariates that have block intercepts instead of terms.
    """

    value: float
    error: float
    absorbed_names: frozenset[str]


class AdjustmentScreen:
    """The least-squares slopes of `strategies`, which differ only in their covariates.

    There are none unless `estimand` is a difference in a mean, which a slope approximates.
    """

    def __init__(
        self, data: EstimationData, estimand: Estimand, strategies: Sequence[IdentificationStrategy]
    ) -> None:
        self._slopes: dict[tuple[str, ...] | None, _Slope] = {}
        self._bound = np.inf
        is_difference = not (
            estimand.ratio or estimand.needs_dose_model or estimand.event or estimand.intervention
        )
        if data.store is None or not is_difference or len(strategies) < MIN_SCREENED_SET_COUNT:
            return
        sets = [strategy.covariates for strategy in strategies]
        union = strategies[0]._replace(covariates=tuple(sorted(set().union(*sets))))
        with suppress(NotEstimableError):
            sample = data.build_sample(data.store, estimand, union)
            unit = data.store.compute_deviation(estimand.cause) if estimand.per_sd else 1.0
            self._fit_slopes(sample, sets, unit * sample.unit)

    def approximate_estimate(
        self, strategy: IdentificationStrategy, full_estimates: Iterable[EffectEstimate]
    ) -> EffectEstimate | None:
        """Return the most similar of `full_estimates`, moved to `strategy`; None if none is."""
        if (slope := self._slopes.get(strategy.covariates)) is None:
            return None
        nearest, min_distance = None, 1.0
        for estimate in full_estimates:
            other = self._slopes.get(estimate.adjustment)
            if other is None or other.absorbed_names != slope.absorbed_names:
                continue
            distance = max(
                abs(slope.value - other.value) / (_MAX_SHIFT * slope.error),
                abs(np.log(slope.error / other.error)) / np.log(_MAX_ERROR_RATIO),
            )
            if distance < min_distance:
                nearest, min_distance = estimate, distance
        if nearest is None:
            return None
        other = self._slopes[nearest.adjustment]
        ratio = slope.error / other.error
        offsets = np.array([nearest.low, nearest.value, nearest.high]) - nearest.value
        limits = nearest.value + slope.value - other.value + ratio * offsets
        low, value, high = limits.clip(-self._bound, self._bound).tolist()
        return replace(
            nearest,
            value=value,
            error=ratio * nearest.error,
            low=low,
            high=high,
            adjustment=strategy.covariates,
        )

    def _fit_slopes(
        self, sample: EstimationSample, sets: Sequence[tuple[str, ...]], unit: float
    ) -> None:
        design, _, completed = add_unordered_factors(
            sample.design, sample.optional_factors, sample.predictors, is_randomised=False
        )
        if completed is None or MIN_ROWS_PER_TERM * len(design.controls) > design.unit_count:
            return
        if sample.has_arms and np.isin(design.outcome[~np.isnan(design.outcome)], (0, 1)).all():
            self._bound = 1.0
        basis_terms = select_basis_terms(design, completed)
        requirements = [set[str]() for _ in completed.cause[1:]]
        requirements += [{name} for name, terms in design.covariates.items() for _ in terms]
        requirements += [set(term.covariates) for term in basis_terms]
        cause, outcome = completed.cause, completed.outcome
        terms = np.vstack(
            [cause[0], outcome, cause[1:], completed.controls, *(t.values for t in basis_terms)]
        )
        terms = design.remove_intercepts(scale_terms(terms), design.sampling_weights)
        gram = (terms * design.row_weights) @ terms.T / design.row_count
        unit *= outcome.std() / (cause[0].std() or np.inf)
        absorbed_names = {clusters.name for clusters in design.clusters}
        for names in sets:
            indices = [i for i, required in enumerate(requirements, 2) if required <= set(names)]
            cross = gram[indices, :2]
            slopes = solve_ridge(gram[np.ix_(indices, indices)], cross, VARIANCE_TOLERANCE)
            (xx, xy), (_, yy) = gram[:2, :2] - cross.T @ slopes
            if xx > _MIN_RESIDUAL_SHARE and yy - xy * xy / xx > _MIN_RESIDUAL_SHARE:
                error = np.sqrt((yy - xy * xy / xx) / xx / (design.row_count - len(indices)))
                absorbed = frozenset(absorbed_names.intersection(names))
                self._slopes[names] = _Slope(unit * xy / xx, unit * error, absorbed)
