"""The `equiclass discover` command."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from equiclass.choices import ColliderRule, Intervention, Method, Model, Stage
from equiclass.cli import data
from equiclass.cli.options import (
    ExogenousOption,
    ForbidOption,
    JsonOption,
    KnowledgeOption,
    LastOption,
    PictureOption,
    RandomisedOption,
    ReportOption,
    RequireOption,
    SeedOption,
    TierOption,
    build_knowledge,
    draw_picture,
    parse_names,
    print_json,
    print_status,
    reject_options,
    show_progress,
    validate_picture_option,
)
from equiclass.cli.spelling import print_text, respell_options
from equiclass.errors import InputError


def run_discover_command(
    context: Context,
    file: data.DataFileArgument,
    columns: data.ColumnsOption = None,
    group: data.GroupOption = None,
    weights: data.WeightsOption = None,
    survival: data.SurvivalOption = None,
    experiment: Annotated[str | None, Option(help="The column that labels experiments.")] = None,
    time: Annotated[str | None, Option(help="The time column of a series or panel.")] = None,
    lags: Annotated[
        int | None, Option(min=1, help="With --time: the longest lag; by default from the data.")
    ] = None,
    targets: Annotated[
        Path | None, Option(help="A table of each experiment's targets; by default estimated.")
    ] = None,
    intervention: Annotated[
        Intervention, Option(help="soft: a target may keep its causes. hard: it loses them.")
    ] = "soft",
    trust_targets: Annotated[
        bool, Option("--trust-targets", help="Assume that experiments change only their targets.")
    ] = False,
    knowledge: KnowledgeOption = None,
    require: RequireOption = None,
    forbid: ForbidOption = None,
    tier: TierOption = None,
    exogenous: ExogenousOption = None,
    randomised: RandomisedOption = None,
    last: LastOption = None,
    method: Annotated[Method, Option(help="The structure learning method.")] = "auto",
    model: Annotated[Model, Option(help="The data model.")] = "auto",
    alpha: Annotated[
        float | None, Option(help="The significance level for pc, fci and groups.")
    ] = None,
    colliders: Annotated[
        ColliderRule, Option(help="For pc and fci: the rule that orients colliders.")
    ] = "evidence",
    max_depth: Annotated[
        int | None, Option(help="For pc and fci: the largest conditioning set.")
    ] = None,
    tolerance: Annotated[
        float,
        Option(
            help="With --group: the upper bound on the standard deviation of the correlations "
            "between the random intercepts of different mechanisms."
        ),
    ] = 0.7,
    certainty: Annotated[
        float,
        Option(
            help="The posterior probability at which an arrow is earned. 0 gives the best class "
            "with all its arrows, and computes the probabilities only where the output uses them."
        ),
    ] = 0.8,
    hidden: Annotated[
        bool, Option("--hidden", help="Allow unmeasured confounders, and return a PAG.")
    ] = False,
    types: data.TypesOption = None,
    separator: data.SeparatorOption = None,
    decimal: data.DecimalOption = None,
    missing: data.MissingOption = None,
    encoding: data.EncodingOption = None,
    skip: data.SkipOption = None,
    sheet: data.SheetOption = None,
    keep: data.KeepOption = None,
    sample_size: data.SampleSizeOption = None,
    seed: SeedOption = 0,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Bound all work that follows reading.")
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, help="The number of threads; by default all cores.")
    ] = None,
    effect: Annotated[
        list[str] | None,
        Option(metavar="X,Y", help="Estimate the effect of X on Y. Repeat for more."),
    ] = None,
    contrast: Annotated[
        str | None, Option(metavar="FROM,TO", help="With --effect: two values of the cause.")
    ] = None,
    level: Annotated[str | None, Option(help="With --effect: the level of the outcome.")] = None,
    horizon: data.HorizonOption = None,
    restricted_mean: data.RestrictedMeanOption = False,
    outcome: Annotated[
        str | None, Option(metavar="Y", help="Rank every column as a cause of Y.")
    ] = None,
    bootstrap: Annotated[
        int | None, Option(min=1, metavar="N", help="Measure stability on N resamples.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the resamples on this Dask cluster.")
    ] = None,
    save: Annotated[Path | None, Option(help="Save the result as JSON, for later use.")] = None,
    report: ReportOption = None,
    picture: PictureOption = None,
    json: JsonOption = False,
) -> None:
    """Estimate the equivalence class of causal graphs from a table."""
    from equiclass import api
    from equiclass.effects.estimators.scales import NotEstimableError
    from equiclass.formats.output import check_outputs
    from equiclass.jit.deadline import run_within_budget
    from equiclass.views.records import serialize_result

    if scheduler and not bootstrap:
        raise InputError("--scheduler requires --bootstrap N, whose resamples it runs.")
    pairs = [parse_names(item) for item in effect or ()]
    for pair in pairs:
        if len(pair) != 2:
            raise InputError(f"--effect must be CAUSE,OUTCOME; got {','.join(pair)!r}.")
    survival_options: dict[str, Any] = {"horizon": horizon, "restricted_mean": restricted_mean}
    if not pairs or not survival:
        reject_options("a run that lacks --effect or --survival", **survival_options)
    if not pairs:
        reject_options("a run without --effect", contrast=contrast, level=level)
    if time is not None:
        reject_options("a run with --time", contrast=contrast, level=level)
    table_path = "/dev/stdin" if file == "-" else file
    check_outputs(
        [save, report, validate_picture_option(picture)], [table_path, targets, knowledge]
    )
    with show_progress() as progress:
        result = api.discover(
            file,
            parse_names(*columns) if columns else None,
            group,
            experiment,
            targets,
            build_knowledge(knowledge, require, forbid, tier, exogenous, randomised, last),
            method,
            seed,
            model=model,
            types=data.parse_types(types),
            reading=data.build_reading_options(
                separator, decimal, missing, encoding, skip, sheet, keep, sample_size
            ),
            intervention=intervention,
            trust_targets=trust_targets,
            alpha=alpha,
            colliders=colliders,
            max_depth=max_depth,
            tolerance=tolerance,
            certainty=certainty,
            hidden=hidden,
            time=time,
            lags=lags,
            weights=weights,
            survival=data.parse_survival(survival),
            time_limit=time_limit,
            threads=threads,
            progress=progress,
        )
    refusals, responses, response_pairs, rankings = [], [], [], []

    def run_query[Value](compute_value: Callable[[], Value], stage: Stage) -> Value | None:
        """Return the value, or None if the time limit or, given a report, the data prevent it."""
        try:
            return run_within_budget(compute_value, stage)
        except NotEstimableError as error:
            if not (report or result.timed_out):
                raise
            refusals.append(str(error))
            print_status(respell_options(str(error)))
            return None

    context.with_resource(result.cache.time_budget.activate())
    try:
        with show_progress() as progress:
            if bootstrap:
                run_within_budget(
                    partial(
                        result.stability,
                        bootstrap,
                        scheduler=scheduler,
                        threads=threads,
                        progress=progress,
                    ),
                    "stability",
                )
        contrast_levels = parse_names(contrast) if contrast else None
        for x, y in pairs:
            if time is None:
                run_query(
                    partial(
                        result.effect,
                        x,
                        y,
                        contrast=contrast_levels,
                        level=level,
                        **survival_options,
                    ),
                    "effects",
                )
            elif response := run_query(partial(result.response, x, y), "effects"):
                responses.append(response)
                response_pairs.append((x, y))
        if outcome is not None and (
            ranking := run_query(partial(result.rank_causes, outcome), "ranking")
        ):
            rankings.append(ranking)
    except InputError:  # save the finished search even if a later query is invalid
        if save:
            result.save(save)
        raise
    try:
        if json:
            record = serialize_result(result)
            if responses:
                record["responses"] = [response._asdict() for response in responses]
            if rankings:
                record["cause_ranking"] = asdict(rankings[0])
            print_json(record)
        else:
            print_text(result, *responses, *rankings, separator="\n\n")
    finally:  # write the files even if a consumer such as `head` closed stdout
        if save:
            result.save(save)
        if report:
            from equiclass.views.report import write_report

            write_report(
                result,
                report,
                effects=response_pairs or None,
                refusals=refusals,
                respell=respell_options,
            )
        draw_picture(result, picture)
    if written_paths := [str(path) for path in (save, report, picture) if path]:
        print_status(f"Wrote {', '.join(written_paths)}.")
