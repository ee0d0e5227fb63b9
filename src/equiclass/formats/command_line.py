"""Formatting of arguments for `equiclass discover`.

Names are quoted so that both the shell and the command parse them literally.
"""

import shlex
from collections.abc import Iterable

from equiclass.equivalence.knowledge import Knowledge
from equiclass.graphs.dagitty import quote_name


def format_name_list(names: Iterable[str]) -> str:
    """Join `names` with commas, quoting them as in a CSV row."""
    special_characters = set(',"\r\n')
    return ",".join(
        '"' + name.replace('"', '""') + '"' if special_characters & set(name) else name
        for name in names
    )


def build_knowledge_arguments(knowledge: Knowledge) -> list[str]:
    """Return the command-line arguments that express `knowledge`.

    `unlinked_tiers` is omitted, because only a knowledge file can express it.
    """
    options = [("--tier", format_name_list(sorted(tier))) for tier in knowledge.tiers]
    for option, names in (
        ("--exogenous", knowledge.exogenous),
        ("--randomised", knowledge.randomised),
        ("--last", knowledge.last),
    ):
        if names:
            options.append((option, format_name_list(sorted(names))))
    for option, symbol, pairs in (
        ("--require", "->", knowledge.required),
        ("--forbid", "->", knowledge.forbidden),
        ("--forbid", "--", knowledge.forbidden_adjacent),
    ):
        options += [(option, f"{quote_name(a)} {symbol} {quote_name(b)}") for a, b in sorted(pairs)]
    return [argument for option in options for argument in option]


def format_shell_command(arguments: Iterable[str]) -> str:
    """Join `arguments` into one shell-quoted command line."""
    return shlex.join(arguments)
