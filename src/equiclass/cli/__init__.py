"""The command-line interface.

Commands import the library only when they run, so that `--help` starts quickly.
"""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from equiclass.cli import (
    audit,
    check,
    classes,
    compare,
    compile,
    convert,
    demo,
    direction,
    discover,
    effect,
    lab,
    mediation,
    simulate,
)
from equiclass.cli.signals import handle_termination_signals
from equiclass.cli.spelling import respell_error
from equiclass.errors import InputError

app = typer.Typer(
    help="Causal discovery that returns the equivalence class of graphs that the data support.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from equiclass import __version__

        print(f"equiclass {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command("demo")(demo.run_demo_command)
app.command("discover")(discover.run_discover_command)
app.command("check")(check.run_check_command)
app.command("direction")(direction.run_direction_command)
app.command("class")(classes.run_class_command)
app.command("effect")(effect.run_effect_command)
app.command("mediation")(mediation.run_mediation_command)
app.command("joint")(mediation.run_joint_command)
app.command("plan")(classes.run_plan_command)
app.command("compare")(compare.run_compare_command)
app.command("convert")(convert.run_convert_command)
app.command("simulate")(simulate.run_simulate_command)
app.command("audit")(audit.run_audit_command)
app.command("compile")(compile.run_compile_command)
app.command("lab")(lab.run_lab_command)


def _list_command_options(arguments: list[str]) -> list[str]:
    """Return the options of the command that `arguments` run."""
    commands = typer.main.get_group(app).commands
    command = next(commands[argument] for argument in arguments if argument in commands)
    return [option for parameter in command.params for option in parameter.opts]


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, which defaults to `sys.argv[1:]`.

    Exit with status 2 on `InputError` or `MemoryError`, and with status 1 on a broken pipe.
    """
    # Importing Numba allocates many long-lived objects. Scanning them repeatedly, and again at
    # exit, would cost the garbage collector a quarter of a small run's time.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    logger = logging.getLogger("equiclass")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a terminal may not encode every name
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        with handle_termination_signals():
            app(arguments, prog_name="equiclass", windows_expand_args=False)
    except InputError as error:
        from equiclass.views.text import escape_control_characters

        message = respell_error(error, _list_command_options(arguments or sys.argv[1:]))
        print(f"Error: {escape_control_characters(message)}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: There is not enough memory. Use fewer columns or rows.", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # a consumer such as `head` closed stdout
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
