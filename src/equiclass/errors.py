"""Exceptions and validators for invalid input, and formatting functions for messages."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or an argument is invalid.

    The message names the cause. The command line prints it, with its own spelling of each option,
    and exits with status 2.

    Parameters
    ----------
    message : str
        The cause. It names other options as Python code in backticks, such as `time=`.
    parameter : str, optional
        The name of the parameter at fault.
    value : object, optional
        The value that was passed for `parameter`.

    Attributes
    ----------
    parameter : str or None
        The name of the parameter at fault; None if no single one is.
    value : object
        The value that was passed for `parameter`.
    """

    def __init__(self, message: str, *, parameter: str | None = None, value: object = None) -> None:
        super().__init__(message)
        self.parameter, self.value = parameter, value


class TooLargeError(InputError):
    """The requested computation exceeds a documented size limit.

    It is a subclass of `InputError`.

    Parameters
    ----------
    message : str
        The limit that is exceeded.
    parameter : str, optional
        The name of the parameter at fault.
    value : object, optional
        The value that was passed for `parameter`.
    """


def validate_parameter(parameter: str, value: object, is_valid: bool, constraint: str) -> None:
    """Raise "`parameter` must be `constraint`; got `value`" unless `is_valid`."""
    if not is_valid:
        raise InputError(
            f"{parameter} must be {constraint}; got {reprlib.repr(value)}",
            parameter=parameter,
            value=value,
        )


def validate_choice(parameter: str, value: object, choices: Iterable[str]) -> None:
    """Raise `InputError`, naming the closest of `choices`, unless `value` is one of them."""
    choices = tuple(choices)
    if value not in choices:
        raise InputError(
            f"{parameter} must be one of {format_list(map(repr, choices), len(choices))}; got "
            f"{reprlib.repr(value)}.{_suggest_name(value, choices)}",
            parameter=parameter,
            value=value,
        )


def build_unknown_name_error(
    name: object, valid_names: Iterable[str], kind: str = "variable", parameter: str | None = None
) -> InputError:
    """Return an error for the unknown `name` that suggests the closest of `valid_names`."""
    valid_names = tuple(valid_names)
    advice = _suggest_name(name, valid_names) or f" Choose from: {format_list(valid_names)}."
    return InputError(f"There is no {kind} {name!r}.{advice}", parameter=parameter, value=name)


def _suggest_name(name: object, valid_names: Iterable[str]) -> str:
    names_by_casefold = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = get_close_matches(str(name).casefold(), names_by_casefold, n=1, cutoff=0.4)
    return f" Did you mean {names_by_casefold[matches[0]]!r}?" if matches else ""


def format_list(items: Iterable[str], max_count: int = 12) -> str:
    """Join the first `max_count` of `items` with commas, and append the count of the rest."""
    items = list(items)
    text = ", ".join(items[:max_count])
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count:,} more"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage; "<1%" and ">99%" avoid rounding to 0 or 1."""
    text = f"{float(fraction):.0%}"
    if 0 < fraction < 1:
        return {"0%": "<1%", "100%": ">99%"}.get(text, text)
    return text
