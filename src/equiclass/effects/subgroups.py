"""The subgroups of `within`, and the test that their effects differ."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc, ndtri

from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.results import Effect
from equiclass.jit import Float64Matrix

_MAX_HAUSMAN_Z = 2.6
"""Standardised difference from a subgroup's own estimate that rejects the shared model."""
_MAX_ERROR_RATIO = 0.85
"""Bound on the ratio of the two standard errors, whose noise could otherwise cancel a variance."""


def list_subgroups(data: EstimationData, estimand: Estimand, column: str) -> dict[str, Estimand]:
    """Return the estimand at each level of `column`, or in each tertile if it is continuous."""
    if column in data.encoder.levels:
        return {level: estimand._replace(subgroup=level) for level in data.encoder.levels[column]}
    store = data.require_store()
    maximum = store.compute_quantile(column, 1)
    cut_points = {store.compute_quantile(column, fraction) for fraction in (1 / 3, 2 / 3)}
    if not (cut_points := cut_points - {maximum}):
        raise NotEstimableError(f"Can't split the effect by {column}: most rows are {maximum:g}.")
    subgroups, values = {}, store.get_column(column).values
    for low, high in pairwise([-np.inf, *sorted(cut_points), np.inf]):
        members = values[(values > low) & (values <= high)]
        label = " to ".join(dict.fromkeys(f"{v:.6g}" for v in (members.min(), members.max())))
        if label in subgroups:  # the values differ only beyond six digits
            label = f"{members.min()} to {members.max()}"
        subgroups[label] = estimand._replace(subgroup=label, subgroup_bounds=(low, high))
    return subgroups


def compute_modification_p_value(subgroups: Collection[Effect]) -> float | None:
    """Return the p-value of Cochran's Q test that the effects of `subgroups` are equal.

    Return None unless two or more effects are estimated, and all are identified.
    """
    if len(subgroups) < 2 or not all(effect.identified for effect in subgroups):
        return None
    values, errors = _compute_normal_approximation(subgroups)
    if not errors.all():
        return None
    mean = np.average(values, weights=(errors.min() / errors) ** 2)
    return float(chdtrc(len(values) - 1, np.square((values - mean) / errors).sum()))


def is_shared_model_adequate(shared: Collection[Effect], separate: Collection[Effect]) -> bool:
    """Return whether the `shared` effects are more precise than `separate`, and agree with them.

    The variance of each difference is the difference of the variances (Hausman 1978).
    """
    if not all(effect.identified for effect in shared):
        return False
    values, errors = _compute_normal_approximation(shared)
    separate_values, separate_errors = _compute_normal_approximation(separate)
    if errors.sum() >= separate_errors.sum():
        return False
    errors = np.minimum(errors, _MAX_ERROR_RATIO * separate_errors)
    deviations = np.sqrt(separate_errors**2 - errors**2)
    return bool((np.abs(values - separate_values) <= _MAX_HAUSMAN_Z * deviations).all())


def _compute_normal_approximation(effects: Collection[Effect]) -> Float64Matrix:
    """Return the values and the standard errors of `effects`, on the log scale for ratios.

    Each standard error is recovered from the interval, which allows for its degrees of freedom.
    """
    first = next(iter(effects))
    limits = np.array([(effect.mean, *effect.interval) for effect in effects]).T
    values, lows, highs = np.log(limits.clip(1e-300)) if first.ratio else limits
    return np.array([values, (highs - lows) / (2 * ndtri((1 + first.confidence) / 2))])
