"""The `equiclass audit` command."""

from typing import Annotated

from typer import Argument, Exit

from equiclass.cli.options import DoOption, JsonOption, parse_names, print_json
from equiclass.cli.spelling import print_text
from equiclass.errors import InputError


def run_audit_command(
    graph: Annotated[
        str | None, Argument(help="A small DAG; by default the built-in cases.")
    ] = None,
    do: DoOption = None,
    json: JsonOption = False,
) -> None:
    """Check the class engine against brute force. Exits 1 if a check fails."""
    from equiclass.audit import run_audit
    from equiclass.formats.files import read_graph
    from equiclass.views.audit import format_audit

    if do and not graph:
        raise InputError("--do requires a graph.")
    dag = read_graph(graph) if graph else None
    findings = run_audit(dag, [parse_names(targets) for targets in do or ()])
    has_passed = not any(finding.failures for finding in findings)
    if json:
        print_json({"passed": has_passed, "cases": [finding._asdict() for finding in findings]})
    else:
        print_text(format_audit(findings))
    raise Exit(0 if has_passed else 1)
