"""The replacement of a time-to-event outcome by its pseudo-outcome at a horizon."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from equiclass.effects import messages
from equiclass.effects.columns import ColumnStore
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimators.censoring import compute_pseudo_outcomes
from equiclass.effects.estimators.design import MIN_ROWS_PER_TERM, RegressionDesign, scale_terms
from equiclass.effects.estimators.hazard_outcome import CensoredOutcome, HazardPrediction
from equiclass.effects.estimators.imputation import iter_completed_designs
from equiclass.effects.estimators.inference import Estimator
from equiclass.effects.estimators.regression import InfluenceEstimate
from equiclass.effects.estimators.scales import NotEstimableError, Scale
from equiclass.effects.sample_builder import EstimationSample
from equiclass.jit import Float64Matrix
from equiclass.tables.table import FollowUp
from equiclass.tables.terms import broadcast_group_means, encode_indicators

_MIN_EVENT_COUNT = 5
"""Minimum number of events up to the horizon."""
_MIN_AT_RISK_COUNT = 5
"""Minimum number of rows under follow-up at the horizon, at each level of the cause."""
_MIN_FOLLOW_UP_PROBABILITY = 0.05
"""Probability of follow-up to the horizon below which a row's outcome is an extrapolation."""
_MAX_EXTRAPOLATED_FRACTION = 0.1
"""Fraction of such rows above which an effect is refused."""
_MAX_BLOCK_COUNT = 50
"""Maximum number of groups or experiments that enter the hazard models as indicators."""
_HAZARD_MODEL_ALPHA = 0.2
"""Significance level that rejects the Cox model; it is high, since a misfit causes bias."""


def apply_follow_up(
    store: ColumnStore, sample: EstimationSample, design: RegressionDesign, estimand: Estimand
) -> tuple[RegressionDesign, CensoredOutcome | None]:
    """Return `design` with a pseudo-outcome, and its follow-up, if the outcome is a time to event.

    Raise `NotEstimableError` if such a variable has a role that its censoring rules out.
    """
    for name in filter(store.table.follow_up.__contains__, sample.names):
        if name == estimand.cause or name in design.auxiliary:
            raise NotEstimableError(f"{name} is a censored time, so it can only be the outcome")
        if name != estimand.outcome:
            sample.notes.append(messages.CensoredCovariate(name))
    if estimand.event is None:
        return design, None
    return _apply_pseudo_outcome(store, sample, design, estimand)


def select_hazard_model(
    estimator: Estimator,
    design: RegressionDesign,
    stack_effect_terms: Callable[[RegressionDesign], Float64Matrix],
    outcome: CensoredOutcome,
    sample: EstimationSample,
) -> Estimator:
    """Return `estimator` with the predictions of the first Cox model that a test does not reject.

    In the second model, the hazard ratio of the cause changes at the horizon. The test is of the
    slopes of `stack_effect_terms`, so all parts of a mediation use the same model.
    """

    def build_terms(completed: RegressionDesign) -> Float64Matrix:
        terms = [stack_effect_terms(completed), completed.controls, outcome.censoring_terms]
        if (blocks := completed.blocks) is not None:
            stacked = np.vstack(terms)
            # Block means replace the intercepts of many blocks (Mundlak 1978).
            has_few_blocks = len(np.unique(blocks)) <= len(stacked)
            terms.append(
                encode_indicators(blocks)
                if has_few_blocks
                else broadcast_group_means(stacked, blocks)
            )
        return scale_terms(np.vstack(terms))

    def predict_outcome(completed: RegressionDesign, is_split: bool) -> HazardPrediction:
        late_terms = scale_terms(completed.cause) if is_split else completed.cause[:0]
        return HazardPrediction(outcome, build_terms(completed), late_terms, completed.row_weights)

    first = next(iter_completed_designs(design, sample.predictors))
    if np.count_nonzero(outcome.is_event) < MIN_ROWS_PER_TERM * len(build_terms(first)):
        return estimator
    for is_split in (False, True):
        prediction = predict_outcome(first, is_split)
        p_value = prediction.compute_fit_p_value(first, stack_effect_terms(first))
        if p_value >= _HAZARD_MODEL_ALPHA:
            break
    else:
        return estimator
    sample.notes.append(messages.ProportionalHazards(p_value, is_split))

    def estimate_average(completed: RegressionDesign) -> InfluenceEstimate:
        current = prediction if completed is first else predict_outcome(completed, is_split)
        return current.apply_estimator(estimator, completed)

    return estimate_average


def select_arm_means(estimator: Estimator, sample: EstimationSample) -> Estimator:
    """Return the contrast `estimator` with the mean without an intervention as a last component."""
    if not sample.has_arms:
        raise NotEstimableError("only a difference is estimable here, not a survival curve")
    return partial(_append_overall_mean, estimator)


def _append_overall_mean(estimator: Estimator, design: RegressionDesign) -> InfluenceEstimate:
    estimate, weights = estimator(design), design.row_weights / design.row_count
    assert estimate.population_influence is not None
    mean = weights @ design.outcome
    return estimate._replace(
        components=np.r_[estimate.components, mean],
        scale=Scale(),
        noise=tuple(
            noise._replace(products=np.pad(noise.products, ((0, 1), (0, 0))))
            for noise in estimate.noise
        ),
        population_influence=np.vstack(
            [estimate.population_influence, weights * (design.outcome - mean)]
        ),
    )


def _apply_pseudo_outcome(
    store: ColumnStore, sample: EstimationSample, design: RegressionDesign, estimand: Estimand
) -> tuple[RegressionDesign, CensoredOutcome | None]:
    """Return `design` with the pseudo-outcome, and its follow-up; update the units of `sample`.

    The follow-up is None if it has competing events, whose risk no single Cox model predicts.
    Raise `NotEstimableError` if the follow-up does not identify the outcome at the horizon.
    """
    follow_up = store.table.follow_up[estimand.outcome]
    horizon = estimand.horizon or float(np.nanmedian(follow_up.times))
    times, is_event, is_competing = follow_up = follow_up.select_rows(sample.row_indices)
    is_observed = ~np.isnan(times)
    _validate_follow_up(follow_up.select_rows(is_observed), horizon, "")
    if design.is_contrast and estimand.contrast is not None:
        for level, arm in zip(estimand.contrast, design.arms):
            rows, condition = arm & is_observed, f" where {estimand.cause} = {level}"
            _validate_follow_up(follow_up.select_rows(rows), horizon, condition)
    if (event_count := int(np.count_nonzero(is_event & (times <= horizon)))) < _MIN_EVENT_COUNT:
        raise NotEstimableError(
            f"only {event_count} events occur by the horizon {horizon:g}, and at least "
            f"{_MIN_EVENT_COUNT} are needed"
        )
    names = [name for name in estimand.censoring_covariates if name not in sample.names]
    further = {n: store.get_column(n).select_rows(sample.row_indices).encode_terms() for n in names}
    # The follow-up predicts a missing covariate of either hazard (White and Royston 2009).
    follow_up_terms = np.where(is_observed, [is_event, np.minimum(times / horizon, 1)], np.nan)
    extended = replace(design, auxiliary={**design.auxiliary, **further})
    predictors = np.vstack([sample.predictors, follow_up_terms])
    completed = next(iter_completed_designs(extended, predictors))
    censoring_terms = completed.stack_terms(completed.auxiliary[name] for name in names)
    completed = completed.select_rows(np.flatnonzero(is_observed))
    strata = np.zeros(completed.row_count, np.int64)
    if design.is_contrast:
        strata = np.select(list(completed.arms), [0, 1], 2)
    pseudo_outcomes = compute_pseudo_outcomes(
        follow_up.select_rows(is_observed),
        horizon,
        _build_hazard_terms(completed),
        strata,
        completed.row_weights,
    )
    is_extrapolated = pseudo_outcomes.uncensored_probability < _MIN_FOLLOW_UP_PROBABILITY
    if (fraction := is_extrapolated.mean()) > _MAX_EXTRAPOLATED_FRACTION:
        raise NotEstimableError(
            f"given their covariates, {fraction:.0%} of the rows have a probability below "
            f"{_MIN_FOLLOW_UP_PROBABILITY:.0%} of follow-up to the horizon {horizon:g}. Pass an "
            "earlier `horizon=`"
        )
    outcome = np.full(design.row_count, np.nan)
    outcome_unit = horizon if estimand.restricted_mean else 1.0
    sample.unit *= outcome_unit / sample.outcome_unit
    sample.outcome_unit = outcome_unit
    values = pseudo_outcomes.restricted_mean if estimand.restricted_mean else pseudo_outcomes.risk
    # Rounding restores the exact indicator of an uncensored table, which has a score interval.
    outcome[is_observed] = (values / sample.outcome_unit).round(12)
    sample.design = replace(sample.design, outcome=outcome)
    if estimand.horizon is None:
        sample.notes.append(messages.DefaultHorizon(horizon))
    conditioned = (estimand.cause, *sorted({*sample.names[2:], *names}))
    sample.notes.append(messages.IndependentCensoring(conditioned))
    if is_competing.any():
        sample.notes.append(messages.CompetingEvents(int(is_competing.sum())))
        return replace(design, outcome=outcome), None
    censored = CensoredOutcome(times, is_event, horizon, estimand.restricted_mean, censoring_terms)
    return replace(design, outcome=outcome), censored


def _validate_follow_up(follow_up: FollowUp, horizon: float, condition: str) -> None:
    """Raise `NotEstimableError` unless enough of the rows that meet `condition` reach `horizon`."""
    times, is_event, is_competing = follow_up
    at_risk_count = np.count_nonzero(times >= horizon)
    is_uncensored = len(times) > 0 and (is_event | is_competing)[times < horizon].all()
    if at_risk_count >= _MIN_AT_RISK_COUNT or is_uncensored:
        return
    if not at_risk_count:
        raise NotEstimableError(
            f"the horizon {horizon:g} is beyond the follow-up{condition}, which ends at "
            f"{times.max(initial=0):g}"
        )
    raise NotEstimableError(
        f"the follow-up{condition} reaches the horizon {horizon:g} in only {at_risk_count} of the "
        f"rows, and at least {_MIN_AT_RISK_COUNT} are needed"
    )


def _build_hazard_terms(design: RegressionDesign) -> Float64Matrix:
    """Return the standardised terms of both Cox models; the arms of a contrast are strata."""
    terms = [design.controls, *design.auxiliary.values()]
    if design.is_contrast:
        terms.append(design.cause[1:])
    else:
        terms += [design.cause, scale_terms(design.cause[:1]) ** 2]
    capacity = min(_MAX_BLOCK_COUNT, design.row_count // MIN_ROWS_PER_TERM)
    if design.blocks is not None and len(np.unique(design.blocks)) <= capacity:
        terms.append(encode_indicators(design.blocks))
    return scale_terms(design.stack_terms(terms))
