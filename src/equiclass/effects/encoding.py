"""The types and levels of the columns, from which an estimand is validated."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from equiclass.effects.estimand import Estimand
from equiclass.errors import InputError, build_unknown_name_error, validate_parameter
from equiclass.input_types import to_name
from equiclass.jit import Float64Vector
from equiclass.messages import Message
from equiclass.tables.column_types import parse_level_values
from equiclass.tables.messages import NonVariable
from equiclass.tables.table import Table

DEFAULT_DOSES = ("5%", *(f"{percent}%" for percent in range(10, 100, 10)), "95%")
"""The percentiles of the cause at which a dose-response curve is estimated by default."""
MAX_DOSE_COUNT = 200
"""Maximum number of doses in one curve."""


@dataclass(frozen=True)
class ColumnEncoder:
    """Interpreter of the names and levels in an effect query.

    `types` maps each usable column to its type, `levels` maps each discrete column to its level
    labels, and `excluded_columns` maps each unusable column to the reason for its exclusion.
    An excluded column that is also in `types` can be an outcome. `survival` maps each time-to-event
    variable to its event column.
    """

    types: Mapping[str, str]
    levels: Mapping[str, tuple[str, ...]]
    excluded_columns: Mapping[str, Message | str]
    survival: Mapping[str, str] = field(default_factory=dict)

    def build_estimand(
        self,
        cause: str,
        outcome: str,
        contrast: Sequence[object] | None = None,
        level: object = None,
        treated: bool = False,
        ratio: bool = False,
        within: str | None = None,
        *,
        per_sd: bool = False,
        odds_ratio: bool = False,
        horizon: float | None = None,
        restricted_mean: bool = False,
    ) -> Estimand:
        """Validate the options of an effect and return an `Estimand` with defaults applied.

        `contrast` defaults to the first and last levels of `cause`, and `level` to the last level
        of `outcome`. An ordinal column with numeric labels is treated as numeric unless an option
        requires its levels.
        """
        cause, outcome = to_name(cause), to_name(outcome)
        within = None if within is None else to_name(within)
        for parameter, name in (("x", cause), ("y", outcome), ("within", within)):
            if name is not None:
                self._validate_column(parameter, name)
        is_risk = outcome in self.survival and not restricted_mean
        for parameter, name, value in (
            ("treated", cause, treated or None),
            ("level", outcome, level),
            ("odds_ratio", outcome, None if is_risk else odds_ratio or None),
        ):
            if value is not None and name not in self.levels:
                raise InputError(
                    f"{parameter} needs a column with levels, but {name} is continuous; got "
                    f"{value!r}",
                    parameter=parameter,
                    value=value,
                )
        validate_parameter(
            "within", within, within not in (cause, outcome), "neither the cause nor the outcome"
        )
        validate_parameter("within", within, within not in self.survival, "not a time to an event")
        if outcome not in self.survival:
            constraint = f"omitted, since `survival=` does not name {outcome} as a time column"
            validate_parameter("horizon", horizon, horizon is None, constraint)
            validate_parameter("restricted_mean", restricted_mean, not restricted_mean, constraint)
        if contrast is not None:
            is_pair = isinstance(contrast, Collection) and not isinstance(contrast, str)
            is_valid = is_pair and len(contrast) == len(set(map(str, contrast))) == 2
            noun = "levels" if cause in self.levels else "values"
            validate_parameter("contrast", contrast, is_valid, f"two different {noun} of {cause}")
        if per_sd:
            is_valid = contrast is None and not treated and not self._needs_levels(cause)
            constraint = "used with a numeric cause, and without `contrast=` or `treated=True`"
            validate_parameter("per_sd", per_sd, is_valid, constraint)
        ratio = bool(ratio or odds_ratio)
        contrast_levels, outcome_level, doses = None, None, tuple[float | str, ...]()
        has_percentile = contrast is not None and any(str(v).endswith("%") for v in contrast)
        if self._needs_levels(cause) or treated:
            contrast_levels = self._validate_contrast(cause, contrast)
        elif contrast is not None and (cause not in self.levels or has_percentile):
            doses = self.parse_doses("contrast", cause, contrast)
        elif cause in self.levels and (contrast is not None or ratio) and not per_sd:
            contrast_levels = self._validate_contrast(cause, contrast)
        if level is not None or (odds_ratio and not is_risk) or self._needs_levels(outcome):
            level = self.levels[outcome][-1] if level is None else level
            outcome_level = self._validate_level("level", outcome, level)
        return Estimand(
            cause,
            outcome,
            contrast_levels,
            outcome_level,
            bool(treated),
            ratio,
            within,
            doses=doses,
            per_sd=bool(per_sd),
            odds_ratio=bool(odds_ratio),
            event=self.survival.get(outcome),
            horizon=None if horizon is None else self.parse_horizon("horizon", horizon),
            restricted_mean=bool(restricted_mean),
        )

    @staticmethod
    def parse_horizon(parameter: str, value: object) -> float:
        """Return `value` as a positive, finite time."""
        number = np.nan
        with suppress(ValueError):
            number = float(str(value))
        validate_parameter(parameter, value, 0 < number < np.inf, "a positive, finite time")
        return number

    def build_curve_estimand(
        self,
        cause: str,
        outcome: str,
        doses: Iterable[object] | None,
        level: object,
        horizon: float | None,
        restricted_mean: bool,
    ) -> Estimand:
        """Return the `Estimand` of a dose-response curve, by default at `DEFAULT_DOSES`."""
        estimand = self.build_estimand(
            cause, outcome, level=level, horizon=horizon, restricted_mean=restricted_mean
        )
        constraint = "numeric for a dose-response curve; compare levels with `contrast=`"
        validate_parameter("x", estimand.cause, estimand.contrast is None, constraint)
        doses = DEFAULT_DOSES if doses is None else doses
        values = list(doses) if isinstance(doses, Iterable) and not isinstance(doses, str) else []
        is_valid = 0 < len(values) <= MAX_DOSE_COUNT
        validate_parameter("doses", doses, is_valid, f"a list of 1 to {MAX_DOSE_COUNT} values")
        return estimand._replace(
            doses=self.parse_doses("doses", estimand.cause, values), dose_index=0
        )

    def parse_doses(
        self, parameter: str, cause: str, values: Iterable[object]
    ) -> tuple[float | str, ...]:
        """Return each of `values` as a finite number, or as a percentile such as "25%"."""
        doses: list[float | str] = []
        for value in values:
            text, number = str(value).strip(), np.nan
            with suppress(ValueError):
                number = float(text.removesuffix("%"))
            is_percentile = text.endswith("%")
            is_valid = 0 <= number <= 100 if is_percentile else bool(np.isfinite(number))
            constraint = f"values of {cause}, as numbers or as percentiles such as '25%'"
            validate_parameter(parameter, value, is_valid, constraint)
            doses.append(f"{number:g}%" if is_percentile else number)
        return tuple(doses)

    def _needs_levels(self, name: str) -> bool:
        return name in self.levels and self._parse_level_values(name) is None

    def _validate_column(self, parameter: str, name: str) -> None:
        if name in self.excluded_columns and not (parameter == "y" and name in self.types):
            raise InputError(
                f"{name} is excluded: {self.excluded_columns[name]}.",
                parameter=parameter,
                value=name,
            )
        if name not in self.types:
            raise build_unknown_name_error(name, self.types, "usable column", parameter)

    def _validate_contrast(self, cause: str, contrast: Sequence[object] | None) -> tuple[str, str]:
        if contrast is None:
            contrast = self.levels[cause][0], self.levels[cause][-1]
        reference, treatment = (self._validate_level("contrast", cause, item) for item in contrast)
        return reference, treatment

    def _validate_level(self, parameter: str, name: str, level: object) -> str:
        if str(level) not in self.levels[name]:
            raise build_unknown_name_error(level, self.levels[name], f"level of {name}", parameter)
        return str(level)

    def _parse_level_values(self, name: str) -> Float64Vector | None:
        """Return the value of each level of a numeric ordinal column, and otherwise None."""
        return parse_level_values(self.levels[name]) if self.types[name] == "ordinal" else None

    def decode_levels(self, name: str, codes: Float64Vector) -> Float64Vector | None:
        """Return the level indices `codes` on a numeric scale; None if the levels are unordered."""
        if (level_values := self._parse_level_values(name)) is not None:
            numbers: Float64Vector = np.interp(codes, range(len(level_values)), level_values)
            return numbers
        return codes if self.types[name] == "ordinal" or len(self.levels[name]) <= 2 else None

    def add_outcomes(self, table: Table, names: Collection[str]) -> ColumnEncoder:
        """Return the encoder with the excluded variables among `names` as possible outcomes."""
        types, levels = dict(self.types), dict(self.levels)
        for name, column in table.excluded_data.items():
            if name in names and not isinstance(table.excluded_columns[name], NonVariable):
                types[name] = column.column_type
                if column.levels:
                    levels[name] = column.levels
        return replace(self, types=types, levels=levels)
