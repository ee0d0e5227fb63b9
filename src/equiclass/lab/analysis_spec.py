"""The workbench user's analysis specification, and the edits that change it.

An edit changes only its own setting. A setting that doesn't apply at present, such as the tier of
an excluded column, is retained and takes effect again later.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from equiclass.errors import InputError, build_unknown_name_error, validate_choice
from equiclass.formats.files import parse_knowledge
from equiclass.lab.answers import Answers
from equiclass.lab.own_graph import toggle_arrow
from equiclass.tables.table import Table

EXCLUDED_TYPE = "excluded"
"""The pseudo-type of a column that is excluded from the analysis."""
LAG_OPTIONS = tuple(map(str, range(1, 25)))
"""The longest lags that the user can select."""


@dataclass(frozen=True)
class AnalysisSpec:
    """The immutable settings of one workbench analysis.

    Attributes
    ----------
    types : mapping of str to str
        The column types that the user overrode.
    level_orders : mapping of str to tuple of str
        The order of a column's levels, which applies while its type is "ordinal".
    excluded : frozenset of str
        The columns that the user excluded.
    group, experiment, time, weights : str or None
        The design columns.
    duration, event : str or None
        The columns of a survival time and of its event, which apply once both are set.
    lags : int or None
        The longest lag, which applies with `time`.
    targets : frozenset of (str, str)
        The (experiment label, target) pairs, which apply with `experiment`.
    hidden : bool
        Whether unmeasured confounders are allowed.
    answers : Answers
        The prior knowledge.
    skipped_questions : frozenset of frozenset of str
        The variables of each elicitation question that the user skipped.
    estimand : mapping of str to str
        The nonempty fields of the effect's form.
    own_graph : str
        The text of the user's own graph.
    is_check_requested : bool
        Whether `own_graph` is to be checked against the table.
    """

    types: Mapping[str, str] = field(default_factory=dict)
    level_orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()
    group: str | None = None
    experiment: str | None = None
    time: str | None = None
    weights: str | None = None
    duration: str | None = None
    event: str | None = None
    lags: int | None = None
    targets: frozenset[tuple[str, str]] = frozenset()
    hidden: bool = False
    answers: Answers = field(default_factory=Answers)
    skipped_questions: frozenset[frozenset[str]] = frozenset()
    estimand: Mapping[str, str] = field(default_factory=dict)
    own_graph: str = ""
    is_check_requested: bool = False

    @property
    def read_options(self) -> dict[str, Any]:
        """The arguments that `read_table` and `discover` share."""
        design = {
            "group": self.group,
            "experiment": self.experiment,
            "time": self.time,
            "weights": self.weights,
        }
        types = {
            name: list(self.level_orders[name])
            if column_type == "ordinal" and name in self.level_orders
            else column_type
            for name, column_type in self.types.items()
            if name not in {*self.excluded, *design.values()}
        }
        survival = {self.duration: self.event} if self.duration and self.event else None
        return {"types": types, **design, "survival": survival}

    def build_options(self, table: Table) -> dict[str, Any]:
        """Return the non-default arguments of `discover`; `table` was read with `read_options`."""
        names = [name for name in table.names if name not in self.excluded]
        if not names:
            raise InputError("At least one column must be included.")
        targets = {
            label: [name for name in names if (label, name) in self.targets]
            for label in (table.experiments.labels if table.experiments else ())
        }
        knowledge = self.answers.to_knowledge(names).to_dict()
        options = {
            "columns": names if len(names) < len(table.names) else None,
            **self.read_options,
            "lags": self.time and self.lags,
            "targets": any(targets.values()) and targets,
            "hidden": self.hidden,
            "knowledge": {key: entries for key, entries in knowledge.items() if entries},
        }
        return {option: value for option, value in options.items() if value}

    def apply_edit(self, edit: object, columns: Collection[str]) -> Self:
        """Return a copy with `edit`, a list of an action and its string arguments, applied.

        Raise `InputError` if `edit` is malformed or has a name that is not in `columns`.
        """
        if not isinstance(edit, list) or not all(isinstance(item, str) for item in edit):
            raise InputError("An edit is a list of an action and names.")

        def validate_column(name: str) -> str:
            if name not in columns:
                raise build_unknown_name_error(name, columns, "column")
            return name

        match edit:
            case ["type", name, column_type] if column_type == EXCLUDED_TYPE:
                return replace(self, excluded=self.excluded | {validate_column(name)})
            case ["type", name, column_type]:
                types = _set_entry(self.types, validate_column(name), column_type)
                return replace(self, types=types, excluded=self.excluded - {name})
            case ["order_levels", name, *levels]:
                types = _set_entry(self.types, validate_column(name), "ordinal")
                level_orders = {**self.level_orders, name: tuple(levels)}
                return replace(self, types=types, level_orders=level_orders)
            case ["group" | "experiment" | "time" | "weights" | "duration" | "event" as role, name]:
                design: dict[str, Any] = {role: validate_column(name) if name else None}
                return replace(self, **design)
            case ["lags", lags]:
                validate_choice("lags", lags, ("", *LAG_OPTIONS))
                return replace(self, lags=int(lags) if lags else None)
            case ["toggle_target", label, name]:
                return replace(self, targets=self.targets ^ {(label, validate_column(name))})
            case ["hidden", value]:
                return replace(self, hidden=bool(value))
            case ["assign_slot", name, slot]:
                return replace(self, answers=self.answers.assign_slot(validate_column(name), slot))
            case ["order_pair" | "forbid_edge" | "clear_pair" as action, a, b]:
                pair = validate_column(a), validate_column(b)
                return replace(self, answers=self.answers.constrain_pair(action, *pair))
            case ["load_knowledge", text]:
                knowledge = parse_knowledge(text)
                knowledge.check_names(columns)
                return replace(self, answers=Answers.from_knowledge(knowledge))
            case ["skip", *names]:
                question = frozenset(map(validate_column, names))
                return replace(self, skipped_questions=self.skipped_questions | {question})
            case ["estimand", key, value]:
                return replace(self, estimand=_set_entry(self.estimand, key, value))
            case ["set_graph" | "check_graph" as action, text]:
                return replace(self, own_graph=text, is_check_requested=action == "check_graph")
            case ["toggle_arrow", a, b]:
                text = toggle_arrow(self.own_graph, a, b)
                return replace(self, own_graph=text, is_check_requested=False)
        raise InputError(f"There is no edit {edit[:1]!r} with {len(edit) - 1} arguments.")


def _set_entry(entries: Mapping[str, str], key: str, value: str) -> dict[str, str]:
    """Return a copy of `entries` with `key` set to `value`, or removed if `value` is empty."""
    return {name: entry for name, entry in {**entries, key: value}.items() if entry}
