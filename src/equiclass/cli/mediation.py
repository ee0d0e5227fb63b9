"""The `equiclass mediation` and `equiclass joint` commands."""

from typing import Annotated

from typer import Argument, Option

from equiclass.cli.options import parse_names
from equiclass.cli.query import QueryOptions, add_query_options, print_estimate, run_query
from equiclass.errors import InputError

_SourceArgument = Annotated[str, Argument(metavar="FILE", help="A table or a saved result.")]
_OutcomeArgument = Annotated[str, Argument(metavar="Y", help="The outcome.")]


@add_query_options
def run_mediation_command(
    options: QueryOptions,
    source: _SourceArgument,
    x: Annotated[str, Argument(metavar="X", help="The cause.")],
    y: _OutcomeArgument,
    mediators: Annotated[list[str], Option(metavar="A,B", help="The mediators.")],
    contrast: Annotated[
        str | None, Option(metavar="FROM,TO", help="The two values of the cause.")
    ] = None,
) -> None:
    """Split the effect of X on Y into a direct part and a part through mediators."""
    arguments = {"x": x, "y": y, "mediators": parse_names(*mediators), **options.outcome_options}
    arguments["contrast"] = contrast and parse_names(contrast)
    print_estimate(run_query("estimate_mediation", source, options, arguments), options.json)


@add_query_options
def run_joint_command(
    options: QueryOptions,
    source: _SourceArgument,
    y: _OutcomeArgument,
    causes: Annotated[
        list[str],
        Option("--set", metavar="X=FROM,TO", help="A cause and its two values. Repeat for each."),
    ],
) -> None:
    """Estimate the effect on Y of setting several causes at once, by the g-formula."""
    settings = (cause.partition("=") for cause in causes)
    values = {name: parse_names(text) if text else None for name, _, text in settings}
    if len(values) < len(causes):
        raise InputError(f"--set must name each cause once; got {causes!r}.")
    arguments = {"causes": values, "y": y, **options.outcome_options}
    print_estimate(run_query("estimate_joint_effect", source, options, arguments), options.json)
