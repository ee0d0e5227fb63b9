"""Checks of positivity, and the population for which the data identify a contrast without it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equiclass.effects import messages
from equiclass.effects.estimand import Estimand, RegimeContrast
from equiclass.effects.estimators.design import RegressionDesign, scale_terms
from equiclass.effects.estimators.dose_model import compute_unsupported_fractions
from equiclass.effects.estimators.estimate import Overlap
from equiclass.effects.estimators.propensity import PropensityModel
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.numeric_cause import MAX_UNSUPPORTED_FRACTION
from equiclass.effects.sample_builder import EstimationSample
from equiclass.jit import BoolVector
from equiclass.messages import Message

_MIN_ARM_SIZE_PER_TERM = 5
"""Size of the smaller arm, per term, below which a propensity model separates arms by chance."""
_MIN_OVERLAP_FRACTION = 0.1
"""Fraction of the population with overlap below which a contrast is refused."""


class OverlapPopulation(NamedTuple):
    """The `row_mask` of the rows that are retained, and the `note` that describes them."""

    row_mask: BoolVector
    note: Message


def find_overlap_population(
    design: RegressionDesign, population: BoolVector, estimand: Estimand
) -> OverlapPopulation | None:
    """Return the rows of a complete `design` with overlap, if many are outside the common support.

    Raise `NotEstimableError` if too few have overlap. Blocks are ignored, since a small block often
    lacks a level by chance.
    """
    arms = design.arms
    target = arms[1] if estimand.treated else np.ones(design.row_count, bool)
    population = target & population if (target & population).any() else target
    min_arm_size = min(arm.mean() for arm in arms) * design.unit_count
    if not design.covariates or min_arm_size < _MIN_ARM_SIZE_PER_TERM * len(design.controls):
        return None
    model = PropensityModel(replace(design, blocks=None), is_randomised=False)
    if model.compute_unsupported_fraction(arms, population) <= MAX_UNSUPPORTED_FRACTION:
        return None
    is_matched = model.select_overlap_rows(arms, population)
    named_terms = [*design.covariates.items(), *design.basis_expansions.items()]
    _, covariate = max(
        (np.abs(scale_terms(terms) @ is_matched).max(), name) for name, terms in named_terms if name
    )
    if is_matched[population].mean() < _MIN_OVERLAP_FRACTION:
        raise NotEstimableError(
            f"the covariates, above all {covariate}, almost determine {estimand.cause}, so its "
            "levels have too few comparable rows (a positivity violation)"
        )
    row_count = int(is_matched.sum())
    note = messages.OverlapPopulation(estimand.cause, row_count, design.row_count, covariate)
    return OverlapPopulation(is_matched, note)


def diagnose_paths(
    design: RegressionDesign,
    intervention: RegimeContrast,
    sample: EstimationSample,
    is_randomised: bool,
) -> tuple[Overlap | None, list[Message]]:
    """Return the overlap of the first cause in a complete `design`, and notes on extrapolation.

    Each cause is checked given the variables before it, and in a mediation also given all of them.
    """
    first_cause, rows = intervention.settings[0].name, np.ones(design.row_count, bool)
    terms = {first_cause: design.cause} | {
        name: design.auxiliary[name] for name in sample.design.auxiliary
    }
    names, notes, overlap = list(terms), list[Message](), None

    def condition_cause(cause: str, given: list[str]) -> RegressionDesign:
        added = design.stack_terms(terms[name] for name in given)
        return replace(design, cause=terms[cause]).add_expansion("", added)

    def check_arms(cause: str, given: list[str], arms: tuple[BoolVector, BoolVector]) -> None:
        model = PropensityModel(replace(condition_cause(cause, given), blocks=None), False)
        if (fraction := model.compute_unsupported_fraction(arms, rows)) > MAX_UNSUPPORTED_FRACTION:
            notes.append(messages.PoorPathOverlap(cause, tuple(given), fraction))

    if design.is_contrast:
        if not (model := PropensityModel(design, is_randomised)).is_constant:
            overlap = model.compute_overlap(design.arms, rows)
        if intervention.mediators:
            check_arms(first_cause, names[1:], design.arms)
    for name, reference, treatment in intervention.settings:
        if reference is None or treatment is None:
            continue
        earlier, values = names[: names.index(name)], (reference, treatment)
        first, second = (sample.encode_setting(name, value) for value in values)
        if isinstance(reference, float):
            doses = [first[0], second[0]]
            fractions = compute_unsupported_fractions(condition_cause(name, earlier), doses)
            notes += [
                messages.UnsupportedDose(name, float(dose), fraction)
                for dose, fraction in zip(values, fractions)
                if fraction > MAX_UNSUPPORTED_FRACTION
            ]
        elif earlier:
            arms = np.isclose(terms[name].T, first).all(1), np.isclose(terms[name].T, second).all(1)
            check_arms(name, earlier, arms)
    return overlap, notes
