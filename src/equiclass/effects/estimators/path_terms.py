"""Selection of the nonlinear terms of the causes and the intermediate variables of a g-formula.

A nonlinear function of intermediate variables is itself an intermediate variable, with its own
regression, so the outcome stays linear in them. A curve in a cause is likewise a further cause.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from equiclass.effects.estimand import RegimeContrast
from equiclass.effects.estimators.basis import select_basis_terms
from equiclass.effects.estimators.design import RegressionDesign, scale_terms
from equiclass.effects.estimators.dose_model import DoseModel, select_curve
from equiclass.effects.estimators.imputation import iter_completed_designs
from equiclass.effects.estimators.regression import OlsRegression, fit_logistic
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE
from equiclass.jit import Float64Matrix

EXPANSION_SUFFIX = "\0"
"""Suffix that turns the name of a variable into the key of its nonlinear terms."""
LINK_SUFFIX = "\0\0link"
"""Suffix of the key of the curvature of a link function, which interacts with the cause."""
_KNOT_COUNTS = (4, 5, 7)
"""Numbers of knots of a cause's candidate splines; one with 3 would often displace a quadratic."""


class PathModel(NamedTuple):
    """A `design` whose `auxiliary` has each variable's nonlinear terms directly after it.

    `curves` has the nonlinear model of each cause that needs one. `outcome_keys` are the keys of
    those curves that no intermediate variable needs.
    """

    design: RegressionDesign
    curves: Mapping[str, DoseModel]
    outcome_keys: set[str]


def multiply_terms(first: Float64Matrix, second: Float64Matrix) -> Float64Matrix:
    """Return the product of each term of `first` with each term of `second`."""
    products: Float64Matrix = (first[:, None] * second).reshape(-1, first.shape[1])
    return products


def select_path_model(
    design: RegressionDesign, intervention: RegimeContrast, predictors: Float64Matrix, is_risk: bool
) -> PathModel:
    """Return `design` with the nonlinear terms that are predictive in one imputation of it.

    A cause without values stays linear, so that its effects are average slopes. If `is_risk`, the
    outcome is a probability, and the mediators get a last term for the curvature of its link.
    """
    causes = [setting.name for setting in intervention.settings]
    completed = next(iter_completed_designs(design, predictors))
    terms = {causes[0]: design.cause, **design.auxiliary}
    names = list(terms)
    completed_terms = {causes[0]: completed.cause, **completed.auxiliary}
    products = completed.stack_terms(
        multiply_terms(scale_terms(completed_terms[cause]), scale_terms(values))
        for index, cause in enumerate(causes)
        for name, values in completed_terms.items()
        if name not in causes[: index + 1]
    )
    # The products with a cause, and its own curve, would otherwise imitate a curve in a mediator.
    powers = (scale_terms(completed_terms[name]) ** degree for name in causes for degree in (2, 3))
    regressors = np.vstack([*completed_terms.values(), products, *powers, completed.controls])
    fit = OlsRegression(regressors, design)
    residuals = fit.compute_residuals(completed.outcome)

    def treat_as_covariates(source: RegressionDesign) -> RegressionDesign:
        added = {name: values for name, values in source.auxiliary.items() if name not in causes}
        return replace(source, covariates={**source.covariates, **added}, outcome=residuals)

    stage_by_name = {
        name: (index, name in intervention.mediators)
        for index, (_, run) in enumerate(groupby(names, causes.__contains__))
        for name in run
    }
    for term in select_basis_terms(treat_as_covariates(design), treat_as_covariates(completed)):
        values = np.where(term.is_imputed, np.nan, term.values)
        if not (factors := [name for name in term.covariates if name in stage_by_name]):
            design = design.add_expansion(term.covariates[0], values)
            completed = completed.add_expansion(term.covariates[0], term.values)
        elif len({stage_by_name[name] for name in factors}) == 1:
            key = factors[0] + EXPANSION_SUFFIX
            terms[key] = np.vstack([*terms.get(key, ()), values])
            completed_terms[key] = np.vstack([*completed_terms.get(key, ()), term.values])
    keys = [key for name in stage_by_name for key in (name, name + EXPANSION_SUFFIX)]
    curves, outcome_keys = {}, set()
    for name, reference, _ in intervention.settings:
        if isinstance(reference, float):
            ordered = {key: completed_terms[key] for key in keys if key in completed_terms}
            candidates = _select_cause_curves(completed, ordered, products, name, causes)
            curve = max(candidates, key=lambda item: item.term_count)
            if all(item.term_count == 1 for item in candidates[1:]):
                outcome_keys.add(name + EXPANSION_SUFFIX)
            if curve.term_count > 1:
                curves[name] = curve
                terms[name + EXPANSION_SUFFIX] = curve.build_terms(terms[name][0], design)[1:]
    auxiliary = {key: terms[key] for key in keys[1:] if key in terms}
    if is_risk and (mediators := intervention.mediators):
        curvature = _compute_link_curvature(completed, mediators)
        if curvature.any():
            is_missing = np.isnan(design.stack_terms(terms[name] for name in mediators)).any(0)
            auxiliary[mediators[0] + LINK_SUFFIX] = np.where(is_missing, np.nan, curvature)
    return PathModel(replace(design, auxiliary=auxiliary), curves, outcome_keys)


def _compute_link_curvature(design: RegressionDesign, mediators: Sequence[str]) -> Float64Matrix:
    """Return the nonlinear part of each row's logistic risk, as a function of `mediators`.

    The cause, and the other intermediate variables, are held at their means.
    """
    design = replace(design, blocks=None)
    terms = scale_terms(
        np.vstack([*(design.auxiliary[name] for name in mediators), design.controls])
    )
    fit = OlsRegression(np.vstack([terms, design.cause]), design)
    log_odds = fit_logistic(fit.basis * np.sqrt(design.row_count), design.outcome)
    risks = expit(log_odds.mean() + fit.compute_slopes(log_odds)[: len(terms)] @ terms)
    curvature = OlsRegression(terms, design).compute_residuals(risks[None])
    return scale_terms(curvature * (curvature.var() > VARIANCE_TOLERANCE))


def _select_cause_curves(
    design: RegressionDesign,
    terms: Mapping[str, Float64Matrix],
    products: Float64Matrix,
    cause: str,
    causes: list[str],
) -> list[DoseModel]:
    """Return the curve in `cause` for the outcome, and then for each later intermediate term.

    `terms` has the complete terms of the causes and the intermediate variables, in causal order.
    """
    names, values = list(terms), terms[cause]
    earlier, later = names[: names.index(cause)], names[names.index(cause) + 1 :]
    earlier_terms = design.stack_terms(terms[name] for name in earlier)
    other_terms = np.vstack([earlier_terms, products, *(terms[name] for name in later)])
    regressions = [(design.outcome, other_terms)]
    regressions += [(y, earlier_terms) for name in later if name not in causes for y in terms[name]]
    linear = DoseModel(float(values.mean()), float(values.std()) or 1.0, is_logistic=False)
    penalty = np.log(design.unit_count)  # BIC, since each regression could add a curve by chance
    designs = (
        replace(design, cause=values, outcome=y).add_expansion("", z) for y, z in regressions
    )
    return [select_curve(linear, item, penalty, _KNOT_COUNTS) for item in designs]
