"""The `equiclass convert` command."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from equiclass.choices import GraphReadFormat, GraphWriteFormat
from equiclass.cli.options import GraphArgument, print_status
from equiclass.errors import InputError


def run_convert_command(
    graph: GraphArgument,
    output: Annotated[
        Path | None, Argument(metavar="OUTPUT", help="The file to write; by default stdout.")
    ] = None,
    source_format: Annotated[
        GraphReadFormat | None,
        Option("--from", help="The format of GRAPH. It is needed only for a matrix."),
    ] = None,
    to: Annotated[
        GraphWriteFormat | None,
        Option(help="The format to write; by default that of OUTPUT's suffix."),
    ] = None,
    member: Annotated[
        int | None,
        Option(metavar="SEED", min=0, help="Write one DAG, drawn at random from the class."),
    ] = None,
) -> None:
    """Write a graph in another tool's format."""
    from equiclass.equivalence.equivalence_class import EquivalenceClass
    from equiclass.formats.files import graph_text, read_graph, write_graph
    from equiclass.formats.output import check_outputs

    check_outputs([output], [graph])
    output_graph = read_graph(graph, source_format)
    if member is not None and output_graph.kind != "dag":
        output_graph = EquivalenceClass(output_graph).sample(1, seed=member)[0]
        print_status("This is one member: some of its arrows are arbitrary.")
    if output:
        write_graph(output_graph, output, to)
    else:
        text = graph_text(output_graph, to or "dagitty")
        if control_match := re.search(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", text):
            raise InputError(
                f"A name contains the control character {control_match[0]!r}, which a terminal "
                "would interpret. Write to a file, or use --to json."
            )
        sys.stdout.buffer.write(text.encode())  # the same bytes as in an output file
