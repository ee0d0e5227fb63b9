import inspect
import re
from pathlib import Path

import typer

import equiclass as eq
from equiclass.cli import app

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")


def test_reference_lists_exactly_cli_commands_and_options():
    commands = typer.main.get_command(app).commands
    options = {
        (parameter.secondary_opts or parameter.opts)[0]
        for command in commands.values()
        for parameter in command.params
    }
    documented_options = set(re.findall(r"--[a-z][a-z-]*", REFERENCE)) - {"--help", "--version"}
    assert documented_options == {option for option in options if option.startswith("--")}
    assert [name for name in commands if f"| `{name}" not in REFERENCE] == []


def test_reference_lists_discover_keywords():
    names = inspect.signature(eq.discover).parameters
    assert [name for name in names if not re.search(rf"[`.]{name}\b", REFERENCE)] == []
