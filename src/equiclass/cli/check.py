"""The `equiclass check` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from equiclass.choices import Model
from equiclass.cli import data, options
from equiclass.cli.spelling import print_text


def run_check_command(
    file: data.DataFileArgument,
    graph: Annotated[str, Option(help="Your graph, as a file or as text such as 'A -> B -> C'.")],
    effect: Annotated[
        str | None,
        Option(metavar="X,Y", help="An effect to estimate under the graph and its repairs."),
    ] = None,
    alpha: Annotated[float, Option(help="The significance level of all tests together.")] = 0.05,
    negligible: Annotated[
        float, Option(help="The partial correlation below which a dependence is negligible.")
    ] = 0.1,
    model: Annotated[Model, Option(help="The data model of the tests.")] = "auto",
    group: data.GroupOption = None,
    experiment: Annotated[str | None, Option(help="The column that labels experiments.")] = None,
    targets: Annotated[Path | None, Option(help="A table of what each experiment set.")] = None,
    time: Annotated[str | None, Option(help="The column of times.")] = None,
    lags: Annotated[int | None, Option(min=1, help="The largest lag to test.")] = None,
    weights: data.WeightsOption = None,
    survival: data.SurvivalOption = None,
    horizon: data.HorizonOption = None,
    knowledge: options.KnowledgeOption = None,
    require: options.RequireOption = None,
    forbid: options.ForbidOption = None,
    tier: options.TierOption = None,
    exogenous: options.ExogenousOption = None,
    randomised: options.RandomisedOption = None,
    last: options.LastOption = None,
    types: data.TypesOption = None,
    separator: data.SeparatorOption = None,
    decimal: data.DecimalOption = None,
    missing: data.MissingOption = None,
    encoding: data.EncodingOption = None,
    skip: data.SkipOption = None,
    sheet: data.SheetOption = None,
    keep: data.KeepOption = None,
    sample_size: data.SampleSizeOption = None,
    report: options.ReportOption = None,
    picture: Annotated[Path | None, Option(help="Plot the tests as SVG, PNG or PDF.")] = None,
    json: options.JsonOption = False,
) -> None:
    """Test your own graph against a table, and rank the edits that would repair it."""
    from equiclass.checking.check import check_graph
    from equiclass.formats.output import check_outputs

    check_outputs(
        [report, options.validate_picture_option(picture)],
        ["/dev/stdin" if file == "-" else file, graph, targets, knowledge],
    )
    check = check_graph(
        graph,
        file,
        group,
        alpha,
        effect=None if effect is None else options.parse_names(effect),
        knowledge=options.build_knowledge(
            knowledge, require, forbid, tier, exogenous, randomised, last
        ),
        negligible=negligible,
        model=model,
        experiment=experiment,
        targets=targets,
        time=time,
        lags=lags,
        weights=weights,
        survival=data.parse_survival(survival),
        horizon=horizon,
        types=data.parse_types(types),
        reading=data.build_reading_options(
            separator, decimal, missing, encoding, skip, sheet, keep, sample_size
        ),
    )
    if json:
        options.print_json(check.to_dict())
    else:
        print_text(check)
    if report:
        check.report(report)
    if picture:
        check.plot(picture)
