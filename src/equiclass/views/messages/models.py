"""The wording of the messages in `models.messages`."""

from equiclass.errors import format_list
from equiclass.models.messages import (
    IndependentRows,
    ModelAssumption,
    SelectedByComparison,
    SelectedByScreening,
    SelectedForWideTable,
    SelectedOnSubsample,
)
from equiclass.views.messages.registry import format_message, register_constant_texts

_ASSUMPTIONS = {
    "gaussian": "Relations are linear, with approximately Gaussian noise.",
    "rank": "Relations are linear after each continuous variable is transformed to normal scores.",
    "nonlinear": (
        "A variable's mean is a sum of smooth functions and pairwise interactions of its causes."
    ),
    "categorical": "Every variable is categorical, with any distribution given its causes.",
    "mixed": "Effects are additive: linear for a numeric cause, and a shift for each category.",
}
_SCREENING_FINDINGS = {
    "gaussian": "the columns appear normally distributed",
    "rank": "the columns appear jointly normal only after a rank transformation",
    "categorical": "no column is continuous or ordinal",
    "mixed": "some columns are discrete and any others appear normally distributed",
}

register_constant_texts({IndependentRows: "Rows are independent and identically distributed."})


@format_message.register
def _format_model_assumption(message: ModelAssumption) -> str:
    sentences = [_ASSUMPTIONS[message.model]]
    if message.selection_reason is not None:
        sentences.append(format_message(message.selection_reason))
    return " ".join(sentences)


@format_message.register
def _format_selected_by_comparison(message: SelectedByComparison) -> str:
    return (
        f"The {message.model} model was selected because it gives the most parsimonious fit of "
        f"those compared ({format_list(message.candidates)})."
    )


@format_message.register
def _format_selected_by_screening(message: SelectedByScreening) -> str:
    return f"The {message.model} model was selected because {_SCREENING_FINDINGS[message.model]}."


@format_message.register
def _format_selected_for_wide_table(message: SelectedForWideTable) -> str:
    return (
        f"The {message.model} model was used because {message.column_count:,} columns are too "
        "many to compare models."
    )


@format_message.register
def _format_selected_on_subsample(message: SelectedOnSubsample) -> str:
    return f"The {message.model} model was selected on a subsample of {message.row_count:,} rows."
