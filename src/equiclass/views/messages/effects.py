"""The wording of the messages in `effects.messages`."""

from equiclass.effects import messages
from equiclass.effects.estimand import Estimand, EstimandDescription
from equiclass.errors import format_list, format_percent
from equiclass.views.messages.registry import format_message


def _format_quantity(estimand: Estimand) -> str:
    if estimand.event is None:
        is_numeric = estimand.level is None
        return estimand.outcome if is_numeric else f"P({estimand.outcome} = {estimand.level})"
    horizon = f"{estimand.horizon:.15g}" if estimand.horizon else "its median"
    if estimand.restricted_mean:
        return f"restricted mean {estimand.outcome} without {estimand.event} up to {horizon}"
    return f"P({estimand.event} by {estimand.outcome} = {horizon})"


@format_message.register
def _format_estimand(message: EstimandDescription) -> str:
    # Saved results use this text as the key of an effect, so it must not change.
    estimand = message.estimand
    quantity = _format_quantity(estimand)
    is_probability = estimand.level is not None
    if estimand.event is not None:
        is_probability = not estimand.restricted_mean
    if estimand.dose_index is not None:
        quantity = quantity if is_probability else f"mean of {quantity}"
        return f"{quantity} if {estimand.cause} is set to each dose"
    if not estimand.ratio:
        text = f"change in {quantity}"
    elif estimand.odds_ratio and estimand.event is not None:
        text = f"odds ratio of {quantity}"
    elif estimand.odds_ratio:
        text = f"odds ratio of {estimand.outcome} = {estimand.level}"
    elif estimand.restricted_mean:
        text = f"ratio of {quantity}"
    elif not is_probability:
        text = f"ratio of mean {quantity}"
    else:
        text = f"risk ratio of {quantity}"
    if estimand.doses:
        doses = (f"its {d} quantile" if isinstance(d, str) else f"{d:.15g}" for d in estimand.doses)
        text += f" as {estimand.cause} goes from {' to '.join(doses)}"
    elif estimand.contrast is None:
        text += f" per {'standard deviation' if estimand.per_sd else 'unit'} of {estimand.cause}"
    else:
        text += f" as {estimand.cause} goes from {' to '.join(estimand.contrast)}"
        if estimand.treated:
            text += f", in those with {estimand.cause} = {estimand.contrast[1]}"
    if estimand.subgroup is not None:
        return f"{text}, where {estimand.within} = {estimand.subgroup}"
    return f"{text}, overall and by {estimand.within}" if estimand.within else text


@format_message.register
def _format_open_path(message: messages.OpenNoncausalPath) -> str:
    return "a non-causal path stays open whichever allowed variables are adjusted for"


@format_message.register
def _format_no_usable_column(message: messages.NoUsableColumn) -> str:
    return f"{message.name} has no usable column."


@format_message.register
def _format_selected_rows(message: messages.SelectedRows) -> str:
    return f"The effect applies to the population selected by {format_list(message.names)}."


@format_message.register
def _format_unearned_arrows(message: messages.UnearnedArrows) -> str:
    edges = format_list(f"{a} -> {b}" for a, b in message.edges)
    return f"The identification may depend on arrows that are not earned: {edges}."


@format_message.register
def _format_unaffected_subgroups(message: messages.UnaffectedSubgroups) -> str:
    return f"The subgroup effects assume that {message.cause} does not affect {message.column}."


@format_message.register
def _format_subgroup_failure(message: messages.SubgroupNotEstimable) -> str:
    return f"Where {message.column} = {message.level}: {message.error}"


@format_message.register
def _format_graph_failure(message: messages.GraphsNotEstimable) -> str:
    return (
        f"Graphs with a posterior probability of {format_percent(message.probability)} give no "
        f"estimate, because {message.error}."
    )


@format_message.register
def _format_unmatched_node(message: messages.UnmatchedNode) -> str:
    text = f"The node {message.name!r} has no column, so it is unmeasured."
    return f"{text} Did you mean {message.nearest!r}?" if message.nearest else text


@format_message.register
def _format_unadjusted_columns(message: messages.UnadjustedColumns) -> str:
    return (
        "These excluded columns are not adjusted for, and would bias the estimate if they are "
        f"confounders: {', '.join(message.names)}."
    )


@format_message.register
def _format_allocation_strata(message: messages.AllocationStrata) -> str:
    return (
        f"The distribution of {message.cause} differs by {format_list(message.names)}, which is "
        f"treated as a randomisation stratum. If {message.cause} affects it, put it in a later "
        "tier."
    )


@format_message.register
def _format_presumed_responses(message: messages.PresumedResponses) -> str:
    return (
        f"The distribution of {message.cause} differs by {format_list(message.names)}. This is "
        f"treated as an effect of {message.cause}, and is not adjusted for. If the allocation "
        "depended on a variable, put that variable in an earlier tier."
    )


_SOURCE_PHRASES = {
    "experiment": "the experiments",
    "knowledge": "the prior knowledge",
    "arrows": "arrows estimated from the data",
    "graph": "the given graph",
}


@format_message.register
def _format_assumptions(message: messages.IdentificationAssumptions) -> str:
    if "randomisation" in message.sources:
        return f"This rests on the randomisation of {message.cause}, and holds for any graph."
    sources = " and ".join(_SOURCE_PHRASES[source] for source in message.sources)
    if message.is_zero:
        return f"This rests on {sources}."
    if "graph" in message.sources:
        return f"This rests on {sources}, and assumes no unmeasured confounding that it omits."
    return f"This rests on {sources}, and assumes no unmeasured confounding."


@format_message.register
def _format_regime(message: messages.RegimeDescription) -> str:
    # Saved results use this text as the key of an effect, so it must not change.
    assert message.estimand.intervention is not None
    settings, mediators, part = message.estimand.intervention
    quantity = _format_quantity(message.estimand)
    changes = []
    for name, *values in settings:
        first, second = (f"{v:.15g}" if isinstance(v, float) else v for v in values)
        changes.append(
            f"{name} is held at {first}"
            if first == second
            else f"{name} goes from {first} to {second}"
        )
    change = f"as {' and '.join(changes)}"
    if settings[0].reference is None:
        change = f"per unit of {settings[0].name}"
    if part is None:
        return f"change in {quantity} {change}"
    route = {"direct": "not through", "indirect": "through", "total": "directly and through"}[part]
    kind = "interventional" if message.is_interventional else "natural"
    label = part if part == "total" else f"{kind} {part}"
    return f"change in {quantity} {change}, {route} {' or '.join(mediators)} ({label} effect)"


@format_message.register
def _format_affected_confounders(message: messages.AffectedConfounders) -> str:
    names = format_list(message.names)
    if not message.is_mediation:
        return (
            f"An earlier cause affects confounders of a later one ({names}). The g-formula adjusts "
            "for them without removing the effect that passes through them."
        )
    return (
        f"The cause affects confounders of a mediator and the outcome ({names}), so the natural "
        "effects are not identified. These are their interventional analogues, which draw the "
        "mediators at random from their distribution under each value of the cause."
    )


@format_message.register
def _format_g_formula_assumptions(message: messages.GFormulaAssumptions) -> str:
    source = "your graph" if message.is_assumed else "the order in the plausible graphs"
    text = f"This rests on {source}, and assumes no unmeasured confounding"
    if not message.mediators:
        return (
            f"{text} of any cause given its past. It uses regressions with interactions between "
            "the causes and the variables between them."
        )
    return (
        f"{text} of {message.causes[0]}, or of the mediators and the outcome, which randomising "
        f"{message.causes[0]} does not ensure. It uses regressions with an interaction between the "
        "cause and the mediators."
    )


@format_message.register
def _format_moments_only(message: messages.MomentsOnly) -> str:
    return (
        "The estimate comes from covariances alone, so it assumes linear relations, constant "
        "noise variance and independent rows."
    )


@format_message.register
def _format_average_slope(message: messages.AverageSlope) -> str:
    return "The relations are nonlinear, so this is an average slope over the data."


@format_message.register
def _format_nonlinear_adjustment(message: messages.NonlinearAdjustment) -> str:
    return f"The adjustment includes nonlinear terms or interactions of {', '.join(message.names)}."


@format_message.register
def _format_regularised_adjustment(message: messages.RegularisedAdjustment) -> str:
    return (
        "The covariates are too many for the rows, so their terms are chosen by double selection. "
        "Many weak confounders could still bias the estimate."
    )


@format_message.register
def _format_imputation(message: messages.MultipleImputation) -> str:
    return (
        f"Missing values of {', '.join(message.names)} are multiply imputed, which assumes that "
        "they are missing at random."
    )


@format_message.register
def _format_rows_without_level(message: messages.RowsWithoutLevel) -> str:
    return (
        f"Rows with no value of {message.name} ({message.row_count:,}) are excluded, which assumes "
        "that its missingness does not depend on the outcome."
    )


@format_message.register
def _format_excluded_experiments(message: messages.ExcludedExperiments) -> str:
    labels = format_list(message.labels)
    return f"Experiments that change the outcome or a mediator are excluded: {labels}."


@format_message.register
def _format_experiment_intercepts(message: messages.ExperimentIntercepts) -> str:
    return "Each experiment that may shift the outcome has its own intercept."


@format_message.register
def _format_no_control_rows(message: messages.NoControlRows) -> str:
    return "There are no control rows, so this is an average over the experiments."


@format_message.register
def _format_within_groups(message: messages.WithinGroups) -> str:
    return f"The effect is estimated within each {message.group}."


@format_message.register
def _format_between_groups(message: messages.BetweenGroups) -> str:
    return (
        f"{message.name} is constant within each {message.group}, so the estimate compares groups, "
        "and is not adjusted for their unmeasured differences."
    )


@format_message.register
def _format_clustered_errors(message: messages.ClusteredErrors) -> str:
    return f"The standard error is clustered by {message.name}."


@format_message.register
def _format_serial_rows(message: messages.SerialRows) -> str:
    adjustment = (
        ", and the estimate is adjusted for the previous row" if message.is_adjusted else ""
    )
    return (
        f"Consecutive rows are autocorrelated. The interval allows for that{adjustment}. For "
        "delayed effects in a time series, discover with `time=`."
    )


@format_message.register
def _format_poor_overlap(message: messages.PoorOverlap) -> str:
    return (
        f"Overlap is poor: for {format_percent(message.fraction)} of the rows, one level of "
        f"{message.cause} has a probability near zero. For them the estimate is an extrapolation."
    )


@format_message.register
def _format_overlap_population(message: messages.OverlapPopulation) -> str:
    return (
        "The data do not identify the effect in the whole table (a positivity violation). This is "
        f"the effect in the {message.row_count:,} of {message.total_count:,} rows whose covariates "
        f"are common at both levels of {message.cause}. The excluded rows differ most in "
        f"{message.covariate}."
    )


@format_message.register
def _format_poor_path_overlap(message: messages.PoorPathOverlap) -> str:
    return (
        f"Given {format_list(message.names)}, one level of {message.cause} has a probability near "
        f"zero for {format_percent(message.fraction)} of the rows. For them the estimate "
        "extrapolates the regressions."
    )


@format_message.register
def _format_local_effect(message: messages.LocalEffect) -> str:
    return (
        "An instrument identifies the effect in the rows whose cause it changes. That is the "
        "average effect only if the effect is homogeneous."
    )


@format_message.register
def _format_weak_instrument(message: messages.WeakInstrument) -> str:
    return f"The instrument is weak (first-stage F = {message.statistic:.2g})."


@format_message.register
def _format_proportional_hazards(message: messages.ProportionalHazards) -> str:
    scope = "over the whole follow-up"
    if message.is_split:
        scope = "except that the hazard ratio of the cause may change at the horizon"
    return (
        f"This is the average of two estimates, one of which assumes proportional hazards {scope}. "
        f"They are compatible (Hausman's test, p = {message.p_value:.2f})."
    )


@format_message.register
def _format_competing_events(message: messages.CompetingEvents) -> str:
    return (
        f"The event is the code 1, and the {message.row_count:,} rows with a higher code have a "
        "competing event. The risk is the cumulative incidence, so the effect includes any change "
        "that acts through the competing events."
    )


@format_message.register
def _format_dose_model(message: messages.DoseModelForm) -> str:
    form = ("linear", "quadratic", "cubic")[message.degree - 1]
    if message.knot_count:
        form = f"a natural cubic spline with {message.knot_count} knots"
    quantity = "log odds of the outcome" if message.is_logistic else "mean outcome"
    text = f"The selected model of the {quantity} is {form} in {message.cause}."
    if message.is_shift:
        text += f" The ratio is marginal, for a small shift of {message.cause} in every row."
    return text


@format_message.register
def _format_unsupported_dose(message: messages.UnsupportedDose) -> str:
    return (
        f"The data do not support {message.cause} = {message.dose:g}: given their covariates, it "
        f"is an extrapolation for {format_percent(message.fraction)} of the rows."
    )


@format_message.register
def _format_unsupported_doses(message: messages.UnsupportedDoses) -> str:
    return (
        f"The data do not support {message.cause} = {format_list(f'{d:g}' for d in message.doses)}"
        ": given the covariates, the estimate there is an extrapolation for over 10% of the rows."
    )


@format_message.register
def _format_resolved_doses(message: messages.ResolvedDoses) -> str:
    return f"{message.cause} goes from {message.reference:g} to {message.treatment:g}."


@format_message.register
def _format_cause_deviation(message: messages.CauseDeviation) -> str:
    return f"The standard deviation of {message.cause} is {message.deviation:.4g}."


@format_message.register
def _format_shared_subgroup_model(message: messages.SharedSubgroupModel) -> str:
    return (
        "The subgroup effects are averages from one regression on all rows, in which the effect is "
        f"linear or quadratic in {message.column}. They agree with the estimates from each "
        "subgroup's own rows, which the test of modification compares."
    )


@format_message.register
def _format_untested_modification(message: messages.ModificationNotTested) -> str:
    return (
        f"Effect modification by {message.column} is not tested, because the effect is not "
        "identified in every subgroup."
    )


@format_message.register
def _format_weighted_estimate(message: messages.WeightedEstimate) -> str:
    return (
        f"The estimate uses the sampling weights {message.name}, with an effective sample size of "
        f"{message.effective_count:,}."
    )


@format_message.register
def _format_independent_censoring(message: messages.IndependentCensoring) -> str:
    return (
        "Censoring is assumed to be independent of the event time, given "
        f"{format_list(message.names)}."
    )


@format_message.register
def _format_default_horizon(message: messages.DefaultHorizon) -> str:
    return f"The horizon is the median follow-up, {message.horizon:g}. Set it with `horizon=`."


@format_message.register
def _format_censored_covariate(message: messages.CensoredCovariate) -> str:
    return f"The covariate {message.name} is censored, so adjusting for it may leave confounding."


@format_message.register
def _format_omitted_times(message: messages.OmittedTimes) -> str:
    times = format_list(f"{time:g}" for time in message.times)
    return f"The curves omit these times: {times}. {message.error}"
