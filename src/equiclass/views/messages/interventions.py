"""The wording of the messages in `designs.interventions.messages`."""

from equiclass.designs.interventions import messages
from equiclass.errors import format_list
from equiclass.views.messages.registry import format_message, register_constant_texts

register_constant_texts(
    {
        messages.SharedGraphAssumption: (
            "Rows are independent draws within each experiment, and all share one graph."
        ),
        messages.HardInterventionAssumption: (
            "An experiment makes its targets independent of their causes."
        ),
        messages.TrustedTargetsAssumption: (
            "Each experiment changes the mechanisms of its targets, and no others."
        ),
        messages.NoCancellationAssumption: (
            "An experiment may shift any variable, but its shifts don't cancel exactly."
        ),
        messages.HomogeneousExperiments: (
            "No variable differs between the experiments, so they earn no arrow."
        ),
    }
)


def _format_variables_by_label(variables: messages.VariablesByLabel) -> str:
    return format_list(f"{label!r} ({format_list(names, 6)})" for label, names in variables)


@format_message.register
def _format_model_selected_on_reference(message: messages.ModelSelectedOnReference) -> str:
    return f"{message.assumption} The selection used the rows of {message.label!r}."


@format_message.register
def _format_regime_mechanisms(message: messages.RegimeMechanisms) -> str:
    return (
        "The mechanisms are constant within each experiment and change as soon as it starts, and "
        f"no cause acts at a lag over {message.max_lag}."
    )


@format_message.register
def _format_single_experiment(message: messages.SingleExperiment) -> str:
    return f"All rows have the same {message.column}, so there are no experiments to compare."


@format_message.register
def _format_unused_target_labels(message: messages.UnusedTargetLabels) -> str:
    return f"The targets list {format_list(map(repr, message.labels))}, with no usable rows."


@format_message.register
def _format_undeclared_target_labels(message: messages.UndeclaredTargetLabels) -> str:
    labels = format_list(map(repr, message.labels))
    return f"The targets don't list {labels}, so no target is assumed there."


@format_message.register
def _format_excluded_targets(message: messages.ExcludedTargets) -> str:
    return (
        f"These targets are not among the variables: {format_list(message.names)}. Their effects "
        "on the variables are estimated as shifts."
    )


@format_message.register
def _format_mechanism_drift(message: messages.MechanismDrift) -> str:
    return (
        "Mechanisms drift between experiments that don't target them: intercepts by about "
        f"{message.intercept_deviation:.2f} standard deviations of the noise, and partial "
        f"correlations by about {message.slope_deviation:.2f}. Only a clearly larger change earns "
        "an arrow."
    )


@format_message.register
def _format_estimated_changes(message: messages.EstimatedChanges) -> str:
    heading = "Estimated targets" if message.are_targets_estimated else "Shifts beyond the targets"
    if message.has_drift:
        heading += ", where they exceed the drift"
    return f"{heading}: {_format_variables_by_label(message.variables)}."


@format_message.register
def _format_unchanged_targets(message: messages.UnchangedTargets) -> str:
    change = "change that exceeds the drift" if message.has_drift else "change"
    return (
        f"These targets show no {change}, so they earn no arrow: "
        f"{_format_variables_by_label(message.variables)}. A reagent may change the activity of "
        "its target and not its measured level. Advice to intervene on one of these variables "
        "means an experiment that does change that level."
    )


@format_message.register
def _format_dose_variables(message: messages.DoseVariables) -> str:
    return (
        f"These variables are constant within each experiment: {format_list(message.names)}. An "
        "edge from one of them includes the effect of anything else that varies with it between "
        "experiments."
    )


@format_message.register
def _format_dose_response(message: messages.DoseResponse) -> str:
    return (
        f"each experiment sets {message.dose} to one value, and {message.response} varies with it"
    )


@format_message.register
def _format_change_at_one_endpoint(message: messages.ChangeAtOneEndpoint) -> str:
    return (
        f"the experiment {message.label!r} is seen to change the mechanism of {message.changed}, "
        f"with no such change in that of {message.invariant}"
    )
