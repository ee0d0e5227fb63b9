"""The command line's spelling of the options that the library names in Python.

Every command prints the library's text through `print_text`, and `main` prints errors through
`respell_error`. JSON and graphs are data, and are printed unchanged.
"""

import shlex
from collections.abc import Collection
from typing import TextIO

from equiclass.errors import InputError
from equiclass.views.option_references import OptionReference, replace_option_references

_OPTIONS_BY_CALL = {
    "effect": "--effect",
    "extension": "equiclass convert --member 0",
    "response": "--effect",
    "sample": "--sample",
    "save": "--save",
    "stability": "--bootstrap",
    "to_frame": "--json",
}
_OPTIONS_BY_PARAMETER = {
    "dag": "--graph",
    "n": "--bootstrap",
    "rows_per_group": "--rows",
    "steps": "--rows",
    "tiers": "--tier",
    "types": "--type",
    "units": "--groups",
    "required": "--require",
    "forbidden": "--forbid",
}
"""The options whose name is not that of their parameter."""
_PYTHON_ONLY_PARAMETERS = ("score", "test")
"""The parameters of `discover` that take a function, which no option can express."""


def print_text(*values: object, separator: str = "\n", file: TextIO | None = None) -> None:
    """Print the text of `values`, with options respelled, to `file` or stdout."""
    print(respell_options(separator.join(map(str, values))), file=file, flush=True)


def respell_options(text: str) -> str:
    """Replace each Python option that `text` has in backticks with the command-line option."""
    return replace_option_references(text, _spell_printable)


def respell_error(error: InputError, command_options: Collection[str]) -> str:
    """Return the message of `error` with options respelled.

    A message that begins with `error.parameter` begins with its option instead, if that is one of
    `command_options`.
    """
    message = respell_options(str(error))
    if error.parameter and message.startswith(f"{error.parameter} "):
        option = _spell_parameter(error.parameter)
        if option in command_options:
            return option + message.removeprefix(error.parameter)
    return message


def _spell_parameter(parameter: str) -> str:
    return _OPTIONS_BY_PARAMETER.get(parameter, f"--{parameter.replace('_', '-')}")


def _spell_printable(reference: OptionReference) -> str | None:
    """Spell `reference`, escaping any control characters that parsing its values restored."""
    from equiclass.views.text import escape_control_characters

    arguments = _spell_reference(reference)
    return arguments and escape_control_characters(arguments)


def _spell_reference(reference: OptionReference) -> str | None:
    """Return the command-line arguments for `reference`, or None if there are none."""
    name, value, is_call = reference
    if is_call:
        return _spell_option(_OPTIONS_BY_CALL[name], value) if name in _OPTIONS_BY_CALL else None
    match name, value:
        case "format", str():  # a message suggests a value only for reading
            return f"equiclass convert {_spell_option('--from', value)}"
        case "format", _:
            return "equiclass convert --to"
        case "reading", dict(options):
            return " ".join(_spell_option(_spell_parameter(k), v) for k, v in options.items())
        case "types", dict(types):
            return " ".join(_spell_type(column, kind) for column, kind in types.items())
        case "knowledge", dict(fields):
            return _spell_knowledge(fields)
    if name in _PYTHON_ONLY_PARAMETERS:
        return None
    return _spell_option(_spell_parameter(name), value)


def _spell_option(option: str, value: object) -> str:
    """Return `option` and its shell-quoted `value`; a flag or unspecified value is omitted."""
    from equiclass.formats.command_line import format_name_list

    if value is ... or value is True or value == []:
        return option
    text = format_name_list(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{option} {shlex.quote(text)}"


def _spell_type(column: str, column_type: object) -> str:
    if isinstance(column_type, list):
        column_type = "<".join("..." if level is ... else str(level) for level in column_type)
    return _spell_option("--type", [f"{column}={'TYPE' if column_type is ... else column_type}"])


def _spell_knowledge(fields: dict[str, object]) -> str | None:
    from equiclass.equivalence.knowledge import Knowledge
    from equiclass.formats.command_line import build_knowledge_arguments

    if ... in fields.values():
        return " ".join(map(_spell_parameter, fields))
    try:
        return shlex.join(build_knowledge_arguments(Knowledge.from_value(fields)))
    except InputError:
        return None
