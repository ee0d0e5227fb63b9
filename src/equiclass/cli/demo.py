"""The `equiclass demo` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from equiclass.cli.options import print_status
from equiclass.cli.spelling import print_text, respell_options


def run_demo_command(
    report: Annotated[Path, Option(help="Where to write the report.")] = Path(
        "equiclass-demo.html"
    ),
) -> None:
    """Run discovery and estimate an effect on a simulated example."""
    from equiclass import discover
    from equiclass.formats.output import check_outputs
    from equiclass.simulate import schools
    from equiclass.views.report import write_report
    from equiclass.views.result import format_edges, format_questions
    from equiclass.views.summary import format_headline

    check_outputs([report], [])
    data = schools.simulate_schools().data
    pupil_count, school_count = schools.PUPILS_PER_SCHOOL, schools.SCHOOL_COUNT
    print_text(f"A simulated study: {pupil_count} pupils in each of {school_count} schools.")
    print_text(f"The true graph is {schools.TRUE_GRAPH}.")

    print_text("\n1. Discovery from the data alone, with the schools as groups\n")
    result = discover(data, group="school")
    print_text(*format_headline(result), *format_edges(result))

    print_text("\n2. Questions for a domain expert\n")
    print_text(*format_questions(result))

    print_text("\n3. With the answer that income comes first\n")
    result = discover(data, group="school", knowledge={"forbidden": [("Books", "Income")]})
    print_text(*format_headline(result))

    print_text(f"\n4. An effect, whose true value is {schools.EFFECT_OF_BOOKS:.2f}\n")
    print_text(result.effect("Books", "Grade"))
    write_report(result, report, title="A simulated study", respell=respell_options)
    print_status(f"Wrote a report to {report}.")
