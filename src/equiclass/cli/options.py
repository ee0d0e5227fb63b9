"""Option types, argument parsing and output functions shared by the commands."""

import csv
import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from equiclass.cli.spelling import respell_options
from equiclass.errors import InputError

if TYPE_CHECKING:
    from equiclass.equivalence.knowledge import Knowledge
    from equiclass.views.pictures import Drawable

GraphArgument = Annotated[
    str, Argument(metavar="GRAPH", help="A graph file, or text such as 'A -> B -> C'.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
SeedOption = Annotated[int, Option(min=0, help="Seed for all random choices.")]
DoOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="One experiment's targets. Repeat for more.")
]
KnowledgeOption = Annotated[Path | None, Option("--knowledge", help="A file of prior knowledge.")]
RequireOption = Annotated[list[str] | None, Option(metavar="'A -> B'", help="Required arrows.")]
ForbidOption = Annotated[
    list[str] | None,
    Option(metavar="'A -> B'", help="Forbidden arrows; 'A -- B' forbids both directions."),
]
TierOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="One tier in time. Repeat, from early to late.")
]

ExogenousOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="Variables that no other column causes.")
]
RandomisedOption = Annotated[
    list[str] | None,
    Option("--randomised", "--randomized", metavar="A,B", help="Variables assigned at random."),
]
LastOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="Variables that come after all others.")
]
ReportOption = Annotated[Path | None, Option(help="Write a self-contained HTML report.")]
PictureOption = Annotated[Path | None, Option(help="Draw the graph as SVG, PNG or PDF.")]

_PROGRESS_DELAY_SECONDS = 1.0
"""The time before the first progress report, so that short runs print none."""
_LOG_INTERVAL_SECONDS = 5.0
"""The minimum time between progress reports when stderr is not a terminal."""


def parse_names(*arguments: str) -> list[str]:
    """Return the comma-separated names in `arguments`, parsed with CSV quoting rules."""
    try:
        rows = [next(csv.reader([argument], skipinitialspace=True)) for argument in arguments]
    except csv.Error:
        message = f"A name with a line break must be in double quotes; got {arguments!r}."
        raise InputError(message) from None
    return [name.strip() for row in rows for name in row if name.strip()]


def reject_options(mode: str, **options: object) -> None:
    """Raise `InputError` if any of `options`, which `mode` would ignore, is set.

    An option is set unless it is None or False. Each keyword is printed as the option's name.
    """
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} can't be used with {mode}.")


def print_status(*messages: str) -> None:
    """Print `messages` to stderr, wrapped, after flushing stdout to preserve the order."""
    from equiclass.views.text import format_paragraph

    sys.stdout.flush()
    for message in messages:
        print(format_paragraph(respell_options(message)), file=sys.stderr)


def build_knowledge(
    file: Path | None,
    require: list[str] | None,
    forbid: list[str] | None,
    tier: list[str] | None,
    exogenous: list[str] | None,
    randomised: list[str] | None,
    last: list[str] | None = None,
) -> Knowledge:
    """Return the prior knowledge in `file` merged with that of the command-line options."""
    from equiclass.equivalence.knowledge import Knowledge
    from equiclass.formats.files import read_knowledge
    from equiclass.graphs.graph import Graph

    fields = (read_knowledge(file) if file else Knowledge()).to_dict()
    for option, texts in (("required", require), ("forbidden", forbid)):
        for text in texts or ():
            graph = Graph.parse(text)
            allowed_edges = graph.directed
            if option == "forbidden":
                allowed_edges |= graph.undirected
            if not allowed_edges or len(allowed_edges) < len(graph.edges):
                raise InputError(f"Write {option} arrows as 'A -> B', not {text!r}.")
            fields[option] += graph.directed
            fields["forbidden_adjacent"] += graph.undirected
    if tier and fields["tiers"]:
        raise InputError("Give tiers in the knowledge file or with --tier, not both.")
    fields["tiers"] += [parse_names(argument) for argument in tier or ()]
    fields["exogenous"] += parse_names(*exogenous or ())
    fields["randomised"] += parse_names(*randomised or ())
    fields["last"] += parse_names(*last or ())
    return Knowledge.from_value(fields)


def validate_picture_option(path: Path | None) -> Path | None:
    """Return `path`, raising `InputError` if it is given and has no picture suffix."""
    if path:
        from equiclass.views.pictures import validate_picture_path

        validate_picture_path(path)
    return path


def draw_picture(subject: Drawable, path: Path | None) -> None:
    """Draw `subject` to `path`, unless `path` is None."""
    if path:
        from equiclass.views.pictures import draw

        draw(subject, path)


def print_json(record: object) -> None:
    """Print `record` as indented JSON; NaN and infinity raise `ValueError`."""
    print(json.dumps(record, indent=2, allow_nan=False))


@contextmanager
def show_progress() -> Iterator[Callable[[str], None]]:
    """Yield a callback that reports progress on stderr after `_PROGRESS_DELAY_SECONDS`.

    On a terminal it overwrites one line, which is cleared on exit. Otherwise it prints a line at
    most every `_LOG_INTERVAL_SECONDS`.
    """
    start_time, is_terminal = time.monotonic(), sys.stderr.isatty()
    next_report_time = _PROGRESS_DELAY_SECONDS

    def report_progress(status: str) -> None:
        nonlocal next_report_time
        elapsed = time.monotonic() - start_time
        if elapsed >= next_report_time:
            line = f"[{elapsed:.0f} s] {status}"
            print(
                f"\r{line}\x1b[K" if is_terminal else f"{line}\n",
                end="",
                file=sys.stderr,
                flush=True,
            )
            next_report_time = elapsed + (0.1 if is_terminal else _LOG_INTERVAL_SECONDS)

    try:
        yield report_progress
    finally:
        if is_terminal and next_report_time > _PROGRESS_DELAY_SECONDS:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
