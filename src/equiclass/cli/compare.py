"""The `equiclass compare` command."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from equiclass.cli.options import JsonOption, print_json
from equiclass.cli.spelling import print_text


def run_compare_command(
    estimate: Annotated[str, Argument(metavar="ESTIMATE", help="A graph, or a result as JSON.")],
    truth: Annotated[str, Argument(help="The reference graph.")],
    as_classes: Annotated[
        bool, Option("--as-classes", help="Replace a DAG with its equivalence class.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Compare a graph with a reference: SHD, precision and recall."""
    from equiclass.diagnostics import metrics
    from equiclass.formats.files import read_graph
    from equiclass.views.classes import format_comparison

    comparison = metrics.compare(read_graph(estimate), read_graph(truth), as_classes=as_classes)
    if json:
        print_json(asdict(comparison))
    else:
        print_text(format_comparison(comparison))
