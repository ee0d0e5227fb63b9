"""Parsing of the Python options that messages name in backticks.

A message writes an option as a keyword argument (`lags=2`, or `time=` for any value) or as a call
(`stability(50)`). The command line and the lab each replace these with their own spelling.
"""

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

SNIPPET_PATTERN = re.compile(r'`([a-z_]+[=(](?:"(?:[^"\\\n]|\\.)*"|[^`"\n])*)`')
"""Matches a keyword argument or a call in backticks. A string in it may contain a backtick."""


class OptionReference(NamedTuple):
    """The keyword argument `name=value`, or if `is_call`, a call of `name`.

    An unspecified value is `...`. The `value` of a call is the list of its arguments, in which a
    bare name such as `x` is the placeholder "X".
    """

    name: str
    value: object
    is_call: bool


def parse_option_reference(snippet: str) -> OptionReference | None:
    """Return what the Python `snippet` refers to, or None if it is neither form of reference."""
    snippet = snippet.replace("\N{LEFT-TO-RIGHT MARK}", "")  # inserted by `sanitize_text`
    argument = f"{snippet}..." if snippet.endswith("=") else snippet
    try:
        match ast.parse(f"_({argument})", mode="eval").body:
            case ast.Call(args=[], keywords=[ast.keyword(arg=str(name), value=value)]):
                return OptionReference(name, ast.literal_eval(value), is_call=False)
            case ast.Call(args=[ast.Call(func=ast.Name(id=name), args=arguments, keywords=[])]):
                values = [
                    node.id.upper() if isinstance(node, ast.Name) else ast.literal_eval(node)
                    for node in arguments
                ]
                return OptionReference(name, values, is_call=True)
    except SyntaxError, TypeError, ValueError:
        pass
    return None


def replace_option_references(text: str, spell: Callable[[OptionReference], str | None]) -> str:
    """Replace each reference in `text` with `spell(reference)`, unless that is None."""
    parts, copied_length, search_start = [], 0, 0
    while match := SNIPPET_PATTERN.search(text, search_start):
        reference = parse_option_reference(match[1])
        replacement = spell(reference) if reference else None
        if replacement is None:
            search_start = match.start() + 1  # the closing backtick may open a reference
        else:
            parts += [text[copied_length : match.start()], replacement]
            copied_length = search_start = match.end()
    return "".join(parts) + text[copied_length:]
