"""The wording of the messages in `designs.groups.messages`."""

import math

from equiclass.designs.groups import messages
from equiclass.errors import format_list
from equiclass.views.messages.registry import format_message

_MAX_NAME_COUNT = 20
_MAX_PRINTED_ODDS = 10_000
_PARAMETER_TERMS = {
    "level": "intercept",
    "slope": "slope",
    "noise": "noise variance",
    "table": "probabilities",
}


def format_parameters(parameters: tuple[str, ...] | list[str]) -> str:
    """Return the statistical terms for the varying `parameters` of a mechanism."""
    return ", ".join(_PARAMETER_TERMS[parameter] for parameter in parameters)


def _format_odds(log_odds: float) -> str:
    if log_odds > math.log(_MAX_PRINTED_ODDS):
        return f"odds of more than {_MAX_PRINTED_ODDS:,} to 1"
    decimal_count = 1 if log_odds < math.log(10) else 0
    return f"odds of {math.exp(log_odds):,.{decimal_count}f} to 1"


def _format_p_value(value: float) -> str:
    return f"p = {value:.2g}" if value > 1e-99 else "p < 1e-99"


@format_message.register
def _format_grouped_model(message: messages.GroupedModel) -> str:
    parameters = "Probabilities" if message.is_mixture else "Intercepts, slopes and noise variances"
    return f"{message.model} {parameters} may vary between groups."


@format_message.register
def _format_exchangeable_rows(message: messages.ExchangeableRows) -> str:
    return (
        f"Rows are exchangeable within each {message.column}, and the graph is the same in all "
        f"{message.group_count:,} groups."
    )


@format_message.register
def _format_independent_mechanisms(message: messages.IndependentMechanisms) -> str:
    return (
        "Mechanisms vary between groups independently, except that random intercepts may be "
        f"correlated by about {message.correlation_scale:.2f}."
    )


@format_message.register
def _format_homogeneous_groups(message: messages.HomogeneousGroups) -> str:
    return f"Nothing varies by {message.column}, so its groups do not enter the model."


@format_message.register
def _format_group_level_columns(message: messages.GroupLevelColumns) -> str:
    return (
        f"These variables are constant within each {message.column}, so their sample size is "
        f"{message.group_count:,} groups: {format_list(message.names, _MAX_NAME_COUNT)}."
    )


@format_message.register
def _format_too_few_groups(message: messages.TooFewGroups) -> str:
    return (
        f"too few groups: {message.group_count} have 2 or more rows, and "
        f"{message.min_group_count} are needed"
    )


@format_message.register
def _format_no_orientation(message: messages.NoOrientationByGroups) -> str:
    return f"Variation by {message.column} orients no edge, as there are {message.reason}."


@format_message.register
def _format_zero_mean_slopes(message: messages.ZeroMeanSlopes) -> str:
    pairs = format_list(f"{a} - {b}" for a, b in message.pairs)
    return (
        f"Some slopes vary by {message.column} and average near zero, so the partial correlation "
        f"understates them: {pairs}."
    )


@format_message.register
def _format_varying_mechanisms(message: messages.VaryingMechanisms) -> str:
    labels = [f"{name} ({format_parameters(varying)})" for name, varying in message.parameters]
    mechanisms = format_list(labels, _MAX_NAME_COUNT) or "none found"
    return f"Mechanisms that vary by {message.column}: {mechanisms}."


@format_message.register
def _format_conflicting_pairs(message: messages.ConflictingPairs) -> str:
    pairs = format_list(f"{a} and {b}" for a, b in message.pairs)
    return (
        f"Groups fit no direction between {pairs}. An unmeasured confounder or dependent "
        "mechanisms are likely."
    )


@format_message.register
def _format_matched_design(message: messages.MatchedDesign) -> str:
    return (
        f"the proportion of {message.name} in each group appears fixed by design, which makes it "
        "a cause if it was assigned, but an effect if cases were matched with controls"
    )


@format_message.register
def _format_direction_odds(message: messages.DirectionOdds) -> str:
    odds = _format_odds(message.log_odds)
    return f"groups favour {message.cause} -> {message.effect} by {odds}, which is too little"


@format_message.register
def _format_supporting_odds(message: messages.SupportingOdds) -> str:
    odds = _format_odds(message.log_odds)
    return f"groups favour this direction by {odds}, and other evidence agrees"


@format_message.register
def _format_decisive_odds(message: messages.DecisiveOdds) -> str:
    objection = "does not fit the variation of slopes and noise variances"
    if message.reverse_correlation is not None:
        objection = (
            f"requires random intercepts that correlate by {message.reverse_correlation:.2f}"
        )
    odds = _format_odds(message.log_odds)
    return (
        f"groups favour this direction by {odds}: {message.effect} -> {message.cause} {objection}"
    )


@format_message.register
def _format_both_directions_rejected(message: messages.BothDirectionsRejected) -> str:
    p_values = " and ".join(map(_format_p_value, message.p_values))
    return (
        f"groups reject both directions ({p_values}): an unmeasured confounder or dependent "
        "mechanisms are likely"
    )


@format_message.register
def _format_undeclared_level(message: messages.UndeclaredLevel) -> str:
    return (
        f"These variables repeat in {message.group_count:,} blocks of rows within the declared "
        f"groups: {format_list(message.names, _MAX_NAME_COUNT)}. The blocks are modelled as a "
        "further level, so their number is the sample size. If a column labels them, add it to "
        "`group=`."
    )


@format_message.register
def _format_serial_rows(_: messages.SerialRows) -> str:
    return (
        "both variables are time series within the groups, so a shared trend can imitate either "
        "direction; use discover with `time=`"
    )
