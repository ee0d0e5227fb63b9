"""The robustness value for unmeasured confounding (Cinelli and Hazlett 2020).

The strength of a confounder is its partial R²: the fraction of the residual variance that it
explains, given the other variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equiclass.effects.estimators.design import RegressionDesign
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE
from equiclass.jit import Float64Matrix
from equiclass.linalg import compute_precision, solve_ridge
from equiclass.tables.column_statistics import standardise_columns


@dataclass(frozen=True)
class Robustness:
    """The sensitivity of an estimate to an unmeasured confounder.

    Attributes
    ----------
    value : float
        The robustness value: a confounder with this partial R² for both the cause and the outcome
        could reduce the slope to zero.
    covariate : str or None
        The measured benchmark covariate whose strength would cause the largest bias.
    on_cause, on_outcome : float or None
        The partial R² of `covariate` for the cause and for the outcome.
    """

    value: float
    covariate: str | None = None
    on_cause: float | None = None
    on_outcome: float | None = None


def compute_design_robustness(design: RegressionDesign) -> Robustness:
    """Return the robustness of the OLS slope of the first cause term of `design`."""
    named_terms = [*design.covariates.items(), *design.basis_expansions.items()]
    term_names = [""] * (len(design.cause) - 1)
    term_names += [name for name, terms in named_terms for _ in terms]
    control_terms = [design.cause[1:], *(terms for _, terms in named_terms)]
    columns = standardise_columns(np.vstack([design.cause[0], design.outcome, *control_terms]))
    columns = design.remove_intercepts(columns)
    return compute_gram_robustness(columns @ columns.T, term_names)


def compute_gram_robustness(gram: Float64Matrix, term_names: Sequence[str]) -> Robustness:
    """Return the robustness from the Gram matrix of the cause, outcome and controls.

    `term_names` gives the covariate of each control term, or "" for a term that is never omitted.
    """
    precision = compute_precision(gram[2:, 2:], VARIANCE_TOLERANCE)
    coefficients = precision @ gram[2:, :2]
    partial_gram = gram[:2, :2] - gram[:2, 2:] @ coefficients
    cause_variance, reduced_variance, outcome_variance = _list_residual_variances(partial_gram)
    f_squared = reduced_variance / outcome_variance - 1
    value = float(2 * np.sqrt(f_squared) / (np.sqrt(f_squared) + np.sqrt(f_squared + 4)))
    partial_r2, name_array = {}, np.array(term_names)
    for name in filter(None, dict.fromkeys(term_names)):
        indices = np.flatnonzero(name_array == name)
        omitted = coefficients[indices]
        explained = omitted.T @ solve_ridge(precision[np.ix_(indices, indices)], omitted)
        variances = _list_residual_variances(partial_gram + explained)
        partial_r2[name] = (
            max(1 - cause_variance / variances[0], 0.0),
            max(1 - outcome_variance / variances[2], 0.0),
        )
    if not partial_r2:
        return Robustness(value)
    bias = {name: x * y / (1 - x) for name, (x, y) in partial_r2.items()}
    strongest = max(bias, key=lambda name: (round(bias[name], 12), partial_r2[name][1]))
    return Robustness(value, strongest, *partial_r2[strongest])


def _list_residual_variances(partial_gram: Float64Matrix) -> tuple[float, float, float]:
    """Return the variances of the cause, of the outcome, and of the outcome given the cause."""
    (xx, xy), (_, yy) = partial_gram.tolist()
    xx = max(xx, VARIANCE_TOLERANCE)
    return xx, max(yy, VARIANCE_TOLERANCE), max(yy - xy * xy / xx, VARIANCE_TOLERANCE)
