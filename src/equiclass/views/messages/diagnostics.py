"""The wording of the messages in `diagnostics.messages`."""

import math

from equiclass.diagnostics import messages
from equiclass.errors import format_list
from equiclass.views.messages.registry import format_message

_MIN_PRINTED_LOG_P = -228
"""The logarithm of 1e-99, below which a p-value is printed as a bound."""

_ASSUMPTIONS: dict[messages.CheckName, str] = {
    "independences": "The conditional independences that the graph implies hold in the data.",
    "hidden causes": "No two variables have an unmeasured confounder.",
    "data model": "The data model is correctly specified.",
    "sample size": "The sample is large enough to detect the relevant dependences.",
    "row order": "Consecutive rows are independent.",
    "fit over time": "The residuals of the lagged model are serially uncorrelated.",
    "unit trends": "No link is due to trends that differ between units.",
}
_UNTESTED_REASONS: dict[messages.UntestedReason, str] = {
    "custom_model": "The check does not apply to a user-defined score or test.",
    "complete_graph": "The graph implies no conditional independence.",
    "covariance_only": "A covariance matrix has no rows to test.",
    "not_linear_dag": "Only linear models of a DAG are tested for misspecification.",
    "no_continuous_variable": "No variable is continuous.",
    "streamed_rows": "Not all of the rows are in memory.",
    "small_groups": "No group has more than two rows.",
    "short_series": "There are too few time steps to test the residuals.",
    "time_limit": "The time limit left no time for this check.",
}
_SERIAL_DEPENDENCE_RISK = (
    "A time series or batch effects can create false edges, although sorting the rows cannot."
)
_REMEDIES: dict[messages.Remedy, str] = {
    "review_missing_edges": (
        "An edge may be missing. Review any prior knowledge, and try another `method=` or `model=`."
    ),
    "allow_confounders": (
        "Do not rely on the edges among these variables. Use `hidden=True` to allow for "
        "unmeasured confounders."
    ),
    "use_nonlinear_model": 'Try `model="nonlinear"`, or transform the variables.',
    "inspect_outliers": 'Look for errors in those rows, or try `model="rank"`.',
    "add_groups": (
        "Expect few arrows from the groups, and wide intervals. More groups help more than "
        "more rows per group."
    ),
    "merge_levels": (
        "Further causes of this variable may be missed. Merge rare levels, or collect more rows."
    ),
    "add_rows": (
        "A missing edge is weak evidence of independence. Collect more rows, or use fewer "
        "variables."
    ),
    "declare_time": f"{_SERIAL_DEPENDENCE_RISK} Name the time column with `time=`.",
    "declare_time_or_group": (
        f"{_SERIAL_DEPENDENCE_RISK} Name the time column with `time=`, or the batch column with "
        "`group=`."
    ),
    "add_lags": "Effects at longer lags can appear at shorter ones. Increase `lags=`.",
    "add_waves": "The data can't separate these links from such trends. That needs more waves.",
}


def _format_other_cases(case_count: int, singular: str, plural: str) -> str:
    """Return a sentence on the `case_count - 1` unreported cases; empty if there are none."""
    if case_count == 1:
        return ""
    noun = singular if case_count == 2 else plural
    return f" The check also flags {case_count - 1:,} other {noun}."


def _format_other_variables(variable_count: int) -> str:
    return _format_other_cases(variable_count, "variable", "variables")


@format_message.register
def _format_assumption(message: messages.CheckAssumption) -> str:
    return _ASSUMPTIONS[message.name]


@format_message.register
def _format_advice(message: messages.CheckAdvice) -> str:
    return _REMEDIES[message.remedy]


@format_message.register
def _format_not_tested(message: messages.NotTested) -> str:
    return _UNTESTED_REASONS[message.reason]


@format_message.register
def _format_affected_edges(message: messages.AffectedEdges) -> str:
    variables = f"Affected variables: {format_list(message.variables)}."
    if not message.earned_edges:
        return f"{variables} No earned arrow is affected."
    edges = format_list(f"{a} -> {b}" for a, b in message.earned_edges)
    return f"{variables} Affected earned arrows: {edges}."


@format_message.register
def _format_row_scope(message: messages.RowScope) -> str:
    phrases = []
    if message.is_one_per_group:
        phrases.append("one row per group")
    if message.experiment is not None:
        phrases.append(f"the experiment {message.experiment}")
    return f", using {' of '.join(phrases)}" if phrases else ""


@format_message.register
def _format_too_few_rows(message: messages.TooFewIndependentRows) -> str:
    return f"There are only {message.row_count} independent rows{message.scope}."


@format_message.register
def _format_conditional_test(message: messages.ConditionalTest) -> str:
    if message.log_p_value < _MIN_PRINTED_LOG_P:
        p_value = "(p < 1e-99)"
    else:
        p_value = f"(p = {math.exp(message.log_p_value):.2g})"
    if not message.conditioning_set:
        return p_value
    return f"given {format_list(message.conditioning_set)} {p_value}"


@format_message.register
def _format_independences_hold(message: messages.IndependencesHold) -> str:
    return (
        f"The data reject none of {message.test_count:,} implied independences "
        f"tested{message.scope}."
    )


@format_message.register
def _format_independences_rejected(message: messages.IndependencesRejected) -> str:
    qualification = {
        "severe": "",
        "within_overdispersion": " The estimated overdispersion accounts for this dependence.",
        "no_affected_arrow": " No earned arrow relies on this independence.",
    }[message.severity]
    test = message.example
    return (
        f"The data reject {message.rejected_count:,} of {message.test_count:,} implied "
        f"independences tested{message.scope}: {test.a} and {test.b} are dependent "
        f"{test}.{qualification}"
    )


@format_message.register
def _format_no_confounding(_: messages.NoConfoundingDetected) -> str:
    return "No unmeasured confounder was detected, although many are undetectable."


@format_message.register
def _format_latent_factors(message: messages.LatentFactors) -> str:
    count = message.factor_count
    factors = "one latent factor" if count == 1 else f"{count} latent factors"
    return (
        f"A model with {factors} fits the correlations of {format_list(message.variables)} "
        "better than any DAG."
    )


@format_message.register
def _format_group_conflict(message: messages.ConflictingGroupEvidence) -> str:
    a, b = message.variables
    return (
        f"The groups give conflicting evidence on the direction between {a} and {b}, as they "
        "would with an unmeasured confounder."
    )


@format_message.register
def _format_path_cancellation(message: messages.PathCancellation) -> str:
    a, b, c = message.variables
    return (
        f"{a} and {c} are adjacent, yet appear independent {message.test}. An unmeasured "
        f"confounder of {b} and {c} would explain this, as would effects that cancel."
    )


@format_message.register
def _format_confounding(message: messages.ConfoundingDetected) -> str:
    others = _format_other_cases(message.sign_count, "set of variables", "sets of variables")
    return f"{message.example}{others}"


@format_message.register
def _format_coincidental_cancellation(message: messages.CoincidentalCancellation) -> str:
    return f"{message.cancellation} In a graph of this size, this often occurs by chance."


@format_message.register
def _format_saturated_model(_: messages.SaturatedModel) -> str:
    return "The categorical model allows any conditional probability table."


@format_message.register
def _format_linear_model_fits(message: messages.LinearModelFits) -> str:
    return (
        "No nonlinearity or heavy tail was detected in any variable "
        f"({message.variable_count:,} tested{message.scope})."
    )


@format_message.register
def _format_nonlinear_dependence(message: messages.NonlinearDependence) -> str:
    return (
        f"{message.response} depends nonlinearly on {message.predictor}: a quadratic term "
        f"explains {message.explained_fraction:.0%} of the residual variance{message.scope}."
        f"{_format_other_variables(message.variable_count)}"
    )


@format_message.register
def _format_heavy_tails(message: messages.HeavyTails) -> str:
    return (
        f"A few extreme rows dominate {message.variable}: its residuals have kurtosis "
        f"{message.kurtosis:.0f}, whereas Gaussian noise has 3."
        f"{_format_other_variables(message.variable_count)}"
    )


@format_message.register
def _format_group_count(message: messages.GroupCount) -> str:
    if message.is_sufficient:
        return f"There are {message.group_count:,} groups."
    return f"There are only {message.group_count} groups, and groups are the independent units."


@format_message.register
def _format_sparse_cells(message: messages.SparseCells) -> str:
    return (
        f"{message.variable} and its parents have {message.cell_count:,} combinations of levels, "
        f"for {message.row_count:,} rows."
    )


@format_message.register
def _format_detection_limit(message: messages.DetectionLimit) -> str:
    return (
        f"With {message.row_count:,} rows, edges with a partial correlation below about "
        f"{message.partial_correlation:.2g} are not detected."
    )


@format_message.register
def _format_no_serial_dependence(message: messages.NoSerialDependence) -> str:
    return (
        f"No autocorrelation between consecutive rows was detected in {message.row_count:,} rows."
    )


@format_message.register
def _format_serial_dependence(message: messages.SerialDependence) -> str:
    scope = " within groups" if message.is_within_groups else ""
    text = (
        f"{message.variable} has an autocorrelation of {message.autocorrelation:.2f} between "
        f"consecutive rows{scope}.{_format_other_variables(message.variable_count)}"
    )
    if message.can_create_edge:
        return text
    return f"{text} Given the estimated overdispersion, this cannot account for any edge."


@format_message.register
def _format_no_residual_autocorrelation(message: messages.NoResidualAutocorrelation) -> str:
    return f"No residual autocorrelation was detected at lags up to {message.max_lag}."


@format_message.register
def _format_residual_autocorrelation(message: messages.ResidualAutocorrelation) -> str:
    return (
        f"The residuals of {message.variable} have an autocorrelation of "
        f"{message.autocorrelation:.2f} at lag {message.lag}."
        f"{_format_other_variables(message.variable_count)}"
    )


@format_message.register
def _format_trend_sensitive_links(message: messages.TrendSensitiveLinks) -> str:
    if not message.links:
        return "Every link remains significant if each unit has its own trend."
    links = format_list(
        f"{a} -> {b} at lag {lag}" if lag else f"{a} -- {b}" for a, b, lag in message.links
    )
    return f"Not significant if each unit has its own trend: {links}."


@format_message.register
def _format_subsampling_scheme(message: messages.SubsamplingScheme) -> str:
    strata = " of each experiment" if message.is_stratified else ""
    return f"half of the {message.unit}{strata}"


@format_message.register
def _format_replicates_failed(message: messages.ReplicatesFailed) -> str:
    return (
        f"{message.failure_count:,} of {message.replicate_count:,} replicates could not be fitted "
        f"and are excluded. {message.first_error}"
    )


@format_message.register
def _format_replicates_timed_out(message: messages.ReplicatesTimedOut) -> str:
    return f"{message.timeout_count:,} of the replicates stopped at the time limit."


@format_message.register
def _format_no_stable_effect(message: messages.NoStableEffect) -> str:
    return f"There is no interval over the replicates. {message.error}"


@format_message.register
def _format_order_question(message: messages.OrderQuestion) -> str:
    return f"Does {message.a} come before {message.b}?"


@format_message.register
def _format_exogeneity_question(message: messages.ExogeneityQuestion) -> str:
    return f"Could anything here cause {message.variable}?"


@format_message.register
def _format_answer_label(message: messages.AnswerLabel) -> str:
    return {"precedes": "Yes", "follows": "No, after", "exogenous": "No"}[message.answer]
