"""The workbench's form for an effect: its fields, and the call of a result that they select."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from equiclass.result import Discovery

_METHODS_BY_KIND = {
    "": "effect",
    "dose response": "estimate_dose_response",
    "mediation": "estimate_mediation",
    "joint effect": "estimate_joint_effect",
}
_OPTIONS_BY_SCALE = {"ratio": "ratio", "odds ratio": "odds_ratio", "per SD": "per_sd"}


class FormField(NamedTuple):
    """One control: its key `name` in the form's values, its `label` and its current `value`.

    A "menu" offers `choices`, after an empty choice that reads `default`. For "text", `default` is
    an example.
    """

    name: str
    label: str
    kind: Literal["menu", "text", "checkbox"]
    value: str
    choices: Sequence[str] = ()
    default: str = ""


class EstimandCall(NamedTuple):
    """The call `result.<method>(cause, outcome, **options)`.

    For a joint effect, `cause` maps each cause to its two values.
    """

    method: str
    cause: Any
    outcome: str
    options: dict[str, Any]

    def evaluate(self, result: Discovery) -> Any:
        """Return the value of the call on `result`."""
        return getattr(result, self.method)(self.cause, self.outcome, **self.options)


class EstimandForm:
    """The `fields` that apply to `result`, given the stored `values`, and the selected `call`.

    A stored value counts as empty while its field doesn't apply or doesn't offer it. `call` is None
    until the form is complete.
    """

    def __init__(self, result: Discovery, values: Mapping[str, str]) -> None:
        self.fields: list[FormField] = []
        self.call: EstimandCall | None = None
        self._values, self._levels = values, result.data.levels
        self._names, self._survival_times = result.graph.nodes, result.options.survival or {}
        cause = self._add_menu("cause", "Of", self._names)
        outcome = self._add_menu("outcome", "on", self._names)
        if cause and outcome and result.fit.time:
            self.call = EstimandCall("response", cause, outcome, {})
        elif cause and outcome:
            self.call = self._build_call(cause, outcome)

    def _build_call(self, cause: str, outcome: str) -> EstimandCall | None:
        kind = self._add_menu("kind", "Estimand", list(_METHODS_BY_KIND)[1:], "total effect")
        other_names = [name for name in self._names if name not in (cause, outcome)]
        options: dict[str, Any] = {}
        causes: str | dict[str, tuple[str, str]] = cause
        if outcome in self._levels:
            options["level"] = self._add_menu(
                "level", "Outcome level", self._levels[outcome], "default"
            )
        if kind == "dose response":
            doses = self._add_input("doses", "Doses", "text", "10%, 50%, 90%")
            options["doses"] = doses.replace(",", " ").split()
        elif kind == "joint effect":
            contrast = self._add_contrast(cause, is_required=True)
            other_cause = self._add_menu("other cause", "together with", other_names)
            other_contrast = (
                self._add_contrast(other_cause, is_required=True) if other_cause else None
            )
            if not (contrast and other_contrast):
                return None
            causes = {cause: contrast, other_cause: other_contrast}
        else:
            options["contrast"] = self._add_contrast(cause)
        if kind == "mediation":
            options["mediators"] = [
                name
                for name in other_names
                if self._add_input(f"mediator {name}", f"through {name}", "checkbox")
            ]
            if not options["mediators"]:
                return None
        elif not kind:
            if scale := self._add_menu("scale", "Scale", list(_OPTIONS_BY_SCALE), "difference"):
                options[_OPTIONS_BY_SCALE[scale]] = True
            if outcome in self._survival_times:
                options["horizon"] = _parse_horizon(self._add_input("horizon", "Horizon", "text"))
                label = "mean event-free time"
                options["restricted_mean"] = bool(self._add_input("restricted", label, "checkbox"))
            options["within"] = self._add_menu("within", "Subgroups of", other_names)
            if cause in self._levels:
                options["treated"] = bool(self._add_input("treated", "in the treated", "checkbox"))
        options = {option: value for option, value in options.items() if value}
        return EstimandCall(_METHODS_BY_KIND[kind], causes, outcome, options)

    def _add_contrast(self, cause: str, is_required: bool = False) -> tuple[str, str] | None:
        """Add the fields for two values of `cause`, and return them unless the default applies."""
        keys = [(f"{cause} {label}", label) for label in ("from", "to")]
        if cause not in self._levels:
            low, high = (self._add_input(*key, "text", "2.5 or 25%") for key in keys)
            return (low, high) if low and high else None
        levels = self._levels[cause]
        low, high = (self._add_menu(*key, levels, "default") for key in keys)
        return (low or levels[0], high or levels[-1]) if low or high or is_required else None

    def _add_menu(
        self, name: str, label: str, choices: Sequence[str], default: str = "none"
    ) -> str:
        value = self._values[name] if self._values.get(name) in choices else ""
        self.fields.append(FormField(name, label, "menu", value, choices, default))
        return value

    def _add_input(
        self, name: str, label: str, kind: Literal["text", "checkbox"], example: str = ""
    ) -> str:
        value = self._values.get(name, "").strip()
        self.fields.append(FormField(name, label, kind, value, default=example))
        return value


def _parse_horizon(text: str) -> float | None:
    """Return `text` as a number, or None if it is not one; the effect then asks for a horizon."""
    try:
        return float(text)
    except ValueError:
        return None
