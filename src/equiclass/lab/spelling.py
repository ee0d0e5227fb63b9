"""The workbench's names for the Python options that have a control on its page."""

from equiclass.views.option_references import OptionReference, replace_option_references

_CONTROLS_BY_PARAMETER = {
    "group": "the Group menu",
    "experiment": "the Experiment menu",
    "time": "the Time menu",
    "weights": "the Weights menu",
    "contrast": "the fields from and to",
    "treated": "the box for the treated",
    "survival": "the Survival time menu",
    "horizon": "the Horizon field",
    "lags": "the Longest lag menu",
    "targets": "the Targets menus",
    "hidden": "the box that allows unmeasured confounders",
    "types": "the Type menu",
    "columns": "the Type menu",
    "knowledge": "the Tier menu",
    "effect": "the Effect form",
    "response": "the Effect form",
}


def respell_options(text: str) -> str:
    """Replace each Python option in `text` that the workbench has a control for with its name."""
    return replace_option_references(text, _name_control)


def _name_control(reference: OptionReference) -> str | None:
    control = _CONTROLS_BY_PARAMETER.get(reference.name)
    has_value = control and isinstance(reference.value, str)
    return f"{control} ({reference.value})" if has_value else control
